"""Embedding nodes, from tables or a data set."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from lapwave.io.columns import describe_unlearnt
from lapwave.io.graph_tables import read_graph_tables
from lapwave.jobs.job import Job, configured
from lapwave.jobs.nodes import NodeJob
from lapwave.jobs.source import Source
from lapwave.learn.embeddings.embedder import NodeEmbedder
from lapwave.learn.estimator import Estimator


@dataclass
class EmbeddingJob(Job):
    """A graph whose nodes are to become vectors."""

    data: NodeJob

    def __post_init__(self) -> None:
        self.notes, self.rules = self.data.notes, self.data.rules

    @classmethod
    def read(cls, source: Source) -> Self:
        if source.files is None:
            return cls(NodeJob.read(source))
        return cls(NodeJob.from_tables(read_graph_tables(source.files, source.rules, ignore=source.ignore)))

    def fit(self, settings: Mapping[str, Any]) -> NodeEmbedder:
        return configured(NodeEmbedder, settings).fit(self.data.graph, self.data.features, ids=self.data.keys)

    def predict(self, estimator: NodeEmbedder) -> pl.DataFrame:
        """A row for each id: the id, and then `embedding_0`, `embedding_1` and so on."""
        data = self.data
        vectors = estimator.transform(data.graph, data.features, ids=data.keys)[data.numbers]
        table = pl.from_numpy(vectors, [f"embedding_{column}" for column in range(vectors.shape[1])], orient="row")
        return table.insert_column(0, data.ids.alias("id") if data.ids.name in table.columns else data.ids)

    def describe(self, estimator: NodeEmbedder) -> Iterator[str]:
        summary = estimator.summary_
        if summary["model"] == "sage" and summary["inputs_from_graph"]:
            yield "With no features, the nodes' inputs come from their position in the graph and their degree."
        yield from (f"Warning: {warning}" for warning in summary["warnings"])

    def cautions(self, estimator: NodeEmbedder) -> list[str]:
        return describe_unlearnt(estimator.inputs_.unknown_categories(self.data.features))

    def save(self, estimator: Estimator, source: Source, out: Path, overwrite: bool) -> None:
        """There are no scores to report, and the vectors have a file of their own."""
        estimator.tables_, estimator.source_ = asdict(self.rules) if self.rules else None, source.state()
        estimator.save(out, overwrite=overwrite)
