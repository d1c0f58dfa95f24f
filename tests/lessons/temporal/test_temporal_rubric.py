"""The temporal rubric on the reference solution's files, and on mutations of them."""

import re
import shutil

import numpy as np
import pandas as pd
import plain_portfolio as plain
import pytest
import rule_oracles as oracles
from solved_portfolio import run_solution

from labkit.course.modules import find_module

STUDENT = "s-1042"
RANGE_COLUMNS = ["train_min", "train_max", "assess_min", "assess_max"]
MUTATIONS_BY_FILE = {
    plain.REGISTRY: oracles.REGISTRY_MUTATIONS,
    plain.PREDICTIONS: oracles.PREDICTION_MUTATIONS,
    plain.REPORT: oracles.REPORT_MUTATIONS
    | {"drift row dropped": oracles.edit_text(r"^\| *sentinel2\\?_ndvi *\| *\d+ *\|.*\n", "")},
    "range_comparison.csv": {
        "maximum changed": oracles.change_column("train_max", oracles.select_row, lambda v: v + 1)
    },
    "leak_hunt.csv": {
        "flag negated": oracles.change_column("leaks", oracles.select_row, lambda v: ~v)
    },
    "predictor_availability.csv": {"row dropped": oracles.TABLE_MUTATIONS["row dropped"]},
    "drift_diagnosis.csv": {
        "mechanism unknown": oracles.change_column(
            "mechanism", oracles.select_row, lambda _: "none"
        )
    },
}
MUTATIONS = [(file, name) for file, mutations in MUTATIONS_BY_FILE.items() for name in mutations]
PAIRS = np.random.default_rng(0).permutation(len(MUTATIONS))[:20].reshape(-1, 2)
CASES = [[mutation] for mutation in MUTATIONS] + [[MUTATIONS[a], MUTATIONS[b]] for a, b in PAIRS]


@pytest.fixture(scope="module")
def solution(tmp_path_factory):
    return run_solution(find_module("temporal"), tmp_path_factory.mktemp("solution"), STUDENT)


@pytest.fixture
def directory(solution, tmp_path):
    return shutil.copytree(solution, tmp_path / "portfolio")


def mark_portfolio(directory):
    return find_module("temporal").mark_directory(directory, STUDENT)


def list_predicates(directory, solution):
    data = pd.read_csv(
        directory / "data/structured_validation_data.csv", index_col="observation_id"
    )
    paths = (directory / name for name in (plain.REGISTRY, plain.PREDICTIONS, plain.REPORT))
    oracle = oracles.Oracle(
        data,
        plain.TARGET,
        plain.CONTEXT_COLUMNS,
        lambda train, assess: plain.predict_fold(train, assess, data),
        *paths,
    )

    def has_valid_cutoffs():
        cutoffs = oracle.registry.query("design != 'random'").groupby(oracles.KEYS).cutoff.first()
        dates = ([rows.observation_date for rows in oracle.folds[key]] for key in cutoffs.index)
        return all(
            a.max() <= cutoff < b.min() for (a, b), cutoff in zip(dates, cutoffs, strict=True)
        )

    def is_new_site_future():
        folds = oracle.get_design("new_site_future")
        return len(folds) > 1 and all(
            train.year.max() < assess.year.min() and set(train.site).isdisjoint(assess.site)
            for train, assess in folds
        )

    def has_true_ranges():
        names = [*plain.FEATURES, plain.TARGET]
        parts = (data[data.year < 2025], data[data.year == 2025])
        expected = pd.concat([part[names].agg(["min", "max"]) for part in parts]).T
        tables = (
            pd.read_csv(directory / "range_comparison.csv"),
            oracles.read_markdown_table(oracle.report, "train_min"),
        )
        return all(
            oracles.is_close(t.set_index("column").reindex(names)[RANGE_COLUMNS], expected, 0.06)
            for t in tables
        )

    def equals_solution(name):
        return lambda: pd.read_csv(directory / name).equals(pd.read_csv(solution / name))

    return oracle.list_predicates() | {
        "registry.cutoffs": has_valid_cutoffs,
        "registry.chronological": lambda: oracle.is_expanding("chronological", [2025]),
        "registry.rolling_origin": lambda: oracle.is_expanding("rolling_origin", [2024, 2025]),
        "registry.new_site_future": is_new_site_future,
        "audit.ranges": has_true_ranges,
        "audit.availability": equals_solution("predictor_availability.csv"),
        "audit.leak_hunt": equals_solution("leak_hunt.csv"),
        "audit.drift_case": equals_solution("drift_diagnosis.csv"),
    }


def test_solution_satisfies_every_rule_and_predicate(directory, solution):
    marks = mark_portfolio(directory)
    for rule_id, predicate in list_predicates(directory, solution).items():
        assert predicate(), rule_id
        assert marks[rule_id].status == "pass", marks[rule_id].message


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(CASES)), ids=[str(case) for case in CASES])
def test_rubric_passes_no_rule_that_mutation_falsifies(directory, solution, seed):
    rng = np.random.default_rng(seed)
    for file, name in CASES[seed]:
        MUTATIONS_BY_FILE[file][name](directory / file, rng)
    rules = mark_portfolio(directory).rules
    assert oracles.find_false_passes(rules, list_predicates(directory, solution)) == []
    assert "fail" in {rule.status for rule in rules} or "not_attempted" in {
        r.status for r in rules if r.id.startswith("registry")
    }


def test_ranges_require_drift_table_in_report(directory):
    path = directory / plain.REPORT
    text = path.read_text(encoding="utf-8").partition("## Drift")[0]
    path.write_text(text, encoding="utf-8")
    result = mark_portfolio(directory)["audit.ranges"]
    assert (result.status, result.points) == ("fail", 1)
    assert "no drift table" in result.message
    ranges = pd.read_csv(directory / "range_comparison.csv", index_col="column")[RANGE_COLUMNS]
    path.write_text(text + ranges.rename_axis(None).to_markdown(floatfmt=".2f"), encoding="utf-8")
    assert mark_portfolio(directory)["audit.ranges"].status == "pass"


def test_drift_diagnosis_accepts_one_column_saved_with_index(directory):
    path = directory / "drift_diagnosis.csv"
    pd.read_csv(path)[["mechanism"]].to_csv(path)
    assert mark_portfolio(directory)["audit.drift_case"].points == 4


def test_audits_accept_unnamed_index_and_synonyms(directory):
    path = directory / "leak_hunt.csv"
    pd.read_csv(path, index_col="feature").rename_axis(None).to_csv(path)
    path = directory / "range_comparison.csv"
    names = {"column": "feature", "assess_min": "test_min", "assess_max": "test_max"}
    pd.read_csv(path).rename(columns=names).to_csv(path, index=False)
    marks = mark_portfolio(directory)
    assert marks["audit.leak_hunt"].status == marks["audit.ranges"].status == "pass"


def test_human_marker_gets_report_prose_and_folds(directory):
    claim = "In 2026 the MAE will be 2.10 cm."
    with (directory / plain.REPORT).open("a", encoding="utf-8") as report:
        report.write(claim)
    for name in ("interpretation.md", "challenge.md"):
        (directory / name).write_text("My answer.")
    marks = mark_portfolio(directory)
    assert marks["writing.interpretation"].answer == "My answer."
    assert claim in marks["writing.interpretation"].context
    pattern = r"new_site_future fold \S+ trains on 240 rows \(site-b, site-c, site-d; 2023, 2024\)"
    assert re.search(pattern, marks["writing.challenge"].context)
