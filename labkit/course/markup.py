"""Read an instructor's notebook, in nbgrader's source format or in the form with no metadata."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from labkit.course.sources import apply_markers, split_regions
from labkit.exceptions import LabkitError
from labkit.io.archives import hash_content
from labkit.io.notebooks import Cell, Notebook, create_notebook, read_notebook

# As in nbgrader's release notebooks, so that an unanswered cell of either origin is recognised.
CODE_STUB, TEXT_STUB = "# YOUR CODE HERE\nraise NotImplementedError()", "YOUR ANSWER HERE"
_HEADER = re.compile(
    r"\s*(?:#+|<!--) *(HIDDEN TEST|TEST|ANSWER) +([\w-]+) *: *(\d*\.?\d+) *points? *(?:-->)? *$",
    re.I | re.M,
)
# A misplaced or misspelt header would publish an answer or a hidden test.
_UNSUPPORTED = re.compile(
    r"(?m)(?:#|<!--) *(?:HIDDEN(?: TESTS?\b.*|\W*$)|(?:HASHED )?AUTOTEST\b.*)"
    r"|<!-- *(?:TEST|ANSWER)\b.*"
)
_MISPLACED_HEADER = re.compile(
    r"(?m)^ *# *(?:TEST|ANSWER|(?i:hidden test|(?:test|answer)(?=.*[:(] *\d)))\b"
    r".*\d *(?i:(?:point|pt|mark)s?)\W*$"
)


def get_metadata(cell: Cell) -> dict[str, Any]:
    """Return the nbgrader metadata of `cell`, which is empty for an ordinary cell."""
    metadata = cell["metadata"].get("nbgrader")
    return metadata if isinstance(metadata, dict) else {}


def is_test(cell: Cell) -> bool:
    """Return whether `cell` is marked automatically."""
    metadata = get_metadata(cell)
    return cell["cell_type"] == "code" and bool(metadata.get("grade") and not metadata["solution"])


def hash_source(source: str) -> str:
    """Return the prefix of the id that a blank cell with `source` and no name has."""
    return hash_content(source.encode(errors="replace"))


def load_assignment_source(path: Path) -> tuple[Notebook, Notebook, dict[str, str]]:
    """Return the blank and the solved notebook, and each full test or guide by its cell's id."""
    source = read_notebook(path)
    if (language := source["metadata"].get("kernelspec", {}).get("language", "python")) != "python":
        raise LabkitError(f"{path.name} is a notebook in {language}, and labkit runs only Python.")
    blank, solved = (
        create_notebook((cell["cell_type"], "") for cell in source["cells"]) for _ in range(2)
    )
    private: dict[str, str] = {}
    counts = Counter[str]()
    for index, cell in enumerate(source["cells"]):
        location = f"Cell {index + 1} of {path.name}"
        blank_fields, solution, private_text = _convert_cell(cell, location)
        name = get_metadata(blank_fields).get("grade_id")
        # An id does not depend on the cell's index, so it stays valid after the source is edited.
        counts[digest := hash_source(f"\0{name}" if name else blank_fields["source"])] += 1
        blank_fields["id"] = f"{digest}-{counts[digest]}"
        blank["cells"][index] |= blank_fields
        solved["cells"][index] |= blank_fields | {"source": solution}
        if name in private:
            raise LabkitError(f"{location} repeats the name '{name}'. Rename one of the two.")
        if name:
            private[name] = private_text
    return blank, solved, private


def _convert_cell(cell: Cell, location: str) -> tuple[Cell, str, str]:
    """Return the fields of the blank cell, its solved source, and its full test or guide."""
    text, metadata = cell["source"].replace("\r\n", "\n"), get_metadata(cell)
    is_annotated = any(metadata.get(flag) for flag in ("grade", "solution", "locked", "task"))
    is_code, header = cell["cell_type"] == "code", None if is_annotated else _HEADER.match(text)
    if header and not is_code and "<!--" not in header[0] and header[1] != "ANSWER":
        header = None  # a Markdown heading, such as "## Test means: 2 points"
    if header:
        kind, text = header[1].upper(), text[header.end() :].lstrip("\n")
        metadata = {"grade_id": header[2], "grade": True, "points": float(header[3])}
        metadata["solution"] = kind == "ANSWER" or not is_code
        if kind == "HIDDEN TEST":
            text = f"# BEGIN HIDDEN TESTS\n{text}\n# END HIDDEN TESTS"
    text, guide = split_regions(text, "MARK SCHEME", "", location)
    visible, hidden_tests = split_regions(text, "HIDDEN TESTS", "", location)
    invalid_header = _MISPLACED_HEADER.search(text) if is_code and not is_annotated else None
    if marker := _UNSUPPORTED.search(visible) or invalid_header:
        raise LabkitError(
            f"{location} has the unsupported marker '{marker[0]}'. Write the tests as code, in a "
            "cell whose first line is like '# TEST q1: 2 points' or '# HIDDEN TEST q2: 1 point'."
        )
    stub = CODE_STUB if is_code else TEXT_STUB
    solution = apply_markers(visible, is_code, location, None)
    # As in nbgrader, an answer cell is replaced whole unless it has a solution region.
    has_markers = "BEGIN SOLUTION" in visible or (header and solution != visible.rstrip())
    is_replaced = metadata.get("solution") and not has_markers
    blank = stub if is_replaced else apply_markers(visible, is_code, location, stub)
    fields: Cell = {"metadata": {"tags": cell["metadata"].get("tags", [])}}
    if is_annotated or header:
        if not metadata.get("grade_id"):
            raise LabkitError(f"{location} has nbgrader metadata without a grade_id.")
        defaults = {"schema_version": 3, "solution": False}
        fields["metadata"] |= {
            "nbgrader": defaults | metadata,
            "hidden_tests": bool(hidden_tests),
            "has_header": bool(header),
            "deletable": False,
            "editable": bool(metadata.get("solution")),
        }
    if has_test := is_test(cell | fields):
        if blank != solution:  # the marker would run the instructor's solution for everyone
            raise LabkitError(f"{location} is a test, and has a solution. Split it into two cells.")
        title = f"# Test {metadata['grade_id']}{', with hidden checks' if hidden_tests else ''}\n"
        if (header and not blank.startswith("%%")) or not blank.strip():
            blank = (title + blank).rstrip()
    elif hidden_tests and not metadata.get("grade"):
        raise LabkitError(f"{location} has hidden tests, but is not a test cell with points.")
    if attachments := {k: v for k, v in cell.get("attachments", {}).items() if k in blank}:
        fields["attachments"] = attachments
    private_text = apply_markers(text, True, location, None) if has_test else guide
    if not has_test and metadata.get("solution"):
        private_text = f"{guide}\nModel answer:\n{solution}\n{hidden_tests}".strip()
    return fields | {"source": blank}, solution, private_text
