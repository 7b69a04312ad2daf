import networkx as nx
import numpy as np
import pytest

from lapwave import Graph, InputError
from lapwave.signal import assortativity, homophily


@pytest.mark.parametrize("directed", [False, True])
def test_both_measures_match_networkx_on_the_labelled_nodes(directed):
    rng = np.random.default_rng(0)
    source, target = rng.integers(30, size=(2, 200))
    graph = Graph.from_edges(source, target, rng.random(200), 30, directed)
    classes, values = rng.integers(-1, 3, 30), 1e9 + rng.integers(50, size=30)
    plain = nx.Graph((a, b) for a, b in zip(source, target, strict=True) if a != b and min(classes[[a, b]]) >= 0)
    nx.set_node_attributes(plain, dict(enumerate(classes)), "class")
    nx.set_node_attributes(plain, dict(enumerate(values - 1e9)), "value")
    found = homophily(graph, classes)
    assert found.edge == pytest.approx(np.mean([classes[a] == classes[b] for a, b in plain.edges]))
    assert found.adjusted == pytest.approx(nx.attribute_assortativity_coefficient(plain, "class"))
    columns = np.where(classes < 0, np.nan, [values, np.full(30, 0.1)]).T
    expected = [nx.numeric_assortativity_coefficient(plain, "value"), np.nan]
    np.testing.assert_allclose(assortativity(graph, columns), expected)


def test_too_few_edges_leave_them_undefined_and_wrong_shapes_are_named():
    graph = Graph.from_edges([0], [1])
    assert np.isnan([homophily(graph, [0, -1]).edge, homophily(graph, [1, 1]).adjusted]).all()
    assert np.isnan(assortativity(graph, [1, np.nan]))
    with pytest.raises(InputError, match="must be 2 whole numbers"):
        homophily(graph, ["a", "b"])
    with pytest.raises(InputError, match="a row for each of the 2 nodes"):
        assortativity(graph, [1.0])
