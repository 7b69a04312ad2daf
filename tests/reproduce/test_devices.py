"""Each kind of experiment computes on the device that it is given, on data cut down to a few rows."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from simulated import DEVICE, simulated_device

import lapwave as lw
from lapwave.io.datasets.images import Mnist
from lapwave.io.datasets.node_dataset import Masks, NodeDataset
from lapwave.learn.training import train
from lapwave.reproduce import bernnet, load_experiment, mnist, node_classification
from lapwave.reproduce.experiment import run_row


@pytest.fixture(autouse=True)
def _small_data(monkeypatch):
    rng, nodes = np.random.default_rng(0), np.arange(30)
    masks = Masks(nodes < 10, (nodes >= 10) & (nodes < 20), nodes >= 20)
    features = scipy.sparse.csr_array(rng.random((30, 4), np.float32))
    images, digits = rng.integers(256, size=(2, 28, 28), dtype=np.uint8), np.arange(2)
    monkeypatch.setattr(
        node_classification, "_loaded", lambda *_: NodeDataset.of(lw.graph.ring(30), features, nodes % 2, masks)
    )
    monkeypatch.setattr(bernnet, "_loaded", lambda: (lw.graph.ring(30), rng.random((30, 2)), nodes > 3))
    monkeypatch.setattr(bernnet, "_scores", bernnet._scores.__wrapped__)
    monkeypatch.setattr(bernnet, "_TARGET_DEGREE", 5)
    monkeypatch.setattr(mnist, "load_mnist", partial(Mnist, images, digits, images, digits))
    monkeypatch.setattr(mnist, "_HELD_OUT", 0)


@pytest.mark.parametrize("name", ["gcn", "minesweeper", "bernnet", "chebnet", "chebnet-filters"])
def test_the_network_is_trained_on_the_device(name, monkeypatch):
    places = set()

    def one_epoch(model, *arguments, **options):
        places.update(parameter.device for parameter in model.parameters())
        return train(model, *arguments, **options | {"epochs": 1})

    for module in (node_classification, bernnet, mnist):
        monkeypatch.setattr(module, "train", one_epoch)
    with simulated_device():
        figure = run_row(load_experiment(name).rows[-1], 1, device=DEVICE)
    assert places == {DEVICE} and np.isfinite(figure.mean)
