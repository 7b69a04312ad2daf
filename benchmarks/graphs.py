"""The benchmark graphs: unweighted, with no self-loop and no isolated node, and all but one kind undirected.

The libraries differ in how they treat loops and isolated nodes, so outputs could not be compared with them.
"""

import gzip
import math
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.spatial

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lapwave" / "benchmarks"

Pairs = tuple[np.ndarray, np.ndarray]


def social(num_nodes: int = 170_000) -> Pairs:
    """Heavy-tailed degrees averaging 13.5, 80% of the edges inside up to 200 communities, ids shuffled."""
    rng = np.random.default_rng(0)
    communities, count = min(200, num_nodes // 100 + 1), round(6.9 * num_nodes)
    # Node i owns the interval from mass[i] to mass[i + 1], and a community is a run of consecutive nodes.
    mass = np.concatenate([[0], np.cumsum(1 + rng.pareto(2.0, num_nodes))])
    bounds = mass[np.linspace(0, num_nodes, communities + 1).astype(int)]

    def owner(points: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return np.searchsorted(ends, points, side="right") - 1

    drawn = owner(np.sort(rng.uniform(0, mass[-1], count - num_nodes)), mass)
    source = np.concatenate([np.arange(num_nodes), drawn])
    community = owner(mass[source], bounds)
    # Slightly over 80%, because more of the edges inside a community are drawn twice.
    inside = rng.random(count) < 0.805
    low = np.where(inside, bounds[community], 0)
    high = np.where(inside, bounds[community + 1], mass[-1])
    target = owner(rng.uniform(low, high), mass)
    target = np.where(target == source, (source + 1) % num_nodes, target)
    shuffled = rng.permutation(num_nodes)
    return shuffled[source], shuffled[target]


def sensor(num_nodes: int = 200_000) -> Pairs:
    """The 10 nearest neighbours of random points in the unit square."""
    points = np.random.default_rng(0).random((num_nodes, 2))
    _, nearest = scipy.spatial.KDTree(points).query(points, k=11)
    return np.repeat(np.arange(num_nodes), 10), nearest[:, 1:].ravel()


def mesh(num_nodes: int = 10_000) -> Pairs:
    """A square of triangles, numbered row by row."""
    ids = np.arange(math.isqrt(num_nodes) ** 2).reshape(math.isqrt(num_nodes), -1)
    sides = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:]), (ids[:-1, :-1], ids[1:, 1:])]
    source, target = (np.concatenate([side[end].ravel() for side in sides]) for end in (0, 1))
    return source, target


def star(num_nodes: int = 10_000) -> Pairs:
    """One hub joined to all other nodes."""
    return np.zeros(num_nodes - 1, np.int64), np.arange(1, num_nodes)


def dense(num_nodes: int = 1000) -> Pairs:
    """A fifth of all pairs."""
    source, target = np.triu(np.random.default_rng(0).random((num_nodes, num_nodes)) < 0.2).nonzero()
    return source, target


def molecules(num_nodes: int = 700) -> Pairs:
    """Branching chains of 25 nodes, each with two rings of six: as sparse as a batch of molecules."""
    nodes = np.arange(num_nodes)
    place = nodes % 25
    joined, closing = nodes[place > 0], nodes[(place == 5) | (place == 15)]
    is_branch = (np.random.default_rng(0).random(len(joined)) < 0.3) & (place[joined] > 1)
    return np.concatenate([joined, closing]), np.concatenate([joined - 1 - is_branch, closing - 5])


def _public_file(name: str) -> Path:
    # Imported here so that the generated graphs need none of the libraries behind lapwave.io.
    from lapwave.io.datasets import fetch

    return fetch(name)[0]


def tolokers() -> Pairs:
    """Crowd workers who shared a task: small and dense."""
    source, target = np.load(_public_file("tolokers"))["edges"].T
    return source, target


def facebook() -> Pairs:
    """Pages that like each other."""
    from lapwave.io.datasets import load_dataset

    return load_dataset("facebook").graph.to_scipy().nonzero()


def slashdot() -> Pairs:
    """Friends and foes on Slashdot: hub-heavy."""
    source, target = np.loadtxt(_public_file("slashdot"), dtype=np.int64, unpack=True)
    return source, target


def actors() -> Pairs:
    """Films joined to their cast: large, sparse and bipartite."""
    with gzip.open(_public_file("actors"), "rt") as lines:
        casts = [np.array(line.split(), dtype=np.int64) for line in lines]
    films = np.repeat(np.arange(len(casts)), [len(cast) for cast in casts])
    return films, len(casts) + np.concatenate(casts)


def cora() -> Pairs:
    """Citations. The features, labels and split are stored beside the edges, for the peers to read."""
    from lapwave.io.datasets import load_dataset

    dataset = load_dataset("cora")
    assert dataset.split is not None
    scipy.sparse.save_npz(CACHE / "cora-features.npz", dataset.features)
    np.savez(CACHE / "cora-targets.npz", labels=dataset.labels, **dataset.split._asdict())
    return dataset.graph.to_scipy().nonzero()


def nci1() -> Pairs:
    """4,110 molecules side by side. The whole collection is stored beside the edges, for the peers to read."""
    from lapwave.io.datasets import load_graphs

    dataset = load_graphs("nci1")
    assert dataset.features is not None and dataset.labels is not None
    source, target = dataset.graphs.to_scipy().nonzero()
    np.savez(
        CACHE / "nci1-collection.npz",
        edges=np.stack([source, target]).astype(np.int64),
        sizes=dataset.graphs.sizes,
        features=dataset.features.to_dummies().to_numpy(order="c").astype(np.float32),
        labels=dataset.labels,
    )
    return source, target


GENERATED: dict[str, Callable[..., Pairs]] = {
    "social": social,
    "directed": social,
    "sensor": sensor,
    "mesh": mesh,
    "star": star,
    "dense": dense,
    "molecules": molecules,
}
GRAPHS = GENERATED | {make.__name__: make for make in (tolokers, facebook, slashdot, actors, cora, nci1)}


def is_graph(name: str) -> bool:
    kind, _, size = name.partition("-")
    return name in GRAPHS or (kind in GENERATED and size.isdigit())


def edges_file(name: str) -> Path:
    """Where the graph's sorted (2, edges) array lies, receivers above senders. Made on first use.

    A generated graph takes its number of nodes after a dash, as in `social-20000`.
    """
    path = CACHE / f"{name}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        kind, *size = name.split("-")
        partial = path.with_suffix(".partial.npy")
        np.save(partial, _simplified(*GRAPHS[kind](*map(int, size)), kind == "directed"))
        partial.replace(path)
    return path


def _simplified(source: np.ndarray, target: np.ndarray, directed: bool) -> np.ndarray:
    pairs = np.stack([source, target])[:, source != target]
    used = np.bincount(pairs.ravel()) > 0
    rows, columns = (np.cumsum(used) - 1)[pairs]
    matrix = scipy.sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(used.sum(),) * 2)
    return np.stack((matrix if directed else matrix + matrix.T).nonzero()).astype(np.int64)
