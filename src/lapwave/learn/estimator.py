"""What all estimators share: scikit-learn's habits, the summary, and the saved run."""

import copy
import math
import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from lapwave.data.dataset import Dataset
from lapwave.data.earlier_profiles import with_profiles
from lapwave.data.inputs import Inputs
from lapwave.devices import choose_device, explaining_memory, seeded
from lapwave.errors import InputError
from lapwave.learn.conventions import Conventions, check_is_fitted
from lapwave.learn.evaluation.summary import Summary, blank_summary
from lapwave.learn.options import (
    InputOptions,
    NetworkOptions,
    RunOptions,
    TrainingOptions,
    check_values,
    given,
)
from lapwave.learn.recipes import OWN, RECIPES, Recipe, changed_recipe, with_own
from lapwave.learn.training import History
from lapwave.notes import collecting
from lapwave.storage.runs import write_run
from lapwave.storage.switching import Content

# These say where and how one process works, which is no part of a model.
_UNSAVED = ("device", "progress", "checkpoint", "resume")


class Estimator(InputOptions, RunOptions, Conventions):
    """A model that is fitted, saved with `save`, and opened again with `lapwave.load`.

    Its arguments are the groups of `lapwave.learn.options` that it inherits. A subclass names its `task` for the
    saved run, and gives `_fit`, `_state` and `_restore`.

    Attributes:
        summary_: the scores on validation and test data, and how they came about: a `Summary`, which is plain JSON.
        histories_: the curves of training, by the name of each network. They are not saved.
        inputs_: the preprocessing.
        tables_, source_: the command's rules for reading tables, and where those were; otherwise None.
    """

    task: ClassVar[str]
    known_recipes: ClassVar[Mapping[str, Recipe]] = RECIPES

    inputs_: Inputs
    summary_: Summary
    histories_: Mapping[str, History]
    tables_: Mapping[str, Any] | None
    source_: Mapping[str, Any] | None

    def fit_dataset(self, data: Dataset) -> Self:
        """`fit`, with all the data in one object. A fit that fails leaves the estimator as it was."""
        check_values(self)
        device = choose_device(self.device)
        summary = blank_summary(self.task)
        # A grid of options holds NumPy's numbers, which are no JSON.
        numbers = {name: value.item() for name, value in self.get_params().items() if isinstance(value, np.generic)}
        draft = copy.copy(self).set_params(**numbers)
        with explaining_memory(device), seeded(self.seed, device), collecting() as notes:
            draft._fit(data, device, summary)
        self.__dict__.update({name: value for name, value in vars(draft).items() if name.endswith("_")})
        summary["warnings"] = [note.text for note in notes if note.is_warning]
        summary["device"] = str(device)
        self.summary_ = summary
        self.tables_ = self.source_ = None
        return self

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        reports: Mapping[str, Content] | None = None,
    ) -> None:
        """Save the model and its preprocessing in the folder `path`, with any `reports` as files of the run."""
        check_is_fitted(self)
        # The arguments of a user's subclass are not saved, since `load` gives one of our classes.
        names = sorted(each.name for each in fields(self) if each.name not in _UNSAVED)
        parameters = {name: getattr(self, name) for name in names}
        if not isinstance(parameters.get("model", ""), str):
            parameters["model"] = OWN
        if parameters.get("time_limit") == math.inf:  # JSON has no such number.
            parameters["time_limit"] = None
        state = {
            "task": self.task,
            "parameters": parameters,
            "summary": self.summary_,
            "tables": self.tables_,
            "source": self.source_,
            "inputs": self.inputs_.state(),
        }
        write_run(Path(path), state | self._state(), reports or {}, overwrite)

    @classmethod
    def from_state(cls, state: Mapping[str, Any], device: str | torch.device | None, model: Any = None) -> Self:
        parameters = {**state["parameters"], "device": device}
        if parameters.get("model") == OWN:
            if model is None:
                raise InputError(
                    "This run holds the weights of a module of your own, and a run holds no code. In Python, give that "
                    "module again: `lapwave.load(path, model=...)`."
                )
            parameters["model"] = model
        estimator = cls(**parameters)
        estimator.inputs_ = Inputs.from_state(state["inputs"])
        estimator.summary_ = state["summary"]
        estimator.histories_ = {}
        estimator.tables_ = with_profiles(state["tables"], estimator.inputs_)
        estimator.source_ = state["source"]
        estimator._restore(state)
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "summary_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # The first argument is a graph, or many.
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, data: Dataset, device: torch.device, summary: Summary) -> None:
        """Set the fitted attributes, fill in the `summary`, and `warn` of what the user should know."""
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        """What fitting found beyond the preprocessing, as JSON with NumPy arrays in it."""
        raise NotImplementedError

    def _restore(self, state: Mapping[str, Any]) -> None:
        """Take over what `_state` gave."""
        raise NotImplementedError

    def _recipes(self) -> Mapping[str, Recipe]:
        return with_own(getattr(self, "model", ""), self.known_recipes)

    def _recipe(self, model: Any, architecture: Mapping[str, Any] | None = None, **training: Any) -> Recipe:
        """The recipe for a name or a module, with these defaults and then the user's options."""
        return changed_recipe(
            model if isinstance(model, str) else OWN,
            {**(architecture or {}), **given(self, NetworkOptions)},
            training | given(self, TrainingOptions),
            self._recipes(),
        )
