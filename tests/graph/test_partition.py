import numpy as np
import pytest

import lapwave as lw
from lapwave.graph.partition import partition


def parts_of(graph, count):
    return partition(*graph.incoming().pattern.csr[:2], count)


@pytest.mark.parametrize("count", [2, 4])
def test_shuffled_communities_stay_whole_in_parts_of_equal_size(count):
    planted = lw.graph.block_model([100] * 4, 0.004 + 0.1 * np.eye(4))
    numbers = np.random.default_rng(0).permutation(400)
    source, target = (numbers[ends] for ends in planted.edges()[:2])
    graph = lw.Graph.from_edges(source, target, num_nodes=400)
    owners = parts_of(graph, count)
    ideal = numbers.argsort() * count // 400
    assert np.mean(owners[source] != owners[target]) < 1.2 * np.mean(ideal[source] != ideal[target])
    sizes = np.bincount(owners, graph.degrees + graph.degrees.mean())
    assert sizes.max() < 1.05 * sizes.mean()


@pytest.mark.parametrize("hub", [0, 4, 8])
@pytest.mark.parametrize("count", [8, 9])
def test_no_part_is_empty(hub, count):
    star = lw.Graph.from_edges([hub] * 9, range(9))
    assert set(parts_of(star, count)) == set(range(count))
    assert set(parts_of(lw.Graph.from_edges([], [], num_nodes=9), count)) == set(range(count))
