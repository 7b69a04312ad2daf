"""Make a store of tables: afresh, or to suit a saved run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lapwave.errors import InputError
from lapwave.io.source import Source
from lapwave.io.store import import_tables
from lapwave.jobs.job import saved_rules
from lapwave.jobs.nodes import NodeJob
from lapwave.learn import load
from lapwave.learn.nodes.estimators import NodeEstimator


def make_store(
    source: Source,
    out: Path,
    run: Path | None,
    changes: Mapping[str, Any],
    overwrite: bool,
    report: Callable[[str], None],
) -> list[str]:
    """Import the source's tables, and say what the store holds. `changes` go before the rules of the `run`."""
    assert source.files is not None
    rules, inputs = source.rules, None
    if run:
        if not isinstance(estimator := load(run, device="cpu"), NodeEstimator):
            raise InputError(f"{run} holds a model for {estimator.task.replace('_', ' ')}, and a store is for nodes.")
        rules, inputs = saved_rules(estimator, run, changes), estimator.inputs_

    import_tables(source.files, rules, out, **source.columns, inputs=inputs, overwrite=overwrite, report=report)
    return NodeJob.from_store(Source(dataset=str(out))).notes
