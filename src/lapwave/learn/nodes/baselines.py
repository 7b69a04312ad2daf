"""What simpler methods achieve on the same nodes."""

from collections.abc import Iterator

import numpy as np

from lapwave.graph import Graph
from lapwave.learn import tabular
from lapwave.learn.features import Features
from lapwave.learn.judging import NO_GRAPH
from lapwave.learn.position import Position
from lapwave.learn.splits import Split
from lapwave.learn.targets import Target

PROPAGATION, TREES = "label propagation", "boosted trees"

_MOST_TRAINING, _MOST_VALIDATION = 50_000, 20_000
_MOST_BOOSTED_OUTPUTS = 200
_STRENGTHS = (0.3, 0.6, 0.8, 0.9, 0.97)
_HOPS = 40
_POSITIONS = 48


def baseline_predictions(
    g: Graph, features: Features | None, truth: np.ndarray, split: Split, target: Target, seed: int
) -> dict[str, np.ndarray]:
    """`(nodes, target.width)` predictions by name, of which only the validation and test rows are filled.

    - "no graph": a linear model or boosted trees on the features, whichever validates better. Without features
      it is the classes' shares, or the mean.
    - "label propagation": the training labels, spread along the edges (Zhou et al. 2004).
    - "boosted trees": on the features, their means over one and two hops, and the degree. Without features, each
      node's position stands in. They are left out beyond 200 classes or labels.

    `features` are the user's own, encoded in float32, and `truth` is `target.encode(labels)`, of which no test row
    is read. The fitted models see at most 50,000 training nodes.
    """
    g, rng = g.to("cpu"), np.random.default_rng(seed)
    held_out = np.concatenate([split.validation, split.test])
    nodes = np.concatenate([_at_most(split.train, _MOST_TRAINING, rng), held_out])
    # From here on there is a row for each of `nodes`.
    train, validation, test = np.split(np.arange(len(nodes)), len(nodes) - np.array([len(held_out), len(split.test)]))
    parts, known = Split(train, _at_most(validation, _MOST_VALIDATION, rng), test), truth[nodes]
    can_boost = target.width <= _MOST_BOOSTED_OUTPUTS

    plain = [tabular.prior(known, parts, target)]
    spread = _propagations(g, truth, split.train, nodes, target, plain[0][0])
    found = {PROPAGATION: tabular.best_of(spread, known, parts, target)}
    if features is not None:
        plain.append(tabular.linear(features[nodes], known, parts, target))
    if can_boost:
        narrow = _positions(g) if features is None else tabular.narrowed(features, seed)
        found[TREES] = tabular.trees(_with_surroundings(g, narrow, nodes), known, parts, target, seed)
        if features is not None:
            plain.append(tabular.trees(narrow[nodes], known, parts, target, seed))

    predictions = {}
    for name, rows in {NO_GRAPH: tabular.best_of(plain, known, parts, target), **found}.items():
        predictions[name] = np.zeros((g.num_nodes, target.width), rows.dtype)
        predictions[name][held_out] = rows[len(train) :]
    return predictions


def _at_most(nodes: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return nodes if len(nodes) <= most else np.sort(rng.choice(nodes, most, replace=False))


def _propagations(
    g: Graph, truth: np.ndarray, train: np.ndarray, nodes: np.ndarray, target: Target, prior: np.ndarray
) -> Iterator[np.ndarray]:
    """Σₖ αᵏ Pᵏ Y at `nodes` for each strength α, as a weighted mean of the training labels and the prior."""
    known = truth[train].reshape(len(train), -1)
    signal = np.zeros((g.num_nodes, target.width + 1), np.float32)
    signal[train, :-1] = (target.as_predictions(truth[train]) - prior) * ~np.isnan(known)
    signal[train, -1] = 1
    operator = g.to_undirected().gcn_operator(self_loop=0.0)
    sums = np.zeros((len(_STRENGTHS), len(nodes), signal.shape[1]), np.float32)
    for hop in range(_HOPS):
        signal = operator @ signal
        reached = signal[nodes]
        for total, strength in zip(sums, _STRENGTHS, strict=True):
            total += strength**hop * reached
    for total in sums:
        deviations, weights = total[:, :-1], total[:, -1:]
        # Where few labels arrive, they are weak evidence, and the prior may deserve a say.
        for trust_in_prior in (0.0, 0.3, 1.0):
            yield prior + deviations / np.maximum(weights + trust_in_prior * weights.mean(), 1e-30)


def _positions(g: Graph) -> np.ndarray:
    return Position.fit(g.to_scipy(), list(map(str, range(g.num_nodes)))).coordinates[:, :_POSITIONS]


def _with_surroundings(g: Graph, x: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    one_hop = g.mean_operator() @ x
    two_hops = g.mean_operator() @ one_hop
    return np.column_stack([x[nodes], one_hop[nodes], two_hops[nodes], g.degrees.numpy(force=True)[nodes]])
