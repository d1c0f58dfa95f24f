import importlib
import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import check_random_state

import labkit as lk


def fit_line(table, feature=None, is_train=None, is_test=None):
    """Fit height to one feature, and return the predictions for 2023 by id."""
    feature = table["ndvi"] if feature is None else feature
    is_train = table["year"] < 2023 if is_train is None else is_train
    is_test = table["year"] == 2023 if is_test is None else is_test
    line = np.polyfit(feature[is_train], table["height"][is_train], 1)
    return pd.Series(np.polyval(line, feature[is_test]), table["plot"][is_test])


def fit_lag(table):
    return fit_line(table, table.groupby("site")["height"].shift().fillna(30))


def fit_on_last_targets(table):
    return fit_line(
        table, table["ndvi"].mask(table["date"] == table["date"].max(), table["height"])
    )


def fit_lag_and_last_targets(table):
    lag = table.groupby("site")["height"].shift().fillna(30)
    return fit_line(table, lag.mask(table["date"] == table["date"].max(), table["height"]))


def select_on_test_year(table):
    observed = table.set_index("plot")["height"]
    return min(
        (fit_line(table) + bias for bias in (0, 5)), key=lambda p: (p - observed).abs().mean()
    )


def fit_bootstrap(table):
    return fit_line(table) + np.random.default_rng().normal() + np.random.normal()


def fit_with_range_check(table):
    assert table["ndvi"].between(0.2, 0.9).all()
    return fit_line(table)


def fit_after_random_draws(table):
    np.random.normal(size=int(table["height"].max() * 10))
    return fit_line(table) + check_random_state(None).normal()


def sort_by_target_without_ids(table):
    rows = table.set_index("plot").assign(prediction=fit_line(table))
    return rows.sort_values("height")[["date", "prediction"]].reset_index(drop=True)


def save_training_rows_too(table):
    predictions = fit_line(table, is_test=table["year"] > 0).to_numpy()
    split = np.where(table["year"] < 2023, "Train", "Test")
    return table[["plot"]].assign(Split=split, prediction=predictions)


@pytest.mark.parametrize(
    "program",
    [
        save_training_rows_too,
        fit_lag,
        fit_bootstrap,
        fit_with_range_check,
        fit_after_random_draws,
        sort_by_target_without_ids,
    ],
)
def test_detect_leakage_passes_clean_program(study, program):
    state = np.random.get_state()[1].copy()
    assert lk.detect_leakage(program, study, reruns=3).verdict == "clean"
    assert (np.random.get_state()[1] == state).all()
    assert check_random_state(None) is check_random_state(None)
    assert np.random.default_rng().random() != np.random.default_rng().random()


@pytest.mark.parametrize(
    ("program", "column", "days_ahead"),
    [
        (lambda t: fit_line(t, t.groupby("site")["rain"].bfill().fillna(0)), "rain", 30),
        (lambda t: fit_line(t, t.groupby("site")["ndvi"].shift(-2).fillna(0)), "ndvi", 60),
        (lambda t: fit_line(t, t.groupby("date")["height"].transform("mean")), "height", 0),
        (fit_on_last_targets, "height", 0),
        (fit_lag_and_last_targets, "height", 0),
        (select_on_test_year, "height", None),
        (lambda t: fit_line(t) / t["ndvi"].max(), "ndvi", None),
    ],
)
def test_detect_leakage_names_column_and_reach(study, program, column, days_ahead):
    result = lk.detect_leakage(program, study, reruns=3)
    assert (result.exit_code, result.leaks[0]["columns"]) == (1, [column])
    assert days_ahead in (None, result.leaks[0]["days_ahead"])
    assert days_ahead is None or ("dated by their issue" in repr(result)) == (days_ahead == 0)


@pytest.mark.parametrize("program", [fit_line, fit_lag])
def test_detect_leakage_clears_program_in_five_runs(study, program):
    result = lk.detect_leakage(program, study, reruns=3)
    assert (result.verdict, result.run_count) == ("clean", 5)


def test_detect_leakage_counts_at_cutoff_with_most_moved_predictions(study):
    result = lk.detect_leakage(lambda t: fit_line(t) + t["height"].mean(), study, reruns=3)
    assert result.leaks[0]["moved_count"] == result.leaks[0]["protected_count"] == 24


def test_detect_leakage_ignores_random_draws_of_first_import(study, tmp_path, monkeypatch):
    (tmp_path / "random_on_import.py").write_text("import numpy\nnumpy.random.default_rng()")
    monkeypatch.syspath_prepend(tmp_path)

    def import_and_fit(table):
        importlib.import_module("random_on_import")
        return fit_bootstrap(table)

    assert lk.detect_leakage(import_and_fit, study, reruns=1).verdict == "clean"


def test_detect_leakage_applies_horizon(study):
    assert lk.detect_leakage(fit_lag, study, horizon="30D", reruns=3).verdict == "clean"
    (leak,) = lk.detect_leakage(fit_lag, study, horizon="31D", reruns=3).leaks
    assert leak["days_ahead"] == -30


def test_detect_leakage_reports_why_it_cannot_tell(study, plots):
    counter, stored = itertools.count(), fit_line(plots)

    def require_original(table):
        assert table.equals(plots)
        return stored

    programs = {
        "not_repeatable": lambda table: fit_line(table) + next(counter),
        "targets_ignored": lambda table: table.set_index("plot")["ndvi"] * 40,
        "failed": require_original,
    }
    for reason, program in programs.items():
        result = lk.detect_leakage(program, study, reruns=3)
        assert (result.exit_code, result.reason) == (2, reason)


def test_detect_leakage_tolerates_measured_noise(study):
    noise = np.random.default_rng(1)
    result = lk.detect_leakage(lambda table: fit_line(table) + noise.normal(0, 1e-4, 33), study)
    assert result.verdict == "clean"


def test_detect_leakage_derives_claim_of_each_design(plots):
    def fit_designs(table):
        is_past, is_c = table["year"] < 2023, table["site"] == "C"
        designs = {
            "known_site_future": fit_line(table),
            "new_site_future": fit_line(table, None, is_past & ~is_c, ~is_past & is_c),
            "new_site_represented_time": fit_line(table, None, ~is_c, is_c),
            "known_site_represented_time": fit_line(
                table, None, table.index % 2 == 0, table.index % 2 == 1
            ),
        }
        return pd.concat(designs, names=["design"]).rename("prediction").reset_index()

    study = lk.Study(plots, "height", id="plot", time="date", site="site")
    designs = lk.detect_leakage(fit_designs, study, reruns=1).designs
    assert [design["claim"] for design in designs] == [design["design"] for design in designs]
    assert [design["verdict"] for design in designs] == ["clean", "clean", "leak", "leak"]


def test_detect_leakage_perturbs_text_target(plots):
    data = plots.assign(height=np.where(plots["height"] > 32, "tall", "short"))
    study = lk.Study(data, "height", id="plot", time="date")
    for lag, verdict in [(3, "clean"), (1, "leak")]:
        result = lk.detect_leakage(lambda t, n=lag: t.set_index("plot")["height"].shift(n), study)
        assert result.verdict == verdict


def test_split_column_does_not_turn_row_numbers_into_ids():
    data = pd.DataFrame({"date": pd.date_range("2024", periods=40), "flow": np.sin(range(40))})

    def predict(table):
        output = table["flow"].shift().iloc[7:].reset_index(drop=True).to_frame("prediction")
        return output.assign(split=np.where(output.index < 10, "train", "test"))

    result = lk.detect_leakage(predict, lk.Study(data, "flow", time="date"), reruns=2)
    assert (result.verdict, result.reason) == ("inconclusive", "failed")
