"""What filling and denoising give beside the values."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple


class Estimate(NamedTuple):
    """The root-mean-square error to expect in some cells, in the readings' unit; NaN if it cannot be known.

    Attributes:
        cells: how many cells it is about.
        error: that of the result.
        baselines: that of simple methods which use no graph, by name.
        methods: each method's share in the result.
    """

    cells: int
    error: float
    baselines: dict[str, float]
    methods: dict[str, float]


@dataclass(frozen=True)
class Cleaned:
    """A cleaned signal and how far to trust it. Arrays are NumPy for NumPy and tensors for tensors.

    Attributes:
        values: the signal, in the shape that came in.
        estimates: an `Estimate` for each job that there was: "gaps" in sensors' records, "sensors" with no reading
            at all, and "noise".
        flagged: True at readings that depart both from their neighbours and from their own history.
        rejected: True at flagged readings that cannot be real. They inform no other cell, and
            `denoise` replaces them.
        fallback: True at sensors with no reading and no path to one. They get the mean of the others.
        stuck: True at sensors that never change while most others do. They are kept, and inform no other.
        noise: the standard deviation that `denoise` took each sensor's noise to have; None from `fill`.
        codes: True at cells that held a code for a gap, such as −999 or the 0 of an outage, and were filled.
        doubtful_zeros: whether zeros were kept as readings although the readings jump to them.
        weights: how the graph's weights were read: as "strengths", as "distances", or "ignored".
    """

    values: Any
    estimates: dict[str, Estimate]
    flagged: Any
    rejected: Any
    fallback: Any
    stuck: Any
    noise: Any = None
    codes: Any = None
    doubtful_zeros: bool = False
    weights: str = "strengths"

    @property
    def error(self) -> float:
        """The estimated root-mean-square error over all cells that were filled or denoised."""
        parts = self.estimates.values()
        return math.sqrt(sum(part.cells * part.error**2 for part in parts) / max(sum(part.cells for part in parts), 1))
