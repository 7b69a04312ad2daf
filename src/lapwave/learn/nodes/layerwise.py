"""Run one network layer by layer: in bounded memory, and in several processes."""

import tempfile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.capacity import check_room, room, shortfall
from lapwave.devices import CPU
from lapwave.errors import InputError
from lapwave.graph.rows import divided_like, own_rows
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.distributed import current_group, from_each
from lapwave.learn.footprint import LEAST_CHUNK, Footprint
from lapwave.learn.nodes.views import Views
from lapwave.learn.recipes import OWN
from lapwave.learn.selection.ensemble import Ensemble
from lapwave.models import layer_by_layer
from lapwave.models.layerwise import CHUNK_BYTES, works_by_blocks
from lapwave.sparse import empty_cache
from lapwave.wording import option

_ROWS_AT_ONCE = 1 << 14


def goes_by_layers(ensemble: Ensemble, was_sampled: bool, size: Footprint, device: torch.device) -> bool:
    """Whether to predict layer by layer, and not on the whole graph at once. Refuses what cannot fit."""
    if size.parts > 1 and not _is_one_stack(ensemble):
        raise InputError(
            "This model needs the whole graph at once, and the store is in parts. Train one with "
            f"{option('batch_size')}, or import the tables without --parts."
        )
    needs = [size.whole(each.arguments, device, training=False) for each in ensemble.networks]
    if (
        _is_one_stack(ensemble)
        and size.nodes
        and (was_sampled or size.needs_blocks or current_group() or shortfall(needs[0]))
    ):
        check_room({CPU: size.layerwise()}, "Even layer by layer, predicting", size.way_out)
        return True
    for each in needs:
        check_room(each, "This model needs the whole graph at once, which", f"Train one with {option('batch_size')}.")
    return False


class LayerwiseViews(Views):
    """Views that stay on the CPU, while each stack of layers works on `worker` a chunk of nodes at a time.

    What has a row for every node lies in nameless files. For a graph in parts it is a `NodeRows`.
    """

    def __init__(self, *views: Any, worker: torch.device) -> None:
        super().__init__(*views)
        self.worker = worker
        # The model is scored before it predicts, and one pass over the edges serves both.
        self._first: tuple[NamedNetwork, Any] | None = None

    def outputs(self, predictor: NamedNetwork, cases: np.ndarray | None = None) -> Tensor:
        if not _is_stack(predictor):
            return super().outputs(predictor, cases)
        outputs = self._first[1] if self._first and self._first[0] is predictor else self._infer(predictor)
        self._first = self._first or (predictor, outputs)
        return outputs if cases is None else outputs[cases]

    def without_edges(self) -> None:
        """That would take another pass over all nodes."""

    def predict(self, ensemble: Ensemble) -> np.ndarray:
        """For one network, a few rows at a time and in the place of its outputs, where the types allow."""
        if not _is_one_stack(ensemble):
            return super().predict(ensemble)
        outputs = own_rows(self.outputs(ensemble.networks[0]))
        self._first = None
        predictions = outputs.to(self.target.activate(outputs[:1]).dtype)
        for rows, results in zip(outputs.split(_ROWS_AT_ONCE), predictions.split(_ROWS_AT_ONCE), strict=True):
            results.copy_(ensemble.blend.apply([rows].__getitem__, self))
        return divided_like(predictions.numpy(), self.graph.parts)

    def _infer(self, network: NamedNetwork) -> Any:
        empty_cache()  # Batches leave buffers of sizes that chunks do not ask for.
        group = current_group()
        # The parts together work on as much at once as one process would.
        most = CHUNK_BYTES // (self.graph.parts.count if self.graph.parts else 1)
        outputs = layer_by_layer(
            network.module.to(self.worker),
            self.features,
            self.graph,
            chunk_bytes=max(min(most, *from_each(room(self.worker) // 8, group)), LEAST_CHUNK),
            folder=tempfile.gettempdir(),
            group=group,
        )
        empty_cache()
        if network.offset is not None:
            own_rows(outputs).add_(network.offset.cpu())
        return outputs


def _is_stack(network: NamedNetwork) -> bool:
    return network.model != OWN and not network.inputs and works_by_blocks(network.module)


def _is_one_stack(ensemble: Ensemble) -> bool:
    return len(ensemble.networks) == 1 and not ensemble.familiar_blend and _is_stack(ensemble.networks[0])
