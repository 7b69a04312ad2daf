"""Open a store: check it, and map its arrays."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.dataset import NODE, Cases, Dataset, Nodes, Rows, noted
from lapwave.data.inputs import Encoded, Inputs
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph.mapped import mapped_graph, mapped_pattern, shared
from lapwave.io.counts import Counts, describe_graph
from lapwave.io.store.arrays import map_array
from lapwave.io.views import View, shown
from lapwave.notes import Note, keep
from lapwave.sparse import SparseMatrix
from lapwave.storage.stores import STORE, read_contents
from lapwave.tables.ids import id_keys


class Store(View):
    """What `lapwave import` wrote. The graph and the features stay on disk, and are read-only.

    Attributes:
        graph, features, labels, split, times, groups, ids: the arguments of a node estimator's `fit`, in node order.
            `features.values` is the encoded float32 array, or `SparseMatrix`, for a `NeighborLoader`.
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
        return pl.Series(self.dataset.nodes[NODE].ids)


def open_store(path: str | os.PathLike[str]) -> Store:
    """The store in the folder `path`. Every file is compared with its checksum, and none is executed.

    >>> import lapwave as lw
    >>> store = lw.open_store("store")  # doctest: +SKIP
    >>> lw.NodeClassifier("sage").fit(store.graph, store.features, store.labels, split=store.split)  # doctest: +SKIP
    """
    return STORE.read_whole(Path(path), _open)


def _open(folder: Path) -> Store:
    try:
        with STORE.understanding(folder, pl.exceptions.PolarsError):
            return Store(_assemble(*read_contents(folder)))
    except OSError as error:
        raise InputError(f"The store {folder} cannot be mapped into memory: {error.strerror}.") from None


@noted
def _assemble(contents: Mapping[str, Any], paths: Mapping[str, Path]) -> Dataset:
    nodes = contents["nodes"]
    rules = Rules.from_state(contents["rules"])
    counts = Counts.from_state(contents["counts"])

    def frame(name: str) -> pl.DataFrame:
        rows = pl.read_parquet(paths[f"{name}.parquet"].absolute(), glob=False, hive_partitioning=False)
        if rows.height != nodes:
            raise ValueError(f"{name}.parquet has {rows.height:,} rows for {nodes:,} nodes")
        return rows

    offsets, senders = map_array(paths["edge-offsets.npy"]), map_array(paths["edge-columns.npy"])
    pattern = mapped_pattern(offsets, senders, (nodes, nodes), counts.loops, not rules.directed)
    weights, scaled = (
        _floats(paths[name], np.float64, senders.shape) if name in paths else None
        for name in ("edge-weights.npy", "edge-weights-scaled.npy")
    )
    graph = mapped_graph(pattern, weights)
    features = None
    if contents["inputs"]:
        inputs = Inputs.from_state(contents["inputs"])
        if scaled is None and inputs.weight_unit != 1:
            raise ValueError("the scaled weights are missing")
        scaled_graph = graph if scaled is None else mapped_graph(pattern, scaled)
        features = Encoded(inputs, *_features(paths, (nodes, contents["width"])), graph, scaled_graph)

    ids = frame("ids")
    rows = Rows(ids["id"].alias(str(rules.id)), ids["node"].to_numpy())
    order = rows.numbers.argsort()
    if not np.array_equal(rows.numbers[order], np.arange(nodes)):
        raise ValueError("the ids do not name each node once")
    labels: Any = frame("target") if contents["target"] else None
    if labels is not None and contents["target_type"] != "labels":
        labels = _as_array(labels.to_series())
    split = _as_array(frame("split").to_series()) if contents["split"] else None
    cases = Cases(
        "node", labels, contents["target_type"], split, target=contents["target"], split_column=contents["split"]
    )
    times, groups = (
        frame(name)[name].to_numpy() if f"{name}.parquet" in paths else None for name in ("times", "groups")
    )
    cases = replace(cases, times=times, groups=groups, group_column=contents.get("group"))
    for each in contents["notes"]:  # Format 1 kept only the text of a note.
        keep(Note(each) if isinstance(each, str) else Note(each["text"], each["warning"], each["topic"]))
    describe_graph(graph, counts, rows.ids)
    return Dataset(graph, {NODE: Nodes(id_keys(rows.ids).gather(order), features)}, cases=cases, rows=rows, rules=rules)


def _features(paths: Mapping[str, Path], shape: tuple[int, int]) -> tuple[Any, Any]:
    """The `values` and the `matrix` of `Encoded`."""
    if "features.npy" in paths:
        dense = _floats(paths["features.npy"], np.float32, shape)
        return dense, dense
    offsets, columns = map_array(paths["feature-offsets.npy"]), map_array(paths["feature-columns.npy"])
    pattern = mapped_pattern(offsets, columns, shape)
    values = _floats(paths["feature-values.npy"], np.float32, columns.shape)
    # With int64 offsets, SciPy would copy the columns into int64 too.
    matrix = sp.csr_array((values, columns, offsets.astype(np.int32)), shape=shape)
    return SparseMatrix(pattern, shared(values), keeps=True), matrix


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
