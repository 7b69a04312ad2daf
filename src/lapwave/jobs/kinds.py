"""Later tables of users and items that hold an id in the other kind's column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lapwave.data.identity import find_ids
from lapwave.data.inputs import Inputs
from lapwave.data.position import Position
from lapwave.graph import Graph
from lapwave.jobs.nodes import NodeJob
from lapwave.wording import count


def with_known_kinds(data: NodeJob, kinds: Sequence[str], inputs: Inputs) -> tuple[NodeJob, list[str]]:
    """The data with each id under the kind that it had in training, and what was done about rows that disagree.

    `data` has keys such as "user:7", by the column that lists an id. If a user and an item shared an id in training,
    they are numbered separately, and only the column can tell them apart.
    """
    position = inputs.steps[0].encoder
    trained = position.ids if isinstance(position, Position) else []
    known = {key.partition(":")[2]: key for key in trained}
    keys = [known.get(key.partition(":")[2], key) for key in data.keys]
    if len(known) < len(trained) or keys == data.keys:
        return data, []

    is_misplaced = np.array(keys) != np.array(data.keys)
    source, target, weight = (part.numpy() for part in data.graph.edges())
    is_stray = is_misplaced[source] != is_misplaced[target]
    is_reversed = is_misplaced[source] & is_misplaced[target]
    notes = []
    for rows, action, fault in (
        (is_stray, "Left out", "within a side"),
        (is_reversed, "Turned round", "written in reverse"),
    ):
        if rows.any():
            start, end = (data.ids[int(ends[rows.argmax()])] for ends in (source, target))
            notes.append(
                f"This run links {kinds[0]}s to {kinds[1]}s. {action} {count(rows.sum(), 'edge')} {fault}, "
                f"such as {start!r} to {end!r}."
            )

    # A misplaced node merges into the rightly placed one of its id, and the others keep their order.
    kept: dict[str, int] = {}
    for node in np.argsort(is_misplaced, kind="stable").tolist():
        kept.setdefault(keys[node], node)
    nodes = find_ids(keys, list(kept))
    edges = nodes[np.where(is_reversed, [target, source], [source, target])[:, ~is_stray]]
    # Given weights would add up where a row that is turned round repeats an edge.
    weights = weight[~is_stray] if data.rules and data.rules.weight else None
    graph = Graph.from_edges(edges[0], edges[1], weights, len(kept), data.graph.directed)
    ids = data.ids.gather(list(kept.values()))
    return replace(data, graph=graph, keys=list(kept), ids=ids, numbers=np.arange(len(kept))), notes
