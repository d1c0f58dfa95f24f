"""The example class shows full marks without holding a solution."""

import re
import shutil

import pytest

from labkit.checks import Marks, Result
from labkit.course.modules import find_module
from labkit.exceptions import LabkitError
from labkit.grading.example_copies import DATA, VARIANT_PREFIX, list_example_copies
from labkit.grading.lms.export import export_marks
from labkit.grading.pipeline import EXAMPLE_CLASS
from labkit.grading.store import Record

VARIANT = f"{VARIANT_PREFIX}student-02"


@pytest.mark.slow
def test_best_example_outputs_fit_only_their_own_variant(tmp_path):
    shutil.unpack_archive(EXAMPLE_CLASS / "student-02/outputs.tar.xz", tmp_path)
    module = find_module("temporal")
    own, other = (module.mark_directory(tmp_path, student) for student in (VARIANT, "student-02"))
    # If this fails, the data have changed: run scripts/build_example_class.py.
    assert {rule.id.split(".")[0] for rule in own.unfinished} == {"notebook", "writing"}
    assert other.score <= 10  # what all variants share, and lucky guesses


def test_example_notebooks_call_no_labkit_design():
    notebooks = [path.read_text("utf-8") for path in EXAMPLE_CLASS.glob("*/checkpoint.ipynb")]
    assert len(notebooks) == 19
    for name in ("rolling_origin", "new_site_future", "leak_hunt", "drift_diagnosis", "evaluate"):
        assert not any(name in text for text in notebooks)


def create_record(answer, variant="s1"):
    result = Result("writing.why", "needs_human", 0, 4, "", answer=answer)
    return Record("ok", "", Marks((result,)), variant)


def test_list_example_copies_finds_variant_and_prose_with_other_numbers():
    for path in EXAMPLE_CLASS.glob("student-02/*.md"):
        answer = re.sub(r"\d", "7", path.read_text("utf-8"))
        assert list_example_copies("s1", create_record(answer)) == ["writing.why"]
        assert list_example_copies("student-02", create_record(answer, VARIANT)) == []
    assert list_example_copies("s1", create_record("", VARIANT.upper())) == [DATA]


def test_list_example_copies_accepts_reference_answers_and_templates():
    module = find_module("temporal")
    for path in [*module.source.glob("*.md"), *module.template.glob("*.md")]:
        record = create_record(path.read_text("utf-8"), "student-02")
        assert list_example_copies("student-02", record) == []


def test_copied_example_prose_is_shown_to_marker_and_held_back(stub_course):
    stub_course.submit_work("s1", (EXAMPLE_CLASS / "student-07/drift.md").read_text("utf-8"))
    stub_course.grade()
    for name in ("index.html", "questions/writing.why.html"):
        assert "example class" in (stub_course.out / name).read_text("utf-8")
    sheet = stub_course.directory / "sheet.csv"
    sheet.write_text("Student,ID,SIS Login ID,Section,Work (7)\nPoints Possible,,,,10\nA,1,s1,A,")
    with pytest.raises(LabkitError, match="copy of labkit's example class"):
        export_marks("canvas", stub_course.out, sheet, partial=True)
    result = export_marks("canvas", stub_course.out, sheet, partial=True, release=["s1"])
    assert result.filled_count == 1
