"""Every spatial layer against its dense float64 formula, and the properties that all of them promise."""

import io

import pytest
import scipy.sparse
import torch
from torch.nn.functional import leaky_relu

import lapwave as lw
from lapwave.sparse import Activation

NODES, FEATURES = 9, 5


def edges():
    """A hub, a self-loop, a one-way edge and an isolated node."""
    source = torch.tensor([1, 2, 3, 4, 5, 0, 2, 3, 6, 4, 7])
    target = torch.tensor([0, 0, 0, 0, 0, 6, 2, 1, 5, 3, 6])
    return source, target, torch.linspace(0.4, 2.5, len(source), dtype=torch.float64)


def graph_and_matrix(directed):
    source, target, weight = edges()
    incoming = torch.zeros(NODES, NODES, dtype=torch.float64).index_put((target, source), weight)
    return lw.Graph.from_edges(source, target, weight, NODES, directed), incoming if directed else incoming.maximum(
        incoming.T
    )


def renormalized(a):
    looped = a + torch.eye(len(a))
    scale = looped.sum(1).rsqrt()
    return scale[:, None] * looped * scale


def mean(a, x):
    return a / a.sum(1, keepdim=True).clamp(min=1e-300) @ x


def maximum(a, x):
    return torch.where(a[..., None] > 0, a[..., None] * x, -torch.inf).amax(1).nan_to_num(neginf=0.0)


def lstm(module, a, x):
    hidden = module.state_weight.shape[1]
    zeros = torch.zeros(1, hidden, dtype=x.dtype)
    direction = torch.arange(1, x.shape[1] + 1, dtype=x.dtype).square().sin()
    states = []
    for row in a:
        messages, state = (row[:, None] * x)[row > 0], (zeros, zeros)
        for message in messages[(messages @ direction).argsort()]:
            weights = module.input_weight, module.state_weight, module.bias, torch.zeros_like(module.bias)
            state = torch.lstm_cell(message[None], state, *weights)
        states.append(state[0])
    return torch.cat(states)


def gcn(layer, a, x):
    return renormalized(a) @ x @ layer.weight.T + layer.bias


def sage(layer, a, x):
    h = (x @ layer.pool.weight.T + layer.pool.bias).relu() if layer.pool else x
    aggregate = {
        "mean": mean,
        "gcn": lambda a, h: mean(a + torch.eye(len(a)), h),
        "sum": torch.matmul,
        "max": maximum,
        "lstm": lambda a, h: lstm(layer.lstm, a, h),
    }[layer.aggregator.removesuffix("_pool")]
    out = aggregate(a, h) @ layer.weight.T + layer.bias
    out = out if layer.root_weight is None else out + x @ layer.root_weight.T
    return out / out.norm(dim=1, keepdim=True) if layer.normalize else out


def attended(layer, a, logits, messages):
    looped = a + torch.diag((a.diagonal() == 0).double()) if layer.self_loops else a
    shares = looped[..., None] * logits.exp()
    out = torch.einsum("ijh,jhd->ihd", shares / shares.sum(1, keepdim=True).clamp(min=1e-100), messages)
    return (out.flatten(1) if layer.concat else out.mean(1)) + layer.bias


def gat(layer, a, x):
    h = (x @ layer.weight.T).view(len(x), layer.heads, -1)
    scores = (h * layer.receiver_attention).sum(-1)[:, None] + (h * layer.sender_attention).sum(-1)
    return attended(layer, a, leaky_relu(scores, 0.2), h)


def gatv2(layer, a, x):
    h = (x @ layer.weight.T).view(len(x), layer.heads, -1)
    queries = (x @ layer.receiver_weight.T + layer.score_bias).view(h.shape)
    return attended(layer, a, (leaky_relu(queries[:, None] + h, 0.2) * layer.attention).sum(-1), h)


def gin(layer, a, x):
    h = ((1 + layer.epsilon) * x + a @ x) @ layer.first.weight.T + layer.first.bias
    return h.relu() @ layer.second.weight.T + layer.second.bias


def gcn2(layer, a, x):
    mixed = (1 - layer.alpha) * renormalized(a) @ x + layer.alpha * x
    return (1 - layer.beta) * mixed + layer.beta * mixed @ layer.weight.T


LAYERS = {
    "gcn-narrowing": (lambda: lw.nn.GCNConv(FEATURES, 2), gcn),
    "gcn-widening": (lambda: lw.nn.GCNConv(FEATURES, 7), gcn),
    **{
        f"sage-{name}": (lambda name=name: lw.nn.SAGEConv(FEATURES, 3, name), sage)
        for name in ("mean", "gcn", "sum", "max", "max_pool", "mean_pool", "lstm")
    },
    "sage-normalized": (lambda: lw.nn.SAGEConv(FEATURES, 7, normalize=True), sage),
    "gat": (lambda: lw.nn.GATConv(FEATURES, 3, heads=2), gat),
    "gat-averaged": (lambda: lw.nn.GATConv(FEATURES, 3, heads=2, concat=False, self_loops=False), gat),
    "gatv2": (lambda: lw.nn.GATv2Conv(FEATURES, 3, heads=2), gatv2),
    "gin": (lambda: lw.nn.GINConv(FEATURES, 3, hidden=4, learn_epsilon=True), gin),
    "gcn2": (lambda: lw.nn.GCNIIConv(FEATURES), gcn2),
}


@pytest.fixture(params=LAYERS)
def name(request):
    return request.param


@pytest.fixture
def layer(name):
    layer = LAYERS[name][0]().double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return layer


@pytest.fixture
def x():
    return torch.randn(NODES, FEATURES, dtype=torch.float64)


def gradients(out, layer, *inputs):
    upstream = torch.linspace(-1, 2, out.numel(), dtype=out.dtype).view(out.shape)
    return [out, *torch.autograd.grad(out, [*layer.parameters(), *inputs], upstream)]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("constant_input", [False, True])
def test_output_and_gradients_match_the_dense_formula(name, layer, x, directed, constant_input):
    graph, a = graph_and_matrix(directed)
    inputs = [] if constant_input else [x.requires_grad_()]
    expected = gradients(LAYERS[name][1](layer, a, x), layer, *inputs)
    torch.testing.assert_close(gradients(layer(x, graph), layer, *inputs), expected)


@pytest.mark.parametrize("directed", [False, True])
def test_first_and_second_derivatives_in_features_and_edge_weights(layer, x, directed):
    source, target, weight = edges()
    graph = lw.Graph.from_edges(source, target, weight, NODES, directed)
    inputs = x.requires_grad_(), weight.requires_grad_()
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x, w: layer(x, graph.with_weights(w), Activation("elu")), inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: layer(x, graph), inputs[:1], fast_mode=True)


def test_a_weight_of_zero_is_no_edge_and_has_a_finite_gradient(layer, x):
    source, target, weight = edges()
    kept = torch.arange(len(weight)) % 3 != 0
    weight = (weight * kept).requires_grad_()
    expected = layer(x, lw.Graph.from_edges(source[kept], target[kept], weight.detach()[kept], NODES))
    torch.testing.assert_close(layer(x, lw.Graph.from_edges(source, target, weight.detach(), NODES)), expected)
    out = layer(x, lw.Graph.from_edges(source, target, weight, NODES))
    torch.testing.assert_close(out, expected)
    assert torch.autograd.grad(out.sum(), weight)[0].isfinite().all()


def test_renumbering_the_nodes_renumbers_the_output(layer, x):
    graph, a = graph_and_matrix(directed=True)
    order = torch.randperm(NODES)
    renumbered = lw.Graph.from_adjacency(a.T[order][:, order], directed=True)
    torch.testing.assert_close(layer(x[order], renumbered), layer(x, graph)[order])


def test_a_batch_gives_each_signal_its_own_result(layer):
    graph, _ = graph_and_matrix(directed=False)
    batch = torch.randn(2, 1, NODES, FEATURES, dtype=torch.float64, requires_grad=True)
    expected = gradients(torch.stack([layer(signal[0], graph)[None] for signal in batch]), layer, batch)
    torch.testing.assert_close(gradients(layer(batch, graph), layer, batch), expected)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@pytest.mark.parametrize("sparse", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, scipy.sparse.csc_array])
def test_sparse_features_give_the_dense_result(layer, x, sparse):
    graph, x = graph_and_matrix(directed=True)[0], x * (x > -0.3)
    torch.testing.assert_close(gradients(layer(sparse(x), graph), layer), gradients(layer(x, graph), layer))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_block_gives_its_receivers_rows_of_the_full_result(layer, x, sparse):
    graph, receivers = graph_and_matrix(directed=False)[0], [6, 2, 8]
    block, nodes = lw.Block.around(graph, receivers)
    x.requires_grad_()
    out = layer(x[nodes].to_sparse() if sparse else x[nodes], block)
    torch.testing.assert_close(gradients(out, layer, x), gradients(layer(x, graph)[receivers], layer, x))


@pytest.mark.parametrize("nodes", [0, 3])
def test_a_graph_without_edges_gives_finite_results(layer, nodes):
    x = torch.randn(nodes, FEATURES, dtype=torch.float64, requires_grad=True)
    out = layer(x, lw.Graph.from_edges([], [], num_nodes=nodes))
    out.sum().backward()
    assert len(out) == nodes and out.isfinite().all() and x.grad.isfinite().all()


def test_fused_dropout_repeats_bit_for_bit_and_differentiates_its_own_mask(layer, x):
    graph, _ = graph_and_matrix(directed=False)

    def run(x, seed=3):
        torch.manual_seed(seed)
        return layer(x, graph, Activation("elu", 0.4))

    x.requires_grad_()
    torch.testing.assert_close(gradients(run(x), layer, x), gradients(run(x), layer, x), rtol=0, atol=0)
    assert not torch.equal(run(x), run(x, seed=4))
    assert torch.autograd.gradcheck(run, x, fast_mode=True)


def test_reset_parameters_draws_what_the_constructor_does(name, layer):
    torch.manual_seed(5)
    layer.reset_parameters()
    torch.manual_seed(5)
    torch.testing.assert_close(layer.state_dict(), LAYERS[name][0]().double().state_dict())


def test_inference_mode_first_does_not_spoil_training(name, layer, x):
    with torch.inference_mode():
        graph, _ = graph_and_matrix(directed=True)
        layer(x, graph)
    expected = gradients(LAYERS[name][1](layer, graph_and_matrix(directed=True)[1], x.requires_grad_()), layer, x)
    torch.testing.assert_close(gradients(layer(x, graph), layer, x), expected)


def test_bfloat16_autocast_is_close_to_float32(layer, x):
    graph, layer, x = graph_and_matrix(directed=False)[0], layer.float(), x.float().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        out = layer(x, graph)
    low, full = (torch.cat([g.flatten() for g in gradients(y, layer, x)]) for y in (out.float(), layer(x, graph)))
    # Rounding can put a value on the other side of a ReLU or a maximum, so only the whole is close.
    assert 0 < (low - full).norm() < 0.1 * full.norm()


def test_compiles_as_one_graph(layer, x):
    torch.compiler.reset()
    compiled, (graph, _) = torch.compile(layer, fullgraph=True, backend="aot_eager"), graph_and_matrix(directed=True)
    out = compiled(x.requires_grad_(), graph, Activation("relu"))
    torch.testing.assert_close(gradients(out, layer, x), gradients(layer(x, graph, Activation("relu")), layer, x))


def test_exports_with_the_graph_as_an_input(layer, x):
    graph, _ = graph_and_matrix(directed=False)
    other = graph.with_weights(graph.edges()[2].flip(0))
    saved = io.BytesIO()
    program = torch.export.export(layer, (x, graph))
    program.example_inputs = None
    torch.export.save(program, saved)
    torch.testing.assert_close(torch.export.load(saved).module()(x, other), layer(x, other))
    assert type(graph.degrees) is torch.Tensor


def test_forward_mode_derivatives_match_the_dense_formula(name, layer, x):
    graph, a = graph_and_matrix(directed=True)
    tangent = torch.randn_like(x)
    expected = torch.autograd.functional.jvp(lambda x: LAYERS[name][1](layer, a, x), x, tangent)
    torch.testing.assert_close(torch.func.jvp(lambda x: layer(x, graph), (x,), (tangent,)), expected)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, g: (x[1:], g), "9 nodes, but the signal has 8 rows"),
        (lambda x, g: (x[:, 1:], g), r"\(\.\.\., nodes, 5\), but got \(9, 4\)"),
        (lambda x, g: (x.long(), g), "floating-point"),
        (lambda x, g: (x.numpy(), g), "torch.as_tensor"),
        (lambda x, g: (x.float(), g), "float32 but the weights are torch.float64"),
        (lambda x, g: (x.to("meta"), g), "one device"),
        (lambda x, g: (x, torch.stack(g.edges()[:2])), "Graph.from_edges"),
    ],
)
def test_bad_input_gets_a_plain_message(layer, x, spoil, message):
    with pytest.raises(lw.InputError, match=message):
        layer(*spoil(x, graph_and_matrix(directed=False)[0]))
