"""How cells are quoted, and which quotes are merely text, as in `"Big sale` and `screen 15"`."""

import csv
import re
from collections.abc import Iterable
from typing import Any

import polars as pl

from lapwave.tables.layout import is_figure

# So many of the lines between two quotes are enough to tell rows from prose.
_JUDGED_LINES = 50
# Among true rows, a few may be remarks or lack a cell.
_WHOLE_SHARE = 0.8
# Of the text on either side, enough for some rows.
_NEARBY = 10_000


def csv_rows(lines: Iterable[str], separator: str) -> Any:
    """A reader from the csv module: a quote counts only at the start of a cell, and two within it stand for one."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def whole_rows_end(text: str, separator: str) -> int:
    """Where the last complete row ends as `csv_rows` reads the text, and so not at a line end within quotes."""
    mark = _escaped(separator)
    cell = f' *(?:"(?:[^"]|"")*"(?:[^"{mark}\\n][^{mark}\\n]*)?|[^ "{mark}\\n][^{mark}\\n]*)?'
    return len(pl.Series([text]).str.extract(f"\\A(?:(?:{cell}[{mark}])*{cell}\\n)*", 0).item())


def has_tidy_quotes(text: str, separator: str, may_hold_separator: bool) -> bool:
    """Whether each quoted cell is closed at its own end, on its own line. That is the rule, and is quick to check."""
    mark = _escaped(separator)
    inside = r'[^"\n]' if may_hold_separator else f'[^"{mark}\\n]'
    cell = f'(?:(?:"{inside}*")+|[^"{mark}\\n]*)'
    return '"' not in text or pl.Series([text]).str.contains(f"\\A(?:{cell}[{mark}\\n])*{cell}\\z").item()


def escape_stray_quotes(text: str, separator: str, width: int, is_complete: bool = True) -> str:
    """The text with quotes put around each cell that merely starts with one, so that a CSV reader keeps it as it is.

    The table has `width` columns. Unless the text `is_complete`, a quote that is still open may yet be closed.
    """
    if has_tidy_quotes(text, separator, may_hold_separator=not separator.isspace()):
        return text
    quoted = re.compile(rf'"(?P<inside>(?:[^"]++|"")*+)(?P<close>"?)(?P<after>[^{_escaped(separator)}\n]*)')
    parts: list[str] = []
    copied = position = 0
    while (start := text.find('"', position)) >= 0:
        if not _starts_cell(text, start, separator):
            position = start + 1
            continue
        match = quoted.match(text, start)
        assert match is not None
        position = match.end()
        # Every program that writes commas quotes its cells, so there an open quote is damage, and is reported.
        if not match["close"] and (separator == "," or not is_complete):
            break
        if _is_stray(match, separator, width):
            cell = match[0].partition("\n")[0].partition(separator)[0]
            parts += [text[copied:start], '"' + cell.replace('"', '""') + '"']
            copied = position = start + len(cell)
    return "".join([*parts, text[copied:]])


def split_plainly(line: str, separator: str) -> list[str]:
    """The cells of a line in which quotes mean nothing."""
    return line.split() if separator == " " else line.split(separator)


def split_quoted(line: str, separator: str) -> list[str]:
    """Quotes enclose a name only if they start and end it."""
    mark = r"\s" if separator == " " else _escaped(separator)
    cells = re.findall(rf' *"((?:[^"]|"")*)"(?= *(?:[{mark}]|$))|([^{mark}]+)', line)
    return [plain or quoted.replace('""', '"') for quoted, plain in cells]


def _escaped(separator: str) -> str:
    """As both Python's and Polars' patterns take it."""
    return f"\\x{ord(separator):02x}"


def _starts_cell(text: str, position: int, separator: str) -> bool:
    while separator != " " and position and text[position - 1] == " ":
        position -= 1
    return not position or text[position - 1] in (separator, "\n")


def _is_stray(match: re.Match[str], separator: str, width: int) -> bool:
    inside = match["inside"]
    is_closed = bool(match["close"]) and not match["after"].strip()
    if "\n" not in inside and separator not in inside:
        return not is_closed
    text = match.string
    start = text.rfind("\n", 0, match.start()) + 1
    end = text.find("\n", match.end())
    lines = text[start : len(text) if end < 0 else end].split("\n", _JUDGED_LINES)[:_JUDGED_LINES]
    first, *others = (split_plainly(line, separator) for line in lines if line.strip())
    # Text hardly ever holds a tab, so among several lines one that lacks its last cell is a row too.
    widths = {width, max(width - 1, 2)} if separator == "\t" and len(others) > 1 else {width}
    if len(first) not in widths:
        return False
    if not others:
        return separator.isspace() or not is_closed
    whole = [row for row in others if len(row) in widths]
    if len(whole) < _WHOLE_SHARE * len(others):
        return False
    if not is_closed or separator == "\t":
        return True
    # An address such as "12 Main St / Springfield, IL" has two cells a line too, but they are unlike a row's.
    above = text[max(start - _NEARBY, 0) : start].split("\n")
    below = text[match.end() : match.end() + _NEARBY].split("\n")[1:]
    # Edge lists with spaces mix ids of all kinds, so there a column holds figures only if all the rows nearby say so.
    nearby = [*above, *below[:-1]] if separator == " " else below[:1]
    around = [first, *(row for line in nearby if len(row := split_plainly(line, separator)) == width)]
    before = len(split_plainly(text[start : match.start() + 1], separator)) - 1
    figures = [column for column in range(before) if all(is_figure(row[column].strip(' "')) for row in around)]
    if figures and (len(around) > 2 or separator != " "):
        return any(2 * sum(is_figure(row[column].strip(' "')) for row in whole) > len(whole) for column in figures)
    is_prose = all(any(cell.startswith(" ") for cell in row[1:]) for row in whole)
    return not is_prose or len(whole) == _JUDGED_LINES - 1
