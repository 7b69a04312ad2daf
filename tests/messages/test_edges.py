"""Messages written on `Edges`, against the same code on gathered float64 tensors."""

import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import lapwave as lw
from lapwave.errors import InputError
from lapwave.messages import ends, evaluation, outcomes, tiles
from lapwave.messages.elementwise import FORMULAS

NODES, EDGES, HEADS, WIDTH = 12, 70, 2, 10
F64 = torch.float64


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setitem(tiles.TILE_SIZE, "cpu", 160)
    monkeypatch.setattr(evaluation, "_TILES_HELD_WHOLE", 0)
    monkeypatch.setattr(outcomes.current, "outcome", outcomes.Outcome())


def graph_and_ends():
    source, target = torch.randint(NODES - 1, (EDGES,)), torch.randint(NODES - 2, (EDGES,))
    source[-4:], target[-4:] = source[:4], target[:4]
    return lw.Graph.from_edges(source, target, num_nodes=NODES, directed=True), source, target


def plain_reduction(messages, target, reduce):
    rows = [messages[target == node] for node in range(NODES)]
    function = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[reduce]
    return torch.stack([function(each, 0) if len(each) else each.sum(0) for each in rows])


def compare(message, reduce="sum", shapes=None, whole_numbers=False, second_order=False):
    """`message(sender, receiver, edge, shared)`, with its gradients."""
    graph, source, target = graph_and_ends()
    shapes = shapes or [(HEADS, WIDTH)] * 4
    counts = [(NODES,), (NODES,), (EDGES,), ()]
    inputs = [torch.randn((*count, *shape), dtype=F64) for count, shape in zip(counts, shapes, strict=True)]
    x, y, e, w = inputs = [(each.round() if whole_numbers else each).requires_grad_() for each in inputs]
    edges, results = graph.messages(), []
    for out in (
        edges.aggregate(message(edges.senders(x), edges.receivers(y), edges.features(e), w), reduce),
        plain_reduction(message(x[source], y[target], e.clone(), w), target, reduce),
    ):
        weights = torch.linspace(-1, 2, out.numel(), dtype=F64).view(out.shape).requires_grad_()
        gradients = torch.autograd.grad(out, inputs, weights, materialize_grads=True, create_graph=second_order)
        if second_order:
            loss = sum(each.square().sum() for each in gradients)
            gradients = torch.autograd.grad(loss, [*inputs, weights], materialize_grads=True)
        results.append((out, gradients))
    torch.testing.assert_close(*results)
    return outcomes.current.outcome


def positive(z):
    return z * z + 0.5


CALLS = {
    **{name: lambda z, w, name=name: getattr(torch, name)(positive(z)) for name in ("log", "log1p", "sqrt", "rsqrt")},
    **{name: lambda z, w, name=name: getattr(z, name)(w) for name in ("add", "sub", "mul", "maximum", "minimum")},
    **{name: lambda z, w, name=name: getattr(z, name)(w) * z for name in ("gt", "ge", "lt", "le")},
    **{name: lambda z, w, name=name: getattr(z, name)(positive(w)) for name in ("div", "true_divide")},
    **{name: lambda z, w, name=name: getattr(z, name)(-1, 1) for name in ("clamp", "clip")},
    **{name: lambda z, w, name=name: getattr(z, name)(1.0) for name in ("clamp_min", "clamp_max")},
    "__rsub__": lambda z, w: 2 - z,
    "__rdiv__": lambda z, w: 2 / positive(z),
    "reciprocal": lambda z, w: positive(z).reciprocal(),
    "pow": lambda z, w: positive(z).pow(-1.5),
    "__pow__": lambda z, w: z**3,
    "where": lambda z, w: torch.where(z > 0, z, w),
    "masked_fill": lambda z, w: z.masked_fill(w > 0, 3.0),
    "gelu": lambda z, w: functional.gelu(z) + functional.gelu(z, approximate="tanh"),
    "softplus": lambda z, w: functional.softplus(z * 9, 2, 10),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_every_function_with_a_formula_has_torchs_values_and_slopes_at_its_kinks_too(name):
    function = CALLS.get(name) or (lambda z, w: (getattr(functional, name, None) or getattr(torch, name))(z))
    outcome = compare(lambda x, y, e, w: function(x + e, w), shapes=[(20,)] * 4, whole_numbers=True)
    assert (outcome.tiled, outcome.held) == (set(), set())


def gated(x, y, e, w):
    return torch.sigmoid(x + y * w) * (x - e).relu()


def through_a_matrix(x, y, e, w):
    return (torch.cat([x, (x * y).tanh()], -1) @ torch.cat([w, w * w], -1).T).sin() * e[..., :HEADS]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("message, is_fused", [(gated, True), (through_a_matrix, False)])
@pytest.mark.parametrize("second_order", [False, True])
def test_reductions_and_their_gradients(reduce, message, is_fused, second_order, monkeypatch):
    monkeypatch.setattr("lapwave.messages.lowering.NARROW", 1)
    outcome = compare(message, reduce, second_order=second_order)
    assert (not outcome.tiled, outcome.held) == (is_fused, set())


@pytest.mark.parametrize("message", [lambda x, y, e, w: x + e, lambda x, y, e, w: (x + e).cumsum(-1)])
def test_messages_that_tie_share_the_gradient_of_a_maximum(message):
    compare(message, "max", whole_numbers=True)


@pytest.mark.parametrize("seed", range(12))
def test_random_broadcasts(seed):
    torch.manual_seed(seed)
    shapes = [tuple(size if torch.rand(()) < 0.6 else 1 for size in (3, 2, 5)) for _ in range(4)]
    compare(lambda x, y, e, w: (x * y + w).tanh().flatten(1) * (e * x).sum((1, 2, 3))[:, None], shapes=shapes)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return -2 * grad


def changes_a_view(x, y, e, w):
    z = x + y
    doubled = z * 2
    z[:, 0].zero_()
    return z + doubled


def changes_in_place(x, y, e, w):
    z = x * y
    before = z * 2
    z += e
    z.relu_()
    return Reversed.apply(z) + before


def changes_after_use(x, y, e, w):
    z = x * y
    first = z.flip(0)
    z.mul_(w)
    return Reversed.apply(z) + first


def without_history(x, y, e, w):
    with torch.no_grad():
        scale = (x * y).sigmoid()
    return scale * x + (e * y).detach()


@pytest.mark.parametrize(
    "message",
    [
        changes_a_view,
        changes_in_place,
        changes_after_use,
        without_history,
        lambda x, y, e, w: Reversed.apply(x * y + w) * x,
        lambda x, y, e, w: x - (x * y).mean(0),
        lambda x, y, e, w: (x + y).cumsum(0),
        lambda x, y, e, w: (x + y).reshape(-1, WIDTH).softmax(0).view(-1, HEADS, WIDTH),
        lambda x, y, e, w: functional.batch_norm(x + e, None, None, training=True),
        lambda x, y, e, w: torch.mul(*(x + y).chunk(2, -1)).transpose(1, 2),
        lambda x, y, e, w: torch.einsum("ehi,hi,ehj->ej", x * y, w, e),
        lambda x, y, e, w: functional.normalize(x - y, dim=-1) * functional.layer_norm(x * e, [WIDTH], w[0]),
        lambda x, y, e, w: torch.stack([x, y * e], 1).square(),
        lambda x, y, e, w: x.where(y > 0, e).double(),
        lambda x, y, e, w: (x + y).repeat(1, 2, 1) + torch.zeros_like(x).repeat(1, 2, 1),
    ],
)
def test_torchs_meaning_holds_whatever_the_message_does(message):
    compare(message)


class Largest(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **(kwargs or {}))
        if type(out) is torch.Tensor and not out.is_meta:
            self.numbers = max(self.numbers, out.untyped_storage().nbytes() // out.element_size())
        return out


@pytest.mark.parametrize("kind", ["formula", "perceptron", "opaque"])
def test_nothing_has_a_number_for_each_edge_and_feature(kind, monkeypatch):
    monkeypatch.setitem(tiles.TILE_SIZE, "cpu", 4000)
    edges = lw.Graph.from_edges(*torch.randint(50, (2, 3000)), directed=True).messages()
    x, e = torch.randn(50, 40, requires_grad=True), torch.randn(3000, 2, requires_grad=True)
    widen, cell = nn.Linear(2, 40), nn.GRUCell(40, 40)
    perceptron = nn.Sequential(nn.Linear(40, 40), nn.GELU(), nn.Linear(40, 40))
    with Largest() as seen:
        z = edges.senders(x) * widen(edges.features(e))
        message = z.relu() if kind == "formula" else perceptron(z) if kind == "perceptron" else edges.map(cell, z, z)
        out = edges.aggregate(message, "max")
        found = torch.autograd.grad(out.sum(), [x, e, widen.weight])
    assert 0 < seen.numbers < 3000 * 40 / 5
    z = x[edges.source] * widen(e)
    message = z.relu() if kind == "formula" else perceptron(z) if kind == "perceptron" else cell(z, z)
    expected = torch.stack([message[edges.target == node].amax(0) for node in range(50)])
    torch.testing.assert_close(out, expected)
    torch.testing.assert_close(found, torch.autograd.grad(expected.sum(), [x, e, widen.weight]), rtol=1e-3, atol=1e-4)


def test_a_mapped_function_may_not_hide_what_it_learns():
    edges, hidden = graph_and_ends()[0].messages(), torch.ones(3, requires_grad=True)
    with pytest.raises(InputError, match="not its parameter"):
        edges.map(lambda rows: rows * hidden, edges.senders(torch.ones(NODES, 3)))


def test_a_node_without_edges_may_hold_nan():
    graph, linear, x = graph_and_ends()[0], nn.Linear(20, 20), torch.randn(NODES, 20)
    x[-1] = torch.nan
    graph.messages().aggregate(linear(graph.messages().senders(x)).relu()).sum().backward()
    assert linear.weight.grad.isfinite().all()


def test_a_map_of_a_difference_of_large_positions_keeps_its_digits():
    (graph, source, target), linear = graph_and_ends(), nn.Linear(3, 20)
    edges, positions = graph.messages(), torch.randn(NODES, 3) + 1e6
    found = edges.aggregate(linear(edges.senders(positions) - edges.receivers(positions)), "max")
    torch.testing.assert_close(found, plain_reduction(linear(positions[source] - positions[target]), target, "max"))


def test_changing_a_tensor_that_a_message_waits_for_is_an_error():
    edges, x = graph_and_ends()[0].messages(), torch.ones(NODES, 3)
    rows = edges.senders(x)
    x += 1
    with pytest.raises(InputError, match="changed in place"):
        edges.aggregate(rows)


def test_rows_can_be_printed_and_pickled():
    (graph, source, _), x = graph_and_ends(), torch.randn(NODES, 3)
    assert repr(graph.messages().senders(x) * 2) == repr(x[source] * 2)
    assert torch.equal(pickle.loads(pickle.dumps(graph.messages().senders(x))), x[source])
    assert pickle.loads(pickle.dumps(graph)).messages().num_edges == EDGES


def test_results_stay_the_same_once_rows_are_visited_by_community(monkeypatch):
    monkeypatch.setattr(ends, "_PASSES_BEFORE_ORDERING", 2)
    source, target = (ends.End(ids.int(), 9000) for ids in torch.randint(9000, (2, 40_000)))
    edges, x = lw.messages.Edges(source, target), torch.randn(9000, 4)
    first, second = (edges.aggregate(edges.senders(x).tanh()) for _ in range(2))
    assert not torch.equal(target.grouped()[2], torch.arange(9000))
    assert torch.equal(first, second)


@pytest.mark.parametrize("tiles_held", [0, 100])
@pytest.mark.parametrize("finish", [torch.relu, lambda z: z.cumsum(1)])
def test_a_reduction_without_history_takes_no_gradient_from_the_next(finish, tiles_held, monkeypatch):
    monkeypatch.setattr(evaluation, "_TILES_HELD_WHOLE", tiles_held)
    (graph, source, target), linear, x = graph_and_ends(), nn.Linear(20, 20), torch.randn(NODES, 20)
    edges = graph.messages()
    rows = finish(linear(edges.senders(x)) * edges.receivers(x))
    with torch.no_grad():
        edges.aggregate(rows)
    sums = edges.aggregate(rows), plain_reduction(finish(linear(x[source]) * x[target]), target, "sum")
    torch.testing.assert_close(*(torch.autograd.grad(each.mean(), linear.weight) for each in sums))


def test_rows_recorded_without_history_give_no_gradient():
    edges, linear, x = graph_and_ends()[0].messages(), nn.Linear(20, 20), torch.randn(NODES, 20)
    with torch.no_grad():
        rows = linear(edges.senders(x) * edges.receivers(x))
    assert not edges.aggregate(rows).requires_grad


def test_changing_rows_through_a_real_view_is_an_error_for_what_still_reads_them():
    edges = graph_and_ends()[0].messages()
    rows = edges.senders(torch.ones(NODES, 3))
    doubled = rows * 2
    rows[0].zero_()
    with pytest.raises(InputError, match="changed in place"):
        edges.aggregate(doubled)


def test_a_tensor_that_was_resized_unseen_does_not_reach_a_kernel():
    edges, x = graph_and_ends()[0].messages(), torch.ones(NODES, 3)
    rows = edges.senders(x)
    x.data = torch.ones(1, 3)
    with pytest.raises(InputError, match="not the one that was recorded"):
        edges.aggregate(rows)


def test_erf_keeps_its_digits_near_zero():
    edges = lw.Graph.from_edges([0, 1], [0, 1], directed=True).messages()
    x = torch.logspace(-9, 1, 64) * torch.tensor([[1.0], [-1.0]])
    torch.testing.assert_close(edges.aggregate(edges.senders(x).erf()), x.erf(), rtol=3e-6, atol=0)


def test_a_maximum_finds_its_edges_again_for_a_second_order():
    edges = lw.Graph.from_edges([2, 1, 0], [0, 1, 2], directed=True).messages()
    x = torch.randn(3, 21, requires_grad=True)
    out = edges.aggregate(edges.senders(x).sigmoid(), "max")
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x, create_graph=True) for each in (out, x.sigmoid())))


@pytest.mark.parametrize("finish", [torch.tanh, lambda z: z.cumsum(1)])
def test_several_gradients_at_once(finish):
    edges, x = graph_and_ends()[0].messages(), torch.randn(NODES, 20, dtype=F64)

    def function(x):
        return edges.aggregate(finish(edges.senders(x) * edges.receivers(x)), "max").sum(1)

    jacobians = (torch.autograd.functional.jacobian(function, x, vectorize=each) for each in (True, False))
    torch.testing.assert_close(*jacobians)
