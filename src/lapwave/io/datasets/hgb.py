"""The layout of the Heterogeneous Graph Benchmark (Lv et al. 2021): several kinds of node, with labels on one."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.dataset import Cases, Dataset, Nodes, Relation, Rows, Subjects
from lapwave.data.features import Features, join_blocks
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.datasets.folders import Folder, opened
from lapwave.notes import note
from lapwave.wording import count

_MARK = "node.dat"
_ROWS_AT_ONCE = 1000


def is_hgb(source: str) -> bool:
    path = Path(source)
    if not (path.is_dir() or (path.is_file() and path.suffix.lower() == ".zip")):
        return False
    with opened(path) as folder:
        return folder.prefix(_MARK) is not None


def read_hgb(source: str) -> Dataset:
    """From a folder or a zip archive. The labels of `label.dat.test` are the test's."""
    with opened(Path(source)) as folder:
        prefix = folder.prefix(_MARK) or ""
        if missing := [name for name in ("link.dat", "label.dat") if prefix + name not in folder.names]:
            raise InputError(f"{source} has HGB's {_MARK}, but no {missing[0]}. Only its node tasks are read.")
        try:
            return _read(folder, prefix)
        except (ValueError, IndexError, KeyError, AttributeError) as error:
            raise InputError(f"{source} is not in HGB's layout, or is damaged ({error}).") from None


def _read(folder: Folder, prefix: str) -> Dataset:
    info = json.loads(folder.read(prefix + "info.dat")) if prefix + "info.dat" in folder.names else {}
    names = info.get(_MARK, {}).get("node type", {})
    by_type: dict[str, list[list[str]]] = {}
    for cells in _rows(folder, prefix + _MARK):
        by_type.setdefault(cells[2], []).append(cells)
    nodes = {
        str(names.get(type, f"type {type}")): Nodes(pl.Series([cells[0] for cells in rows]), _features(rows))
        for type, rows in by_type.items()
    }
    numbers = {id: number for number, id in enumerate(id for each in nodes.values() for id in each.ids)}
    kinds = np.repeat(list(nodes), [len(each.ids) for each in nodes.values()])
    relations = dict(_relations(_rows(folder, prefix + "link.dat"), numbers, kinds))
    source, target = np.hstack([each.ends for each in relations.values() if each.ends is not None])
    graph = Graph.from_edges(source, target, num_nodes=len(numbers))

    files = {"train": prefix + "label.dat", "test": prefix + "label.dat.test"}
    parts = {part: _rows(folder, name) for part, name in files.items() if name in folder.names}
    kind = str(kinds[numbers[parts["train"][0][0]]])
    ids = pl.Series("id", nodes[kind].ids)
    # Some copies of the test file have had their labels taken out.
    labelled = {cells[0]: (part, cells[3].split(",")) for part, rows in parts.items() for cells in rows if cells[3:]}
    split, lists = zip(*(labelled.get(id, (None, None)) for id in ids), strict=True)
    labels, target_type = _labels(lists)
    subjects = Subjects({"row": (kind, np.arange(len(ids)))}, ids.to_frame(), is_own_column=True)
    cases = Cases("row", labels, target_type, np.array(split, object), subjects=subjects)
    sizes = ", ".join(count(len(each.ids), name) for name, each in nodes.items())
    note(f"Read {folder.source}: {sizes}; {count(len(source), 'edge')} in {count(len(relations), 'relation')}.")
    return Dataset(graph, nodes, relations, cases, rows=Rows.in_order(ids))


def _rows(folder: Folder, name: str) -> list[list[str]]:
    return [
        line.rstrip().split("\t") for line in folder.read(name).decode(errors="replace").split("\n") if line.strip()
    ]


def _features(rows: list[list[str]]) -> tuple[Features, ...]:
    if len(rows[0]) < 4:
        return ()
    pieces = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
    values = [np.loadtxt([cells[3] for cells in piece], np.float32, delimiter=",", ndmin=2) for piece in pieces]
    return (join_blocks([np.vstack(values)]),)


def _relations(rows: list[list[str]], numbers: Mapping[str, int], kinds: np.ndarray) -> Iterator[tuple[str, Relation]]:
    """A type of link that just reverses an earlier one is left out, since paths go both ways."""
    ends = np.array([[numbers[cells[0]], numbers[cells[1]]] for cells in rows]).T
    types = np.array([int(cells[2]) for cells in rows])
    weights = np.array([float(cells[3]) if cells[3:] else 1 for cells in rows])
    seen = set()
    names = set()
    for type in np.unique(types):
        own = ends[:, types == type]
        if np.unique(own[::-1], axis=1).tobytes() in seen:
            continue
        seen.add(np.unique(own, axis=1).tobytes())
        sender, receiver = map(str, kinds[own[:, 0]])
        if (kinds[own[0]] != sender).any() or (kinds[own[1]] != receiver).any():
            raise ValueError(f"links of type {type} join more than two types of node")
        name = f"{sender}-{receiver}" if (sender, receiver) not in names else f"{sender}-{receiver} {type}"
        names.add((sender, receiver))
        values = weights[types == type]
        yield name, Relation(sender, receiver, own, None if (values == 1).all() else values)


def _labels(lists: tuple[list[str] | None, ...]) -> tuple[Any, str]:
    """Labels keep their numbers, which is how the benchmark is scored."""
    if all(each is None or len(each) == 1 for each in lists):
        return np.array([each and each[0] for each in lists], object), "classes"
    labels = sorted({label for each in lists for label in each or ()}, key=int)
    return pl.DataFrame({label: [each and int(label in each) for each in lists] for label in labels}), "labels"
