"""The same class, laid out for nbgrader and for otter-grader. Set-up is not timed."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from labkit._utils.files import write_text
from labkit.course.modules import NOTEBOOK, Module

FILE_EXISTS = "import os; assert os.path.exists({!r})"


def run_command(bin_directory: Path, directory: Path, *command: object) -> None:
    environment = os.environ | {
        "PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}",
        "LABKIT_MARKING": "1",  # checkpoints are skipped, as they are by labkit's marker
    }
    arguments = [str(argument) for argument in command]
    process = subprocess.run(
        arguments, cwd=directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr[-3000:]


def write_notebook(portfolio: Path, path: Path, *last: dict) -> None:
    """The student's notebook, after a cell that brings in their data."""
    notebook = json.loads((portfolio / NOTEBOOK).read_bytes())
    fetch = (
        f"import shutil; shutil.copytree({str(portfolio)!r}, '.', dirs_exist_ok=True, "
        "ignore=shutil.ignore_patterns('*.ipynb'))"
    )
    notebook["cells"] = [create_cell("fetch", fetch), *notebook["cells"], *last]
    write_text(path, json.dumps(notebook))


def create_cell(name: str, source: str, **metadata: object) -> dict:
    unexecuted = {"cell_type": "code", "execution_count": None, "outputs": []}
    return unexecuted | {"id": name, "source": source, "metadata": metadata}


@contextmanager
def prepare_nbgrader(
    bin_directory: Path, work_directory: Path, portfolios: list[Path], module: Module, kind: str
) -> Iterator[Callable[[], None]]:
    """Autograde, then feedback."""
    graded = {"grade": True, "grade_id": "test", "points": 1, "schema_version": 3}
    graded |= {"solution": False, "locked": True, "task": False}
    test = create_cell("test", FILE_EXISTS.format(module.rubric.report), nbgrader=graded)
    write_text(work_directory / "nbgrader_config.py", "c.CourseDirectory.course_id = 'labkit'\n")
    write_notebook(portfolios[0], work_directory / "source/portfolio" / NOTEBOOK, test)
    run_command(bin_directory, work_directory, "nbgrader", "generate_assignment", "portfolio")
    release = json.loads((work_directory / "release/portfolio" / NOTEBOOK).read_bytes())
    for portfolio in portfolios:
        path = work_directory / "submitted" / portfolio.name / "portfolio" / NOTEBOOK
        write_notebook(portfolio, path, release["cells"][-1])

    def mark_class() -> None:
        run_command(bin_directory, work_directory, "nbgrader", "autograde", "portfolio")
        run_command(bin_directory, work_directory, "nbgrader", "generate_feedback", "portfolio")

    yield mark_class
    marked = [
        path.read_text() for path in work_directory.glob(f"autograded/*/portfolio/{NOTEBOOK}")
    ]
    assert len(marked) == len(portfolios)
    assert kind == "faulty" or not any('"output_type": "error"' in text for text in marked)


@contextmanager
def prepare_otter(
    bin_directory: Path, work_directory: Path, portfolios: list[Path], module: Module, kind: str
) -> Iterator[Callable[[], None]]:
    """`otter run`, which needs no Docker."""
    case = {"code": f">>> {FILE_EXISTS.format(module.rubric.report)}", "hidden": False}
    test = {"name": "test", "points": 1, "suites": [{"type": "doctest", "cases": [case]}]}
    write_text(work_directory / "tests/test.py", f"OK_FORMAT = True\ntest = {test!r}\n")
    run_command(bin_directory, work_directory, "otter", "generate")
    (autograder,) = work_directory.glob("*.zip")
    directories = [work_directory / "submitted" / portfolio.name for portfolio in portfolios]
    for portfolio, directory in zip(portfolios, directories, strict=True):
        write_notebook(portfolio, directory / NOTEBOOK)

    def mark_class() -> None:
        for directory in directories:
            run_command(
                bin_directory, directory, "otter", "run", "--autograder", autograder, NOTEBOOK
            )

    yield mark_class
    for directory in directories:
        tests = json.loads((directory / "results.json").read_bytes())["tests"]
        assert kind == "faulty" or sum(test.get("score", 0) for test in tests) == 1, tests


PEERS = {"nbgrader": prepare_nbgrader, "otter": prepare_otter}
