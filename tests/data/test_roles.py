import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from lapwave.data.roles import roles


@pytest.mark.parametrize("seed", range(3))
def test_the_measures_are_networkxs_whatever_the_weights_and_loops(seed):
    arrows = nx.gnm_random_graph(60, 300, seed, directed=True)
    arrows.add_node(60)
    links = arrows.to_undirected()
    weights = np.random.default_rng(seed).uniform(0.5, 3, (61, 61))
    found = roles(sp.csr_array((nx.to_numpy_array(arrows) + np.eye(61)) * weights))

    def column(values):
        return np.array([dict(values)[node] for node in range(61)], float)

    a = nx.to_numpy_array(links)
    degrees = column(links.degree)
    counts = [links.degree, arrows.in_degree, arrows.out_degree, nx.triangles(links), nx.core_number(links)]
    own = [np.log1p(each) / 2 for each in (*map(column, counts), a @ degrees)]
    own = np.column_stack([*own, column(nx.clustering(links)), np.log1p(a @ (1 / degrees.clip(1)))])
    mean = a / degrees.clip(1)[:, None]
    np.testing.assert_allclose(found, np.hstack([own, mean @ own, mean @ mean @ own]), atol=1e-5)


def test_a_graph_without_edges_has_only_zeros():
    assert not roles(sp.csr_array((3, 3))).any()
