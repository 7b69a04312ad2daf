"""Chooses the reader for a name or a path."""

import os
from collections.abc import Callable
from pathlib import Path

from lapwave.errors import InputError
from lapwave.io.datasets import ogb, tu
from lapwave.io.datasets.arrays import read_arrays
from lapwave.io.datasets.catalog import CATALOG, fetch, find_entry
from lapwave.io.datasets.folders import opened
from lapwave.io.datasets.geom_gcn import read_geom_gcn
from lapwave.io.datasets.graph_dataset import GraphDataset
from lapwave.io.datasets.linqs import read_linqs
from lapwave.io.datasets.node_dataset import NodeDataset
from lapwave.io.datasets.planetoid import read_planetoid
from lapwave.io.datasets.tabular import read_tables
from lapwave.io.graph_files.matrices import DAMAGE
from lapwave.wording import option

# A layout is known by one of its files. Geom-GCN comes before npz because its splits are npz files.
_READERS: dict[str, Callable[[Path, int], NodeDataset]] = {
    "ind.*.graph": read_planetoid,
    "out1_graph_edges.txt": read_geom_gcn,
    "*.npz": read_arrays,
    "*.mat": read_arrays,
    "*.cites": read_linqs,
}


def load_dataset(source: str | os.PathLike[str], split: int = 0) -> NodeDataset:
    """A node classification data set, from a file or folder if `source` is one, and otherwise by name.

    `split` chooses among the splits that come with it. The graph is made undirected, as is usual for
    these benchmarks. No code in a file is ever run.

    >>> load_dataset("cora").graph.num_nodes  # doctest: +SKIP
    2708
    """
    path = Path(source)
    if _is_folder(path):
        with opened(path) as folder:
            if (raw := ogb.find(folder)) and not raw.holds_graphs():
                return ogb.read_nodes(raw, split)
    if path.exists():
        return _read_files(sorted(path.iterdir()) if path.is_dir() else [path], split, str(source))
    name = str(source)
    if columns := find_entry(name).get("columns"):
        return read_tables(fetch(name), columns, split)
    return _read_files(fetch(name), split, name)


def load_graphs(source: str | os.PathLike[str]) -> GraphDataset:
    """A data set in the TU or OGB layout, from a folder or zip archive if `source` is one, and otherwise by name.

    >>> load_graphs("mutag").graphs.num_graphs  # doctest: +SKIP
    188
    """
    with opened(Path(source) if Path(source).exists() else _fetched_graphs(str(source))) as folder:
        if (raw := ogb.find(folder)) and raw.holds_graphs():
            return ogb.read_graphs(raw)
        if (prefix := folder.prefix(tu.MARK)) is None:
            raise InputError(
                f"{source} is not a data set of whole graphs: "
                f"it has no file named like NAME{tu.MARK} or raw/graph-label.csv.gz."
            )
        return tu.read_tu(folder, prefix)


def holds_graphs(source: str | os.PathLike[str]) -> bool:
    """Whether `source` is the path or the name of a data set of whole graphs. Nothing is downloaded."""
    path = Path(source)
    if not path.exists():
        return find_entry(str(source))["folder"] == "tu"
    if not _is_folder(path):
        return False
    with opened(path) as folder:
        raw = ogb.find(folder)
        return raw.holds_graphs() if raw else folder.prefix(tu.MARK) is not None


def _is_folder(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and path.suffix.lower() == ".zip")


def _fetched_graphs(name: str) -> Path:
    if not holds_graphs(name):
        names = ", ".join(other for other, entry in CATALOG.items() if entry["folder"] == "tu")
        raise InputError(f"The data set {name!r} is not a collection of graphs. These are: {names}.")
    return fetch(name)[0]


def _read_files(files: list[Path], split: int, source: str) -> NodeDataset:
    for pattern, read in _READERS.items():
        matches = [file for file in files if file.match(pattern)]
        if len(matches) > 1:
            names = ", ".join(file.name for file in matches)
            raise InputError(f"{source} holds several data sets. Give the path of one: {names}.")
        if matches:
            try:
                return read(matches[0], split)
            except DAMAGE as error:
                raise InputError(f"Cannot read the data set {source}: {error}") from error
    if holds_graphs(source):
        raise InputError(
            f"{source} holds many graphs, not one. Train on it with {option('task', 'graph')}, or use `load_graphs`."
        )
    raise InputError(
        f"{source} is not a node classification data set in a known layout: "
        f"it has no file named like {', '.join(_READERS)} or raw/edge.csv.gz. "
        f"For tables and graph files, use {option('edges')}."
    )
