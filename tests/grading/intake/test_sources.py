from types import SimpleNamespace

import pytest

from labkit.exceptions import LabkitError
from labkit.grading.intake.sources import collect_sources
from labkit.grading.intake.submission import read_submission
from labkit.io.archives import create_zip, write_files

WORK = {"checkpoint.ipynb": b"notebook", "why.md": b"prose", "labkit.toml": b""}

MODULE = SimpleNamespace(
    name="plots",
    assignment=None,
    notebook_names=["checkpoint.ipynb"],
    rubric=SimpleNamespace(prose=["why.md"]),
)


def add_prefix(directory, files=WORK):
    return {f"{directory}/{name}": content for name, content in files.items()}


@pytest.fixture(params=["directory", "zip"])
def read(request, tmp_path):
    def read_download(files):
        path = tmp_path / ("download.zip" if request.param == "zip" else "download")
        path.write_bytes(create_zip(files)) if path.suffix else write_files(files, path)
        sources, _ = collect_sources(path)
        return {
            source.student.id: (source, read_submission(source.entries, MODULE))
            for source in sources
        }

    return read_download


@pytest.mark.parametrize(
    ("files", "students"),
    [
        (add_prefix("a") | {"b.zip": create_zip(WORK), "roster.csv": b""}, ["a", "b"]),
        (add_prefix("week 3/class/a") | add_prefix("week 3/class/b"), ["a", "b"]),
        (add_prefix("a/plots"), ["a"]),
        (add_prefix("download/a"), ["a"]),
        (WORK, ["download"]),
        (
            add_prefix("007") | add_prefix("NA") | add_prefix("Zoë 山"),
            ["007", "NA", "Zoë 山"],
        ),
        ({"a.zip": create_zip({"a/in.zip": create_zip(WORK)})}, ["a"]),
        ({"a.zip": create_zip({f"x\\{name}": data for name, data in WORK.items()})}, ["a"]),
        (
            add_prefix("a/portfolio/plots")
            | add_prefix("a/portfolio/other")
            | {"a/01.ipynb": b""}
            | add_prefix("b"),
            ["a", "b"],
        ),
        (
            {"lab_2027_1_a.zip": create_zip(WORK), "lab_2027_1_b.zip": create_zip(WORK)},
            ["lab_2027_1_a", "lab_2027_1_b"],
        ),
        # Canvas: named, late and anonymous; a zip, or loose files that were sent twice.
        (
            {
                "studentone_101_9001_s1.zip": create_zip(WORK),
                "student_two2_LATE_102_9002_checkpoint-1.ipynb": b"notebook",
                "student_two2_LATE_102_9003_why-1.md": b"prose",
                "LATE_anon_a1B2c_9004_work_1_2_b.zip": create_zip(WORK),
                "by-email.zip": create_zip(WORK),
            },
            ["101", "102", "anon_a1B2c", "by-email"],
        ),
        # Canvas keeps combining marks: Hindi, Thai, and a decomposed accent.
        (
            {
                f"{name}_{index}_{index}0_s.zip": create_zip(WORK)
                for index, name in enumerate(["शर्माप्रिया", "สมศักดิ์", "zoe\u0308"], 1)
            },
            ["1", "2", "3"],
        ),
        # Moodle: directories as old and new versions name them, and the flat download.
        (
            add_prefix("Student One_11_assignsubmission_file_")
            | {"Student Two_12_assignsubmission_file/s2.zip": create_zip(WORK)}
            | {"Student Two_12_assignsubmission_onlinetext/onlinetext.html": b""}
            | {"Student Three_13_assignsubmission_file_s3.zip": create_zip(WORK)},
            ["11", "12", "13"],
        ),
        (add_prefix("Student One_11_assignsubmission_file"), ["11"]),
    ],
)
def test_collect_sources_finds_notebook_and_prose(read, files, students):
    submissions = read(files)
    assert list(submissions) == students
    for _, submission in submissions.values():
        assert (submission.status, submission.notes) == ("ok", ())
        assert submission.files["checkpoint.ipynb"] == b"notebook"
        assert submission.files["why.md"] == b"prose"


def test_collect_sources_reads_canvas_lateness_and_text_entries(read):
    submissions = read(
        {"one_LATE_1_8_a.ipynb": b"", "two_2_9_a.ipynb": b"", "three_3_text.html": b""}
    )
    assert [source.student.late for source, _ in submissions.values()] == ["late in Canvas", "", ""]
    assert [source.student.name for source, _ in submissions.values()] == ["one", "two", "three"]
    assert submissions["3"][1].status == "no_notebook"


def test_read_submission_reports_choice_between_notebooks(read):
    submissions = read(
        {"a/checkpoint.ipynb": b"1", "a/checkpoint (1).ipynb": b"2", "a/scratch.ipynb": b"3"}
        | {"b/final.ipynb": b"1", "b/final2.ipynb": b"2"}
    )
    assert submissions["a"][1].notes == ("Marked checkpoint.ipynb, not checkpoint (1).ipynb.",)
    assert submissions["b"][1].status == "no_notebook"
    assert "Cannot tell which" in submissions["b"][1].notes[0]


def test_collect_sources_rejects_download_without_notebooks(read):
    with pytest.raises(LabkitError, match="holds no notebook"):
        read({"a/essay.docx": b""})


@pytest.mark.parametrize(
    ("name", "student"),
    [("a.b", "a.b"), ("One_11_assignsubmission_file", "11"), ("one_101_9001_s.zip", "101")],
)
def test_collect_sources_keeps_id_of_single_submission(tmp_path, name, student):
    path = tmp_path / name
    path.write_bytes(create_zip(WORK)) if path.suffix == ".zip" else write_files(WORK, path)
    assert [source.student.id for source in collect_sources(path)[0]] == [student]
