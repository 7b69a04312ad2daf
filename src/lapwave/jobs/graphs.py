"""Predicting something of each of many graphs, from tables or a data set in the TU or OGB layout."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from lapwave.data.column_types import describe_unlearnt
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.datasets import load_graphs
from lapwave.io.predictions import prediction_table
from lapwave.io.source import Source
from lapwave.io.whole_graphs import WholeGraphs, read_whole_graphs
from lapwave.jobs.job import Job, configured
from lapwave.learn.evaluation.remarks import decision_rule
from lapwave.learn.graphs.estimators import GraphClassifier, GraphEstimator, GraphRegressor
from lapwave.report.graphs import sections
from lapwave.report.section import Section
from lapwave.wording import count, listing


@dataclass
class GraphJob(Job):
    """Graphs with all that an estimator of whole graphs needs."""

    options = ("target", "target_type", "split", "graph_id", "graphs")
    cases = "graphs"

    data: WholeGraphs
    rules: Rules | None
    notes: list[str]

    @classmethod
    def read(cls, source: Source) -> Self:
        if source.files is None:
            data = _from_dataset(str(source.dataset))
        elif source.target or source.rules.settled:
            data = read_whole_graphs(
                source.files, source.rules, graph_id=source.graph_id, graphs=source.graphs, **source.columns
            )
        else:
            raise InputError("Name the column to predict with --target.")
        graphs, sizes = data.graphs, data.graphs.sizes
        edges = count(graphs.num_edges, "directed edge" if graphs.directed else "undirected edge")
        span = f"{int(sizes.min()):,} to " * bool(sizes.min() < sizes.max()) + count(sizes.max(), "node")
        note = f"Found {count(graphs.num_graphs, 'graph')} of {span}, with {edges} in all."
        job = cls(data, data.rules, [*data.notes, note])
        if source.dataset and data.parts is not None:
            job.split_origin = "the data set"
        return job

    def fit(self, settings: Mapping[str, Any]) -> GraphEstimator:
        data = self.data
        if data.labels is None:
            raise InputError(
                "The data set has neither graph labels nor graph attributes, so there is nothing to learn."
            )
        estimator = configured(GraphRegressor if data.target_type == "quantity" else GraphClassifier, settings)
        return estimator.fit(data.graphs, data.features, data.labels, split=data.parts)

    def predict(self, estimator: GraphEstimator) -> pl.DataFrame:
        predictions = estimator.estimate(self.data.graphs, self.data.features)
        return prediction_table(self.data.ids, estimator.target_, predictions[self.data.numbers])

    def sections(self, estimator: GraphEstimator) -> list[Section]:
        return sections(estimator, self.data.graphs, self.data.features, self.data.labels)

    def describe(self, estimator: GraphEstimator) -> Iterator[str]:
        summary = estimator.summary_
        if not self.data.features:
            yield "With no features, each node's input is its degree."
        if summary["classes"]:
            yield f"{estimator.target_.kind.capitalize()}: {listing([str(label) for label in summary['classes']])}."
        if untrained := [str(label) for label in summary["untrained_classes"]]:
            yield f"No training graph has the label {listing(untrained)}, so it cannot be learnt. Label more of those."
        yield "Labelled graphs: " + ", ".join(f"{size:,} for {part}" for part, size in summary["graphs"].items()) + "."
        trained = ", ".join(f"{row['model']} for {count(row['epochs'], 'epoch')}" for row in summary["leaderboard"])
        yield f"Trained on {summary['device']}: {trained}. Chose: {summary['model']}."

    def cautions(self, estimator: GraphEstimator) -> list[str]:
        unlearnt = describe_unlearnt(estimator.inputs_.unknown_categories(self.data.features))
        return [*unlearnt, *decision_rule(estimator.target_)]


def _from_dataset(source: str) -> WholeGraphs:
    data = load_graphs(source)
    numbers = np.arange(data.graphs.num_graphs)
    features = () if data.features is None else (data.features,)
    columns = count(sum(frame.width for frame in features), "column")
    notes = [f"Read {source}, with {columns} of node features{', and its own split' if data.split else ''}."]
    notes += [f"Not used: the {', '.join(data.unused)}."] if data.unused else []
    parts = None if data.split is None else np.select(list(data.split), list(data.split._fields), "")
    ids = pl.Series("graph", numbers + data.first_id).cast(pl.String)
    return WholeGraphs(data.graphs, features, data.target, data.target_type, parts, ids, numbers, None, notes)
