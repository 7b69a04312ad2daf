"""Predicting something of each node, from tables or a data set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from lapwave.data.column_types import describe_unlearnt
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.datasets import load_dataset
from lapwave.io.graph_tables import GraphTables, read_graph_tables
from lapwave.io.predictions import is_formula, prediction_table
from lapwave.io.source import Source
from lapwave.io.store import Store, is_store, open_store
from lapwave.io.store.adjacency import Counts
from lapwave.jobs.job import Job, configured
from lapwave.learn.estimator import Estimator
from lapwave.learn.evaluation.remarks import decision_rule
from lapwave.learn.footprint import check_tables
from lapwave.learn.nodes.estimators import NodeClassifier, NodeEstimator, NodeRegressor
from lapwave.report.nodes import sections
from lapwave.report.section import Section
from lapwave.tables.table import NoColumnError, name_key
from lapwave.wording import count, listing


@dataclass
class NodeJob(Job):
    """A graph with all that a node estimator needs."""

    options = ("target", "target_type", "split")

    graph: Graph
    features: Any
    labels: Any
    split: Any
    keys: list[str]  # the id of each node
    ids: pl.Series  # as the user wrote them, in the user's order
    numbers: np.ndarray  # the node that each of `ids` names
    rules: Rules | None
    notes: list[str]
    target_type: str | None = None
    store: str | None = None  # the folder, if that is where the data came from
    fitted: NodeEstimator | None = None
    outcome: Sequence[str] = ()  # what the last prediction had to say

    @classmethod
    def read(cls, source: Source) -> Self:
        if source.dataset and is_store(source.dataset):
            return cls.from_store(source)
        if source.files is None:
            return cls.from_dataset(str(source.dataset))
        if not source.target and not source.rules.settled:
            raise InputError("Name the column to predict with --target.")
        check_tables([source.files.edges, source.files.nodes, source.files.features])
        return cls.from_tables(read_graph_tables(source.files, source.rules, **source.columns))

    @classmethod
    def open_later(cls, source: Source, estimator: Estimator) -> Self:
        """`open` for a saved run. Tables that have its target give their labels too."""
        assert isinstance(estimator, NodeEstimator)
        job = cls._with_any_labels(source, estimator)
        # Like a table's further columns, features that the run was not trained on are left out.
        job.features = job.features if estimator.inputs_.blocks else None
        return job

    @classmethod
    def _with_any_labels(cls, source: Source, estimator: NodeEstimator) -> Self:
        trained = estimator.source_ or {}
        if source.files is None or not trained.get("target"):
            return cls.open(source)
        try:
            return cls.open(replace(source, target=trained["target"], target_type=estimator.target_.kind))
        except InputError as error:
            job = cls.open(replace(source, target=()))
            if source.files.nodes and not isinstance(error, NoColumnError):
                job.notes.append(f"The labels are not used. {error}")
            return job

    @classmethod
    def from_tables(cls, tables: GraphTables) -> Self:
        graph, (source, target) = tables.build_graph(), tables.edges
        isolated = int((np.bincount(tables.edges.ravel(), minlength=graph.num_nodes) == 0).sum())
        counts = Counts(len(source), len(np.unique(source[source == target])), isolated)
        return cls(
            graph,
            tables.features,
            tables.labels,
            tables.parts,
            tables.keys,
            tables.ids,
            tables.numbers,
            tables.rules,
            [*tables.notes, *_describe_graph(graph, counts, tables.ids)],
            tables.target_type,
        )

    @classmethod
    def from_store(cls, source: Source) -> Self:
        store = open_store(str(source.dataset))
        _check_columns(store, source)
        job = cls(
            store.graph,
            store.features,
            store.labels,
            store.split,
            store.ids.to_list(),
            store.written_ids,
            store.numbers,
            store.rules,
            [*store.notes, *_describe_graph(store.graph, store.counts, store.written_ids)],
            store.target_type,
            source.dataset,
        )
        job.target_columns = store.target
        job.split_origin = store.split_column and f"column {store.split_column!r}"
        return job

    @classmethod
    def from_dataset(cls, source: str) -> Self:
        data = load_dataset(source)
        numbers = np.arange(data.graph.num_nodes)
        ids = pl.Series("id", numbers).cast(pl.String)
        width = 0 if data.features is None else data.features.shape[1]
        split = ", with its own split" if data.split else ""
        sizes = count(len(ids), "node"), count(data.graph.num_edges, "edge"), count(width, "feature")
        note = f"Read {source}: {', '.join(sizes)}{split}."
        notes = [note, f"Not used: {listing(data.unused)}."] if data.unused else [note]
        job = cls(data.graph, data.features, data.labels, data.split, ids.to_list(), ids, numbers, None, notes)
        job.split_origin = "the data set" if data.split else None
        return job

    def fit(self, settings: Mapping[str, Any]) -> NodeEstimator:
        if self.store and self.labels is None:
            raise InputError(f"The store {self.store} has no labels. Import the tables again, with --target.")
        estimator = configured(NodeRegressor if self.target_type == "quantity" else NodeClassifier, settings)
        self.fitted = estimator.fit(self.graph, self.features, self.labels, split=self.split, ids=self.keys)
        return self.fitted

    def predict(self, estimator: NodeEstimator) -> pl.DataFrame:
        if self.store and self.rules and estimator.tables_:
            _check_rules(self.store, self.rules, estimator.tables_)
        if estimator is self.fitted:
            predictions = estimator.predictions_
        else:
            predictions, self.outcome = estimator.estimate_with_notes(
                self.graph, self.features, y=self.labels, ids=self.keys
            )
        return prediction_table(self.ids, estimator.target_, predictions[self.numbers])

    def sections(self, estimator: NodeEstimator) -> list[Section]:
        return sections(estimator, self.graph, self.features, self.labels, self.keys)

    def describe(self, estimator: NodeEstimator) -> Iterator[str]:
        summary = estimator.summary_
        if summary["inputs_from_graph"]:
            yield "With no features, the nodes' inputs come from their position in the graph and their degree."
        if summary["classes"]:
            yield f"{estimator.target_.kind.capitalize()}: {listing([str(label) for label in summary['classes']])}."
        if untrained := [str(label) for label in summary["untrained_classes"]]:
            yield f"No training node has the label {listing(untrained)}, so it cannot be learnt. Label more such nodes."
        yield "Labelled nodes: " + ", ".join(f"{size:,} for {part}" for part, size in summary["nodes"].items()) + "."
        if summary["sampling"]:
            yield summary["sampling"]["note"]
        epochs, device = count(summary["epochs"], "epoch"), summary["device"]
        if len(summary["leaderboard"]) == 1:
            yield f"Trained {summary['model']} on {device} for {epochs}, and kept the best."
        else:
            tried = count(len(summary["leaderboard"]), "network")
            yield f"Tried {tried} on {device} for {epochs} in all. The model: {summary['model']}."
        if summary["interrupted"]:
            yield "Training was interrupted, so this is the best so far."

    def cautions(self, estimator: NodeEstimator) -> list[str]:
        unlearnt = describe_unlearnt(estimator.inputs_.unknown_categories(self.features))
        return [*unlearnt, *decision_rule(estimator.target_), *self.outcome]


def _check_columns(store: Store, source: Source) -> None:
    """A store has one target and one split, which may be named again."""
    split, own_split = ([name] if name else [] for name in (source.split, store.split_column))
    for option, given, own in ("--target", source.target, store.target), ("--split", split, own_split):
        if given and set(map(name_key, given)) != set(map(name_key, own)):
            imported = f"with {option} {listing(own)}" if own else f"without {option}"
            raise InputError(f"The store {source.dataset} was imported {imported}. Leave that out, or import it again.")


def _check_rules(store: str, rules: Rules, trained: Mapping[str, Any]) -> None:
    """What the encoded arrays cannot show: whether they mean what the run's inputs meant."""
    if bool(rules.weight) != bool(trained["weight"]) or rules.sparse_features != trained["sparse_features"]:
        raise InputError(
            f"The store {store} has other edge weights or sparse features than the run was trained on. "
            "Import the tables again with --run RUN, or predict from the tables."
        )


def _describe_graph(graph: Graph, counts: Counts, ids: pl.Series) -> list[str]:
    kind = "directed" if graph.directed else "undirected"
    notes = [f"The graph has {count(graph.num_nodes, 'node')} and {count(graph.num_edges, kind + ' edge')}."]
    if merged := counts.listed - graph.num_edges:
        notes.append(f"Merged {count(merged, 'repeated edge row')}.")
    if counts.loops:
        notes.append(f"Kept {count(counts.loops, 'self-loop')}.")
    if counts.isolated:
        notes.append(f"No edge touches {count(counts.isolated, 'node')}.")
    if len(formulas := ids.filter(is_formula(ids))):
        notes.append(
            f"A spreadsheet would run {count(len(formulas), 'id')}, such as {formulas[0]!r}, as a formula. "
            "In predictions they get an apostrophe in front, except in Parquet."
        )
    return notes
