"""The options of estimators, each declared once. An estimator inherits its groups, and the command lists them.

A field of `NetworkOptions` is passed to the model as the argument of that name. This module does not import torch.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, dataclass_transform

from lapwave.errors import InputError
from lapwave.wording import option


class Declaration(NamedTuple):
    """How the command shows an option, and the values that it may take. With no `type`, only Python has it."""

    help: str
    type: Any
    metavar: str | None
    values: Literal["count", "rate", "seconds", "seed"] | None


def declare(
    help: str,
    type: Any = None,
    metavar: str | None = None,
    values: Literal["count", "rate", "seconds", "seed"] | None = None,
    *,
    default: Any,
    kw_only: bool = True,
) -> Any:
    return field(default=default, kw_only=kw_only, metadata={"declared": Declaration(help, type, metavar, values)})


@dataclass_transform(field_specifiers=(declare,), kw_only_default=True, eq_default=False)
def with_options(cls: type) -> Any:
    """Give a class a constructor that only stores its options and those it inherits, as scikit-learn wants."""
    return dataclass(cls, eq=False, repr=False, kw_only=True)


@with_options
class NetworkOptions:
    """Changes to a model's architecture. `lapwave.models.Network` explains them."""

    layers: int | None = declare("The number of graph layers.", int, "N", "count", default=None)
    hidden: int | None = declare("Their width.", int, "N", "count", default=None)
    dropout: float | None = declare("The dropout rate after each.", float, "RATE", default=None)
    residual: bool | str | None = declare("Add a learned map of each layer's input to its output.", bool, default=None)
    norm: str | None = declare("layer, batch or pair.", str, "KIND", default=None)
    drop_edge: float | None = declare("The share of edges dropped at each step.", float, "RATE", default=None)
    jumping_knowledge: str | None = declare(
        "Join all layers' outputs by concat, max or sum.", str, "RULE", default=None
    )
    aggregator: str | None = declare(
        "For sage: mean, gcn, sum, max, mean_pool, max_pool or lstm.", str, "NAME", default=None
    )
    heads: int | None = declare("For gat and gatv2: the attention heads.", int, "N", "count", default=None)
    degree: int | None = declare("For the spectral models: the polynomial's degree.", int, "N", default=None)
    readouts: str | Sequence[str] | None = declare("For whole graphs: sum, mean, max or several.", default=None)


@with_options
class TrainingOptions:
    """Changes to how a model is trained."""

    learning_rate: float | None = declare("Adam's step size.", float, "RATE", "rate", default=None)
    weight_decay: float | None = declare("The strength of the pull on the weights towards zero.", default=None)
    epochs: int | None = declare("The most epochs to train a network.", int, "N", "count", default=None)


@with_options
class BatchOptions:
    batch_size: int | None = declare("Train by batches of this size.", int, "N", "count", default=None)


@with_options
class SamplingOptions(BatchOptions):
    """Training on sampled neighbourhoods, which by default happens only if memory requires it."""

    fanout: int | None = declare(
        "In a batch, the most neighbours drawn for a node and layer.", int, "N", "count", default=None
    )
    checkpoint: str | os.PathLike[str] | None = declare("A folder for checkpoints.", default=None)
    resume: bool = declare("Go on from the checkpoint in RUN.", bool, default=False)


@with_options
class SearchOptions:
    """What is fitted, for how long, and what it is compared with."""

    model: Any = declare(
        "auto (the default) searches. Or name one network: gcn, sage, gat, ...",
        str,
        "NAME",
        default="auto",
        kw_only=False,
    )
    metric: str | None = declare("The leading score. By default one that suits the target.", str, "NAME", default=None)
    time_limit: float | None = declare(
        "Shorten or extend the search to this long.", float, "SECONDS", "seconds", default=None
    )
    baselines: bool = declare("Score simpler methods too.", bool, default=True)


@with_options
class InputOptions:
    as_given: bool = declare("Take codes such as -999 for numbers, and not for gaps.", default=False)


@with_options
class RunOptions:
    seed: int = declare("Seeds the split and the training.", int, "N", "seed", default=0)
    device: Any = declare("cpu, cuda or cuda:N. By default a GPU, if one works.", str, "NAME", default=None)
    progress: bool = declare("Show a progress bar on a terminal.", default=False)


@with_options
class ForecastOptions:
    horizon: int = declare("How many steps to forecast.", int, "N", "count", default=1, kw_only=False)
    level: float = declare("The share of readings that intervals hold. By default 0.9.", float, "SHARE", default=0.9)
    model: str = declare(
        "auto (the default) blends mix, linear, trees, reservoir and stgcn. Or name one.", str, "NAME", default="auto"
    )
    time_limit: float | None = declare(
        "Start no further backtest after this long.", float, "SECONDS", "seconds", default=None
    )
    baselines: bool = declare("Score simpler methods too.", bool, default=True)


@with_options
class EmbeddingOptions:
    method: str = declare(
        "sage: GraphSAGE on edges and features. spectral: the Fourier modes of the edges.",
        Literal["sage", "spectral"],
        "NAME",
        default="sage",
        kw_only=False,
    )
    dimensions: int | None = declare(
        "The vectors' length. By default 128, or less if nodes are few.", int, "N", default=None
    )
    epochs: int | None = declare("For sage: the epochs to train.", int, "N", "count", default=None)


def declarations(group: Any) -> dict[str, Declaration]:
    """The options of a group, or of an estimator, by name."""
    return {each.name: each.metadata["declared"] for each in fields(group)}


def given(options: Any, group: type) -> dict[str, Any]:
    """Those of a group's options that are not None."""
    return {name: value for name in declarations(group) if (value := getattr(options, name)) is not None}


def check_values(options: Any) -> None:
    """Refuse a value that its declaration rules out."""
    for name, declared in declarations(options).items():
        value = getattr(options, name)
        if declared.values and (value is not None or name == "seed") and (rule := _broken(declared.values, value)):
            raise InputError(f"{option(name)} must be {rule}, but is {value!r}.")


def _broken(values: str, value: Any) -> str | None:
    number = float(value) if isinstance(value, Real) else math.nan
    if values == "seed":
        return None if isinstance(value, Integral) and 0 <= number < 2**32 else "a whole number from 0 to 2³² − 1"
    if values == "seconds":
        return None if number >= 0 else "0 seconds or more"
    if not 0 < number < math.inf:
        return "above 0 and finite"
    return "a whole number" if values == "count" and not isinstance(value, Integral) else None
