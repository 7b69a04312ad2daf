"""Score predictions for nodes, whole graphs or links beside baselines. Only here are test labels read."""

from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np

from lapwave.data.labels import Labels
from lapwave.data.metrics import Score, bootstrap, format_score, metric_name, middle
from lapwave.data.splits import Split
from lapwave.data.targets import Classes, LabelSets, Target
from lapwave.learn.evaluation.remarks import describe_decisions

MODEL = "this model"
# The baseline that sees no edge, for nodes and for whole graphs.
NO_GRAPH = "no graph"
NO_EDGES = "no edges"

# Resampling cannot show how much fewer cases than these differ from others like them.
FEWEST_COMPARED = 20
_FEWEST_RARE = 5


class Scoring(Protocol):
    """How predictions are scored: the part of a `Target` that links have too."""

    @property
    def metric(self) -> str: ...
    def score(self, predictions: np.ndarray, truth: np.ndarray) -> Score: ...
    def scores(self, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]: ...
    def interval(self, predictions: np.ndarray, truth: np.ndarray) -> list[float] | None: ...
    def tuned(self, predictions: np.ndarray, truth: np.ndarray) -> Self: ...


def blanked(truth: np.ndarray, split: Split) -> np.ndarray:
    """The truth of the training and validation cases, and zeros elsewhere: what is never handed on cannot leak."""
    seen = np.concatenate([split.train, split.validation])
    kept = np.zeros_like(truth)
    kept[seen] = truth[seen]
    return kept


def tuned_score(scoring: Scoring, predictions: np.ndarray, truth: np.ndarray) -> Score:
    """The leading score of validation predictions, by the rule of decision that suits them."""
    return scoring.tuned(predictions, truth).score(predictions, truth)


def unscored(labels: Labels, target: Target, noun: str = "node") -> list[str]:
    """A warning if some of several labels are left out, since a miss on them lowers no score."""
    if not isinstance(target, LabelSets) or not (places := target.left_out):
        return []
    return [
        f"No training or validation {noun} has {len(places):,} of the {len(labels.names):,} labels, such as "
        f"{labels.names[places[0]]!r}. Such labels are neither predicted nor scored."
    ]


def assess(
    predictions: np.ndarray,
    baselines: Mapping[str, np.ndarray],
    truth: np.ndarray,
    split: Split,
    scoring: Scoring,
    can_compare: bool = True,
) -> dict[str, Any]:
    """The part of a summary that every task has: the scores of the model and the baselines, and their comparisons.

    A comparison is the test score of a "method" less that of the one it is set "against", with a 95% interval from
    scoring both on the same resampled cases. The model is set against each baseline, and then the other baselines
    against the one that sees no edge. Each baseline decides by a rule that is tuned on its own validation predictions.
    """
    held_out = {"validation": split.validation, "test": split.test}
    methods = {MODEL: (scoring, predictions)}
    for name, guesses in baselines.items():
        methods[name] = scoring.tuned(guesses[split.validation], truth[split.validation]), guesses

    results: dict[str, dict[str, Any]] = {}
    for name, (rule, guesses) in methods.items():
        scores = {part: rule.scores(guesses[rows], truth[rows]) for part, rows in held_out.items()}
        results[name] = {part: scores[part][scoring.metric] for part in held_out} | {"scores": scores}

    comparisons = []
    if baselines and can_compare:
        resampled = {
            name: _resampled(rule, guesses[split.test], truth[split.test]) for name, (rule, guesses) in methods.items()
        }
        pairs = [(MODEL, name) for name in baselines]
        pairs += [(name, NO_GRAPH) for name in baselines if NO_GRAPH in baselines and name != NO_GRAPH]
        comparisons = [
            {
                "method": method,
                "against": other,
                "difference": results[method]["test"] - results[other]["test"],
                "interval": middle(resampled[method] - resampled[other]),
            }
            for method, other in pairs
        ]
    return {
        "metric": scoring.metric,
        **results[MODEL],
        "interval": scoring.interval(predictions[split.test], truth[split.test]),
        "baselines": {name: results[name] for name in baselines},
        "comparisons": comparisons,
    }


def find_comparison(summary: Mapping[str, Any], method: str, against: str) -> Mapping[str, Any]:
    return next(each for each in summary["comparisons"] if (each["method"], each["against"]) == (method, against))


def outcome(comparison: Mapping[str, Any]) -> int:
    """1 if the method is clearly better, −1 if it is clearly worse, and 0 if the interval holds zero."""
    low, high = comparison["interval"] or (0, 0)
    return int(low > 0) - int(high < 0)


def judge(
    predictions: np.ndarray,
    baselines: Mapping[str, np.ndarray],
    truth: np.ndarray,
    split: Split,
    target: Target,
    noun: str = "node",
) -> dict[str, Any]:
    """`assess` for the `(cases, target.width)` predictions of all nodes or graphs, with a verdict and remarks."""
    obstacle = _obstacle(target, predictions[split.test], truth[split.test], noun)
    summary = assess(predictions, baselines, truth, split, target, can_compare=not obstacle)
    part = "test" if len(split.test) else "validation"
    judged = getattr(split, part)
    return {
        **summary,
        "verdict": (obstacle or verdict(summary)) if baselines else "",
        **describe_decisions(target, predictions[judged], truth[judged], f"{part} {noun}s"),
        "classes": getattr(target, "names", []),
        f"{noun}s": {part: len(rows) for part, rows in split._asdict().items()},
    }


def verdict(summary: Mapping[str, Any]) -> str:
    """One sentence on whether the graph helped, from the scores and comparisons that `assess` gave."""
    baselines = summary["baselines"]
    blind = NO_GRAPH if NO_GRAPH in baselines else NO_EDGES
    scores = {name: each["test"] for name, each in {MODEL: summary, **baselines}.items()}
    shown = {name: format_score(summary["metric"], score) for name, score in scores.items()}
    opening = f"test {metric_name(summary['metric'])} is"

    gain = outcome(find_comparison(summary, MODEL, blind))
    rival = max(baselines, key=scores.__getitem__)
    is_beaten = rival != blind and scores[rival] > scores[MODEL]
    if gain < 1 and is_beaten and outcome(find_comparison(summary, rival, blind)) > 0:
        return (
            f"The graph helped {rival}, but not clearly this model: {opening} {shown[rival]} for {rival}, "
            f"{shown[MODEL]} for this model and {shown[blind]} without the graph."
        )
    effect = {1: "helped", 0: "made no clear difference", -1: "hurt"}[gain]
    sentence = f"The graph {effect}: {opening} {shown[MODEL]} with it and {shown[blind]} without"
    if is_beaten:
        is_clear = outcome(find_comparison(summary, MODEL, rival)) < 0
        margin = "clearly better" if is_clear else "better, though within noise,"
        sentence += f"; {rival} did {margin} at {shown[rival]}"
    return sentence + "."


def _resampled(rule: Scoring, predictions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return bootstrap(lambda cases: rule.score(predictions[cases], truth[cases]), len(truth))


def _obstacle(target: Target, predictions: np.ndarray, truth: np.ndarray, noun: str) -> str | None:
    """Why these test cases cannot tell two methods apart, if they cannot."""
    if len(truth) < FEWEST_COMPARED:
        return f"It takes {FEWEST_COMPARED} test {noun}s to tell whether the graph helped; this has {len(truth)}."
    if target.score(predictions, truth) is None:
        return f"The test {noun}s are all alike in their target, so they cannot tell whether the graph helped."
    if isinstance(target, Classes) and (rare := len(truth) - np.bincount(truth + 1).max()) < _FEWEST_RARE:
        return (
            f"It takes {_FEWEST_RARE} test {noun}s outside the commonest class to tell whether the graph helped, or to "
            f"trust the interval; this has {rare}."
        )
    return None
