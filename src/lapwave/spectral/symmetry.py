"""A Laplacian as the constant, symmetric matrix whose eigenvalues it has, and that matrix's null space."""

from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph import Laplacian
from lapwave.graph.divided import NEEDS_WHOLE
from lapwave.sparse import SparseMatrix


def check_laplacian(laplacian: Any, takes_parts: bool = False) -> None:
    """Refuse a matrix whose spectrum may be complex or negative, and unless the caller `takes_parts`, a part of one."""
    if not isinstance(laplacian, Laplacian):
        raise InputError(
            f"Expected a Laplacian, but got a {type(laplacian).__name__}. Take one from a graph, as in "
            "`graph.laplacian('sym')`; `Graph.from_adjacency(A)` makes a graph of a matrix."
        )
    if laplacian.pattern.parts and not takes_parts:
        raise InputError(NEEDS_WHOLE)


def root_degrees(laplacian: Laplacian) -> Tensor:
    """√degree, and 1 at an isolated node."""
    degrees = laplacian.degrees.detach()
    return torch.where(degrees > 0, degrees, 1).sqrt()


def symmetric_form(laplacian: Laplacian) -> SparseMatrix:
    """L without gradients. For `rw` it is D^½ L D^-½, the `sym` Laplacian."""
    assert laplacian.diagonal is not None
    values = laplacian.values.detach()
    if laplacian.kind == "rw":
        roots = root_degrees(laplacian)
        pattern = laplacian.pattern
        values = values * roots[pattern.rows] / roots[pattern.columns]
    return SparseMatrix(laplacian.pattern, values, laplacian.diagonal.detach(), symmetric=True, keeps=True)


def null_space(laplacian: Laplacian) -> tuple[Tensor, Tensor]:
    """Each node's component, and its entry in that component's unit null vector of `symmetric_form`."""
    labels = _components(laplacian)
    entries = root_degrees(laplacian)
    if laplacian.kind == "combinatorial":
        entries = torch.ones_like(entries)
    return labels, entries / labels.bincount(entries**2).sqrt()[labels]


def _components(laplacian: Laplacian) -> Tensor:
    """Numbered in the order of their first nodes. The rows go to SciPy as they are stored, with no sorting."""
    local, order = laplacian.pattern.cached("localized", laplacian.pattern.localized)
    offsets, columns = (part.numpy(force=True).astype(np.int32) for part in local.csr[:2])
    links = scipy.sparse.csr_array((laplacian.values.numpy(force=True).copy(), columns, offsets), laplacian.shape)
    links.eliminate_zeros()
    # In a symmetric matrix, the strong components are the weak ones, and need no transpose.
    labels = np.empty(len(order), np.int64)
    labels[order.numpy(force=True)] = scipy.sparse.csgraph.connected_components(links, connection="strong")[1]
    firsts = np.unique(labels, return_index=True)[1]
    return torch.from_numpy(firsts.argsort().argsort()[labels]).to(laplacian.device)


def seeded_normal(shape: tuple[int, ...], like: SparseMatrix | Tensor) -> Tensor:
    """Gaussian draws that are the same on every call and device, and leave torch's generator alone."""
    draws = torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.float32, device="cpu")
    return draws.to(like.device, like.dtype)
