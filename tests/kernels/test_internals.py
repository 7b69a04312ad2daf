"""What we rely on in torch and Numba beyond their documented interfaces, and the speed that would go unnoticed."""

import re
import sys
import threading
from pathlib import Path

import numba
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import lapwave as lw
from lapwave.kernels import torch_internals
from lapwave.kernels.cpu import dense, launch, numba_internals, structure, threads, tiles
from lapwave.kernels.epilogue import IDENTITY

SOURCE = Path(lw.__file__).parent


@pytest.mark.parametrize(
    "home, pattern",
    [
        ("torch_internals.py", r"\btorch(\.\w+)*(\.| import (\w+, )*)_[a-zA-Z]|\._nnz\(|forward_ad\._"),
        ("numba_internals.py", r"(from|import) (llvmlite|numba\.core(?! import event))|_nrt\b|call_internal"),
    ],
)
def test_private_calls_stay_in_one_module(home, pattern):
    assert [path.name for path in SOURCE.rglob("*.py") if re.search(pattern, path.read_text("utf-8"))] == [home]


def with_duals(function, x):
    with forward_ad.dual_level():
        function(x)


def with_fakes(function, x):
    with FakeTensorMode() as mode:
        function(mode.from_tensor(x))


def exporting(function, x):
    class Call(torch.nn.Module):
        def forward(self, x):
            return function(x)

    torch.export.export(Call(), (x,), strict=False)


def counting(function, x):
    with FlopCounterMode(display=False), torch.device("cpu"):
        function(x)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize(
    "run, expected",
    [
        (lambda function, x: function(x), False),
        (counting, False),
        (lambda function, x: torch.vmap(function)(x), True),
        (with_duals, True),
        (lambda function, x: torch.jit.trace(function, x, check_trace=False), True),
        (lambda function, x: make_fx(function)(x), True),
        (lambda function, x: make_fx(function, pre_dispatch=True)(x), True),
        (with_fakes, True),
        (exporting, True),
    ],
)
def test_every_kind_of_tracing_is_noticed(run, expected):
    seen = []
    run(lambda x: seen.append(torch_internals.is_symbolic()) or x + 1, torch.ones(2))
    assert seen == [expected]


def test_the_small_helpers():
    assert torch_internals.stored_entries(torch.eye(3).to_sparse()) == 3
    assert torch_internals.tree_map_only(int, str, {"a": [1, 2.0]}) == {"a": ["1", 2.0]}
    with pytest.raises(RuntimeError, match="negative"):
        torch_internals.assert_async(torch.tensor(False), "negative")


@pytest.mark.skipif(sys.platform != "linux", reason="torch's builds for other systems lack GNU's OpenMP interface")
def test_several_gradients_at_once_are_noticed():
    x, seen = torch.ones(2, requires_grad=True), []
    x.register_hook(lambda grad: seen.append(torch_internals.is_batched(grad)))
    torch.autograd.grad(x * 2, x, torch.ones(2))
    torch.autograd.grad(x * 2, x, torch.eye(2), is_grads_batched=True)
    assert seen == [False, True]


def test_kernels_run_on_torchs_openmp_threads(monkeypatch):
    assert threads.team._words[:2].all()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(threading.Thread, "start", None)
    assert not (lw.graph.ring(3000).laplacian() @ torch.ones(3000, 40)).any()


def test_numba_still_takes_its_undocumented_options_and_cache_key():
    assert numba_internals.inline(lambda: 0).targetoptions["_nrt"] is False
    with pytest.raises(numba.NumbaError, match="NRT required"):
        numba_internals.inline(lambda: [0]).compile(())
    lw.graph.ring(3)
    assert list(Path(structure._bucket.stats.cache_path).glob(f"*_bucket_{launch._VERSION}*.nbi"))


@pytest.mark.skipif(sys.platform != "linux", reason="the processor's flags are read from /proc")
def test_the_processors_vectors_are_found():
    flags = Path("/proc/cpuinfo").read_text().split()
    assert ("avx512f" in flags) == tiles.AVX512
    assert ("avx" in flags) == ("+avx" in numba_internals.cpu_features())


@pytest.mark.parametrize("kind, zeros", [("blocked", 0.0), ("skipping", 0.9)])
def test_tall_products_take_the_tuned_dense_kernels(monkeypatch, kind, zeros):
    """Without AVX2 they are slower than torch's and so not chosen, but they must be right there too."""
    monkeypatch.setattr(dense, "AVX2", True)
    taken = []
    for name in (f"{kind}_product", f"{kind}_transposed"):
        kernel = getattr(dense, name)
        monkeypatch.setattr(dense, name, lambda tile, kernel=kernel: taken.append(kernel) or kernel(tile))
    a, b = torch.randn(2048, 64) * (torch.rand(2048, 64) >= zeros), torch.randn(64, 64)
    product = dense.matmul(a, b, None, None, IDENTITY, 0.0, None)
    torch.testing.assert_close(product, a @ b, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(dense.matmul_transposed(a, product), a.T @ product, rtol=1e-4, atol=1e-2)
    assert len(taken) == 2
