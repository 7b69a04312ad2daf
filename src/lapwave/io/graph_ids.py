"""The column that says which graph each row of a table belongs to, and node ids that repeat between graphs."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from lapwave.errors import InputError
from lapwave.tables.id_column import find_id_column
from lapwave.tables.ids import id_keys, mostly_among
from lapwave.tables.table import Table, name_key
from lapwave.wording import listing, option

_NAME = re.compile(r"(graph|molecule|mol|compound)_?(id|idx|index|number|name)?")
_SAMPLED_GRAPHS = 500
_OF_GRAPH = " of graph "


def find_graph_column(table: Table, name: str | None) -> str | None:
    """The column with this name, or else the only one named like `graph`, `graph_id` or `molecule`."""
    if name and (column := table.find(name)):
        return column
    named = [column for column in table.columns if _NAME.fullmatch(name_key(column))]
    return named[0] if len(named) == 1 else None


def with_header(table: Table, name: str | None) -> Table:
    """A first row that names the graph column is the header, even if it did not look like one."""
    named = next((cell for cell in table.first_row if _NAME.fullmatch(name_key(cell))), name or "graph")
    return table.with_header_that_has(named)


def qualified(table: Table, columns: Collection[str], graph_column: str) -> Table:
    """The table with each id joined to its graph's, which makes them distinct. Messages show the two apart."""
    suffixes = (_OF_GRAPH + id_keys(table[graph_column])).fill_null("")
    cells = table.cells.with_columns((id_keys(table[column]) + suffixes).alias(column) for column in columns)
    return replace(table, cells=cells, quote=lambda cell: _OF_GRAPH.join(map(repr, cell.rsplit(_OF_GRAPH, 1))))


def find_local_id_column(
    nodes: Table, node_graphs: str, edges: Table, edge_graphs: str, ends: Sequence[str], taken: Collection[str]
) -> str:
    """The column that holds the ids which each graph's own edges use, judged by some hundreds of graphs."""
    sample = id_keys(edges[edge_graphs].unique()).sort().head(_SAMPLED_GRAPHS).implode()
    edges = qualified(edges.filter(id_keys(edges[edge_graphs]).is_in(sample)), ends, edge_graphs)
    if not len(sampled := nodes.filter(id_keys(nodes[node_graphs]).is_in(sample))):
        raise InputError(
            f"{nodes.file} has none of the graphs in {edges.file}, such as {edges[edge_graphs][0]!r}. "
            "Check that the two files belong together."
        )
    columns = [cells.name for cells in nodes.cells if cells.name != node_graphs and not cells.dtype.is_nested()]
    named = pl.concat([edges[end] for end in ends])
    return find_id_column(qualified(sampled, columns, node_graphs), named, [node_graphs, *taken])


def check_global_ids(nodes: Table, ends: pl.Series, way_out: str) -> None:
    """Refuse a node table in which the edges' ids are found only in columns that repeat them."""
    holders = _holding(nodes, id_keys(ends.unique()))
    if holders and all(cells.n_unique() < 0.9 * nodes.cells.n_unique() for cells in holders):
        raise InputError(f"The node ids in {nodes.file} repeat between graphs. {way_out}")


def find_key_column(graphs: Table, name: str, keys: pl.Series) -> str:
    """The id column of a table of graphs: that named as in the other tables, or the one that holds these `keys`."""
    if column := find_graph_column(graphs, name) or graphs.find("id"):
        return column
    holders = _holding(graphs, keys)
    if len(holders) != 1:
        raise InputError(f"{graphs.file} has the columns {listing(graphs.columns)}. Call that of the ids {name!r}.")
    return holders[0].name


def _holding(table: Table, keys: pl.Series) -> list[pl.Series]:
    plain = (cells for cells in table.cells if not cells.dtype.is_nested())
    return [cells for cells in plain if mostly_among(keys, id_keys(cells.unique()))]


def one_row_per_graph(table: Table, graph_column: str, columns: Sequence[str]) -> Table:
    """Each graph's id and its value in each of the `columns`, which any of its rows may give and none contradict."""
    keys = id_keys(table[graph_column])
    rows = {}
    for column in (graph_column, *columns):
        cells = table[column]
        folded = id_keys(cells).str.to_lowercase() if cells.dtype == pl.String and column != graph_column else cells
        frame = pl.DataFrame({"key": keys, "cell": folded}).with_row_index("row")
        filled = pl.col("row").filter(pl.col("cell").is_not_null()).first().fill_null(pl.col("row").first())
        first = frame.select(filled.over("key")).to_series()
        if column != graph_column and (differs := cells.is_not_null() & folded.ne_missing(folded.gather(first))).any():
            row = differs.arg_true()[0]
            raise InputError(
                f"{table.first(column, differs)}, but {table.unit} {table.lines[first[row]]} gives graph {keys[row]!r} "
                f"another value. A graph has one value of {column!r}: to predict for each node, "
                f"use {option('task', 'node')}."
            )
        rows[column] = first.filter(keys.is_first_distinct())
    cells_of_graphs = pl.DataFrame([table[column].gather(rows[column]) for column in rows])
    return replace(
        table, cells=cells_of_graphs, lines=table.lines.gather(rows[columns[0] if columns else graph_column])
    )
