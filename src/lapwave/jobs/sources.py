"""From the flags that name data to a `Source`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lapwave.errors import InputError
from lapwave.io.source import Source
from lapwave.storage.runs import understanding
from lapwave.storage.stores import is_store

if TYPE_CHECKING:
    from lapwave.learn.estimator import Estimator


def source_of(given: Mapping[str, Any], rules: Mapping[str, Any] | None = None) -> Source:
    """Tables or a data set, by the arguments of `Source.of`."""
    if "dataset" in given:
        # A store knows the columns of its target and split, and its reader checks those that are named.
        allowed = {"dataset", "target", "split"} if is_store(given["dataset"]) else {"dataset"}
        if given.keys() - allowed:
            raise InputError("--dataset brings its own graph, features and labels. Leave out the options for tables.")
    elif "edges" not in given:
        raise InputError("Name the tables with --edges and any --nodes, or a public data set with --dataset.")
    return Source.of(**given, rules=rules)


def later_source(given: Mapping[str, Any], estimator: "Estimator", run: Path) -> Source:
    """Data for a saved run. Tables are read as the run's were, but for what is `given`."""
    if "dataset" in given or "edges" not in given:
        return source_of(given)
    if estimator.tables_ is None:
        raise InputError(
            f"{run} was not trained on tables, so it has no rules for reading them. "
            "Use --dataset, or lapwave.load in Python."
        )
    with understanding(run):
        return source_of(given, estimator.tables_)


def named_files(given: Mapping[str, Any]) -> dict[str, Path]:
    """The files among the options, by option."""
    return {name: value for name, value in given.items() if isinstance(value, Path)}
