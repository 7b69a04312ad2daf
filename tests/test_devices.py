"""Choosing a device when the GPU is broken or missing, and every task on a device without tuned kernels."""

import contextlib
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.distributed as dist
from simulated import simulated_device

import lapwave as lw
from lapwave import devices
from lapwave.devices import choose_device, one_gpu_each
from lapwave.learn import distributed
from lapwave.sparse import use_backend


@pytest.fixture(autouse=True)
def _forgetting():
    yield
    devices._lasting_fault.cache_clear()
    devices._give_way.cache_clear()


@pytest.fixture
def gpus(monkeypatch):
    """Two GPUs that work. The list holds those that have been made current."""
    current = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "device", lambda name: contextlib.nullcontext(current.append(name)))
    ones = torch.ones
    monkeypatch.setattr(torch, "ones", lambda *shape, device: ones(*shape))
    return current


def too_old(*_, **__):
    warnings.warn("Found GPU0 Tesla K80,\nwhich is of cuda capability 3.7", stacklevel=1)
    raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider passing CUDA_LAUNCH_BLOCKING")


def old_driver():
    warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
    return False


def test_a_gpu_that_works_is_the_default(gpus, caplog):
    assert [str(choose_device(name)) for name in (None, "cuda:1", "cpu")] == ["cuda", "cuda:1", "cpu"]
    assert not caplog.messages


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name, fault, cause",
    [("torch.ones", too_old, "no kernel image"), ("torch.cuda.is_available", old_driver, "driver")],
)
def test_a_gpu_that_cannot_run_gives_way_unless_it_is_named(gpus, monkeypatch, caplog, name, fault, cause):
    monkeypatch.setattr(name, fault)
    assert choose_device(None).type == choose_device(None).type == "cpu"
    (line,) = caplog.messages
    assert cause in line and "Using the CPU" in line and "\n" not in line
    with pytest.raises(lw.InputError, match=f"cannot compute on cuda .*{cause}.*`device=.cpu.`"):
        choose_device("cuda")


def test_each_process_takes_its_own_gpu_and_too_many_are_refused(gpus):
    with one_gpu_each(None, 1, 2) as has_own:
        assert has_own and gpus == ["cuda:1"] and choose_device(None).type == "cuda"
        with pytest.raises(lw.InputError, match="All 2 processes would share cuda:0"):
            choose_device("cuda:0")
    for name in (None, "cuda"):
        with one_gpu_each(name, 0, 3):
            assert choose_device("cpu").type == "cpu"
            with pytest.raises(lw.InputError, match=r"3 processes .* sees 2.*--nproc-per-node 2.*--device cpu"):
                choose_device(name)


@pytest.mark.parametrize(
    "device, nccl, backend",
    [("cpu", False, "gloo"), ("cpu", True, "gloo"), (None, False, "gloo"), (None, True, "nccl")],
)
def test_nccl_is_asked_for_only_where_it_is_of_use(gpus, monkeypatch, device, nccl, backend):
    asked = []
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    monkeypatch.setattr(dist, "is_nccl_available", lambda: nccl)
    monkeypatch.setattr(dist, "rendezvous", lambda *_, **__: iter([(dist.HashStore(), 0, 1)]))
    monkeypatch.setattr(dist, "init_process_group", lambda backend, **_: asked.append(backend))
    monkeypatch.setattr(dist, "get_world_size", lambda: 1)
    monkeypatch.setattr(dist, "destroy_process_group", lambda: None)
    with distributed.cooperating(device):
        assert asked[0].endswith(backend)


def test_processes_with_and_without_a_gpu_are_refused_by_all(monkeypatch, tmp_path):
    store = dist.FileStore(str(tmp_path / "store"))
    places = [(store, 0, 2), (store, 1, 2)]
    monkeypatch.setattr(dist, "rendezvous", lambda *_, **__: iter([places.pop()]))
    with ThreadPoolExecutor(2) as pool:
        for joining in [pool.submit(distributed._join, has_gpu) for has_gpu in (True, False)]:
            with pytest.raises(lw.InputError, match="has no GPU of its own that works, but others have"):
                joining.result()


GRAPH = lw.graph.block_model([20, 20], [[0.3, 0.03], [0.03, 0.3]])
Y = np.arange(40) // 20
X = (np.random.default_rng(0).normal(size=(40, 3)) + Y[:, None]).astype(np.float32)
GRAPHS = [make(size) for make in (lw.graph.ring, lw.graph.path) for size in range(4, 14)]


def nodes(device, **options):
    return lw.NodeClassifier(epochs=2, device=device, **options).fit(GRAPH, X, Y).predict_proba(GRAPH, X)


def graphs(device):
    return lw.GraphClassifier(epochs=2, device=device).fit(GRAPHS, None, Y[10:30]).predict_proba(GRAPHS)


def links(device):
    return lw.LinkPredictor(epochs=2, device=device).fit(GRAPH, X).predict_proba(GRAPH, X, [[0, 1], [0, 39]])


def embeddings(device):
    return lw.NodeEmbedder(dimensions=4, epochs=2, device=device).fit(GRAPH, X).transform(GRAPH, X)


TASKS = {
    "the default search": nodes,
    "gprgnn": lambda device: nodes(device, model="gprgnn", baselines=False),
    "by batches": lambda device: nodes(device, model="sage", batch_size=16, baselines=False),
    "graphs": graphs,
    "links": links,
    "embeddings": embeddings,
}


@pytest.mark.parametrize("task", TASKS)
def test_a_task_gives_the_same_on_the_reference_and_on_another_device(task):
    tuned = TASKS[task]("cpu")
    with use_backend("reference"):
        plain = TASKS[task]("cpu")
    # A bias before a batch norm has only rounding errors for a gradient, which Adam turns into whole steps.
    np.testing.assert_allclose(plain, tuned, atol=2e-2 if task == "graphs" else 2e-3)
    with simulated_device() as operations:
        np.testing.assert_allclose(TASKS[task]("cuda"), plain, atol=2e-3)
    assert operations.count
