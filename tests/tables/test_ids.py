import numpy as np
import polars as pl
import pytest

from lapwave.tables.ids import canonical_order, locate, number_ids


@pytest.fixture(params=[7, 1000, 1 << 17], autouse=True)
def pieces(request, monkeypatch):
    monkeypatch.setattr("lapwave.tables.ids._PIECE", request.param)


@pytest.mark.parametrize("start", ["", "customer_", "é" * 126])
def test_the_order_is_by_length_and_then_by_bytes(start):
    rng = np.random.default_rng(0)
    keys = [start + "".join(rng.choice(["a", "b", "é", "ê"], rng.integers(12))) for _ in range(300)]
    expected = sorted(keys, key=lambda key: (len(key.encode()), key.encode()))
    assert [keys[place] for place in canonical_order(pl.Series(keys))] == expected


@pytest.mark.parametrize("distinct", [1, 50, 10**9])
def test_ids_are_numbered_and_located_as_sorting_would(distinct):
    numbers = np.random.default_rng(0).integers(distinct, size=3000)
    expected, positions = np.unique(numbers, return_inverse=True)
    ids = pl.Series(numbers).cast(pl.String)
    keys, found = number_ids(ids)
    assert keys.cast(pl.Int64).to_list() == expected.tolist()
    np.testing.assert_array_equal(found, positions)
    np.testing.assert_array_equal(locate(ids, keys[1:]), positions - 1)


def test_spellings_of_an_id_are_one_node_and_a_gap_is_none():
    keys, positions = number_ids(pl.Series(["12.0", "7", "12", "007"]))
    assert (keys.to_list(), positions.tolist()) == (["7", "12", "007"], [1, 0, 1, 2])
    assert locate(pl.Series(["12.0", None, "x"]), pl.Series([None, "12"])).tolist() == [1, -1, -1]
    assert locate(keys[:0], keys[:0]).tolist() == []


def test_ids_with_one_hash_stay_apart(monkeypatch):
    true_hash = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda cells, seed: true_hash(cells, seed) * seed)
    assert number_ids(pl.Series(["b", "a", "b"]))[1].tolist() == [1, 0, 1]
