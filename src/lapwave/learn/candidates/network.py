"""One network of an estimator: how it is built and saved."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from lapwave.graph import Graph
from lapwave.learn.candidates.pipeline import PIPELINE, Pipeline, Stage
from lapwave.learn.recipes import find_recipe
from lapwave.models import Joined


@dataclass(frozen=True)
class NamedNetwork:
    """A module, with the recipe's name and the arguments from which it can be built again.

    `inputs` names what it reads, with the widths: by default the features. Several meet in a `Joined` network.
    An `offset` is added to the module's outputs.
    """

    model: str
    arguments: Mapping[str, Any]
    module: torch.nn.Module
    inputs: Mapping[str, int]
    offset: Tensor | None = None

    @classmethod
    def build(cls, model: str, arguments: Mapping[str, Any], inputs: Mapping[str, int] | None = None) -> Self:
        build = find_recipe(model).build
        if len(inputs := inputs or {}) < 2:
            return cls(model, arguments, build(**arguments).float().eval(), inputs)
        body = build(**{**arguments, "in_features": arguments["hidden"], "input_dropout": 0.0})
        rates = arguments["dropout"], arguments["input_dropout"]
        module = Joined([*inputs.values()], arguments["hidden"], body, *rates)
        return cls(model, arguments, module.float().eval(), inputs)

    @classmethod
    def of_stages(cls, stages: Sequence[Stage], inputs: Mapping[str, int] | None = None) -> Self:
        """A baseline that stands in for a network."""
        return cls(PIPELINE, {"stages": [stage.description() for stage in stages]}, Pipeline(stages), inputs or {})

    def __call__(self, inputs: Mapping[str, Any], g: Graph) -> Tensor:
        """The outputs, from inputs by name."""
        given = [inputs[name] for name in self.inputs or ["features"]]
        return self.shifted(self.module(given if len(given) > 1 else given[0], g))

    def shifted(self, outputs: Tensor) -> Tensor:
        """The network's outputs, from the module's."""
        return outputs if self.offset is None else outputs + self.offset.to(outputs.device)

    def state(self) -> dict[str, Any]:
        weights = {name: tensor.numpy(force=True) for name, tensor in self.module.state_dict().items()}
        return {
            "model": self.model,
            "arguments": self.arguments,
            "inputs": self.inputs,
            "weights": weights,
            "offset": None if self.offset is None else self.offset.numpy(force=True),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        if state["model"] == PIPELINE:
            network = cls.of_stages([Stage.blank(**stage) for stage in state["arguments"]["stages"]], state["inputs"])
        else:
            with seeded(0, torch.device("cpu")):
                network = cls.build(state["model"], state["arguments"], state["inputs"])
        network.module.load_state_dict({name: torch.tensor(array) for name, array in state["weights"].items()})
        return network if state["offset"] is None else replace(network, offset=torch.tensor(state["offset"]))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch's generators for the CPU and `device`, and put them back afterwards."""
    gpus = [torch.empty(0, device=device).device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(int(seed))
        yield
