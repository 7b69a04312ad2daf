import pytest
import torch

from lapwave import Graph, GraphBatch, InputError, models
from lapwave.graph import path, ring
from lapwave.learn.recipes import GRAPH_RECIPES

GRAPHS = [
    path(3),
    Graph.from_edges([0] * 6, range(1, 7), [9.0] * 6),
    Graph.from_edges([], [], num_nodes=1),
    Graph.from_edges([], [], num_nodes=4),
    ring(5),
]
VARIANTS = [
    ("chebnet", {"laplacian": "combinatorial"}),
    ("chebnet", {"lambda_max": "computed"}),
    ("sage", {"aggregator": "lstm", "norm": "layer", "jumping_knowledge": "concat"}),
    ("gcn", {"drop_edge": 0.3, "dropout": 0.3, "residual": True}),
]


@pytest.mark.parametrize(("name", "changes"), [*((name, {}) for name in GRAPH_RECIPES), *VARIANTS])
def test_a_graphs_output_does_not_depend_on_its_batch(name, changes):
    recipe, whole = GRAPH_RECIPES[name], GraphBatch.from_graphs(GRAPHS)
    network = recipe.build(in_features=4, out_features=2, **{**recipe.architecture, "hidden": 8, **changes}).double()
    x = torch.randn(whole.num_nodes, 4, dtype=torch.float64)
    e = torch.randn(whole.num_listed, 1, dtype=torch.float64)

    def call(x, graph, e):
        return network(x, graph, e if name == "gine" else None)

    call(x, whole, e).square().sum().backward()  # The batch norms now hold statistics.
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    network.eval()
    xs, es = x.split(whole.sizes.tolist()), e.split([graph.num_listed for graph in GRAPHS])
    alone = torch.cat([call(*each) for each in zip(xs, GRAPHS, es, strict=True)])
    torch.testing.assert_close(call(x, whole, e), alone)
    part, nodes = whole.select([4, 2, 0])
    torch.testing.assert_close(call(x[nodes], part, e[part.edge_ids]), alone[[4, 2, 0]])


def test_it_follows_the_dense_formula():
    whole, x = GraphBatch.from_graphs(GRAPHS), torch.randn(20, 4, dtype=torch.float64)
    network = models.GraphNetwork(models.GCN, 4, 8, 2, layers=1, readouts=["sum", "max"]).double().eval()
    h = (whole.gcn_operator().to_dense() @ x @ network.stack.convs[0].weight.T).relu()
    pooled = torch.stack([torch.cat([part.sum(0), part.amax(0)]) for part in h.split(whole.sizes.tolist())])
    expected = (pooled / (1 + 1e-5) ** 0.5 @ network.first.weight.T).relu() @ network.second.weight.T
    torch.testing.assert_close(network(x, whole), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"norm": "pair"}, "depend on its batch"), ({"readouts": "add"}, "not 'add'"), ({"readouts": []}, "one of 'sum'")],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        models.GraphNetwork(models.GCN, 4, 8, 2, **options)
