"""The graph echo-state network of Tortorella and Micheli (2022) on Actor, chosen on each split's validation nodes."""

from itertools import product

import torch
from torch.nn import functional

from lapwave.io.datasets import load_dataset
from lapwave.models.echo_state import ridge_path
from lapwave.nn import EchoStateConv
from lapwave.reproduce.experiment import Experiment, Row, current_device
from lapwave.reproduce.node_classification import accuracy
from lapwave.sparse import SparseMatrix

_SPLITS = 10
_UNITS = 2048
_RADII = (0.1, 0.5)
_INPUT_SCALINGS = (0.125, 0.5)
_PENALTIES = [10.0**power for power in range(-2, 3)]


def _score(seed: int) -> float:
    dataset = load_dataset("film", seed % _SPLITS)
    device = current_device()
    assert dataset.split is not None
    x = SparseMatrix.from_matrix(dataset.features).to(device)
    graph = dataset.graph.to(device)
    labels = torch.from_numpy(dataset.labels).to(device)
    training, validation, test = (torch.from_numpy(mask).to(device) for mask in dataset.split)
    scores = []
    for radius, scaling in product(_RADII, _INPUT_SCALINGS):
        # Below a radius of 1, what the tenth iteration adds is under a thousandth.
        reservoir = EchoStateConv(x.shape[1], _UNITS, radius=radius, input_scaling=scaling, iterations=10)
        states = reservoir.to(device)(x, graph)
        for readout in ridge_path(states[training], functional.one_hot(labels[training]).float(), _PENALTIES):
            logits = functional.linear(states, **readout)
            scores.append([accuracy(logits[part], labels[part]) for part in (validation, test)])
    return 100 * max(scores, key=lambda pair: pair[0])[1]


EXPERIMENT = Experiment("Tortorella and Micheli 2022", _SPLITS, [Row("GESN", "film", 34.6, _score)])
