"""Baselines against row-by-row definitions, and against the leakage detector."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

import labkit as lk
from labkit.evaluation.baselines import read_lagged_target
from labkit.study.series import find_series

ROLES = {"id": "id", "time": "date", "site": "site"}


@pytest.fixture(scope="module")
def table():
    """A shuffled monthly panel with gaps and repeated measurements."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([pd.date_range("2020", periods=48, freq="MS"), list("ABC")])
    table = index.to_frame(name=["date", "site"], index=False)
    table = table.sample(150, replace=True, random_state=0).reset_index(drop=True)
    flow = rng.normal(10, 2, 150) + table["date"].dt.month
    forecast = (flow + rng.normal(size=150)).mask(table.index % 10 == 0)
    return table.assign(id=table.index, flow=flow, forecast=forecast, rain=rng.normal(size=150))


def predict_row(row, train, history, aggregate):
    previous = aggregate(train.loc[train["site"] == row.site, "flow"])
    history, predictions = history[history["site"] == row.site], [previous]
    for rows in (history, history[history["date"].dt.month == row.date.month]):
        if len(rows):
            previous = aggregate(rows.loc[rows["date"] == rows["date"].max(), "flow"])
        predictions.append(previous)
    return predictions


@pytest.mark.parametrize(
    ("design", "horizon", "is_regression"),
    [
        (lk.rolling_origin, None, True),
        (lk.rolling_origin, "2M", True),
        (lk.random_holdout, None, True),
        (lk.chronological_holdout, None, False),
    ],
)
def test_baselines_equal_definitions(table, design, horizon, is_regression):
    if not is_regression:
        table = table.assign(flow=np.array(["a", "b", "c"])[table["flow"].astype(int) % 3])
    study = lk.Study(table, "flow", ["rain"], horizon=horizon, **ROLES)
    model = DummyRegressor() if is_regression else DummyClassifier()
    aggregate = pd.Series.mean if is_regression else lambda values: values.mode()[0]
    result, expected, medians = lk.evaluate(study, design(study), model), [], []
    for fold in result.folds:
        train, assess = table.iloc[fold.train], table.iloc[fold.assess]
        known = table if horizon else train
        available = known["date"] + (pd.DateOffset(months=2) if horizon else pd.Timedelta("1s"))
        for row in assess.itertuples():
            expected.append(predict_row(row, train, known[available <= row.date], aggregate))
            medians += [train["flow"].median()] if is_regression else []
    actual = result.baselines.iloc[:, -3:].to_numpy().ravel().tolist()
    assert actual == pytest.approx(np.ravel(expected).tolist())
    assert list(result.baselines.get("median", [])) == medians


def test_persistence_reads_rows_that_horizon_purges():
    data = pd.DataFrame({"date": pd.date_range("2020", periods=180), "flow": np.arange(180.0)})
    study = lk.Study(data, "flow", [], time="date", period="month", horizon="30D")
    claim = lk.claim_matrix(lk.evaluate(study, lk.rolling_origin(study)))["known", "future"]
    assert claim.baselines["persistence"].estimate == 30


def test_claim_baselines_follow_claim(table):
    study = lk.Study(table, "flow", ["rain"], horizon="1D", **ROLES)
    folds = lk.rolling_origin(study) + lk.leave_group_out(study)
    result = lk.evaluate(study, folds, DummyRegressor(), baseline="forecast")
    matrix, general = lk.claim_matrix(result), ["training mean", "median", "forecast"]
    assert list(matrix["new", "represented"].baselines) == general
    assert len(matrix["known", "future"].baselines) == 6 and len(matrix.baselines) == 9
    rows = result.predictions.query("design == 'new_site'").merge(table.dropna(), on="id")
    error, best = (rows["forecast"] - rows["flow"]).abs().mean(), matrix.claims[2].best_baseline
    assert (best.name, best.n_assess, best.estimate) == ("forecast", 135, pytest.approx(error))
    assert best.gain == pytest.approx(error - rows["residual"].abs().mean())


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [None, "45D"])
@pytest.mark.parametrize("name", ["median", "site mean", "persistence", "seasonal naive"])
def test_baselines_have_no_leak(table, name, horizon):
    def predict(data):
        study = lk.Study(data, "flow", [], horizon=horizon, **ROLES)
        result = lk.evaluate(study, lk.rolling_origin(study), n_jobs=1)
        return result.baselines[name].set_axis(result.predictions["id"])

    study = lk.Study(table[["id", "date", "site", "flow"]], "flow", **ROLES)
    assert lk.detect_leakage(predict, study, horizon=horizon).verdict == "clean"


@pytest.fixture(scope="module")
def profiles():
    """A shuffled panel with gaps, and a series for each site, plot and depth."""
    rng = np.random.default_rng(0)
    levels = [
        pd.date_range("2020", periods=36, freq="MS"),
        list("ABC"),
        ["n", "s"],
        [0.3, 0.6, 0.9],
    ]
    table = pd.MultiIndex.from_product(levels).to_frame(False, ["date", "site", "plot", "depth"])
    table["flow"] = 20 * table["depth"] + 5 * (table["plot"] == "n") + rng.normal(size=len(table))
    table = table.assign(id=table.index, rain=rng.normal(size=len(table)))
    table["is_wet"] = table["rain"] > 0
    table = table.sample(frac=0.85, random_state=0).sort_values("date")
    table["expected"] = table.groupby(["site", "plot", "depth"])["flow"].shift()
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.mark.parametrize("site", ["site", None])
def test_persistence_and_lags_follow_series_within_site(profiles, site):
    study = lk.Study(profiles, "flow", ["rain"], time="date", site=site, horizon="1D")
    result = lk.evaluate(study, lk.chronological_holdout(study), DummyRegressor())
    (fold,), keys = result.folds, ["site", "plot", "depth"]
    assess, means = (
        profiles.iloc[fold.assess],
        profiles.iloc[fold.train].groupby(keys)["flow"].mean(),
    )
    assert result.baselines["persistence"].tolist() == assess["expected"].tolist()
    assert result.baselines["series mean"].tolist() == pytest.approx(
        means[pd.MultiIndex.from_frame(assess[keys])].tolist()
    )
    assert lk.make_lags(study)["flow_lag_1"].equals(profiles["expected"])


def test_persistence_follows_periods_without_dates(profiles):
    table = profiles.assign(survey=profiles["date"].rank(method="dense").astype(int))
    study = lk.Study(table, "flow", ["rain"], period="survey", site="site")
    result = lk.evaluate(study, lk.rolling_origin(study, last=3), DummyRegressor())
    rows = np.concatenate([fold.assess for fold in result.folds])
    assert result.baselines["persistence"].tolist() == table["expected"][rows].tolist()


@pytest.mark.parametrize("lags", [[], [1], [3, 2]])
@pytest.mark.parametrize("is_regression", [True, False])
def test_read_lagged_target_finds_latest_lag(profiles, lags, is_regression):
    table = profiles.drop(columns="expected")
    table = table if is_regression else table.assign(flow=np.where(table["rain"] > 1, "wet", "dry"))
    lagged = lk.make_lags(lk.Study(table, "flow", **ROLES), lags).round(2)
    study = lk.Study(table.join(lagged), "flow", ["depth", "plot", *lagged], **ROLES)
    assert list(read_lagged_target(study)) == list(lagged)[-1:]


def test_series_ignore_columns_that_only_vary(profiles):
    table = profiles.drop(columns=["plot", "depth"])
    study = lk.Study(table, "flow", ["rain"], **ROLES)
    assert (
        "series mean"
        not in lk.evaluate(study, lk.rolling_origin(study), DummyRegressor()).baselines
    )


@pytest.mark.parametrize("level_count", [2, 8, 10])
def test_find_series_ignores_coarse_measurements(profiles, level_count):
    noise = np.random.default_rng(0).integers(0, level_count, len(profiles))
    table = profiles.assign(cloud=noise, band=pd.qcut(profiles["flow"], level_count, labels=False))
    study = lk.Study(table.iloc[:, ::-1], "flow", [], **ROLES)
    assert sorted(find_series(study)[1]) == ["depth", "plot"]


def test_find_series_rejects_column_that_separates_rows_by_chance():
    dates = pd.date_range("2020", periods=900).repeat([30] + [2] * 899)
    flow = np.random.default_rng(0).uniform(0, 50, len(dates))
    table = pd.DataFrame({"date": dates, "flow": flow, "rounded": flow.round()})
    assert find_series(lk.Study(table, "flow", [], time="date"))[1] == []


def test_find_series_rejects_relabelled_target():
    table = pd.DataFrame({"date": pd.date_range("2020", periods=20).repeat(2), "used": [0, 1] * 20})
    table["kind"] = table["used"].map({0: "control", 1: "nest"})
    assert find_series(lk.Study(table, "used", [], time="date"))[1] == []


def test_validate_follows_series_of_excluded_column(profiles):
    options = {"model": DummyRegressor(), "output_directory": None, "time": "date"}
    actual, expected = (
        lk.validate(profiles, "flow", **options, **selection).evaluation.baselines
        for selection in ({"exclude": "id,site,plot,depth,expected"}, {"features": "rain"})
    )
    assert "series mean" in actual and actual.equals(expected)


@pytest.mark.parametrize("lag", [1, 7])
def test_read_lagged_target_finds_lag_in_series_with_gaps(lag):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": pd.date_range("2020", periods=200), "flow": rng.normal(size=200)})
    table["flow"] = table["flow"].mask(rng.random(200) < 0.3)
    table["earlier"] = table["flow"].shift(lag)
    assert list(read_lagged_target(lk.Study(table, "flow", time="date"))) == ["earlier"]
    assert read_lagged_target(lk.Study(table.assign(date="2020-01-01"), "flow", time="date")) == {}


@pytest.mark.parametrize(("spacing", "delay"), [("1D", "20min"), ("5D", "0h"), ("30D", "2D")])
def test_seasonal_naive_follows_spacing_within_site(spacing, delay):
    levels = [pd.date_range("2018", "2020-11", freq=spacing), range(12)]
    table = pd.MultiIndex.from_product(levels).to_frame(False, ["date", "site"])
    table["date"] += table["site"] * pd.Timedelta(delay)
    table["flow"] = np.cos(2 * np.pi * table["date"].dt.day_of_year / 365)
    study = lk.Study(table, "flow", [], time="date", site="site")
    result = lk.evaluate(study, lk.chronological_holdout(study))
    errors = result.baselines["seasonal naive"] - result.predictions["observed"]
    assert errors.abs().mean() < (0.15 if spacing == "30D" else 0.05)


def test_baseline_column_matches_booleans_and_rejects_probabilities(table):
    data = table.assign(wet=(table["flow"] > 16) * 1, guess=table["flow"] > 16)
    study = lk.Study(data.assign(chance=data["wet"].clip(0.2)), "wet", ["rain"], **ROLES)
    result = lk.evaluate(study, lk.leave_group_out(study), DummyClassifier(), baseline="guess")
    assert lk.claim_matrix(result)["new", "represented"].baselines["guess"].estimate == 1
    with pytest.raises(lk.LabkitError, match="holds probabilities"):
        lk.evaluate(study, result.folds, baseline="chance")


def test_lags_of_series_within_site_pass_leakage_audit(profiles):
    def predict(table):
        lags = lk.make_lags(lk.Study(table, "flow", [], missing_values=[], **ROLES))
        return table[["id"]].assign(prediction=lags["flow_lag_1"])[table["date"] >= "2022"]

    study = lk.Study(profiles.drop(columns="expected"), "flow", [], **ROLES)
    assert lk.detect_leakage(predict, study, reruns=3).verdict == "clean"


def test_baseline_column_compares_class_labels(table):
    data = table.assign(wet=table["flow"] > 16, guess=(table["forecast"] > 16), other="x")
    study = lk.Study(data, "wet", ["rain"], **ROLES)
    result = lk.evaluate(study, lk.leave_group_out(study), DummyClassifier(), baseline="guess")
    actual = lk.claim_matrix(result)["new", "represented"].baselines["guess"].estimate
    assert actual == pytest.approx((data["wet"] == data["guess"]).mean())
    with pytest.raises(lk.LabkitError, match="no values or classes"):
        lk.evaluate(study, result.folds, baseline="other")


def test_baseline_column_matches_class_labels_in_any_case(table):
    state = np.where(table["flow"] > 16, "wet", "dry")
    data = table.assign(state=state, guess=pd.Series(state, table.index).replace("wet", "Wet"))
    study = lk.Study(data, "state", ["rain"], **ROLES)
    result = lk.evaluate(study, lk.leave_group_out(study), DummyClassifier(), baseline="guess")
    assert lk.claim_matrix(result)["new", "represented"].baselines["guess"].estimate == 1


@pytest.mark.parametrize(
    ("baseline", "message"),
    [("flow", "is the target"), ("forcast", "Did you mean"), ("site", "text"), ("coded", "-9999")],
)
def test_evaluate_rejects_invalid_baseline(table, baseline, message):
    study = lk.Study(table.assign(coded=table["forecast"].fillna(-9999)), "flow", ["rain"], **ROLES)
    with pytest.raises(lk.LabkitError, match=message):
        lk.evaluate(study, lk.rolling_origin(study), baseline=baseline)


def test_residuals_group_by_lead_time(table):
    study = lk.Study(table, "flow", ["rain"], **ROLES)
    folds = lk.chronological_holdout(study, 2021) + lk.random_folds(study)
    result = lk.evaluate(study, folds, DummyRegressor())
    by_year = result.residuals("year").query("design == 'chronological'")
    assert result.residuals("lead")["lead"].tolist() == [1, 2]
    assert result.residuals("lead")["mae"].tolist() == by_year["mae"].tolist()
    days = (table["date"] - table.query("date < '2022'")["date"].max()).dt.days
    counts = result.residuals("lead_days").set_index("lead_days")["n_assess"]
    assert counts["up to 365"] == days.between(181, 365).sum()


def test_claim_matrix_rejects_unpurged_forward_folds(table):
    folds = lk.rolling_origin(lk.Study(table, "flow", ["rain"], **ROLES))
    study = lk.Study(table, "flow", ["rain"], horizon="200D", **ROLES)
    assert not lk.claim_matrix(folds.on(study))["known", "future"].estimable


def test_baseline_column_does_not_replace_the_built_in_of_the_same_name():
    table = pd.DataFrame({"x": np.arange(40.0) % 7, "y": np.arange(40.0), "median": 100.0})
    folds = lk.random_holdout(lk.Study(table, target="y", features=["x"]))
    baselines = lk.evaluate(folds.study, folds, baseline="median").baselines
    assert set(baselines["median"]) == {100}
    assert set(baselines["built-in median"]) == {table["y"].iloc[next(iter(folds)).train].median()}
