"""Whether a call is large enough for the kernels to gain more than the Python around them costs.

It follows from the arguments alone, so that a checkpoint's second pass decides as its first did.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from lapwave.kernels.torch_internals import stored_entries

# Edges × features. On two cores, fusing breaks even at about three quarters of this.
FEWEST_NUMBERS = 1 << 20


def width_of(module: nn.Module) -> int | None:
    """About how many features its messages have, by its weights: 0 if it has none, and None while one is lazy."""
    parameters = list(module.parameters())
    if any(map(nn.parameter.is_lazy, parameters)):
        return None
    widths = [min(each.shape[-2:]) for each in parameters if each.dim() > 1]
    declared = getattr(module, "out_channels", 0)
    return max([*widths, declared if isinstance(declared, int) else 0])


def _tensors(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from _tensors(value)
        elif isinstance(value, Mapping):
            yield from _tensors(value.values())
        elif hasattr(type(value), "stores"):  # PyG's `Data` and `HeteroData`
            yield from _tensors(value.stores)


def is_small(args: Any, kwargs: dict[str, Any], width: int) -> bool:
    """A call without tensors may use any that the module holds, so it is not small."""
    edges = numbers = 0
    for tensor in _tensors((*args, *kwargs.values())):
        if tensor.layout != torch.strided:
            edges = max(edges, stored_entries(tensor))
        elif not tensor.is_floating_point():
            edges = max(edges, *tensor.shape, 0)
        elif not tensor.is_nested:
            numbers = max(numbers, tensor.numel())
            width = width or (tensor.shape[-1] if tensor.dim() > 1 else 0)
    return 0 < max(edges * max(width, 1), numbers) < FEWEST_NUMBERS
