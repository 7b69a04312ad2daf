"""The threads that kernels run on: torch's own, or a pool of ours where torch lacks GNU's OpenMP interface.

Numba's pool is never started. It would overwrite torch's thread count, kill forked workers and compete with torch's
spinning threads. Either kind is entered through a function like `GOMP_parallel(body, data, threads, flags)`.
"""

import ctypes
import os
import threading

import numpy as np
import torch

from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.numba_internals import c_function, call_address, replace_word, without_lock, word_at
from lapwave.kernels.torch_internals import openmp_function

# A thread's slot has two cache lines to itself. The first slot's state says whether a caller has the pool.
_SLOT_BYTES = 128
_STATE, _BODY, _DATA, _LOCK, _RELEASE, _ACQUIRE = range(0, 48, 8)
_IDLE, _POSTED, _RUNNING, _ASLEEP = range(4)
_MOST_THREADS = 256
# About 100 µs: longer than Python takes between two kernels, after which a worker gives up its core.
_SPINS = 1 << 18


def _fork(body: int, data: int, threads: int, slots: int) -> None:
    """Offer `body(data, number)` to the workers, and run it. One that comes too late is not waited for."""
    if replace_word(slots + _STATE, _IDLE, _RUNNING) != _IDLE:
        call_address(body, data, 0)
        return
    workers = range(slots + _SLOT_BYTES, slots + threads * _SLOT_BYTES, _SLOT_BYTES)
    for slot in workers:
        replace_word(slot + _BODY, word_at(slot + _BODY), body)
        replace_word(slot + _DATA, word_at(slot + _DATA), data)
        if replace_word(slot + _STATE, _IDLE, _POSTED) == _ASLEEP:
            replace_word(slot + _STATE, _ASLEEP, _POSTED)
            call_address(word_at(slot + _RELEASE), word_at(slot + _LOCK), 0)
    call_address(body, data, 0)
    for slot in workers:
        replace_word(slot + _STATE, _POSTED, _IDLE)
        while word_at(slot + _STATE) == _RUNNING:
            pass
    replace_word(slots + _STATE, _RUNNING, _IDLE)


def _serve(slot: int, number: int) -> None:
    """Take what is posted in a slot, for ever."""
    spins = 0
    while True:
        spins += 1
        if word_at(slot + _STATE) == _POSTED and replace_word(slot + _STATE, _POSTED, _RUNNING) == _POSTED:
            call_address(word_at(slot + _BODY), word_at(slot + _DATA), number)
            replace_word(slot + _STATE, _RUNNING, _IDLE)
            spins = 0
        elif spins > _SPINS and replace_word(slot + _STATE, _IDLE, _ASLEEP) == _IDLE:
            call_address(word_at(slot + _ACQUIRE), word_at(slot + _LOCK), 1)
            spins = 0


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


class _Pool:
    """Workers that never return to Python. They sleep on the interpreter's own locks, which every system has."""

    def __init__(self, team: Array) -> None:
        self.threads = 1
        self._slots = np.zeros((_MOST_THREADS, _SLOT_BYTES // 8), np.int64)
        self._fork = c_function(_fork, "void(int64, int64, int32, int64)")
        self._serve = without_lock(_serve)
        self._serve.compile("void(int64, int64)")
        team[:] = self._fork.address, 0, self._slots.ctypes.data

    def grow(self, threads: int) -> None:
        api = ctypes.pythonapi
        new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", api))
        for number in range(self.threads, threads):
            slot = self._slots[number]
            slot[_LOCK // 8] = lock = new_lock()
            slot[_RELEASE // 8] = _address(api.PyThread_release_lock)
            slot[_ACQUIRE // 8] = _address(api.PyThread_acquire_lock)
            api.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
            threading.Thread(target=self._serve, args=(slot.ctypes.data, number), daemon=True).start()
            self.threads = number + 1


class Team:
    """At `address` stand the function that forks, any that gives a thread's number, and the former's flags."""

    def __init__(self, fork: int, thread_number: int) -> None:
        self._words = np.array([fork, thread_number, 0], np.int64)
        self.address = self._words.ctypes.data
        self._is_openmp = bool(fork)
        self._is_forked = False
        self._pool: _Pool | None = None
        self._growing = threading.Lock()

    def size(self) -> int:
        """The number of threads to use now. They are ready."""
        if self._is_forked:
            return 1
        threads = torch.get_num_threads()
        if self._is_openmp or threads == 1:
            return threads
        threads = min(threads, _MOST_THREADS)
        if self._pool is None or self._pool.threads < threads:
            with self._growing:
                self._pool = self._pool or _Pool(self._words)
                self._pool.grow(threads)
        return threads

    def leave_behind(self) -> None:
        """Threads do not survive a fork, and a child that waits for them hangs."""
        self._is_forked = True


team = Team(openmp_function("GOMP_parallel"), openmp_function("omp_get_thread_num"))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.leave_behind)
