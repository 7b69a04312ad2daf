"""Spectral bounds, the Fourier basis, differences along edges, and polynomials of a matrix."""

from lapwave.sparse.recurrences import clenshaw, terms
from lapwave.spectral import polynomials
from lapwave.spectral.bounds import lambda_max
from lapwave.spectral.calculus import dirichlet_energy, divergence, gradient
from lapwave.spectral.fourier import FourierBasis, fourier_basis

__all__ = [
    "FourierBasis",
    "clenshaw",
    "dirichlet_energy",
    "divergence",
    "fourier_basis",
    "gradient",
    "lambda_max",
    "polynomials",
    "terms",
]
