"""A course module: one directory with lessons, a rubric and private sources."""

import hmac
import shutil
from dataclasses import dataclass
from functools import cached_property
from importlib import invalidate_caches
from pathlib import Path

from labkit._utils.files import write_bytes, write_text
from labkit._utils.messages import format_suggestion
from labkit.checks import Exercise, Marks, Rubric, Work
from labkit.checks.notebook import NOTEBOOK
from labkit.checks.rubric import VARIANT_PREFIX
from labkit.checks.rules import apply_rules
from labkit.course import assignments, handout
from labkit.course.guides import remove_guides
from labkit.course.loader import import_file
from labkit.course.release_settings import RELEASE_FILE, ReleaseSettings, read_release_settings
from labkit.course.settings import SETTINGS_FILE, is_marking, read_settings
from labkit.course.sources import apply_starting_cells, update_point_totals
from labkit.datasets.bundle import LESSONS, TEMPLATES
from labkit.exceptions import LabkitError
from labkit.io.labels import normalize_label
from labkit.io.notebooks import Notebook, create_cell, read_notebook, serialize_notebook
from labkit.io.tables import write_table

DEFAULT_MODULE = "temporal"
SUPPORT, PORTFOLIO_SOURCE = "support", "portfolio.py"
SECRET_FILE, FINGERPRINT_FILE = "secret.key", "fingerprint.json"
_PUBLIC_NAMES = ("rubric.py", "exercises.py", "data", "judges", SUPPORT)
_PRIVATE_NAMES = (assignments.ASSIGNMENT_FILE, assignments.HIDDEN_FILES, FINGERPRINT_FILE)


@dataclass(frozen=True)
class Module:
    """A directory with a `rubric.py`, or with an assignment of ordinary notebooks."""

    directory: Path

    @property
    def name(self) -> str:
        """The directory's name."""
        return self.directory.name

    @property
    def bundled(self) -> bool:
        """Whether the module ships with labkit."""
        return self.directory.parent == LESSONS

    @property
    def reference(self) -> str:
        """The argument for which `find_module` returns this module."""
        return self.name if self.bundled else str(self.directory)

    @property
    def source(self) -> Path:
        """The directory of private sources, which contain the solutions."""
        return self.directory / "source"

    @property
    def template(self) -> Path:
        """The directory of the blank portfolio."""
        return TEMPLATES / self.name if self.bundled else self.directory / "template"

    @property
    def lessons(self) -> list[Path]:
        """The built lessons, in order."""
        return sorted(self.directory.glob("[0-9]*.ipynb"))

    @property
    def is_release(self) -> bool:
        """Whether this is the instructor's copy of a release, which has its secret."""
        return (self.directory / SECRET_FILE).is_file()

    @property
    def notebook_names(self) -> list[str]:
        """The file names of the notebooks that a student submits."""
        return list(self.assignment.cells) if self.assignment else [NOTEBOOK]

    @cached_property
    def assignment(self) -> assignments.Assignment | None:
        """The ordinary notebooks that define this module, if it has no rubric.py."""
        return assignments.read_assignment(self.directory)

    @cached_property
    def settings(self) -> ReleaseSettings:
        """The settings in release.toml, or the defaults."""
        return read_release_settings(self.directory)

    @cached_property
    def rubric(self) -> Rubric:
        """`RUBRIC` from rubric.py, or the assignment's rubric, with any release's settings."""
        if self.assignment:
            rubric: object = self.assignment.create_rubric(self.name)
        else:
            rubric = getattr(import_file(self.directory, "rubric"), "RUBRIC", None)
        if not isinstance(rubric, Rubric):
            raise LabkitError(f"{self.directory / 'rubric.py'} must define RUBRIC = Rubric(...).")
        if (self.directory / RELEASE_FILE).is_file():
            rubric = self.settings.apply_to_rubric(rubric)
        is_handout = (self.directory / handout.HANDOUT_FILE).is_file()
        return handout.restrict_rubric(rubric, self.directory) if is_handout else rubric

    @cached_property
    def exercises(self) -> list[Exercise]:
        """`EXERCISES`, from exercises.py if it exists."""
        if not (self.directory / "exercises.py").is_file():
            return []
        return list(getattr(import_file(self.directory, "exercises"), "EXERCISES", ()))

    def derive_variant(self, student: str | None) -> str | None:
        """Return the string that seeds the data of `student`. In a release it is secret."""
        if not student or not self.is_release:
            return student
        secret = (self.directory / SECRET_FILE).read_bytes().strip()
        digest = hmac.digest(secret, normalize_label(student).encode(), "sha256")
        return VARIANT_PREFIX + digest.hex()

    def require_student(self, student: str | None) -> None:
        """Raise LabkitError unless `student` can start this module."""
        if self.is_release:
            raise LabkitError(f"{self.directory} is private. Pass its unzipped handout.zip.")
        handout.read_variant(self.directory, student)

    def write_data(self, directory: Path, student: str | None = None) -> None:
        """Add the missing files of data/ (the shared data if `student` is None) and support/."""
        tables = self.rubric.data(self.derive_variant(student))
        files = {Path("data", name): data for name, data in tables.items()}
        if self.assignment:
            notebook_names = self.notebook_names
            for root in (self.template, self.directory / assignments.HIDDEN_FILES):
                paths = filter(Path.is_file, root.rglob("*"))
                files |= {p.relative_to(root): p for p in paths if p.name not in notebook_names}
        support_files = (self.directory / SUPPORT).rglob("*.py")
        files |= {path.relative_to(self.directory): path for path in support_files}
        for name, content in files.items():
            if (directory / name).exists():
                continue
            if isinstance(content, Path):
                write_bytes(directory / name, content.read_bytes())
            else:
                write_table(content, directory / name)

    def create_work(self, directory: Path, student: str | None = None) -> Work:
        """Return the files in `directory` as this module's rules read them."""
        return Work(self.rubric, directory, self.derive_variant(student), self.template)

    def mark_directory(self, directory: Path, student: str | None = None) -> Marks:
        """Apply the rubric to the files in `directory`, without running the notebook."""
        return apply_rules(self.rubric.rules, self.create_work(directory, student))

    def render_template_notebook(self) -> str:
        """Return the blank portfolio's notebook, with the rubric's current point totals."""
        return serialize_notebook(self._read_template(NOTEBOOK, None))

    def render_notebooks(self, student: str | None) -> dict[str, str]:
        """Return the starting notebooks by file name. A release's state its points and due date."""
        notebooks = {name: self._read_template(name, student) for name in self.notebook_names}
        if (self.directory / RELEASE_FILE).is_file():
            text = f"## Marking\n{self.settings.describe_deadline()}\n\n| Rule | Points |\n|-|-|"
            for rule in self.rubric.rules:
                text += f"\n| {rule.title}{' (hidden)' * rule.hidden} | {rule.points:g} |"
            cell = create_cell("markdown", text, "labkit-marking")
            notebooks[self.notebook_names[0]]["cells"].insert(1, cell)
        return {name: serialize_notebook(notebook) for name, notebook in notebooks.items()}

    def copy_public(self, destination: Path, *, keep_guides: bool = False) -> None:
        """Copy the parts that students need. An allowlist keeps stray solutions out.

        With `keep_guides`, the copy is for an instructor, and has the hidden rules and tests too.
        """
        destination.mkdir(parents=True, exist_ok=True)
        is_handout = (self.directory / handout.HANDOUT_FILE).is_file()
        names = [*_PUBLIC_NAMES, *(_PRIVATE_NAMES if keep_guides else ())]
        names += [handout.HANDOUT_FILE, handout.VARIANTS] if is_handout else []
        paths = (*(self.directory / name for name in names), *self.lessons, self.template)
        for path in filter(Path.exists, paths):
            target = destination / ("template" if path == self.template else path.name)
            if path.is_dir():
                ignore = shutil.ignore_patterns(".*", "__pycache__")
                shutil.copytree(path, target, ignore=ignore, copy_function=shutil.copyfile)
            else:
                shutil.copyfile(path, target)
        if keep_guides:
            return
        if has_settings := (self.directory / RELEASE_FILE).is_file():
            write_text(destination / RELEASE_FILE, self.settings.serialize_public())
        if not is_handout:
            handout.write_index(destination, {})
        if self.assignment:
            text = assignments.serialize_assignment({name: {} for name in self.notebook_names})
            write_text(destination / assignments.ASSIGNMENT_FILE, text)
            return
        write_text(destination / "template" / NOTEBOOK, self.render_template_notebook())
        handout.remove_hidden_judges(destination)
        remove_guides(destination, code_hints=has_settings)

    def _read_template(self, name: str, student: str | None) -> Notebook:
        if not (path := self.template / name).is_file():
            raise LabkitError(
                f"{self.name} has no portfolio: {path} is missing. It is built from "
                f"source/portfolio.py by `labkit build {self.directory}`."
            )
        variant = self.derive_variant(student)
        notebook = apply_starting_cells(read_notebook(path), self.rubric, variant)
        return update_point_totals(notebook, self.rubric)


def is_module(directory: Path) -> bool:
    """Return whether `directory` has a rubric or an assignment."""
    return any((directory / name).is_file() for name in ("rubric.py", assignments.ASSIGNMENT_FILE))


def list_bundled_modules() -> list[Module]:
    """Return the modules that ship with labkit, the default first."""
    modules = [Module(path.parent) for path in sorted(LESSONS.glob("*/rubric.py"))]
    return sorted(modules, key=lambda module: module.name != DEFAULT_MODULE)


def find_module(name: str | Path, base: Path = Path()) -> Module:
    """Return a bundled module by its name, or any module by its path relative to `base`."""
    bundled = {module.name: module for module in list_bundled_modules()}
    if isinstance(name, str) and name in bundled:
        return bundled[name]
    if is_module(base / name):
        return Module((base / name).resolve())
    raise LabkitError(
        f"'{name}' is neither a bundled module nor a directory with a rubric.py. "
        + format_suggestion(str(name), bundled)
    )


def detect_module(directory: Path) -> Module:
    """Return the module of the work in `directory`, from its settings, its name or its files."""
    if not directory.is_dir():
        raise LabkitError(f"{directory} is not a directory. Pass the one that holds {NOTEBOOK}.")
    if reference := read_settings(directory).module:
        return find_module(reference, directory)
    if is_module(directory):
        return Module(directory.resolve())
    for module in list_bundled_modules():
        files = (directory / name for name in module.rubric.outputs)
        if directory.resolve().name == module.name or any(path.exists() for path in files):
            return module
    if (directory / NOTEBOOK).exists() or (directory / SETTINGS_FILE).exists():
        return find_module(DEFAULT_MODULE)
    portfolios = " or ".join(map(str, list_portfolios(directory)))
    advice = f"Try {portfolios}." if portfolios else "Create one with `labkit start`."
    raise LabkitError(
        f"{directory} is not a portfolio: it has no {SETTINGS_FILE} or {NOTEBOOK}. {advice}"
    )


def list_portfolios(course_directory: Path) -> list[Path]:
    """Return the portfolio directories that `labkit start` created in `course_directory`."""
    return sorted(path.parent for path in course_directory.glob(f"portfolio/*/{SETTINGS_FILE}"))


def check_portfolio(directory: Path) -> Marks:
    """Mark the files in `directory` with its own module and student id."""
    return detect_module(directory).mark_directory(directory, read_settings(directory).student)


def prepare_data(module: str | None = None) -> None:
    """Write a module's missing files to ./data and ./support. Existing files are kept.

    Parameters
    ----------
    module : str, optional
        A bundled module's name, or a module's directory. A `labkit.toml` in the working
        directory takes precedence, and also selects the student's own data.

    Returns
    -------
    None

    Examples
    --------
    >>> import labkit as lk
    >>> lk.prepare_data("temporal")
    >>> len(lk.read_table("data/structured_validation_data.csv"))
    480
    """
    if is_marking():
        return
    settings = read_settings(directory := Path.cwd())
    selected = find_module(module) if module and not settings.module else detect_module(directory)
    selected.write_data(directory, settings.student)
    invalidate_caches()  # the import system may have listed the directory before support/ existed
