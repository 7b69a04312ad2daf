"""What lies around a node, as columns for a model that knows no graph."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.data.features import normalize_rows
from lapwave.data.identity import undirected
from lapwave.data.roles import without_loops
from lapwave.graph import Graph

_FURTHER_HOPS = 2


def filtered(x: Tensor, graph: Graph, both_ways: bool) -> Tensor:
    """x, its mean over each node's senders, and x smoothed twice and four times with the node itself taking part.

    With `both_ways`, smoothing forgets the directions, and the mean over each node's receivers is added.
    """
    columns = [x, graph.mean_operator() @ x]
    if both_ways:
        receivers = normalize_rows(graph.to_scipy()) @ x.numpy(force=True)
        columns.append(torch.from_numpy(receivers).to(x))
    smoothing = (graph.to_undirected() if both_ways else graph).mean_operator(1.0)
    for _ in range(_FURTHER_HOPS):
        x = smoothing @ (smoothing @ x)
        columns.append(x)
    return torch.cat(columns, 1)


def nearby_labels(labels: np.ndarray, prior: np.ndarray, adjacency: sp.csr_array, both_ways: bool) -> np.ndarray:
    """The means of the known labels one edge and two edges away, less the `prior`, and how much lies behind each.

    `labels` is NaN where unknown. No node hears its own, so a training node's row is like that of any other. With
    `both_ways`, senders and receivers are told apart at one edge.
    """
    signal = np.column_stack([np.nan_to_num(labels - prior), ~np.isnan(labels).all(axis=1)])
    arrows = without_loops(adjacency)
    arrows /= arrows.data.mean() if arrows.nnz else 1
    links = undirected(arrows)
    step = normalize_rows(links)
    there_and_back = (links * step.T).sum(axis=1)
    totals = [arrows.T @ signal, links @ (step @ signal) - there_and_back[:, None] * signal]
    if both_ways:
        totals.append(arrows @ signal)
    # The prior weighs as much as one label. Rounding removes the trace that the subtraction leaves of a node's own.
    columns = [np.hstack([each[:, :-1] / (each[:, -1:] + 1), np.log1p(each[:, -1:])]) for each in totals]
    return np.hstack(columns).round(4).astype(np.float32)
