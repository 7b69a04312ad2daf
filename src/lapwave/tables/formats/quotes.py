"""Tell the quotes that enclose a cell from those that are part of its text, as in `"Big sale` and `screen 15"`."""

import re

import polars as pl

from lapwave.tables.layout import is_figure

# So many of the lines between two quotes are enough to tell rows from prose.
_JUDGED_LINES = 50
# Among true rows, a few may be remarks or lack a cell.
_WHOLE_SHARE = 0.8
_LINE_START = 10_000


def escape_stray_quotes(text: str, separator: str, width: int, is_complete: bool = True) -> str:
    """The text with quotes put around each cell that merely starts with one, so that a CSV reader keeps it as it is.

    The table has `width` columns. Unless the text `is_complete`, a quote that is still open may yet be closed.
    """
    mark = f"\\x{ord(separator):02x}"
    if '"' not in text or _is_tidy(text, mark, separator):
        return text
    quoted = re.compile(rf'"(?P<inside>(?:[^"]++|"")*+)(?P<close>"?)(?P<after>[^{mark}\n]*)')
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


def _is_tidy(text: str, mark: str, separator: str) -> bool:
    """Whether each quoted cell is closed at its own end, on its own line. That is the rule, and is quick to check."""
    inside = f'[^"{mark}\\n]' if separator.isspace() else r'[^"\n]'
    cell = f'(?:(?:"{inside}*")+|[^"{mark}\\n]*)'
    return bool(pl.Series([text]).str.contains(f"\\A(?:{cell}[{mark}\\n])*{cell}\\z").item())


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
    if len(first) != width:
        return False
    if not others:
        return separator.isspace() or not is_closed
    whole = [row for row in others if len(row) == width]
    if len(whole) < _WHOLE_SHARE * len(others):
        return False
    if not is_closed:
        return True
    # An address such as "12 Main St / Springfield, IL" has two cells a line too, but they are unlike a row's.
    following = [] if end < 0 else split_plainly(text[end + 1 : end + 1 + _LINE_START].partition("\n")[0], separator)
    around = [first, following] if len(following) == width else [first]
    before = len(split_plainly(text[start : match.start() + 1], separator)) - 1
    if figures := [column for column in range(before) if all(is_figure(row[column].strip(' "')) for row in around)]:
        return any(2 * sum(is_figure(row[column].strip(' "')) for row in whole) > len(whole) for column in figures)
    is_prose = all(any(cell.startswith(" ") for cell in row[1:]) for row in whole)
    return not is_prose or len(whole) == _JUDGED_LINES - 1
