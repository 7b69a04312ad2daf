"""Three kinds of spectral filter in one layer on MNIST, as compared by Defferrard et al. (2016)."""

import functools
from collections.abc import Callable

from torch import Tensor, nn

from lapwave.graph import Graph
from lapwave.nn import ChebConv, Linear, SpectralConv
from lapwave.reproduce.experiment import Experiment, Row, current_device
from lapwave.reproduce.mnist import DIGITS, SIDE, SOURCE, TERMS, pixel_graph, score_on_mnist
from lapwave.sparse import Activation

FILTERS = 10
KINDS: dict[str, tuple[float, Callable[[], nn.Module]]] = {
    "Free multipliers": (95.75, lambda: SpectralConv(1, FILTERS, frequencies=SIDE**2)),
    "Spline": (97.26, lambda: SpectralConv(1, FILTERS, spline=TERMS)),
    "Chebyshev": (97.48, lambda: ChebConv(1, FILTERS, degree=TERMS - 1)),
}


class OneLayerNetwork(nn.Module):
    """Ten filters, ReLU and a softmax regression."""

    def __init__(self, conv: nn.Module, graph: Graph) -> None:
        super().__init__()
        self.convs = conv
        self.graph = graph
        self.dense = Linear(graph.num_nodes * FILTERS, DIGITS)

    def forward(self, x: Tensor) -> Tensor:
        return self.dense(self.convs(x, self.graph, Activation("relu")).flatten(1))


def _score(make_conv: Callable[[], nn.Module], seed: int) -> float:
    model = OneLayerNetwork(make_conv(), pixel_graph().to(current_device()))
    return score_on_mnist(model, learning_rate=0.03, weight_decay=0.0)


_ROWS = [Row(kind, "mnist", figure, functools.partial(_score, make)) for kind, (figure, make) in KINDS.items()]
EXPERIMENT = Experiment(SOURCE, 1, _ROWS)
