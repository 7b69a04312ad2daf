"""Type the columns of a frame that is given straight to an estimator, by the rules for tables.

A type that the frame declares goes first, and readers declare all theirs. So only text is open to reading.
"""

import polars as pl

from lapwave.data.column_types import FeatureReader, strays
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.notes import collecting
from lapwave.tables.frames import counts_rows, has_id_name, is_nearly_unique
from lapwave.tables.table import Table, column_names


def find_spelling(cells: pl.Series) -> tuple[pl.Series, Rules] | None:
    """The numbers or dates that a column of text spells, and the rules that read it again.

    Nothing but whole numbers would have been given that type by pandas or Polars, so they are text on purpose.
    """
    if cells.dtype != pl.String or cells.cast(pl.Int64, strict=False).count() == cells.count():
        return None
    # Most text is spared the reading: no number or date lacks a digit, or has three words.
    is_possible = cells.str.contains(r"\d") & ~cells.str.contains(r"(\p{L}{3}\P{L}.*){2}\p{L}{3}")
    if 2 * is_possible.sum() < cells.count():
        return None
    values, rules = read_spelt(cells, Rules(as_given=True))  # The encoder looks for codes, as in any numbers.
    return None if values.dtype == pl.String else (values, rules)


def read_spelt(cells: pl.Series, rules: Rules) -> tuple[pl.Series, Rules]:
    """A column of text as the `rules` read it, or as it is if they leave it out; and those rules, settled."""
    (name,) = column_names([cells.name])
    text = cells.str.strip_chars().replace("", None)
    table = Table("`x`", text.to_frame(name), pl.int_range(len(cells), eager=True), "row", has_names=True)
    reader = FeatureReader(table, [name], rules)
    try:
        with collecting():  # `check_frame` words what matters of them.
            read = [values for _, values in reader]
    except InputError as error:
        raise InputError(f"{error} Convert the column, or pass the frame through `lapwave.read_graph`.") from None
    return read[0].alias(cells.name) if read else cells, reader.rules


def holds_ids(cells: pl.Series) -> bool:
    """Whether a column of numbers counts the rows, or is named like an id and has one for nearly each.

    Ids held as text need no care: a category that occurs once gives no input.
    """
    numbers = cells.alias("")  # Polars takes some names for patterns.
    return cells.dtype.is_numeric() and (
        counts_rows(numbers) or (has_id_name(cells.name) and is_nearly_unique(numbers))
    )


def check_frame(frame: pl.DataFrame) -> tuple[list[str], list[str]]:
    """The columns of numbers that are ids, and a warning for each of those and for stray cells among numbers or dates.

    >>> check_frame(pl.DataFrame({"id": [7, 3, 9], "age": [31, 45, 22]}))
    (['id'], ["Left out column 'id', which is like an id."])
    """
    ids = []
    warnings = []
    for cells in frame:
        if holds_ids(cells):
            ids.append(cells.name)
            warnings.append(f"Left out column {cells.name!r}, which is like an id.")
        elif (spelt := find_spelling(cells)) and len(rows := _stray_rows(cells, spelt[0])):
            kind = "numbers" if spelt[0].dtype.is_numeric() else "dates"
            warnings.append(
                f"Column {cells.name!r} is mostly {kind}, but row {rows[0]} holds {cells[rows[0]][:60]!r}. "
                "Such cells count as gaps."
            )
    return ids, warnings


def _stray_rows(cells: pl.Series, values: pl.Series) -> pl.Series:
    return strays(cells.alias("").str.strip_chars().replace("", None), values.alias("")).arg_true()
