"""What each of several changes to a case does to its prediction."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lapwave.data.targets import Classes, Quantities, Quantity, Target
from lapwave.errors import InputError

_TINY = 1e-7
# Below this share of the outputs' scale, an effect is rounding.
_NEGLIGIBLE = 1e-4


class Change(NamedTuple):
    """The `effect` of what change number `place` took away, in log-odds or in the quantity's unit."""

    place: int
    effect: float
    without: float


class Effects(NamedTuple):
    """`value` is the probability of the class or label `explained`, or the quantity. The largest change comes first."""

    prediction: Any
    explained: Any
    value: float
    changes: list[Change]


def effects_of(target: Target, predictions: np.ndarray, label: Any) -> Effects:
    """The first prediction is the case's own, and the others follow its changes. By default its answer is explained."""
    output, explained = chosen_output(target, predictions[0], label)
    values = predictions[:, output].astype(float)
    odds = values.clip(_TINY, 1 - _TINY)
    scaled = values if isinstance(target, Quantity) else np.log(odds / (1 - odds))
    changes = [
        Change(place, float(effect), float(values[place + 1]))
        for place, effect in enumerate(scaled[0] - scaled[1:])
        if abs(effect) > least_effect(target, output)
    ]
    changes.sort(key=lambda each: -abs(each.effect))
    return Effects(answer(target, predictions[0]), explained, float(values[0]), changes)


def least_effect(target: Target, output: int) -> float:
    """The size up to which an effect on this output is rounding."""
    return _NEGLIGIBLE * target.units[output]


def check_listed(top: int) -> None:
    """Refuse a `top` of an explanation that would list nothing, or count from the end."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"`top` is how many causes to list, so it must be a whole number of at least 1, not {top!r}.")


def answer(target: Target, prediction: np.ndarray) -> Any:
    """One case's class or value, its list of labels, or its quantities by name."""
    decided = target.decide(prediction[None])[0]
    return as_answer(decided, target.kind, target.state()["names"]) if decided.ndim else decided.item()


def as_answer(row: np.ndarray, kind: str | None, names: Sequence[Any]) -> list[Any] | dict[Any, float]:
    """A case's row of several labels or quantities, without its gaps."""
    cells = {name: cell for name, cell in zip(names, row.tolist(), strict=True) if not math.isnan(cell)}
    return cells if kind == Quantity.kind else [name for name, cell in cells.items() if cell]


def chosen_output(target: Target, prediction: np.ndarray, label: Any) -> tuple[int, Any]:
    """The place and the name of `label`. By default that is the answer, or the first of several quantities."""
    if isinstance(target, Quantities):
        label = target.names[0] if label is None else label
    elif isinstance(target, Quantity):
        if label is not None:
            raise InputError("The model predicts a quantity, so there is no label to choose.")
        return 0, None
    names = target.state()["names"]
    if label is None:
        place = int(target.choose(prediction[None])[0] if isinstance(target, Classes) else prediction.argmax())
    elif str(label) in (written := list(map(str, names))):
        place = written.index(str(label))
    else:
        raise InputError(f"The model has no class or label {str(label)!r}. It has: {', '.join(written[:20])}.")
    return place, names[place]
