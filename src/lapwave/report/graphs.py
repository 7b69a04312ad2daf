"""The report's sections on an estimator of whole graphs."""

from itertools import pairwise

import numpy as np

from lapwave.data.dataset import Dataset
from lapwave.data.metrics import format_score, metric_name
from lapwave.data.targets import Target
from lapwave.graph import GraphBatch
from lapwave.learn.graphs.estimators import GraphEstimator
from lapwave.report import held_out
from lapwave.report.section import Section, Table

_GROUPS = 4
_FEWEST_IN_A_GROUP = 20


def sections(estimator: GraphEstimator, data: Dataset) -> list[Section]:
    """The sections on an estimator that has just been fitted to these data."""
    assert isinstance(data.graph, GraphBatch)
    cases = held_out.held_out_cases(estimator)
    sizes = data.graph.sizes.numpy(force=True)[cases]
    by_size = _by_size(estimator.target_, estimator.predictions_[cases], estimator.truth_[cases], sizes)
    return [*held_out.sections(estimator), *by_size]


def _by_size(target: Target, predictions: np.ndarray, truth: np.ndarray, sizes: np.ndarray) -> list[Section]:
    shares = np.linspace(0, 1, min(_GROUPS, len(sizes) // _FEWEST_IN_A_GROUP) + 1)[:-1]
    bounds = [*np.unique(np.quantile(sizes, shares, method="lower")), np.inf]
    metric = target.group_metric
    rows = []
    for low, high in pairwise(bounds):
        group = (low <= sizes) & (sizes < high)
        score = format_score(metric, target.score(predictions[group], truth[group], metric))
        rows.append((f"{low:,} to {sizes[group].max():,}", int(group.sum()), score))
    text = "Whether the model serves small and large graphs alike. Each score rests on few graphs, so it is noisy."
    table = Table(["Nodes", "Graphs", f"Score ({metric_name(metric)})"], rows)
    return [Section("By size of graph", text, tables=[table])] if len(rows) > 1 else []
