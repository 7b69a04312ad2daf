"""Turn a graph file into an edge table and a node table, so that it is read like any tables."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable
from lapwave.io.graph_files import markup
from lapwave.io.graph_files.markup.records import Attributes, Records, disputed_node
from lapwave.io.graph_files.matrices import DAMAGE, Arrays, read_mat, read_matrix_market, read_npz
from lapwave.notes import note
from lapwave.tables.cells.numbers import without_gaps
from lapwave.tables.formats.damage import reading
from lapwave.tables.formats.typed import cell_text, typed_table
from lapwave.tables.ids import id_keys
from lapwave.tables.readers import extension, read_text, text_blocks
from lapwave.tables.table import Table, name_key, named_frame
from lapwave.wording import count, listing, option

_FORMATS = {
    ".graphml": "GraphML",
    ".gexf": "GEXF",
    ".gml": "GML",
    ".paj": "Pajek",
    ".cyjs": "node-link JSON",
    ".mtx": "MatrixMarket",
    ".npz": "npz",
    ".mat": "MATLAB",
}
# Other things have these extensions too, so the start of the text decides.
_SIGNATURES = {
    ".net": {"Pajek": r"(?im)^[ \t]*\*(network|vertices)\b"},
    ".gml": {"GraphML": r"(?s)\A\s*<.*graphml\b"},
    ".xml": {"GraphML": r"<(\w+:)?graphml\b", "GEXF": r"<(\w+:)?gexf\b"},
    ".json": {"node-link JSON": r'(?s)\A\s*\{.*("(nodes|links|edges)"\s*:\s*\[\s*[\[{]|"elements"\s*:\s*[\[{])'},
}
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class GraphFile:
    """A file's nodes, and its edges as positions among them. An undirected edge is listed once."""

    nodes: Table  # The first column holds the file's own ids.
    pairs: np.ndarray  # (2, edges)
    attributes: pl.DataFrame  # of the edges
    directed: np.ndarray  # for each edge
    names: Sequence[str] = ()  # the columns that may hold the user's names, where the ids are a writer's numbering
    weight: str | None = None  # the attribute that holds the weights
    other_ids: list[pl.Series] = field(default_factory=list)  # of a matrix's rows: from the other of 0 and 1, or names
    is_matrix: bool = False
    features: np.ndarray | sp.csr_array | None = None

    @property
    def ids(self) -> pl.Series:
        return self.nodes.cells.to_series()

    def id_column(self, taken: Collection[str | None]) -> str:
        """The user's names, if there is a column of them that is not `taken` for something else, or else the ids."""
        usable = (name for name in self.names if name not in taken and are_names(self.nodes[name]))
        return next(usable, self.ids.name)

    def edge_table(self, ids: pl.Series, directed: bool) -> Table:
        """The edges by `ids`, in the first two columns. For a `directed` graph, undirected edges run both ways."""
        pairs = self.pairs
        rows = np.arange(pairs.shape[1])
        if self.directed.any() and not directed:
            which = "The" if self.directed.all() else "Some"
            way = option("directed", True)
            note(f"{which} edges in {self.nodes.file} have a direction, which is used only with {way}.")
        if directed and len(reverses := np.flatnonzero(~self.directed & (pairs[0] != pairs[1]))):
            note(f"Each of the {count(len(reverses), 'undirected edge')} in {self.nodes.file} runs both ways.")
            pairs = np.hstack([pairs, pairs[::-1, reverses]])
            rows = np.concatenate([rows, reverses])
        cells = [ids.gather(pairs[0]), ids.gather(pairs[1]), *(values.gather(rows) for values in self.attributes)]
        frame = named_frame(["source", "target", *self.attributes.columns], cells)
        table = typed_table(self.nodes.file, frame, pl.Series(rows + 1), "edge")
        return EdgeTable(**vars(table), numbering=(ids, pairs))

    def features_at(self, positions: np.ndarray) -> pl.DataFrame | sp.csr_array:
        """These nodes' rows of the feature matrix, with gaps at the position −1."""
        assert self.features is not None
        if isinstance(self.features, np.ndarray):
            return pl.DataFrame(np.where(positions[:, None] < 0, np.nan, self.features[positions]), orient="row")
        return sp.csr_array(sp.diags_array((positions >= 0).astype(float)) @ self.features[positions])


def are_names(cells: pl.Series) -> bool:
    """Whether each node has a cell of its own, and these are not measurements."""
    if cells.dtype != pl.String or cells.has_nulls() or not id_keys(cells).is_unique().all():
        return False
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.has_nulls() or bool((numbers % 1 == 0).all())


def is_graph_file(path: Path) -> bool:
    return _format(path) is not None


def read_graph_file(path: Path, encoding: str | None) -> GraphFile:
    kind = _format(path)
    text = "" if kind in ("npz", "MATLAB") else _text(path, encoding)
    with reading(path, "a graph file"):
        path.open("rb").close()
    try:
        if kind in markup.READERS:
            graph = _from_records(str(path), markup.READERS[kind](text))
        elif kind == "npz":
            graph = from_arrays(str(path), read_npz(path), first_id=0)
        else:
            arrays = read_mat(path) if kind == "MATLAB" else read_matrix_market(text)
            graph = from_arrays(str(path), arrays, first_id=1)
    except (*DAMAGE, RecursionError) as error:
        raise InputError(f"Cannot read {path} as {kind}: {' '.join(str(error).split()).rstrip('.')}.") from None
    if not graph.pairs.size:
        raise InputError(f"{path} has no edges.")
    return graph


def _format(path: Path) -> str | None:
    signatures = _SIGNATURES.get(extension(path), {})
    found = (kind for kind, signature in signatures.items() if re.search(signature, _head(path)))
    return next(found, _FORMATS.get(extension(path)))


def _head(path: Path) -> str:
    """The start of the text, in an encoding that takes any bytes."""
    return next(filter(None, text_blocks(path, "latin-1", _HEAD_BYTES)), "")


def _text(path: Path, encoding: str | None) -> str:
    """XML may declare its encoding. Many programs declare one and write UTF-8, which hardly any other text is."""
    try:
        return read_text(path, encoding)
    except InputError:
        declared = re.match(r"""\s*<\?xml[^>]*encoding\s*=\s*["']([-\w.]+)""", _head(path))
        if encoding or not declared:
            raise
    return read_text(path, declared[1])


def _from_records(file: str, records: Records) -> GraphFile:
    if (disputed := disputed_node(records.nodes)) is not None:
        raise InputError(f"two different nodes have the id {disputed!r}")
    rows: dict[str, Attributes] = {}
    for number, (id, attributes) in enumerate(records.nodes, 1):
        if not id.strip():
            raise InputError(f"node {number} has no id")
        rows.setdefault(id.strip(), {}).update(attributes)
    ends = [end.strip() for edge in records.edges for end in (edge.source, edge.target)]
    if "" in ends:
        raise InputError(f"edge {ends.index('') // 2 + 1} lacks a source or a target")
    if unlisted := [end for end in dict.fromkeys(ends) if end not in rows]:
        note(f"Added {count(len(unlisted), 'node')} that only the edges name: {listing(unlisted, 3)}.")
        rows |= {id: {} for id in unlisted}
    positions = {id: position for position, id in enumerate(rows)}
    pairs = np.array([positions[end] for end in ends], np.int64).reshape(-1, 2).T
    directed = np.array([edge.directed for edge in records.edges], bool)
    # Parallel edges add up only if they are listed the same way round.
    pairs = np.where(directed, pairs, np.sort(pairs, axis=0))

    columns = _columns(list(rows.values()), "node")
    frame = named_frame(["id", *columns], [pl.Series(list(rows), dtype=pl.String), *columns.values()])
    headers = dict(zip(columns, frame.columns[1:], strict=True))
    names = [headers[column] for name in records.names for column in columns if name_key(column) == name]

    columns = _columns([edge.attributes for edge in records.edges], "edge")
    columns.pop("id", None)
    weight = _settle_weights(columns, records.weight)
    of_edges = named_frame(list(columns), list(columns.values()))
    return GraphFile(typed_table(file, frame, None, "node"), pairs, of_edges, directed, names, weight)


def _columns(rows: list[Attributes], owner: str) -> dict[str, pl.Series]:
    """Nested attributes, which mostly say how to draw the graph, are left out."""
    names = dict.fromkeys(name for row in rows for name in row)
    nested = {name for row in rows for name, value in row.items() if isinstance(value, dict)}
    if nested:
        note(f"Nested {owner} attributes not used: {listing(sorted(nested))}.")
    return {
        name: pl.Series([cell_text(row.get(name)) or None for row in rows], dtype=pl.String)
        for name in names
        if name not in nested
    }


def _settle_weights(columns: dict[str, pl.Series], own_word: str | None) -> str | None:
    """Give each edge a weight, if any has one, and name their column. In all these formats the default is 1."""
    spellings = sorted((name for name in columns if name_key(name) == "weight"), key=lambda name: name != "weight")
    if not spellings and own_word in columns:
        # The word is a general one, and may also be used for a sign or a kind.
        stated = without_gaps(columns[own_word]).drop_nulls()
        if (stated.cast(pl.Float64, strict=False) >= 0).fill_null(False).all():
            spellings = [own_word]
    if not spellings:
        return None
    weights = pl.select(pl.coalesce(without_gaps(columns.pop(name)) for name in spellings)).to_series()
    if weights.has_nulls():
        note(f"The weight is 1 for {count(weights.null_count(), 'edge')} with no {spellings[0]!r}.")
    columns[spellings[0]] = weights.fill_null("1")
    return spellings[0]


def from_arrays(file: str, arrays: Arrays, first_id: int) -> GraphFile:
    pairs = arrays.edges
    weights = arrays.weights
    values = np.ones(pairs.shape[1]) if weights is None else weights
    matrix = sp.csr_array((values, tuple(pairs)), shape=(arrays.num_nodes,) * 2)
    directed = not arrays.is_triangle and bool((matrix != matrix.T).nnz)
    once = (pairs[0] <= pairs[1]) | directed
    columns = {name: _column(values) for name, values in arrays.columns.items()}
    if arrays.masks is not None:
        columns["split"] = pl.Series(np.select(list(arrays.masks[0]), ["train", "validation", "test"], ""))
    numbers = pl.int_range(arrays.num_nodes, eager=True)
    ids, renumbered = ((numbers + first).cast(pl.String).alias("id") for first in (first_id, 1 - first_id))
    names = [_column(values).str.strip_chars().alias(name) for name, values in arrays.names.items()]
    if arrays.unused:
        note(f"Arrays not used: {listing(arrays.unused)}.")
    return GraphFile(
        typed_table(file, named_frame(["id", *columns], [ids, *columns.values()]), numbers + first_id, "node"),
        pairs[:, once],
        pl.DataFrame({} if weights is None else {"weight": weights[once]}),
        np.full(once.sum(), directed),
        other_ids=[renumbered, *filter(are_names, names)],
        is_matrix=True,
        features=arrays.features,
    )


def _column(values: np.ndarray) -> pl.Series:
    if values.ndim == 2:
        return pl.Series([(np.flatnonzero(flags) + 1).tolist() for flags in values], dtype=pl.List(pl.Int64))
    if values.dtype.kind not in "biuf":
        return pl.Series([cell if isinstance(cell, str) else None for cell in values.tolist()], dtype=pl.String)
    cells = pl.Series(values.astype(values.dtype.newbyteorder("=")))
    # In arrays of classes, −1 marks a node that has none.
    has_gaps = values.dtype.kind == "i" and values.min() == -1 and values.max() > 1
    return cells.set(cells == -1, None) if has_gaps else cells
