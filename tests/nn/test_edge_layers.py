"""Layers with edge features, against float64 formulas that go through the listed edges one by one, and against PyG."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.functional import leaky_relu

import lapwave as lw
from lapwave.errors import InputError

NODES, EDGES, WIDTH, D = 11, 40, 5, 3
F64 = torch.float64


@pytest.fixture(autouse=True, params=["fused", "plain"])
def seeded(request, monkeypatch):
    monkeypatch.setattr("lapwave.messages.edges.FEWEST_EDGES", 2 if request.param == "fused" else 10**9)
    torch.manual_seed(0)


def listing(receivers=NODES):
    """Unsorted, with parallel edges, loops and nodes without any."""
    source, target = torch.randint(NODES - 1, (EDGES,)), torch.randint(receivers - 1, (EDGES,))
    source[-3:], target[-3:] = source[:3], target[:3]
    source[5:7] = target[5:7] = 2
    return source, target


def affine(linear, x):
    return x @ linear.weight.T + (0 if linear.bias is None else linear.bias)


def gine(layer, own, x, w, e, types):
    heard = (w * (x + affine(layer.edge, e)).relu()).sum(0)
    return affine(layer.second, affine(layer.first, (1 + layer.epsilon) * own + heard).relu())


def gated(layer, own, x, w, e, types):
    gates = w * (affine(layer.receiver_gate, own) + affine(layer.sender_gate, x) + affine(layer.edge_gate, e)).sigmoid()
    values = affine(layer.value, x) + affine(layer.edge_value, e)
    return affine(layer.root, own) + (gates * values).sum(0) / (gates.sum(0) + 1e-6)


def attended(logits, w, values):
    shares = w * logits.exp()
    return ((shares / shares.sum(0))[..., None] * values).sum(0).flatten()


def transformer(layer, own, x, w, e, types):
    keys, values = ((affine(f, x) + affine(layer.edge, e)).view(-1, 2, 4) for f in (layer.key, layer.value))
    return affine(layer.root, own) + attended((affine(layer.query, own).view(2, 4) * keys).sum(-1) / 2, w, values)


def gat(layer, own, x, w, e, types):
    sent, shift = (x @ layer.weight.T).view(-1, 2, 4), affine(layer.edge, e).view(-1, 2, 4)
    scores = sent * layer.sender_attention + shift * layer.edge_attention
    scores = scores + (own @ layer.weight.T).view(2, 4) * layer.receiver_attention
    return attended(leaky_relu(scores.sum(-1), 0.2), w, sent) + layer.bias


def gatv2(layer, own, x, w, e, types):
    sent = x @ layer.weight.T
    pairs = (sent + own @ layer.receiver_weight.T + layer.score_bias + affine(layer.edge, e)).view(-1, 2, 4)
    return attended((leaky_relu(pairs, 0.2) * layer.attention).sum(-1), w, sent.view(-1, 2, 4)) + layer.bias


def edge_conv(layer, own, x, w, e, types):
    messages = w * layer.network(torch.cat([own.expand_as(x), x - own], 1))
    return messages.amax(0) if len(x) else torch.zeros(4, dtype=F64)


def rgcn(layer, own, x, w, e, types):
    out = layer.root_weight @ own + layer.bias
    for kind in types.unique():
        weight = (layer.mixture[kind, :, None, None] * layer.weight).sum(0)
        out = out + weight @ ((w * x)[types == kind].sum(0) / w[types == kind].sum())
    return out


LAYERS = {
    gine: lambda: lw.nn.GINEConv(WIDTH, 4, edge_features=D, learn_epsilon=True),
    gated: lambda: lw.nn.GatedGCNConv(WIDTH, 4, edge_features=D),
    transformer: lambda: lw.nn.TransformerConv(WIDTH, 4, 2, edge_features=D),
    gat: lambda: lw.nn.GATConv(WIDTH, 4, 2, edge_features=D, self_loops=False),
    gatv2: lambda: lw.nn.GATv2Conv(WIDTH, 4, 2, edge_features=D, self_loops=False),
    edge_conv: lambda: lw.nn.EdgeConv(WIDTH, 4, hidden=6),
    rgcn: lambda: lw.nn.RGCNConv(WIDTH, 4, 3, bases=2),
}
each_layer = pytest.mark.parametrize("formula", LAYERS, ids=lambda formula: formula.__name__)


def made(formula):
    layer = LAYERS[formula]().double()
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.5)
    return layer


def call(layer, x, graph, e, types):
    if isinstance(layer, lw.nn.RGCNConv):
        return layer(x, graph, types)
    return layer(x, graph) if isinstance(layer, lw.nn.EdgeConv) else layer(x, graph, edge_features=e)


def features(count=EDGES):
    return torch.randn(count, D, dtype=F64, requires_grad=True), torch.randint(3, (count,))


def with_gradients(out, *inputs):
    weights = torch.linspace(-1, 2, out.numel(), dtype=F64).view(out.shape)
    return out, torch.autograd.grad((out * weights).sum(), inputs, materialize_grads=True, retain_graph=True)


@each_layer
@pytest.mark.parametrize("kind", ["directed", "weighted", "undirected", "loopless", "bipartite"])
def test_each_listed_edge_brings_its_own_row(formula, kind):
    layer, (e, types), (source, target) = made(formula), features(), listing(7 if kind == "bipartite" else NODES)
    x = own = torch.randn(NODES, WIDTH, dtype=F64, requires_grad=True)
    weight = (torch.rand(EDGES, dtype=F64) + 0.5).requires_grad_()
    w = weight if kind in ("weighted", "bipartite") else torch.ones_like(weight)
    rows, given = torch.arange(EDGES), x
    if kind == "bipartite":
        own = torch.randn(7, WIDTH, dtype=F64, requires_grad=True)
        graph, given = lw.Bipartite.from_edges(source, target, w, NODES, 7), (x, own)
    else:
        options = {"directed": kind != "undirected", "self_loops": kind != "loopless"}
        graph = lw.Graph.from_edges(source, target, weight if kind == "weighted" else None, NODES, **options)
    if kind == "loopless":
        rows = rows[source != target]
    source, target = source[rows], target[rows]
    if kind == "undirected":
        pairs = list(zip(source.tolist(), target.tolist(), strict=True))
        back = torch.tensor([pair[::-1] not in pairs for pair in pairs])
        rows = torch.cat([rows, rows[back]])
        source, target = torch.cat([source, target[back]]), torch.cat([target, source[back]])
    expected = []
    for node in range(len(own)):
        into = rows[target == node]
        expected.append(formula(layer, own[node], x[source[target == node]], w[into, None], e[into], types[into]))
    inputs = x, own, e, weight, *layer.parameters()
    found = with_gradients(call(layer, given, graph, e, types), *inputs)
    torch.testing.assert_close(found, with_gradients(torch.stack(expected), *inputs))


@each_layer
def test_blocks_and_samples_carry_the_rows(formula):
    layer, (e, types) = made(formula), features()
    layer.self_loops = True
    graph = lw.Graph.from_edges(*listing(), torch.rand(EDGES) + 0.5, NODES, self_loops=formula is not gine)
    x, wanted = torch.randn(NODES, WIDTH, dtype=F64), [2, 10, 4, 0]
    (sampled,), reached = lw.NeighborSampler(graph, [None]).sample(wanted)
    for block, nodes in (
        lw.Block.around(graph, wanted),
        (sampled, reached),
        (pickle.loads(pickle.dumps(sampled)), reached),
    ):
        found = call(layer, x[nodes], block.drop_edges(0.0), e[block.edge_ids], types[block.edge_ids])
        torch.testing.assert_close(found, call(layer, x, graph, e, types)[wanted])


def test_a_sampled_sum_of_edge_features_is_unbiased():
    graph = lw.Graph.from_edges(*listing(), num_nodes=NODES, directed=True)
    e, sampler, sums = torch.rand(EDGES, 1, dtype=F64), lw.NeighborSampler(graph, [2]), []
    for seed in range(300):
        (block,), _ = sampler.sample(range(NODES), seed)
        sums.append(block.messages().aggregate(block.messages().features(e[block.edge_ids])))
    expected = graph.messages().aggregate(graph.messages().features(e))
    torch.testing.assert_close(torch.stack(sums).mean(0), expected, rtol=0.08, atol=0)


@each_layer
def test_batches_carry_the_rows(formula):
    layer, counts = made(formula), [EDGES, 9, 25]
    weights = [torch.rand(EDGES), None, None]
    graphs = [
        lw.Graph.from_edges(*(end[:count] for end in listing()), weight, NODES, self_loops=count != 25)
        for count, weight in zip(counts, weights, strict=True)
    ]
    x, (e, types) = torch.randn(3 * NODES, WIDTH, dtype=F64), features(sum(counts))
    parts = zip(x.split(NODES), graphs, e.split(counts), types.split(counts), strict=True)
    expected = torch.cat([call(layer, *part) for part in parts])
    whole = lw.GraphBatch.from_graphs(graphs)
    torch.testing.assert_close(call(layer, x, whole, e, types), expected)
    batch, nodes = lw.GraphBatch.from_sizes(whole, [NODES] * 3).select([2, 0])
    for graph in batch, batch.drop_edges(0.0):
        found = call(layer, x[nodes], graph, e[graph.edge_ids], types[graph.edge_ids])
        torch.testing.assert_close(found, expected[nodes])


@each_layer
def test_a_batch_of_signals_and_graphs_with_hardly_any_edges(formula):
    layer, x = made(formula), torch.randn(2, NODES, WIDTH, dtype=F64)
    for count in 0, 1, EDGES:
        graph = lw.Graph.from_edges(*(end[:count] for end in listing()), num_nodes=NODES, directed=True)
        e, types = features(count)
        with lw.sparse.use_backend("reference"):
            expected = torch.stack([call(layer, signal, graph, e, types) for signal in x])
        torch.testing.assert_close(call(layer, x, graph, e, types), expected)


def test_gcn_sage_and_gin_on_two_kinds_of_node():
    source, target = listing(7)
    weight = torch.rand(EDGES, dtype=F64)
    graph = lw.Bipartite.from_edges(source, target, weight, NODES, 7)
    a = torch.zeros(7, NODES, dtype=F64).index_put((target, source), weight, accumulate=True)
    x, own = torch.randn(NODES, WIDTH, dtype=F64), torch.randn(7, WIDTH, dtype=F64)
    gcn, sage, gin = (make(WIDTH, 4).double() for make in (lw.nn.GCNConv, lw.nn.SAGEConv, lw.nn.GINConv))
    scaled = (a / (a.sum(0) * a.sum(1, keepdim=True)).sqrt()).nan_to_num()
    torch.testing.assert_close(gcn((x, own), graph), affine(gcn, scaled @ x))
    torch.testing.assert_close(gcn(own, graph.reversed()), affine(gcn, scaled.T @ own))
    means = (a / a.sum(1, keepdim=True)).nan_to_num() @ x
    torch.testing.assert_close(sage((x, own), graph), affine(sage, means) + own @ sage.root_weight.T)
    torch.testing.assert_close(gin((x, own), graph), affine(gin.second, affine(gin.first, a @ x + own).relu()))


def test_new_types_in_the_same_tensor_are_noticed():
    layer, (_, types), x = made(rgcn), features(), torch.randn(NODES, WIDTH, dtype=F64)
    ends = listing()
    graph = lw.Graph.from_edges(*ends, num_nodes=NODES)
    layer(x, graph, types)
    types.numpy()[:10] = 0
    torch.testing.assert_close(layer(x, graph, types), layer(x, lw.Graph.from_edges(*ends, num_nodes=NODES), types))


def test_new_types_are_noticed_under_a_transform():
    layer, (_, types), x = made(rgcn), features(), torch.randn(NODES, WIDTH, dtype=F64)
    ends = listing()
    graph, fresh = (lw.Graph.from_edges(*ends, num_nodes=NODES) for _ in range(2))
    others = (types + 1) % 3
    expected = layer(x, fresh, others)
    layer(x, graph, types)
    torch.testing.assert_close(torch.func.vjp(lambda h: layer(h, graph, others), x)[0], expected)
    torch.testing.assert_close(layer(x, graph, others), expected)


def test_an_exported_program_refuses_other_types_than_its_own():
    class OnGraph(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = made(rgcn)
            self.graph = lw.Graph.from_edges(*listing(), num_nodes=NODES)

        def forward(self, x, types):
            return self.layer(x, self.graph, types)

    module, (_, types), x = OnGraph(), features(), torch.randn(NODES, WIDTH, dtype=F64)
    expected = module(x, types)
    program = torch.export.export(module, (x, types)).module()
    torch.testing.assert_close(program(x, types), expected)
    with pytest.raises(RuntimeError, match="types of edges"):
        program(x, (types + 1) % 3)


PATH, TWO_KINDS = lw.Graph.from_edges([0, 1], [1, 2]), lw.Bipartite.from_edges([0, 2], [0, 1])
X = torch.ones(3, 4)


@pytest.mark.parametrize(
    "run, message",
    [
        (lambda: lw.nn.GINEConv(4, 2, edge_features=3)(X, PATH), "needs `edge_features=`"),
        (lambda: lw.nn.GATConv(4, 2)(X, PATH, edge_features=X), "takes no edge features"),
        (lambda: lw.nn.GINEConv(4, 2)(X, PATH, edge_features=X), "2 listed edges, but their tensor has 3 rows"),
        (lambda: lw.nn.GINEConv(4, 2, edge_features=3)(X, PATH, edge_features=X[:2]), r"\(edges, 3\)"),
        (lambda: lw.nn.RGCNConv(4, 2, 2)(X, PATH, [0, 2]), "from 0 to 1"),
        (lambda: lw.nn.GINEConv(4, 2)(X, PATH, edge_features=X[:2].double()), "torch.float32"),
        (lambda: lw.nn.GCNConv((4, 4), 2), "one whole number"),
        (lambda: lw.nn.SAGEConv(4, 2)(X, TWO_KINDS), "as a pair"),
        (lambda: lw.nn.SAGEConv(4, 2)((X, X), TWO_KINDS), "2 receivers"),
        (lambda: lw.nn.SAGEConv(4, 2)((X, X), PATH), "Bipartite"),
        (lambda: lw.nn.ChebConv(4, 2, 2)(X, TWO_KINDS), "one kind of node"),
        (lambda: lw.Bipartite.from_edges([0, 2], [0, 1], None, 2), "`source` holds 2"),
    ],
)
def test_mistakes_are_named(run, message):
    with pytest.raises(InputError, match=message):
        run()


def test_a_converted_layer_does_not_hear_dropped_edges():
    pyg = pytest.importorskip("torch_geometric")
    theirs, x = pyg.nn.TransformerConv(WIDTH, 4, edge_dim=D).double(), torch.randn(NODES, WIDTH, dtype=F64)
    index, (e, _) = torch.stack(listing()), features()
    graph = lw.Graph.from_pyg(pyg.data.Data(edge_index=index, num_nodes=NODES)).drop_edges(0.5)
    kept = graph.messages().weights > 0
    assert 0 < kept.sum() < EDGES
    torch.testing.assert_close(lw.nn.from_pyg(theirs)(x, graph, edge_features=e), theirs(x, index[:, kept], e[kept]))


def perceptron(width):
    return nn.Sequential(nn.Linear(width, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 4))


PYG_LAYERS = {
    "GINEConv": lambda pyg, _: pyg.GINEConv(perceptron(WIDTH), 0.3, edge_dim=D),
    "EdgeConv": lambda pyg, _: pyg.EdgeConv(perceptron(2 * WIDTH)),
    "ResGatedGraphConv": lambda pyg, widths: pyg.ResGatedGraphConv(widths, 4, edge_dim=D),
    "TransformerConv": lambda pyg, widths: pyg.TransformerConv(widths, 4, 2, concat=False, edge_dim=D),
    "GATConv": lambda pyg, widths: pyg.GATConv(widths, 4, 2, edge_dim=D, add_self_loops=widths == WIDTH),
    "GATv2Conv": lambda pyg, widths: pyg.GATv2Conv(widths, 4, 2, edge_dim=D, add_self_loops=widths == WIDTH),
    "GATv2Conv, plain": lambda pyg, widths: pyg.GATv2Conv(widths, 4, 2, add_self_loops=widths == WIDTH),
    "RGCNConv": lambda pyg, widths: pyg.RGCNConv(widths, 4, 3, num_bases=2),
    "SAGEConv": lambda pyg, widths: pyg.SAGEConv(widths, 4),
    "SAGEConv, max": lambda pyg, widths: pyg.SAGEConv(widths, 4, "max"),
}


@pytest.mark.parametrize("name", PYG_LAYERS)
@pytest.mark.parametrize("is_bipartite", [False, True])
def test_converted_layers_give_pygs_outputs_and_gradients(name, is_bipartite):
    pyg = pytest.importorskip("torch_geometric")
    own_width = WIDTH if name in ("GINEConv", "EdgeConv") else 2
    theirs = PYG_LAYERS[name](pyg.nn, (WIDTH, own_width) if is_bipartite else WIDTH).double()
    for parameter in theirs.parameters():
        nn.init.normal_(parameter, std=0.5)
    ours, index, (e, types) = lw.nn.from_pyg(copy.deepcopy(theirs)), torch.stack(listing(7)), features()
    x, own = (
        torch.randn(NODES, WIDTH, dtype=F64).requires_grad_(),
        torch.randn(7, own_width, dtype=F64).requires_grad_(),
    )
    # PyG's layers read no weights, and so neither do the converted ones.
    graph = lw.Graph.from_pyg(pyg.data.Data(edge_index=index, edge_weight=torch.rand(EDGES), num_nodes=NODES))
    if is_bipartite:
        graph = lw.Bipartite.from_edges(*index, torch.rand(EDGES), NODES, 7)
    given = (x, own) if is_bipartite else x
    if name == "RGCNConv":
        found, expected = ours(given, graph, types), theirs(given, index, types)
    elif name == "EdgeConv" or name.endswith("plain") or name.startswith("SAGE"):
        found, expected = ours(given, graph), theirs(given, index)
    else:
        found, expected = ours(given, graph, edge_features=e), theirs(given, index, e)
    torch.testing.assert_close(with_gradients(found, x, own, e), with_gradients(expected, x, own, e))
