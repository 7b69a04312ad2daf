"""Read the parts of a split as people write them."""

import polars as pl

from lapwave.errors import InputError
from lapwave.tables.cells.numbers import without_gaps
from lapwave.tables.table import Table

PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def read_parts(table: Table, column: str) -> pl.Series:
    """The part of the split that each row is in, or null for none."""
    cells = without_gaps(table[column].cast(pl.String))
    parts = cells.str.to_lowercase().replace_strict(PARTS, default=None, return_dtype=pl.String)
    if (unknown := parts.is_null() & cells.is_not_null()).any():
        raise InputError(f"{table.first(column, unknown)}. A split holds train, validation, test or nothing.")
    return parts


def holds_split(cells: pl.Series) -> bool:
    """Whether a column of text names training nodes, and nothing but the parts of a split."""
    parts = {PARTS.get(word.lower()) for word in without_gaps(cells.unique()).drop_nulls()}
    return "train" in parts and None not in parts
