"""Assign the files of a directory, a zip or an LMS download to their students."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

from labkit.checks.notebook import NOTEBOOK
from labkit.course.settings import SETTINGS_FILE
from labkit.exceptions import LabkitError
from labkit.grading.intake.submission import normalize_file_name
from labkit.grading.lms.class_list import Uploads
from labkit.grading.lms.systems import match_uploads
from labkit.grading.students import Student, to_single_line
from labkit.io.archives import Entry, list_directory, list_zip
from labkit.io.labels import get_natural_sort_key

WORK_SUFFIXES = {".ipynb", ".zip"}
# `pack` writes STUDENT.MODULE.labkit.zip, and a browser numbers a repeated download.
_PACK_SUFFIX = re.compile(r"(\.[^.]+)?\.labkit[ ()\d-]*$")


@dataclass(frozen=True)
class Source:
    """One student's files, not yet read."""

    student: Student
    entries: list[Entry] = field(default_factory=list)
    roster_id: str = ""
    """The id of the student's row in the roster, which may differ from that of their files."""
    variant: str | None = None
    flags: tuple[str, ...] = ()
    """With `variant`, what a release's roster says of the submission."""
    members: tuple[Student, ...] = ()
    """The group of `student`. The latest of their extensions applies."""


def collect_sources(
    path: Path, skip: Iterable[Path] = (), notebook_names: Sequence[str] = (NOTEBOOK,)
) -> tuple[list[Source], list[str]]:
    """Return each student's files under `path`, and the names of files that have no owner."""
    name = path.resolve().name
    stem = name if path.is_dir() else PurePosixPath(name).stem
    entries = _strip_wrappers(_list_entries(path, skip), stem, notebook_names)
    if _is_one_submission(entries, notebook_names):  # it keeps its id in the whole download
        upload = match_uploads([PurePosixPath(name)]).get(name)
        return [Source(upload[0] if upload else _create_student(stem), entries)], []
    if not _get_work_names(entries):
        raise LabkitError(
            f"{path} holds no notebook or zip. Pass a directory or zip with one directory, zip or "
            "notebook per student, or an LMS download."
        )
    uploads = match_uploads([entry.path for entry in entries])
    sources: dict[str, Source] = {}
    unowned = []
    for entry in entries:
        if owner := _find_owner(entry, uploads):
            student, inner_path = owner
            source = sources.setdefault(student.id, Source(student))
            source.entries.append(replace(entry, path=inner_path))
        else:
            unowned.append(to_single_line(entry.path.as_posix()))
    return [sources[key] for key in sorted(sources, key=get_natural_sort_key)], unowned


def _list_entries(path: Path, skip: Iterable[Path]) -> list[Entry]:
    if path.is_dir():
        return list(list_directory(path, skip))
    if not path.is_file():
        raise LabkitError(f"{path} does not exist. Check the path to the submissions.")
    if path.suffix.lower() == ".ipynb":
        return [Entry(PurePosixPath(path.name), path.stat().st_size, partial(path.open, "rb"))]
    return list_zip(path, path.name)


def _find_owner(entry: Entry, uploads: Uploads) -> tuple[Student, PurePosixPath] | None:
    """Return the student that a file belongs to, and its path within their submission."""
    top_name, *inner_parts = entry.path.parts
    if Entry(PurePosixPath(top_name), 0, None).escapes:
        return None
    if top_name in uploads:
        student, file_name = uploads[top_name]
        return student, PurePosixPath(*inner_parts or [file_name])
    if inner_parts:
        return _create_student(top_name), PurePosixPath(*inner_parts)
    if entry.path.suffix.lower() in WORK_SUFFIXES or not entry.open:  # a link may be a student
        return _create_student(entry.path.stem), entry.path
    return None


def _create_student(file_name: str) -> Student:
    return Student(to_single_line(_PACK_SUFFIX.sub("", file_name)) or "unnamed")


def _strip_wrappers(entries: list[Entry], stem: str, names: Sequence[str]) -> list[Entry]:
    """Remove the directories that wrap the whole class, but not a single student's directory."""
    nested = [entry for entry in entries if len(entry.path.parts) > 1]
    directories = {entry.path.parts[0] for entry in nested}
    if len(directories) != 1 or _get_work_names(entries) != directories:
        return entries
    (top_name,) = directories
    inner = [replace(entry, path=entry.path.relative_to(top_name)) for entry in nested]
    is_student = match_uploads([nested[0].path]) or _is_one_submission(inner, names)
    if is_student or top_name in ("/", ".."):
        return entries
    children, stripped = _get_work_names(inner), _strip_wrappers(inner, stem, names)
    is_download = children & match_uploads([entry.path for entry in inner]).keys()
    is_wrapper = top_name == stem or len(children) > 1 or is_download or stripped is not inner
    return stripped if is_wrapper else entries


def _get_work_names(entries: list[Entry]) -> set[str]:
    """Return the top-level names that are, or contain, a notebook or a zip."""
    return {entry.path.parts[0] for entry in entries if entry.path.suffix.lower() in WORK_SUFFIXES}


def _is_one_submission(entries: list[Entry], notebook_names: Sequence[str]) -> bool:
    names = {normalize_file_name(e.path.name) for e in entries if len(e.path.parts) == 1}
    is_alone = SETTINGS_FILE in names or len(_get_work_names(entries)) <= len(notebook_names)
    return is_alone and not names.isdisjoint(map(normalize_file_name, notebook_names))
