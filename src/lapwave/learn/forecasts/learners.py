"""How each kind of model is fitted. A first fit is tuned on validation cases, and later ones repeat its setting."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lapwave.deferred import HistGradientBoostingRegressor
from lapwave.devices import CPU, seeded
from lapwave.graph import Graph
from lapwave.learn.candidates.fitting import fit_network
from lapwave.learn.candidates.forest import Forest
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.forecasts import modules
from lapwave.learn.forecasts.encoding import Cases
from lapwave.learn.forecasts.examples import Examples
from lapwave.learn.forecasts.mixing import MixFit, across_leads, gram, mixed
from lapwave.learn.recipes import Recipe
from lapwave.learn.training import History, Validation
from lapwave.signal.cleaning.arrays import blocks

_NETWORK: dict[str, Any] = {"learning_rate": 0.004, "weight_decay": 1.0, "is_decoupled": True, "epochs": 8}
RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("mix", modules.Mix),
        Recipe("linear", modules.Linear),
        Recipe("trees", modules.Boosted),
        Recipe("reservoir", modules.Gated, {"body": "reservoir", "hidden": 96, "dropout": 0.2}, **_NETWORK),
        Recipe("stgcn", modules.Gated, {"body": "stgcn", "hidden": 96, "dropout": 0.2}, **_NETWORK),
    )
}
_PENALTIES = 10.0 ** np.arange(2, -5.5, -0.5)
_TREE_ROWS = 150_000
_TUNING_ROWS = 40_000
# The leads of one case are much alike.
_ROWS_PER_CASE = 3
_TREE_ROUNDS = 150
# The cases in an epoch and in a batch, for a body with nothing to train and for one that reads whole graphs.
_EPOCH_CASES = {"reservoir": 60_000, "stgcn": 25_000}
_BATCH_CASES = 512
_FEWEST_BATCHES = 8


class Fit(NamedTuple):
    """A `network`, and the `setting` that validation chose. `quick` gives its outputs sooner, but is not saved."""

    network: NamedNetwork
    setting: Any = None
    history: History | None = None
    quick: Callable[[Cases, Graph], Tensor] | None = None

    def outputs(self, cases: Cases, graph: Graph) -> Tensor:
        return in_blocks(self.quick or self.network.module, cases, graph)


@torch.no_grad()
def in_blocks(function: Callable[[Cases, Graph], Tensor], cases: Cases, graph: Graph) -> Tensor:
    """The function on a few origins at a time."""
    origins, sensors, horizon = cases.simple.shape[:3]
    return torch.cat([function(cases[block], graph) for block in blocks(origins, sensors * max(4 * horizon, 64))])


@dataclass(frozen=True)
class Learner(ABC):
    """Fits a `recipe`'s module as a correction to the `mix`."""

    recipe: Recipe
    sees_edges: bool
    seed: int

    @abstractmethod
    def fit(self, examples: Examples, mix: MixFit, setting: Any, validation: Examples | None, deadline: float) -> Fit:
        """With the given `setting` or, if there is a `validation`, with the one that does best on it."""

    def _built(self, mix: MixFit, **arguments: Any) -> NamedNetwork:
        horizon, forecasts = mix.weights.shape
        arguments = {"horizon": horizon, "forecasts": forecasts, **self.recipe.architecture, **arguments}
        module: Any = self.recipe.build(**arguments)
        module.mix.copy_(mix.weights)
        module.sizes.copy_(mix.sizes)
        return NamedNetwork(self.recipe.name, arguments, module.float().eval(), {})

    def _reading(self, examples: Examples) -> dict[str, Any]:
        return {"features": examples.cases[:1].features(self.sees_edges).shape[-1], "sees_edges": self.sees_edges}


class MixLearner(Learner):
    def fit(self, examples: Examples, mix: MixFit, setting: Any, validation: Examples | None, deadline: float) -> Fit:
        return Fit(self._built(mix))


class RidgeLearner(Learner):
    """The setting is each lead's penalty."""

    def fit(self, examples: Examples, mix: MixFit, setting: Any, validation: Examples | None, deadline: float) -> Fit:
        products = self._products(examples, mix)
        if validation is not None:
            held_out = self._products(validation, mix)
            tried = np.stack([_ridge(products, np.full(len(mix.sizes), penalty)) for penalty in _PENALTIES], 1)
            tried = np.dstack([tried, -np.ones(tried.shape[:2])])
            losses = np.einsum("hpi,hij,hpj->hp", tried, held_out, tried, optimize=True)
            setting = _PENALTIES[across_leads(losses[..., None])[..., 0].argmin(1)]
        network = self._built(mix, **self._reading(examples))
        network.module.get_buffer("weight").copy_(torch.from_numpy(_ridge(products, setting)))
        return Fit(network, setting)

    def _products(self, examples: Examples, mix: MixFit) -> np.ndarray:
        """For each lead, the Gram matrix of the inputs and, last, of the mix's error."""
        features = examples.cases.features(self.sees_edges)
        simple = examples.cases.simple
        errors = mix.errors(examples)
        return np.stack(
            [
                gram(
                    torch.cat([features, simple[:, :, lead], errors[:, :, lead, None]], -1), examples.weights[..., lead]
                )
                for lead in range(len(mix.sizes))
            ]
        )


def _ridge(products: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    inputs = products[:, :-1, :-1]
    sizes = inputs.diagonal(axis1=1, axis2=2).mean(1) + 1e-12
    shifted = inputs + (penalties * sizes)[:, None, None] * np.eye(inputs.shape[1])
    return np.linalg.solve(shifted, products[:, :-1, -1:])[..., 0]


class TreeLearner(Learner):
    """The setting is the number of trees."""

    def fit(self, examples: Examples, mix: MixFit, setting: Any, validation: Examples | None, deadline: float) -> Fit:
        x, y = self._table(examples, mix, _TREE_ROWS)
        model = HistGradientBoostingRegressor(
            max_iter=setting or _TREE_ROUNDS,
            learning_rate=0.07,
            max_leaf_nodes=int(np.clip(len(y) ** 0.5 / 10, 4, 48)),
            max_depth=10,
            min_samples_leaf=int(np.clip(len(y) // 100, 5, 100)),
            l2_regularization=10.0,
            max_features=0.3,
            max_bins=63,
            early_stopping=validation is not None,
            n_iter_no_change=12,
            random_state=self.seed,
        )
        if validation is None:
            model.fit(x, y)
        else:
            x_val, y_val = self._table(validation, mix, _TUNING_ROWS)
            model.fit(x, y, X_val=x_val, y_val=y_val)
            setting = max(int(np.argmax(model.validation_score_)), 1)
        forest = Forest(np.zeros(1))
        forest.add(model, [0])
        stage = forest.stage()
        network = self._built(mix, sees_edges=self.sees_edges, trees=stage.description())
        network.module.get_submodule("trees").load_state_dict(stage.state_dict())

        def quick(cases: Cases, graph: Graph) -> Tensor:
            base = mixed(cases.simple, mix.weights)
            rows = modules.tree_rows(cases, mix.weights, self.sees_edges, np.arange(base.numel()))
            return base + mix.sizes * torch.from_numpy(model.predict(rows.numpy())).float().reshape(base.shape)

        return Fit(network, setting, quick=quick)

    def _table(self, examples: Examples, mix: MixFit, most: int) -> tuple[np.ndarray, ...]:
        """Rows are drawn by their weight, one from each stratum. scikit-learn takes seconds to bin weighted rows."""
        weights = examples.weights.flatten().numpy()
        totals = weights.cumsum(dtype=float)
        size = max(min(int(np.count_nonzero(weights)), _ROWS_PER_CASE * len(weights) // len(mix.sizes), most), 1)
        strata = np.arange(size) + np.random.default_rng(self.seed).random(size)
        cells = totals.searchsorted(strata * totals[-1] / size)
        errors = mix.errors(examples).flatten().numpy()
        return modules.tree_rows(examples.cases, mix.weights, self.sees_edges, cells).numpy(), errors[cells]


class NetworkLearner(Learner):
    """The setting is the number of epochs."""

    def fit(self, examples: Examples, mix: MixFit, setting: Any, validation: Examples | None, deadline: float) -> Fit:
        cases = examples.cases
        origins, sensors = cases.last.shape
        with seeded(self.seed, CPU):
            network = self._built(mix, **self._reading(examples))
            module: Any = network.module
            errors = mix.errors(examples)
            weights = examples.weights / examples.weights.mean().clamp(min=1e-12)
            is_fixed = not list(module.body.parameters())
            states = in_blocks(module.states, cases, examples.graph) if is_fixed else None

            def loss(batch: Tensor) -> Tensor:
                if states is None:
                    index: Any = batch
                    outputs = module.correction(cases[batch], examples.graph)
                else:
                    index = batch // sensors, batch % sensors
                    outputs = module.read_out(cases[index], states[index])
                return ((outputs - errors[index]).square() * weights[index]).mean()

            def validate() -> Validation:
                assert validation is not None
                misses = in_blocks(module.correction, validation.cases, validation.graph) - mix.errors(validation)
                return Validation(float((misses.square() * validation.weights).mean()), 0.0)

            each = 1 if is_fixed else sensors
            visits = _EPOCH_CASES[self.recipe.name] // each
            batches = _Batches(origins * sensors // each, visits, _BATCH_CASES // each)
            epochs = self.recipe.epochs
            history = fit_network(
                module,
                replace(self.recipe, epochs=setting or epochs),
                batches,
                loss,
                None if validation is None else validate,
                cases=origins * sensors,
                deadline=deadline,
                rate=lambda epoch: (1 + math.cos(math.pi * epoch / (setting or epochs))) / 2,
            )
        return Fit(network, setting or history.best_epoch + 1, history)


@dataclass(frozen=True)
class _Batches:
    """Each epoch visits up to `visits` of `count` items, in random batches of up to `size`."""

    count: int
    visits: int
    size: int

    def __iter__(self) -> Iterator[Tensor]:
        chosen = torch.randperm(self.count)[: max(self.visits, _FEWEST_BATCHES)]
        return iter(chosen.split(max(min(self.size, len(chosen) // _FEWEST_BATCHES), 1)))


LEARNERS: dict[str, type[Learner]] = {
    "mix": MixLearner,
    "linear": RidgeLearner,
    "trees": TreeLearner,
    "reservoir": NetworkLearner,
    "stgcn": NetworkLearner,
}
