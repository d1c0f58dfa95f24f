"""The grading pipeline behind `grade`, `pack` and Gradescope: submission -> run -> results."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from pathlib import Path

from labkit._utils.files import create_temp_directory
from labkit.checks import Marks
from labkit.checks.rules import apply_rules
from labkit.course.assignments import run_questions
from labkit.course.fingerprints import compute_fingerprint
from labkit.course.migration import migrate_notebook, migrate_source
from labkit.course.modules import Module, list_bundled_modules
from labkit.course.settings import read_settings
from labkit.course.sources import add_rerun_cell
from labkit.datasets.bundle import FIXTURES, LESSONS
from labkit.exceptions import LabkitError
from labkit.execution.limits import MB, Limits
from labkit.execution.run import Execution
from labkit.execution.runner import Runner
from labkit.execution.sandbox import Sandbox
from labkit.grading import environment
from labkit.grading.intake.submission import DATA, NOTEBOOK, SETTINGS, Submission, compute_digest
from labkit.grading.store import Record, Run
from labkit.io.archives import Files, list_directory, read_directory, write_files
from labkit.io.labels import normalize_label
from labkit.io.notebooks import Notebook, get_executable_cells, parse_notebook, serialize_notebook

EXAMPLE_CLASS = FIXTURES / "example_class"
MAX_OUTPUT_FILES_MB = 30
MAX_SETTINGS_BYTES = 10_000
LOCAL_PATH = re.compile(r"""["'](?:[A-Za-z]:[\\/]|/Users/|/home/|~/)""")
LOCAL_PATH_ADVICE = f"A path that only one computer has cannot be marked: write {DATA}/<file>."
SHARED_DATA = "so the notebook was marked on the shared data, not the student's own."
# Reasons why marks may be wrong, which a person must review before export. The keys are stored.
FLAG_CAUSES = {
    "notebook_only": f"Only the notebook was handed in, with no {SETTINGS}, {SHARED_DATA}",
    "settings_missing": f"There is no {SETTINGS}, {SHARED_DATA}",
    "settings_damaged": f"{SETTINGS} is damaged, {SHARED_DATA}",
    "wrong_module": f"{SETTINGS} says that this is work for another module.",
    "other_variant": f"{SETTINGS} says that this work was made for {{owner}}, who has other data.",
    "not_on_roster": f"The release's roster does not list this student, {SHARED_DATA}",
    "group_conflict": "Group members handed in different work. The first on the roster was marked.",
}


@dataclass(frozen=True)
class Outcome(Record):
    """The record of one submission, without its digests, and its serialized `Run`.

    It has no marks if its status is `marker_error`. `cause` says why the run stopped, followed by
    the submission's notes and the causes of `flags`. `executed` is false if the run was reused or
    there was no notebook to execute.
    """

    run: bytes = b""
    executed: bool = False


@dataclass(frozen=True)
class Pipeline:
    """Grades submissions for one module. The rules are evaluated inside `guard_rules()`."""

    module: Module
    runner: Runner
    limits: Limits
    sandbox: Sandbox
    guard_rules: Callable[[], AbstractContextManager[None]] = nullcontext
    rerun_runner: Runner | None = None

    def grade_submission(self, submission: Submission, previous_run: bytes = b"") -> Outcome:
        """Run and mark `submission`. Raise only for an error that would affect every submission."""
        variant, flags = owner, _ = self._read_owner(submission)
        if self.module.is_release:
            variant, flags = submission.variant, self._check_owner(submission, owner)
        previous = None
        with suppress(LabkitError):  # an absent or unreadable run is replaced
            previous = Run.from_bytes(previous_run)
        get_data = cache(partial(self._generate_data, variant))  # once for all reruns
        try:
            run = self._run_submission(submission, get_data, previous)
        except Exception as error:
            self.runner.run_self_test(self.limits, self._sandbox)  # is the machine at fault?
            return _describe_marker_error("The notebook could not be run", error)
        try:
            marks, reruns = self._mark_run(submission, variant, get_data, run)
            with self.guard_rules():
                fingerprint = compute_fingerprint(self.module, submission.files, variant)
        except Exception as error:
            return _describe_marker_error("The files could not be judged", error, run.to_bytes())
        # A rerun's timeout becomes the submission's status, so that it is retried without load.
        executions = (Run.from_bytes(rerun).execution for rerun in reruns.values())
        execution = next((e for e in executions if e.status == "timeout"), run.execution)
        run = run if reruns.items() <= run.reruns.items() else replace(run, reruns=reruns)
        flag_causes = (FLAG_CAUSES[flag].format(owner=f"'{owner!s:.100}'") for flag in flags)
        return Outcome(
            execution.status,
            " ".join([execution.cause, *submission.notes, *flag_causes]).strip(),
            marks,
            variant,
            execution.protections,
            flags,
            fingerprint=fingerprint,
            run=run.to_bytes(),
            executed=bool(run.input_digest) and run is not previous,
        )

    def is_output(self, name: str) -> bool:
        """Return whether the rubric expects the notebook to write file `name`, in any case."""
        patterns = self.module.rubric.outputs
        return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)

    def select_input_files(self, submission: Submission) -> Files:
        """Return the submitted files, except those that the notebook must write itself."""
        return {
            name: content
            for name, content in submission.files.items()
            if name in self.module.rubric.prose or not self.is_output(name)
        }

    def merge_files(self, submission: Submission, run: Run) -> Files:
        """Return the portfolio after `run`, with the prose and settings as they were submitted."""
        inputs = self.select_input_files(submission)
        authored = {SETTINGS, *self.module.rubric.prose} & inputs.keys()
        files = inputs | run.output_files | {name: inputs[name] for name in authored}
        if run.input_digest:
            files[NOTEBOOK] = serialize_notebook(run.execution.notebook).encode()
        return files

    def _mark_run(
        self, submission: Submission, variant: str | None, get_data: Callable[[], Files], run: Run
    ) -> tuple[Marks, Files]:
        """Apply the rules to `run`. They add to its `refits`. Also return their reruns."""
        reruns: Files = {}
        portfolio = self.merge_files(submission, run)
        if run.execution.status == "timeout":  # or every rerun would time out in the same cell
            cells = run.execution.notebook["cells"][: run.execution.cell_index]
            notebook = serialize_notebook(run.execution.notebook | {"cells": cells}).encode()
            submission = replace(submission, files=submission.files | {NOTEBOOK: notebook})

        def rerun_notebook(target: Path) -> str:
            key = compute_digest(tables := read_directory(target))
            stored = reruns.get(key) or run.reruns.get(key)
            previous = Run.from_bytes(stored) if stored else None
            guard.close()  # a rerun has its own time limit
            try:
                rerun = self._run_submission(submission, get_data, previous, tables)
            except LabkitError as error:  # not the student's mistake, so it must not fail a rule
                raise RuntimeError(error) from error
            finally:
                guard.enter_context(self.guard_rules())
            outputs = {n: content for n, content in rerun.output_files.items() if self.is_output(n)}
            execution = replace(rerun.execution, notebook={"cells": []}, cell_index=None)
            reruns[key] = Run(execution, outputs, rerun.input_digest).to_bytes()
            write_files(outputs, target)
            return execution.cause if execution.status != "ok" else ""

        with create_temp_directory() as directory, ExitStack() as guard:
            guard.enter_context(self.guard_rules())
            write_files(portfolio, directory)
            work = self.module.create_work(directory, variant)
            work.run_notebook, work.refits = rerun_notebook, run.refits
            return apply_rules(self.module.rubric.rules, work), reruns

    def _check_owner(self, submission: Submission, owner: str | None) -> tuple[str, ...]:
        """Return the flags of work for a release, whose settings name the student `owner`."""
        if not submission.variant:
            return ("not_on_roster",)
        variants = environment.read_variants(self.module.directory)
        is_other = bool(owner) and variants.get(normalize_label(owner or "")) != submission.variant
        return submission.flags + ("other_variant",) * is_other

    def _read_owner(self, submission: Submission) -> tuple[str | None, tuple[str, ...]]:
        """Return the student id that seeds the data, and flags if the settings cannot be used."""
        if SETTINGS not in submission.files:
            flag = "notebook_only" if len(submission.files) == 1 else "settings_missing"
            return None, (flag,) if submission.status == "ok" and not self.module.assignment else ()
        settings = None
        with create_temp_directory() as directory, suppress(LabkitError, RecursionError):
            write_files({SETTINGS: submission.files[SETTINGS][:MAX_SETTINGS_BYTES]}, directory)
            settings = read_settings(directory)
        if not settings or not (settings.module or settings.student):
            return None, () if self.module.assignment else ("settings_damaged",)
        bundled = {module.name for module in list_bundled_modules()}
        is_other_module = len({self.module.name, settings.module} & bundled) == 2
        return settings.student, ("wrong_module",) if is_other_module else ()

    def _run_submission(
        self,
        submission: Submission,
        get_data: Callable[[], Files],
        previous: Run | None,
        tables: Files | None = None,
    ) -> Run:
        """Execute the notebook on the files of `get_data`, unless `previous` had the same inputs.

        A rerun passes `tables`, which replace the data files at the same paths.
        """
        if submission.status != "ok":
            return Run(Execution({"cells": []}, submission.status))
        try:
            if assignment := self.module.assignment:
                notebook = assignment.assemble_notebook(submission.files, self.limits.seconds / 4)
            else:
                notebook = migrate_notebook(parse_notebook(submission.files[NOTEBOOK], NOTEBOOK))
        except LabkitError as error:
            return Run(Execution({"cells": []}, "damaged", str(error)))
        if tables is not None:
            notebook = add_rerun_cell(notebook)
        provided = get_data() | (tables or {})
        reserved = {name.lower() for name in provided}
        inputs = {
            name: _migrate_file(name, content)
            for name, content in self.select_input_files(submission).items()
            if name.lower() not in reserved
        }
        versions = environment.select_versions(inputs) | self._module_versions
        # The metadata of an assembled cell names the rule that reads it from the stored run.
        sources = [[(c["source"], c["metadata"]) for c in notebook["cells"]]] if assignment else []
        digest = environment.compute_input_digest(inputs | provided, versions, *sources)
        # Limits, isolation and the other libraries matter only to a run that did not finish.
        stopped_digest = environment.compute_input_digest(
            {}, environment.get_versions(), digest, self.limits, self.sandbox.mode
        )
        if previous and previous.input_digest in (digest, stopped_digest):
            return previous
        runner = self.rerun_runner if self.rerun_runner and tables is not None else self.runner
        outputs: Files = {}

        def run_notebook(notebook: Notebook) -> Execution:
            nonlocal outputs
            with create_temp_directory() as directory:
                write_files(provided | inputs, directory)
                execution = runner.run_notebook(notebook, directory, self.limits, self._sandbox)
                outputs = self._read_output_files(directory, inputs, reserved)
            return execution

        execution = run_questions(notebook, run_notebook) if assignment else run_notebook(notebook)
        finished = execution.status == "ok"
        return Run(_add_path_advice(execution), outputs, digest if finished else stopped_digest)

    def _generate_data(self, variant: str | None) -> Files:
        with create_temp_directory() as directory:
            self.module.write_data(directory, variant)
            return read_directory(directory)

    @cached_property
    def _module_versions(self) -> dict[str, str]:
        """The versions of the libraries with which the rules may refit a model."""
        return environment.select_versions(environment.read_module_files(self.module))

    @cached_property
    def _sandbox(self) -> Sandbox:
        """The sandbox with the solutions hidden, once it has passed its self-test."""
        hidden = (*self.sandbox.hidden, *map(str, (self.module.directory, LESSONS, EXAMPLE_CLASS)))
        sandbox = replace(self.sandbox, readable=(str(FIXTURES),), hidden=hidden)
        if sandbox.mode != "none":
            self.runner.run_self_test(self.limits, sandbox)
        return sandbox

    def _read_output_files(self, directory: Path, inputs: Files, reserved: set[str]) -> Files:
        """Read the files that differ from `inputs`, up to a total size, the rubric's first."""
        entries = {str(e.path): e for e in list_directory(directory) if e.path.parts[:1] != (DATA,)}
        names = sorted(entries, key=lambda name: (not self.is_output(name), entries[name].size))
        files, remaining_bytes = {}, MAX_OUTPUT_FILES_MB * MB
        for name in names[: self.limits.file_count]:
            entry = entries[name]
            if entry.open and entry.size <= remaining_bytes and name.lower() not in reserved:
                with suppress(LabkitError):  # the notebook made it unreadable
                    if (content := entry.read()) != inputs.get(name):
                        files[name] = content
                        remaining_bytes -= entry.size
        return files


def _migrate_file(name: str, content: bytes) -> bytes:
    """Update the imports of a Python file. Latin-1 preserves the bytes of any encoding."""
    is_python = name.endswith(".py")
    return migrate_source(content.decode("latin-1")).encode("latin-1") if is_python else content


def _describe_marker_error(summary: str, error: Exception, run: bytes = b"") -> Outcome:
    return Outcome("marker_error", f"{summary}: {type(error).__name__}: {error}"[:500], run=run)


def _add_path_advice(execution: Execution) -> Execution:
    """Point out a path of the student's computer that failed, or that only a sandbox would deny."""
    suspect_text = ""
    if execution.status == "error" and execution.failed_cell:
        suspect_text = execution.cause + execution.failed_cell["source"]
    elif execution.status == "ok" and "files" not in execution.protections:
        cells = get_executable_cells(execution.notebook).values()
        suspect_text = "\n".join(cell["source"] for cell in cells)
    if LOCAL_PATH.search(suspect_text):
        return replace(execution, cause=f"{execution.cause} {LOCAL_PATH_ADVICE}".strip())
    return execution
