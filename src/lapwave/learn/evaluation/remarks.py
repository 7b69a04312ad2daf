"""What a score leaves unsaid: how probabilities become answers, and which of its cases are rare or were trained on."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lapwave.data.labels import Labels
from lapwave.data.metrics import average_precision, format_score, format_scores, precision_at
from lapwave.data.targets import Classes, LabelSets, Quantities, Target
from lapwave.data.times import describe_time
from lapwave.learn.evaluation.summary import RareClass, Summary, TargetScores, judged_part
from lapwave.wording import count

# A class is rare if the commonest has this many times its cases. For two classes, that is a third or less.
_RARITY = 2
_TOPS = (10, 100)
_TARGETS_LISTED = 15


def rare_class(target: Target, truth: np.ndarray) -> int | None:
    """The place in `target.names` of the rarest class or label, if it is rare.

    Classes go by their shares in training. A `LabelSets` keeps none, so labels go by `truth`, where they must occur.
    """
    if isinstance(target, Classes):
        sizes = np.array(target.shares)
    elif isinstance(target, LabelSets):
        sizes = (truth == 1).sum(axis=0)
    else:
        return None
    rarest = int(np.where(sizes > 0, sizes, np.inf).argmin())
    return rarest if 0 < _RARITY * sizes[rarest] <= sizes.max() else None


def cutoff(target: Target) -> float | None:
    """The probability from which the rarer of two classes, or any of several labels, is the answer.

    >>> round(cutoff(Classes("roc_auc", ["no", "yes"], [0.9, 0.1], balance=0.5)), 3)
    0.25
    """
    if isinstance(target, LabelSets):
        return target.threshold
    if isinstance(target, Classes) and target.width == 2:
        divisors = np.power(target.shares, target.balance)
        return float(divisors.min() / divisors.sum())
    return None


def decision_rule(target: Target) -> list[str]:
    """A sentence on how probabilities become answers, unless the answer is simply the likeliest class."""
    if isinstance(target, LabelSets):
        fallback = " The likeliest label is always given." if target.never_empty else ""
        return [f"A label is given from a probability of {target.threshold:.0%} on: that is the cut-off.{fallback}"]
    if not isinstance(target, Classes) or not target.balance:
        return []
    rarest = str(target.names[np.argmin(target.shares)])
    if target.width == 2:
        return [
            f"The answer is {rarest!r} wherever its probability passes the cut-off of {cutoff(target):.1%}. "
            "That finds more such cases than 50% would, and raises more false alarms."
        ]
    commonest = str(target.names[np.argmax(target.shares)])
    ratio = (max(target.shares) / min(target.shares)) ** target.balance
    return [
        f"The answer is not always the likeliest class: the cut-offs favour rare ones, so {commonest!r} must be "
        f"{ratio:.1f} times as likely as {rarest!r} to be chosen over it."
    ]


def score_each(target: Target, predictions: np.ndarray, truth: np.ndarray) -> list[TargetScores]:
    """Nothing, unless there are several labels or quantities."""
    if not isinstance(target, LabelSets | Quantities):
        return []
    known = np.count_nonzero(~np.isnan(truth), axis=0).tolist()
    found = zip(target.names, known, target.scores_of_each(predictions, truth), strict=True)
    return [TargetScores(name=name, cases=cases, scores=scores) for name, cases, scores in found]


def describe_each(targets: Sequence[TargetScores]) -> Iterator[str]:
    """A line for each of the first targets."""
    for each in targets[:_TARGETS_LISTED]:
        yield f"  {each['name']}: {format_scores(each['scores'])} ({each['cases']:,} known)"
    if len(targets) > _TARGETS_LISTED:
        yield f"  and {len(targets) - _TARGETS_LISTED:,} more"


def describe_decisions(
    summary: Summary, target: Target, predictions: np.ndarray, truth: np.ndarray, cases: str
) -> None:
    """Enter scores by target, the cut-off, the rare class and remarks, for held-out `cases` such as "test nodes"."""
    summary["targets"] = score_each(target, predictions, truth)
    remarks = summary["remarks"]
    rule = decision_rule(target)
    if isinstance(target, Classes | LabelSets) and (place := rare_class(target, truth)) is not None:
        rare = summary["rare_class"] = _ranking_of(place, target, predictions, truth)
        kind = "class" if isinstance(target, Classes) else "label"
        name = str(rare["name"])
        remarks.append(f"The rarest {kind}, {name!r}, has {rare['cases']:,} of the {len(truth):,} {cases}.")
        remarks += _describe_ranking(rare)
        if not rule and (rare["cases"] or target.width == 2):
            when = "its probability passes the cut-off of 50%" if target.width == 2 else "it is the likeliest class"
            rule = [f"The answer is {name!r} wherever {when}."]
    remarks += rule
    if isinstance(target, Classes):
        remarks += _against_commonest(target, predictions, truth)
    summary["cutoff"] = cutoff(target)


def _ranking_of(place: int, target: Classes | LabelSets, predictions: np.ndarray, truth: np.ndarray) -> RareClass:
    is_known = ~np.isnan(truth[:, place]) if isinstance(target, LabelSets) else slice(None)
    scores = predictions[is_known, place]
    is_rare = target.as_predictions(truth)[is_known, place] == 1
    cases = int(is_rare.sum())
    # At as many as there are, precision and recall are one figure.
    tops = sorted({cases, *(k for k in _TOPS if 2 * k <= len(scores))}) if cases else []
    return RareClass(
        name=target.names[place],
        cases=cases,
        among=len(truth),
        average_precision=average_precision(scores, is_rare),
        precision_at={str(k): precision_at(k, scores, is_rare) for k in tops},
    )


def _describe_ranking(rare: RareClass) -> list[str]:
    if rare["average_precision"] is None:
        return []
    tops = ", ".join(f"{share:.0%} at {int(k):,}" for k, share in rare["precision_at"].items())
    return [
        f"Ranked by its probability, the average precision is {rare['average_precision']:.3f}, where guessing gives "
        f"{rare['cases'] / rare['among']:.3f}. The precision among the top k is {tops}."
    ]


def describe_periods(validation: Any, test: Any, allows_for_drift: bool = True) -> str:
    """From the first time of each held-out part."""
    drift = " The interval allows for how the score varies from one period to the next." if allows_for_drift else ""
    return (
        f"The split is by time: validation starts at {describe_time(validation)}, and the test at "
        f"{describe_time(test)}.{drift}"
    )


def unscored(labels: Labels, target: Target) -> list[str]:
    """A warning if some of several labels are left out, since a miss on them lowers no score."""
    if not isinstance(target, LabelSets) or not (places := target.left_out):
        return []
    return [
        f"No training or validation {labels.unit} has {len(places):,} of the {len(labels.names):,} labels, such as "
        f"{labels.names[places[0]]!r}. Such labels are neither predicted nor scored."
    ]


def describe_fits(summary: Summary, unit: str) -> str:
    """Which model the leading score belongs to, and what the saved one has learnt from."""
    part = judged_part(summary)
    scored = summary["scored_on"] if part == "test" else ["train"]
    learnt = f"the training {unit}s alone" if len(scored) == 1 else f"the training and validation {unit}s"
    chosen = f"The model was chosen by {summary['folds']}-fold cross-validation. " if summary["folds"] else ""
    if not (later := summary["fitted_on"][len(scored) :]):
        return f"{chosen}The {part} score is that of the saved model, which has learnt from {learnt}."
    return (
        f"{chosen}The {part} score is that of the model as it was after learning from {learnt}. The saved model, which "
        f"predicts the unlabelled {unit}s, has learnt from the {' and '.join(later)} {unit}s too."
    )


def describe_score(
    target: Target, predictions: np.ndarray, labels: Labels, trained_on: np.ndarray | None, sees_earlier: bool = False
) -> Iterator[str]:
    """The score on all labelled cases and, if those that the model was `trained_on` are known, on the others."""
    cases, truth = labels.encoded_by(target)

    def scores(rows: np.ndarray | slice) -> str:
        return format_scores(target.scores(predictions[cases[rows]], truth[rows]))

    labelled = count(len(cases), f"labelled {labels.unit}")
    how = "from earlier rows alone" if sees_earlier else "without this table's labels"
    yield f"Score on the {labelled}, predicted {how}: {scores(slice(None))}."
    if isinstance(target, Quantities):
        yield from describe_each(score_each(target, predictions[cases], truth))
    if isinstance(target, Classes) and (unknown := np.count_nonzero(truth < 0)):
        yield f"The class of {unknown:,} of them is new to the run, which cannot predict it."
    if trained_on is None:
        yield "Any of them that the run was trained on make that score too good."
    elif (is_fitted := np.isin(cases, trained_on)).any():
        rest = "" if is_fitted.all() else f" On the others: {scores(~is_fitted)}."
        yield f"The training part held {is_fitted.sum():,} of them, which makes that score too good.{rest}"


def _against_commonest(target: Classes, predictions: np.ndarray, truth: np.ndarray) -> list[str]:
    commonest = int(np.argmax(target.shares))
    constant = float(np.mean(truth == commonest))
    accuracy = target.score(predictions, truth, "accuracy")
    if accuracy is None or accuracy >= constant:
        return []
    reason = " That would find no other class; the cut-off gives up accuracy to find them." if target.balance else ""
    return [
        f"The accuracy of {format_score('accuracy', accuracy)} is below the {format_score('accuracy', constant)} of "
        f"always answering {str(target.names[commonest])!r}.{reason}"
    ]
