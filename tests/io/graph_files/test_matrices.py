import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from lapwave.data.dataset import EDGE
from lapwave.data.rules import Rules
from lapwave.io.datasets import load_dataset
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.source import Files, Source

# The cycle 0 → 1 → 2 → 0, with 1 → 0 too, and two isolated nodes.
EDGES = np.array([[0, 1], [1, 0], [1, 2], [2, 0]])
ADJACENCY = sp.csr_array((np.ones(4), EDGES.T), shape=(5, 5))
FEATURES = np.arange(15.0).reshape(5, 3)
LABELS = np.array([0, 1, 2, 1, 0])
MASKS = {"train": np.array([1, 1, 0, 0, 0]), "val": np.array([0, 0, 1, 0, 0]), "test": np.array([0, 0, 0, 1, 1])}


def csr(prefix, matrix):
    return {prefix + part: getattr(sp.csr_array(matrix), part) for part in ("data", "indices", "indptr", "shape")}


def masks(ending, shaped=np.asarray):
    return {part + ending: shaped(mask) for part, mask in MASKS.items()}


LAYOUTS = {
    "dense-attr.npz": {**csr("adj_", ADJACENCY), "attr_matrix": FEATURES, "labels": LABELS},
    "dotted.npz": {
        **csr("adj_matrix.", ADJACENCY),
        **csr("attr_matrix.", FEATURES),
        **csr("labels_", np.eye(3)[LABELS]),
    },
    "dense.npz": {"adj": ADJACENCY.toarray(), "features": FEATURES, "labels": LABELS, **masks("_mask")},
    "list.npz": {"edges": EDGES, "node_features": FEATURES, "node_labels": LABELS, **masks("_masks", np.atleast_2d)},
    "pyg.npz": {"edge_index": EDGES.T, "x": FEATURES, "y": LABELS, **masks("_mask", lambda mask: np.c_[mask, mask])},
    "wide.mat": {"A": ADJACENCY, "fea": FEATURES.T, "gnd": LABELS},
    "wide-sparse.mat": {"A": ADJACENCY, "X": sp.csc_array(FEATURES.T), "Y": np.eye(3)[LABELS].T, **masks("_mask")},
}


def written(path, arrays):
    if path.suffix == ".mat":
        scipy.io.savemat(path, arrays)
    else:
        np.savez(path, **arrays)
    return path


def dense(block):
    return block.toarray() if sp.issparse(block) else np.asarray(block)


@pytest.mark.parametrize("name", LAYOUTS)
def test_arrays_are_read_as_they_are(tmp_path, name):
    path = written(tmp_path / name, LAYOUTS[name] | {"other": np.ones((2, 7))})
    target = next((key for key in ("node_labels", "y", "Y", "gnd") if key in LAYOUTS[name]), "labels")
    has_split = any("mask" in key for key in LAYOUTS[name])
    tables = read_graph_tables(
        Source(
            Files(path), Rules(directed=True), target=[target] if target else [], split="split" if has_split else None
        )
    )
    assert sorted(tables.relations[EDGE].ends.T.tolist()) == EDGES.tolist()
    assert [dense(block).tolist() for block in tables.features] == [FEATURES.tolist()]
    assert tables.cases.labels.astype(int).tolist() == LABELS.tolist()
    assert "Arrays not used: 'other'." in map(str, tables.notes)

    dataset = load_dataset(path)
    np.testing.assert_array_equal(dataset.graph.to_scipy().toarray(), (ADJACENCY + ADJACENCY.T).toarray() > 0)
    np.testing.assert_array_equal(dense(dataset.features), FEATURES)
    assert (dataset.labels.tolist(), dataset.unused) == (LABELS.tolist(), ["other"])
    if has_split:
        assert tables.cases.split.tolist() == ["train", "train", "validation", "test", "test"]
        np.testing.assert_array_equal(dataset.split, list(MASKS.values()))


@pytest.mark.parametrize(
    ("edges", "arcs"),
    [
        ([[0, 1], [2, 1], [3, 4]], [[0, 1], [2, 1], [3, 4]]),
        ([[0, 1], [1, 0], [2, 2]], [[0, 1], [1, 0], [2, 2]]),
        # The published undirected graphs are one triangle of their matrix.
        ([[0, 1], [1, 2]], [[0, 1], [1, 0], [1, 2], [2, 1]]),
    ],
)
def test_the_direction_of_a_list_of_edges(tmp_path, edges, arcs):
    path = written(tmp_path / "g.npz", LAYOUTS["list.npz"] | {"edges": edges})
    assert sorted(read_graph_tables(Source(Files(path), Rules(directed=True))).relations[EDGE].ends.T.tolist()) == arcs


def test_a_list_of_edges_may_have_weights_and_no_labels(tmp_path):
    path = written(tmp_path / "g.npz", {"edge_index": EDGES.T, "edge_weight": [2e-05, 1e20, 3, 4]})
    assert read_graph_tables(Source(Files(path), Rules(directed=True))).relations[EDGE].weights.tolist() == [
        2e-05,
        1e20,
        3,
        4,
    ]


def test_a_node_with_no_flag_has_no_class(tmp_path):
    path = written(tmp_path / "g.mat", {"A": ADJACENCY, "label": np.eye(3)[LABELS][:, :2]})
    assert read_graph_tables(Source(Files(path), Rules(), target=["label"])).cases.labels.tolist() == [
        "0",
        "1",
        None,
        "1",
        "0",
    ]
    assert load_dataset(path).labels.tolist() == [0, 1, -1, 1, 0]


def test_a_benchmarks_names_join_a_node_table_but_are_no_feature(tmp_path):
    path = written(tmp_path / "g.npz", LAYOUTS["dense-attr.npz"] | {"node_names": ["35", "40", "114", "117", "463"]})
    assert not read_graph_tables(Source(Files(path), Rules(), target=["labels"])).rules.columns
    (tmp_path / "nodes.csv").write_text("paper\n463\n117\n114\n40\n35\n")
    tables = read_graph_tables(Source(Files(path, tmp_path / "nodes.csv"), Rules(), target=["labels"]))
    assert (tables.ids, tables.cases.labels.astype(int).tolist()) == (
        ["35", "40", "114", "117", "463"],
        LABELS.tolist(),
    )
    assert tables.features[0].to_numpy().tolist() == FEATURES.tolist()
