"""The options that say where tables are and how they are written."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from lapwave.data.rules import Files
from lapwave.errors import InputError


class Unknown(StrEnum):
    error = "error"
    add = "add"
    drop = "drop"


class Mark(StrEnum):
    point = "point"
    comma = "comma"


class Order(StrEnum):
    day_first = "day-first"
    month_first = "month-first"


class Kind(StrEnum):
    classes = "classes"
    labels = "labels"
    quantity = "quantity"


def reading(name: str, text: str, metavar: str | None = None) -> Any:
    """An option listed under "Reading the tables"."""
    return typer.Option(name, help=text, metavar=metavar, rich_help_panel="Reading the tables", show_default=False)


def network(name: str, text: str, metavar: str | None = None) -> Any:
    """An option listed under "The network". Its default is the model's own."""
    return typer.Option(name, help=text, metavar=metavar, rich_help_panel="The network", show_default=False)


Edges = Annotated[Path | None, typer.Option(help="A table with a row for each edge: two node ids.", metavar="FILE")]
Nodes = Annotated[
    Path | None, typer.Option(help="A table with a row for each node: its id and features.", metavar="FILE")
]
Features = Annotated[
    Path | None,
    typer.Option(help="Sparse features: node,feature,value rows, or JSON index lists.", metavar="FILE"),
]
Dataset = Annotated[
    str | None,
    typer.Option(help="A public data set, or a store from lapwave import, in place of tables.", metavar="NAME_OR_PATH"),
]
Target = Annotated[
    list[str] | None,
    typer.Option(help="The column to predict; empty where unknown. Repeat it for several labels.", metavar="COLUMN"),
]
Split = Annotated[
    str | None, typer.Option(help="A column of train, validation or test. By default 60/20/20.", metavar="COLUMN")
]
Device = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N. By default a GPU, if there is one.", metavar="NAME")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Id = Annotated[
    str | None,
    reading("--id", "The node table's id column. By default, the one that the edges use.", "COLUMN"),
]
GraphId = Annotated[str | None, reading("--graph-id", "For whole graphs: the column that names each.", "COLUMN")]
Graphs = Annotated[Path | None, reading("--graphs", "For whole graphs: a table with a row for each.", "FILE")]
Endpoints = Annotated[tuple[str, str] | None, reading("--endpoints", "The edge table's two id columns.", "FROM TO")]
TargetType = Annotated[Kind | None, reading("--target-type", "How to read the target. By default, by its cells.")]
Weight = Annotated[str | None, reading("--weight", "The edge weights. By default a column named weight.", "COLUMN")]
Directed = Annotated[bool, reading("--directed", "Pass messages only from FROM to TO.")]
Ignore = Annotated[list[str] | None, reading("--ignore", "A column to leave out. Repeatable.", "COLUMN")]
UnknownIds = Annotated[Unknown | None, reading("--unknown-ids", "What to do with an edge whose id has no node.")]
Encoding = Annotated[
    list[str] | None,
    reading("--encoding", "If not UTF-8: such as cp1252, or nodes=utf-16 for one file.", "NAME"),
]
Decimal = Annotated[Mark | None, reading("--decimal", "The decimal mark, where 1.234 leaves it open.")]
Dates = Annotated[Order | None, reading("--dates", "The order of dates, where 01/02/2024 leaves it open.")]
Scale = Annotated[
    list[str] | None,
    reading("--scale", "Multiply a column, to give it the unit that it had in training. Repeatable.", "COLUMN=FACTOR"),
]

_ROLES = ("edges", "nodes", "features")


def table_files(
    edges: Path | None,
    nodes: Path | None,
    features: Path | None,
    id_column: str | None,
    endpoints: tuple[str, str] | None,
    encoding: list[str] | None,
) -> Files:
    if edges is None:
        raise InputError("Name the tables with --edges and any --nodes, or a public data set with --dataset.")
    encodings: dict[str, str] = {}
    for role, _, name in sorted(choice.rpartition("=") for choice in encoding or ()):
        if role and role not in _ROLES:
            raise InputError(f"--encoding {role}={name}: the file before = is edges, nodes or features.")
        encodings |= dict.fromkeys([role] if role else _ROLES, name)
    from lapwave.io.sheets import with_sheets  # The command starts without Polars.

    return with_sheets(Files(edges, nodes, features, id_column, endpoints, encodings))


def given_rules(
    unknown_ids: Unknown | None, decimal: Mark | None, dates: Order | None, scale: list[str] | None = None
) -> dict[str, Any]:
    """The fields of `Rules` that these options set."""
    mark = {Mark.point: ".", Mark.comma: ",", None: None}[decimal]
    rules = {"unknown_ids": unknown_ids, "decimal": mark, "date_order": dates}
    given: dict[str, Any] = {name: str(value) for name, value in rules.items() if value}
    if scale:
        given["scales"] = dict(map(_column_and_factor, scale))
    return given


def _column_and_factor(choice: str) -> tuple[str, float]:
    column, _, factor = choice.rpartition("=")
    try:
        return column, float(factor)
    except ValueError:
        raise InputError(f"--scale {choice}: give a column and a number, as in --scale distance=0.001.") from None


def refuse_beside_dataset(*table_options: object) -> None:
    if any(table_options):
        raise InputError("--dataset brings its own graph, features and labels. Leave out the options for tables.")
