import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lapwave import InputError, open_store
from lapwave.io.rules import Files, Rules
from lapwave.io.store import import_tables, importing
from lapwave.storage import stores as folder

CSV = Files(Path("edges.csv"), Path("nodes.csv"))
STORE = Path("store")


@pytest.fixture
def data(tables):
    import_tables(CSV, Rules(), STORE, target=["team"], split="part")
    return next(STORE.glob("data-*"))


def test_every_damaged_file_is_named(data):
    for path in [*data.iterdir(), STORE / "store.json"]:
        whole = path.read_bytes()
        middle = whole.index(b'"nodes": 120') + 10 if path.suffix == ".json" else len(whole) // 2
        for content in whole[:-5], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]:
            path.write_bytes(content)
            with pytest.raises(InputError, match=f"{path.name} is truncated or damaged"):
                open_store(STORE)
        path.write_bytes(whole)
    (data / "features.npy").unlink()
    with pytest.raises(InputError, match=r"features\.npy cannot be read"):
        open_store(STORE)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("edge-columns", lambda a: np.where(a == 5, 120, a), "outside 0 to 119"),
        ("edge-columns", lambda a: np.where(a == 5, -1, a), "outside 0 to 119"),
        ("edge-columns", lambda a: a.astype(np.int64), "vector of int32"),
        ("edge-offsets", lambda a: a[[0, 2, 1, *range(3, 121)]], "do not rise"),
        ("edge-offsets", lambda a: a * 2, "do not rise"),
        ("edge-weights", lambda a: a[1:], "edge-weights.npy is float64 of shape"),
        ("features", lambda a: a[1:], "features.npy is float32 of shape"),
        ("features", lambda a: a.astype(object), "Python objects"),
    ],
)
def test_right_checksums_do_not_vouch_for_the_arrays(data, name, change, message):
    contents = json.loads((STORE / "store.json").read_text())["store"]
    np.save(data / f"{name}.npy", change(np.load(data / f"{name}.npy")))
    folder.publish(data, {key: value for key, value in contents.items() if key != "files"})
    with pytest.raises(InputError, match=f"is damaged .*{message}"):
        open_store(STORE)


def test_what_is_no_store_or_a_newer_one(data):
    manifest = STORE / "store.json"
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match=r"format 2, .* Upgrade"):
        open_store(STORE)
    with pytest.raises(InputError, match=r"it has no store\.json"):
        open_store(".")


def test_nothing_is_replaced_unasked(data):
    with pytest.raises(InputError, match="already holds a store"):
        import_tables(CSV, Rules(), STORE)
    with pytest.raises(InputError, match="is a file"):
        import_tables(CSV, Rules(), CSV.edges, overwrite=True)
    Path("store.json").write_text("{}")
    with pytest.raises(InputError, match="not part of a store"):
        import_tables(CSV, Rules(), Path(), overwrite=True)


def test_a_full_disk_leaves_the_earlier_store(data, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(importing, "write_features", fail)
    with pytest.raises(InputError, match="Cannot write in store: No space left"):
        import_tables(CSV, Rules(directed=True), STORE, overwrite=True)
    assert not open_store(STORE).graph.directed
    assert set(STORE.iterdir()) == {data, STORE / "store.json"}


def test_a_kill_leaves_the_earlier_store_or_none(data):
    """The folder is copied at each stage, as a kill would leave it."""
    copies = []

    def copy(stage):
        copies.append(shutil.copytree(STORE, Path(f"killed-{len(copies)}")))

    opened = open_store(STORE)
    (STORE / "notes.txt").write_text("mine")
    import_tables(CSV, Rules(directed=True), STORE, overwrite=True, report=copy)
    assert open_store(STORE).graph.directed and not data.exists() and (STORE / "notes.txt").exists()
    assert all(open_store(killed).graph.num_edges == opened.graph.num_edges for killed in copies)
    assert np.isfinite(opened.features.values).all()

    (copies[-1] / "store.json").unlink()
    with pytest.raises(InputError, match="its import did not finish"):
        open_store(copies[-1])
    import_tables(CSV, Rules(), copies[-1])
    assert len(list(copies[-1].glob("data-*"))) == 1
