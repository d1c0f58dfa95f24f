"""Convert a source with solution markers to its solved or its blank form."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from textwrap import indent

from labkit.checks import Rubric
from labkit.checks.writing import PLACEHOLDER
from labkit.exceptions import LabkitError
from labkit.io.notebooks import Notebook, create_cell, create_notebook
from labkit.io.tables import read_text

_CODE_LINE = re.compile(r"^([ \t]*)([^#\s].*?) *# SOLUTION *$", re.M)
_ANY_MARKER = re.compile(
    r"(?:#|<!--) *(?:(?i:(?:BEGIN|END)[ _]+(?:SOLUTION|HIDDEN[ _]+TEST|MARK[ _]+SCHEME))"
    r"|SOLUTION\b|(?i:solution *$)).*",
    re.M,
)
_SOLUTION_TITLE = re.compile(r"(?im)^[ \t]*#+ *solution\b.*")
RERUN_PRELOAD = ("labkit.leakage.reruns", "pandas", "sklearn.ensemble")
_RERUN_CODE = "__import__('labkit.leakage.reruns').leakage.reruns.prepare_rerun(get_ipython())"
_TOTALS = re.compile(r"(?<=decide)(\s+)[\d.]+(\s+of\s+the\s+)[\d.]+(\s+points\b)")
_REMAINDER = re.compile(rf"(?s)({_TOTALS.pattern}(?:(?!\.\s).)*?\bthe\s+other\s+)\d+(?:\.\d+)?")


def load_notebook_source(source: Path, *, solved: bool) -> Notebook:
    """Return the unexecuted notebook for a percent-format source."""
    import jupytext

    cells = jupytext.reads(_read_source(source), "py:percent").cells
    notebook = create_notebook(
        (c.cell_type, _render_cell(c.source, c.cell_type == "code", source, solved)) for c in cells
    )
    for cell, original in zip(notebook["cells"], cells, strict=True):
        cell["metadata"] = {key: value for key, value in original.metadata.items() if key == "tags"}
    return notebook


def load_prose_source(source: Path, *, solved: bool) -> str:
    """Return a Markdown source with its model answers, or with a placeholder for each."""
    return _render_cell(_read_source(source), False, source, solved) + "\n"


def split_regions(text: str, name: str, stub: str | None, location: str) -> tuple[str, str]:
    """Replace each BEGIN `name` to END `name` region with `stub`. Also return their contents.

    If `stub` is None, only the marker lines are removed.
    """
    pattern = rf"(?m)^([ \t]*).*BEGIN {name}.*\n((?:.*\n)*?).*END {name}.*\n?"
    contents = "".join(content for _, content in re.findall(pattern, text))
    text = re.sub(
        pattern, lambda m: m[2] if stub is None else stub and indent(stub, m[1]) + "\n", text
    )
    if marker := re.search(rf".*(?:BEGIN|END) {name}.*", text + contents):
        raise _create_marker_error(location, marker[0].strip())
    return text, contents.strip()


def apply_markers(text: str, is_code: bool, location: str, stub: str | None) -> str:
    """Return a cell's blank form, with `stub` for each solution, or its solved form for None."""
    for name in ("HIDDEN TESTS", "MARK SCHEME"):
        text, _ = split_regions(text, name, stub and "", location)
    text, solution = split_regions(text, "SOLUTION", stub, location)
    if is_code:
        text = _CODE_LINE.sub(lambda match: _render_line(match, stub is None, location), text)
    # An unmatched marker would publish its solution. "# Solution" may be a heading, or the title
    # of a region.
    for marker in _ANY_MARKER.findall(_SOLUTION_TITLE.sub("", text) if solution else text):
        if stub is not None and (is_code or marker.startswith("<") or "SOLUTION" in marker):
            raise _create_marker_error(location, marker)
    return text.rstrip()


def apply_starting_cells(notebook: Notebook, rubric: Rubric, student: str | None) -> Notebook:
    """Replace each cell of the blank `notebook` for which `rubric` has one for `student`."""
    sources = {source.partition("\n")[0]: source for source in rubric.starting_cells(student)}
    cells = [
        cell | {"source": sources.pop(cell["source"].partition("\n")[0], cell["source"])}
        for cell in notebook["cells"]
    ]
    if sources:
        raise LabkitError(f"starting_cells: no portfolio cell has the first line {min(sources)!r}.")
    return notebook | {"cells": cells}


def add_rerun_cell(notebook: Notebook) -> Notebook:
    """Return `notebook` with a first cell that fixes the seeds and ignores assertions."""
    cell = create_cell("code", _RERUN_CODE, "labkit-rerun")
    return notebook | {"cells": [cell, *notebook["cells"]]}


def update_point_totals(notebook: Notebook, rubric: Rubric) -> Notebook:
    """Fill in the sentence "... decide A of the T points ... the other M" from `rubric`."""
    total = sum(rule.points for rule in rubric.rules)
    manual = sum(rule.points for rule in rubric.rules if rule.guide)

    def update_text(text: str) -> str:
        text = _TOTALS.sub(rf"\g<1>{total - manual:g}\g<2>{total:g}\3", text)
        return _REMAINDER.sub(rf"\g<1>{manual:g}", text)

    cells = [cell | {"source": update_text(cell["source"])} for cell in notebook["cells"]]
    return notebook | {"cells": cells}


def _read_source(source: Path) -> str:
    return re.sub(r"\r\n?", "\n", read_text(source))


def _render_cell(text: str, is_code: bool, source: Path, solved: bool) -> str:
    stub = "...  # your code here" if is_code else PLACEHOLDER
    return apply_markers(text, is_code, source.name, None if solved else stub)


def _render_line(match: re.Match[str], solved: bool, location: str) -> str:
    """Remove the marker and, unless `solved`, the value of a one-line assignment or return."""
    if solved:
        return match[1] + match[2]
    with suppress(SyntaxError, ValueError):  # the statement continues on another line
        (statement,) = ast.parse(line := match[2].encode()).body
        value = not isinstance(statement, ast.Expr) and getattr(statement, "value", None)
        if value and not line.endswith(b","):
            blank = line[: value.col_offset] + b"..." + line[value.end_col_offset :]
            return match[1] + blank.decode()
    raise _create_marker_error(location, match[0].strip())


def _create_marker_error(location: str, marker: str) -> LabkitError:
    return LabkitError(
        f"{location} has a marker that hides nothing: '{marker}'. Pair each BEGIN with an END in "
        "the same cell, in capitals, and put '# SOLUTION' after a one-line assignment or return."
    )
