"""Time the epochs of `lapwave train --model sage` on a store, alone or under torchrun. `benchmarks.scale` runs it.

python -m benchmarks.epoch STORE RESULT.json
"""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch

import lapwave as lw
from lapwave.graph.loader import Batch
from lapwave.io.store import Store
from lapwave.learn.distributed import Group, cooperating, from_each, place_in
from lapwave.learn.recipes import RECIPES
from lapwave.learn.training import train

# The first maps the pages and loads the kernels, and does not count.
EPOCHS = 4


def time_epochs(store: Store, group: Group) -> dict[str, float]:
    """The median seconds of an epoch, the busiest process's processor seconds, and what all send each other in one."""
    rank, processes = place_in(group)
    nodes = np.flatnonzero(store.split == "train")
    names, classes = np.unique(store.labels[nodes], return_inverse=True)
    truth = torch.zeros(store.graph.num_nodes, dtype=torch.int64)
    truth[nodes] = torch.from_numpy(classes)
    x = store.features.values
    recipe = RECIPES["sage"]
    network = recipe.build(in_features=x.shape[1], out_features=len(names), **recipe.architecture)
    optimizer = recipe.optimizer(network, len(nodes))
    sampler = lw.NeighborSampler(store.graph, [15, 15], weighted=True)
    loader = lw.NeighborLoader(sampler, nodes, features=x, rank=rank, world_size=processes)

    def loss(batch: Batch) -> torch.Tensor:
        outputs = network(batch.features, batch.blocks)
        return batch.share * torch.nn.functional.cross_entropy(outputs, truth[batch.receivers])

    clocks = []
    for _ in range(EPOCHS):
        train(network, optimizer, loader, loss, None, epochs=1, group=group)
        clocks.append([time.perf_counter(), time.process_time(), store.graph.parts.sent if store.graph.parts else 0])
    seconds, cpu_seconds, sent = map(statistics.median, np.diff(clocks, axis=0).T.tolist())
    # In a ring, each weight's gradient passes twice between all neighbours but one pair.
    gradients = 2 * (processes - 1) * len(loader) * sum(weight.nbytes for weight in network.parameters())
    return {
        "seconds": round(seconds, 2),
        "cpu_seconds": round(max(from_each(cpu_seconds, group)), 2),
        "rows_sent_mb": round(sum(from_each(sent, group)) / 1e6, 1),
        "gradients_sent_mb": round(gradients / 1e6, 1),
    }


if __name__ == "__main__":
    with cooperating("cpu") as everyone:
        result = time_epochs(lw.open_store(sys.argv[1]), everyone)
        if not place_in(everyone)[0]:
            Path(sys.argv[2]).write_text(json.dumps(result))
