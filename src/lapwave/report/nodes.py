"""The report's sections on a node estimator."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from lapwave.data.dataset import Dataset
from lapwave.data.targets import Classes, LabelSets, Target
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.nodes.estimators import NodeEstimator
from lapwave.learn.nodes.views import Views
from lapwave.report import diagnostics, held_out, probes
from lapwave.report.drawing import ACCENT, COLOURS, GREY, new_axes
from lapwave.report.frequencies import BAND_EDGES, Bands
from lapwave.report.section import Chart, Section

# Nodes and edges, beyond which a graph that was trained on by batches may not fit in memory for the probes.
_LARGEST_SAMPLED = 2_000_000
_PROBED_NETWORKS = 2
_FREQUENCY = "frequency λ (0: neighbours agree; 2: they differ)"


def sections(estimator: NodeEstimator, data: Dataset) -> list[Section]:
    """The sections on an estimator that has just been fitted to these data."""
    return [*held_out.sections(estimator), *_networks(estimator, data)]


def _networks(estimator: NodeEstimator, data: Dataset) -> Iterator[Section]:
    """What the probes find in the weightiest networks."""
    g = data.graph
    summary = estimator.summary_
    # A baseline in the ensemble has no epochs, and no layers to look into.
    places = {
        row["model"]: row["network"] for row in summary["leaderboard"] if row["network"] is not None and row["epochs"]
    }
    networks = {name: estimator.ensemble_.networks[places[name]] for name in islice(places, _PROBED_NETWORKS)}
    if not networks or g.parts or (summary["sampling"] and g.num_nodes + g.num_edges > _LARGEST_SAMPLED):
        return
    views, nodes = probes.affordable_part(estimator.views(g, data.features, data.ids, data.cases.times))
    for network in networks.values():
        network.module.to(views.graph.device)
    truth = estimator.truth_[nodes]
    scope = f" Measured on {len(nodes):,} of the nodes, in whole communities." if len(nodes) < g.num_nodes else ""
    if views.graph.num_edges:
        yield _frequencies(networks, views, *probes.label_signal(estimator.target_, truth), scope)
    judged = np.flatnonzero(np.isin(nodes, held_out.held_out_cases(estimator)))
    yield from _inside(*next(iter(networks.items())), views, truth, judged, scope)


def _frequencies(
    networks: Mapping[str, NamedNetwork], views: Views, y: np.ndarray, known: np.ndarray, scope: str
) -> Section:
    bands = Bands(views.graph)
    charts = []
    if y.any():
        shuffled = y.copy()
        shuffled[known] = np.random.default_rng(diagnostics.SEED).permutation(y[known])
        figure, ax = new_axes(_FREQUENCY, "share of the variation")
        centres = (BAND_EDGES[1:] + BAND_EDGES[:-1]) / 2
        width = 0.4 * BAND_EDGES[1]
        ax.bar(centres - width / 2, bands.energy_shares(y), width, color=ACCENT)
        ax.bar(centres + width / 2, bands.energy_shares(shuffled), width, color=GREY)
        ax.set_xlim(0, 2)
        ax.yaxis.set_major_formatter("{x:.0%}")
        charts.append(Chart(figure, "The labels' spectrum", [(ACCENT, "labels"), (GREY, "the same labels, shuffled")]))

    figure, ax = new_axes(_FREQUENCY, "gain, relative to its peak")
    for network, colour in zip(networks.values(), COLOURS, strict=False):
        frequencies, gains = probes.response(network, views, y, bands)
        ax.plot(frequencies, gains / (gains.max() or 1), "o-", color=colour, markersize=4, linewidth=1.4)
    ax.set(xlim=(0, 2), ylim=(0, 1.05))
    charts.append(Chart(figure, "The learned response", list(zip(COLOURS, networks, strict=False))))
    text = (
        "Where the labels' bars stand above the shuffled ones, the graph holds a pattern: on the left, neighbours "
        "are alike, and on the right they are opposites. The response shows which of those frequencies the "
        "weightiest networks pass on from their features to their predictions."
    )
    return Section("Labels and model by frequency", text + scope, charts)


def _inside(
    name: str, network: NamedNetwork, views: Views, truth: np.ndarray, judged: np.ndarray, scope: str
) -> Iterator[Section]:
    source, target = (ends.numpy(force=True) for ends in views.graph.edges()[:2])
    edges = np.flatnonzero(source != target)
    edges = edges[diagnostics.sample(len(edges))]
    pairs = len(edges)
    mapped = judged[diagnostics.sample(len(judged))]
    stages, embedding = probes.trace(network, views, np.concatenate([source[edges], target[edges], mapped]))

    if pairs and len(stages) > 1:
        figure, ax = new_axes("graph layers passed", "mean cosine distance")
        # The edges are in random order, so the next edge's end is a stranger.
        for shift, colour in ((0, ACCENT), (1, GREY)):
            others = pairs + np.roll(np.arange(pairs), shift)
            ax.plot([probes.cosine_distance(x[:pairs], x[others]) for x in stages], "o-", color=colour, markersize=4)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        ax.set_ylim(bottom=0)
        text = (
            "How unlike the nodes are as they pass through the weightiest network. Neighbours may well grow alike; "
            "if random pairs do so too, the network has smoothed away the differences that it needs."
        )
        legend = [(ACCENT, "neighbours"), (GREY, "random pairs")]
        yield Section("Smoothness by layer", text + scope, [Chart(figure, name, legend)])

    if len(mapped) > 2 and (embedding is not None or views.target.width > 1):
        vectors = (stages[-1] if embedding is None else embedding)[2 * pairs :]
        yield diagnostics.embedding_map(vectors, *_colouring(views.target, truth[mapped]))


def _colouring(target: Target, truth: np.ndarray) -> tuple[np.ndarray, list[Any] | None]:
    if isinstance(target, LabelSets):
        # A node with several labels takes the colour of its commonest.
        weighted = (truth == 1) * (truth == 1).sum(axis=0)
        return np.where(weighted.any(axis=1), weighted.argmax(axis=1), -1), target.names
    return (truth, target.names) if isinstance(target, Classes) else (target.as_predictions(truth)[:, 0], None)
