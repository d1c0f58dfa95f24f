"""The progress page, the choice of portfolio, and the status of a packed zip."""

import json
import shutil

import pytest

import labkit as lk
from labkit.course.checkpoints import MIME
from labkit.course.modules import find_module
from labkit.course.progress import (
    WELCOME,
    compute_zip_comment,
    get_zip_path,
    get_zip_status,
    render_progress,
    select_portfolios,
)
from labkit.course.start import create_workspace
from labkit.grading.intake.sources import collect_sources
from labkit.io.archives import create_zip
from labkit.io.notebooks import iter_display_data, read_notebook, serialize_notebook

MODULES = [find_module("temporal"), find_module("capstone")]


@pytest.fixture(scope="module")
def started_course(tmp_path_factory):
    create_workspace(directory := tmp_path_factory.mktemp("course"), MODULES, "a.b@c")
    return directory


@pytest.fixture
def course(started_course, tmp_path):
    return shutil.copytree(started_course, tmp_path / "course")


def pass_checkpoints(path):
    notebook = read_notebook(path, keep_outputs=True)
    for _, data in iter_display_data(notebook):
        if MIME in data:
            data[MIME] = dict.fromkeys(data[MIME], "pass")
    path.write_text(serialize_notebook(notebook), encoding="utf-8")


def test_progress_points_to_first_unfinished_lesson_then_portfolio(course):
    lessons = sorted(course.glob("lessons/temporal/*.ipynb"))
    pass_checkpoints(lessons[0])
    lessons[1].write_text("damaged")
    assert render_progress(course)["text/plain"] == f"Next: lessons/temporal/{lessons[1].name}"
    shutil.copy(MODULES[0].lessons[1], lessons[1])
    for lesson in lessons:
        pass_checkpoints(lesson)
    assert render_progress(course)["text/plain"] == "Next: portfolio/temporal/checkpoint.ipynb"


def test_start_refreshes_welcome_and_keeps_own_cells(course):
    notebook = json.loads((course / WELCOME).read_bytes())
    notebook["cells"].append({"cell_type": "markdown", "id": "a", "source": "My notes"})
    (course / WELCOME).write_text(json.dumps(notebook))
    pass_checkpoints(min(course.glob("lessons/temporal/*.ipynb")))
    assert create_workspace(course, MODULES, None) == 0
    _, progress, notes = read_notebook(course / WELCOME, keep_outputs=True)["cells"]
    assert notes["source"] == "My notes"
    assert "lessons/temporal/02" in progress["outputs"][0]["data"]["text/plain"]


def test_select_portfolios_resolves_names_lessons_and_course(course, invoke_cli):
    temporal, capstone = (course / "portfolio" / module.name for module in MODULES)
    for argument in (capstone, course / "capstone", course / "lessons" / "capstone"):
        assert select_portfolios(argument) == [capstone]
    assert select_portfolios(course) == [temporal]
    (capstone / "memo.md").write_text("My answer.")
    assert select_portfolios(course) == [capstone]
    (temporal / "drift.md").write_text("My answer.")
    assert select_portfolios(course) == [temporal, capstone]
    with pytest.raises(lk.LabkitError, match="--out takes one portfolio"):
        invoke_cli("pack", course, "--out", course / "both.zip")


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("memo.md", "Write", "Wrote", "stale"),
        ("helpers.py", "", "x = 1", "stale"),
        ("checkpoint.ipynb", "import json", "import os", "stale"),
        ("checkpoint.ipynb", '"execution_count": null', '"execution_count": 1', "current"),
        ("capstone_report.md", "", "An output", "current"),
    ],
)
def test_zip_is_stale_only_after_work_changes(course, invoke_cli, name, old, new, expected):
    portfolio = course / "portfolio" / "capstone"
    assert get_zip_status(portfolio) == "missing"
    get_zip_path(portfolio).write_bytes(create_zip({}, comment=compute_zip_comment(portfolio)))
    path = portfolio / name
    path.write_text((path.read_text("utf-8") if old else "").replace(old, new), "utf-8")
    assert get_zip_status(portfolio) == expected
    assert ("is out of date" in invoke_cli("check", portfolio)) == (expected == "stale")


@pytest.mark.parametrize("suffix", ["", " (1)", "(2)", "-1"])
def test_marker_reads_student_id_from_zip_name(started_course, tmp_path, suffix):
    path = get_zip_path(started_course / "portfolio" / "capstone")
    assert path.name == "a.b@c.capstone.labkit.zip"
    for name in (f"{path.stem}{suffix}.zip", "x.capstone.zip"):
        (tmp_path / name).write_bytes(create_zip({"checkpoint.ipynb": b"{}"}))
    assert [source.student.id for source in collect_sources(tmp_path)[0]] == ["a.b@c", "x.capstone"]


def test_build_writes_solved_notebooks_but_never_over_student_work(course, invoke_cli, tmp_path):
    invoke_cli("build", "capstone", "--solved", solved := tmp_path / "solved")
    for path in (*solved.glob("lessons/capstone/*.ipynb"), *solved.glob("portfolio/*/*.ipynb")):
        assert "= ..." not in (text := path.read_text("utf-8"))
        assert "your code here" not in text
    assert "ridge regression" in (solved / "portfolio/capstone/memo.md").read_text("utf-8")
    assert len(list(solved.rglob("*.ipynb"))) == 2
    with pytest.raises(lk.LabkitError, match="Cannot replace"):
        invoke_cli("build", "capstone", "--solved", course)
