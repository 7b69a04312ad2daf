"""Tell a signal's own white part from noise. Counts, switches and gusts are as unpredictable as noise is.

Added noise blurs every value, and is as strong at one level of the signal as at another. Each test here gives the
largest share of an estimated noise variance that can be of that kind.
"""

import numpy as np
import scipy.fft

from lapwave.signal.cleaning.arrays import mean_of, ratio, sample
from lapwave.signal.cleaning.history import LONG_RECORD

# Shrinking for a variance s² changes the squared error by s²(s² − 2σ²)/v, so it harms only beyond twice the true σ².
# So nothing is removed where at most half can be noise, and all once that share is clearly above a half.
_HALF = 0.5
_CLEARLY_MOST = 0.7
# Variance over mean is 1 for Poisson counts, and 1 − p for binomial ones. Whole numbers need less.
_LEAST_DISPERSION = 0.1
_COUNT_DISPERSION = 0.3
# By chance, n|φ|² exceeds 3² at one frequency in e⁹, where φ is the characteristic function of n readings.
_CHANCE = 3
# The same for any of some hundred frequencies.
_CHANCE_ANYWHERE = 3.7
# The share of the readings that counts as one end of their range.
_END = 0.15
# A quantity whose zero is further off than this many standard deviations, as in kelvin, has no natural zero.
_FURTHEST_ZERO = 5
# A mean below this many standard deviations: that of a signal which is 0 for two thirds of the time.
_INTERMITTENT = 0.7
# The median of χ² with one degree of freedom.
_MEDIAN_SQUARE = 0.455
# Bins to a standard deviation of the noise, and in all.
_BINS_PER_SIGMA = 16
_BINS = 1 << 13
# In radians per standard deviation. Higher frequencies would find the rounding of the last digit.
_HIGHEST_FREQUENCY = 8
# A sample of the sensors that bounds the work.
_MOST_SENSORS = 64


def noise_share(values: np.ndarray, prediction: np.ndarray, noise: np.ndarray) -> float:
    """The share of `noise`², `(nodes, 1)`, that may be removed from `values`; 1 if nothing speaks against it.

    `prediction` is each cell's from the other cells.
    """
    if values.shape[1] < LONG_RECORD:
        values = values.reshape(1, -1)
        prediction = prediction.reshape(1, -1)
        noise = np.median(noise, keepdims=True)
    rows = np.flatnonzero((noise[:, 0] > 0) & np.isfinite(values).any(1))
    if not len(rows):
        return 0.0
    rows = rows[sample(len(rows), max(_MOST_SENSORS, 2**18 // values.shape[1]))]
    blurring = np.median([_blurring_share(values[row] / noise[row]) for row in rows[sample(len(rows), _MOST_SENSORS)]])
    # Short records show more together, if their noise is alike enough for them to share a unit.
    typical = np.sort(noise[rows, 0])[len(rows) // 2]
    alike = rows[abs(np.log2(noise[rows, 0] / typical)) < 1]
    together = _blurring_share(values[alike] / typical)
    share = min(blurring, together, _level_share(values[rows], prediction[rows], noise[rows]))
    return float(min(np.interp(share, (_HALF, _CLEARLY_MOST), (0, 1)), blurring, together))


def _level_share(values: np.ndarray, prediction: np.ndarray, noise: np.ndarray) -> float:
    """The share of the variance that does not depend on the signal's level."""
    known = np.isfinite(values)
    level = mean_of(values, 1)
    centred = np.where(known, prediction, np.nan)
    centred -= mean_of(centred, 1)
    deviation = np.sqrt(mean_of(centred**2, 1))
    squares = (values - prediction) ** 2
    variance = mean_of(squares, 1)
    if 0 < np.median(level) < _INTERMITTENT * np.median(deviation):
        # The signal rests at 0 for much of the time, and its noise can be seen there.
        is_calm = known & (centred <= np.nanquantile(centred, _END))
        return float(np.median((squares / noise**2)[is_calm]) / _MEDIAN_SQUARE)

    dispersion = np.median(ratio(variance, level, np.inf)) if np.median(level) > 0 else 0
    may_be_counts = dispersion >= _COUNT_DISPERSION
    excess = ratio(squares, variance, 1)[known] - 1
    if may_be_counts and _is_calm_at_both_ends(ratio(centred, deviation)[known], excess):
        return 0.0
    to_zero = level if may_be_counts else np.minimum(level, _FURTHEST_ZERO * deviation)
    share = 1 - _slope(ratio(centred, np.maximum(to_zero, deviation))[known], excess, may_be_counts)
    if dispersion >= _LEAST_DISPERSION:
        share = min(share, _comb_variance(values[known]) / np.median(noise) ** 2)
    return float(share)


def _slope(levels: np.ndarray, excess: np.ndarray, may_be_counts: bool) -> float:
    """Of relative variance on relative level: the Poisson part in the Poisson–Gaussian model (Foi et al. 2008).

    What may be counts must show that it is not, by two standard errors. For other signals the burden is reversed.
    """
    energy = levels @ levels
    if not energy:
        return float(may_be_counts)
    slope = levels @ excess / energy
    standard_error = np.linalg.norm(levels * (excess - slope * levels)) / energy
    return float(slope + (2 if may_be_counts else -2) * standard_error)


def _is_calm_at_both_ends(levels: np.ndarray, excess: np.ndarray) -> bool:
    """Whether the variance falls toward low and high levels alike, as that of a count out of n does."""
    low, high = np.quantile(levels, (_END, 1 - _END))
    ends = excess[levels <= low], excess[levels >= high]
    both = np.concatenate(ends)
    return bool(max(end.mean() for end in ends) < 0 and both.mean() < -2 * both.std() / np.sqrt(len(both)))


def _comb_variance(readings: np.ndarray) -> float:
    """Counts show through a little noise as a comb of whole numbers, whose blur is all the noise there is."""
    modulus = abs(np.exp(2j * np.pi * readings).mean()) - _CHANCE / np.sqrt(len(readings))
    return float(-2 * np.log(modulus) / (2 * np.pi) ** 2) if modulus > 0 else np.inf


def _blurring_share(readings: np.ndarray) -> float:
    """The largest variance of Gaussian noise under which the histogram of `readings` could be as sharp as it is.

    Noise multiplies the characteristic function by exp(−σ²t²/2), so σ² ≤ −2 log|φ(t)| / t² at every t (Matias 2002).
    """
    readings = readings[np.isfinite(readings)]
    bins = ((readings - readings[0]) * _BINS_PER_SIGMA).round() % _BINS
    frequencies = 2 * np.pi * scipy.fft.rfftfreq(_BINS, 1 / _BINS_PER_SIGMA)
    moduli = abs(scipy.fft.rfft(np.bincount(bins.astype(int), minlength=_BINS))) / len(readings)
    error = len(readings) ** -0.5
    significant = (moduli > _CHANCE_ANYWHERE * error) & (frequencies > 0) & (frequencies <= _HIGHEST_FREQUENCY)
    moduli -= 2 * error
    return float((-2 * np.log(moduli[significant]) / frequencies[significant] ** 2).min(initial=1))
