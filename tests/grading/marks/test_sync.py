"""A counted mark is never lost or moved without a notice."""

import json
import random
import shutil

import pytest

from labkit.exceptions import LabkitError


@pytest.fixture
def course(stub_course):
    """Students a and b have 6 and 0 automatic points, and a has 3 more by hand."""
    stub_course.submit_work("a")
    stub_course.submit_work("b", points=0, error="too small")
    stub_course.grade()
    stub_course.blank_sheet = stub_course.sheet_path.read_bytes()
    stub_course.enter_mark("a", points=3, comment="<b>Good</b>")
    assert stub_course.grade_scores() == {"a": 9, "b": 0}
    return stub_course


def read_page(course, name):
    return (course.out / name).read_text(encoding="utf-8")


def test_override_keeps_diagnosis_and_automatic_mark(course):
    course.enter_mark("b", "report.total", points=5, comment="Agreed on appeal")
    course.enter_mark("b", "adjustment", points=-0.5, comment="Late")
    assert course.grade_scores() == {"a": 9, "b": 4.5}
    assert list(course.gradebook().to_mark) == ["0", "1"]
    assert "automatic check gave 0 of 6: Checked: too small." in read_page(
        course, "feedback/b.html"
    )
    assert "Agreed on appeal" in read_page(course, "feedback/b.html")
    assert "&lt;b&gt;Good" in read_page(course, "feedback/a.html")
    assert json.loads(read_page(course, "results/b.json"))["score"] == 4.5


@pytest.mark.parametrize("loss", ["older copy", "deleted", "emptied", "blank points"])
def test_lost_row_keeps_mark_and_is_restored(course, loss):
    {
        "older copy": lambda: course.sheet_path.write_bytes(course.blank_sheet),
        "deleted": course.sheet_path.unlink,
        "emptied": lambda: course.sheet_path.write_text(""),
        "blank points": lambda: course.enter_mark("a", points=""),
    }[loss]()
    assert course.grade_scores()["a"] == 9
    assert "lost or reverted" in course.notices
    assert ["3", "<b>Good</b>"] in [[row["points"], row["comment"]] for row in course.read_sheet()]
    assert (course.grade_scores()["a"], course.notices) == (9, "")


def test_older_copy_does_not_revert_change_but_adds_its_own_marks(course):
    older_copy = course.sheet_path.read_bytes()
    course.enter_mark("a", points=4)
    assert course.grade_scores()["a"] == 10
    assert "a writing.why from 3 to 4" in course.notices
    course.sheet_path.write_bytes(older_copy)
    course.enter_mark("a", comment="Clear")
    course.enter_mark("b", points=1)
    assert course.grade_scores() == {"a": 10, "b": 1}
    assert "lost or reverted" in course.notices
    course.enter_mark("a", points=3)
    assert course.grade_scores()["a"] == 9


def test_remove_keyword_deletes_comment_or_mark(course):
    course.enter_mark("a", comment="remove")
    assert course.grade_scores()["a"] == 9
    assert "Good" not in read_page(course, "feedback/a.html")
    course.enter_mark("a", points="Remove")
    assert course.grade_scores()["a"] == 6
    assert list(course.gradebook().to_mark) == ["1", "1"]


@pytest.mark.parametrize("points", [3, 1])
def test_rewritten_answer_needs_marking_again(course, points):
    course.submit_work("a", answer="Another answer.")
    assert course.grade_scores()["a"] == 6
    assert "To mark again" in course.notices
    assert "a writing.why" in course.notices
    assert "writing.why: The work changed" in read_page(course, "index.html")
    assert "Good" not in read_page(course, "feedback/a.html")
    course.enter_mark("a", comment="A comment does not confirm the points")
    assert course.grade_scores()["a"] == 6
    course.enter_mark("a", points=points)
    assert (course.grade_scores()["a"], course.notices) == (6 + points, "")
    assert "Changed after" not in read_page(course, "index.html")


def test_mark_typed_before_regrade_belongs_to_earlier_answer(course):
    course.enter_mark("b", points=4)
    course.submit_work("b", answer="Another answer.", points=0)
    assert course.grade_scores()["b"] == 0


def test_mark_from_copy_made_before_resubmission_is_not_counted(course):
    course.submit_work("b", answer="Another answer.", points=0)
    course.grade()
    course.sheet_path.write_bytes(course.blank_sheet)
    course.enter_mark("b", points=4)
    assert course.grade_scores()["b"] == 0
    assert "Not counted" in course.notices
    course.enter_mark("b", points=4)
    assert course.grade_scores()["b"] == 4


def test_deleting_pages_does_not_confirm_outdated_mark(course):
    course.submit_work("a", answer="Another answer.")
    course.grade()
    course.write_sheet([row | {"page": ""} for row in course.read_sheet()])
    assert course.grade_scores()["a"] == 6


@pytest.mark.parametrize(
    ("resubmission", "is_kept"),
    [
        ({"points": 6}, False),
        ({"points": 0, "error": "too large"}, False),
        ({"points": 0, "error": "too small", "answer": "Another answer."}, True),
    ],
)
def test_override_counts_only_for_same_automatic_result(course, resubmission, is_kept):
    course.enter_mark("b", "report.total", points=5)
    course.grade()
    course.submit_work("b", **resubmission)
    assert course.grade_scores()["b"] == (5 if is_kept else resubmission["points"])
    assert course.gradebook().to_mark["b"] == ("1" if is_kept else "2")
    if not is_kept:
        course.enter_mark("b", "report.total", points="remove")
        course.grade()
        assert course.gradebook().to_mark["b"] == "1"


def test_marks_survive_reworded_messages_and_rewrapped_answers(course):
    course.enter_mark("b", "report.total", points=5)
    course.grade()
    course.wording = "Reworded"
    course.submit_work("a", answer="\r\nBecause.\r\n")
    assert course.grade_scores(rerun=True) == {"a": 9, "b": 5}


def test_merged_journals_combine_marks_and_show_conflicts(course):
    copy = shutil.copytree(course.out, course.directory / "copy")
    course.enter_mark("a", points=4)
    course.grade()
    original, course.out = course.out, copy
    course.enter_mark("a", points=1)
    course.enter_mark("b", points=2)
    course.grade()
    shutil.copytree(original / "journal", copy / "journal", dirs_exist_ok=True)
    assert course.grade_scores() == {"a": 6, "b": 2}
    assert "conflict: a writing.why" in course.notices
    course.enter_mark("a", points=4)
    assert course.grade_scores() == {"a": 10, "b": 2}


def test_missing_journal_file_stops_grading(course):
    shutil.rmtree(course.out / "journal")
    with pytest.raises(LabkitError, match="has 0 of its 1 events"):
        course.grade()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_edits_and_regrades_never_lose_or_move_mark(stub_course, seed):
    course, generator = stub_course, random.Random(seed)
    students = ["1.1", "1.10", "007", "Zoë"]
    work = {student: {"answer": "First.", "points": 0} for student in students}
    # By student and rule: the points, and the answer or automatic result they were given for.
    marks, copies, graded_work = {}, [], {}

    def get_basis(student, rule):
        key = {"writing.why": "answer", "report.total": "points"}.get(rule)
        return graded_work[student].get(key)

    def get_points(student, rule, default):
        points, basis = marks.get((student, rule), (None, None))
        return default if points is None or basis != get_basis(student, rule) else points

    def grade_and_compare(graded_ids):
        graded_work.update({student: dict(work[student]) for student in graded_ids})
        path = course.submissions if graded_ids == students else course.submissions / graded_ids[0]
        assert course.grade_scores(path) == {
            student: get_points(student, "report.total", graded_work[student]["points"])
            + get_points(student, "writing.why", 0)
            + get_points(student, "adjustment", 0)
            for student in students
        }
        copies.append(course.sheet_path.read_bytes())

    for student in students:
        course.submit_work(student, **work[student])
    grade_and_compare(students)
    for step in range(24):
        student = generator.choice(students)
        action = generator.choice(["mark", "mark", "resubmit", "restore", "delete", "blank"])
        if action == "mark":
            rule = generator.choice(["writing.why", "report.total", "adjustment"])
            points = generator.choice([1, 2, 3, "remove"])
            page = f"feedback/{student}.html"
            rows = [row for row in course.read_sheet() if row["page"].startswith(page)]
            has_row = any(row["rule"] == rule for row in rows)
            course.enter_mark(student, rule, points=points, **{} if has_row else {"page": page})
            # An earlier value looks like an older copy, and is entered again as the notice says.
            while course.grade_scores() and "lost or reverted" in course.notices:
                course.enter_mark(student, rule, points=points)
            marks[student, rule] = None if points == "remove" else points, get_basis(student, rule)
        elif action == "resubmit":
            work[student] |= generator.choice([{"answer": f"{step}."}, {"points": step / 4}])
            course.submit_work(student, **work[student])
        elif action == "restore":
            course.sheet_path.write_bytes(generator.choice(copies))
        elif action == "delete":
            course.write_sheet([row for row in course.read_sheet() if generator.random() < 0.6])
        else:
            course.write_sheet([row | {"points": ""} for row in course.read_sheet()])
        grade_and_compare(generator.choice([students, [student]]))
