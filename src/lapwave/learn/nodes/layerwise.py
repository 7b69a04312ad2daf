"""Predict from one network layer by layer: in bounded memory, and in several processes."""

import tempfile

import numpy as np
import torch
from torch import Tensor

from lapwave.capacity import check_room, room, shortfall
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.distributed import current_group, from_each
from lapwave.learn.footprint import CPU, LEAST_CHUNK, Footprint
from lapwave.learn.nodes.views import Views
from lapwave.learn.selection.ensemble import Blend, Ensemble
from lapwave.models import layer_by_layer
from lapwave.models.layerwise import CHUNK_BYTES, works_by_blocks
from lapwave.sparse import empty_cache

_ROWS_AT_ONCE = 1 << 14


def goes_by_layers(ensemble: Ensemble, was_sampled: bool, size: Footprint, device: torch.device) -> bool:
    """Whether to predict layer by layer, and not on the whole graph at once. Refuses what cannot fit."""
    network, *others = ensemble.networks
    is_plain = not (others or network.inputs or ensemble.familiar_blend) and works_by_blocks(network.module)
    needs = [size.whole(each.arguments, device, training=False) for each in ensemble.networks]
    if is_plain and size.nodes and (was_sampled or current_group() or shortfall(needs[0])):
        check_room({CPU: size.layerwise()}, "Even layer by layer, predicting", size.way_out)
        return True
    for each in needs:
        check_room(each, "This model needs the whole graph at once, which", "Train one with --batch-size.")
    return False


def predict_by_layers(ensemble: Ensemble, views: Views, device: torch.device) -> np.ndarray:
    """The predictions of a model that `goes_by_layers`. The views are on the CPU."""
    return blended(ensemble.blend, infer(ensemble.networks[0], views, device), views)


def infer(network: NamedNetwork, views: Views, device: torch.device) -> Tensor:
    """The network's outputs for all nodes, on the CPU."""
    options = network.arguments
    tables = options["layers"] if options.get("jumping_knowledge") else min(options["layers"] - 1, 2)
    is_large = 4 * options["hidden"] * tables * views.graph.num_nodes > room(CPU) / 2
    folder = tempfile.gettempdir() if is_large else None
    empty_cache()  # Batches leave buffers of sizes that chunks do not ask for.
    group, module = current_group(), network.module.to(device)
    chunk = max(min(CHUNK_BYTES, *from_each(room(device) // 8, group)), LEAST_CHUNK)
    outputs = layer_by_layer(module, views.features, views.graph, chunk_bytes=chunk, folder=folder, group=group)
    return outputs if network.offset is None else outputs.add_(network.offset.cpu())


def blended(blend: Blend, outputs: Tensor, views: Views) -> np.ndarray:
    """The predictions of one network: a few rows at a time, and in the place of `outputs` where the types allow."""
    predictions = outputs.to(views.target.activate(outputs[:1]).dtype)
    for rows, results in zip(outputs.split(_ROWS_AT_ONCE), predictions.split(_ROWS_AT_ONCE), strict=True):
        results.copy_(blend.apply([rows].__getitem__, views))
    return predictions.numpy()
