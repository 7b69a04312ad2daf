"""Find out whether a layer that declares no `hops` gives on a block what it gives on the whole graph."""

import copy
from collections.abc import Callable
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from lapwave.graph import Block, Graph
from lapwave.kernels.torch_internals import constant_when_compiled

Call = Callable[[nn.Module, Tensor, Graph], Tensor]

_NODES = 32
_RECEIVERS = [5, 0, 17, 6]
# Far above the rounding of float32 sums that are taken in another order.
_TOLERANCE = 1e-4
# Large features beyond the block show even a faint reading of them.
_FAR_SCALES = 1.0, 100.0

_verdicts: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()


@constant_when_compiled
def reads_one_hop(layer: nn.Module, width: int, call: Call) -> bool:
    """Whether a copy of the layer, given `width` features by `call`, is exact on a block of a small graph.

    It is tried once for each layer, and leaves the layer and torch's random state as they were.
    """
    if layer not in _verdicts:
        try:
            with torch.random.fork_rng([]), torch.no_grad(), torch.autocast("cpu", enabled=False), torch.device("cpu"):
                torch.default_generator.manual_seed(0)
                _verdicts[layer] = _is_exact(_copy(layer), width, call)
        except Exception:  # A layer that fails on a block, in whatever way, has not shown that it reads one hop.
            return False
    return _verdicts[layer]


def _copy(layer: nn.Module) -> nn.Module:
    # A tensor kept from the last call, such as its attention, cannot be copied with its history.
    kept = (value for part in layer.modules() for value in vars(part).values() if isinstance(value, Tensor))
    return copy.deepcopy(layer, {id(tensor): tensor.detach().cpu() for tensor in kept}).cpu().float().eval()


def _is_exact(layer: nn.Module, width: int, call: Call) -> bool:
    # A weighted ring with chords, so that degrees differ.
    ring = torch.arange(_NODES)
    source = torch.cat([ring, ring[::3]])
    target = torch.cat([ring + 1, ring[::3] + 7]) % _NODES
    graph = Graph.from_edges(source, target, torch.rand(len(source)) + 0.5)
    block, nodes = Block.around(graph, _RECEIVERS)
    near = torch.randn(len(nodes), width)
    call(layer, torch.randn(_NODES, width), graph)  # A lazy layer makes its parameters now.
    # A gate that starts at 0 would hide what the layer reads once it is trained.
    for parameter in layer.parameters():
        parameter.add_(torch.rand_like(parameter), alpha=0.1)
    found = call(layer, near, block)
    for scale in _FAR_SCALES:
        x = (scale * torch.randn(_NODES, width)).index_put((nodes,), near)
        expected = call(layer, x, graph)[_RECEIVERS]
        if found.shape != expected.shape or not (found - expected).abs().max() <= _TOLERANCE * expected.abs().max():
            return False
    return True
