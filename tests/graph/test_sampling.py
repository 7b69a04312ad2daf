import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils import _pytree as pytree

import lapwave as lw
from lapwave import Graph, InputError, NeighborSampler
from lapwave.sparse import Pattern, SparseMatrix

RANDOM = np.random.default_rng(0)
EDGES = RANDOM.integers(0, 58, (2, 400))
WEIGHT = RANDOM.exponential(size=400) ** 2


def star(weights):
    return Graph.from_edges(np.arange(1, len(weights) + 1), np.zeros(len(weights), int), weights, directed=True)


def edges_of(block, nodes):
    source, target, weight = block.edges()
    return sorted(zip(nodes[source].tolist(), nodes[target].tolist(), weight.tolist(), strict=True))


@pytest.mark.parametrize("build", [lw.models.GCN, lw.models.SAGE, lw.models.GAT])
@pytest.mark.parametrize(("weight", "directed"), [(None, False), (WEIGHT, True), (np.full(400, 3.0), False)])
def test_full_fan_out_gives_the_full_result(build, weight, directed):
    graph = Graph.from_edges(*EDGES, weight, 60, directed, repeats="max")
    x, wanted, network = torch.randn(60, 5), [59, 3, 17], build(5, 8, 3, layers=3).eval()
    blocks, nodes = NeighborSampler(graph, [None, -1, 60], weighted=True).sample(wanted)
    torch.testing.assert_close(network(x[nodes], blocks), network(x, graph)[wanted])


@pytest.mark.parametrize("weighted", [False, True])
def test_a_sample_holds_distinct_edges_of_the_graph_up_to_the_fan_out(weighted):
    graph = Graph.from_edges(*EDGES, WEIGHT, 60)
    dense = graph.incoming().to_dense()
    blocks, nodes = NeighborSampler(graph, [12, 0, 3], weighted=weighted).sample([5, 59, 2], seed=4)
    assert nodes[:3].tolist() == [5, 59, 2] and len(nodes.unique()) == len(nodes)
    for block, fanout in zip(blocks, [12, 0, 3], strict=True):
        matrix, whole = block.incoming(), dense[nodes[: block.num_receivers]]
        drawn = matrix.with_values(matrix.unscaled().values).to_dense()
        assert torch.equal((drawn > 0).sum(1), (whole > 0).sum(1).clamp(max=fanout))
        torch.testing.assert_close(drawn, whole[:, nodes[: block.num_nodes]] * (drawn > 0))
        torch.testing.assert_close(block.degrees, dense.sum(1)[nodes[: block.num_nodes]])


@pytest.mark.parametrize("aggregator", ["max", "max_pool", "lstm"])
@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_aggregators_that_do_not_sum_read_the_weights_of_the_graph(aggregator, weight):
    graph, layer, x = Graph.from_edges(*EDGES, weight, 60), lw.nn.SAGEConv(5, 3, aggregator), torch.randn(60, 5)
    (block,), nodes = NeighborSampler(graph, [3], weighted=True).sample(range(20))
    plain, plain_nodes = lw.Block.from_sample(graph, range(20), *(nodes[ends] for ends in block.edges()[:2]))
    for same in block, block.drop_edges(0.0), pytree.tree_map(lambda part: part, block):
        torch.testing.assert_close(layer(x[nodes], same), layer(x[plain_nodes], plain))
    assert block.incoming().to(torch.float32).unscaled().values.allclose(block.incoming().unscaled().values.float())


def draws(weights, fanout, count, **options):
    """The weights in `count` samples of one star, from a graph of that many copies of it."""
    size = len(weights)
    senders, receivers = np.tile(np.arange(size), count), size + np.arange(count).repeat(size)
    graph = Graph.from_edges(senders, receivers, np.tile(weights, count), directed=True)
    (block,), nodes = NeighborSampler(graph, [fanout], **options).sample(size + np.arange(count))
    source, target, weight = block.edges()
    assert target.bincount().tolist() == [fanout] * count
    return torch.zeros(count, size).double().index_put((target, nodes[source]), weight, accumulate=True).numpy()


def test_all_subsets_are_equally_likely():
    seen = Counter(tuple(np.flatnonzero(row)) for row in draws(np.ones(5), 2, 5000))
    assert set(seen) == set(itertools.combinations(range(5), 2))
    assert all(abs(count - 500) < 90 for count in seen.values())


def test_a_large_share_of_a_row_is_drawn_evenly():
    drawn = draws(np.ones(80), 60, 1000)
    assert set(drawn.ravel()) == {0, 80 / 60}
    np.testing.assert_allclose((drawn > 0).mean(0), 0.75, atol=0.06)


@pytest.mark.parametrize(
    ("weights", "chances"),
    [
        ([1, 2, 3, 0, 2, 4], [1 / 4, 2 / 4, 3 / 4, 0, 2 / 4, 1]),
        ([1, 1000, 1, 10, 2, 0], [1 / 4, 1, 1 / 4, 1, 2 / 4, 0]),
        ([0, 1e-300, 0, 5, 0, 0], [0, 1, 0, 1, 0, 0]),
    ],
)
def test_weighted_chances_follow_the_weights_and_keep_their_total(weights, chances):
    drawn = draws(np.array(weights, float), 3, 4000, weighted=True)
    np.testing.assert_allclose((drawn > 0).mean(0), chances, atol=0.03)
    np.testing.assert_allclose(drawn.sum(1), sum(weights))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_convolution_of_a_sample_is_unbiased(weighted):
    graph, x = Graph.from_edges(*EDGES, WEIGHT), torch.rand(58).double()
    sampler = NeighborSampler(graph, [4], weighted=weighted)
    samples = (sampler.sample(range(58), seed) for seed in range(300))
    estimates = torch.stack([block.gcn_operator() @ x[nodes] for (block,), nodes in samples])
    error = estimates.mean(0) - graph.gcn_operator() @ x
    assert (error.abs() <= 4 * estimates.std(0) / 300**0.5 + 1e-12).all() and estimates.std(0).max() > 0.01


def test_a_draw_depends_on_the_seed_but_not_on_threads_or_other_receivers():
    sampler, threads = NeighborSampler(lw.graph.scale_free(9000, 6), [3]), torch.get_num_threads()

    def drawn(receivers, seed=0, count=1):
        torch.set_num_threads(count)
        try:
            (block,), nodes = sampler.sample(receivers, seed)
        finally:
            torch.set_num_threads(threads)
        return edges_of(block, nodes)

    whole = drawn(range(4000))
    assert whole == drawn(range(4000), count=3) != drawn(range(4000), seed=1)
    assert whole == sorted(drawn(range(1, 4000, 2)) + drawn(range(0, 4000, 2)))


def test_gradients_reach_the_weights():
    weight = torch.tensor([1.0, 2.0, 3.0, 4.0], requires_grad=True)
    (block,), nodes = NeighborSampler(star(weight), [2]).sample([0])
    (block.incoming() @ torch.ones(3)).backward()
    assert weight.grad.tolist() == [2.0 * (node in nodes) for node in range(1, 5)]


def test_nothing_is_derived_from_all_edges():
    """The graph claims two billion edges, whose weights take no memory and most of whose columns do not exist."""
    count = 2 * 10**9
    columns = np.lib.stride_tricks.as_strided(np.array([1, 0], np.int32), (count,), (4,))
    csr = torch.tensor([0, 1, 2, count]), torch.from_numpy(columns), torch.arange(3, dtype=torch.int32)
    graph = Graph(SparseMatrix(Pattern(csr, (3, 3)), torch.ones(()).double().expand(count)), torch.arange(0))
    blocks, nodes = NeighborSampler(graph, [5, 5]).sample([0])
    assert nodes.tolist() == [0, 1] and blocks[0].degrees.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda graph: NeighborSampler(graph, 10), "a number for each layer"),
        (lambda graph: NeighborSampler(graph, [2.5]), "`fanouts` must be a whole number"),
        (lambda graph: NeighborSampler(graph, [-2]), "`fanouts` must be a whole number"),
        (lambda graph: NeighborSampler(lw.Block.around(graph, [0])[0], [2]), "whole graph"),
        (lambda graph: NeighborSampler(graph, [2]).sample([0, 0]), "distinct node ids from 0 to 2"),
        (lambda graph: NeighborSampler(graph, [2]).sample([3]), "distinct node ids from 0 to 2"),
        (lambda graph: NeighborSampler(graph, [2]).sample([0], seed=-1), "`seed`"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(star([1.0, 2.0]))
