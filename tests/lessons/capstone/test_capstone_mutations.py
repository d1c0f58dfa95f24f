"""No capstone rule passes a mutation of the solution's files of which it is false."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import rule_oracles as oracles
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from solved_portfolio import run_solution

from labkit.course.modules import find_module

pytestmark = pytest.mark.slow
FILES = ("capstone_fold_registry.csv", "capstone_predictions.csv", "capstone_report.md")
MUTATIONS_BY_FILE = {
    FILES[0]: oracles.REGISTRY_MUTATIONS,
    FILES[1]: oracles.PREDICTION_MUTATIONS,
    FILES[2]: {
        "row dropped": oracles.REPORT_MUTATIONS["row dropped"],
        "MAE changed": oracles.REPORT_MUTATIONS["MAE changed"],
        "headline changed": oracles.edit_text(r"MAE: 1", "MAE: 0"),
    },
    "deployment.json": {
        "claim changed": oracles.edit_text("known_site_future", "new_site_future"),
        "leak declared": oracles.edit_text(r"\]", ', "Next_Tmin"]'),
        "feature removed": oracles.edit_text('"Present_Tmax", ', ""),
    },
}
MUTATIONS = [(file, name) for file, mutations in MUTATIONS_BY_FILE.items() for name in mutations]


@pytest.fixture(scope="module")
def solution(tmp_path_factory):
    return run_solution(find_module("capstone"), tmp_path_factory.mktemp("solution"))


@pytest.fixture(scope="module")
def data(solution):
    table = pd.read_csv(solution / "data/seoul_temperature.csv", index_col="record_id")
    table = table.dropna(subset=["station", "Date", "Next_Tmax"])
    return table.assign(year=table.Date.str[:4].astype(int))


def list_predicates(directory, data):
    declaration = json.loads((directory / "deployment.json").read_text())
    features = declaration["features"]

    def predict_rows(train, assess):
        model = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), Ridge())
        return model.fit(train[features], train.Next_Tmax).predict(assess[features])

    oracle = oracles.Oracle(
        data, "Next_Tmax", ["year", "station"], predict_rows, *(directory / name for name in FILES)
    )

    def supports_claim():
        folds = oracle.get_design("rolling_origin")
        assessed = pd.concat(assess for _, assess in folds)
        cutoffs = oracle.registry.query("design == 'rolling_origin' and role == 'assess'").cutoff
        return (
            declaration["claim"] == "known_site_future"
            and all(train.year.max() < assess.year.min() for train, assess in folds)
            and sorted(assessed.index) == sorted(data.index[data.year >= assessed.year.min()])
            and (cutoffs < data.Date[cutoffs.index]).all()
        )

    def has_true_headline():
        rows = oracle.predictions.query("design == 'rolling_origin'")
        forecasts = (rows.prediction, data.LDAPS_Tmax_lapse[rows.index])
        expected = [(forecast - data.Next_Tmax[rows.index]).abs().mean() for forecast in forecasts]
        stated = re.findall(r"(?:Expected|forecast) MAE: ([\d.]+)", oracle.report)
        return supports_claim() and oracles.is_close(stated, expected)

    predicates = oracle.list_predicates()
    return predicates | {
        "audit.declaration": lambda: set(features) <= set(data),
        "audit.leak": lambda: "Next_Tmin" not in features and predicates["predictions.model"](),
        "registry.claim": supports_claim,
        "report.claim": has_true_headline,
    }


def test_solution_satisfies_every_rule_and_predicate(solution, data):
    predicates = list_predicates(solution, data)
    for rule in find_module("capstone").mark_directory(solution).rules:
        if rule.id in predicates:
            assert predicates[rule.id](), rule.id
            assert rule.status == "pass", rule.message


@pytest.mark.parametrize("seed", range(len(MUTATIONS)), ids=[str(case) for case in MUTATIONS])
def test_rubric_passes_no_rule_that_mutation_falsifies(solution, data, tmp_path, seed):
    directory = shutil.copytree(solution, tmp_path / "portfolio")
    file, name = MUTATIONS[seed]
    MUTATIONS_BY_FILE[file][name](directory / file, np.random.default_rng(seed))
    rules = find_module("capstone").mark_directory(directory).rules
    assert oracles.find_false_passes(rules, list_predicates(directory, data)) == []
    assert any(
        rule.points < rule.max_points
        for rule in rules
        if not rule.id.startswith(("writing", "notebook", "audit.selection"))
    )
