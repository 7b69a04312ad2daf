"""Chebyshev series of a matrix, several at once, in memory that does not grow with the degree.

With coefficients C of `(bands, degree + 1)` and hⱼ = Σₖ C[j, k] Tₖ on [0, high], analysis takes x to every
hⱼ(M) x, and synthesis takes signals cⱼ to Σⱼ hⱼ(M) cⱼ. Each is the other's gradient, so autograd need not
keep the terms: the backward pass computes them again.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lapwave.sparse import sddmm
from lapwave.sparse.backends import is_symbolic
from lapwave.sparse.products import Scaled
from lapwave.sparse.recurrences import apply_polynomial, clenshaw, term_blocks, terms
from lapwave.sparse.values import Values
from lapwave.spectral.polynomials import Recurrence, chebyshev

# Terms combined in one dense product. One at a time, every band would be read and written for each term.
_BLOCK = 6


def apply_series(matrix: Values, high: float, coefficients: Tensor, signal: Tensor) -> Tensor:
    """The analysis of `(nodes, features)`, or the synthesis of `(bands, nodes, features)`: each gives the other."""
    matrix = matrix.to_dtype(signal.dtype)
    coefficients = coefficients.to(signal.dtype).to(signal.device)  # In this order, for a device without float64.
    recurrence = chebyshev(coefficients.shape[1] - 1, high)
    # Between two products, the parts of a graph must exchange rows, so no kernel can run the whole loop.
    if matrix.pattern.parts or is_symbolic() or torch.compiler.is_compiling():
        return _recorded(matrix, recurrence, coefficients, signal)
    # `_fused` is not differentiable on any back end, so every gradient needs the node.
    if not (torch.is_grad_enabled() and (signal.requires_grad or coefficients.requires_grad or matrix.requires_grad)):
        return _fused(matrix, recurrence, coefficients, signal.contiguous())
    return _Series.apply(matrix.values, matrix.diagonal, coefficients, signal.contiguous(), matrix, recurrence)


def _recorded(matrix: Values, recurrence: Recurrence, coefficients: Tensor, signal: Tensor) -> Tensor:
    """Either direction in steps that autograd records, for tracing and for second derivatives."""
    if signal.dim() == 2:
        return sum(  # type: ignore[return-value]
            coefficients[:, k, None, None] * term for k, term in enumerate(terms(matrix, recurrence, signal))
        )
    return clenshaw(matrix, recurrence, lambda k: (1.0, torch.tensordot(coefficients[:, k], signal, 1)))


class _Series(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        diagonal: Tensor,
        coefficients: Tensor,
        signal: Tensor,
        matrix: Values,
        recurrence: Recurrence,
    ) -> Tensor:
        ctx.matrix = matrix
        ctx.recurrence = recurrence
        ctx.save_for_backward(values, diagonal, coefficients, signal)
        return _fused(matrix, recurrence, coefficients, signal)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        matrix = ctx.matrix
        recurrence = ctx.recurrence
        wanted = ctx.needs_input_grad
        saved = ctx.saved_tensors
        if torch.is_grad_enabled():
            # Aliases keep apart the gradients of inputs that derive from one another.
            aliases = [tensor.view_as(tensor) for tensor in saved]
            matrix = Values(matrix.pattern, aliases[0], aliases[1])
            inputs = [alias for alias, wants in zip(aliases, wanted, strict=False) if wants]
            out = _recorded(matrix, recurrence, aliases[2], aliases[3])
            found = iter(torch.autograd.grad(out, inputs, grad, create_graph=True, allow_unused=True))
            return tuple(next(found) if wants else None for wants in wanted)
        coefficients = saved[2]
        signal = saved[3]
        grad = grad.contiguous()
        adjoint = matrix.transposed()
        d_values = d_diagonal = d_coefficients = None
        if any(wanted[:3]):
            # The output meets its gradient in Σⱼ ⟨cⱼ, hⱼ(M) x⟩, where synthesis has Mᵀ for M.
            analysis = signal.dim() == 2
            sides = (matrix, adjoint, signal, grad) if analysis else (adjoint, matrix, grad, signal)
            d_coefficients, last = _coefficient_gradient(sides[0], recurrence, sides[2], sides[3])
            if any(wanted[:2]) and recurrence:
                d_values, d_diagonal = _matrix_gradient(*sides[:2], recurrence, coefficients, last, sides[3], analysis)
            del last  # It holds a block of terms.
        d_signal = _fused(adjoint, recurrence, coefficients, grad) if wanted[3] else None
        return d_values, d_diagonal, d_coefficients, d_signal, None, None


def _fused(matrix: Values, recurrence: Recurrence, coefficients: Tensor, signal: Tensor) -> Tensor:
    """Either direction in kernels that autograd does not see, and that keep only a block of terms."""
    is_synthesis = signal.dim() == 3
    if len(coefficients) == 1:
        # Clenshaw's sum is part of each product's pass; adding up terms would take a pass of its own.
        bands = signal if is_synthesis else signal[None]
        if _are_readable(coefficients):
            out = apply_polynomial(matrix, recurrence, coefficients[0].tolist(), bands[0]).detach()
        else:
            out = clenshaw(matrix, recurrence, _mixtures(coefficients, bands))
        return out if is_synthesis else out[None]
    if is_synthesis:
        return clenshaw(matrix, recurrence, _mixtures(coefficients, signal))
    out = signal.new_empty(len(coefficients), *signal.shape)
    done = 0
    for block in term_blocks(matrix, recurrence, signal, _BLOCK):
        out.flatten(1).addmm_(coefficients[:, done : done + len(block)], block.flatten(1), beta=1 if done else 0)
        done += len(block)
    return out


def _are_readable(coefficients: Tensor) -> bool:
    """Reading learned coefficients back would make every training step wait for its GPU."""
    return coefficients.is_cpu or not (coefficients.requires_grad or coefficients.is_meta)


def _mixtures(coefficients: Tensor, bands: Tensor) -> Callable[[int], Scaled]:
    """Clenshaw's inputs Σⱼ C[j, k] cⱼ, for falling k."""
    if len(bands) == 1 and _are_readable(coefficients):
        factors = coefficients[0].tolist()
        only = bands[0]
        return lambda k: (factors[k], only)
    degree = coefficients.shape[1] - 1
    block = bands.new_empty(_BLOCK, *bands.shape[1:])

    def mixture(k: int) -> Scaled:
        place = k % _BLOCK
        if k == degree or place == _BLOCK - 1:
            torch.mm(coefficients[:, k - place : k + 1].T, bands.flatten(1), out=block[: place + 1].flatten(1))
        # Clenshaw keeps its first input for two steps, which may outlast the block.
        return 1.0, block[place].clone() if k == degree else block[place]

    return mixture


def _coefficient_gradient(
    matrix: Values, recurrence: Recurrence, x: Tensor, bands: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """⟨cⱼ, Tₖ(M) x⟩ for every j and k, and the last two terms."""
    products, last = [], [x]
    for block in term_blocks(matrix, recurrence, x, _BLOCK):
        products.append(block.flatten(1) @ bands.flatten(1).T)
        last = [*last, *block[-2:]][-2:]
    return torch.cat(products).T, last


def _matrix_gradient(
    matrix: Values,
    adjoint: Values,
    recurrence: Recurrence,
    coefficients: Tensor,
    last: list[Tensor],
    bands: Tensor,
    analysis: bool,
) -> tuple[Tensor, Tensor]:
    """Each of Clenshaw's sums meets one term, from the last to the first.

    Chebyshev's recurrence is the same in both directions, and stable, so the terms are run backwards.
    """
    falling = terms(matrix, recurrence[1:], *last)
    d_values = torch.zeros_like(matrix.values)
    d_diagonal = bands.new_zeros(matrix.shape[0])

    def add(scale: float, total: Tensor) -> None:
        pair = (total, next(falling)) if analysis else (next(falling), total)
        d_values.add_(sddmm((matrix if analysis else adjoint).pattern, *pair), alpha=scale)
        d_diagonal.add_(torch.einsum("nf,nf->n", *pair), alpha=scale)

    clenshaw(adjoint, recurrence, _mixtures(coefficients, bands), visit=add)
    return d_values, d_diagonal
