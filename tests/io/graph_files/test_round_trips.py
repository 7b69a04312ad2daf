"""Random graphs, written by other libraries, come back with the same nodes, edges and weights."""

import json

import igraph
import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from lapwave.data.dataset import EDGE
from lapwave.data.rules import Rules
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.source import Files, Source

pytestmark = pytest.mark.usefixtures("command_words")

NAMES = [
    "a b",
    'say "hi"',
    'a "b" c',
    "it's",
    "x,y",
    "张三",
    "é\\",
    "NA",
    "007",
    "7",
    "<&>",
    "&amp;",
    "#1",
    "[",
    "*",
    "%",
]
WEIGHTS = [2e-05, 1e20, 0, 3, 12, 0.1, 1.234, 1]


def with_networkx(write):
    def written(path, names, edges, directed):
        graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
        graph.add_nodes_from(names)
        graph.add_weighted_edges_from((names[i], names[j], weight) for i, j, weight in edges)
        write(graph, path)

    return written


def as_json(convert, **options):
    return with_networkx(lambda graph, path: path.write_text(json.dumps(convert(graph, **options))))


def with_igraph(path, names, edges, directed):
    graph = igraph.Graph(len(names), [edge[:2] for edge in edges], directed)
    graph.vs["name"] = names
    graph.es["weight"] = [edge[2] for edge in edges]
    graph.write(str(path))


TEXTS = {
    "networkx.graphml": with_networkx(nx.write_graphml),
    "networkx.gexf": with_networkx(nx.write_gexf),
    "networkx.gml": with_networkx(nx.write_gml),
    "networkx.net": with_networkx(nx.write_pajek),
    "links.json": as_json(nx.node_link_data, edges="links"),
    "edges.json": as_json(nx.node_link_data, edges="edges"),
    "adjacency.json": as_json(nx.adjacency_data),
    "cytoscape.json": as_json(nx.cytoscape_data),
    "igraph.graphml": with_igraph,
    "igraph.gml": with_igraph,
    "igraph.net": with_igraph,
}
MATRICES = {
    "coo.mtx": scipy.io.mmwrite,
    "dense.mtx": lambda path, matrix: scipy.io.mmwrite(path, matrix.toarray()),
    "coo.npz": sp.save_npz,
    "csc.npz": lambda path, matrix: sp.save_npz(path, matrix.tocsc()),
    "dense.npz": lambda path, matrix: np.savez(path, matrix.toarray()),
    "sparse.mat": lambda path, matrix: scipy.io.savemat(path, {"A": matrix}),
    "dense.mat": lambda path, matrix: scipy.io.savemat(path, {"A": matrix.toarray()}),
}


def random_edges(seed):
    """With a loop, parallel edges in both directions, and two isolated nodes."""
    rng = np.random.default_rng(seed)
    pairs = [*rng.integers(len(NAMES) - 2, size=(30, 2)).tolist(), [3, 3], [0, 1], [0, 1], [1, 0]]
    return [(i, j, WEIGHTS[rng.integers(len(WEIGHTS))]) for i, j in pairs]


def dense(edges, directed):
    matrix = np.zeros((len(NAMES), len(NAMES)))
    for i, j, weight in edges:
        matrix[i, j] += weight
    return matrix if directed else matrix + matrix.T - np.diag(matrix.diagonal())


def adjacency(tables):
    return tables.graph.to_scipy().toarray()[np.ix_(tables.rows.numbers, tables.rows.numbers)]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", TEXTS)
def test_text_formats(tmp_path, name, directed):
    for seed in range(2):
        names = np.random.default_rng(seed).permutation(NAMES).tolist()
        if name.endswith(".net"):
            names[names.index("&amp;")] = "&"  # Neither library escapes an ampersand in this format.
        edges = random_edges(seed)
        TEXTS[name](tmp_path / name, names, edges, directed)
        tables = read_graph_tables(Source(Files(tmp_path / name), Rules(directed=directed)))
        assert tables.rows.ids.to_list() == names
        ends = list if directed else sorted
        read = zip(
            np.argsort(tables.rows.numbers)[tables.relations[EDGE].ends.T].tolist(),
            tables.relations[EDGE].weights,
            strict=True,
        )
        assert sorted((*ends(pair), w) for pair, w in read) == sorted((*ends(pair), w) for *pair, w in edges)
        # An undirected file is the same graph with --directed.
        for found in tables, read_graph_tables(Source(Files(tmp_path / name), Rules(directed=True))):
            np.testing.assert_allclose(adjacency(found), dense(edges, directed), rtol=1e-6)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", MATRICES)
def test_matrices(tmp_path, name, directed):
    edges = random_edges(2)
    entries = edges if directed else [*edges, *((j, i, weight) for i, j, weight in edges if i != j)]
    rows, columns, weights = zip(*entries, strict=True)
    MATRICES[name](tmp_path / name, sp.coo_array((np.array(weights, float), (rows, columns)), (len(NAMES),) * 2))
    for rules in Rules(directed=directed), Rules(directed=True):
        tables = read_graph_tables(Source(Files(tmp_path / name), rules))
        np.testing.assert_allclose(adjacency(tables), dense(edges, directed), rtol=1e-6)
