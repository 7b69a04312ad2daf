"""The networks that the search tries, and what each is expected to cost.

One plan serves all data. It looks only at sizes and at the kind of target.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from lapwave.data.targets import Classes
from lapwave.learn.nodes.networks import Candidate, Problem
from lapwave.learn.recipes import RECIPES, Recipe

Ladder = list[Candidate]

_FEW_LABELS = 0.25  # of the nodes
_MOST_LABEL_INPUTS = 500
_RESIDUAL = {"residual": "identity", "head": True}
_DEEP = _RESIDUAL | {"norm": "batch"}
_STEADY = _RESIDUAL | {"norm": "layer"}
_WIDE = _STEADY | {"residual": "linear"}


class _Training(NamedTuple):
    learning_rate: float
    weight_decay: float | None
    dropout: float
    input_dropout: float
    consistency: float = 0.0


def ladders(problem: Problem, most_epochs: int | None) -> list[Ladder]:
    """Families of networks, the surest first. Each climbs from a quick trial to longer and larger networks."""
    nodes, target, memory = problem.views.graph.num_nodes, problem.target, problem.views.memory
    own = ("centered_features",)
    informed = (*own, "degree", *["labels"] * (target.width <= _MOST_LABEL_INPUTS))
    placed = (*informed, *["position"] * (memory is not None and memory.coordinates is not None))
    found = [
        _ladder("gcn", own, [(2, 64, 120), (2, 128, 300)], _Training(0.01, None, 0.5, 0.3)),
        _ladder("sage", informed, [(4, 32, 120), (8, 32, 300), (12, 64, 500)], _Training(0.02, 0, 0.1, 0), **_DEEP),
        _ladder("gprgnn", own, [(2, 64, 100), (2, 256, 200)], _Training(0.01, None, 0.4, 0.3), alpha=0.5),
        _ladder("appnp", informed, [(1, 64, 120), (1, 128, 300)], _Training(0.01, None, 0.5, 0.3), alpha=0.2, degree=4),
        _ladder("sage", own, [(3, 64, 100), (4, 64, 250), (6, 64, 600)], _Training(0.004, 5e-5, 0.3, 0.3), **_WIDE),
        _ladder("gcn", placed, [(3, 64, 100), (4, 128, 250)], _Training(0.01, None, 0.4, 0.3), **_STEADY),
        _ladder("gat", informed, [(2, 32, 100), (4, 64, 300)], _Training(0.02, 0, 0.2, 0), **_DEEP),
        _ladder("sage", placed, [(2, 64, 100), (3, 128, 200)], _Training(0.01, 1e-3, 0.5, 0.5), **_RESIDUAL),
    ]
    if isinstance(target, Classes) and len(problem.split.train) < _FEW_LABELS * nodes:
        unit = ("unit_features",)
        found[1:1] = [
            _ladder("appnp", unit, [(2, 64, 300), (2, 256, 400)], _Training(0.01, 3e-3, 0.5, 0.8, 1.0)),
            _ladder("gcnii", unit, [(16, 64, 150), (32, 64, 300), (64, 64, 400)], _Training(0.01, 2e-3, 0.6, 0.5, 0.7)),
        ]
    if problem.views.graph.directed:  # A learned filter needs a spectrum.
        found = [ladder for ladder in found if ladder[0].model != "gprgnn"]
    return [[_shortened(candidate, most_epochs) for candidate in ladder] for ladder in found]


def _shortened(candidate: Candidate, most_epochs: int | None) -> Candidate:
    epochs = candidate.recipe.epochs
    return replace(candidate, recipe=replace(candidate.recipe, epochs=min(epochs, most_epochs or epochs)))


def _ladder(
    model: str, inputs: tuple[str, ...], sizes: list[tuple[int, int, int]], training: _Training, **options: Any
) -> Ladder:
    """A candidate for each (layers, width, epochs) of `sizes`."""
    base, ladder = RECIPES[model], []
    options = {**base.architecture, **options, "dropout": training.dropout, "input_dropout": training.input_dropout}
    for layers, hidden, epochs in sizes:
        architecture = options | {"layers": layers, "hidden": hidden}
        # Consistency gains weight slowly, and pays late.
        patience = epochs if training.consistency else max(40, epochs // 3)
        recipe = Recipe(base.build, architecture, training.learning_rate, training.weight_decay, epochs, patience)
        ladder.append(Candidate(model, recipe, inputs, is_searched=True, consistency=training.consistency))
    return ladder


def cost(candidate: Candidate, problem: Problem) -> float:
    """About how many seconds a candidate takes on one core of 2024. Plans use this and no clock, so they repeat."""
    x, graph, architecture = problem.views.features, problem.views.graph, candidate.recipe.architecture
    nodes, edges, outputs = graph.num_nodes, graph.incoming().pattern.num_entries, max(16, problem.target.width)
    width, layers = architecture["hidden"], architecture["layers"]
    reading = width * (0.08 * x.numel() if isinstance(x, Tensor) else 0.35 * x.pattern.num_entries)
    if candidate.model == "sage" and len(candidate.inputs) == 1:
        reading *= 2.5
    layer = 1e6 + nodes * width * (3 + 0.06 * width + 6 * bool(architecture.get("norm")))
    messages = 0.15 * edges * width * {"gat": 8, "mlp": 0}.get(candidate.model, 1)
    if "degree" in architecture:
        messages = architecture["degree"] * (1e5 + 0.15 * (edges + 10 * nodes) * outputs) / layers
    nanoseconds = (
        1e6 + reading + layers * (layer + messages) + nodes * (10 * outputs + 4 * width * len(candidate.inputs))
    )
    return candidate.recipe.epochs * nanoseconds * 1e-9
