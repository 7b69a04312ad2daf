"""Send rows down decision trees that are kept as arrays."""

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import serial


def leaves(x: Tensor, roots: Tensor, feature: Tensor, threshold: Tensor, children: Tensor, depth: int) -> Tensor:
    """`(rows, trees)`: the node at which each row ends. `pipeline.Trees` describes the arrays."""
    arrays = [np.ascontiguousarray(each.numpy(force=True)) for each in (x, roots, feature, threshold, children)]
    nodes = len(threshold)
    is_whole = feature.shape == (nodes,) and children.shape == (nodes, 2)
    bounds = [(roots, nodes), (children, nodes), (feature, x.shape[1])]
    if not is_whole or any(((places < 0) | (places >= end)).any() for places, end in bounds):
        raise InputError(f"The model's trees do not fit {x.shape[1]:,} inputs. Train it again.")
    found = np.empty((len(roots), len(x)), np.int64)
    _descend(*arrays, min(depth, nodes), found)
    return torch.from_numpy(found).T.to(x.device)


@serial
def _descend(
    x: Array, roots: Array, feature: Array, threshold: Array, children: Array, depth: int, found: Array
) -> None:
    """One tree at a time, so that it stays in cache."""
    for tree in range(len(roots)):
        for row in range(len(x)):
            node = roots[tree]
            for _ in range(depth):
                child = children[node, np.int64(x[row, feature[node]] > threshold[node])]
                if child == node:
                    break
                node = child
            found[tree, row] = node
