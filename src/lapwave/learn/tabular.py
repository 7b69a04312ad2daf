"""The usual models for a table of cases, which know no graph: a linear model and boosted trees.

Each learns from the `split.train` rows, is tuned on the `split.validation` rows, and predicts every row.
"""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.extmath import randomized_svd

from lapwave.learn.features import Features
from lapwave.learn.splits import Split
from lapwave.learn.targets import Target
from lapwave.sparse import SparseMatrix

_PENALTIES = 10.0 ** np.arange(3, -3.5, -0.5)
_STEPS = 40
_TREES = 400
_KEPT_COLUMNS = 64
_COMPONENTS = 32
_DECOMPOSED_ROWS = 50_000


def merit(target: Target, predictions: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """A key that is larger for better predictions: the leading score, and then the loss."""
    score = target.tuned(predictions, truth).score(predictions, truth)
    loss = target.loss(target.outputs(torch.from_numpy(predictions)), torch.from_numpy(truth))
    return -np.inf if score is None else score, -loss.item()


def best_of(candidates: Iterable[np.ndarray], truth: np.ndarray, split: Split, target: Target) -> np.ndarray:
    """Those among the candidate predictions that do best on the validation rows."""
    return max(candidates, key=lambda each: merit(target, each[split.validation], truth[split.validation]))


def prior(truth: np.ndarray, split: Split, target: Target) -> np.ndarray:
    """The same prediction for every row: the classes' or labels' shares in training, or the mean."""
    known = truth[split.train]
    counted = np.count_nonzero(~np.isnan(known), axis=0)
    return np.tile(target.as_predictions(known).sum(axis=0, dtype=float) / np.maximum(counted, 1), (len(truth), 1))


def linear(x: Features, truth: np.ndarray, split: Split, target: Target) -> np.ndarray:
    """Logistic or ridge regression, with the L2 penalty that does best."""
    return best_of(_linear_path(x, truth, split, target), truth, split, target)


def _linear_path(x: Features, truth: np.ndarray, split: Split, target: Target) -> Iterator[np.ndarray]:
    """Predictions under ever weaker penalties, each fit starting from the last, until validation gets worse."""
    fitted, every = (
        SparseMatrix.from_matrix(rows) if sp.issparse(rows) else torch.from_numpy(rows) for rows in (x[split.train], x)
    )
    known, held_out = torch.from_numpy(truth[split.train]), torch.from_numpy(truth[split.validation])
    weights = torch.zeros(x.shape[1], target.width, dtype=torch.float32, requires_grad=True)
    bias = target.outputs(torch.from_numpy(prior(truth, split, target)[0])).float().requires_grad_()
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
        yield target.activate(outputs).numpy()
        losses.append(target.loss(outputs[split.validation], held_out).item())
        if len(losses) - np.argmin(losses) > 2:
            return


def narrowed(x: Features, seed: int) -> np.ndarray:
    """`x` in a width that trees can search: its 64 fullest columns, and 32 singular vectors of the rest.

    A column that is zero in nine rows of ten goes with the rest.
    """
    if x.shape[1] <= _KEPT_COLUMNS + _COMPONENTS:
        return x if isinstance(x, np.ndarray) else x.toarray()
    filled = (x != 0).mean(axis=0)
    fullest = np.argsort(-filled, kind="stable")[:_KEPT_COLUMNS]
    is_kept = np.isin(np.arange(x.shape[1]), fullest[filled[fullest] > 0.1])
    kept, rest = x[:, is_kept], x[:: 1 + x.shape[0] // _DECOMPOSED_ROWS][:, ~is_kept]
    directions = randomized_svd(rest, _COMPONENTS, n_iter=4, flip_sign=False, random_state=seed)[2]
    projection = np.zeros((x.shape[1], len(directions)), np.float32)
    projection[~is_kept] = directions.T
    return np.hstack([kept if isinstance(kept, np.ndarray) else kept.toarray(), x @ projection])


def trees(x: np.ndarray, truth: np.ndarray, split: Split, target: Target, seed: int) -> np.ndarray:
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
    predictions = prior(truth, split, target)
    if target.kind == "quantity":
        model = _boosted(HistGradientBoostingRegressor(**options), x, truth, split.train, split.validation)
        predictions[:, 0] = model.predict(x)
        return predictions
    for place, column in enumerate(truth.reshape(len(truth), -1).T):
        train = split.train[~np.isnan(column[split.train])]
        if len(seen := np.unique(column[train])) < 2:
            continue
        validation = split.validation[np.isin(column[split.validation], seen)]
        found = _boosted(HistGradientBoostingClassifier(**options), x, column, train, validation).predict_proba(x)
        if target.kind == "classes":
            predictions[:, seen] = found
        else:
            predictions[:, place] = found[:, 1]
    return predictions


def _boosted(model: Any, x: np.ndarray, y: np.ndarray, train: np.ndarray, validation: np.ndarray) -> Any:
    held_out = {"X_val": x[validation], "y_val": y[validation]} if len(validation) else {}
    with warnings.catch_warnings():
        # scikit-learn takes many small classes for a quantity, in words that fit no option of ours.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return model.set_params(early_stopping=bool(held_out)).fit(x[train], y[train], **held_out)
