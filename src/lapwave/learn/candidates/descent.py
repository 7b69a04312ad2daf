"""Send rows down decision trees that are kept as arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import kernel, parts_for, share_of

_ROWS = 32


def leaves(x: Tensor, roots: Tensor, feature: Tensor, threshold: Tensor, children: Tensor, depth: int) -> Tensor:
    """`(rows, trees)`: the node at which each row ends. `pipeline.Trees` describes the arrays."""
    arrays = [np.ascontiguousarray(each.numpy(force=True)) for each in (x, roots, feature, threshold, children)]
    nodes = len(threshold)
    is_whole = feature.shape == (nodes,) and children.shape == (nodes, 2)
    bounds = [(roots, nodes), (children, nodes), (feature, x.shape[1])]
    if not is_whole or any(((places < 0) | (places >= end)).any() for places, end in bounds):
        raise InputError(f"The model's trees do not fit {x.shape[1]:,} inputs. Train it again.")
    found = np.empty((len(x), len(roots)), np.int64)
    parts = parts_for(found.nbytes)
    _descend(*(each.dtype for each in arrays))(
        parts, *arrays, min(depth, nodes), np.empty((parts, _ROWS), np.uint64), found
    )
    return torch.from_numpy(found).to(x.device)


@kernel
def _descend(*types: np.dtype[Any]) -> Callable[..., None]:
    """Some rows that stay in cache go down each tree abreast, so that no step waits for another or for a branch."""

    def body(
        part: int,
        parts: int,
        x: Array,
        roots: Array,
        feature: Array,
        threshold: Array,
        children: Array,
        depth: int,
        scratch: Array,
        found: Array,
    ) -> None:
        start, stop = share_of(part, parts, len(x))
        for first in range(start, stop, _ROWS):
            rows = x[first : min(first + _ROWS, stop)]
            nodes = scratch[part]
            for tree in range(len(roots)):
                for row in range(len(rows)):
                    nodes[row] = roots[tree]
                for _ in range(depth):
                    has_moved = False
                    for row in range(len(rows)):
                        node = nodes[row]
                        nodes[row] = children[node, np.uint64(rows[row, np.uint64(feature[node])] > threshold[node])]
                        has_moved |= nodes[row] != node
                    if not has_moved:
                        break
                for row in range(len(rows)):
                    found[first + row, tree] = nodes[row]

    return body
