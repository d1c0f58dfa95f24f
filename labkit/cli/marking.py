"""The commands of instructors, and `pack`, which runs the same pipeline."""

from collections import Counter
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer
from typer import Argument, Option

from labkit._utils.messages import pluralize
from labkit.cli.course import PortfolioArgument
from labkit.cli.output import console, print_lines, show_marks, track_progress
from labkit.exceptions import LabkitError
from labkit.grading.lms import SHEET_DESCRIPTIONS

export = typer.Typer(help="Send marks to an LMS, or mark on Gradescope.")

ModuleName = Annotated[str, Option(help="A bundled module's name, or a module's directory.")]
MarksDirectory = Annotated[Path, Argument(help="The directory that `labkit grade` wrote.")]
Roster = Annotated[Path | None, Option(help="A class list, or a Canvas or Moodle sheet.")]
Seconds = Annotated[float, Option(min=0.1, max=86_400, help="Seconds that a notebook may run.")]


def release_module(
    module: Annotated[str, Argument(help="A module, or a release whose handout to update.")],
    roster: Roster = None,
    out: Annotated[Path | None, Option(help="The release's directory, which is private.")] = None,
) -> None:
    """Make an assessment for credit. It has secret data for each student, and hidden rules."""
    from labkit.course.modules import find_module
    from labkit.course.release_settings import RELEASE_FILE
    from labkit.grading.release import HANDOUT_ZIP, create_release

    selected = find_module(module)
    if not out and not selected.is_release:
        raise LabkitError("A new release needs --out, the directory to create.")
    directory = out or Path(module)
    print_lines(*create_release(selected, roster, directory))
    print_lines(f"Give students {directory / HANDOUT_ZIP}. Keep the rest private, and back it up.")
    print_lines(f"The points, due date and late penalty are in {directory / RELEASE_FILE}.")


def grade(
    context: typer.Context,
    submissions: Annotated[
        Path, Argument(help="A directory, a zip, or a Canvas or Moodle download. Or try: example")
    ],
    module: ModuleName,
    out: Annotated[Path, Option(help="The directory for the marks. Use it again to regrade.")],
    jobs: Annotated[int | None, Option(min=1, help="Runs at once; by default one a core.")] = None,
    timeout: Seconds = 120,
    memory: Annotated[int, Option(min=500, help="Megabytes that a notebook may use.")] = 2000,
    roster: Roster = None,
    deadline: Annotated[str | None, Option(help="Such as '2027-03-01 17:00 Europe/Oslo'.")] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    rerun: Annotated[bool, Option("--rerun", help="Run unchanged notebooks too.")] = False,
    no_sandbox: Annotated[
        bool, Option("--no-sandbox", help="Let submissions do whatever your account can.")
    ] = False,
    cold: Annotated[
        bool, Option("--cold", help="Import everything afresh for each notebook. Slower.")
    ] = False,
    remove: Annotated[list[str] | None, Option(help="A student to remove from the class.")] = None,
) -> None:
    """Mark a class. Each notebook runs in isolation, and each student gets a feedback page."""
    from labkit.grading import batch

    result = batch.grade(**context.params, progress=track_progress)
    statuses = Counter(row.record.status for row in result.rows).most_common()
    print_lines(
        f"{pluralize(len(result.rows), 'student')}: "
        f"{', '.join(f'{count} {status}' for status, count in statuses)}."
        f" Ran {pluralize(result.executed, 'notebook')}.",
        *result.notices,
    )
    if to_mark := sum(row.to_mark for row in result.rows):
        print_lines(f"{pluralize(to_mark, 'answer')} to mark: run `labkit mark {out}`.")
    print_lines(f"Open {out / 'index.html'}")


def mark(
    marks: MarksDirectory,
    port: Annotated[int, Option(min=0, max=65_535, help="0 picks a free port.")] = 8642,
    merge: Annotated[
        list[Path] | None, Option(help="A copy of the directory, whose marks to add.")
    ] = None,
    open_browser: Annotated[bool, Option("--open/--no-open", help="Open a browser.")] = True,
) -> None:
    """Mark the written answers in your browser."""
    from labkit.grading.app.server import serve_marks

    def show_url(url: str, notices: list[str]) -> None:
        print_lines(f"Mark at {url}", *notices, "Every change is saved at once. Ctrl-C stops.")
        if open_browser:  # in a thread, since a terminal's browser blocks until it exits
            Thread(target=typer.launch, args=[url], daemon=True).start()

    print_lines(*serve_marks(marks, port, show_url, merge or ()), f"The marks are in {marks}.")


def pack(
    directory: PortfolioArgument = Path(),
    out: Annotated[Path | None, Option(help="The zip to write.", show_default="in DIR")] = None,
    timeout: Seconds = 120,
) -> None:
    """Write the zip to hand in. Your notebook runs in a clean copy, as it will for the marker."""
    from labkit.course.progress import select_portfolios
    from labkit.execution.limits import Limits
    from labkit.grading.pack import pack_portfolio

    if len(portfolios := select_portfolios(directory)) > 1 and out:
        raise LabkitError(f"--out takes one portfolio, such as {portfolios[0]}.")
    for portfolio in portfolios:
        with console.status("Running your notebook from the top, in a clean directory"):
            path, outcome = pack_portfolio(portfolio, out, Limits(seconds=timeout))
        show_marks(outcome.marks, portfolio)
        if outcome.status != "ok":
            print_lines(
                "Your notebook did not run to its end. The files that it wrote were marked."
            )
        if outcome.cause:
            print_lines(outcome.cause)
        print_lines(f"Hand in {path}")


def export_sheet(
    context: typer.Context,
    marks: MarksDirectory,
    sheet: Annotated[Path, Argument(help="The sheet that the LMS wrote.")],
    out: Annotated[Path | None, Option(help="By default SHEET-filled.csv.")] = None,
    column: Annotated[
        str | None, Option(help="The column to fill in, if there is a choice.")
    ] = None,
    partial: Annotated[
        bool, Option("--partial", help="Export those with answers still to mark.")
    ] = False,
    release: Annotated[
        list[str] | None, Option(help="A held-back student to export, or a flag to accept.")
    ] = None,
) -> None:
    """Fill in the sheet of the LMS that the command is named after."""
    from labkit.grading.lms.export import export_marks

    result = export_marks(str(context.info_name), **context.params)
    print_lines(
        *result.notices,
        f"Filled in '{result.column}', out of {result.max_grade:g}, for "
        f"{pluralize(result.filled_count, 'student')}.",
        *(f"Left as it was. {reason}: {'; '.join(ids)}" for reason, ids in result.skipped.items()),
        f"Upload {' and '.join(map(str, filter(None, (result.path, result.feedback_path))))}",
    )


for system, description in SHEET_DESCRIPTIONS.items():
    help_text = f"Send marks to {system.title()}. It fills in {description}."
    export.command(system, help=help_text)(export_sheet)


@export.command("gradescope")
def export_autograder(
    module: ModuleName,
    out: Annotated[Path, Option(help="The zip to write.")] = Path("autograder.zip"),
) -> None:
    """Build a Gradescope autograder."""
    from labkit.course.modules import find_module
    from labkit.grading.lms.gradescope import write_autograder

    course_module = find_module(module)
    write_autograder(course_module, out)
    automatic = sum(rule.points for rule in course_module.rubric.rules if not rule.guide)
    print_lines(f"Upload {out}, and set the autograder's points to {automatic:g}.")
