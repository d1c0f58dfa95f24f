"""Periods: the units of time that forward designs never split."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.exceptions import LabkitError
from labkit.io.dates import parse_dates
from labkit.io.labels import encode_labels

FREQUENCIES = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D", "hour": "h"}


@dataclass(frozen=True, eq=False)
class Periods:
    """The period of each row, and the properties of each period, in time order."""

    codes: NDArray[np.intp]
    """Each row's index into the fields below, or -1."""
    names: list[str]
    steps: NDArray[np.int64]
    """Calendar ordinals, so that a year without data still counts in a window or a gap."""
    starts: pd.DatetimeIndex
    """The first instant or observation of each period; NaT if the study has no time."""
    end_times: pd.DatetimeIndex
    """The last microsecond of each period."""
    unordered: str = ""
    """The reason that these periods have no order, if they have none."""

    @property
    def labels(self) -> pd.Categorical:
        """The name of each row's period."""
        return pd.Categorical.from_codes(self.codes, self.names)


def make_calendar_periods(dates: pd.Series, unit: str, season_start: int) -> Periods:
    """Group `dates` by a `unit` in FREQUENCIES. Years begin in the month `season_start`."""
    if season_start not in range(1, 13) or (season_start != 1 and unit != "year"):
        raise LabkitError(f"season_start={season_start} must be 1 to 12, and needs period='year'.")
    season = pd.offsets.YearEnd(month=int(season_start) - 1 or 12)
    frequency = season if unit == "year" else FREQUENCIES[unit]
    codes, periods = pd.factorize(dates.dt.to_period(frequency), sort=True)
    starts, end_times = periods.start_time, periods.end_time.floor("us")
    if season_start != 1:
        names = [f"{year}/{(year + 1) % 100:02}" for year in starts.year]
    else:
        names = list((starts.strftime("%Y-%m-%d") if unit == "week" else periods).astype(str))
    return Periods(codes, names, periods.asi8, starts, end_times)


def make_column_periods(values: pd.Series, dates: pd.Series | None) -> Periods:
    """Make periods from labels, such as campaigns, in the order of their `dates` if given."""
    labels = encode_labels(values if dates is None else values.where(dates.notna()))
    names, unordered = list(labels.cat.categories), ""
    if dates is None:
        starts = ends = pd.DatetimeIndex([pd.NaT] * len(names))
        if not all(name.isdecimal() for name in names):
            unordered = f"nothing says in which order the periods in '{values.name}' came"
    else:
        spans = dates.groupby(labels, observed=True).agg(["min", "max"]).sort_values(["min", "max"])
        names = list(spans.index)
        starts, ends = pd.DatetimeIndex(spans["min"]), pd.DatetimeIndex(spans["max"])
        for index in np.flatnonzero(ends[:-1] >= starts[1:])[:1]:
            pair = f"'{names[index]}' and '{names[index + 1]}'"
            unordered = f"the periods {pair} in '{values.name}' overlap in time"
    codes = labels.cat.reorder_categories(names).cat.codes.to_numpy(np.intp)
    end_times = pd.DatetimeIndex(parse_dates(pd.Series(ends), end=True))
    return Periods(codes, names, np.arange(len(names)), starts, end_times, unordered)
