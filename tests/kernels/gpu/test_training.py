"""Whole training steps on the kernels that other devices use."""

import copy
import functools

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import lapwave as lw
from lapwave.sparse import SparseMatrix, backends

NODES, FEATURES, CLASSES = 12, 10, 3
MODELS = {
    "gcn": functools.partial(lw.models.GCN, input_dropout=0.2),
    "sage": lw.models.SAGE,
    "sage max": functools.partial(lw.models.SAGE, aggregator="max_pool"),
    "gat": functools.partial(lw.models.GAT, heads=2, attention_dropout=0.3, activation="elu"),
    "gatv2": functools.partial(lw.models.GAT, heads=2, attention_dropout=0.3, v2=True),
    "chebnet": lw.models.ChebNet,
}
OTHER_MODELS = {
    "gcn drop edge": functools.partial(lw.models.GCN, drop_edge=0.3, norm="batch", residual=True),
    **{name: getattr(lw.models, name) for name in ["GIN", "GCNII", "APPNP", "GPRGNN", "BernNet", "ChebNetII"]},
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def problem(name, sparse=False):
    """A model, and a weighted graph whose last node is isolated, with features and labels."""
    source, target = torch.randint(NODES - 1, (2, 25))
    directed = name.startswith(("sage", "gat"))
    graph = lw.Graph.from_edges(source, target, torch.rand(25) + 0.5, NODES, directed)
    x = torch.randn(NODES, FEATURES)
    model = (MODELS | OTHER_MODELS)[name](FEATURES, 8, CLASSES)
    return model, graph, SparseMatrix.from_matrix(x.relu()) if sparse else x, torch.randint(CLASSES, (NODES,))


def moved(parts, device):
    model, *data = parts
    return copy.deepcopy(model).to(device), *(part.to(device) for part in data)


def step(model, graph, x, labels):
    logits = model(x, graph)
    return logits, *torch.autograd.grad(torch.nn.functional.cross_entropy(logits, labels), list(model.parameters()))


@pytest.fixture
def same_masks(monkeypatch):
    """Each device has its own generator, so the masks' seeds are made to agree."""
    randint = torch.randint

    def fixed(high, size, **options):
        return torch.tensor(0x1234_5678_9ABC_DEF0, **options) if size == () else randint(high, size, **options)

    monkeypatch.setattr(torch, "randint", fixed)


@pytest.mark.parametrize("backend", ["reference", pytest.param("gpu", marks=pytest.mark.triton)])
@pytest.mark.parametrize("name, sparse", [*((name, False) for name in MODELS), ("gcn", True)])
def test_a_step_agrees_with_the_cpu(request, monkeypatch, same_masks, backend, name, sparse):
    parts = problem(name, sparse)
    expected = step(*parts)
    if backend == "reference":
        device = "cpu"
        monkeypatch.delitem(backends.TUNED, device)
    else:
        device = request.getfixturevalue("triton_device")
        monkeypatch.setitem(backends.TUNED, device, "lapwave.kernels.gpu")
        monkeypatch.setattr(backends, "_backend", "tuned")  # The reference must not stand in.
    torch.testing.assert_close(step(*moved(parts, device)), expected, rtol=1e-4, atol=1e-5, check_device=False)


class HostTensors(TorchDispatchMode):
    """Records the operations that take an array on the host: a GPU would refuse it, or wait for its copy."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        tensors = [leaf for leaf in tree_leaves((arguments, named)) if isinstance(leaf, torch.Tensor)]
        if any(tensor.is_cpu and tensor.dim() for tensor in tensors):
            self.found.append(function)
        return function(*arguments, **named or {})


class Uploads(TorchFunctionMode):
    """Records tensors made from Python's values, which reach a GPU by a copy that blocks."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, function, types, arguments=(), named=None):
        if function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor):
            self.found += [] if isinstance(arguments[-1], torch.Tensor) else [function]
        return function(*arguments, **named or {})


@pytest.mark.triton
@pytest.mark.parametrize("name, sparse", [*((name, False) for name in MODELS | OTHER_MODELS), ("gcn", True)])
def test_a_step_never_waits_for_the_device(triton_device, monkeypatch, name, sparse):
    """Tensors on torch's meta device have no data, so reading one, or a shape that depends on one, raises."""
    launches = []

    def record(function, grid):
        return lambda *arguments, **named: launches.append(arguments)

    kernel = pytest.importorskip("lapwave.kernels.gpu.products")._spmm
    parts = moved(problem(name, sparse), "meta")
    monkeypatch.setattr(type(kernel), "__getitem__", record)
    monkeypatch.setitem(backends.TUNED, "meta", "lapwave.kernels.gpu")
    monkeypatch.setattr(backends, "_backend", "tuned")
    step(*parts)  # Constants may be uploaded once.
    with HostTensors() as host, Uploads() as uploads:
        step(*parts)
    assert host.found == uploads.found == []
    assert {leaf.device.type for leaf in tree_leaves(launches) if isinstance(leaf, torch.Tensor)} == {"meta"}


@needs_gpu
@pytest.mark.triton
@pytest.mark.parametrize("name", MODELS)
def test_a_captured_step_replays_with_new_masks(name, monkeypatch):
    monkeypatch.setattr(backends, "_backend", "tuned")
    parts, captured, stream = moved(problem(name), "cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(*parts)  # Compiles the kernels and fills the graph's caches.
    with torch.cuda.graph(captured, stream=stream):
        results = step(*parts)

    def replayed(seed):
        torch.manual_seed(seed)
        captured.replay()
        return torch.cat([result.detach().flatten() for result in results])

    first, second, again = replayed(1), replayed(2), replayed(1)
    assert torch.equal(first, again)
    assert not torch.equal(first, second)
