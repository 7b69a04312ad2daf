"""Score predictions for nodes or for whole graphs beside baselines. Only here are test labels read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lapwave.learn.labels import Labels
from lapwave.learn.metrics import format_score, interval, metric_name
from lapwave.learn.splits import Split
from lapwave.learn.targets import Classes, LabelSets, Target

# The baseline that sees no edge, for nodes and for whole graphs.
NO_GRAPH, NO_EDGES = "no graph", "no edges"

_FEWEST_COMPARED, _FEWEST_RARE = 20, 5
_MODEL = "this model"


def unscored(labels: Labels, target: Target, noun: str = "node") -> list[str]:
    """A warning if some of several labels are left out, since a miss on them lowers no score."""
    if not isinstance(target, LabelSets) or not (places := target.left_out):
        return []
    return [
        f"No training or validation {noun} has {len(places):,} of the {len(labels.names):,} labels, such as "
        f"{labels.names[places[0]]!r}. Such labels are neither predicted nor scored."
    ]


def judge(
    predictions: np.ndarray,
    baselines: Mapping[str, np.ndarray],
    truth: np.ndarray,
    split: Split,
    target: Target,
    noun: str = "node",
) -> dict[str, Any]:
    """The scores of predictions for all cases, beside those of the baselines."""
    held_out = {"validation": split.validation, "test": split.test}
    scores = {part: target.scores(predictions[rows], truth[rows]) for part, rows in held_out.items()}

    def rival(guesses: np.ndarray) -> dict[str, float | None]:
        rule = target.tuned(guesses[split.validation], truth[split.validation])
        return {part: rule.score(guesses[rows], truth[rows]) for part, rows in held_out.items()}

    return {
        "metric": target.metric,
        **{part: scores[part][target.metric] for part in scores},
        "interval": target.interval(predictions[split.test], truth[split.test]),
        "scores": scores,
        "baselines": {name: rival(guesses) for name, guesses in baselines.items()},
        "verdict": verdict(predictions, baselines, truth, split, target, noun) if baselines else "",
        "classes": getattr(target, "names", []),
        f"{noun}s": {part: len(rows) for part, rows in split._asdict().items()},
    }


def verdict(
    predictions: np.ndarray,
    baselines: Mapping[str, np.ndarray],
    truth: np.ndarray,
    split: Split,
    target: Target,
    noun: str = "node",
) -> str:
    """One sentence on whether the graph helped the model that made the `(cases, target.width)` `predictions`.

    The model and the baseline that sees no edge are scored on the same resampled cases. A difference counts if its
    95% interval leaves out zero. Each baseline decides by `target.tuned` on its own validation predictions.
    """
    blind = NO_GRAPH if noun == "node" else NO_EDGES
    if len(split.test) < _FEWEST_COMPARED:
        return f"It takes {_FEWEST_COMPARED} test {noun}s to tell whether the graph helped; this has {len(split.test)}."
    expected, ours = truth[split.test], predictions[split.test]
    if target.score(ours, expected) is None:
        return f"The test {noun}s are all alike in their target, so they cannot tell whether the graph helped."
    if isinstance(target, Classes) and (rare := len(expected) - np.bincount(expected + 1).max()) < _FEWEST_RARE:
        # Resampling cannot show how much so few cases differ from others of their class.
        return (
            f"It takes {_FEWEST_RARE} test {noun}s outside the commonest class to tell whether the graph helped, or to "
            f"trust the interval; this has {rare}."
        )
    rules = {name: target.tuned(each[split.validation], truth[split.validation]) for name, each in baselines.items()}
    guesses = {name: each[split.test] for name, each in baselines.items()} | {_MODEL: ours}
    rules[_MODEL] = target
    scores = {name: rules[name].score(each, expected) or 0.0 for name, each in guesses.items()}
    shown = {name: format_score(target.metric, score) for name, score in scores.items()}

    def lead(*pair: str) -> int:
        def difference(cases: np.ndarray) -> float | None:
            a, b = (rules[name].score(guesses[name][cases], expected[cases]) for name in pair)
            return None if a is None or b is None else a - b

        low, high = interval(difference, len(expected)) or (0, 0)
        return int(low > 0) - int(high < 0)

    gain, rival = lead(_MODEL, blind), max(baselines, key=scores.__getitem__)
    is_beaten, opening = rival != blind and scores[rival] > scores[_MODEL], f"test {metric_name(target.metric)} is"
    if gain < 1 and is_beaten and lead(rival, blind) > 0:
        return (
            f"The graph helped {rival}, but not clearly this model: {opening} {shown[rival]} for {rival}, "
            f"{shown[_MODEL]} for this model and {shown[blind]} without the graph."
        )
    effect = {1: "helped", 0: "made no clear difference", -1: "hurt"}[gain]
    sentence = f"The graph {effect}: {opening} {shown[_MODEL]} with it and {shown[blind]} without"
    if is_beaten:
        margin = "clearly better" if lead(_MODEL, rival) < 0 else "better, though within noise,"
        sentence += f"; {rival} did {margin} at {shown[rival]}"
    return sentence + "."
