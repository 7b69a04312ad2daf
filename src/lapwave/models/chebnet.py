"""A stack of Chebyshev convolutions."""

from typing import Any

from lapwave.graph.operators import Kind
from lapwave.models.network import Network
from lapwave.nn import ChebConv
from lapwave.nn.rescaling import LambdaMax
from lapwave.sparse.replay import replayable


@replayable
class ChebNet(Network):
    """`ChebConv` layers (Defferrard et al. 2016), with the options of `Network`. It reaches `layers · degree` hops.

    >>> import torch, lapwave as lw
    >>> ChebNet(4, hidden=16, out_features=2, degree=3)(torch.ones(3, 4), lw.Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    def __init__(
        self,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 2,
        dropout: float = 0.5,
        *,
        degree: int = 2,
        bias: bool = True,
        laplacian: Kind = "sym",
        lambda_max: LambdaMax = None,
        **options: Any,
    ) -> None:
        def conv(inputs: int, outputs: int, _: bool) -> ChebConv:
            return ChebConv(inputs, outputs, degree, bias, laplacian=laplacian, lambda_max=lambda_max)

        super().__init__(conv, in_features, hidden, out_features, layers, dropout, **options)
