"""A table as read from a file: its cells, and the line that each row came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from lapwave import scratch
from lapwave.errors import InputError
from lapwave.tables.ids import caseless_keys, occurs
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
    all_lines: pl.Series | None = None  # with those of the empty rows that were dropped, where the format has such rows
    quote: Callable[[str], str] = repr  # how a message shows a cell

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

    @property
    def first_row(self) -> list[str]:
        return ["" if cell is None else str(cell) for cell in self.cells.row(0)]

    def __len__(self) -> int:
        return self.cells.height

    def __getitem__(self, column: str) -> pl.Series:
        return self.cells.get_column(column)

    def find(self, name: str) -> str | None:
        """The column that `name` means, whatever its letter case and spacing."""
        if name in self.columns:
            return name
        return next((column for column in self.columns if name_key(column) == name_key(name)), None)

    def is_unnamed(self, column: str) -> bool:
        return column == self.index_column or column.startswith(("column ", "Unnamed: "))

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
        shown = "is empty" if value is None else f"holds {self.quote(str(value)[:60])}"
        return f"{self.where(row)}: column {column!r} {shown}"

    def check_filled(self, column: str, need: str) -> None:
        """Refuse an empty cell in the column, where there is this `need`, such as "an edge needs two ends"."""
        if self[column].has_nulls():
            where = self.first(column, self[column].is_null())
            raise InputError(f"{where}, but {need}. Fill the cell or remove the row.")

    def nonempty(self) -> "Table":
        """The table itself. One with no rows is an error."""
        if not len(self):
            raise InputError(f"{self.file} has no rows of data.")
        return self

    def filter(self, keep: pl.Series) -> "Table":
        cells = scratch.by_column(self.cells, lambda frame: frame.filter(keep))
        return replace(self, cells=cells, lines=scratch.kept(self.lines.filter(keep)))

    def take(self, rows: slice | np.ndarray) -> "Table":
        return replace(self, cells=scratch.taken(self.cells, rows), lines=scratch.kept(self.lines[rows]))

    def renamed(self, header: Iterable[str]) -> "Table":
        return replace(self, cells=named_frame(header, self.cells))

    def stacked(self, columns: Iterable[pl.Series], name: str) -> "Table":
        """One column of all these columns' cells, so that they can be read alike."""
        columns = list(columns)
        cells = pl.concat(columns, rechunk=True).to_frame(name)
        return replace(self, cells=cells, lines=pl.concat([self.lines] * len(columns)))

    def doubtful_cells(self, columns: Iterable[str]) -> list[str]:
        """What a doubtful header has above these columns, or nothing if there is no doubt."""
        return [self.doubtful_header[0][self.columns.index(name)] for name in columns] if self.doubtful_header else []

    def with_header_as_data(self) -> "Table":
        """The table as it reads if a doubtful header is its first row of data."""
        if self.doubtful_header is None:
            return self
        row, line = self.doubtful_header
        rest = replace(self.renamed([""] * len(row)), has_names=False, doubtful_header=None)
        top = pl.DataFrame([[cell or None for cell in row]], rest.cells.schema, orient="row")
        return concat_tables([replace(rest, cells=top, lines=pl.Series([line], dtype=self.lines.dtype)), rest])

    def with_first_row_as_header(self) -> "Table":
        return replace(self.take(slice(1, None)).renamed(self.first_row), has_names=True)

    def with_header_settled(self, ids: Sequence[pl.Series], columns: Iterable[str], fold: bool = False) -> "Table":
        """A doubtful header is data after all if one of its cells above `columns` is among the `ids`.

        With `fold`, the ids are caseless keys.
        """
        cells = self.doubtful_cells(columns)
        is_data = any(occurs(cell, ids) for cell in (caseless_keys(cells) if fold else cells))
        return self.with_header_as_data() if is_data else self

    def with_header_that_has(self, name: str) -> "Table":
        """The table with its first row as the header, if none was recognised and that row holds `name`."""
        if self.has_names or len(self) < 2 or _POSITION.fullmatch(name):
            return self
        return self.with_first_row_as_header() if name_key(name) in map(name_key, self.first_row) else self


def concat_tables(tables: Sequence[Table]) -> Table:
    """The rows of tables that have the same columns, with all else from the first."""
    cells = pl.concat([table.cells for table in tables])
    return replace(tables[0], cells=cells, lines=pl.concat([table.lines for table in tables]))


def named_frame(header: Iterable[str], columns: Iterable[pl.Series]) -> pl.DataFrame:
    """These columns, under the `column_names` of a header."""
    return pl.DataFrame([cells.alias(name) for name, cells in zip(column_names(header), columns, strict=True)])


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
