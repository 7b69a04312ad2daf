"""Print plain lines and, on a terminal, a status line below them: what the command is doing, and for how long."""

import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECONDS_BETWEEN_DRAWS = 0.5


def say(*lines: str, aside: bool = False) -> None:
    """Print to standard output or, as an aside, to standard error. Control codes in users' text are shown."""
    with STATUS.wiped():
        for line in lines:
            print(
                _CONTROL.sub(lambda code: repr(code[0])[1:-1], line),
                file=sys.stderr if aside else sys.stdout,
                flush=True,
            )


class StatusLine:
    """A thread draws it, so that its clock runs on while a long step makes no call."""

    def __init__(self) -> None:
        self._step = ""
        self._width = 0  # of what is on the screen
        self._lock = threading.Lock()

    def announce(self, step: str) -> None:
        """Say what begins, such as "Reading the data"."""
        self._step = step

    @contextmanager
    def shown(self) -> Iterator[None]:
        """A log gets no such line. Under torchrun, the first process speaks for all."""
        if not sys.stderr.isatty() or os.environ.get("RANK", "0") != "0":
            yield
            return
        self.announce("Starting")
        is_over = threading.Event()
        thread = threading.Thread(target=self._draw_until, args=(is_over, sys.stderr), daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()
            self._wipe()

    @contextmanager
    def wiped(self) -> Iterator[None]:
        """Keep the terminal clear for what this block prints."""
        with self._lock:
            self._wipe()
            yield

    def _draw_until(self, is_over: threading.Event, terminal: TextIO) -> None:
        start = time.monotonic()
        while not is_over.wait(_SECONDS_BETWEEN_DRAWS):
            line = f"{timedelta(seconds=int(time.monotonic() - start))} {self._step}"
            with self._lock:
                if sys.stderr is terminal:  # While a network's own bar is drawn, that stands in for the stream.
                    line = line.ljust(self._width)[: shutil.get_terminal_size().columns - 1]
                    print(line, end="\r", file=terminal, flush=True)
                    self._width = len(line)

    def _wipe(self) -> None:
        if self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)
            self._width = 0


STATUS = StatusLine()
