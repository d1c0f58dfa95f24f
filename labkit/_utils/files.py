"""Atomic writes that never replace an input or a file that a user wrote."""

import errno
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from labkit.exceptions import LabkitError

MANIFEST_FILE = ".labkit-outputs.json"
STAGING_PREFIX = ".writing-"
HOST_PREFIX = f"{STAGING_PREFIX}{socket.gethostname()}-"  # followed by the writer's process id
STAGING_MAX_AGE_SECONDS = 86_400
RENAME_RETRY_DELAYS = (0.01, 0.05, 0.2, 0.5, 1)  # seconds
IS_WINDOWS = sys.platform == "win32"
_RESERVED_NAME = re.compile(r"(?is)(?:con|prn|aux|nul|com[1-9¹²³]|lpt[1-9¹²³]) *(?:\..*)?|.*:.*")


@contextmanager
def stage_directory(directory: Path) -> Iterator[Path]:
    """Yield a staging directory whose files move into `directory` only if the block succeeds.

    An existing file keeps its mode, and a symbolic link is written through.
    """
    with _create_staging_directory(directory) as staging_directory:
        yield staging_directory
        names = _list_files(staging_directory)
        for target in (directory / name for name in names):
            if target.exists() and not target.is_file():
                raise LabkitError(f"Cannot write {target}: it is a directory or a device.")
            _require_closed(target)
        for name in names:
            _replace_file(staging_directory / name, directory / name)


@contextmanager
def stage_outputs(directory: Path, *, prune: tuple[str, ...] = ()) -> Iterator[Path]:
    """Like `stage_directory`, but write nothing if that would replace a user's file or edit.

    Unmodified earlier outputs that were not written again are deleted if their relative path
    starts with one of `prune`.
    """
    with stage_directory(directory) as staging_directory:
        yield staging_directory
        staged = {
            name: [_hash_file(staging_directory / name)] for name in _list_files(staging_directory)
        }
        manifest = _read_manifest(directory)
        # Both versions are listed until the move ends, so that an interrupted one can be repeated.
        pending = manifest | {name: manifest.get(name, []) + staged[name] for name in staged}
        _require_unmodified(directory, staged, pending)
        _write_manifest(directory, pending)
    written = {name.casefold(): directory / name for name in staged}
    for name in manifest.keys() - staged.keys():
        if name.startswith(prune) and _is_unmodified(path := directory / name, manifest.pop(name)):
            # On a case-insensitive file system, the old name can refer to a new output.
            namesake = written.get(name.casefold())
            if not (namesake and namesake.samefile(path)):
                path.unlink()
    _write_manifest(directory, manifest | staged)


def require_replaceable(directory: Path, names: Iterable[str]) -> None:
    """Raise LabkitError, before any slow work, if `stage_outputs` would refuse one of `names`."""
    _require_unmodified(directory, names, _read_manifest(directory))


def register_outputs(directory: Path, names: Iterable[str]) -> None:
    """Record existing files in `directory` as labkit's output, so that they can be replaced."""
    names = (name for name in names if (directory / name).is_file())
    digests = {name: [_hash_file(directory / name)] for name in names}
    _write_manifest(directory, _read_manifest(directory) | digests)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace `path` with `content` atomically."""
    with stage_directory(path.parent) as staging_directory:
        (staging_directory / path.name).write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Replace `path` with `text`, as UTF-8, atomically."""
    write_bytes(path, text.encode())


def decode_file_name(name: str) -> str:
    """Return `name` as text. Under an ASCII locale, its UTF-8 bytes arrive as surrogates."""
    return re.sub(
        "[\udc80-\udcff]+", lambda run: os.fsencode(run[0]).decode(errors="replace"), name
    )


def encode_file_name(name: str) -> str:
    """Return the form of `name` that the OS stores as UTF-8, whatever the locale."""
    return os.fsdecode(name.encode(errors="surrogateescape"))


def is_reserved_name(name: str) -> bool:
    """Return whether this OS reads the file name `name` as a device, a drive or a data stream."""
    return IS_WINDOWS and bool(_RESERVED_NAME.fullmatch(name))


def require_distinct_outputs(source: Path, outputs: Iterable[Path]) -> None:
    """Raise LabkitError if one of `outputs` is the input file `source`."""
    for output in outputs:
        if output.exists() and output.samefile(source):
            raise LabkitError(
                f"Writing {output} would replace the input {source}. Choose another output path."
            )


@contextmanager
def create_temp_directory(parent: str | None = None) -> Iterator[Path]:
    """Yield a temporary directory, and delete it whatever a notebook leaves in it."""
    directory = tempfile.TemporaryDirectory(
        prefix="labkit-", dir=parent, ignore_cleanup_errors=True
    )
    try:
        yield Path(directory.name).resolve()
    finally:
        try:
            directory.cleanup()
        except RecursionError:  # directories nested deeper than the recursion limit
            with suppress(FileNotFoundError):  # Windows has no rm
                subprocess.run(["rm", "-rf", directory.name], check=False)


@contextmanager
def _create_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield a new directory in `directory`, after deleting those that killed processes left."""
    for path in directory.glob(f"{STAGING_PREFIX}*"):
        with suppress(OSError):
            pid = path.name.removeprefix(HOST_PREFIX).partition("-")[0]
            is_orphaned = pid.isdecimal() and not psutil.pid_exists(int(pid))
            if is_orphaned or time.time() - path.stat().st_mtime > STAGING_MAX_AGE_SECONDS:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        # Not mkdtemp: on Windows, its mode 0o700 sets an owner-only ACL, which moved files keep.
        (staging := directory / _create_staging_name()).mkdir(0o777 if IS_WINDOWS else 0o700)
    except OSError as error:
        raise LabkitError(
            f"Cannot write to {directory}: {error.strerror}. Choose another directory."
        ) from error
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _create_staging_name() -> str:
    return f"{HOST_PREFIX}{os.getpid()}-{uuid.uuid4().hex[:8]}"


def _replace_file(source: Path, target: Path) -> None:
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        shutil.copymode(target, source)
    try:
        _rename_file(source, target)
    except OSError as error:  # another file system, or a sandbox that forbids cross-directory moves
        if error.errno != errno.EXDEV:
            raise
        _rename_file(Path(shutil.copy(source, target.with_name(_create_staging_name()))), target)


def _rename_file(source: Path, target: Path) -> None:
    """Retry, since Windows denies a rename while a reader or a virus scanner has the file open."""
    for delay in RENAME_RETRY_DELAYS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    raise LabkitError(
        f"Cannot replace {target}: it is write-protected, or open in another program, such as "
        "Excel. Close it and try again."
    )


def _require_closed(path: Path) -> None:
    """Raise LabkitError if another program has locked `path`. Renaming it to itself tests that."""
    if IS_WINDOWS:
        with suppress(FileNotFoundError):
            _rename_file(path, path)


def _list_files(directory: Path) -> list[str]:
    files = filter(Path.is_file, directory.rglob("*"))
    return sorted(path.relative_to(directory).as_posix() for path in files)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_unmodified(path: Path, digests: list[str]) -> bool:
    return path.is_file() and _hash_file(path) in digests


def _require_unmodified(
    directory: Path, names: Iterable[str], manifest: dict[str, list[str]]
) -> None:
    for name in names:
        path = directory / name
        if path.exists() and not _is_unmodified(path, manifest.get(name, [])):
            raise LabkitError(
                f"Cannot replace {path}: labkit has no record of writing it, or it was edited "
                "since. Move or delete it, or choose another output path."
            )
        _require_closed(path)


def _read_manifest(directory: Path) -> dict[str, list[str]]:
    """Return the SHA-256 digests of each output. An unreadable manifest vouches for no file."""
    try:
        stored = json.loads((directory / MANIFEST_FILE).read_bytes())["sha256"]
        return {encode_file_name(name): digests for name, digests in stored.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def _write_manifest(directory: Path, digests: dict[str, list[str]]) -> None:
    write_text(directory / MANIFEST_FILE, json.dumps({"format": 1, "sha256": digests}, indent=1))
