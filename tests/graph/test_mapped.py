import numpy as np
import pytest
import torch

from lapwave import Graph
from lapwave.data.times import forward_in_time
from lapwave.graph.mapped import mapped_graph, mapped_pattern


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_mapped_graph_is_the_same_graph_and_copies_nothing(directed, weighted):
    rng = np.random.default_rng(0)
    graph = Graph.from_edges(*rng.integers(9, size=(2, 30)), rng.random(30) if weighted else None, 10, directed)
    own = graph.incoming()
    offsets, columns, weights = arrays = [part.numpy().copy() for part in (*own.pattern.csr[:2], own.values)]
    for array in arrays:
        array.flags.writeable = False
    pattern = mapped_pattern(offsets, columns, own.shape, own.pattern.num_loops, not directed)
    mapped = mapped_graph(pattern, weights if weighted else None)

    assert repr(mapped) == repr(graph) and torch.equal(mapped.degrees, graph.degrees)
    assert pattern.columns.data_ptr() == columns.ctypes.data and not pattern._derived
    values = mapped.incoming().values
    assert values.data_ptr() == weights.ctypes.data if weighted else values.stride() == (0,)
    assert torch.equal(mapped.mean_operator().T.to_dense(), graph.mean_operator().T.to_dense())
    doubled = mapped.with_weights(2 * mapped.edges()[2])
    assert torch.equal(doubled.adjacency().to_dense(), 2 * graph.adjacency().to_dense())


@pytest.mark.parametrize("weighted", [False, True])
def test_a_mapped_graph_is_turned_forward_in_time_a_few_edges_at_once(weighted, monkeypatch):
    monkeypatch.setattr("lapwave.graph.mapped.ENTRIES_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    own = Graph.from_edges(*rng.integers(9, size=(2, 30)), rng.random(30) if weighted else None, 10).incoming()
    pattern = mapped_pattern(*(part.numpy() for part in own.pattern.csr[:2]), own.shape, own.pattern.num_loops, True)
    mapped = mapped_graph(pattern, own.values.numpy() if weighted else None)
    times = rng.integers(4, size=10)
    forward = forward_in_time(mapped, times)
    expected = own.to_dense() * torch.from_numpy(times[:, None] >= times)
    assert forward.is_mapped and forward.directed and torch.equal(forward.incoming().to_dense(), expected)
    torch.testing.assert_close(forward.degrees, expected.sum(1))
    assert forward_in_time(forward, times) is forward and forward_in_time(mapped, np.zeros(10)) is mapped
