"""The graphs on which predictions for nodes are measured: public ones, and synthetic families."""

from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import scipy.sparse as sp

import lapwave as lw
from benchmarks.accuracy.folder import data_folder
from lapwave.io.datasets import load_dataset

DATASETS = {
    "cora": "planetoid_cora",
    "cora, few labels": "planetoid_cora",
    "citeseer": "planetoid_citeseer",
    "cora-ml": "cora_ml/cora_ml.npz",
    "dblp": "graphdata_npz/dblp.npz",
    "photo": "graphdata_npz/amazon_photo.npz",
    "computers": "graphdata_npz/amazon_cs.npz",
    "coauthors": "graphdata_npz/coauthor_cs.npz",
    "minesweeper": "heterophilous/minesweeper.npz",
    "tolokers": "heterophilous/tolokers.npz",
    "chameleon": "heterophilous/chameleon_filtered.npz",
    "squirrel": "heterophilous/squirrel_filtered.npz",
    "texas": "geom_gcn/texas",
    "wisconsin": "geom_gcn/wisconsin",
    "actor": "geom_gcn/film",
    "blogcatalog": "blogcatalog/blogcatalog.mat",
}
TABLES = {
    "facebook": ("musae_facebook", "page_type"),
    "twitch": ("musae_twitch_engb", "mature"),
    "lastfm": ("lastfm_asia", "target"),
}
FAMILIES = ("communities", "roles", "heterophily", "no features", "few labels", "directed")
NAMES = (*DATASETS, *TABLES, "football", *FAMILIES)
# Where a capital letter does not make a name readable. The names themselves seed the splits.
_TITLES = {
    "cora-ml": "Cora-ML",
    "dblp": "DBLP citations",
    "photo": "Amazon Photo",
    "computers": "Amazon Computers",
    "coauthors": "Coauthor CS",
    "chameleon": "Chameleon, filtered",
    "squirrel": "Squirrel, filtered",
    "blogcatalog": "BlogCatalog",
    "facebook": "Facebook pages",
    "twitch": "Twitch ENGB",
    "lastfm": "LastFM Asia",
    **{family: f"Synthetic: {family}" for family in FAMILIES},
}
_GIVEN_SHARE = 0.5
_FEW_GIVEN_SHARE = 0.05


class Trial(NamedTuple):
    """Every method gets the labels of the nodes that are `given`, and is scored on the `hidden` ones."""

    graph: lw.Graph
    x: Any
    y: np.ndarray
    given: np.ndarray
    hidden: np.ndarray

    @property
    def shown(self) -> np.ndarray:
        """`y`, with NaN for the labels that are not given."""
        shown = self.y.astype(float)
        shown[~self.given] = np.nan
        return shown


def title(name: str) -> str:
    return _TITLES.get(name, name.capitalize())


def trial(name: str, seed: int) -> Trial:
    """Half of the labels, or a twentieth where they are few. A synthetic family draws a new graph for each seed."""
    rng = np.random.default_rng([seed, *name.encode()])
    graph, x, y = synthetic(name, rng) if name in FAMILIES else _public(data_folder(), name)
    share = _FEW_GIVEN_SHARE if "few labels" in name else _GIVEN_SHARE
    is_given = rng.permutation(len(y)) < share * len(y)
    is_labelled = (y >= 0).reshape(len(y), -1).all(axis=1)
    return Trial(graph, x, y, is_labelled & is_given, is_labelled & ~is_given)


def synthetic(family: str, rng: np.random.Generator, count: int = 2000) -> tuple[lw.Graph, Any, np.ndarray]:
    classes = 4
    y = rng.integers(classes, size=count)
    x = 0.25 * rng.normal(size=(classes, 16))[y] + rng.normal(size=(count, 16))
    alike = 0.42 * np.eye(classes) + 0.58 / classes
    match family:
        case "communities":
            return _blocks(y, alike, 6, rng), x, y
        case "few labels":
            return _blocks(y, alike, 10, rng), x, y
        case "no features":
            return _blocks(y, alike, 10, rng), None, y
        case "heterophily":
            return _blocks(y, 0.55 * np.eye(classes)[[1, 0, 3, 2]] + 0.45 / classes, 6, rng), x, y
        case "directed":
            return _blocks(y, 0.55 * np.eye(classes)[[1, 2, 3, 0]] + 0.45 / classes, 6, rng, directed=True), x, y
    return _roles(count, rng)


def _blocks(
    y: np.ndarray, mixing: np.ndarray, degree: int, rng: np.random.Generator, directed: bool = False
) -> lw.Graph:
    """A block model with uneven degrees. Row c of `mixing` is where the edges of class c lead."""
    activity = rng.lognormal(0, 0.7, len(y))
    source = rng.choice(len(y), degree * len(y) // 2, p=activity / activity.sum())
    wanted = (rng.random((len(source), 1)) > mixing.cumsum(axis=1)[y[source]]).sum(axis=1)
    target = np.zeros_like(source)
    for label in range(len(mixing)):
        chances = activity * (y == label)
        target[wanted == label] = rng.choice(len(y), (wanted == label).sum(), p=chances / chances.sum())
    return _simple(source, target, len(y), directed)


def _roles(count: int, rng: np.random.Generator) -> tuple[lw.Graph, Any, np.ndarray]:
    """A node's class is its noisy rank by a centrality that no method is given, and its features say little."""
    network = nx.powerlaw_cluster_graph(count, 3, 0.5, seed=int(rng.integers(2**31)))
    centrality = nx.betweenness_centrality(network, k=100, seed=0)
    ranks = np.array([centrality[node] for node in range(count)]).argsort().argsort() / count
    y = np.digitize(ranks + 0.08 * rng.normal(size=count), [0.25, 0.5, 0.75])
    x = 0.1 * rng.normal(size=(4, 8))[y] + rng.normal(size=(count, 8))
    return _simple(*np.array(network.edges).T, count), x, y


def _simple(source: np.ndarray, target: np.ndarray, count: int, directed: bool = False) -> lw.Graph:
    is_kept = source != target
    links = sp.csr_array((np.ones(is_kept.sum()), (source[is_kept], target[is_kept])), (count, count))
    return lw.Graph.from_adjacency(((links if directed else links + links.T) > 0).astype(np.float32), directed)


def _public(data: Path, name: str) -> tuple[lw.Graph, Any, np.ndarray]:
    if name in DATASETS:
        dataset = load_dataset(data / DATASETS[name])
        return dataset.graph, dataset.features, dataset.labels
    if name == "football":
        network = nx.read_graphml(data / "graph_formats/football.graphml")
        labels = [partition for _, partition in network.nodes(data="partition")]
        return lw.Graph.from_networkx(network), None, np.unique(labels, return_inverse=True)[1]
    folder, target = data / TABLES[name][0], TABLES[name][1]
    features = next(folder.glob("*.json"), None)
    read = lw.read_graph(
        next(folder.glob("*edges.csv")), next(folder.glob("*target.csv")), target=target, features=features
    )
    x = None if features is None else read.x[-1] if isinstance(read.x, tuple) else read.x
    return read.graph, x, np.unique(read.y, return_inverse=True)[1]
