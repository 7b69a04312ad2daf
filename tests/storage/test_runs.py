import errno
import json
import os
import shutil
from contextlib import suppress
from itertools import count, groupby
from pathlib import Path

import numpy as np
import pytest

from lapwave.errors import InputError
from lapwave.storage.runs import RUN, read_run, write_run


def save(folder, value, overwrite=False):
    write_run(folder, {"a": [{"w": np.full((2, 3), value).T}]}, {"report.csv": bytes([value])}, overwrite)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    save(tmp_path, 1)
    with pytest.raises(InputError, match="already holds a run"):
        save(tmp_path, 2)
    save(tmp_path, 2, overwrite=True)
    assert read_run(tmp_path)["a"][0]["w"].tolist() == [[2, 2]] * 3
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".csv", ".json", ".safetensors", ".txt"]


@pytest.mark.parametrize("name", ["run.json", "report.csv"])
def test_overwriting_spares_a_file_that_only_has_a_runs_name(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="is not part of a saved run"):
        save(tmp_path, 1, overwrite=True)
    assert contents(tmp_path) == {name: b"{}"}


def test_a_file_is_no_place_for_a_run(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file, and a run is a folder"):
        save(tmp_path / "file" / "run", 1, overwrite=True)


@pytest.mark.parametrize("written", range(3))
def test_a_full_disk_leaves_the_earlier_run_whole(tmp_path, monkeypatch, written):
    save(tmp_path, 1)
    before, calls = contents(tmp_path), iter(range(3))

    def fsync(_):
        if next(calls) == written:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space left"):
        save(tmp_path, 2, overwrite=True)
    assert contents(tmp_path) == before


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.exists()}


def watch(monkeypatch, action):
    """Call `action` before each change to a folder, other than those that it makes itself."""
    busy = []
    for name in "mkdir", "symlink", "link", "replace", "unlink", "rmdir":

        def watched(*arguments, change=getattr(os, name), **options):  # noqa: B008
            if not busy:
                busy.append(True)
                action()
                busy.clear()
            return change(*arguments, **options)

        monkeypatch.setattr(os, name, watched)


def save_other_reports(folder):
    write_run(folder, {"w": np.ones(2)}, {"report.csv": b"new", "report.html": b"new"}, overwrite=True)


@pytest.mark.parametrize("has_run", [True, False])
def test_a_kill_at_any_step_leaves_one_whole_run_and_the_next_save_tidies_up(tmp_path, monkeypatch, has_run):
    run, killed = tmp_path / "run", []
    run.mkdir()
    if has_run:
        write_run(run, {"w": np.zeros(2)}, {"report.csv": b"old", "dropped.txt": b"old"}, overwrite=False)
    old = contents(run)
    with monkeypatch.context() as patch:
        watch(patch, lambda: killed.append(shutil.copytree(run, tmp_path / str(len(killed)), symlinks=True)))
        save_other_reports(run)
    new = contents(run)
    assert [key for key, _ in groupby(map(visible, killed))] == [old, new]
    for folder in killed:
        save_other_reports(folder)
        assert contents(folder) == new and not any(path.is_symlink() for path in folder.iterdir())


def test_a_disk_that_fills_at_any_step_leaves_one_whole_run(tmp_path, monkeypatch):
    save_other_reports(tmp_path / "new")
    outcomes = []
    for failing in count():
        run = tmp_path / str(failing)
        save(run, 1)
        old = contents(run)
        steps = count()

        def fail(steps=steps, failing=failing):
            if next(steps) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch, suppress(InputError):
            watch(patch, fail)
            save_other_reports(run)
        if next(steps) <= failing:
            break
        outcomes.append(visible(run))
    new = contents(tmp_path / "new")
    assert old in outcomes and new in outcomes and all(outcome in (old, new) for outcome in outcomes)


def test_a_load_at_any_step_of_a_save_and_a_save_within_a_load_give_a_whole_run(tmp_path, monkeypatch):
    save(tmp_path, 1)
    seen = []
    with monkeypatch.context() as patch:
        watch(patch, lambda: seen.append(read_run(tmp_path)["a"][0]["w"][0, 0]))
        save(tmp_path, 2, overwrite=True)
    assert [value for value, _ in groupby(seen)] == [1, 2]

    def read_after_a_save(path, read=Path.read_bytes):
        if path.suffix == ".safetensors":
            monkeypatch.undo()
            save(tmp_path, 3, overwrite=True)
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", read_after_a_save)
    assert read_run(tmp_path)["a"][0]["w"][0, 0] == 3


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_each_file_keeps_its_mode_and_a_new_one_takes_the_manifests(tmp_path):
    save(tmp_path, 1)
    modes = {".json": 0o600, ".safetensors": 0o640, ".csv": 0o400}
    for path in tmp_path.iterdir():
        path.chmod(modes[path.suffix])
    save_other_reports(tmp_path)
    assert {path.suffix: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == modes | {".html": 0o600}


def test_a_file_system_with_no_links_serves_too(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "symlink", refuse)
    save_other_reports(tmp_path)
    save(tmp_path, 2, overwrite=True)
    assert len(contents(tmp_path)) == 3 and read_run(tmp_path)["reports"] == ["report.csv"]


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
def test_a_truncated_run_is_named_and_can_be_replaced(tmp_path, pattern):
    save(tmp_path, 1)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{path.name} is truncated or damaged"):
        read_run(tmp_path)
    save(tmp_path, 1, overwrite=True)
    assert read_run(tmp_path)["version"] == RUN.version


def test_a_missing_run_and_a_newer_format_are_named(tmp_path):
    with pytest.raises(InputError, match="is not a saved run"):
        read_run(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format": "lapwave-run", "version": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        read_run(tmp_path)
