"""Labels and networks by graph frequency, with polynomial band-pass filters and no eigendecomposition."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from lapwave.filters import BandPass, Bank
from lapwave.graph import Graph

BAND_EDGES = np.linspace(0, 2, 9)
# Jackson's kernel of this degree blurs a band's edge over about a third of the band's width.
_DEGREE = 40
# A band that holds less of the noise than this has no eigenvalues of its own.
_EMPTY = 1e-4


class Bands:
    """Eight equal bands of the spectrum of the symmetrised graph's normalised Laplacian."""

    def __init__(self, g: Graph) -> None:
        self.laplacian = g.to("cpu").to_undirected().laplacian("sym")
        self.bank = Bank(BandPass(*ends) for ends in pairwise(BAND_EDGES.tolist())).on(self.laplacian, degree=_DEGREE)

    def energy_shares(self, x: np.ndarray) -> np.ndarray:
        """xᵀh(L)x / xᵀx for each band h, summed over the columns of `x`: a sum of the Chebyshev moments xᵀTₖ(L)x.

        >>> import lapwave as lw
        >>> Bands(lw.graph.ring(10)).energy_shares(np.tile([[1.0], [-1.0]], (5, 1))).round(2).tolist()[-2:]
        [0.0, 1.0]
        """
        return np.einsum("bnf,nf->b", self.bank.analyze(x), x, dtype=float).clip(min=0) / np.square(x).sum()

    def gains(self, respond: Callable[[np.ndarray], np.ndarray], width: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean frequency of each band's noise z, and ‖respond(z)‖ / ‖z‖. Empty bands are left out.

        z is `(nodes, width)` with a mean square of 1. For a linear filter, the result is |h(λ)|.
        """
        white = np.random.default_rng(0).standard_normal((self.laplacian.shape[0], width), np.float32)
        found = []
        for noise in self.bank.analyze(white):
            if (power := np.square(noise).mean()) > _EMPTY:
                z = noise / np.sqrt(power)
                found.append(((z * (self.laplacian @ z)).mean(), np.linalg.norm(respond(z)) / np.sqrt(z.size)))
        return tuple(np.array(found).T)
