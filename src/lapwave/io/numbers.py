"""Read numbers and truth values as people write them."""

import polars as pl

from lapwave.errors import InputError
from lapwave.io.ids import id_keys
from lapwave.io.table import Table

_GAP = r"(?i)^(n/?a|n\.a\.|nan|null|none|nil|missing|<na>|\\n|[-–—.?]+|#n/a)$"
_TRUTH = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
_UNIT = r"[\d.]\s?([\p{L}%°/]{1,4})$"
# Digits with `{0}` between thousands (or India's hundreds) and `{1}` before the decimals.
_WHOLE = r"\d+|[1-9]\d{{0,2}}([{0} ']\d{{3}}){{1,4}}|[1-9]\d?(,\d\d){{1,2}},\d{{3}}"
_NUMBER = r"^[-+]?(" + _WHOLE + r")?([{1}]\d*)?([eE][-+]?\d+)?$"


def without_gaps(cells: pl.Series) -> pl.Series:
    """Turn the usual words for a missing value, such as `NA` and `n/a`, into nulls."""
    return cells.set(cells.str.contains(_GAP).fill_null(False), None) if cells.dtype == pl.String else cells


def parse_truths(cells: pl.Series) -> pl.Series:
    """1 for true or yes, 0 for false or no, and null for anything else."""
    words = cells.cast(pl.String).str.to_lowercase()
    return words.replace_strict(_TRUTH, default=None, return_dtype=pl.Float64)


def parse_flags(cells: pl.Series) -> pl.Series:
    """As `parse_truths`, with the numbers 1 and 0 as well."""
    if cells.dtype.is_nested():
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    numbers = id_keys(cells).replace_strict({"0": 0.0, "1": 1.0}, default=None, return_dtype=pl.Float64)
    return numbers.fill_null(parse_truths(cells))


def parse_numbers(table: Table, column: str, decimal: str | None) -> pl.Series:
    """The column as finite float64, with nulls for cells that hold no number.

    The decimal mark is the one with which most cells are numbers. `decimal` settles a tie.
    """
    numbers, _ = _parse(table, column, decimal)
    is_finite = numbers.is_finite()
    return numbers if is_finite.all() else numbers.set(~is_finite.fill_null(True), None)


def decimal_mark(table: Table, column: str, decimal: str | None) -> str | None:
    """The mark by which `parse_numbers` reads the column, or None if it had no choice to make."""
    return _parse(table, column, decimal)[1]


def _parse(table: Table, column: str, decimal: str | None) -> tuple[pl.Series, str | None]:
    cells = table[column]
    numbers = cells.cast(pl.Float64, strict=False)
    may_group_with_points = decimal == "," or (decimal is None and table.separator == ";")
    if cells.dtype == pl.String and (may_group_with_points or numbers.null_count() > cells.null_count()):
        bare = _bare(without_gaps(cells))
        readings = {".": _read(bare, ",", "."), ",": _read(bare, ".", ",")}
        mark = _find_decimal(table, column, bare, readings, decimal)
        return readings[mark], None if readings["."].equals(readings[","]) else mark
    return numbers, None


def _bare(cells: pl.Series) -> pl.Series:
    """Remove currency signs and a unit that all cells share, and put minus signs in front."""
    text = cells.str.normalize("NFKC").str.replace_many({"−": "-", "’": "'"})
    for mark in (r"([$€£¥₹])", _UNIT):
        if len(found := text.str.extract(mark).drop_nulls()) and found.n_unique() == 1:
            is_usual = mark != _UNIT or 2 * len(found) > text.count()
            text = text.str.replace(found[0], "", literal=True) if is_usual else text
    return text.str.strip_chars().str.replace(r"^\((.+)\)$", "-$1").str.replace(r"^(.+)-$", "-$1")


def _read(text: pl.Series, thousands: str, decimal: str) -> pl.Series:
    plain = text.str.replace_all(f"[{thousands} ']", "").str.replace(decimal, ".", literal=True)
    is_number = text.str.contains(_NUMBER.format(thousands, decimal)).fill_null(False)
    return plain.cast(pl.Float64, strict=False).set(~is_number, None)


def _find_decimal(
    table: Table, column: str, text: pl.Series, readings: dict[str, pl.Series], decimal: str | None
) -> str:
    point, comma = readings["."], readings[","]
    if point.count() != comma.count():
        return "." if point.count() > comma.count() else ","
    # What is left is a column such as 950 and 1,234, in which each mark has three digits behind it.
    differs = (point != comma).fill_null(False)
    if decimal or not differs.any() or table.separator in (",", None):
        return decimal or "."
    mark = "," if text.str.contains(",", literal=True).any() else "."
    if differs.sum() == point.count() or (mark == "." and table.separator != ";"):
        return mark
    raise InputError(
        f"{table.first(column, differs)}, where {mark!r} could mark decimals or thousands. "
        "Name the decimal mark with --decimal point or --decimal comma."
    )
