import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from labkit.exceptions import LabkitError
from labkit.execution.sandbox import get_unavailable_reason
from labkit.grading.gradebook import read_class_rows
from labkit.grading.marks.sync import sync_marksheet
from labkit.grading.store import open_store

pytestmark = pytest.mark.skipif(get_unavailable_reason() is not None, reason="no sandbox here")


@pytest.mark.slow
def test_grade_executes_only_changed_submissions(course):
    course.write_submission("a")
    course.write_submission("b", "1 / 0")
    assert course.grade().executed == 2
    assert course.grade().executed == 0

    course.edit_rubric('"report.total", 6', '"report.total", 8')
    assert course.grade().executed == 0
    assert list(course.gradebook().score) == ["8", "0"]

    (course.out / "marks.csv").write_text("student,rule,points,comment\nb,writing.why,3,\n")
    course.write_submission("b")
    course.write_submission("c")
    assert course.grade().executed == 2
    assert list(course.gradebook().score) == ["8", "11", "8"]

    course.edit_rubric("[1, 2,", "[5, 2,")
    assert course.grade().executed == 3


@pytest.mark.slow
def test_grade_retries_timeout_alone(course, tmp_path):
    log = tmp_path / "log"
    note = f"import time; log = open('{log}', 'a+', 1); log.write('%s\\n'); log.seek(0)"
    course.write_submission(
        "a", note % "a", "if log.read().count('a') == 1: time.sleep(99)", course.SOLVE
    )
    course.write_submission("b", note % "b", course.SOLVE)
    course.grade(timeout=2, no_sandbox=True)
    assert log.read_text().split() == ["a", "b", "a"]
    assert list(course.gradebook().status) == ["ok", "ok"]


@pytest.mark.slow
def test_grade_isolates_rule_crash_to_one_student(course, monkeypatch, tmp_path_factory):
    """Workers and kernels are forked from one server, but share no other state."""
    monkeypatch.setenv("COURSE_SECRET", "oh")
    monkeypatch.setattr(tempfile, "tempdir", str(temp_directory := tmp_path_factory.mktemp("temp")))
    injected_error = (
        "    import os\n"
        "    if text == 'crash': os._exit(1)\n"
        "    assert text != 'raise', os.environ['COURSE_SECRET']\n"
    )
    course.edit_rubric("    return passed()", injected_error + "    return passed()")
    for student in ("crash", "raise"):
        course.write_submission(student, f"open('total.txt', 'w', 1).write('{student}')")
    course.write_submission(
        "sound",
        "import os, sys; assert 'COURSE_SECRET' not in os.environ",
        "assert not [name for name in sys.modules if name.startswith('_labkit_module')]",
        # This would deadlock if the server had started OpenMP's threads.
        "import xgboost; xgboost.XGBRegressor(n_jobs=2).fit([[1], [2]], [1, 2])",
        course.SOLVE,
    )
    course.grade(cold=False)
    table = course.gradebook()
    assert list(table.status) == ["marker_error", "ok", "ok"]
    assert (list(table.score), list(table.to_mark)) == (["", "0", "6"], ["2", "2", "1"])
    assert "AssertionError: oh" in (course.out / "index.html").read_text()
    assert not list(temp_directory.iterdir())


@pytest.mark.slow
def test_grade_resumes_after_kill_and_leaves_no_process(course):
    course.write_submission("a")
    course.grade()
    marks = course.out / "marks.csv"
    rows = "".join(f"{student};writing.why;2,5;fine\r\n" for student in "abcd")
    marks.write_bytes(typed := f"student;rule;points;comment\r\n{rows}".encode())
    for student in "bcd":
        course.write_submission(student, "import time; time.sleep(1)", course.SOLVE)
    arguments = ["grade", course.submissions, "--module", course.module, "--out", course.out]
    with subprocess.Popen(course.build_command(*arguments, "--jobs", 1, "--cold")) as run:
        while not (course.out / "runs/b.json").exists():
            assert run.poll() is None
            time.sleep(0.02)
        started = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    assert started
    alive = psutil.wait_procs(started, timeout=20)[1]
    assert [process for process in alive if process.status() != "zombie"] == []

    assert course.grade().executed == 2
    resumed = (course.out / "gradebook.csv").read_bytes()
    assert course.grade(rerun=True).executed == 4
    assert (course.out / "gradebook.csv").read_bytes() == resumed
    assert list(course.gradebook().score) == ["8.5"] * 4
    assert marks.read_bytes() == typed


@pytest.mark.slow
def test_class_page_lists_shared_variants_and_prose(course):
    prose = b"The future is hard to predict, because next year is not like any year before it."
    course.write_submission("a", files={"labkit.toml": b'student = "s1"', "why.md": prose})
    course.write_submission("b", files={"labkit.toml": b'student = "S1"'})
    wrong = "open('total.txt', 'w').write('0')"
    course.write_submission(
        "c", wrong, files={"labkit.toml": b'student = "s3"', "why.md": prose.upper()}
    )
    course.grade()
    page = (course.out / "index.html").read_text()
    link = '<a href="feedback/{0}.html">{0}</a>'.format
    shared_work = page.split("Shared work")[1]
    variant, identical = shared_work.split("The variant “s1”")[1].split("Identical prose")
    assert f"{link('a')}, {link('b')}" in variant
    assert f"{link('a')}, {link('c')}" in identical
    assert "The total is not 0." in page.split("Commonest mistakes")[1]


def test_grade_rejects_foreign_output_directory(stub_course):
    course = stub_course
    course.write_submission("a")
    course.out.mkdir()
    (course.out / "gradebook.csv").write_text("mine")
    with pytest.raises(LabkitError, match="labkit did not write"):
        course.grade()
    (course.out / "class.json").write_text(json.dumps({"module": "other", "students": []}))
    with pytest.raises(LabkitError, match="holds marks for other"):
        course.grade()
    assert (course.out / "gradebook.csv").read_text() == "mine"


def test_grade_updates_one_student_and_keeps_others(stub_course):
    course = stub_course
    for student in "abc":
        course.submit_work(student, points=1)
    roster = course.directory / "roster.csv"
    roster.write_text("student,name\na,One\nb,Two\nc,Three\n")
    course.grade(roster=roster)
    course.enter_mark("a", points=2)
    course.submissions = course.directory / "resubmissions"
    course.submit_work("b")
    for options in ({"roster": roster}, {"timeout": 300}):
        assert course.grade_scores(**options) == {"a": 3, "b": 6, "c": 1}
        assert course.notices.endswith("results are kept (--remove ID removes one): a, c.")
    assert list(course.gradebook().name) == ["One", "Two", "Three"]
    assert (course.out / "feedback/a.html").exists()

    course.edit_rubric("Plots", "Field plots")
    assert course.grade_scores(remove=["a"]) == {"b": 6, "c": 1}
    assert "held back from export: c." in course.notices
    assert not (course.out / "feedback/a.html").exists()
    assert "a" not in course.grade_scores(roster=roster)
    course.submit_work("a", points=1)
    assert course.grade_scores()["a"] == 3


def test_grade_replaces_only_own_unmodified_outputs(stub_course):
    course = stub_course
    course.submit_work("a")
    course.grade()
    note = course.out / "questions/note.txt"
    note.write_text("mine")
    course.grade()
    assert note.read_text() == "mine"
    for name in ("feedback/a.html", "gradebook.csv"):
        (course.out / name).write_text("edited")
        with pytest.raises(LabkitError, match="Cannot replace"):
            course.grade()
        assert (course.out / name).read_text() == "edited"


@pytest.mark.parametrize("options", [{"jobs": -1}, {"timeout": 0}])
def test_grade_rejects_invalid_option(stub_course, options):
    with pytest.raises(LabkitError, match=f"{next(iter(options))} must be"):
        stub_course.grade(**options)


def test_grade_lists_each_roster_row_once_under_any_of_its_ids(stub_course):
    course = stub_course
    roster = course.directory / "canvas.csv"
    roster.write_text("Student,ID,SIS Login ID,Section\nOne,101,s1,A\nTwo,102,s2,A\n")
    course.submit_work("s1")
    assert course.grade_scores(roster=roster) == {"102": 0, "s1": 6}
    course.submit_work("s2")
    assert course.grade_scores(course.submissions / "s2", roster=roster) == {"s1": 6, "s2": 6}


def test_open_store_migrates_format_1_and_reports_resubmission(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility/format_1/marks.zip", tmp_path)
    path = tmp_path / "marks/runs/s2.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"resubmitted": True}))
    assert sync_marksheet(open_store(tmp_path / "marks"))[0].endswith("earlier work: s2.")
    store = open_store(tmp_path / "marks")
    assert sync_marksheet(store) == []
    assert [row.score for row in read_class_rows(store)] == [19.5, 15, 17]
