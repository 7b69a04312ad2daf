"""Sections that any task can make from plain arrays. Pass held-out cases only, such as the test nodes.

Each stays small and quick however many cases, classes or labels there are.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any
from unicodedata import east_asian_width

import numpy as np
import scipy.sparse as sp
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from lapwave.data.metrics import share_interval
from lapwave.deferred import PCA
from lapwave.learn.training import History
from lapwave.report.drawing import ACCENT, COLOURS, GREY, new_axes
from lapwave.report.section import Chart, Section, Shaded, Table

# Not 0: synthetic labels are often drawn with that seed, and a shuffle with the same one would sort them.
SEED = 271_828

_CURVES = 5
_POINTS = 3000
_ROWS = 40
_TABULATED_CLASSES = 12
_DRAWN_CLASSES = 200
_LETTERS_ACROSS = 48  # of small print, on a phone
_BINS = 10
_PER_BIN = 25


def training_curves(histories: Mapping[str, History], validated_by: str = "loss") -> Section:
    """The losses by epoch of the first five models in `histories`, which maps a name to what `train` returned.

    `validated_by` names the validation loss, for its axis.
    """
    shown = dict(islice(histories.items(), _CURVES))
    left, training = new_axes("epoch", "loss")
    right, validation = new_axes("epoch", validated_by)
    for history, colour in zip(shown.values(), COLOURS, strict=False):
        held_out = [epoch.loss for epoch in history.validations]
        for ax, losses in ((training, history.losses), (validation, held_out)):
            # Between two validations the last one is repeated, which would be drawn as stairs.
            epochs = [i for i, loss in enumerate(losses) if i in (0, history.best_epoch) or loss != losses[i - 1]]
            style: dict[str, Any] = {"linewidth": 1.2, "markevery": [i == history.best_epoch for i in epochs]}
            ax.plot([i + 1 for i in epochs], [losses[i] for i in epochs], "o-", color=colour, **style)
    for ax in (training, validation):
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        # The first few epochs' losses would flatten all that follows.
        curves = [np.asarray(line.get_xydata()) for line in ax.lines]
        later = [loss for curve in curves for epoch, loss in curve if epoch > curve[-1, 0] // 12]
        ax.set_ylim(0, 1.3 * max(filter(np.isfinite, later), default=0) or None)
    text = (
        "Lower is better, and the dot marks the epoch that was kept. A validation curve that rises while the training "
        "curve falls means that the model has begun to learn its examples by heart. The two may differ in scale."
    )
    legend = list(zip(COLOURS, shown, strict=False))
    return Section("Training", text, [Chart(left, "In training", legend), Chart(right, "In validation")])


def confusion_matrix(predicted: np.ndarray, truth: np.ndarray, classes: Sequence[Any]) -> Section:
    """`predicted` and `truth` hold positions in `classes`. A negative truth, a class unknown to the model, is skipped.

    Up to 12 classes get a table of counts; more get a picture, and a list of the commonest mistakes.
    """
    names = list(map(str, classes))
    known = truth >= 0
    counts = sp.csr_array((np.ones(known.sum(), int), (truth[known], predicted[known])), shape=(len(names),) * 2)
    by_class = _precision_and_recall("Class", names, counts.diagonal(), counts.sum(axis=0), counts.sum(axis=1))
    text = "A row holds the cases of one true class, spread over the predicted classes: off the diagonal are mistakes."
    if len(names) <= _TABULATED_CLASSES:
        return Section("Confusion matrix", text, tables=[_count_table(counts.toarray(), names), by_class])
    return Section("Confusion matrix", text, [_count_picture(counts)], [_mistakes(counts, names), by_class])


def label_scores(predicted: np.ndarray, truth: np.ndarray, labels: Sequence[Any]) -> Section:
    """For several labels a case: `predicted` and `truth` are (cases, labels) truth values."""
    predicted = predicted > 0
    truth = truth > 0
    counts = (predicted & truth).sum(axis=0), predicted.sum(axis=0), truth.sum(axis=0)
    text = "A label with few cases is both hard to learn and hard to score."
    return Section("Each label", text, tables=[_precision_and_recall("Label", list(map(str, labels)), *counts)])


def calibration(probabilities: np.ndarray, truth: np.ndarray, single: tuple[int, Any] | None = None) -> Section:
    """A reliability diagram, in up to ten bins of equal size.

    `probabilities` is (cases, classes) and `truth` holds class positions: the likeliest class is judged. Or the
    two have one shape, and `truth` is 0 or 1: each probability is judged, and NaN is unknown.

    `single` is the place and name of a class or label that gets a diagram of its own, since a rare one hardly shows
    among the others. For two classes, that says all.
    """
    is_classes = probabilities.shape != truth.shape
    diagrams = []
    if single:
        place, name = single
        happened = truth == place if is_classes else truth[:, place]
        diagrams.append(_reliability(probabilities[:, place], happened, f"The probability of {str(name)!r}"))
    if not is_classes:
        diagrams.append(_reliability(probabilities.ravel(), truth.ravel(), "All probabilities"))
    elif not single or probabilities.shape[1] > 2:
        is_right = probabilities.argmax(axis=1) == truth
        diagrams.append(_reliability(probabilities.max(axis=1), is_right, "The probability of the likeliest class"))
    text = (
        "On the dashed line, what is given a probability of 80% comes true 80% of the time; below it, less often than "
        f"stated. {'In the first chart, the' if len(diagrams) > 1 else 'The'} mean gap is {100 * diagrams[0][1]:.1f} "
        "points. The bars are 95% intervals."
    )
    return Section("Calibration", text, [chart for chart, _ in diagrams])


def _reliability(stated: np.ndarray, truth: np.ndarray, caption: str) -> tuple[Chart, float]:
    """The diagram, and the mean gap between what was stated and what happened."""
    known = ~np.isnan(truth)
    stated = stated[known]
    happened = truth[known] > 0
    bins = np.clip(len(stated) // _PER_BIN, 1, _BINS)
    # Cutting by value keeps equal probabilities together, so the order of the cases does not matter.
    edges = np.quantile(stated, np.arange(1, bins) / bins)
    members = np.unique(np.searchsorted(edges, stated), return_inverse=True)[1]
    sizes = np.bincount(members)
    means = np.bincount(members, stated) / sizes
    shares = np.bincount(members, happened) / sizes
    ranges = list(map(share_interval, shares, sizes))

    figure, ax = new_axes("stated probability", "share that came true", height=3.4)
    ax.vlines(means, *zip(*ranges, strict=True), color=ACCENT, linewidth=1)
    ax.plot(means, shares, "o-", color=ACCENT, markersize=5, linewidth=1.2)
    low = max(min(means.min(), np.min(ranges)) - 0.03, -0.01)
    # Rare labels get small probabilities, which would crowd into a corner.
    high = min(max(means.max(), np.max(ranges)) + 0.05, 1)
    ax.plot([low, high], [low, high], "--", color=GREY, linewidth=1, zorder=1)
    return Chart(figure, caption), float(np.average(abs(means - shares), weights=sizes))


def predicted_against_true(predicted: np.ndarray, truth: np.ndarray) -> Section:
    """For a quantity: a dot for each of up to 3,000 cases, and the spread of all the errors."""
    predicted = predicted.ravel()
    truth = truth.ravel()
    errors = predicted - truth
    shown = sample(len(truth))
    dots, ax = new_axes("true value", "predicted value", height=3.4, left=0.9)
    ax.scatter(truth[shown], predicted[shown], _dot_size(len(shown)), ACCENT, alpha=0.5, linewidths=0, rasterized=True)
    ends = [truth[shown].min(), truth[shown].max()]
    ax.plot(ends, ends, "--", color=GREY, linewidth=1)
    spread, ax = new_axes("predicted − true", "cases", height=3.4)
    ax.stairs(*np.histogram(errors.astype(float), int(np.clip(len(errors) ** 0.5, 5, 40))), fill=True, color=ACCENT)
    near, far = np.quantile(abs(errors), [0.5, 0.9])
    text = (
        f"Perfect predictions would lie on the dashed line. Half are within {_rounded(near)} of the truth, and nine "
        f"in ten within {_rounded(far)}."
    )
    return Section("Predicted against true", text, [Chart(dots), Chart(spread)])


def embedding_map(vectors: np.ndarray, truth: np.ndarray, classes: Sequence[Any] | None = None) -> Section:
    """Up to 3,000 of the (cases, width) `vectors` on their two principal components, coloured by `truth`.

    `truth` holds positions in `classes`, of which the nine commonest get a colour, or else it is a quantity.
    """
    shown = sample(len(truth))
    across, up = _principal_plane(vectors[shown]).T
    truth = truth[shown]
    figure, ax = new_axes("", "", height=3.8, left=0.1)
    ax.set_axis_off()
    ax.set_position((0, 0, 1, 1))
    style: dict[str, Any] = {"s": _dot_size(len(shown)), "linewidths": 0, "alpha": 0.8, "rasterized": True}
    legend = []
    if classes is None:
        low, high = np.quantile(truth, [0.02, 0.98])
        dots = ax.scatter(across, up, c=truth, vmin=low, vmax=high, cmap="viridis", **style)
        figure.colorbar(dots, ax=ax, shrink=0.7, fraction=0.2, label="true value").outline.set_visible(False)
    else:
        present, sizes = np.unique(truth[truth >= 0], return_counts=True)
        colours = dict(zip(present[np.argsort(-sizes, kind="stable")].tolist(), COLOURS, strict=False))
        ax.scatter(across, up, c=[colours.get(each, GREY) for each in truth.tolist()], **style)
        legend = [(colour, str(classes[position])) for position, colour in colours.items()]
        if not np.isin(truth, list(colours)).all():
            legend.append((GREY, "others"))
    text = (
        "Each dot is a held-out case as the model sees it, flattened to two dimensions and coloured by the truth. "
        "Colours that lie apart are told apart; those that overlap may still differ in the dimensions not shown."
    )
    return Section("Embedding map", text, [Chart(figure, legend=legend)])


def sample(size: int) -> np.ndarray:
    """As many of `range(size)` as a plot shows, in a fixed random order, so that no group is drawn over the rest."""
    return np.random.default_rng(SEED).choice(size, min(size, _POINTS), replace=False)


def _dot_size(points: int) -> float:
    return float(np.clip(8000 / points, 5, 30))


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _principal_plane(vectors: np.ndarray) -> np.ndarray:
    places = np.zeros((len(vectors), 2))
    if np.ptp(vectors, axis=0).any():
        found = PCA(min(2, *vectors.shape), random_state=0).fit_transform(vectors.astype(float))
        places[:, : found.shape[1]] = found
    return places


def _precision_and_recall(noun: str, names: list[str], hits: np.ndarray, named: np.ndarray, cases: np.ndarray) -> Table:
    def share(part: int, whole: int) -> Shaded | None:
        return Shaded(f"{part / whole:.0%}", 0.5 * part / whole) if whole else None

    order = np.argsort(-cases, kind="stable")[:_ROWS]
    rows: list[Any] = [[names[i], int(cases[i]), share(hits[i], cases[i]), share(hits[i], named[i])] for i in order]
    caption = "Recall: the share of cases found. Precision: the share of such predictions that are right."
    if len(names) > _ROWS:
        caption += f" These are the commonest {_ROWS} of {len(names):,}."
    return Table([noun, "Cases", "Recall", "Precision"], rows, caption)


def _count_table(counts: np.ndarray, names: list[str]) -> Table:
    letters = _LETTERS_ACROSS // len(names)
    header = names
    if max(map(_width, names)) > letters:
        header = [f"({i + 1})" for i in range(len(names))]
        names = [f"{number} {name}" for number, name in zip(header, names, strict=True)]

    def written(count: int) -> str:
        return next((text for text in (f"{count:,}", str(count)) if len(text) <= letters), f"{count / 1000:.0f}k")

    rows: list[Any] = [
        [name, *(Shaded(written(count), count / max(row.sum(), 1)) for count in row)]
        for name, row in zip(names, counts, strict=True)
    ]
    return Table(["True ↓ Predicted →", *header], rows, layout="matrix")


def _width(text: str) -> int:
    """In Latin letters. A Chinese character takes the room of two."""
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def _count_picture(counts: sp.csr_array) -> Chart:
    cases = counts.sum(axis=1)
    order = np.argsort(-cases, kind="stable")[:_DRAWN_CLASSES]
    shares = counts[order][:, order].toarray() / np.maximum(cases[order], 1)[:, None]
    figure, ax = new_axes("predicted class", "true class", height=3.7)
    blues = LinearSegmentedColormap.from_list("", ["white", ACCENT])
    ends = (0.5, len(order) + 0.5)
    image = ax.imshow(shares, blues, vmin=0, vmax=1, interpolation="nearest", extent=(*ends, *ends[::-1]))
    ax.grid(False)
    ax.locator_params(integer=True)
    figure.colorbar(image, ax=ax, shrink=0.8, format="{x:.0%}").outline.set_visible(False)
    return Chart(figure, f"Each row's shares, for the {len(order)} commonest classes in falling order of size")


def _mistakes(counts: sp.csr_array, names: list[str]) -> Table:
    cells = counts.tocoo()
    wrong = np.flatnonzero(cells.row != cells.col)
    worst = wrong[np.argsort(-cells.data[wrong], kind="stable")[:10]]
    rows: list[Any] = [[names[cells.row[i]], names[cells.col[i]], int(cells.data[i])] for i in worst]
    return Table(["True", "Predicted", "Cases"], rows, "The commonest mistakes")
