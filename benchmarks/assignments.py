"""Mark nbgrader's bundled example with both tools, and compare their scores and times.

    python benchmarks/assignments.py ENVIRONMENT/bin [--students 60]

ENVIRONMENT has nbgrader and ipykernel. The class repeats the example's two submissions. Each tool
runs with its defaults and writes feedback. The run fails if an automatic score differs. CPU time
is that of the command and its child processes; wall time needs an idle machine.
"""

import argparse
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psutil

SCORES_QUERY = """
    SELECT a.student_id, n.name, c.name, g.auto_score FROM grade g
    JOIN base_cell c ON c.id = g.cell_id JOIN grade_cells k ON k.id = c.id
    JOIN notebook n ON n.id = c.notebook_id JOIN submitted_notebook s ON s.id = g.notebook_id
    JOIN submitted_assignment a ON a.id = s.assignment_id WHERE g.auto_score IS NOT NULL
"""


def measure_commands(directory: Path, bin_directory: Path, *commands: str) -> tuple[float, float]:
    """Return the wall and the CPU seconds of `commands`, including orphaned child processes."""
    environment = os.environ | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    start, cpu_seconds = time.perf_counter(), {}
    for command in commands:
        with tempfile.TemporaryFile() as log:
            process = psutil.Popen(
                command.split(),
                cwd=directory,
                env=environment,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
            while process.poll() is None:
                with suppress(psutil.Error):
                    for child in (process, *process.children(recursive=True)):
                        cpu_seconds[child] = sum(child.cpu_times()[:2])
                time.sleep(0.05)
            log.seek(0)
            assert process.returncode == 0, log.read().decode()[-3000:]
    return time.perf_counter() - start, sum(cpu_seconds.values())


def write_class(directory: Path, bin_directory: Path, student_count: int) -> None:
    (guide,) = bin_directory.parent.glob("lib/*/site-packages/nbgrader/docs/source/user_guide")
    shutil.copytree(guide / "source" / "ps1", directory / "source" / "ps1")
    for index in range(student_count):
        name = ("bitdiddle", "hacker")[index % 2]
        shutil.copytree(guide / "submitted" / name, directory / "submitted" / f"{name}{index}")
    (directory / "nbgrader_config.py").write_text("c.CourseDirectory.course_id = 'example'\n")


def compare_scores(directory: Path) -> int:
    """Assert that each score that nbgrader gave automatically is labkit's, and count them."""
    gradebook = pd.read_csv(directory / "marks" / "gradebook.csv", index_col="student")
    assert set(gradebook["status"]) == {"ok"}
    rules = gradebook.filter(regex=r"^(notebook|writing)\.").rename(
        columns=lambda c: c.split(".")[1]
    )
    with closing(sqlite3.connect(directory / "gradebook.db")) as database:
        scores = database.execute(SCORES_QUERY).fetchall()
    for student, notebook, cell, expected in scores:
        actual = rules.loc[student, re.sub(r"\W", "_", f"{notebook}_{cell}")]
        assert actual == expected, (student, notebook, cell, actual, expected)
    assert len(scores) == rules.count().sum()  # the same answers are left to a person
    return len(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin_directory", type=Path)
    parser.add_argument("--students", type=int, default=60)
    arguments = parser.parse_args()
    peer, own = arguments.bin_directory.absolute(), Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as name:
        write_class(directory := Path(name), peer, arguments.students)
        measure_commands(directory, peer, "nbgrader generate_assignment ps1")
        measure_commands(directory, own, "labkit new ps1 --from source/ps1", "labkit build ps1")
        times = {
            "nbgrader": measure_commands(
                directory, peer, "nbgrader autograde ps1", "nbgrader generate_feedback ps1"
            ),
            "labkit": measure_commands(
                directory, own, "labkit grade submitted --module ps1 --out marks"
            ),
        }
        print(f"All {compare_scores(directory)} automatic scores are equal.")
    table = pd.DataFrame(times, index=["wall, s", "CPU, s"])
    print(table.assign(ratio=table["nbgrader"] / table["labkit"]).round(1))


if __name__ == "__main__":
    main()
