"""Horizons, gaps and embargoes, against pairwise time differences."""

import numpy as np
import pandas as pd
import pytest

import labkit as lk

DAY = np.timedelta64(1, "D")


def make_study(**options):
    random = np.random.default_rng(0)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1400, 500), "D")
    table = pd.DataFrame({"date": dates, "site": random.choice(list("abc"), 500)})
    return lk.Study(table, time="date", site="site", **options)


def get_day_gaps(study, fold):
    dates = study.dates.to_numpy()
    return np.abs(dates[fold.train, None] - dates[fold.assess]).min(axis=1) / DAY


@pytest.mark.parametrize(
    "design",
    [
        lk.chronological_holdout,
        lk.rolling_origin,
        lambda study: lk.new_site_future(study, last=3),
        lambda study: lk.leave_group_out(study, "year"),
        lambda study: lk.leave_group_out(study, "year", n_folds=2),
    ],
)
def test_horizon_purges_exactly_the_overlapping_rows(design, tmp_path):
    study = make_study(horizon="45D")
    unpurged, purged = design(make_study()), design(study)
    for before, after in zip(unpurged, purged, strict=True):
        assert after.train.tolist() == before.train[get_day_gaps(study, before) >= 45].tolist()
        assert after.assess.tolist() == before.assess.tolist()
    purged.save(tmp_path / "folds.csv")
    assert lk.audit_folds(lk.Folds.load(study, tmp_path / "folds.csv")).ok
    for folds in (unpurged.on(study), unpurged.on(study).named("custom"))[
        : 1 + bool(before.cutoff)
    ]:
        assert {finding.check for finding in lk.audit_folds(folds).findings} == {"horizon"}


def test_horizon_leaves_designs_in_represented_time_unchanged():
    study = make_study(horizon="45D")
    folds = lk.random_folds(study) + lk.leave_group_out(study)
    assert {len(fold.train) + len(fold.assess) for fold in folds} == {500}
    assert lk.audit_folds(folds).ok


def test_embargo_drops_rows_on_both_sides():
    study = make_study()
    embargoed = lk.leave_group_out(study, "year", embargo="30D")
    for before, after in zip(lk.leave_group_out(study, "year"), embargoed, strict=True):
        assert after.train.tolist() == before.train[get_day_gaps(study, before) > 30].tolist()


@pytest.mark.parametrize("window", [None, 3])
@pytest.mark.parametrize(
    ("period", "frequency", "gap", "horizon"),
    [
        ("day", "D", "2D", "3 days"),
        ("hour", "h", "120min", pd.Timedelta("3h")),
        ("year", "YS", "2Y", "3Y"),
    ],
)
def test_durations_equal_period_counts(period, frequency, gap, horizon, window):
    times = pd.date_range("2024-03-26", periods=12, freq=frequency, tz="Europe/Oslo")
    table, roles = pd.DataFrame({"time": times}), {"time": "time", "period": period}
    expected = lk.rolling_origin(lk.Study(table, **roles), window, gap=2).registry
    assert lk.rolling_origin(lk.Study(table, **roles), window, gap=gap).registry.equals(expected)
    assert lk.rolling_origin(lk.Study(table, **roles, horizon=horizon), window).registry.equals(
        expected
    )


def test_horizon_of_one_month_keeps_the_previous_month_end():
    table = pd.DataFrame({"date": pd.date_range("2023-01-31", periods=6, freq="ME")})
    folds = lk.rolling_origin(lk.Study(table, time="date", period="month", horizon="1M"))
    assert [len(fold.train) for fold in folds] == [1, 2, 3, 4, 5]


def test_new_site_future_assesses_several_origins():
    folds = lk.new_site_future(make_study(), last=2)
    assert [fold.name for fold in folds] == [f"{s} {y}" for s in "abc" for y in (2022, 2023)]
    assert lk.audit_folds(folds).ok


@pytest.mark.parametrize(
    "horizon", [30, "30", "3m", "-2D", "soon", "NaT", "1.5Y", pd.DateOffset(days=-1)]
)
def test_horizon_rejects_invalid_durations(horizon):
    with pytest.raises(lk.LabkitError, match="horizon must be a duration"):
        make_study(horizon=horizon)


@pytest.mark.parametrize(
    "design", [lk.chronological_holdout, lk.rolling_origin, lk.new_site_future]
)
def test_horizon_longer_than_the_data_raises(design):
    with pytest.raises(lk.LabkitError, match="horizon"):
        design(make_study(horizon="10Y"))


def test_horizon_requires_dates():
    with pytest.raises(lk.LabkitError, match="needs dates"):
        lk.Study(pd.DataFrame({"flow": [1, 2]}), horizon="1D")
