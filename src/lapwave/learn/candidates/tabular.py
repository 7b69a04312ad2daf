"""The usual models for a table of cases, which know no graph: a linear model and boosted trees.

Each learns from the `split.train` rows, is tuned on the `split.validation` rows, and predicts every row.
"""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.extmath import randomized_svd

from lapwave.data.features import Features
from lapwave.data.splits import Split
from lapwave.data.targets import Quantity, Target
from lapwave.learn.candidates.forest import Forest
from lapwave.learn.candidates.pipeline import Affine, Stage
from lapwave.sparse import SparseMatrix

_PENALTIES = 10.0 ** np.arange(3, -3.5, -0.5)
_STEPS = 40
_TREES = 400
_KEPT_COLUMNS = 64
_COMPONENTS = 32
_DECOMPOSED_ROWS = 50_000
MOST_BOOSTED_OUTPUTS = 200


class Fit(NamedTuple):
    """A model's `predictions` for every row, and the `stages` that give a network's outputs for any other rows."""

    predictions: np.ndarray
    stages: list[Stage]

    def after(self, *stages: Stage) -> "Fit":
        """The same model, reading what these stages make of its input."""
        return Fit(self.predictions, [*stages, *self.stages])


def merit(target: Target, predictions: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """A key that is larger for better predictions: the leading score, and then the loss."""
    score = target.tuned(predictions, truth).score(predictions, truth)
    loss = target.loss(target.outputs(torch.from_numpy(predictions)), torch.from_numpy(truth))
    return -np.inf if score is None else score, -loss.item()


def best_of(candidates: Iterable[Fit], truth: np.ndarray, split: Split, target: Target) -> Fit:
    """The candidate that does best on the validation rows."""
    return max(candidates, key=lambda fit: merit(target, fit.predictions[split.validation], truth[split.validation]))


def prior(known: np.ndarray, target: Target) -> np.ndarray:
    """`(width,)`: the classes' or labels' shares in the `known` truth, or its mean."""
    counted = np.count_nonzero(~np.isnan(known), axis=0)
    return target.as_predictions(known).sum(axis=0, dtype=float) / np.maximum(counted, 1)


def constant(x: Features, truth: np.ndarray, split: Split, target: Target) -> Fit:
    """The prior of the training rows, whatever `x` holds."""
    shares = prior(truth[split.train], target)
    stage = Affine(weight=torch.zeros(x.shape[1], target.width), bias=target.outputs(torch.from_numpy(shares)))
    return Fit(np.tile(shares, (len(truth), 1)), [stage])


def linear(x: Features, truth: np.ndarray, split: Split, target: Target) -> Fit:
    """Logistic or ridge regression, with the L2 penalty that does best."""
    return best_of(_linear_path(x, truth, split, target), truth, split, target)


def _linear_path(x: Features, truth: np.ndarray, split: Split, target: Target) -> Iterator[Fit]:
    """Predictions under ever weaker penalties, each fit starting from the last, until validation gets worse."""
    fitted, every = (
        SparseMatrix.from_matrix(rows) if sp.issparse(rows) else torch.from_numpy(rows) for rows in (x[split.train], x)
    )
    known, held_out = torch.from_numpy(truth[split.train]), torch.from_numpy(truth[split.validation])
    weights = torch.zeros(x.shape[1], target.width, dtype=torch.float32, requires_grad=True)
    bias = target.outputs(torch.from_numpy(prior(truth[split.train], target))).float().requires_grad_()
    losses: list[float] = []
    for penalty in _PENALTIES / len(known):

        def objective(penalty: float = penalty) -> torch.Tensor:
            weights.grad = bias.grad = None
            value = target.loss(fitted @ weights + bias, known) + penalty / 2 * weights.square().sum()
            value.backward()
            return value.detach()

        torch.optim.LBFGS(
            [weights, bias], max_iter=_STEPS, tolerance_change=1e-6, history_size=8, line_search_fn="strong_wolfe"
        ).step(objective)
        outputs = every @ weights.detach() + bias.detach()
        stage = Affine(weight=weights.detach().clone(), bias=bias.detach().clone())
        yield Fit(target.activate(outputs).numpy(), [stage])
        losses.append(target.loss(outputs[split.validation], held_out).item())
        if len(losses) - np.argmin(losses) > 2:
            return


def narrowed(x: Features, seed: int) -> tuple[np.ndarray, list[Stage]]:
    """`x` in a width that trees can search, and any stage that does the same to other rows.

    That is its 64 fullest columns, and 32 singular vectors of the rest. A column that is zero in nine rows of ten
    goes with the rest.
    """
    if x.shape[1] <= _KEPT_COLUMNS + _COMPONENTS:
        return x if isinstance(x, np.ndarray) else x.toarray(), []
    filled = (x != 0).mean(axis=0)
    fullest = np.argsort(-filled, kind="stable")[:_KEPT_COLUMNS]
    is_kept = np.isin(np.arange(x.shape[1]), fullest[filled[fullest] > 0.1])
    kept = np.flatnonzero(is_kept)
    rest = x[:: 1 + x.shape[0] // _DECOMPOSED_ROWS][:, ~is_kept]
    directions = randomized_svd(rest, _COMPONENTS, n_iter=4, flip_sign=False, random_state=seed)[2]
    projection = np.zeros((x.shape[1], len(kept) + len(directions)), np.float32)
    projection[kept, np.arange(len(kept))] = 1
    projection[~is_kept, len(kept) :] = directions.T
    return x @ projection, [Affine(weight=projection, bias=torch.zeros(projection.shape[1]))]


def trees(x: np.ndarray, truth: np.ndarray, split: Split, target: Target, seed: int) -> Fit:
    """scikit-learn's histogram boosting, stopped early. Each class or label needs trees of its own, so where there
    are many, each gets fewer and larger steps.
    """
    rounds = int(np.clip(_TREES // target.width, 15, 300))
    options = {
        "max_iter": rounds,
        "learning_rate": float(np.clip(12 / rounds, 0.07, 0.3)),
        "min_samples_leaf": int(np.clip(len(split.train) // 30, 1, 20)),
        "max_leaf_nodes": 20,
        "l2_regularization": 1.0,
        "max_features": 0.3,
        "max_bins": 63,
        "random_state": seed,
    }
    predictions = constant(x, truth, split, target).predictions
    forest = Forest(target.outputs(torch.from_numpy(predictions[0])).numpy().copy())
    if isinstance(target, Quantity):
        scaled = target.outputs(torch.from_numpy(truth)).numpy()
        model = _boosted(HistGradientBoostingRegressor(**options), x, scaled, split.train, split.validation)
        forest.add(model, [0])
        return Fit(target.activate(torch.from_numpy(model.predict(x)[:, None])).numpy(), [forest.stage()])
    for place, column in enumerate(truth.reshape(len(truth), -1).T):
        train = split.train[~np.isnan(column[split.train])]
        if len(seen := np.unique(column[train])) < 2:
            continue
        validation = split.validation[np.isin(column[split.validation], seen)]
        model = _boosted(HistGradientBoostingClassifier(**options), x, column, train, validation)
        if target.kind == "classes":
            predictions[:, seen] = model.predict_proba(x)
            forest.add(model, seen)
        else:
            predictions[:, place] = model.predict_proba(x)[:, 1]
            forest.add(model, [place])
    return Fit(predictions, [forest.stage()])


def _boosted(model: Any, x: np.ndarray, y: np.ndarray, train: np.ndarray, validation: np.ndarray) -> Any:
    held_out = {"X_val": x[validation], "y_val": y[validation]} if len(validation) else {}
    with warnings.catch_warnings():
        # scikit-learn takes many small classes for a quantity, in words that fit no option of ours.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return model.set_params(early_stopping=bool(held_out)).fit(x[train], y[train], **held_out)
