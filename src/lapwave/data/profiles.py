"""What a run remembers of a column of numbers, so that it can tell when a later table has it in another unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from lapwave.deferred import bdtrc
from lapwave.storage.records import Record

_LEVELS = np.array([0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1])
_QUARTILES = slice(3, 6)
_MEDIAN = 4
# Between what drift does, up to tenfold, and the commonest changes of unit: 60, 100 and 1,000 times.
_FAR = 30
_DRIFT = 10
# The chance of a needless question, small enough for a thousand columns.
_UNLIKELY = 1e-6
# Fewer rows may well be a selection, such as the newest customers.
_FEW_ROWS = 30
# Enough values for the first percentile.
_SAMPLE = 100_000


@dataclass(frozen=True)
class Profile(Record):
    """Fields that are None were not recorded.

    Attributes:
        sizes, count: the quantiles at `_LEVELS` of the absolute values other than zero, and their number.
        extremes: the least and the greatest value.
        codes: numbers that stood for a missing value.
    """

    sizes: Annotated[Sequence[float], "sizes"] = ()
    count: Annotated[int, "count"] = 0
    extremes: Annotated[Sequence[float] | None, "extremes"] = None
    codes: Annotated[Sequence[float], "codes"] = ()
    unit: Annotated[str | None, "unit"] = None

    @classmethod
    def fit(cls, values: np.ndarray, unit: str, codes: Sequence[float] | None = None) -> Self:
        """Without `codes`, none are looked for in later tables either."""
        quantiles = []
        if len(sizes := _sizes(values)):
            inner = np.quantile(sizes[:: len(sizes) // _SAMPLE + 1], _LEVELS[1:-1])
            quantiles = [float(size) for size in (sizes.min(), *inner, sizes.max())]
        extremes = None if codes is None else [float(np.nanmin(values)), float(np.nanmax(values))]
        return cls(quantiles, len(sizes), extremes, codes or [], unit)

    @classmethod
    def from_spread(cls, center: float, spread: float) -> Self:
        """A rough and wide profile, from a median and the median distance from it."""
        median = max(abs(center), spread)
        # The quartiles lie twice as far out as that distance says, and the tails as in a log-normal sample.
        steps = np.array([-6, -4.5, -3, -1, 0, 1, 3, 4.5, 6])
        # A column that reaches to zero may have any shape, so it counts as hardly known.
        count = 100 if spread < 0.6 * median else 3
        return cls((median * (1 + 2 * spread / median) ** steps).tolist(), count)

    @property
    def typical(self) -> float:
        return self.sizes[_MEDIAN]

    def ratio(self, values: np.ndarray) -> float:
        """How many times as large the values typically are as those in training."""
        sizes = _sizes(values)
        return float(np.median(sizes)) / self.typical if len(sizes) and self.sizes else 1.0

    def is_far_from(self, values: np.ndarray, is_suspect: bool) -> bool:
        """Whether the values are larger or smaller throughout than drift or chance would make them.

        If their unit `is_suspect` for another reason, even one value beyond all those of training is enough.
        """
        if 1 / _FAR < (ratio := self.ratio(values)) < _FAR:
            return False
        # Turned over if need be, so that too large is the only case.
        sign = 1 if ratio > 1 else -1
        own = np.sort(sign * np.log(self.sizes))
        later = sign * np.log(_sizes(values))
        # The median alone also leaps when two groups of very different size merely change their shares.
        if (np.quantile(later, _LEVELS[_QUARTILES]) - own[_QUARTILES] < np.log(_DRIFT)).any():
            return False
        if is_suspect and np.median(later) > own[-1]:
            return True
        if later.max() <= own[-1] and (len(later) < _FEW_ROWS or not np.any(_sizes(values) % 1)):
            return False
        beyond = np.array([np.count_nonzero(later > quantile) for quantile in own])
        chances = bdtrc(beyond - 1, len(later), np.maximum(1 - _LEVELS, 1 / (self.count + 1)))
        return bool(chances.min() < _UNLIKELY)

    def choose(self, readings: Sequence[np.ndarray]) -> int | None:
        """Which of some readings of one column is twenty times as likely as any other, if one is."""
        if not self.sizes:
            return 0
        surprises = np.array([self._surprise(values) for values in readings])
        best, second = np.sort(surprises)[:2]
        return int(surprises.argmin()) if second - best > np.log10(20) else None

    def _surprise(self, values: np.ndarray) -> float:
        """−log₁₀ of the share of training that lay as far out as each value, summed over the values."""
        own = np.log10(self.sizes)
        later = np.log10(_sizes(values))
        tails = np.maximum(np.minimum(_LEVELS, 1 - _LEVELS), 1 / (self.count + 1))
        # Beyond the range, each power of ten counts as a thousand times less likely.
        outside = abs(later - later.clip(own[0], own[-1]))
        return float(np.sum(np.interp(later, own, -np.log10(tails)) + 3 * outside))


def _sizes(values: np.ndarray) -> np.ndarray:
    return abs(values[np.isfinite(values) & (values != 0)])
