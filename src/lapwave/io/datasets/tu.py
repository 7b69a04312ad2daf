"""Collections of graphs in the text layout of TUDataset (Morris et al. 2020)."""

import io
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.graph import Graph, GraphBatch
from lapwave.io.datasets.folders import Folder
from lapwave.io.datasets.graph_dataset import GraphDataset, as_classes
from lapwave.wording import count

MARK = "_graph_indicator.txt"


@dataclass(frozen=True)
class _Files:
    """The files NAME_A.txt, NAME_node_labels.txt and so on, each known by what follows NAME."""

    folder: Folder
    prefix: str

    def __contains__(self, part: str) -> bool:
        return f"{self.prefix}_{part}.txt" in self.folder.names

    def name(self, part: str) -> str:
        return f"{PurePosixPath(self.prefix).name}_{part}.txt in {self.folder.source}"

    def numbers(self, part: str, dtype: type, rows: int | None = None, columns: int | None = None) -> np.ndarray:
        if part not in self:
            raise InputError(f"There is no {self.name(part)}.")
        content = self.folder.read(f"{self.prefix}_{part}.txt")
        numbers: np.ndarray = np.empty((0, columns or 1), dtype)
        try:
            if content.strip():
                numbers = np.loadtxt(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), dtype, delimiter=",", ndmin=2)
        except ValueError as error:
            raise InputError(f"{self.name(part)} should hold numbers, separated by commas: {error}") from None
        if rows is not None and len(numbers) != rows:
            what = part.partition("_")[0]
            raise InputError(f"{self.name(part)} has {count(len(numbers), 'line')}, but there are {rows:,} {what}s.")
        if columns is not None and numbers.shape[1] != columns:
            raise InputError(f"{self.name(part)} should have {count(columns, 'number')} on each line.")
        return numbers

    def ids(self, part: str, columns: int, what: str, highest: int | None) -> np.ndarray:
        """Ids from 1 as numbers from 0. Without `highest`, they may reach the number of lines."""
        ids = self.numbers(part, np.int64, columns=columns)
        highest = len(ids) if highest is None else highest
        if (outside := (ids < 1) | (ids > highest)).any():
            raise InputError(
                f"{self.name(part)}, line {outside.any(axis=1).argmax() + 1}: there is no {what} {ids[outside][0]}. "
                f"They count from 1 to {highest:,}."
            )
        return ids - 1


def read_tu(folder: Folder, prefix: str) -> GraphDataset:
    """Read the files whose names are `prefix` and an ending such as `MARK`."""
    files = _Files(folder, prefix)
    labels, unused = _labels(files)
    owners = files.ids("graph_indicator", 1, "graph", None if labels is None else len(labels))[:, 0]
    if not len(owners):
        raise InputError(f"{files.name('graph_indicator')} is empty.")
    sizes = np.bincount(owners)
    if labels is not None and len(labels) != len(sizes):
        raise InputError(f"{folder.source}: the target has {len(labels):,} lines, but there are {len(sizes):,} graphs.")
    edges = files.ids("A", 2, "node", len(owners)).T
    if (crossing := owners[edges[0]] != owners[edges[1]]).any():
        first, second = owners[edges[:, crossing.argmax()]] + 1
        raise InputError(
            f"{files.name('A')}, line {crossing.argmax() + 1}: the edge joins graphs {first} and {second}."
        )
    order = np.argsort(owners, kind="stable")
    source, target = np.argsort(order)[edges]
    graphs = GraphBatch.from_sizes(Graph.from_edges(source, target, num_nodes=len(owners)), sizes)
    edge_features = _columns(files, "edge", np.arange(len(source)))
    return GraphDataset.of(graphs, _columns(files, "node", order), labels, unused, edge_features=edge_features)


def _columns(files: _Files, what: str, order: np.ndarray) -> pl.DataFrame | None:
    """The labels and attributes of the nodes or of the edges, in this order."""
    columns = {}
    for kind, dtype, cast in (("label", np.int64, pl.String), ("attribute", np.float64, pl.Float64)):
        if f"{what}_{kind}s" in files:
            for place, column in enumerate(files.numbers(f"{what}_{kind}s", dtype, len(order))[order].T, 1):
                columns[f"{kind} {place}"] = pl.Series(column).cast(cast)
    return pl.DataFrame(columns) if columns else None


def _labels(files: _Files) -> tuple[np.ndarray | None, list[str]]:
    """The graphs' target, if they have one, and the names of any further ones."""
    present = [part for part in ("graph_labels", "graph_attributes") if part in files]
    if not present:
        return None, []
    values = files.numbers(present[0], np.float64)
    unused = [part.replace("_", " ") for part in present[1:]]
    if values.shape[1] > 1:
        unused.append(f"{present[0].replace('_', ' ')} after the first column")
    return as_classes(values[:, 0]) if present[0] == "graph_labels" else values[:, 0], unused
