"""Layers that users might write, each against the same layer without `accelerate`."""

import copy
import functools
import gc
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import lapwave as lw

torch_geometric = pytest.importorskip("torch_geometric")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NODES, EDGES, W = 9, 40, 20


class Layer(torch_geometric.nn.MessagePassing):
    """Its message is `function(layer, x_i, x_j)`."""

    def __init__(self, function, aggr="sum"):
        super().__init__(aggr, node_dim=0)
        self.function = function
        self.linear = nn.Linear(W, W)

    def forward(self, x, edge_index):
        self.x = x * 1
        self.index = edge_index
        return self.propagate(edge_index, x=self.x)

    def message(self, x_i, x_j):
        return self.function(self, x_i, x_j)


def inputs(dtype=torch.float64):
    torch.manual_seed(0)
    index = torch.randint(NODES - 1, (2, EDGES))
    index[:, 0] = 1
    return torch.randn(NODES, W, dtype=dtype, requires_grad=True), index


def compare(function, aggr="sum", dtype=torch.float64, call=lambda layer, x, index: layer(x, index)):
    x, index = inputs(dtype)
    plain = Layer(function, aggr).to(dtype)
    fast = lw.accelerate(copy.deepcopy(plain))
    found = []
    for layer in fast, plain:
        out = call(layer, x, index)
        found.append((out, torch.autograd.grad(out.sin().sum(), [x, *layer.parameters()], materialize_grads=True)))
    torch.testing.assert_close(*found)
    return lw.acceleration_report(fast)


def changes_gathered_rows_through_a_view(layer, x_i, x_j):
    x_j[:, 0].zero_()
    return layer.linear(x_j)


def changes_the_nodes(layer, x_i, x_j):
    layer.x.mul_(2)
    return x_j


def changes_the_nodes_after_a_look(layer, x_i, x_j):
    mapped = layer.linear(x_j)
    x_j.tolist()
    layer.x.mul_(2)
    return mapped


def changes_a_copy(layer, x_i, x_j):
    z = (x_i + x_j).view(-1, 4, 5)
    z.transpose(1, 2).contiguous().zero_()
    return z


def changes_an_alias(layer, x_i, x_j):
    z = x_i + x_j
    z.double().mul_(2)
    z.detach().add_(1)
    return z


def changes_without_history(layer, x_i, x_j):
    z = x_i + x_j
    with torch.no_grad():
        z.clamp_(max=1)
    return z


def changes_the_shape(layer, x_i, x_j):
    z = x_i + x_j
    z.unsqueeze_(1)
    return z


def changes_an_edge_index(layer, x_i, x_j):
    torch_geometric.EdgeIndex(layer.index.clone()).add_(0)
    return x_j


def asks_for_a_gradient_at_rows(layer, x_i, x_j):
    difference = x_i - x_j
    difference.retain_grad()
    return torch.autograd.grad(difference.tanh().sum(1).sum(), difference, create_graph=True)[0]


def hooks_gathered_rows(layer, x_i, x_j):
    mapped = layer.linear(x_j)
    x_j.register_hook(lambda grad: grad * 3)
    return mapped


def looks_in_inference_mode(layer, x_i, x_j):
    z = x_i * x_j
    with torch.inference_mode():
        z.mean()
    return z


def looks_under_autocast(layer, x_i, x_j):
    z = layer.linear(x_j)
    with torch.autocast("cpu"):
        z.mean()
    return z


def looks_first(layer, x_i, x_j):
    z = x_i * x_j
    z.tolist()
    return z


def is_deep(layer, x_i, x_j):
    for _ in range(400):
        x_j = x_j * 0.99 + x_i
    return x_j


def has_a_checkpoint(layer, x_i, x_j):
    return checkpoint(lambda z: layer.linear(z.sin()).flip(0).sin(), (x_i * x_j).tanh(), use_reentrant=False)


class Same(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]


MESSAGES = {
    "a view after contiguous": lambda _, x_i, x_j: (
        x_j.view(-1, 4, 5).transpose(1, 2).contiguous().view(-1).view(EDGES, W)
    ),
    "masks added": lambda _, x_i, x_j: ((x_i > 0) + (x_j > 0)) * x_j,
    "a new first axis": lambda _, x_i, x_j: x_j.repeat(2, 1, 1).sum(0),
    "a broadcast first axis": lambda layer, x_i, x_j: (
        functional.cosine_similarity(x_j, layer.linear.weight[:2, None], dim=-1).T
    ),
    "a power at 0": lambda _, x_i, x_j: (x_i - x_j).square() ** 1.5,
    "keywords": lambda _, x_i, x_j: torch.sum(input=x_i * x_j, dim=1, keepdim=True) * torch.numel(input=x_j) / 800,
    "a complex number": lambda _, x_i, x_j: (x_j * 1j).abs() + (x_j * 1j).is_complex(),
    "a NumPy number": lambda _, x_i, x_j: torch.sub(np.float32(2), x_j) * np.int64(2),
    "a sparse factor": lambda layer, x_i, x_j: x_j @ layer.linear.weight.detach().to_sparse(),
    "vmap": lambda _, x_i, x_j: torch.vmap(torch.dot)(x_i, x_j)[:, None] * x_j,
    "torch.func": lambda layer, x_i, x_j: (
        torch.func.grad(lambda x: ((x + x)[layer.index[0]] * x_j).sin().sum())(layer.x)[layer.index[1]] * x_j
    ),
    "all dropped": lambda _, x_i, x_j: functional.dropout(x_j, 1.0) + x_i,
    "a function of the user's": lambda _, x_i, x_j: Same.apply(x_i * x_j) + Same.apply((x_i > 0) * 1.0),
    **{
        function.__name__: function
        for function in (
            changes_gathered_rows_through_a_view,
            changes_the_nodes,
            changes_the_nodes_after_a_look,
            changes_a_copy,
            changes_an_alias,
            changes_without_history,
            changes_the_shape,
            changes_an_edge_index,
            asks_for_a_gradient_at_rows,
            hooks_gathered_rows,
            looks_in_inference_mode,
            is_deep,
            has_a_checkpoint,
        )
    },
}


@pytest.mark.parametrize("name", MESSAGES)
def test_torchs_meaning_holds(name):
    compare(MESSAGES[name])


def test_autocast_does_not_reach_what_was_recorded_before_it():
    compare(looks_under_autocast, dtype=torch.float32)


def test_a_minimum_of_rows_that_were_looked_at():
    compare(looks_first, "min")


def test_a_comparison_keeps_its_own_precision():
    def later(layer, x_i, x_j):
        times = 1.7e9 + torch.arange(NODES, dtype=torch.float64)
        return x_j * (times[layer.index[0]].view(-1, 1) > 1.7e9 + 3)

    compare(later, dtype=torch.float32)


def test_a_gradient_that_torch_knows_to_be_zero():
    compare(lambda _, x_i, x_j: x_i * x_j, call=lambda layer, x, index: layer(x, index).sgn())


@pytest.mark.parametrize("is_checkpoint", [False, True])
def test_a_residual_that_is_added_in_place(is_checkpoint):
    def residual(layer, x, index):
        out = layer(x, index)
        return layer.x.add_(out).sin()

    class Residual(nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        def forward(self, x, index):
            block = functools.partial(checkpoint, residual, use_reentrant=False) if is_checkpoint else residual
            return block(self.layer, x, index)

    x, index = inputs()
    index[0, :NODES] = torch.arange(NODES)
    plain = Residual(Layer(lambda layer, x_i, x_j: x_i * layer.linear(x_j))).double()
    models = lw.accelerate(copy.deepcopy(plain)), plain
    torch.testing.assert_close(*(torch.autograd.grad(m(x, index).sum(), [x, *m.parameters()]) for m in models))


def test_changing_a_maximum_is_torchs_error():
    out = lw.accelerate(Layer(lambda _, x_i, x_j: x_j, "max").double())(*inputs())
    with pytest.raises(RuntimeError, match="inplace"):
        out.add_(1).sum().backward()


def test_our_own_layers_within_pygs():
    graph = lw.Graph.from_edges(*inputs()[1], num_nodes=NODES, directed=True)

    def nested(layer, x_i, x_j):
        edges = graph.messages()
        return x_j * edges.aggregate(layer.linear(edges.senders(layer.x)).relu())[layer.index[1]]

    compare(nested)


def test_an_interrupted_call_does_not_spoil_the_next():
    def interrupted(layer, x_i, x_j):
        raise KeyboardInterrupt

    layer = lw.accelerate(Layer(interrupted).double())
    with pytest.raises(KeyboardInterrupt) as _traceback:
        layer(*inputs())
    layer.x.zero_()
    compare(lambda _, x_i, x_j: x_j)


@pytest.mark.parametrize(
    "message",
    [
        lambda layer, x_i, x_j: layer.x[layer.index[0], :] * 2,
        lambda layer, x_i, x_j: x_j * (x_i * x_j)[:, :1],
    ],
)
def test_the_report_owns_up_to_wide_rows(message):
    assert "holds edges × features" in compare(message)


def test_a_call_leaves_nothing_for_the_garbage_collector():
    layer = lw.accelerate(Layer(lambda _, x_i, x_j: (x_i * x_j).cumsum(1)).double())
    gc.disable()
    try:
        layer(*inputs()).sum().backward()
        nodes = weakref.ref(vars(layer).pop("x"))
        assert nodes() is None
    finally:
        gc.enable()
