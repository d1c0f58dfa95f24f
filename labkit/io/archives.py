"""List a directory or a zip through one interface: entries whose content is read lazily.

A caller must check `Entry.escapes` before it writes a file under a name taken from an archive.
"""

import errno
import hashlib
import io
import stat
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from unicodedata import normalize

from labkit._utils.files import decode_file_name, encode_file_name, is_reserved_name
from labkit.exceptions import LabkitError

Files = dict[str, bytes]  # by relative path, with forward slashes

IGNORED_NAMES = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini", "site-packages"}
# A virtual or conda environment has any name, and may also hold the student's work, so it is
# recognised by a marker and only its standard contents are ignored.
ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}
ENVIRONMENT_CONTENTS = ENVIRONMENT_MARKERS | {
    "bin", "sbin", "scripts", "lib", "lib64", "libs", "libexec", "library", "dlls", "tools",
    "include", "share", "etc", "man", "ssl", "compiler_compat", "x86_64-conda-linux-gnu",
}  # fmt: skip
READ_ERRORS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError)
INVALID_NAME_ERRORS = {errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL}
MAX_DEPTH = 30  # levels of directories
UTF8_FLAG, UNIX_SYSTEM = 0x800, 3


@dataclass(frozen=True)
class Entry:
    """A file in a directory or zip. `open` is None for a link or a device, which is never read."""

    path: PurePosixPath
    size: int
    open: Callable[[], IO[Any]] | None

    @property
    def escapes(self) -> bool:
        """Whether `path` could resolve outside the directory that it is extracted to."""
        path = self.path
        return path.is_absolute() or ".." in path.parts or path.as_posix()[1:3] == ":/"

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the content in bounded chunks. zipfile stops at the declared `size`."""
        assert self.open is not None
        try:
            with self.open() as file:
                yield from iter(partial(file.read, 1 << 20), b"")
        except READ_ERRORS as error:
            raise LabkitError(f"{self.path.name} cannot be read ({error}).") from error

    def read(self) -> bytes:
        """Return the content, or raise LabkitError."""
        return b"".join(self.iter_chunks())


def list_directory(directory: Path, skip: Iterable[Path] = ()) -> Iterator[Entry]:
    """Yield the files under `directory`, except ignored files and the paths in `skip`."""
    directory, skipped = directory.resolve(), {path.resolve() for path in skip}

    def walk_directory(parent: PurePosixPath) -> Iterator[Entry]:
        try:
            paths = sorted(parent / path.name for path in (directory / parent).iterdir())
        except OSError:
            yield Entry(parent, 0, None)
            return
        for path in _drop_ignored_paths(paths):
            if (location := directory / path) in skipped:
                continue
            status = location.lstat()
            if stat.S_ISDIR(status.st_mode) and len(path.parts) < MAX_DEPTH:
                yield from walk_directory(path)
            else:
                opener = partial(open, location, "rb") if stat.S_ISREG(status.st_mode) else None
                name = decode_file_name(str(path))
                yield Entry(_normalize_path(name), status.st_size, opener)

    return walk_directory(PurePosixPath())


def list_zip(file: Path | IO[bytes], name: str) -> list[Entry]:
    """Return the files in a zip, except ignored ones. `file` is closed when none is in use."""
    try:
        archive = zipfile.ZipFile(file)
    except READ_ERRORS as error:
        raise LabkitError(f"{name} is not a whole zip file. Make or download it again.") from error
    if not isinstance(file, Path):
        weakref.finalize(archive, file.close)
    entries = []
    for item in archive.infolist():
        filename = item.filename
        if not item.flag_bits & UTF8_FLAG:  # macOS writes UTF-8 without setting the flag
            with suppress(UnicodeError):
                filename = filename.encode("cp437").decode()
        if (path := _normalize_path(filename)).parts and not filename.endswith(("/", "\\")):
            # Deflate is the only method that Python decompresses in bounded chunks.
            is_bounded = item.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            is_safe = is_bounded and not stat.S_ISLNK(item.external_attr >> 16)
            opener = partial(archive.open, item) if is_safe else None
            entries.append(Entry(path, item.file_size, opener))
    paths = set(_drop_ignored_paths([entry.path for entry in entries]))
    return [entry for entry in entries if entry.path in paths]


def create_zip(
    files: Mapping[str, bytes], compression: int = zipfile.ZIP_DEFLATED, comment: bytes = b""
) -> bytes:
    """Return a zip of `files`, in which those that start with `#!` are executable."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = comment
        for name, content in files.items():
            item = zipfile.ZipInfo(name)
            item.create_system = UNIX_SYSTEM  # or unzip ignores the mode of a zip made on Windows
            item.external_attr = (stat.S_IFREG | (0o755 if content[:2] == b"#!" else 0o644)) << 16
            archive.writestr(item, content, compression)
    return buffer.getvalue()


def read_entries(entries: Iterable[Entry]) -> Files:
    """Return the content of each readable entry. The caller must have bounded their sizes."""
    return {entry.path.as_posix(): entry.read() for entry in entries if entry.open}


def read_directory(directory: Path, skip: Iterable[Path] = ()) -> Files:
    """Return the content of each readable file that `list_directory` yields."""
    return read_entries(list_directory(directory, skip))


def hash_content(content: bytes) -> str:
    """Return a short digest. It is stored, so the algorithm must never change."""
    return hashlib.sha256(content).hexdigest()[:20]


def write_files(files: Mapping[str, bytes], directory: Path) -> None:
    """Write `files` under `directory`, skipping names that are invalid on this file system."""
    for name, content in files.items():
        if any(map(is_reserved_name, name.split("/"))):
            continue
        path = directory / encode_file_name(name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            if error.errno not in INVALID_NAME_ERRORS:
                raise


def _normalize_path(name: str) -> PurePosixPath:
    return PurePosixPath(normalize("NFC", name.replace("\\", "/")))


def _drop_ignored_paths(paths: list[PurePosixPath]) -> Iterator[PurePosixPath]:
    """Yield the `paths` that are not hidden, operating system metadata or a Python environment."""
    environments = {
        path.parts[: path.parts.index(marker)]
        for path in paths
        for marker in ENVIRONMENT_MARKERS.intersection(path.parts)
    }
    for path in paths:
        if not any(
            part in IGNORED_NAMES
            or (part.startswith(".") and part != "..")
            or (part.lower() in ENVIRONMENT_CONTENTS and path.parts[:depth] in environments)
            for depth, part in enumerate(path.parts)
        ):
            yield path
