"""A network as a candidate that is trained on sampled neighbourhoods: in bounded memory, and in several processes."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lapwave.capacity import check_room, shortfall
from lapwave.errors import InputError
from lapwave.graph import NeighborLoader, NeighborSampler
from lapwave.graph.loader import Batch
from lapwave.graph.mapped import shared
from lapwave.graph.parts import from_each_part
from lapwave.graph.rows import own_rows
from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.candidate import Member
from lapwave.learn.candidates.fitting import fit_network
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.checkpoints import Checkpoint, checksum, differences
from lapwave.learn.distributed import add_up, current_group, from_each, place_in
from lapwave.learn.evaluation.summary import Sampled
from lapwave.learn.footprint import SEARCHED, Footprint
from lapwave.learn.nodes.networks import NodeNetwork
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import OWN, RECIPES, Recipe
from lapwave.models.layerwise import works_by_blocks
from lapwave.sparse import SparseMatrix
from lapwave.wording import option

BATCH_SIZE = 1024
_DEFAULT = replace(RECIPES["sage"], architecture={**RECIPES["sage"].architecture, "hidden": 128})
# Unless epochs are given, there are enough for this many steps.
_STEPS = 600
_FEWEST_EPOCHS = 10
# By default a node's sample has at most about this many paths, whatever the depth.
_PATHS = 1000
_MOST_FANOUT = 15
# Of a time limit. The rest is for inference and the baseline.
_TRAINING_SHARE = 0.7
_MOST_VALIDATED = 50_000


def plan_sampling(options: Any, named: Recipe | None, size: Footprint, device: torch.device) -> "SampledNetwork | None":
    """How an estimator with these options is to sample, or None for the whole graph. Refuses what cannot fit."""
    recipe = named or _DEFAULT
    folder = options.checkpoint and Path(options.checkpoint)
    if options.resume and not folder:
        raise InputError("`resume` needs `checkpoint`, the folder to resume from.")
    lack = shortfall(size.whole(recipe.architecture if named else SEARCHED, device, training=True))
    is_asked = options.batch_size or options.fanout or (options.resume and folder.exists()) or current_group()
    if not lack and not is_asked and not size.needs_blocks:
        return None
    why = f"The whole graph at once would take {lack}. " if lack and not is_asked else ""
    if recipe.name == OWN or not works_by_blocks(recipe.sketch()):
        norm = " with pair norm" if recipe.architecture.get("norm") == "pair" else ""
        raise InputError(
            f"{why}The model {recipe.name!r}{norm} cannot train on sampled neighbourhoods, as batches and torchrun "
            "need. Choose gcn, sage, gat, gatv2 or gin."
        )
    fanout = options.fanout or min(max(round(_PATHS ** (1 / recipe.architecture["layers"])), 2), _MOST_FANOUT)
    batch_size = options.batch_size or BATCH_SIZE
    own = math.ceil(batch_size / place_in(current_group())[1])
    check_room(size.sampled(recipe.architecture, device, own, fanout), "Even by batches, training", size.way_out)
    candidate = SampledNetwork(
        recipe,
        has_features=bool(size.features),
        progress=options.progress,
        batch_size=batch_size,
        fanout=fanout,
        epochs=options.epochs,
        seed=options.seed,
        device=device,
        folder=folder,
        resume=options.resume,
        why=why,
        fits_whole=not lack and not size.needs_blocks,
    )
    if why:
        logging.getLogger(__name__).warning(candidate.summary()["note"])
    return candidate


@dataclass(frozen=True, kw_only=True)
class SampledNetwork(NodeNetwork):
    """It keeps checkpoints in any `folder`. `why` gives the estimate, if memory forced the sampling."""

    batch_size: int
    fanout: int
    epochs: int | None
    seed: int
    device: torch.device
    folder: Path | None
    resume: bool
    why: str
    fits_whole: bool

    def summary(self) -> Sampled:
        processes = place_in(current_group())[1]
        together = f", in {processes} processes" if processes > 1 else ""
        note = (
            f"{self.why}Training is by batches of {self.batch_size:,} nodes, with up to {self.fanout} neighbours of "
            f"each drawn in each layer{together}. Predictions use every edge."
        )
        return Sampled(batch_size=self.batch_size, fanout=self.fanout, processes=processes, note=note)

    def without_edges(self) -> NodeNetwork | None:
        perceptron = super().without_edges()
        return perceptron and replace(self, recipe=perceptron.recipe, fanout=0, folder=None)

    def fit(self, problem: Problem[Views], deadline: float) -> Member:
        split = problem.split
        network = self.untrained(problem)
        module = network.module.to(self.device)
        # Batch norm cannot take a single row, to which a last batch may shrink.
        has_norm = any(isinstance(part, nn.BatchNorm1d) for part in module.modules())
        if has_norm and min(self.batch_size, len(split.train)) < (least := 2 * place_in(current_group())[1]):
            raise InputError(
                f"This network has batch norm, which needs {least} training nodes in a batch: two for each process. "
                f"Raise {option('batch_size')}, label more nodes, or choose another network."
            )
        fanouts = [self.fanout] * self.recipe.architecture["layers"]
        sampler = NeighborSampler(problem.inputs.graph, fanouts, weighted=bool(self.fanout))
        batches = self._loader(sampler, split.train, problem, drop_last=has_norm and len(split.train) > self.batch_size)
        judged = np.sort(np.random.default_rng(self.seed).permutation(split.validation)[:_MOST_VALIDATED])
        validation = self._loader(sampler, judged, problem, shuffle=False)
        smaller = replace(problem, split=split._replace(validation=judged))
        truth = torch.from_numpy(problem.truth)

        def loss(batch: Batch) -> Tensor:
            outputs = network.shifted(module(batch.features, batch.blocks))
            return batch.share * problem.target.loss(outputs, truth[batch.receivers].to(self.device))

        epochs = self.epochs or min(max(math.ceil(_STEPS / len(batches)), _FEWEST_EPOCHS), self.recipe.epochs)
        now = working_time()
        history = fit_network(
            module,
            replace(self.recipe, epochs=epochs),
            batches,
            loss,
            lambda: smaller.validate(_outputs(network, validation)),
            cases=len(split.train),
            deadline=now + _TRAINING_SHARE * (deadline - now),
            # The noise of batches and samples averages out only as the rate falls.
            rate=lambda epoch: 1 - epoch / epochs,
            progress=self.progress,
            checkpoint=self._checkpoint(problem),
            group=current_group(),
        )
        if self.fanout:
            return Member(self, network, problem.inputs.outputs(network, problem.held_out), history)
        with torch.no_grad():  # Without edges, batches are exact, and no other node need be computed.
            outputs = _outputs(network, self._loader(sampler, problem.held_out, problem, shuffle=False))
        return Member(self, network, outputs, history)

    def _loader(
        self, sampler: NeighborSampler, nodes: np.ndarray, problem: Problem[Views], **options: Any
    ) -> NeighborLoader:
        rank, processes = place_in(current_group())
        options |= {"seed": self.seed, "device": self.device, "rank": rank, "world_size": processes}
        return NeighborLoader(sampler, nodes, self.batch_size, features=problem.inputs.features, **options)

    def _checkpoint(self, problem: Problem[Views]) -> Checkpoint | None:
        """The checkpoint to keep, if any. Processes that were given different data or settings are refused."""
        if not self.folder and not (current_group() and self.sees_edges):
            return None
        graph = problem.inputs.graph

        def of_all_parts(table: Any) -> int:
            arrays = [*table.pattern.csr, table.values] if isinstance(table, SparseMatrix) else [shared(table)]
            return int(sum(from_each_part(checksum(arrays), graph.parts)))

        identity = {
            "edges": of_all_parts(graph.held_rows()),
            "features": of_all_parts(own_rows(problem.inputs.features)),
            "labels": [checksum([torch.from_numpy(problem.truth)]), problem.target.width],
            "split": [checksum([torch.from_numpy(nodes)]) for nodes in problem.split],
            "model": self.recipe.name,
            **self.recipe.architecture,
            **{name: getattr(self.recipe, name) for name in ("learning_rate", "weight_decay")},
            **{name: getattr(self, name) for name in ("epochs", "batch_size", "fanout", "seed")},
        }
        first, *others = from_each(identity, current_group())
        for rank, other in enumerate(others, 1):
            if names := differences(first, other):
                raise InputError(f"Processes 0 and {rank} differ in: {', '.join(names)}. Give all the same.")
        return Checkpoint(self.folder, identity, self.resume) if self.folder else None


def _outputs(network: NamedNetwork, loader: NeighborLoader) -> Tensor:
    """On the CPU, for the loader's nodes in order. Each process fills in its own, and leaves zeros elsewhere."""
    own = [(batch.receivers, network.module(batch.features, batch.blocks) * bool(batch.share)) for batch in loader]
    receivers, rows = (torch.cat(parts) for parts in zip(*own, strict=True))
    nodes, places = loader.nodes.long().sort()
    places = places[torch.searchsorted(nodes, receivers)].to(rows.device)
    outputs = rows.new_zeros(len(nodes), rows.shape[1]).index_add_(0, places, rows)
    add_up([outputs], current_group())
    return network.shifted(outputs.cpu())
