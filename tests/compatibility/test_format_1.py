"""Files that release 0.1.0 wrote open whole, and its documented examples run."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import labkit as lk
from labkit.cli import app

FORMAT_1 = Path(__file__).with_name("format_1")
EXPECTED_TOTALS = {"s1": 19.5, "s2": 15, "s3": 17}
EXPECTED_COMMENTS = {"s1": "±2 µg/L", "s2": "Two days late", "s3": "Agreed on appeal"}
CANVAS_GRADEBOOK = """\
Student,ID,SIS User ID,SIS Login ID,Section,Ponds (7)
Points Possible,,,,,20
Student 1,101,s1,s1,A,
Student 2,102,s2,s2,A,
Student 3,103,s3,s3,A,
"""


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def extract_archives(*names):
    for name in names:
        with zipfile.ZipFile(FORMAT_1 / f"{name}.zip") as archive:
            archive.extractall()


def export_totals():
    Path("canvas.csv").write_text(CANVAS_GRADEBOOK, encoding="utf-8")
    run_command("export", "canvas", "marks", "canvas.csv")
    return pd.read_csv("canvas-filled.csv").dropna().set_index("SIS User ID")["Ponds (7)"].to_dict()


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_export_reads_stored_marks_without_regrading():
    extract_archives("marks")
    assert export_totals() == EXPECTED_TOTALS


@pytest.mark.slow
def test_grade_keeps_stored_manual_marks():
    extract_archives("marks", "ponds", "submissions")
    run_command("grade", "submissions", "--module", "ponds", "--out", "marks", "--jobs", 1)
    assert export_totals() == EXPECTED_TOTALS
    for student, comment in EXPECTED_COMMENTS.items():
        assert comment in Path(f"marks/feedback/{student}.html").read_text(encoding="utf-8")


def test_stored_module_starts_and_checks():
    extract_archives("ponds", "submissions")
    run_command("start", "course", "--module", "ponds", "--student", "s1", "--no-open")
    with zipfile.ZipFile("submissions/s1.zip") as archive:
        archive.extractall("course/portfolio/ponds")
    assert json.loads(run_command("check", "course/portfolio/ponds", "--json"))["score"] == 17


def test_stored_registry_loads_with_same_rows():
    extract_archives("fold_registry")
    roles = {"id": "observation_id", "time": "observation_date", "site": "site"}
    study = lk.Study(lk.load_fixture("vegetation"), "vegetation_height_cm", **roles)
    columns = ["design", "fold", "observation_id", "role", "cutoff"]
    lk.Folds.load(study, "fold_registry.csv").save("saved.csv")
    stored, saved = (
        pd.read_csv(name, dtype=str)[columns].sort_values(columns, ignore_index=True)
        for name in ("fold_registry.csv", "saved.csv")
    )
    pd.testing.assert_frame_equal(saved, stored)


@pytest.mark.slow
@pytest.mark.parametrize("module_name", ["temporal", "spatial", "capstone"])
def test_stored_submission_earns_all_automatic_points(module_name):
    submission = FORMAT_1 / f"packed_{module_name}.zip"
    run_command("grade", submission, "--module", module_name, "--out", "marks", "--jobs", 1)
    assert pd.read_csv("marks/gradebook.csv")[["status", "score"]].values.tolist() == [["ok", 80]]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["readme", "reference", "spatial"])
def test_released_examples_run(page):
    source = (FORMAT_1 / f"examples_{page}.txt").read_text(encoding="utf-8")
    exec(compile(source, page, "exec"), {})
