"""scikit-learn's protocol for estimators, on which its `clone`, searches and cross-validation rest.

Inheriting it from `BaseEstimator` would load scikit-learn for every prediction.
"""

import inspect
from dataclasses import fields
from typing import Any, Self

from lapwave.deferred import NotFittedError, Tags, TargetTags


class Conventions:
    """For a dataclass, or a user's subclass of one with a constructor of its own."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments, by name. None of them is an estimator, so `deep` changes nothing."""
        return {name: getattr(self, name) for name in sorted(_defaults(type(self)))}

    def set_params(self, **params: Any) -> Self:
        """Change arguments for the next `fit`."""
        known = self.get_params()
        for name in params:
            if name not in known:
                raise ValueError(f"Invalid parameter {name!r} for estimator {self}. Valid parameters are: {[*known]}.")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        defaults = {name: repr(default) for name, default in _defaults(type(self)).items()}
        changed = [f"{name}={value!r}" for name, value in self.get_params().items() if repr(value) != defaults[name]]
        return f"{type(self).__name__}({', '.join(changed)})"


def _defaults(cls: type) -> dict[str, Any]:
    """The constructor's arguments. Its `**options` stand for all the fields."""
    arguments = inspect.signature(cls).parameters.values()
    named = {each.name: each.default for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    if any(each.kind == each.VAR_KEYWORD for each in arguments):
        return {each.name: each.default for each in fields(cls)} | named
    return named


def check_is_fitted(estimator: Any) -> None:
    """Raise scikit-learn's `NotFittedError` if need be."""
    if not estimator.__sklearn_is_fitted__():
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet. Call `fit` first.")
