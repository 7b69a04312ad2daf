"""Collections of graphs in the text layout of TUDataset (Morris et al. 2020), in a folder or a zip archive."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.graph import Graph, GraphBatch
from lapwave.io.datasets.catalog import CATALOG, fetch, find_entry
from lapwave.io.table import count, listing

_MARK = "_graph_indicator.txt"
_LARGEST_FILE = 8 << 30


@dataclass(frozen=True)
class GraphDataset:
    """Undirected graphs, a row of `features` for each of their nodes, and a label or a value for each graph.

    Node labels are text columns of `features`, and node attributes are numbers. `labels` are as in the file: integers
    for classes, and floats for a quantity. `unused` names what the files hold besides.
    """

    graphs: GraphBatch
    features: pl.DataFrame | None
    labels: np.ndarray | None
    unused: list[str]


def load_graphs(source: str | os.PathLike[str]) -> GraphDataset:
    """A data set in the TU layout, from a folder or zip archive if `source` is one, and otherwise by name.

    >>> load_graphs("mutag").graphs.num_graphs  # doctest: +SKIP
    188
    """
    with _opened(Path(source) if Path(source).exists() else _fetched(str(source))) as (names, read):
        prefixes = _prefixes(names)
        if not prefixes:
            raise InputError(f"{source} is not a data set of whole graphs: it has no file named like NAME{_MARK}.")
        if len(prefixes) > 1:
            raise InputError(f"{source} holds several data sets: {listing(prefixes)}. Give each a folder of its own.")
        return _assemble(_Parts(str(source), prefixes[0], names, read))


def holds_graphs(source: str | os.PathLike[str]) -> bool:
    """Whether `source` is the path or the name of a data set in the TU layout. Nothing is downloaded."""
    path = Path(source)
    if not path.exists():
        return find_entry(str(source))["folder"] == "tu"
    if not path.is_dir() and path.suffix.lower() != ".zip":
        return False
    with _opened(path) as (names, _):
        return bool(_prefixes(names))


def _fetched(name: str) -> Path:
    if not holds_graphs(name):
        names = ", ".join(other for other, entry in CATALOG.items() if entry["folder"] == "tu")
        raise InputError(f"The data set {name!r} is not a collection of graphs. These are: {names}.")
    return fetch(name)[0]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[list[str], Callable[[str], bytes]]]:
    """The names of the files in a folder or archive, and a function that reads one."""
    try:
        if path.is_dir():
            yield [file.name for file in path.iterdir()], lambda name: (path / name).read_bytes()
            return
        with zipfile.ZipFile(path) as archive:
            if any(member.file_size > _LARGEST_FILE for member in archive.infolist()):
                raise InputError(f"{path} holds a file of more than {_LARGEST_FILE >> 30} GiB. Unpack it first.")
            yield archive.namelist(), archive.read
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{path} is damaged or not a zip archive ({error}). Name the folder of its files.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


def _prefixes(names: list[str]) -> list[str]:
    # macOS adds a hidden twin of each file to an archive.
    shown = (name for name in names if not PurePosixPath(name).name.startswith("."))
    return sorted(name.removesuffix(_MARK) for name in shown if name.endswith(_MARK))


@dataclass(frozen=True)
class _Parts:
    """The files NAME_A.txt, NAME_node_labels.txt and so on, each known by what follows NAME."""

    source: str
    prefix: str
    names: list[str]
    read: Callable[[str], bytes]

    def __contains__(self, part: str) -> bool:
        return f"{self.prefix}_{part}.txt" in self.names

    def name(self, part: str) -> str:
        return f"{PurePosixPath(self.prefix).name}_{part}.txt in {self.source}"

    def numbers(self, part: str, dtype: type, rows: int | None = None, columns: int | None = None) -> np.ndarray:
        if part not in self:
            raise InputError(f"There is no {self.name(part)}.")
        content = self.read(f"{self.prefix}_{part}.txt")
        numbers: np.ndarray = np.empty((0, columns or 1), dtype)
        try:
            if content.strip():
                numbers = np.loadtxt(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), dtype, delimiter=",", ndmin=2)
        except ValueError as error:
            raise InputError(f"{self.name(part)} should hold numbers, separated by commas: {error}") from None
        if rows is not None and len(numbers) != rows:
            raise InputError(f"{self.name(part)} has {count(len(numbers), 'line')}, but there are {rows:,} nodes.")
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


def _assemble(parts: _Parts) -> GraphDataset:
    unused = [part.replace("_", " ") for part in ("edge_labels", "edge_attributes") if part in parts]
    labels = _labels(parts, unused)
    owners = parts.ids("graph_indicator", 1, "graph", None if labels is None else len(labels))[:, 0]
    if not len(owners):
        raise InputError(f"{parts.name('graph_indicator')} is empty.")
    sizes = np.bincount(owners)
    if labels is not None and len(labels) != len(sizes):
        raise InputError(f"{parts.source}: the target has {len(labels):,} lines, but there are {len(sizes):,} graphs.")
    edges = parts.ids("A", 2, "node", len(owners)).T
    if (crossing := owners[edges[0]] != owners[edges[1]]).any():
        first, second = owners[edges[:, crossing.argmax()]] + 1
        raise InputError(
            f"{parts.name('A')}, line {crossing.argmax() + 1}: the edge joins graphs {first} and {second}."
        )
    order = np.argsort(owners, kind="stable")
    source, target = np.argsort(order)[edges]
    columns = {}
    for kind, dtype, cast in (("label", np.int64, pl.String), ("attribute", np.float64, pl.Float64)):
        if f"node_{kind}s" in parts:
            for place, column in enumerate(parts.numbers(f"node_{kind}s", dtype, len(owners))[order].T, 1):
                columns[f"{kind} {place}"] = pl.Series(column).cast(cast)
    graphs = GraphBatch.from_sizes(Graph.from_edges(source, target, num_nodes=len(owners)), sizes)
    return GraphDataset(graphs, pl.DataFrame(columns) if columns else None, labels, unused)


def _labels(parts: _Parts, unused: list[str]) -> np.ndarray | None:
    present = [part for part in ("graph_labels", "graph_attributes") if part in parts]
    if not present:
        return None
    values = parts.numbers(present[0], np.float64)
    unused += [part.replace("_", " ") for part in present[1:]]
    if values.shape[1] > 1:
        unused.append(f"{present[0].replace('_', ' ')} after the first column")
    first = values[:, 0]
    return first.astype(np.int64) if present[0] == "graph_labels" and (first.round() == first).all() else first
