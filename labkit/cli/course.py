"""The commands of students and module authors."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from labkit._utils.messages import pluralize
from labkit.cli.output import print_lines, show_claims, show_marks, track_progress
from labkit.exceptions import LabkitError

PortfolioArgument = Annotated[
    Path, Argument(metavar="[DIR]", help="A portfolio, a module's name, or the course directory.")
]


def run_module(
    module: Annotated[str, Argument(help="A bundled module's name, or a directory.")] = "temporal",
    out: Annotated[Path | None, Option(help="By default labkit-run/MODULE.")] = None,
) -> None:
    """Execute a module's lessons, and check the files that they write."""
    from labkit.course.modules import find_module
    from labkit.course.run import run_lessons

    selected = find_module(module)
    output_directory = out or Path("labkit-run", selected.name)
    print_lines(f"Running {selected.name}: {pluralize(len(selected.lessons), 'lesson')}.")
    with track_progress("Lessons", len(selected.lessons)) as advance_progress:
        results = run_lessons(selected, output_directory, advance_progress)
    if results is None:
        print_lines(f"The executed lessons are in {output_directory}.")
        return
    print_lines(f"Audit of the registry: {results.audit!r}")
    print_lines(f"The predictions and the report pass {len(results.marks.rules)} checks.")
    show_claims(results.claims)
    print_lines(f"The executed lessons are in {output_directory}, with:")
    for name in (selected.rubric.registry, selected.rubric.predictions, selected.rubric.report):
        print_lines(f"  {output_directory / name}")


def start_course(
    directory: Annotated[Path, Argument(metavar="DIR", help="Your course directory.")],
    student: Annotated[str | None, Option(help="Your student id, which seeds your data.")] = None,
    module: Annotated[list[str] | None, Option(help="A name or directory; by default all.")] = None,
    launch: Annotated[bool, Option("--open/--no-open", help="Open JupyterLab.")] = True,
) -> None:
    """Open the course in JupyterLab. Missing files are added, and all your work is kept."""
    from labkit.course.modules import find_module, list_bundled_modules
    from labkit.course.start import create_workspace, migrate_workspace, open_lab

    modules = [find_module(name) for name in module] if module else list_bundled_modules()
    added_count = create_workspace(directory, modules, student)
    print_lines(f"Added {pluralize(added_count, 'file')} to {directory}.")
    for path, backup in migrate_workspace(directory, modules).items():
        print_lines(f"Updated the imports in {path}. The original is {backup}.")
    if launch:
        print_lines("Opening JupyterLab. Press Ctrl+C here to stop it.")
        raise Exit(open_lab(directory))


def show_portfolio_marks(
    directory: PortfolioArgument = Path(),
    as_json: Annotated[bool, Option("--json", help="Print the marks as JSON.")] = False,
) -> None:
    """Show a portfolio's marks so far, and what to do next. The notebook is not run."""
    from labkit.course.modules import check_portfolio, detect_module
    from labkit.course.progress import get_zip_path, get_zip_status, select_portfolios

    portfolios = select_portfolios(directory)
    if as_json:
        if len(portfolios) > 1:
            raise LabkitError(f"--json takes one portfolio, such as {portfolios[0]}.")
        print(json.dumps(check_portfolio(portfolios[0]).to_json(), indent=1))
        return
    for portfolio in portfolios:
        show_marks(check_portfolio(portfolio), portfolio)
        if deadline := detect_module(portfolio).settings.describe_deadline():
            print_lines(deadline)
        if get_zip_status(portfolio) == "stale":
            print_lines(f"{get_zip_path(portfolio)} is out of date. Run `labkit pack` again.")


def create_module(
    directory: Annotated[Path, Argument(metavar="DIR", help="The new module's directory.")],
    original: Annotated[
        str | None, Option("--from", help="A module, a notebook, or a directory of notebooks.")
    ] = None,
) -> None:
    """Create a module or an assignment. Without --from, it is a small working example."""
    from labkit.course import new

    new.create_module(directory, original)
    print_lines(
        f"Made {directory}. Edit {directory / 'source'}, then run: labkit build {directory}"
    )


def build_modules(
    directory: Annotated[Path | None, Argument(metavar="[DIR]", help="A module.")] = None,
    check: Annotated[bool, Option("--check", help="Only fail if a built file is stale.")] = False,
    solved: Annotated[Path | None, Option(help="Only write the solved notebooks there.")] = None,
) -> None:
    """Build a module or an assignment from its sources.

    It verifies that only the solution earns points.
    DIR defaults to the working directory's module, or else to all bundled modules.
    """
    from labkit.course import build

    modules = build.select_modules(directory)
    if solved:
        build.write_solved_course(modules, solved)
        print_lines(f"The solved lessons and portfolios are in {solved}. Keep them private.")
        return
    if not check:
        for module in modules:
            for summary in build.build_module(module):
                print_lines(f"{module.name} · {summary}")
        return
    stale = [path for module in modules for path in build.find_stale_files(module)]
    for path in stale:
        print_lines(f"Stale: {path}")
    print_lines("Run `labkit build`." if stale else "Every built file matches its source.")
    raise Exit(1 if stale else 0)
