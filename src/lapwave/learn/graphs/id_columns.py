"""Keep the ids of nodes and of graphs out of the features of whole graphs."""

import polars as pl

from lapwave.data.frames import check_frame
from lapwave.data.inputs import FeatureBlock
from lapwave.graph import GraphBatch
from lapwave.tables.frames import has_id_name


def without_ids(graphs: GraphBatch, blocks: list[FeatureBlock]) -> tuple[list[FeatureBlock], list[str]]:
    """The blocks with their columns of ids emptied, so that those give no input, and the warnings on the frames.

    All rows are looked at, since a row counter has gaps among the training graphs. A graph's id repeats in its nodes,
    so it shows only in a table with one row for each graph.
    """
    sizes = graphs.sizes.numpy(force=True)
    lasts = sizes.cumsum()[sizes > 0] - 1
    kept = []
    warnings: list[str] = []
    for block in blocks:
        if isinstance(block, pl.DataFrame):
            named = [cells[lasts] for cells in block if has_id_name(cells.name)]
            for ids, said in (check_frame(block), check_frame(pl.DataFrame(named))):
                block = block.with_columns(pl.lit(None, pl.String).alias(name) for name in ids)
                warnings += said
        kept.append(block)
    return kept, list(dict.fromkeys(warnings))
