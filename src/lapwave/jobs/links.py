"""Predicting links, from tables or a data set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from lapwave.data.metrics import format_score
from lapwave.errors import InputError
from lapwave.io.edges.edge_list import EdgeList, kinds_of
from lapwave.io.pairs import read_pairs
from lapwave.io.source import Source
from lapwave.jobs.job import configured
from lapwave.jobs.kinds import with_known_kinds
from lapwave.jobs.unlabelled import UnlabelledJob
from lapwave.learn.estimator import Estimator
from lapwave.learn.links.footprint import check_predicting
from lapwave.learn.links.pairs import edges_of
from lapwave.learn.links.predictor import LinkPredictor
from lapwave.learn.links.sides import are_stray
from lapwave.notes import collecting
from lapwave.report.links import sections
from lapwave.report.section import Section
from lapwave.tables.ids import id_keys, locate
from lapwave.wording import count


@dataclass
class LinkJob(UnlabelledJob):
    """A graph, and what is asked of it: the `top` new neighbours of each node, or scores for some `pairs`."""

    options = ("pairs", "top")
    cases = "edges"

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
            with collecting() as said:
                job.pairs = read_pairs(source.pairs, encoding, job.data.ids, source.rules.endpoints)
            job.notes += map(str, said)
        return job

    @classmethod
    def open_later(cls, source: Source, estimator: Estimator) -> Self:
        assert isinstance(estimator, LinkPredictor)
        job = cls.open(source)
        suggestions = job.top * job.data.graph.num_nodes if job.pairs is None else 0
        check_predicting(job.data.graph, job.data.features, suggestions)
        if job.kinds:
            job.data, notes = with_known_kinds(job.data, job.kinds, estimator.inputs_)
            job.notes += notes
        return job

    def fit(self, settings: Mapping[str, Any]) -> LinkPredictor:
        return configured(LinkPredictor, settings).fit(self.data.graph, self.data.features, ids=self.data.keys)

    def predict(self, estimator: LinkPredictor) -> pl.DataFrame:
        if self._predicted is None:
            self._predicted = self._neighbors(estimator) if self.pairs is None else self._scores(estimator, self.pairs)
        return self._predicted

    def goal(self, estimator: LinkPredictor, target: Sequence[str]) -> str:
        if kinds := self._kinds_of_node(estimator):
            return f"Predicts which links are missing between {_both(kinds)}."
        return f"Predicts which links are missing among {count(self.data.graph.num_nodes, 'node')}."

    def sections(self, estimator: LinkPredictor) -> list[Section]:
        suggested = self.predict(estimator)
        kinds = self._kinds_of_node(estimator)
        if kinds and not self.kinds:
            # Both sides get suggestions, and a column with a kind's name must hold that kind alone.
            is_first = self._sides(estimator)[self.data.numbers] > 0
            suggested = suggested.filter(suggested.to_series().is_in(self.data.ids.filter(is_first).implode()))
        header = self._user_and_item_columns() if self.kinds else list(kinds) or ["Node", "Neighbour"]
        return sections(estimator.summary_, estimator.histories_, suggested, header)

    def describe(self, estimator: LinkPredictor) -> Iterator[str]:
        summary = estimator.summary_
        yield "Edges: " + ", ".join(f"{size:,} for {part}" for part, size in summary["edges"].items()) + "."
        if kinds := self._kinds_of_node(estimator):
            yield f"The edges join two sides, {_both(kinds)}, so only such pairs are scored and suggested."
        if summary["inputs_from_graph"]:
            yield "With no features, the nodes' inputs come from their position in the training graph and their degree."
        yield f"Trained {summary['model']} on {summary['device']}. The predictions use all edges."
        attached = format_score("roc_auc", summary["test_attached"])
        yield f"Among pairs whose nodes both kept a training edge, the test ROC AUC is {attached}."

    def cautions(self, estimator: LinkPredictor) -> Iterator[str]:
        yield from super().cautions(estimator)
        yield from self._describe_strays(estimator)
        if self.pairs is not None and (unknown := self.predict(estimator)["probability"].is_null()).any():
            yield (
                f"Left {count(unknown.sum(), 'pair')} without a probability, for an id that is not in the graph. "
                f"The first is at {self.pairs.table.where(unknown.arg_true()[0])}."
                + ("" if self.kinds else " List such nodes with --nodes.")
            )

    def _sides(self, estimator: LinkPredictor) -> np.ndarray:
        """The nodes' sides, of which 1 is that of most ids in the first column of the edges."""
        sides = estimator.sides(self.data.graph, ids=self.data.keys)
        return sides if sides[edges_of(self.data.graph)[:, 0]].sum() >= 0 else -sides

    def _kinds_of_node(self, estimator: LinkPredictor) -> dict[str, int]:
        """For a run on two sides, the number of nodes on each, under the name of the column that lists them."""
        if not estimator.bipartite_:
            return {}
        sides = self._sides(estimator)
        edges = edges_of(self.data.graph)
        is_by_column = not (sides[edges] == [-1, 1]).all(axis=1).any()
        names = self.rules.endpoints if self.rules and self.rules.endpoints and is_by_column else ("side 1", "side 2")
        return {name: int((sides == side).sum()) for name, side in zip(names, (1, -1), strict=True)}

    def _describe_strays(self, estimator: LinkPredictor) -> Iterator[str]:
        if not estimator.bipartite_:
            return
        keys = self.data.keys
        sides = self._sides(estimator)
        edges = edges_of(self.data.graph)
        if len(strays := edges[are_stray(edges, sides)]):
            yield (
                f"This run links two sides, such as users and items. Left out {count(len(strays), 'edge')} within a "
                f"side, such as {keys[strays[0, 0]]!r} to {keys[strays[0, 1]]!r}."
            )
        if len(open_ := np.flatnonzero(sides == 0)):
            yield (
                f"The edges do not show the side of {count(len(open_), 'node')}, such as {keys[open_[0]]!r}. Such "
                "nodes get no new neighbours and are no one's."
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


def _both(kinds: Mapping[str, int]) -> str:
    return " and ".join(f"{count(size, 'id')} in {name!r}" for name, size in kinds.items())
