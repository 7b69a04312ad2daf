"""Predicting links, from tables or a data set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.io.columns import describe_unlearnt
from lapwave.io.edges import EdgeList
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.ids import id_keys, locate
from lapwave.io.pairs import kinds_of_ends, read_pairs, with_kinds_apart
from lapwave.io.table import count
from lapwave.jobs.job import Job, configured
from lapwave.jobs.nodes import NodeJob
from lapwave.jobs.source import Source
from lapwave.learn.links.predictor import LinkPredictor
from lapwave.learn.metrics import format_score
from lapwave.report.links import sections
from lapwave.report.section import Section

_TOP = 10


@dataclass
class LinkJob(Job):
    """A graph, and what is asked of it: the `top` new neighbours of each node, or scores for some `pairs`."""

    data: NodeJob
    kinds: Sequence[str]  # of the two ends, where users and items are numbered separately
    top: int
    pairs: EdgeList | None = None
    predicted: pl.DataFrame = field(default_factory=pl.DataFrame)

    def __post_init__(self) -> None:
        self.notes, self.rules = self.data.notes, self.data.rules

    @classmethod
    def read(cls, source: Source) -> Self:
        for option, given in [("--target", source.target or source.target_type), ("--split", source.split)]:
            if given:
                raise InputError(f"Links are learnt from the edges, which are split at random. Leave out {option}.")
        if source.pairs and source.top:
            raise InputError("--pairs scores the pairs that you name, and --top finds pairs. Give only one of them.")
        if source.files is None:
            job = cls(NodeJob.read(source), [], source.top or _TOP)
        else:
            tables = read_graph_tables(source.files, source.rules, ignore=source.ignore)
            kinds = kinds_of_ends(tables)
            job = cls(
                NodeJob.from_tables(with_kinds_apart(tables, kinds) if kinds else tables), kinds, source.top or _TOP
            )
        if source.pairs:
            encoding = source.files.encodings.get("edges") if source.files else None
            job.pairs = read_pairs(source.pairs, encoding, job.data.ids, source.rules.endpoints, job.notes)
        return job

    def fit(self, settings: Mapping[str, Any]) -> LinkPredictor:
        return configured(LinkPredictor, settings).fit(self.data.graph, self.data.features, ids=self.data.keys)

    def predict(self, estimator: LinkPredictor) -> pl.DataFrame:
        self.predicted = self._neighbors(estimator) if self.pairs is None else self._scores(estimator, self.pairs)
        return self.predicted

    def sections(self, estimator: LinkPredictor) -> list[Section]:
        return sections(estimator.summary_, estimator.histories_, self.predicted)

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
        yield from describe_unlearnt(estimator.inputs_.unknown_categories(self.data.features))
        if self.pairs is not None and (unknown := self.predicted["probability"].is_null()).any():
            yield (
                f"Left {count(unknown.sum(), 'pair')} without a probability, for an id that is not in the graph. "
                f"The first is at {self.pairs.table.where(unknown.arg_true()[0])}. List such nodes with --nodes."
            )

    def _neighbors(self, estimator: LinkPredictor) -> pl.DataFrame:
        """A row for each suggestion, with the nodes in the user's order."""
        data, nodes = self.data, self.data.numbers
        header = ["id" if data.ids.name in ("neighbor", "rank", "probability") else data.ids.name, "neighbor"]
        if self.kinds and self.rules and self.rules.endpoints:
            # An id alone would not say whether it names a user or an item.
            nodes = np.flatnonzero([key.startswith("user:") for key in data.keys])
            header = [self.rules.endpoints[self.kinds.index(kind)] for kind in ("user", "item")]
        found = estimator.predict(data.graph, data.features, top=self.top, nodes=nodes, ids=data.keys)
        (rows, ranks), names = np.nonzero(found.nodes >= 0), data.ids.gather(np.argsort(data.numbers))
        ends = names.gather(nodes[rows]), names.gather(found.nodes[rows, ranks])
        chances = found.probabilities[rows, ranks].astype(np.float32)
        return pl.DataFrame({**dict(zip(header, ends, strict=True)), "rank": ranks + 1, "probability": chances})

    def _scores(self, estimator: LinkPredictor, pairs: EdgeList) -> pl.DataFrame:
        """A row for each of the user's rows."""
        data, ends = self.data, [pairs.table[column].cast(pl.String) for column in pairs.ends]
        keys = [f"{kind}:" + id_keys(ids) for kind, ids in zip(self.kinds, ends, strict=False)] or ends
        numbers = locate(pl.concat(keys), pl.Series(data.keys)).reshape(2, -1).T
        if not (is_known := (numbers >= 0).all(axis=1)).any():
            raise InputError(
                f"No row of {pairs.table.file} names two nodes of the graph: the first names {ends[0][0]!r} and "
                f"{ends[1][0]!r}. Write the ids as the edges do."
            )
        chances = np.full(len(numbers), np.nan, np.float32)
        chances[is_known] = estimator.predict_proba(data.graph, data.features, numbers[is_known], ids=data.keys)
        header = pairs.ends if pairs.table.has_names and "probability" not in pairs.ends else ("source", "target")
        return pl.DataFrame({**dict(zip(header, ends, strict=True)), "probability": chances}, nan_to_null=True)
