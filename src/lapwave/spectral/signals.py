"""Checking the values of a user's signal."""

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.sparse.backends import is_symbolic


def check_finite(signal: Tensor, row: str = "node") -> None:
    """Refuse a gap in `(nodes,)` or `(..., nodes, features)`, where it would spread to every output."""
    if is_symbolic() or torch.compiler.is_compiling() or signal.is_meta or signal.detach().sum().isfinite():
        return
    if len(broken := (~signal.isfinite()).nonzero()):
        raise InputError(
            f"The signal is NaN or infinite at {row} {int(broken[0, -min(signal.dim(), 2)])}, which would spread over "
            "the whole result. Fill in the missing values first, as `lapwave.signal.fill` does."
        )
