"""What commands print. Markup is off, so that users' text stays text."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from labkit.checks import Marks
    from labkit.evaluation.claims import ClaimMatrix

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
_printed_warnings: set[str] = set()
_warning_lock = Lock()

_STATUS_STYLES = {
    "pass": ("pass", "green"),
    "fail": ("not yet", "red"),
    "blocked": ("waiting", "yellow"),
    "not_attempted": ("to do", "dim"),
    "needs_human": ("instructor", "blue"),
}


def escape_control_characters(text: object) -> str:
    """Return `text` with terminal control characters replaced."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", str(text))


def print_lines(*lines: str) -> None:
    """Print `lines`, which may hold users' text, without wrapping them."""
    console.print(escape_control_characters("\n".join(lines)))


def print_warning(category: type[Warning], message: str) -> None:
    """Print each distinct warning once, without the library's path and source line."""
    with _warning_lock:  # a model warns again in every fold, and folds are fitted in threads
        if (text := f"{category.__name__}: {message}") not in _printed_warnings:
            _printed_warnings.add(text)
            errors.print(escape_control_characters(text), style="yellow")


def show_marks(marks: "Marks", directory: Path) -> None:
    """Print each rule's result, the total, and the next thing to do."""
    from labkit.course.progress import describe_pending_points

    table = Table("Rule", "Status", "Points", "", box=None, pad_edge=False)
    table.columns[2].justify = "right"
    for rule in marks.rules:
        detail = rule.message if rule.status in ("fail", "blocked") else rule.title
        if rule.status == "pass" and rule.message not in ("", f"{rule.title}."):
            detail += f". {rule.message}"
        points = f"{rule.points:g}/{rule.max_points:g}"
        status = Text(*_STATUS_STYLES[rule.status])
        table.add_row(rule.id, status, points, escape_control_characters(detail))
    console.print(escape_control_characters(f"Portfolio: {directory.resolve()}"), style="bold")
    console.print(table, soft_wrap=False)
    pending = describe_pending_points(marks)
    console.print(f"\n{marks.score:g} of {marks.max_score:g} points so far{pending}.", style="bold")
    if not marks.unfinished:
        console.print("Every automatic check passes.")
        return
    # The notebook's own rule passes last, when everything above it has run.
    rule = min(marks.unfinished, key=lambda rule: rule.id == "notebook.executed")
    console.print(escape_control_characters(f"Next: {rule.title}. {rule.message}"), soft_wrap=False)
    for hint in rule.hints[:1]:
        console.print(f"Hint: {hint}", soft_wrap=False)


def show_claims(matrix: "ClaimMatrix") -> None:
    """Print the claim matrix."""
    table = Table("", "Represented time", "Future time", title="Claim matrix", show_lines=True)
    for site in ("known", "new"):
        cells = (matrix.describe(matrix[site, time]) for time in ("represented", "future"))
        texts = (
            Text.assemble((head, "bold"), "\n", escape_control_characters(detail))
            for head, detail in cells
        )
        table.add_row(f"{site.capitalize()} site", *texts)
    console.print(table, *map(escape_control_characters, matrix.notes), sep="\n", soft_wrap=False)


@contextmanager
def track_progress(title: str, total: int) -> Iterator[Callable[[object], None]]:
    """Yield a callback for each step. Without a terminal, it prints a line per 10% of `total`."""
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(title, total=total)

        def advance_progress(step: object) -> None:
            bar.advance(task)
            completed = int(bar.tasks[0].completed)
            if bar.disable and completed * 10 // total > (completed - 1) * 10 // total:
                errors.print(escape_control_characters(f"{title} {completed}/{total}: {step}"))

        yield advance_progress
