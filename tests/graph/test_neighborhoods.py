import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import dijkstra

from lapwave import Graph
from lapwave.graph.neighborhoods import Neighborhood


@pytest.mark.parametrize("directed", [False, True])
def test_it_holds_the_nodes_that_reach_the_centres_and_the_degrees_of_the_whole(directed):
    rng = np.random.default_rng(0)
    # So many nodes are stored in another order.
    graph = Graph.from_edges(*rng.integers(9000, size=(2, 30_000)), 1 + rng.random(30_000), 9000, directed)
    incoming = sp.csr_array(graph.to_scipy().T)
    near = np.flatnonzero(dijkstra(incoming, indices=[7, 8000], unweighted=True, min_only=True) <= 2)
    centers = torch.tensor([8000, 7, 8000])
    part, nodes = Neighborhood.around(graph, centers, 2)
    assert nodes.tolist() == near.tolist() and part.directed == directed
    np.testing.assert_array_equal(part.incoming().to_dense(), incoming[near][:, near].toarray())
    np.testing.assert_allclose(part.degrees, incoming[near].sum(axis=1))
    read = incoming[near].nnz
    assert Neighborhood.around(graph, centers, 2, read) and not Neighborhood.around(graph, centers, 2, read - 1)
