"""Score held-out predictions beside baselines, and say whether the graph helped."""

from collections.abc import Mapping

import numpy as np

from lapwave.data.metrics import Resampling, bootstrap, format_score, metric_name, middle
from lapwave.data.targets import Classes, Target
from lapwave.learn.evaluation.summary import Comparison, Scores, Summary

MODEL = "this model"
# The baseline that sees no edge, for nodes and for whole graphs.
NO_GRAPH = "no graph"
NO_EDGES = "no edges"

# Resampling cannot show how much fewer cases than these differ from others like them.
FEWEST_COMPARED = 20
_FEWEST_RARE = 5
# By the `outcome` of the model's comparison with the baseline that sees no edge.
GRAPH_EFFECTS = {1: "helped", 0: "made no clear difference", -1: "hurt"}


def assess(
    summary: Summary,
    predictions: np.ndarray,
    baselines: Mapping[str, np.ndarray],
    truth: np.ndarray,
    tested: int,
    target: Target,
    can_compare: bool = True,
    resampling: Resampling | None = None,
) -> None:
    """Enter the scores and comparisons for held-out cases, of which the last `tested` are the test's.

    The model is set against each baseline, and then the other baselines against the one without edges. Each
    decides by a rule that is tuned on its own validation predictions.
    """
    validation = slice(len(truth) - tested)
    test = slice(len(truth) - tested, None)
    methods = {name: (target.tuned(each[validation], truth[validation]), each) for name, each in baselines.items()}
    methods[MODEL] = target, predictions

    def scores(name: str) -> Scores:
        rule, guesses = methods[name]
        found = {"validation": rule.scores(guesses[validation], truth[validation])}
        found["test"] = rule.scores(guesses[test], truth[test])
        return Scores(validation=found["validation"][rule.metric], test=found["test"][rule.metric], scores=found)

    def resampled(name: str) -> np.ndarray:
        rule, guesses = methods[name]
        return bootstrap(lambda cases: rule.score(guesses[test][cases], truth[test][cases]), tested, resampling)

    results = {name: scores(name) for name in methods}
    summary.update(results[MODEL])
    summary["metric"] = target.metric
    summary["interval"] = target.interval(predictions[test], truth[test], resampling)
    summary["baselines"] = {name: results[name] for name in baselines}
    if baselines and can_compare:
        samples = {name: resampled(name) for name in methods}
        pairs = [(MODEL, name) for name in baselines]
        if (blind := _edge_free(baselines)) in baselines:
            pairs += [(name, blind) for name in baselines if name != blind]
        summary["comparisons"] = [
            Comparison(
                method=method,
                against=other,
                difference=_test_score(results[method]) - _test_score(results[other]),
                interval=middle(samples[method] - samples[other]),
            )
            for method, other in pairs
        ]


def find_comparison(summary: Summary, method: str, against: str) -> Comparison:
    return next(each for each in summary["comparisons"] if (each["method"], each["against"]) == (method, against))


def outcome(comparison: Comparison) -> int:
    """1 if the method is clearly better, −1 if it is clearly worse, and 0 if the interval holds zero."""
    low, high = comparison["interval"] or (0, 0)
    return int(low > 0) - int(high < 0)


def graph_verdict(summary: Summary) -> str:
    """One sentence on whether the graph helped, from the scores and comparisons that `assess` entered."""
    baselines = summary["baselines"]
    metric = summary["metric"] or ""
    blind = _edge_free(baselines)
    scores = {name: _test_score(each) for name, each in {MODEL: summary, **baselines}.items()}
    shown = {name: format_score(metric, score) for name, score in scores.items()}
    opening = f"test {metric_name(metric)} is"

    gain = outcome(find_comparison(summary, MODEL, blind))
    best = max(baselines, key=scores.__getitem__)
    is_beaten = best != blind and scores[best] > scores[MODEL]
    if gain < 1 and is_beaten and outcome(find_comparison(summary, best, blind)) > 0:
        return (
            f"The graph helped {best}, but not clearly this model: {opening} {shown[best]} for {best}, "
            f"{shown[MODEL]} for this model and {shown[blind]} without the graph."
        )
    sentence = f"The graph {GRAPH_EFFECTS[gain]}: {opening} {shown[MODEL]} with it and {shown[blind]} without"
    if is_beaten:
        is_clear = outcome(find_comparison(summary, MODEL, best)) < 0
        margin = "clearly better" if is_clear else "better, though within noise,"
        sentence += f"; {best} did {margin} at {shown[best]}"
    return sentence + "."


def obstacle_to_comparing(target: Target, predictions: np.ndarray, truth: np.ndarray, unit: str) -> str | None:
    """Why these test cases cannot tell whether the graph helped, if they cannot."""
    if len(truth) < FEWEST_COMPARED:
        return f"It takes {FEWEST_COMPARED} test {unit}s to tell whether the graph helped; this has {len(truth)}."
    if target.score(predictions, truth) is None:
        return f"The test {unit}s are all alike in their target, so they cannot tell whether the graph helped."
    if isinstance(target, Classes) and (rare := len(truth) - np.bincount(truth + 1).max()) < _FEWEST_RARE:
        return (
            f"It takes {_FEWEST_RARE} test {unit}s outside the commonest class to tell whether the graph helped, or to "
            f"trust the interval; this has {rare}."
        )
    return None


def _edge_free(baselines: Mapping[str, object]) -> str:
    return NO_GRAPH if NO_GRAPH in baselines else NO_EDGES


def _test_score(scores: Scores) -> float:
    assert scores["test"] is not None
    return scores["test"]
