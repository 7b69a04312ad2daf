"""Bias, activation and dropout on values that are still in registers."""

from typing import Any

import numpy as np
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, view
from lapwave.kernels.cpu.lanes import count_from, exp, where
from lapwave.kernels.cpu.launch import inline
from lapwave.kernels.cpu.tiles import load
from lapwave.kernels.epilogue import ELU, LOW_BITS, MIX, RELU, dropout_gain, dropout_threshold

Dropout = tuple[int, float, Array]
Epilogue = tuple[Array, int, Dropout]

NO_DROPOUT = 0, 1.0, np.zeros(1, np.int64)


def pack_dropout(dropout: float, seed: Tensor | None) -> Dropout:
    """Threshold, gain and the seed. That is read where it lies, so that a tape may draw another."""
    if seed is None:
        return NO_DROPOUT
    return dropout_threshold(dropout), dropout_gain(dropout), seed.numpy().reshape(1)


def pack_epilogue(
    out: Array, groups: int, bias: Tensor | None, function: int, dropout: float, seed: Tensor | None
) -> Epilogue:
    """The epilogue for a matrix `out` in which each node has `groups` rows."""
    width = out.shape[1]
    if bias is None:
        return np.empty((0, 0), out.dtype), function, pack_dropout(dropout, seed)
    rows = view(bias)
    if rows.size != groups * width:
        rows = view(bias.detach().flatten().repeat(-(-groups * width // max(rows.size, 1)))[: groups * width])
    return rows.reshape(groups, width), function, pack_dropout(dropout, seed)


@inline
def scramble(index: Any, dropout: Dropout) -> Any:
    """The hash of `lapwave.kernels.epilogue`, of uint32 lanes or of one integer."""
    seed = dropout[2][0]
    h = (index + (seed & LOW_BITS)) & LOW_BITS
    h = (h ^ (h >> 16)) * MIX[0] & LOW_BITS ^ (seed >> 32)
    return (h ^ (h >> 15)) * MIX[1] & LOW_BITS


@inline
def drop(y: Any, index: int, dropout: Dropout) -> Any:
    """Dropout of lanes whose first is element `index`."""
    if dropout[0] == 0:
        return y
    return where(scramble(count_from(y, index), dropout) >= dropout[0], y * dropout[1], 0)


@inline
def finish(tile: Any, y: Any, group: int, column: int, index: int, epilogue: Epilogue) -> Any:
    """The epilogue of lanes that start at `column` of a node's row `group`, element `index` in all."""
    bias, function, dropout = epilogue
    if len(bias):
        y += load(tile, bias, group, column)
    if function == RELU:
        y = where(y < 0, 0, y)
    elif function == ELU:
        y = where(y > 0, y, exp(y) - 1)
    return drop(y, index, dropout)
