"""Embedding nodes, from tables or a data set."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.io.source import Source
from lapwave.jobs.job import configured
from lapwave.jobs.unlabelled import UnlabelledJob
from lapwave.learn.embeddings.embedder import NodeEmbedder
from lapwave.learn.estimator import Estimator


class EmbeddingJob(UnlabelledJob):
    """A graph whose nodes are to become vectors."""

    def fit(self, settings: Mapping[str, Any]) -> NodeEmbedder:
        return configured(NodeEmbedder, settings).fit(self.data.graph, self.data.features, ids=self.data.keys)

    def predict(self, estimator: NodeEmbedder) -> pl.DataFrame:
        """A row for each id: the id, its `kind` if a user and an item share one, and `embedding_0` onwards."""
        data = self.data
        vectors = estimator.transform(data.graph, data.features, ids=data.keys)[data.numbers]
        table = pl.from_numpy(vectors, [f"embedding_{column}" for column in range(vectors.shape[1])], orient="row")
        if self.kinds and data.ids.is_duplicated().any():
            table.insert_column(0, pl.Series("kind", np.where(self._is_user(), *self._user_and_item_columns())))
        return table.insert_column(0, data.ids.alias("id") if data.ids.name in table.columns else data.ids)

    def describe(self, estimator: NodeEmbedder) -> Iterator[str]:
        summary = estimator.summary_
        if summary["model"] == "sage" and summary["inputs_from_graph"]:
            yield "With no features, the nodes' inputs come from their position in the graph and their degree."
        yield from (f"Warning: {warning}" for warning in summary["warnings"])

    def save(self, estimator: Estimator, source: Source, out: Path, overwrite: bool) -> None:
        """There are no scores to report, and the vectors have a file of their own."""
        rules = self.rules
        if rules and estimator.summary_["model"] == "spectral":
            rules = replace(rules, columns={})  # It used none, so later tables need none.
        estimator.tables_, estimator.source_ = asdict(rules) if rules else None, source.state()
        estimator.save(out, overwrite=overwrite)
