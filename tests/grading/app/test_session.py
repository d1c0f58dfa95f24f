import asyncio
import json
import shutil
from dataclasses import replace

import pytest

from labkit.exceptions import LabkitError
from labkit.grading.app.publisher import Publisher
from labkit.grading.app.session import Session
from labkit.grading.marks.guides import GUIDE, resolve_items
from labkit.grading.marks.journal import MarkEvent, hash_values
from labkit.grading.marks.sync import merge_marks
from labkit.grading.store import lock_directory

RULE = "writing.why"


def get_row(session, student):
    return session.rows[hash_values(student)]


def get_points(session, student="s1", rule=RULE):
    session.refresh_rows()
    return get_row(session, student).get_mark(rule).points


def get_target(session, student, rule=RULE):
    row = get_row(session, student)
    head_ids = [head.id for head in row.heads.get(rule, [])]
    return [hash_values(student), hash_values(row.get_basis(rule)), *head_ids]


def save_mark(session, student="s1", points=None, items=(), rule=RULE, target=None, **fields):
    keys = tuple(list(session.items)[index] for index in items)
    draft = MarkEvent("", rule, points, items=keys, **{"author": "A"} | fields)
    session.save_mark(draft, [target or get_target(session, student, rule)])


def reweight_item(session, index, points):
    key, item = list(session.items.items())[index]
    parents = tuple(head.id for head in session.journal.heads[GUIDE].get(key, []))
    session.save_item(MarkEvent("", RULE, points, item.comment, parents=parents, author="A"), key)


def publish_files(session):
    publisher = Publisher(session)
    asyncio.run(publisher.update_files())
    return " ".join([*publisher.notices, publisher.error]).strip()


@pytest.fixture
def session(graded_course):
    return Session(graded_course.out)


def test_resolve_items_reads_only_list_lines_with_points():
    guide = "Intro [1] here\n  - [1] One\n* [.5] Half \r\n- [-2] Minus\n- [ ] Task\n- [x] Done"
    items = resolve_items({RULE: {"guide": guide}}, {}).values()
    assert [(item.points, item.comment) for item in items] == [
        (1, "One"),
        (0.5, "Half"),
        (-2, "Minus"),
    ]


def test_item_points_update_everyone_who_has_the_item(graded_course, session):
    save_mark(session, "s1", items=[0, 1])
    save_mark(session, "s2", items=[2])
    save_mark(session, "s3", points=2)
    assert [get_points(session, student) for student in ("s1", "s2", "s3")] == [3.5, 0, 2]
    for item_points, expected in [(1, "4.5"), (9, "6"), (2, "5.5")]:  # at most the rule's 4
        reweight_item(session, 0, item_points)
        assert publish_files(session) == ""
        assert list(graded_course.gradebook().score) == [expected, "2", "4", "2"]
        last_row = [row for row in graded_course.read_sheet() if row["student"] == "s1"][-1]
        assert float(last_row["points"]) == float(expected) - 2
    page = (graded_course.out / "feedback/s1.html").read_text(encoding="utf-8")
    assert "5.5 of 10" in page
    assert "Gives a remedy" in page
    assert "Overclaims" not in page
    assert "Be generous" not in page
    assert (graded_course.grade_scores()["s1"], graded_course.notices) == (5.5, "")


def test_mark_keeps_points_when_rubric_rewords_its_item(graded_course, session):
    save_mark(session, items=[0, 1])
    graded_course.edit_rubric("[1.5]", "[1]")
    assert graded_course.grade_scores()["s1"] == 5
    graded_course.edit_rubric("Names the leak", "Finds the leak")
    assert graded_course.grade_scores()["s1"] == 5
    session = Session(graded_course.out)
    items = [session.items[key] for key in get_row(session, "s1").get_mark(RULE).items]
    assert [(item.comment, item.origin) for item in items] == [
        ("Names the leak", "retired"),
        ("Gives a remedy", ""),
    ]
    reweight_item(session, 3, 3)
    assert graded_course.grade_scores()["s1"] == 6


def test_feedback_shows_hints_of_written_rule_only_below_full_points(graded_course):
    graded_course.edit_rubric("written, guide=", 'written, hints=("Reread part 2.",), guide=')
    graded_course.enter_mark("s1", points=3)
    graded_course.enter_mark("s2", points=4)
    graded_course.grade()
    pages = (graded_course.out / f"feedback/{student}.html" for student in ("s1", "s2", "s3"))
    assert ["Reread part 2." in path.read_text("utf-8") for path in pages] == [True, False, False]


def test_undo_reverts_own_changes_in_order_after_restart(graded_course, session):
    save_mark(session, items=[0])
    save_mark(session, items=[0, 1])
    reweight_item(session, 0, 1)
    save_mark(session, "s2", points=4, author="B")
    for expected in (3.5, 2, None):
        session = Session(graded_course.out)
        session.undo_change("A")
        assert (get_points(session), get_points(session, "s2")) == (expected, 4)
    with pytest.raises(LabkitError, match="no change to undo"):
        session.undo_change("A")


def test_undo_keeps_later_mark_of_another_marker(session):
    save_mark(session, points=1)
    save_mark(session, points=3, author="B")
    session.undo_change("A")
    assert get_row(session, "s1").has_conflict(RULE)
    assert 3 in [head.points for head in get_row(session, "s1").heads[RULE]]


def test_equal_totals_of_different_items_conflict(session):
    reweight_item(session, 1, 2)
    target = get_target(session, "s1")
    save_mark(session, items=[0], target=target)
    save_mark(session, items=[0], target=target)  # a repeated request
    assert get_points(session) == 2
    save_mark(session, items=[1], target=target, author="B")
    assert get_row(session, "s1").has_conflict(RULE)


def test_merge_shows_conflicts_of_marks_and_items(graded_course, session, tmp_path):
    other = Session(shutil.copytree(graded_course.out, tmp_path / "copy"))
    for copy, points in ((session, 1), (other, 3)):
        save_mark(copy, points=points)
        reweight_item(copy, 0, points)
    save_mark(other, "s2", items=[0])
    save_mark(other, "s3", items=[1])
    (notice,) = merge_marks(other.directory, session.store)
    assert notice == f"Merged 4 changes from {other.directory}. Marks in conflict: 1."
    assert [get_points(session, student) for student in ("s1", "s2", "s3")] == [None, None, 1.5]
    save_mark(session, points=2)
    reweight_item(session, 0, 2.5)
    merge_marks(other.directory, session.store)
    assert [get_points(session, student) for student in ("s1", "s2")] == [2, 2.5]


def test_sheet_edit_replaces_app_mark_only_if_the_sheet_showed_it(graded_course, session):
    old_rows = graded_course.read_sheet()
    save_mark(session, items=[0])
    publish_files(session)
    graded_course.enter_mark("s1", comment="Good")
    publish_files(session)
    assert get_row(session, "s1").get_mark(RULE).items
    graded_course.enter_mark("s1", points=3)
    assert "from 2 to 3" in publish_files(session)

    save_mark(session, "s2", points=4)
    publish_files(session)
    graded_course.write_sheet(old_rows)
    graded_course.enter_mark("s2", points=1)
    assert "Marked differently" in publish_files(session)
    assert (get_points(session), get_points(session, "s2")) == (3, None)
    graded_course.enter_mark("s2", points=2.5)
    publish_files(session)
    assert get_points(session, "s2") == 2.5


def test_save_mark_rejects_answer_that_was_regraded(graded_course, session):
    target = get_target(session, "s1")
    graded_course.submit_work("s1", "Rewritten.")
    graded_course.grade()
    session.refresh_rows()
    with pytest.raises(LabkitError, match="graded again"):
        save_mark(session, points=4, target=target)


@pytest.mark.parametrize(
    ("rule", "points", "message"),
    [
        (RULE, 5, "0 to 4"),
        (RULE, -1, "0 to 4"),
        ("report.total", 5, "reason"),
        ("adjustment", -1, "reason"),
    ],
)
def test_save_mark_rejects_invalid_mark(session, rule, points, message):
    with pytest.raises(LabkitError, match=message):
        save_mark(session, points=points, rule=rule)
    assert not session.journal.batches


def test_next_answer_skips_marked_identical_and_leased_answers(session):
    first, second, third = session.answers[RULE]
    assert sorted(map(len, (first, second, third))) == [1, 1, 2]
    session.lease_answer("B", RULE, second)
    assert session.find_pending_answer("A", RULE, first[0]) == third[0]
    assert session.find_pending_answer("B", RULE, first[0]) == second[0]
    assert session.find_pending_answer("A", RULE, third[0]) == first[0]


def test_publisher_waits_for_grade_and_reports_invalid_sheet(graded_course, session):
    save_mark(session, points=4)
    with lock_directory(graded_course.out):
        assert "Another labkit command" in publish_files(session)
    graded_course.enter_mark("s2", points="many")
    assert "'many' is not valid" in publish_files(session)
    assert graded_course.gradebook().score["s1"] == "6"


def test_session_explains_directory_without_guides(graded_course):
    path = graded_course.out / "class.json"
    index = json.loads(path.read_text())
    path.write_text(json.dumps({key: index[key] for key in ("module", "students")}))
    with pytest.raises(LabkitError, match="Run the same `labkit grade` command"):
        Session(graded_course.out)


def test_merge_keeps_both_marks_if_neither_sheet_was_imported(graded_course, session, tmp_path):
    graded_course.enter_mark("s1", points=3)
    copy = shutil.copytree(graded_course.out, tmp_path / "copy")
    graded_course.enter_mark("s1", points=1)
    merge_marks(copy, session.store)
    publish_files(session)
    assert {head.points for head in get_row(session, "s1").heads[RULE]} == {1, 3}
    assert get_points(session) is None


@pytest.mark.parametrize("in_sheet", [False, True])
def test_merge_after_regrade_counts_only_unchanged_answers(graded_course, tmp_path, in_sheet):
    copy = replace(graded_course)
    copy.out = shutil.copytree(graded_course.out, tmp_path / "copy")
    for student in ("s1", "s2", "s3"):
        if in_sheet:
            copy.enter_mark(student, points=3, comment="Good")
        else:
            save_mark(Session(copy.out), student, points=3, comment="Good")
    graded_course.submit_work("s1", "A new answer.")
    graded_course.submit_work("s2", "No idea.", points=6)
    graded_course.submit_work("s3", "Another new answer.")
    graded_course.grade()
    save_mark(session := Session(graded_course.out), "s3", points=1)
    for _ in range(2):
        merge_marks(copy.out, session.store)
        publish_files(session)
        graded_course.grade()
        assert [get_points(session, student) for student in ("s1", "s2", "s3")] == [None, 3, 1]
        assert get_row(session, "s1").outdated_rules == [RULE]
        assert get_row(session, "s2").comments == {RULE: "Good"}
