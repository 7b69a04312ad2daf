"""Kipf and Welling's (2017) comparison of propagation rules: each step from ChebNet to the GCN, and beyond it."""

from collections.abc import Callable
from dataclasses import replace

from torch import nn

from lapwave.models import MLP, Network
from lapwave.nn import ChebConv, FirstOrderConv, GCNConv
from lapwave.nn.layer import glorot
from lapwave.reproduce.experiment import Experiment, Row
from lapwave.reproduce.gcn import KIPF

_HIDDEN = 16


def _chebyshev(in_features: int, out_features: int, bias: bool, degree: int) -> ChebConv:
    """The authors compute λmax. It is 2, our default, on both graphs: each has a component that is one edge."""
    layer = ChebConv(in_features, out_features, degree, bias)
    layer.weight = glorot(*layer.weight.shape)  # They draw each term's matrix as if it were the only one.
    return layer


def _stack(conv: Callable[..., nn.Module], **options: object) -> Callable[[int, int], nn.Module]:
    def layer(in_features: int, out_features: int, _: bool) -> nn.Module:
        return conv(in_features, out_features, bias=False, **options)

    return lambda features, classes: Network(layer, features, _HIDDEN, classes, dropout=0.5, input_dropout=0.5)


def _mlp(features: int, classes: int) -> MLP:
    return MLP(features, _HIDDEN, classes, dropout=0.5, input_dropout=0.5, bias=False)


def _rows(method: str, model: Callable[[int, int], nn.Module], cora: float, citeseer: float) -> list[Row]:
    return replace(KIPF, model=model).rows(method, {"cora": cora, "citeseer": citeseer})


_ROWS = [
    *_rows("Chebyshev, degree 3", _stack(_chebyshev, degree=3), 79.5, 69.8),
    *_rows("Chebyshev, degree 2", _stack(_chebyshev, degree=2), 81.2, 69.6),
    *_rows("First order", _stack(FirstOrderConv), 80.0, 68.3),
    *_rows("Single parameter", _stack(FirstOrderConv, tied=True), 79.2, 69.3),
    *_rows("Renormalised (GCN)", KIPF.model, 81.5, 70.3),
    *_rows("Neighbours only", _stack(GCNConv, self_loop=0.0), 80.5, 68.7),
    *_rows("No graph (MLP)", _mlp, 55.1, 46.5),
]
EXPERIMENT = Experiment("Kipf and Welling 2017", 20, _ROWS)
