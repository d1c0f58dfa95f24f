"""Prepare a kernel for an audited program: fix its seeds, and redirect its files to a copy."""

import builtins
import io
import json
import os
import re
import runpy
import shutil
import sys
import tempfile
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, unquote

from labkit.leakage.seeds import fix_seeds
from labkit.leakage.tracing import Tracer

TRACE_FILE, SETTINGS_FILE = "trace.json", "trace.pickle"
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT
# Each function whose paths are redirected: its owner, its name, and whether it always writes.
FILE_FUNCTIONS: list[tuple[object, str, bool]] = [
    *((owner, "open", False) for owner in (builtins, io, os)),
    *((os, name, False) for name in ("stat", "chdir")),
    *((os, name, True) for name in ("mkdir", "remove", "unlink", "rmdir", "rename", "replace")),
    *((os, name, True) for name in ("chmod", "utime", "truncate")),
    (shutil, "rmtree", True),
    # On Windows, these do not call os.stat.
    *((os.path, name, False) for name in ("exists", "isfile", "isdir") if os.name == "nt"),
]
UNREDIRECTED_PATHS = "/dev", "/proc", os.path.realpath(os.devnull)


def get_copy_path(workspace: Path, path: Path) -> Path:
    """Return the path in `workspace` that stands for the absolute `path`."""
    return workspace.joinpath(f"root{quote(path.drive, safe='')}", *path.parts[1:])


def invert_copy_path(workspace: Path, path: Path) -> Path:
    """Return the path that `path` stands for, or `path` if it is no copy in `workspace`."""
    if workspace not in path.parents:
        return path
    root, *parts = path.relative_to(workspace).parts
    if match := re.fullmatch("root(.*%.*|)", root):  # a quoted Windows drive or share may follow
        return path.joinpath(f"{unquote(match[1])}/", *parts)
    return path


def _get_original_path(workspace: Path, path: Any) -> Path:
    """Resolve `path` and, if it is a copy, invert `get_copy_path`."""
    original = invert_copy_path(workspace, resolved := Path(os.path.realpath(path)))
    return resolved if original == resolved else Path(os.path.realpath(original))


def prepare_kernel(shell: Any, paths: list[str]) -> None:
    """Enter the copy of `directory`, and write TRACE_FILE when the shell's `finish_audit` runs."""
    workspace, directory, home, *outputs = map(Path, paths)
    settings_path = workspace / SETTINGS_FILE
    records = Tracer(settings_path, shell).records if settings_path.exists() else []
    os.environ["HOME"], tempfile.tempdir = str(home), str(workspace)
    for owner, name, is_write in FILE_FUNCTIONS:
        setattr(owner, name, _redirect_paths(getattr(owner, name), workspace, outputs, is_write))
    shell.user_ns.pop("open", None)  # IPython's own, which bypasses builtins.open
    os.chdir(directory)

    def find_original_module(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        directories = [str(_get_original_path(workspace, entry)) for entry in path or sys.path]
        return PathFinder.find_spec(name, directories)

    sys.meta_path.append(SimpleNamespace(find_spec=find_original_module))  # if it was not copied
    sys.dont_write_bytecode = True
    if matplotlib := sys.modules.get("matplotlib"):
        matplotlib.use("agg")  # nobody sees the figures, so they need no rendering
    fix_seeds()
    shell.finish_audit = lambda: (workspace / TRACE_FILE).write_text(json.dumps(records))


def run_script(path: str) -> None:
    """Run a script as `python path` does."""
    sys.argv, sys.path[:0] = [path], [str(Path(path).parent)]
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as error:
        if error.code:
            raise


def _redirect_paths(function: Any, workspace: Path, outputs: list[Path], is_write: bool) -> Any:
    """Wrap `function` to write only in `workspace`, and to read the original of a missing copy.

    The `outputs` of an earlier run are never read.
    """

    def redirect_path(argument: Any, will_write: bool) -> Any:
        if not isinstance(argument, str | os.PathLike):
            return argument
        path = _get_original_path(workspace, argument)
        if any(map(path.is_relative_to, (str(workspace), *UNREDIRECTED_PATHS))):
            return argument
        copy = get_copy_path(workspace, path)
        if will_write and os.access(path.parent, os.F_OK) and not os.access(copy.parent, os.F_OK):
            copy.parent.mkdir(parents=True)
        return copy if will_write or path in outputs or os.access(copy, os.F_OK) else path

    def call_redirected(*args: Any, **options: Any) -> Any:
        if any(value is not None for key, value in options.items() if key.endswith("dir_fd")):
            return function(*args, **options)
        mode = args[1] if len(args) > 1 else options.get("mode", "r")  # or the flags of os.open
        write_mode = mode & WRITE_FLAGS if isinstance(mode, int) else set(str(mode)) & set("wax+")
        count, will_write = 2 if is_write else 1, is_write or bool(write_mode)
        paths = [redirect_path(argument, will_write) for argument in args[:count]]
        return function(*paths, *args[count:], **options)

    return call_redirected
