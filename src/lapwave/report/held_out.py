"""The sections on any estimator that has learnt a target: how it did on held-out cases, and how it was trained."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lapwave.data.metrics import format_score, metric_name
from lapwave.data.targets import Classes, LabelSets, Quantities, Quantity, Target
from lapwave.learn.evaluation.remarks import rare_class
from lapwave.learn.evaluation.summary import RareClass
from lapwave.report import diagnostics
from lapwave.report.section import Section, Table

# Of cases × classes. More would not change a picture, and each takes several copies.
_MOST_CELLS = 5_000_000
_QUANTITIES_DRAWN = 6


def held_out_cases(estimator: Any) -> np.ndarray:
    split = estimator.split_
    return split.test if len(split.test) else split.validation


def sections(estimator: Any) -> Iterator[Section]:
    """For an estimator that has just been fitted."""
    target = estimator.target_
    cases = held_out_cases(estimator)
    cases = cases[:: 1 + len(cases) * target.width // _MOST_CELLS]
    yield from quality(target, estimator.predictions_[cases], estimator.truth_[cases])
    if (rare := estimator.summary_["rare_class"]) and rare["precision_at"]:
        yield _finding(rare, estimator.summary_["cutoff"])
    if trained := [row["model"] for row in estimator.summary_["leaderboard"] if row["epochs"]]:
        measure = "squared error / variance" if isinstance(target, Quantity) else "Brier score"
        yield diagnostics.training_curves({name: estimator.histories_[name] for name in trained}, measure)


def scores_by_range(
    estimator: Any, cases: np.ndarray, values: np.ndarray, groups: int, header: Sequence[str], write: Callable[..., str]
) -> Table | None:
    """The cases' score in up to so many ranges of their `values`, of about equal size. None if there is only one.

    `header` names the range and the cases, and `write` gives a value as text.
    """
    starts = np.unique(np.sort(values)[np.arange(groups) * len(values) // max(groups, 1)])
    if len(starts) < 2:
        return None
    places = np.searchsorted(starts, values, "right") - 1
    target = estimator.target_
    metric = target.group_metric
    rows = []
    for place, start in enumerate(starts):
        group = cases[places == place]
        score = format_score(metric, target.score(estimator.predictions_[group], estimator.truth_[group], metric))
        rows.append((f"{write(start)} to {write(values[places == place].max())}", len(group), score))
    return Table([*header, f"Score ({metric_name(metric)})"], rows)


def _finding(rare: RareClass, cutoff: float | None) -> Section:
    name = str(rare["name"])
    rows: list[Any] = [
        [f"Top {int(k):,}", f"{share:.0%}", f"{share * int(k) / rare['cases']:.0%}"]
        for k, share in rare["precision_at"].items()
    ]
    rule = "" if cutoff is None else f" It is the answer from a probability of {cutoff:.1%} on."
    text = (
        f"What to expect from checking the cases with the highest probability of {name!r} first. The average precision "
        f"is {format_score('average_precision', rare['average_precision'])}, where guessing gives "
        f"{rare['cases'] / rare['among']:.3f}.{rule}"
    )
    caption = f"Precision: the share of those that are {name!r}. Recall: the share found of all {rare['cases']:,}."
    return Section("Finding the rare cases", text, tables=[Table(["Cases", "Precision", "Recall"], rows, caption)])


def quality(target: Target, predictions: np.ndarray, truth: np.ndarray) -> Iterator[Section]:
    """The sections on held-out predictions that suit the target."""
    if isinstance(target, Quantities):
        for place, name in enumerate(target.names[:_QUANTITIES_DRAWN]):
            if (known := ~np.isnan(truth[:, place])).any():
                draw = diagnostics.calibration if target.is_flag[place] else diagnostics.predicted_against_true
                section = draw(predictions[known][:, [place]], truth[known][:, [place]])
                yield replace(section, title=f"{section.title}: {name}")
        return
    if not isinstance(target, Classes | LabelSets):
        yield diagnostics.predicted_against_true(predictions, truth)
        return
    if isinstance(target, Classes):
        yield diagnostics.confusion_matrix(target.choose(predictions), truth, target.names)
    else:
        yield diagnostics.label_scores(target.decide(predictions) * ~np.isnan(truth), truth, target.names)
    rare = rare_class(target, truth)
    yield diagnostics.calibration(predictions, truth, None if rare is None else (rare, target.names[rare]))
