"""Converted layers and graphs against PyG itself."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lapwave as lw
from lapwave.nn import from_pyg

pyg = pytest.importorskip("torch_geometric.nn")
Data = pytest.importorskip("torch_geometric.data").Data

NODES, FEATURES = 12, 5


def random_edges(directed):
    """A ring with chords: no loops, repeats or isolated nodes. Also a weight for each edge."""
    upper = ((torch.rand(NODES, NODES) < 0.3) | torch.eye(NODES).roll(1, 1).bool()).triu(1) * (torch.rand(NODES) + 0.5)
    adjacency = upper + upper.T * ((torch.rand(NODES, NODES) < 0.3) if directed else 1)
    return adjacency.nonzero().T, adjacency[adjacency > 0].double()


def trained(layer):
    for parameter in layer.double().parameters():
        torch.nn.init.normal_(parameter)
    return layer.eval()


def assert_same_outputs_and_gradients(theirs, directed, weighted):
    ours, (edge_index, weight) = from_pyg(trained(theirs)), random_edges(directed)
    graph = lw.Graph.from_edges(*edge_index, weight if weighted else None, NODES, directed)
    x = torch.randn(NODES, FEATURES, dtype=torch.float64, requires_grad=True)
    expected, out = theirs(x, edge_index, *[weight] * weighted), ours(x, graph)
    assert_close(out, expected)
    upstream = torch.randn_like(out)
    d_x, *gradients = torch.autograd.grad(out, [x, *ours.parameters()], upstream)
    expected_d_x, *expected_gradients = torch.autograd.grad(expected, [x, *theirs.parameters()], upstream)
    assert_close(d_x, expected_d_x)
    # Converting a layer that holds PyG's gradients as its weights lays them out as ours.
    for parameter, gradient in zip(theirs.parameters(), expected_gradients, strict=True):
        parameter.data = gradient
    assert_close(gradients, list(from_pyg(theirs).parameters()))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"bias": False}, {"add_self_loops": False}, {"cached": True}])
def test_gcn(options, weighted, directed):
    assert_same_outputs_and_gradients(pyg.GCNConv(FEATURES, 3, **options), directed, weighted)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{"K": 1}, {"K": 2, "bias": False}, {"K": 5}])
def test_chebyshev(options, weighted):
    assert_same_outputs_and_gradients(pyg.ChebConv(FEATURES, 3, **options), False, weighted)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"aggr": "add", "bias": False},
        {"aggr": "max"},
        {"normalize": True},
        {"project": True},
        {"aggr": "max", "project": True},
    ],
)
def test_sage(options, directed):
    assert_same_outputs_and_gradients(pyg.SAGEConv(FEATURES, 3, **options), directed, False)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"concat": False}, {"negative_slope": 0.05, "dropout": 0.5}, {"add_self_loops": False, "bias": False}],
)
def test_gat(options, directed):
    assert_same_outputs_and_gradients(pyg.GATConv(FEATURES, 3, heads=2, **options), directed, False)


def test_the_copy_is_independent_and_keeps_mode_and_frozen_parameters():
    theirs = pyg.GATConv(FEATURES, 3, dropout=0.4)
    theirs.att_src.requires_grad_(False)
    state = torch.get_rng_state()
    with torch.no_grad():
        ours = from_pyg(theirs)
        ours.weight.zero_()
    assert torch.equal(state, torch.get_rng_state())
    assert theirs.lin.weight.all() and ours.training and ours.attention_dropout == 0.4
    assert [name for name, parameter in ours.named_parameters() if not parameter.requires_grad] == ["sender_attention"]


def test_a_lazy_layer_converts_once_it_has_run():
    theirs = pyg.SAGEConv(-1, 3)
    with pytest.raises(lw.InputError, match="no weights yet"):
        from_pyg(theirs)
    theirs(torch.ones(NODES, FEATURES), random_edges(False)[0])
    assert_same_outputs_and_gradients(theirs, False, False)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GCNConv", {"improved": True}),
        ("GCNConv", {"normalize": False}),
        ("GCNConv", {"flow": "target_to_source"}),
        ("GCNConv", {"aggr": "mean"}),
        ("ChebConv", {"normalization": "rw", "K": 2}),
        ("ChebConv", {"normalization": None, "K": 2}),
        ("SAGEConv", {"aggr": "lstm"}),
        ("SAGEConv", {"aggr": ["mean", "max"]}),
        ("SAGEConv", {"aggr": "sum", "project": True}),
        ("SAGEConv", {"root_weight": False}),
        ("GATConv", {"fill_value": 0.0, "edge_dim": 2}),
        ("GATv2Conv", {"share_weights": True}),
        ("TransformerConv", {"beta": True}),
        ("RGCNConv", {"num_blocks": 1, "num_relations": 2}),
        ("GATConv", {"residual": True}),
    ],
)
def test_an_option_without_an_equal_is_refused_by_name(name, options):
    layer = getattr(pyg, name)(**{"in_channels": 4, "out_channels": 3} | options)
    with pytest.raises(lw.InputError, match=f"{name} has `{next(iter(options))}="):
        from_pyg(layer)


def test_other_modules_are_refused():
    for module in pyg.GraphConv(4, 3), lw.nn.GCNConv(4, 3), pyg.GCN(4, 3, 2):
        with pytest.raises(lw.InputError, match="takes one PyG layer"):
            from_pyg(module)


def test_the_advice_on_improved_holds():
    theirs, (edge_index, weight) = trained(pyg.GCNConv(FEATURES, 3, improved=True)), random_edges(False)
    x = torch.randn(NODES, FEATURES, dtype=torch.float64)
    plain, weighted = theirs(x, edge_index), theirs(x, edge_index, weight)
    theirs.improved = False
    ours = from_pyg(theirs)
    assert_close(ours(x, lw.Graph.from_edges(*edge_index)), plain)
    ours.self_loop = 2.0
    assert_close(ours(x, lw.Graph.from_edges(*edge_index, weight)), weighted)


def test_self_loops_match_when_the_graph_leaves_them_out():
    edge_index = torch.cat([random_edges(False)[0], torch.tensor([[0, 3], [0, 3]])], 1)
    x = torch.randn(NODES, FEATURES, dtype=torch.float64)
    graph = lw.Graph.from_edges(*edge_index, self_loops=False)
    for theirs in pyg.GCNConv(FEATURES, 3), pyg.ChebConv(FEATURES, 3, 3), pyg.GATConv(FEATURES, 3):
        assert_close(from_pyg(trained(theirs))(x, graph), theirs(x, edge_index))


def test_repeated_edges_match_when_the_graph_sums_them():
    edge_index = random_edges(True)[0]
    edge_index, x = torch.cat([edge_index, edge_index[:, :4]], 1), torch.randn(NODES, FEATURES, dtype=torch.float64)
    graph = lw.Graph.from_edges(*edge_index, directed=True, repeats="sum")
    for theirs in pyg.GCNConv(FEATURES, 3), pyg.SAGEConv(FEATURES, 3), pyg.GATConv(FEATURES, 3):
        assert_close(from_pyg(trained(theirs))(x, graph), theirs(x, edge_index))


LAYERS = {
    "gcn": lambda: pyg.GCNConv(FEATURES, 3),
    "gcn-bare": lambda: pyg.GCNConv(FEATURES, 7, add_self_loops=False),
    "cheb": lambda: pyg.ChebConv(FEATURES, 3, 4),
    "sage-mean": lambda: pyg.SAGEConv(FEATURES, 3),
    "sage-sum": lambda: pyg.SAGEConv(FEATURES, 3, "sum", normalize=True),
    "sage-max": lambda: pyg.SAGEConv(FEATURES, 3, "max"),
    "sage-mean-pool": lambda: pyg.SAGEConv(FEATURES, 3, project=True),
    "sage-max-pool": lambda: pyg.SAGEConv(FEATURES, 3, "max", project=True),
    "gat": lambda: pyg.GATConv(FEATURES, 3, heads=2),
    "gat-bare": lambda: pyg.GATConv(FEATURES, 3, heads=2, concat=False, add_self_loops=False),
}
ONE_HOP = sorted(LAYERS.keys() - {"cheb"})


def multigraph(form, weighted=True):
    """Repeated edges, repeated loops of different weights, an edge of weight 0 and two isolated nodes."""
    ends = torch.cat([torch.randint(NODES - 2, (2, 40)), torch.tensor([[0, 0, 1, 2, 2], [0, 0, 1, 3, 3]])], 1)
    weight = torch.rand(45, dtype=torch.float64) + 0.1
    weight[-1] = 0
    if form == "both ways":
        ends, weight = torch.cat([ends, ends.flip(0)], 1), weight.repeat(2)
    if form == "looped":
        ends = torch.cat([ends, torch.arange(NODES).repeat(2, 1)], 1)
        weight = torch.cat([weight, torch.ones(NODES)])
    x = torch.randn(NODES, FEATURES, dtype=torch.float64)
    return Data(x=x, edge_index=ends, edge_weight=weight if weighted else None)


def takes_weights(layer):
    return isinstance(layer, pyg.GCNConv | pyg.ChebConv)


def run(theirs, data):
    return theirs(data.x, data.edge_index, data.edge_weight if takes_weights(theirs) else None)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("form", ["one way", "both ways", "looped"])
@pytest.mark.parametrize("weights", ["none", "fixed", "learned"])
def test_outputs_and_gradients_on_multigraphs(name, form, weights):
    theirs, data = trained(LAYERS[name]()), multigraph(form, weights != "none")
    inputs = [data.x.requires_grad_()]
    if weights == "learned" and takes_weights(theirs):
        inputs.append(data.edge_weight.requires_grad_())
    ours, graph = from_pyg(theirs), lw.Graph.from_pyg(data)
    assert graph.directed == (form != "both ways")
    out, expected = ours(data.x, graph), run(theirs, data)
    assert_close(out, expected)
    upstream = torch.randn_like(out)
    gradients = torch.autograd.grad(out, [*inputs, *ours.parameters()], upstream)
    wanted = torch.autograd.grad(expected, [*inputs, *theirs.parameters()], upstream)
    for parameter, gradient in zip(theirs.parameters(), wanted[len(inputs) :], strict=True):
        parameter.data = gradient
    assert_close(gradients, [*wanted[: len(inputs)], *from_pyg(theirs).parameters()])


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", ONE_HOP)
def test_a_weighted_sparse_matrix_with_loops(name):
    theirs, x = trained(LAYERS[name]()), torch.randn(NODES, FEATURES, dtype=torch.float64)
    adj_t = (torch.rand(NODES, NODES, dtype=torch.float64) - 0.6).relu().to_sparse_csr()
    assert_close(from_pyg(theirs)(x, lw.Graph.from_pyg(Data(x=x, adj_t=adj_t))), theirs(x, adj_t))


@pytest.mark.parametrize("name", ONE_HOP)
def test_blocks_of_a_multigraph(name):
    theirs, data, wanted = trained(LAYERS[name]()), multigraph("one way"), [3, 11, 0]
    graph = lw.Graph.from_pyg(data)
    (sampled,), needed = lw.NeighborSampler(graph, [None]).sample(wanted)
    for block, nodes in (sampled, needed), lw.Block.around(graph, wanted):
        assert_close(from_pyg(theirs)(data.x[nodes], block), run(theirs, data)[wanted])


@pytest.mark.parametrize("name", ["gcn", "cheb", "sage-mean", "gat"])
def test_batches_and_exports_of_multigraphs(name):
    theirs, parts = trained(LAYERS[name]()), [multigraph("one way"), multigraph("looped")]
    ours, graphs = from_pyg(theirs), [lw.Graph.from_pyg(data) for data in parts]
    whole = pytest.importorskip("torch_geometric.data").Batch.from_data_list(parts)
    expected = run(theirs, parts[1])
    for batch in lw.GraphBatch.from_graphs(graphs), lw.GraphBatch.from_sizes(lw.Graph.from_pyg(whole), [NODES] * 2):
        assert_close(ours(whole.x, batch.drop_edges(0.0)), run(theirs, whole))
        assert_close(ours(parts[1].x, batch.select([1])[0]), expected)
    inputs = parts[1].x, graphs[1]
    assert_close(torch.export.export(ours, inputs).module()(*inputs), expected)


@pytest.mark.parametrize("name", LAYERS)
def test_dropped_edges_are_gone(name):
    theirs, data = trained(LAYERS[name]()), multigraph("looped")
    assert_close(
        from_pyg(theirs)(data.x, lw.Graph.from_pyg(data).drop_edges(1.0)), theirs(data.x, data.edge_index[:, :0])
    )


def test_a_repeat_does_not_raise_our_own_maximum():
    data, ours = multigraph("one way", weighted=False), lw.nn.SAGEConv(FEATURES, 3, "max").double()
    assert_close(ours(data.x, lw.Graph.from_pyg(data)), ours(data.x, lw.Graph.from_pyg(data, repeats="max")))


def test_a_bound_that_is_set_on_chebyshev():
    theirs, data = trained(LAYERS["cheb"]()), multigraph("both ways")
    ours, graph = from_pyg(theirs), lw.Graph.from_pyg(data)
    ours.lambda_max = 1.95
    assert_close(ours(data.x, graph), theirs(data.x, data.edge_index, data.edge_weight, lambda_max=1.95))
    ours.lambda_max = 1.0
    with pytest.raises(lw.InputError, match="`lambda_max` is 1"):
        ours(data.x, graph)


def test_a_layer_of_the_same_name_is_refused():
    class GCNConv(pyg.GCNConv):
        def forward(self, x, edge_index):
            return -super().forward(x, edge_index)

    with pytest.raises(lw.InputError, match="takes one PyG layer"):
        from_pyg(GCNConv(4, 3))


@pytest.mark.parametrize("name", ["GCNConv", "ChebConv", "SAGEConv", "GATConv"])
def test_directed_cora(name, data_dir):
    with np.load(data_dir / "gnn_benchmark" / "cora.npz") as arrays:
        source = np.repeat(np.arange(2708), np.diff(arrays["adj_indptr"]))
        ends = torch.tensor(np.array([source, arrays["adj_indices"]]))
    theirs = trained(getattr(pyg, name)(FEATURES, 7, *([3] if name == "ChebConv" else [])))
    for edge_index in ends, torch.cat([ends, torch.arange(2708).repeat(2, 1)], 1):
        data = Data(x=torch.randn(2708, FEATURES, dtype=torch.float64), edge_index=edge_index)
        assert_close(from_pyg(theirs)(data.x, lw.Graph.from_pyg(data)), run(theirs, data))
