"""Normalize a student's upload to one notebook and the files beside it."""

import hashlib
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from labkit._utils.messages import format_list
from labkit.checks.notebook import NOTEBOOK as NOTEBOOK
from labkit.course.modules import Module
from labkit.course.settings import SETTINGS_FILE
from labkit.exceptions import LabkitError
from labkit.execution.limits import MB
from labkit.io.archives import Entry, Files, hash_content, list_zip

DATA, SETTINGS = "data", SETTINGS_FILE
MAX_MB, MAX_FILE_COUNT = 50, 1000
# A zip may be far larger than the submission, since a virtual environment in it is ignored.
MAX_ZIP_MB, MAX_ZIP_RECORDS, ZIP_RECORD_SIGNATURE = 1000, 200_000, b"PK\1\2"
MAX_ZIP_DEPTH = 2  # a student may zip the directory that holds their zip
_COPY_SUFFIX = re.compile(r"(?: ?\(\d+\)|-\d+| ?- ?copy ?\d*| copy ?\d*| \d+)+(?=\.\w+$)")


@dataclass(frozen=True)
class Submission:
    """A student's files under their canonical names, without `data/`.

    `status` is `ok` if there is a notebook to run. `notes` are for the person who marks.
    """

    files: Files = field(default_factory=dict)
    status: str = "ok"
    notes: tuple[str, ...] = ()
    variant: str | None = None
    flags: tuple[str, ...] = ()
    """With `variant`, what a release's roster says of the submission."""

    @property
    def digest(self) -> str:
        """A digest of the files and status. Manual marks refer to it, so it must never change."""
        return compute_digest(self.files | {"": repr((self.status, ())).encode()})


def normalize_file_name(name: str) -> str:
    """Return `name` in lower case, without a copy suffix such as the ` (1)` of a download."""
    return _COPY_SUFFIX.sub("", name.lower())


def compute_digest(files: Mapping[str, bytes]) -> str:
    """Return a stable digest of the names and contents of `files`."""
    hashes = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in files.items())
    return hash_content(repr(hashes).encode())


def read_submission(entries: list[Entry], module: Module) -> Submission:
    """Read one student's work for `module`. Any error in it becomes a status."""
    if not entries:
        return Submission(status="missing", notes=("Nothing was handed in.",))
    try:
        return _choose_files(_expand_zips(_require_safe_paths(entries)), module)
    except LabkitError as error:
        return Submission(status="damaged", notes=(str(error),))


def _choose_files(entries: list[Entry], module: Module) -> Submission:
    notes = []
    if unsafe_paths := [entry.path for entry in entries if not entry.open]:
        notes.append(
            f"Links and files that are unsafe to open were left out: {format_list(unsafe_paths)}."
        )
    entries = [entry for entry in entries if entry.open]
    notebooks, is_ambiguous = {}, False
    for name in module.notebook_names:
        notebook, candidates = _choose_notebook(entries, module, name)
        listed = format_list(candidates)
        if notebook:
            notebooks[name] = notebook
            notes += [f"Marked {notebook.path}, not {listed}."] if candidates else []
        elif candidates:
            is_ambiguous = True
            notes.append(f"Cannot tell which notebook to mark: {listed}. Call it {name}.")
        else:
            notes.append(f"There is no notebook. Hand in {name}, or the zip from `labkit pack`.")
    root = next((notebook.path.parent for notebook in notebooks.values()), PurePosixPath())
    chosen = {
        relative_path.as_posix(): entry
        for entry in entries
        if entry.path.is_relative_to(root)
        and (relative_path := entry.path.relative_to(root)).parts[:1] not in [(DATA,), ()]
        and entry.path.suffix.lower() not in (".ipynb", ".zip")
    }
    for name in {SETTINGS, *module.rubric.prose} - chosen.keys():
        expected_name = normalize_file_name(PurePosixPath(name).name)
        matches = [
            entry for entry in entries if normalize_file_name(entry.path.name) == expected_name
        ]
        matches = [entry for entry in matches if entry.path.parent == root] or matches
        if len(matches) == 1:
            chosen[name] = matches[0]
        elif matches:
            notes.append(f"Several files could be {name}, so none was used.")
    chosen |= notebooks
    _require_size_within_limit(list(chosen.values()))
    files = {name: entry.read() for name, entry in chosen.items()}
    status = "ok" if notebooks and not is_ambiguous else "no_notebook"
    return Submission(files, status, tuple(notes))


def _choose_notebook(
    entries: list[Entry], module: Module, name: str
) -> tuple[Entry | None, list[PurePosixPath]]:
    """Return the notebook with the highest priority, if unique, and the differing candidates."""
    portfolio_directories = {
        entry.path.parent for entry in entries if normalize_file_name(entry.path.name) == SETTINGS
    }
    notebooks, origins = [e for e in entries if e.path.suffix.lower() == ".ipynb"], {}
    if module.assignment:  # students rename its notebooks, and hand in the blank ones too
        _require_size_within_limit(notebooks)
        origins = {e.path: module.assignment.match_notebook(e.read()) for e in notebooks}

    def get_priority(entry: Entry) -> tuple[int, ...]:
        path, origin = entry.path, origins.get(entry.path, {})
        in_portfolio, is_exact = path.parent in portfolio_directories, path.name == name
        has_similar_name = normalize_file_name(path.name) == normalize_file_name(name)
        is_match = is_exact or (name in origin if origin else has_similar_name)
        is_edited, in_module_directory = origin.get(name, True), path.parent.name == module.name
        return in_portfolio, is_match, is_edited, in_module_directory, is_exact, -len(path.parts)

    if other_names := set(module.notebook_names) - {name}:
        notebooks = [e for e in notebooks if get_priority(e)[1] and e.path.name not in other_names]
    if not notebooks:
        return None, []
    best = max(notebooks, key=get_priority)
    candidates = [
        entry
        for entry in notebooks
        if entry is not best and (get_priority(entry)[1] or not get_priority(best)[1])
    ]
    _require_size_within_limit([best, *candidates])
    content = best.read() if candidates else b""
    candidates = [entry for entry in candidates if entry.read() != content]
    # Which copy is the later one cannot be known, so only a higher priority decides.
    if any(get_priority(entry) == get_priority(best) for entry in candidates):
        return None, [entry.path for entry in [best, *candidates]]
    return best, [entry.path for entry in candidates]


def _expand_zips(entries: list[Entry]) -> list[Entry]:
    """Replace each zip by its files, as if it were a directory, until there is a portfolio."""
    for _ in range(MAX_ZIP_DEPTH):
        if {NOTEBOOK, SETTINGS} <= {normalize_file_name(entry.path.name) for entry in entries}:
            break
        zips = {e.path: e for e in entries if e.open and e.path.suffix.lower() == ".zip"}
        _require_size_within_limit(list(zips.values()), MAX_ZIP_MB)
        entries, record_count = [entry for entry in entries if entry.path not in zips], 0
        for path, archive in zips.items():
            file = tempfile.SpooledTemporaryFile(MAX_MB * MB)  # noqa: SIM115 (list_zip closes it)
            for chunk in archive.iter_chunks():
                file.write(chunk)
                record_count += chunk.count(ZIP_RECORD_SIGNATURE)
            if record_count > MAX_ZIP_RECORDS:  # checked before zipfile loads them all
                raise LabkitError(
                    f"The zip lists over {MAX_ZIP_RECORDS:,} files. Zip only your work."
                )
            members = _require_safe_paths(list_zip(file, path.name))
            entries += [replace(entry, path=path / entry.path) for entry in members]
    return entries


def _require_safe_paths(entries: list[Entry]) -> list[Entry]:
    if escaping := [entry.path for entry in entries if entry.escapes]:
        raise LabkitError(f"The zip has paths that leave its directory: {format_list(escaping)}.")
    return entries


def _require_size_within_limit(entries: list[Entry], max_mb: int = MAX_MB) -> None:
    size = sum(entry.size for entry in entries) / MB
    if size > max_mb or len(entries) > MAX_FILE_COUNT:
        raise LabkitError(
            f"The submission expands to {size:,.0f} MB in {len(entries):,} files, and the limit is "
            f"{max_mb:,} MB in {MAX_FILE_COUNT:,}. Clear large outputs, and leave out other files."
        )
