"""The kernels as guests in a PyTorch process: threads, forks, memory and the disk cache."""

import json
import multiprocessing
import queue
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import lapwave as lw
from lapwave.kernels.cpu import buffers, launch
from lapwave.kernels.cpu.numba_internals import replace_word, word_at
from lapwave.kernels.cpu.threads import Team

POOLED = Team(0, 0)

forks = pytest.mark.skipif(sys.platform != "linux", reason="forking is usual only on Linux")


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def step():
    graph = lw.Graph.from_edges(*torch.randint(3000, (2, 20_000)), num_nodes=3000)
    x = torch.randn(3000, 40, requires_grad=True)

    def run(_=None):
        y = graph.gcn_operator() @ x
        return y.detach().numpy().tobytes() + torch.autograd.grad(y, x, x.detach())[0].numpy().tobytes()

    return run


def test_results_do_not_depend_on_the_thread_count_which_stays_as_set(step, threads):
    results = []
    for count in (1, 2, 3):
        threads(count)
        results.append(step())
        assert torch.get_num_threads() == count
    assert results[0] == results[1] == results[2]


def test_a_pool_that_stays_alive_stands_in_for_a_missing_openmp(step, threads, monkeypatch):
    expected = step()
    monkeypatch.setattr(launch, "team", POOLED)
    for count in (2, 4, 3):
        threads(count)
        assert step() == expected
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", None)
        time.sleep(0.05)  # The workers have fallen asleep.
        assert step() == expected
    with ThreadPoolExecutor(3) as callers:
        assert set(callers.map(step, range(30))) == {expected}


def test_the_pools_workers_take_parts(threads, monkeypatch):
    monkeypatch.setattr(launch, "team", POOLED)
    threads(2)
    arrived = np.zeros(2, np.int64)
    for _ in range(2):
        meet()(2, arrived.ctypes.data)
        assert arrived.tolist() == [2, 2]
        arrived[:] = 0
        time.sleep(0.05)


@launch.kernel
def meet():
    """Each of two parts writes 2 if the other is running too, within some seconds."""

    def body(part, parts, address):
        replace_word(address + 8 * part, 0, 1)
        for _ in range(10**10):
            if word_at(address + 8 - 8 * part):
                replace_word(address + 8 * part, 1, 2)
                break

    return body


def test_python_threads_may_call_at_once(step, threads):
    threads(2)
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(step, range(9))) == {step()}


@forks
@pytest.mark.filterwarnings("ignore:.*(fork|DataLoader will create)")
def test_forked_loader_workers_run_after_the_parents_threads_have(step, threads):
    threads(2)
    expected = step()
    loader = torch.utils.data.DataLoader(
        range(2), collate_fn=step, num_workers=1, multiprocessing_context="fork", timeout=120
    )
    assert list(loader) == [expected] * 2


@forks
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_write_into_its_parents_buffers():
    tensor, array = buffers.empty((1 << 20,), np.dtype("f4"))
    array[:] = 1
    child = multiprocessing.get_context("fork").Process(target=array.fill, args=(2,))
    child.start()
    child.join()
    assert child.exitcode == 0 and tensor.max() == 1


def test_a_buffer_is_reused_only_after_its_last_view_dies():
    def address():
        return buffers.empty((3_000_001,), np.dtype("f4"))[0].data_ptr()

    view = buffers.empty((3_000_001,), np.dtype("f4"))[0][:5]
    held = view.data_ptr()
    assert address() != held
    del view
    assert address() == held


def test_kept_buffers_stay_bounded_when_sizes_keep_changing(monkeypatch):
    pool = buffers._Pool()
    monkeypatch.setattr(buffers, "_pool", pool)
    for size in range(1, 60):
        buffers.empty((size << 20,), np.dtype("f4"))
    assert pool.live + sum(map(len, pool.kept)) <= 2 * 4 * (60 << 20)
    lw.sparse.empty_cache()
    assert pool.live == 0 and not pool.kept


def test_only_kept_blocks_are_offered_to_the_system(monkeypatch):
    pool, offered = buffers._Pool(), queue.SimpleQueue()
    monkeypatch.setattr(buffers, "_pool", pool)
    monkeypatch.setattr(buffers, "_SECONDS_BETWEEN_MARKS", 0.01)
    monkeypatch.setattr(buffers, "_advise", lambda block, advice: advice == "MADV_FREE" and offered.put(block))
    live, dead = (buffers.aligned((1 << 25,), np.dtype("u1")) for _ in range(2))
    block = dead.base
    del dead
    assert offered.get(timeout=30) is block is not live.base
    with pool.lock:
        assert offered.empty()


def test_a_full_memory_takes_the_kept_buffers_and_then_gives_one_message(monkeypatch):
    pool = buffers._Pool()
    allocate = buffers.mmap.mmap

    def limited(file, size, **options):
        if pool.live + sum(map(len, pool.kept)) + size > 10 << 20:
            raise OSError(12, "Cannot allocate memory")
        return allocate(file, size, **options)

    monkeypatch.setattr(buffers, "_pool", pool)
    monkeypatch.setattr(buffers.mmap, "mmap", limited)
    buffers.empty((1 << 20,), np.dtype("f4"))
    held = buffers.empty((2 << 20,), np.dtype("f4"))
    with pytest.raises(MemoryError, match=r"no room for another array of 4\.2 MB"):
        buffers.empty((1 << 20,), np.dtype("f4"))
    assert pool.live == held[1].nbytes


# Each forked child is a new process to Numba and lapwave. Only the import of torch, which is slow, is shared.
PRODUCTS = """
import json, os, sys, torch

def multiply(folder, environment, widths):
    sys.path.insert(0, folder)
    os.environ.update(environment)
    from lapwave.kernels.cpu import products, tiles
    assert products.__file__.startswith(folder)
    swap = torch.tensor([0, 1, 2]), torch.tensor([1, 0]).int(), torch.tensor([0, 1]).int()
    hits = []
    for width in widths:
        x = torch.arange(2.0 * width).view(2, width)
        assert products.spmm(swap, torch.ones(2), None, x, 1.0, 0.0, [], [], None, 0, 0.0, None).equal(x.flip(0))
        hits.append(len(products._spmm(tiles.tile_for(x.numpy().dtype, width), False).args[0].stats.cache_hits))
    print(hits, flush=True)

for run in json.loads(sys.argv[1]):
    if not os.fork():
        multiply(*run)
        os._exit(0)
    assert os.wait()[1] == 0
"""


def cache_hits(*runs):
    """For each process, with its source folder, environment and widths: whether each width's kernel was on disk."""
    done = subprocess.run(
        [sys.executable, "-c", PRODUCTS, json.dumps(runs, default=str)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@forks
def test_kernels_cached_by_separate_processes_load_together_and_work_without_avx512(tmp_path):
    source = Path(lw.__file__).parents[1]
    settings = {"NUMBA_CACHE_DIR": tmp_path, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    runs = [(source, settings, widths) for widths in ([3], [3, 37], [3, 7], [3, 37, 7])]
    assert cache_hits(*runs) == [[0], [1, 0], [1, 0], [1, 1, 1]]


@forks
def test_an_install_with_no_writable_folder_still_runs(tmp_path):
    shutil.copytree(Path(lw.__file__).parent, tmp_path / "lapwave", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the folder's place stops even the superuser.
    blocked = tmp_path / "lapwave/kernels/cpu/__pycache__"
    blocked.touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    assert cache_hits((tmp_path, places, [3])) == [[0]]
    assert not list(tmp_path.rglob("*.nbi"))
