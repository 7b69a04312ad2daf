"""The networks that estimators know by name, and how each is trained by default."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from lapwave import models
from lapwave.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """`build(in_features=..., out_features=..., **architecture)` gives a module that is called as `(x, g)`.

    A saved run holds the recipe's name and its architecture, so defaults may change but names may not.
    The architecture lists every option that a user may set.
    A `weight_decay` of None is 1 / (training nodes): a standard normal prior on the weights, which matters
    less as labels grow in number.
    """

    build: Callable[..., torch.nn.Module]
    architecture: Mapping[str, Any] = field(default_factory=dict)
    learning_rate: float = 0.01
    weight_decay: float | None = None
    epochs: int = 300
    patience: int = 30

    def optimizer(self, module: torch.nn.Module, training_nodes: int) -> torch.optim.Adam:
        decay = 1 / training_nodes if self.weight_decay is None else self.weight_decay
        return torch.optim.Adam(module.parameters(), self.learning_rate, weight_decay=decay, fused=True)


_PLAIN: dict[str, Any] = {"hidden": 64, "layers": 2, "dropout": 0.5, "input_dropout": 0.3}
_STACK = _PLAIN | {"residual": False, "norm": None, "drop_edge": 0.0, "jumping_knowledge": None}

RECIPES = {
    "gcn": Recipe(models.GCN, _STACK),
    "sage": Recipe(models.SAGE, _STACK | {"aggregator": "mean"}),
    "gat": Recipe(models.GAT, _STACK | {"heads": 4}),
    "gatv2": Recipe(models.GAT, _STACK | {"heads": 4, "v2": True}),
    "gin": Recipe(models.GIN, _STACK),
    "gcnii": Recipe(models.GCNII, _PLAIN | {"layers": 16}),
    "chebnet": Recipe(models.ChebNet, _STACK | {"degree": 2}),
    "sgc": Recipe(models.SGC, {"degree": 2}, learning_rate=0.05),
    "mlp": Recipe(models.MLP, _STACK),
    **{
        name: Recipe(build, _PLAIN | {"degree": 10})
        for name, build in [
            ("appnp", models.APPNP),
            ("gprgnn", models.GPRGNN),
            ("chebnet2", models.ChebNetII),
            ("bernnet", models.BernNet),
        ]
    },
}


def find_recipe(name: str, recipes: Mapping[str, Recipe] = RECIPES) -> Recipe:
    if name not in recipes:
        raise InputError(f"There is no model named {name!r}. The models are: {', '.join(recipes)}.")
    return recipes[name]


def changed_recipe(
    name: str, architecture: Mapping[str, Any], training: Mapping[str, Any], recipes: Mapping[str, Recipe] = RECIPES
) -> Recipe:
    """The named recipe with changes to its architecture and to its other fields. Refuses an option that it lacks."""
    recipe = find_recipe(name, recipes)
    if foreign := sorted(architecture.keys() - recipe.architecture.keys()):
        takers = ", ".join(other for other in recipes if foreign[0] in recipes[other].architecture)
        raise InputError(f"The model {name!r} has no `{foreign[0]}` to set. These have: {takers}.")
    return replace(recipe, architecture={**recipe.architecture, **architecture}, **training)
