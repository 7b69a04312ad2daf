"""The candidates that the search tries for nodes. One plan serves all data, by their sizes and kind of target."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from lapwave.data.targets import Classes
from lapwave.learn.candidates.baselines import MOST_BOOSTED_OUTPUTS, Columns
from lapwave.learn.candidates.candidate import Candidate
from lapwave.learn.nodes.baselines import LabelPropagation
from lapwave.learn.nodes.networks import NodeNetwork
from lapwave.learn.nodes.tables import BOOSTED_TREES, EXTRA_TREES, LINEAR, NodeTable
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import RECIPES
from lapwave.learn.selection.folds import cost_of_folds
from lapwave.learn.selection.search import Plan
from lapwave.nn.reach import needs_undirected

# The default budget is a second for so many nodes, within these bounds. More gained little where it was tried.
_NODES_PER_SECOND = 170
_LEAST_BUDGET = 4.0  # for each fold
_MOST_BUDGET = 45.0
_REPEATS = 3
_FEW_LABELS = 0.25  # of the nodes
_MOST_LABEL_INPUTS = 500
# A table has some hundred columns for each node, which beyond this take more memory than the networks.
_MOST_TABLED = 200_000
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


def plan_search(
    problem: Problem[Views], narrow: Callable[[], Columns], estimator: Any, has_features: bool, is_dated: bool
) -> Plan:
    """Families of `NodeNetwork`, and tables of the `narrow` features, with the `estimator`'s options.

    Batch norm and consistency learn from all nodes, later ones too, so dated nodes go without them.
    """
    deep = _STEADY if is_dated else _DEEP
    graph = problem.inputs.graph
    memory = problem.inputs.memory

    def family(
        model: str, inputs: tuple[str, ...], sizes: list[tuple[int, int, int]], training: _Training, **options: Any
    ) -> list[NodeNetwork]:
        """A candidate for each (layers, width, epochs) of `sizes`."""
        base = RECIPES[model]
        options = {**base.architecture, **options, "dropout": training.dropout, "input_dropout": training.input_dropout}
        recipes = [
            replace(
                base,
                architecture=options | {"layers": layers, "hidden": hidden},
                learning_rate=training.learning_rate,
                weight_decay=training.weight_decay,
                epochs=min(epochs, estimator.epochs or epochs),
                # Consistency gains weight slowly, and pays late.
                patience=epochs if training.consistency else max(40, epochs // 3),
            )
            for layers, hidden, epochs in sizes
        ]
        return [
            NodeNetwork(
                each,
                inputs,
                has_features,
                is_searched=True,
                consistency=training.consistency,
                progress=estimator.progress,
            )
            for each in recipes
        ]

    own = ("centered_features",)
    uses_labels = problem.inputs.uses_labels and problem.target.width <= _MOST_LABEL_INPUTS
    informed = (*own, "degree", "labels") if uses_labels else (*own, "degree")
    placed = informed if memory is None or memory.coordinates is None else (*informed, "position")
    convolution = family("gcn", own, [(2, 64, 120), (2, 128, 300)], _Training(0.01, None, 0.5, 0.3))
    networks = [
        family("sage", informed, [(4, 32, 120), (8, 32, 300), (12, 64, 500)], _Training(0.02, 0, 0.1, 0), **deep),
        family("gprgnn", own, [(2, 64, 100), (2, 256, 200)], _Training(0.01, None, 0.4, 0.3), alpha=0.5),
        family("appnp", informed, [(1, 64, 120), (1, 128, 300)], _Training(0.01, None, 0.5, 0.3), alpha=0.2, degree=4),
        family("gcn", placed, [(3, 64, 100), (4, 128, 250)], _Training(0.01, None, 0.4, 0.3), **_STEADY),
        family("sage", own, [(3, 64, 100), (4, 64, 250), (6, 64, 600)], _Training(0.004, 5e-5, 0.3, 0.3), **_WIDE),
        family("sage", placed, [(2, 64, 100), (3, 128, 200)], _Training(0.01, 1e-3, 0.5, 0.5), **_RESIDUAL),
        family("gat", informed, [(2, 32, 100), (4, 64, 300)], _Training(0.02, 0, 0.2, 0), **deep),
    ]
    has_few_labels = len(problem.split.train) < _FEW_LABELS * graph.num_nodes
    if has_few_labels and not is_dated and isinstance(problem.target, Classes):
        unit = ("unit_features",)
        deepest = [(16, 64, 150), (32, 64, 300), (64, 64, 400)]
        networks.insert(0, family("appnp", unit, [(2, 64, 300), (2, 256, 400)], _Training(0.01, 3e-3, 0.5, 0.8, 1.0)))
        networks.insert(5, family("gcnii", unit, deepest, _Training(0.01, 2e-3, 0.6, 0.5, 0.7)))
    if graph.directed:
        networks = [each for each in networks if not needs_undirected(each[0].recipe.sketch())]
    tables = [[each] for each in _tables(problem, narrow, estimator.seed, uses_labels, has_features, is_dated)]
    sized = min(max(graph.num_nodes / _NODES_PER_SECOND, _LEAST_BUDGET * len(problem.each_fold)), _MOST_BUDGET)
    # However large the graph, the first two networks must fit in the budget.
    least = 1.5 * sum(cost_of_folds(each[0], problem) for each in (convolution, networks[0]))
    return Plan([convolution, networks[0], *tables, *networks[1:]], max(sized, least), _REPEATS)


def _tables(
    problem: Problem[Views],
    narrow: Callable[[], Columns],
    seed: int,
    uses_labels: bool,
    has_features: bool,
    is_dated: bool,
) -> list[Candidate]:
    """The candidates that are no networks.

    A role and a position rest on later edges too, so dated nodes go without them. Nodes that are held out together
    hear no labels from each other, whereas training nodes would, so those go without the nearby labels.
    """
    views = problem.inputs
    if views.graph.num_nodes > _MOST_TABLED or problem.target.width > MOST_BOOSTED_OUTPUTS:
        return []
    is_placed = views.memory is not None and views.memory.coordinates is not None
    labels = ("labels_or_gaps",) if uses_labels and views.cohorts is None else ()
    inputs = ("features", *(() if is_dated else ("roles",)), *labels)
    candidates: list[Candidate] = [
        NodeTable(LINEAR, inputs, narrow, seed),
        NodeTable(EXTRA_TREES, (*inputs, "position") if is_placed else inputs, narrow, seed),
    ]
    if uses_labels:
        candidates.append(LabelPropagation())
    if is_placed or not has_features:
        candidates.append(NodeTable(LINEAR, ("position" if is_placed else "features", *labels), narrow, seed, True))
    candidates.append(NodeTable(BOOSTED_TREES, inputs, narrow, seed))
    return candidates
