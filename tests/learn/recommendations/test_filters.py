from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.polynomial.chebyshev import chebval

from lapwave.learn.recommendations import factors
from lapwave.learn.recommendations.emphasis import Emphasis
from lapwave.learn.recommendations.filters import Ease, Polynomial
from lapwave.learn.recommendations.interactions import Interactions
from lapwave.learn.recommendations.model import Recommender, Term
from lapwave.learn.recommendations.odds import Odds


@pytest.fixture(params=[(150, 70), (70, 150)], ids=["more users", "more items"])
def known(request):
    """The first user and the first item have no link."""
    rng = np.random.default_rng(0)
    dense = rng.random(request.param) < 0.3 * rng.random(request.param[1])
    dense[0] = dense[:, 0] = False
    users, items = (sp.csr_array(rng.normal(size=(size, 3)), dtype=np.float32) for size in dense.shape)
    return Interactions(sp.csr_array(dense, dtype=np.float32), user_features=users, item_features=items)


def normalized(known, user_power, item_power):
    r = known.matrix.toarray().astype(float)
    degrees = r.sum(0).clip(min=1)
    n = r * r.sum(1).clip(min=1)[:, None] ** -user_power * degrees**-item_power
    return r, n / np.linalg.norm(n, 2), degrees


def check(known, terms, expected):
    """The lists of both sides and the scores of all pairs, whichever side the filters are run on."""
    is_free = known.matrix.toarray() == 0
    ranking = Recommender.of(known, terms).rank(known, 5, np.argwhere(is_free), top_users=4)
    tolerance = 1e-4 * abs(expected).max()
    np.testing.assert_allclose(ranking.pairs, expected[is_free], atol=tolerance)
    masked = np.where(is_free, expected, -np.inf)
    for lists, scores in (ranking.rows, masked), (ranking.columns, masked.T):
        best = -np.sort(-scores)[:, : lists.places.shape[1]]
        np.testing.assert_allclose(np.take_along_axis(scores, lists.places, 1), best, atol=tolerance)
    for term in terms:
        x = term.filter.encoded(known.user_features if term.filter.reads_features else known.matrix)
        bands = sum(weight * band for weight, band in zip(term.weights, term.filter.bands(x), strict=True))
        np.testing.assert_allclose(bands, term.filter.apply(x, term.weights), atol=tolerance)


@pytest.mark.parametrize("weights", [[2.0], [0.5, -1.0, 0.3, 2.0]])
def test_a_polynomial_is_its_response_on_the_eigenvalues(known, weights):
    r, n, degrees = normalized(known, 0.25, 0.5)
    values, vectors = np.linalg.eigh(n.T @ n)
    h = vectors * chebval(2 * values - 1, [0, *weights]) @ vectors.T
    gains = ((r.sum(0) + 1) / (r.sum(0) + 1).mean()) ** 0.4
    filter = Polynomial.fit(known, 0.25, 0.5, len(weights))
    check(known, [Term("", filter, None, weights, [0.4])], r * degrees**-0.3 @ h * gains)
    shown, response = filter.response(weights)
    np.testing.assert_allclose(response, chebval(2 * shown - 1, [0, *weights]) - chebval(-1, [0, *weights]), atol=1e-9)
    np.testing.assert_allclose(shown[-4:], values[-4:], rtol=1e-3)


@pytest.mark.parametrize("power", [0.0, 0.25])
def test_ease_regresses_each_item_on_the_others(known, power):
    r, n, degrees = normalized(known, power, power)
    filter = Ease.fit(known, power, power, 3.0)
    inverse = np.linalg.inv(n.T @ n + filter.ridge * np.eye(n.shape[1]))
    b = np.eye(len(inverse)) - inverse / inverse.diagonal()
    assert len(filter.inverse) == 70
    check(known, [Term("", filter, None, [2.0])], 2 * (r * degrees**-power) @ b * degrees**power)


def test_factors_add_up(known):
    r, n, degrees = normalized(known, 0.25, 0.5)
    low = factors.low_rank(known)
    users, items = known.user_features.toarray(), known.item_features.toarray()
    terms = [
        Term("", low, None, [1.0, 0.5, 0.0]),
        Term("", factors.like_items(known), None, [0.01]),
        Term("", factors.like_users(known)),
        Term("", factors.item_neighbors(known, -0.5, 0.0, -0.5), None, [0.1]),
    ]
    assert np.allclose(low.eigenvalues[:8], np.linalg.svd(n)[1][:8] ** 2, rtol=1e-2)
    expected = r * degrees**-0.3 @ (low.right[:, :32] * np.repeat([1, 0.5], [8, 24])) @ low.right[:, :32].T
    expected += 0.01 * r @ items @ items.T + 0.1 * r @ (r.T @ r / np.sqrt(np.outer(degrees, degrees)))
    expected += np.sqrt(r.sum(1))[:, None] * users / abs(users[r.any(1)]).sum(0) @ users.T @ r
    check(known, terms, expected)


def test_a_weighted_users_vector_solves_its_least_squares(known):
    filter = factors.weighted_low_rank(known)
    v, r = filter.right.astype(float), known.matrix.toarray()
    maps = [
        v @ np.linalg.solve(v.T * np.where(x, filter.confidence, 1) @ v + filter.ridge * np.eye(35), v.T) for x in r
    ]
    parts = np.array(maps) * (filter.confidence * r * r.sum(1, keepdims=True) ** 0.75)[:, :, None]
    check(known, [Term("", filter)], parts.sum(1))
    (column,) = Recommender.of(known, [Term("", filter)]).influences(np.array([5]))
    np.testing.assert_allclose(filter.parts(known.matrix[[3]], column), parts[3, :, 5], atol=1e-5)
    assert parts.sum(1)[r > 0].mean() > 1.5 * parts.sum(1)[r == 0].mean() > 0


def test_no_history_gets_the_popular_items_that_are_offered(known):
    model = Recommender.of(known, [Term("", Polynomial.fit(known, 0.25, 0.5, 1))])
    popular = np.argsort(-known.counts, kind="stable")
    first = replace(known.of_users(np.array([0])), is_offered=np.arange(len(popular)) != popular[1])
    assert model.rank(first, 3).rows.places.tolist() == [popular[[0, 2, 3]].tolist()]


def test_ratings_count_by_rank_and_items_fade_with_the_later_ones():
    matrix = sp.csr_array(np.array([[1, 1, 1], [0, 1, 1]], np.float32))
    known = Interactions(matrix, {"stars": np.array([1, 5, np.nan, 5, 3])}, np.array([7.0, 9, 8, 1, 1]))
    emphasis = replace(Emphasis.possible(known), weights=[1, 2, 3, 0, 0])
    expected = 1 + 2 * np.array([-0.375, 0.25, 0, 0.25, -0.125]) + 3 * np.exp(-np.array([2, 0, 1, 0, 0]) / 2)
    np.testing.assert_allclose(emphasis.of(known).data, expected, rtol=1e-6)
    np.testing.assert_allclose(emphasis.of(known.of_users(np.array([1]))).data, expected[3:], rtol=1e-6)


def test_odds_are_recovered_from_a_weighted_sample():
    rng = np.random.default_rng(0)
    scores, sizes = rng.lognormal(size=40_000), rng.integers(1, 50, 40_000)
    true = Odds(2.0, 3.0, -0.5, -4.0)
    log_odds = true.log_odds(scores * true.factors(sizes))
    is_link = rng.logistic(size=len(scores)) < log_odds
    kept = is_link | (rng.random(len(scores)) < 0.25)
    found = Odds.fit(scores[kept], sizes[kept], is_link[kept], np.where(is_link, 1, 4.0)[kept])
    assert abs(found.log_odds(scores * found.factors(sizes)) - log_odds).mean() < 0.1
