import zipfile

import pytest

from labkit.exceptions import LabkitError
from labkit.grading import pack
from labkit.io.archives import list_directory, read_entries, write_files

pytestmark = pytest.mark.slow
HAND_IN = "import labkit as lk; lk.show_marks(); lk.create_submission()"
ZIP_NAME = "s1.plots.labkit.zip"


@pytest.fixture
def create_portfolio(course):
    def create_portfolio(*sources):
        files = {
            "labkit.toml": b'module = "../plots"\nstudent = "s1"',
            "helpers.py": b"",
            "total.txt": b"from an earlier run",
            "data/plots.csv": b"height\n99",
        }
        write_files(course.work(*sources) | files, course.directory / "portfolio")
        return course.directory / "portfolio"

    return create_portfolio


def test_pack_predicts_marks_and_leaves_directory_unchanged(course, create_portfolio):
    extra = "import os, helpers; os.mkdir('cache'); open('cache/x', 'w'); open('why.md', 'w')"
    directory = create_portfolio(extra, course.SOLVE, HAND_IN, "print('ran')")
    before = read_entries(list_directory(directory))
    path, outcome = pack.pack_portfolio(directory)
    assert (outcome.status, outcome.marks.score, path) == ("ok", 6, directory / ZIP_NAME)
    assert read_entries(list_directory(directory, skip=[path])) == before
    with zipfile.ZipFile(path) as archive:
        assert set(archive.namelist()) == set(before) - {"data/plots.csv"}
        assert (archive.read("total.txt"), archive.read("why.md")) == (b"5", b"Because.")
        assert b'"ran\\n"' in archive.read("checkpoint.ipynb")
    write_files({ZIP_NAME: pack.pack_portfolio(directory)[0].read_bytes()}, course.submissions)
    (row,) = course.grade().rows
    assert (row.student.id, row.record.status, row.marks) == ("s1", "ok", outcome.marks)


def test_pack_zips_failing_notebook(course, create_portfolio):
    directory = create_portfolio(course.SOLVE, "print('[bold]' + missing)")
    process = course.labkit("pack", directory)
    assert process.returncode == 0
    assert "Code cell 2: NameError" in process.stdout
    assert "total.txt" in zipfile.ZipFile(directory / ZIP_NAME).namelist()


def test_pack_without_sandbox_reports_local_path(course, create_portfolio, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "unknown")
    _, outcome = pack.pack_portfolio(
        create_portfolio(course.SOLVE, "path = '/Users/me/data/plots.csv'")
    )
    assert (outcome.status, outcome.marks.score) == ("ok", 6)
    assert "only one computer" in outcome.cause


def test_pack_never_replaces_foreign_zip(create_portfolio):
    directory = create_portfolio()
    (directory / ZIP_NAME).write_bytes(b"mine")
    with pytest.raises(LabkitError, match="not made by labkit pack"):
        pack.pack_portfolio(directory)
