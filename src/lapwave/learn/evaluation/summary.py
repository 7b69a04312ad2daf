"""The result of fitting: plain JSON, with the same keys for every estimator. It is part of the saved run's format."""

from types import NoneType
from typing import Any, Literal, TypedDict, cast, get_args

from lapwave.data.metrics import Score


class Scores(TypedDict):
    """One method's leading score in each held-out part, and all its `scores` by part and metric."""

    validation: Score
    test: Score
    scores: dict[str, dict[str, Score]]


class Comparison(TypedDict):
    """A `method`'s test score less that of another, with a 95% interval from scoring both on the same resamples."""

    method: str
    against: str
    difference: float
    interval: list[float] | None


class Entry(TypedDict):
    """A candidate that was fitted. `network` is its place in the model's ensemble, or None."""

    model: str
    validation: Score
    epochs: int
    weight: float
    network: int | None


class RareClass(TypedDict):
    """How well it is found among the judged cases. `precision_at` is by k, as text."""

    name: Any
    cases: int
    among: int
    average_precision: Score
    precision_at: dict[str, float]


class TargetScores(TypedDict):
    """One of several labels or quantities, scored on the judged `cases` for which it is known."""

    name: Any
    cases: int
    scores: dict[str, Score]


class NewComponents(TypedDict):
    """The leading score in so many whole `components` that were left out of a second fit."""

    components: int
    score: Score
    interval: list[float] | None


class Sampled(TypedDict):
    batch_size: int
    fanout: int
    processes: int
    note: str


class Summary(Scores):
    """What does not apply to a task is None or empty."""

    task: str
    model: str
    metric: str
    interval: list[float] | None  # 95%, for the leading test score
    targets: list[TargetScores]
    baselines: dict[str, Scores]
    comparisons: list[Comparison]
    verdict: str
    remarks: list[str]
    warnings: list[str]
    leaderboard: list[Entry]
    epochs: int
    interrupted: bool
    temperature: float
    device: str
    inputs_from_graph: bool
    # The cases in each part of the split stand under the one of these that the task predicts.
    nodes: dict[str, int] | None
    graphs: dict[str, int] | None
    edges: dict[str, int] | None
    rows: dict[str, int] | None
    times: dict[str, int] | None
    split_by: str  # "random", "given", "time", "group" or "component"
    scored_on: list[str]  # the parts that the model learnt from before it was scored on the test
    fitted_on: list[str]  # and those that it has learnt from in the end
    folds: int | None  # of cross-validation
    new_components: NewComponents | None
    classes: list[Any]
    untrained_classes: list[Any]
    cutoff: float | None
    rare_class: RareClass | None
    batch_size: int | None
    sampling: Sampled | None
    bipartite: bool | None
    hits_intervals: dict[str, list[float] | None]
    test_attached: Score
    dimensions: int | None


def blank_summary(task: str) -> Summary:
    """Each key is None where it may be, and otherwise the empty value of its type."""
    empty = {key: None if NoneType in get_args(kind) else kind() for key, kind in Summary.__annotations__.items()}
    return cast(Summary, empty | {"task": task, "temperature": 1.0, "device": "cpu"})


def part_sizes(summary: Summary) -> dict[str, int]:
    """The number of cases in each part of the split, whatever they are."""
    return summary["nodes"] or summary["graphs"] or summary["edges"] or summary["rows"] or summary["times"] or {}


def judged_part(summary: Summary) -> Literal["validation", "test"]:
    """The part whose score leads."""
    return "validation" if summary["test"] is None else "test"
