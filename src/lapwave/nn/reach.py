"""What a module declares of itself.

- `hops`: how many edges away a node's output reads features: 0, 1, k, or `GLOBAL` for all nodes.
- `needs_undirected`: whether it reads a Laplacian, which neither a directed graph nor a block has.
"""

import math

from torch import nn

GLOBAL = math.inf


def declared_hops(module: nn.Module) -> float | None:
    """The module's `hops`, or None if it has none. A subclass with a `forward` of its own inherits none."""
    for owner in (module, *type(module).__mro__):
        if "hops" in vars(owner):
            hops = module.hops
            return hops if isinstance(hops, int | float) else None
        if "forward" in vars(owner) and owner is not module:
            break
    return None


def hops_of(module: nn.Module) -> float:
    """The module's `hops`. Unknown means global."""
    hops = declared_hops(module)
    return GLOBAL if hops is None else hops


def needs_undirected(module: nn.Module) -> bool:
    """The module's `needs_undirected`, or if it declares none, whether any of its parts does."""
    if hasattr(module, "needs_undirected"):
        return bool(module.needs_undirected)
    return any(map(needs_undirected, module.children()))
