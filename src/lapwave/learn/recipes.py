"""The networks that estimators know by name, and how each is trained by default."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import nn

from lapwave import models
from lapwave.errors import InputError
from lapwave.learn.optimizers import Adam, AdamW
from lapwave.wording import option

# The name under which a user's own module is trained and saved.
OWN = "own module"
# At the usual rate, four layers that pool learn nothing on Cora.
_POOLING_RATE = 0.003


@dataclass(frozen=True)
class Recipe:
    """`build(in_features=..., out_features=..., **architecture)` gives a module that is called as `(x, g)`.

    A saved run holds the recipe's name and its architecture, so defaults may change but names may not.

    Attributes:
        weight_decay: None is 1 / (training cases): a standard normal prior on the weights, which matters less as
            labels grow in number. If it `is_decoupled`, the optimiser is AdamW.
        message_cost, reading_cost: the time for an edge, and for the first layer's features, beside a GCN's.
    """

    name: str
    build: Callable[..., nn.Module]
    architecture: Mapping[str, Any] = field(default_factory=dict)
    learning_rate: float = 0.01
    weight_decay: float | None = None
    is_decoupled: bool = False
    epochs: int = 300
    patience: int = 30
    message_cost: float = 1.0
    reading_cost: float = 1.0

    def optimizer(self, module: nn.Module, cases: int) -> torch.optim.Optimizer:
        decay = 1 / cases if self.weight_decay is None else self.weight_decay
        method = AdamW if self.is_decoupled else Adam
        return method(module.parameters(), self.learning_rate, weight_decay=decay, fused=True)

    def sketch(self) -> nn.Module:
        """The module without any weights, to ask what it declares."""
        with torch.device("meta"):
            return self.build(in_features=1, out_features=1, **self.architecture)

    def takes(self, name: str, value: Any) -> bool:
        """Whether the module has an argument of this name. Most pass theirs on, so only a trial can tell."""
        if name not in self.architecture:
            try:
                replace(self, architecture={**self.architecture, name: value}).sketch()
            except TypeError:
                return False
        return True

    def perceptron(self, plain: "Recipe") -> "Recipe":
        """The `plain` perceptron, made as like this network as it can be, and trained in the same way."""
        options = self.architecture
        of_any_stack = {*plain.architecture, *signature(models.Network).parameters}
        shared = {name: options[name] for name in sorted(options.keys() & of_any_stack)}
        # Without residuals or norms, depth that a graph layer bears would keep a perceptron from learning.
        layers = max(options["layers"], 2) if options.get("residual") or options.get("norm") else 2
        architecture = {**plain.architecture, **shared, "layers": layers, "drop_edge": 0.0}
        return replace(self, name=plain.name, build=plain.build, architecture=architecture, message_cost=0.0)


def _by_name(*recipes: Recipe) -> dict[str, Recipe]:
    return {recipe.name: recipe for recipe in recipes}


_PLAIN: dict[str, Any] = {"hidden": 64, "layers": 2, "dropout": 0.5, "input_dropout": 0.3}
_FILTER = _PLAIN | {"degree": 10}
_STACK = _PLAIN | {"residual": False, "norm": None, "drop_edge": 0.0, "jumping_knowledge": None}

RECIPES = _by_name(
    Recipe("gcn", models.GCN, _STACK),
    Recipe("sage", models.SAGE, _STACK | {"aggregator": "mean"}, reading_cost=2.5),
    Recipe("gat", models.GAT, _STACK | {"heads": 4}, message_cost=8.0),
    Recipe("gatv2", models.GAT, _STACK | {"heads": 4, "v2": True}, message_cost=8.0),
    Recipe("gin", models.GIN, _STACK),
    Recipe("gcnii", models.GCNII, _PLAIN | {"layers": 16}),
    Recipe("chebnet", models.ChebNet, _STACK | {"degree": 2}),
    Recipe("sgc", models.SGC, {"degree": 2}, learning_rate=0.05),
    Recipe("appnp", models.APPNP, _FILTER),
    Recipe("gprgnn", models.GPRGNN, _FILTER),
    Recipe("chebnet2", models.ChebNetII, _FILTER),
    Recipe("bernnet", models.BernNet, _FILTER),
    Recipe("sgformer", models.SGFormer, _PLAIN | {"layers": 3, "attention_share": 0.2}),
    Recipe("gesn", models.GESN, {"hidden": 1024}),
    Recipe("mlp", models.MLP, _STACK, message_cost=0.0),
)


def _with_readout(name: str, stack: Callable[..., models.Network], **changes: Any) -> Recipe:
    architecture = {
        "hidden": 64,
        "layers": 4,
        "dropout": 0.0,
        "readouts": ["sum", "mean", "max"],
        "norm": "batch",
        "residual": False,
        "drop_edge": 0.0,
        "jumping_knowledge": None,
    }
    build = partial(models.GraphNetwork, stack)
    return Recipe(name, build, architecture | changes, learning_rate=0.005, weight_decay=0.01, is_decoupled=True)


# For whole graphs. Their epochs are planned from the data.
GRAPH_RECIPES = _by_name(
    _with_readout("gin", models.GIN, norm=None, readouts=["sum", "mean"]),  # Its layers have a batch norm inside.
    _with_readout("gine", models.GINE, norm=None, readouts=["sum", "mean"], residual="identity"),
    _with_readout("sage", models.SAGE, layers=3, aggregator="sum"),
    _with_readout("gcn", models.GCN, residual="identity"),
    _with_readout("gat", models.GAT, residual="identity", heads=4),
    _with_readout("gatv2", models.GAT, residual="identity", heads=4, v2=True),
    _with_readout("chebnet", models.ChebNet, layers=3, degree=2),
    _with_readout("mlp", models.MLP, layers=2),
)


def with_own(model: Any, recipes: Mapping[str, Recipe]) -> Mapping[str, Recipe]:
    """The recipes, with one for `model` if that is a module, or makes one from `(in_features, out_features)`."""
    if isinstance(model, str):
        return recipes
    rule = "`model` must be a name, a module, or a function that makes one"

    def build(in_features: int, out_features: int) -> nn.Module:
        try:
            module = model if isinstance(model, nn.Module) else model(in_features, out_features)
        except TypeError as error:
            raise InputError(f"{rule}, but failed as `model(in_features, out_features)`: {error}") from error
        if not isinstance(module, nn.Module):
            raise InputError(f"{rule}, but gave {module!r}.")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise InputError("The module has lazy layers. Build them in a function of `(in_features, out_features)`.")
        # A function too may hand out the user's own layers, which would carry what they learn into the next fit.
        return copy.deepcopy(module)

    return {**recipes, OWN: replace(recipes["gcn"], name=OWN, build=build, architecture={})}


def find_recipe(name: str, recipes: Mapping[str, Recipe]) -> Recipe:
    if name not in recipes:
        raise InputError(f"There is no model named {name!r}. The models are: {', '.join(recipes)}.")
    return recipes[name]


def changed_recipe(
    name: str, architecture: Mapping[str, Any], training: Mapping[str, Any], recipes: Mapping[str, Recipe]
) -> Recipe:
    """The named recipe with changes to its architecture and to its other fields. Refuses an option that it lacks."""
    recipe = find_recipe(name, recipes)
    for key, value in architecture.items():
        if not recipe.takes(key, value):
            takers = ", ".join(other.name for other in recipes.values() if other.takes(key, value))
            raise InputError(
                f"The model {name!r} has no {option(key)} to set." + (takers and f" These have: {takers}.")
            )
    if architecture.get("aggregator") == "max_pool":
        recipe = replace(recipe, learning_rate=_POOLING_RATE)
    return replace(recipe, architecture={**recipe.architecture, **architecture}, **training)
