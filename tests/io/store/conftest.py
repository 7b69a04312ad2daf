import numpy as np
import polars as pl
import pytest

from lapwave.io.store import adjacency, features
from lapwave.tables import pieces


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch, tmp_path):
    """A few hundred rows are then cut up as millions would be."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1500)
    monkeypatch.setattr(adjacency, "BUCKET_EDGES", 200)
    monkeypatch.setattr(features, "PIECE_CELLS", 32 * 50)


@pytest.fixture
def tables():
    """Repeated edges in both directions, loops, weights of 0, a hub, isolated nodes and every kind of column."""
    rng = np.random.default_rng(0)
    ids = pl.Series("user", [f"u{number}" for number in rng.permutation(120)])
    team = rng.integers(3, size=120)
    nodes = pl.DataFrame(
        {
            "views": rng.lognormal(3 + team, 1).round(2),
            "user": ids,
            "age": [None if row > 110 else int(age) for row, age in enumerate(rng.integers(18, 90, 120))],
            "joined": [f"{day:02}/03/2024" for day in rng.integers(1, 29, 120)],
            "city": np.array(["Lyon", 'Nice, "old"\ntown', "Oslo"])[rng.integers(3, size=120)],
            "team": [None if row % 7 == 0 else ["red", "green", "蓝"][t] for row, t in enumerate(team)],
            "part": np.array(["train", "val", "test"])[rng.integers(3, size=120)],
        }
    )
    source, target = rng.integers(110, size=(2, 700)) // rng.choice([1, 10, 200], (2, 700), p=[0.6, 0.2, 0.2])
    edges = pl.DataFrame(
        {"from": ids.gather(source), "to": ids.gather(target), "weight": rng.integers(9, size=700) / 2}
    )
    edges.write_csv("edges.csv")
    nodes.write_csv("nodes.csv")
    return edges, nodes
