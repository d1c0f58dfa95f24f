"""A student's progress through lessons and portfolios, and the state of each packed zip."""

import hashlib
import re
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from labkit.checks import Marks
from labkit.course.checkpoints import MIME, display_output, render_output, save_open_files
from labkit.course.modules import SUPPORT, check_portfolio, detect_module, list_portfolios
from labkit.course.settings import is_marking, read_settings
from labkit.exceptions import LabkitError
from labkit.io.archives import list_directory
from labkit.io.notebooks import Notebook, iter_display_data, read_notebook

WELCOME = "Welcome.ipynb"
SIGNATURE = b"made by labkit pack"


def show_progress() -> None:
    """Display the progress of the course in the working directory, and what to open next.

    Returns
    -------
    None

    Examples
    --------
    >>> import labkit as lk
    >>> lk.show_progress()
    This directory has no course. Create one with `labkit start`.
    """
    save_open_files(WELCOME)
    display_output(render_progress(Path.cwd()))


def show_marks() -> None:
    """Save the open files, and display the marks of the portfolio in the working directory.

    It does nothing when the marker runs the notebook.

    Returns
    -------
    None

    Examples
    --------
    >>> import pathlib, labkit as lk
    >>> _ = pathlib.Path("labkit.toml").write_text('module = "temporal"')
    >>> lk.show_marks()
    0 of 100 points so far.
    """
    if not is_marking():
        is_saved = save_open_files(detect_module(Path.cwd()).notebook_names[0])
        summary = summarize_portfolio(Path.cwd())
        display_output(render_output("marks.html", is_saved=is_saved, outcome=None, **summary))


def render_progress(course: Path) -> dict[str, Any]:
    """Return the progress page of the `course` directory, by MIME type."""
    modules = []
    for directory in _list_ordered_portfolios(course):
        module = detect_module(directory)
        copies = {path: course / "lessons" / module.name / path.name for path in module.lessons}
        lessons = [_summarize_lesson(path, copy) for path, copy in copies.items()]
        modules.append({"module": module, "lessons": lessons, **summarize_portfolio(directory)})
    return render_output("progress.html", modules=modules)


def summarize_portfolio(directory: Path, marks: Marks | None = None) -> dict[str, Any]:
    """Return a portfolio's `marks`, by default its current ones, and its zip's name and status."""
    marks, zip_name = marks or check_portfolio(directory), get_zip_path(directory).name
    return {
        "marks": marks,
        "pending": describe_pending_points(marks),
        "zip_name": zip_name,
        "zip_status": get_zip_status(directory),
    }


def describe_pending_points(marks: Marks) -> str:
    """Return the clauses that follow a total, for the points that are neither earned nor lost."""
    unchecked = [r for r in marks.rules if r.status == "blocked" and not r.waits_for]
    manual = [r for r in marks.rules if r.status == "needs_human"]
    clauses = {"are not checked yet": unchecked, "wait for your instructor": manual}
    totals = {text: sum(r.max_points for r in rules) for text, rules in clauses.items()}
    return "".join(f"; {points:g} more {text}" for text, points in totals.items() if points)


def select_portfolios(directory: Path) -> list[Path]:
    """Resolve a module's name or lessons to its portfolio, and a course to those in progress."""
    path = directory.resolve()
    if path.parent.name == "lessons" or not path.exists():
        course = path.parent.parent if path.parent.name == "lessons" else path.parent
        return [p for p in list_portfolios(course) if p.name == path.name] or [directory]
    portfolios = _list_ordered_portfolios(directory)
    started = [p for p in portfolios if any(r.points or r.answer for r in check_portfolio(p).rules)]
    return started or portfolios[:1] or [directory]


def get_zip_path(directory: Path) -> Path:
    """Return STUDENT.MODULE.labkit.zip in `directory`. The marker parses this name."""
    student, module = read_settings(directory).student or "", detect_module(directory).name
    stem = re.sub(r"[^\w.@-]+", "-", f"{student[:100]}.{module.replace('.', '-')}").strip(".-")
    return directory / f"{stem}.labkit.zip"


def get_zip_status(directory: Path) -> str:
    """Return "missing", "current", or "stale" if the work has changed since it was packed."""
    if not (path := get_zip_path(directory)).is_file():
        return "missing"
    return "current" if path.read_bytes().endswith(compute_zip_comment(directory)) else "stale"


def compute_zip_comment(directory: Path) -> bytes:
    """Return a digest of the work in `directory`, without outputs, followed by `SIGNATURE`."""
    rubric, digest = detect_module(directory).rubric, hashlib.sha256()
    ignored = ("data/*", f"{SUPPORT}/*", "*.zip", *rubric.outputs)
    for entry in list_directory(directory):
        if (name := entry.path.as_posix()).endswith(".ipynb"):
            sources = [cell["source"] for cell in _read_or_skip(directory / name)["cells"]]
            digest.update(ascii(list(filter(None, sources))).encode())  # Shift+Enter adds a cell
        elif entry.open and (name in rubric.prose or not any(fnmatch(name, p) for p in ignored)):
            digest.update(ascii(name).encode() + entry.read())
    return digest.hexdigest().encode() + b" " + SIGNATURE


def _list_ordered_portfolios(course: Path) -> list[Path]:
    return sorted(list_portfolios(course), key=lambda path: detect_module(path).rubric.order)


def _summarize_lesson(original: Path, copy: Path) -> dict[str, Any]:
    """Return the title of lesson `original`, and its checkpoints' saved statuses in `copy`."""
    notebook = _read_or_skip(original)
    expected, actual = (
        {name: s for _, data in iter_display_data(n) for name, s in data.get(MIME, {}).items()}
        for n in (notebook, _read_or_skip(copy))
    )
    heading = re.match(r"# (.*)", "".join(cell["source"] for cell in notebook["cells"][:1]))
    # A copy from an earlier release may lack a checkpoint.
    statuses = [actual.get(name) for name in (expected.keys() & actual.keys() or expected)]
    return {"file": copy.name, "title": heading[1] if heading else copy.stem, "statuses": statuses}


def _read_or_skip(path: Path) -> Notebook:
    """Return the notebook at `path` with its outputs, or an empty one if it is unreadable."""
    with suppress(LabkitError):
        return read_notebook(path, keep_outputs=True)
    return {"cells": []}
