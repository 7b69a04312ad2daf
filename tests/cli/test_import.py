import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lapwave import open_store

STORED = Path(__file__).parent / "stored_stores" / "v1"
TABLES = ["--edges", "edges.csv", "--nodes", "nodes.csv"]
FIT = ["--device", "cpu", "--model", "gcn", "--epochs", "5", "--hidden", "16", "--no-baselines"]


@pytest.fixture
def lapwave(lapwave, tmp_path):
    """Beside copies of the stored tables."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    return lapwave


def assert_same_predictions(*files):
    for found in map(pl.read_csv, files[1:]):
        assert_frame_equal(pl.read_csv(files[0]).select(found.columns), found, abs_tol=1e-5)


def test_a_store_and_its_tables_give_the_same_run(lapwave):
    assert "Saved the store in store" in lapwave("import", *TABLES, "--target", "team", "--out", "store")
    stored = json.loads(lapwave("train", "--dataset", "store", "--target", "Team", "--out", "a", "--json", *FIT))
    direct = json.loads(lapwave("train", *TABLES, "--target", "team", "--out", "b", "--json", *FIT))
    assert sorted(stored["notes"]) == sorted(direct["notes"]) and stored["test"] == direct["test"]
    lapwave("predict", "a", *TABLES, "--out", "a.csv")
    lapwave("predict", "b", "--dataset", "store", "--out", "b.csv")
    assert_same_predictions("a/predictions.csv", "b/predictions.csv", "a.csv", "b.csv")
    assert "views" in lapwave("explain", "a", "u3")

    # A later graph has other medians, so its store must be made for the run.
    with Path("nodes.csv").open("a") as nodes:
        nodes.write("new,900000,Paris,\nnewer,800000,Oslo,\n")
    lapwave("import", *TABLES, "--out", "later")
    assert "again with --run RUN" in lapwave("predict", "a", "--dataset", "later", "--out", "c.csv", status=1)
    assert "has not learnt 'paris'" in lapwave("import", *TABLES, "--run", "a", "--out", "later", "--overwrite")
    lapwave("predict", "a", "--dataset", "later", "--out", "c.csv")
    lapwave("predict", "a", *TABLES, "--out", "d.csv")
    assert_same_predictions("c.csv", "d.csv")

    lapwave("import", *TABLES, "--ignore", "weight", "--out", "plain")
    assert "other edge weights" in lapwave("predict", "a", "--dataset", "plain", "--out", "e.csv", status=1)


def test_messages(lapwave):
    train = "train", "--out", "run", "--dataset"
    assert "imported with --target 'team'" in lapwave(*train, "dense", "--target", "city", status=1)
    assert "imported without --split" in lapwave(*train, "dense", "--split", "part", status=1)
    assert "Leave out the options for tables" in lapwave(*train, "dense", "--directed", status=1)
    assert "has no labels" in lapwave(*train, "sparse", status=1)
    assert "--edges and --nodes" in lapwave("import", "--edges", "edges.csv", "--out", "store", status=1)
    assert "no column 'colour'" in lapwave("import", *TABLES, "--target", "colour", "--out", "store", status=1)


@pytest.mark.parametrize("name", ["dense", "sparse"])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_stores_of_every_format_keep_opening(version, name):
    """Never make these stores again: they stand for those that users have. All are of the same tables."""
    store, expected = open_store(STORED.parent / version / name), np.load(STORED / f"{name}.npz")
    np.testing.assert_array_equal(store.graph.to_scipy().toarray(), expected["adjacency"])
    np.testing.assert_array_equal(store.features.scaled_graph.to_scipy().toarray(), expected["scaled"])
    values = store.features.values
    np.testing.assert_array_equal(values if name == "dense" else values.to_dense(), expected["features"])
    assert store.graph.directed == (name == "sparse")
    nodes = pl.read_csv(STORED / "nodes.csv")
    assert store.dataset.rows.ids.equals(nodes["user"]) and store.ids.to_list() == [f"u{node}" for node in range(30)]
    if name == "dense":
        assert store.labels[store.dataset.rows.numbers].tolist() == nodes["team"].to_list()


def test_a_store_in_parts_needs_its_processes_and_is_replaced_whole(lapwave):
    import_ = "import", *TABLES, "--target", "team", "--out", "store", "--overwrite"
    assert "has 3 parts, one for each process" in lapwave(*import_, "--parts", 3)
    assert len(list(Path("store").glob("data-*"))) == 3
    assert "torchrun --nproc-per-node 3" in lapwave("train", "--dataset", "store", "--out", "run", status=1)
    assert "30 nodes cannot make 31 parts" in lapwave(*import_, "--parts", 31, status=1)
    assert "1 to 256 parts" in lapwave(*import_, "--parts", 0, status=1)
    lapwave(*import_)
    assert len(list(Path("store").glob("data-*"))) == 1 and open_store("store").graph.num_nodes == 30


def test_sparse_features_too_many_for_scipy_are_read_by_rows(monkeypatch):
    monkeypatch.setattr("lapwave.io.store.opening.LIMIT", 0)
    matrix = open_store(STORED / "sparse").features.matrix
    assert not hasattr(matrix, "indptr")
    np.testing.assert_array_equal(matrix[[7, 2]].toarray(), np.load(STORED / "sparse.npz")["features"][[7, 2]])
