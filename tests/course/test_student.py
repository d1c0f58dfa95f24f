"""A student starts, is helped at each step, and is marked on their original variant."""

import json
import shutil

import pandas as pd
import pytest

import labkit as lk
from labkit.course.build import execute_and_save_notebook, write_solution
from labkit.course.checkpoints import MIME
from labkit.course.modules import find_module
from labkit.io.notebooks import create_notebook, serialize_notebook

pytestmark = pytest.mark.slow
TEMPORAL = find_module("temporal")


@pytest.fixture(scope="module")
def started_course(invoke_cli, tmp_path_factory):
    course = tmp_path_factory.mktemp("started_course") / "my course"
    invoke_cli("start", course, "--student", "S-007", "--no-open")
    return course


@pytest.fixture
def course(started_course, tmp_path):
    return shutil.copytree(started_course, tmp_path / "course")


@pytest.fixture(scope="module")
def solution(tmp_path_factory):
    directory = tmp_path_factory.mktemp("solution")
    write_solution(TEMPORAL, directory, "s-007")
    execute_and_save_notebook(directory / "checkpoint.ipynb", "The solution")
    return directory


@pytest.fixture
def solved(solution, tmp_path):
    return shutil.copytree(solution, tmp_path / "solved")


def get_failures(directory):
    return {
        rule.id: rule.message for rule in TEMPORAL.mark_directory(directory, "s-007").unfinished
    }


def test_start_restores_missing_files_and_keeps_work(invoke_cli, course):
    portfolio = course / "portfolio" / "temporal"
    (portfolio / "drift.md").write_text("mine")
    survey = portfolio / "data" / "structured_validation_data.csv"
    original = survey.read_bytes()
    survey.unlink()
    assert "Added 1 file" in invoke_cli("start", course, "--no-open")
    assert (portfolio / "drift.md").read_text() == "mine"
    assert (
        survey.read_bytes()
        == original
        != (course / "lessons/temporal/data" / survey.name).read_bytes()
    )
    with pytest.raises(lk.LabkitError, match="started for student S-007"):
        invoke_cli("start", course, "--student", "x", "--no-open")


def test_check_gives_blank_portfolio_zero_and_next_step(invoke_cli, course):
    portfolio = course / "portfolio" / "temporal"
    execute_and_save_notebook(portfolio / "checkpoint.ipynb", "The blank")
    marks = json.loads(invoke_cli("check", portfolio, "--json"))
    assert (marks["format"], marks["score"], marks["max_score"]) == (1, 0, 100)
    assert {rule["status"] for rule in marks["rules"]} == {"not_attempted"}
    assert "Next: The registry loads. There is no temporal_fold_registry.csv" in invoke_cli(
        "check", portfolio
    )


def test_solution_earns_every_automatic_point_for_each_student(invoke_cli, tmp_path):
    # benchmarks/marking.py asserts the same of a whole class.
    for number in range(10):
        write_solution(TEMPORAL, tmp_path / "class" / f"s{number}", f"s{number}")
    invoke_cli("grade", tmp_path / "class", "--module", "temporal", "--out", tmp_path / "marks")
    gradebook = pd.read_csv(tmp_path / "marks" / "gradebook.csv")
    assert gradebook[["status", "score"]].values.tolist() == [["ok", 80]] * 10


def test_mark_ignores_submitted_data(solved):
    shutil.rmtree(solved / "data")
    assert get_failures(solved) == {}
    assert TEMPORAL.mark_directory(solved, "someone else")["registry.file"].status == "fail"


def make_text_edit(name, old, new):
    return lambda directory: (directory / name).write_text(
        (directory / name).read_text("utf-8").replace(old, new), "utf-8"
    )


def write_wrong_mechanism(directory):
    correct = pd.read_csv(directory / "drift_diagnosis.csv")["mechanism"].item()
    (directory / "drift_diagnosis.csv").write_text(
        f"mechanism\n{'sensor' if correct != 'sensor' else 'phenology'}\n"
    )


@pytest.mark.parametrize(
    ("mutate", "rule", "explanation"),
    [
        (
            make_text_edit("checkpoint.ipynb", '"execution_count": 3', '"execution_count": null'),
            "notebook.executed",
            "has not been run",
        ),
        (make_text_edit("checkpoint.ipynb", '"cells"', '"cel'), "notebook.executed", "damaged"),
        (
            make_text_edit("reflections.md", "Management.", "*Write your answer here.*"),
            "writing.complete",
            "template's text",
        ),
        (
            make_text_edit("interpretation.md", "Finally,", "word " * 150),
            "writing.length",
            "350 to 500",
        ),
        (
            lambda directory: (directory / "interpretation.md").write_text("word " * 349),
            "writing.length",
            "has 349 words",
        ),
        (
            make_text_edit("leak_hunt.csv", "False", "True"),
            "audit.leak_hunt",
            "do not follow from the records",
        ),
        (
            make_text_edit("predictor_availability.csv", "True", "False"),
            "audit.availability",
            "synthetic",
        ),
        (
            make_text_edit("range_comparison.csv", "train_min,train_max", "train_max,train_min"),
            "audit.ranges",
            "train_min is wrong",
        ),
        (write_wrong_mechanism, "audit.drift_case", "do not point to"),
        (
            lambda directory: (directory / "temporal_figure.png").write_text("x"),
            "notebook.figure",
            "not a picture",
        ),
    ],
)
def test_mistake_fails_only_its_own_rule(solved, mutate, rule, explanation):
    mutate(solved)
    ((rule_id, message),) = get_failures(solved).items()
    assert rule_id == rule
    assert explanation in message


def test_mark_accepts_boolean_spellings_and_windows_prose(solved):
    make_text_edit("leak_hunt.csv", "True", "np.True_")(solved)
    make_text_edit("leak_hunt.csv", "False", "no")(solved)
    (solved / "challenge.md").write_text(
        (solved / "challenge.md").read_text("utf-8"), "cp1252", newline="\r\n"
    )
    assert get_failures(solved) == {}


def test_checkpoint_shows_status_and_never_raises(tmp_path):
    answers = ["...", "'many'", "7720", "np.int64(7723)"]
    cells = ["import numpy as np, labkit as lk", "lk.check('usable_rows')"]
    cells += [f"usable_rows = {answer}\nlk.check('usable_rows')" for answer in answers]
    (tmp_path / "n.ipynb").write_text(
        serialize_notebook(create_notebook(("code", cell) for cell in cells))
    )
    outputs = [
        cell["outputs"][0]["data"]
        for cell in execute_and_save_notebook(tmp_path / "n.ipynb", "It")["cells"][1:]
    ]
    statuses = [data[MIME]["usable_rows"] for data in outputs]
    assert statuses == ["not_attempted", "not_attempted", "fail", "fail", "pass"]
    assert [data["text/html"].count("<details>") for data in outputs] == [2, 2, 2, 2, 0]
