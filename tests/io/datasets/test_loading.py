import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from lapwave.errors import InputError
from lapwave.io.datasets import load_dataset

# Every layout below describes the path 0-1-2-3 with these features and labels.
EDGES = np.array([[0, 1], [2, 1], [2, 3]])
ADJACENCY = scipy.sparse.csr_matrix((np.ones(3), EDGES.T), shape=(4, 4))
FEATURES = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 1], [1, 1, 0]])
LABELS = np.array([0, 1, 2, 1])
MASKS = {"train": [1, 0, 0, 0], "val": [0, 1, 0, 0], "test": [0, 0, 1, 1]}


def planetoid(folder):
    features, one_hot, test = scipy.sparse.csr_matrix(FEATURES), np.eye(3)[LABELS], [3, 2]
    parts = {"allx": features[:2], "ally": one_hot[:2], "tx": features[test], "ty": one_hot[test]}
    for name, part in (parts | {"y": one_hot[:1], "graph": {0: [1, 1], 2: [1, 3]}}).items():
        (folder / f"ind.toy.{name}").write_bytes(pickle.dumps(part, protocol=4))
    (folder / "ind.toy.test.index").write_text("3\n2\n")


def edge_list(folder, **changes):
    masks = {f"{part}_masks": np.array([mask, mask[::-1]], np.uint8) for part, mask in MASKS.items()}
    arrays = {"edges": EDGES, "node_features": FEATURES, "node_labels": LABELS}
    np.savez(folder / "toy.npz", **arrays | masks | changes)


def csr_arrays(folder):
    matrices = {"adj": ADJACENCY, "attr": scipy.sparse.csr_matrix(FEATURES)}
    parts = ("data", "indices", "indptr", "shape")
    arrays = {f"{name}_{part}": getattr(matrix, part) for name, matrix in matrices.items() for part in parts}
    np.savez(folder / "toy.npz", labels=LABELS.astype(np.int8), **arrays)


def pickled_matrices(folder):
    np.savez(
        folder / "toy.npz",
        adj_matrix=ADJACENCY,
        node_attr=scipy.sparse.csr_matrix(FEATURES),
        node_label=LABELS,
    )


def geom_gcn(folder, header="feature", cells=("1,0,0", "0,1,1", "0,0,1", "1,1,0")):
    np.savetxt(folder / "out1_graph_edges.txt", EDGES, "%d", "\t", header="node_id\tnode_id", comments="")
    rows = "".join(f"{node}\t{cells[node]}\t{LABELS[node]}\n" for node in (2, 0, 3, 1))
    (folder / "out1_node_feature_label.txt").write_text(f"node_id\t{header}\tlabel\n{rows}")
    masks = {f"{part}_mask": np.array(mask, np.uint8) for part, mask in MASKS.items()}
    np.savez(folder / "toy_split_0.6_0.2_0.npz", **masks)


def geom_gcn_index_lists(folder):
    geom_gcn(folder, "feature(feature_amount:2)", ("0", "2,1,2", "2", "0,1"))


def matlab(folder):
    scipy.io.savemat(folder / "toy.mat", {"network": ADJACENCY, "Attributes": FEATURES, "Label": LABELS.astype(float)})


def linqs(folder):
    rows = (f"p{node}\t{' '.join(map(str, FEATURES[node]))}\t{'abc'[LABELS[node]]}\n" for node in range(4))
    (folder / "toy.content").write_text("".join(rows))
    (folder / "toy.cites").write_text("p0\tp1\np2\tp1\np2\tp3\np3\tunknown\n")


LAYOUTS = [linqs, matlab, planetoid, edge_list, csr_arrays, pickled_matrices, geom_gcn, geom_gcn_index_lists]


@pytest.mark.parametrize("write", LAYOUTS)
def test_every_layout_gives_the_same_data(tmp_path, write):
    write(tmp_path)
    dataset = load_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.graph.to_scipy().toarray(), (ADJACENCY + ADJACENCY.T).toarray())
    features = scipy.sparse.csr_array(dataset.features).toarray()
    np.testing.assert_array_equal(features, FEATURES.astype(np.float32), strict=True)
    np.testing.assert_array_equal(dataset.labels, LABELS, strict=True)
    assert dataset.unused == (["1 citation of unknown papers"] if write is linqs else [])
    if write in (csr_arrays, pickled_matrices, matlab, linqs):
        assert dataset.split is None
    else:
        split = [dataset.split.train, dataset.split.validation, dataset.split.test]
        np.testing.assert_array_equal(split, np.array(list(MASKS.values()), bool), strict=True)


@pytest.mark.parametrize("write", LAYOUTS[1:])
def test_a_truncated_file_gets_one_clear_error(tmp_path, write):
    write(tmp_path)
    largest = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    with pytest.raises(InputError, match="Cannot read the data set"):
        load_dataset(tmp_path)


def test_choosing_a_split(tmp_path):
    edge_list(tmp_path)
    assert load_dataset(tmp_path / "toy.npz", split=1).split.train.tolist() == [False, False, False, True]
    with pytest.raises(InputError, match="no split 2; choose one from 0 to 1"):
        load_dataset(tmp_path, split=2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"node_features": FEATURES[:3]}, "4 nodes but its features 3 rows"),
        ({"node_labels": LABELS / 2}, "labels should be one integer a node"),
    ],
)
def test_inconsistent_arrays(tmp_path, changes, message):
    edge_list(tmp_path, **changes)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path)


def test_a_missing_part_is_named(tmp_path):
    planetoid(tmp_path)
    (tmp_path / "ind.toy.allx").unlink()
    with pytest.raises(InputError, match=r"ind\.toy\.allx"):
        load_dataset(tmp_path)


def test_a_folder_must_hold_one_data_set(tmp_path):
    with pytest.raises(InputError, match="known layout"):
        load_dataset(tmp_path)
    np.savez(tmp_path / "a.npz", weights=[1])
    with pytest.raises(InputError, match=r"but holds \['weights'\]"):
        load_dataset(tmp_path)
    edge_list(tmp_path)
    with pytest.raises(InputError, match=r"Give the path of one: a\.npz, toy\.npz"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("path", "nodes", "edges", "features", "classes", "unlabelled", "split"),
    [
        ("planetoid_cora", 2708, 5278, 1433, 7, 0, [140, 500, 1000]),
        ("planetoid_citeseer", 3327, 4552, 3703, 6, 15, [120, 500, 1000]),
        ("gnn_benchmark/citeseer.npz", 3312, 4536, 3703, 6, 0, None),
        ("linqs_cora", 2708, 5278, 1433, 7, 0, None),
        ("cora_ml", 2995, 8158, 2879, 7, 0, None),
        ("graphdata_npz/dblp.npz", 17716, 52867, 1639, 4, 0, None),
        ("heterophilous/chameleon_filtered.npz", 890, 8854, 2325, 5, 0, [409, 287, 194]),
        ("geom_gcn/texas", 183, 279, 1703, 5, 0, [87, 59, 37]),
        ("geom_gcn/film", 7600, 26659, 932, 5, 0, [3648, 2432, 1520]),
    ],
)
def test_published_files(data_dir, path, nodes, edges, features, classes, unlabelled, split):
    dataset = load_dataset(data_dir / path)
    assert dataset.features.shape == (nodes, features)
    assert scipy.sparse.triu(dataset.graph.to_scipy(), 1).nnz == edges
    assert (dataset.num_classes, (dataset.labels < 0).sum()) == (classes, unlabelled)
    parts = dataset.split and [dataset.split.train, dataset.split.validation, dataset.split.test]
    assert (parts and [mask.sum() for mask in parts]) == split


def test_several_labels_a_node(data_dir):
    dataset = load_dataset("blogcatalog")
    assert (dataset.graph.num_edges, dataset.labels.shape, dataset.num_classes) == (333983, (10312, 39), 39)
    assert dataset.features is None and set(dataset.labels.flat) == {0, 1}


def test_tables_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("LAPWAVE_DATA", str(tmp_path))
    folder = tmp_path / "musae_twitch_engb"
    folder.mkdir()
    (folder / "ENGB_edges.csv").write_text("from,to\n0,1\n2,1\n")
    (folder / "ENGB_target.csv").write_text("id,mature,new_id\n71,True,2\n15,False,0\n38,False,1\n")
    (folder / "ENGB.json").write_text('{"1": [1], "0": [0], "2": [0, 1]}')
    dataset = load_dataset("twitch-engb")
    assert dataset.graph.to_scipy().toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert dataset.features.toarray().tolist() == [[1, 0], [0, 1], [1, 1]]
    assert dataset.labels.tolist() == [0, 0, 1]
