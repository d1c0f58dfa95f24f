"""An instructor's whole workflow, with real portfolios and a real spreadsheet program."""

import csv
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from labkit.cli import app
from labkit.course.build import write_solution
from labkit.course.modules import find_module
from labkit.execution.sandbox import get_unavailable_reason
from labkit.io.archives import create_zip, list_directory, read_entries
from labkit.io.notebooks import create_notebook, parse_notebook, serialize_notebook

pytestmark = pytest.mark.slow

CANVAS_GRADEBOOK = """\
Student,ID,SIS Login ID,Section,Portfolio (42)
    Points Possible,,,,50.00
Solved,101,s1,A,
Faulty,102,s2,A,
No notebook,103,s3,A,
Missing,104,s4,A,
"""
DELETE_DIAGNOSIS = "import os; os.remove('drift_diagnosis.csv')"  # audit.drift_case: 4 points


def run_command(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def create_portfolio_zip(student, *extra_sources):
    write_solution(find_module("temporal"), Path(student), student)
    files = read_entries(list_directory(Path(student)))
    notebook = parse_notebook(files["checkpoint.ipynb"], student)
    notebook["cells"] += create_notebook(("code", source) for source in extra_sources)["cells"]
    return create_zip(files | {"checkpoint.ipynb": serialize_notebook(notebook).encode()})


@pytest.mark.skipif(get_unavailable_reason() is not None, reason="no sandbox here")
def test_canvas_download_becomes_filled_gradebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uploads = {
        "solved_101_9001_s1.zip": create_portfolio_zip("s1"),
        "विद्यार्थी_LATE_102_9002_s2-1.zip": create_portfolio_zip("s2", DELETE_DIAGNOSIS),
        "nonotebook_103_9003_report.pdf": b"%PDF",
    }
    Path("download.zip").write_bytes(create_zip(uploads))
    Path("canvas.csv").write_text(CANVAS_GRADEBOOK)
    options = "--module=temporal", "--out=marks", "--roster=canvas.csv", "--jobs=1"
    assert "4 students: 2 ok" in run_command("grade", "download.zip", *options)

    sheet = pd.read_csv("marks/marks.csv")
    sheet["points"] = sheet["max_points"] - (sheet["student"] == 102)  # 20 and 15 points
    sheet.to_csv("marks/marks.csv", index=False)
    with Path("marks/marks.csv").open("a") as file:
        file.write("102,audit.drift_case,1,Agreed on appeal\n102,adjustment,-5,Two days late\n")
    assert "Ran 0 notebooks" in run_command("grade", "download.zip", *options)
    assert "Agreed on appeal" in Path("marks/feedback/102.html").read_text(encoding="utf-8")

    output = run_command("export", "canvas", "marks", "canvas.csv")
    assert "Held back as no_notebook" in output
    filled = pd.read_csv("canvas-filled.csv", dtype=str, keep_default_na=False)
    assert list(filled["Portfolio (42)"][1:]) == ["50.00", f"{(76 + 1 + 15 - 5) / 2:.2f}", "", ""]


def save_with_libreoffice(path, delimiter, language_id):
    """Open and save `path`, with the detection of numbers and dates of a Windows language id."""
    output_directory = path.parent.with_name("saved")
    command = [
        "soffice",
        f"-env:UserInstallation={path.parent.with_name('profile').as_uri()}",
        "--headless",
        f"--infilter=CSV:44,34,76,1,,{language_id},false,true",
        "--convert-to",
        f"csv:Text - txt - csv (StarCalc):{ord(delimiter)},34,76",
        "--outdir",
        output_directory,
        path,
    ]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    (output_directory / path.name).replace(path)


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_marks_survive_libreoffice_round_trip(stub_course):
    course = stub_course
    comments = {
        "007": "Good, but short",
        "7": 'Quote "both" folds;\nthen compare them',
        "1.10": "Très bien",
        "1.1": "- see me",
        "1-2": "",
        "mar-12": "",
        "12e3": "",
        "123456789012345678": "",
        "123456789012345679": "",
        "=1+1": "",
        "TRUE": "",
        "2024-01-17": "",
        "विद्यार्थी": "±2 µg/L",
    }
    points = {student: index / 4 for index, student in enumerate(comments)}
    for student in comments:
        course.submit_work(student)
    students = list(course.grade_scores())
    rows = zip(course.read_sheet(), students, strict=True)
    course.write_sheet(
        [row | {"points": points[id_], "comment": comments[id_]} for row, id_ in rows]
    )

    save_with_libreoffice(course.sheet_path, ";", language_id=1033)
    with course.sheet_path.open(encoding="utf-8-sig", newline="") as file:
        assert "007" not in [row["student"] for row in csv.DictReader(file, delimiter=";")]
    result = course.grade()
    assert {row.student.id: row.score - 6 for row in result.rows} == points
    assert {row.student.id: row.get_mark("writing.why").comment for row in result.rows} == comments
    assert result.notices == []
