"""Makes up for what the python command would have done, before PyTorch is imported."""

import ctypes
import faulthandler
import importlib.util
import os
import signal
import sys
from pathlib import Path


def load_linked_dependencies() -> None:
    """conda's PyTorch opens this library by a link, and counts on the python command's RPATH for what it needs.

    Opened by its real path, it finds them beside itself.
    """
    spec = importlib.util.find_spec("torch")
    if spec and spec.origin:
        library = Path(spec.origin).parent / "lib" / "libtorch_global_deps.so"
        if library.is_symlink():
            ctypes.CDLL(str(library.resolve()), ctypes.RTLD_GLOBAL)


def find_the_environments_programs() -> None:
    """Triton looks for ptxas on PATH, and PyTorch for ninja, which --python alone would not put there."""
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])


def show_the_line_of_a_crash() -> None:
    """Go's own handlers would print hundreds of lines about the harness."""
    for fault in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT):
        signal.signal(fault, signal.SIG_DFL)
    faulthandler.enable(all_threads=False)


sys.stdout = sys.stderr  # stdout is for results
find_the_environments_programs()
show_the_line_of_a_crash()
load_linked_dependencies()
