"""Designs follow the calendar, save and load, and work in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_validate

import labkit as lk


def list_labels(folds, labels):
    return [(sorted(set(labels.iloc[f.train])), sorted(set(labels.iloc[f.assess]))) for f in folds]


def test_rolling_origin_counts_calendar_periods():
    years = pd.Series([2010] * 9 + [2011] + [2013] * 4 + [2014] * 2, name="year")
    study = lk.Study(years.to_frame(), time="year")
    assert list_labels(lk.rolling_origin(study, window=2), years) == [
        ([2010], [2011]),
        ([2011], [2013]),
        ([2013], [2014]),
    ]
    assert list_labels(lk.rolling_origin(study, gap=1), years) == [
        ([2010, 2011], [2013]),
        ([2010, 2011], [2014]),
    ]
    assert [len(fold.assess) for fold in lk.rolling_origin(study)] == [1, 4, 2]


def test_rolling_origin_follows_season_start():
    table = pd.DataFrame(
        {
            "date": ["2022-11-05", "2023-02-01", "2023-11-20", "2024-03-01"],
            "year": [2023, 2023, 2024, 2024],
        }
    )
    (fold,) = lk.rolling_origin(lk.Study(table, time="date", season_start=10))
    assert (fold.train.tolist(), fold.held_out_period) == ([0, 1], "2023/24")
    assert fold.cutoff == pd.Timestamp("2023-09-30")


def test_rolling_origin_orders_named_periods_by_date():
    table = pd.DataFrame(
        {
            "date": ["2023-09-01", "2023-04-01", "2023-07-01"],
            "campaign": ["autumn", "spring", "summer"],
        }
    )
    folds = lk.rolling_origin(lk.Study(table, time="date", period="campaign"))
    assert [fold.held_out_period for fold in folds] == ["summer", "autumn"]
    with pytest.raises(lk.LabkitError, match="in which order"):
        lk.rolling_origin(lk.Study(table, period="campaign"))
    with pytest.raises(lk.LabkitError, match="overlap in time"):
        lk.rolling_origin(
            lk.Study(table.assign(campaign=["wet", "wet", "dry"]), time="date", period="campaign")
        )


@pytest.mark.parametrize(
    "cutoff", [2023, "2023", "2023-12-31", "2024-01-01", pd.Timestamp("2023-11-01")]
)
def test_chronological_holdout_accepts_cutoff_between_periods(survey, cutoff):
    assert list_labels(lk.chronological_holdout(survey, cutoff), survey.data["year"]) == [
        ([2023], [2024, 2025])
    ]


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        (lambda s: lk.chronological_holdout(s, "2024-07-15"), "cut the period 2024 in two"),
        (lambda s: lk.chronological_holdout(s, 2030), "nothing to assess"),
        (lambda s: lk.rolling_origin(s, gap=2), "smaller gap"),
        (lambda s: lk.rolling_origin(s, window=0), "at least 1"),
        (lambda s: lk.random_holdout(s, share=25), "between 0 and 1"),
        (
            lambda s: lk.rolling_origin(lk.Study(s.data.query("year == 2023"), time="year")),
            "every row is in 2023",
        ),
        (
            lambda s: lk.leave_group_out(lk.Study(s.data.query("site == 'site-a'"), site="site")),
            "only one site",
        ),
        (lambda s: lk.rolling_origin(lk.Study(s.data)), "time="),
        (lambda s: lk.new_site_future(lk.Study(s.data, time="year")), "site="),
        (lambda s: lk.rolling_origin(s) + lk.rolling_origin(s), "Two designs"),
    ],
)
def test_design_error_names_cause(survey, split, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        split(survey)


def test_registry_round_trips_joined_designs(survey, tmp_path):
    folds = lk.random_holdout(survey) + lk.rolling_origin(survey) + lk.new_site_future(survey)
    folds.save(tmp_path / "registry.csv")
    loaded = lk.Folds.load(survey, tmp_path / "registry.csv")
    pd.testing.assert_frame_equal(loaded.registry, folds.registry, check_dtype=False)
    assert list(folds.registry)[:8] == [
        "design",
        "fold",
        "observation_id",
        "role",
        "cutoff",
        "year",
        "site",
        "spatial_block",
    ]


def test_load_accepts_hand_built_registry(survey):
    roles = np.where(survey.data["year"] < 2025, "Train", "test")
    by_hand = lk.Folds.load(
        survey, survey.data[["observation_id"]].assign(fold="A", role=roles)[::-1]
    )
    assert lk.claim_matrix(by_hand)["known", "future"].estimable
    scores = (
        lk.evaluate(survey, folds).metrics["mae"].item()
        for folds in (by_hand, lk.chronological_holdout(survey))
    )
    assert len(set(scores)) == 1


@pytest.mark.slow
def test_folds_work_as_scikit_learn_splitter(survey):
    folds, X, y = (
        lk.rolling_origin(survey),
        survey.data[survey.features],
        survey.data[survey.target],
    )
    scores = cross_validate(Ridge(), X, y, cv=folds, scoring="neg_mean_absolute_error")[
        "test_score"
    ]
    assert -scores == pytest.approx(lk.evaluate(survey, folds, Ridge()).metrics["mae"][:2])
    search = GridSearchCV(Ridge(), {"alpha": [1, 1e6]}, cv=folds, n_jobs=2).fit(X, y)
    assert (search.n_splits_, search.best_params_) == (2, {"alpha": 1})


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda X: X[1:], "X has 479"),
        (lambda X: X.sample(frac=1, random_state=0), "or another order"),
    ],
)
def test_split_rejects_other_rows(survey, edit, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        lk.rolling_origin(survey).split(edit(survey.data))


def test_leave_group_out_follows_season_start():
    table = pd.DataFrame({"date": ["2022-11-05", "2023-02-01", "2023-11-20", "2024-03-01"]})
    study = lk.Study(table, time="date", season_start=10)
    folds = lk.leave_group_out(study, by="year")
    assert [fold.assess.tolist() for fold in folds] == [[0, 1], [2, 3]]
    assert lk.audit_folds(folds).ok
    calendar_folds = lk.leave_group_out(lk.Study(table, time="date"), by="year").on(study)
    assert lk.audit_folds(calendar_folds).findings[0].check == "new_period"


@pytest.mark.parametrize("period", ["day", "hour"])
def test_rolling_origin_orders_mixed_offsets_by_instant(period, tmp_path):
    instants = pd.date_range("2024-06-01", periods=50, freq="h", tz="UTC")
    zones = ("Pacific/Auckland", "Pacific/Honolulu")
    times = pd.Series([time.isoformat() for zone in zones for time in instants.tz_convert(zone)])
    study = lk.Study(times.to_frame("time"), time="time", period=period)
    folds, instants = lk.rolling_origin(study), pd.to_datetime(times, utc=True)
    assert all(instants[fold.train].max() < instants[fold.assess].min() for fold in folds)
    folds.save(tmp_path / "registry.csv")
    loaded = lk.Folds.load(study, tmp_path / "registry.csv")
    assert [fold.cutoff for fold in loaded] == [fold.cutoff for fold in folds]
    assert lk.audit_folds(loaded).ok


@pytest.mark.parametrize(
    ("period", "cutoff", "train_count"),
    [
        ("day", "2024-06", 48),
        ("hour", "2024-06-29", 24),
        ("hour", "2024-06-29 05:00", 6),
        ("hour", "2024-06-29T05:30+09:00", 6),
        ("hour", "2024-06-29T05:30Z", 15),
    ],
)
def test_chronological_holdout_reads_cutoff_as_last_instant(period, cutoff, train_count):
    times = pd.date_range("2024-06-29", periods=72, freq="h", tz="Asia/Tokyo")
    study = lk.Study(pd.DataFrame({"time": times}), time="time", period=period)
    assert len(lk.chronological_holdout(study, cutoff).folds[0].train) == train_count
