"""Spectral work for a device without float64, such as Apple's `mps`, is done on the CPU."""

import torch

from lapwave.graph import Laplacian
from lapwave.sparse import row_sums


def on_host(laplacian: Laplacian) -> Laplacian:
    """The Laplacian in float64 on the CPU, without gradients.

    It is made again from the weights, since the rounding of its entries would split repeated eigenvalues.
    """
    with torch.no_grad():
        adjacency = laplacian.adjacency.to("cpu").to(torch.float64)
        return Laplacian(adjacency, row_sums(adjacency.pattern, adjacency.values), laplacian.kind)
