"""A filter whose response is learned, in a choice of polynomial bases."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from lapwave.errors import InputError, check_choice
from lapwave.filters import Response
from lapwave.graph import Graph
from lapwave.graph.checks import check_count
from lapwave.graph.operators import Kind
from lapwave.nn.features import as_dense, layer_input
from lapwave.nn.layer import Layer
from lapwave.nn.rescaling import bounded_laplacian, checked_bound
from lapwave.nn.response import polynomial_response
from lapwave.sparse import Activation, activate, nodes_last
from lapwave.sparse.backends import is_symbolic, sum_type
from lapwave.sparse.cache import Derived
from lapwave.spectral import polynomials, terms
from lapwave.spectral.gains import finite_gains
from lapwave.spectral.series import apply_series

Basis = Literal["chebyshev", "interpolation", "bernstein", "jacobi", "monomial", "hops"]


class FilterConv(Layer):
    """H′ = h(L) H for a learned polynomial h = Σₖ θₖ Bₖ. It keeps the shape, `(..., nodes, features)`.

    With s = λ / λmax, the `basis` Bₖ is one of:

    - "chebyshev": Tₖ(2s − 1), as in ChebNet;
    - "interpolation": 1 at Chebyshev node k and 0 at the others, as in ChebNetII (He et al. 2022);
    - "bernstein": binom(degree, k) sᵏ (1 − s)^(degree − k), as in BernNet (He et al. 2021);
    - "jacobi": Pₖ^(a,b)(1 − 2s) with `exponents` (a, b), as in JacobiConv (Wang and Zhang 2022);
    - "monomial": λᵏ;
    - "hops": (1 − 2s)ᵏ, the powers of the normalised adjacency matrix, as in GPR-GNN (Chien et al. 2021).

    All span the same filters and cost `degree` sparse products; they differ in how training moves through them.

    Args:
        start: the first response: a fixed filter or any function of λ, interpolated at the Chebyshev nodes.
            Where θ has too few digits for that, as for a sharp response in powers, the fit is smoother.
            A tensor of `(degree + 1,)` is θ itself.
        channels: 1 for one response, or the number of features for one each. θ is `weight`, `(degree + 1, channels)`.
        nonnegative: treat a negative θₖ as 0. In the Bernstein basis this keeps h from going below 0.
        laplacian: "sym", "rw", "combinatorial", or "gcn" for I − P with the GCN's operator P.
        lambda_max: a bound on the eigenvalues of every graph that the layer will see. The default of 2 holds
            for all Laplacians but the combinatorial one. A graph whose eigenvalues pass the bound is refused.

    >>> layer = FilterConv(degree=8, basis="bernstein", start=lambda lam: (-lam).exp())
    >>> layer.response()([0.0, 1.0]).round(4)
    array([1.    , 0.3679])
    """

    needs_undirected = True

    def __init__(
        self,
        degree: int = 10,
        basis: Basis = "chebyshev",
        start: Callable[[Tensor], Any] | Tensor = torch.ones_like,
        *,
        channels: int = 1,
        nonnegative: bool = False,
        exponents: tuple[float, float] = (1.0, 1.0),
        laplacian: Kind | Literal["gcn"] = "sym",
        lambda_max: float | None = None,
    ) -> None:
        super().__init__()
        check_choice("basis", basis, get_args(Basis))
        check_choice("laplacian", laplacian, [*get_args(Kind), "gcn"])
        check_count("channels", channels)
        if lambda_max is None and laplacian == "combinatorial":
            raise InputError("The combinatorial Laplacian needs `lambda_max`, such as `lapwave.lambda_max(L)`.")
        high = 2.0 if lambda_max is None else checked_bound(lambda_max)
        self.degree = degree
        self.basis = basis
        self.nonnegative = nonnegative
        self.laplacian = laplacian
        self.lambda_max = high
        self.recurrence = polynomials.chebyshev(degree, high)
        # Not a buffer, which `.float()` would round for good. Its copies are kept, as an upload stalls a GPU.
        # It is an array, since a fake trace takes no tensor but its inputs.
        to_chebyshev = _to_chebyshev(basis, degree, high, exponents)
        self._to_chebyshev = to_chebyshev.numpy()
        self._copies = Derived()
        self._start = start if isinstance(start, Tensor) else _weights_for(start, to_chebyshev, high, nonnegative)
        self.weight = nn.Parameter(self._first_weight(degree + 1, channels))

    @property
    def hops(self) -> int:
        return int(self.degree)

    def _first_weight(self, *shape: int) -> Tensor:
        return torch.empty(shape).copy_(self._start[:, None])

    def forward(self, x: Any, graph: Graph, activation: Activation | None = None) -> Tensor:
        x = as_dense(x, self.weight.dtype)
        channels = self.weight.shape[1]
        x = layer_input(x, graph, channels if channels > 1 else x.shape[-1])
        matrix = bounded_laplacian(graph, self.laplacian, self.lambda_max, self.degree)
        # A long recurrence would lose every digit in 16 bits.
        signal = x.to(sum_type(x.dtype))
        coefficients = self.coefficients()
        if channels == 1:
            out = apply_series(matrix, self.lambda_max, coefficients.T, signal.flatten(1)[None]).view(x.shape)
        else:
            out = torch.zeros_like(signal)
            for row, term in zip(coefficients.to(signal), terms(matrix, self.recurrence, signal), strict=True):
                out = out.addcmul(term, row)
        return nodes_last(activate(out.to(x.dtype), activation))

    def coefficients(self) -> Tensor:
        """The response's Chebyshev coefficients on 0 to λmax, `(degree + 1, channels)`."""
        weight = self.weight.clamp(min=0) if self.nonnegative else self.weight
        copies = Derived() if is_symbolic() else self._copies
        change = copies.cached((weight.device, weight.dtype), lambda: torch.as_tensor(self._to_chebyshev).to(weight))
        # A sum rather than a matrix product, which autocast would take in 16 bits.
        return (change[..., None] * weight).sum(1)

    def response(self, channel: int = 0) -> Response:
        """The present response as a fixed filter: to plot, or to apply to other signals."""
        return polynomial_response(self.recurrence, self.coefficients()[:, channel])

    def extra_repr(self) -> str:
        return f"degree={self.degree}, basis={self.basis!r}"


def _to_chebyshev(basis: Basis, degree: int, high: float, exponents: tuple[float, float]) -> Tensor:
    """The matrix whose column k holds Bₖ's Chebyshev coefficients. One stable recurrence then serves all bases."""
    from_values = polynomials.interpolation_to_chebyshev(degree)
    match basis:
        case "chebyshev":
            return torch.eye(degree + 1, dtype=torch.float64, device="cpu")
        case "interpolation":
            return from_values
        case "bernstein":
            return polynomials.bernstein_to_chebyshev(degree)
        case "jacobi":
            recurrence = polynomials.jacobi(degree, *exponents, high=0.0, low=high)
        case "monomial":
            recurrence = polynomials.monomial(degree)
        case "hops":
            recurrence = polynomials.monomial(degree, -2 / high, 1.0)
    return from_values @ polynomials.evaluate(recurrence, polynomials.chebyshev_nodes(degree + 1, high))


def _weights_for(response: Callable[[Tensor], Any], to_chebyshev: Tensor, high: float, nonnegative: bool) -> Tensor:
    """The θ that comes closest to the response at the Chebyshev nodes, once it is rounded for storage."""
    count = len(to_chebyshev)
    values = finite_gains(response, polynomials.chebyshev_nodes(count, high)).detach()
    # At a high degree, powers meet a sharp response only by cancelling huge terms, which rounding then ruins.
    # So each term's rounding error counts in the fit too.
    sizes = to_chebyshev.norm(dim=0).numpy()
    rounding = torch.finfo(torch.get_default_dtype()).eps / 2
    system = np.vstack([to_chebyshev.numpy() / sizes, rounding * np.eye(count)])
    wanted = np.pad((polynomials.interpolation_to_chebyshev(count - 1) @ values).numpy(), (0, count))
    if nonnegative:
        return torch.from_numpy(scipy.optimize.nnls(system, wanted, maxiter=30 * count)[0] / sizes)
    return torch.from_numpy(np.linalg.lstsq(system, wanted, rcond=None)[0] / sizes)
