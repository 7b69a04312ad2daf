"""Fit one network to sampled neighbourhoods: in bounded memory, and in several processes."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lapwave.capacity import check_room, shortfall
from lapwave.data.splits import Split
from lapwave.errors import InputError
from lapwave.graph import NeighborLoader, NeighborSampler
from lapwave.graph.loader import Batch
from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.checkpoints import Checkpoint, checksum, differences
from lapwave.learn.distributed import add_up, current_group, from_each, place_in
from lapwave.learn.evaluation.judging import NO_GRAPH
from lapwave.learn.footprint import SEARCHED, Footprint
from lapwave.learn.nodes.baselines import as_members, fit_baselines
from lapwave.learn.nodes.layerwise import blended, infer
from lapwave.learn.nodes.networks import Candidate, Member, Problem, Recording, new_member
from lapwave.learn.nodes.views import Views
from lapwave.learn.recipes import RECIPES
from lapwave.learn.selection.ensemble import Ensemble, combine
from lapwave.learn.training import Patience, Validation, train
from lapwave.models.layerwise import works_by_blocks

BATCH_SIZE = 1024
_DEFAULT = replace(RECIPES["sage"], architecture={**RECIPES["sage"].architecture, "hidden": 128})
# Unless epochs are given, there are enough for this many steps.
_STEPS, _FEWEST_EPOCHS = 600, 10
# By default a node's sample has at most about this many paths, whatever the depth.
_PATHS, _MOST_FANOUT = 1000, 15
# Of a time limit. The rest is for inference and the baseline.
_TRAINING_SHARE = 0.7
_MOST_VALIDATED = 50_000


def plan_sampling(
    parameters: Mapping[str, Any], named: Candidate | None, size: Footprint, device: torch.device
) -> "Sampling | None":
    """How an estimator with these parameters is to sample, or None for the whole graph. Refuses what cannot fit."""
    candidate, group = named or Candidate("sage", _DEFAULT), current_group()
    architecture, folder = candidate.recipe.architecture, parameters["checkpoint"] and Path(parameters["checkpoint"])
    if parameters["resume"] and not folder:
        raise InputError("`resume` needs `checkpoint`, the folder to resume from.")
    lack = shortfall(size.whole(architecture if named else SEARCHED, device, training=True))
    is_asked = parameters["batch_size"] or parameters["fanout"] or (parameters["resume"] and folder.exists())
    if not (lack or is_asked or group):
        return None
    why = "" if is_asked or group else f"The whole graph at once would take {lack}. "
    with torch.device("meta"):
        module = candidate.recipe.build(in_features=1, out_features=1, **architecture)
    if not works_by_blocks(module):
        raise InputError(
            f"{why}The model {candidate.model!r}{' with pair norm' * (architecture.get('norm') == 'pair')} cannot "
            "train on sampled neighbourhoods, as batches and torchrun need. Choose gcn, sage, gat, gatv2 or gin."
        )
    fanout = parameters["fanout"] or min(max(round(_PATHS ** (1 / architecture["layers"])), 2), _MOST_FANOUT)
    batch_size = parameters["batch_size"] or BATCH_SIZE
    check_room(size.sampled(architecture, device, batch_size, fanout), "Even by batches, training", size.way_out)
    settings = {name: parameters[name] for name in ("epochs", "seed", "resume", "progress")}
    sampling = Sampling(candidate, batch_size, fanout, device, folder, why, not lack, **settings)
    if why:
        logging.getLogger(__name__).warning(sampling.summary()["note"])
    return sampling


@dataclass(frozen=True)
class Sampling:
    """A plan for training `candidate` by batches. `why` gives the estimate, if memory forced it."""

    candidate: Candidate
    batch_size: int
    fanout: int
    device: torch.device
    folder: Path | None
    why: str
    fits_whole: bool
    epochs: int | None
    seed: int
    resume: bool
    progress: bool

    def summary(self) -> dict[str, Any]:
        processes = place_in(current_group())[1]
        note = (
            f"{self.why}Training is by batches of {self.batch_size:,} nodes, with up to {self.fanout} neighbours of "
            f"each drawn in each layer{f', in {processes} processes' * (processes > 1)}. Predictions use every edge."
        )
        return {"batch_size": self.batch_size, "fanout": self.fanout, "processes": processes, "note": note}

    def fit(self, problem: Problem, deadline: float) -> tuple[Sequence[Member], Ensemble, np.ndarray]:
        """The network at its best epoch on the validation nodes, calibrated, and its predictions from all edges.

        Ctrl-C and the `deadline`, a `working_time`, end training early. If the deadline does, and the whole graph fits
        in memory, the baselines compete with the network.
        """
        views, architecture, nodes = problem.views, self.candidate.recipe.architecture, problem.split.validation
        member = new_member(self.candidate, problem)
        sampler = NeighborSampler(views.graph, [self.fanout] * architecture["layers"], weighted=True)
        now = working_time()
        deadline = now + _TRAINING_SHARE * (deadline - now)
        try:
            self._train(member, problem, sampler, deadline, self._checkpoint(problem))
        except KeyboardInterrupt:
            # Processes are interrupted at different steps, and could not go on together.
            if current_group() or not member.history.losses:
                raise
            member.is_interrupted = True
        is_cut_short = working_time() >= deadline
        outputs = infer(member.network, views, self.device)
        if is_cut_short and self.fits_whole and not current_group():
            members = [replace(member, outputs=outputs), *as_members(fit_baselines(problem, self.seed), problem)]
            ensemble = combine(members, problem)
            with torch.no_grad():
                return members, ensemble, ensemble.predict(views).numpy()
        held_out = Problem(views, problem.truth[nodes], Split(nodes[:0], np.arange(len(nodes)), nodes[:0]))
        ensemble = combine([replace(member, outputs=outputs[nodes])], held_out)
        return [member], ensemble, blended(ensemble.blend, outputs, views)

    def baselines(self, problem: Problem, deadline: float) -> dict[str, np.ndarray]:
        """A like perceptron's predictions for the held-out nodes; without features, the mean of the training labels."""
        views, target, split = problem.views, problem.target, problem.split
        if not problem.has_features:
            prior = target.as_predictions(problem.truth[split.train]).mean(axis=0)
            return {NO_GRAPH: np.broadcast_to(prior, (views.graph.num_nodes, target.width))}
        member = new_member(self.candidate.without_edges(), problem)
        sampler = NeighborSampler(views.graph, [0] * member.network.arguments["layers"])
        held_out = np.concatenate([split.validation, split.test])
        try:
            self._train(member, problem, sampler, deadline, None)
            rows = target.activate(
                self._outputs(member.network, self._loader(sampler, held_out, views, shuffle=False))
            ).numpy()
        except KeyboardInterrupt:  # The model is ready, and worth more than its comparison.
            if current_group():
                raise
            return {}
        predictions = np.zeros((views.graph.num_nodes, target.width), rows.dtype)
        predictions[held_out] = rows
        return {NO_GRAPH: predictions}

    def _train(
        self, member: Member, problem: Problem, sampler: NeighborSampler, deadline: float, checkpoint: Checkpoint | None
    ) -> None:
        views, target, split, recipe = problem.views, problem.target, problem.split, member.candidate.recipe
        module, truth = member.network.module.to(self.device), torch.from_numpy(problem.truth)
        # Batch norm cannot take a single row, to which a last batch may shrink.
        has_norm = any(isinstance(part, nn.BatchNorm1d) for part in module.modules())
        if has_norm and min(self.batch_size, len(split.train)) < (least := 2 * place_in(current_group())[1]):
            raise InputError(
                f"This network has batch norm, which needs {least} training nodes in a batch: two for each process. "
                "Raise --batch-size, label more nodes, or choose another network."
            )
        batches = self._loader(sampler, split.train, views, drop_last=has_norm and len(split.train) > self.batch_size)
        judged = np.sort(np.random.default_rng(self.seed).permutation(split.validation)[:_MOST_VALIDATED])
        validation = self._loader(sampler, judged, views, shuffle=False)
        held_out = replace(problem, split=split._replace(validation=judged))

        def loss(batch: Batch) -> Tensor:
            outputs = member.network.shifted(module(batch.features, batch.blocks))
            return batch.share * target.loss(outputs, truth[batch.receivers].to(self.device))

        def validate() -> Validation:
            outputs = self._outputs(member.network, validation)
            return Validation(held_out.calibration(outputs)[0], held_out.score(target.activate(outputs)))

        epochs = self.epochs or min(max(math.ceil(_STEPS / len(batches)), _FEWEST_EPOCHS), recipe.epochs)
        optimizer = recipe.optimizer(module, len(split.train))
        train(
            module,
            optimizer,
            batches,
            loss,
            validate,
            epochs=epochs,
            stopping=Recording(Patience(recipe.patience, "loss"), deadline, member),
            # The noise of batches and samples averages out only as the rate falls.
            scheduler=torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 - epoch / epochs),
            progress=self.progress,
            checkpoint=checkpoint,
            group=current_group(),
        )

    def _loader(self, sampler: NeighborSampler, nodes: np.ndarray, views: Views, **options: Any) -> NeighborLoader:
        rank, processes = place_in(current_group())
        options |= {"seed": self.seed, "device": self.device, "rank": rank, "world_size": processes}
        return NeighborLoader(sampler, nodes, self.batch_size, features=views.features, **options)

    @torch.no_grad()
    def _outputs(self, network: NamedNetwork, loader: NeighborLoader) -> Tensor:
        """On the CPU, for the loader's nodes in order. Each process fills in its own, and leaves zeros elsewhere."""
        own = [(batch.receivers, network.module(batch.features, batch.blocks) * bool(batch.share)) for batch in loader]
        receivers, rows = (torch.cat(parts) for parts in zip(*own, strict=True))
        nodes, places = loader.nodes.long().sort()
        places = places[torch.searchsorted(nodes, receivers)].to(rows.device)
        outputs = rows.new_zeros(len(nodes), rows.shape[1]).index_add_(0, places, rows)
        add_up([outputs], current_group())
        return network.shifted(outputs.cpu())

    def _checkpoint(self, problem: Problem) -> Checkpoint | None:
        """The checkpoint to keep, if any. Processes that were given different data or settings are refused."""
        if not self.folder and not current_group():
            return None
        matrix, x, recipe = problem.views.graph.incoming(), problem.views.features, self.candidate.recipe
        identity = {
            "edges": checksum([*matrix.pattern.csr, matrix.values]),
            "features": checksum([x] if isinstance(x, Tensor) else [*x.pattern.csr, x.values]),
            "labels": [checksum([torch.from_numpy(problem.truth)]), problem.target.width],
            "split": [checksum([torch.from_numpy(nodes)]) for nodes in problem.split],
            "model": self.candidate.model,
            **recipe.architecture,
            **{name: getattr(recipe, name) for name in ("learning_rate", "weight_decay")},
            **{name: getattr(self, name) for name in ("epochs", "batch_size", "fanout", "seed")},
        }
        first, *others = from_each(identity, current_group())
        for rank, other in enumerate(others, 1):
            if names := differences(first, other):
                raise InputError(f"Processes 0 and {rank} differ in: {', '.join(names)}. Give all the same.")
        return Checkpoint(self.folder, identity, self.resume) if self.folder else None
