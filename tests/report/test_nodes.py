import numpy as np
import pytest
import scipy.sparse as sp

import lapwave as lw
from lapwave.data.dataset import Dataset
from lapwave.learn.nodes.networks import NodeNetwork
from lapwave.learn.selection import blending
from lapwave.report import nodes, probes
from lapwave.report.page import render

SIZE = 120


def ring_problem():
    side = np.arange(SIZE) // 30 % 2
    return lw.graph.ring(SIZE), side[:, None] + np.random.default_rng(0).normal(size=(SIZE, 3)), side


def by_title(estimator, g, x, y, **fitting):
    sections = nodes.sections(estimator.fit(g, x, y, **fitting), Dataset.of(g, x))
    assert render(estimator.summary_, [], sections).count(b"<section") >= len(sections)
    return {section.title: section for section in sections}


def test_smooth_labels_and_a_smoothing_network_are_shown_as_such():
    found = by_title(lw.NodeClassifier("gcn", epochs=20, baselines=False), *ring_problem())
    assert {"Confusion matrix", "Calibration", "Training", "Embedding map"} <= found.keys()
    spectrum, response = (chart.figure.axes[0] for chart in found["Labels and model by frequency"].figures)
    labels, shuffled = ([bar.get_height() for bar in bars] for bars in spectrum.containers)
    assert labels[0] > 0.9 > 0.5 > shuffled[0]
    gains = response.lines[0].get_ydata()
    assert gains[0] == 1 > 0.5 > gains[-1]
    near, far = (line.get_ydata() for line in found["Smoothness by layer"].figures[0].figure.axes[0].lines)
    assert len(near) == 3 and near[-1] < near[0] and (near < far).all()


def test_a_quantity_on_a_sample_of_a_directed_graph(monkeypatch):
    monkeypatch.setattr(probes, "_MOST_NODES", 80)
    g, x, _ = ring_problem()
    g = lw.Graph.from_edges(*g.edges(), directed=True)
    found = by_title(lw.NodeRegressor("sage", epochs=3, baselines=False), g, x, 1e9 + x[:, 0])
    assert "Predicted against true" in found
    assert "Measured on 80 of the nodes" in found["Smoothness by layer"].text


def test_several_labels_with_gaps_and_sparse_features():
    g, _, side = ring_problem()
    y = np.column_stack([side, np.where(np.arange(SIZE) % 7, 1 - side, np.nan)])
    x = sp.random_array((SIZE, 40), density=0.05, rng=0)
    assert {"Each label", "Calibration"} <= by_title(lw.NodeClassifier("sgc", epochs=3), g, x, y).keys()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("edges", [([], []), ([0], [0]), ([0], [1])])
def test_a_tiny_graph_without_test_nodes_or_features(edges):
    g, y = lw.Graph.from_edges(*edges, num_nodes=4), ["a", "b", "a", "b"]
    found = by_title(lw.NodeClassifier("gcn", epochs=2), g, None, y, split=([0, 1], [2], []))
    assert sum(int(cell.text) for row in found["Confusion matrix"].tables[0].rows for cell in row[1:]) == 1


def test_similar_networks_keep_the_leaderboards_names(monkeypatch):
    monkeypatch.setattr(NodeNetwork, "name", "alike")
    monkeypatch.setattr(
        blending, "choose_weights", lambda members, _: ([1 / len(members)] * len(members), [1] * len(members))
    )
    model = lw.NodeClassifier(epochs=2, baselines=False)
    legend = by_title(model, *ring_problem())["Labels and model by frequency"].figures[1].legend
    names = [name for _, name in legend]
    networks = [row["model"] for row in model.summary_["leaderboard"] if row["model"].startswith("alike")]
    assert names == networks[:2] and len(set(names)) == 2
