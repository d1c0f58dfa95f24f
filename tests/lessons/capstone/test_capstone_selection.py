"""Choosing the capstone's model on the assessed rows costs points, and on other rows does not."""

import json
from dataclasses import replace
from functools import partial

import pytest

import labkit as lk
from labkit.checks import Marks
from labkit.checks.rules import apply_rules
from labkit.course.modules import find_module
from labkit.course.progress import describe_pending_points
from lessons.capstone.support.seoul import FORECAST, TARGET, candidate_model

pytestmark = pytest.mark.slow
FEATURES = [FORECAST, "Present_Tmax", "LDAPS_CC3"]
MODELS = [("ridge", FEATURES), ("splines", FEATURES)]
FEATURE_SETS = [("ridge", FEATURES), ("ridge", [FORECAST])]


def write_portfolio(candidates, selection_year, directory):
    """Stand in for a notebook that selects on `selection_year`, and assesses 2017."""
    find_module("capstone").write_data(directory)
    table = lk.read_table(directory / "data/seoul_temperature.csv").dropna(subset=TARGET)
    years = table["Date"].dt.year
    train, validation = table[years < selection_year], table[years == selection_year]

    def compute_mae(candidate):
        name, features = candidate
        model = candidate_model(name).fit(train[features], train[TARGET])
        return (model.predict(validation[features]) - validation[TARGET]).abs().mean()

    model, features = min(candidates, key=compute_mae)
    declaration = {"claim": "known_site_future", "model": model, "features": features}
    (directory / "deployment.json").write_text(json.dumps(declaration))
    study = lk.Study(table, TARGET, features, id="record_id", time="Date", site="station")
    lk.chronological_holdout(study).save(directory / "capstone_fold_registry.csv")
    return ""


def mark_selection(directory, run_notebook):
    work = replace(find_module("capstone").create_work(directory), run_notebook=run_notebook)
    rules = [rule for rule in work.rubric.rules if rule.id == "audit.selection"]
    return apply_rules(rules, work).rules[0]


@pytest.mark.parametrize(
    ("candidates", "year", "points", "text"),
    [
        (MODELS, 2017, 0, " model, not "),
        (FEATURE_SETS, 2017, 0, "other features"),
        (MODELS + FEATURE_SETS, 2016, 8, "without the assessed rows"),
    ],
)
def test_selection_rule_charges_only_choice_on_assessed_year(
    tmp_path, candidates, year, points, text
):
    run_notebook = partial(write_portfolio, candidates, year)
    run_notebook(tmp_path)
    result = mark_selection(tmp_path, run_notebook)
    assert result.points == points
    assert text in result.message


@pytest.mark.parametrize(("year", "points"), [(2016, 8), (2017, 0)])
def test_selection_rule_considers_each_design_with_quoted_mae(tmp_path, year, points):
    def run_notebook(directory):
        write_portfolio(FEATURE_SETS, year, directory)
        study = find_module("capstone").create_work(directory).study
        folds = lk.chronological_holdout(study, cutoff=2015).named("two_summers")
        folds += lk.chronological_holdout(study)
        folds.save(directory / "capstone_fold_registry.csv")
        rows = lk.evaluate(study, folds, candidate_model("ridge")).predictions
        rows.eval("prediction = observed + 1").to_csv(directory / "capstone_predictions.csv")
        (directory / "capstone_report.md").write_text("Expected MAE: 1.00")
        return ""

    run_notebook(tmp_path)
    assert mark_selection(tmp_path, run_notebook).points == points


def test_selection_rule_gives_no_verdict_without_evidence(tmp_path):
    write_portfolio(MODELS[:1], 2016, tmp_path)
    result = mark_selection(tmp_path, None)
    assert result.status == "blocked"
    assert describe_pending_points(Marks((result,))) == "; 8 more are not checked yet"
    assert mark_selection(tmp_path, lambda _: "Code cell 2: KeyError.").status == "needs_human"
