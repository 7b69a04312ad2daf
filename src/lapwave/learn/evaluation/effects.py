"""What each of several changes to a case does to its prediction."""

from typing import Any, NamedTuple

import numpy as np

from lapwave.data.targets import Classes, Quantity, Target
from lapwave.errors import InputError
from lapwave.wording import listing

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
    output, explained = _output(target, predictions[0], label)
    values = predictions[:, output].astype(float)
    odds = values.clip(_TINY, 1 - _TINY)
    scaled = values if isinstance(target, Quantity) else np.log(odds / (1 - odds))
    changes = [
        Change(place, float(effect), float(values[place + 1]))
        for place, effect in enumerate(scaled[0] - scaled[1:])
        if abs(effect) > _NEGLIGIBLE * getattr(target, "scale", 1)
    ]
    decided = target.decide(predictions[:1])[0].tolist()
    if isinstance(decided, list):
        decided = [each for each, is_set in zip(target.state()["names"], decided, strict=True) if is_set]
    return Effects(decided, explained, float(values[0]), sorted(changes, key=lambda each: -abs(each.effect)))


def _output(target: Target, prediction: np.ndarray, label: Any) -> tuple[int, Any]:
    if isinstance(target, Quantity):
        if label is not None:
            raise InputError("The target is a quantity, so there is no label to choose.")
        return 0, None
    names = target.state()["names"]
    if label is None:
        place = int(target.choose(prediction[None])[0] if isinstance(target, Classes) else prediction.argmax())
    elif str(label) in (written := list(map(str, names))):
        place = written.index(str(label))
    else:
        raise InputError(f"The model has no label {label!r}. Its labels are {listing(written)}.")
    return place, names[place]
