"""Mark every kind of inherited leak, and the solution, with `labkit grade`, and time it.

    python benchmarks/leakage_module.py --students 8

Eight students cover all 20 kinds. Each inherited notebook must fail the three leak rules, and the
solution must pass them on the same student's data. CPU time includes the kernels. Linux only.
"""

import argparse
import resource
import tempfile
from pathlib import Path

import labkit as lk
from labkit.course.build import write_solution
from labkit.course.loader import import_file
from labkit.course.modules import NOTEBOOK, Module, find_module
from labkit.io.notebooks import read_notebook, serialize_notebook


def write_inherited_cells(module: Module, path: Path, index: int) -> None:
    """Put the leaks at `index` in each column's list of kinds into the notebook at `path`."""
    inherited = import_file(module.directory, "judges.inherited")
    kinds = {column: list(kinds)[index % len(kinds)] for column, kinds in inherited.LEAKS.items()}
    sources = {source.partition("\n")[0]: source for source in inherited.render_cells(kinds)}
    notebook = read_notebook(path)
    for cell in notebook["cells"]:
        cell["source"] = sources.get(cell["source"].partition("\n")[0], cell["source"])
    path.write_text(serialize_notebook(notebook), encoding="utf-8")


def get_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=8)
    student_count, module = parser.parse_args().students, find_module("leakage")
    print("| Class | Pass | Scores | Executed | CPU per student, s |\n|---|---|---|---|---|")
    for name in ("inherited", "solved"):
        with tempfile.TemporaryDirectory() as root:
            for index in range(student_count):
                directory = Path(root, "submissions", f"s{index}")
                write_solution(module, directory, directory.name)
                if name == "inherited":
                    write_inherited_cells(module, directory / NOTEBOOK, index)
            for label in ("grade", "regrade"):
                start = get_cpu_seconds()
                result = lk.grade(Path(root, "submissions"), "leakage", Path(root, "marks"))
                seconds = (get_cpu_seconds() - start) / student_count
                scores = sorted({row.score for row in result.rows})
                print(f"| {name} | {label} | {scores} | {result.executed} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
