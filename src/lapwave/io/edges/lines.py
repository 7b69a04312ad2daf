"""Read the text formats in which a line is not a row of a table.

These are adjacency lists, Cytoscape's SIF, LGL, and what NetworkX writes. Each is known by its contents.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl

from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable, Line, could_be_list, is_list, list_edges, spread
from lapwave.io.edges.attributed import NETWORKX_TOP, find_attributed_reader, without_top
from lapwave.io.edges.stray_rows import stated_above
from lapwave.tables.formats.delimited import (
    MARKS,
    SAMPLE_CHARACTERS,
    find_separator,
    has_holes,
    has_title,
    is_remark,
    sample_lines,
)
from lapwave.tables.formats.quotes import split_plainly, split_quoted
from lapwave.tables.layout import (
    NUMBER,
    TITLE_ROWS,
    has_usual_names,
    is_figure,
    is_unlike_ids,
    is_usual_name,
    names_columns,
)
from lapwave.tables.table import named_frame

# Takes the file's name and its text. Gives None if the rest of the text does not bear out its first lines.
Reader = Callable[[str, str], EdgeTable | None]

# The first line of its files gives the kind of graph and the kind of weight. They are tables.
KONECT = re.compile(r"\s*%\s*(sym|asym|bip)\s+(\w+)")


def find_reader(text: str, extension: str, has_endpoints: bool) -> Reader | None:
    """The reader for the file that starts with `text`, or None for a table.

    A user who names the ends' columns has a table, unless it is in a format that leaves no doubt.
    """
    top = NETWORKX_TOP.match(text)
    sample = sample_lines(text[top.end() :] if top else text)
    lines = [line for line in (sample[:-1] if len(text) > SAMPLE_CHARACTERS else sample) if line.strip()]
    data = [line for line in lines if not is_remark(line)]
    if not data:
        return None
    if reader := find_attributed_reader(lines, data, extension):
        return reader
    if top:
        return partial(_read_list, _list_separator(data), True)
    if has_endpoints or KONECT.match(text):
        return None

    data = [line for line in data if not line.startswith(MARKS)] or data
    blank = "\t" if any("\t" in line.strip() for line in data) else " "
    separator = find_separator(sample)
    widths = {len(row) for row in _rows(data, separator)}
    is_table = separator != " " and len(widths) == 1 and widths != {1}
    if extension != ".sif" and (has_title(sample, separator) or has_holes("\n".join(data), separator)):
        return None
    if (extension == ".sif" or separator == blank or not is_table) and _is_sif(_rows(data, blank), extension):
        return partial(_read_sif, blank)
    if is_table:
        return None
    separator = _list_separator(data)
    rows = _rows(data, separator)
    if len(set(map(len, rows))) < 2 or _has_header(rows):
        return None
    if could_be_list(rows) or _has_some_weights(rows):
        return partial(_read_list, separator, False)
    return None


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    return [cells for _, cells in _lines("\n".join(lines), separator)]


def _lines(text: str, separator: str, may_quote: bool = True) -> Iterator[Line]:
    """The number and the filled cells of each line that is no remark."""
    lines = text.split("\n")
    # A quote with no partner shows that the writer does not quote.
    has_quoting = may_quote and '"' in text and not any(line.count('"') % 2 for line in lines)
    for number, line in enumerate(lines, 1):
        if is_remark(line):
            continue
        cells = split_quoted(line, separator) if has_quoting else split_plainly(line, separator)
        if cells := [cell for cell in map(str.strip, cells) if cell]:
            yield number, cells


def _has_header(rows: Sequence[list[str]]) -> bool:
    is_plain_header = len(rows[0]) > 1 and not rows[0][0].endswith(":") and names_columns(rows[0], rows[1:])
    return is_plain_header or any(map(has_usual_names, rows[:TITLE_ROWS]))


def _list_separator(lines: Sequence[str]) -> str:
    """The separator with which most neighbours have a line of their own, or else that of a table."""

    def listed(separator: str) -> int:
        rows = _rows(lines, separator)
        heads = {row[0] for row in rows}
        return sum(cell in heads for row in rows for cell in row[1:])

    present = [separator for separator in "\t,;| " if any(separator in line.strip() for line in lines)]
    return max([find_separator(list(lines)), *present], key=lambda separator: (listed(separator), separator in present))


def _has_some_weights(rows: Sequence[list[str]]) -> bool:
    """Whether these are edges of which only some have a weight, as `write_weighted_edgelist` leaves them."""
    weights = [row[2] for row in rows if len(row) == 3]
    if set(map(len, rows)) != {2, 3} or not all(map(NUMBER.fullmatch, weights)):
        return False
    is_first_apart = len(rows[0]) == 2 and len(weights) == len(rows) - 1
    if is_first_apart and (is_unlike_ids(rows[0], (row[:2] for row in rows[1:])) or stated_above(rows) >= len(weights)):
        return False
    # One whole number too many is a slip, or a line of counts.
    return len(weights) > 1 or not weights[0].isdecimal()


def _read_list(separator: str, is_certain: bool, file: str, text: str) -> EdgeTable | None:
    lines = list(_lines(without_top(text), separator, may_quote=not is_certain))
    if is_certain:
        return list_edges(file, lines, may_have_kinds=False)
    lines = _without_remarks(lines)
    if all(cells[0].endswith(":") for _, cells in lines):
        lines = [(number, [cells[0][:-1], *cells[1:]]) for number, cells in lines]
    rows = [cells for _, cells in lines]
    if is_list(rows):
        return list_edges(file, lines, may_have_kinds=True)
    if _has_some_weights(rows) and not has_holes(text, separator):
        frame = named_frame(["", "", ""], (pl.Series([[*row, "1"][at] for row in rows]) for at in range(3)))
        return EdgeTable(file, frame, pl.Series([number for number, _ in lines]), separator=separator)
    return None


def _without_remarks(lines: list[Line]) -> list[Line]:
    """A line such as `#made up` is a remark if no other line names any of its words, unlike a hashtag's."""
    if not any(cells[0].startswith(MARKS) for _, cells in lines):
        return lines
    named = {cell for _, cells in lines if not cells[0].startswith(MARKS) for cell in cells}
    has_marked_ids = any(cell.startswith(MARKS) for cell in named) or not named

    def is_data(cells: list[str]) -> bool:
        return has_marked_ids or not cells[0].startswith(MARKS) or 2 * len(named.intersection(cells)) >= len(cells)

    return [line for line in lines if is_data(line[1])]


def _is_sif(rows: Sequence[list[str]], extension: str) -> bool:
    """Whether each line is a lone node, or a node, a relation and its targets."""
    linked = [row for row in rows if len(row) > 1]
    if not linked or min(map(len, linked)) < 3 or any(map(has_usual_names, rows[:TITLE_ROWS])):
        return False
    if all(len(row) > 3 for row in linked) and any(_is_fraction(cell) for row in linked for cell in row[3:]):
        return False
    nodes = [cell for row in rows for cell in (row[0], *row[2:])]
    relations = [row[1] for row in linked]
    is_header = len(linked) > 2 and relations.count(relations[0]) == 1 and all(nodes.count(c) < 2 for c in linked[0])
    if extension == ".sif":
        return not (is_header and any(map(is_usual_name, linked[0])))
    is_title = len(rows[0]) == 1 and len(linked) == len(rows) - 1 and set(map(len, linked)) == {3}
    if is_header or is_title or any(map(is_figure, relations)) or set(relations) & set(nodes):
        return False
    starts = {row[0] for row in linked}
    targets = {cell for row in linked for cell in row[2:]}
    if all(map(is_figure, targets)) or min(map(len, linked)) == max(map(len, linked)) > 3:
        return False
    # Three columns may be a user, an item and a remark, unless the items are few and the remarks name users.
    is_rare = len(set(relations)) < len(relations)
    is_table = set(map(len, rows)) == {3}
    return is_rare and (bool(starts & targets) or (not is_table and 2 * len(set(relations)) <= len(relations)))


def _is_fraction(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and not cell.isdecimal()


def _read_sif(separator: str, file: str, text: str) -> EdgeTable:
    lines = _without_remarks(list(_lines(text, separator)))
    if short := next((number for number, cells in lines if len(cells) == 2), None):
        raise InputError(
            f"{file}, line {short} has two cells, but a line of SIF has a node, a relation and its targets."
        )
    return spread(file, lines, ["source", "relation", "target"], "SIF")
