"""What all estimators share: scikit-learn's habits, and the saved run."""

import math
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from lapwave.data.earlier_profiles import with_profiles
from lapwave.data.inputs import Inputs
from lapwave.errors import InputError
from lapwave.kernels.clock import working_time
from lapwave.learn.training import History
from lapwave.storage.runs import write_run
from lapwave.storage.switching import Content

# These say where and how one process works, which is no part of a model.
_UNSAVED = ("device", "progress", "checkpoint", "resume")


class Estimator(BaseEstimator):
    """A model that is fitted, saved with `save`, and opened again with `lapwave.load`.

    A subclass names its `task` for the saved run, takes `seed` and `device`, and gives `_state` and `_restore`.

    Attributes:
        summary_: the scores on validation and test data, and how they came about. It is plain JSON.
        histories_: the curves of training, by the name of each network. They are not saved.
        tables_, source_: the command's rules for reading tables, and where those were; otherwise None.
    """

    task: ClassVar[str]
    seed: int
    device: str | torch.device | None
    inputs_: Inputs
    summary_: dict[str, Any]
    histories_: Mapping[str, History] = {}
    tables_: Mapping[str, Any] | None = None
    source_: Mapping[str, Any] | None = None

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        reports: Mapping[str, Content] | None = None,
    ) -> None:
        """Save the model and its preprocessing in the folder `path`, with any `reports` as files of the run."""
        check_is_fitted(self, "summary_")
        state = {
            "task": self.task,
            "parameters": {name: value for name, value in self.get_params().items() if name not in _UNSAVED},
            "summary": self.summary_,
            "tables": self.tables_,
            "source": self.source_,
        }
        write_run(Path(path), state | self._state(), reports or {}, overwrite)

    @classmethod
    def from_state(cls, state: Mapping[str, Any], device: str | torch.device | None) -> Self:
        model = cls(**state["parameters"], device=device)
        model.summary_, model.tables_, model.source_ = state["summary"], state["tables"], state["source"]
        model._restore(state)
        model.tables_ = with_profiles(model.tables_, model.inputs_)
        return model

    def _state(self) -> dict[str, Any]:
        """What fitting found, as JSON with NumPy arrays in it."""
        raise NotImplementedError

    def _restore(self, state: Mapping[str, Any]) -> None:
        """Take over what `_state` gave."""
        raise NotImplementedError

    def _given(self, names: Sequence[str]) -> dict[str, Any]:
        """Those of the named parameters that are not None."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _check_parameters(self, *positive: str) -> None:
        """Refuse a bad seed, and a value among the `positive` parameters that is not. All but rates are counts."""
        if not isinstance(self.seed, Integral) or not 0 <= int(self.seed) < 2**32:
            raise InputError(f"`seed` must be a whole number from 0 to 2³² − 1, but is {self.seed!r}.")
        for name, value in self._given(positive).items():
            if not 0 < value < float("inf"):
                raise InputError(f"`{name}` must be above 0 and finite, but is {value}.")
            if not name.endswith("_rate") and not isinstance(value, Integral):
                raise InputError(f"`{name}` must be a whole number, but is {value}.")


def deadline_after(time_limit: float | None) -> float:
    """The `working_time` at which a limit in seconds runs out."""
    if time_limit is not None and not time_limit >= 0:
        raise InputError(f"`time_limit` must be 0 seconds or more, but is {time_limit}.")
    if time_limit is None:
        return math.inf
    # torch loads its compiler with the first optimiser, which takes seconds.
    torch.optim.SGD([torch.zeros(1)])
    return working_time() + time_limit
