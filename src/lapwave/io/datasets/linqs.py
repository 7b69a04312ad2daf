"""The `.content` and `.cites` files of the LINQS group (Sen et al. 2008)."""

from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse

from lapwave.graph import Graph
from lapwave.io.datasets.node_dataset import NodeDataset, check_split
from lapwave.tables.ids import locate
from lapwave.wording import count


def read_linqs(cites: Path, split: int) -> NodeDataset:
    """Nodes are in the order of `.content`, and classes in that of their names. Unknown papers are left out."""
    check_split(split, 0)
    ids, *words, classes = zip(
        *map(str.split, cites.with_suffix(".content").read_text("ascii").splitlines()), strict=True
    )
    pairs = locate(pl.Series(cites.read_text("ascii").split()), pl.Series(ids)).reshape(-1, 2)
    is_known = (pairs >= 0).all(axis=1)
    source, target = pairs[is_known].T
    return NodeDataset.of(
        Graph.from_edges(source, target, num_nodes=len(ids)),
        scipy.sparse.csr_array(np.array(words, np.float32).T),
        np.unique(classes, return_inverse=True)[1],
        unused=[] if is_known.all() else [f"{count((~is_known).sum(), 'citation')} of unknown papers"],
    )
