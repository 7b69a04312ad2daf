"""Predicting something of each node, from tables or a data set."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.datasets import load_dataset
from lapwave.io.graph_tables import GraphTables, read_graph_tables
from lapwave.io.predictions import is_formula, prediction_table
from lapwave.io.rules import Rules
from lapwave.io.table import count, listing
from lapwave.jobs.job import Job, configured
from lapwave.jobs.source import Source
from lapwave.learn.nodes.estimators import NodeClassifier, NodeEstimator, NodeRegressor
from lapwave.report.nodes import sections
from lapwave.report.section import Section


@dataclass
class NodeJob(Job):
    """A graph with all that a node estimator needs."""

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

    @classmethod
    def read(cls, source: Source) -> Self:
        if source.files is None:
            return cls.from_dataset(str(source.dataset))
        wanted = {name: getattr(source, name) for name in ("target", "target_type", "split", "ignore")}
        if not source.target and not source.rules.settled:
            raise InputError("Name the column to predict with --target.")
        return cls.from_tables(read_graph_tables(source.files, source.rules, **wanted))

    @classmethod
    def from_tables(cls, tables: GraphTables) -> Self:
        source, target = tables.edges
        graph = Graph.from_edges(source, target, tables.weights, len(tables.keys), tables.rules.directed)
        notes = [*tables.notes, *_describe_graph(graph, tables)]
        if len(formulas := tables.ids.filter(is_formula(tables.ids))):
            notes.append(
                f"A spreadsheet would run {count(len(formulas), 'id')}, such as {formulas[0]!r}, as a formula. "
                "In predictions they get an apostrophe in front, except in Parquet."
            )
        return cls(
            graph,
            tables.features,
            tables.labels,
            tables.parts,
            tables.keys,
            tables.ids,
            tables.numbers,
            tables.rules,
            notes,
            tables.target_type,
        )

    @classmethod
    def from_dataset(cls, source: str) -> Self:
        data = load_dataset(source)
        numbers = np.arange(data.graph.num_nodes)
        ids = pl.Series("id", numbers).cast(pl.String)
        width = 0 if data.features is None else data.features.shape[1]
        split = ", with its own split" if data.split else ""
        sizes = count(len(ids), "node"), count(data.graph.num_edges, "edge"), count(width, "feature")
        note = f"Read {source}: {', '.join(sizes)}{split}."
        return cls(data.graph, data.features, data.labels, data.split, ids.to_list(), ids, numbers, None, [note])

    def fit(self, settings: Mapping[str, Any]) -> NodeEstimator:
        estimator = configured(NodeRegressor if self.target_type == "quantity" else NodeClassifier, settings)
        return estimator.fit(self.graph, self.features, self.labels, split=self.split, ids=self.keys)

    def predict(self, estimator: NodeEstimator) -> pl.DataFrame:
        predictions = estimator.estimate(self.graph, self.features, ids=self.keys)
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
        epochs, device = count(summary["epochs"], "epoch"), summary["device"]
        if len(summary["leaderboard"]) == 1:
            yield f"Trained {summary['model']} on {device} for {epochs}, and kept the best."
        else:
            tried = count(len(summary["leaderboard"]), "network")
            yield f"Tried {tried} on {device} for {epochs} in all. The model: {summary['model']}."
        if summary["interrupted"]:
            yield "Training was interrupted, so this is the best so far."

    def cautions(self, estimator: NodeEstimator) -> list[str]:
        return [
            f"In {column!r}, the run has not learnt {listing(values, 3)}; such cells count as empty."
            for column, values in estimator.inputs_.unknown_categories(self.features).items()
        ]


def _describe_graph(graph: Graph, tables: GraphTables) -> list[str]:
    source, target = tables.edges
    kind = "directed" if graph.directed else "undirected"
    notes = [f"The graph has {count(graph.num_nodes, 'node')} and {count(graph.num_edges, kind + ' edge')}."]
    if merged := len(source) - graph.num_edges:
        notes.append(f"Merged {count(merged, 'repeated edge row')}.")
    if loops := len(np.unique(source[source == target])):
        notes.append(f"Kept {count(loops, 'self-loop')}.")
    if isolated := np.count_nonzero(np.bincount(tables.edges.ravel(), minlength=graph.num_nodes) == 0):
        notes.append(f"No edge touches {count(isolated, 'node')}.")
    return notes
