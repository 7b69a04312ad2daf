"""Polynomial bases in λ, each a three-term recurrence, and changes of coefficients into Chebyshev's."""

import math

import numpy as np
import scipy
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.sparse.recurrences import Recurrence, RecurrenceStep


def check_degree(degree: int) -> None:
    """Refuse what cannot be a highest power."""
    if not isinstance(degree, int | np.integer) or degree < 0:
        raise InputError(f"The degree is the highest power, a whole number from 0, but got {degree!r}.")


def monomial(degree: int, scale: float = 1.0, shift: float = 0.0) -> Recurrence:
    """The powers of scale · λ + shift. With −1 and 1, these are the powers of I − L."""
    check_degree(degree)
    return (RecurrenceStep(scale, shift),) * degree


def chebyshev(degree: int, high: float = 2.0, low: float = 0.0) -> Recurrence:
    """Tₖ(t), where t rises from −1 at λ = `low` to 1 at `high`.

    >>> evaluate(chebyshev(2), torch.tensor([0.0, 1.0, 2.0])).T
    tensor([[ 1.,  1.,  1.],
            [-1.,  0.,  1.],
            [ 1., -1.,  1.]])
    """
    check_degree(degree)
    scale, shift = _onto_unit_interval(high, low)
    return (RecurrenceStep(scale, shift), *[RecurrenceStep(2 * scale, 2 * shift, -1.0)] * degree)[:degree]


def jacobi(degree: int, a: float = 1.0, b: float = 1.0, high: float = 2.0, low: float = 0.0) -> Recurrence:
    """Pₖ^(a,b)(t), where t runs from −1 at λ = `low` to 1 at `high`.

    They are orthogonal under the weight (1 − t)ᵃ (1 + t)ᵇ. For t = 1 − λ, pass `high=0, low=2`.
    """
    check_degree(degree)
    if min(a, b) <= -1:
        raise InputError(f"Jacobi's exponents must lie above −1, but are {a} and {b}.")
    scale, shift = _onto_unit_interval(high, low)
    steps = [RecurrenceStep((a + b + 2) / 2, (a - b) / 2)]
    for k in range(1, degree):
        total = 2 * k + a + b
        divisor = 2 * (k + 1) * (k + a + b + 1) * total
        steps.append(
            RecurrenceStep(
                (total + 1) * (total + 2) * total / divisor,
                (total + 1) * (a * a - b * b) / divisor,
                -2 * (k + a) * (k + b) * (total + 2) / divisor,
            )
        )
    return tuple(
        [RecurrenceStep(step.scale * scale, step.scale * shift + step.shift, step.back) for step in steps[:degree]]
    )


def _onto_unit_interval(high: float, low: float) -> tuple[float, float]:
    if not 0 < abs(high - low) < math.inf:
        raise InputError(f"A basis needs a finite interval of λ that is not empty, but got {low} to {high}.")
    return 2 / (high - low), -(high + low) / (high - low)


def evaluate(recurrence: Recurrence, eigenvalues: Tensor) -> Tensor:
    """Pₖ(λ) for every k, on a new last axis of length degree + 1."""
    terms = [torch.zeros_like(eigenvalues), torch.ones_like(eigenvalues)]
    for scale, shift, back in recurrence:
        terms.append((scale * eigenvalues + shift) * terms[-1] + back * terms[-2])
    return torch.stack(terms[1:], -1)


def chebyshev_nodes(count: int, high: float = 2.0) -> Tensor:
    """The roots of T of degree `count`, rising from near 0 to near `high`, in float64."""
    angles = (torch.arange(count, dtype=torch.float64, device="cpu") + 0.5) * (math.pi / count)
    return high * (angles / 2).sin() ** 2


def interpolation_to_chebyshev(degree: int) -> Tensor:
    """The float64 matrix C for which `C @ values` are the Chebyshev coefficients of the polynomial that has
    these values at `chebyshev_nodes(degree + 1)`: ChebNetII's parameters (He et al. 2022).
    """
    check_degree(degree)
    matrix = scipy.fft.dct(np.eye(degree + 1)[::-1], axis=0) / (degree + 1)
    matrix[0] /= 2
    return torch.from_numpy(matrix)


def bernstein_to_chebyshev(degree: int) -> Tensor:
    """The float64 matrix C for which `C @ θ` are the Chebyshev coefficients of BernNet's (He et al. 2021)
    Σ θₖ binom(degree, k) sᵏ (1 − s)^(degree − k), s = λ / λmax, which then takes only `degree` products.
    """
    change = interpolation_to_chebyshev(degree)
    s = chebyshev_nodes(degree + 1, 1.0).numpy()[:, None]
    k = np.arange(degree + 1)
    return change @ torch.from_numpy(scipy.special.binom(degree, k) * s**k * (1 - s) ** (degree - k))
