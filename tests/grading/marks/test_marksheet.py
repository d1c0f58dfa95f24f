"""Reading marks.csv as people save it, and appending to it."""

import os

import pytest

from labkit.exceptions import LabkitError
from labkit.grading.marks.marksheet import read_rows

HEADER = "student,rule,points,max_points,comment,page\n"


def parse_sheet(directory, text, students=("a", "b")):
    path = directory / "marks.csv"
    path.write_text(text, encoding="utf-8")
    written_rules = {student: ["writing.why"] for student in students}
    rows = read_rows(path, written_rules, ["report.total", "writing.why"])
    return [(row.student, row.points, row.comment) for row in rows]


@pytest.mark.parametrize(
    ("student", "saved_as"),
    [
        ("007", "7"),
        ("1.10", "1.1"),
        ("1.10", "1,1"),
        ("1-2", "02-Jan"),
        ("1-2", "1/2/2027"),
        ("2024-12", "Dec-24"),
        ("mar-12", "Mar-12"),
        ("12e3", "1.20E+04"),
        ("123456789012", "1.23457E+11"),
        ("12345678901234567", "12345678901234500"),
        ("=1+1", "'=1+1"),
        ("NA", "NA"),
        ("Zoë", "Zoë"),
    ],
)
def test_read_rows_resolves_id_rewritten_by_spreadsheet(tmp_path, student, saved_as):
    text = (
        "\ufeffStudent;Rule;Points;Comment;Page\r\n"
        f"{saved_as};writing.why;2,5;ok;feedback/{student}.html#abc\r\n"
        "7;writing.why;1;;feedback/7.html\r\n"
        "1.1;writing.why;0;;feedback/1.1.html\r\n"
    )
    rows = parse_sheet(tmp_path, text, [student, "7", "1.1"])
    assert rows == [(student, 2.5, "ok"), ("7", 1, ""), ("1.1", 0, "")]


def test_read_rows_gives_copied_row_to_typed_student(tmp_path):
    assert parse_sheet(tmp_path, f"{HEADER}b,report.total,1,,,feedback/a.html\n") == [("b", 1, "")]


@pytest.mark.parametrize(
    ("students", "row", "message"),
    [
        (["2024-017", "2024-018"], "2024-081,writing.why,1,,,feedback/2024-017.html", "not a stu"),
        (["2024-12", "2024-13"], "2024-31,writing.why,1,,,feedback/2024-12.html", "not a stu"),
        (["1-2"], "2-1,writing.why,1,,,feedback/1-2.html", "not a student"),
        (["1.1", "1.10"], "1.1,report.total,1,,,feedback/1.10.html", "could be 1.1, 1.10"),
        (["1.1", "1.10"], "1.1,report.total,1,,,", "could be 1.1, 1.10"),
        (["123456789012", "123456789013"], "1.23457E+11,report.total,1,,,", "could be"),
    ],
)
def test_read_rows_rejects_doubtful_id(tmp_path, students, row, message):
    with pytest.raises(LabkitError, match=f"line 2.*{message}"):
        parse_sheet(tmp_path, f"{HEADER}{row}\n", students)


@pytest.mark.parametrize("suffix", ["", ",,"])
def test_read_rows_keeps_reason_typed_after_points(tmp_path, suffix):
    text = f"{HEADER}a,writing.why,,4,,\na,report.total,5,Agreed on appeal{suffix}\n"
    assert parse_sheet(tmp_path, text)[1] == ("a", 5, "Agreed on appeal")


@pytest.mark.parametrize(
    "text",
    [
        f'{HEADER}a,writing.why,1,4,"Good but,feedback/a.html\nb,writing.why,2,4,Private,\n',
        f'{HEADER}a,writing.why,1,4,"Good but,\nb,writing.why,2,4,Private",\n',
        f'{HEADER}a,writing.why,1,4,"Good but,\nb,writing.why,2,4,"Private, too",\n',
        f"{HEADER}a,writing.why,1,4,Good, but short,feedback/a.html\nb,writing.why,2,4,,\n",
        f"{HEADER}a,writing.why,1,,Good, but short\nb,writing.why,2,4,,\n",
        f"{HEADER}a,report.total,1,Agreed, on appeal\nb,writing.why,2,4,,\n",
        "student,rule,points,comment\na,writing.why,1,Good, but short\n",
        "student,rule,points,comment,marker\na,writing.why,1,Good, but short\n",
        "student,rule,points,comment,\na,writing.why,1,Good,short\n",
    ],
)
def test_read_rows_names_line_of_misquoted_comment(tmp_path, text):
    with pytest.raises(LabkitError, match=r"[Ll]ine 2\b"):
        parse_sheet(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        f'{HEADER}a,writing.why,1,4,,\n"a,report.total,5,Agreed on appeal",,,,,\n',
        f"{HEADER}a,writing.why,1,4,,\na;adjustment;-1;Late\n",
        f"{HEADER.replace(',', ';')}a;writing.why;1;4;;\na,report.total,5,Agreed on appeal\n",
    ],
)
def test_read_rows_rejects_row_in_one_cell(tmp_path, text):
    with pytest.raises(LabkitError, match=r"[Ll]ine 3\b"):
        parse_sheet(tmp_path, text)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,writing.why,5,,,", "from 0 to 4"),
        ("a,writing.why,-1,,,", "from 0 to 4"),
        ("a,writing.why,good,,,", "from 0 to 4"),
        ("a,adjustment,inf,,,", "Write a number"),
        ("a,report.total,3,5", "decimals with a point"),
        ("c,writing.why,1,,,", "not a student"),
        ("a,writing.wy,1,,,", "Did you mean 'writing.why'"),
        ("a,writing.why,1,,,\na,writing.why,2,,,", "twice"),
    ],
)
def test_grade_rejects_mark_that_cannot_count(stub_course, rows, message):
    stub_course.submit_work("a")
    stub_course.out.mkdir()
    stub_course.sheet_path.write_text(f"{HEADER}{rows}\n")
    with pytest.raises(LabkitError, match=message):
        stub_course.grade()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes and links")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_grade_only_appends_to_sheet(stub_course, encoding):
    typed = (
        "Marked by KL\r\n\r\nRule;Student;Points;Comment;Marker\r\n"
        'writing.why;a;1,5;"Très bien\nmais court";KL'
    ).encode(encoding)
    shared_path = stub_course.directory / "shared.csv"
    shared_path.write_bytes(typed)
    shared_path.chmod(0o600)
    stub_course.out.mkdir()
    stub_course.sheet_path.symlink_to(shared_path)
    stub_course.submit_work("a")
    stub_course.submit_work("Zoë")
    assert stub_course.grade_scores() == {"Zoë": 6, "a": 7.5}
    assert stub_course.sheet_path.is_symlink()
    assert shared_path.stat().st_mode & 0o777 == 0o600
    expected = typed.decode(encoding) + "\r\nwriting.why;Zoë;;;\r\n"
    assert shared_path.read_bytes() == expected.encode(encoding)


def test_grade_writes_accents_with_bom(stub_course):
    stub_course.submit_work("a")
    stub_course.grade()
    stub_course.submit_work("Zoë")
    stub_course.grade()
    for name in ("marks.csv", "gradebook.csv"):
        assert (stub_course.out / name).read_bytes().startswith(b"\xef\xbb\xbfstudent")
