"""The `fp4bench` command, and `python -m fp4bench`."""

import os
import signal
import subprocess
import sys

from fp4bench._binary import BINARY


def main() -> None:
    """Execs the binary, so that it receives the signals and sets the exit code."""
    command = [str(BINARY), *sys.argv[1:]]
    if sys.platform == "win32":
        # Windows has no exec. The binary gets Ctrl-C too, and needs time to save its rows.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(subprocess.call(command))
    # Python ignores these signals, and the binary would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(BINARY, command)


if __name__ == "__main__":
    main()
