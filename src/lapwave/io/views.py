"""What the public readers give: a `Dataset` under the names that their users know."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from lapwave.data.dataset import Dataset


def shown(path: str) -> Any:
    """A read-only attribute that lies at this dotted path in the `Dataset`."""
    return property(attrgetter(f"dataset.{path}"))


@dataclass(frozen=True)
class View:
    dataset: Dataset

    split = shown("cases.split")
    target_type = shown("cases.target_type")

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.dataset.notes))

    def __repr__(self) -> str:
        return "\n".join([f"{type(self).__name__} of {self.dataset.graph!r}", *self.notes])
