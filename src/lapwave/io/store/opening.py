"""Open a store: check it, and map its arrays."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.dataset import NODE, Cases, Dataset, Nodes, Rows, noted
from lapwave.data.inputs import Encoded, Inputs
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.divided import DividedGraph
from lapwave.graph.mapped import mapped_graph, mapped_matrix, mapped_pattern, shared
from lapwave.graph.parts import Parts
from lapwave.graph.rows import NodeRows, divided_like
from lapwave.io.counts import Counts, describe_graph
from lapwave.io.store.arrays import map_array
from lapwave.io.store.joining import join_parts
from lapwave.io.views import View, shown
from lapwave.notes import Note, keep
from lapwave.sparse import SparseMatrix
from lapwave.sparse.pattern import LIMIT
from lapwave.storage.stores import STORE, checked_files, read_contents
from lapwave.tables.ids import id_keys


class Store(View):
    """What `lapwave import` wrote. The graph and the features stay on disk, and are read-only.

    Attributes:
        graph, features, labels, split, times, groups, ids: the arguments of a node estimator's `fit`, in node order.
            `features.values` is the encoded float32 array, or `SparseMatrix`, for a `NeighborLoader`.
            Of a store in parts, it is a `NodeRows`, and `graph.parts.nodes` are this process's nodes.
        target_type: "classes", "labels" or "quantity".
        notes: what the import read and cleaned.
    """

    graph = shown("graph")
    features = shown("features")
    labels = shown("cases.labels")
    times = shown("cases.times")
    groups = shown("cases.groups")

    @property
    def ids(self) -> pl.Series:
        return _keys(self.dataset.rows)


class _Ids(Sequence[str]):
    """The nodes' ids, made when they are first read. As Python's strings they would outweigh all else about a node."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    @cached_property
    def _all(self) -> list[str]:
        return _keys(self._rows).to_list()

    def __len__(self) -> int:
        return len(self._rows.ids)

    def __getitem__(self, place: Any) -> Any:
        return self._all[place]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)


def _keys(rows: Rows) -> pl.Series:
    return id_keys(rows.ids).gather(rows.numbers.argsort())


def open_store(path: str | os.PathLike[str]) -> Store:
    """The store in the folder `path`. Every file is compared with its checksum, and none is executed.

    A store in parts is opened by one process for each, within `lapwave.learn.distributed.cooperating()`.

    >>> import lapwave as lw
    >>> store = lw.open_store("store")  # doctest: +SKIP
    >>> lw.NodeClassifier("sage").fit(store.graph, store.features, store.labels, split=store.split)  # doctest: +SKIP
    """
    return STORE.read_whole(Path(path), _open)


def describe_store(folder: Path) -> Sequence[Note]:
    """The notes on a store. One that is in parts need not be opened for them."""
    contents = read_contents(folder)
    return _saved_notes(contents) if contents.get("parts") else open_store(folder).dataset.notes


def _open(folder: Path) -> Store:
    try:
        with STORE.understanding(folder):
            contents = read_contents(folder)
        # Not within `understanding`, which would take a lost process for damage.
        paths, parts = join_parts(folder, contents) if contents.get("parts") else (None, None)
        with STORE.understanding(folder, pl.exceptions.PolarsError):
            return Store(assemble(contents, paths or checked_files(folder, contents), parts))
    except OSError as error:
        raise InputError(f"The store {folder} cannot be mapped into memory: {error.strerror}.") from None


@noted
def assemble(contents: Mapping[str, Any], paths: Mapping[str, Path], parts: Parts | None = None) -> Dataset:
    """The data in these files, which are those of a whole store or of this process's part."""
    nodes = contents["nodes"]
    rules = Rules.from_state(contents["rules"])
    counts = Counts.from_state(contents["counts"])

    def frame(name: str) -> pl.DataFrame:
        rows = pl.read_parquet(paths[f"{name}.parquet"].absolute(), glob=False, hive_partitioning=False)
        if rows.height != nodes:
            raise ValueError(f"{name}.parquet has {rows.height:,} rows for {nodes:,} nodes")
        return rows

    held = nodes if parts is None else len(parts.nodes)
    offsets, senders = map_array(paths["edge-offsets.npy"]), map_array(paths["edge-columns.npy"])
    if parts is None:
        pattern = mapped_pattern(offsets, senders, (nodes, nodes), counts.loops, not rules.directed)
    else:
        pattern = mapped_pattern(offsets, senders, (held, nodes))

    def graph_with(name: str, unit: float = 1.0) -> Graph:
        """The graph with the weights in this file, if any, which have been divided by `unit`."""
        weights = _floats(paths[name], np.float64, senders.shape) if name in paths else None
        if parts is None:
            return mapped_graph(pattern, weights)

        def of_nodes(name: str) -> Any:
            values = _floats(paths[name], np.float64, (nodes,))
            return shared(values if unit == 1 else values / unit)

        loops = of_nodes("loops.npy") if counts.loops else None
        matrix = mapped_matrix(pattern, weights)
        return DividedGraph(matrix, parts, of_nodes("degrees.npy"), loops, contents["edges"], rules.directed)

    graph = graph_with("edge-weights.npy")
    features = None
    if contents["inputs"]:
        inputs = Inputs.from_state(contents["inputs"])
        is_scaled = "edge-weights-scaled.npy" in paths
        if not is_scaled and inputs.weight_unit != 1:
            raise ValueError("the scaled weights are missing")
        scaled_graph = graph_with("edge-weights-scaled.npy", inputs.weight_unit) if is_scaled else graph
        features = Encoded(inputs, *_features(contents, paths, held, parts), graph, scaled_graph)

    ids = frame("ids")
    rows = Rows(ids["id"].alias(str(rules.id)), ids["node"].to_numpy())
    if rows.numbers.min() < 0 or rows.numbers.max() >= nodes or not np.bincount(rows.numbers, minlength=nodes).all():
        raise ValueError("the ids do not name each node once")
    labels: Any = frame("target") if contents["target"] else None
    if labels is not None and contents["target_type"] != "labels" and labels.width == 1:
        labels = _as_array(labels.to_series())
    split = _as_array(frame("split").to_series()) if contents["split"] else None
    cases = Cases(
        "node", labels, contents["target_type"], split, target=contents["target"], split_column=contents["split"]
    )
    times, groups = (
        frame(name)[name].to_numpy() if f"{name}.parquet" in paths else None for name in ("times", "groups")
    )
    cases = replace(cases, times=times, groups=groups, group_column=contents.get("group"))
    keep(*_saved_notes(contents))
    if parts is None:
        describe_graph(graph, counts, rows.ids)
    return Dataset(graph, {NODE: Nodes(_Ids(rows), features)}, cases=cases, rows=rows, rules=rules)


def _saved_notes(contents: Mapping[str, Any]) -> list[Note]:
    """Format 1 kept only the text of a note."""
    return [
        Note(each) if isinstance(each, str) else Note(each["text"], each["warning"], each["topic"])
        for each in contents["notes"]
    ]


def _features(
    contents: Mapping[str, Any], paths: Mapping[str, Path], held: int, parts: Parts | None
) -> tuple[Any, Any]:
    """The `values` and the `matrix` of `Encoded`, of which so many rows are `held` here."""
    shape = held, contents["width"]
    if "features.npy" in paths:
        dense = divided_like(_floats(paths["features.npy"], np.float32, shape), parts)
        return dense, dense
    offsets, columns = map_array(paths["feature-offsets.npy"]), map_array(paths["feature-columns.npy"])
    values = _floats(paths["feature-values.npy"], np.float32, columns.shape)
    own = SparseMatrix(mapped_pattern(offsets, columns, shape), shared(values), keeps=True)
    # With int64 offsets, SciPy would copy the columns into int64 too.
    if parts is None and len(columns) <= LIMIT:
        return own, sp.csr_array((values, columns, offsets.astype(np.int32)), shape=shape)
    table = NodeRows(own, parts, len(columns) if parts is None else contents["values"])
    return table, table


def _floats(path: Path, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    if ((array := map_array(path)).dtype, array.shape) != (dtype, shape):
        raise ValueError(f"{path.name} is {array.dtype} of shape {array.shape}, not {dtype.__name__} of {shape}")
    return array


def _as_array(cells: pl.Series) -> np.ndarray:
    """As `to_numpy`, but with one Python string for each distinct value, and not one for each node."""
    if cells.dtype != pl.String:
        return cells.to_numpy()
    distinct = cells.unique().sort()
    return distinct.to_numpy()[distinct.search_sorted(cells).to_numpy()]
