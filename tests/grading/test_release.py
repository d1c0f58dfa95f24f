"""Releases of the small test module: variants, groups, settings and lateness."""

import json
import re
import shutil
import zipfile

import pytest

import labkit as lk
from labkit.course.modules import Module, check_portfolio, find_module
from labkit.course.start import create_workspace
from labkit.grading import scheduling
from labkit.grading.lms.gradescope import run_autograder, write_autograder
from labkit.grading.release import create_release
from labkit.io.archives import write_files

ROSTER = "student,name,group,email\ns1,One,,one@example.org\ns2,Two,A,\ns3,Three,a,\n"
DUE = 'due = "2027-03-01 17:00 Europe/Oslo"\nlate_penalty = 10\n'
CANVAS = "Student,ID,SIS Login ID,Section,Plots (7)\nPoints Possible,,,,10\n" + "".join(
    f"Name {number},10{number},s{number},A,\n" for number in (1, 2, 3)
)


def release_course(course, roster=ROSTER):
    """Release the course's module, which `course.grade` then uses, and return the notices."""
    if course.module.name == "plots":
        course.edit_rubric('len(student or "")', 'sum(map(ord, student or "")) ** 2')
        write_files({"template/checkpoint.ipynb": course.notebook("...")}, course.module)
    (path := course.directory / "roster.csv").write_text(roster)
    notices = create_release(Module(course.directory / "plots"), path, course.directory / "spring")
    course.module = course.directory / "spring"
    return notices


def start_portfolio(course, student, name):
    shutil.unpack_archive(course.module / "handout.zip", course.directory / name)
    create_workspace(course.directory / name, [Module(course.directory / name / "spring")], student)
    return course.directory / name / "portfolio" / "spring"


def read_data(course, student, name):
    return (start_portfolio(course, student, name) / "data" / "plots.csv").read_text()


def write_settings(course, text):
    (course.module / "release.toml").write_text(text)


def test_release_keeps_all_data_when_a_student_is_added(course):
    assert release_course(course) == ["3 students, in 2 variants."]
    before = {name: read_data(course, name, f"{name}-before") for name in ("s1", "s2", "s3")}
    assert before["s1"] != before["s2"] == before["s3"]
    notices = release_course(course, "student,group\ns4,B\ns1,B\ns2,A\ns3,A\ns5,\n")
    assert notices == ["5 students, in 3 variants."]
    assert {name: read_data(course, name, f"{name}-after") for name in before} == before
    assert read_data(course, " S4", "late") == before["s1"]
    assert "s2." in release_course(course, "student,group\ns2,B\ns1,B\ns4,B\n")[1]


def test_start_refuses_an_unlisted_student_and_the_private_directory(course):
    release_course(course)
    for student in ("s9", None):
        with pytest.raises(lk.LabkitError, match="has no data for --student"):
            start_portfolio(course, student, "course")
    with pytest.raises(lk.LabkitError, match="is private"):
        create_workspace(course.directory / "course", [Module(course.module)], "s1")
    with pytest.raises(lk.LabkitError, match="already in use"):
        create_release(Module(course.module), None, course.directory / "plots")


def test_release_refuses_to_become_another_module(course):
    release_course(course)
    with pytest.raises(lk.LabkitError, match="release of another module"):
        create_release(find_module("temporal"), None, course.module)


def test_students_see_the_points_and_the_due_date(course):
    release_course(course)
    write_settings(course, DUE + 'dropped = ["writing.why"]\n[weights]\n"report.total" = 20')
    create_release(Module(course.module), None, course.module)
    portfolio = start_portfolio(course, "one@example.org", "course")
    text = (portfolio / "checkpoint.ipynb").read_text()
    assert "Due: 2027-03-01 17:00 Europe/Oslo. Late work loses 10%" in text
    assert "| The total is right | 20 |" in text
    assert (
        check_portfolio(portfolio).max_score == Module(course.module).rubric.rules[0].points == 20
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("late_penality = 1", "unknown name 'late_penality'"),
        ("late_penalty = 10", "needs a due date"),
        ('due = "2027-03-01"', "needs a time zone"),
        ("similarity = 80", "not a number from 0 to 1"),
        ('dropped = "report.total"', "must be a list"),
        ('dropped = ["report.totl"]', "unknown name 'report.totl'"),
        ("[weights]\nreport.total = 1", "quote each rule id"),
        ('[weights]\n"report.total" = -1', "not a number"),
    ],
)
def test_settings_reject_invalid_values(course, text, message):
    write_settings(course, text)
    with pytest.raises(lk.LabkitError, match=message):
        Module(course.module).mark_directory(course.directory)


def test_handout_requires_hidden_judges_in_their_own_file(course):
    course.edit_rubric('right", total)', 'right", total, hidden=True)')
    with pytest.raises(lk.LabkitError, match=r"judges/hidden\.py"):
        release_course(course)
    assert not (course.directory / "spring" / "handout.zip").exists()


@pytest.mark.parametrize("submitter", ["s3", "A", "Group A_77_assignsubmission_file"])
def test_group_is_marked_once_and_every_member_is_exported(stub_course, submitter):
    release_course(stub_course)
    stub_course.submit_work(submitter)
    assert stub_course.grade_scores() == {"group A": 6, "s1": 0}
    stub_course.enter_mark("group A", points=3)
    shutil.rmtree(stub_course.submissions)
    stub_course.submit_work("s1", points=2)
    assert stub_course.grade_scores() == {"group A": 9, "s1": 2}
    assert stub_course.gradebook()["score"].astype(float).to_dict() == {"s1": 2, "s2": 9, "s3": 9}
    (sheet := stub_course.directory / "canvas.csv").write_text(CANVAS)
    result = lk.export_marks("canvas", stub_course.out, sheet, partial=True)
    assert re.findall(r"\d\.00", result.path.read_text()) == ["2.00", "9.00", "9.00"]


@pytest.mark.parametrize("prefixes", [["Team A_77"], ["Team A-Two_12", "Team A-Three_13"]])
def test_moodle_group_download_matches_its_worksheet(stub_course, prefixes):
    rows = [f"Participant {n},{name},Team_A,,10,Yes" for n, name in ((12, "Two"), (13, "Three"))]
    header = "Identifier,Full name,Group,Grade,Maximum Grade,Grade can be changed"
    release_course(stub_course, "\n".join([header, *rows]))
    for prefix in prefixes:
        stub_course.submit_work(f"{prefix}_assignsubmission_file")
    assert stub_course.grade_scores() == {"group Team_A": 6}


def test_late_penalty_counts_started_days_and_survives_a_regrade(stub_course):
    release_course(stub_course, "student\ns1\ns2\ns3\n")
    write_settings(stub_course, DUE)
    for student in ("s1", "s2", "s3"):
        stub_course.submit_work(student)
    roster = stub_course.directory / "times.csv"
    roster.write_text("student,submitted\ns1,2027-03-01 17:00\ns2,2027-03-02 17:01\ns3,\n")
    assert stub_course.grade_scores(roster=roster) == {"s1": 6, "s2": 4, "s3": 6}
    roster.unlink()
    assert stub_course.grade_scores() == {"s1": 6, "s2": 4, "s3": 6}
    (sheet := stub_course.directory / "canvas.csv").write_text(CANVAS)
    (reason, ids), *_ = lk.export_marks(
        "canvas", stub_course.out, sheet, partial=True
    ).skipped.items()
    assert ("unknown time" in reason, ids) == (True, ["s3"])


def test_late_student_does_not_hold_back_the_class(stub_course):
    release_course(stub_course, "student\ns1\n")
    stub_course.submit_work("s1")
    stub_course.grade()
    release_course(stub_course, "student\ns1\ns2\n")
    stub_course.submit_work("s2")
    assert stub_course.grade_scores(stub_course.submissions / "s2") == {"s1": 6, "s2": 6}
    assert "held back" not in stub_course.notices


def test_differing_submissions_of_a_group_are_flagged(stub_course, monkeypatch):
    release_course(stub_course)
    flags = {}

    def record_flags(job):
        flags[job.submission.variant] = job.submission.flags
        return stub_course.execute_job(job)

    monkeypatch.setattr(scheduling, "execute_job", record_flags)
    stub_course.submit_work("s2")
    stub_course.submit_work("s3", answer="Another.")
    stub_course.grade()
    assert flags == {"group A": ("group_conflict",), "s1": ()}


@pytest.mark.slow
def test_gradescope_takes_the_variant_from_the_submitter(course):
    release_course(course)
    heights = read_data(course, "s1", "course").split()[1:]
    write_autograder(Module(course.module), path := course.directory / "autograder.zip")
    with zipfile.ZipFile(path) as archive:
        archive.extractall(course.directory / "source")
    source = f"open('total.txt', 'w').write('{sum(map(int, heights))}')"
    write_files({"checkpoint.ipynb": course.notebook(source)}, course.directory / "submission")
    users = {"users": [{"sid": None, "email": "One@example.org"}]}
    (course.directory / "submission_metadata.json").write_text(json.dumps(users))
    run_autograder(course.directory)
    results = json.loads((course.directory / "results" / "results.json").read_text())
    assert (results["score"], results["extra_data"]["flags"]) == (6, [])


@pytest.mark.parametrize("spelling", ["North.", "\uff2eorth"])
def test_release_refuses_group_names_that_differ_only_in_form(course, spelling):
    (path := course.directory / "roster.csv").write_text(
        f"student,group\ns1,North\ns2,{spelling}\n", "utf-8"
    )
    with pytest.raises(lk.LabkitError, match=f"'group North' and, on line 3, 'group {spelling}'"):
        create_release(find_module("temporal"), path, course.directory / "spring")
    assert not (course.directory / "spring").exists()


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (["B", "A", "B"], {"s1": 2, "s2": 6, "s3": 2}),
        (["A", "A", "A"], {"s1": 6, "s2": 6, "s3": 6}),
        (["B", "B", "B"], {"s1": 2, "s2": 2, "s3": 2}),
        (["B", "A", "A", "A"], {"s1": 2, "s2": 6, "s3": 6, "s4": 6}),
    ],
)
def test_regrade_applies_group_changes_to_kept_results(stub_course, groups, expected):
    release_course(stub_course, "student,group\ns1,B\ns2,A\ns3,A\ns9,\n")
    for student, points in {"s1": 2, "s2": 6, "s9": 1}.items():
        stub_course.submit_work(student, points=points)
    stub_course.grade()
    rows = "".join(f"s{number},{group}\n" for number, group in enumerate(groups, 1))
    release_course(stub_course, f"student,group\n{rows}s9,\n")
    stub_course.grade(stub_course.submissions / "s9")
    actual = stub_course.gradebook()["score"].astype(float)
    assert sorted(actual.items()) == [*expected.items(), ("s9", 1)]


def test_new_group_replaces_rows_that_have_a_login_as_id(stub_course):
    release_course(stub_course, CANVAS)
    stub_course.submit_work("s1")
    stub_course.grade()
    roster = CANVAS.replace("(7)", "(7),group").replace(",10\n", ",10,\n").replace("A,\n", "A,,B\n")
    release_course(stub_course, roster)
    assert stub_course.grade_scores() == {"group B": 6}


@pytest.mark.parametrize(("extensions", "expected"), [(["", ""], 4), (["03-02", "03-03"], 6)])
def test_group_has_the_latest_extension_of_its_members(stub_course, extensions, expected):
    release_course(stub_course)
    write_settings(stub_course, DUE)
    rows = ["student,submitted,extension", "s1,2027-03-03 12:00,"]
    second, third = (day and f"2027-{day}" for day in extensions)
    rows += [f"s2,2027-03-03 12:00,{second}", f"s3,,{third}"]
    (roster := stub_course.directory / "times.csv").write_text("\n".join(rows))
    stub_course.submit_work("s1")
    stub_course.submit_work("s2")
    assert stub_course.grade_scores(roster=roster) == {"group A": expected, "s1": 4}
