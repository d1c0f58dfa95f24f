"""Grade a class: from a download to the gradebook and the feedback pages."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from labkit._utils.arguments import require_integer
from labkit._utils.files import require_replaceable
from labkit._utils.messages import format_list
from labkit.course.fingerprints import load_solution_fingerprint
from labkit.course.modules import Module, find_module
from labkit.exceptions import LabkitError
from labkit.execution.limits import Limits
from labkit.execution.sandbox import Sandbox
from labkit.grading import release
from labkit.grading.environment import find_roster, replace_roster
from labkit.grading.gradebook import Row, read_class_rows, read_gradebook
from labkit.grading.intake.roster import apply_roster
from labkit.grading.intake.sources import Source, collect_sources
from labkit.grading.jobs import create_setup
from labkit.grading.marks.sync import sync_marksheet
from labkit.grading.pages.render import write_outputs
from labkit.grading.pipeline import EXAMPLE_CLASS
from labkit.grading.scheduling import Batch, Progress
from labkit.grading.similarity import SOLUTION, find_similar_groups
from labkit.grading.store import Store, create_store, lock_directory
from labkit.grading.students import Student
from labkit.io.labels import get_natural_sort_key

ROSTER_DIRECTORY = "runs/settings"


@dataclass(frozen=True)
class GradeResult:
    """The gradebook's rows, the number of notebooks executed, and notices for the instructor."""

    rows: list[Row]
    executed: int
    notices: list[str]


def grade(
    submissions: str | Path,
    module: str | Path,
    out: str | Path,
    *,
    jobs: int | None = None,
    timeout: float = 120,
    memory: int = 2000,
    roster: str | Path | None = None,
    deadline: str | None = None,
    scheduler: str | None = None,
    rerun: bool = False,
    no_sandbox: bool = False,
    cold: bool = False,
    remove: Collection[str] = (),
    progress: Progress = lambda title, total: nullcontext(lambda step: None),
) -> GradeResult:
    """Mark the new and changed submissions, and write the gradebook and feedback of the class.

    Parameters
    ----------
    submissions : str or Path
        A directory, a zip, an LMS download, or "example". Students who are already in `out` but
        not here keep their results.
    module : str or Path
        A bundled module's name, or a module's or a release's directory.
    out : str or Path
        The marks directory.
    jobs : int, optional
        Notebooks to run at once; by default one per core.
    timeout : float
        Seconds that a notebook may run.
    memory : int
        Megabytes that a notebook may use.
    roster : str or Path, optional
        A class list, a Canvas gradebook or a Moodle worksheet; by default the last one given.
    deadline : str, optional
        A time with its zone, such as "2027-03-01 17:00 Europe/Oslo"; by default the last one.
    scheduler : str, optional
        The address of a Dask scheduler.
    rerun : bool
        Execute unchanged notebooks too.
    no_sandbox : bool
        Run notebooks with all the permissions of the current user.
    cold : bool
        Start a new interpreter for each notebook.
    remove : collection of str
        Ids of students to remove from the class. Their marks are kept in case they return.
    progress : callable
        Given a title and a step count, returns a context manager that yields a step callback.

    Returns
    -------
    GradeResult
        Its `rows` have `student`, `score`, `to_mark` and `marks`; its `notices` need reading.

    Examples
    --------
    >>> import labkit as lk
    >>> from pathlib import Path
    >>> _ = Path("s1.ipynb").write_text('{"cells": []}')
    >>> result = lk.grade("s1.ipynb", "temporal", "marks", cold=True)
    >>> [(row.student.id, row.score) for row in result.rows]
    [('s1', 0.0)]
    """
    require_integer("jobs", 1 if jobs is None else jobs, 1)
    if not timeout > 0:
        raise LabkitError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    input_path, output_directory = Path(submissions), Path(out)
    if input_path == Path("example") and not input_path.exists():
        input_path = EXAMPLE_CLASS
    if input_path.resolve() == output_directory.resolve():
        raise LabkitError(f"--out must not be the submissions directory, {input_path}.")
    course_module, sandbox = find_module(module), Sandbox("none" if no_sandbox else "confined")
    if not scheduler:
        sandbox.require_available()
    release.require_built(course_module)
    store = create_store(output_directory, course_module.name)
    removed_ids = store.resolve_ids("--remove", remove)
    release.update_groups(course_module, store)
    skipped_paths = [output_directory, course_module.directory]
    sources, unowned = collect_sources(input_path, skipped_paths, course_module.notebook_names)
    missing_ids = {
        row.student.id for row in read_gradebook(store) if row.record.status == "missing"
    }
    known = [
        item for key, item in store.students.items() if key not in missing_ids - store.removed_ids
    ]
    roster = Path(roster) if roster else None
    sources, notices = _identify_sources(course_module, store, sources, known, roster, deadline)
    sources = [source for source in sources if source.student.id not in removed_ids]
    # A missing student is listed under the roster's id, and may submit under another.
    removed_ids |= missing_ids & {source.roster_id for source in sources}
    if unowned:
        notices.append(f"Not part of any submission, and ignored: {format_list(unowned, 10)}.")
    require_replaceable(output_directory, ["gradebook.csv", "index.html"])
    with lock_directory(output_directory):
        # Marks are imported first, so that they are tied to the answers that their marker saw.
        maxima = {rule.id: rule.points for rule in course_module.rubric.rules}
        notices += sync_marksheet(store, [source.student.id for source in sources], maxima)

        limits, hidden = Limits(seconds=timeout, memory_mb=memory), [input_path, output_directory]
        setup = create_setup(
            course_module, limits, sandbox, hidden=hidden, cold=cold, remote=bool(scheduler)
        )
        store.marker_digest = setup.marker_digest
        store.copy_rubric(course_module.rubric)
        store.deadline = deadline or store.deadline
        if roster:
            replace_roster(roster, output_directory / ROSTER_DIRECTORY)
        store.save()
        store.require_distinct_files([source.student.id for source in sources])
        batch = Batch(course_module, store, setup, rerun)
        executed_count = batch.update_records(sources, jobs, scheduler, progress)

        graded_ids = _update_class(store, sources, removed_ids)
        release.update_groups(course_module, store)  # again, for the groups that are new
        notices += sync_marksheet(store)
        rows = read_class_rows(store)
        fingerprints = {row.student.id: row.record.fingerprint for row in rows}
        fingerprints[SOLUTION] = load_solution_fingerprint(course_module)
        store.similar_groups = find_similar_groups(fingerprints, course_module.settings.similarity)
        store.save()
        notices += _describe_rows(store, rows, graded_ids)
        write_outputs(store, rows, notices)
    return GradeResult(rows, executed_count, notices)


def _identify_sources(
    module: Module,
    store: Store,
    sources: list[Source],
    known: list[Student],
    roster: Path | None,
    deadline: str | None,
) -> tuple[list[Source], list[str]]:
    """Apply the roster and the deadline: those given, the previous ones, or the release's."""
    settings, previous_roster = module.settings, find_roster(store.directory / ROSTER_DIRECTORY)
    if deadline and settings.due not in ("", deadline):
        raise LabkitError(f"{module.name} is due {settings.due}. Change that in its release.toml.")
    if release_roster := find_roster(module.directory) if module.is_release else None:
        sources = release.resolve_group_names(release_roster, sources)
    sources, notices = apply_roster(
        sources,
        roster or previous_roster or release_roster,
        deadline or settings.due or store.deadline,
        [member for student in known for member in student.list_members()],
        late_penalty=settings.late_penalty,
        require_match=bool(roster),
        require_times=bool(deadline),
    )
    if previous_roster and not roster:
        notices.append("The last --roster still applies. Pass a new one for later arrival times.")
    elif not roster and settings.late_penalty:
        notices.append(
            "Any arrival times are from the release's roster. --roster gives later ones."
        )
    if release_roster:
        sources = release.assign_variants(module, release_roster, sources)
    return sources, notices


def _update_class(store: Store, sources: list[Source], removed_ids: set[str]) -> set[str]:
    """Add or update the students of `sources` in `store`, and return their ids."""
    for student in (source.student for source in sources):
        previous_name = store.students.get(student.id, student).name
        store.students[student.id] = replace(student, name=student.name or previous_name)
    ordered_ids = sorted(store.students, key=get_natural_sort_key)
    store.students = {student_id: store.students[student_id] for student_id in ordered_ids}
    graded_ids = {source.student.id for source in sources}
    store.removed_ids = (store.removed_ids | removed_ids) - graded_ids
    store.save()
    return graded_ids


def _describe_rows(store: Store, rows: list[Row], graded_ids: set[str]) -> list[str]:
    """Return notices about results that were not updated, and marks that do not count."""
    groups = {
        "Not in these submissions, so their results are kept (--remove ID removes one)": [
            row.student.id for row in rows if row.student.id not in graded_ids
        ],
        "Marked with an earlier rubric or version, and held back from export": [
            row.student.id for row in rows if row.record.marker_digest != store.marker_digest
        ],
        "Flagged, and held back from export": [row.student.id for row in rows if row.record.flags],
        "Late by an unknown time, and held back from export (--roster can give the times)": [
            row.student.id for row in rows if row.student.penalty is None
        ],
        "To mark again, since the work or its result changed, or two marks conflict": [
            f"{row.student.id} {rule}" for row in rows for rule in row.outdated_rules
        ],
        "Manual marks do not count for rules that the rubric no longer has": sorted(
            {rule for row in rows for rule in row.heads.keys() - row.maxima}
        ),
    }
    return [f"{title}: {format_list(items, 50)}." for title, items in groups.items() if items]
