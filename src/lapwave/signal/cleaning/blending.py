"""Weigh methods by their errors on held-out readings, and estimate the error in the real gaps."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from lapwave.signal.cleaning.results import Estimate

# A stratum with fewer held-out cells borrows those of the most similar strata.
_ENOUGH_CELLS = 50


class Cells(NamedTuple):
    """Held-out or missing cells. Those of one stratum, such as those next to a reading, get the same blend."""

    strata: np.ndarray
    spreads: np.ndarray  # of each cell's sensor, to which its errors are taken to be proportional


def blend(
    errors: Mapping[str, np.ndarray], held: Cells, gaps: Cells, baselines: Sequence[str], only: str | None = None
) -> tuple[dict[str, np.ndarray], Estimate]:
    """The weight of each useful method for each stratum, at least 0 and 1 in all, and what to expect of them.

    `errors` are each method's at the `held` cells. `only` names a method to use without a choice.
    """
    names = list(errors)
    table = np.column_stack(list(errors.values()))
    counts = np.bincount(gaps.strata)
    weights = np.zeros((len(counts), len(names)))
    squares = np.zeros(len(names) + 1)
    for stratum in np.flatnonzero(counts):
        distances = abs(held.strata - stratum)
        alike = distances <= np.sort(distances)[:_ENOUGH_CELLS].max(initial=0)
        found = table[alike]
        spreads = held.spreads[alike]
        if only:
            weights[stratum, names.index(only)] = 1
        else:
            # Sensors with large units must not decide for all.
            weights[stratum] = _stacking_weights(found / np.maximum(spreads, np.median(spreads))[:, None])
        exposure = (gaps.spreads[gaps.strata == stratum] ** 2).sum() / (spreads**2).sum() if len(found) else np.nan
        squares += (np.column_stack([found, found @ weights[stratum]]) ** 2).sum(0) * exposure
    *singles, blended = np.sqrt(squares / counts.sum()).tolist()
    shares = dict(zip(names, (counts @ weights / counts.sum()).tolist(), strict=True))
    used = sorted(filter(shares.get, names), key=shares.__getitem__, reverse=True)
    estimate = Estimate(
        int(counts.sum()),
        blended,
        {name: singles[names.index(name)] for name in baselines},
        {name: shares[name] for name in used},
    )
    return {name: weights[:, names.index(name)] for name in used}, estimate


def _stacking_weights(errors: np.ndarray) -> np.ndarray:
    """Minimise ‖errors · w‖. The cost is homogeneous, so a penalty on the sum and then rescaling is exact."""
    factor = np.asarray(np.linalg.qr(errors, mode="r")) / (np.linalg.norm(errors, axis=0).min() or 1)
    system = np.vstack([factor, np.ones(errors.shape[1])])
    weights, _ = nnls(system, np.eye(len(system))[-1], maxiter=100 * errors.shape[1])
    # A method with next to no say is not worth running.
    weights[weights < 0.01 * weights.sum()] = 0
    return weights / weights.sum()
