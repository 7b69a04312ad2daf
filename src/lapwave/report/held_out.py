"""The sections on any estimator that has learnt a target: how it did on held-out cases, and how it was trained."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lapwave.data.targets import Classes, LabelSets, Quantity, Target
from lapwave.learn.evaluation.remarks import rare_class
from lapwave.report import diagnostics
from lapwave.report.section import Section

# Of cases × classes. More would not change a picture, and each takes several copies.
_MOST_CELLS = 5_000_000


def held_out_cases(estimator: Any) -> np.ndarray:
    split = estimator.split_
    return split.test if len(split.test) else split.validation


def sections(estimator: Any) -> Iterator[Section]:
    """For an estimator that has just been fitted."""
    target = estimator.target_
    cases = held_out_cases(estimator)
    cases = cases[:: 1 + len(cases) * target.width // _MOST_CELLS]
    yield from quality(target, estimator.predictions_[cases], estimator.truth_[cases])
    if trained := [row["model"] for row in estimator.summary_["leaderboard"] if row["epochs"]]:
        measure = "squared error / variance" if isinstance(target, Quantity) else "Brier score"
        yield diagnostics.training_curves({name: estimator.histories_[name] for name in trained}, measure)


def quality(target: Target, predictions: np.ndarray, truth: np.ndarray) -> Iterator[Section]:
    """The sections on held-out predictions that suit the target."""
    if not isinstance(target, Classes | LabelSets):
        yield diagnostics.predicted_against_true(predictions, truth)
        return
    if isinstance(target, Classes):
        yield diagnostics.confusion_matrix(target.choose(predictions), truth, target.names)
    else:
        yield diagnostics.label_scores(target.decide(predictions) * ~np.isnan(truth), truth, target.names)
    rare = rare_class(target, truth)
    yield diagnostics.calibration(predictions, truth, None if rare is None else (rare, target.names[rare]))
