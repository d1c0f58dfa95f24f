"""A tiny module of an instructor's own, and quick ways to make and mark a class for it."""

import csv
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from unittest.mock import patch

import pytest

from labkit.checks import Marks, Result
from labkit.grading import batch, scheduling
from labkit.grading.pipeline import Outcome
from labkit.io.archives import write_files
from labkit.io.tables import read_table

RUBRIC = """
from pathlib import Path

import pandas as pd

from labkit.checks import Rubric, Rule, Verdict, failed, passed


def data(student):
    return {"plots.csv": pd.DataFrame({"height": [1, 2, len(student or "")]})}


def total(work):
    expected = work.tables["plots.csv"]["height"].sum()
    text = work.text("total.txt")
    return passed() if text == str(expected) else failed(f"The total is not {text}.")


def written(work):
    return Verdict("needs_human", "A person marks this.", answer=work.text("why.md"))


RUBRIC = Rubric(
    title="Plots",
    data=data,
    study=None,
    rules=[
        Rule("report.total", 6, "The total is right", total),
        Rule("writing.why", 4, "Why it matters", written, guide="Look for the word leak."),
    ],
    report="total.txt",
    prose=("why.md",),
)
"""
SOLVE = """
    heights = open("data/plots.csv").read().split()[1:]
    with open("total.txt", "w") as file:
        file.write(str(sum(map(int, heights))))
"""


@dataclass
class Course:
    directory: Path

    SOLVE = SOLVE

    def __post_init__(self):
        self.module, self.submissions, self.out = (
            self.directory / name for name in ("plots", "submissions", "marks")
        )
        files = {"rubric.py": RUBRIC, "template/why.md": "", "source/portfolio.py": SOLVE}
        write_files({name: text.encode() for name, text in files.items()}, self.module)

    @staticmethod
    def notebook(*sources, **metadata):
        cell = {"cell_type": "code", "id": "copied", "outputs": [], "metadata": metadata}
        cells = [cell | {"source": dedent(source).splitlines(True)} for source in sources]
        kernel = {"kernelspec": {"name": "conda-env-geo-py", "display_name": "geo"}}
        return json.dumps({"cells": cells, "metadata": kernel, "nbformat": 4}, indent=1).encode()

    def work(self, *sources):
        return {
            "checkpoint.ipynb": self.notebook(*sources or [SOLVE]),
            "why.md": b"Because.",
            "labkit.toml": b'module = "plots"',
        }

    def write_submission(self, student, *sources, files=None):
        write_files(self.work(*sources) | (files or {}), self.submissions / student)

    def edit_rubric(self, old, new):
        path = self.module / "rubric.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def grade(self, submissions=None, limits=None, **options):
        """Grade with cold kernels, which start soonest for notebooks that import nothing."""
        options = {"cold": True, "jobs": 1} | options
        with patch.object(batch, "Limits", (lambda **_: limits) if limits else batch.Limits):
            return batch.grade(submissions or self.submissions, self.module, self.out, **options)

    def gradebook(self):
        return read_table(self.out / "gradebook.csv", text=True).fillna("").set_index("student")

    def build_command(self, *arguments):
        return [sys.executable, "-m", "labkit", *map(str, arguments)]

    def labkit(self, *arguments, **options):
        command = self.build_command(*arguments)
        return subprocess.run(
            command, capture_output=True, text=True, cwd=self.directory, **options
        )


class StubCourse(Course):
    """A course with no worker or kernel: a submission states its own automatic points."""

    wording = "Checked"

    @property
    def sheet_path(self):
        return self.out / "marks.csv"

    def submit_work(self, student, answer="Because.", points=6, error="none"):
        result = json.dumps([points, error]).encode()
        self.write_submission(student, files={"why.md": answer.encode(), "result.json": result})

    def grade(self, submissions=None, **options):
        return super().grade(submissions, no_sandbox=True, **options)

    def execute_job(self, job):
        files = job.submission.files
        points, error = json.loads(files.get("result.json", '[0, ""]'))
        status, answer = "pass" if points == 6 else "fail", files.get("why.md", b"").decode()
        results = (
            Result("report.total", status, points, 6, f"{self.wording}: {error}."),
            Result("writing.why", "needs_human", 0, 4, self.wording, answer=answer),
        )
        return Outcome(job.submission.status, "", Marks(results))

    def read_sheet(self):
        with self.sheet_path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def write_sheet(self, rows):
        with self.sheet_path.open("w", encoding="utf-8", newline="") as file:
            columns = ["student", "rule", "points", "max_points", "comment", "page"]
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(rows)

    def enter_mark(self, student, rule="writing.why", **cells):
        """Edit the last row of `student` and `rule`, or add one."""
        rows = self.read_sheet()
        matches = [row for row in rows if (row["student"], row["rule"]) == (student, rule)]
        if not matches:
            rows += (matches := [{"student": student, "rule": rule}])
        matches[-1].update(cells)
        self.write_sheet(rows)

    def grade_scores(self, submissions=None, **options):
        """Grade, keep the notices, and return the score by student."""
        result = self.grade(submissions, **options)
        self.notices = " ".join(result.notices)
        return {row.student.id: row.score for row in result.rows}


@pytest.fixture
def course(tmp_path):
    return Course(tmp_path)


@pytest.fixture
def stub_course(tmp_path, monkeypatch):
    course = StubCourse(tmp_path)
    monkeypatch.setattr(scheduling, "execute_job", course.execute_job)
    return course
