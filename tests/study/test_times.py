"""Time columns, time zones and periods."""

import numpy as np
import pandas as pd
import pytest

import labkit as lk


def make_study(values, **options):
    return lk.Study(pd.DataFrame({"time": values}), time="time", **options)


@pytest.mark.parametrize(
    ("values", "period", "expected"),
    [
        ([45291, 45292], "day", ["2023-12-31", "2024-01-01"]),
        ([2023.5, 2023.917], "month", ["2023-07", "2023-12"]),
        (pd.period_range("2023Q4", periods=2, freq="Q"), "quarter", ["2023Q4", "2024Q1"]),
        (pd.period_range("2024-01-01", periods=2, freq="W"), "week", ["2024-01-01", "2024-01-08"]),
        (["2024-01-01 00:10", "2024-01-01 00:50"], "hour", ["2024-01-01 00:00"]),
        (["2024-01-01T00:00+01:00", "2024-07-01T00:00+02:00"], "day", ["2024-01-01", "2024-07-01"]),
        (["2024-07-01T12:00+02:00", "2024-12-31T23:30+01:00"], "year", ["2024"]),
    ],
)
def test_study_derives_periods_from_time_formats(values, period, expected):
    assert make_study(values, period=period).periods.names == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"year": 2023, "month": 7}, "2023-07-01"),
        ({"Year": "2023", "Month": "July"}, "2023-07-01"),
        ({"day": 2, "month": 7, "year": 2023}, "2023-07-02"),
        ({"Jahr": 2023, "Monat": 7, "Tag": 2, "Stunde": 5}, "2023-07-02 05:00"),
        ({"year": 2023, "quarter": 3}, "2023-07-01"),
        ({"Date": "14/07/2023", "Time": "18:30:00"}, "2023-07-14 18:30"),
        ({"date": pd.Timestamp("2023-07-14"), "hour": 6}, "2023-07-14 06:00"),
    ],
)
def test_study_combines_time_columns(columns, expected):
    data = pd.DataFrame(columns | {"rain": [1.5, 2.5, 0.5]}, index=[4, 4, 2])
    data[data.columns[1]] = data.iloc[:, 1].where([True, True, False])
    study = lk.Study(data, time=list(columns))
    assert study.dates.iloc[0] == pd.Timestamp(expected)
    assert (study.rows.tolist(), study.features) == ([0, 1], ["rain"])


@pytest.mark.parametrize("columns", [{"year": 2023, "month": 13}, {"year": 2023, "week": 5}])
def test_study_rejects_invalid_time_columns(columns):
    with pytest.raises(lk.LabkitError, match="must be year, month"):
        lk.Study(pd.DataFrame([columns]), time=list(columns))


def test_year_groups_follow_season_start():
    study = make_study(["2022-09-30", "2022-10-01", "2023-09-30"], season_start=10)
    assert study.groups("year").tolist() == ["2021/22", "2022/23", "2022/23"]
    assert study.get_context(study.rows)["year"].tolist() == [2022, 2022, 2023]
    assert study.periods.end_times[0] == pd.Timestamp("2022-09-30 23:59:59.999999")


def test_periods_order_instants_across_offsets():
    instants = pd.date_range("2023-12-30", periods=96, freq="h", tz="UTC")
    local = [
        t for zone in ("Pacific/Auckland", "Pacific/Honolulu") for t in instants.tz_convert(zone)
    ]
    data = pd.DataFrame({"time": [t.isoformat() for t in local], "year": [t.year for t in local]})
    study = lk.Study(data, time="time", period="day")
    assert study.periods.codes.tolist() == np.repeat(range(4), 24).tolist() * 2


def test_convert_timestamps_uses_study_clock():
    study = make_study(["2024-06-01 08:00"], timezone="Asia/Tokyo")
    values = pd.Series(["2024-06-01T00:00Z", "2024-06-01 09:00", "2023", None])
    expected = ["2024-06-01 09:00", "2024-06-01 09:00", "2023-12-31 23:59:59.999999", None]
    assert study.convert_timestamps(values).tolist() == [*map(pd.Timestamp, expected)]


def test_instants_distinguish_repeated_daylight_saving_hour():
    times = pd.Series(pd.date_range("2024-10-27", periods=8, freq="30min", tz="UTC"))
    study = make_study(times.dt.tz_convert("Europe/Oslo"))
    assert not study.dates.is_unique
    assert study.instants.tolist() == study.convert_timestamps(times, utc=True).tolist()
    assert study.instants.is_unique


def test_convert_timestamps_rejects_zone_for_naive_clock_times():
    with pytest.raises(lk.LabkitError, match="Pass timezone="):
        make_study(["2024-06-01 08:00"]).convert_timestamps(pd.Series(["2024-06-01T00:00Z"]))


TIMES = pd.Series(pd.date_range("2019-12-02 06:30", periods=9, freq="7D"))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (TIMES.astype("timestamp[ns][pyarrow]"), TIMES),
        (TIMES.dt.tz_localize("Asia/Seoul").convert_dtypes(dtype_backend="pyarrow"), TIMES),
        (TIMES.dt.date.astype("date32[pyarrow]"), TIMES.dt.normalize()),
        (TIMES.dt.to_period("W").astype(str), TIMES.dt.normalize()),
        (TIMES.dt.strftime("%Y%m%d%H%M").astype("int64"), TIMES),
    ],
    ids=["arrow", "arrow with zone", "arrow date", "saved weekly period", "digits only"],
)
def test_study_reads_time_representation(values, expected):
    assert lk.Study(values.to_frame("time"), time="time").dates.tolist() == expected.tolist()


def test_study_combines_year_and_day_of_year():
    data = pd.DataFrame({"Year": [2019, 2020, 2020, 2020], "DOY": [5, 60, 366, None]})
    dates = lk.Study(data, time=["Year", "DOY"]).dates.dropna()
    assert dates.astype(str).tolist() == ["2019-01-05", "2020-02-29", "2020-12-31"]
    with pytest.raises(lk.LabkitError, match="2019, 366"):
        lk.Study(data.assign(Year=2019), time=["Year", "DOY"])
