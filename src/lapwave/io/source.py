"""The data that the user named, and what they said of them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import polars as pl

from lapwave.data.dataset import Dataset
from lapwave.data.rules import Rules
from lapwave.errors import InputError, check_choice
from lapwave.io.edges.kinds import checked_kinds
from lapwave.io.sheets import find_sheets
from lapwave.tables.formats.typed import typed_table
from lapwave.tables.frames import as_polars
from lapwave.tables.readers import is_there, read_table
from lapwave.tables.table import Table

ROLES = ("edges", "nodes", "features")
_MARKS = {None: None, "point": ".", "comma": ","}


@dataclass(frozen=True)
class Files:
    """Where the tables are. Columns that are not named here are found.

    `edges` may be a graph file. With no node table, the nodes are that file's, or those that the edges name.
    """

    edges: Path | Table
    nodes: Path | Table | None = None
    features: Path | Table | None = None
    id: str | None = None
    endpoints: Sequence[str] | None = None
    encodings: Mapping[str, str] = field(default_factory=dict)  # by role

    def with_sheets(self) -> Self:
        """With a sheet named for each role, if the edges and the nodes are in one workbook of several."""
        return replace(self, **find_sheets(self.edges, self.nodes, self.features))

    @property
    def paths(self) -> dict[str, Path]:
        """By role, the tables that are files."""
        return {role: path for role in ROLES if isinstance(path := getattr(self, role), Path)}

    def id_column(self, nodes: Table, rules: Rules) -> str | None:
        """The column that the user or the run's rules name."""
        return nodes.require(self.id, "the id") if self.id else nodes.find(rules.id) if rules.id else None

    def state(self) -> dict[str, Any]:
        paths = dict.fromkeys(ROLES) | {role: str(path.absolute()) for role, path in self.paths.items()}
        return paths | {"id": self.id, "endpoints": self.endpoints, "encodings": self.encodings}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        edges, nodes, features = (state[role] and Path(state[role]) for role in ROLES)
        return cls(edges, nodes, features, state["id"], state["endpoints"], state["encodings"])


@dataclass(frozen=True)
class Several:
    """Where several tables are, with any table of `labels` and any `schema`, as a file or as its contents."""

    tables: Path | Mapping[str, Table]
    labels: Path | Table | None = None
    schema: Path | Mapping[str, Any] | None = None
    encoding: str | None = None

    @classmethod
    def of(cls, tables: Any, labels: Any, schema: Any, encoding: str | None) -> Self:
        if isinstance(tables, Mapping):
            tables = {str(name): _as_table(table, str(name), encoding) for name, table in tables.items()}
        elif isinstance(tables, str | os.PathLike):
            tables = Path(tables)
        else:
            raise InputError(f"`tables` must be a path or a dict of frames by name, but is a {type(tables).__name__}.")
        schema = Path(schema) if isinstance(schema, str | os.PathLike) else schema
        return cls(tables, None if labels is None else _path_or_table(labels, "labels"), schema, encoding)

    def state(self) -> dict[str, Any]:
        """Labels that are no file are one of the tables, and go by its name."""
        paths = {"tables": self.tables, "labels": self.labels}
        found = {role: path for role, path in paths.items() if isinstance(path, Path)}
        return {role: str(path.absolute() if is_there(path) else path) for role, path in found.items()} | {
            "encoding": self.encoding
        }


@dataclass(frozen=True)
class Molecules:
    """A table with a row for each molecule, and its column of `smiles` if that was named."""

    table: Path
    smiles: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Source:
    """The `files` of a graph, `several` tables, `molecules` or a `dataset` (a store or a public set), and what to read.

    Attributes:
        rules: open ones for training, or a saved run's.
        graph_id, graphs: for whole graphs, the column that names each row's graph, and a table with a row for each.
        time, group: the columns that date the rows, and that which names the groups that a split must not divide.
        needs_target: whether tables that lack the `target` are refused.
        needs_edge_columns: whether a task on the edges reads their other columns, as one on nodes always does.
        disk: when tables that are more than a plain graph are read by way of the disk (`lapwave.scratch`).
    """

    files: Files | None = None
    rules: Rules = field(default_factory=Rules)
    dataset: str | None = None
    target: Sequence[str] = ()
    target_type: str | None = None
    split: str | None = None
    ignore: Sequence[str] = ()
    graph_id: str | None = None
    graphs: Path | None = None
    needs_target: bool = True
    time: Sequence[str] = ()
    group: str | None = None
    several: Several | None = None
    molecules: Molecules | None = None
    needs_edge_columns: bool = False
    disk: Literal["never", "if needed", "always"] = "never"

    @classmethod
    def of(
        cls,
        edges: Any = None,
        nodes: Any = None,
        features: Any = None,
        *,
        dataset: str | None = None,
        tables: Any = None,
        labels: Any = None,
        schema: Any = None,
        target: str | Sequence[str] | None = None,
        target_type: str | None = None,
        split: str | None = None,
        time: str | Sequence[str] | None = None,
        group: str | None = None,
        kinds: Sequence[str] | None = None,
        ignore: str | Sequence[str] | None = None,
        id: str | None = None,
        endpoints: Sequence[str] | None = None,
        weight: str | None = None,
        directed: bool | None = None,
        unknown_ids: str | None = None,
        encoding: str | Mapping[str, str] | None = None,
        decimal: str | None = None,
        dates: str | None = None,
        scale: Mapping[str, float] | None = None,
        as_given: bool | None = None,
        graph_id: str | None = None,
        graphs: Path | None = None,
        smiles: str | None = None,
        rules: Mapping[str, Any] | None = None,
    ) -> Self:
        """From the options of the command and of `read_graph`. Those that are not None go before saved `rules`."""
        check_choice("unknown_ids", unknown_ids, [None, "error", "add", "drop"])
        check_choice("decimal", decimal, _MARKS)
        check_choice("dates", dates, [None, "day-first", "month-first"])
        given = {
            "weight": weight,
            "directed": directed,
            "unknown_ids": unknown_ids,
            "decimal": _MARKS[decimal],
            "date_order": dates,
            "scales": scale,
            "as_given": as_given,
            "kinds": checked_kinds(kinds),
        }
        changes = {name: value for name, value in given.items() if value is not None}
        files = None
        several = None
        molecules = None
        one_encoding = encoding.get("edges") if isinstance(encoding, Mapping) else encoding
        if tables is not None:
            several = Several.of(tables, labels, schema, one_encoding)
        elif edges is None and graphs is not None:
            molecules = Molecules(graphs, smiles, one_encoding)
        elif dataset is None:
            files = Files(
                _path_or_table(edges, "edges"),
                None if nodes is None else _path_or_table(nodes, "nodes"),
                None if features is None else _path_or_table(features, "features"),
                id,
                endpoints,
                dict.fromkeys(ROLES, encoding) if isinstance(encoding, str) else encoding or {},
            ).with_sheets()
        changed = Rules.from_state(rules or {}).changed(changes)
        source = cls(files, changed, dataset, _names(target), target_type, split, _names(ignore), graph_id, graphs)
        return replace(source, time=_names(time), group=group, several=several, molecules=molecules)

    @property
    def named(self) -> list[str]:
        """The columns of the target and the split."""
        return [*self.target, *filter(None, [self.split])]

    def with_any_labels(self, target: Sequence[str], target_type: str | None) -> Self:
        """For later tables, which give their labels too if they have columns with the names of a run's `target`."""
        return replace(self, target=target, target_type=target_type, needs_target=False) if not self.dataset else self

    def for_paths(self, batch_size: int | None) -> Self:
        """For a model that follows paths of keys, and so needs no graph in memory."""
        return replace(self, disk="always" if batch_size else "if needed")

    def with_learnt_target(self) -> Self:
        """Where cases are rows, a run's rules know their target."""
        return self.with_any_labels(self.rules.target, self.rules.target_type) if self.rules.settled else self

    def state(self, data: Dataset) -> dict[str, Any]:
        """Where the `data` lie, for a saved run. The target goes by its columns' names, however the user gave it."""
        is_path = self.dataset and Path(self.dataset).exists()
        return {
            "files": self.files and self.files.state(),
            "dataset": str(Path(str(self.dataset)).absolute()) if is_path else self.dataset,
            "several": self.several and self.several.state(),
            "target": list(data.cases.target),
            "target_type": data.cases.target_type,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], rules: Rules) -> Self:
        files = state["files"] and Files.from_state(state["files"])
        return cls(files, rules, state["dataset"], state["target"], state["target_type"])


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _as_table(value: Any, name: str, encoding: str | None) -> Table:
    return read_table(_path_or_table(value, name), encoding)


def _path_or_table(value: Any, role: str) -> Path | Table:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if hasattr(value, "iloc") and value.ndim == 2:
        has_ids = any(value.index.names) or value.index.dtype.kind not in "iu"
        is_matrix = len(value) == value.shape[1] and set(value.index) == set(value.columns)
        value = (
            value.reset_index() if (has_ids or is_matrix) and not set(value.index.names) & set(value.columns) else value
        )
    elif not isinstance(value, pl.DataFrame):
        raise InputError(f"`{role}` must be a path, or a pandas or Polars frame, but is a {type(value).__name__}.")
    frame = as_polars(value)
    table = typed_table(f"`{role}`", frame, pl.int_range(frame.height, eager=True))
    if not len(table):
        raise InputError(f"`{role}` has no rows of data.")
    return table
