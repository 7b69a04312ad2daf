"""Normalisations of `(..., nodes, features)` that keep deep networks trainable."""

from typing import Any

import torch
from torch import Tensor, nn

from lapwave.nn.layer import Layer
from lapwave.nn.reach import GLOBAL
from lapwave.sparse import Activation, activate
from lapwave.sparse.normalization import Running, normalize, suits_fusing
from lapwave.sparse.replay import replayable

# Added to the variance, as by torch's own norms.
_EPSILON = 1e-5


@replayable
class BatchNorm(nn.BatchNorm1d):
    """Each feature standardised over all nodes and all signals of a batch (Ioffe and Szegedy 2015).

    Like the other norms, it applies an `activation` in the same pass.
    """

    @property
    def hops(self) -> float:
        """In evaluation mode, where it has running statistics."""
        return 0 if self.track_running_stats else GLOBAL

    def forward(self, x: Tensor, activation: Activation | None = None) -> Tensor:
        rows = x.flatten(0, -2)
        if self.training and self.momentum is not None and suits_fusing(rows, self.weight):
            out = normalize(rows, 0, self.weight, self.bias, self.eps, activation, self._running())
        else:
            out = activate(super().forward(rows), activation)
        return out if x.dim() == 2 else out.view(x.shape)

    def _running(self: Any) -> Running | None:
        if not self.track_running_stats:
            return None
        return Running(self.running_mean, self.running_var, self.num_batches_tracked, self.momentum)


@replayable
class LayerNorm(nn.LayerNorm):
    """Each node's features standardised among themselves (Ba et al. 2016).

    >>> LayerNorm(2)(torch.tensor([[1.0, 5.0]]), Activation("relu")).detach()
    tensor([[0.0000, 1.0000]])
    """

    hops = 0

    def forward(self, x: Tensor, activation: Activation | None = None) -> Tensor:
        if not suits_fusing(x, self.weight):
            return activate(super().forward(x), activation)
        out = normalize(
            x.reshape(-1, x.shape[-1]) if x.dim() != 2 else x, 1, self.weight, self.bias, self.eps, activation
        )
        return out if x.dim() == 2 else out.view(x.shape)


@replayable
class PairNorm(Layer):
    """Features centred over the nodes and scaled to a mean squared row length of 1 (Zhao and Akoglu 2020).

    This fixes the total distance between all pairs of nodes, so they cannot all become alike.

    >>> PairNorm()(torch.tensor([[1.0], [5.0]]))
    tensor([[-1.0000],
            [ 1.0000]])
    """

    hops = GLOBAL

    def forward(self, x: Tensor, activation: Activation | None = None) -> Tensor:
        centred = x - x.mean(-2, keepdim=True)
        scale = torch.rsqrt(centred.square().mean((-2, -1), keepdim=True) * x.shape[-1] + _EPSILON)
        return activate(centred * scale, activation)


def apply_norm(norm: nn.Module | None, x: Tensor, activation: Activation | None = None) -> Tensor:
    """Any norm, and then the activation. `convert_sync_batchnorm` leaves torch's own in the place of our batch norm."""
    if norm is None:
        return activate(x, activation)
    if isinstance(norm, nn.SyncBatchNorm):
        return activate(norm(x.flatten(0, -2)).view(x.shape), activation)
    return norm(x, activation)
