"""The five filters of He et al. (2021), each learned from pairs of an image on a grid and its filtered version.

The paper fits a small network to each image and scores it on that image. Here one `FilterConv` learns from half
of the images and is scored on the others, so it has to find the response itself. No published figure applies.
"""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from lapwave.filters import Response
from lapwave.graph import Graph
from lapwave.io.datasets import load_bernnet_grid
from lapwave.learn.training import train
from lapwave.nn import FilterConv
from lapwave.reproduce.experiment import Experiment, Row, current_device

RESPONSES: dict[str, Callable[[Tensor], Tensor]] = {
    "Low-pass": lambda lam: (-10 * lam**2).exp(),
    "High-pass": lambda lam: 1 - (-10 * lam**2).exp(),
    "Band-pass": lambda lam: (-10 * (lam - 1) ** 2).exp(),
    "Band-stop": lambda lam: 1 - (-10 * (lam - 1) ** 2).exp(),
    "Comb": lambda lam: (math.pi * lam).sin().abs(),
}
# The reach of the paper's two layers of degree 10.
_DEGREE = 20
# The comb has a corner at λ = 1, where this expansion errs by 0.001.
_TARGET_DEGREE = 2000
_EPOCHS = 300


def learn_filter(graph: Graph, x: Tensor, y: Tensor, nodes: Tensor) -> FilterConv:
    """The filter that takes `x` to `y` at these nodes with the least squared error, found by Adam."""
    layer = FilterConv(_DEGREE, "interpolation").to(x.device)
    optimizer = torch.optim.Adam(layer.parameters(), 0.05, betas=(0.9, 0.9))
    train(
        layer,
        optimizer,
        [nodes],
        lambda batch: (layer(x, graph) - y)[batch].square().sum(),
        None,
        epochs=_EPOCHS,
        scheduler=torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _EPOCHS),
    )
    return layer


_loaded = functools.cache(load_bernnet_grid)


@functools.cache
def _scores(name: str, device: torch.device) -> dict[str, float]:
    """Means over the test images, away from the border. Nothing is random, so both come from one run."""
    graph, signals, interior = _loaded()
    graph = graph.to(device)
    x = torch.from_numpy(signals).to(device)
    nodes = torch.from_numpy(interior.nonzero()[0]).to(device)
    y = Response(RESPONSES[name]).on(graph.laplacian("sym"), degree=_TARGET_DEGREE) @ x
    (x_train, x_test), (y_train, y_test) = ([half.float().contiguous() for half in each.chunk(2, 1)] for each in (x, y))
    with torch.no_grad():
        errors = (learn_filter(graph, x_train, y_train, nodes)(x_test, graph) - y_test)[nodes].square().sum(0)
    spread = y_test[nodes].var(0, correction=0) * len(nodes)
    return {"squared error": errors.mean().item(), "1 − R²": (errors / spread).mean().item()}


def _score(name: str, metric: str, seed: int) -> float:
    return _scores(name, current_device())[metric]


_ROWS = [
    Row(name, "bernnet-grid", None, functools.partial(_score, name, metric), metric)
    for name in RESPONSES
    for metric in ("squared error", "1 − R²")
]
EXPERIMENT = Experiment("He, Wei, Huang and Xu 2021", 1, _ROWS)
