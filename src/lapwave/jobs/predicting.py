"""From a saved run and named data to a table of predictions, for any task."""

from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from lapwave.errors import InputError
from lapwave.io.predictions import check_output
from lapwave.jobs import job_for
from lapwave.jobs.job import Say
from lapwave.jobs.sources import later_source, named_files
from lapwave.learn.distributed import cooperating, place_in
from lapwave.learn.loading import load
from lapwave.notes import collecting
from lapwave.tables.writing import write_table
from lapwave.wording import count


def predict_from_run(
    run: Path,
    given: Mapping[str, Any],
    questions: Mapping[str, Any],
    device: str | None,
    out: Path,
    overwrite: bool,
    say: Say,
) -> None:
    """Read what is `given` as the run's tables were read. `questions` are for the task's `Job.later`."""
    options = {**given, **questions}
    check_output(out, overwrite, named_files(options).values(), given.get("dataset"))
    estimator = load(run, device=device)
    if estimator.task == "forecasting":
        raise InputError(f"{run} holds a forecaster. Use: lapwave forecast --run {run} --signals FILE --out {out}")
    source = later_source(given, estimator, run)
    kind = job_for(estimator.task)
    kind.check_options(options)
    with cooperating(device) as group:
        job = kind.later(source, estimator, **questions)
        if is_first := not place_in(group)[0]:
            say(*map(str, job.data.notes))
        with collecting() as notes:
            pieces = job.predict_in_pieces()
        sizes = []

        def counted() -> Iterator[pl.DataFrame]:
            for piece in pieces:
                sizes.append(len(piece))
                yield piece

        if not is_first:
            deque(pieces, 0)
            return
        write_table(counted(), out, overwrite)
    say(*map(str, notes), *job.cautions(), f"Wrote {count(sum(sizes), 'row')} of predictions to {out}")
