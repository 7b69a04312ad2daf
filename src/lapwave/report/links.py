"""The report's sections for link prediction."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from lapwave.data.metrics import format_score, metric_name
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.links.scores import NDCG, RECALL
from lapwave.learn.recommendations.model import Recommender
from lapwave.learn.training import History
from lapwave.report.diagnostics import training_curves
from lapwave.report.drawing import COLOURS, INK, new_axes
from lapwave.report.section import Chart, Section, Table
from lapwave.report.summary import methods

_SHOWN = 20


def sections(
    summary: Summary,
    histories: Mapping[str, History],
    neighbors: pl.DataFrame,
    header: Sequence[str],
    recommender: Recommender | None,
) -> list[Section]:
    """`neighbors` has a row for each suggestion: two ids, which `header` names, and then `rank` and `probability`."""
    return [
        _top_of_ranking(summary),
        *([] if recommender is None else [_filters(recommender)]),
        _likeliest(neighbors, header, summary["split_by"] == "time"),
        *([training_curves(histories)] if histories else []),
    ]


def _top_of_ranking(summary: Summary) -> Section:
    intervals = {metric: ends for metric, ends in summary["hits_intervals"].items() if ends}

    def table(metrics: Sequence[str], caption: str = "") -> Table:
        rows = [
            [name, *(format_score(metric, method["scores"]["test"][metric]) for metric in metrics)]
            for name, method in methods(summary).items()
        ]
        return Table(["Method", *map(metric_name, metrics)], rows, caption, marked=0)

    caption = " ".join(
        f"The model's {metric} has a 95% interval of {low:.1%} to {high:.1%}."
        for metric, (low, high) in intervals.items()
    )
    text = (
        "NDCG and recall judge the first 20 of all that could be suggested. The other scores set the held-out edges "
        "against unlinked pairs drawn at random, which is far easier."
    )
    if summary["split_by"] != "time":
        text += (
            " A node that lost all its edges to the split is sure to have a missing one; without such nodes, the test "
            f"ROC AUC is {format_score('roc_auc', summary['test_attached'])}."
        )
    tables = [table([NDCG, RECALL]), table(["roc_auc", *intervals], caption)]
    return Section("The top of the ranking", text, tables=tables)


def _filters(recommender: Recommender) -> Section:
    text = (
        "A user's history is a signal on the items, and the scores are that signal after filtering. Patterns that many "
        "users share have a large eigenvalue, or low frequency; those of a few users, and noise, have a small one."
    )
    if signals := recommender.emphasis.names:
        text += f" A history's items count by {', '.join(signals)}."
    curves = {term.name: curve for term in recommender.terms if (curve := term.filter.response(term.weights))}
    if not curves:
        return Section("The chosen filters", "None of them is a function of the eigenvalues.")
    figure, ax = new_axes("eigenvalue, as a share of the largest", "gain")
    for (values, gains), colour in zip(curves.values(), COLOURS, strict=False):
        ax.plot(values, gains / (np.abs(gains).max() or 1), color=colour)
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.set_xscale("function", functions=(lambda share: np.sqrt(np.abs(share)), np.square))
    ax.set_xlim(0, 1)
    ax.set_xticks([0, 0.01, 0.1, 0.25, 0.5, 1], ["0", "0.01", "0.1", "0.25", "0.5", "1"])
    caption = (
        "Each response is scaled to a peak of 1. Most eigenvalues lie far left. On the right they are few, and a "
        "polynomial is drawn straight from one to the next."
    )
    return Section("The chosen filters", text, [Chart(figure, caption, list(zip(COLOURS, curves, strict=False)))])


def _likeliest(neighbors: pl.DataFrame, header: Sequence[str], is_dated: bool) -> Section:
    best = neighbors.sort("probability", descending=True, maintain_order=True).head(2 * _SHOWN)
    rows: dict[tuple[frozenset[str], float], list[str]] = {}
    for first, second, _, probability in best.iter_rows():
        # A pair and its reverse are one link only if they score alike: user 1 may be offered item 2, and user 2 item 1.
        rows.setdefault((frozenset([first, second]), round(probability, 4)), [first, second, f"{probability:.1%}"])
    meaning = (
        "is that of a link while the graph grows by a tenth"
        if is_dated
        else "supposes that the graph lacks one link in ten, at random"
    )
    text = f"Found with all known edges. A probability {meaning}."
    table = Table([*header, "Probability"], [*rows.values()][:_SHOWN])
    return Section("Likeliest new links", text, tables=[table], leads=True)
