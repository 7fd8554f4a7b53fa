"""Tests of the installed package. scripts/test-package.sh installs it and runs them."""

import json
import os
import pickle
import re
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

import fp4bench
from fp4bench import _run

COMMAND = Path(sysconfig.get_path("scripts"), "fp4bench")
QUICK = {"device": "cpu", "runs": 1, "cache": "warm"}


def command(*args):
    return subprocess.run([COMMAND, *args], capture_output=True, text=True, check=False)


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_command_has_the_packages_version():
    assert f" v{fp4bench.__version__} " in command("--version").stdout
    module = subprocess.run([sys.executable, "-m", "fp4bench", "--version"], capture_output=True, check=True)
    assert module.stdout.decode() == command("--version").stdout


def test_the_command_runs_and_keeps_its_exit_codes():
    cast = ["cast", "--device=cpu", "--size=1k", "--runs=1", "--cache=warm"]
    assert "tuned" in command(*cast).stdout
    assert command(*cast, "--variant=inplace-published").returncode == 1
    assert command("cast", "--size=0").returncode == 2


def test_a_signal_reaches_the_binary(tmp_path):
    flags = ["--device=cpu", "--runs=1e6", f"--dump={tmp_path}", f"--out={tmp_path}/out.json"]
    with subprocess.Popen([COMMAND, "cast", *flags]) as process:
        wait_for(tmp_path / "original.safetensors")
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert json.loads((tmp_path / "out.json").read_text())["complete"] is False


def test_the_import_loads_no_pytorch():
    subprocess.run(
        [sys.executable, "-c", "import sys, fp4bench; assert 'torch' not in sys.modules"], check=True
    )


def test_run_returns_the_result_files_rows(tmp_path):
    out = tmp_path / "a run.json"
    labels = {"team": "a,b", "card": 7}
    rows = fp4bench.run(
        "gemv", shape="256x64", batch=[1, 16], group_size=-1, variant="tuned", label=labels, out=out, **QUICK
    )
    saved = json.loads(out.read_text())
    assert rows == saved["results"]
    assert [(r["params"]["batch"], r["params"]["group-size"], r["status"]) for r in rows] == [
        ("1", "-1", "ok"),
        ("16", "-1", "ok"),
    ]
    assert saved["labels"] == {"team": "a,b", "card": "7"}


def test_run_takes_ranges_switches_and_repeated_flags():
    rows = fp4bench.run("cast", size=range(8, 10), variant=("tuned",), profile=True, dtype=None, **QUICK)
    assert [(r["case"], "median_ns" in r) for r in rows] == [
        ("size=8/dtype=bf16", False),
        ("size=9/dtype=bf16", False),
    ]
    rows = fp4bench.run("suite", filter=["cast/direct", "cast/tuned"], profile=False, **QUICK)
    assert [(r["variant"], "median_ns" in r) for r in rows] == [("direct", True), ("tuned", True)]


def test_run_takes_a_models_folder(tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 1}
    (tmp_path / "config.json").write_text(json.dumps(sizes))
    rows = fp4bench.run("model", tmp_path, weights=["int4", "fp8"], variant="tuned", **QUICK)
    assert {(r["params"]["weights"], r["status"]) for r in rows} == {("int4", "ok"), ("fp8", "ok")}
    assert [layer["bits"] for layer in fp4bench.run("model", tmp_path, list=True, weights="int4")] == [4] * 7


def test_every_repeatable_flag_is_repeated():
    helps = command("gemv", "--help").stdout + command("suite", "--help").stdout
    usages = re.split(r"^ {2}(?:-\w, | {4})--", helps, flags=re.MULTILINE)
    repeatable = {usage.split()[0] for usage in usages if re.search(r";\s+repeatable", usage)}
    assert {"kernel", "filter"} <= repeatable <= _run.REPEATED_FLAGS


def test_a_wrong_row_is_returned_with_a_message(capsys):
    rows = fp4bench.run("cast", size=1000, variant=["tuned", "inplace-published"], **QUICK)
    assert [r["status"] for r in rows] == ["ok", "wrong"]
    assert "inplace-published is wrong" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("workload", "flags", "exit_code", "message"),
    [
        ("cast", {"size": 0}, 2, "0 is too small"),
        ("cast", {"size": []}, 2, "--size"),
        ("cast", {"sise": 8}, 2, "unknown flag: --sise"),
        ("fft", {}, 2, 'unknown command "fft"'),
        ("cast", {"device": "cuda:999"}, 3, "GPU"),
    ],
)
def test_what_the_command_refuses_is_an_error(workload, flags, exit_code, message):
    with pytest.raises(fp4bench.Error, match=message) as raised:
        fp4bench.run(workload, **flags)
    assert pickle.loads(pickle.dumps(raised.value)).exit_code == exit_code


def test_python_kernels_get_this_interpreter_unless_another_is_named(tmp_path, monkeypatch):
    stand_in = tmp_path / "fp4bench"
    stand_in.write_text("""#!/bin/sh\necho '{"complete": true, "results": ["'"$FP4BENCH_PYTHON"'"]}'\n""")
    stand_in.chmod(0o700)
    monkeypatch.setattr(_run, "BINARY", stand_in)
    monkeypatch.delenv("FP4BENCH_PYTHON", raising=False)
    assert fp4bench.run("cast") == [sys.executable]
    monkeypatch.setenv("FP4BENCH_PYTHON", "another")
    assert fp4bench.run("cast") == ["another"]


def test_an_interrupted_run_ends_the_binary(tmp_path):
    # A shell's background job starts with SIGINT ignored, and Python would leave it so.
    script = (
        "import fp4bench, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "fp4bench.run('cast', device='cpu', runs=10**6, dump='.', out='out.json')"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, start_new_session=True) as process:
        wait_for(tmp_path / "original.safetensors")
        process.send_signal(signal.SIGINT)
    assert json.loads((tmp_path / "out.json").read_text())["complete"] is False
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_a_python_kernel_runs_on_this_python(tmp_path, monkeypatch):
    monkeypatch.setenv("FP4BENCH_PYTHON", sys.executable)
    kernel = tmp_path / "mine.py"
    kernel.write_text(command("template", "cast", "--lang", "torch").stdout)
    rows = fp4bench.run("cast", size=4096, variant="tuned", kernel=kernel, **QUICK)
    assert [(row["variant"], row["status"]) for row in rows] == [("tuned", "ok"), ("mine", "ok")]
