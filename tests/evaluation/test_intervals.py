"""Intervals against textbook formulas, and their coverage on a sample of the simulation."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score

import labkit as lk
from labkit.evaluation.intervals import Clusters, format_interval
from labkit.evaluation.units import make_clusters

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "intervals.py"))


def make_study(site_count=8, year_count=7, **roles):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [range(2000, 2000 + year_count), range(site_count), range(4)]
    )
    table = index.to_frame(name=["year", "site", "plot"], index=False)
    table["rain"] = rng.normal(size=len(table))
    table["height"] = 2 * table["rain"] + rng.normal(size=len(table))
    table = table.assign(x=5e5 + 1e4 * table["site"], y=5e6, region=table["site"] // 2)
    table = table.assign(transect=2 * table["site"] + table["plot"] % 2, sample=table.index)
    table["y"] += 500 * table["plot"]
    return lk.Study(table, "height", ["rain"], **(roles or {"time": "year", "site": "site"}))


@pytest.mark.parametrize(("noun", "count", "factor"), [("site", 9, 1), ("period", 4, 13 / 4)])
def test_estimate_mean_equals_scaled_t_interval_for_equal_units(noun, count, factor):
    values = np.random.default_rng(0).gamma(2, size=(count, 5))
    clusters = Clusters({noun: np.repeat(np.arange(count), 5)}, np.ones(values.size), False)
    error = stats.sem(values.mean(axis=1)) * np.sqrt(factor)
    expected = stats.t.interval(0.95, count - 1, values.mean(), error)
    assert clusters.estimate_mean(values.ravel())[1] == pytest.approx(expected)


def test_estimate_mean_equals_explicit_jackknife_for_unequal_units():
    rng = np.random.default_rng(0)
    codes, values, weights = rng.integers(9, size=60), rng.normal(size=60), rng.uniform(1, 3, 60)
    mean = np.average(values, weights=weights)
    omitted = [np.average(values[codes != c], weights=weights[codes != c]) for c in range(9)]
    shares = np.bincount(codes, weights) / weights.sum()
    error = np.sqrt(8 / 9 * ((omitted - mean) ** 2).sum())
    expected = stats.t.interval(0.95, 1 / (shares**2).sum() - 1, mean, error)
    assert Clusters({"site": codes}, weights).estimate_mean(values)[1] == pytest.approx(expected)


@pytest.mark.parametrize("period_count", [4, 6, 9, 13, 30])
def test_estimate_mean_covers_zero_under_serial_correlation(period_count):
    series = SIMULATION["draw_series"](np.random.default_rng(0), (2000, period_count), 0.6)
    clusters = Clusters({"period": np.arange(period_count)}, np.ones(period_count))
    low, high = np.transpose([clusters.estimate_mean(values)[1] for values in series])
    assert 0.88 <= np.mean((low < 0) & (high > 0)) <= 0.96


def test_estimate_score_keeps_uncertainty_of_perfect_accuracy():
    clusters = Clusters({"site": np.arange(100) % 10}, np.ones(100))
    expected = stats.binomtest(10, 10).proportion_ci(method="wilson")
    assert clusters.estimate_score(np.zeros(100), "accuracy")[1] == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(("miss_rate", "max_coverage"), [(0.7, 0.985), (0.97, 1), (0.03, 1)])
def test_estimate_balanced_accuracy_covers_mean_recall_of_rare_class(miss_rate, max_coverage):
    rng, clusters = np.random.default_rng(0), Clusters({"site": np.arange(600) % 12}, np.ones(600))
    intervals, expected = [], 1 - (miss_rate + 0.05) / 2
    for _ in range(400):
        classes = (rng.random(600) < 0.06).astype(int)
        rates = np.where(classes, miss_rate, 0.05)
        site_effects = rng.uniform(-0.9, 0.9, 12)[np.arange(600) % 12]
        error_rates = rates + np.minimum(rates, 1 - rates) * site_effects
        losses = (rng.random(600) < error_rates).astype(float)
        intervals.append(clusters.estimate_balanced_accuracy(losses, classes)[1])
    low, high = np.transpose(intervals)
    assert 0.9 <= np.mean((low < expected) & (high > expected)) <= max_coverage


def test_compare_losses_covers_gain_from_few_disagreements():
    clusters = Clusters({"site": np.arange(200) % 10}, np.ones(200))
    others = (np.random.default_rng(0).random((200, 200)) < 0.005).astype(float)
    comparisons = [clusters.compare_losses("other", 0 * row, row, "accuracy") for row in others]
    low, high = np.transpose([comparison.gain_interval for comparison in comparisons])
    assert np.mean((low < 0.005) & (high > 0.005)) >= 0.9 and np.mean(high - low) < 0.05


def test_compare_losses_gives_verdict_if_intervals_are_disjoint():
    periods = np.arange(44)
    clusters, losses = Clusters({"period": periods}, np.ones(44)), (periods - 10.0) ** 2
    comparison = clusters.compare_losses("persistence", losses, 1 + 0.1 * np.sin(periods), "mae")
    assert clusters.estimate_mean(1 - losses)[1][1] > 0
    assert comparison.interval[1] < clusters.estimate_score(losses, "mae")[1][0]
    assert comparison.verdict == "worse"


def test_compare_losses_keeps_gain_in_accuracy_below_one():
    sites = np.repeat(np.arange(5), 20)
    clusters = Clusters({"site": sites}, np.ones(100))
    comparison = clusters.compare_losses("majority", np.zeros(100), (sites > 0) * 1.0, "accuracy")
    assert comparison.gain_interval[0] < comparison.gain == 0.8 < comparison.gain_interval[1] < 1


@pytest.mark.parametrize("site", [None, "site"])
def test_claim_interval_covers_errors_that_correlate_beyond_units(site):
    rng, runs = np.random.default_rng(0), []
    table = pd.DataFrame(rng.uniform(1e5, 2e5, (300, 2)), columns=["x", "y"]).assign(
        site=range(300)
    )
    design = lk.spatial_blocks(lk.Study(table, x="x", y="y", site=site), 5000, 3)
    clusters = make_clusters(design, np.ones(300), "new", "represented")
    xy = design.study.xy[np.concatenate([fold.assess for fold in design])]
    for _ in range(200):  # a random field of mean zero, with a correlation length of 8 km
        field = np.cos(xy @ rng.normal(0, 1 / 8000, (2, 50)) + rng.uniform(0, 2 * np.pi, 50))
        runs.append(clusters.estimate_mean(field.sum(axis=1))[1])
    assert np.mean([low < 0 < high for low, high in runs]) >= 0.85


def test_claim_interval_ignores_remote_points_when_sizing_blocks():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1e5, 2e5, (200, 4)), columns=["x", "y", "rain", "height"])
    table.loc[:2, "x"] = 9e6
    study = lk.Study(table, "height", ["rain"], x="x", y="y")
    matrix = lk.claim_matrix(lk.evaluate(study, lk.random_folds(study), Ridge()))
    assert matrix["known", "represented"].interval


def test_claim_reports_balanced_accuracy_of_rare_class(tmp_path):
    table = make_study().data.assign(flooded=lambda table: table["height"] > 3.3)
    study = lk.Study(table, "flooded", ["rain"], site="site")
    result = lk.evaluate(study, lk.leave_group_out(study), LogisticRegression())
    claim = lk.claim_matrix(result)["new", "represented"]
    expected = balanced_accuracy_score(*result.values[:2])
    assert claim.balanced_accuracy == pytest.approx(expected) and expected < claim.estimate - 0.1
    lk.write_report(result, tmp_path / "report.md")
    opening = (tmp_path / "report.md").read_text("utf-8").partition("##")[0]
    assert f"balanced accuracy is {format_interval(expected, claim.balanced_interval)}" in opening


def test_clusters_refuse_one_dominant_unit():
    clusters = Clusters({"site": np.append(np.zeros(100, int), range(1, 9))}, np.ones(108))
    assert clusters.estimate_mean(np.arange(108.0))[1] is None
    assert clusters.describe() == "No interval from 9 sites: it needs 4 of similar size."


@pytest.mark.parametrize("claim", SIMULATION["CLAIMS"])
def test_interval_covers_simulated_truth(claim):
    scenario = SIMULATION["SCENARIOS"]["serial, 20 x 12"]
    result = SIMULATION["simulate_claim"](scenario, claim, 200, np.random.default_rng(0))
    assert result["coverage"] >= 0.88 and result["width"] <= 1.7


@pytest.mark.parametrize(
    ("roles", "design", "expected"),
    [
        ({}, lk.random_folds, "Interval over 8 sites and 7 periods."),
        ({}, lk.rolling_origin, "Interval over 6 periods."),
        ({}, lambda s: lk.rolling_origin(s, last=3), "No interval from 3 periods: it needs 4"),
        ({}, lambda s: lk.rolling_origin(s, last=4), "Interval over 4 periods."),
        ({}, lk.leave_group_out, "Interval over 8 sites."),
        ({}, lambda s: lk.leave_group_out(s, "region"), "Interval over 4 groups."),
        ({}, lambda s: lk.leave_group_out(s, "region").named("own"), "Interval over 4 groups."),
        ({}, lambda s: lk.leave_group_out(s, "region", 2), "Interval over 4 groups."),
        ({}, lambda s: lk.leave_group_out(s, "transect"), "Interval over 8 sites and 7"),
        ({}, lambda s: lk.leave_group_out(s, "sample", 5), "Interval over 8 sites and 7"),
        ({"id": None}, lambda s: lk.leave_group_out(s, "sample", 5), "No interval: without"),
        ({"block": "site"}, lambda s: lk.leave_group_out(s, "block", 3), "Interval over 8 groups."),
        (
            {"site": "site", "x": "x", "y": "y"},
            lambda s: lk.spatial_blocks(s, 100, 3),
            "Interval over 8 sites.",
        ),
        ({}, lambda s: lk.new_site_future(s, 4, last=6), "Interval over 8 sites and 6 periods."),
        ({}, lk.new_site_future, "No interval from 8 sites and 1 period"),
        ({}, lk.chronological_holdout, "No interval from 1 period"),
        ({"x": "x", "y": "y"}, lambda s: lk.spatial_blocks(s, 2e4, 2), "Interval over 4 blocks."),
        ({"id": None}, lk.random_folds, "No interval: without a time, site or coordinates"),
    ],
)
def test_claim_interval_uses_units_of_claim(roles, design, expected):
    study = make_study(**roles)
    matrix = lk.claim_matrix(lk.evaluate(study, design(study), Ridge(), n_jobs=1))
    (claim,) = (claim for claim in matrix.claims if claim.estimable)
    assert claim.interval_note.startswith(expected) and expected in repr(matrix)
    assert ("95% CI" in repr(matrix)) == bool(claim.interval) == expected.startswith("Interval")
    assert not claim.interval or claim.interval[0] < claim.estimate < claim.interval[1]


def test_claim_without_interval_says_that_model_scores_worse():
    study = make_study()
    model = DummyRegressor(strategy="constant", constant=50)
    matrix = lk.claim_matrix(lk.evaluate(study, lk.chronological_holdout(study), model))
    assert matrix["known", "future"].best_baseline.verdict == "unclear"
    assert "Scores worse than the best baseline" in repr(matrix)


def test_claim_matrix_scores_common_periods():
    study = make_study()
    result = lk.evaluate(study, lk.leave_group_out(study) + lk.rolling_origin(study), Ridge())
    errors = result.predictions.query("design == 'new_site' and year > 2000")["residual"]
    assert repr(lk.claim_matrix(result)).count("common to all claims") == 1
    assert f"all claims: MAE {errors.abs().mean():.3f}." in repr(lk.claim_matrix(result))


def test_compare_models_equals_paired_t_test():
    study, models = make_study(), {"mean": DummyRegressor(), "ridge": Ridge()}
    folds = lk.leave_group_out(study)
    table = lk.compare_models(models, folds + lk.leave_group_out(study, "year"), metrics="r2")
    errors = [lk.evaluate(study, folds, model).metrics["mae"][:-1] for model in models.values()]
    expected = stats.ttest_rel(*errors).confidence_interval()
    assert table.loc[1, ["gain_low", "gain_high"]].tolist() == pytest.approx(list(expected))
    assert table["verdict"].tolist() == ["reference", "better"] * 2 and table["r2"][1] > 0.7
    with pytest.raises(lk.LabkitError, match="two or more"):
        lk.compare_models([Ridge(), Ridge()], folds)


@pytest.mark.parametrize(
    ("value", "interval", "expected"),
    [
        (1234.5, None, "1,234"),
        (0.002, (-1.0, 1.004), "0.00 (95% CI -1.00 to 1.00)"),
        (2e-9, (1e-9, 3e-9), "2.00e-09 (95% CI 1.00e-09 to 3.00e-09)"),
        (0, (-0.004, 0.004), "0.00000 (95% CI -0.00400 to 0.00400)"),
        (0, (0, 0), "0.00 (95% CI 0.00 to 0.00)"),
    ],
)
def test_format_interval_shares_decimals(value, interval, expected):
    assert format_interval(value, interval) == expected
