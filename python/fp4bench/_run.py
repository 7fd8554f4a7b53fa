"""Runs a benchmark command, with its flags as keywords."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from fp4bench._binary import BINARY

# These flags are repeated for each value. Any other flag takes a comma-separated list.
REPEATED_FLAGS = {"define", "filter", "include", "kernel", "label", "set", "sweep"}
EXIT_CHECK_FAILED = 1


class Error(Exception):
    """The command gave no complete result. The text is its message."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message, exit_code)
        self.exit_code = exit_code

    def __str__(self) -> str:
        return str(self.args[0])


def run(command: str, /, *paths: str | os.PathLike[str], **flags: object) -> list[dict[str, Any]]:
    """Runs a workload, `suite` or `model`, and returns the rows of its result file.

    >>> rows = fp4bench.run("gemv", shape="4096x4096", batch=[1, 16], group_size=64)
    >>> rows = fp4bench.run("model", "Qwen3-8B", weights=["fp8", "int4"], out="run.json")
    >>> table = pandas.json_normalize(rows)

    A keyword is a flag, with _ for -. A list is a sweep, a dict is KEY=VALUE pairs, True sets a switch,
    and None leaves the flag out. A row that is imprecise, wrong or failed is returned too: look at its "status".
    With list=True, `model` returns its layers.
    Messages go to sys.stderr. Raises Error for bad input, a missing device, or a run that stops early.
    """
    if "format" in flags:
        raise TypeError("run() returns rows and takes no format: save them with out=, for `fp4bench report`")
    arguments = [command, "--format=json"]
    for keyword, value in flags.items():
        arguments += _arguments(keyword.replace("_", "-"), value)
    if paths:
        arguments += ["--", *(os.fspath(path) for path in paths)]
    exit_code, output, messages = _call(arguments)
    if exit_code in (0, EXIT_CHECK_FAILED) and output.startswith(b"{"):
        file = json.loads(output)
        if command == "model" and flags.get("list"):
            layers: list[dict[str, Any]] = file["layers"]
            return layers
        if file.get("complete"):
            rows: list[dict[str, Any]] = file["results"]
            return rows
    raise Error(messages.strip() or f"fp4bench {command} gave no result file", exit_code)


def _arguments(flag: str, value: object) -> list[str]:
    if value is None:
        return []
    if isinstance(value, Mapping):
        texts = [f"{key}={','.join(_texts(item))}" for key, item in value.items()]
    else:
        texts = _texts(value)
    if flag in REPEATED_FLAGS:
        return [f"--{flag}={text}" for text in texts]
    return [f"--{flag}={','.join(texts)}"]


def _texts(value: object) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(item) for item in value]
    return [str(value)]


def _call(arguments: list[str]) -> tuple[int, bytes, str]:
    """Returns the exit code, stdout and stderr. Relays stderr live, so that a notebook shows it."""
    # Python kernels run in this interpreter's environment, whether or not it is the first on PATH.
    env = os.environ | {"FP4BENCH_PYTHON": os.environ.get("FP4BENCH_PYTHON") or sys.executable}
    messages = []
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            [BINARY, *arguments],
            env=env,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                for line in process.stderr or ():
                    messages.append(line)
                    sys.stderr.write(line)
            except BaseException:
                _stop(process)
                raise
        output.seek(0)
        return process.returncode, output.read(), "".join(messages)


def _stop(process: subprocess.Popen[str]) -> None:
    """Stops the binary, to free the GPU.

    Waits first, as Ctrl-C reaches the binary too, and a second signal would keep it from saving its rows.
    """
    try:
        process.communicate(timeout=2)
    except subprocess.TimeoutExpired:
        process.terminate()
        process.communicate()
