"""Confine this process and its descendants to a list of paths (Linux 5.13 and later)."""

import ctypes
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # the same on every architecture
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 2, 4, 8, 1 << 14
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
SIGNAL_SCOPE = 2
# The first ABI that can allow renames across directories (Linux 5.19), restrict truncation (6.2)
# and scope signals to the sandbox (6.12). The first two each add one right to the 13 of ABI 1.
REFER_ABI, TRUNCATE_ABI, SIGNAL_ABI = 2, 3, 6


def call_libc(function: str, *arguments: int | bytes | None) -> int:
    """Call a function of the C library, and raise OSError if it fails."""
    words = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def get_abi() -> int:
    """Return the Landlock ABI version of the running Linux kernel, or 0 if it has none."""
    try:
        return call_libc("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict_paths(
    readable: Iterable[Path], writable: Iterable[Path], hidden: Sequence[Path], abi: int
) -> None:
    """Deny access to all other paths, and to `hidden` paths even inside `readable` ones."""
    all_rights = (1 << (12 + min(abi, TRUNCATE_ABI))) - 1
    attributes = struct.pack("QQQ", all_rights, 0, SIGNAL_SCOPE if abi >= SIGNAL_ABI else 0)
    ruleset = call_libc("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    grants = [grant for path in readable for grant in _iter_read_grants(path.resolve(), hidden)]
    for path, rights in [*grants, *((path, all_rights) for path in writable)]:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            descriptor = os.open(path, os.O_PATH)
            rights &= all_rights if path.is_dir() else all_rights & FILE_RIGHTS
            call_libc("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    call_libc("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _iter_read_grants(path: Path, hidden: Sequence[Path]) -> Iterator[tuple[Path, int]]:
    """Landlock has no deny rules, so a path is hidden by granting each of its siblings."""
    if path in hidden:
        return
    if not any(path in hidden_path.parents for hidden_path in hidden):
        yield path, EXECUTE | READ_FILE | READ_DIR
        return
    yield path, READ_DIR  # Python must list a directory to import from it
    for child in path.glob("*"):
        if not child.is_symlink():
            yield from _iter_read_grants(child, hidden)
