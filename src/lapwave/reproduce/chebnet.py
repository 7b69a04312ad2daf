"""The pooled ChebNet of Defferrard et al. (2016) on MNIST: conv 32, pool 4, conv 64, pool 4, dense 512."""

import torch
from torch import Tensor, nn

from lapwave.graph import Graph, graclus
from lapwave.nn import ChebConv, Linear, cluster_pool
from lapwave.nn.fourier import multiply_spectrum
from lapwave.reproduce.experiment import Experiment, Row, current_device
from lapwave.reproduce.mnist import DIGITS, SOURCE, TERMS, pixel_graph, score_on_mnist
from lapwave.sparse import Activation, activate, nodes_first, nodes_last
from lapwave.spectral import fourier_basis
from lapwave.spectral.polynomials import evaluate


class SmallGraphChebConv(ChebConv):
    """The same layer, trained through U Σₖ Tₖ(Λ) Wₖ Uᵀ, and evaluated by the recurrence as usual.

    On 200 nodes, two dense transforms take a fifth of the arithmetic of 25 terms of 32 by 64 features.
    """

    def forward(self, x: Tensor, graph: Graph, activation: Activation | None = None) -> Tensor:
        if not self.training:
            return super().forward(x, graph, activation)
        basis = fourier_basis(graph.laplacian("sym"))
        multipliers = torch.tensordot(evaluate(self.recurrence, basis.eigenvalues).to(x.dtype), self.weight, 1)
        return nodes_last(activate(multiply_spectrum(basis, nodes_first(x), multipliers), activation, self.bias))


class PooledNetwork(nn.Module):
    """LeNet-5 with graph convolutions. Two levels of Graclus make a pool of 4."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        first = graclus(graph, levels=2)
        second = graclus(first.graph, levels=2)
        self.stages = (graph, first), (first.graph, second)
        self.convs = nn.ModuleList([ChebConv(1, 32, TERMS - 1), SmallGraphChebConv(32, 64, TERMS - 1)])
        self.dense = nn.ModuleList([Linear(second.graph.num_nodes * 64, 512), Linear(512, DIGITS)])

    def forward(self, x: Tensor) -> Tensor:
        for conv, (graph, coarsening) in zip(self.convs, self.stages, strict=True):
            # ReLU commutes with a maximum, and has a quarter of the values to pass over after it.
            x = cluster_pool(conv(x, graph), coarsening).relu()
        hidden, output = self.dense
        return output(hidden(x.flatten(1), Activation("relu", 0.5 if self.training else 0.0)))


def _score(seed: int) -> float:
    return score_on_mnist(PooledNetwork(pixel_graph().to(current_device())), learning_rate=0.02, weight_decay=5e-4)


EXPERIMENT = Experiment(SOURCE, 1, [Row("Chebyshev, two layers with pooling", "mnist", 99.14, _score)])
