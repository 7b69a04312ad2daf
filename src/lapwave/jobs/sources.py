"""From the flags that name data to a `Source`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.source import Source
from lapwave.storage.runs import understanding
from lapwave.storage.stores import is_store

if TYPE_CHECKING:
    from lapwave.learn.estimator import Estimator

_FOR_SEVERAL = (
    *("tables", "labels", "schema", "target", "target_type", "split", "time", "group"),
    *("ignore", "decimal", "dates", "as_given", "encoding", "scale"),
)
_FOR_MOLECULES = (
    *("graphs", "smiles", "graph_id", "target", "target_type", "split", "group"),
    *("decimal", "as_given", "encoding"),
)


def flag_of(name: str, value: Any = None) -> str:
    """The flag by which the user gave an option this value."""
    return f"--{'no-' if value is False else ''}{name.replace('_', '-')}"


def refuse(flags: Sequence[str], what: str) -> None:
    if flags:
        raise InputError(f"{flags[0]} does not apply to {what}. Leave it out.")


def source_of(given: Mapping[str, Any], rules: Mapping[str, Any] | None = None) -> Source:
    """Tables or a data set, by the arguments of `Source.of`."""
    if "dataset" in given:
        # A store knows the columns of its target and split, and its reader checks those that are named.
        allowed = {"dataset", "target", "split"} if is_store(given["dataset"]) else {"dataset"}
        if given.keys() - allowed:
            raise InputError("--dataset brings its own graph, features and labels. Leave out the options for tables.")
    elif "tables" in given:
        refuse([flag_of(name) for name in given if name not in _FOR_SEVERAL], "--tables")
    elif "graphs" in given and "edges" not in given:
        foreign = [flag_of(name) for name in given if name not in _FOR_MOLECULES]
        refuse(foreign, "molecules, which --graphs without --edges means")
    elif "smiles" in given:
        raise InputError("--smiles goes with --graphs alone: the molecules' bonds are their edges.")
    elif "group" in given and given.keys() & {"graphs", "graph_id"}:
        raise InputError("Of whole graphs, only molecules take --group. Give a --split instead.")
    elif "edges" not in given:
        raise InputError(
            "Name the tables with --edges and any --nodes, or with --tables, or a public data set with --dataset."
        )
    elif "labels" in given or "schema" in given:
        raise InputError("--labels and --schema go with --tables. With --edges, the labels are a column of --nodes.")
    return Source.of(**given, rules=rules)


def later_source(given: Mapping[str, Any], estimator: "Estimator", run: Path) -> Source:
    """Data for a saved run. Tables are read as the run's were, but for what is `given`."""
    if "dataset" in given or not given.keys() & {"edges", "tables", "graphs"}:
        return source_of(given)
    if estimator.tables_ is None:
        if "graphs" in given and "edges" not in given and getattr(estimator, "reads_molecules_", False):
            return source_of(given, Rules(columns={}).state())  # SMILES need no other rules.
        raise InputError(
            f"{run} was not trained on tables, so it has no rules for reading them. "
            "Use --dataset, or lapwave.load in Python."
        )
    role = "tables" if estimator.tables_.get("schema") else "graphs" if estimator.tables_.get("smiles") else "edges"
    if role not in given or (role == "graphs" and "edges" in given):
        raise InputError(f"{run} was trained on --{role}. Name the new data in the same way.")
    with understanding(run):
        return source_of(given, estimator.tables_)


def named_files(given: Mapping[str, Any]) -> dict[str, Path]:
    """The files among the options, by option."""
    return {name: value for name, value in given.items() if isinstance(value, Path)}
