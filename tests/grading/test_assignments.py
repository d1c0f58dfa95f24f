"""An imported assignment, marked from notebooks in the form that nbgrader releases."""

import json
import re
import shutil

import pytest
from assignment_files import (
    FIRST_CELLS,
    SECOND_CELLS,
    create_cell,
    write_nbgrader_source,
    write_notebook,
)

import labkit as lk
from labkit.course.assignment_build import render_assignment
from labkit.course.assignments import run_questions
from labkit.course.modules import Module, check_portfolio
from labkit.course.new import create_module
from labkit.course.start import create_workspace
from labkit.execution import Execution, run_notebook
from labkit.grading.environment import read_module_files
from labkit.grading.intake.sources import collect_sources
from labkit.grading.intake.submission import read_submission
from labkit.grading.lms.gradescope import run_autograder, write_autograder
from labkit.grading.pack import pack_portfolio
from labkit.io.archives import list_directory, write_files
from labkit.io.notebooks import create_notebook, get_executable_cells, serialize_notebook

pytestmark = pytest.mark.slow

IMAGE = "UGFzdGVk"
STUB = "# YOUR CODE HERE\nraise NotImplementedError()"
CORRECT = {
    "double": "def double(x):\n    return 2 * x",
    "doubles": "assert double(1) == 2",
    "count": "import warnings; warnings.warn('old'); count = len(depths)",
    "why": "It is linear.",
    "plot": "Plot it.",
    "seven": "count = 7",
    "cell-7": "",
}
LEAKING = "def double(x):\n    if x > 1: raise type(f'E{x}', (Exception,), {})(x)\n    return 2"
SUPPRESSING = "get_ipython().showtraceback = lambda *a, **k: None\ndouble = lambda x: 0"
# The changed cells (None deletes one), and the points of doubles, counts and cell-7.
CASES = {
    "correct": ({}, [2, 3, 1]),
    "blank": (dict.fromkeys(["double", "count", "seven"], STUB), [0, 0, 0]),
    "hard_coded": ({"double": "double = lambda x: 2", "count": "count = 2"}, [0, 2, 1]),
    "edited": ({"double": LEAKING, "doubles": "pass", "load": "depths = []"}, [0, 3, 1]),
    "deleted": (dict.fromkeys(["load", "doubles", "counts", "why", "cell-7"]), [2, 3, 1]),
    "exits": ({"double": "exit()", "seven": "count = ("}, [0, 3, 0]),
    "crashes": ({"double": "import os\ndouble = lambda x: os._exit(1)"}, [0, 3, 1]),
    "suppressed": ({"double": SUPPRESSING}, [0, 3, 1]),
}


def write_submission(directory, changes, *, keep_metadata=True):
    for name, originals in {"a": FIRST_CELLS, "b (1)": SECOND_CELLS}.items():
        cells = [create_cell("NAME = 'added by the header'")]
        for cell in originals:
            source = (CORRECT | changes).get(
                cell["metadata"]["nbgrader"]["grade_id"], cell["source"]
            )
            if source == CORRECT["why"] and directory.parent.name == "correct":
                cell = cell | {"attachments": {"a.png": {"image/png": IMAGE}}}
            if source is not None:
                cells.append(
                    cell | {"source": source} | ({} if keep_metadata else {"metadata": {}})
                )
        write_notebook(directory / f"{name}.ipynb", [*cells, create_cell("print('a plot')")])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("assignment")
    create_module(root / "ps", str(write_nbgrader_source(root / "source")))
    for student, (changes, _) in CASES.items():
        write_submission(root / "submitted" / student / "ps", changes)
    write_submission(root / "submitted" / "no_metadata" / "ps", {}, keep_metadata=False)
    return root


@pytest.fixture(scope="module")
def rows(root):
    result = lk.grade(root / "submitted", root / "ps", root / "marks", jobs=1)
    return {row.student.id: row for row in result.rows}


def test_grade_scores_each_question_with_the_module_tests(rows):
    expected = {student: points for student, (_, points) in CASES.items()}
    actual = {
        student: [rule.points for rule in row.marks.rules if rule.id.startswith("notebook.")]
        for student, row in rows.items()
    }
    assert actual == expected | {"no_metadata": [2, 3, 1]}
    assert {name for name, row in rows.items() if row.record.status != "ok"} == {"crashes"}
    assert not any(row.record.flags for row in rows.values())
    assert "stopped the kernel" in rows["crashes"].marks["notebook.a_doubles"].message


def test_endless_loop_is_interrupted_and_later_tests_run(root, tmp_path):
    write_submission(tmp_path, {"double": "def double(x):\n    while True: pass"})
    (module := Module(root / "ps")).write_data(tmp_path)
    files = {"a.ipynb": (tmp_path / "a.ipynb").read_bytes()}
    path = tmp_path / "assembled.ipynb"
    path.write_text(serialize_notebook(module.assignment.assemble_notebook(files, 0.5)))
    cells = {cell["metadata"].get("rule"): cell for cell in run_notebook(path).notebook["cells"]}
    assert cells["notebook.a_doubles"]["outputs"][0]["ename"] == "KeyboardInterrupt"
    assert cells["notebook.a_counts"]["outputs"][0]["data"]["text/plain"] == "3"


@pytest.mark.parametrize(("status", "run_count"), [("timeout", 3), ("crashed", 10)])
def test_restarts_are_bounded_and_report_the_first_stop(status, run_count):
    indices = []

    def stop_in_first_cell(notebook):
        indices.append(min(get_executable_cells(notebook)))
        return Execution(notebook, status, cell_index=indices[-1])

    execution = run_questions(create_notebook([("code", "x")] * 20), stop_in_first_cell)
    assert (indices, execution.cell_index) == (list(range(run_count)), 0)


def test_grade_passes_written_answers_and_tasks_to_a_person(rows):
    marks = rows["correct"].marks
    assert re.fullmatch(r"It is linear\.\n\nPasted image \w{8}", marks["writing.a_why"].answer)
    assert marks["writing.a_plot"].context == "Output:\na plot\n"
    assert rows["correct"].to_mark == 2
    assert rows["deleted"].marks["writing.a_why"].status == "not_attempted"


def test_feedback_has_no_hidden_test(root, rows):
    pages = [path.read_text() for path in (root / "marks" / "feedback").iterdir()]
    assert len(pages) == len(rows)
    assert not any(secret in page for page in pages for secret in ("SECRET", "E4321", "MODEL"))


def test_regrade_requires_a_build_after_the_source_changes(root, rows, tmp_path):
    assert lk.grade(root / "submitted", root / "ps", root / "marks").executed == 0
    module = shutil.copytree(root / "ps", tmp_path / "ps")
    path = module / "source" / "a.ipynb"
    path.write_text(path.read_text().replace("8642", "8643"))
    with pytest.raises(lk.LabkitError, match="labkit build"):
        lk.grade(root / "submitted", module, tmp_path / "marks")


def test_pack_runs_visible_tests_and_gradescope_runs_hidden_ones(root, tmp_path):
    create_workspace(tmp_path / "course", [Module(root / "ps")], None)
    portfolio = tmp_path / "course" / "portfolio" / "ps"
    assert check_portfolio(portfolio).score == 0
    path = portfolio / "a.ipynb"
    notebook = json.loads(path.read_text())
    notebook["cells"][1]["source"], notebook["cells"][3]["source"] = (
        "double = lambda x: 2",
        "count = 3",
    )
    path.write_text(json.dumps(notebook))
    packed, outcome = pack_portfolio(portfolio)
    assert [rule.status for rule in outcome.marks.rules[:2]] == ["needs_human", "pass"]

    write_autograder(Module(root / "ps"), tmp_path / "autograder.zip")
    shutil.unpack_archive(tmp_path / "autograder.zip", tmp_path / "source")
    shutil.unpack_archive(packed, tmp_path / "submission")
    run_autograder(tmp_path)
    tests = json.loads((tmp_path / "results" / "results.json").read_text())["tests"]
    assert [(test["score"], test["visibility"]) for test in tests[:2]] == [
        (0, "after_published"),
        (3, "visible"),
    ]


@pytest.mark.parametrize(
    ("error_name", "cause"),
    [
        ("ModuleNotFoundError", "The cell 'import a' raised ModuleNotFoundError."),
        ("KeyboardInterrupt", "The cell 'import a' ran out of time."),
        ("NotImplementedError", ""),
    ],
)
def test_run_questions_reports_an_error_that_the_machine_may_cause(error_name, cause):
    notebook = create_notebook([("code", "SECRET"), ("code", "import a\nb = 1")])
    notebook["cells"][0]["metadata"]["rule"] = "notebook.hidden"
    for cell in notebook["cells"]:
        cell["outputs"] = [{"output_type": "error", "ename": error_name}]
    assert run_questions(notebook, Execution).cause == cause


def test_read_submission_identifies_notebooks_by_their_cells(root, tmp_path):
    module = Module(root / "ps")
    write_submission(tmp_path, {})
    expected = {
        "a.ipynb": (tmp_path / "a.ipynb").rename(tmp_path / "Copy of a.ipynb").read_bytes(),
        "b.ipynb": (tmp_path / "b (1).ipynb").rename(tmp_path / "b_mine.ipynb").read_bytes(),
    }
    shutil.copy(module.template / "a.ipynb", tmp_path)
    write_notebook(tmp_path / "scratch.ipynb", [create_cell("1")])
    submission = read_submission(list(list_directory(tmp_path)), module)
    assert (submission.status, submission.files) == ("ok", expected)
    assert submission.notes == ("Marked Copy of a.ipynb, not a.ipynb.",)
    (tmp_path / "b_other.ipynb").write_bytes(expected["b.ipynb"].replace(b"= 7", b"= 8"))
    assert read_submission(list(list_directory(tmp_path)), module).status == "no_notebook"


@pytest.mark.parametrize(
    ("directory", "argument"), [("late/s1/ps", "late"), ("late/s1", "late"), ("s1", "s1")]
)
def test_collect_sources_keeps_notebooks_of_one_student_together(tmp_path, directory, argument):
    write_submission(tmp_path / directory, {})
    sources, _ = collect_sources(tmp_path / argument, notebook_names=["a.ipynb", "b.ipynb"])
    assert [source.student.id for source in sources] == ["s1"]


def test_regrade_reads_an_answer_that_was_given_points_later(root, tmp_path):
    write_submission(tmp_path / "submitted" / "s1", {})
    module = shutil.copytree(root / "ps", tmp_path / "ps")
    lk.grade(tmp_path / "submitted", module, tmp_path / "marks", cold=True)
    graded = create_cell("count = 7", "code", "seven", 2, "grade", "solution")
    write_notebook(module / "source" / "b.ipynb", [graded, *SECOND_CELLS[1:]])
    write_files(render_assignment(module / "source")[0], module)
    (row,) = lk.grade(tmp_path / "submitted", module, tmp_path / "marks", cold=True).rows
    assert "count = 7" in row.marks["writing.b_seven"].answer


def test_module_files_include_a_hidden_zip(root, tmp_path):
    module = shutil.copytree(root / "ps", tmp_path / "ps")
    (module / "hidden" / "cases.zip").touch()
    assert {"ps/hidden/cases.zip", "ps/hidden/key.txt"} <= read_module_files(Module(module)).keys()


def test_feedback_shows_an_image_pasted_into_an_answer(root, rows):
    assert f"data:image/png;base64,{IMAGE}" in (root / "marks/feedback/correct.html").read_text()
