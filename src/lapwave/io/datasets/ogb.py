"""The raw layout of the Open Graph Benchmark (Hu et al. 2020): CSV files with no header, under `raw` and `split`."""

import gzip
import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph import Graph, GraphBatch
from lapwave.io.datasets.folders import Folder
from lapwave.io.datasets.graph_dataset import GraphDataset, are_codes, as_classes
from lapwave.io.datasets.node_dataset import Masks, NodeDataset, as_labels, check_split
from lapwave.io.graph_files.matrices import check_node_count
from lapwave.io.nodes.targets import read_target
from lapwave.notes import collecting
from lapwave.tables.formats.typed import typed_table
from lapwave.wording import count

_ENDINGS = (".csv.gz", ".csv")
_STRUCTURE = ("edge", "num-node-list", "num-edge-list", "node-feat")
_PARTS = ("train", "valid", "test")


@dataclass(frozen=True)
class Raw:
    """A data set's files by their paths within it, without the ending, as in `raw/edge`."""

    folder: Folder
    files: dict[str, str]

    def holds_graphs(self) -> bool:
        return "raw/graph-label" in self.files

    def name(self, part: str) -> str:
        return f"{self.files.get(part, part + _ENDINGS[0])} in {self.folder.source}"

    def numbers(self, part: str, dtype: type[pl.DataType], rows: int | None = None) -> np.ndarray:
        """(rows, columns), with NaN for gaps."""
        if part not in self.files:
            raise InputError(f"There is no {self.name(part)}.")
        content = self.folder.read(self.files[part])
        try:
            content = gzip.decompress(content) if self.files[part].endswith(".gz") else content
            schema = {str(column): dtype for column in range(content.partition(b"\n")[0].count(b",") + 1)}
            frame = pl.read_csv(content, has_header=False, schema=schema) if content else pl.DataFrame(schema=schema)
        except (pl.exceptions.PolarsError, OSError, EOFError, zlib.error) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{self.name(part)} should hold numbers, separated by commas: {reason}") from None
        if rows is not None and len(frame) != rows:
            raise InputError(f"{self.name(part)} has {count(len(frame), 'line')}, but should have {rows:,}.")
        return frame.to_numpy(order="c", writable=True)

    def integers(self, part: str, columns: int, limit: float, rows: int | None = None) -> np.ndarray:
        """Whole numbers from 0, and below `limit`."""
        numbers = self.numbers(part, pl.Int64, rows)
        if len(numbers) and numbers.shape[1] != columns:
            raise InputError(f"{self.name(part)} should have {count(columns, 'number')} on each line.")
        numbers = numbers.reshape(-1, columns)
        if (is_bad := ~((numbers >= 0) & (numbers < limit)).all(axis=1)).any():
            raise InputError(f"{self.name(part)}, line {is_bad.argmax() + 1}: a number is missing or out of range.")
        return numbers

    def splits(self) -> list[str]:
        return sorted(part.removesuffix("/train") for part in self.files if part.endswith("/train"))

    def masks(self, choice: int, size: int) -> Masks | None:
        splits = self.splits()
        check_split(choice, len(splits))
        if not splits:
            return None
        return Masks(*(np.isin(np.arange(size), self.integers(f"{splits[choice]}/{part}", 1, size)) for part in _PARTS))

    def unused(self, target: str, choice: int) -> list[str]:
        others = [part.removeprefix("raw/") for part in sorted(self.files) if part.startswith("raw/")]
        others = [
            "edge features" if part == "edge-feat" else part for part in others if part not in (*_STRUCTURE, target)
        ]
        return others + [split for number, split in enumerate(self.splits()) if number != choice]


def find(folder: Folder) -> Raw | None:
    """The folder's data set, if it is in this layout."""
    if folder.prefix("raw/num-node-dict.csv.gz") is not None:
        raise InputError(f"{folder.source} has several kinds of node, and only OGB's sets with one kind are read.")
    if (root := folder.prefix(*(f"raw/num-node-list{ending}" for ending in _ENDINGS))) is None:
        return None
    names = [name for name in folder.names if name.startswith(root) and name.endswith(_ENDINGS)]
    parts = [name.removeprefix(root).removesuffix(".gz").removesuffix(".csv") for name in names]
    return Raw(folder, dict(zip(parts, names, strict=True)))


def read_nodes(raw: Raw, split: int) -> NodeDataset:
    graph, _ = _union(raw)
    features = raw.numbers("raw/node-feat", pl.Float32, graph.num_nodes) if "raw/node-feat" in raw.files else None
    values = raw.numbers("raw/node-label", pl.Float64, graph.num_nodes)
    try:
        labels = as_labels(values[:, 0] if values.shape[1] == 1 else values)
    except InputError as error:
        raise InputError(f"Cannot read {raw.name('raw/node-label')}: {error}") from None
    return NodeDataset.of(graph, features, labels, raw.masks(split, graph.num_nodes), raw.unused("node-label", split))


def read_graphs(raw: Raw) -> GraphDataset:
    union, sizes = _union(raw)
    return GraphDataset.of(
        GraphBatch.from_sizes(union, sizes),
        _columns(raw, "raw/node-feat", union.num_nodes),
        _graph_labels(raw, len(sizes)),
        [part for part in raw.unused("graph-label", 0) if part != "edge features"],
        raw.masks(0, len(sizes)),
        first_id=0,
        edge_features=_columns(raw, "raw/edge-feat", union.num_listed),
    )


def _columns(raw: Raw, part: str, rows: int) -> pl.DataFrame | None:
    if part not in raw.files:
        return None
    values = raw.numbers(part, pl.Float64, rows)
    features = pl.DataFrame(values, [f"feature {column + 1}" for column in range(values.shape[1])], orient="row")
    # Whole numbers are codes, such as an atom's element, for which OGB's own models learn embeddings.
    return features.cast(pl.Int64).cast(pl.String) if are_codes(values) else features


def _union(raw: Raw) -> tuple[Graph, np.ndarray]:
    """All graphs as one, and the size of each. In the file, each graph counts its own nodes from 0."""
    sizes = raw.integers("raw/num-node-list", 1, np.inf)[:, 0]
    check_node_count(sum(sizes.tolist()))
    edge_counts = raw.integers("raw/num-edge-list", 1, np.inf, len(sizes))[:, 0]
    edges = raw.integers("raw/edge", 2, np.inf, sum(edge_counts.tolist()))
    if (outside := edges.max(axis=1) >= sizes.repeat(edge_counts)).any():
        raise InputError(f"{raw.name('raw/edge')}, line {outside.argmax() + 1}: its graph has no such node.")
    source, target = edges.T + (sizes.cumsum() - sizes).repeat(edge_counts)
    return Graph.from_edges(source, target, num_nodes=int(sizes.sum())), sizes


def _graph_labels(raw: Raw, num_graphs: int) -> np.ndarray:
    values = raw.numbers("raw/graph-label", pl.Float64, num_graphs)
    if values.shape[1] > 1:
        return values
    table = typed_table(raw.name("raw/graph-label"), pl.DataFrame({"label": values[:, 0]}))
    with collecting():  # Its advice is for a user's own table.
        target_type = read_target(table, ["label"], None, Rules())[1]
    return values[:, 0] if target_type == "quantity" else as_classes(values[:, 0])
