"""Instructors' notebooks for the tests: one in nbgrader's format, and the authors' guide's."""

import json
import re
from pathlib import Path


def create_cell(source, cell_type="code", name=None, points=None, *flags):
    metadata = {flag: flag in flags for flag in ("grade", "solution", "locked", "task")}
    metadata |= {"grade_id": name, "schema_version": 3} | ({"points": points} if points else {})
    cell = {"cell_type": cell_type, "source": source, "metadata": {}}
    return cell | {"metadata": {"nbgrader": metadata}} if name else cell


def write_notebook(path, cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"cells": cells, "nbformat": 4, "nbformat_minor": 4}))
    return path


def create_test(name, points, source):
    return create_cell(source, "code", name, points, "grade", "locked")


def read_guide_cells():
    """Return the cells of the four-question assignment with which docs/authors.md begins."""
    text = (Path(__file__).parents[1] / "docs" / "authors.md").read_text("utf-8")
    blocks = re.findall(r"(?s)```(py|md)\n(.*?)\n```", text.split("\n## ")[1])
    return [create_cell(source, {"py": "code", "md": "markdown"}[kind]) for kind, source in blocks]


DOUBLE = "def double(x):\n    ### BEGIN SOLUTION\n    return x + x  # MODEL\n    ### END SOLUTION"
HIDDEN = "### BEGIN HIDDEN TESTS\nassert double(4321) == 8642, 'SECRET'\n### END HIDDEN TESTS"
SCHEME = "Plot it.\n=== BEGIN MARK SCHEME ===\nSECRET axes\n=== END MARK SCHEME ==="
FIRST_CELLS = [
    create_cell("depths = open('depths.txt').read().split()", "code", "load", None, "locked"),
    create_cell(DOUBLE, "code", "double", None, "solution"),
    create_test("doubles", 2, f"assert double(1) == 2\n{HIDDEN}"),
    create_cell("count = len(depths)  # MODEL", "code", "count", None, "solution"),
    create_test("counts", 3, "min(count, 3.0)"),
    create_cell("Because of the MODEL.", "markdown", "why", 1, "grade", "solution"),
    create_cell(SCHEME, "markdown", "plot", 4, "task", "locked"),
]
SECOND_CELLS = [
    create_cell("count = 7  # MODEL", "code", "seven", None, "solution"),
    create_test(
        "cell-7",
        1,
        "### BEGIN HIDDEN TESTS\nassert str(count) == open('key.txt').read()\n"
        "assert 'double' not in dir()\n### END HIDDEN TESTS",
    ),
]


def write_nbgrader_source(directory):
    write_notebook(directory / "a.ipynb", FIRST_CELLS)
    write_notebook(directory / "b.ipynb", SECOND_CELLS)
    (directory / "depths.txt").write_text("3 1 4")
    (directory / "key.txt").write_text("7")
    return directory
