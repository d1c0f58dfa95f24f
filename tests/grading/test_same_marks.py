"""The bundled module gets the same marks on every kind of kernel and worker."""

import os
import shutil
from contextlib import nullcontext

import pytest
from distributed import LocalCluster

from labkit.course.build import write_solution
from labkit.course.modules import find_module
from labkit.exceptions import LabkitError
from labkit.execution.sandbox import get_unavailable_reason
from labkit.grading.batch import grade
from labkit.grading.pipeline import EXAMPLE_CLASS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(get_unavailable_reason() is not None, reason="no sandbox here"),
]


def test_grade_gives_same_marks_on_forked_cold_and_dask_kernels(tmp_path, course):
    submissions = tmp_path / "class"
    write_solution(find_module("temporal"), submissions / "solved", "s1")
    shutil.copytree(EXAMPLE_CLASS / "student-06", submissions / "mistaken")

    def get_marks(name, **options):
        rows = grade(submissions, "temporal", tmp_path / name, jobs=1, **options).rows
        return [(row.record.status, row.record.cause, row.marks) for row in rows]

    mistaken, solved = expected = get_marks("forked")
    assert solved[:2] == ("ok", "")
    assert not solved[2].unfinished
    assert mistaken[2]["predictions.model"].status == "fail"
    assert get_marks("cold", cold=True, no_sandbox=True) == expected

    with LocalCluster(1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert get_marks("dask", scheduler=cluster.scheduler_address) == expected

        # An instructor's module is sent with the jobs: here its directory is deleted as they start.
        def remove_module(title, total):
            shutil.rmtree(course.module)
            return nullcontext(print)

        course.write_submission("a")
        (row,) = course.grade(scheduler=cluster.scheduler_address, progress=remove_module).rows
        assert (row.score, "files" in row.record.protections) == (6, True)


def test_grade_explains_invalid_scheduler_address(course):
    course.write_submission("a")
    with pytest.raises(LabkitError, match="Check that the scheduler"):
        course.grade(scheduler="nonsense://")


def test_grade_handles_non_ascii_names_under_ascii_locale(course):
    check = "assert open('données.txt').read() == 'é'; open('résumé.txt', 'w')"
    course.write_submission("élève", check, course.SOLVE, files={"données.txt": "é".encode()})
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = [course.submissions, "--module", course.module, "--out", course.out, "--cold"]
    process = course.labkit("grade", *arguments, env=os.environ | locale)
    assert process.returncode == 0, process.stderr
    assert course.gradebook().score.to_dict() == {"élève": "6"}
    assert (course.out / "feedback/élève.html").exists()
    assert course.grade().executed == 0


def test_notebook_cannot_read_solutions_or_example_class(course):
    source = find_module("temporal").source
    paths = [source / "portfolio.py", EXAMPLE_CLASS / "student-01/checkpoint.ipynb"]
    for number, path in enumerate(paths):
        assert path.is_file()
        course.write_submission(
            str(number), "import labkit; labkit.load_fixture()", f"open('{path}')"
        )
    course.grade()
    assert all("Code cell 2: PermissionError" in cause for cause in course.gradebook().cause)
