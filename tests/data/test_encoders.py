import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

from lapwave.data.encoders import Numbers, SparseNumbers, Terms
from lapwave.data.position import Position
from lapwave.errors import InputError


def test_numbers_follow_the_formula_whatever_the_unit():
    x = np.random.default_rng(0).lognormal(8, 3, (200, 2))
    distance = x - np.median(x, axis=0)
    expected = np.arcsinh(distance / np.median(abs(distance), axis=0))
    for scaled in (x, 1e6 * x + 273):
        np.testing.assert_allclose(Numbers.fit(scaled).transform(scaled), expected, atol=1e-5)
    assert abs(expected).max() < 12


def test_gaps_and_constant_columns_stay_finite():
    encoder = Numbers.fit(np.array([[1, 5, np.nan], [3, 5, np.nan]]))
    assert encoder.transform(np.array([[np.nan, 5, np.inf]])).tolist() == [[0, 0, 0, 1]]


def test_sparse_numbers_match_dense_ones_on_mostly_zeros():
    x = sp.random_array((60, 5), density=0.2, format="csr", rng=np.random.default_rng(0)) * 1000
    dense = Numbers.fit(x.toarray()).transform(x.toarray())
    np.testing.assert_allclose(SparseNumbers.fit(x).transform(x).toarray(), dense, rtol=1e-6)


def test_categories_ignore_case_and_unseen_values():
    encoder = Terms.fit(pl.Series(["Lyon", "lyon", "New York", "New York", "Nice", None]))
    assert encoder.terms == ["lyon", "new york"]
    assert encoder.transform(pl.Series(["NEW YORK", "Oslo", None])).toarray().tolist() == [
        [0, 1],
        [0, 0],
        [0, 0],
    ]


def test_prose_is_split_into_words():
    encoder = Terms.fit(pl.Series([f"Red club{i} 中国" for i in range(30)]))
    assert encoder.terms == ["red", "中", "国"]
    np.testing.assert_allclose(encoder.transform(pl.Series(["red red中"])).toarray(), [[0.5**0.5, 0.5**0.5, 0]])


def test_known_nodes_keep_their_position_and_new_ones_join_their_neighbours():
    cliques = np.kron(np.eye(2), np.ones((8, 8)) - np.eye(8))
    ids = [f"n{i}" for i in range(16)]
    encoder = Position.fit(sp.csr_array(cliques), ids)
    before = encoder.transform(sp.csr_array(cliques), ids)[:, :-1]
    assert abs(before[0] @ before[8]) < 1e-4 < before[0] @ before[1]

    # A chain of two new nodes hangs on the last node, and a third is isolated.
    grown = np.pad(cliques, (3, 0))
    grown[0, 1] = grown[1, -1] = 1
    after = encoder.transform(sp.csr_array(grown), ["x", "y", "z", *ids])[:, :-1]
    np.testing.assert_allclose(after[3:], before)
    np.testing.assert_allclose(after[:3], [before[-1], before[-1], 0 * before[-1]], atol=1e-5)
    with pytest.raises(InputError, match="none of those nodes"):
        encoder.transform(sp.csr_array(cliques), [f"m{i}" for i in range(16)])


def test_a_code_for_a_missing_value_is_encoded_as_a_gap():
    x = np.random.default_rng(0).normal(20, 2, (100, 2))
    coded, gapped = x.copy(), x.copy()
    coded[:60, 1] = -999
    gapped[:60, 1] = np.nan
    expected = Numbers.fit(gapped).transform(gapped)
    assert np.array_equal(Numbers.fit(coded).transform(coded), expected)
    by_column = Numbers.joined([Numbers.fit(coded[:, [j]]) for j in range(2)])
    assert np.array_equal(by_column.transform(coded), expected)
