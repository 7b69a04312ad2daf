from dataclasses import replace

import numpy as np
import scipy.sparse
import torch

from lapwave import Graph
from lapwave.io.datasets.node_dataset import Masks, NodeDataset
from lapwave.reproduce.experiment import run_row
from lapwave.reproduce.gcn import EXPERIMENT, KIPF


def test_the_penalty_is_the_one_that_the_optimiser_applies():
    model = KIPF.model(5, 3)
    KIPF.penalty(model).backward()
    first, second = KIPF.optimizer(model).param_groups
    (weight,) = first["params"]
    torch.testing.assert_close(weight.grad, first["weight_decay"] * weight)
    assert (first["weight_decay"], second["weight_decay"]) == (5e-4, 0)


def test_test_labels_are_only_scored():
    nodes = np.arange(40)
    labels = nodes % 2
    masks = Masks(nodes < 10, (nodes >= 10) & (nodes < 20), nodes >= 20)
    features = scipy.sparse.csr_array(np.eye(2, dtype=np.float32)[labels])
    graph = Graph.from_edges(nodes, (nodes + 2) % 40)
    recipe = replace(KIPF, epochs=40)
    assert recipe.test_score(NodeDataset.of(graph, features, labels, masks)) == 1
    assert recipe.test_score(NodeDataset.of(graph, features, np.where(masks.test, 1 - labels, labels), masks)) == 0


def test_one_seed_on_cora(data_dir):
    assert 79 < run_row(EXPERIMENT.rows[0], seeds=1).mean < 84
