"""Attention over a row's neighbours. Scores are `(nodes, heads)` and messages `(nodes, heads, width)`."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from lapwave.kernels.reference.dense import activate, dropped, scrambled, widened
from lapwave.kernels.reference.products import reduce_entries
from lapwave.kernels.reference.structure import entry_rows

# Only an entry of weight 0 can lie above the row's maximum; this keeps its 0 · exp finite.
LARGEST_EXPONENT = 60.0


def dropped_attention(alpha: Tensor, rows: Tensor, columns: Tensor, dropout: float, seed: Tensor | None) -> Tensor:
    """Dropout of pair (i, j) in head h by the index `hash(i) + j heads + h`, the same in either order."""
    if seed is None:
        return alpha
    heads = torch.arange(alpha.shape[1], device=alpha.device)
    pairs = scrambled(rows.long(), seed) + columns.long() * alpha.shape[1]
    return dropped(alpha, dropout, seed, pairs[:, None] + heads)


def _with_loops(rows: Tensor, columns: Tensor, values: Tensor, diagonal: Tensor) -> tuple[Tensor, ...]:
    nodes = torch.arange(diagonal.shape[0], device=rows.device)
    return torch.cat([rows, nodes]), torch.cat([columns, nodes]), torch.cat([values, diagonal])[:, None]


def _sum_by(index: Tensor, values: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add(0, index, values)


def attend(
    csr: Sequence[Tensor],
    values: Tensor,
    diagonal: Tensor,
    receiver_scores: Tensor,
    sender_scores: Tensor,
    x: Tensor,
    slope: float,
    attention_dropout: float,
    attention_seed: Tensor | None,
    bias: Tensor | None,
    function: int,
    dropout: float,
    seed: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """activate(Σⱼ dropout(αᵢⱼ) x[j]), αᵢⱼ ∝ wᵢⱼ exp(leaky_relu(receiver_scores[i] + sender_scores[j])).

    The weights w are the values, and the diagonal as one more entry (i, i). A row without weight gives 0.
    The second result, `(rows, 2, heads)`, holds each row's largest logit m among entries of positive
    weight, and r = 1 / Σ w exp(logit − m), both 0 in a row without weight: α = w exp(logit − m) r.
    """
    rows, columns, weights = _with_loops(entry_rows(csr), csr[1], values, diagonal)
    logits = leaky_relu(receiver_scores[rows] + sender_scores[columns], slope)
    live = torch.where(weights > 0, logits.detach(), -torch.inf)
    top = torch.full_like(receiver_scores, -torch.inf)
    top = top.scatter_reduce(0, rows[:, None].expand_as(live), live, "amax").nan_to_num(neginf=0.0)
    shares = weights * (logits - top[rows]).clamp(max=LARGEST_EXPONENT).exp()
    total = _sum_by(rows, shares, top.shape[0])
    inverse = (total != 0) / torch.where(total != 0, total, 1)
    alpha = dropped_attention(shares * inverse[rows], rows, columns, attention_dropout, attention_seed)
    out = _sum_by(rows, alpha[..., None] * widened(x)[columns], top.shape[0])
    return activate(out, bias, function, dropout, seed).to(x.dtype), torch.stack([top, inverse], 1)


def attend_backward(
    csr: Sequence[Tensor],
    transposed: Sequence[Tensor],
    origin: Tensor,
    values: Tensor,
    transposed_values: Tensor,
    diagonal: Tensor,
    receiver_scores: Tensor,
    sender_scores: Tensor,
    x: Tensor,
    statistics: Tensor,
    grad: Tensor,
    slope: float,
    attention_dropout: float,
    attention_seed: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `attend` at both scores and at x, from the gradient before its epilogue.

    `origin` gives the position in `csr` of each entry of `transposed`.
    """
    rows, columns, weights = _with_loops(entry_rows(csr), csr[1], values, diagonal)
    scores = receiver_scores[rows] + sender_scores[columns]
    top, inverse = statistics[rows].unbind(1)
    alpha = weights * (leaky_relu(scores, slope) - top).clamp(max=0).exp() * inverse
    kept = dropped_attention(alpha, rows, columns, attention_dropout, attention_seed)
    incoming = widened(grad)[rows]
    pull = kept * (incoming * widened(x)[columns]).sum(-1)
    d_logits = pull - alpha * _sum_by(rows, pull, grad.shape[0])[rows]
    d_scores = torch.where(scores > 0, d_logits, d_logits * slope)
    d_x = _sum_by(columns, kept[..., None] * incoming, x.shape[0]).to(x.dtype)
    return _sum_by(rows, d_scores, grad.shape[0]), _sum_by(columns, d_scores, x.shape[0]), d_x


def head_scores(x: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """⟨a, x[i]⟩ and ⟨b, x[i]⟩ for each node and head; `a` and `b` are `(heads, width)`."""
    return (x * a).sum(-1), (x * b).sum(-1)


def head_scores_backward(
    x: Tensor, a: Tensor, b: Tensor, grad_a: Tensor, grad_b: Tensor, addend: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `head_scores` at x, with the addend, and at both vectors."""
    by_a, by_b = grad_a[..., None], grad_b[..., None]
    return (addend + by_a * a + by_b * b).to(x.dtype).contiguous(), (by_a * x).sum(0), (by_b * x).sum(0)


def pair_scores(csr: Sequence[Tensor], a: Tensor, b: Tensor, attention: Tensor, slope: float) -> Tensor:
    """⟨attention, leaky_relu(a[i] + b[j])⟩ for each entry and head; `attention` is `(heads, width)`."""
    return (leaky_relu(widened(a)[entry_rows(csr)] + widened(b)[csr[1]], slope) * attention).sum(-1)


def pair_scores_backward(csr: Sequence[Tensor], grad: Tensor, a: Tensor, b: Tensor, slope: float) -> Tensor:
    """Σⱼ grad[i, j] leaky_relu′(a[i] + b[j]), in the type of `grad`: all gradients follow from this."""
    rising = widened(a)[entry_rows(csr)] + widened(b)[csr[1]] > 0
    return reduce_entries(csr, torch.where(rising, grad[..., None], grad[..., None] * slope), None, False)
