"""What is predicted: one class, a set of labels, or quantities. Each knows its loss, scores and decisions.

`truth` is a target's encoding of the user's labels. `predictions` are `(cases, width)` probabilities, or
values in the user's unit.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lapwave.data.metrics import Resampling, Score, average_precision, f1, roc_auc, score_interval, share_interval
from lapwave.errors import InputError
from lapwave.storage.records import Record

_TINY = 1e-7
# Where one class holds this share, always naming it looks accurate.
_IMBALANCED = 0.7
_CLEAR_GAIN = 0.02
# These judge the order of the probabilities, and no decision.
_RANKING = ("roc_auc", "average_precision")


@dataclass(frozen=True)
class Target(Record, ABC):
    kind: ClassVar[str]
    metric: Annotated[str, "metric"]

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of outputs of a network."""

    @property
    @abstractmethod
    def metrics(self) -> list[str]:
        """The names of the scores that can lead. For each, higher is better."""

    @abstractmethod
    def encode(self, labels: np.ndarray) -> np.ndarray:
        """The truth, from the user's labels."""

    @abstractmethod
    def as_predictions(self, truth: np.ndarray) -> np.ndarray:
        """The predictions of one who knows the truth."""

    def with_gaps(self, truth: np.ndarray) -> np.ndarray:
        """As `as_predictions`, with NaN where one of several labels or quantities is unknown."""
        return truth if truth.ndim == 2 else self.as_predictions(truth)

    def prior(self, truth: np.ndarray) -> np.ndarray:
        """`(width,)`: the shares of the classes or labels among these cases, or their mean values."""
        is_known = ~np.isnan(self.with_gaps(truth))
        counts = is_known | ~is_known.any(axis=0)
        return self.as_predictions(truth).sum(axis=0, dtype=float, where=counts) / np.maximum(counts.sum(axis=0), 1)

    @property
    def units(self) -> np.ndarray:
        """`(width,)`: what makes the errors of the outputs comparable, as their divisor."""
        return np.ones(self.width, np.float32)

    @property
    def group_metric(self) -> str:
        """The score for a narrow group of cases."""
        return self.metric

    @abstractmethod
    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """The mean loss, from a network's outputs."""

    @abstractmethod
    def activate(self, outputs: Tensor) -> Tensor:
        """Predictions, from a network's outputs."""

    @abstractmethod
    def outputs(self, predictions: Tensor) -> Tensor:
        """The inverse of `activate`."""

    @abstractmethod
    def decide(self, predictions: np.ndarray) -> np.ndarray:
        """The user's labels, from predictions."""

    @abstractmethod
    def _score(self, metric: str, predictions: np.ndarray, truth: np.ndarray) -> Score: ...

    def score(self, predictions: np.ndarray, truth: np.ndarray, metric: str | None = None) -> Score:
        """The leading score, or the one named."""
        return self._score(metric or self.metric, predictions, truth) if len(truth) else None

    def scores(self, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]:
        """Every score, the leading one first."""
        return {name: self.score(predictions, truth, name) for name in (self.metric, *self.metrics)}

    def scores_of_each(self, predictions: np.ndarray, truth: np.ndarray) -> list[dict[str, Score]]:
        """For several labels or quantities, the scores of each on the cases for which it is known."""
        is_known = ~np.isnan(truth)
        return [self._scores_at(j, predictions[known, j], truth[known, j]) for j, known in enumerate(is_known.T)]

    def _scores_at(self, place: int, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]:
        return {
            "roc_auc": roc_auc(predictions, truth == 1),
            "average_precision": average_precision(predictions, truth == 1),
        }

    def interval(
        self, predictions: np.ndarray, truth: np.ndarray, resampling: Resampling | None = None
    ) -> list[float] | None:
        """A 95% interval for the leading score."""
        if self.metric == "accuracy" and not resampling and (share := self.score(predictions, truth)) is not None:
            return share_interval(share, len(truth))
        found = score_interval(lambda cases: self.score(predictions[cases], truth[cases]), len(truth), resampling)
        return found if found is None or isinstance(self, Quantity) else [max(end, 0.0) for end in found]

    def led_by(self, metric: str | None) -> Self:
        """The same target with the user's choice of leading score."""
        if metric is not None and metric not in self.metrics:
            raise InputError(
                f"The metric {metric!r} does not suit this target. Choose from: {', '.join(self.metrics)}."
            )
        return replace(self, metric=metric or self.metric)

    def tuned(self, predictions: np.ndarray, truth: np.ndarray) -> Self:
        """The same target with the rule of decision that suits these held-out predictions."""
        return self

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind, **super().state()}


@dataclass(frozen=True)
class Classes(Target):
    """One of `names`. The decision is the class with the highest probability / share^`balance`."""

    kind = "classes"
    names: Annotated[list[Any], "names"]
    shares: Annotated[list[float], "shares"]
    balance: Annotated[float, "balance"] = 0.0

    @classmethod
    def fit(cls, labels: np.ndarray) -> Self:
        names, counts = np.unique(labels.tolist(), return_counts=True)
        shares = counts / counts.sum()
        metric = "roc_auc" if len(names) == 2 else "macro_f1" if shares.max() >= _IMBALANCED else "accuracy"
        return cls(metric, names.tolist(), shares.tolist())

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def metrics(self) -> list[str]:
        return ["accuracy", *(_RANKING if self.width == 2 else ()), "balanced_accuracy", "macro_f1"]

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """The position of each label in `names`, or −1."""
        if labels.dtype.kind in "iuf" and not isinstance(self.names[0], str):
            positions = np.searchsorted(self.names, labels).clip(max=self.width - 1)
            return np.where(np.array(self.names)[positions] == labels, positions, -1)
        index = {label: position for position, label in enumerate(self.names)}
        return np.array([index.get(label, -1) for label in labels.tolist()], np.int64)

    def as_predictions(self, truth: np.ndarray) -> np.ndarray:
        return (truth[:, None] == np.arange(self.width)).astype(np.float32)

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, truth, reduction="none").mean()

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def outputs(self, predictions: Tensor) -> Tensor:
        return predictions.clamp_min(_TINY).log()

    def choose(self, predictions: np.ndarray) -> np.ndarray:
        """The position in `names` of each decision."""
        return (predictions / np.power(self.shares, self.balance) if self.balance else predictions).argmax(axis=1)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        return np.array(self.names)[self.choose(predictions)]

    def tuned(self, predictions: np.ndarray, truth: np.ndarray) -> Self:
        if self.metric == "accuracy" or (self.metric in _RANKING and max(self.shares) < _IMBALANCED):
            return replace(self, balance=0.0)
        metric = "macro_f1" if self.metric in _RANKING else self.metric
        rules = [replace(self, balance=balance) for balance in (0.0, 0.25, 0.5, 0.75, 1.0)]
        return max(rules, key=lambda r: (r.score(predictions, truth, metric) or 0) - _CLEAR_GAIN * (r.balance > 0))

    def _score(self, metric: str, predictions: np.ndarray, truth: np.ndarray) -> Score:
        if metric == "roc_auc":
            return roc_auc(predictions[truth >= 0, 1], truth[truth >= 0] == 1)
        if metric == "average_precision":
            rarer = int(self.shares[1] <= self.shares[0])
            return average_precision(predictions[truth >= 0, rarer], truth[truth >= 0] == rarer)
        chosen = self.choose(predictions)
        if metric == "accuracy":
            return float(np.mean(chosen == truth))
        # Place 0 counts the labels that training did not see.
        hits, predicted, actual = (
            np.bincount(classes + 1, minlength=self.width + 1) for classes in (truth[chosen == truth], chosen, truth)
        )
        # A class's recall is its F1 had it been predicted as often as it occurs.
        return f1(hits, {"macro_f1": predicted, "balanced_accuracy": actual}[metric], actual)


@dataclass(frozen=True)
class LabelSets(Target):
    """Any of `names`: those with a probability from `threshold` on and, if `never_empty`, the likeliest.

    Truth is `(cases, width)` of 0, 1, or NaN for unknown: the user's columns, less those at the places `left_out`.
    """

    kind = "labels"
    names: Annotated[list[Any], "names"]
    never_empty: Annotated[bool, "never_empty"]
    threshold: Annotated[float, "threshold"] = 0.5
    left_out: Annotated[Sequence[int], "left_out"] = ()

    @classmethod
    def fit(cls, labels: np.ndarray, names: list[Any]) -> Self:
        """Named labels that no case has are left out. In a target that was read from lists, they would otherwise let
        a test case widen the networks. Columns that are known only by their number keep their places.
        """
        is_set = labels == 1
        if not is_set.any():
            raise InputError("Nothing to learn from has any of the labels. Label cases that have some.")
        is_kept = is_set.any(axis=0) | [not isinstance(name, str) for name in names]
        kept = list(compress(names, is_kept))
        left_out = np.flatnonzero(~is_kept).tolist()
        return cls("micro_f1", kept, bool(is_set.any(axis=1).all()), left_out=left_out)

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def metrics(self) -> list[str]:
        return ["micro_f1", "macro_f1", "roc_auc"]

    def encode(self, labels: np.ndarray) -> np.ndarray:
        return np.delete(labels, list(self.left_out), axis=1).astype(np.float32, order="C")

    def as_predictions(self, truth: np.ndarray) -> np.ndarray:
        return np.nan_to_num(truth)

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        each = functional.binary_cross_entropy_with_logits(outputs, truth.nan_to_num(), reduction="none")
        return (each * ~truth.isnan()).sum(-1).mean()

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def outputs(self, predictions: Tensor) -> Tensor:
        return predictions.logit(_TINY)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        chosen = predictions >= self.threshold
        if self.never_empty:
            chosen[np.arange(len(chosen)), predictions.argmax(axis=1)] = True
        return chosen.astype(np.int64)

    def tuned(self, predictions: np.ndarray, truth: np.ndarray) -> Self:
        metric = "micro_f1" if self.metric == "roc_auc" else self.metric
        rules = [replace(self, threshold=threshold) for threshold in (0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05)]
        return max(rules, key=lambda rule: rule.score(predictions, truth, metric) or 0)

    def _score(self, metric: str, predictions: np.ndarray, truth: np.ndarray) -> Score:
        known = ~np.isnan(truth)
        actual = truth == 1
        if metric == "roc_auc":
            each = [roc_auc(p[k], a[k]) for p, a, k in zip(predictions.T, actual.T, known.T, strict=True)]
            defined = [score for score in each if score is not None]
            return float(np.mean(defined)) if defined else None
        chosen = (self.decide(predictions) == 1) & known
        axis = {"macro_f1": 0, "micro_f1": None}[metric]
        return f1(*(cells.sum(axis=axis, keepdims=True) for cells in (chosen & actual, chosen, actual)))


@dataclass(frozen=True)
class Quantity(Target):
    """A number. Networks give (value − `center`) / `scale`. Predictions are float64, so that no digit is lost."""

    kind = "quantity"
    center: Annotated[Any, "center"]
    scale: Annotated[Any, "scale"]

    @classmethod
    def fit(cls, labels: np.ndarray) -> Self:
        if labels.min() == labels.max():
            raise InputError(f"Everything to learn from has the value {labels[0]:g}. Label cases that differ.")
        return cls("r2", float(labels.mean()), float(labels.std()))

    @property
    def width(self) -> int:
        return 1

    @property
    def metrics(self) -> list[str]:
        return ["r2"]

    @property
    def units(self) -> np.ndarray:
        return np.atleast_1d(self.scale)

    @property
    def group_metric(self) -> str:
        # Within a group the values may hardly vary, and R² would say little.
        return "mae"

    def encode(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(np.float64, order="C")

    def as_predictions(self, truth: np.ndarray) -> np.ndarray:
        return truth[:, None]

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return (outputs[:, 0] - self.outputs(truth).to(outputs.dtype)).square().mean()

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs.to(torch.float64) * self.scale + self.center

    def outputs(self, predictions: Tensor) -> Tensor:
        return ((predictions - self.center) / self.scale).float()

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]

    def scores(self, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]:
        return {name: self.score(predictions, truth, name) for name in ("r2", "rmse", "mae")}

    def _score(self, metric: str, predictions: np.ndarray, truth: np.ndarray) -> Score:
        errors = predictions[:, 0] - truth
        if metric == "r2":
            return float(1 - np.mean(errors**2) / truth.var()) if truth.min() < truth.max() else None
        return float({"rmse": np.sqrt(np.mean(errors**2)), "mae": np.mean(abs(errors))}[metric])


@dataclass(frozen=True)
class Quantities(Quantity):
    """A number for each of `names`, with a `center` and a `scale` each. The score is the mean of their R².

    Truth is `(cases, width)`, with NaN for unknown. One that `is_flag` is only ever 0 or 1, and its prediction is
    kept between the two, as a probability.
    """

    names: Annotated[list[Any], "names"]
    is_flag: Annotated[list[bool], "is_flag"]

    @classmethod
    def fit(cls, labels: np.ndarray, names: Sequence[Any] = ()) -> Self:
        names = list(names or range(labels.shape[1]))
        columns = [column[~np.isnan(column)] for column in labels.T]
        for name, column in zip(names, columns, strict=True):
            if len(np.unique(column)) < 2:
                raise InputError(
                    f"The cases to learn from have no two values of the target {name!r}. Label more, or leave it out."
                )
        centers = [float(column.mean()) for column in columns]
        scales = [float(column.std()) for column in columns]
        return cls("r2", centers, scales, names, [bool(np.isin(column, (0, 1)).all()) for column in columns])

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def group_metric(self) -> str:
        return self.metric

    def as_predictions(self, truth: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(truth), self.center, truth)

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        errors = outputs - self.outputs(truth).nan_to_num().to(outputs.dtype)
        return (errors.square() * ~truth.isnan()).sum(-1).mean()

    def activate(self, outputs: Tensor) -> Tensor:
        center, scale, is_flag = self._tensors(outputs.device)
        values = outputs.to(torch.float64) * scale + center
        return torch.where(is_flag > 0, values.clamp(0, 1), values)

    def outputs(self, predictions: Tensor) -> Tensor:
        center, scale, _ = self._tensors(predictions.device)
        return ((predictions - center) / scale).float()

    def _tensors(self, device: torch.device) -> Tensor:
        return torch.tensor([self.center, self.scale, self.is_flag], dtype=torch.float64, device=device)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def scores(self, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]:
        return {"r2": self.score(predictions, truth)}

    def _score(self, metric: str, predictions: np.ndarray, truth: np.ndarray) -> Score:
        is_known = ~np.isnan(truth)
        each = [self._of_one(metric, predictions[known, j], truth[known, j]) for j, known in enumerate(is_known.T)]
        defined = [score for score in each if score is not None]
        return float(np.mean(defined)) if defined else None

    def _scores_at(self, place: int, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]:
        if self.is_flag[place]:
            return {"r2": self._of_one("r2", predictions, truth), "roc_auc": roc_auc(predictions, truth == 1)}
        return {metric: self._of_one(metric, predictions, truth) for metric in ("r2", "rmse", "mae")}

    def _of_one(self, metric: str, predictions: np.ndarray, truth: np.ndarray) -> Score:
        return super()._score(metric, predictions[:, None], truth) if len(truth) else None


def target_from_state(state: Mapping[str, Any]) -> Target:
    fields = dict(state)
    quantity = Quantities if "names" in fields else Quantity
    return {target.kind: target for target in (Classes, LabelSets, quantity)}[fields.pop("kind")].from_state(fields)
