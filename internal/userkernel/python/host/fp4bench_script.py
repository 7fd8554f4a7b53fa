"""A user's file: its import, its two functions, and its exceptions."""

import dis
import inspect
import linecache
import os
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fp4bench_devices import Refusal


def import_source(path: Path, source: str, module_name: str) -> types.ModuleType:
    module = types.ModuleType(module_name)
    module.__file__ = str(path)
    sys.modules[module_name] = module
    sys.argv = [str(path)]
    if path.is_absolute():
        sys.path.insert(0, str(path.parent))
    else:  # a peer's wrapper has no file, and Triton and tracebacks need its lines
        linecache.cache[str(path)] = (len(source), None, source.splitlines(keepends=True), str(path))
    exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)  # noqa: S102
    return module


@dataclass
class Script:
    run: Callable[..., Any]
    prepare: Callable[..., Any] | None = None

    @staticmethod
    def load(path: Path, source: str, module_name: str) -> "Script":
        module = import_source(path, source, module_name)
        if not callable(getattr(module, "run", None)):
            raise Refusal(f"{path.name} defines no function run")
        return Script(module.run, getattr(module, "prepare", None))


def refuse_imports_from_the_working_tree() -> None:
    """Under gate, an editable install would give both revisions the same code."""
    tree, checkout = os.environ.get("FP4BENCH_WORKING_TREE"), os.environ.get("FP4BENCH_CHECKOUT")
    if not tree or not checkout:
        return
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or not os.path.isabs(file):
            continue
        path = Path(file).resolve()
        if "site-packages" in path.parts:  # a build may make a venv in the checkout too
            continue
        if path.is_relative_to(tree) and Path(checkout, path.relative_to(tree)).exists():
            raise Refusal(
                f"it imports {path.relative_to(tree)} from the working tree, so both sides would run the same: "
                "put the package's parent folder on PYTHONPATH, as in PYTHONPATH=src"
            )


def may_read(function: Callable[..., Any], parameter: str) -> bool:
    """False only for an undecorated function whose bytecode has no way to reach the parameter."""
    if not isinstance(function, types.FunctionType) or vars(function).keys() & {
        "__wrapped__",
        "__signature__",
    }:
        return True
    code = function.__code__
    if parameter in code.co_cellvars or {"locals", "vars", "eval", "exec", "f_locals"} & set(code.co_names):
        return True
    operands = [each.argval for each in dis.get_instructions(code) if each.opcode in dis.haslocal]
    # From Python 3.13, one instruction can load two variables.
    return any(parameter in (each if isinstance(each, tuple) else (each,)) for each in operands)


def signature(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    if any(p.kind is p.POSITIONAL_ONLY and p.default is p.empty for p in parameters):
        raise Refusal("its functions get their arguments by name, so none can be positional-only")
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    rest = [p.name for p in parameters if p.kind is p.VAR_KEYWORD]
    return {
        "names": [p.name for p in named],
        "required": [p.name for p in named if p.default is p.empty],
        "takesAll": bool(rest),
        "readsAll": any(may_read(function, name) for name in rest),
    }


def summarise(error: BaseException, user_files: set[str]) -> str:
    """One line, which starts with the last place in a user's file."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in user_files]
    place = f"{Path(own[-1].filename).name}:{own[-1].lineno}: " if own else ""
    first_line = str(error).strip().partition("\n")[0]
    return f"{place}{type(error).__name__}: {first_line}".removesuffix(": ")


class Reporter:
    """Summarises an exception for its result row, and prints each distinct traceback once."""

    def __init__(self) -> None:
        self.user_files: set[str] = set()
        self.printed: set[str] = set()

    def describe(self, error: BaseException) -> str:
        if isinstance(error, Refusal):
            return str(error)
        details = traceback.TracebackException.from_exception(error)
        details.stack[:] = [frame for frame in details.stack if not frame.filename.startswith("<fp4bench_")]
        summary = summarise(error, self.user_files)
        if summary not in self.printed:
            self.printed.add(summary)
            sys.stderr.writelines(details.format())
        return summary
