import ast
from pathlib import Path

import pandas as pd
import pytest

import labkit as lk
from labkit.datasets import FEATURES, SEED, TARGET, vegetation, vegetation_study
from lessons.temporal.support.drift_cases import MECHANISMS, METADATA, drift_case, practice_case
from lessons.temporal.support.leak_hunt import CANDIDATES, leak_hunt, practice_provenance

SOURCES = Path(__file__).parents[3] / "lessons" / "temporal" / "source"
SEEDS = [*range(38), 2**32 - 1, 2**63]


@pytest.fixture(scope="module")
def diagnose():
    """The function that lesson 3 teaches, taken from the lesson itself."""
    lesson = ast.parse((SOURCES / "03_leaks_and_drift.py").read_text(encoding="utf-8"))
    lesson.body = [node for node in lesson.body if isinstance(node, ast.FunctionDef)]
    names = {"pd": pd, "lk": lk, "features": FEATURES, "target": TARGET, "suspects": METADATA}
    exec(compile(lesson, "lesson 3", "exec"), names)
    return names["diagnose"]


@pytest.mark.parametrize("seed", SEEDS)
def test_lesson_diagnosis_finds_mechanism_among_decoys(seed, diagnose):
    case = drift_case(seed)
    diagnosis = diagnose(case.table)
    gap, decoys = diagnosis.loc[case.mechanism, "gap"], diagnosis["gap"].drop(case.mechanism)
    assert sorted(diagnosis["n_unfamiliar"]) == [0, 80, 80, 80]
    assert gap > max(3, 2.5 * decoys.abs().max())
    assert diagnosis.loc[case.mechanism, "mae_familiar"] < 2


def test_drift_case_schema_is_independent_of_mechanism():
    cases = [drift_case(seed) for seed in SEEDS]
    assert {case.mechanism for case in cases} == set(MECHANISMS)
    assert len({(repr(case), str(case.table.dtypes), case.table.shape) for case in cases}) == 1


def test_drift_case_round_trips_through_csv(tmp_path):
    table = drift_case(7).table
    table.to_csv(tmp_path / "case.csv", index=False)
    pd.testing.assert_frame_equal(lk.read_table(tmp_path / "case.csv"), table, check_exact=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_audit_features_finds_exactly_the_leaky_candidates(seed):
    hunt, study = leak_hunt(seed), vegetation_study(vegetation(seed))
    names = [*FEATURES, *hunt.candidates]
    audit = lk.audit_features(lk.rolling_origin(study), hunt.provenance, names)
    pairs = study.data.merge(hunt.provenance, on="year")
    expected = pairs["feature"][pairs["available_timestamp"] > pairs["observation_date"]]
    assert set(audit.failed) == set(expected) == hunt.leaky
    assert 2 <= len(hunt.leaky) < len(hunt.candidates)


def test_leak_hunt_balances_leaks_over_candidates():
    hunts = [leak_hunt(seed) for seed in range(200)]
    assert all(60 < sum(name in hunt.leaky for hunt in hunts) < 120 for name in CANDIDATES)


def test_lessons_use_no_student_case_or_candidate():
    lessons = "".join(path.read_text(encoding="utf-8") for path in SOURCES.glob("0*.py"))
    assert "practice_case(" in lessons
    assert not [name for name in (*CANDIDATES, "drift_case(", "leak_hunt(") if name in lessons]
    assert set(practice_provenance()["feature"]).isdisjoint(CANDIDATES)
    shared_target = drift_case(SEED).table[TARGET]
    assert not any(practice_case(letter).table[TARGET].equals(shared_target) for letter in "ABCDE")
