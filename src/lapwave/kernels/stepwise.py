"""A recurrence as one sparse product after another, for back ends that gain nothing from running it whole."""

from collections import deque
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from lapwave.kernels.epilogue import IDENTITY


def stepwise(spmm: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`recur` from a back end's `spmm`."""

    def recur(
        csr: Sequence[Tensor],
        values: Tensor,
        diagonal: Tensor | None,
        x: Tensor,
        previous: Tensor,
        steps: Sequence[float],
        count: int,
    ) -> Tensor:
        """The last `count` of the yₖ₊₁ = scale M yₖ + shift yₖ + back yₖ₋₁ + factor x, from y₀ = x, stacked.

        M is square, without heads, and the signals are float32 or float64. `steps` holds those four numbers for
        each step in turn, and there are at least `count` steps. A signal with a factor of 0 is not read.
        """
        results = deque[Tensor](maxlen=count)
        y = x
        for k in range(0, len(steps), 4):
            scale, shift, *factors = steps[k : k + 4]
            added = [signal for factor, signal in zip(factors, (previous, x), strict=True) if factor]
            terms = scale, shift, added, [factor for factor in factors if factor]
            previous, y = y, spmm(csr, values, diagonal, y, *terms, None, IDENTITY, 0.0, None)
            results.append(y)
        return torch.stack(list(results))

    return recur
