"""The product of node features, dense or sparse, with a weight matrix."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.kernels import reference
from lapwave.sparse.activation import NO_EPILOGUE, Activation, Epilogue, draw, run_fused
from lapwave.sparse.backends import check_device, converted, device_type, kernels_for, needs_node
from lapwave.sparse.products import propagate
from lapwave.sparse.values import Values


def linear(
    x: Tensor | Values,
    weight: Tensor,
    *,
    addend: Tensor | None = None,
    bias: Tensor | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """activation(x Wᵀ + addend + bias), for `x` of `(..., in)` and a weight of `(out, in)`.

    It follows autocast as `torch.nn.functional.linear` does. Sparse features take the weight's type.

    >>> linear(torch.tensor([[1.0, 2.0]]), torch.tensor([[3.0, 4.0]]), bias=torch.tensor([0.5]))
    tensor([[11.5000]])
    """
    dtype, shape = product_type(x, [weight]), (*x.shape[:-1], weight.shape[0])
    if isinstance(x, Values):
        return converted(product(x, weight, addend, draw(bias, activation, shape, weight)), dtype)
    x = as_operand(x, weight, dtype)
    if addend is not None:
        if addend.shape != shape:
            raise InputError(f"The addend is {tuple(addend.shape)}, but the output is {shape}.")
        check_device(weight.device, addend)
        addend = converted(addend, dtype)
    return product(x, converted(weight, dtype), addend, draw(bias, activation, shape, x))


def product_type(x: Tensor | Values, weights: Sequence[Tensor]) -> torch.dtype:
    """The type of x Wᵀ. Weights that do not fit x, or one another, are refused."""
    weight = weights[0]
    if weight.dim() != 2 or len(x.shape) < 2 or x.shape[-1] != weight.shape[1]:
        raise InputError(
            f"The layer takes {weight.shape[-1]} features for each node, so (..., nodes, {weight.shape[-1]}), "
            f"but the input is {tuple(x.shape)}."
        )
    for other in weights[1:]:
        if other.shape != weight.shape:
            raise InputError(f"One weight is {tuple(weight.shape)} and another {tuple(other.shape)}. They must agree.")
        check_device(weight.device, other)
    device = device_type(weight)
    # The compiler of torch 2.11 cannot follow the question.
    has_autocast = device in ("cpu", "cuda") or torch.amp.is_autocast_available(device)
    if weight.dtype != torch.float64 and has_autocast and torch.is_autocast_enabled(device):
        return torch.get_autocast_dtype(device)
    return weight.dtype


def as_operand(x: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
    """x in the type of its product with the weight. Only autocast may change that."""
    if x.dtype != dtype and (dtype == weight.dtype or not x.is_floating_point()):
        raise InputError(f"The features are {x.dtype} but the weights are {dtype}. Convert with `x.to({dtype})`.")
    check_device(weight.device, x)
    return converted(x, dtype)


def product(
    x: Tensor | Values, weight: Tensor, addend: Tensor | None = None, epilogue: Epilogue = NO_EPILOGUE
) -> Tensor:
    """The epilogue of x Wᵀ + addend, for operands that have been checked."""
    if isinstance(x, Values):
        return propagate(x, weight.T, 1.0, 0.0, [] if addend is None else [(1.0, addend)], epilogue)
    if needs_node(x, weight, addend, epilogue[0]):
        return run_fused(_Matmul, None, epilogue, x, weight, addend)
    return kernels_for(x).matmul(x, weight.T, addend, *epilogue)


def transposed_product(a: Tensor, b: Tensor) -> Tensor:
    """aᵀb summed over the nodes: a weight's gradient, within a backward pass."""
    return (reference if torch.is_grad_enabled() else kernels_for(a)).matmul_transposed(a, b)


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _: None, epilogue: Epilogue, x: Tensor, weight: Tensor, addend: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return kernels_for(x).matmul(x, weight.T, addend, *epilogue)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (wants_x, wants_weight, wants_addend) = ctx.saved_tensors, ctx.needs_input_grad[2:]
        d_weight = transposed_product(grad, x) if wants_weight else None
        return None, None, product(grad, weight.T) if wants_x else None, d_weight, grad if wants_addend else None
