"""The two loops that apply polynomials of a matrix. They are adjoint, and each step is one fused pass.

Their steps are differentiable, and open to their caller. `apply_polynomial` and `term_blocks` hand a whole loop to
one kernel, which is faster on small graphs and needs fewer buffers on large ones.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lapwave.sparse.activation import NO_EPILOGUE, Epilogue, finish
from lapwave.sparse.backends import kernels_for, needs_node, runs_plain, sum_type
from lapwave.sparse.products import Scaled, check_signal, propagate
from lapwave.sparse.values import Values


class RecurrenceStep(NamedTuple):
    """Pₖ₊₁(λ) = (scale · λ + shift) Pₖ(λ) + back · Pₖ₋₁(λ)."""

    scale: float
    shift: float
    back: float = 0.0


# P₀ = 1, and each step gives the next polynomial: the length is the degree.
Recurrence = tuple[RecurrenceStep, ...]


def terms(matrix: Values, recurrence: Recurrence, x: Tensor, previous: Tensor | None = None) -> Iterator[Tensor]:
    """P₀(M) x = x, P₁(M) x, ... one by one, for `x` with the nodes first. The loop itself holds only the last two.

    `previous` is the term before `x`, for a recurrence that is taken up part of the way through.

    >>> import torch, lapwave as lw
    >>> walk = lw.Graph.from_edges([0, 1], [1, 2]).laplacian("rw")
    >>> list(terms(walk, lw.spectral.polynomials.chebyshev(1), torch.tensor([1.0, 2.0, 3.0])))
    [tensor([1., 2., 3.]), tensor([-2., -2., -2.])]
    """
    yield x
    for scale, shift, back in recurrence:
        addends = [(back, previous)] if back and previous is not None else []
        previous, x = x, propagate(matrix, x, scale, shift, addends)
        yield x


def clenshaw(
    matrix: Values,
    recurrence: Recurrence,
    inputs: Callable[[int], Scaled],
    *,
    lowest: int = 0,
    epilogue: Epilogue = NO_EPILOGUE,
    visit: Callable[[float, Tensor], None] | None = None,
) -> Tensor:
    """The epilogue of Σₖ Pₖ(M) cₖ xₖ, where `inputs(k)` gives the number cₖ and the signal xₖ.

    `inputs` is called once for each k, from the degree down to `lowest`, so only one xₖ need exist at a time.
    `visit(a, b)` is told of each product a · M b in turn: the matrix's gradient is made of these.
    """
    factor, total = inputs(len(recurrence))
    carried: list[Scaled] = []
    for k in range(len(recurrence) - 1, -1, -1):
        scale, shift, back = recurrence[k]
        if visit is not None:
            visit(factor * scale, total)
        addends = [inputs(k), *carried] if k >= lowest else carried
        following = propagate(matrix, total, factor * scale, factor * shift, addends, NO_EPILOGUE if k else epilogue)
        del addends  # The next input may then take this one's memory.
        carried = [(factor * back, total)] if back else []
        factor, total = 1.0, following
    return total if recurrence else finish(factor * total, epilogue)


def apply_polynomial(matrix: Values, recurrence: Recurrence, coefficients: Sequence[float], x: Tensor) -> Tensor:
    """Σₖ cₖ Pₖ(M) x for fixed numbers c and a square M without heads. Its gradient is the same sum with Mᵀ."""
    is_learned = matrix.requires_grad and torch.is_grad_enabled()
    if is_learned or not recurrence or x.dtype != sum_type(x.dtype) or runs_plain(x) or torch.compiler.is_compiling():
        return clenshaw(matrix, recurrence, lambda k: (coefficients[k], x))
    check_signal(x, matrix.shape[1], matrix.device)
    matrix = matrix.to_dtype(x.dtype)
    if needs_node(x):
        return _Polynomial.apply(matrix, recurrence, coefficients, x)
    # Clenshaw's loop starts from x itself, so the top coefficient goes into the two steps that read it.
    steps = []
    top = float(coefficients[-1])
    carried = 0.0
    for (scale, shift, back), coefficient in zip(recurrence[::-1], coefficients[-2::-1], strict=True):
        steps += [top * scale, top * shift, carried, float(coefficient)]
        top, carried = 1.0, top * back
    return kernels_for(x).recur(*matrix.operands, x, x, steps, 1)[0]


class _Polynomial(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Values, recurrence: Recurrence, coefficients: Sequence[float], x: Tensor) -> Tensor:
        ctx.matrix = matrix
        ctx.recurrence = recurrence
        ctx.coefficients = coefficients
        ctx.save_for_backward(*matrix.watched)
        # Not a view, which the caller could not change in place.
        return apply_polynomial(matrix, recurrence, coefficients, x).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _ = ctx.saved_tensors  # Raises if the values have been changed in place.
        return None, None, None, apply_polynomial(ctx.matrix.transposed(), ctx.recurrence, ctx.coefficients, grad)


def term_blocks(matrix: Values, recurrence: Recurrence, x: Tensor, size: int) -> Iterator[Tensor]:
    """`terms` without gradients, in stacks of up to `size`. x is float32 or float64, as M is, and is a stack alone."""
    check_signal(x, matrix.shape[1], matrix.device)
    yield x[None]
    previous = x
    for start in range(0, len(recurrence), size):
        steps = [float(number) for step in recurrence[start : start + size] for number in (*step, 0)]
        if not start:
            steps[2] = 0.0
        block = kernels_for(x).recur(*matrix.operands, x, previous, steps, len(steps) // 4)
        previous = block[-2] if len(block) > 1 else x
        x = block[-1]
        yield block
