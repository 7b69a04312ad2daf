"""Bias, activation and dropout: the epilogue that the primitives fuse, and the same as a pass of its own."""

import math
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from lapwave.errors import InputError, check_choice
from lapwave.kernels import reference
from lapwave.kernels.epilogue import ELU, IDENTITY, RELU
from lapwave.kernels.reference.dense import column_sums
from lapwave.sparse.backends import check_device, converted, distinct, kernels_for, needs_node, sum_type

_FUNCTIONS = {"identity": IDENTITY, "relu": RELU, "elu": ELU}

# The bias, the function, the dropout rate and its seed, as the kernels take them.
Epilogue = tuple[Tensor | None, int, float, Tensor | None]
# The rate is an int, which `torch.compile` keeps as a constant. A float would become an input: see `_read_floats`.
NO_EPILOGUE: Epilogue = None, IDENTITY, 0, None


class Activation(NamedTuple):
    """A function and then dropout, for a primitive or layer to apply as it writes its output.

    Dropout is always applied: pass a rate of 0 outside training. It stores no mask, and follows torch's seed.
    """

    function: Literal["identity", "relu", "elu"] = "identity"
    dropout: float = 0.0


def draw_seed(dropout: float, device: torch.device) -> Tensor | None:
    """A seed for one mask, or None if nothing is dropped."""
    if not 0 <= dropout <= 1:
        raise InputError(f"A dropout rate lies between 0 and 1, but got {dropout}.")
    return torch.randint(2**63 - 1, (), device=device) if dropout else None


def draw(bias: Tensor | None, activation: Activation | None, shape: tuple[int, ...], like: Tensor) -> Epilogue:
    """The kernels' arguments for one use of a bias and an activation on an output of `shape`."""
    if bias is not None:
        if not 0 < bias.dim() < len(shape) or bias.shape != shape[len(shape) - bias.dim() :]:
            raise InputError(f"A bias of shape {tuple(bias.shape)} does not fit an output of shape {tuple(shape)}.")
        check_device(like.device, bias)
        bias = converted(bias, sum_type(like.dtype))
    if activation is None:
        return bias, IDENTITY, 0.0, None
    if not isinstance(activation, Activation):
        raise InputError(
            f'The activation must be like `lapwave.sparse.Activation("relu")`, not a {type(activation).__name__}. '
            "Edge weights belong to the graph: pass `graph.with_weights(w)`."
        )
    check_choice("activation", activation.function, _FUNCTIONS)
    return bias, _FUNCTIONS[activation.function], float(activation.dropout), draw_seed(activation.dropout, like.device)


def _is_empty(epilogue: Epilogue) -> bool:
    return epilogue[0] is None and epilogue[1] == IDENTITY and epilogue[3] is None


def run_fused(function: Any, settings: Any, epilogue: Epilogue, *tensors: Tensor | None) -> Tensor:
    """Call an `autograd.Function` whose forward pass applies the epilogue and whose backward pass ignores it.

    The epilogue gets a node of its own in the autograd graph. So the output and its gradient are freed before
    the product's backward pass allocates, which lowers a training step's peak by two signals.
    """
    if torch.compiler.is_compiling():
        _read_floats((settings, epilogue))
    bias = epilogue[0]
    out = function.apply(settings, epilogue if bias is None else (bias.detach(), *epilogue[1:]), *distinct(*tensors))
    return out if _is_empty(epilogue) else _Epilogue.apply(out, *epilogue)


def _read_floats(value: Any) -> None:
    """With `dynamic=True` a float becomes an input where it is first read, which must not be inside a `Function`."""
    if isinstance(value, tuple | list):
        for part in value:
            _read_floats(part)
    elif isinstance(value, float):
        float(value)


class _Epilogue(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, out: Tensor, bias: Tensor | None, function: int, dropout: float, seed: Tensor | None
    ) -> Tensor:
        if torch.compiler.is_compiling():
            out = out.view_as(out)
        else:
            ctx.mark_dirty(out)  # As for `relu_`: the result is this tensor, not a view of it.
        ctx.settings, ctx.bias_shape = (function, dropout, seed), () if bias is None else tuple(bias.shape)
        # Without a function the output is not needed, and the caller stays free to change it in place.
        ctx.save_for_backward(None if function == IDENTITY else out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (out,), (function, _, seed) = ctx.saved_tensors, ctx.settings
        size = math.prod(ctx.bias_shape) if ctx.needs_input_grad[1] else 0
        if function == IDENTITY and seed is None:
            sums = column_sums(grad, size)
        else:
            kernels = reference if torch.is_grad_enabled() else kernels_for(grad)
            grad, sums = kernels.activate_backward(grad, grad if out is None else out, *ctx.settings, size)
        if size and len(ctx.bias_shape) > 1:
            sums = sums.view(ctx.bias_shape)
        return grad, sums if size else None, None, None, None


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _: None, epilogue: Epilogue, x: Tensor) -> Tensor:
        return kernels_for(x).activate(x, *epilogue)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, grad


def activate(x: Tensor, activation: Activation | None, bias: Tensor | None = None) -> Tensor:
    """dropout(function(x + bias)) in one pass.

    >>> activate(torch.tensor([-1.0, 2.0]), Activation("relu"))
    tensor([0., 2.])
    """
    return finish(x, draw(bias, activation, x.shape, x))


def finish(x: Tensor, epilogue: Epilogue) -> Tensor:
    """An epilogue that has been drawn, as a pass of its own."""
    if _is_empty(epilogue):
        return x
    if not x.is_floating_point():
        raise InputError(f"The features are {x.dtype}. Convert them with `.float()`.")
    if needs_node(x, epilogue[0]):
        return run_fused(_Activate, None, epilogue, x)
    return kernels_for(x).activate(x, *epilogue)
