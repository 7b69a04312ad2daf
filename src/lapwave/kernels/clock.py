"""A clock that stands still while kernels are compiled, loaded or checked, so that a time limit is spent on work."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event


class _Pauses(event.Listener):
    """The time during which any pause was open. Pauses nest, and those of several threads overlap."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._open = 0
        self._since = 0.0
        self._lock = threading.Lock()

    def on_start(self, event: object = None) -> None:
        with self._lock:
            if not self._open:
                self._since = time.monotonic()
            self._open += 1

    def on_end(self, event: object = None) -> None:
        with self._lock:
            self._open -= 1
            if not self._open:
                self.seconds += time.monotonic() - self._since

    def now(self) -> float:
        with self._lock:
            return (self._since if self._open else time.monotonic()) - self.seconds


_pauses = _Pauses()
# Numba holds this lock both to compile a function and to load one from its cache.
event.register("numba:compiler_lock", _pauses)


def working_time() -> float:
    """`time.monotonic()`, less the seconds spent on preparing kernels. Only differences have a meaning."""
    return _pauses.now()


@contextmanager
def paused() -> Iterator[None]:
    """Leave this block out of the `working_time`."""
    _pauses.on_start()
    try:
        yield
    finally:
        _pauses.on_end()
