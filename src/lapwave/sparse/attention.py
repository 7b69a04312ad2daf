"""Attention over each node's neighbours, without a vector for each edge."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from lapwave.errors import InputError
from lapwave.kernels.reference.attention import dropped_attention
from lapwave.kernels.reference.dense import widened
from lapwave.sparse.activation import Activation, Epilogue, draw, draw_seed, run_fused
from lapwave.sparse.backends import check_device, converted, kernels_for, needs_node, runs_plain, sum_type
from lapwave.sparse.entries import at_columns, at_rows, softmax_with_loops
from lapwave.sparse.pattern import Pattern
from lapwave.sparse.products import check_signal, spmm
from lapwave.sparse.values import Values

# The leaky ReLU's slope, the rate of dropout on attention, and its seed.
Scoring = tuple[float, float, Tensor | None]


def attention_weights(
    matrix: Values, receiver_scores: Tensor, sender_scores: Tensor, slope: float
) -> tuple[Tensor, Tensor]:
    """The α of `attend`: `(entries, heads)`, and `(rows, heads)` for the added diagonal."""
    pairs = at_rows(matrix.pattern, receiver_scores) + at_columns(matrix.pattern, sender_scores)
    own = receiver_scores + sender_scores[: matrix.shape[0]]
    return looped_softmax(matrix, leaky_relu(pairs, slope), leaky_relu(own, slope))


def looped_softmax(matrix: Values, logits: Tensor, own_logits: Tensor) -> tuple[Tensor, Tensor]:
    """Attention on the entries and on the loops, which have none if the matrix has no added diagonal."""
    alpha, own = softmax_with_loops(matrix, logits, widened(own_logits))
    return alpha, alpha.new_zeros(own_logits.shape) if own is None else own


def weigh(
    pattern: Pattern, alpha: Tensor, own: Tensor, x: Tensor, dropout: float, seed: Tensor | None, **epilogue: Any
) -> Tensor:
    """Σⱼ dropout(αᵢⱼ) x[j], from attention on the entries and the loops. It drops the pairs that `attend` does."""
    nodes = torch.arange(pattern.shape[0], device=x.device)
    alpha = dropped_attention(alpha, pattern.rows, pattern.columns, dropout, seed)
    own = dropped_attention(own, nodes, nodes, dropout, seed)
    return spmm(Values(pattern, alpha), x, addends=[(1.0, own[..., None] * x[: pattern.shape[0]])], **epilogue)


def attend(
    matrix: Values,
    receiver_scores: Tensor,
    sender_scores: Tensor,
    x: Tensor,
    *,
    slope: float = 0.2,
    dropout: float = 0.0,
    bias: Tensor | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """activation(Σⱼ dropout(αᵢⱼ) x[j] + bias), αᵢⱼ ∝ M[i, j] exp(leaky_relu(receiver_scores[i] + sender_scores[j])).

    Scores are `(rows, heads)` and `(columns, heads)`, and `x` is `(columns, heads, width)`. The forward pass
    stores nothing for each edge. Weights must not be negative; a row without weight gives 0.
    """
    rows, columns = matrix.shape
    check_signal(x, columns, matrix.device)
    if x.dim() != 3 or receiver_scores.shape != (rows, x.shape[1]) or sender_scores.shape != x.shape[:2]:
        shapes = ", ".join(str(tuple(part.shape)) for part in (receiver_scores, sender_scores, x))
        raise InputError(f"Expected ({rows}, heads), ({columns}, heads) and ({columns}, heads, width), not {shapes}.")
    if rows > columns or matrix.values.dim() != 1:
        raise InputError("Attention takes a matrix with one value for each entry, and no more rows than columns.")
    check_device(x.device, receiver_scores, sender_scores)
    dtype = sum_type(x.dtype)
    matrix = matrix.to_dtype(dtype)
    receiving = converted(receiver_scores, dtype)
    sending = converted(sender_scores, dtype)
    scoring = float(slope), float(dropout), draw_seed(dropout, x.device)
    if matrix.requires_grad or runs_plain(x) or 0 in x.shape[1:]:
        alpha, own = attention_weights(matrix, receiving, sending, slope)
        return weigh(matrix.pattern, alpha, own, x, *scoring[1:], bias=bias, activation=activation)
    epilogue = draw(bias, activation, (rows, *x.shape[1:]), x)
    if not needs_node(x, receiving, sending, bias):
        return _attend(matrix, scoring, epilogue, receiving, sending, x)[0]
    matrix.prepare_backward()
    return run_fused(_Attend, (matrix, scoring), epilogue, receiving, sending, x)


def _loops(matrix: Values) -> Tensor:
    return matrix.values.new_zeros(matrix.shape[0]) if matrix.diagonal is None else matrix.diagonal


def _attend(matrix: Values, scoring: Scoring, epilogue: Epilogue, *inputs: Tensor) -> tuple[Tensor, Tensor]:
    return kernels_for(inputs[0]).attend(
        matrix.pattern.csr, matrix.values, _loops(matrix), *inputs, *scoring, *epilogue
    )


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, settings: tuple[Values, Scoring], epilogue: Epilogue, *inputs: Tensor) -> Tensor:
        matrix, scoring = ctx.matrix, ctx.scoring = settings
        out, statistics = _attend(matrix, scoring, epilogue, *inputs)
        ctx.save_for_backward(*inputs, statistics, *matrix.watched)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        matrix, scoring = ctx.matrix, ctx.scoring
        *inputs, statistics, _, _ = ctx.saved_tensors
        if torch.is_grad_enabled():
            # A gradient that will itself be differentiated comes from the same formula, unfused.
            receiving, sending, x = (
                part.view_as(part) if part.requires_grad else part.detach().requires_grad_() for part in inputs
            )
            out = weigh(matrix.pattern, *attention_weights(matrix, receiving, sending, scoring[0]), x, *scoring[1:])
            gradients = torch.autograd.grad(out, (receiving, sending, x), grad, create_graph=True)
        else:
            transposed, origin = matrix.pattern.transposed()
            values = matrix.transposed().values
            structure = matrix.pattern.csr, transposed.csr, origin, matrix.values, values, _loops(matrix)
            gradients = kernels_for(grad).attend_backward(*structure, *inputs, statistics, grad, *scoring)
        return None, None, *gradients
