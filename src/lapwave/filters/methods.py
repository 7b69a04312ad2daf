"""The two ways to apply responses on a graph: a Chebyshev expansion, or the full Fourier basis.

Both take `(nodes, features)` to `(bands, nodes, features)` and back, and `gains` are their responses at
the `frequencies` that matter to them, `(bands, frequencies)`.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph import Laplacian
from lapwave.sparse import SparseMatrix
from lapwave.sparse.backends import is_symbolic, moved
from lapwave.sparse.pattern import inverse_permutation
from lapwave.spectral import fourier_basis, lambda_max
from lapwave.spectral.fourier import Eigenpairs
from lapwave.spectral.gains import design_device
from lapwave.spectral.polynomials import check_degree
from lapwave.spectral.series import apply_series
from lapwave.spectral.symmetry import check_laplacian

# The responses of all bands at float64 eigenvalues, `(bands, frequencies)`.
Gains = Callable[[Tensor], Tensor]

HIGHEST_DEGREE = 8192
EXACT_NODES = 5000
# A response is sampled well beyond the highest degree, so that the tail of its series can be seen.
_INTERVALS = 4 * HIGHEST_DEGREE
# A relative coefficient below this is float64's rounding.
_ROUNDING = 1e-16
# A smaller matrix stays in cache, so that reading less of it gains nothing.
_MANY_ENTRIES = 1 << 19
# A response may be a low polynomial at its present parameters, as Heat(0) is, while its gradient is not.
_LOWEST_LEARNED_DEGREE = 32


def highest_frequency(laplacian: Laplacian) -> float:
    """The end of the interval that filters are designed on. Without edges, or on `meta`, any will do."""
    check_laplacian(laplacian, takes_parts=True)
    return 1.0 if laplacian.values.is_meta else lambda_max(laplacian) or 1.0


def _reordered(signal: Tensor, order: Tensor) -> Tensor:
    if signal.shape[-1] > 2:
        return signal.index_select(-2, order)
    # `index_select` copies a row at a time, which for so few numbers costs several times as much.
    return signal.gather(-2, order[:, None].expand(signal.shape))


def _permutations(order: Tensor) -> tuple[Tensor, Tensor] | None:
    """An order and its inverse, or None if it is known to leave the nodes as they are."""
    if not is_symbolic() and not torch.compiler.is_compiling() and not order.is_meta and (order.diff() > 0).all():
        return None
    return order.long(), inverse_permutation(order).long()


def _random_walk_form(laplacian: Laplacian) -> tuple[Laplacian, Tensor] | None:
    """For the `sym` Laplacian of a large graph without weights, the `rw` one and D^½: h(sym) = D^½ h(rw) D^-½.

    All values of a row of `rw` are equal. One signal's time goes to reading the matrix, and its kernel then reads less.
    """
    is_plain = laplacian.is_constant and laplacian.values.is_cpu and not laplacian.pattern.parts
    if laplacian.kind != "sym" or not is_plain or torch.compiler.is_compiling() or is_symbolic():
        return None

    def build() -> tuple[Laplacian, Tensor] | None:
        if laplacian.pattern.num_entries < _MANY_ENTRIES or (laplacian.adjacency.values != 1).any():
            return None
        degrees = laplacian.degrees
        return Laplacian(laplacian.adjacency, degrees, "rw"), degrees.clamp(min=1).sqrt()[:, None]

    return laplacian.cached("random walk form", build)


class Expansion:
    """Chebyshev series on [0, high]. They approximate the `target`, given at the sample points."""

    def __init__(self, laplacian: Laplacian, high: float, coefficients: Tensor, target: Tensor) -> None:
        self.laplacian = laplacian
        self._high = high
        self._coefficients = coefficients
        self.bands = len(coefficients)
        self.degree = coefficients.shape[1] - 1
        self._target = target.detach()
        self.requires_grad = coefficients.requires_grad or laplacian.requires_grad

    @property
    def error(self) -> float:
        applied = _values(self._coefficients.detach(), self._target.shape[1] - 1)
        return float(((applied - self._target).abs() / _scales(self._target)).max())

    def frequencies(self) -> Tensor:
        return _sample_points(self._high, _INTERVALS, self.laplacian.device)

    def gains(self) -> Tensor:
        return _values(self._coefficients, _INTERVALS)

    def apply(self, signal: Tensor) -> Tensor:
        similar = _random_walk_form(self.laplacian) if signal.shape[-1] == 1 else None
        if similar is None:
            return self._apply_on(self.laplacian, signal)
        walk, roots = similar
        return self._apply_on(walk, signal / roots.to(signal)) * roots.to(signal)

    def _apply_on(self, matrix: SparseMatrix, signal: Tensor) -> Tensor:
        moves = None
        if not matrix.pattern.parts:
            matrix, order = matrix.localized()
            moves = self.laplacian.pattern.cached("permutations", lambda: _permutations(order))
        # Weights may lie outside the range of float32, though the result does not.
        wide = signal if 1e-30 < self._high < 1e30 else signal.to(matrix.dtype)
        out = apply_series(matrix, self._high, self._coefficients, _reordered(wide, moves[0]) if moves else wide)
        return (_reordered(out, moves[1]) if moves else out).to(signal.dtype)

    def dual(self) -> "Expansion | Exact":
        """1 / Σⱼ hⱼ² of the polynomials themselves, so that an inverse undoes their error too."""
        target = _reciprocal_energy(self.gains())
        # The tolerance is a share of the largest gain, and the inverse must be right at the smallest too.
        least, most = target.detach().aminmax()
        coefficients = _truncated_series(target, min(1e-10, 1e-6 * float(least / most)), 2 * HIGHEST_DEGREE)
        if coefficients is None:
            raise InputError(
                "The bank covers the spectrum too unevenly to be inverted by a polynomial. Use a tight frame "
                "such as `Meyer`, add a band where it is weak, or pass `exact=True`."
            )
        return Expansion(self.laplacian, self._high, coefficients, target)


class Exact:
    """U h(Λ) U⁻¹ with the full basis.

    `samples` are the responses at the eigenvalues, `(bands, 1, frequencies)`. For a gradient in the weights,
    two more rows hold them just below and above: see `_around`.
    """

    degree = None
    error = 0.0

    def __init__(self, laplacian: Laplacian, pairs: Eigenpairs, samples: Tensor) -> None:
        self.laplacian = laplacian
        self._pairs = pairs
        self._samples = samples
        self.bands = len(samples)
        self.requires_grad = samples.requires_grad or laplacian.requires_grad

    def frequencies(self) -> Tensor:
        return self._pairs.values

    def gains(self) -> Tensor:
        return self._samples[:, 0]

    def apply(self, signal: Tensor) -> Tensor:
        spectrum = self._pairs.transform(signal)
        filtered = moved(self.gains(), signal.device).to(signal)[..., None] * spectrum
        if self.laplacian.requires_grad and torch.is_grad_enabled():
            filtered = filtered + self._first_order_change().to(signal) @ spectrum
        return self._pairs.inverse(filtered if signal.dim() == 2 else filtered.sum(0))

    def _first_order_change(self) -> Tensor:
        """Zero, with the gradient of h(L) at L, in the Fourier basis (Daleckii and Krein).

        It is made of divided differences of h, which stay finite at repeated eigenvalues. The gradient of an
        eigendecomposition does not.
        """
        dense = self.laplacian.to_dense()
        change = self._pairs.transform((dense - dense.detach()) @ self._pairs.vectors)
        change.register_hook(_refuse_second_derivative)
        lam, below, above = _around(self._pairs.values)
        at, lower, upper = self._samples.detach().unbind(1)
        gaps = lam[:, None] - lam
        slopes = (upper - lower) / (above - below)
        quotients = torch.where(gaps.abs() > above - lam, (at[..., None] - at[:, None]) / gaps, slopes[..., None])
        return moved(quotients, change.device) * change

    def dual(self) -> "Expansion | Exact":
        """1 / Σⱼ hⱼ²."""
        return Exact(self.laplacian, self._pairs, _reciprocal_energy(self._samples))


def _exact(laplacian: Laplacian, responses: Gains) -> Exact:
    """The responses are read here and never again, since their parameters may change in place."""
    pairs = fourier_basis(laplacian).pairs
    places = _around(pairs.values) if laplacian.requires_grad else (pairs.values,)
    return Exact(laplacian, pairs, torch.stack([responses(lam) for lam in places], 1))


def _around(lam: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The eigenvalues, and points just below and above them for a central difference."""
    step = 1e-7 * (float(lam[-1]) or 1.0)
    return lam, (lam - step).clamp(min=0), lam + step


def _reciprocal_energy(gains: Tensor) -> Tensor:
    return gains.square().sum(0, keepdim=True).reciprocal()


def _refuse_second_derivative(_: Tensor) -> None:
    if torch.is_grad_enabled():
        raise InputError("An exact filter has only first derivatives in the edge weights. Give it a `degree`.")


def choose_method(
    laplacian: Laplacian,
    high: float,
    responses: Gains,
    tol: float,
    degree: int | None,
    exact: bool,
    damped: list[bool],
    jumps: bool,
) -> Expansion | Exact:
    """The expansion of this degree, or of the lowest that meets `tol`; else the basis, if it is cheap."""
    if exact:
        return _exact(laplacian, responses)
    if degree is not None:
        check_degree(degree)
        if degree > HIGHEST_DEGREE:
            raise InputError(f"The degree can be at most {HIGHEST_DEGREE:,}, but is {degree:,}.")
        # The series' high terms fold back onto the low ones, so there are far more samples than terms.
        intervals = min(64 << int(degree).bit_length(), _INTERVALS)
        target = responses(_sample_points(high, intervals, laplacian.device))
        series = _coefficients(target)[:, : degree + 1]
        if any(damped):
            series = series * torch.where(torch.tensor(damped)[:, None], _jackson(degree), 1).to(target)
        return Expansion(laplacian, high, series, target)
    if not 0 < tol < 1:
        raise InputError(f"`tol` is an error relative to the largest gain, between 0 and 1, but is {tol}.")
    target = responses(_sample_points(high, _INTERVALS, laplacian.device))
    coefficients = None if jumps else _truncated_series(target, tol, HIGHEST_DEGREE)
    if coefficients is not None:
        return Expansion(laplacian, high, coefficients, target)
    if laplacian.shape[0] <= EXACT_NODES and not laplacian.pattern.parts:
        return _exact(laplacian, responses)
    raise InputError(
        f"The tolerance {tol:g} cannot be met: the response is too sharp for a polynomial of degree "
        f"{HIGHEST_DEGREE:,} on [0, {high:.4g}], and a graph of over {EXACT_NODES:,} "
        "nodes is not diagonalised unasked. Pass a `degree` for an approximation, a larger `tol`, or "
        "`exact=True`; for low frequencies alone, use `fourier_basis(L, k).filter(response, x)`."
    )


def _sample_points(high: float, intervals: int, device: torch.device) -> Tensor:
    """The extrema of T, from λmax down to 0. With both ends, a response narrow around 0 cannot be missed."""
    angles = torch.linspace(math.pi / 2, 0, intervals + 1, dtype=torch.float64, device=design_device(device))
    return high * angles.sin() ** 2


def _truncated_series(target: Tensor, tol: float, highest: int) -> Tensor | None:
    """The shortest series whose dropped coefficients add up to less than the tolerance, if there is one."""
    coefficients = _coefficients(target)
    sizes = coefficients.detach().abs() / _scales(target)
    # Thousands of rounding errors would add up to a tail that is not there.
    tails = torch.where(sizes > _ROUNDING, sizes, 0).flip(1).cumsum(1).amax(0)
    degree = int((tails > tol).sum()) - 1
    # Nothing at all in the samples may be a band that fell between them.
    if degree > highest or not (target.any() or target.requires_grad):
        return None
    degree = max(degree, _LOWEST_LEARNED_DEGREE if target.requires_grad else 0)
    return coefficients[:, : degree + 1]


def _scales(target: Tensor) -> Tensor:
    """What each band's error is relative to: the largest gain of all, but past 1 only its own."""
    peaks = target.detach().abs().amax(1, keepdim=True)
    return peaks.clamp(min=min(float(peaks.max()) or 1.0, 1.0))


def _coefficients(samples: Tensor) -> Tensor:
    """Chebyshev coefficients from values at the extrema of T, by a cosine transform that autograd follows."""
    intervals = samples.shape[1] - 1
    series = torch.fft.hfft(samples)[:, : intervals + 1] / intervals
    series[:, ::intervals].mul_(0.5)
    return series


def _values(coefficients: Tensor, intervals: int) -> Tensor:
    return torch.fft.rfft(coefficients, 2 * intervals).real


def _jackson(degree: int) -> Tensor:
    """Factors that smooth a series with a positive kernel, so that it cannot ring (Weiße et al. 2006)."""
    k = torch.arange(degree + 1, dtype=torch.float64)
    angle = math.pi / (degree + 2)
    return ((degree + 2 - k) * (k * angle).cos() + (k * angle).sin() / math.tan(angle)) / (degree + 2)
