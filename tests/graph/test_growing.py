import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lapwave import Block, Graph, InputError
from lapwave.graph.mapped import mapped_graph, mapped_pattern


def assert_same(found, expected):
    """In all that a layer can read. The two must store their rows in one order."""
    assert repr(found) == repr(expected)
    own, other = found.incoming().pattern, expected.incoming().pattern
    assert own.num_loops == other.num_loops
    assert_close([*own.csr, own.mirror], [*other.csr, other.mirror])
    assert_close(
        [*found.edges(), *found.loops(), *found.repeats()[:2]],
        [*expected.edges(), *expected.loops(), *expected.repeats()[:2]],
    )
    assert_close(messages(found), messages(expected))


def messages(graph):
    entries, rows, shares, count = graph._listing()
    weights = graph.incoming().values[entries]
    return [entries, rows, weights if shares is None else weights * shares, count]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("repeats", [None, "sum", "max", "mean"])
@pytest.mark.parametrize(
    "rules",
    [{}, {"directed": True}, {"symmetrize": "sum"}, {"symmetrize": "mean", "self_loops": False}],
    ids=str,
)
def test_edges_that_are_added_in_steps_give_the_graph_of_the_whole_list(rules, repeats, is_weighted):
    """So few nodes have every kind of repeat: old and new, in one direction and in both, and of loops."""
    rng = np.random.default_rng(0)
    cuts, sizes = [0, 0, 3, 6, 6, 25, 40], [0, 6, 6, 7, 8, 11]
    pieces = [rng.integers(max(size - 1, 1), size=(2, count)) for size, count in zip(sizes, np.diff(cuts), strict=True)]
    edges = np.hstack(pieces)
    weights = rng.integers(4, size=40) * 0.75

    def listed(start, stop, count):
        return *edges[:, start:stop], weights[start:stop] if is_weighted else None, count

    graph = Graph.from_edges(*listed(0, 0, 0), repeats=repeats, **rules)
    for start, stop, size in zip(cuts[1:], cuts[2:], sizes[1:], strict=False):
        earlier, before = graph, graph.to_scipy()
        graph = graph.with_edges(*listed(start, stop, size))
        assert_same(graph, Graph.from_edges(*listed(0, stop, size), repeats=repeats, **rules))
        assert not (earlier.to_scipy() != before).nnz


@pytest.mark.parametrize("directed", [False, True])
def test_a_graph_that_is_stored_in_another_order_keeps_that_order(directed):
    rng = np.random.default_rng(0)
    old = rng.integers(9000, size=20_000)
    old = np.stack([old, (old + 3000 * rng.integers(1, 4, 20_000)) % 9000])
    new = np.hstack(
        [rng.integers(8990, 9005, size=(2, 20)), rng.integers(9000, size=(2, 20)), old[::-1, :3], old[:, 3:6]]
    )
    weights = rng.random(20_046)
    graph = Graph.from_edges(*old, weights[:20_000], 9000, directed)
    order = graph.incoming().pattern.csr[2]
    assert (order.diff() < 0).any()
    found = graph.with_edges(*new, weights[20_000:], 9005)
    expected = Graph.from_edges(*np.hstack([old, new]), weights, 9005, directed)
    assert found.incoming().pattern.csr[2].tolist() == [*order.tolist(), *range(9000, 9005)]
    assert_close(found.edges(), expected.edges())
    x = torch.randn(9005, 2, dtype=torch.float64)
    assert_close(found.mean_operator().T @ x, expected.mean_operator().T @ x)


def test_weights_may_be_left_out_on_either_side():
    path = Graph.from_adjacency([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    assert path.with_edges([0, 2], [1, 3]).degrees.tolist() == [1, 2, 2, 1]
    assert Graph.from_edges([0, 1], [1, 2], [1.0, 5.0]).with_edges([0, 2], [1, 3]).degrees.tolist() == [2, 7, 6, 1]
    assert Graph.from_edges([0, 1], [1, 2]).with_edges([0, 2], [1, 3], [2.0, 4.0]).degrees.tolist() == [3, 4, 5, 4]


def test_a_new_weight_adds_to_one_that_was_set_and_not_to_those_first_listed():
    twice = Graph.from_edges([0, 0], [1, 1], [1.0, 2.0]).with_weights([10.0])
    assert twice.with_edges([0], [1], [0.5]).degrees.tolist() == [10.5, 10.5]


def test_the_callers_weights_are_copied_and_get_their_gradients():
    old = torch.tensor([1.0, 2.0, 4.0], dtype=torch.float64)
    graph = Graph.from_edges([0, 0, 1], [1, 1, 2], old)
    old.zero_()
    new = torch.tensor([8.0, 16.0], requires_grad=True)
    degrees = graph.with_edges([0, 3], [1, 2], new).degrees
    assert degrees.tolist() == [11, 15, 20, 16]
    (degrees @ torch.tensor([1.0, 2.0, 4.0, 8.0]).double()).backward()
    assert new.grad.tolist() == [3, 12]


def test_a_mapped_graph_grows_in_memory():
    pattern = mapped_pattern(np.array([0, 1, 3, 4]), np.array([1, 0, 2, 1], np.int32), (3, 3), symmetric=True)
    found = mapped_graph(pattern, None).with_edges([1, 3], [0, 0])
    assert found.to_scipy().toarray().tolist() == [[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 0, 0], [1, 0, 0, 0]]


PATH = Graph.from_edges([0, 1], [1, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PATH.with_edges([0], [1], num_nodes=2), "counts the 3 nodes of the graph too"),
        (lambda: PATH.with_edges([], [], num_nodes=1), "counts the 3 nodes of the graph too"),
        (lambda: PATH.with_edges([0], [3], num_nodes=1), "counts the 3 nodes of the graph too"),
        (lambda: PATH.with_edges([0], [4], num_nodes=4), "outside the node ids 0 to 3"),
        (lambda: PATH.with_edges([0], [-1]), "outside the node ids 0 to 2"),
        (lambda: PATH.with_edges([0], [3], [-1.0]), r"Edge 0 \(0 → 3\) has weight -1"),
        (lambda: PATH.with_edges(["ann"], ["bob"]), "node numbers"),
        (lambda: Block.around(PATH, [0])[0].with_edges([0], [1]), "whole graph"),
    ],
)
def test_bad_edges_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
