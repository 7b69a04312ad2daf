"""Copy scikit-learn's boosted trees into arrays. It has no public way to them, so a test compares the predictions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lapwave.learn.candidates.pipeline import Trees

_NODE = [("feature_idx", int), ("num_threshold", float), ("left", int), ("right", int), ("value", float)]


class Forest:
    """The trees of several models, each of which gives some of the outputs. The others stay at `bias`."""

    def __init__(self, bias: np.ndarray) -> None:
        self.bias = bias.astype(np.float32)
        self.trees: list[np.ndarray] = []
        self.places: list[int] = []
        self.depth = 0

    def add(self, model: Any, outputs: Iterable[int]) -> None:
        """For two classes, scikit-learn fits only the log-odds of the second."""
        places = list(outputs)
        self.bias[places] = 0
        places = places[-model.n_trees_per_iteration_ :]
        self.bias[places] = model._baseline_prediction.ravel()
        for predictors in model._predictors:
            self.trees += [_with_leaves_as_loops(predictor.nodes) for predictor in predictors]
            self.places += places
            self.depth = max(self.depth, *(predictor.get_max_depth() for predictor in predictors))

    def stage(self) -> Trees:
        sizes = np.array([len(tree) for tree in self.trees], int)
        roots = sizes.cumsum() - sizes
        nodes = np.concatenate([np.zeros(0, _NODE), *self.trees])
        return Trees(
            bias=self.bias,
            roots=roots,
            output=np.array(self.places, int),
            feature=nodes["feature_idx"].copy(),
            threshold=rounded_down(nodes["num_threshold"]),
            children_of=np.column_stack([nodes["left"], nodes["right"]]) + roots.repeat(sizes)[:, None],
            value=nodes["value"].copy(),
            depth=self.depth,
        )


def _with_leaves_as_loops(nodes: np.ndarray) -> np.ndarray:
    tree = nodes[[name for name, _ in _NODE]].astype(_NODE)
    leaves = np.flatnonzero(nodes["is_leaf"])
    tree["left"][leaves] = tree["right"][leaves] = leaves
    return tree


def rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """In float32, such that the same float32 inputs lie above them."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
