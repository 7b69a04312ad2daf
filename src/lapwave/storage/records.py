"""Dataclasses that are saved under keys of their own, so that renaming a field does not change a format."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Self


class Record:
    """The base of a dataclass in which each field is written `name: Annotated[type, "saved key"]`.

    >>> from dataclasses import dataclass
    >>> from typing import Annotated
    >>> @dataclass
    ... class Scaler(Record):
    ...     spread: Annotated[float, "scale"] = 1.0
    >>> Scaler(2.0).state(), Scaler.from_state({"scale": 3.0}).spread
    ({'scale': 2.0}, 3.0)
    """

    def state(self) -> dict[str, Any]:
        return {key: getattr(self, name) for key, name in self._fields_by_key().items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """A key that is newer than `state` gets its field's default, and an unknown one is an error."""
        names = cls._fields_by_key()
        if unknown := state.keys() - names.keys():
            raise ValueError(f"it has the unknown key {min(unknown)!r}")
        return cls(**{names[key]: value for key, value in state.items()})

    @classmethod
    def _fields_by_key(cls) -> dict[str, str]:
        return {each.type.__metadata__[0]: each.name for each in fields(cls)}  # type: ignore[arg-type, union-attr]
