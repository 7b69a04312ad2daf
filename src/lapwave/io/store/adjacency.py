"""Sort more edges than fit in memory into compressed rows, one for each receiver.

The edges are dealt into buckets of consecutive receivers. Each bucket fits in memory, and so is merged by the
same function as the edges of any graph.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lapwave.graph.edges import Rule, adjacency_from_edges
from lapwave.io.counts import Counts
from lapwave.io.store.arrays import GrowingArray, GrowingRows, array_pieces, map_array
from lapwave.sparse import SparseMatrix
from lapwave.sparse.pattern import check_size

BUCKET_EDGES = 1 << 22
# An edge's two node numbers, with or without its weight.
EDGE = np.dtype([("source", np.int32), ("target", np.int32)])
WEIGHTED_EDGE = np.dtype([*EDGE.descr, ("weight", np.float64)])


def as_records(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    records = np.empty(len(source), EDGE if weights is None else WEIGHTED_EDGE)
    records["source"] = source
    records["target"] = target
    if weights is not None:
        records["weight"] = weights
    return records


def write_adjacency(edges: GrowingArray, numbers: np.ndarray, directed: bool, folder: Path, scratch: Path) -> Counts:
    """Write the graph of `edges`, whose ends are positions in `numbers`, which gives the node at each."""
    check_size(len(numbers), "nodes")
    nodes = len(numbers)
    numbers = numbers.astype(np.int32)
    touching = np.zeros(nodes, np.int64)
    for piece in array_pieces(edges.path, BUCKET_EDGES):
        np.add.at(touching, piece["source"], 1)
        np.add.at(touching, piece["target"], 1)
    touching[numbers] = touching.copy()
    # The first receiver of each bucket. A hub cannot be divided, so it may fill more than one bucket's share.
    starts = np.unique((touching.cumsum() - touching) // BUCKET_EDGES, return_index=True)[1]
    bounds = np.append(starts, nodes)
    buckets = _deal(edges, numbers, bounds, directed, scratch)

    rows = GrowingRows(folder, "edge")
    loops = 0
    weights = GrowingArray(folder / "edge-weights.npy", np.float64) if edges.dtype == WEIGHTED_EDGE else None
    for first, stop, sides in zip(bounds[:-1], bounds[1:], buckets, strict=True):
        # The spare column keeps the matrix from being square, which would have its rows stored in another order.
        matrix = _merge([map_array(side.path) for side in sides], int(first), (int(stop - first), nodes + 1))
        offsets, columns, _ = matrix.pattern.csr
        rows.append(offsets.numpy(), columns.numpy())
        loops += int((matrix.pattern.rows + int(first) == columns).sum())
        if weights:
            weights.append(matrix.values.numpy())
        for side in sides:
            side.path.unlink()
    return Counts(edges.length, loops, int((touching == 0).sum()))


def _deal(
    edges: GrowingArray, numbers: np.ndarray, bounds: np.ndarray, directed: bool, scratch: Path
) -> list[list[GrowingArray]]:
    """For each bucket, the edges into it as listed and, if they have no direction, as reversed."""
    count = len(bounds) - 1
    sides = range(1 if directed else 2)
    buckets = [[GrowingArray(scratch / f"bucket-{b}-{side}.npy", edges.dtype) for side in sides] for b in range(count)]
    # NumPy's stable sort counts, in linear time, if the keys have at most 16 bits.
    bucket_of = np.repeat(np.arange(count, dtype=np.min_scalar_type(count)), np.diff(bounds))
    for piece in array_pieces(edges.path, BUCKET_EDGES):
        source = numbers.take(piece["source"])
        target = numbers.take(piece["target"])
        for side in sides:
            homes = bucket_of.take(target)
            records = as_records(source, target, piece["weight"] if edges.dtype == WEIGHTED_EDGE else None)
            shares = np.split(records.take(homes.argsort(kind="stable")), np.bincount(homes).cumsum()[:-1])
            for bucket, share in zip(buckets, shares, strict=False):
                bucket[side].append(share)
            source, target = target, source
    edges.path.unlink()
    return buckets


def _merge(sides: Sequence[np.ndarray], first: int, shape: tuple[int, int]) -> SparseMatrix:
    """Repeated weights add up in each direction, and then the larger direction wins."""

    def merged(source: Tensor, target: Tensor, weight: Tensor | None, repeats: Rule) -> SparseMatrix:
        return adjacency_from_edges(source, target, weight, shape, True, repeats, "max")[0]

    def ends(records: np.ndarray) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(records["source"].copy()), torch.from_numpy(records["target"] - first)

    if sides[0].dtype == EDGE:
        return merged(*ends(np.concatenate(sides)), None, "max")
    sums = [merged(*ends(side), torch.from_numpy(side["weight"].copy()), "sum") for side in sides]
    target, source, weight = map(torch.cat, zip(*(matrix.entries() for matrix in sums), strict=True))
    return merged(source, target, weight, "max")


def median_weight(folder: Path, scratch: Path) -> float:
    """The lower median of the positive weights, as `Inputs` takes it, selected within a file."""
    positive = GrowingArray(scratch / "positive.npy", np.float64)
    if (path := folder / "edge-weights.npy").exists():
        for piece in array_pieces(path, BUCKET_EDGES):
            positive.append(piece[piece > 0])
    if not positive.length:
        return 1.0
    weights = np.load(positive.path, mmap_mode="r+")
    middle = (positive.length - 1) // 2
    weights.partition(middle)
    return float(weights[middle])


def write_scaled_weights(folder: Path, unit: float) -> None:
    """Write the weights as networks see them, unless that changes nothing."""
    if unit != 1 and (path := folder / "edge-weights.npy").exists():
        scaled = GrowingArray(folder / "edge-weights-scaled.npy", np.float64)
        for piece in array_pieces(path, BUCKET_EDGES):
            scaled.append(piece / unit)
