"""Find each sensor's leaders: those nearby whose readings say most about its next change."""

import numpy as np
import scipy.sparse as sp

from lapwave.signal.cleaning.arrays import blocks, ratio, sample
from lapwave.signal.cleaning.geometry import Geometry
from lapwave.signal.cleaning.history import standardize

_LEADERS = 3
_MOST_TIMES = 4000
# Beyond a few steps, what reaches a sensor has come too far to be traced.
_LONGEST_LEAD = 4


def find_leaders(values: np.ndarray, geometry: Geometry, horizon: int) -> np.ndarray:
    """`(sensors, 3)`, by forward selection among the sensors within two hops. One that has too few is its own."""
    z = np.nan_to_num(standardize(values)[0]).astype(np.float32)
    lead = min((horizon + 1) // 2, _LONGEST_LEAD)
    origins = 1 + sample(max(z.shape[1] - lead - 1, 0), _MOST_TIMES)
    now, before, later = (z[:, origins + shift] for shift in (0, -1, lead))
    nearby = _within_two_hops(geometry)
    leaders = np.empty((len(z), _LEADERS), np.int64)
    for block in blocks(len(z), nearby.shape[1] * len(origins)):
        rows = np.arange(len(nearby[block]))
        offers = now[nearby[block]]
        regressors = [now[block], before[block], np.broadcast_to(now.mean(0), now[block].shape)]
        # The last row is what is left to explain.
        left = np.concatenate([np.stack(regressors, 1), offers, later[block, None]], 1)
        for place in range(len(regressors)):
            left = _without(left, left[:, place])
        left = left[:, len(regressors) :]
        for place in range(_LEADERS):
            squares = np.einsum("sot,sot->so", left[:, :-1], left[:, :-1])
            # A sensor that adds only rounding error explains nothing.
            gains = ratio((left[:, :-1] @ left[:, -1, :, None])[..., 0] ** 2, squares * (squares > 1e-3))
            best = gains.argmax(1)
            leaders[block, place] = nearby[block][rows, best]
            left = _without(left, left[rows, best])
    return leaders


def _within_two_hops(geometry: Geometry) -> np.ndarray:
    """A row for each sensor, which starts with the sensor and is padded with it."""
    reached = sp.csr_array(geometry.averaging + geometry.averaging @ geometry.averaging)
    counts = np.diff(reached.indptr)
    table = np.repeat(np.arange(len(geometry))[:, None], 1 + counts.max(), 1)
    rows = np.arange(len(geometry)).repeat(counts)
    table[rows, 1 + np.arange(reached.nnz) - reached.indptr[rows]] = reached.indices
    return table


def _without(series: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """`(sensors, series, times)`, each less its projection on its sensor's `direction`."""
    squares = (direction**2).sum(1, keepdims=True)
    unit = ratio(direction, np.sqrt(squares) * (squares > 1e-3))
    return series - (series @ unit[..., None]) * unit[:, None]
