"""A table as read from a file: its cells, and the line that each row came from."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from lapwave.errors import InputError
from lapwave.wording import listing

_POSITION = re.compile(r"-?[1-9]\d*")
# Enough rows to show how a table spells its cells.
HEAD_ROWS = 200


class NoColumnError(InputError):
    """A table lacks a column that was named."""


@dataclass(frozen=True)
class Table:
    """Cells are trimmed text, or null when empty. Numbers and lists that came with types keep them."""

    file: str
    cells: pl.DataFrame
    lines: pl.Series
    unit: str = "line"
    separator: str | None = None
    has_names: bool = False
    # The cells and line of a header that might be the first row of data.
    doubtful_header: tuple[Sequence[str], int] | None = None
    is_piece: bool = False  # whether the file may have more rows

    @property
    def columns(self) -> list[str]:
        return self.cells.columns

    @property
    def index_column(self) -> str | None:
        """The column with no name in which pandas and R save their row labels."""
        unnamed = (column for column in self.columns if column in ("column 1", "Unnamed: 0", "__index_level_0__"))
        return next(unnamed, None) if self.has_names else None

    @cached_property
    def head(self) -> pl.DataFrame:
        """The first rows of all columns."""
        return self.cells.head(HEAD_ROWS)

    def __len__(self) -> int:
        return self.cells.height

    def __getitem__(self, column: str) -> pl.Series:
        return self.cells.get_column(column)

    def find(self, name: str) -> str | None:
        """The column that `name` means, whatever its letter case and spacing."""
        if name in self.columns:
            return name
        return next((column for column in self.columns if name_key(column) == name_key(name)), None)

    def at(self, position: str) -> str | None:
        """The column at a position: 1 is the first, and -1 the last."""
        is_position = _POSITION.fullmatch(position) and abs(int(position)) <= len(self.columns)
        return self.columns[int(position) - (int(position) > 0)] if is_position else None

    def require(self, name: str, role: str) -> str:
        """The column with this name, or at this position. A miss is an error."""
        if column := self.find(name) or self.at(name):
            return column
        advice = "" if self.has_names else " It seems to have no header: name a column by its number."
        raise NoColumnError(
            f"{self.file} has no column {name!r} ({role}). Its columns are {listing(self.columns)}.{advice}"
        )

    def where(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.lines[row]}"

    def first(self, column: str, chosen: pl.Series) -> str:
        """Describe the first chosen cell of a column, for a message."""
        row = chosen.arg_true()[0]
        value = self[column][row]
        shown = "is empty" if value is None else f"holds {str(value)[:60]!r}"
        return f"{self.where(row)}: column {column!r} {shown}"

    def filter(self, keep: pl.Series) -> "Table":
        return replace(self, cells=self.cells.filter(keep), lines=self.lines.filter(keep))

    def with_header_as_data(self) -> "Table":
        """The table as it reads if the row that was taken for its header is its first row of data."""
        assert self.doubtful_header is not None
        row, line = self.doubtful_header
        names = column_names([""] * len(row))
        top = pl.DataFrame([[cell or None for cell in row]], dict.fromkeys(names, pl.String), orient="row")
        cells = pl.concat([top, self.cells.rename(dict(zip(self.columns, names, strict=True)))])
        lines = pl.concat([pl.Series([line], dtype=self.lines.dtype), self.lines])
        return replace(self, cells=cells, lines=lines, has_names=False, doubtful_header=None)

    def with_header_that_has(self, name: str) -> "Table":
        """The table with its first row as the header, if none was recognised and that row holds `name`."""
        top = [str(cell or "") for cell in self.cells.row(0)]
        if self.has_names or len(self) < 2 or _POSITION.fullmatch(name) or name_key(name) not in map(name_key, top):
            return self
        cells = self.cells[1:].rename(dict(zip(self.columns, column_names(top), strict=True)))
        return replace(self, cells=cells, lines=self.lines[1:], has_names=True)


def name_key(name: str) -> str:
    """What spellings of a column's name have in common.

    >>> name_key("Page Type "), name_key("page_type")
    ('page_type', 'page_type')
    """
    return re.sub(r"[\s_.-]+", "_", unicodedata.normalize("NFKC", name).casefold().strip())


def column_names(header: Iterable[str]) -> list[str]:
    """Give each column a name with a key of its own."""
    names: dict[str, str] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip() or f"column {position}"
        if re.fullmatch(r"\*|\^.*\$", name, re.DOTALL):
            name = f"[{name}]"  # Polars would take the name for a pattern.
        while name_key(name) in names:
            name = f"{name} ({position})"
        names[name_key(name)] = name
    return list(names.values())
