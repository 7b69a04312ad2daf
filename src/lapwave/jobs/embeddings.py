"""Giving each node a vector."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.dataset import Dataset
from lapwave.errors import InputError
from lapwave.io.predictions import check_output, input_files
from lapwave.io.source import Source
from lapwave.jobs.job import FROM_POSITION, Job, Say
from lapwave.jobs.rescue import rescuing
from lapwave.jobs.sources import named_files, source_of
from lapwave.learn.embeddings.embedder import NodeEmbedder
from lapwave.learn.evaluation.summary import Summary
from lapwave.storage.runs import RUN
from lapwave.tables.writing import write_table
from lapwave.wording import count


class EmbeddingJob(Job):
    unit = "edge"  # It learns from the edges, so users and items are read apart, as for links.

    @classmethod
    def estimator_for(cls, data: Dataset, source: Source) -> type[NodeEmbedder]:
        return NodeEmbedder

    def predict(self) -> pl.DataFrame:
        """A row for each id: the id, its `kind` if a user and an item share one, and `embedding_0` onwards."""
        data = self.data
        ids = data.rows.ids
        vectors = self.estimator.transform(data.graph, data.features, ids=data.ids)[data.rows.numbers]
        table = pl.from_numpy(vectors, [f"embedding_{column}" for column in range(vectors.shape[1])], orient="row")
        if data.kinds and ids.is_duplicated().any():
            kinds = np.repeat(list(map(self.column_of, data.nodes)), [len(each.ids) for each in data.nodes.values()])
            table.insert_column(0, pl.Series("kind", kinds[data.rows.numbers]))
        return table.insert_column(0, ids.alias("id") if ids.name in table.columns else ids)


def embed_nodes(
    given: Mapping[str, Any], settings: Mapping[str, Any], out: Path, run: Path | None, overwrite: bool, say: Say
) -> dict[str, Any]:
    """Read what is `given`, write the vectors to `out`, and save the model in any `run`. Gives the result as JSON."""
    is_spectral = settings.get("method") == "spectral"
    if is_spectral and "epochs" in settings:
        raise InputError("The spectral method has no training. Leave out --epochs.")
    source = source_of(given)
    files = named_files(given).values()
    check_output(out, overwrite, files, source.dataset)
    if run:
        RUN.check_destination(run, overwrite, [], input_files(files, source.dataset))
        if run.resolve().is_relative_to(out.resolve()):
            raise InputError(f"--out and --save both name {out}. Choose two names.")
    data = EmbeddingJob.read(source)
    notes = list(map(str, data.notes))
    say(*notes)

    job = EmbeddingJob.fit(data, source, settings)
    if is_spectral and job.estimator.tables_:
        job.estimator.tables_["columns"] = {}  # It used none, so later tables need none.
    with rescuing("the fitted model", "run", job.estimator.save):
        table = job.predict()
        if run:  # First, since it deletes the earlier run's files, and --out may name one of them.
            job.estimator.save(run, overwrite=overwrite)
        write_table(table, out, overwrite)

    summary: Summary = job.estimator.summary_
    if summary["inputs_from_graph"] and not is_spectral:
        say(FROM_POSITION)
    say(*(f"Warning: {warning}" for warning in summary["warnings"]))
    say(f"Wrote {count(summary['dimensions'] or 0, 'number')} for each of {count(len(table), 'node')} to {out}")
    if run:
        say(f"Saved the run in {run}.")
    return {**summary, "out": str(out), "run": run and str(run), "notes": notes}
