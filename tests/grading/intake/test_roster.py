import pytest

from labkit.exceptions import LabkitError
from labkit.grading.intake.roster import apply_roster
from labkit.grading.intake.sources import Source
from labkit.grading.students import Student

DEADLINE = "2027-03-27 17:00 Europe/Oslo"  # 16:00 UTC, on the eve of summer time


def get_lateness(tmp_path, text, deadline=DEADLINE, sources=None):
    (tmp_path / "roster.csv").write_text(text)
    sources = sources or [Source(Student("a"))]
    updated, _ = apply_roster(sources, tmp_path / "roster.csv", deadline)
    return {source.student.id: source.student.late for source in updated}


@pytest.mark.parametrize(
    ("submitted", "extension", "late"),
    [
        ("2027-03-27 17:00", "", ""),
        ("2027-03-27 17:00:01", "", "late by 0 h 1 min"),
        ("2027-03-27T16:30:00Z", "", "late by 0 h 30 min"),
        ("2027-03-27 11:30 -05:00", "", "late by 0 h 30 min"),
        ("2027-03-28 17:00", "", "late by 23 h 0 min"),
        ("2027-03-29 23:59", "2027-03-29", ""),
        ("2027-03-29 12:00", "2027-03-29 10:00 Europe/London", "late by 1 h 0 min"),
        ("2027-03-27 12:00", "2027-03-25", ""),  # the deadline was postponed past the extension
        ("", "", "arrival time unknown"),
    ],
)
def test_lateness_respects_zones_and_extensions(tmp_path, submitted, extension, late):
    text = f"student,submitted,extension\na,{submitted},{extension}\nb,2027-03-01 12:00,\n"
    assert get_lateness(tmp_path, text)["a"] == late


def test_roster_reads_moodle_submission_times(tmp_path):
    text = (
        "Identifier,Full name,Status,Grade,Maximum Grade,Last modified (submission)\n"
        'Participant 11,Student One,Submitted,,100.00,"Saturday, 27 March 2027, 6:15 PM"\n'
        "Participant 12,Student Two,No submission,,100.00,-\n"
    )
    lateness = get_lateness(tmp_path, text, sources=[Source(Student("11", system="moodle"))])
    assert lateness == {"11": "late by 1 h 15 min", "12": ""}


@pytest.mark.parametrize(
    ("text", "deadline", "message"),
    [
        ("student\na\n", "2027-03-27 17:00", "no time zone"),
        ("student\na\n", "2027-03-27 17:00 CST", "full name"),
        ("student\na\n", "2027-03-27 17:00 Europe/Olso", "full name"),
        ("student\na\n", "soon", "not a date"),
        ("student\na\n", DEADLINE, "Nothing says when"),
        ("student,extension\na,2027-04-01\n", None, "give a --deadline"),
        ("student,submitted\na,01/02/2027 10:00\n", DEADLINE, "day-first or month-first"),
        ("student\na\na\n", None, "more than once"),
        ("student\nz\n", None, "Nobody in roster.csv matches"),
        ("who\na\n", None, "not a class list"),
    ],
)
def test_roster_rejects_ambiguous_input(tmp_path, text, deadline, message):
    with pytest.raises(LabkitError, match=message):
        get_lateness(tmp_path, text, deadline)


def test_roster_adds_missing_students_and_names_unlisted(stub_course):
    course = stub_course
    course.write_submission("007")
    course.write_submission("unlisted")
    (course.directory / "roster.csv").write_text("student,name\n007,Student One\nNA,Student Two\n")
    result = course.grade(roster=course.directory / "roster.csv")
    table = course.gradebook()
    assert dict(table.status) == {"007": "ok", "NA": "missing", "unlisted": "ok"}
    assert list(table.name) == ["Student One", "Student Two", ""]
    assert result.notices == ["Not on the roster: unlisted."]


@pytest.mark.parametrize("separator", [" - ", "\n"])
def test_roster_reads_moodle_extension_from_status(tmp_path, separator):
    status = f"Submitted{separator}Extension granted until: Sunday, 28 March 2027, 5:00 PM"
    text = (
        "Identifier,Full name,Status,Grade,Maximum Grade,Last modified (submission)\n"
        f'Participant 11,One,"{status}",,100.00,"Sunday, 28 March 2027, 4:00 PM"\n'
        f'Participant 12,Two,"{status}",,100.00,"Sunday, 28 March 2027, 5:30 PM"\n'
    )
    sources = [Source(Student(number, system="moodle")) for number in ("11", "12")]
    assert get_lateness(tmp_path, text, sources=sources) == {"11": "", "12": "late by 0 h 30 min"}


@pytest.mark.parametrize("ids", [("s1", "s2"), ("stu101", "stu102"), ("abc12", "xyz34")])
def test_roster_with_lettered_ids_is_not_read_as_moodle_worksheet(tmp_path, ids):
    rows = "".join(f"{name},Name,A,{name}@example.org,2027-03-27 17:01\n" for name in ids)
    text = f"Student ID,Name,Group,Email,Submitted\n{rows}"
    lateness = get_lateness(tmp_path, text, sources=[Source(Student(name)) for name in ids])
    assert lateness == dict.fromkeys(ids, "late by 0 h 1 min")
