"""The network across paths of SeHGNN (Yang et al. 2023)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lapwave.learn.candidates.pipeline import Clipping
from lapwave.learn.recipes import Recipe
from lapwave.learn.tables.preprocessing import GAP
from lapwave.sparse import Activation, activate

# In standard deviations. An input that drifts with time leaves its training range, and should not be extrapolated.
_BOUND = 4.0


def clipping() -> Clipping:
    return Clipping(gap=GAP, bound=_BOUND)


class PathNetwork(nn.Module):
    """Each path's inputs, of the given `widths`, become a vector; the vectors attend to each other and are merged.

    Without `attention` the vectors are added up, which is a perceptron on all inputs. In training, whole paths are
    dropped at the rate `path_dropout`, so that no one of them is relied on.

    >>> PathNetwork(5, 2, widths=[3, 2])(torch.ones(4, 5), None).shape
    torch.Size([4, 2])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        widths: Sequence[int] = (),
        hidden: int = 64,
        layers: int = 2,
        dropout: float = 0.3,
        path_dropout: float = 0.1,
        input_dropout: float = 0.0,
        attention: bool = True,
    ) -> None:
        super().__init__()
        self.widths = list(widths or [in_features])
        self.path_dropout = path_dropout
        self.input_dropout = input_dropout
        self.clipping = clipping()
        self.attention = attention
        paths = len(self.widths)
        if attention:
            self.stems = nn.ModuleList(nn.Linear(width, hidden) for width in self.widths)
            self.activation = nn.Sequential(nn.LayerNorm([paths, hidden]), nn.GELU(), nn.Dropout(dropout))
            self.queries_and_keys = nn.Linear(hidden, 2 * max(hidden // 4, 1))
            self.values = nn.Linear(hidden, hidden)
            self.gate = nn.Parameter(torch.zeros(()))
        width = 4 * hidden
        self.merge = nn.Linear(paths * hidden if attention else sum(self.widths), width)
        blocks: list[nn.Module] = []
        for layer in range(1, layers + 1):
            last = nn.Linear(width, out_features if layer == layers else width)
            blocks += [nn.GELU(), nn.Dropout(dropout), last]
        self.head = nn.Sequential(*blocks)
        last.weight.detach().mul_(0.1)
        last.bias.detach().zero_()

    def forward(self, x: Tensor, graph: Any = None) -> Tensor:
        x = self.clipping(x[:, : sum(self.widths)])
        if self.training:
            x = activate(x, Activation(dropout=self.input_dropout))
        if self.training and self.path_dropout and len(self.widths) > 1:
            kept = nn.functional.dropout(x.new_ones(len(x), len(self.widths)), self.path_dropout)
            x = x * kept.repeat_interleave(torch.tensor(self.widths, device=x.device), dim=1)
        if self.attention:
            h = torch.stack([stem(part) for stem, part in zip(self.stems, x.split(self.widths, 1), strict=True)], 1)
            h = self.activation(h)
            queries, keys = self.queries_and_keys(h).chunk(2, dim=2)
            weights = (queries @ keys.mT / keys.shape[2] ** 0.5).softmax(2)
            x = (h + self.gate * (weights @ self.values(h))).flatten(1)
        return self.head(self.merge(x))


def _recipe(name: str, **architecture: Any) -> Recipe:
    shared = {"hidden": 32, "layers": 2, "dropout": 0.3, "path_dropout": 0.2, "input_dropout": 0.4}
    return Recipe(name, PathNetwork, shared | architecture, 0.0005, 0.05, is_decoupled=True, epochs=60, patience=5)


TABLE_RECIPES = {"sehgnn": _recipe("sehgnn", attention=True), "mlp": _recipe("mlp", attention=False)}
