"""Read numbers and truth values as people write them."""

import re
from dataclasses import dataclass, replace

import polars as pl

from lapwave.errors import InputError
from lapwave.tables.cells.affixes import Affixes, split_affixes
from lapwave.tables.ids import id_keys
from lapwave.tables.table import HEAD_ROWS, Table
from lapwave.wording import option

_GAP = r"(?i)^(n/?a|n\.a\.|nan|null|none|nil|missing|<na>|\\n|[-–—.?]+|#n/a)$"
_TRUTH = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
# Digits with `{0}` between thousands (or India's hundreds) and `{1}` before the decimals.
_WHOLE = r"\d+|[1-9]\d{{0,2}}([{0} ']\d{{3}}){{1,4}}|[1-9]\d?(,\d\d){{1,2}},\d{{3}}"
_NUMBER = r"^[-+]?(" + _WHOLE + r")?([{1}]\d*)?([eE][-+]?\d+)?$"
_MAY_BE_GROUPED = re.compile(r"^[-+]?(\d+|[1-9]\d{0,2}\.\d{3})$")
# A number in which `{0}` can only mark decimals.
_DECIMAL = r"^[-+$€£]?(0[{0}]\d+|[\d{1} ]+[{0}](\d\d?|\d{{4,}})) ?[%€]?$"
# Fewer distinct numbers could be versions, or lists such as `1,2`.
_TELLING_CELLS = 5
# The countries of these currencies write a decimal point.
_POINT_CURRENCIES = ("$", "US$", "USD", "£", "GBP", "¥", "₹", "INR")
# Other columns are asked for their decimal mark up to this many, so that a wide table costs no more.
_MOST_COLUMNS = 30


@dataclass(frozen=True)
class Reading:
    """A column as finite float64, with nulls for cells that hold no number, and how it was written."""

    values: pl.Series
    mark: str | None = None  # the decimal mark, or None if both give these values
    unit: str = ""
    multiple: float = 1  # what a letter after every number stood for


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
    """The values of `read_numbers`."""
    return read_numbers(table, column, decimal).values


def decimal_mark(table: Table, column: str, decimal: str | None) -> str | None:
    """The mark by which `parse_numbers` reads the column, or None if it had no choice to make."""
    return read_numbers(table, column, decimal).mark


def read_numbers(table: Table, column: str, decimal: str | None) -> Reading:
    """Read the column by the decimal mark with which most cells are numbers. `decimal` settles a tie."""
    readings = possible_readings(table[column])
    if len(readings) == 1:
        return readings[0]
    point, comma = readings
    return point if (decimal or _find_mark(table, column, point, comma)) == "." else comma


def possible_readings(cells: pl.Series) -> list[Reading]:
    """The one reading of the cells or, for such as `950` and `1,234`, that by a point and that by a comma."""
    numbers = cells.cast(pl.Float64, strict=False)
    if cells.dtype != pl.String:
        return [Reading(_finite(numbers))]
    if numbers.count() == cells.count():
        plain = Reading(_finite(numbers))
        # The first cells spare most columns the search.
        is_open = all(_MAY_BE_GROUPED.match(cell or "0") for cell in cells.head(HEAD_ROWS).to_list())
        is_open = is_open and cells.str.contains(_MAY_BE_GROUPED.pattern).all()
        if not is_open or not cells.str.contains(".", literal=True).any():
            return [plain]
        grouped = cells.str.replace(".", "", literal=True).cast(pl.Float64)
        return [replace(plain, mark="."), Reading(grouped, ",")]
    affixes = split_affixes(without_gaps(cells))
    point = _read(affixes, ",", ".")
    comma = _read(affixes, ".", ",")
    if point.values.equals(comma.values):
        return [replace(point, mark=None)]
    if point.values.count() == comma.values.count() and (point.values != comma.values).any():
        return [point, comma]
    return [max(point, comma, key=lambda reading: reading.values.count())]


def converted(values: pl.Series, factor: float | pl.Series, offset: float | pl.Series = 0) -> pl.Series:
    """The numbers in another unit, without the rounding error that would make 10.8K differ from 10800."""
    result = values * factor + offset
    return result.zip_with((result.abs() == values.abs()).fill_null(True), result.round_sig_figs(15))


def ask_for_mark(table: Table, column: str, point: Reading, comma: Reading) -> InputError:
    differs = (point.values != comma.values).fill_null(False)
    mark = "," if "," in table[column].filter(differs)[0] else "."
    return InputError(
        f"{table.first(column, differs)}, where {mark!r} could mark decimals or thousands. "
        f"Name the decimal mark with {option('decimal', 'point')} or {option('decimal', 'comma')}."
    )


def _finite(numbers: pl.Series) -> pl.Series:
    is_finite = numbers.is_finite()
    return numbers if is_finite.all() else numbers.set(~is_finite.fill_null(True), None)


def _read(affixes: Affixes, thousands: str, decimal: str) -> Reading:
    plain = affixes.digits.str.replace_all(f"[{thousands} ']", "").str.replace(decimal, ".", literal=True)
    is_number = affixes.digits.str.contains(_NUMBER.format(thousands, decimal)).fill_null(False)
    numbers = plain.cast(pl.Float64, strict=False).set(~is_number, None)
    values = _finite(converted(numbers, affixes.factors, affixes.offsets))
    return Reading(values, decimal, affixes.unit, affixes.multiple)


def _find_mark(table: Table, column: str, point: Reading, comma: Reading) -> str:
    """The decimal mark of a column in which each mark has three digits behind it."""
    differs = (point.values != comma.values).fill_null(False)
    marked = table[column].filter(differs)
    unmarked = point.values.filter(~differs).drop_nulls()
    has_commas = marked.str.contains(",", literal=True).any()
    as_thousands = "." if has_commas else ","
    if has_commas and point.unit in _POINT_CURRENCIES:
        return "."
    # What writes the last zero of the decimals in 1,230 would also write 950,000.
    if marked.str.contains(r"[.,]\d\d0").any() and unmarked.filter(unmarked.abs() >= 100).n_unique() > 1:
        return as_thousands
    # A sheet's own numbers come with a point, whatever its text cells have.
    if table.separator is None and not has_commas:
        return "."
    others = _mark_of_table(table)
    if table.separator in (",", None):
        return others or "."
    # Semicolons separate cells where commas mark decimals, though such files may hold coordinates with points.
    if table.separator == ";" and has_commas:
        if others == "," or (others is None and not len(unmarked)):
            return ","
    elif others:
        return others
    elif not has_commas:
        # Euros and semicolons both speak for points between thousands, and one of them alone leaves it open.
        signs = (point.unit in ("€", "EUR")) + (table.separator == ";")
        if signs != 1:
            return "," if signs else "."
    raise ask_for_mark(table, column, point, comma)


def _mark_of_table(table: Table) -> str | None:
    """The decimal mark of the table's columns that leave no doubt, if they agree."""
    marks = set()
    for cells in table.head[:, :_MOST_COLUMNS]:
        # A column with `1,2,3` in it holds lists.
        if cells.dtype != pl.String or cells.str.contains(r"[.,]\d\d?[.,]").any():
            continue
        for mark, other in (".", ","), (",", "."):
            if cells.filter(cells.str.contains(_DECIMAL.format(mark, other))).n_unique() >= _TELLING_CELLS:
                marks.add(mark)
    return marks.pop() if len(marks) == 1 else None
