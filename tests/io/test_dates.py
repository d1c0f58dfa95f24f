"""Dates keep their instant and their precision."""

from datetime import date
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from labkit import LabkitError
from labkit.io.dates import parse_date, parse_dates, to_clock_time

OSLO = ZoneInfo("Europe/Oslo")


def format_parsed(values, **options):
    return [str(value) for value in parse_dates(pd.Series(values, name="time"), **options)]


@pytest.mark.parametrize(
    ("value", "first_day", "last_day"),
    [
        (2024, "2024-01-01", "2024-12-31"),
        ("2024-02", "2024-02-01", "2024-02-29"),
        ("02/2024", "2024-02-01", "2024-02-29"),
        ("Feb 2024", "2024-02-01", "2024-02-29"),
        ("2024-Q2", "2024-04-01", "2024-06-30"),
        (pd.Period("2024Q2"), "2024-04-01", "2024-06-30"),
        (pd.Period("2024-01-03", "W"), "2024-01-01", "2024-01-07"),
        ("14 JULY 2023", "2023-07-14", "2023-07-14"),
        (date(2023, 7, 14), "2023-07-14", "2023-07-14"),
        (45121, "2023-07-14", "2023-07-14"),
        (20230714, "2023-07-14", "2023-07-14"),
    ],
)
def test_parse_dates_gives_both_ends_of_imprecise_date(value, first_day, last_day):
    values, exact = [value, "2021-06-01 08:00", None], ["2021-06-01 08:00:00", "NaT"]
    assert format_parsed(values) == [f"{first_day} 00:00:00", *exact]
    assert format_parsed(values, end=True) == [f"{last_day} 23:59:59.999999", *exact]


def test_parse_dates_treats_midnight_column_as_bare_days():
    days = pd.to_datetime(["2023-07-14", None])
    assert format_parsed(days, end=True) == ["2023-07-14 23:59:59.999999", "NaT"]
    hours = pd.to_datetime(["2023-07-14 00:00", "2023-07-14 01:00"])
    assert format_parsed(hours, end=True)[0] == "2023-07-14 00:00:00"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2021.0, 2021.083, 2021.917], ["2021-01-01 00", "2021-02-01 00", "2021-12-01 00"]),
        ([2021.042, 2021.125], ["2021-01-15 00", "2021-02-15 00"]),
        ([2021.5, 2021.0137], ["2021-07-02 12", "2021-01-06 00"]),
        ([45121.75], ["2023-07-14 18"]),
        ([None, "NA"], ["NaT", "NaT"]),
        ([], []),
    ],
)
def test_parse_dates_reads_numeric_times(values, expected):
    assert [text[:13] for text in format_parsed(values)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-07-01T09:00:00+09:00", "2024-07-01 09:00:00+09:00"),
        ("2024-07-01 09:00:00.250 -0330", "2024-07-01 09:00:00.250000-03:30"),
        ("20240701T0900Z", "2024-07-01 09:00:00+00:00"),
        ("1 July 2024, 9:00 PM UTC+2", "2024-07-01 21:00:00+02:00"),
        ("2024-07-01 09:00 Europe/Oslo", "2024-07-01 09:00:00+02:00"),
        ("2024-07-01 UTC", "2024-07-01 00:00:00+00:00"),
    ],
)
def test_parse_date_keeps_zone(text, expected):
    assert str(parse_date(text, "cutoff")) == expected


def test_parse_dates_converts_mixed_offsets():
    dates = parse_dates(pd.Series(["2024-07-01 00:30+02", None, "2023-12-31 23:30+01"]))
    assert list(map(str, dates.dropna())) == [
        "2024-06-30 22:30:00+00:00",
        "2023-12-31 22:30:00+00:00",
    ]
    assert to_clock_time(dates, OSLO)[0] == pd.Timestamp("2024-07-01 00:30")


def test_parse_dates_localizes_naive_values_in_given_zone():
    actual = format_parsed(["2024-07-01 09:00", "2024-07-01 09:00Z"], zone=OSLO)
    assert actual == ["2024-07-01 09:00:00+02:00", "2024-07-01 11:00:00+02:00"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["2024-07-01 09:00", "2024-07-01 09:00Z"], "with and without a time zone"),
        (["2024-07-01 09:00 CST"], "'CST' is not a time zone"),
        (["01/02/2024"], "day-first or month-first"),
        (["13/02/2024", "02/13/2024"], "mixes day-first"),
        ([2020.01, 2020.1, 2020.12], "YYYY.MM"),
        (["2023-02-30"], "not a date"),
        (["SEE NOTES"], "'SEE NOTES' in 'time' is not a date"),
        ([17], "not a date"),
    ],
)
def test_parse_dates_rejects_ambiguous_values(values, cause):
    with pytest.raises(LabkitError, match=cause):
        format_parsed(values)
