"""Predicting links."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from lapwave import report
from lapwave.data.dataset import EDGE, Dataset
from lapwave.data.metrics import format_score
from lapwave.errors import InputError
from lapwave.io.edges.edge_list import EdgeList
from lapwave.io.edges.kinds import find_kinds
from lapwave.io.pairs import read_pairs, with_known_kinds
from lapwave.io.source import Source
from lapwave.jobs.job import Job, describe_parts
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.links.footprint import check_predicting
from lapwave.learn.links.pairs import edges_of
from lapwave.learn.links.predictor import LinkPredictor
from lapwave.learn.links.sides import are_stray
from lapwave.notes import collecting
from lapwave.report.section import Section
from lapwave.wording import count

_TOP = 10


@dataclass
class LinkJob(Job):
    """It names the `top` new neighbours of each node, or scores some `pairs`."""

    unit = "edge"
    options = ("time", "pairs", "top")

    top: int = _TOP
    pairs: EdgeList | None = None

    @classmethod
    def estimator_for(cls, data: Dataset, source: Source) -> type[LinkPredictor]:
        return LinkPredictor

    @classmethod
    def later(cls, source: Source, estimator: LinkPredictor, pairs: Path | None = None, top: int | None = None) -> Self:
        if pairs and top:
            raise InputError("--pairs scores the pairs that you name, and --top finds pairs. Give only one of them.")
        job = cls(with_known_kinds(cls.read(source), estimator.inputs_), estimator, is_later=True, top=top or _TOP)
        data = job.data
        check_predicting(data.graph, data.features, 0 if pairs else job.top * data.graph.num_nodes)
        if pairs:
            encoding = source.files.encodings.get("edges") if source.files else None
            with collecting() as notes:
                job.pairs = read_pairs(pairs, encoding, data.rows.ids, source.rules.endpoints)
            job.data = replace(data, notes=[*data.notes, *notes])
        return job

    def predict(self) -> pl.DataFrame:
        return self._table

    def goal(self) -> str:
        if sides := self._side_sizes():
            return f"Predicts which links are missing between {_both(sides)}."
        return f"Predicts which links are missing among {count(self.data.graph.num_nodes, 'node')}."

    def sections(self) -> list[Section]:
        suggested = self._table
        header = list(self._side_sizes()) or ["Node", "Neighbour"]
        if self.data.kinds:
            header = suggested.columns[:2]
        elif self.estimator.bipartite_:
            # Both sides get suggestions, and a column with a side's name must hold that side alone.
            rows = self.data.rows
            first_side = rows.ids.filter(self._sides[rows.numbers] > 0)
            suggested = suggested.filter(suggested.to_series().is_in(first_side.implode()))
        return report.links.sections(self.estimator.summary_, self.estimator.histories_, suggested, header)

    def describe(self) -> Iterator[str]:
        summary: Summary = self.estimator.summary_
        yield f"Edges: {describe_parts(summary)}."
        if sides := self._side_sizes():
            yield f"The edges join two sides, {_both(sides)}, so only such pairs are scored and suggested."
        if summary["inputs_from_graph"]:
            yield "With no features, the nodes' inputs come from their position in the training graph and their degree."
        yield f"Trained {summary['model']} on {summary['device']}. The predictions use all edges."
        if summary["split_by"] != "time":
            attached = format_score("roc_auc", summary["test_attached"])
            yield f"Among pairs whose nodes both kept a training edge, the test ROC AUC is {attached}."

    def cautions(self) -> Iterator[str]:
        yield from super().cautions()
        if self.estimator.bipartite_:
            yield from self._describe_strays()
        if self.pairs is not None and (unknown := self._table["probability"].is_null()).any():
            yield (
                f"Left {count(unknown.sum(), 'pair')} without a probability, for an id that is not in the graph. "
                f"The first is at {self.pairs.table.where(unknown.arg_true()[0])}."
                + ("" if self.data.kinds else " List such nodes with --nodes.")
            )

    @property
    def _context(self) -> dict[str, Any]:
        return {"times": self.data.relations[EDGE], "ids": self.data.ids}

    @cached_property
    def _table(self) -> pl.DataFrame:
        return self._neighbors() if self.pairs is None else self._scores(self.pairs)

    @cached_property
    def _sides(self) -> np.ndarray:
        """The nodes' sides, of which 1 is that of most ids in the first column of the edges."""
        sides = self.estimator.sides(self.data.graph, ids=self.data.ids)
        return sides if sides[edges_of(self.data.graph)[:, 0]].sum() >= 0 else -sides

    def _side_sizes(self) -> dict[str, int]:
        """For a run on two sides, the number of nodes on each, under the name of the column that lists them."""
        if not self.estimator.bipartite_:
            return {}
        if self.data.kinds:
            return {self.column_of(kind): len(nodes.ids) for kind, nodes in self.data.nodes.items()}
        rules = self.data.rules
        is_by_column = not (self._sides[edges_of(self.data.graph)] == [-1, 1]).all(axis=1).any()
        names = rules.endpoints if rules and rules.endpoints and is_by_column else ("side 1", "side 2")
        return {name: int((self._sides == side).sum()) for name, side in zip(names, (1, -1), strict=True)}

    def _describe_strays(self) -> Iterator[str]:
        ids = self.data.ids
        edges = edges_of(self.data.graph)
        if len(strays := edges[are_stray(edges, self._sides)]):
            yield (
                f"This run links two sides, such as users and items. Left out {count(len(strays), 'edge')} within a "
                f"side, such as {ids[strays[0, 0]]!r} to {ids[strays[0, 1]]!r}."
            )
        if len(open_ := np.flatnonzero(self._sides == 0)):
            yield (
                f"The edges do not show the side of {count(len(open_), 'node')}, such as {ids[open_[0]]!r}. Such "
                "nodes get no new neighbours and are no one's."
            )

    def _neighbors(self) -> pl.DataFrame:
        """A row for each suggestion, with the nodes in the user's order."""
        data = self.data
        ids = data.rows.ids
        if data.kinds:
            # An id alone would not say whether it names a user or an item.
            kinds = sorted(data.kinds, key=lambda kind: kind != "user")
            nodes = np.arange(data.graph.num_nodes)[data.span(kinds[0])]
            header = list(map(self.column_of, kinds))
        else:
            nodes = data.rows.numbers
            header = ["id" if ids.name in ("neighbor", "rank", "probability") else ids.name, "neighbor"]
        found = self.estimator.predict(data.graph, data.features, top=self.top, nodes=nodes, **self._context)
        rows, ranks = np.nonzero(found.nodes >= 0)
        names = ids.gather(np.argsort(data.rows.numbers))
        ends = names.gather(nodes[rows]), names.gather(found.nodes[rows, ranks])
        chances = found.probabilities[rows, ranks].astype(np.float32)
        return pl.DataFrame({**dict(zip(header, ends, strict=True)), "rank": ranks + 1, "probability": chances})

    def _scores(self, pairs: EdgeList) -> pl.DataFrame:
        """A row for each of the user's rows."""
        data = self.data
        ends = [pairs.table[column].cast(pl.String) for column in pairs.ends]
        kinds: list[str | None] = [*data.kinds] or [None, None]
        if data.kinds and data.rules:
            kinds = list(find_kinds(pairs.table, pairs.sides, None, data.rules))
        numbers = np.column_stack(list(map(data.locate, ends, kinds)))
        if not (is_known := (numbers >= 0).all(axis=1)).any():
            raise InputError(
                f"No row of {pairs.table.file} names two nodes of the graph: the first names {ends[0][0]!r} and "
                f"{ends[1][0]!r}. Write the ids as the edges do."
            )
        # An edge runs from its first column's kind to its second's, whichever the pairs name first.
        if kinds[::-1] == data.kinds:
            numbers = numbers[:, ::-1]
        chances = np.full(len(numbers), np.nan, np.float32)
        chances[is_known] = self.estimator.predict_proba(data.graph, data.features, numbers[is_known], **self._context)
        header = pairs.ends if pairs.table.has_names and "probability" not in pairs.ends else ("source", "target")
        return pl.DataFrame({**dict(zip(header, ends, strict=True)), "probability": chances}, nan_to_null=True)


def _both(sides: Mapping[str, int]) -> str:
    return " and ".join(f"{count(size, 'id')} in {name!r}" for name, size in sides.items())
