from pathlib import Path

from labkit.checks import Marks, Result
from labkit.grading.gradebook import Row
from labkit.grading.pages.overview import find_overlaps, rank_concerns, rank_mistakes
from labkit.grading.pages.render import render_feedback
from labkit.grading.store import Record, Store
from labkit.grading.students import Student

STORE = Store(Path("absent"), "plots", rules={"skipped": {"see": "lesson 3", "guide": ""}})


def create_result(rule, status, points, max_points, **fields):
    return Result(rule, status, points, max_points, f"About {rule}.", rule, **fields)


def create_row(student, *results, status="ok", cause="", late=""):
    record = Record(status, cause, Marks(results), student, ("files",))
    return Row(Student(student, late=late), record, {})


def test_feedback_opens_with_three_largest_losses_and_their_hints():
    row = create_row(
        "s1",
        create_result("small", "fail", 9, 10),
        create_result("unreadable", "fail", 0, 1, hints=("Try `save`.",)),
        create_result("waiting", "blocked", 0, 8, waits_for=("unreadable",)),
        create_result("partial", "fail", 2, 5),
        create_result("skipped", "not_attempted", 0, 7, hints=("Start here.",)),
        create_result("unmarked", "needs_human", 0, 20),
    )
    opening = render_feedback(STORE, row).split("Most worth fixing")[1].split("All your marks")[0]
    expected = ["−9 points", "<code>save</code>", "Start here.", "See lesson 3", "About partial"]
    assert sorted(expected, key=opening.index) == expected
    assert opening.count("<h3>") == 3


def test_rank_mistakes_orders_by_points_lost_and_counts_unattempted_work():
    small, skipped = (
        create_result("small", "fail", 1, 2),
        create_result("skipped", "not_attempted", 0, 7),
    )
    rows = [
        create_row("s1", small, skipped),
        create_row("s2", small, create_result("skipped", "pass", 7, 7)),
        create_row("s3", small, skipped, status="missing"),
    ]
    actual = [
        (item.title, item.lost_points, item.unattempted_count) for item in rank_mistakes(rows)
    ]
    assert actual == [("skipped", 7, 1), ("small", 2, 0)]


def test_rank_concerns_orders_by_urgency_then_score():
    full, low, zero = (create_result("total", "fail", points, 10) for points in (9, 3, 0))
    rows = [
        create_row("fine", full),
        create_row("late", full, late="2 h late"),
        create_row("low", low),
        create_row("lowest", zero),
        create_row("stopped", full, status="error", cause="Cell 2 raised."),
        create_row("unreadable", zero, status="damaged", cause="Cut short."),
    ]
    concerns = rank_concerns(STORE, rows, find_overlaps(rows))
    assert [row.student.id for row, _ in concerns] == [
        "unreadable",
        "stopped",
        "lowest",
        "low",
        "late",
    ]
    assert concerns[1][1] == ["Cell 2 raised."]
