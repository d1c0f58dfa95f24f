"""Import a module's Python files as a private package."""

import sys
import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType

from labkit.exceptions import LabkitError

CODE_PATTERNS = ("*.py", "judges/**/*.py", "support/**/*.py")


def list_code_files(directory: Path) -> list[Path]:
    """Return the Python files that the rubric and exercises in `directory` can import."""
    return sorted(path for pattern in CODE_PATTERNS for path in directory.glob(pattern))


def import_file(directory: Path, name: str) -> ModuleType:
    """Import `directory`/`name`.py, again only if one of the module's code files has changed."""
    version = hash((directory, *(path.read_bytes() for path in list_code_files(directory))))
    package = ModuleType(f"_labkit_module_{abs(version)}")
    package.__path__ = [str(directory)]
    sys.modules.setdefault(package.__name__, package)
    # Cached bytecode misses an edit that keeps the file's size and its mtime in seconds.
    previous, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return import_module(f"{package.__name__}.{name}")
    except Exception as error:  # an author's file can raise anything
        frames = traceback.extract_tb(error.__traceback__)
        own_frames = (f for f in reversed(frames) if Path(f.filename).is_relative_to(directory))
        location = next((f"{f.filename}, line {f.lineno}" for f in own_frames), directory)
        raise LabkitError(f"{location}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = previous
