"""What a sensor's own record says about each of its cells. Gaps are NaN, and no cell's value predicts itself."""

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from lapwave.signal.cleaning.arrays import mean_of, ratio, sample

# From this many times on, each sensor has a level, a spread and relations of its own to learn.
LONG_RECORD = 32
# From this many times on, a record shows its usual step, and differences of order 4 tell a random walk from noise.
SHORT_RECORD = 8
# A period must raise the autocorrelation by this share of the variance.
_LEAST_CONTRAST = 0.05


class Timeline:
    """For each cell of `(nodes, times)`, the sensor's nearest other readings before and after it."""

    def __init__(self, known: np.ndarray, times: np.ndarray) -> None:
        length = len(times)
        steps = np.arange(length, dtype=np.int32)
        before = np.full(known.shape, -1, np.int32)
        after = np.full(known.shape, length, np.int32)
        before[:, 1:] = np.maximum.accumulate(np.where(known, steps, -1), axis=1)[:, :-1]
        after[:, :-1] = np.minimum.accumulate(np.where(known, steps, length)[:, ::-1], axis=1)[:, -2::-1]
        self._alone = (before < 0) & (after == length)
        self._before = np.where(before < 0, after, before).clip(0, length - 1)
        self._after = np.where(after == length, before, after).clip(0, length - 1)
        since = abs(times - times[self._before])
        until = abs(times - times[self._after])
        self._share = ratio(since, since + until)
        self.distance = np.where(self._alone, np.inf, np.minimum(since, until))

    def sides(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The readings before and after. At an end both are the same, and with no other reading both are 0."""
        before, after = (np.take_along_axis(z, side, axis=1) for side in (self._before, self._after))
        return np.where(self._alone, 0, before), np.where(self._alone, 0, after)

    def interpolate(self, z: np.ndarray) -> np.ndarray:
        before, after = self.sides(z)
        return before + self._share * (after - before)


def standardize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(values − level) / spread, and the two as `(nodes, 1)`: each sensor's own, or in a short record shared."""
    has_own = np.isfinite(values).sum(1, keepdims=True) >= SHORT_RECORD
    axis = 1 if values.shape[1] >= LONG_RECORD else None
    level = np.broadcast_to(mean_of(values, axis), has_own.shape)
    spread = np.sqrt(mean_of((values - level) ** 2, axis)) * (has_own | (axis is None))
    # A constant's spread is rounding error.
    varies = spread > 1e-12 * abs(level)
    spread = np.where(varies, spread, np.median(spread[varies]) if varies.any() else 1.0)
    return (values - level) / spread, level, spread


def window_mean(z: np.ndarray, far: int, near: int = 0, otherwise: np.ndarray | float = 0.0) -> np.ndarray:
    """The mean of the readings from `near` to `far` steps away on either side."""

    def total(series: np.ndarray) -> np.ndarray:
        outer, inner = (
            size * uniform_filter1d(series, abs(size), mode="constant") for size in (2 * far + 1, 2 * near - 1)
        )
        return outer - inner if near else outer

    return ratio(total(np.nan_to_num(z)), total(np.isfinite(z).astype(float)).round(), otherwise)


def cycle(z: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The mean at the same phase of the other cycles, such as the same hour of other days; 0 if there is no cycle."""
    period = dominant_period(z, times)
    if period is None:
        return np.zeros_like(z)
    cells = (np.arange(len(z))[:, None] * period + times.round().astype(int) % period).ravel()
    totals, counts = (
        np.bincount(cells, part.ravel())[cells].reshape(z.shape) - part for part in (np.nan_to_num(z), np.isfinite(z))
    )
    return window_mean(ratio(totals, counts, np.nan), period // 64)


def dominant_period(z: np.ndarray, times: np.ndarray) -> int | None:
    """The lag at which the autocorrelation peaks highest above its value at half that lag."""
    length = int(times[-1].round()) + 1
    if not LONG_RECORD <= length <= 8 * len(times):
        return None
    rows = sample(len(z), max(2**21 // length, 1))
    even = np.zeros((len(rows), length))
    even[:, times.round().astype(int)] = np.nan_to_num(z[rows])
    size = scipy.fft.next_fast_len(2 * length, real=True)
    autocorrelation = scipy.fft.irfft((abs(scipy.fft.rfft(even, size)) ** 2).sum(0), size)
    lags = np.arange(4, length // 2)
    is_peak = (autocorrelation[lags] > autocorrelation[lags - 1]) & (autocorrelation[lags] >= autocorrelation[lags + 1])
    contrast = (autocorrelation[lags] - autocorrelation[lags // 2].clip(0)) * is_peak
    return int(lags[contrast.argmax()]) if contrast.max() > _LEAST_CONTRAST * autocorrelation[0] else None
