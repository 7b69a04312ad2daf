"""PyG's side: its own layers, with normalisation and self-loops computed once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import APPNP, ChebConv, GATConv, GATv2Conv, GCN2Conv, GCNConv, GINConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, to_torch_csr_tensor

from benchmarks.cells import Cell, Job
from benchmarks.suites.networks.modes import DEGREE, PROPAGATIONS, Library, job


class PyG(Library):
    def __init__(
        self, cell: Cell, num_nodes: int, csr: bool = False, int32: bool = False, compiled: bool = False
    ) -> None:
        super().__init__(cell, num_nodes)
        self.csr, self.int32, self.compiled = csr, int32, compiled

    def prepare(self, edges: np.ndarray) -> tuple[Tensor, ...]:
        # The edges are sorted by receiver, which scatters faster.
        index, weight = torch.from_numpy(edges).to(self.device).flip(0), None
        if self.uses_gcn_operator:
            index, weight = gcn_norm(index, num_nodes=self.num_nodes, dtype=self.dtype)
        elif self.task in ("gat", "gatv2"):
            index, _ = add_self_loops(index, num_nodes=self.num_nodes)
        if not self.csr:
            return (index,) if weight is None else (index, weight)
        matrix = to_torch_csr_tensor(index.flip(0), weight, self.num_nodes).to(self.dtype)
        if self.int32:
            starts, columns = matrix.crow_indices().int(), matrix.col_indices().int()
            matrix = torch.sparse_csr_tensor(starts, columns, matrix.values(), matrix.shape)
        return (matrix,)

    def layer(self, in_features: int, out_features: int, heads: int, depth: int = 1) -> nn.Module:
        match self.task:
            case "gcn":
                return GCNConv(in_features, out_features, normalize=False)
            case "gat":
                return GATConv(in_features, out_features // heads, heads, add_self_loops=False)
            case "chebnet":
                return ChebConv(in_features, out_features, K=DEGREE + 1)
            case "gatv2":
                return GATv2Conv(in_features, out_features // heads, heads, add_self_loops=False, bias=False)
            case "gin":
                return GINConv(self.perceptron(in_features, out_features))
            case "gcnii":
                return GCN2Conv(in_features, 0.1, 0.5, depth, normalize=False)
            case task if task in PROPAGATIONS:
                return APPNP(*PROPAGATIONS[task], normalize=False)
        aggregator = "mean" if self.task == "sage" else "max"
        return SAGEConv(in_features, out_features, aggregator, project=self.task == "sage-pool")

    def parameters(self, layer: Any) -> list[Tensor]:
        match self.task:
            case "gcn":
                return [layer.lin.weight, layer.bias]
            case "gat":
                return [layer.lin.weight, layer.att_src[0], layer.att_dst[0], layer.bias]
            case "chebnet":
                return [*(term.weight for term in layer.lins), layer.bias]
            case "gatv2":
                return [layer.lin_l.weight, layer.lin_r.weight, layer.att[0]]
            case "gin":
                return list(layer.parameters())
            case "gcnii":
                return [layer.weight1.T]
        pool = layer.lin.parameters() if self.task == "sage-pool" else []
        return [layer.lin_l.weight, layer.lin_r.weight, layer.lin_l.bias, *pool]

    def convolve(self, layer: nn.Module, x: Tensor, graph: tuple[Tensor, ...], *initial: Tensor) -> Tensor:
        return layer(x, *initial, *graph)

    def optimized(self, model: nn.Module) -> Callable[..., Tensor]:
        return torch.compile(model) if self.compiled else model


def build(cell: Cell, num_nodes: int, **settings: bool) -> Job:
    return job(cell, PyG(cell, num_nodes, **settings))
