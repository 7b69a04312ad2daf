"""The baselines as modules, so that one can be saved and predict in a network's place."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from lapwave.data.targets import Classes, LabelSets, Quantity, Target
from lapwave.graph import Graph, GraphBatch
from lapwave.learn.candidates.context import filtered, nearby_labels
from lapwave.learn.candidates.descent import leaves
from lapwave.nn.features import as_dense
from lapwave.sparse import SparseMatrix

# A saved run holds this name for a `Pipeline`.
PIPELINE = "pipeline"
# At the largest strength that is tried, 0.97, so many hops hold 70% of propagation's weight.
HOPS = 40
_TINY = 1e-7
# Rows times trees that descend together: a few MB of places.
_DESCENTS_AT_ONCE = 1 << 19
_COMPARED_AT_ONCE = 64
# Saved runs rely on these. Two rows of training lie about √2 apart.
_LENGTH_SCALE = 2
_MOST_DEVIATIONS = 6


class Stage(nn.Module):
    """One stage of a `Pipeline`. It holds named arrays, and nothing is trained by gradients."""

    def __init__(self, **arrays: Any) -> None:
        super().__init__()
        for name, array in arrays.items():
            tensor = torch.as_tensor(array)
            self.register_buffer(name, tensor.float() if tensor.is_floating_point() else tensor.long())

    def description(self) -> dict[str, Any]:
        arrays = {name: [array.is_floating_point(), *array.shape] for name, array in self.named_buffers()}
        return {"kind": type(self).__name__.lower(), "arrays": arrays}

    @staticmethod
    def blank(kind: str, arrays: Mapping[str, Sequence[int]]) -> "Stage":
        """The stage with this `description`, ready for its `state_dict`."""
        types = {True: torch.float32, False: torch.int64}
        return _STAGES[kind](
            **{name: torch.empty(form[1:], dtype=types[bool(form[0])]) for name, form in arrays.items()}
        )


class Affine(Stage):
    """x W + b."""

    weight: Tensor
    bias: Tensor

    def forward(self, x: Tensor | SparseMatrix, graph: Graph) -> Tensor:
        return x @ self.weight + self.bias


class Selection(Stage):
    """Some `columns` of the inputs."""

    columns: Tensor

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return x[:, self.columns]


class Clipping(Stage):
    """The inputs within ±`bound`, and 0 for those that mark a `gap`."""

    gap: Tensor
    bound: Tensor

    def forward(self, x: Tensor, graph: Graph | None = None) -> Tensor:
        return x.masked_fill(x == self.gap, 0).clamp_(-self.bound, self.bound)


class Surroundings(Stage):
    """The inputs, their means over one hop and over two, and the degree."""

    def forward(self, x: Tensor | SparseMatrix, graph: Graph) -> Tensor:
        x = as_dense(x, torch.float32)
        one_hop = graph.mean_operator() @ x
        return torch.column_stack([x, one_hop, graph.mean_operator() @ one_hop, graph.degrees.float()])


class Context(Stage):
    """The inputs, `filtered` if `is_filtered`, beside the pipeline's other inputs.

    Of those, each gives its first `most` columns, but the one at `labels_at` gives the `nearby_labels`.
    """

    is_filtered: Tensor
    both_ways: Tensor
    most: Tensor
    labels_at: Tensor
    prior: Tensor

    def forward(self, x: Tensor | SparseMatrix, graph: Graph, *others: Tensor) -> Tensor:
        x = as_dense(x, torch.float32)
        columns = [filtered(x, graph, bool(self.both_ways)) if self.is_filtered else x]
        for place, other in enumerate(others):
            if place == self.labels_at:
                labels, prior = (each.numpy(force=True) for each in (other, self.prior))
                columns.append(torch.from_numpy(nearby_labels(labels, prior, graph.to_scipy(), bool(self.both_ways))))
            else:
                columns.append(other[:, : int(self.most)])
        return torch.cat([each.to(x.device) for each in columns], 1)


class Pooling(Stage):
    """For each graph, its size and the sums and means of its nodes' first `width` inputs."""

    width: Tensor
    usual_size: Tensor

    def forward(self, x: Tensor | SparseMatrix, graphs: GraphBatch) -> Tensor:
        sums = (graphs.members() @ as_dense(x, torch.float32))[:, : int(self.width)]
        sizes = graphs.sizes[:, None].float()
        return torch.cat([sizes.log1p(), sizes / self.usual_size, sums / self.usual_size, sums / sizes.clamp(min=1)], 1)


class Trees(Stage):
    """`bias`, plus the `value` of the leaf that a row reaches from each of the `roots`, in that tree's `output`.

    A node sends a row to the second of its `children_of` if its `feature` is above its `threshold`. A leaf is its own
    child, and no tree is deeper than `depth`.
    """

    bias: Tensor
    roots: Tensor
    output: Tensor
    feature: Tensor
    threshold: Tensor
    children_of: Tensor
    value: Tensor
    depth: Tensor

    def forward(self, x: Tensor | SparseMatrix, graph: Graph | None = None) -> Tensor:
        rows = as_dense(x, torch.float32).detach()
        return torch.cat([self._descend(part) for part in rows.split(1 + _DESCENTS_AT_ONCE // max(len(self.roots), 1))])

    def _descend(self, x: Tensor) -> Tensor:
        return self._total(leaves(x, self.roots, self.feature, self.threshold, self.children_of, int(self.depth)))

    def _total(self, places: Tensor) -> Tensor:
        return self.bias.expand(len(places), -1).index_add(1, self.output, self.value[places])


class AveragedTrees(Trees):
    """The mean of the rows of `value` at the leaves, which are the first nodes. It has no `bias` and no `output`."""

    def _total(self, places: Tensor) -> Tensor:
        return nn.functional.embedding_bag(places, self.value, mode="mean")


class Kernels(Stage):
    """`bias` + Σₖ kₖ(x, X) `coefficients`[k], over the rows X of training. A row has measures, and then fingerprints.

    The first kernel is Matérn's of order 3/2, on the measures less `center` and over `scale`. Each fingerprint has
    Tanimoto's, a·b / (a·a + b·b − a·b), on the roots of its counts (Ralaivola et al. 2005). Those `roots` of X are
    stored as compressed rows, one fingerprint after another, and a·a is their `totals`.
    """

    center: Tensor
    scale: Tensor
    measures: Tensor
    starts: Tensor
    columns: Tensor
    roots: Tensor
    totals: Tensor
    coefficients: Tensor
    bias: Tensor

    @classmethod
    def around(cls, x: Tensor, measures: int, fingerprints: int) -> Self:
        """With these rows as X, and as yet no coefficients."""
        counts = x[:, measures:].unflatten(1, (fingerprints, -1)).transpose(0, 1)
        kinds, rows, places = counts.nonzero().T
        return cls(
            center=x[:, :measures].mean(0),
            scale=x[:, :measures].std(0, correction=0) + 1e-6,
            measures=x[:, :measures].clone(),
            starts=torch.searchsorted(kinds * len(x) + rows, torch.arange(fingerprints * len(x))),
            columns=kinds * counts.shape[2] + places,
            roots=counts[kinds, rows, places].sqrt(),
            totals=counts.sum(2),
            coefficients=torch.zeros(0),
            bias=torch.zeros(1),
        )

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        # The coefficients are large and cancel each other.
        coefficients = self.coefficients.flatten(0, 1).double()
        parts = [self._similarities(part).flatten(0, 1).T @ coefficients for part in x.split(_COMPARED_AT_ONCE)]
        return torch.cat(parts).float() + self.bias

    def among(self, x: Tensor) -> Tensor:
        """`(kernels, rows of X, rows of x)`."""
        kernels = x.new_empty(1 + len(self.totals), len(self.measures), len(x))
        for part, place in zip(x.split(_COMPARED_AT_ONCE), kernels.split(_COMPARED_AT_ONCE, 2), strict=True):
            place.copy_(self._similarities(part))
        return kernels

    def _similarities(self, x: Tensor) -> Tensor:
        measures, counts = x.tensor_split([len(self.center)], 1)
        distances = torch.cdist(self._placed(self.measures), self._placed(measures)) * (3**0.5 / _LENGTH_SCALE)
        products = nn.functional.embedding_bag(
            self.columns, counts.T.contiguous().sqrt(), self.starts, mode="sum", per_sample_weights=self.roots
        ).unflatten(0, self.totals.shape)
        totals = counts.unflatten(1, (len(self.totals), -1)).sum(2).T
        unions = self.totals[:, :, None] + totals[:, None] - products
        # Two fingerprints with nothing in them are alike.
        return torch.cat([((1 + distances) * (-distances).exp())[None], (products / unions).nan_to_num(1.0)])

    def _placed(self, measures: Tensor) -> Tensor:
        scaled = (measures.double() - self.center) / self.scale
        return scaled.clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS) / len(self.center) ** 0.5


class Propagation(Stage):
    """A weighted mean of the `prior` and of the labels, which are NaN where unknown (Zhou et al. 2004).

    Labels weigh Σₖ `strength`ᵏ Pᵏ over the graph without directions, and the prior weighs `prior_weight`.
    """

    prior: Tensor
    strength: Tensor
    prior_weight: Tensor

    def forward(self, labels: Tensor, graph: Graph) -> Tensor:
        return self.estimate(spread(labels, self.prior, self.operator(graph), [float(self.strength)])[0])

    @staticmethod
    def operator(graph: Graph) -> SparseMatrix:
        return graph.to_undirected().gcn_operator(self_loop=0.0)

    def estimate(self, totals: Tensor) -> Tensor:
        """From one result of `spread`."""
        return self.prior + totals[:, :-1] / (totals[:, -1:] + self.prior_weight).clamp(min=1e-30)


class ForwardPropagation(Propagation):
    """For edges that run forward in time: P is the mean over each node's senders."""

    @staticmethod
    def operator(graph: Graph) -> SparseMatrix:
        return graph.mean_operator()


class Log(Stage):
    """From classes' probabilities to a network's outputs."""

    def forward(self, probabilities: Tensor, graph: Graph) -> Tensor:
        return probabilities.clamp_min(_TINY).log()


class Logit(Stage):
    """From labels' probabilities to a network's outputs."""

    def forward(self, probabilities: Tensor, graph: Graph) -> Tensor:
        return probabilities.logit(_TINY)


def averageable(target: Target, predictions: Tensor) -> Tensor:
    """Labels as trees and propagation average them: probabilities, or quantities in the unit of a network's outputs."""
    return target.outputs(predictions) if isinstance(target, Quantity) else predictions


def link_of(target: Target) -> list[Stage]:
    """Any stage that leads from means of `averageable` labels to a network's outputs."""
    if isinstance(target, Classes):
        return [Log()]
    return [Logit()] if isinstance(target, LabelSets) else []


# The names are part of the saved run's format.
_STAGES = {
    stage.__name__.lower(): stage
    for stage in (
        Affine,
        Selection,
        Clipping,
        Surroundings,
        Context,
        Pooling,
        Trees,
        AveragedTrees,
        Kernels,
        Propagation,
        ForwardPropagation,
        Log,
        Logit,
    )
}


class Pipeline(nn.Module):
    """Stages in a row, called as `(x, graph)` like a network. Only a `Context` reads any further inputs."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)

    def forward(self, x: Any, graph: Graph) -> Tensor:
        x, *others = x if isinstance(x, list) else [x]
        for stage in self.stages:
            x = stage(x, graph, *others) if isinstance(stage, Context) else stage(x, graph)
        return x


def spread(labels: Tensor, prior: Tensor, operator: SparseMatrix, strengths: Sequence[float]) -> Tensor:
    """`(strengths, nodes, width + 1)`: Σₖ αᵏ Pᵏ⁺¹ of the labels less the prior and, last, of a one for each label."""
    signal = torch.column_stack([(labels - prior).nan_to_num(), ~labels.isnan().all(1)])
    totals = signal.new_zeros(len(strengths), *signal.shape)
    for hop in range(HOPS):
        signal = operator @ signal
        for place, strength in enumerate(strengths):
            totals[place].add_(signal, alpha=strength**hop)
    return totals
