"""Predicting links, from tables or a data set."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.io.edges import EdgeList, kinds_of
from lapwave.io.ids import id_keys, locate
from lapwave.io.pairs import read_pairs
from lapwave.io.table import count
from lapwave.jobs.job import configured
from lapwave.jobs.source import Source
from lapwave.jobs.unlabelled import UnlabelledJob
from lapwave.learn.links.predictor import LinkPredictor
from lapwave.learn.metrics import format_score
from lapwave.report.links import sections
from lapwave.report.section import Section


@dataclass
class LinkJob(UnlabelledJob):
    """A graph, and what is asked of it: the `top` new neighbours of each node, or scores for some `pairs`."""

    options = ("pairs", "top")

    top: int = 10
    pairs: EdgeList | None = None
    _predicted: pl.DataFrame | None = None  # The report and the cautions read it too.

    @classmethod
    def read(cls, source: Source) -> Self:
        if source.pairs and source.top:
            raise InputError("--pairs scores the pairs that you name, and --top finds pairs. Give only one of them.")
        job = super().read(source)
        job.top = source.top or job.top
        if source.pairs:
            encoding = source.files.encodings.get("edges") if source.files else None
            job.pairs = read_pairs(source.pairs, encoding, job.data.ids, source.rules.endpoints, job.notes)
        return job

    def fit(self, settings: Mapping[str, Any]) -> LinkPredictor:
        return configured(LinkPredictor, settings).fit(self.data.graph, self.data.features, ids=self.data.keys)

    def predict(self, estimator: LinkPredictor) -> pl.DataFrame:
        if self._predicted is None:
            self._predicted = self._neighbors(estimator) if self.pairs is None else self._scores(estimator, self.pairs)
        return self._predicted

    def sections(self, estimator: LinkPredictor) -> list[Section]:
        return sections(estimator.summary_, estimator.histories_, self.predict(estimator))

    def describe(self, estimator: LinkPredictor) -> Iterator[str]:
        summary = estimator.summary_
        yield "Edges: " + ", ".join(f"{size:,} for {part}" for part, size in summary["edges"].items()) + "."
        if summary["bipartite"]:
            yield "Every edge joins two sides, such as users and items, so only such pairs are scored and suggested."
        if summary["inputs_from_graph"]:
            yield "With no features, the nodes' inputs come from their position in the training graph and their degree."
        yield f"Trained {summary['model']} on {summary['device']}. The predictions use all edges."
        attached = format_score("roc_auc", summary["test_attached"])
        yield f"Among pairs whose nodes both kept a training edge, the test ROC AUC is {attached}."

    def cautions(self, estimator: LinkPredictor) -> Iterator[str]:
        yield from super().cautions(estimator)
        if self.pairs is not None and (unknown := self.predict(estimator)["probability"].is_null()).any():
            yield (
                f"Left {count(unknown.sum(), 'pair')} without a probability, for an id that is not in the graph. "
                f"The first is at {self.pairs.table.where(unknown.arg_true()[0])}."
                + ("" if self.kinds else " List such nodes with --nodes.")
            )

    def _neighbors(self, estimator: LinkPredictor) -> pl.DataFrame:
        """A row for each suggestion, with the nodes in the user's order."""
        data, nodes = self.data, self.data.numbers
        header = ["id" if data.ids.name in ("neighbor", "rank", "probability") else data.ids.name, "neighbor"]
        if self.kinds:
            # An id alone would not say whether it names a user or an item.
            nodes, header = np.flatnonzero(self._is_user()), self._user_and_item_columns()
        found = estimator.predict(data.graph, data.features, top=self.top, nodes=nodes, ids=data.keys)
        (rows, ranks), names = np.nonzero(found.nodes >= 0), data.ids.gather(np.argsort(data.numbers))
        ends = names.gather(nodes[rows]), names.gather(found.nodes[rows, ranks])
        chances = found.probabilities[rows, ranks].astype(np.float32)
        return pl.DataFrame({**dict(zip(header, ends, strict=True)), "rank": ranks + 1, "probability": chances})

    def _scores(self, estimator: LinkPredictor, pairs: EdgeList) -> pl.DataFrame:
        """A row for each of the user's rows."""
        data, ends = self.data, [pairs.table[column].cast(pl.String) for column in pairs.ends]
        kinds = self.kinds and (kinds_of(pairs.ends).values() or self.kinds)
        keys = [f"{kind}:" + id_keys(ids) for kind, ids in zip(kinds, ends, strict=False)] or ends
        numbers = locate(pl.concat(keys), pl.Series(data.keys)).reshape(2, -1).T
        if not (is_known := (numbers >= 0).all(axis=1)).any():
            raise InputError(
                f"No row of {pairs.table.file} names two nodes of the graph: the first names {ends[0][0]!r} and "
                f"{ends[1][0]!r}. Write the ids as the edges do."
            )
        # An edge runs from its first column's kind to its second's, whichever the pairs name first.
        numbers = numbers if list(kinds) == list(self.kinds) else numbers[:, ::-1]
        chances = np.full(len(numbers), np.nan, np.float32)
        chances[is_known] = estimator.predict_proba(data.graph, data.features, numbers[is_known], ids=data.keys)
        header = pairs.ends if pairs.table.has_names and "probability" not in pairs.ends else ("source", "target")
        return pl.DataFrame({**dict(zip(header, ends, strict=True)), "probability": chances}, nan_to_null=True)
