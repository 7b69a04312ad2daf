"""A layer's polynomial as a fixed filter."""

from torch import Tensor

from lapwave.filters import Response
from lapwave.spectral.polynomials import Recurrence, evaluate


def polynomial_response(recurrence: Recurrence, coefficients: Tensor) -> Response:
    """Σₖ cₖ Pₖ(λ). It holds a copy of the coefficients, so further training leaves it as it is."""
    fixed = coefficients.detach().clone()
    return Response(lambda eigenvalues: evaluate(recurrence, eigenvalues) @ fixed.to(eigenvalues))
