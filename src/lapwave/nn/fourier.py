"""The spectral convolution of Bruna et al.: learned multipliers in the Fourier basis."""

from typing import Any, get_args

import numpy as np
import scipy
import torch
from torch import Tensor

from lapwave.errors import InputError, check_choice
from lapwave.graph import Graph
from lapwave.graph.checks import check_count
from lapwave.graph.operators import Kind
from lapwave.nn.features import as_dense, layer_input
from lapwave.nn.layer import Layer, glorot, zero_bias
from lapwave.nn.reach import GLOBAL
from lapwave.sparse import Activation, activate, nodes_last
from lapwave.spectral import FourierBasis, fourier_basis

_CUBIC = 3


class SpectralConv(Layer):
    """H′ = Σᵢ uᵢ uᵢᵀ H Wᵢᵀ + b: a weight matrix for each eigenvector uᵢ of the Laplacian (Bruna et al. 2014).

    Takes `(..., nodes, in_features)` or a sparse matrix, and gives `(..., nodes, out_features)`.

    Args:
        frequencies: how many eigenvectors to keep, from the lowest. The number of nodes keeps all, and so
            does None, which needs a `spline`.
        spline: make Wᵢ a cubic B-spline in λᵢ with this many coefficients, at least 4, spread evenly over the
            eigenvalues kept. Without it each Wᵢ is free: the filter is not local, and belongs to one graph
            with one numbering of its nodes wherever an eigenvalue repeats.

    The weight is `(spline or frequencies, out_features, in_features)`. The graph keeps its basis, which is
    found outside torch: call the layer on a graph once before `torch.compile`. For `torch.export` that graph
    must be a constant of the module, not an input. Edge weights cannot be learned through it.

    >>> SpectralConv(4, 2, frequencies=3)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    hops = GLOBAL
    needs_undirected = True

    def __init__(
        self,
        in_features: int,
        out_features: int,
        frequencies: int | None = None,
        bias: bool = True,
        *,
        spline: int | None = None,
        laplacian: Kind = "sym",
    ) -> None:
        super().__init__()
        count = frequencies if spline is None else spline
        if count is None or (frequencies is not None and frequencies < 1):
            raise InputError(
                "Give `frequencies`, from 1 to the number of nodes, for a free multiplier at each; or give "
                "`spline`, the number of coefficients of a smooth response."
            )
        if spline is not None and spline <= _CUBIC:
            raise InputError(f"A cubic spline has at least {_CUBIC + 1} coefficients, not {spline}.")
        check_count("frequencies" if spline is None else "spline", count)
        check_choice("laplacian", laplacian, get_args(Kind))
        self.in_features, self.out_features = in_features, out_features
        self.frequencies = frequencies
        self.spline = spline
        self.laplacian = laplacian
        self.weight = glorot(count, out_features, in_features)
        self.bias = zero_bias(out_features, bias)

    def forward(self, x: Any, graph: Graph, activation: Activation | None = None) -> Tensor:
        x = layer_input(as_dense(x, self.weight.dtype), graph, self.in_features)
        multipliers = self.multipliers(graph)
        basis = fourier_basis(graph.laplacian(self.laplacian), self.frequencies)
        return nodes_last(activate(multiply_spectrum(basis, x, multipliers), activation, self.bias))

    def multipliers(self, graph: Graph) -> Tensor:
        """Wᵢ for each eigenvalue kept, `(frequencies, out_features, in_features)`."""
        if graph.requires_grad and torch.is_grad_enabled():
            raise InputError(
                "SpectralConv cannot learn edge weights, because eigenvectors have no gradient where "
                "eigenvalues meet. Detach the weights, or use ChebConv or FilterConv."
            )
        if (self.frequencies or 0) > graph.num_nodes:
            raise InputError(
                f"The layer has {self.frequencies} frequencies, but a graph of {graph.num_nodes} nodes has "
                f"only {graph.num_nodes}."
            )
        count = self.spline
        if count is None:
            return self.weight
        laplacian = graph.laplacian(self.laplacian)
        splines = laplacian.cached(
            ("splines", self.frequencies, count),
            lambda: _splines(fourier_basis(laplacian, self.frequencies).pairs.values, count),
        )
        return torch.tensordot(splines.to(self.weight.dtype).to(self.weight.device), self.weight, 1)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, frequencies={self.frequencies}, spline={self.spline}"


def multiply_spectrum(basis: FourierBasis, x: Tensor, multipliers: Tensor) -> Tensor:
    """Σᵢ uᵢ uᵢᵀ x Wᵢᵀ, for `x` with the nodes first and multipliers of `(frequencies, out, in)`."""
    spectrum = basis.pairs.transform(x.flatten(1)).unflatten(1, (-1, x.shape[-1]))
    filtered = basis.pairs.inverse((spectrum @ multipliers.to(x.dtype).mT).flatten(1))
    return filtered.reshape(*x.shape[:-1], multipliers.shape[1])


def _splines(eigenvalues: Tensor, count: int) -> Tensor:
    """`count` clamped cubic B-splines with even knots from 0 to the last eigenvalue, at each eigenvalue."""
    values = eigenvalues.numpy(force=True)
    knots = np.pad(np.linspace(0, values[-1] or 1, count - _CUBIC + 1), _CUBIC, "edge")
    return eigenvalues.new_tensor(scipy.interpolate.BSpline.design_matrix(values, knots, _CUBIC).toarray())
