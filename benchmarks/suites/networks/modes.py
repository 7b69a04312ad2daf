"""The work that is timed, written once for all sides."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.cells import Cell, Job
from benchmarks.graphs import CACHE
from benchmarks.signals import random_tensor
from benchmarks.suites.networks.stacks import Decoupled, InitialResidual, Stack

CLASSES = 40
HEADS = 4
DEGREE = 2
GCNII_LAYERS = 4
# The steps and the chance of a restart. GPR-GNN starts as APPNP; the peers have no layer that learns its weights.
PROPAGATIONS = {"appnp": (10, 0.1), "gprgnn": (10, 0.1), "sgc": (2, 0.0)}
NORMS = {"gcn-batch": "batch", "gcn-layer": "layer", "gcn-pair": "pair"}


class Library(ABC):
    """A side's graph, layers and networks. The networks default to stacks of its layers."""

    def __init__(self, cell: Cell, num_nodes: int) -> None:
        self.task, self.norm = "gcn" if cell.task in NORMS else cell.task, NORMS.get(cell.task)
        self.hidden, self.dtype = cell.width, torch.float64 if cell.mode == "float64" else torch.float32
        self.graph, self.device, self.num_nodes = cell.graph, cell.device, num_nodes
        self.uses_gcn_operator = self.task in ("gcn", "gcnii", *PROPAGATIONS)

    @abstractmethod
    def prepare(self, edges: np.ndarray) -> Any:
        """The graph, with everything computed that the layers allow to be computed once."""

    @abstractmethod
    def layer(self, in_features: int, out_features: int, heads: int, depth: int = 1) -> nn.Module:
        """One convolution. `out_features` is the width after attention heads are joined."""

    @abstractmethod
    def parameters(self, layer: Any) -> list[Tensor]:
        """Views of a layer's parameters, in lapwave's order and layout."""

    def all_parameters(self, model: Any) -> list[Tensor]:
        """Those of a network that are drawn at random."""
        parts = (
            layer.parameters() if isinstance(layer, nn.Linear) else self.parameters(layer) for layer in model.convs
        )
        return list(itertools.chain(*parts))

    def convolve(self, layer: nn.Module, x: Tensor, graph: Any, *initial: Tensor) -> Tensor:
        return layer(x, graph)

    def network(self, widths: list[int], dropout: float, input_dropout: float = 0.0) -> nn.Module:
        pairs = list(itertools.pairwise(widths))
        if self.task in PROPAGATIONS:
            pairs = [(widths[0], widths[-1])] if self.task == "sgc" else pairs
            layers = [nn.Linear(*pair, bias=self.task != "sgc") for pair in pairs]
            return Decoupled([*layers], self.layer(widths[-1], widths[-1], 1), self.convolve, dropout)
        if self.task == "gcnii":
            middle = [self.layer(self.hidden, self.hidden, 1, depth + 1) for depth in range(GCNII_LAYERS)]
            return InitialResidual([nn.Linear(*pairs[0]), *middle, nn.Linear(*pairs[-1])], self.convolve, dropout)
        convs = [self.layer(*pair, 1 if pair is pairs[-1] else HEADS) for pair in pairs]
        return Stack(convs, self.convolve, dropout, input_dropout, self.norm and [self._norm() for _ in pairs[1:]])

    def _norm(self) -> nn.Module:
        if self.norm == "pair":
            from torch_geometric.nn import PairNorm  # Neither torch nor DGL has one.

            return PairNorm()
        return (nn.BatchNorm1d if self.norm == "batch" else nn.LayerNorm)(self.hidden)

    def perceptron(self, in_features: int, out_features: int) -> nn.Module:
        """GIN's."""
        return nn.Sequential(nn.Linear(in_features, self.hidden), nn.ReLU(True), nn.Linear(self.hidden, out_features))

    def sparse_features(self, features: scipy.sparse.csr_array) -> Any:
        parts = map(torch.from_numpy, (features.indptr, features.indices, features.data))
        return torch.sparse_csr_tensor(*parts, features.shape, device=self.device)

    def optimized(self, model: nn.Module) -> Callable[..., Tensor]:
        return model


class UsersModel(nn.Module):
    """One convolution among torch's own modules, with nothing for a library to fuse it with."""

    def __init__(self, library: Library, width: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList([library.layer(width, width, HEADS)])
        self.convolve = library.convolve
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x: Tensor, graph: Any) -> Tensor:
        return self.head(self.convolve(self.convs[0], x, graph).relu())


def adam(model: nn.Module, **settings: float) -> torch.optim.Adam:
    """The fastest that this torch has. Before 2.4, as beside DGL 2.3, it fuses only on a GPU."""
    method = "fused" if torch.__version__ >= "2.4" else "foreach"
    return torch.optim.Adam(model.parameters(), **settings, **{method: True})


def job(cell: Cell, library: Library) -> Job:
    """Modes `inference` and `lone` time passes, and the others a training step."""
    if cell.mode == "200-epochs":
        return _cora_epochs(cell, library)
    x = random_tensor(library.num_nodes, cell.width, device=cell.device).to(library.dtype)
    labels = torch.arange(library.num_nodes, device=cell.device) % CLASSES
    if cell.mode in ("layer", "lone"):
        # As behind an encoder, the gradient has to reach the layer's input.
        x.requires_grad_()
        model: nn.Module = UsersModel(library, cell.width)
    elif cell.mode == "four-layers":
        model = library.network([cell.width] * 4 + [CLASSES], 0.0)
    elif cell.mode == "four-own-layers":
        model = Library.network(library, [cell.width] * 4 + [CLASSES], 0.0)
    else:
        model = library.network([cell.width] * 3 + [CLASSES], 0.0 if cell.mode == "no-dropout" else 0.5)
    _reset(model.to(cell.device, library.dtype), library).train(cell.mode != "inference")
    output = _output(model, x)
    forward = library.optimized(model)
    optimizer = adam(model)

    def step(graph: Any) -> None:
        x.grad = None
        optimizer.zero_grad()
        functional.cross_entropy(forward(x, graph), labels).backward()
        optimizer.step()

    @torch.inference_mode()
    def infer(graph: Any) -> None:
        forward(x, graph)

    def pass_through(graph: Any) -> None:
        out = library.convolve(model.convs[0], x, graph)
        torch.autograd.grad(out, [x, *model.convs[0].parameters()], x.detach())

    if cell.mode == "new-graph":
        return Job(np.copy, lambda edges: step(library.prepare(edges)), lambda edges: output(library.prepare(edges)))
    return Job(library.prepare, {"inference": infer, "lone": pass_through}.get(cell.mode, step), output)


def _cora_epochs(cell: Cell, library: Library) -> Job:
    """200 epochs on Cora's sparse, row-normalised features, with the validation accuracy after each."""
    features = scipy.sparse.load_npz(CACHE / "cora-features.npz")
    x = library.sparse_features(scipy.sparse.csr_array(features / features.sum(axis=1)[:, None], dtype=np.float32))
    targets = np.load(CACHE / "cora-targets.npz")
    labels = torch.from_numpy(targets["labels"]).to(cell.device)
    train, validation = (
        torch.from_numpy(np.flatnonzero(targets[part])).to(cell.device) for part in ("train", "validation")
    )
    model = library.network([features.shape[1], cell.width, int(labels.max()) + 1], 0.5, 0.5).to(cell.device)

    def run(graph: Any) -> list[float]:
        _reset(model, library)
        optimizer = adam(model, lr=0.01, weight_decay=5e-4)
        accuracies = []
        for _ in range(200):
            optimizer.zero_grad()
            functional.cross_entropy(model.train()(x, graph)[train], labels[train]).backward()
            optimizer.step()
            with torch.no_grad():
                predicted = model.eval()(x, graph)[validation].argmax(1)
            accuracies.append((predicted == labels[validation]).float().mean().item())
        return accuracies

    return Job(library.prepare, run, _output(_reset(model, library), x))


@torch.no_grad()
def _reset(model: Any, library: Library) -> nn.Module:
    """Give every side the same parameters. Biases are small, lest they hide a fault in the rest."""
    parameters = library.all_parameters(model)
    if isinstance(model, UsersModel):
        parameters += model.head.parameters()
    for seed, parameter in enumerate(parameters, start=1):
        scale = 1e-3 if parameter.ndim == 1 else (6 / parameter.shape[-1]) ** 0.5
        parameter.copy_(scale * random_tensor(*parameter.shape, seed=seed))
    return model


def _output(model: nn.Module, x: Any) -> Callable[[Any], Tensor]:
    """The logits on a graph that the model gives as it is now, before any training."""
    state = copy.deepcopy(model.state_dict())

    @torch.no_grad()
    def output(graph: Any) -> Tensor:
        model.load_state_dict(state)
        return model.eval()(x, graph)

    return output
