"""Banks that tile the spectrum, from the lowest band to the highest. They stretch to fit each graph's λmax."""

import math
from abc import ABC, abstractmethod
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.filters.response import Bank, Response

# Hammond's wavelets reach down to λmax over this, and a low-pass covers what lies below.
_RANGE = 20


class _Tiling(Bank, ABC):
    def __init__(self, bands: int = 6) -> None:
        if not isinstance(bands, int | np.integer) or bands < 2:
            raise InputError(f"`bands` counts the low-pass too, so it is a whole number from 2, not {bands!r}.")
        self.bands = int(bands)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(bands={self.bands})"

    def responses(self, lambda_max: float) -> list[Response]:
        return [Response(partial(self._stretched, band, lambda_max)) for band in range(self.bands)]

    def _stretched(self, band: int, lambda_max: float, lam: Tensor) -> Tensor:
        return self._band(band, lam / lambda_max)

    @abstractmethod
    def _band(self, band: int, s: Tensor) -> Tensor:
        """One band's response at s = λ / λmax."""

    def _scale(self, band: int) -> float:
        return float(np.geomspace(2 * _RANGE, 1, self.bands - 1)[band - 1])


class SplineWavelets(_Tiling):
    """A low-pass, and at geometric scales the kernel x², a cubic on [1, 2], then 4/x² (Hammond et al. 2011).

    The kernel's second derivative jumps, so the default `tol` is 10⁻³; `inverse` is accurate regardless.
    """

    tol = 1e-3

    def _band(self, band: int, s: Tensor) -> Tensor:
        if band == 0:
            peak = 1 + 2 / math.sqrt(27)
            return peak * torch.exp(-((s * _RANGE / 0.6) ** 4))
        x = s * self._scale(band)
        return torch.where(x < 1, x**2, torch.where(x < 2, 1 + (x - 1) * (x - 2) * (x - 3), 4 / x.clamp(min=2) ** 2))


class MexicanHat(_Tiling):
    """A low-pass, and at geometric scales the kernel x exp(−x): the Laplacian of a Gaussian."""

    tol = 1e-6

    def _band(self, band: int, s: Tensor) -> Tensor:
        if band == 0:
            return 1.2 * torch.exp(-1 - (s * _RANGE / 0.4) ** 4)
        x = s * self._scale(band)
        return x * torch.exp(-x)


class Meyer(_Tiling):
    """A tight frame of octave bands (Leonardi and Van De Ville 2011). The default `tol` is 10⁻⁵.

    >>> import lapwave as lw
    >>> bank = Meyer(bands=3).on(lw.graph.path(4).laplacian())
    >>> bank.synthesize(bank.analyze([1.0, 2.0, 3.0, 4.0])).round(3)
    array([1., 2., 3., 4.])
    """

    tol = 1e-5

    def _band(self, band: int, s: Tensor) -> Tensor:
        x = s * 2.0 ** (self.bands - band)
        return _meyer_turn(x / 2 - 1).cos() * (_meyer_turn(x - 1).sin() if band else 1)


def _meyer_turn(x: Tensor) -> Tensor:
    x = x.clamp(0, 1)
    return math.pi / 2 * x.square().square() * (35 + x * (x * (70 - 20 * x) - 84))


class Itersine(_Tiling):
    """A tight frame of evenly spaced windows sin(π/2 · cos² x), each overlapping half of the next.

    The default `tol` is 10⁻⁴.
    """

    tol = 1e-4

    def _band(self, band: int, s: Tensor) -> Tensor:
        x = (s * (self.bands - 1) - band).clamp(-1, 1)
        return torch.sin(math.pi / 2 * torch.cos(math.pi / 2 * x) ** 2)
