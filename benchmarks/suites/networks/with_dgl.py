"""DGL's side: its own layers on 32-bit ids, with the sparse formats built beforehand."""

from typing import Any

import dgl
import numpy as np
import torch
from dgl.nn import APPNPConv, ChebConv, EdgeWeightNorm, GATConv, GATv2Conv, GCN2Conv, GINConv, GraphConv, SAGEConv
from torch import Tensor, nn

from benchmarks.cells import Cell, Job
from benchmarks.suites.networks.modes import DEGREE, PROPAGATIONS, Library, job


class MaxSAGEConv(SAGEConv):
    """DGL's layer has no plain maximum, only one behind a further dense layer."""

    def forward(self, graph: dgl.DGLGraph, x: Tensor) -> Tensor:
        return self.fc_self(x) + self.fc_neigh(dgl.ops.copy_u_max(graph, x))


class DGL(Library):
    def __init__(self, cell: Cell, num_nodes: int, libxsmm: bool = True, weighted: bool = False) -> None:
        super().__init__(cell, num_nodes)
        self.weighted = weighted
        dgl.use_libxsmm(libxsmm)

    def prepare(self, edges: np.ndarray) -> dgl.DGLGraph:
        target, source = torch.from_numpy(edges).int()
        graph = dgl.graph((source, target), num_nodes=self.num_nodes)
        if self.uses_gcn_operator or self.task in ("gat", "gatv2"):
            graph = graph.add_self_loop()
        graph.create_formats_()
        if self.weighted:
            graph.edata["weight"] = EdgeWeightNorm("both")(graph, torch.ones(graph.num_edges(), dtype=self.dtype))
        return graph

    def layer(self, in_features: int, out_features: int, heads: int, depth: int = 1) -> nn.Module:
        match self.task:
            case "gcn":
                norm = "none" if self.weighted else "both"
                return GraphConv(in_features, out_features, norm, allow_zero_in_degree=True)
            case "gat":
                return GATConv(in_features, out_features // heads, heads, allow_zero_in_degree=True)
            case "chebnet":
                return ChebConv(in_features, out_features, DEGREE + 1, activation=None)
            case "gatv2":
                return GATv2Conv(in_features, out_features // heads, heads, allow_zero_in_degree=True, bias=False)
            case "gin":
                return GINConv(self.perceptron(in_features, out_features))
            case "gcnii":
                return GCN2Conv(in_features, depth, lambda_=0.5, allow_zero_in_degree=True, bias=False)
            case "sage-pool":
                return SAGEConv(in_features, out_features, "pool")
            case task if task in PROPAGATIONS:
                return APPNPConv(*PROPAGATIONS[task])
        return (MaxSAGEConv if self.task == "sage-max" else SAGEConv)(in_features, out_features, "mean")

    def parameters(self, layer: Any) -> list[Tensor]:
        match self.task:
            case "gcn":
                return [layer.weight.T, layer.bias]
            case "gat":
                return [layer.fc.weight, layer.attn_l[0], layer.attn_r[0], layer.bias]
            case "chebnet":
                return [*layer.linear.weight.chunk(DEGREE + 1, dim=1), layer.linear.bias]
            case "gatv2":
                return [layer.fc_src.weight, layer.fc_dst.weight, layer.attn[0]]
            case "gin":
                return list(layer.parameters())
            case "gcnii":
                return [layer.weight1.T]
        pool = layer.fc_pool.parameters() if self.task == "sage-pool" else []
        return [layer.fc_neigh.weight, layer.fc_self.weight, layer.fc_self.bias, *pool]

    def convolve(self, layer: nn.Module, x: Tensor, graph: dgl.DGLGraph, *initial: Tensor) -> Tensor:
        if self.weighted:
            return layer(graph, x, edge_weight=graph.edata["weight"])
        if self.task == "chebnet":
            return layer(graph, x, lambda_max=[2.0])
        return layer(graph, x, *initial).flatten(1)


def build(cell: Cell, num_nodes: int, **settings: bool) -> Job:
    return job(cell, DGL(cell, num_nodes, **settings))
