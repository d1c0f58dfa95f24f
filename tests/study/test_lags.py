"""Lags on an irregular panel, against a row-by-row reference and the leakage detector."""

import numpy as np
import pandas as pd
import pytest

import labkit as lk

ROLES = {"id": "id", "time": "date", "site": "site"}


@pytest.fixture(scope="module")
def panel():
    random = np.random.default_rng(1)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 90, 120), "D")
    flow = np.where(random.random(120) < 0.1, np.nan, random.normal(size=120))
    columns = {"id": range(120), "date": dates, "site": random.choice(list("abc"), 120)}
    return pd.DataFrame(
        {**columns, "flow": flow, "rain": random.random(120)}, random.permutation(120)
    )


@pytest.mark.parametrize("horizon_days", [0, 5, 10])
def test_make_lags_matches_reference(panel, horizon_days):
    study = lk.Study(panel, "flow", **ROLES, horizon=f"{horizon_days}D")
    lags = lk.make_lags(study, [1, 2, "7D"])
    series = panel.dropna().groupby(["site", "date"])["flow"].mean()
    for index, row in panel.iloc[::3].iterrows():
        values = series[row["site"]]
        ages = (row["date"] - values.index).days
        known, old = ([np.nan] * 2 + [*values[ages >= max(n, horizon_days)]] for n in (1, 7))
        np.testing.assert_allclose(lags.loc[index], [known[-1], known[-2], old[-1]])


@pytest.mark.parametrize(
    ("lag_horizon", "horizon", "expected"),
    [(None, None, "clean"), ("9D", "9D", "clean"), (None, "9D", "leak")],
)
def test_make_lags_passes_leakage_detection(panel, lag_horizon, horizon, expected):
    def predict(table):
        study = lk.Study(table, "flow", **ROLES, horizon=lag_horizon)
        lags = lk.make_lags(study, [1, 3, "4D"]).join(lk.make_lags(study, column="rain"))
        return lags.sum(axis=1).set_axis(table["id"])

    assert (
        lk.detect_leakage(predict, lk.Study(panel, "flow", **ROLES), horizon=horizon).verdict
        == expected
    )


def test_make_lags_handles_labels_tolerance_and_missing_times():
    table = pd.DataFrame({"year": [2020, 2021, None, 2024], "cover": ["bog", "fen", "bog", None]})
    study = lk.Study(table, "cover", time="year")
    assert lk.make_lags(study)["cover_lag_1"].dropna().to_dict() == {1: "bog", 3: "fen"}
    assert lk.make_lags(study, "1Y", tolerance="0D")["cover_lag_1Y"].dropna().to_dict() == {
        1: "bog"
    }


@pytest.mark.parametrize("lag", [0, -1, 1.5, "-1D", "7"])
def test_make_lags_rejects_invalid_lags(panel, lag):
    with pytest.raises(lk.LabkitError, match="lag"):
        lk.make_lags(lk.Study(panel, "flow", **ROLES), lag)
