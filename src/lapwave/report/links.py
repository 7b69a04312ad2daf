"""The report's sections for link prediction."""

from collections.abc import Mapping, Sequence

import polars as pl

from lapwave.data.metrics import format_score, metric_name
from lapwave.learn.evaluation.summary import Scores, Summary
from lapwave.learn.training import History
from lapwave.report.diagnostics import training_curves
from lapwave.report.section import Section, Table

_SHOWN = 20


def sections(
    summary: Summary, histories: Mapping[str, History], neighbors: pl.DataFrame, header: Sequence[str]
) -> list[Section]:
    """`neighbors` has a row for each suggestion: two ids, which `header` names, and then `rank` and `probability`."""
    return [
        _top_of_ranking(summary),
        _likeliest(neighbors, header, summary["split_by"] == "time"),
        training_curves(histories),
    ]


def _top_of_ranking(summary: Summary) -> Section:
    intervals = {metric: ends for metric, ends in summary["hits_intervals"].items() if ends}
    methods: dict[str, Scores] = {"this model": summary, **summary["baselines"]}
    rows = [
        [name, *(format_score(metric, method["scores"]["test"][metric]) for metric in ["roc_auc", *intervals])]
        for name, method in methods.items()
    ]
    caption = " ".join(
        f"The model's {metric} has a 95% interval of {low:.1%} to {high:.1%}."
        for metric, (low, high) in intervals.items()
    )
    text = (
        "The test sets edges that were held out against unlinked pairs drawn at random. Hits@k is the share of the "
        "edges that score above all but k − 1 of those pairs."
    )
    if summary["split_by"] != "time":
        text += (
            " A node that lost all its edges to the split is sure to have a missing one; without such nodes, the test "
            f"ROC AUC is {format_score('roc_auc', summary['test_attached'])}."
        )
    table = Table(["Method", *map(metric_name, ["roc_auc", *intervals])], rows, caption, marked=0)
    return Section("The top of the ranking", text, tables=[table])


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
    return Section("Likeliest new links", text, tables=[Table([*header, "Probability"], [*rows.values()][:_SHOWN])])
