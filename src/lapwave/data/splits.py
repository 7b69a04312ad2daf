"""Divide the labelled nodes into training, validation and test nodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch

from lapwave.data.times import in_order
from lapwave.errors import InputError
from lapwave.tables.cells.parts import PARTS
from lapwave.tables.ids import group_numbers
from lapwave.wording import count, option

_TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.25  # of the rest


class Split(NamedTuple):
    """Sorted node numbers."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def sizes(self) -> dict[str, int]:
        return {part: len(cases) for part, cases in self._asdict().items()}

    def names(self, count: int) -> np.ndarray:
        """The part of each of so many cases, or None."""
        names = np.full(count, None, object)
        for part, cases in self._asdict().items():
            names[cases] = part
        return names


def split_cases(
    labels: np.ndarray,
    labelled: np.ndarray,
    given: Any,
    seed: int,
    unit: str = "node",
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> Split:
    """Use the `given` split, or cut the nodes in the mask `labelled` 60/20/20.

    `given` is None, a name ("train", "validation", "test" or None) for each node, or three masks or arrays
    of node numbers. Test nodes are drawn without a look at the labels, so their labels can change nothing.
    Validation nodes, if none are given, are a quarter of each class of training nodes: none,
    if no class has two. Errors call a node `unit`.

    Nodes with the same number in `groups`, such as copies of one, are drawn together. With `times` and no groups,
    nothing is drawn: the latest nodes are the test's, and those before them validate. Any with no time train.
    """
    # Synthetic labels are often drawn from `default_rng(seed)` too, and would then line up with the split.
    rng = np.random.default_rng([seed, *b"split"])
    times = None if times is None or groups is not None else in_order(times)
    is_grouped = groups is not None
    groups = np.arange(len(labels)) if groups is None else groups

    def draw(nodes: np.ndarray, choose: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that stay, and those of the groups whose first node is chosen."""
        firsts = nodes[np.sort(np.unique(groups[nodes], return_index=True)[1])]
        is_drawn = np.isin(groups[nodes], groups[choose(firsts)])
        return nodes[~is_drawn], nodes[is_drawn]

    nodes = np.flatnonzero(labelled)
    validation = nodes[:0]
    if given is None and (times is not None or is_grouped):
        _check_divisible(groups[nodes] if times is None else times[nodes], "group" if is_grouped else "time", unit)
    if given is not None:
        train, validation, test = (np.flatnonzero(mask & labelled) for mask in as_masks(given, len(labels), unit))
    elif times is not None:
        train, test = _cut_by_time(nodes, times, _TEST_SHARE, kept=2)
    else:
        train, test = draw(nodes, lambda firsts: rng.permutation(firsts)[int(len(firsts) * (1 - _TEST_SHARE)) :])
    if not len(train):
        raise InputError(f"No training {unit} has a label. Label some {unit}s, or put labelled ones in `train`.")
    if not len(validation) and times is not None:
        train, validation = _cut_by_time(train, times, _VALIDATION_SHARE, kept=1)
    if not len(validation):
        train, validation = draw(train, lambda firsts: _stratified_sample(firsts, labels[firsts], rng))
    if not len(validation) and len(np.unique(groups[train])) < len(train):  # No two groups start with one class.
        train, validation = draw(train, lambda firsts: _stratified_sample(firsts, np.zeros(len(firsts)), rng))
    return Split(train, validation, test)


def has_validation(given: Any, labelled: np.ndarray) -> bool:
    """Whether a split that `split_cases` has accepted names its own validation nodes."""
    return given is not None and bool((as_masks(given, len(labelled), "")[1] & labelled).any())


def further_folds(split: Split, labels: np.ndarray, groups: np.ndarray, seed: int) -> list[Split]:
    """Three splits, in each of which a third of the training nodes takes the place of the validation nodes.

    Each class is dealt out evenly, and a group stays whole. There are none if the groups are too few.

    >>> folds = further_folds(Split(np.arange(6), np.array([6, 7]), np.array([8])), np.arange(9) % 2, np.arange(9), 0)
    >>> [(len(fold.train), sorted((fold.validation % 2).tolist())) for fold in folds]
    [(6, [0, 1]), (6, [0, 1]), (6, [0, 1])]
    """
    count = round(1 / _VALIDATION_SHARE) - 1
    _, firsts, group = np.unique(groups[split.train], return_index=True, return_inverse=True)
    if len(firsts) < count:
        return []
    shuffled = np.random.default_rng([seed, *b"folds"]).permutation(len(firsts))
    classes = np.unique(labels[split.train[firsts]], return_inverse=True)[1]
    fold = (np.lexsort([shuffled, classes]).argsort() % count)[group]
    rests = [np.union1d(split.train[fold != each], split.validation) for each in range(count)]
    return [Split(rest, split.train[fold == each], split.test) for each, rest in enumerate(rests)]


def checked_groups(given: Any, num_nodes: int) -> np.ndarray | None:
    """A number for each of the names that a user passed to an estimator. None and NaN are groups of one."""
    if given is None:
        return None
    names = np.asarray(_as_array(given), dtype=object)
    if names.shape != (num_nodes,):
        raise InputError(f"`groups` has shape {names.shape}, but needs a name for each of the {num_nodes:,} nodes.")
    texts = pl.Series([None if name is None else str(name) for name in names], dtype=pl.String)
    return group_numbers(texts.replace(["nan", "<NA>"], None))


def _check_divisible(values: np.ndarray, name: str, unit: str) -> None:
    if len(values) >= 3 and (distinct := len(np.unique(values))) < 3:
        raise InputError(
            f"The labelled {unit}s have {count(distinct, name)}, and training, validation and the test each need "
            f"their own. Name a finer column with {option(name)}, or give the parts with {option('split')}."
        )


def _cut_by_time(nodes: np.ndarray, times: np.ndarray, share: float, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """The earlier nodes, of at least `kept` times, and about the latest `share`. Nodes of one time stay together."""
    starts, earlier = (each[kept:] for each in np.unique(np.sort(times[nodes]), return_index=True))
    start = starts[abs(earlier - int(len(nodes) * (1 - share))).argmin()] if len(starts) else np.inf
    is_late = times[nodes] >= start
    return nodes[~is_late], nodes[is_late]


def _stratified_sample(nodes: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(nodes))
    classes = np.unique(labels, return_inverse=True)[1][order]
    by_class = np.split(nodes[order][np.argsort(classes, kind="stable")], np.cumsum(np.bincount(classes))[:-1])
    # Rounding half up gives a class of two one validation node, and a class of one none.
    return np.sort(np.concatenate([members[: int(len(members) * _VALIDATION_SHARE + 0.5)] for members in by_class]))


def _as_array(values: Any) -> Any:
    """NumPy cannot read a tensor that is on a GPU."""
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else values


def as_masks(given: Any, num_nodes: int, unit: str) -> list[np.ndarray]:
    if isinstance(given, list) and any(isinstance(part, torch.Tensor) for part in given):
        given = tuple(given)
    if not isinstance(given, tuple):
        names = np.asarray(_as_array(given), dtype=object)
        # Frames mark a gap with NaN or a value of their own.
        names = np.array([_part(name) if isinstance(name, str) else "" for name in names.flat]).reshape(names.shape)
        if names.shape != (num_nodes,) or not set(names) <= {*Split._fields, ""} or not any(names):
            raise InputError(
                f"A split is 'train', 'validation', 'test' or None for each {unit}, or a tuple of three masks."
            )
        return [names == part for part in Split._fields]
    if len(given) != 3:
        raise InputError(f"A split has three parts (train, validation, test), not {len(given)}.")
    masks = [_as_mask(np.asarray(_as_array(part)), num_nodes, unit) for part in given]
    if (shared := np.sum(masks, axis=0) > 1).any():
        raise InputError(
            f"{unit.title()} {shared.argmax()} is in two parts of the split. Put each {unit} in at most one."
        )
    return masks


def _part(name: str) -> str:
    return PARTS.get(name.lower(), name)


def _as_mask(part: np.ndarray, num_nodes: int, unit: str) -> np.ndarray:
    # Public splits often store their masks as integers.
    if part.shape == (num_nodes,) and np.isin(part, (0, 1)).all():
        return part.astype(bool)
    if part.size and (part.dtype.kind not in "iu" or part.min() < 0 or part.max() >= num_nodes):
        raise InputError(f"Each part of a split is a mask of {num_nodes:,} {unit}s, or {unit} numbers below that.")
    return np.isin(np.arange(num_nodes), part)
