"""How layers draw their parameters, at first and again."""

import math
from numbers import Integral

import torch
from torch import Tensor, nn

from lapwave.errors import InputError


def glorot(*shape: int) -> nn.Parameter:
    """A parameter of `(..., out, in)`, with each matrix drawn by Glorot's uniform rule."""
    if not all(isinstance(size, Integral) for size in shape):
        raise InputError(f"This layer takes one whole number for each of its widths, but got {shape}.")
    if min(shape) < 1:
        raise InputError(f"Numbers of features and heads must be at least 1, but got {shape}.")
    bound = math.sqrt(6 / (shape[-2] + shape[-1]))
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def zero_bias(size: int, wanted: bool) -> nn.Parameter | None:
    return nn.Parameter(torch.zeros(size)) if wanted else None


def _reset_children(module: nn.Module) -> None:
    for child in module.children():
        if hasattr(child, "reset_parameters"):
            child.reset_parameters()  # type: ignore[operator]
        else:
            _reset_children(child)


class Layer(nn.Module):
    """A module whose parameters can start again. Biases start at 0. For what it declares, see `reach`."""

    needs_undirected = False

    def _first_weight(self, *shape: int) -> Tensor:
        return glorot(*shape)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw the parameters anew, in place, as the constructor does."""
        _reset_children(self)
        for parameter in self.parameters(recurse=False):
            parameter.copy_(self._first_weight(*parameter.shape) if parameter.dim() > 1 else torch.zeros(()))
