"""The samples follow the layouts in Canvas's gradebook importer and Moodle's grading table."""

import csv
import io
import shutil
from dataclasses import replace

import pytest

from labkit.checks import Marks, Result
from labkit.exceptions import LabkitError
from labkit.grading.lms.export import export_marks
from labkit.grading.store import Record, Store
from labkit.grading.students import Student

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Quiz (41),Portfolio (42),Current Score
,,,,,,Manual Posting,
    Points Possible,,,,,5.00,20.00,(read only)
"One, Student",101,007,s1,A,-1.00,,80.00
"Two, Student",102,101,s2,A,4.00,,80.00
"Three, Student",103,,s3,A,,EX,
"""
MOODLE = """\
\ufeffIdentifier,"Full name","Email address",Status,Grade,"Maximum Grade","Grade can be changed",\
"Last modified (submission)","Last modified (grade)","Feedback comments"
"Participant 11","Student One",s1@example.org,Submitted,,100.00,Yes,"Monday, 1 March 2027, 9:15",-,
"Participant 12","Student Two",s2@example.org,"No submission",,100.00,Yes,-,-,
"""
MOODLE_IN_GERMAN = """\
ID;Vollständiger Name;Status;Bewertung;Bestwertung;Bewertung kann geändert werden
Teilnehmer/in11;Student One;Abgegeben;50,00;100,00;Ja
Teilnehmer/in12;Student Two;Abgegeben;50,00;100,00;Ja
"""


@pytest.fixture
def export(tmp_path):
    """Each student has 6 automatic points of 10, and those in `marked` have 2 more by hand."""

    def export_sheet(
        system, sheet, students, marked=None, out="out.csv", records=(), rows="", **options
    ):
        store = Store(tmp_path / "marks", "plots", {student.id: student for student in students})
        shutil.rmtree(store.directory, ignore_errors=True)
        store.save()
        rules = Result("report.a", "pass", 6, 6, ""), Result("writing.b", "needs_human", 0, 4, "")
        for student in students:
            record = replace(Record("ok", "", Marks(rules)), **dict(records).get(student.id, {}))
            store.save_record(student.id, record, b"")
        ids = store.students if marked is None else marked
        rows += "".join(f"{student_id},writing.b,2,\n" for student_id in ids)
        (store.directory / "marks.csv").write_text(f"student,rule,points,comment\n{rows}")
        (tmp_path / "sheet.csv").write_text(sheet, encoding="utf-8")
        result = export_marks(
            system, store.directory, tmp_path / "sheet.csv", tmp_path / out, **options
        )
        return parse_cells(result.path.read_text(encoding="utf-8")), result.skipped

    return export_sheet


def parse_cells(text):
    return list(csv.reader(io.StringIO(text), delimiter=";" if text.startswith("ID;") else ","))


def create_students(*ids, system="canvas"):
    return [Student(student_id, system=system) for student_id in ids]


def test_canvas_export_scales_totals_and_keeps_other_cells(export):
    filled, skipped = export(
        "canvas", CANVAS, create_students("101", "103", "999"), column="portfolio"
    )
    expected = parse_cells(CANVAS)
    expected[3][6] = "16.00"
    assert filled == expected
    assert list(skipped.values()) == [["103"], ["999"], ["Two, Student"]]


def test_export_matches_directory_by_any_unique_id(export):
    students = [Student("S2"), Student("101"), Student("7"), Student("103", system="moodle")]
    filled, skipped = export("canvas", CANVAS, students, column="42")
    assert [row[6] for row in filled[3:]] == ["", "16.00", "EX"]
    assert skipped["No single row of the sheet has their id"] == ["101", "7", "103"]


def test_export_skips_unfinished_total_unless_partial(export):
    filled, _ = export("canvas", CANVAS, create_students("101", "102"), ["101"], column="42")
    assert [row[6] for row in filled[3:5]] == ["16.00", ""]
    filled, _ = export(
        "canvas", CANVAS, create_students("101", "102"), ["101"], column="42", partial=True
    )
    assert [row[6] for row in filled[3:5]] == ["16.00", "12.00"]


@pytest.mark.parametrize("student", [Student("11", system="moodle"), Student("s1@example.org")])
def test_moodle_export_fills_grade_and_keeps_header(export, student):
    filled, _ = export("moodle", MOODLE, [student])
    assert filled[0] == parse_cells(MOODLE.replace('"', ""))[0]
    assert [(row[0], row[4]) for row in filled[1:]] == [
        ("Participant 11", "80.00"),
        ("Participant 12", ""),
    ]


def test_moodle_export_distinguishes_group_from_participant(export):
    students = [Student("11", "Team North", "moodle"), Student("12", "Two Student", "moodle")]
    filled, _ = export("moodle", MOODLE, students)
    assert [row[4] for row in filled[1:]] == ["", "80.00"]


def test_moodle_export_reads_translated_worksheet(export):
    filled, _ = export("moodle", MOODLE_IN_GERMAN, [Student("12", system="moodle")])
    assert [row[3:5] for row in filled[1:]] == [["50,00", "100,00"], ["80.00", "100,00"]]


@pytest.mark.parametrize(
    ("system", "sheet", "options", "message"),
    [
        ("canvas", CANVAS, {}, r"--column: 'Quiz \(41\)', 'Portfolio \(42\)'"),
        ("canvas", CANVAS, {"column": "42", "out": "sheet.csv"}, "would replace the input"),
        ("canvas", CANVAS, {"column": "42", "marked": []}, "nobody to fill in.*--partial"),
        ("canvas", MOODLE, {}, "not a Canvas gradebook"),
        ("moodle", MOODLE.replace("100.00", "Pass"), {}, "grade type to Point"),
    ],
)
def test_export_rejects_ambiguous_input(export, system, sheet, options, message):
    with pytest.raises(LabkitError, match=message):
        export(system, sheet, create_students("101"), **options)


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"status": "no_notebook"}, "no_notebook"),
        ({"status": "damaged"}, "damaged"),
        ({"flags": ("notebook_only",)}, "notebook_only"),
        ({"marker_digest": "earlier"}, "earlier rubric"),
    ],
)
def test_export_holds_back_doubtful_total_until_released(export, record, reason):
    arguments = "canvas", CANVAS, create_students("101", "102")
    options = {"column": "42", "records": {"102": record}, "partial": True}
    filled, skipped = export(*arguments, **options)
    assert [row[6] for row in filled[3:5]] == ["16.00", ""]
    assert [ids for title, ids in skipped.items() if reason in title] == [["102"]]
    assert export(*arguments, **options, release=["102"])[0][4][6] == "16.00"
    with pytest.raises(LabkitError, match="--release: '120'"):
        export(*arguments, **options, release=["120"])


def test_export_releases_flag_but_no_other_doubt(export):
    flagged = {"flags": ("settings_missing",)}
    records = {"101": flagged, "102": flagged | {"marker_digest": "earlier"}}
    options = {"column": "42", "records": records, "release": ["settings_missing"]}
    filled, _ = export("canvas", CANVAS, create_students("101", "102"), **options)
    assert [row[6] for row in filled[3:5]] == ["16.00", ""]


def test_export_reports_that_feedback_lacks_new_marks(stub_course):
    stub_course.submit_work("s1")
    stub_course.grade()
    stub_course.enter_mark("s1", points=2)
    (sheet := stub_course.directory / "sheet.csv").write_text(CANVAS)
    (notice,) = export_marks("canvas", stub_course.out, sheet, column="42").notices
    assert "lack the new marks" in notice
    stub_course.grade()
    assert export_marks("canvas", stub_course.out, sheet, column="42").notices == []


def test_canvas_export_keeps_repeated_columns_and_lms_text(export):
    sheet = (
        "Student,ID,Section,Notes,Notes,ID,Portfolio (42)\n"
        "    Points Possible,,,,,,20\n"
        'One,101,A,- see me,"-1,50",7,\n'
    )
    filled, _ = export("canvas", sheet, create_students("101"))
    assert filled == parse_cells(sheet.removesuffix("\n") + "16.00")


@pytest.mark.parametrize(
    ("sheet", "rows", "reason"),
    [
        (MOODLE.replace("Yes,-", "No,-"), "", "locked"),
        (MOODLE_IN_GERMAN.removesuffix("Ja\n") + "Nein\n", "", "locked"),
        (MOODLE, "12,adjustment,2.5,Bonus\n", "Above the maximum"),
    ],
)
def test_moodle_export_lists_rows_that_moodle_would_skip(export, sheet, rows, reason):
    filled, skipped = export(
        "moodle", sheet, create_students("11", "12", system="moodle"), rows=rows
    )
    assert filled[2] == parse_cells(sheet)[2]
    assert [ids for title, ids in skipped.items() if reason in title] == [["12"]]


def test_moodle_export_escapes_own_comment(export):
    students = create_students("11", system="moodle")
    filled, _ = export("moodle", MOODLE, students, rows="11,adjustment,,=1+1 <b>\n")
    assert filled[1][-2:] == ["-", "'=1+1 &lt;b&gt;"]


@pytest.mark.parametrize("name", ["mine.csv", "marks/marks.csv"])
def test_export_refuses_to_replace_user_file(export, tmp_path, name):
    (tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(LabkitError, match="Cannot replace"):
        export("canvas", CANVAS, create_students("101"), column="42", out=name)
    assert (tmp_path / "mine.csv").read_text() == "mine"


def test_moodle_export_keeps_row_of_totals(export):
    filled, _ = export("moodle", f"{MOODLE}Total,,,,0,200,,,,\n", [Student("11", system="moodle")])
    assert [(row[0], row[4]) for row in filled[1:]] == [
        ("Participant 11", "80.00"),
        ("Participant 12", ""),
        ("Total", "0"),
    ]
