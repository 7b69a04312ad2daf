"""Tables, kinds, and the edges' columns and times, by way of the disk, give what they give in memory."""

import json
import os
import sqlite3
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from shop import write_shop

from lapwave import capacity, scratch
from lapwave.learn.tables import footprint
from lapwave.tables import pieces, several

QUICK = ("--model", "trees", "--no-baselines")


@pytest.fixture
def shrink(monkeypatch):
    """From its call on, all is done in many small pieces. Gives the sizes of the files that are then mapped."""
    sizes = []

    def mapped(write, real=scratch._mapped):
        sizes.append((buffer := real(write)).size)
        return buffer

    def start():
        monkeypatch.setattr(scratch, "CELLS_AT_ONCE", 20_000)
        monkeypatch.setattr(scratch, "FEWEST_BYTES", 1000)
        monkeypatch.setattr(scratch, "_mapped", mapped)
        monkeypatch.setattr(pieces, "PIECE_BYTES", 8000)
        monkeypatch.setattr(several, "PIECE_BYTES", 30_000)
        return sizes

    return start


def shop_folder(folder):
    write_shop(folder)
    return "--tables", "shop", "--labels", "labels.csv"


def shop_database(folder):
    tables, _ = write_shop(folder)
    with sqlite3.connect("shop.db") as database:
        for name, frame in tables.items():
            database.execute(f"CREATE TABLE {name} ({', '.join(frame.columns)})")
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", frame.cast(str).rows())
    return "--tables", "shop.db", "--labels", "labels.csv"


def ratings(folder, is_dated=True, size=1500):
    """A user is gone if most of their ratings are low."""
    rng = np.random.default_rng(0)
    edges = pl.DataFrame({"user": rng.integers(200, size=size), "film": rng.integers(50, size=size)})
    edges = edges.with_columns(stars=rng.integers(1, 6, size), how=rng.choice(["app", "web"], size))
    users = edges.group_by("user").agg(gone=pl.col("stars").mean() < 3).sort("user")
    if is_dated:
        edges = edges.with_columns(date=np.datetime64("2024-01-01") + rng.integers(300, size=size))
        users = users.with_columns(date=np.datetime64("2024-09-01") + rng.integers(90, size=len(users)))
    edges.write_csv("edges.csv")
    users.with_columns(age=rng.integers(18, 80, len(users))).write_csv("nodes.csv")
    return "--edges", "edges.csv", "--nodes", "nodes.csv"


def undated_ratings(folder):
    return ratings(folder, is_dated=False)


def edges_alone(folder):
    ratings(folder)
    pl.read_csv("edges.csv").with_columns(gone=pl.col("film") % 3 == 0).write_csv("edges.csv")
    return "--edges", "edges.csv"


def assert_same(path, expected):
    found = pl.read_csv(path)
    for cells in pl.read_csv(expected).drop("split"):
        if cells.dtype.is_float():
            np.testing.assert_allclose(found[cells.name], cells, atol=1e-6)
        else:
            assert found[cells.name].equals(cells)


@pytest.mark.parametrize("write", [shop_folder, shop_database, ratings, undated_ratings, edges_alone])
def test_batches_from_disk_give_the_predictions_of_memory(lapwave, tmp_path, shrink, write):
    data = write(tmp_path)
    reading = {ratings: ("--time", "date"), edges_alone: ("--kinds", "user", "film")}.get(write, ())
    options = "--target", "gone", *reading, *QUICK
    assert "on disk" not in lapwave("train", *data, *options, "--out", "memory")
    sizes = shrink()
    assert "on disk" in lapwave("train", *data, *options, "--batch-size", 64, "--out", "disk")
    assert json.loads(Path("disk/run.json").read_text())["summary"]["test"] > 0.7
    assert_same("disk/predictions.csv", "memory/predictions.csv")

    assert len(sizes) > 100
    sizes.clear()
    lapwave("predict", "disk", *data, "--out", "again.csv")
    assert len(sizes) > 100
    assert_same("again.csv", "memory/predictions.csv")


def test_the_search_reads_its_batches_from_disk(lapwave, tmp_path, shrink):
    data = undated_ratings(tmp_path)
    shrink()
    result = json.loads(
        lapwave("train", *data, "--target", "gone", "--batch-size", 16, "--epochs", 3, "--json", "--out", "run")
    )
    assert result["task"] == "table_classification" and result["test"] > 0.85


def test_what_memory_cannot_hold_goes_to_disk_or_is_refused(lapwave, tmp_path, monkeypatch, shrink):
    arguments = "train", *shop_folder(tmp_path), "--target", "gone", *QUICK, "--out", "run"
    sizes = shrink()
    monkeypatch.setattr(capacity, "room", lambda device: 1000)
    assert "Even on disk" in lapwave(*arguments, status=1)
    assert sizes
    monkeypatch.setattr(capacity, "room", lambda device: 2000 * footprint._ON_DISK_FOR_A_CASE)
    assert "on disk" in lapwave(*arguments)


def test_a_plain_graph_is_still_sampled(lapwave, tmp_path, shrink):
    nodes = np.arange(300)
    pl.DataFrame({"from": nodes[1:], "to": nodes[:-1], "weight": 2}).write_csv("edges.csv")
    pl.DataFrame({"id": nodes, "x": np.cos(nodes), "y": nodes < 150}).write_csv("nodes.csv")
    sizes = shrink()
    options = "--target", "y", "--batch-size", 64, "--epochs", 1, "--json", "--out", "run"
    assert json.loads(lapwave("train", "--edges", "edges.csv", "--nodes", "nodes.csv", *options))["sampling"]
    assert not sizes


def first_row_like_counts(edges):
    edges[0] = 200, 200, 2
    np.savetxt("edges.csv", edges, "%d", ",")
    return "--edges", "edges.csv", "--target", 3


def konect(edges):
    np.savetxt("out.ratings", edges, "%d", header="% bip weighted", comments="")
    return "--edges", "out.ratings", "--target", 3


@pytest.mark.parametrize("write", [first_row_like_counts, konect])
def test_edges_with_no_header_keep_their_order_and_names_on_disk(lapwave, shrink, write):
    ends = np.random.default_rng(0).integers(1, 200, (1500, 2))
    data = write(np.column_stack([ends, 1 + (ends[:, 1] % 3 == 0)]))
    lapwave("train", *data, *QUICK, "--out", "memory")
    shrink()
    lapwave("train", *data, *QUICK, "--batch-size", 64, "--out", "disk")
    assert_same("disk/predictions.csv", "memory/predictions.csv")


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_matrix_or_a_pipe_is_still_sampled(lapwave, is_piped):
    nodes = np.arange(60)
    pl.DataFrame({"id": nodes, "x": np.cos(nodes), "y": nodes < 30}).write_csv("nodes.csv")
    np.savetxt("matrix.csv", abs(nodes - nodes[:, None]) == 1, "%d", ",")
    reading, writing = os.pipe()
    os.write(writing, pl.DataFrame({"from": nodes[1:], "to": nodes[:-1]}).write_csv().encode())
    os.close(writing)
    edges = f"/dev/fd/{reading}" if is_piped else "matrix.csv"
    options = "--target", "y", "--batch-size", 16, "--epochs", 1, "--no-baselines", "--out", "run"
    assert "59 undirected edges" in lapwave("train", "--edges", edges, "--nodes", "nodes.csv", *options)
    os.close(reading)


def test_files_have_no_names_even_while_they_are_written(tmp_path, monkeypatch, shrink):
    shrink()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with scratch.using_disk():
        counts = scratch.by_rows((50_000, 1), lambda run: np.full(run.stop - run.start, len(list(tmp_path.iterdir()))))
    assert not counts.flags.owndata and not counts.any()


def test_numbers_that_arrow_lacks_stay_in_memory(shrink):
    shrink()
    numbers = pl.Series("wide", range(1000), pl.Int128)
    with scratch.using_disk():
        assert scratch.kept(numbers).equals(numbers)
