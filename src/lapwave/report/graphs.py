"""The report's sections on an estimator of whole graphs."""

from itertools import pairwise
from typing import Any

import numpy as np

from lapwave.data.labels import Labels
from lapwave.data.metrics import format_score, metric_name
from lapwave.data.targets import Quantity, Target
from lapwave.graph import GraphBatch
from lapwave.learn.graphs.estimators import GraphEstimator
from lapwave.report.diagnostics import training_curves
from lapwave.report.nodes import quality
from lapwave.report.section import Section, Table

_GROUPS = 4
_FEWEST_IN_A_GROUP = 20


def sections(estimator: GraphEstimator, graphs: GraphBatch, xs: Any, y: Any) -> list[Section]:
    """The sections on an estimator that has just been fitted to these data."""
    target, split = estimator.target_, estimator.split_
    labels = (Labels.of_quantity if isinstance(target, Quantity) else Labels.of_classes)(y, graphs.num_graphs, "graph")
    judged = split.test if len(split.test) else split.validation
    predictions, truth = estimator.estimate(graphs, xs)[judged], target.encode(labels.values)[judged]
    by_size = _by_size(target, predictions, truth, graphs.sizes.numpy(force=True)[judged])
    return [*quality(target, predictions, truth), *by_size, training_curves(estimator.histories_)]


def _by_size(target: Target, predictions: np.ndarray, truth: np.ndarray, sizes: np.ndarray) -> list[Section]:
    shares = np.linspace(0, 1, min(_GROUPS, len(sizes) // _FEWEST_IN_A_GROUP) + 1)[:-1]
    bounds = [*np.unique(np.quantile(sizes, shares, method="lower")), np.inf]
    # Within a group the values may hardly vary, and R² would say little.
    metric = "mae" if isinstance(target, Quantity) else target.metric
    rows = []
    for low, high in pairwise(bounds):
        group = (low <= sizes) & (sizes < high)
        score = format_score(metric, target.score(predictions[group], truth[group], metric))
        rows.append((f"{low:,} to {sizes[group].max():,}", int(group.sum()), score))
    text = "Whether the model serves small and large graphs alike. Each score rests on few graphs, so it is noisy."
    table = Table(["Nodes", "Graphs", f"Score ({metric_name(metric)})"], rows)
    return [Section("By size of graph", text, tables=[table])] if len(rows) > 1 else []
