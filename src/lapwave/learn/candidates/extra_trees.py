"""Extremely randomised trees (Geurts et al. 2006). They have nothing to tune, and one forest serves all outputs."""

from typing import Any

import numpy as np
import torch

from lapwave.data.features import Features
from lapwave.data.targets import Classes
from lapwave.deferred import ExtraTreesClassifier, ExtraTreesRegressor
from lapwave.learn.candidates.forest import rounded_down
from lapwave.learn.candidates.pipeline import AveragedTrees, averageable, link_of
from lapwave.learn.candidates.tabular import Fit, Rows

# The bound on leaves is one on the size of a saved run.
_SETTINGS = {"max_features": 0.2, "min_samples_leaf": 3, "max_leaf_nodes": 400}
# A tree of many rows is steadier, so fewer of them will do.
_ROWS_IN_ALL_TREES = 300_000
_TREES = (40, 100)
# No class is ruled out because no tree happened to name it.
_PRIOR_SHARE = 0.02


def extra_trees(x: Features, rows: Rows, **settings: Any) -> Fit:
    """scikit-learn's, with any changes to its `settings`. A gap among several targets counts as that one's mean."""
    target = rows.target
    train = rows.split.train
    truth = rows.truth[train]
    count = int(np.clip(_ROWS_IN_ALL_TREES // len(train), *_TREES))
    options = {
        **_SETTINGS,
        "n_estimators": count,
        "random_state": rows.seed,
        "n_jobs": torch.get_num_threads(),
        **settings,
    }
    if isinstance(target, Classes):
        model = ExtraTreesClassifier(**options).fit(x[train], truth)
        to_outputs = np.eye(target.width)[model.classes_]
    else:
        values = np.where(np.isnan(truth), rows.prior, truth).reshape(len(train), -1)
        values = averageable(target, torch.from_numpy(values)).numpy()
        model = ExtraTreesRegressor(**options).fit(x[train], values[:, 0] if target.width == 1 else values)
        to_outputs = np.eye(target.width)

    trees = [each.tree_ for each in model.estimators_]
    sizes = np.array([tree.node_count for tree in trees])
    roots = sizes.cumsum() - sizes
    children = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    is_leaf = children[:, 0] < 0
    children = np.where(is_leaf[:, None], np.arange(len(children))[:, None], children + roots.repeat(sizes)[:, None])
    order = np.argsort(~is_leaf, kind="stable")  # Leaves come first, since only they have a value.
    places = order.argsort()
    value = np.vstack([tree.value.reshape(tree.node_count, -1) for tree in trees])[is_leaf] @ to_outputs
    are_shares = bool(link_of(target))
    stage = AveragedTrees(
        roots=places[roots],
        feature=np.concatenate([tree.feature for tree in trees]).clip(min=0)[order],
        threshold=rounded_down(np.concatenate([tree.threshold for tree in trees]))[order],
        children_of=places[children[order]],
        value=value + _PRIOR_SHARE * (rows.prior - value) if are_shares else value,
        depth=max(tree.max_depth for tree in trees),
    )
    means = stage(torch.from_numpy(x if isinstance(x, np.ndarray) else x.toarray()))
    return Fit(target.outputs(means) if are_shares else means, stage, link=link_of(target))
