import pytest
import torch

from lapwave import Block, Graph, InputError

GRAPH = Graph.from_edges([0, 1, 2], [1, 2, 3], [100.0, 1.0, 2.0])
X = torch.tensor([1.0, 2.0, 3.0, 4.0])


def test_sampled_edges_have_their_weights_in_the_graph_once_each():
    block, nodes = Block.from_sample(GRAPH, [1], [2, 0, 2], [1, 1, 1])
    assert nodes.tolist() == [1, 0, 2]
    torch.testing.assert_close(block.gcn_operator() @ X[nodes], (GRAPH.gcn_operator() @ X)[[1]])


def test_dropping_every_edge_of_a_block_leaves_each_node_to_itself():
    block, nodes = Block.around(GRAPH, [2, 1])
    assert (block.drop_edges(1.0).gcn_operator() @ X[nodes]).tolist() == [3, 2]


def test_a_block_around_nodes_derives_nothing_for_each_edge_of_the_graph():
    source, target = torch.randint(9000, (2, 20_000))  # So many nodes are stored in another order.
    graph = Graph.from_edges(source, target, torch.rand(20_000), 9001, directed=True)
    wanted = [int(target[0]), 9000, int(target[1])]
    block, nodes = Block.around(graph, wanted)
    assert not {"rows", "sorted"} & graph.incoming().pattern._derived.keys()
    x = torch.randn(9001, dtype=torch.float64)
    torch.testing.assert_close(block.gcn_operator() @ x[nodes], (graph.gcn_operator() @ x)[wanted])
    assert sorted(block.edge_ids.tolist()) == torch.isin(target, torch.tensor(wanted)).nonzero()[:, 0].tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Block.from_sample(GRAPH, [1], [3], [1]), "no edge 3 → 1"),
        (lambda: Block.around(GRAPH, [1])[0].with_weights([1, 1]), "whole graph"),
        (lambda: Block.around(GRAPH, [1])[0].components(), "whole graph"),
        (lambda: Block.around(GRAPH, [1])[0].laplacian(), "whole graph"),
    ],
)
def test_what_needs_the_whole_graph_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
