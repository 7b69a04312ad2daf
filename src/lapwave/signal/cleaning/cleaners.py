"""`fill` and `denoise`: readings from a network of sensors in, the same readings cleaned out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.signal.cleaning.codes import find_outages, find_sentinels
from lapwave.signal.cleaning.gaps import fill_gaps
from lapwave.signal.cleaning.geometry import Geometry, Locations
from lapwave.signal.cleaning.history import LONG_RECORD, Timeline
from lapwave.signal.cleaning.limits import check_size
from lapwave.signal.cleaning.outliers import find_outliers
from lapwave.signal.cleaning.results import Cleaned
from lapwave.signal.cleaning.shrinking import shrink
from lapwave.signal.cleaning.unseen import fill_unseen
from lapwave.signal.cleaning.weights import STRENGTHS, choose_weights
from lapwave.sparse import as_signal
from lapwave.sparse.signals import as_tensor

_LARGEST = 1e60  # Fourth powers, and sums of them, must stay finite.


def fill(graph: Graph | Locations, x: Any, mask: Any = None, *, times: Any = None, as_given: bool = False) -> Any:
    """`x` with its gaps filled and its readings untouched.

    Interpolation in time, regression on the sensors that have moved with each one, kriging and smoothing on the
    graph are tried on readings that are hidden in the pattern of the real gaps, and blended by their errors there.

    Args:
        graph: a `Graph` in which similar sensors are joined, or their `Locations`.
        x: `(nodes,)` or `(nodes, times)`, with NaN or infinity for a gap. No gradient flows through the result.
        mask: True or 1 where `x` was measured, in the shape of `x` or `(nodes,)`.
        times: a rising number for each column of `x`, if they are not evenly spaced.
        as_given: take every number for a reading and every weight for a strength. By default, codes such as −999
            and the zeros of an outage are gaps, and weights are distances if that lowers the held-out error.

    >>> fill(Graph.from_edges([0, 1, 2], [1, 2, 3]), [1.0, np.nan, np.nan, 4.0]).round(6)
    array([1., 2., 3., 4.])
    """
    return fill_with_details(graph, x, mask, times=times, as_given=as_given).values


def denoise(
    graph: Graph | Locations,
    x: Any,
    mask: Any = None,
    *,
    times: Any = None,
    noise: Any = None,
    replace_flagged: bool = False,
    as_given: bool = False,
) -> Any:
    """`x` without its white noise, and with its outliers and gaps filled. Arguments are as for `fill`.

    Each reading y becomes y − (σ²/v)(y − μ), where μ is predicted from its neighbours in space and time, v is the
    variance of y − μ, and σ is the noise's standard deviation (Laine et al. 2019). σ is estimated on the low side,
    unless `noise` gives it, as one number or one for each node. Only outliers that cannot be
    real are replaced, or with `replace_flagged` all of them; see `Cleaned`.

    >>> ring, wave = Graph.from_edges(range(400), [*range(1, 400), 0]), np.sin(np.arange(400) * np.pi / 100)
    >>> noisy = wave + np.random.default_rng(0).normal(0, 0.2, 400)
    >>> bool((denoise(ring, noisy) - wave).std() < 0.1)
    True
    """
    return denoise_with_details(
        graph, x, mask, times=times, noise=noise, replace_flagged=replace_flagged, as_given=as_given
    ).values


def fill_with_details(
    graph: Graph | Locations, x: Any, mask: Any = None, *, times: Any = None, as_given: bool = False
) -> Cleaned:
    """As `fill`, with the estimated error, the baselines' errors and the flags; see `Cleaned`."""
    return _clean(Geometry.of(graph), x, mask, times, as_given, denoising=False)


def denoise_with_details(
    graph: Graph | Locations,
    x: Any,
    mask: Any = None,
    *,
    times: Any = None,
    noise: Any = None,
    replace_flagged: bool = False,
    as_given: bool = False,
) -> Cleaned:
    """As `denoise`, with the estimated noise and error, the baselines' errors and the flags; see `Cleaned`."""
    return _clean(
        Geometry.of(graph), x, mask, times, as_given, denoising=True, noise=noise, replace_flagged=replace_flagged
    )


def _clean(
    geometry: Geometry,
    x: Any,
    mask: Any,
    times: Any,
    as_given: bool,
    denoising: bool,
    noise: Any = None,
    replace_flagged: bool = False,
) -> Cleaned:
    readings, restore = checked_readings(x, mask, len(geometry))
    steps = _steps(times, readings.shape[1])
    noise = _checked_noise(noise, len(geometry))
    codes = np.zeros(readings.shape, bool)
    doubtful_zeros = False
    weights = STRENGTHS
    if as_given:
        check_largest(readings)
    else:
        codes, doubtful_zeros = remove_codes(geometry, readings, steps)
        geometry, weights = choose_weights(geometry, readings)
    stuck = _stuck(readings)
    trusted = np.where(stuck[:, None], np.nan, readings)
    flagged, rejected = find_outliers(geometry, trusted, steps)
    rejected = flagged if replace_flagged else rejected
    trusted[rejected] = np.nan
    measured = np.isfinite(trusted)
    seen = measured.sum(1) > 0

    values = trusted.copy()
    estimates = {}
    gaps = ~measured & seen[:, None]
    unseen = np.flatnonzero(~seen & ~stuck)
    if (gaps & (denoising | ~rejected)).any():
        values[gaps], estimates["gaps"] = fill_gaps(geometry, trusted, steps, gaps)
    else:  # They only serve to fill other sensors.
        values[rejected] = Timeline(measured, steps).interpolate(trusted)[rejected]
    if len(unseen):
        values[unseen], estimates["sensors"] = fill_unseen(geometry, values, measured, unseen)
    if denoising:
        shrunk, noise, estimates["noise"] = shrink(geometry, trusted, steps, noise)
        values = np.where(measured, shrunk, values)
    values = values.clip(*_bounds(trusted[measured]))
    values[stuck] = np.fmax.reduce(readings[stuck], axis=1, keepdims=True)
    if not denoising:
        values = np.where(np.isfinite(readings), readings, values)
    fallback = geometry.cut_off(np.flatnonzero(seen)) & ~stuck
    return Cleaned(
        values=restore(values),
        estimates=estimates,
        flagged=restore(flagged),
        rejected=restore(rejected),
        fallback=restore(fallback),
        stuck=restore(stuck),
        noise=restore(noise[:, 0]) if denoising else None,
        codes=restore(codes),
        doubtful_zeros=doubtful_zeros,
        weights=weights,
    )


def check_largest(readings: np.ndarray) -> None:
    if (largest := np.nanmax(abs(readings))) > _LARGEST:
        raise InputError(f"A reading has the size {largest:.3g}, and the limit is {_LARGEST:g}. Make it a gap.")


def remove_codes(geometry: Geometry, readings: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, bool]:
    """Make gaps of the codes for gaps, in place. Gives where they were, and whether doubtful zeros were kept."""
    codes = find_sentinels(readings)
    readings[codes] = np.nan
    check_largest(readings)
    outages, doubtful_zeros = find_outages(geometry, readings, steps)
    readings[outages] = np.nan
    return codes | outages, doubtful_zeros


def checked_readings(x: Any, mask: Any, nodes: int) -> tuple[np.ndarray, Callable[[np.ndarray], Any]]:
    """float64 `(nodes, times)` with NaN for each gap, and the function that gives arrays the form that `x` had."""
    signal, restore = as_signal(x)
    if signal.dim() > 2 or len(signal) != nodes:
        advice = " Transpose a table that has a column for each sensor." if signal.shape[1:] == (nodes,) else ""
        raise InputError(f"The signal must be ({nodes},) or ({nodes}, times), but is {tuple(signal.shape)}.{advice}")
    check_size("The signal", signal.numel())
    readings = signal.detach().cpu().double().numpy().reshape(nodes, -1 if signal.numel() else 0)
    measured = np.isfinite(readings)
    if np.ma.isMaskedArray(x):
        measured &= ~np.ma.getmaskarray(x).reshape(readings.shape)
    if mask is not None:
        marks = _array(mask)
        if marks.shape not in (signal.shape, (nodes,)) or not np.isin(marks, (0, 1)).all():
            raise InputError(
                f"The mask must hold 1 or True for each measured cell and 0 or False for the others, in the shape "
                f"{tuple(signal.shape)} or ({nodes},). It has the shape {marks.shape} and values such as "
                f"{np.unique(marks)[-3:].tolist()}."
            )
        measured &= marks.reshape(nodes, -1) == 1
    if not measured.any():
        raise InputError("The signal has no readings at all, so there is nothing to learn from.")

    def like_x(array: np.ndarray) -> Any:
        result = torch.from_numpy(np.array(array.reshape(signal.shape) if array.ndim == 2 else array, order="C"))
        return restore(result.to(signal.device, signal.dtype if result.is_floating_point() else None))

    return np.where(measured, np.ascontiguousarray(readings), np.nan), like_x


def _array(values: Any) -> np.ndarray:
    return as_tensor(values).cpu().double().numpy(force=True)


def _steps(times: Any, length: int) -> np.ndarray:
    """The times from 0, in units of the usual step."""
    if times is None:
        return np.arange(length, dtype=float)
    if not isinstance(times, torch.Tensor) and (moments := np.asarray(times)).dtype.kind in "mM":
        times = (moments - moments[:1]).astype(float)
    steps = _array(times)
    if steps.shape != (length,) or not np.isfinite(steps).all() or (np.diff(steps) <= 0).any():
        raise InputError(f"`times` must hold a number for each of the {length} columns, each above the one before.")
    return (steps - steps[0]) / (np.median(np.diff(steps)) if length > 1 else 1)


def _checked_noise(noise: Any, nodes: int) -> np.ndarray | None:
    if noise is None:
        return None
    levels = _array(noise)
    if levels.shape not in ((), (1,), (nodes,)) or not (np.isfinite(levels) & (levels >= 0)).all():
        raise InputError(f"The noise is a standard deviation of at least 0: one number, or {nodes}, one for each node.")
    return np.broadcast_to(levels.reshape(-1, 1), (nodes, 1))


def _stuck(readings: np.ndarray) -> np.ndarray:
    counts = np.isfinite(readings).sum(1)
    still = (np.fmax.reduce(readings, axis=1) == np.fmin.reduce(readings, axis=1)) & (counts >= LONG_RECORD)
    return still & (4 * still.sum() <= np.count_nonzero(counts))


def _bounds(readings: np.ndarray) -> tuple[float, float]:
    """Where readings pile up at an end of their range, as rain does at 0, no estimate should pass it."""
    # One reading in a hundred, and too many for a tie by chance.
    pile = max(len(readings) / 100, 10)
    lowest = readings.min()
    highest = readings.max()
    return (
        lowest if np.count_nonzero(readings == lowest) >= pile else -np.inf,
        highest if np.count_nonzero(readings == highest) >= pile else np.inf,
    )
