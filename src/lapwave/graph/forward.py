"""Turn the edges of a graph that lies in files forward in time, in bounded memory."""

import tempfile
from contextlib import ExitStack
from typing import IO

import numpy as np
import torch

from lapwave.graph.divided import DividedGraph
from lapwave.graph.graph import Graph
from lapwave.graph.mapped import mapped_graph, mapped_matrix, mapped_pattern, row_runs
from lapwave.graph.parts import from_each_part


def mapped_forward(graph: Graph, times: np.ndarray) -> Graph:
    """The graph without the edges from a later node to an earlier one, in nameless files; or itself, if it has none."""
    held = graph.held_rows()
    parts = graph.parts
    offsets, senders = (array.numpy() for array in held.pattern.csr[:2])
    is_weighted = held.values.stride(0) != 0
    own_times = times if parts is None else times[parts.nodes.numpy()]
    lengths = np.zeros(len(offsets), np.int64)
    degrees = np.zeros(len(own_times))
    with ExitStack() as stack:
        sender_file, weight_file = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        for rows, entries, receivers in row_runs(offsets):
            is_kept = times[senders[entries]] <= own_times[receivers]
            weights = held.values.numpy()[entries][is_kept]
            places = receivers[is_kept] - rows.start
            lengths[1:][rows] = np.bincount(places, minlength=rows.stop - rows.start)
            degrees[rows] = np.bincount(places, weights, rows.stop - rows.start)
            sender_file.write(senders[entries][is_kept].data)
            if is_weighted:
                weight_file.write(weights.data)
        kept = int(sum(from_each_part(lengths.sum(), parts)))
        if kept == sum(from_each_part(len(senders), parts)):
            return graph
        pattern = mapped_pattern(lengths.cumsum(), _mapped(sender_file, np.int32), held.shape, held.pattern.num_loops)
        values = _mapped(weight_file, np.float64) if is_weighted else None
    if not isinstance(graph, DividedGraph):
        return mapped_graph(pattern, values)
    all_degrees = graph.parts.joined(torch.from_numpy(degrees))
    return DividedGraph(mapped_matrix(pattern, values), graph.parts, all_degrees, graph.loop_weights, kept, True)


def _mapped(file: IO[bytes], dtype: type) -> np.ndarray:
    file.flush()
    return np.asarray(np.memmap(file, dtype, "r")) if file.tell() else np.empty(0, dtype)
