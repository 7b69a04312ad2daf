"""Propagation with no parameters: the GCN's operator, applied several times."""

from typing import Any

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.filters import Response
from lapwave.graph import Block, Graph
from lapwave.nn.features import as_dense, layer_input
from lapwave.nn.layer import Layer
from lapwave.nn.response import polynomial_response
from lapwave.sparse import Activation, activate, nodes_last
from lapwave.sparse.recurrences import apply_polynomial
from lapwave.sparse.replay import replayable
from lapwave.spectral.polynomials import check_degree, monomial


@replayable
class PageRankConv(Layer):
    """`degree` steps of H′ ← (1 − α) P H′ + α H from H′ = H, with the GCN's operator P (Gasteiger et al. 2019).

    It keeps the shape, `(..., nodes, features)`. With `alpha=0` it is SGC's P^degree H (Wu et al. 2019).

    >>> PageRankConv(degree=1, alpha=0.0)(torch.tensor([[1.0], [3.0]]), Graph.from_edges([0], [1]))
    tensor([[2.],
            [2.]])
    """

    def __init__(self, degree: int = 10, alpha: float = 0.1) -> None:
        super().__init__()
        check_degree(degree)
        if not 0 <= alpha <= 1:
            raise InputError(f"`alpha` is the chance of returning to the start, from 0 to 1, not {alpha}.")
        self.degree = degree
        self.alpha = alpha

    @property
    def hops(self) -> int:
        return int(self.degree)

    def forward(self, x: Any, graph: Graph, activation: Activation | None = None) -> Tensor:
        x = as_dense(x, torch.get_default_dtype())
        x = layer_input(x, graph, x.shape[-1])
        if isinstance(graph, Block):
            raise InputError(
                "A block holds only one hop of a graph, and this layer takes several. Pass the whole graph."
            )
        # In powers of (1 − α) P, the coefficients are α, and 1 for the last.
        steps = monomial(self.degree, 1 - self.alpha)
        coefficients = [self.alpha] * self.degree + [1.0]
        return nodes_last(activate(apply_polynomial(graph.gcn_operator(), steps, coefficients, x), activation))

    def hop_weights(self) -> Tensor:
        """The γₖ for which the layer is Σₖ γₖ Pᵏ, `(degree + 1,)`."""
        weights = (1 - self.alpha) ** torch.arange(self.degree + 1, dtype=torch.float64)
        weights[:-1] *= self.alpha
        return weights

    def response(self) -> Response:
        """The layer's gain at each eigenvalue of I − P."""
        return polynomial_response(monomial(self.degree, -1.0, 1.0), self.hop_weights())

    def extra_repr(self) -> str:
        return f"degree={self.degree}, alpha={self.alpha}"
