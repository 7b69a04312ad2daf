"""The score of a fitted model on the labels that come with later data."""

from collections.abc import Iterator

import numpy as np

from lapwave.data.labels import Labels
from lapwave.data.metrics import format_score, metric_name
from lapwave.data.targets import Classes, Target
from lapwave.wording import count


def describe_score(
    target: Target, predictions: np.ndarray, labels: Labels, trained_on: np.ndarray | None
) -> Iterator[str]:
    """The score on all labelled cases and, if those that the model was `trained_on` are known, on the others."""
    cases, truth = labels.encoded_by(target)

    def scores(rows: np.ndarray | slice) -> str:
        found = target.scores(predictions[cases[rows]], truth[rows])
        return ", ".join(f"{metric_name(name)} {format_score(name, value)}" for name, value in found.items())

    labelled = count(len(cases), f"labelled {labels.unit}")
    yield f"Score on the {labelled}, predicted without this table's labels: {scores(slice(None))}."
    if isinstance(target, Classes) and (unknown := np.count_nonzero(truth < 0)):
        yield f"The class of {unknown:,} of them is new to the run, which cannot predict it."
    if trained_on is None:
        yield "Any of them that the run was trained on make that score too good."
    elif (is_fitted := np.isin(cases, trained_on)).any():
        rest = "" if is_fitted.all() else f" On the others: {scores(~is_fitted)}."
        yield f"The run was trained on {is_fitted.sum():,} of them, which makes that score too good.{rest}"
