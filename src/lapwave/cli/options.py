"""The flags that commands share. Those for reading tables are declared here, under the names of `read_graph`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from lapwave.cli.flags import Flags
from lapwave.errors import InputError
from lapwave.learn.options import RunOptions, declarations, declare, with_options

_ROLES = ("edges", "nodes", "features")


def flag(help: str, type: Any, metavar: str | None = None) -> Any:
    """An option whose default is the reader's."""
    return declare(help, type, metavar, default=None)


@with_options
class FileOptions:
    edges: Any = flag("A table with a row for each edge: two node ids.", Path, "FILE")
    nodes: Any = flag("A table with a row for each node: its id and features.", Path, "FILE")
    features: Any = flag("Sparse features: node,feature,value rows, or JSON index lists.", Path, "FILE")
    dataset: Any = flag("A public data set, or a store from lapwave import, in place of tables.", str, "NAME_OR_PATH")


@with_options
class SeveralTableOptions:
    tables: Any = flag("Tables that keys join: a folder, a workbook, or a SQLite or DuckDB file.", Path, "PATH")
    labels: Any = flag("With --tables: the rows to predict, with a key, the target and any date.", Path, "FILE")
    schema: Any = flag("With --tables: their keys and dates, as a run's schema.toml has them.", Path, "FILE")


@with_options
class TargetOptions:
    target: Any = flag("The column to predict; empty where unknown. Repeat it for several.", list[str], "COLUMN")
    target_type: Any = flag(
        "classes, labels or quantity. By default, by its cells.", Literal["classes", "labels", "quantity"], "TYPE"
    )
    split: Any = flag("A column of train, validation or test. By default 60/20/20.", str, "COLUMN")
    time: Any = flag(
        "The column that dates the rows, or none. By default it is found. Repeat it for another table's.",
        list[str],
        "COLUMN",
    )
    group: Any = flag("A column whose equal values stay in one part of the split.", str, "COLUMN")

    def __post_init__(self) -> None:
        self.target = [name for name in self.target or () if name]


@with_options
class WholeGraphOptions:
    graph_id: Any = flag("For whole graphs: the column that names each.", str, "COLUMN")
    graphs: Any = flag("For whole graphs: a table with a row for each. Alone, it holds SMILES.", Path, "FILE")
    smiles: Any = flag("For molecules: the column of SMILES. By default it is found.", str, "COLUMN")


@with_options
class TableOptions:
    """What tables of a graph and tables of sensors both need."""

    endpoints: Any = flag("The edge table's two id columns.", tuple[str, str], "FROM TO")
    weight: Any = flag("The edge weights. By default a column named weight.", str, "COLUMN")
    decimal: Any = flag("The decimal mark, where 1.234 leaves it open.", Literal["point", "comma"])
    dates: Any = flag("The order of dates, where 01/02/2024 leaves it open.", Literal["day-first", "month-first"])


@with_options
class GraphTableOptions(TableOptions):
    id: Any = flag("The node table's id column. By default, the one that the edges use.", str, "COLUMN")
    kinds: Any = flag(
        "The kind of node at each end; one name twice for one kind. By default it is found.", tuple[str, str], "FROM TO"
    )
    directed: Any = flag("Pass messages only from FROM to TO.", bool)
    ignore: Any = flag("A column to leave out. Repeatable.", list[str], "COLUMN")
    unknown_ids: Any = flag("What to do with an edge whose id has no node.", Literal["error", "add", "drop"])
    as_given: Any = flag("Take codes such as -999 for numbers, not for gaps.", bool)
    encoding: Any = flag("If not UTF-8: such as cp1252, or nodes=utf-16 for one file.", list[str], "NAME")

    def __post_init__(self) -> None:
        self.encoding = _encodings(self.encoding or [])


@with_options
class LaterTableOptions:
    scale: Any = flag(
        "Multiply a column, to give it the unit that it had in training. Repeatable.", list[str], "COLUMN=FACTOR"
    )

    def __post_init__(self) -> None:
        self.scale = dict(map(_column_and_factor, self.scale or ()))


READING_PANEL = "Reading the tables"
FILES = Flags(FileOptions, READING_PANEL, leading=("edges", "nodes", "dataset"))
SEVERAL = Flags(SeveralTableOptions, READING_PANEL, leading=("tables", "labels"))
TARGET = Flags(TargetOptions, READING_PANEL, leading=("target", "split"))
WHOLE_GRAPHS = Flags(WholeGraphOptions, READING_PANEL, leading=("graphs",))
READING = Flags(GraphTableOptions, READING_PANEL)
LATER = Flags(LaterTableOptions, READING_PANEL)
RUN = Flags(RunOptions)
# A saved run has decided these for all later tables.
SETTLED = ("weight", "directed", "kinds", "ignore", "as_given")

Device = Annotated[str | None, typer.Option(help=declarations(RunOptions)["device"].help, metavar="NAME")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
OutTable = Annotated[Path, typer.Option(help="The table to write: .csv, .tsv or .parquet.", metavar="FILE")]


def _encodings(choices: list[str]) -> dict[str, str]:
    """By file. A choice for one file goes before a choice for all."""
    encodings: dict[str, str] = {}
    for role, _, name in sorted(choice.rpartition("=") for choice in choices):
        if role and role not in _ROLES:
            raise InputError(f"--encoding {role}={name}: the file before = is edges, nodes or features.")
        encodings |= dict.fromkeys([role] if role else _ROLES, name)
    return encodings


def _column_and_factor(choice: str) -> tuple[str, float]:
    column, _, factor = choice.rpartition("=")
    try:
        return column, float(factor)
    except ValueError:
        raise InputError(f"--scale {choice}: give a column and a number, as in --scale distance=0.001.") from None
