"""Asks the binary for kernels, launches and weights. internal/run/operators has the other end.

One long-lived process serves every request, so planning a new batch size starts no process, and works during
CUDA graph capture.
"""

import atexit
import contextlib
import json
import os
import subprocess
import threading
from collections.abc import Callable
from typing import IO, Any, NamedTuple, cast

from fp4bench._binary import BINARY


class Piece(NamedTuple):
    """Part of a tensor that has `total` bytes."""

    tensor: str
    offset: int
    total: int
    data: bytearray


Receiver = Callable[[Piece], None]


class Helper:
    _process: subprocess.Popen[bytes] | None

    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._forget)
        atexit.register(self._stop)

    def ask(self, question: str, receive: Receiver | None = None, **fields: object) -> dict[str, Any]:
        """Raises ValueError for what the binary refuses."""
        with self._lock:
            try:
                last = self._exchange({"ask": question, **fields}, receive)
            except BaseException:
                self._stop()  # or the rest of this answer would be read as the next one
                raise
        if "error" in last:
            raise ValueError(last["error"])
        return cast(dict[str, Any], last.get("value", {}))

    def _exchange(self, request: dict[str, object], receive: Receiver | None) -> dict[str, Any]:
        if self._process is not None and self._process.poll() is not None:
            self._stop()  # the helper is stateless, so a new one can replace it
        if self._process is None:
            # start_new_session keeps Ctrl-C from reaching the helper, which exits when its stdin closes.
            self._process = subprocess.Popen(
                [BINARY, "operators"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        requests, answers = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        with contextlib.suppress(BrokenPipeError):
            requests.write(json.dumps(request).encode() + b"\n")
            requests.flush()
        while (line := answers.readline()).endswith(b"\n"):
            reply: dict[str, Any] = json.loads(line)
            if "piece" not in reply:
                return reply
            piece = reply["piece"]
            data = bytearray(answers.read(piece["bytes"]))
            if receive and len(data) == piece["bytes"]:
                receive(Piece(piece["tensor"], piece["offset"], piece["total"], data))
        raise RuntimeError(
            f"the helper process {BINARY} ended with status {self._process.wait()} before it answered: "
            "the next call starts another"
        )

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._process = None

    def _stop(self) -> None:
        if self._process is not None:
            with contextlib.suppress(BrokenPipeError), self._process:  # closes the pipes and waits
                self._process.kill()
        self._process = None


ask = Helper().ask
