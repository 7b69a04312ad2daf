from collections import OrderedDict

import numpy as np
import pytest
import torch

import lapwave as lw
from lapwave.io.datasets.images import Mnist
from lapwave.io.datasets.node_dataset import Masks, NodeDataset
from lapwave.reproduce import bernnet, chebnet, chebnet_filters, load_experiment, mnist, sgc
from lapwave.reproduce.experiment import run_row
from lapwave.reproduce.node_classification import PaperRecipe


def test_the_pixel_graph_has_eight_or_more_neighbors_for_each_pixel():
    weights = mnist.pixel_graph().to_scipy()
    assert weights.shape == (784, 784) and (weights != 0).sum(1).min() == 8
    assert weights[406, 407] ** 2 == pytest.approx(weights[406, 435])  # Gaussian in the distances 1 and √2.


def test_training_in_the_fourier_basis_gives_the_recurrence_and_its_gradients():
    layer, graph = chebnet.SmallGraphChebConv(2, 3, degree=24).double(), lw.graclus(mnist.pixel_graph(), 4).graph
    x = torch.randn(2, graph.num_nodes, 2, dtype=torch.float64, requires_grad=True)
    dense, sparse = layer.train()(x, graph), layer.eval()(x, graph)
    upstream, inputs = torch.randn_like(dense), [x, *layer.parameters()]
    torch.testing.assert_close(*([out, *torch.autograd.grad(out, inputs, upstream)] for out in (dense, sparse)))


@pytest.mark.parametrize("kind", ["pooled", *chebnet_filters.KINDS])
def test_each_mnist_network_scores_ten_digits_with_all_its_parameters(kind):
    if kind == "pooled":
        model = chebnet.PooledNetwork(mnist.pixel_graph())
    else:
        model = chebnet_filters.OneLayerNetwork(chebnet_filters.KINDS[kind][1](), mnist.pixel_graph())
    logits = model(torch.rand(2, 784, 1))
    logits.square().sum().backward()
    assert logits.shape == (2, 10) and all(parameter.grad.any() for parameter in model.parameters())


def test_mnist_is_learned_from_the_training_images_after_those_held_out(monkeypatch):
    digits, images = np.arange(2), np.zeros((2, 28, 28), np.uint8)
    images[0, :14] = images[1, 14:] = 255
    mislabelled_first = Mnist(np.tile(images, (3, 1, 1)), np.array([1, 0, 1, 0, 0, 1]), images, digits)
    monkeypatch.setattr(mnist, "load_mnist", lambda: mislabelled_first)
    monkeypatch.setattr(mnist, "_HELD_OUT", 4)
    model = torch.nn.Sequential(OrderedDict(convs=torch.nn.Flatten(), dense=torch.nn.Linear(784, 10)))
    assert mnist.score_on_mnist(model, learning_rate=0.02, weight_decay=0.0) == 100


def test_sgc_is_tuned_on_the_validation_nodes(monkeypatch):
    nodes = np.arange(30)
    masks = Masks(nodes < 10, (nodes >= 10) & (nodes < 20), nodes >= 20)

    def score(recipe, dataset):
        assert np.array_equal(dataset.split.test, masks.validation)
        return -abs(recipe.optimizer(recipe.model(2, 2)).defaults["weight_decay"] - 1e-5)

    monkeypatch.setattr(PaperRecipe, "test_score", score)
    dataset = NodeDataset.of(lw.graph.ring(30), np.ones((30, 2)), nodes % 2, masks)
    assert sgc.tuned_weight_decay(dataset) == pytest.approx(1e-5)


def test_a_band_pass_response_is_recovered_from_examples():
    graph, response = lw.graph.grid(8), lw.filters.Response(bernnet.RESPONSES["Band-pass"])
    x, eigenvalues = torch.randn(64, 4), lw.fourier_basis(graph.laplacian("sym")).eigenvalues
    layer = bernnet.learn_filter(graph, x, response.on(graph.laplacian("sym")) @ x, torch.arange(64))
    torch.testing.assert_close(layer.response()(eigenvalues), response(eigenvalues), atol=0.01, rtol=0)


@pytest.mark.parametrize(("name", "row"), [("propagation", 6), ("appnp", 0)])
def test_one_seed_on_cora_is_near_the_paper(name, row, data_dir):
    figure = run_row(load_experiment(name).rows[row], seeds=1)
    assert figure.mean == pytest.approx(figure.published, abs=3)
