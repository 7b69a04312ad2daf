"""Another library's graph keeps that library's meaning."""

import io
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from lapwave import Graph, InputError

A = np.array([[0, 1, 2], [0, 0, 3], [4, 0, 0]])
NAMES = ["ada", "ben", "cy"]


def dense(graph):
    return graph.adjacency().to_dense().tolist()


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(A, NAMES, NAMES)[["cy", "ada", "ben"]],
        pd.DataFrame(A)[[2, 0, 1]],
        pd.read_csv(io.StringIO(pd.DataFrame(A, [7, 3, 5], [7, 3, 5])[[3, 5, 7]].to_csv()), index_col=0),
        pd.read_csv(io.StringIO(pd.DataFrame(A, NAMES).to_csv(header=False)), header=None, index_col=0),
        pd.DataFrame(A, columns=NAMES),
        pd.DataFrame(A, index=NAMES),
    ],
)
def test_a_frames_columns_are_matched_to_its_rows(frame):
    assert dense(Graph.from_adjacency(frame, directed=True)) == A.tolist()


def test_respelt_labels_of_a_symmetric_frame_go_by_position():
    assert dense(Graph.from_adjacency(pd.DataFrame(A + A.T, [7, 3, 5], ["X7", "X3", "X5"]))) == (A + A.T).tolist()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.crosstab(pd.Series([0, 1, 2]), pd.Series([1, 2, 3])), "'0' labels only a row or only a column"),
        (pd.DataFrame(A, NAMES, ["tea", "jam", "rum"]), "'ada' labels only"),
        (pd.DataFrame(A, list("aab"), list("abb")), "a label is repeated"),
    ],
)
def test_rows_and_columns_of_other_nodes_are_refused(frame, message):
    with pytest.raises(InputError, match=message):
        Graph.from_adjacency(frame)


@pytest.mark.parametrize("kind", [nx.MultiGraph, nx.MultiDiGraph])
def test_parallel_edges_count_as_in_networkx(kind):
    theirs = kind([(0, 1), (0, 1), (1, 0), (2, 2), (2, 2), (1, 2)])
    assert dense(Graph.from_networkx(theirs)) == nx.to_numpy_array(theirs).tolist()


@pytest.mark.parametrize(
    ("ends", "weight", "options", "expected", "directed"),
    [
        ([[0], [1]], None, {}, [[0, 1], [0, 0]], True),
        ([[0, 1], [1, 0]], None, {}, [[0, 1], [1, 0]], False),
        ([[0, 0, 1], [1, 1, 0]], None, {}, [[0, 2], [1, 0]], True),
        ([[0, 1], [1, 0]], [2, 3], {}, [[0, 2], [3, 0]], True),
        ([[0, 1], [1, 0]], [1 - 1e-7, 1], {}, [[0, 1], [1, 0]], False),
        ([[0, 0], [1, 1]], None, {"directed": False, "repeats": None}, [[0, 1], [1, 0]], False),
        ([[0], [1]], None, {"symmetrize": "mean"}, [[0, 0.5], [0.5, 0]], False),
    ],
)
def test_pygs_edges_run_as_they_are_listed(ends, weight, options, expected, directed):
    graph = Graph.from_pyg(SimpleNamespace(edge_index=torch.tensor(ends), edge_weight=weight, num_nodes=2), **options)
    assert (dense(graph), graph.directed) == (expected, directed)
