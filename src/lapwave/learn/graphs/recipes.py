"""The networks for whole graphs that estimators know by name."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

from lapwave import models
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.recipes import Recipe, changed_recipe, find_recipe

_COMMON: dict[str, Any] = {
    "hidden": 64,
    "layers": 4,
    "dropout": 0.0,
    "readouts": ["sum", "mean", "max"],
    "norm": "batch",
    "residual": False,
    "drop_edge": 0.0,
    "jumping_knowledge": None,
}


def _recipe(stack: Callable[..., models.Network], **changes: Any) -> Recipe:
    return Recipe(partial(models.GraphNetwork, stack), _COMMON | changes, learning_rate=0.005, weight_decay=0.01)


# A saved run holds these names. The epochs are planned from the data.
RECIPES = {
    "gin": _recipe(models.GIN, norm=None, readouts=["sum", "mean"]),  # Its layers have a batch norm inside.
    "sage": _recipe(models.SAGE, layers=3, aggregator="sum"),
    "gcn": _recipe(models.GCN, residual="identity"),
    "gat": _recipe(models.GAT, residual="identity", heads=4),
    "gatv2": _recipe(models.GAT, residual="identity", heads=4, v2=True),
    "chebnet": _recipe(models.ChebNet, layers=3, degree=2),
    "mlp": _recipe(models.MLP, layers=2),
}
_SEARCHED = ("gin", "sage", "gcn")


def choose_recipes(model: str, architecture: Mapping[str, Any], training: Mapping[str, Any]) -> dict[str, Recipe]:
    """The named recipe, or all that "auto" tries, with the user's changes."""
    names = _SEARCHED if model == "auto" else [model]
    return {name: changed_recipe(name, architecture, training, RECIPES) for name in names}


class NamedGraphNetwork(NamedNetwork):
    """A `NamedNetwork` whose name is one of the recipes here."""

    @classmethod
    def build(cls, model: str, arguments: Mapping[str, Any], inputs: Mapping[str, int] | None = None) -> Self:
        return cls(model, arguments, find_recipe(model, RECIPES).build(**arguments).float().eval(), {})
