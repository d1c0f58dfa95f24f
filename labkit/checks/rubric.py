"""A rubric, its rules, and the work that they are applied to."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TypeVar, cast

import pandas as pd

from labkit._utils.messages import format_list
from labkit.checks.refits import Refitter
from labkit.checks.report_tables import SubmittedReport
from labkit.checks.submitted import SubmittedPredictions, SubmittedRegistry, select_marked_rows
from labkit.checks.verdicts import Check, Verdict
from labkit.designs.folds import Folds
from labkit.exceptions import LabkitError
from labkit.io.labels import normalize_label
from labkit.io.tables import read_table, read_text, write_table
from labkit.study import Study

SUBJECTS = ("notebook", "registry", "predictions", "report", "audit", "writing")
VARIANT_PREFIX = "secret-variant-"
MAX_FILE_BYTES = 50 * 2**20
MAX_CHARACTERS = 2_000_000
RERUN_ADVICE = "This reruns your notebook. Run `lk.create_submission()` or `labkit pack` to see it."

Judge = Callable[["Work"], Verdict]
Demand = Callable[[Folds], Check]
JudgeFunction = TypeVar("JudgeFunction", bound=Callable[..., Verdict])
Value = TypeVar("Value")


class NotAttemptedError(LabkitError):
    """Raised by a judge whose input does not exist yet. The rule becomes `not_attempted`."""


class RerunUnavailableError(LabkitError):
    """Raised by `Work.rerun` where no notebook is executed. The rule becomes `blocked`."""


def depends_on(*judges: Callable[..., Verdict]) -> Callable[[JudgeFunction], JudgeFunction]:
    """Declare the judges that charge the mistakes behind a judge's inherited violations.

    Parameters
    ----------
    *judges : callable
        Each stands for every rule that uses it, directly or through `functools.partial`.

    Returns
    -------
    callable
        A decorator for the judge.

    Examples
    --------
    >>> from labkit.checks import depends_on, failed, predictions
    >>> @depends_on(predictions.model)
    ... def check_scores(work):
    ...     return failed("The scores come from another model.", inherited=True)
    """

    def attach_dependencies(judge: JudgeFunction) -> JudgeFunction:
        vars(judge)["dependencies"] = judges
        return judge

    return attach_dependencies


def student_seed(student: str, *, wide: bool = False) -> int:
    """Derive the seed of a student's data.

    Parameters
    ----------
    student : str
        The student's id. Letter case and surrounding whitespace are ignored.
    wide : bool
        Return 128 bits for a release's secret variant, so that a search cannot find the seed.
        `make_random_state` and `numpy.random.default_rng` accept such a seed.

    Returns
    -------
    int
        A 32-bit seed, unless `wide` applies.

    Examples
    --------
    >>> from labkit.checks import student_seed
    >>> student_seed("S-1042 ") == student_seed("s-1042")
    True
    """
    byte_count = 16 if wide and student.startswith(VARIANT_PREFIX) else 4
    return int.from_bytes(hashlib.sha256(normalize_label(student).encode()).digest()[:byte_count])


def _wrap_strings(instance: object, *field_names: str) -> None:
    """Make a tuple of each field that is a bare string, as ``("a hint")`` without its comma is."""
    for name in field_names:
        if isinstance(value := getattr(instance, name), str):
            object.__setattr__(instance, name, (value,))


@dataclass(frozen=True)
class Rule:
    """One entry of a rubric.

    Parameters
    ----------
    id : str
        One of `SUBJECTS`, a dot and a name.
    points : float
        The points available.
    title : str
        A statement that is true whenever the rule passes.
    judge : callable
        Maps the `Work` to a `Verdict`.
    see : str
        The reference that a failure cites, such as "lesson 2".
    hints : tuple of str
        Shown if the rule fails or is not attempted.
    guide : str
        The marking guide. A rule that has one is marked manually.
    depends_on : tuple of str
        The ids of rules that charge its inherited violations, besides those that `judge` declares.
    hidden : bool
        Whether a handout omits `judge`, which must then be defined in judges/hidden.py.
    form : callable, optional
        The judge of a hidden rule's checkpoint. It must check only the form of the answer.

    Examples
    --------
    >>> from labkit.checks import Rule, report
    >>> Rule("report.table", 3, "Every fold is reported", report.table).points
    3
    """

    id: str
    points: float
    title: str
    judge: Judge
    see: str = ""
    hints: tuple[str, ...] = ()
    guide: str = ""
    depends_on: tuple[str, ...] = ()
    hidden: bool = False
    form: Judge | None = None

    def __post_init__(self) -> None:
        _wrap_strings(self, "hints", "depends_on")


@dataclass(frozen=True)
class Rubric:
    """A portfolio's data, files and rules.

    Parameters
    ----------
    title : str
        The module's title.
    data : callable
        Maps a student's id, or None, to the contents of the data directory by file name.
    study : callable
        Maps the `Work` to the `Study` that the built-in judges use.
    rules : sequence of Rule
        In the order of the feedback.
    order : int
        The module's position on the welcome page.
    registry, predictions, report : str
        The names of the three main output files.
    extras, prose : tuple of str
        The notebook's other output files, and the files that the student writes by hand.
    designs : mapping
        The marked designs, each with a demand beyond its audit, or None. Empty means all designs.
    may_decline : tuple of str
        The designs that the report may call "not estimable" instead of scoring them.
    model : callable, optional
        Maps the `Work` to the model that predictions must come from; by default, the fixed model.
    tolerance : float
        The largest accepted difference between a prediction and its refit, in the target's unit.
    suspects : callable, optional
        Maps the `Work` to leaky columns, aligned with the data, that may explain a prediction.
    starting_cells : callable
        Maps a student's id, or None, to the sources of cells. Each replaces the cell of the blank
        portfolio that has the same first line.
    other_models : mapping
        Functions that return a model which may explain a prediction, by the model's description.

    Examples
    --------
    >>> from labkit.checks import Rubric, Rule, predictions, report
    >>> rules = [
    ...     Rule("predictions.model", 4, "Predictions match a refit", predictions.model),
    ...     Rule("report.metrics", 2, "The metrics follow from the predictions", report.metrics),
    ... ]
    >>> Rubric("Ponds", data=lambda student: {}, study=None, rules=rules).dependencies
    {'predictions.model': (), 'report.metrics': ('predictions.model',)}
    """

    title: str
    data: Callable[[str | None], Mapping[str, pd.DataFrame | Path]]
    study: Callable[[Work], Study]
    rules: Sequence[Rule]
    order: int = 100
    registry: str = "fold_registry.csv"
    predictions: str = "predictions.csv"
    report: str = "report.md"
    extras: tuple[str, ...] = ()
    prose: tuple[str, ...] = ()
    designs: Mapping[str, Demand | None] = field(default_factory=dict)
    may_decline: tuple[str, ...] = ()
    model: Callable[[Work], Any] | None = None
    tolerance: float = 0.01
    suspects: Callable[[Work], pd.DataFrame] | None = None
    starting_cells: Callable[[str | None], Sequence[str]] = lambda student: ()
    other_models: Mapping[str, Callable[[], Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _wrap_strings(self, "extras", "prose", "may_decline")
        ids = Counter(rule.id for rule in self.rules)
        pattern = re.compile(rf"({'|'.join(SUBJECTS)})\.\w+")
        if invalid := [name for name in ids if ids[name] > 1 or not pattern.fullmatch(name)]:
            raise LabkitError(
                f"Each rule needs a unique id that starts with one of {format_list(SUBJECTS, 6)} "
                f"and a dot. Rename {format_list(invalid)}."
            )
        if invalid := [rule.id for rule in self.rules if not rule.points >= 0]:
            raise LabkitError(f"Points cannot be negative, as they are for {format_list(invalid)}.")
        if invalid := [name for rule in self.rules for name in rule.depends_on if name not in ids]:
            raise LabkitError(f"depends_on names {format_list(invalid)}, which is not a rule id.")

    @property
    def outputs(self) -> tuple[str, ...]:
        """Every file that the notebook must write."""
        return (self.registry, self.predictions, self.report, *self.extras)

    @cached_property
    def dependencies(self) -> dict[str, tuple[str, ...]]:
        """The ids of the rules that each rule depends on, by rule id."""
        functions = {rule.id: getattr(rule.judge, "func", rule.judge) for rule in self.rules}
        return {
            rule.id: tuple(
                name
                for name, function in functions.items()
                if name in rule.depends_on
                or function in getattr(functions[rule.id], "dependencies", ())
            )
            for rule in self.rules
        }


@dataclass(eq=False)
class Work:
    """A judge's argument: a student's files, and the data that the marker generated for them.

    Everything that judges share is an attribute of this object, computed on first use.

    Parameters
    ----------
    rubric : Rubric
        The rubric being applied.
    directory : Path
        The student's files.
    student : str, optional
        The id that selects the student's data.
    template : Path, optional
        The blank portfolio, whose prompts are not counted as the student's text.
    namespace : mapping
        The notebook's variables, at a lesson's checkpoint.
    run_notebook : callable, optional
        Executes the notebook for `rerun`. Given a directory whose data/ holds the replaced tables,
        it writes the output files there, and returns why the run stopped, or "".
    stop_cause : str
        Why the notebook stopped early, if this is the result of `rerun`.
    refits : dict
        The predictions that `refitter` has computed, which the marker stores for a regrade.

    Examples
    --------
    >>> from pathlib import Path
    >>> from labkit.checks import Rubric, Work
    >>> _ = Path("answer.md").write_text("Two folds.")
    >>> Work(Rubric("Ponds", lambda student: {}, None, []), Path()).text("answer.md")
    'Two folds.'
    """

    rubric: Rubric
    directory: Path
    student: str | None = None
    template: Path | None = None
    namespace: Mapping[str, Any] = field(default_factory=dict)
    run_notebook: Callable[[Path], str] | None = None
    stop_cause: str = ""
    refits: dict[str, Any] = field(default_factory=dict, repr=False)
    _cache: dict[Callable[[Work], Any], Any] = field(default_factory=dict, repr=False)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The student's data by file name, regenerated and never read from `directory`."""
        return {
            name: table.copy() if isinstance(table, pd.DataFrame) else read_table(table)
            for name, table in self.rubric.data(self.student).items()
            if isinstance(table, pd.DataFrame) or table.suffix != ".md"
        }

    @cached_property
    def study(self) -> Study:
        """The study that the rubric defines on `tables`."""
        return self.rubric.study(self)

    @cached_property
    def registry(self) -> SubmittedRegistry:
        """The parsed fold registry."""
        file = self.rubric.registry
        return SubmittedRegistry(self._read_marked_rows(file), self.study, file)

    @cached_property
    def predictions(self) -> SubmittedPredictions:
        """The parsed predictions file."""
        file = self.rubric.predictions
        table = self._read_marked_rows(file)
        return SubmittedPredictions(table, self.study, file, lambda: self.registry.folds)

    @cached_property
    def report(self) -> SubmittedReport:
        """The parsed report."""
        return SubmittedReport(self.text(self.rubric.report), self.rubric.report)

    @cached_property
    def refitter(self) -> Refitter:
        """Fits the rubric's model on the study."""
        build_model = self.rubric.model or (lambda work: None)
        return Refitter(self.study, lambda: build_model(self), self.refits)

    def evaluate(self, function: Callable[[Work], Value]) -> Value:
        """Return the cached result of a judge, or of another function of this work."""
        if function not in self._cache:
            self._cache[function] = function(self)
        return cast("Value", self._cache[function])

    def rerun(self, tables: Mapping[str, pd.DataFrame]) -> Work:
        """Return the files that the notebook writes with `tables` in data/, and fixed seeds."""
        if self.run_notebook is None:
            raise RerunUnavailableError(RERUN_ADVICE)
        directory = Path(mkdtemp(prefix=".rerun-", dir=self.directory))
        for name, table in tables.items():
            write_table(table, directory / "data" / name)
        rubric = replace(self.rubric, data=lambda student: self.tables | dict(tables))
        cause = self.run_notebook(directory)
        return replace(self, rubric=rubric, directory=directory, stop_cause=cause, _cache={})

    def fails(self, judge: Judge) -> bool:
        """Return whether `judge` can read its input and does not pass it."""
        try:
            return self.evaluate(judge).status != "pass"
        except LabkitError:
            return False

    def path(self, name: str) -> Path:
        """Return the path of the student's file `name`, matched in any letter case."""
        matches = (path for path in self.directory.iterdir() if path.name.lower() == name.lower())
        path = self.directory / name
        path = path if path.exists() else next(matches, path)
        if not path.is_file() and self.stop_cause:
            cause = self.stop_cause.partition(": ")[2]  # a rerun's cell numbers are offset
            raise LabkitError(f"On other data, the notebook stopped before writing {name}: {cause}")
        if not path.is_file():
            raise NotAttemptedError(f"There is no {name} yet.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LabkitError(f"{name} is over {MAX_FILE_BYTES >> 20} MB. Save only what is asked.")
        return path

    def table(self, name: str, **options: Any) -> pd.DataFrame:
        """Read the student's table `name`, which must have a row. `options` go to `read_table`."""
        table = read_table(self.path(name), **options)
        if table.empty:
            raise LabkitError(f"{name} has column names but no rows.")
        return table

    def text(self, name: str) -> str:
        """Read the student's text file `name`, with LF line endings."""
        if len(text := read_text(self.path(name))) > MAX_CHARACTERS:
            raise LabkitError(f"{name} is over {MAX_CHARACTERS:,} characters long. Shorten it.")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def _read_marked_rows(self, file: str) -> pd.DataFrame:
        labels = ("design", "fold", self.study.ids.name, "id", self.study.site, self.study.block)
        table = self.table(file, text=[name for name in labels if name])
        return select_marked_rows(table, file, list(self.rubric.designs))
