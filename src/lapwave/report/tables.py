"""The report's sections on an estimator of several tables."""

from collections.abc import Iterator

import numpy as np

from lapwave.data.dataset import Dataset
from lapwave.data.targets import Quantity
from lapwave.data.times import describe_time
from lapwave.io.database.schema import SCHEMA_FILE, Schema, describe_roles
from lapwave.learn.tables.estimators import TableEstimator
from lapwave.learn.tables.explanation import input_groups, predict_altered
from lapwave.report import columns, held_out
from lapwave.report.section import Section, Shaded, Table

_SHOWN = 12
_PERIODS = 5
_FEWEST_IN_A_PERIOD = 50


def sections(estimator: TableEstimator, data: Dataset) -> list[Section]:
    """The sections on an estimator that has just been fitted to these data."""
    return [*_reliance(estimator), *_by_period(estimator, data), *held_out.sections(estimator), *_tables(data)]


def _reliance(estimator: TableEstimator) -> Iterator[Section]:
    inputs = estimator.sample_
    cases = np.arange(len(inputs.features))
    order = np.random.default_rng(0).permutation(cases)
    before = predict_altered(inputs, estimator.ensemble_, cases, inputs.features)

    is_one_quantity = isinstance(estimator.target_, Quantity) and estimator.target_.width == 1
    units = 1 if is_one_quantity else estimator.target_.units

    def change(places: np.ndarray) -> float:
        features = inputs.features.copy()
        features[:, places] = features[order][:, places]
        return float((abs(predict_altered(inputs, estimator.ensemble_, cases, features) - before) / units).mean())

    groups = list(input_groups(estimator.preprocessing_))
    by_path = {path: change(places) for path, column, places in groups if not column}
    paths = sorted(by_path, key=by_path.__getitem__, reverse=True)[:_SHOWN]
    by_column = {(path, column): change(places) for path, column, places in groups if column and path in paths[:3]}
    leading = sorted(by_column, key=by_column.__getitem__, reverse=True)[:_SHOWN]
    if not (most := max(by_path.values())):
        return

    def cell(size: float) -> Shaded:
        return Shaded(f"{size:.3g}" if is_one_quantity else f"{size:.1%}", min(size / most, 1))

    text = (
        f"The model reads {len(by_path):,} paths of keys, each from the row to be predicted to other rows. Here is how "
        "far a held-out prediction moves, on average, when what a path or a column says is swapped with another row's. "
        "Of two that say the same, each may count for little."
    )
    tables = [
        Table(["Path", "Change"], [(path, cell(by_path[path])) for path in paths]),
        Table(["Column", "Along", "Change"], [(each[1], each[0], cell(by_column[each])) for each in leading]),
    ]
    yield Section("What the model relies on", text, tables=tables)


def _by_period(estimator: TableEstimator, data: Dataset) -> Iterator[Section]:
    cases = estimator.split_.test
    if data.cases.times is None:
        return
    times = data.cases.times[cases]
    periods = min(_PERIODS, len(cases) // _FEWEST_IN_A_PERIOD)
    if table := held_out.scores_by_range(estimator, cases, times, periods, ["Test rows from", "Rows"], describe_time):
        text = "Whether the score holds as time passes after training. Each rests on fewer rows, so it is noisier."
        yield Section("By period", text, tables=[table])


def _tables(data: Dataset) -> Iterator[Section]:
    if not data.rules or not data.rules.schema:
        return
    schema = Schema.from_state(data.rules.schema)
    facts = [
        (name, "; ".join([f"{len(data.nodes[name].ids):,} rows", *describe_roles(part)]))
        for name, part in schema.tables.items()
    ]
    text = f"To change these keys and dates, edit {SCHEMA_FILE}, beside this page, and pass it as --schema."
    yield Section("Tables", text, facts=facts)
    yield from columns.sections(
        (f"{name}.{column}", columns.describe_use(use))
        for name, rules in data.rules.table_rules.items()
        for column, use in rules["column_uses"].items()
    )
