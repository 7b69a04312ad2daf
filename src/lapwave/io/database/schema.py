"""Which columns of several tables are ids, keys and dates, as a small file that the user can edit."""

import json
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from lapwave.errors import InputError
from lapwave.io.dating import NO_TIME
from lapwave.tables.readers import read_text
from lapwave.wording import listing

SCHEMA_FILE = "schema.toml"

_HEADING = """\
# How the tables are read. Edit this file, and pass it back with --schema. A table that is not listed is left out.
#   id: the column by which other tables name a row.
#   keys: for each column that names rows, their table. Under any other name, the column's values become nodes.
#   time: the column that dates a row, or a key whose row dates it; or "none" if the table never changes.
#   ignore: columns to leave out.
# Under [target], `table` has the target as a column, or else is "" for the table of labels.
#   outcomes: that table's other columns that are known only afterwards, so that only earlier rows show them.
#   delay: the days until a label is known."""


@dataclass(frozen=True)
class TableSchema:
    """An empty name means that there is no such column."""

    id: str = ""
    time: str = ""
    keys: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()


@dataclass(frozen=True)
class TargetSchema:
    """Where the target is a column of a `table`, that table's own keys and `ignore` hold."""

    table: str = ""
    time: str = ""
    keys: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    outcomes: Sequence[str] = ()
    delay: float = 0


Part = TypeVar("Part", TableSchema, TargetSchema)


@dataclass(frozen=True)
class Schema:
    tables: Mapping[str, TableSchema]
    target: TargetSchema = field(default_factory=TargetSchema)

    @property
    def parts(self) -> list[TableSchema | TargetSchema]:
        return [*self.tables.values(), self.target]

    @property
    def value_kinds(self) -> list[str]:
        """The kinds of node that have no table, and are just the values of some keys."""
        named = (parent for part in self.parts for parent in part.keys.values())
        return sorted(set(named) - set(self.tables))

    @property
    def unchanging(self) -> list[str]:
        """The tables that, by the user's word, every case may see whole."""
        return [name for name, part in self.tables.items() if part.time == NO_TIME]

    def with_plain_times(self) -> Self:
        """With an empty time for the tables that never change, as for any other that has none."""
        tables = {**self.tables, **{name: replace(self.tables[name], time="") for name in self.unchanging}}
        return replace(self, tables=tables)

    def state(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self)))

    @classmethod
    def from_state(cls, state: Mapping[str, Any], file: str = "The schema") -> Self:
        tables = state.get("tables")
        if set(state) - {"tables", "target"} or not isinstance(tables, Mapping) or not tables:
            raise InputError(f"{file} must have a section [tables.NAME] for each table, and may have one for [target].")
        parts = {name: _checked(TableSchema, each, f"{file}, table {name!r}") for name, each in tables.items()}
        return cls(parts, _checked(TargetSchema, state.get("target", {}), f"{file}, [target]"))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.from_state(tomllib.loads(read_text(path, None)), str(path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not TOML: {error}. Start from the {SCHEMA_FILE} of a run.") from None

    def text(self) -> str:
        """As TOML."""
        sections = {"target": self.target} | {f"tables.{_toml(name)}": part for name, part in self.tables.items()}
        lines = [_HEADING]
        for title, part in sections.items():
            lines += ["", f"[{title}]", *(f"{name} = {_toml(value)}" for name, value in asdict(part).items())]
        return "\n".join([*lines, ""])


def describe_roles(part: TableSchema | TargetSchema) -> Iterator[str]:
    """A table's id, keys and date in words."""
    if isinstance(part, TableSchema) and part.id:
        yield f"id {part.id!r}"
    if part.keys:
        yield "keys " + ", ".join(f"{column!r} → {parent}" for column, parent in part.keys.items())
    if part.time in part.keys:
        yield f"dated as its row of {part.keys[part.time]}"
    else:
        yield f"dated by {part.time!r}" if part.time else "no date"
    if part.ignore:
        yield f"without {listing(part.ignore)}"


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _checked(kind: type[Part], given: Any, place: str) -> Part:
    names = [each.name for each in fields(kind)]
    if not isinstance(given, Mapping) or set(given) - set(names):
        raise InputError(f"{place}: the entries are {listing(names)}, and it has {given!r}.")
    for name, value in given.items():
        if name == "delay":
            is_fit, example = isinstance(value, int | float) and 0 <= value < float("inf"), "30"
        elif name == "keys":
            is_fit, example = isinstance(value, Mapping) and _are_names(value.values()), '{"buyer" = "customers"}'
        elif name in ("ignore", "outcomes"):
            is_fit, example = isinstance(value, list | tuple) and _are_names(value), '["notes"]'
        else:
            is_fit, example = isinstance(value, str), '"name"'
        if not is_fit:
            raise InputError(f"{place}: {name} is {value!r}, but must be written like {example}.")
    return kind(**given)


def _are_names(values: Any) -> bool:
    return all(isinstance(value, str) and value for value in values)
