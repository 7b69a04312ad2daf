"""Kernels that fail on a device give way to the reference. The faults are put into a copy of the reference."""

import importlib
import sys
from collections import Counter
from types import ModuleType

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import lapwave as lw
from lapwave.kernels import checked, reference, trials
from lapwave.kernels.checked import Checked
from lapwave.kernels.epilogue import ELU
from lapwave.kernels.torch_internals import COMPILES_KERNELS
from lapwave.sparse import backends, use_backend

NODES = 12
TUNED = [
    *("activate", "activate_backward", "attend", "attend_backward", "matmul", "pair_scores", "pair_scores_backward"),
    *("pass_messages", "reduce_entries", "row_max", "row_max_backward", "sddmm", "spmm"),
]


@pytest.fixture
def device(monkeypatch):
    """The module of a stand-in for a GPU, which serves the CPU's tensors and counts its `calls`."""
    module = ModuleType("stand_in")
    module.calls = Counter()
    module.probe = lambda device: None

    def counted(name):
        return lambda *arguments: module.calls.update([name]) or getattr(reference, name)(*arguments)

    for name in reference.__all__:
        setattr(module, name, counted(name) if name in TUNED else getattr(reference, name))
    monkeypatch.setitem(sys.modules, "stand_in", module)
    monkeypatch.setitem(backends._MODULES, "cpu", "stand_in")
    monkeypatch.setitem(backends.TUNED, "cpu", "stand_in")
    yield module
    backends._checked.cache_clear()


def step():
    """Outputs and gradients that take every tuned kernel, with dropout, and then the state of torch's generator."""
    torch.manual_seed(0)
    graph = lw.graph.scale_free(NODES, 2)
    x = torch.randn(NODES, 4, requires_grad=True)
    networks = [
        lw.models.GAT(4, 4, 4, heads=2, attention_dropout=0.3, input_dropout=0.2),
        lw.models.GAT(4, 4, 4, heads=2, v2=True),
        lw.models.SAGE(4, 4, 4, aggregator="max_pool"),
        lw.models.GCN(4, 4, 4),
        lw.nn.TransformerConv(4, 2, heads=2),
    ]
    out = sum(network(x, graph) for network in networks) + lw.filters.Heat(1.0).on(graph.laplacian(), degree=3) @ x
    return out, torch.autograd.grad(out.square().sum(), x)[0], torch.get_rng_state()


@pytest.fixture(scope="module")
def expected():
    with use_backend("reference"):
        return step()


def assert_right(expected):
    torch.testing.assert_close(step(), expected, rtol=1e-4, atol=1e-4)


def test_sound_kernels_are_used_without_a_word_and_checked_once(device, expected, caplog, monkeypatch):
    assert_right(expected)
    device.calls.clear()
    monkeypatch.setattr(checked, "small_case", None)
    assert_right(expected)
    assert sorted(device.calls) == TUNED and not caplog.messages


def raising(*_, **__):
    raise RuntimeError("PTX assembly failed\nand a page of its output")


def spoiled(kernel):
    """The kernel with its last result a little off, which for a forward pass is the state that it saves."""

    def run(*arguments):
        results = kernel(*arguments)
        if isinstance(results, torch.Tensor):
            return results * 1.01
        *others, last = results
        return *others, last * 1.01 if last.is_floating_point() else last.roll(1, 0)

    return run


@pytest.mark.parametrize("name", TUNED)
@pytest.mark.parametrize("fault", ["raises", "miscalculates"])
def test_a_faulty_kernel_gives_way_alone_with_one_line(device, expected, caplog, name, fault):
    setattr(device, name, raising if fault == "raises" else spoiled(getattr(reference, name)))
    assert_right(expected)
    (line,) = caplog.messages
    assert f"`{name}`" in line and "torch's own operations" in line and "\n" not in line
    assert device.calls.keys() == set(TUNED) - {name}


def without_pieces(csr, values, *others):
    """Loses what lies past a row's first 256 entries."""
    place = torch.arange(len(values)) - csr[0][:-1].repeat_interleave(csr[0].diff())
    return reference.spmm(csr, (values.t() * (place < 256)).t(), *others)


def with_another_mask(grad, out, function, dropout, seed, size):
    return reference.activate_backward(grad, out, function, dropout, None if seed is None else seed & 0xFFFFFFFF, size)


@pytest.mark.parametrize("name, kernel", [("spmm", without_pieces), ("activate_backward", with_another_mask)])
def test_faults_in_hubs_and_in_masks_are_found(device, expected, caplog, name, kernel):
    setattr(device, name, kernel)
    assert_right(expected)
    assert len(caplog.messages) == 1 and "wrong numbers" in caplog.text


def test_each_type_and_width_is_checked_when_it_first_comes(device, caplog):
    sound = device.spmm

    def spmm(csr, values, diagonal, x, *others):
        if x.shape[1] == 5:
            raising()
        return sound(csr, values, diagonal, x, *others) + (x.dtype == torch.bfloat16)

    device.spmm = spmm
    laplacian = lw.graph.ring(NODES).laplacian()
    for width, dtype, is_tuned in [
        (3, torch.float32, True),
        (5, torch.float32, False),
        (3, torch.float32, True),
        (3, torch.bfloat16, False),
        (3, torch.float32, False),
    ]:
        x = torch.ones(NODES, width, dtype=dtype)
        assert not (laplacian @ x).any()
        device.calls.clear()
        assert not (laplacian @ x).any()
        assert bool(device.calls) == is_tuned
    assert len(caplog.messages) == 1


def test_a_kernel_that_fails_only_after_its_check_gives_way(device, expected, caplog):
    assert_right(expected)
    device.attend_backward = raising
    assert_right(expected)
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("missing", ["compiler", "Triton"])
def test_without_the_tools_one_line_stands_for_all_kernels(device, expected, caplog, monkeypatch, missing):
    device.probe = raising
    if missing == "Triton":
        monkeypatch.setitem(sys.modules, "stand_in", None)
    assert_right(expected)
    (line,) = caplog.messages
    assert "a C compiler and Python.h" in line and not device.calls


def test_asking_for_the_tuned_kernels_makes_a_fault_an_error(device):
    device.spmm = raising
    with use_backend("tuned"):
        for _ in range(2):
            with pytest.raises(lw.InputError, match=r"`spmm` fails \(PTX assembly failed\)"):
                step()


def test_a_lack_of_memory_is_no_verdict(device, expected, caplog):
    sound = device.spmm

    def exhausted(*_):
        raise torch.OutOfMemoryError

    for _ in ("in the check", "in the call"):
        device.spmm = exhausted
        with pytest.raises(torch.OutOfMemoryError):
            step()
        device.spmm = sound
        assert_right(expected)
    assert device.calls["spmm"] and not caplog.messages


def test_a_device_that_a_kernel_has_brought_down_names_the_switch(device, monkeypatch):
    device.activate = lambda *_: monkeypatch.setattr(torch, "ones", raising) or raising()
    with pytest.raises(lw.InputError, match="LAPWAVE_BACKEND=reference"):
        lw.sparse.activate(torch.zeros(2, 2), lw.sparse.Activation("relu"))


def test_a_capture_starts_no_check_and_leaves_no_verdict(device, monkeypatch):
    kernels = Checked("stand_in", torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    assert kernels.activate(torch.ones(2, 2), None, ELU, 0.0, None).equal(torch.ones(2, 2))
    assert not device.calls and not kernels._verdicts


def test_the_check_is_unseen_by_autocast_dispatch_modes_and_the_compiler(device, caplog):
    graph, layer = lw.graph.ring(NODES), lw.nn.GCNConv(4, 4)
    x = torch.randn(NODES, 4)
    with torch.autocast("cpu"), torch.inference_mode(), FlopCounterMode(display=False) as counter:
        assert layer(x, graph).dtype == torch.bfloat16
    assert counter.get_total_flops() == 2 * NODES * 4 * 4
    device.spmm = spoiled(reference.spmm)
    with torch.no_grad():
        found = torch.compile(layer, backend="eager", fullgraph=True)(x, graph)
    torch.testing.assert_close(found, graph.gcn_operator().to_dense().float() @ x @ layer.weight.T + layer.bias)
    assert caplog.text.count("wrong numbers") == (1 if COMPILES_KERNELS else 0)


def test_a_very_wide_signal_is_checked_on_a_narrower_one():
    x = torch.empty(2, 3000, 2000, device="meta")
    narrowed, bias, *_ = trials.small_case("activate", [x, x[0], ELU, 0.0, None], torch.device("cpu"))
    assert narrowed.shape[1:] == bias.shape == (128, 128)


@pytest.mark.triton
def test_triton_has_no_kernel_that_these_cases_leave_out(triton_device):
    gpu = importlib.import_module("lapwave.kernels.gpu")
    assert [name for name in gpu.__all__ if getattr(gpu, name) is not getattr(reference, name)] == sorted(
        [*TUNED, "recur"]
    )


@pytest.mark.triton
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
def test_tritons_product_passes_its_check_unless_it_drops_a_hubs_pieces(triton_device, dtype, monkeypatch):
    matrix = lw.graph.ring(3).laplacian().to(backends.sum_type(dtype)).to(triton_device)
    x = torch.ones(3, 1, dtype=dtype, device=triton_device)

    def multiply():
        kernels = Checked("lapwave.kernels.gpu", x.device, strict=True)
        return kernels.spmm(*matrix.operands, x, 1.0, 0.0, [], [], None, ELU, 0.0, None)

    assert not multiply().any()
    monkeypatch.setattr("lapwave.kernels.gpu.rows.launch", skipping_pieces())
    monkeypatch.setattr("lapwave.kernels.gpu.products.piece_buffer", lambda csr, out: matrix.values.new_zeros(3, 1))
    with pytest.raises(lw.InputError, match="`spmm` gives wrong numbers"):
        multiply()


def skipping_pieces():
    launch = importlib.import_module("lapwave.kernels.gpu.launch").launch
    return lambda function, programs, *given, **named: given[4] or launch(function, programs, *given, **named)
