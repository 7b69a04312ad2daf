"""The Chebyshev convolution of Defferrard, Bresson and Vandergheynst."""

from typing import Any

from torch import Tensor, nn

from lapwave.filters import Response
from lapwave.graph import Graph
from lapwave.graph.operators import Kind
from lapwave.nn.features import layer_input
from lapwave.nn.layer import Layer, glorot, zero_bias
from lapwave.nn.rescaling import LambdaMax, checked_lambda_max, rescaled_laplacian
from lapwave.nn.response import polynomial_response
from lapwave.sparse import Activation, SparseMatrix, nodes_last
from lapwave.sparse.convolution import convolve_polynomial
from lapwave.sparse.replay import replayable
from lapwave.spectral.polynomials import chebyshev


@replayable
class ChebConv(Layer):
    """H′ = Σₖ Tₖ(2L/λmax − I) H Wₖᵀ + b, for k from 0 to `degree` (Defferrard et al. 2016).

    Takes `(..., nodes, in_features)` or a sparse matrix, and gives `(..., nodes, out_features)`. It reaches
    `degree` hops. The weight is `(degree + 1, out_features, in_features)`.

    Args:
        laplacian: "sym", "rw" or "combinatorial".
        lambda_max: a bound on the eigenvalues, or "computed" for the largest one of each connected component.
            A graph whose eigenvalues pass the bound is refused.
            The default is 2, or "computed" for the combinatorial Laplacian. A computed value passes no
            gradient to the edge weights. It is found outside torch, so call the layer on a graph once before
            `torch.compile`, and give a number for `torch.export`.

    >>> import torch
    >>> ChebConv(4, 2, degree=3)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    needs_undirected = True

    def __init__(
        self,
        in_features: int,
        out_features: int,
        degree: int = 2,
        bias: bool = True,
        *,
        laplacian: Kind = "sym",
        lambda_max: LambdaMax = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.degree = degree
        self.laplacian = laplacian
        self.lambda_max = checked_lambda_max(laplacian, lambda_max)
        self.recurrence = chebyshev(degree)
        self.weight = nn.Parameter(self._first_weight(degree + 1, out_features, in_features))
        self.bias = zero_bias(out_features, bias)

    @property
    def hops(self) -> int:
        return int(self.degree)

    def _first_weight(self, *shape: int) -> Tensor:
        # As in an image convolution, the terms count in the fan: the output's variance is that of one term.
        return glorot(*shape) / shape[0] ** 0.5

    def forward(self, x: Any, graph: Graph, activation: Activation | None = None) -> Tensor:
        x = layer_input(x, graph, self.in_features)
        matrix = self._operator(graph)
        return nodes_last(convolve_polynomial(matrix, self.recurrence, x, self.weight.unbind(), self.bias, activation))

    def _operator(self, graph: Graph) -> SparseMatrix:
        return rescaled_laplacian(graph, self.laplacian, self.lambda_max, self.degree)

    def response(self, out_feature: int = 0, in_feature: int = 0) -> Response:
        """The present filter from one feature to another. With a computed λmax it is a function of 2λ/λmax."""
        high = 2.0 if self.lambda_max == "computed" else self.lambda_max
        return polynomial_response(chebyshev(self.degree, high), self.weight[:, out_feature, in_feature])

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, degree={self.degree}"
