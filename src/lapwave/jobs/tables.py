"""Predicting something of each row of a table, from the rows that its keys lead to."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Self

import polars as pl

from lapwave import report
from lapwave.data.subjects import with_subjects
from lapwave.io.database.schema import SCHEMA_FILE, Schema
from lapwave.io.source import Source
from lapwave.jobs.labelled import LabelledJob
from lapwave.learn.tables.estimators import TableClassifier, TableEstimator, TableRegressor
from lapwave.report.section import Section
from lapwave.wording import count


class TableJob(LabelledJob):
    unit = "row"
    options = (*LabelledJob.options, "time", "group")
    classifier = TableClassifier
    regressor = TableRegressor

    @classmethod
    def later(cls, source: Source, estimator: TableEstimator) -> Self:
        """Tables that have the run's target give their labels too."""
        target = estimator.source_["target"] if estimator.source_ else source.rules.target
        data = cls.read(source.with_any_labels(target, estimator.target_.kind).for_paths(estimator.batch_size))
        return cls(with_subjects(data), estimator, is_later=True)

    def _table_maker(self) -> Callable[[slice], pl.DataFrame]:
        """Each row has all the columns that name it."""
        assert self.data.cases.subjects
        further = self.data.cases.subjects.names[:, 1:]
        make_plain = super()._table_maker()

        def make(chosen: slice) -> pl.DataFrame:
            table = make_plain(chosen)
            names = [
                cells.alias(f"{cells.name} (given)") if cells.name in table else cells for cells in further[chosen]
            ]
            return pl.DataFrame([table[:, 0], *names, *table[:, 1:]])

        return make

    def files(self) -> Mapping[str, bytes]:
        schema = self.data.rules and self.data.rules.schema
        return {SCHEMA_FILE: Schema.from_state(schema).text().encode()} if schema else {}

    def sections(self) -> list[Section]:
        return report.tables.sections(self.estimator, self.data)

    def describe(self) -> Iterator[str]:
        preprocessing = self.estimator.preprocessing_
        inputs = count(sum(preprocessing.widths), "input")
        yield f"Made {inputs} along {count(len(preprocessing.paths), 'path')} of keys."
        yield from super().describe()
        if self.files():
            yield f"To change the keys or dates, edit the run's {SCHEMA_FILE} and pass it as --schema."

    def cautions(self) -> Iterable[str]:
        return ()
