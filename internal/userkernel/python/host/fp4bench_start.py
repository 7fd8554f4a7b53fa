"""Sets up the embedded interpreter as the python command would, before PyTorch is imported."""

import ctypes
import faulthandler
import importlib.util
import os
import signal
import sys
from pathlib import Path


def load_linked_dependencies() -> None:
    """Preloads libtorch_global_deps.so by its real path, so that $ORIGIN finds its dependencies.

    conda's PyTorch opens it through a symlink and relies on python's RPATH, which this process lacks.
    """
    spec = importlib.util.find_spec("torch")
    if spec and spec.origin:
        library = Path(spec.origin).parent / "lib" / "libtorch_global_deps.so"
        if library.is_symlink():
            ctypes.CDLL(str(library.resolve()), ctypes.RTLD_GLOBAL)


def find_the_environments_programs() -> None:
    """Adds the environment's bin/ to PATH, where Triton looks for ptxas and PyTorch for ninja."""
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])


def show_the_line_of_a_crash() -> None:
    """Replaces Go's signal handlers, which would dump the harness's goroutines, with faulthandler."""
    for fault in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT):
        signal.signal(fault, signal.SIG_DFL)
    faulthandler.enable(all_threads=False)


sys.stdout = sys.stderr  # stdout is for results
os.environ["FP4BENCH_PDL"] = "0"  # or fp4bench.torch would start one pass under the one before
find_the_environments_programs()
show_the_line_of_a_crash()
load_linked_dependencies()
