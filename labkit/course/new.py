"""Create a module from the starter, another module, or ordinary notebooks."""

import shutil
from pathlib import Path

from labkit._utils.files import stage_directory
from labkit.course.assignment_build import read_original_files, render_assignment
from labkit.course.modules import Module, find_module, is_module, list_bundled_modules
from labkit.exceptions import LabkitError
from labkit.io.archives import write_files

STARTER = Path(__file__).with_name("starter")


def create_module(directory: Path, original: str | None = None) -> None:
    """Create a module from `original`: a module, a notebook, or a directory of notebooks."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise LabkitError(f"{directory} is already in use. Pass a new or empty directory.")
    path, bundled_names = Path(original or STARTER), [m.name for m in list_bundled_modules()]
    has_notebooks = path.suffix.lower() == ".ipynb" or any(path.glob("*.ipynb"))
    is_import = has_notebooks and not is_module(path) and original not in bundled_names
    files = read_original_files(path, directory) if is_import else {}
    with stage_directory(directory) as staging:
        if is_import:
            write_files(files, staging / "source")
            write_files(render_assignment(staging / "source")[0], staging)
        else:
            copy_module(find_module(original or STARTER), staging)


def copy_module(module: Module, destination: Path) -> None:
    """Copy `module` for an instructor, with any sources, and without a release's own files."""
    module.copy_public(destination, keep_guides=True)
    # No directory in the package is named source/, so that its absence from a wheel can be tested.
    sources = STARTER / "drafts" if module.directory == STARTER.resolve() else module.source
    if sources.is_dir():
        shutil.copytree(
            sources, destination / "source", ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
