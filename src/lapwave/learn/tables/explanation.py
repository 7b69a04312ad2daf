"""Why a row got its prediction: what changes when the inputs along a path, or from one column, are made typical."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lapwave.learn.evaluation.effects import effects_of
from lapwave.learn.selection.ensemble import Ensemble
from lapwave.learn.tables.cases import TableInputs
from lapwave.learn.tables.preprocessing import GAP, Preprocessing


@dataclass(frozen=True)
class Effect:
    """What the rows along a `path` add, or just their `column`, and how their most unusual figure stands."""

    path: str
    column: str
    value: str
    effect: float
    without: float


@dataclass(frozen=True)
class RowExplanation:
    """What lies behind `value`: the probability of the class or label `explained`, or a predicted quantity.

    `without` is that value once some inputs are set to their means in training. An `effect` is how much they add: to
    the log-odds of a probability, or to a quantity. Effects are taken one at a time, so they do not add up.
    """

    row: str
    label: Any
    prediction: Any
    explained: Any
    value: float
    paths: list[Effect]
    columns: list[Effect]


def input_groups(preprocessing: Preprocessing) -> Iterator[tuple[str, str, np.ndarray]]:
    """The places of the inputs of each path, under the column "", and of each of its columns."""
    start = 0
    for path in preprocessing.paths:
        columns = np.array(path.columns)
        yield path.name, "", start + np.arange(len(columns))
        for column in dict.fromkeys(path.columns):
            yield path.name, column, start + np.flatnonzero(columns == column)
        start += len(columns)


def predict_altered(inputs: TableInputs, ensemble: Ensemble, cases: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The predictions for `cases` if they had these inputs along the paths."""
    altered = copy.copy(inputs)
    altered.features = features
    altered.own = inputs.own[cases]
    return altered.predict(ensemble)


def explain_row(
    inputs: TableInputs, ensemble: Ensemble, case: int, name: str, known: Any, label: Any, top: int
) -> RowExplanation:
    groups = list(input_groups(inputs.preprocessing))
    features = inputs.features[[case] * (1 + len(groups))]
    for row, (_, _, places) in enumerate(groups, 1):
        features[row, places] = 0
    predictions = predict_altered(inputs, ensemble, np.full(len(features), case), features)
    found = effects_of(inputs.target, predictions, label)
    details = [detail for path in inputs.preprocessing.paths for detail in path.details]
    effects = []
    for place, effect, without in found.changes:
        path, column, places = groups[place]
        effects.append(Effect(path, column, _describe(features[0], places, details) if column else "", effect, without))
    paths = [each for each in effects if not each.column][:top]
    columns = [each for each in effects if each.column][:top]
    return RowExplanation(name, known, found.prediction, found.explained, found.value, paths, columns)


def _describe(row: np.ndarray, places: np.ndarray, details: list[str]) -> str:
    if not len(filled := places[row[places] != GAP]):
        return "none"
    place = filled[abs(row[filled]).argmax()]
    distance = f"{abs(row[place]):.1f} deviations {'above' if row[place] > 0 else 'below'} the usual"
    return f"{details[place]}: {distance}" if details[place] else distance
