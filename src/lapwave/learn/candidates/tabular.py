"""A linear model and boosted trees for a table of cases, which know no graph."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from lapwave.data.features import Features
from lapwave.data.splits import Split
from lapwave.data.targets import Classes, Quantity, Target
from lapwave.learn.candidates.forest import Forest
from lapwave.learn.candidates.pipeline import Affine, Stage
from lapwave.sparse import SparseMatrix

_PENALTIES = 10.0 ** np.arange(3, -3.5, -0.5)
_STEPS = 40
_TREES = 400
_KEPT_COLUMNS = 64
_COMPONENTS = 32
_DECOMPOSED_ROWS = 50_000


class Rows(NamedTuple):
    """The `truth` of a table's rows. A model learns from those of `split.train`, and is tuned on the validation's."""

    truth: np.ndarray
    split: Split
    target: Target
    prior: np.ndarray
    seed: int


class Fit(NamedTuple):
    """A model's `outputs` for every row, as a network would give them, and the `stage` that gives them for others."""

    outputs: Tensor
    stage: Stage


def merit(target: Target, outputs: Tensor, truth: np.ndarray) -> tuple[float, float]:
    """A key that is larger for better outputs: the leading score, and then the loss."""
    predictions = target.activate(outputs).numpy()
    score = target.tuned(predictions, truth).score(predictions, truth)
    return -np.inf if score is None else score, -target.loss(outputs, torch.from_numpy(truth)).item()


def linear(x: Features, rows: Rows) -> Fit:
    """Logistic or ridge regression, with the L2 penalty that does best."""
    validation = rows.split.validation
    return max(
        _linear_path(x, rows), key=lambda fit: merit(rows.target, fit.outputs[validation], rows.truth[validation])
    )


def _linear_path(x: Features, rows: Rows) -> Iterator[Fit]:
    """Fits under ever weaker penalties, each starting from the last, until validation gets worse."""
    truth, split, target, prior, _ = rows
    fitted = _as_matrix(x[split.train])
    every = _as_matrix(x)
    known = torch.from_numpy(truth[split.train])
    weights = torch.zeros(x.shape[1], target.width, dtype=torch.float32, requires_grad=True)
    bias = target.outputs(torch.from_numpy(prior)).float().requires_grad_()
    losses: list[float] = []
    for penalty in _PENALTIES / len(known):

        def objective(penalty: float = penalty) -> Tensor:
            weights.grad = bias.grad = None
            value = target.loss(fitted @ weights + bias, known) + penalty / 2 * weights.square().sum()
            value.backward()
            return value.detach()

        torch.optim.LBFGS(
            [weights, bias], max_iter=_STEPS, tolerance_change=1e-6, history_size=8, line_search_fn="strong_wolfe"
        ).step(objective)
        stage = Affine(weight=weights.detach().clone(), bias=bias.detach().clone())
        outputs = every @ stage.weight + stage.bias
        yield Fit(outputs, stage)
        losses.append(target.loss(outputs[split.validation], torch.from_numpy(truth[split.validation])).item())
        if len(losses) - np.argmin(losses) > 2:
            return


def _as_matrix(x: Features) -> Tensor | SparseMatrix:
    return SparseMatrix.from_matrix(x) if sp.issparse(x) else torch.from_numpy(x)


def narrowed(x: Features, seed: int, fitted: np.ndarray | None = None) -> tuple[np.ndarray, list[Stage]]:
    """`x` in a width that trees can search, and any stage that does the same to other rows.

    That is its 64 fullest columns, and 32 singular vectors of the rest. A column that is zero in nine rows of ten
    goes with the rest. The choice rests on the `fitted` rows, by default all.
    """
    if x.shape[1] <= _KEPT_COLUMNS + _COMPONENTS:
        return x if isinstance(x, np.ndarray) else x.toarray(), []
    sample = x if fitted is None else x[fitted]
    filled = (sample != 0).mean(axis=0)
    fullest = np.argsort(-filled, kind="stable")[:_KEPT_COLUMNS]
    is_kept = np.isin(np.arange(x.shape[1]), fullest[filled[fullest] > 0.1])
    kept = np.flatnonzero(is_kept)
    rest = sample[:: 1 + sample.shape[0] // _DECOMPOSED_ROWS][:, ~is_kept]
    directions = randomized_svd(rest, _COMPONENTS, n_iter=4, flip_sign=False, random_state=seed)[2]
    projection = np.zeros((x.shape[1], len(kept) + len(directions)), np.float32)
    projection[kept, np.arange(len(kept))] = 1
    projection[~is_kept, len(kept) :] = directions.T
    return x @ projection, [Affine(weight=projection, bias=torch.zeros(projection.shape[1]))]


def trees(x: Features, rows: Rows) -> Fit:
    """scikit-learn's histogram boosting, stopped early. Each class or label needs trees of its own, so where there
    are many, each gets fewer and larger steps.
    """
    truth, split, target, prior, seed = rows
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
    forest = Forest(target.outputs(torch.from_numpy(prior)).numpy(), x)
    if isinstance(target, Quantity):
        scaled = target.outputs(torch.from_numpy(truth)).numpy()
        forest.add(_boosted(HistGradientBoostingRegressor(**options), x, scaled, split.train, split.validation), [0])
    else:
        for place, column in enumerate(truth.reshape(len(truth), -1).T):
            train = split.train[~np.isnan(column[split.train])]
            if len(seen := np.unique(column[train])) > 1:
                validation = split.validation[np.isin(column[split.validation], seen)]
                model = _boosted(HistGradientBoostingClassifier(**options), x, column, train, validation)
                forest.add(model, seen if isinstance(target, Classes) else [place])
    return Fit(torch.from_numpy(forest.outputs), forest.stage())


def _boosted(model: Any, x: Features, y: np.ndarray, train: np.ndarray, validation: np.ndarray) -> Any:
    held_out = {"X_val": x[validation], "y_val": y[validation]} if len(validation) else {}
    with warnings.catch_warnings():
        # scikit-learn takes many small classes for a quantity, in words that fit no option of ours.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return model.set_params(early_stopping=bool(held_out)).fit(x[train], y[train], **held_out)
