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
from lapwave.data.rules import UNUSED_EDGE_COLUMN
from lapwave.errors import InputError
from lapwave.io.edges.edge_list import EdgeList
from lapwave.io.edges.kinds import find_kinds
from lapwave.io.pairs import read_pairs, with_known_kinds
from lapwave.io.source import Source
from lapwave.jobs.job import Job, describe_parts
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.links.catalogue import Catalogue, Visit
from lapwave.learn.links.explanation import LinkExplanation
from lapwave.learn.links.footprint import check_predicting
from lapwave.learn.links.neighbors import check_top
from lapwave.learn.links.pairs import PairSpace, edges_of
from lapwave.learn.links.predictor import LinkPredictor
from lapwave.learn.links.sides import are_stray
from lapwave.learn.links.users import users_first
from lapwave.notes import Note, collecting
from lapwave.report.section import Section
from lapwave.tables.ids import id_keys, locate
from lapwave.tables.table import name_key
from lapwave.wording import count, listing

_TOP = 10


@dataclass
class LinkJob(Job):
    """It names the `top` new neighbours of each node, or scores some `pairs`."""

    unit = "edge"
    options = ("split", "time", "pairs", "top")

    top: int = _TOP
    pairs: EdgeList | None = None

    @classmethod
    def estimator_for(cls, data: Dataset, source: Source) -> type[LinkPredictor]:
        return LinkPredictor

    @classmethod
    def read(cls, source: Source) -> Dataset:
        if source.split and source.files is None:
            raise InputError("For links, --split names a column of --edges. Leave it out.")
        data = super().read(replace(source, needs_edge_columns=True))
        return _with_ratings_named(data, source) if data.rules and data.relations[EDGE].columns is not None else data

    @classmethod
    def later(cls, source: Source, estimator: LinkPredictor, pairs: Path | None = None, top: int | None = None) -> Self:
        if pairs and top:
            raise InputError("--pairs scores the pairs that you name, and --top finds pairs. Give only one of them.")
        if isinstance(model := estimator.model_, Catalogue):
            source = _for_histories(source, model)
            known = [*model.users, *model.items]
        else:
            known = estimator.inputs_.position.ids if estimator.inputs_.position else []
        job = cls(with_known_kinds(cls.read(source), known), estimator, is_later=True, top=top or _TOP)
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

    def explain(self, node: str, label: str | None, top: int) -> LinkExplanation:
        """Why `label` is suggested to `node`, or else why its first suggestion is."""
        users, items = self._kinds or (None, None)
        own = self._key(node, users)
        other = label and self._key(label, items)
        return self.estimator.explain(self.data.graph, self.data.features, own, other, top=top, **self._context)

    def goal(self) -> str:
        if sides := self._side_sizes():
            return f"Predicts which links are missing between {_both(sides)}."
        return f"Predicts which links are missing among {count(self.data.graph.num_nodes, 'node')}."

    def contents(self) -> str:
        return f"up to {self.top} suggestions for each id in its first column, the likeliest first"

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
        recommender = self.estimator.model_.recommender if self.estimator.recommends else None
        return report.links.sections(self.estimator.summary_, self.estimator.histories_, suggested, header, recommender)

    def describe(self) -> Iterator[str]:
        summary: Summary = self.estimator.summary_
        yield f"Edges: {describe_parts(summary)}."
        if sides := self._side_sizes():
            yield f"The edges join two sides, {_both(sides)}, so only such pairs are scored and suggested."
        if summary["inputs_from_graph"]:
            yield "With no features, the nodes' inputs come from their position in the training graph and their degree."
        used = "The predictions use all edges, the test's too."
        if self.estimator.recommends:
            recommender = self.estimator.model_.recommender
            yield f"Chose {summary['model']}. {used}"
            if signals := recommender.emphasis.names:
                yield f"A history's items count by {', '.join(signals)}."
            if summary["split_by"] == "time":
                yield (
                    "The lists are of what users will take next, so they favour what is taken now. For pairs that are "
                    "missing from any time, such as rows that you held out at random, pass --time none."
                )
            return
        yield f"Trained {summary['model']} on {summary['device']}. {used}"
        if summary["split_by"] != "time":
            attached = format_score("roc_auc", summary["test_attached"])
            yield f"Among pairs whose nodes both kept a training edge, the test ROC AUC is {attached}."

    def cautions(self) -> Iterator[str]:
        if not self.estimator.recommends or self.estimator.model_.reads_features:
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
    def _visit(self) -> Visit | None:
        """A recommender also suggests and scores the items that these edges do not name."""
        if not self.estimator.recommends:
            return None
        return self.estimator.visit(self.data.graph, self.data.features, **self._context)

    @cached_property
    def _absent(self) -> pl.Series:
        """The ids of those items, which are numbered after the graph's nodes."""
        keys = pl.Series(self._visit.ids[self.data.graph.num_nodes :] if self._visit else [], dtype=pl.String)
        return keys.str.strip_prefix(f"{self._kinds[1]}:") if self.data.kinds else keys

    @property
    def _kinds(self) -> list[str]:
        return users_first(self.data)

    @cached_property
    def _table(self) -> pl.DataFrame:
        return self._neighbors() if self.pairs is None else self._scores(self.pairs)

    @cached_property
    def _sides(self) -> np.ndarray:
        """The nodes' sides, of which 1 is that of most ids in the first column of the edges."""
        sides = self.estimator.sides(self.data.graph, ids=self.data.ids)
        return sides if sides[edges_of(self.data.graph)[:, 0]].sum() >= 0 else -sides

    def _key(self, name: str, kind: str | None) -> str:
        """What the model calls a node that is named by its id or, as explanations write it, such as "user:1"."""
        key = id_keys(pl.Series([name.strip()]))[0]
        if kind is None or (key.startswith(f"{kind}:") and f"{kind}:{key}" not in self.data.ids):
            return key
        return f"{kind}:{key}"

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
        if not self.estimator.recommends and len(open_ := np.flatnonzero(self._sides == 0)):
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
            nodes = np.arange(data.graph.num_nodes)[data.span(self._kinds[0])]
            header = list(map(self.column_of, self._kinds))
        else:
            nodes = data.rows.numbers
            header = ["id" if ids.name in ("neighbor", "rank", "probability") else ids.name, "neighbor"]
        if self._visit:
            check_top(self.top, len(nodes))
            found = self._visit.neighbors(nodes, self.top)
        else:
            found = self.estimator.predict(data.graph, data.features, top=self.top, nodes=nodes, **self._context)
        rows, ranks = np.nonzero(found.nodes >= 0)
        names = pl.concat([ids.gather(np.argsort(data.rows.numbers)), self._absent])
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
        numbers = np.column_stack(list(map(self._locate, ends, kinds)))
        if not (is_known := (numbers >= 0).all(axis=1)).any():
            raise InputError(
                f"No row of {pairs.table.file} names two nodes of the graph: the first names {ends[0][0]!r} and "
                f"{ends[1][0]!r}. Write the ids as the edges do."
            )
        # An edge runs from its first column's kind to its second's, whichever the pairs name first.
        if kinds[::-1] == data.kinds:
            numbers = numbers[:, ::-1]
        chances = np.full(len(numbers), np.nan, np.float32)
        known = numbers[is_known]
        if self._visit:
            chances[is_known] = self._visit.probabilities(known)
        else:
            chances[is_known] = self.estimator.predict_proba(data.graph, data.features, known, **self._context)
        header = pairs.ends if pairs.table.has_names and "probability" not in pairs.ends else ("source", "target")
        return pl.DataFrame({**dict(zip(header, ends, strict=True)), "probability": chances}, nan_to_null=True)

    def _locate(self, ids: pl.Series, kind: str | None) -> np.ndarray:
        found = self.data.locate(ids, kind)
        if not len(self._absent) or (kind and kind != self._kinds[1]):
            return found
        absent = locate(id_keys(ids), self._absent)
        return np.where(absent < 0, found, self.data.graph.num_nodes + absent)


def _with_ratings_named(data: Dataset, source: Source) -> Dataset:
    """The reader takes the edges' columns for unused, but between two sides their numbers are tried as ratings."""
    assert data.rules
    if not data.kinds and not PairSpace.of(data.graph).bipartite:
        return data
    notes = [note for note in data.notes if note.topic != "edge columns"]
    if source.rules.settled:
        return replace(data, notes=notes)
    types = data.rules.edge_columns or {}
    others = [name for name, use in data.rules.column_uses.items() if use == UNUSED_EDGE_COLUMN]
    if not (ratings := [name for name in others if types.get(name_key(name)) in ("number", "boolean")]):
        return data
    unused = [name for name in others if name not in ratings]
    rest = f" Edge columns not used: {listing(unused)}." if unused else ""
    notes.append(Note(f"The edges' numbers are tried as ratings: {listing(ratings)}.{rest}"))
    uses = {**data.rules.column_uses, **dict.fromkeys(ratings, "tried as a rating")}
    return replace(data, notes=notes, rules=replace(data.rules, column_uses=uses))


def _for_histories(source: Source, catalogue: Catalogue) -> Source:
    """A recommender keeps what it needs of the items. So a later node table only has to name users with no history."""
    rules = replace(source.rules, unknown_ids="add") if source.rules.unknown_ids == "error" else source.rules
    if catalogue.reads_features or source.files is None:
        return replace(source, rules=rules)
    rules = replace(rules, id=None, node_kind=None, node_columns=None, columns={}, sparse_features=None)
    return replace(source, files=replace(source.files, features=None), rules=rules)


def _both(sides: Mapping[str, int]) -> str:
    return " and ".join(f"{count(size, 'id')} in {name!r}" for name, size in sides.items())
