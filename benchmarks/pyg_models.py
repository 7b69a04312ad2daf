"""Networks as a PyG user writes them: default options, torch's own ReLU and dropout, and layers of their own."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.utils import degree

HEADS = 4
EDGE_FEATURES = 8
RELATIONS = 4


class DifferenceConv(pyg.MessagePassing):
    """The mean of gated differences."""

    def __init__(self, width: int, out: int) -> None:
        super().__init__("mean")
        self.value, self.gate, self.own = nn.Linear(width, out), nn.Linear(2 * width, out), nn.Linear(width, out)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.own(x) + self.propagate(edge_index, x=x)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return torch.tanh(self.value(x_j - x_i)) * torch.sigmoid(self.gate(torch.cat([x_i, x_j], -1)))


class BondConv(pyg.MessagePassing):
    """A GCN whose messages take in their edge's features."""

    def __init__(self, width: int, out: int) -> None:
        super().__init__("add")
        self.node, self.edge = nn.Linear(width, out), nn.Linear(EDGE_FEATURES, out)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        x, (row, column) = self.node(x), edge_index
        scale = (degree(row, x.size(0), x.dtype) + 1).pow(-0.5)
        return x + self.propagate(edge_index, x=x, edge_attr=edge_attr, norm=scale[row] * scale[column])

    def message(self, x_j: Tensor, edge_attr: Tensor, norm: Tensor) -> Tensor:
        return norm.view(-1, 1) * functional.relu(x_j + self.edge(edge_attr))


def _perceptron(width: int, out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, out), nn.ReLU(), nn.Linear(out, out))


# From the widths and the heads, and whether the graph comes normalised and with its loops.
LAYERS: dict[str, Callable[[int, int, int, bool], nn.Module]] = {
    "gcn": lambda a, b, _, ready: pyg.GCNConv(a, b, normalize=not ready),
    "sage": lambda a, b, *_: pyg.SAGEConv(a, b),
    "gat": lambda a, b, heads, ready: pyg.GATConv(a, b // heads, heads, add_self_loops=not ready),
    "gatv2": lambda a, b, heads, ready: pyg.GATv2Conv(a, b // heads, heads, add_self_loops=not ready),
    "tag": lambda a, b, _, ready: pyg.TAGConv(a, b, normalize=not ready),
    "transformer": lambda a, b, heads, _: pyg.TransformerConv(a, b // heads, heads),
    "gin": lambda a, b, *_: pyg.GINConv(_perceptron(a, b)),
    "gine": lambda a, b, *_: pyg.GINEConv(_perceptron(a, b), edge_dim=EDGE_FEATURES),
    "gated": lambda a, b, *_: pyg.ResGatedGraphConv(a, b),
    "rgcn": lambda a, b, *_: pyg.RGCNConv(a, b, RELATIONS),
    "difference": lambda a, b, *_: DifferenceConv(a, b),
    "bond": lambda a, b, *_: BondConv(a, b),
    "edge-mlp": lambda a, b, *_: pyg.EdgeConv(_perceptron(2 * a, b)),
}


class NodeNetwork(nn.Module):
    def __init__(self, task: str, widths: list[int], ready: bool) -> None:
        super().__init__()
        heads = [HEADS] * (len(widths) - 2) + [1]
        self.convs = nn.ModuleList(
            LAYERS[task](*pair, n, ready) for pair, n in zip(pairwise(widths), heads, strict=True)
        )

    def forward(self, x: Tensor, *graph: Any) -> Tensor:
        for conv in self.convs[:-1]:
            x = functional.dropout(conv(x, *graph).relu(), 0.5, self.training)
        return self.convs[-1](x, *graph)


class GraphNetwork(nn.Module):
    """It has no dropout, which would flatter us."""

    def __init__(self, task: str, features: int, width: int, classes: int, layers: int = 4) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(features, width), nn.Linear(width, classes)
        self.convs = nn.ModuleList(LAYERS[task](width, width, HEADS, False) for _ in range(layers))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(layers))

    def forward(self, x: Tensor, batch: Tensor, *graph: Any) -> Tensor:
        x = self.embed(x)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x, *graph)).relu()
        return self.head(pyg.global_add_pool(x, batch))
