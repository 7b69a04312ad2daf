"""A linear model and boosted trees for a table of cases, which know no graph."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave import scratch
from lapwave.data.features import Features
from lapwave.data.splits import Split
from lapwave.data.targets import Classes, Quantity, Target
from lapwave.deferred import HistGradientBoostingClassifier, HistGradientBoostingRegressor, randomized_svd
from lapwave.learn.candidates.forest import Forest
from lapwave.learn.candidates.pipeline import Affine, Stage
from lapwave.learn.optimizers import LBFGS
from lapwave.sparse import SparseMatrix

_PENALTIES = 10.0 ** np.arange(3, -3.5, -0.5)
_STEPS = 40
_LEAST_SCALE = 0.05
_TREES = 400
# The validation rows add up to a third, and more rows bear more trees.
_MORE_ROUNDS = 1.2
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
    """A model's `outputs` for every row, as a network would give them, and the `stage` that gives them for others.

    `tuned` is the same method with the settings that it chose, which then needs no validation rows. Any `link`
    follows the stage.
    """

    outputs: Tensor
    stage: Stage
    tuned: "Method | None" = None
    link: Sequence[Stage] = ()


Method = Callable[[Features, Rows], Fit]


def merit(target: Target, outputs: Tensor, truth: np.ndarray) -> tuple[float, float]:
    """A key that is larger for better outputs: the leading score, and then the loss."""
    predictions = target.activate(outputs).numpy()
    score = target.tuned(predictions, truth).score(predictions, truth)
    return -np.inf if score is None else score, -target.loss(outputs, torch.from_numpy(truth)).item()


def linear(x: Features, rows: Rows, penalties: np.ndarray = _PENALTIES, by_loss: bool = False) -> Fit:
    """Logistic or ridge regression, with the L2 penalty that has the best `merit`, or only the best loss.

    The loss is the better guide for a blend, which needs good probabilities.
    """
    train, validation, _ = rows.split
    truth = rows.truth[validation]
    path = _linear_path(x, rows, train, penalties)
    if not len(validation):
        return deque(path, 1)[0]
    merits = []
    for steps, fit in enumerate(path, 1):
        score, gain = merit(rows.target, fit.outputs[validation], truth)
        merits.append((0 if by_loss else score, gain))
        if merits.index(max(merits)) == steps - 1:
            best = fit._replace(tuned=partial(linear, penalties=penalties[:steps]))
        if steps - np.argmax([gain for _, gain in merits]) > 2:
            break
    return best


def _linear_path(x: Features, rows: Rows, train: np.ndarray, penalties: np.ndarray) -> Iterator[Fit]:
    """Fits under ever weaker penalties, each starting from the last."""
    target = rows.target
    fitted = _as_matrix(x[train])
    every = _as_matrix(x)
    known = torch.from_numpy(rows.truth[train])
    weights = torch.zeros(x.shape[1], target.width, dtype=torch.float32, requires_grad=True)
    bias = target.outputs(torch.from_numpy(rows.prior)).float().requires_grad_()
    for penalty in penalties / len(known):

        def objective(penalty: float = penalty) -> Tensor:
            weights.grad = bias.grad = None
            value = target.loss(fitted @ weights + bias, known) + penalty / 2 * weights.square().sum()
            value.backward()
            return value.detach()

        LBFGS(
            [weights, bias], max_iter=_STEPS, tolerance_change=1e-6, history_size=8, line_search_fn="strong_wolfe"
        ).step(objective)
        stage = Affine(weight=weights.detach().clone(), bias=bias.detach().clone())
        yield Fit(every @ stage.weight + stage.bias, stage)


def standardized(method: Method, x: Features, rows: Rows) -> Fit:
    """A linear `method` on dense columns that are centred and scaled as they are in training."""
    known = x[rows.split.train]
    center = known.mean(axis=0)
    scale = known.std(axis=0)
    # A column that hardly varies in training must not be blown up elsewhere.
    scale = np.maximum(scale, _LEAST_SCALE * np.median(scale[scale > 0]) if scale.any() else 1)
    fit = method((x - center) / scale, rows)
    weight = fit.stage.get_buffer("weight") / torch.from_numpy(scale)[:, None]
    stage = Affine(weight=weight, bias=fit.stage.get_buffer("bias") - torch.from_numpy(center) @ weight)
    return Fit(fit.outputs, stage, fit.tuned and partial(standardized, fit.tuned))


def _as_matrix(x: Features) -> Tensor | SparseMatrix:
    return SparseMatrix.from_matrix(x) if sp.issparse(x) else torch.from_numpy(x)


def narrowed(x: Features, seed: int, fitted: np.ndarray | None = None) -> tuple[np.ndarray, list[Stage]]:
    """`x` in a width that trees can search, and any stage that does the same to other rows.

    That is its 64 fullest columns, and 32 singular vectors of the rest. A column that is zero in nine rows of ten
    goes with the rest. The choice rests on the `fitted` rows, by default all.
    """
    if x.shape[1] <= _KEPT_COLUMNS + _COMPONENTS:
        if isinstance(x, np.ndarray):
            return x, []
        return scratch.by_rows(x.shape, lambda run: x[run].toarray()), []
    sample = x if fitted is None else scratch.taken(x, fitted)
    filled = (sample != 0).mean(axis=0)
    fullest = np.argsort(-filled, kind="stable")[:_KEPT_COLUMNS]
    is_kept = np.isin(np.arange(x.shape[1]), fullest[filled[fullest] > 0.1])
    kept = np.flatnonzero(is_kept)
    rest = sample[:: 1 + sample.shape[0] // _DECOMPOSED_ROWS][:, ~is_kept]
    directions = randomized_svd(rest, _COMPONENTS, n_iter=4, flip_sign=False, random_state=seed)[2]
    projection = np.zeros((x.shape[1], len(kept) + len(directions)), np.float32)
    projection[kept, np.arange(len(kept))] = 1
    projection[~is_kept, len(kept) :] = directions.T
    rows = scratch.by_rows((x.shape[0], projection.shape[1]), lambda run: x[run] @ projection)
    return rows, [Affine(weight=projection, bias=torch.zeros(projection.shape[1]))]


def trees(x: Features, rows: Rows, lengths: Mapping[int, int] | None = None, **settings: Any) -> Fit:
    """scikit-learn's histogram boosting, stopped early, with any changes to its `settings`.

    Each class or label needs trees of its own, so where there are many, each gets fewer and larger steps. Once tuned,
    `lengths` has the rounds for each column of the truth.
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
        **settings,
    }
    forest = Forest(target.outputs(torch.from_numpy(prior)).numpy())
    chosen = {}

    def add(place: int, model: Any, y: np.ndarray, parts: Split, outputs: Iterable[int]) -> None:
        model.set_params(max_iter=(lengths or {}).get(place, model.max_iter))
        forest.add(_boosted(model, x, y, parts.train, parts.validation), outputs)
        best = int(np.argmax(model.validation_score_)) if len(parts.validation) else model.n_iter_
        chosen[place] = max(round(_MORE_ROUNDS * best), 1)

    if isinstance(target, Quantity):
        scaled = target.outputs(torch.from_numpy(target.with_gaps(truth))).numpy()
        for place, column in enumerate(scaled.T):
            parts = Split(*(part[~np.isnan(column[part])] for part in split))
            if len(parts.train):
                add(place, HistGradientBoostingRegressor(**options), column, parts, [place])
    else:
        for place, column in enumerate(truth.reshape(len(truth), -1).T):
            train = split.train[~np.isnan(column[split.train])]
            if len(seen := np.unique(column[train])) > 1:
                parts = Split(train, split.validation[np.isin(column[split.validation], seen)], split.test)
                outputs = seen if isinstance(target, Classes) else [place]
                add(place, HistGradientBoostingClassifier(**options), column, parts, outputs)
    stage = forest.stage()
    return Fit(stage(torch.from_numpy(x)), stage, partial(trees, lengths=lengths or chosen, **options))


def _boosted(model: Any, x: Features, y: np.ndarray, train: np.ndarray, validation: np.ndarray) -> Any:
    held_out = {"X_val": x[validation], "y_val": y[validation]} if len(validation) else {}
    with warnings.catch_warnings():
        # scikit-learn takes many small classes for a quantity, in words that fit no option of ours.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return model.set_params(early_stopping=bool(held_out)).fit(x[train], y[train], **held_out)
