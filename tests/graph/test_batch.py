import numpy as np
import pytest
import scipy.linalg
import torch

from lapwave import Block, Graph, GraphBatch, InputError
from lapwave.graph import path, ring

OPERATORS = {
    "adjacency": lambda g: g.adjacency(),
    "sum": lambda g: g.incoming(1.0),
    "mean": lambda g: g.mean_operator(),
    "gcn": lambda g: g.gcn_operator(2.0),
    "attention": lambda g: g.attention_operator(),
    "laplacian": lambda g: g.to_undirected().laplacian("rw"),
}


def random_graphs(directed, seed=0):
    """With weights, loops and repeats; one has a single node, one no edges and one no nodes."""
    rng = np.random.default_rng(seed)
    return [
        Graph.from_edges(*rng.integers(max(nodes, 1), size=(2, edges)), rng.random(edges), nodes, directed)
        for nodes, edges in [(5, 9), (1, 0), (7, 20), (3, 0), (0, 0), (1, 1), (4, 3)]
    ]


def edges_side_by_side(graphs):
    starts = np.cumsum([0, *(g.num_nodes for g in graphs)])
    each = [torch.stack([s + start, t + start, w]) for (s, t, w), start in zip(map(Graph.edges, graphs), starts)]  # noqa: B905
    return torch.cat(each, 1)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("chosen", [None, [6, 2, 4, 2, 1, 5], [3], [4]])
def test_a_batch_and_a_selection_are_their_graphs_side_by_side(directed, chosen):
    graphs = random_graphs(directed)
    batch = GraphBatch.from_graphs(graphs)
    if chosen:
        owners = batch.members().to_dense().argmax(0)
        batch, nodes = batch.select(chosen)
        graphs = [graphs[number] for number in chosen]
        assert nodes.tolist() == [node for number in chosen for node in np.flatnonzero(owners == number)]
    assert batch.sizes.tolist() == [g.num_nodes for g in graphs]
    assert (batch.num_edges, batch.directed) == (sum(g.num_edges for g in graphs), directed)
    torch.testing.assert_close(torch.stack(batch.edges()), edges_side_by_side(graphs))
    for name, operator in OPERATORS.items():
        expected = scipy.linalg.block_diag(*(operator(g).to_dense() for g in graphs))
        np.testing.assert_allclose(operator(batch).to_dense(), expected, err_msg=name)
        np.testing.assert_allclose(operator(batch).T.to_dense(), expected.T, err_msg=name)


def test_a_selection_takes_its_operators_from_the_whole(monkeypatch):
    whole = GraphBatch.from_graphs([path(3), ring(4)])
    whole.gcn_operator(), whole.laplacian("sym")
    monkeypatch.delattr("lapwave.graph.operators.inverse_power")
    part = whole.select([1, 0])[0].select([1])[0]
    np.testing.assert_allclose(part.gcn_operator() @ [1.0, 2.0, 3.0], [1.3165, 2.2997, 2.3165], atol=1e-4)
    assert (part.laplacian("sym").kind, part.laplacian("sym").degrees.tolist()) == ("sym", [1, 2, 1])


def test_graphs_whose_rows_were_reordered_across_each_other_can_be_cut():
    rng, size = np.random.default_rng(0), 6000
    source, target = rng.integers(size, size=(2, 2 * size))
    union = Graph.from_edges(np.r_[source, source + size], np.r_[target, target + size], num_nodes=2 * size)
    one = Graph.from_edges(source, target, num_nodes=size)
    assert (union.incoming().pattern.csr[2].diff() < 0).any()
    second = GraphBatch.from_sizes(union, [size, size]).select([1])[0]
    x = rng.random(size)
    np.testing.assert_allclose(second.gcn_operator() @ x, one.gcn_operator() @ x)
    np.testing.assert_allclose(second.mean_operator().T @ x, one.mean_operator().T @ x)
    assert all(map(torch.equal, second.edges(), one.edges()))


def test_gradients_reach_the_weights_of_the_selected_graphs():
    whole = GraphBatch.from_graphs([path(3), ring(3)])

    def product(weights):
        return whole.with_weights(weights).select([1])[0].gcn_operator() @ torch.arange(3.0).double()

    assert torch.autograd.gradcheck(product, torch.rand(5, dtype=torch.float64).add(0.5).requires_grad_())


def test_derived_graphs_stay_batches():
    batch = GraphBatch.from_graphs(random_graphs(True)).select([0, 2])[0]
    for derived in batch.drop_edges(0.5), batch.to_undirected(), batch.to("cpu"):
        assert derived.select([1])[0].num_nodes == 7
    assert batch.to("meta").num_graphs == 2


def test_what_is_cut_in_inference_mode_serves_in_training():
    with torch.inference_mode():
        part = GraphBatch.from_graphs([path(3), ring(3)]).select([1])[0]
        part.gcn_operator(), part.members()
    x = torch.ones(3, requires_grad=True)
    (part.members() @ (part.gcn_operator() @ x)).backward()
    torch.testing.assert_close(x.grad, torch.ones(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GraphBatch.from_graphs([]), "at least one graph"),
        (lambda: GraphBatch.from_graphs([path(2), np.eye(2)]), "Expected a `lapwave.Graph`"),
        (lambda: GraphBatch.from_graphs([path(2), Graph.from_edges([0], [1], directed=True)]), "0 and 1, only one"),
        (lambda: GraphBatch.from_graphs([Block.around(path(3), [0])[0]]), "Graph 0 is a block"),
        (lambda: GraphBatch.from_sizes(path(4), [2, 1]), "add up to 4"),
        (lambda: GraphBatch.from_sizes(path(4), [2, 2]), "edge 2 → 1 joins graphs 1 and 0"),
        (lambda: GraphBatch.from_sizes(path(4), [4]).select([1]), "from 0 to 0"),
        (lambda: GraphBatch.from_sizes(path(4), [4]).select([-1]), "from 0 to 0"),
        (lambda: GraphBatch.from_sizes(path(4), [4]).select([True]), "whole numbers, not bool"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
