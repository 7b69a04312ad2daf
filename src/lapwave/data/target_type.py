"""Tell from a target's numbers whether they measure something or name classes."""

import numpy as np

# Up to this many values are learnt well enough as classes, whatever they mean.
FEW_CLASSES = 20


def is_quantity(numbers: np.ndarray) -> bool:
    """Whether the labels, which are finite and hold no codes for gaps, are amounts and not the codes of classes.

    >>> is_quantity(np.arange(-30, 30).repeat(50)), is_quantity(np.arange(60).repeat(50))
    (True, False)
    """
    if is_too_fine(numbers):
        return True
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) <= FEW_CLASSES or abs(values).max() > 2**53:
        return False
    return is_signed_scale(numbers) or _is_spread_like_amounts(values.astype(np.int64), counts)


def is_too_fine(numbers: np.ndarray) -> bool:
    """Whether the values are too many, or too rare, to be learnt as classes."""
    distinct = len(np.unique(numbers))
    is_fractional = bool(np.any(numbers % 1))
    if distinct > FEW_CLASSES:
        return is_fractional or len(numbers) < 10 * distinct
    return is_fractional and len(numbers) < 2 * distinct


def is_signed_scale(numbers: np.ndarray) -> bool:
    """Whether many whole numbers reach below zero. Codes do so only by a few, or as hashes, which lie far apart."""
    values = np.unique(numbers)
    if len(values) <= FEW_CLASSES or np.count_nonzero(values < 0) < 5:
        return False
    steps = np.diff(values)
    return bool(np.median(steps) <= 100 * np.gcd.reduce(steps.clip(max=2**53).astype(np.int64)))


def _is_spread_like_amounts(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether neighbouring whole numbers are about as frequent as each other, in a way that numbering cannot cause."""
    step = np.gcd.reduce(np.diff(values))
    places = (values - values[0]) // step
    is_unbroken = len(values) > 0.75 * (places[-1] + 1)
    # The histogram of all but the rarest extremes, with the values that do not occur.
    first, last = places[np.searchsorted(counts.cumsum(), counts.sum() * np.array([0.01, 0.99]))]
    if not 10 <= last - first <= 10 * len(values):
        return False
    is_inner = (first <= places) & (places <= last)
    # Roots, since chance moves each of them by the same amount: one half.
    heights = np.sqrt(np.bincount(places[is_inner] - first, counts[is_inner]))
    # Codes come in blocks, such as 101 to 112 and 201 to 209, so frequent ones stand beside unused ones.
    cliffs = (np.minimum(heights[1:], heights[:-1]) == 0) & (np.maximum(heights[1:], heights[:-1]) > 3)
    if cliffs.sum() > 1:
        return False
    roughness = np.mean(np.diff(heights) ** 2) / 2
    # Unrelated heights are as rough as they vary, give or take 1 / √length.
    is_smooth = roughness < heights.var() * min(0.5, 1 - 3 / np.sqrt(len(heights)))
    is_numbering = is_unbroken and (values[0] in (-1, 0, 1, 10, 11) or values[0] % 100 in (0, 1))
    if is_numbering and step == 1:
        # Classes may be numbered by size, but then the largest stands at an end.
        return bool(is_smooth and np.sqrt(max(counts[:2].max(), counts[-2:].max())) < 0.6 * heights.max())
    # Evenly spread ages from 18 to 80 are as smooth as chance allows, and no numbering starts there.
    return bool(is_smooth or (step == 1 and values[0] < 100 and is_unbroken and roughness < 0.5))
