"""Arithmetic on arrays that have gaps, and ways to bound the work on large ones."""

from collections.abc import Iterator

import numpy as np

# 4 MB of float64.
_BLOCK_CELLS = 1 << 19


def ratio(total: np.ndarray, weight: np.ndarray, otherwise: np.ndarray | float = 0.0) -> np.ndarray:
    """total / weight, or `otherwise` where the weight is 0."""
    return np.where(weight > 0, total / np.where(weight > 0, weight, 1), otherwise)


def mean_of(z: np.ndarray, axis: int | None) -> np.ndarray:
    """The mean of the readings, with the axis kept; 0 where there are none."""
    return ratio(np.nansum(z, axis, keepdims=True), np.isfinite(z).sum(axis, keepdims=True))


def blocks(count: int, cells_each: int) -> Iterator[slice]:
    """Cut `count` items into slices that are small enough for temporary arrays."""
    step = max(_BLOCK_CELLS // max(cells_each, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))


def sample(count: int, most: int) -> np.ndarray:
    """Up to `most` positions below `count`, in order and the same at every call."""
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False)) if count > most else np.arange(count)
