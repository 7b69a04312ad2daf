"""Why a node got its prediction: what changes when a neighbour or a column is taken away.

Gradients only draw up a shortlist. Every effect that is reported was measured, by predicting again without.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.data.columns import Column
from lapwave.data.features import Features
from lapwave.data.inputs import as_array
from lapwave.data.labels import Labels
from lapwave.data.targets import LabelSets, Quantity
from lapwave.deferred import breadth_first_order, normalize
from lapwave.errors import InputError
from lapwave.learn.evaluation.effects import answer, as_answer, check_listed, chosen_output, least_effect
from lapwave.learn.nodes.altered import Altered, with_added
from lapwave.learn.nodes.views import Views
from lapwave.learn.selection.ensemble import Ensemble
from lapwave.sparse import SparseMatrix

_MOST_NODES = 100_000
# Candidates of each kind times the graph's edges. A small graph can afford to try many more than are shown.
_WORK = 1_000_000
_MOST_CANDIDATES = 40
_TINY = 1e-30


@dataclass(frozen=True)
class Neighbor:
    """A neighbour, its known `label` or None, and the `effect` of the edge from it."""

    id: str
    label: Any
    effect: float
    without: float


@dataclass(frozen=True)
class Cause:
    """A `column`, its `value` in words, and its `effect`."""

    column: str
    value: str
    effect: float
    without: float


@dataclass(frozen=True)
class Explanation:
    """What lies behind `value`: the probability of the class or label `explained`, or a predicted quantity.

    `without` is that value once a thing is taken away. An `effect` is how much the thing adds: to the log-odds of a
    probability, or to a quantity in its own unit. Effects are taken one at a time, so they do not add up, and of two
    things that say the same, each may count for little. Each list starts with the largest.

    Attributes:
        label: the node's own label, if it is known.
        degree: the number of its neighbours, of which `neighbors` lists those that matter most.
        columns: the node's own cells. A number is set to its column's mean, and anything else is left empty.
        neighbor_columns: the same, done to all other nodes at once. `value` describes the direct neighbours.
    """

    node: str
    label: Any
    prediction: Any
    explained: Any
    value: float
    degree: int
    neighbors: list[Neighbor]
    columns: list[Cause]
    neighbor_columns: list[Cause]


Finding = TypeVar("Finding", Neighbor, Cause)


def explain_node(
    ensemble: Ensemble,
    views: Views,
    columns: Sequence[Column],
    node: Any,
    labels: Labels | None,
    explained: Any,
    top: int,
) -> Explanation:
    """The `top` findings of each kind for the node with this id. Beyond 100,000 nodes, the nearest so many stand in
    for the graph.
    """
    check_listed(top)
    if str(node) not in views.ids:
        raise InputError(f"There is no node {str(node)!r}. The ids are such as {', '.join(map(repr, views.ids[:3]))}.")
    center = views.ids.index(str(node))
    nodes = np.arange(views.graph.num_nodes)
    if len(nodes) > _MOST_NODES:
        nodes = breadth_first_order(views.graph.incoming().to_scipy(), center, return_predecessors=False)[:_MOST_NODES]
        views = Altered.within(views, nodes)
        center = 0
    probe = _Probe(ensemble, views, center, explained)
    tried = max(top + 3, min(_WORK // (views.graph.num_edges + len(nodes)), _MOST_CANDIDATES))
    edges, senders = _edges_into(views, center)
    x = as_array(views.features)
    by_edge, by_own, by_others = probe.slopes(columns)

    def label_of(number: int) -> Any:
        return None if labels is None else _label(labels, nodes[number])

    def neighbors() -> Iterable[Neighbor]:
        for i in _largest(by_edge[edges], tried):
            weights = views.graph.edges()[2].clone()
            weights[edges[i]] = 0
            changed = Altered(views, graph=views.graph.with_weights(weights))
            yield Neighbor(views.ids[senders[i]], label_of(senders[i]), *probe.effect(changed))

    def causes(slopes: np.ndarray, rows: np.ndarray, described: np.ndarray) -> Iterable[Cause]:
        estimates = np.array([slopes[column.places].sum() for column in columns])
        for column in (columns[i] for i in _largest(estimates, tried) if len(described)):
            changed = Altered(views, features=_blanked(x, rows, column, views.graph.device))
            yield Cause(column.name, column.describe(nodes[described]), *probe.effect(changed))
        if views.memory is not None:
            given = np.isin(described, views.known[0].numpy(force=True)).sum()
            value = "given in training" if rows[center] else f"given in training for {given:,} of {len(described):,}"
            yield Cause("known label", value, *probe.effect(Altered(views, forgotten=np.flatnonzero(rows))))

    def strongest(findings: Iterable[Finding]) -> list[Finding]:
        ranked = sorted(findings, key=lambda finding: -abs(finding.effect))
        return [finding for finding in ranked[:top] if abs(finding.effect) > probe.negligible]

    is_center = np.arange(len(nodes)) == center
    return Explanation(
        views.ids[center],
        label_of(center),
        probe.prediction,
        probe.explained,
        probe.value,
        len(senders),
        strongest(neighbors()),
        strongest(causes(by_own, is_center, np.array([center]))),
        strongest(causes(by_others, ~is_center, senders)),
    )


class _Probe:
    """Reads one output at one node: `value` as the user sees it, and `evidence`, which does not saturate."""

    def __init__(self, ensemble: Ensemble, views: Views, node: int, explained: Any) -> None:
        self.ensemble = ensemble
        self.views = views
        self.node = node
        target = views.target
        with torch.no_grad():
            row = ensemble.predict(views)[node]
        self.prediction = answer(target, row.numpy(force=True))
        self.output, self.explained = chosen_output(target, row.numpy(force=True), explained)
        self.value = row[self.output].item()
        self.evidence = self._evidence(row)
        self.negligible = least_effect(target, self.output)

    def _evidence(self, row: Tensor) -> Tensor:
        value = row[self.output]
        if isinstance(self.views.target, Quantity):
            return value
        if isinstance(self.views.target, LabelSets):
            return self.views.target.outputs(value)
        # Unlike 1 − p, the other classes' sum keeps its digits when the model is sure.
        others = row[: self.output].sum() + row[self.output + 1 :].sum()
        return value.clamp_min(_TINY).log() - others.clamp_min(_TINY).log()

    @torch.no_grad()
    def effect(self, changed: Views) -> tuple[float, float]:
        """What is lost by the change, and the value after it."""
        row = self.ensemble.predict(changed)[self.node]
        return (self.evidence - self._evidence(row)).item(), row[self.output].item()

    def slopes(self, columns: Sequence[Column]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """First-order estimates of the effect of each edge, of each input at the node, and of each elsewhere."""
        g = self.views.graph
        x = self.views.features
        weights = g.edges()[2].clone().requires_grad_()
        values = (x if isinstance(x, Tensor) else x.values).clone().requires_grad_()
        with torch.enable_grad():
            features = values if isinstance(x, Tensor) else x.with_values(values)
            row = self.ensemble.predict(Altered(self.views, graph=g.with_weights(weights), features=features))
            # Trees have no gradient, and torch refuses a result that has none.
            evidence = self._evidence(row[self.node]) + 0 * weights.sum()
            grads = torch.autograd.grad(evidence, [weights, values], materialize_grads=True)
        inputs = as_array(x)
        slopes = as_array(grads[1] if isinstance(x, Tensor) else x.with_values(grads[1]))
        numbers = [place for column in columns if column.is_number for place in column.places]
        typical = inputs.mean(axis=0) * np.isin(np.arange(x.shape[1]), numbers)
        effects = slopes * inputs - slopes * typical
        own = effects[[self.node]].sum(axis=0)
        return (grads[0] * weights).numpy(force=True), own, effects.sum(axis=0) - own


def _largest(estimates: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-abs(estimates), kind="stable")[:count]


def _edges_into(views: Views, node: int) -> tuple[np.ndarray, np.ndarray]:
    """The places in `graph.edges()` of the edges that bring messages to `node` from others, and those others."""
    source, target = (ends.numpy(force=True) for ends in views.graph.edges()[:2])
    arrives = (target == node) if views.graph.directed else (target == node) | (source == node)
    edges = np.flatnonzero(arrives & (source != target))
    return edges, source[edges] + target[edges] - node


def _blanked(x: Features, rows: np.ndarray, column: Column, device: torch.device) -> Tensor | SparseMatrix:
    """`x` without what `column` says at the nodes in the mask `rows`."""
    places = np.array(column.text or column.places)
    before = sp.csr_array(x[:, places])
    if column.is_number:
        after = sp.csr_array(np.tile(before.mean(axis=0), (len(rows), 1)))
    else:
        # The words that are left of a text share its length.
        after = normalize(sp.csr_array(before * ~np.isin(places, column.places)))
    return with_added(x, places, (after - before) * rows[:, None], device)


def _label(labels: Labels, node: int) -> Any:
    if not labels.known[node]:
        return None
    value = labels.values[node]
    return as_answer(value, labels.kind, labels.names) if labels.names else np.asarray(value).item()
