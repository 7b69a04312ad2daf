"""One network of an estimator: how it is built, run and saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from lapwave.devices import CPU, seeded
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.candidates.pipeline import PIPELINE, Pipeline, Stage
from lapwave.learn.recipes import OWN, Recipe, find_recipe
from lapwave.models import Joined
from lapwave.nn.features import as_dense

# A module that is built with a width for one of these is also called with it.
_FURTHER_INPUTS = ("edge_features", "graph_features")


@dataclass(frozen=True)
class NamedNetwork:
    """A module, with its recipe's name and the arguments from which it can be built again.

    `inputs` names what it reads, with the widths: by default the features. Several meet in a `Joined` network.
    An `offset` is added to the module's outputs.
    """

    model: str
    arguments: Mapping[str, Any]
    module: torch.nn.Module
    inputs: Mapping[str, int]
    offset: Tensor | None = None

    @classmethod
    def build(
        cls, recipe: Recipe, in_features: int, out_features: int, inputs: Mapping[str, int] | None = None
    ) -> Self:
        arguments = {"in_features": in_features, "out_features": out_features, **recipe.architecture}
        return cls._from_arguments(recipe, arguments, inputs or {})

    @classmethod
    def of_stages(cls, stages: Sequence[Stage], inputs: Mapping[str, int] | None = None) -> Self:
        """A simple model in the form of a network."""
        return cls(PIPELINE, {"stages": [stage.description() for stage in stages]}, Pipeline(stages), inputs or {})

    def __call__(self, inputs: Mapping[str, Any], g: Graph) -> Tensor:
        """The outputs, from inputs by name."""
        given = [inputs[name] for name in self.inputs or ["features"]]
        if self.model == OWN:
            return self.shifted(self._run_own(as_dense(given[0], torch.float32), g))
        further = {name: inputs[name] for name in _FURTHER_INPUTS if self.arguments.get(name)}
        return self.shifted(self.module(given if len(given) > 1 else given[0], g, **further))

    def shifted(self, outputs: Tensor) -> Tensor:
        """The network's outputs, from the module's."""
        return outputs if self.offset is None else outputs + self.offset.to(outputs.device)

    def state(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "arguments": self.arguments,
            "inputs": self.inputs,
            "weights": {name: tensor.numpy(force=True) for name, tensor in self.module.state_dict().items()},
            "offset": None if self.offset is None else self.offset.numpy(force=True),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], recipes: Mapping[str, Recipe]) -> Self:
        if state["model"] == PIPELINE:
            network = cls.of_stages([Stage.blank(**stage) for stage in state["arguments"]["stages"]], state["inputs"])
        else:
            with seeded(0, CPU):
                network = cls._from_arguments(find_recipe(state["model"], recipes), state["arguments"], state["inputs"])
        try:
            network.module.load_state_dict({name: torch.tensor(array) for name, array in state["weights"].items()})
        except RuntimeError as error:
            if network.model != OWN:
                raise
            raise InputError(f"`model` is not the module that this run was trained with. {error}") from None
        return network if state["offset"] is None else replace(network, offset=torch.tensor(state["offset"]))

    @classmethod
    def _from_arguments(cls, recipe: Recipe, arguments: Mapping[str, Any], inputs: Mapping[str, int]) -> Self:
        if len(inputs) < 2:
            module = recipe.build(**arguments)
        else:
            hidden = arguments["hidden"]
            body = recipe.build(**{**arguments, "in_features": hidden, "input_dropout": 0.0})
            module = Joined([*inputs.values()], hidden, body, arguments["dropout"], arguments["input_dropout"])
        return cls(recipe.name, arguments, module.float().eval(), inputs)

    def _run_own(self, x: Tensor, g: Graph) -> Tensor:
        width = self.arguments["out_features"]
        advice = f"It must map {x.shape[1]} encoded features to {width} outputs"
        remedy = "To have it built so, give a function of `(in_features, out_features)` in its place."
        try:
            outputs = self.module(x, g)
        except (RuntimeError, TypeError, InputError) as error:
            raise InputError(f"The module failed as `module(x, graph)`: {error}\n{advice}. {remedy}") from error
        if outputs.shape[1:] != (width,):
            raise InputError(f"The module gave the shape {tuple(outputs.shape)}. {advice}. {remedy}")
        return outputs
