import gzip
import shutil

import numpy as np
import pytest

from lapwave.errors import InputError
from lapwave.io.datasets import holds_graphs, load_dataset, load_graphs

SPLIT = {"split/time/train": "2\n", "split/time/valid": "0\n", "split/time/test": "1\n"}
NODES = SPLIT | {
    "raw/num-node-list": "4\n",
    "raw/num-edge-list": "2\n",
    "raw/edge": "1,0\n1,2\n",
    "raw/node-feat": "0.5,1\n1.5,2\n2.5,3\n3.5,4\n",
    "raw/node-label": "0\n1\n2\nnan\n",
    "raw/node_year": "2001\n2002\n2003\n2004\n",
}
# A path of two nodes, a lone node, and a path of three.
GRAPHS = SPLIT | {
    "raw/num-node-list": "2\n1\n3\n",
    "raw/num-edge-list": "1\n0\n2\n",
    "raw/edge": "0,1\n0,2\n2,1\n",
    "raw/edge-feat": "0\n0\n1\n",
    "raw/node-feat": "5\n5\n7\n5\n6\n16\n",
    "raw/graph-label": "1\n0\n1\n",
}


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            path = tmp_path / "set" / f"{name}.csv.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(text.encode()))
        return tmp_path / "set"

    return write


def pairs(graph):
    return np.argwhere(np.triu(graph.to_scipy().toarray())).tolist()


def test_a_set_of_nodes(write, tmp_path):
    folder = write(NODES)
    for source in folder, folder / "raw", shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set"):
        data = load_dataset(source)
        assert not holds_graphs(source)
        assert (pairs(data.graph), data.labels.tolist(), data.unused) == (
            [[0, 1], [1, 2]],
            [0, 1, 2, -1],
            ["node_year"],
        )
        assert data.features.tolist() == [[0.5, 1], [1.5, 2], [2.5, 3], [3.5, 4]]
        assert [np.flatnonzero(mask).tolist() for mask in data.split] == [[2], [0], [1]]


def test_a_set_of_graphs(write):
    data = load_graphs(folder := write(GRAPHS))
    assert holds_graphs(folder)
    assert (data.graphs.sizes.tolist(), pairs(data.graphs)) == ([2, 1, 3], [[0, 1], [3, 5], [4, 5]])
    assert data.features.to_series().to_list() == ["5", "5", "7", "5", "6", "16"]
    assert (data.labels.tolist(), data.unused) == ([1, 0, 1], [])
    assert data.edge_features["feature 1"].to_list() == ["0", "0", "1"]
    assert [np.flatnonzero(mask).tolist() for mask in data.split] == [[2], [0], [1]]
    with pytest.raises(InputError, match="holds many graphs"):
        load_dataset(folder)


def test_huge_features_are_numbers_and_no_codes(write):
    data = load_graphs(write(GRAPHS | {"raw/node-feat": "1e30\n" * 6}))
    assert data.features.to_series().to_list() == [1e30] * 6


@pytest.mark.parametrize(
    ("text", "kind", "target"),
    [
        ('""\n0.0\n1.0\n', "classes", [None, "0", "1"]),
        ("\n-0.5\n2\n", "quantity", [np.nan, -0.5, 2]),
        (",\n1.0,\n0.0,1.0\n", "labels", [[np.nan, np.nan], [1, np.nan], [0, 1]]),
        (",\n1.5,\n0.0,1.0\n", "quantity", [[np.nan, np.nan], [1.5, np.nan], [0, 1]]),
    ],
)
def test_targets_with_gaps(write, text, kind, target):
    data = load_graphs(write(GRAPHS | {"raw/graph-label": text}))
    assert data.target_type == kind
    np.testing.assert_equal(data.dataset.cases.labels.tolist(), target)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"raw/graph-label": "1\n0\n"}, "has 2 lines, but should have 3"),
        ({"raw/graph-label": "a\nb\nc\n"}, "should hold numbers"),
        ({"raw/edge": "0,2\n0,2\n2,1\n"}, "line 1: its graph has no such node"),
        ({"split/time/test": "3\n"}, r"test\.csv\.gz in .*, line 1"),
        ({"raw/num-node-dict": "paper\n3\n"}, "several kinds of node"),
    ],
)
def test_faults_are_named(write, changes, message):
    with pytest.raises(InputError, match=message):
        load_graphs(write(GRAPHS | changes))


@pytest.mark.parametrize(
    ("name", "kind", "split"), [("molesol", "quantity", [902, 113, 113]), ("molbbbp", "classes", [1631, 204, 204])]
)
def test_published_sets(data_dir, name, kind, split):
    data = load_graphs(data_dir / f"ogbg_{name}")
    assert (data.target_type, [mask.sum() for mask in data.split], data.features.width) == (kind, split, 9)
