"""Predictions, metrics and residuals of an evaluation."""

import numpy as np
import pandas as pd
import plain_portfolio as plain
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold

import labkit as lk


@pytest.fixture(scope="module")
def result(survey):
    return lk.evaluate(survey, lk.rolling_origin(survey))


def test_evaluate_matches_reference_refit(survey, result):
    splits = plain.build_folds(survey.data)
    folds = {key: fold for key, fold in splits.items() if key[0] == "rolling_origin"}
    expected = plain.build_predictions(survey.data, folds)
    pd.testing.assert_frame_equal(
        result.predictions, expected[result.predictions.columns], check_dtype=False
    )
    metrics = plain.build_metrics(expected, plain.build_registry(survey.data, folds))
    pd.testing.assert_frame_equal(
        result.metrics.drop(columns="n_train"), metrics.drop(columns="n_train"), check_dtype=False
    )
    assert result.metrics["n_train"].tolist() == [160, 320, pd.NA]


def test_evaluate_removes_rows_outside_restriction(survey):
    rows = np.flatnonzero((survey.data["site"] != "site-a") & (survey.data["year"] > 2023))
    folds = lk.rolling_origin(survey) + lk.leave_group_out(survey)
    actual = lk.evaluate(survey.restricted_to(rows), folds, Ridge())
    subset = lk.Study(
        survey.data.iloc[rows], survey.target, survey.features, time="year", site="site"
    )
    expected = lk.evaluate(subset, [lk.rolling_origin(subset), lk.leave_group_out(subset)], Ridge())
    pd.testing.assert_frame_equal(*(r.metrics.drop(columns="fold") for r in (actual, expected)))
    with pytest.raises(lk.LabkitError, match="fold"):
        lk.evaluate(survey.restricted_to(rows[:1]), folds, Ridge())


def test_classification_baseline_is_fold_local(survey):
    data = survey.data.assign(tall=survey.data[survey.target] > 33)
    study = lk.Study(data, "tall", survey.features, time="year")
    folds = lk.chronological_holdout(study)
    predictions = lk.evaluate(study, folds, LogisticRegression()).predictions
    assert set(predictions["baseline"]) == {"False"}
    assert (predictions["observed"] == "True").mean() > 0.5
    with pytest.raises(lk.LabkitError, match="task='regression'"):
        lk.evaluate(study, folds, Ridge())


@pytest.mark.parametrize(
    ("by", "column"),
    [("site", "site"), ("block", "spatial_block"), ("date", "observation_date"), ("year", "year")],
)
def test_residuals_match_pandas_groupby(result, by, column):
    expected = result.predictions.groupby(column)["residual"].mean()
    assert result.residuals(by)["bias"].to_numpy() == pytest.approx(expected.to_numpy())


def test_residuals_skip_rows_without_group(survey):
    data = survey.data.assign(crew=["b", None, "a"] * 160)
    study = lk.Study(data, survey.target, survey.features)
    result = lk.evaluate(study, lk.random_folds(study), Ridge())
    expected = result.predictions.set_index("row")["residual"].groupby(data["crew"]).mean()
    assert result.residuals("crew").set_index("crew")["bias"].to_dict() == pytest.approx(
        dict(expected)
    )


@pytest.mark.parametrize(
    ("heights", "expected"),
    [
        ([2.5] * 40, {"Q1: 2.5 to 2.5": 40}),
        ([0, 1, 2, 3] * 10, {f"Q{n + 1}: {n} to {n}": 10 for n in range(4)}),
        ([0] * 32 + [5, 9] * 4, {"Q1: 0 to 0": 32, "Q2: 5 to 9": 8}),
    ],
)
def test_residuals_by_target_merge_tied_quartiles(heights, expected):
    table = pd.DataFrame({"height": heights, "ndvi": 0.5})
    study = lk.Study(table, "height", ["ndvi"], task="regression")
    residuals = lk.evaluate(study, lk.random_folds(study), DummyRegressor()).residuals("target")
    assert list(residuals.set_index("target")["n_assess"].items()) == list(expected.items())


def test_metrics_quote_site_named_pooled(survey):
    data = survey.data.replace({"site-a": "pooled"})
    study = lk.Study(data, survey.target, survey.features, site="site")
    metrics = lk.evaluate(study, lk.leave_group_out(study), Ridge()).metrics.set_index("fold")
    assert metrics.loc[["'pooled'", "pooled"], "n_assess"].tolist() == [120, 480]


def test_evaluate_rejects_row_in_both_roles(survey):
    registry = lk.chronological_holdout(survey).registry
    folds = lk.Folds.load(survey, pd.concat([registry, registry.tail(1).assign(role="train")]))
    assert lk.audit_folds(folds).table["check"].tolist() == ["overlap"]
    assert not any(claim.estimable for claim in lk.claim_matrix(folds).claims)
    with pytest.raises(lk.LabkitError, match="both roles"):
        lk.evaluate(survey, folds)


INVALID_CALLS = {
    "table to forward design": lambda study, folds: lk.new_site_future(study.data),
    "table to shuffled design": lambda study, folds: lk.random_folds(study.data),
    "table to grouped design": lambda study, folds: lk.leave_group_out(study.data),
    "table to evaluate": lambda study, folds: lk.evaluate(study.data, folds),
    "splitter to evaluate": lambda study, folds: lk.evaluate(study, KFold()),
    "series as column name": lambda study, folds: lk.Study(study.data, study.observed),
    "list as registry": lambda study, folds: lk.Folds.load(study, [1]),
    "folds to write_report": lambda study, folds: lk.write_report(folds, "report.md"),
    "folds to class_results": lambda study, folds: lk.class_results(folds),
    "folds to plot_metrics": lambda study, folds: lk.plot_metrics(folds),
    "folds to plot_claims": lambda study, folds: lk.plot_claims(folds),
}


@pytest.mark.parametrize("call", INVALID_CALLS.values(), ids=INVALID_CALLS)
def test_public_functions_reject_wrong_argument_type(survey, result, call):
    with pytest.raises(lk.LabkitError, match="Expected"):
        call(survey, result.folds)


def test_split_rejects_reordered_rows_with_reset_index(survey, result):
    inputs = survey.data[survey.features]
    assert len(list(result.folds.split(inputs * 2))) == 2
    with pytest.raises(lk.LabkitError, match="order"):
        result.folds.split(inputs.sort_values(survey.features[1], ignore_index=True))


def test_random_holdout_rejects_string_share(survey):
    with pytest.raises(lk.LabkitError, match=r"share='0\.2'"):
        lk.random_holdout(survey, "0.2")
