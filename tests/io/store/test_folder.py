import errno
import gc
import json
import os
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest

from lapwave import InputError, open_store
from lapwave.data.rules import Rules
from lapwave.io.source import Files, Source
from lapwave.io.store import import_tables, importing
from lapwave.storage import stores

CSV = Files(Path("edges.csv"), Path("nodes.csv"))
STORE = Path("store")


@pytest.fixture
def data(tables):
    import_tables(Source(CSV, Rules(), target=["team"], split="part"), STORE)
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
    with stores.writing_store(STORE, overwrite=True) as (draft, new):
        shutil.copytree(data, draft, dirs_exist_ok=True)
        new |= {key: value for key, value in contents.items() if key not in ("data", "files")}
    with pytest.raises(InputError, match=f"is damaged .*{message}"):
        open_store(STORE)


def test_what_is_no_store_or_a_newer_one(data):
    manifest = STORE / "store.json"
    manifest.write_text(manifest.read_text().replace(f'"version": {stores.STORE.version}', '"version": 99'))
    with pytest.raises(InputError, match=r"format 99, .* Upgrade"):
        open_store(STORE)
    with pytest.raises(InputError, match=r"it has no store\.json"):
        open_store(".")


def test_nothing_is_replaced_unasked(data):
    with pytest.raises(InputError, match="already holds a store"):
        import_tables(Source(CSV), STORE)
    with pytest.raises(InputError, match="is a file"):
        import_tables(Source(CSV), CSV.edges, overwrite=True)
    Path("store.json").write_text("{}")
    with pytest.raises(InputError, match="not part of a saved store"):
        import_tables(Source(CSV), Path(), overwrite=True)


def test_a_table_among_the_stores_own_files_is_not_replaced(data):
    with pytest.raises(InputError, match=r"ids\.parquet is one of the input tables"):
        import_tables(Source(Files(CSV.edges, data / "ids.parquet", id="id")), STORE, overwrite=True)


@pytest.mark.parametrize("has_store", [True, False])
def test_a_kill_at_any_step_of_saving_leaves_one_whole_store_and_the_next_save_tidies_up(monkeypatch, has_store):
    def save(folder, number):
        with stores.writing_store(folder, overwrite=True) as (draft, contents):
            (draft / "file").write_bytes(bytes([number]))
            contents["number"] = number

    def number_in(folder):
        if not (folder / "store.json").exists():
            with pytest.raises(InputError, match="its import did not finish"):
                open_store(folder)
            return None
        stores.checked_files(folder, contents := stores.read_contents(folder))
        return contents["number"]

    def copying(*paths, replace=os.replace):
        killed.append(shutil.copytree(STORE, Path(f"before-{len(killed)}")))
        replace(*paths)
        killed.append(shutil.copytree(STORE, Path(f"after-{len(killed)}")))

    killed = []
    if has_store:
        save(STORE, 1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copying)
        save(STORE, 2)
    assert list(map(number_in, killed)) == [1 if has_store else None] * 3 + [2]
    for folder in killed:
        save(folder, 3)
        assert number_in(folder) == 3 and len(list(folder.iterdir())) == 2


def test_a_full_disk_leaves_the_earlier_store(data, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(importing, "write_features", fail)
    with pytest.raises(InputError, match="Cannot write in store: No space left"):
        import_tables(Source(CSV, Rules(directed=True)), STORE, overwrite=True)
    assert not open_store(STORE).graph.directed
    assert set(STORE.iterdir()) == {data, STORE / "store.json"}


def test_a_kill_leaves_the_earlier_store_or_none(data):
    """The folder is copied at each stage, as a kill would leave it."""
    copies = []

    def copy(stage):
        copies.append(shutil.copytree(STORE, Path(f"killed-{len(copies)}")))

    opened = open_store(STORE)
    (STORE / "notes.txt").write_text("mine")
    import_tables(Source(CSV, Rules(directed=True)), STORE, overwrite=True, report=copy)
    assert open_store(STORE).graph.directed and not data.exists() and (STORE / "notes.txt").exists()
    assert all(open_store(killed).graph.num_edges == opened.graph.num_edges for killed in copies)
    assert np.isfinite(opened.features.values).all()

    (copies[-1] / "store.json").unlink()
    with pytest.raises(InputError, match="its import did not finish"):
        open_store(copies[-1])
    import_tables(Source(CSV), copies[-1])
    assert len(list(copies[-1].glob("data-*"))) == 1


def test_a_second_import_is_refused_while_the_first_writes(tables):
    def import_too(stage):
        with pytest.raises(InputError, match="Another import is writing in store"):
            import_tables(Source(CSV), STORE, overwrite=True)

    import_tables(Source(CSV, Rules(directed=True)), STORE, report=import_too)
    assert open_store(STORE).graph.directed


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_a_private_store_stays_private(data):
    for path in STORE.rglob("*"):
        path.chmod(0o750 if path.is_dir() else 0o600)
    import_tables(Source(CSV, Rules(), target=["team"]), STORE, overwrite=True)
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in STORE.rglob("*")} == {
        (True, 0o750),
        (False, 0o600),
    }


@pytest.mark.skipif(not psutil.LINUX, reason="reads /proc")
@pytest.mark.parametrize("weighted", [True, False])
def test_no_file_is_deleted_or_replaced_while_it_is_mapped_or_open(tables, monkeypatch, weighted):
    """Windows refuses that."""

    def refusing(change):
        def checked(*paths, dir_fd=None):
            descriptors = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
            in_use = {*descriptors, *Path("/proc/self/maps").read_text().split()}
            folder = "." if dir_fd is None else f"/proc/self/fd/{dir_fd}"
            if any(os.path.realpath(Path(folder, path)) in in_use for path in paths if Path(path).suffix != ".lock"):
                raise PermissionError(errno.EACCES, "The file is being used by another process")
            return change(*paths) if dir_fd is None else change(*paths, dir_fd=dir_fd)

        return checked

    for name in "unlink", "replace":
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    if not weighted:
        tables[0].drop("weight").write_csv("edges.csv")
    import_tables(Source(CSV, Rules(), target=["team"]), STORE)
    opened = open_store(STORE)
    import_tables(Source(CSV, Rules(directed=True)), STORE, overwrite=True)
    assert open_store(STORE).graph.directed and not opened.graph.directed
    del opened
    gc.collect()
    import_tables(Source(CSV), STORE, overwrite=True)
    assert len(list(STORE.iterdir())) == 2
