"""The names are those that Moodle's and Canvas's importers parse."""

import io
import zipfile

import nbformat
import pytest

from labkit.grading.lms.export import export_marks
from labkit.io.archives import create_zip, write_files

MOODLE = """\
Identifier,Full name,Email address,Status,Grade,Maximum Grade,Grade can be changed
Participant 11,Student_One,s1,Submitted,,10,Yes
Participant 12,Student Two,s2,Submitted,,10,Yes
"""
CANVAS = """\
Student,ID,SIS Login ID,Section,Portfolio (42)
Points Possible,,,,10
One,101,s1,A,
Two,102,s2,A,
"""


def test_moodle_zip_has_new_feedback_of_exported_students_only(stub_course):
    for student in ("s1", "s2"):
        stub_course.submit_work(student)
    stub_course.grade()
    stub_course.enter_mark("s1", points=3)
    (sheet := stub_course.directory / "sheet.csv").write_text(MOODLE)
    with zipfile.ZipFile(export_marks("moodle", stub_course.out, sheet).feedback_path) as archive:
        (name,) = archive.namelist()
        assert name == "Participant_11_assignsubmission_file_/feedback.html"
        assert b"9 of 10 points" in archive.read(name)


@pytest.mark.parametrize("name", ["one_LATE_101_9002_work.zip", "one_101_9002_my_work-1.ZIP"])
def test_canvas_zip_returns_feedback_under_name_of_upload(stub_course, name):
    uploads = {
        "one_101_9001_cover.pdf": b"%PDF",
        name: create_zip(stub_course.work()),
        "two_102_9003_checkpoint.ipynb": stub_course.notebook("1"),
    }
    write_files(uploads, stub_course.submissions)
    stub_course.grade()
    (sheet := stub_course.directory / "sheet.csv").write_text(CANVAS)
    result = export_marks("canvas", stub_course.out, sheet, partial=True)
    with zipfile.ZipFile(result.feedback_path) as archive:
        assert archive.namelist() == [name, "two_102_9003_checkpoint.ipynb"]
        notebook = nbformat.reads(archive.read(archive.namelist()[1]), nbformat.NO_CONVERT)
        nbformat.validate(notebook)
        assert "102" in notebook.cells[0].outputs[0].data["text/html"]
        assert b"101" in zipfile.ZipFile(io.BytesIO(archive.read(name))).read("feedback.html")
    assert not result.notices
