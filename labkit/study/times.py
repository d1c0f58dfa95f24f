"""Read a study's time columns, and check them against each other."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import tzinfo

import pandas as pd

from labkit._utils.messages import format_list
from labkit.exceptions import LabkitError
from labkit.io.columns import match_column
from labkit.io.dates import YEARS, parse_dates, parse_zone, to_clock_time
from labkit.io.labels import format_label, slugify_name
from labkit.io.numbers import parse_numbers
from labkit.study.variables import contains_dates

_UNITS = ["year", "month", "day", "hour", "minute", "second"]


def combine_columns(parts: pd.DataFrame) -> pd.Series:
    """Combine a date and a clock time, or a year, month, day and so on, into one column."""
    name = "_".join(parts.columns)
    is_complete = parts.notna().all(axis=1)
    if parts.shape[1] == 2 and contains_dates(parts.iloc[:, 0]):
        dates, clocks = (values.map(format_label).astype(str) for _, values in parts.items())
        clocks = clocks.str.replace(r"^(\d+)$", r"\1:00", regex=True)
        texts = dates.str.removesuffix(" 00:00:00") + " " + clocks
        return texts.where(is_complete).rename(name)
    units = [slugify_name(column) for column in parts]
    if not set(units) & {"week", "doy", "quarter"} and not set(units) <= set(_UNITS):
        units = _UNITS[: len(units)]  # abbreviated or translated names are read by position
    fields = dict(zip(units, (parse_numbers(parts[column]) for column in parts), strict=False))
    if "doy" in fields and "year" in fields:
        starts = pd.to_datetime(fields["year"].map(format_label), format="%Y", errors="coerce")
        days = starts + pd.to_timedelta(fields["doy"].clip(0, 367) - 1, unit="D")
        days = days.where(days.dt.year == fields["year"])
        fields |= {"month": days.dt.month, "day": days.dt.day}
    elif "quarter" in fields:
        fields["month"] = 3 * fields.pop("quarter") - 2
    elif "month" in fields:
        month_names = parts.iloc[:, units.index("month")].astype(str).str.strip().str[:3]
        months = pd.to_datetime(month_names, format="%b", errors="coerce").dt.month
        fields["month"] = fields["month"].fillna(months)
    table = pd.DataFrame({"year": None, "month": None, "day": 1} | fields).filter(_UNITS)
    table = table.reset_index(drop=True).astype(float)
    dates = pd.to_datetime(table, errors="coerce").set_axis(parts.index)
    if len(invalid := parts[dates.isna() & is_complete]):
        raise LabkitError(
            f"time={list(parts.columns)} must be year, month, day, hour and so on, but "
            f"({format_list(map(format_label, invalid.iloc[0]), 6)}) is not a date."
        )
    return dates.rename(name)


def read_times(values: pd.Series, dayfirst: bool | None, zone: str | tzinfo | None) -> pd.Series:
    """Parse `values`, in `zone` if it is set. Times with unrelated offsets become UTC."""
    if zone is None and values.dtype.kind in "OU":
        texts = pd.Series(values.dropna().unique()).astype(str)
        offsets = texts.str.extract(r":\d\d(?:\.\d+)? ?([-+]\d\d(?::?\d\d)?)$")[0].dropna()
        zones = {parse_zone(offset).utcoffset(None): offset for offset in offsets.unique()}
        deltas = pd.to_timedelta(list(zones)).sort_values()
        if len(offsets) == len(texts) and deltas.max() - deltas.min() == pd.Timedelta(hours=1):
            # Daylight saving time. Use standard time, unless that moves midnights back a day.
            zone = zones[deltas[-1 if texts.str.contains("[T ]00:00").all() else 0]]
    zone = parse_zone(zone) if isinstance(zone, str) else zone
    return parse_dates(values, dayfirst=dayfirst, zone=zone)


def find_year_column(data: pd.DataFrame) -> str | None:
    """Return the column called "year", unless it counts something else, such as trial years."""
    name = match_column(data, "year")
    return None if name is None or (parse_numbers(data[name]) < YEARS[0]).mean() > 0.5 else name


def find_date_columns(data: pd.DataFrame, dayfirst: bool | None) -> Iterator[pd.Series]:
    """Yield the columns with "date" in their name that parse unambiguously."""
    for name, values in data.items():
        if "date" in slugify_name(name).split("_") and contains_dates(values):
            with suppress(LabkitError):
                yield to_clock_time(parse_dates(values, dayfirst=dayfirst), None)
