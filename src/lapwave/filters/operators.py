"""Filters and banks on one graph: what `.on(L)` returns."""

import math
from typing import Any

from torch import Tensor

from lapwave.errors import InputError
from lapwave.filters.methods import Exact, Expansion
from lapwave.graph import Laplacian
from lapwave.graph.divided import HaloPattern
from lapwave.sparse import nodes_first, nodes_last
from lapwave.sparse.backends import sum_type
from lapwave.sparse.cache import Derived
from lapwave.sparse.products import check_signal
from lapwave.sparse.signals import signal_on
from lapwave.spectral.signals import check_finite


class _OnGraph(Derived):
    def __init__(self, method: Expansion | Exact) -> None:
        super().__init__()
        self.method = method

    @property
    def is_constant(self) -> bool:
        return not self.method.requires_grad

    @property
    def laplacian(self) -> Laplacian:
        return self.method.laplacian

    @property
    def degree(self) -> int | None:
        """The number of sparse products in each use, or None if the Fourier basis is used instead."""
        return self.method.degree

    @property
    def error(self) -> float:
        """The largest error of the applied response on [0, λmax], measured as `tol` is."""
        return self.method.error

    def localize(self, node: int) -> Tensor:
        """The response to an impulse at one node: `(nodes,)`, or `(bands, nodes)` from a bank."""
        parts = self.laplacian.pattern.parts
        nodes = self.laplacian.shape[0] if parts is None else len(parts.owners)
        if not 0 <= node < nodes or node != int(node):
            raise InputError(f"There is no node {node}: the ids run from 0 to {nodes - 1}.")
        impulse = self.laplacian.values.new_zeros(nodes)
        impulse[int(node)] = 1
        return self._forward(impulse if parts is None else impulse.index_select(0, parts.nodes))

    def _forward(self, x: Tensor) -> Tensor:
        return self._run(x[None], analysis=True)

    def _run(self, stacked: Tensor, analysis: bool) -> Tensor:
        """Apply the method to a stack of signals in the user's layout, and give back such a stack."""
        if isinstance(pattern := self.laplacian.pattern, HaloPattern):
            pattern.check_own(nodes_first(stacked[0]))
        check_signal(nodes_first(stacked[0]), self.laplacian.shape[0], self.laplacian.device)
        check_finite(stacked[..., None] if stacked.dim() == 2 else stacked)
        signals = stacked.movedim(-2, 1) if stacked.dim() > 3 else stacked
        shape = signals.shape[1:]
        # A long recurrence would lose every digit in 16 bits.
        flat = signals.reshape(len(signals), shape[0], math.prod(shape[1:])).to(sum_type(stacked.dtype))
        out = self.method.apply(flat[0] if analysis else flat).to(stacked.dtype)
        if not analysis:
            return nodes_last(out.reshape(shape))
        out = out.reshape(len(out), *shape)
        return out.movedim(1, -2) if stacked.dim() > 3 else out

    def __repr__(self) -> str:
        method = "exact" if self.degree is None else f"degree={self.degree}, error={self.error:.1e}"
        return f"{type(self).__name__}(nodes={self.laplacian.shape[0]}, {method})"


class Filter(_OnGraph):
    """A response on one graph. `filter @ x` is h(L) x, in the shape, form and type of `x`."""

    __array_ufunc__ = None

    def __matmul__(self, x: Any) -> Any:
        signal, restore = signal_on(self.laplacian.device, x)
        return restore(self._forward(signal))

    def _forward(self, x: Tensor) -> Tensor:
        return self._run(x[None], analysis=False)


class FilterBank(_OnGraph):
    """Several responses hⱼ on one graph. They share one recurrence, so a use takes `degree` products in all."""

    @property
    def bands(self) -> int:
        return self.method.bands

    def analyze(self, x: Any) -> Any:
        """hⱼ(L) x for every band, on a new first axis: `(bands, *x.shape)`."""
        signal, restore = signal_on(self.laplacian.device, x)
        return restore(self._forward(signal))

    def synthesize(self, coefficients: Any) -> Any:
        """Σⱼ hⱼ(L) cⱼ, the adjoint of `analyze`. For a tight frame it is also the inverse."""
        stacked, restore = signal_on(self.laplacian.device, coefficients)
        if stacked.dim() < 2 or len(stacked) != self.bands:
            raise InputError(
                f"The bank has {self.bands} bands, so it takes one signal for each on the first axis, as "
                f"`analyze` gives them, but the coefficients are {tuple(stacked.shape)}."
            )
        return restore(self._run(stacked, analysis=False))

    def inverse(self, coefficients: Any) -> Any:
        """The signal whose analysis lies closest to the coefficients: (Σⱼ hⱼ(L)²)⁻¹ Σⱼ hⱼ(L) cⱼ."""
        return self.cached("dual", self._dual) @ self.synthesize(coefficients)

    def frame_bounds(self) -> tuple[float, float]:
        """A and B with A ‖x‖² ≤ ‖analyze(x)‖² ≤ B ‖x‖²: the range of Σⱼ hⱼ(λ)². They are equal if it is tight."""
        lowest, highest = self.method.gains().detach().square().sum(0).aminmax()
        return float(lowest), float(highest)

    def _dual(self) -> Filter:
        lowest, highest = self.frame_bounds()
        if lowest <= 1e-10 * highest:
            raise InputError(
                f"The bank has no inverse: its bands leave out part of the spectrum (frame bounds {lowest:.2g} "
                f"and {highest:.2g}). Add a band that covers the gap."
            )
        return Filter(self.method.dual())
