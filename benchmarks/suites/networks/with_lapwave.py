"""lapwave's side, through its public names at their defaults."""

from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

import lapwave as lw
from benchmarks.cells import Cell, Job
from benchmarks.suites.networks.modes import DEGREE, GCNII_LAYERS, HEADS, Library, job

NETWORKS: dict[str, tuple[str, dict[str, Any]]] = {
    "gcn": ("GCN", {}),
    "sage": ("SAGE", {}),
    "sage-max": ("SAGE", {"aggregator": "max"}),
    "gat": ("GAT", {"heads": HEADS}),
    "chebnet": ("ChebNet", {"degree": DEGREE}),
    "sage-pool": ("SAGE", {"aggregator": "max_pool"}),
    "gatv2": ("GAT", {"heads": HEADS, "v2": True}),
    "gin": ("GIN", {"batch_norm": False}),
    "gcnii": ("GCNII", {"layers": GCNII_LAYERS}),
    "appnp": ("APPNP", {}),
    "gprgnn": ("GPRGNN", {}),
}


class Lapwave(Library):
    def prepare(self, edges: np.ndarray) -> lw.Graph:
        target, source = torch.from_numpy(edges).to(self.device)
        return lw.Graph.from_edges(source, target, None, self.num_nodes, self.graph.startswith("directed"))

    def layer(self, in_features: int, out_features: int, heads: int, depth: int = 1) -> nn.Module:
        match self.task:
            case "gcn":
                return lw.nn.GCNConv(in_features, out_features)
            case "gat":
                return lw.nn.GATConv(in_features, out_features // heads, heads=heads)
            case "chebnet":
                return lw.nn.ChebConv(in_features, out_features, degree=DEGREE)
        return lw.nn.SAGEConv(in_features, out_features, **NETWORKS[self.task][1])

    def parameters(self, layer: Any) -> list[Tensor]:
        match self.task:
            case "gcn":
                return [layer.weight, layer.bias]
            case "chebnet":
                return [*layer.weight, layer.bias]
            case "gat":
                return [layer.weight, layer.sender_attention, layer.receiver_attention, layer.bias]
            case "gatv2":
                return [layer.weight, layer.receiver_weight, layer.attention]
            case "sage" | "sage-max" | "sage-pool":
                return [layer.weight, layer.root_weight, layer.bias, *(layer.pool.parameters() if layer.pool else [])]
        return list(layer.parameters())

    def all_parameters(self, model: Any) -> list[Tensor]:
        match self.task:
            case "sgc":
                return [model.linear.weight]
            case "gcnii":
                return [*model.first.parameters(), *model.convs.parameters(), *model.head.parameters()]
        return super().all_parameters(getattr(model, "mlp", model))

    def network(self, widths: list[int], dropout: float, input_dropout: float = 0.0) -> nn.Module:
        if self.task == "sgc":
            return lw.models.SGC(widths[0], widths[-1])
        name, options = NETWORKS[self.task]
        options = {"layers": len(widths) - 1, "dropout": dropout, "input_dropout": input_dropout} | options
        if self.norm:
            options |= {"norm": self.norm, "residual": "identity"}
        return getattr(lw.models, name)(widths[0], widths[1], widths[-1], **options)

    def sparse_features(self, features: scipy.sparse.csr_array) -> Any:
        return lw.sparse.SparseMatrix.from_matrix(super().sparse_features(features))


def build(cell: Cell, num_nodes: int) -> Job:
    return job(cell, Lapwave(cell, num_nodes))
