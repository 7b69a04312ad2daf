"""Polynomials of a graph operator with a weight matrix for each term, applied in the cheaper order."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from lapwave.sparse.activation import NO_EPILOGUE, Activation, Epilogue, draw, run_fused
from lapwave.sparse.backends import converted, needs_node, sum_type
from lapwave.sparse.dense import as_operand, product, product_type, transposed_product
from lapwave.sparse.products import check_signal
from lapwave.sparse.recurrences import Recurrence, RecurrenceStep, clenshaw, terms
from lapwave.sparse.values import Values

_FIRST_DEGREE = (RecurrenceStep(1.0, 0.0),)
# An input this many times narrower than the output costs less to copy than the output does to revisit.
_NARROW = 4


def convolve(
    matrix: Values,
    x: Tensor | Values,
    weight: Tensor,
    *,
    root_weight: Tensor | None = None,
    bias: Tensor | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """activation(M x Wᵀ + x W₀ᵀ + bias), for dense `(columns, ..., in)` or sparse features and W of `(out, in)`.

    The sparse product is taken on the narrower side. W₀ is the `root_weight`, which acts on the first rows of x.

    >>> from lapwave.sparse import SparseMatrix
    >>> convolve(SparseMatrix.from_matrix([[0, 1], [1, 1]]), torch.tensor([[1.0], [2.0]]), torch.tensor([[10.0]]))
    tensor([[20.],
            [30.]])
    """
    weights = [weight] if root_weight is None else [root_weight, weight]
    return convolve_polynomial(matrix, _FIRST_DEGREE, x, weights, bias, activation)


def convolve_polynomial(
    matrix: Values,
    recurrence: Recurrence,
    x: Tensor | Values,
    weights: Sequence[Tensor],
    bias: Tensor | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """activation(Σₖ Pₖ(M) x Wₖᵀ + bias). The weights are those of the highest terms, and the rest are left out."""
    dtype, (rows, columns), (out_features, in_features) = product_type(x, weights), matrix.shape, weights[0].shape
    if isinstance(x, Values):
        epilogue = draw(bias, activation, (rows, out_features), weights[0])
        return converted(_weights_first(matrix, recurrence, x, weights, epilogue), dtype)
    check_signal(x, columns, matrix.device)
    x, weights = as_operand(x, weights[0], dtype), [converted(weight, dtype) for weight in weights]
    matrix, epilogue = matrix.to_dtype(sum_type(dtype)), draw(bias, activation, (rows, *x.shape[1:-1], out_features), x)
    if len(weights) > 1:
        x = x.contiguous()
    if len(weights) > 1 and in_features * _NARROW <= out_features:
        stacked = torch.stack(list(_weighted_terms(matrix, recurrence, x, len(weights))), 1)
        return product(stacked.movedim(1, -2).flatten(-2).contiguous(), torch.cat(weights, 1), None, epilogue)
    # The terms of a constant input serve the backward pass as they are. Between equal widths the weights go
    # first, since x may be mostly zeros and its terms are not.
    constant = torch.is_grad_enabled() and weights[0].requires_grad and not x.requires_grad
    terms_first = in_features < out_features or rows < columns or (constant and in_features <= 2 * out_features)
    if rows == columns and not matrix.requires_grad and needs_node(x, *weights):
        matrix.prepare_backward()
        keep = terms_first and (constant or len(recurrence) == 1)
        return run_fused(_Convolve, (matrix, recurrence, terms_first, keep), epilogue, x, *weights)
    return (_terms_first if terms_first else _weights_first)(matrix, recurrence, x, weights, epilogue)


def _receivers(matrix: Values, x: Tensor) -> Tensor:
    return x[: matrix.shape[0]] if matrix.shape[0] < matrix.shape[1] else x


def _weighted_terms(matrix: Values, recurrence: Recurrence, x: Tensor, count: int) -> Iterable[Tensor]:
    """The last `count` terms, one by one."""
    for term in islice(terms(matrix, recurrence, x), len(recurrence) + 1 - count, None):
        yield _receivers(matrix, x) if term is x else term


def _terms_first(
    matrix: Values,
    recurrence: Recurrence,
    x: Tensor,
    weights: Sequence[Tensor],
    epilogue: Epilogue,
    visit: Callable[[Tensor], None] | None = None,
) -> Tensor:
    """The sum by the forward loop, which runs on signals of the input's width. Each term is shown to `visit`."""
    total: Any = None
    for k, signal in enumerate(_weighted_terms(matrix, recurrence, x, len(weights))):
        if visit is not None:
            visit(signal)
        total = product(signal, weights[k], total, epilogue if k == len(weights) - 1 else NO_EPILOGUE)
    return total


def _weights_first(
    matrix: Values, recurrence: Recurrence, x: Tensor | Values, weights: Sequence[Tensor], epilogue: Epilogue
) -> Tensor:
    """The sum by Clenshaw's loop, which runs on signals of the output's width."""
    lowest = len(recurrence) + 1 - len(weights)

    def weighted(k: int) -> tuple[float, Tensor]:
        signal = product(x, weights[k - lowest])
        return 1.0, signal if k else _receivers(matrix, signal)

    return clenshaw(matrix, recurrence, weighted, lowest=lowest, epilogue=epilogue)


class _Convolve(torch.autograd.Function):
    """The backward pass is the same sum with Mᵀ, so no gradient is added up in a pass of its own.

    The weights' gradients come from the terms of x if those are kept, and else from the terms of the output's
    gradient. Then only x is saved, whatever the degree.
    """

    @staticmethod
    def forward(
        ctx: Any, settings: tuple[Values, Recurrence, bool, bool], epilogue: Epilogue, x: Tensor, *weights: Tensor
    ) -> Tensor:
        matrix, recurrence, terms_first, keep = settings
        kept: list[Tensor] = []
        if terms_first:
            out = _terms_first(matrix, recurrence, x, weights, epilogue, kept.append if keep else None)
        else:
            out = _weights_first(matrix, recurrence, x, weights, epilogue)
        ctx.matrix, ctx.recurrence, ctx.count = matrix, recurrence, len(weights)
        ctx.save_for_backward(*matrix.watched, x, *weights, *kept)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (_, _, x, *others), (wants_x, *wants_weights) = ctx.saved_tensors, ctx.needs_input_grad[2:]
        weights, kept, grad = [weight.T for weight in others[: ctx.count]], others[ctx.count :], grad.contiguous()
        d_x, d_weights = None, []

        def differentiate(pulled: Tensor, signal: Tensor = x) -> None:
            d_weights.append(transposed_product(pulled, signal) if any(wants_weights) else None)

        # The kept terms have no history, so they cannot serve a gradient that will itself be differentiated.
        if kept and not torch.is_grad_enabled():
            for term in kept:
                differentiate(grad, term)
            if wants_x:
                d_x = _weights_first(ctx.matrix.transposed(), ctx.recurrence, grad, weights, NO_EPILOGUE)
            return None, None, d_x, *d_weights
        if wants_x:
            d_x = _terms_first(ctx.matrix.transposed(), ctx.recurrence, grad, weights, NO_EPILOGUE, differentiate)
        else:
            for term in _weighted_terms(ctx.matrix.transposed(), ctx.recurrence, grad, ctx.count):
                differentiate(term)
        return None, None, d_x, *d_weights
