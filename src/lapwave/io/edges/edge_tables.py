"""Give whatever a table or a text file says of a graph a row for each edge."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable, is_list, list_edges, split_neighbors
from lapwave.io.edges.ends import ends_by_contents, kinds_of
from lapwave.io.edges.lines import KONECT, find_reader
from lapwave.io.edges.stray_rows import stated_above, stated_edges
from lapwave.notes import note
from lapwave.tables.cells.numbers import parse_numbers
from lapwave.tables.cells.times import UNIX_TIMES, YEARS
from lapwave.tables.formats.delimited import MARKS, find_separator, read_delimited, sample_lines
from lapwave.tables.formats.quotes import split_plainly
from lapwave.tables.layout import is_unlike_ids
from lapwave.tables.readers import extension, is_delimited, read_table, read_text
from lapwave.tables.square import Matrix, find_matrix
from lapwave.tables.table import HEAD_ROWS, Table
from lapwave.wording import option

# The kinds in KONECT's handbook whose third column is a strength, a multiplicity or a rating.
_KONECT_WEIGHTED = ("posweighted", "multiposweighted", "positive", "weighted", "multiweighted")
# The second are days, as in 20240131.
_TIMES = (YEARS, (19000101, 21001231), *UNIX_TIMES.values())


def read_edge_table(source: Path | Table, encoding: str | None, rules: Rules, has_endpoints: bool) -> Table:
    """A user who names the columns of the ends has a row for each edge already."""
    table = open_edges(source, encoding, rules, has_endpoints)
    return table if table.is_piece else reshaped(table, rules, has_endpoints)


def open_edges(source: Path | Table, encoding: str | None, rules: Rules, has_endpoints: bool) -> Table:
    """The edges of a format that its text shows, or else a table that is yet to be `reshaped`."""
    if isinstance(source, Path) and is_delimited(source):
        return open_text(source, read_text(source, encoding), rules, has_endpoints)
    return read_table(source, encoding)


def open_text(path: Path, text: str, rules: Rules, has_endpoints: bool) -> Table:
    reader = find_reader(text, extension(path), has_endpoints)
    if reader and (edges := reader(str(path), text)) is not None:
        return _described(edges, rules)
    text = text.replace("\t", " ") if is_konect(text) else without_wide_counts(str(path), text)
    table = read_delimited(str(path), text).nonempty()
    return as_konect(table, text, rules) or table


def is_konect(text: str) -> bool:
    """Its files mix tabs and spaces."""
    return bool(KONECT.match(text))


def as_konect(table: Table, text: str, rules: Rules) -> EdgeTable | None:
    """The table with what KONECT's first line says of it, if the text has one."""
    if not (header := KONECT.match(text)):
        return None
    form, weights = header.groups()
    # KONECT numbers each side of a bipartite network from 1. A run keeps the reading of its training.
    if form == "bip" and (not rules.endpoints or kinds_of(rules.endpoints)):
        table = table.renamed(["user", "item", *table.columns[2:]][: len(table.columns)])
    return EdgeTable(
        **vars(table), is_undirected=form == "sym", is_weighted=weights in _KONECT_WEIGHTED, is_bipartite=form == "bip"
    )


def reshaped(table: Table, rules: Rules, has_endpoints: bool) -> Table:
    """The edges of a whole table, which may be a matrix or an adjacency list, or start with a row of counts."""
    if not has_endpoints and not isinstance(table, EdgeTable) and (matrix := find_matrix(table, rules.decimal)):
        return _described(_matrix_edges(table, matrix, rules), rules)
    return listed_edges(table, rules, has_endpoints)


def listed_edges(table: Table, rules: Rules, has_endpoints: bool) -> Table:
    """As `reshaped`, for a table that is no matrix."""
    if isinstance(table, EdgeTable):
        return table
    if len(table) - 1 in counts_in(table):
        note(describe_counts(table.where(0)))
        return table.take(slice(1, None))
    if not has_endpoints and may_be_list(table):
        rows = table.with_header_as_data()
        cells = [list(filter(None, row)) for row in rows.cells.cast(pl.String).iter_rows()]
        lists = split_neighbors(cells) if len(table.columns) == 2 else cells
        if lists and (len(table.columns) == 2 or is_list(lists)):
            lines = list(zip(rows.lines, lists, strict=True))
            is_header = table.doubtful_header and len(table.columns) == 2 and is_unlike_ids(lists[0], lists[1:])
            edges = list_edges(table.file, lines[1:] if is_header else lines, may_have_kinds=True)
            return _described(replace(edges, unit=table.unit), rules)
    return table


def may_be_list(table: Table) -> bool:
    """Whether a row could hold several neighbours, in one cell or under no header, and no node has two rows."""
    nodes = table.cells.to_series()
    sample = table.head
    if len(table.columns) == 2:
        cells = [*sample.to_series(1), *table.doubtful_cells(table.columns[1:])]
        if not any(isinstance(cell, str) and re.search("[;|, ]", cell) for cell in cells):
            return False
    elif len(table.columns) < 3 or (table.has_names and not table.doubtful_header):
        return False
    has_fractions = any((cells.cast(pl.Float64, strict=False) % 1 > 0).any() for cells in sample[:, 2:])
    # Most tables fail on their first rows, which saves hashing the others.
    is_distinct = not has_fractions and all(nodes.head(rows).is_unique().all() for rows in (10_000, len(nodes)))
    return is_distinct and not nodes.has_nulls()


def counts_in(table: Table) -> set[int]:
    """The numbers of further rows that would show the first row to hold counts."""
    if table.has_names or not 2 <= len(table.columns) <= 3:
        return set()
    start, end = table.cells.get_columns()[:2]
    return stated_edges(table.cells.row(0), start[1:], end[1:])


def describe_counts(where: str) -> str:
    return f"{where}: skipped the counts of nodes and edges."


def without_wide_counts(file: str, text: str) -> str:
    """Empty a first line of three counts above pairs, which would otherwise give the table a third column."""
    sample = sample_lines(text)
    separator = find_separator(sample)
    rows = {at: split_plainly(line, separator) for at, line in enumerate(sample) if line and not line.startswith(MARKS)}
    if len(rows) < 2:
        return text
    top = min(rows)
    first = [cell.strip() for cell in rows.pop(top)]
    pairs = [row for row in rows.values() if row]
    if len(first) != 3 or not all(map(str.isdecimal, first)) or {len(row) for row in pairs} != {2}:
        return text
    if first[0] != first[1] and stated_above([first, *pairs]) < len(pairs):
        return text
    note(describe_counts(f"{file}, line {top + 1}"))
    start = sum(len(line) + 1 for line in sample[:top])
    return text[:start] + text[start + len(sample[top]) :]


def with_named_weights(table: Table, rules: Rules, has_endpoints: bool) -> Table:
    """In a table with no header, call the third column `weight` if it holds weights, or did in training."""
    if table.has_names or len(table.columns) < 3 or rules.weight not in (None, "weight"):
        return table
    third = table.columns[2]
    if rules.weight is None:
        is_stated = table.is_weighted if isinstance(table, EdgeTable) else None
        if rules.settled or is_stated is False or (is_stated is None and (has_endpoints or not _are_weights(table))):
            return table
        weights = parse_numbers(table, third, rules.decimal)
        if (weights < 0).fill_null(True).any() or not (weights > 0).any():
            return table
        note(f"Took the third column of {table.file} for weights; {option('ignore', 'weight')} leaves it out.")
    return replace(table, cells=table.cells.rename({third: "weight"}))


def _are_weights(table: Table) -> bool:
    """Whether the third of three columns is neither an end nor a time."""
    if len(table.columns) != 3 or table.columns[2] in (ends_by_contents(table, table.columns) or ()):
        return False
    cells = table.cells.to_series(2).head(HEAD_ROWS).cast(pl.String).str.normalize("NFKC")
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        # Not with a unit: that could as well be a distance or a price.
        return cells.str.contains(r"^[\d., ']+$").all() and not cells.str.contains(r"\.\d\d?\.").any()
    # A log is in the order of its times. By chance, ten weights are so in one of 3.6 million files.
    is_log = numbers.is_sorted() and numbers.n_unique() >= 10 and (numbers % 1 == 0).all()
    return not is_log and not any(numbers.is_between(*span).all() for span in _TIMES)


def _matrix_edges(table: Table, matrix: Matrix, rules: Rules) -> EdgeTable:
    numbers = pl.int_range(len(matrix.values), eager=True).cast(pl.String)
    starts, ends = (numbers if labels is None else labels for labels in (matrix.rows, matrix.columns))
    rows, columns = np.nonzero(np.nan_to_num(matrix.values))
    weights = matrix.values[rows, columns]
    cells = {"source": starts.gather(rows), "target": ends.gather(columns)}
    if rules.weight or (weights != 1).any():
        cells["weight"] = pl.Series(weights)
    return EdgeTable(
        table.file,
        pl.DataFrame(cells),
        matrix.lines.gather(rows),
        table.unit,
        has_names=True,
        form="an adjacency matrix",
        listed=pl.concat([starts, ends]).unique(maintain_order=True),
        is_numbered=matrix.rows is None,
    )


def _described(edges: EdgeTable, rules: Rules) -> EdgeTable:
    if not len(edges):
        raise InputError(f"{edges.file} has no edges.")
    if edges.form:
        note(f"Read {edges.file} as {edges.form}.")
    if edges.form and "list" in edges.form and rules.endpoints and len(edges.columns) == 2:
        # Whether a run's nodes are users and items was settled in training.
        names = list(kinds_of(rules.endpoints)) or ["source", "target"]
        edges = replace(edges, cells=edges.cells.rename(dict(zip(edges.columns, names, strict=True))))
    return edges
