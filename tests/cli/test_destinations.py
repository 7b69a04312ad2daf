"""Every command that writes refuses a bad place before it reads its data."""

import errno
import shutil
import tempfile
from pathlib import Path

import pytest

from lapwave import load

STORED = Path(__file__).parent / "stored_runs/v2"
TABLES = "--edges", STORED / "edges.csv", "--nodes", STORED / "nodes.csv"
TRAIN = "train", "--target", "city", "--model", "gcn", "--epochs", 1, "--no-baselines"
# The tables do not exist, so a command that began its work would complain of that.
ABSENT = "--edges", "absent.csv", "--nodes", "absent.csv"
SIGNALS = "--signals", "absent.csv", "--edges", "absent.csv"
WRITERS = [
    ["demo", "--out"],
    [*TRAIN, *ABSENT, "--out"],
    ["import", *ABSENT, "--out"],
    ["predict", STORED / "quantity", *ABSENT, "--out"],
    ["embed", *ABSENT, "--out"],
    ["embed", *ABSENT, "--out", "fine.csv", "--save"],
    ["fill", *SIGNALS, "--out"],
    ["denoise", *SIGNALS, "--out", "fine.csv", "--flags"],
    ["forecast", *SIGNALS, "--horizon", "1", "--out"],
    ["forecast", *SIGNALS, "--horizon", "1", "--out", "fine.csv", "--save"],
]


@pytest.mark.parametrize("command", WRITERS, ids=lambda command: f"{command[0]} {command[-1]}")
def test_a_place_that_cannot_be_written_is_refused_first(lapwave, monkeypatch, command):
    Path("file").touch()
    Path("locked").mkdir()
    assert "file is a file" in lapwave(*command, "file/new/out.csv", status=1)
    assert "Cannot write in" in lapwave(*command, f"new/{'x' * 300}.csv", status=1)

    def refuse(*arguments, dir, create=tempfile.TemporaryFile, **options):
        if dir.name == "locked":  # Modes would not stop root.
            raise OSError(errno.EROFS, "Read-only file system")
        return create(*arguments, dir=dir, **options)

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert "Read-only file system" in lapwave(*command, "locked/new/out.csv", status=1)
    assert sorted(path.name for path in Path().rglob("*")) == ["file", "locked"]


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_an_input_is_never_replaced(lapwave, link):
    lapwave(*TRAIN, *TABLES, "--out", "run")
    nodes = shutil.copyfile(STORED / "nodes.csv", Path("run/predictions.csv"))
    named = Path("link.csv") if link else nodes
    if link:
        link(named, nodes)
    tables = *TABLES[:3], named
    for command in [
        [*TRAIN, *tables, "--out", "run"],
        ["predict", "run", *tables, "--out", nodes],
        ["embed", *tables, "--out", "vectors.csv", "--save", "run"],
        ["fill", "--signals", named, *TABLES[:2], "--out", nodes],
    ]:
        assert "is one of the input tables" in lapwave(*command, "--overwrite", status=1)
    assert nodes.read_bytes() == (STORED / "nodes.csv").read_bytes()


def test_a_file_of_a_store_is_an_input(lapwave):
    lapwave("import", *TABLES, "--out", "store")
    (ids,) = Path("store").glob("*/ids.parquet")
    assert "one of the input" in lapwave("embed", "--dataset", "store", "--out", ids, "--overwrite", status=1)


def test_overwriting_spares_a_finished_run_in_the_checkpoint_folder(lapwave):
    shutil.copytree(STORED / "quantity", "run/checkpoint")
    lapwave(*TRAIN, *TABLES, "--out", "run", "--overwrite")
    assert load("run/checkpoint").task == "node_regression"


def test_vectors_may_take_the_name_of_the_replaced_runs_predictions(lapwave):
    lapwave(*TRAIN, *TABLES, "--out", "run")
    lapwave("embed", *TABLES, "--method", "spectral", "--out", "run/predictions.csv", "--save", "run", "--overwrite")
    assert "embedding_0" in Path("run/predictions.csv").read_text()


@pytest.mark.parametrize("command", [[], ["train"], ["embed"]])
def test_the_help_shows_no_value_after_a_flag(lapwave, command):
    assert "bool" not in lapwave(*command, "--help").lower()
