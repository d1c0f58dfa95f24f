"""The `labkit` command. Each command imports what it needs when it runs, so help is instant."""

import io
import sys
import warnings

import typer

from labkit.cli import analysis, course, marking
from labkit.cli.output import errors, escape_control_characters, print_warning
from labkit.exceptions import LabkitError

app = typer.Typer(
    help="Learn, mark and practise honest validation of environmental models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(course.run_module)
app.command("validate")(analysis.validate)
app.command("audit")(analysis.audit)
app.command("start")(course.start_course)
app.command("check")(course.show_portfolio_marks)
app.command("pack")(marking.pack)
app.command("grade")(marking.grade)
app.command("mark")(marking.mark)
app.command("release")(marking.release_module)
app.command("new")(course.create_module)
app.command("build")(course.build_modules)
app.add_typer(marking.export, name="export")


def main() -> None:
    """Run a command, and report a LabkitError or OSError without a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # On Windows, a pipe defaults to the ANSI code page, which lacks most characters.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    warnings.showwarning = lambda message, category, *_: print_warning(category, str(message))
    try:
        app(prog_name="labkit")
    except (LabkitError, OSError) as error:
        errors.print(escape_control_characters(f"Error: {error}"), style="red")
        sys.exit(2)
