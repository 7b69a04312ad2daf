"""The times of a table of readings as a forecaster takes them, and the table of forecasts."""

import numpy as np
import polars as pl

from lapwave.io.sensors.sensor_tables import SensorTables
from lapwave.tables.cells.times import find_epoch

_ZONE = r"\d:\d\d.*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
_DIGITS = 6


def times_of(tables: SensorTables) -> np.ndarray | None:
    """Dates or numbers; or None where the rows are simply one step apart."""
    if tables.dating is None:
        return None
    if tables.are_dates:
        return (1000 * tables.times).round().astype("datetime64[us]")
    epoch = find_epoch(tables.dating, tables.times)
    return epoch.dates(tables.times) if epoch else tables.times


def forecast_table(
    tables: SensorTables, forecasts: np.ndarray, times: np.ndarray | None, as_text: bool
) -> pl.DataFrame:
    """A row for each sensor, in the order of the user's table, and each lead. `forecasts` are `(3, sensors, leads)`."""
    sensors = list(tables.columns.values())
    leads = forecasts.shape[2]
    columns = [pl.Series("sensor", list(tables.columns)).gather(np.arange(len(sensors)).repeat(leads))]
    if times is not None:
        columns.append(_time_column(tables, times, as_text).gather(np.tile(np.arange(leads), len(sensors))))
    columns.append(pl.Series("lead", np.tile(np.arange(1, leads + 1), len(sensors))))
    numbers = _rounded(forecasts[:, sensors]).reshape(3, -1)
    return pl.DataFrame([*columns, *map(pl.Series, ("forecast", "lower", "upper"), numbers)])


def _time_column(tables: SensorTables, times: np.ndarray, as_text: bool) -> pl.Series:
    assert tables.dating is not None
    if not tables.are_dates:
        epoch = find_epoch(tables.dating, tables.times)
        numbers = pl.Series("time", epoch.numbers(times) if epoch else times).round(9)
        return numbers if (numbers % 1 != 0).any() else numbers.cast(pl.Int64)
    column = pl.Series("time", times)
    if tables.table[tables.dating].str.contains(_ZONE).any():
        column = column.dt.replace_time_zone("UTC")
        return column.dt.to_string("%FT%T%.fZ") if as_text else column
    if not (tables.times % 86_400_000).any() and (times == times.astype("datetime64[D]")).all():
        return column.dt.date()
    return column.dt.to_string("%F %T%.f") if as_text else column


def _rounded(forecasts: np.ndarray) -> np.ndarray:
    """To six digits of each sensor's range, which is all that models in float32 hold."""
    ranges = np.ptp(forecasts, axis=(0, 2), keepdims=True)
    units = 10.0 ** np.clip(_DIGITS - 1 - np.floor(np.log10(np.where(ranges > 0, ranges, 1))), 0, 300)
    return np.where(ranges > 0, (forecasts * units).round() / units + 0.0, forecasts)
