"""Make a store of tables: afresh, or to suit a saved run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lapwave import learn
from lapwave.devices import stay_on_cpu
from lapwave.errors import InputError
from lapwave.io.store import describe_store, import_tables
from lapwave.jobs.sources import later_source, source_of


def make_store(
    given: Mapping[str, Any],
    out: Path,
    run: Path | None,
    parts: int,
    device: str | None,
    overwrite: bool,
    announce: Callable[[str], None],
) -> list[str]:
    """Import the tables that are `given`, and say what the store holds."""
    unused = stay_on_cpu("import", device)
    if run:
        estimator = learn.load(run, device="cpu")
        if not isinstance(estimator, learn.NodeClassifier | learn.NodeRegressor):
            raise InputError(f"{run} holds a model for {estimator.task.replace('_', ' ')}, and a store is for nodes.")
        source = later_source(given, estimator, run)
        inputs = estimator.inputs_
    else:
        source = source_of(given)
        inputs = None
    import_tables(source, out, inputs=inputs, parts=parts, overwrite=overwrite, report=announce)
    return [*map(str, describe_store(out)), *unused]
