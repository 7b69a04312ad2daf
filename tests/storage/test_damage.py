"""A manifest that has lost a key, or has a value of another type, gives one message or the same model."""

import copy
import json
import shutil
from pathlib import Path

import pytest

import lapwave as lw
from lapwave.storage.runs import read_run

STORED = Path(__file__).parents[1] / "cli"
# What predictions do not depend on, in a run that has no outline.
IDLE = {"reports", "summary", "parameters", "in_features", "out_features", "hidden", "head", "drop_edge"}
IDLE |= {"dropout", "input_dropout"}
# Mappings whose keys are the user's or torch's. The readers and torch miss those themselves.
OPEN = {"columns", "weights", "ranker", "inputs"}


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


def accepted(file, read, skipped=lambda path: False):
    """The places at which `read` does not mind that the value is removed, or is of another type."""
    whole = json.loads(file.read_bytes())
    for path in places(whole):
        for is_removed in () if skipped(path) else (True, False):
            holder = manifest = copy.deepcopy(whole)
            for key in path[:-1]:
                holder = holder[key]
            if is_removed:
                del holder[path[-1]]
            else:
                holder[path[-1]] = [[]]
            file.write_text(json.dumps(manifest))
            try:
                read(file.parent)
            except lw.InputError:
                continue
            yield path


def test_every_part_of_a_new_run_is_missed(tmp_path):
    lw.load(STORED / "stored_runs/v2/quantity").save(tmp_path)
    whole = (tmp_path / "run.json").read_text()
    assert set(accepted(tmp_path / "run.json", lw.load)) == {("reports",)}
    (tmp_path / "run.json").write_text(whole.replace('"directed": false,', "", 1))
    with pytest.raises(lw.InputError, match=r"run\.json is damaged \(it lacks /tables/directed\)"):
        lw.load(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps(json.loads(whole) | {"note": "mine"}, sort_keys=True))
    assert lw.load(tmp_path).task == "node_regression"


@pytest.mark.parametrize("run", ["v1/features", "v2/searched", "v2/graphs", "v2/links"])
def test_every_key_that_an_earlier_run_needs_is_missed(tmp_path, run):
    def skipped(path):
        is_open = path[0] != "inputs" and OPEN.intersection(path[-2:-1])
        return is_open or IDLE.intersection(path) or isinstance(path[-1], int)

    folder = shutil.copytree(STORED / "stored_runs" / run, tmp_path / "run")
    assert not list(accepted(folder / "run.json", read_run, skipped))


def test_every_part_of_a_store_is_missed(tmp_path):
    manifest = min(shutil.copytree(STORED / "stored_stores/v1", tmp_path / "v1").rglob("store.json"))
    assert not list(accepted(manifest, lw.open_store))
