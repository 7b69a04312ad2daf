"""Find the codes that loggers and surveys write for a missing value, such as −999 or 65535."""

import math
import re

import numpy as np

# Surveys have a few codes at one end: refused, not known, not asked.
_MOST_CODES = 5
# The ends of integer types and of 10- and 12-bit converters.
_LIMITS = frozenset(str(2**bits - less) for bits in (7, 8, 10, 12, 15, 16, 24, 31, 32) for less in (0, 1))
# Fill values such as 1e20 in climate models and 9.97e36 in NetCDF.
_HUGE = 1e20
# Two equal values may be chance.
_REPEATED = 3
# Fewer distinct values are levels or classes, which repeat and lie apart by nature.
_CONTINUOUS = 20


def sentinel_codes(values: np.ndarray) -> np.ndarray:
    """The distinct values of a column or table that cannot be real, in rising order. NaN and infinity are ignored.

    A code lies beyond all real values. How far it must lie depends on the other evidence: the form of the number,
    and how often it repeats. Distance is measured in lengths of the tail on that side, so a long tail stays.
    Zero is never a code, since values alone cannot tell an outage from a dry day.

    >>> sentinel_codes(np.array([19.5, -999, 21.0, 20.2, -999, 18.7]))
    array([-999.])
    >>> sentinel_codes(np.array([0, 0, 0, 0.2, 0, 1.4, 36.1, 0]))
    array([], dtype=float64)
    """
    values = np.asarray(values, dtype=float)
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    return np.union1d(_leading_codes(distinct, counts), _leading_codes(distinct[::-1], counts[::-1]))


def _leading_codes(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The codes at the start of sorted values. Several hide each other, so the longest run is tried first."""
    for size in range(min(_MOST_CODES, len(distinct) - 2), 0, -1):
        rest = distinct[size:]
        if not _is_code(distinct[size - 1], counts[size - 1], rest):
            continue
        is_code = np.array([_is_code(distinct[place], counts[place], rest) for place in range(size)])
        # A stray glitch may lie beyond a frequent code, but a real tail may not.
        if 10 * counts[:size][~is_code].sum() <= counts[size - 1]:
            return distinct[:size][is_code]
    return distinct[:0]


def _is_code(value: float, count: int, rest: np.ndarray) -> bool:
    """`rest` is the other distinct values, the nearest first."""
    if value == 0:
        return False
    gap = abs(value - rest[0])
    tail = abs(rest[len(rest) // 2] - rest[0])
    is_repeated = count >= _REPEATED
    is_continuous = len(rest) >= _CONTINUOUS
    digits = _telling_digits(value, rest)
    if value < 0 <= min(rest[0], rest[-1]) and digits:
        # The only negative value needs no distance, unless it is merely the next step of a scale.
        step = tail / (len(rest) // 2)
        if digits >= 3 or (is_repeated and gap > 5 * step and (is_continuous or digits == 2)):
            return True
    # The largest of a Gaussian or exponential sample leads by well under one tail, and a power law's by a few.
    if digits >= 3:
        return bool(gap > (1 if is_repeated or digits > 3 else 3) * tail)
    if digits == 2:
        return bool(gap > (2 if is_repeated else 10) * tail)
    if abs(value) >= _HUGE:
        return bool(gap > 1000 * tail)
    # A plain positive number that repeats may be a machine's rated power, far above its idle readings.
    return bool(is_repeated and is_continuous and gap > (6 if value < 0 else 10_000) * tail)


def _telling_digits(value: float, rest: np.ndarray) -> int:
    """How many digits of `value` are those of a code; 0 for an ordinary number. Each makes chance less likely."""
    if value == -1:
        return 1
    if abs(value) < 9:
        return 0
    # Seven digits are what float32 keeps. Loggers scale their integers, so 6553.5 is 65535.
    digits = re.sub(r"\.|0*e.*", "", f"{abs(value):.6e}")
    whole = f"{abs(value):.0f}" if value == math.floor(value) else ""
    nearest = rest[:5]
    if whole in _LIMITS or (len(digits) == 5 and digits in _LIMITS):
        # Sizes double, so 1024 after 256 and 512 is no surprise.
        is_usual = np.isin(abs(np.frexp(nearest[nearest > 2])[0]), 0.5).sum() >= 2
        return 0 if is_usual and value > 0 else 3 if len(whole or digits) >= 5 or value < 0 else 2
    if re.fullmatch(r"9+", whole) or re.fullmatch(r"9{2,}[0-8]?|8{3,}|7{3,}|6{4,}", digits):
        # Among prices such as 199 and 499, 999 is no surprise. A minus sign tells as much as a digit.
        is_usual = 2 * np.count_nonzero((np.floor(nearest) % 10 == 9) & (nearest > 10)) > len(nearest)
        return 0 if is_usual and value > 0 else len(digits) + int(value < 0)
    return 0
