import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest

from lapwave.errors import InputError
from lapwave.learn.runs import read_run, write_run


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


def test_a_whole_model_is_on_disk_at_every_step_of_saving(tmp_path, monkeypatch):
    save(tmp_path, 1)
    seen, replace = [], Path.replace

    def watched(source, target):
        replace(source, target)
        seen.append(read_run(tmp_path)["a"][0]["w"][0, 0])

    monkeypatch.setattr(Path, "replace", watched)
    save(tmp_path, 2, overwrite=True)
    assert seen == [1, 2, 2]


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
def test_a_truncated_run_is_named_and_can_be_replaced(tmp_path, pattern):
    save(tmp_path, 1)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{path.name} is truncated or damaged"):
        read_run(tmp_path)
    save(tmp_path, 1, overwrite=True)
    assert read_run(tmp_path)["version"] == 2


def test_a_missing_run_and_a_newer_format_are_named(tmp_path):
    with pytest.raises(InputError, match="is not a saved run"):
        read_run(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format": "lapwave-run", "version": 3}))
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        read_run(tmp_path)
