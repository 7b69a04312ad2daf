import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from lapwave.data.metrics import Resampling, average_precision, precision_at, roc_auc, score_interval


def test_rankings_of_a_rare_class_agree_with_scikit_learn_and_a_sort():
    rng = np.random.default_rng(0)
    is_rare = rng.random(400) < 0.1
    scores = is_rare + rng.normal(size=400)
    for each in scores, scores.round():
        assert average_precision(each, is_rare) == pytest.approx(average_precision_score(is_rare, each))
    assert precision_at(25, scores, is_rare) == is_rare[np.argsort(-scores)[:25]].mean()


def test_an_interval_by_time_holds_the_next_stretchs_score():
    """Accuracy wanders from day to day, so the cases are not independent."""
    rng = np.random.default_rng(0)
    resampling = Resampling.by_time(np.arange(640) // 40)
    held = []
    for _ in range(40):
        now, later = rng.random((2, 640)) < rng.uniform(0.5, 1, (2, 16)).repeat(40, axis=1)
        low, high = score_interval(lambda cases, now=now: now[cases].mean(), 640, resampling)
        held.append(low < later.mean() < high < low + 0.45)
    assert np.mean(held) >= 0.85


def test_an_interval_by_time_is_the_plain_one_where_nothing_drifts():
    rng = np.random.default_rng(0)
    resampling = Resampling.by_time(np.arange(600))
    widths = []
    for _ in range(12):
        is_rare = rng.random(600) < 0.05
        scores = is_rare + rng.normal(size=600)

        def score(cases, scores=scores, is_rare=is_rare):
            return roc_auc(scores[cases], is_rare[cases])

        widths.append(np.ptp(score_interval(score, 600, resampling)) / np.ptp(score_interval(score, 600)))
    assert np.median(widths) == pytest.approx(1) and np.mean(widths) < 1.4
