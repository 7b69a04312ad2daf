"""Divide a graph's edges into training, validation and test edges, with nothing shared between them."""

from typing import NamedTuple

import numpy as np

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.learn.links.pairs import PairSpace, count_links, edges_of, ordered, unordered

FEWEST_LINKS = 10
VALIDATION_SHARE = 0.05
TEST_SHARE = 0.1


class Examples(NamedTuple):
    """Edges that were held out, and pairs that are no edges: `(pairs, 2)` each."""

    positive: np.ndarray
    negative: np.ndarray

    @property
    def pairs(self) -> np.ndarray:
        return np.vstack(self)

    @property
    def is_positive(self) -> np.ndarray:
        return np.arange(len(self.positive) + len(self.negative)) < len(self.positive)


class EdgeSplit(NamedTuple):
    """The graph that training may see, and the pairs that it may not."""

    train: Graph
    validation: Examples
    test: Examples


def split_edges(
    g: Graph, validation: float = VALIDATION_SHARE, test: float = TEST_SHARE, *, seed: int = 0
) -> EdgeSplit:
    """Hold out these shares of the linked pairs, and draw as many unlinked pairs for each part.

    A pair leaves the graph in both directions, also from a directed graph. The other edges keep their weights,
    and self-loops stay. No unlinked pair is drawn twice, in either direction, and in a bipartite graph each joins
    the two sides. At most half of them are drawn, so a dense graph has fewer negatives than positives.

    >>> from lapwave.graph import ring
    >>> split = split_edges(ring(41))
    >>> split.train.num_edges, len(split.validation.positive), len(split.test.negative)
    (35, 2, 4)
    """
    check_graph(g)
    if not (validation > 0 and test > 0 and validation + test <= 0.8):
        raise InputError(f"The shares held out must be above 0 and at most 0.8 together, not {validation} and {test}.")
    rng = np.random.default_rng(seed)
    space = PairSpace.of(g)
    links = count_links(g)
    if links < FEWEST_LINKS:
        raise InputError(
            f"The graph links {links} pairs of nodes, and predicting links takes at least {FEWEST_LINKS}. Add edges."
        )
    if (free := space.size - links) < 4:
        raise InputError(
            f"All but {free} of the pairs that could be linked are, so there is nothing to predict. "
            "If weak edges stand for no link, remove them."
        )
    train, positives = hold_out(g, [max(1, round(share * links)) for share in (validation, test)], rng)
    counts = [min(len(part), free // 4) for part in positives]
    negatives = np.split(unlinked_pairs(g, space, sum(counts), rng), counts[:1])
    return EdgeSplit(train, *map(Examples, positives, negatives))


def unlinked_pairs(g: Graph, space: PairSpace, count: int, rng: np.random.Generator) -> np.ndarray:
    drawn = space.draw_others(edges_of(g), count, rng)
    return space.oriented(drawn, rng) if g.directed else np.sort(drawn, axis=1)


def hold_out(g: Graph, counts: list[int], rng: np.random.Generator) -> tuple[Graph, list[np.ndarray]]:
    """The graph without so many of its linked pairs, and for each count the edges that left."""
    source, target, weight = (part.numpy(force=True) for part in g.edges())
    edges = np.column_stack([source, target])
    edges = edges if g.directed else np.sort(edges, axis=1)
    # Sorted, so that the order of the user's rows decides nothing.
    order = np.argsort(ordered(edges))
    edges = edges[order]
    weight = weight[order]
    is_link = edges[:, 0] != edges[:, 1]
    keys, pair_of_edge = np.unique(unordered(edges[is_link]), return_inverse=True)
    parts = np.full(len(edges), len(counts))
    parts[is_link] = np.searchsorted(np.cumsum(counts), rng.permutation(len(keys)), side="right")[pair_of_edge]
    kept = parts == len(counts)
    rest = Graph.from_edges(edges[kept, 0], edges[kept, 1], weight[kept], g.num_nodes, g.directed)
    return rest, [edges[parts == part] for part in range(len(counts))]
