"""Which layers may be given a block: those that read at most one hop."""

from torch import Tensor, nn

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.models.probe import reads_one_hop
from lapwave.nn.norms import apply_norm
from lapwave.nn.reach import GLOBAL, declared_hops, needs_undirected


def call_layer(layer: nn.Module, x: Tensor, graph: Graph) -> Tensor:
    return layer(x, graph)


def call_norm(norm: nn.Module, x: Tensor, graph: Graph) -> Tensor:
    return apply_norm(norm, x[: graph.num_receivers], None)


def layer_hops(layer: nn.Module, width: int) -> float:
    """The `hops` that a layer of `width` input features declares. Without any: 1 if a trial shows it, else global."""
    hops = declared_hops(layer)
    if hops is None:
        return 1 if reads_one_hop(layer, width, call_layer) else GLOBAL
    return hops


def norm_hops(norm: nn.Module, width: int) -> float:
    """The same for a norm, which sees no edges."""
    hops = declared_hops(norm)
    if hops is None:
        return 0 if reads_one_hop(norm, width, call_norm) else GLOBAL
    return hops


def _obstacle(layer: nn.Module, norm: nn.Module | None, width: int, hidden: int) -> str:
    """Why a block will not do for a layer and its norm, or nothing."""
    name = type(layer).__name__
    if layer_hops(layer, width) > 1:
        if declared_hops(layer) is None:
            return (
                f"{name} declares no `hops`, and on a block of a small graph it did not give the whole graph's "
                "result. If it reads only a node and its senders, and gives a row for each of a block's receivers, "
                "set `hops = 1` in its class"
            )
        return f"{name} reads more than one hop"
    if needs_undirected(layer):
        return f"{name} reads a Laplacian"
    if norm is not None and norm_hops(norm, hidden):
        return f"{type(norm).__name__} reads all nodes, as pair norm does"
    return ""


def takes_blocks(layer: nn.Module, width: int, norm: nn.Module | None, hidden: int) -> bool:
    """Whether a layer of `width` input features and its norm of `hidden` are exact on a block."""
    return not _obstacle(layer, norm, width, hidden)


def check_takes_blocks(layer: nn.Module, width: int, norm: nn.Module | None = None, hidden: int = 0) -> None:
    """Refuse them if they are not."""
    if obstacle := _obstacle(layer, norm, width, hidden):
        raise InputError(f"This network needs the whole graph at once, and cannot run on blocks: {obstacle}.")
