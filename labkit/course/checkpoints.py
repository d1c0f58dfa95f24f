"""`lk.check`: the rule engine, inside a notebook."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from labkit._utils.messages import format_suggestion
from labkit.checks import Rule
from labkit.checks.rules import apply_rules
from labkit.course.modules import Module, detect_module, list_bundled_modules
from labkit.course.settings import is_marking, read_settings
from labkit.exceptions import LabkitError
from labkit.reporting.text import TEMPLATES

# Notebook output under this key records each checkpoint's statuses for `labkit build` and
# for the progress page.
MIME = "application/vnd.labkit.checkpoint+json"
SAVE_TIMEOUT_SECONDS = 5
STATUS_STYLES = {
    "pass": ("✓ Correct", "#009E73"),
    "fail": ("✗ Not yet", "#D55E00"),
    "blocked": ("… Waiting", "#999999"),
    "not_attempted": ("○ Not attempted", "#999999"),
    "needs_human": ("✎ Ready for your instructor", "#0072B2"),
}


def check(name: str) -> None:
    """Display the result of an exercise or of portfolio rules. A wrong answer never raises.

    Parameters
    ----------
    name : str
        An exercise's variable name, a rule id such as "report.table", or a rule id's prefix
        such as "report".

    Returns
    -------
    None

    Examples
    --------
    >>> import labkit as lk
    >>> window_years = ...
    >>> lk.check("window_years")  # doctest: +ELLIPSIS
    ○ Not attempted: window_years...
    """
    if is_marking():
        return
    directory, caller = Path.cwd(), sys._getframe(1)
    module, rules = _find_rules(name, directory)
    work = module.create_work(directory, read_settings(directory).student)
    work.namespace = caller.f_globals | dict(caller.f_locals)
    results = apply_rules(rules, work).rules
    statuses = {rule.id: rule.status for rule in results}
    display_output(render_output("checkpoint.html", results=results) | {MIME: statuses})


def render_output(template: str, **context: Any) -> dict[str, Any]:
    """Return a cell's output by MIME type. The template exports its plain form as `text`."""
    page: Any = TEMPLATES.get_template(template).make_module(context | {"looks": STATUS_STYLES})
    return {"text/plain": str(page.text).strip(), "text/html": str(page)}


def display_output(data: dict[str, Any]) -> None:
    """Display the result of `render_output`, or print its text outside IPython."""
    from IPython import display
    from IPython.core.getipython import get_ipython

    if get_ipython() is None:
        print(data["text/plain"])
    else:
        display.display(data, raw=True)


def save_open_files(notebook: str) -> bool:
    """Ask JupyterLab to save its documents, `notebook` last. Return whether it did so in time."""
    from IPython import display
    from IPython.core.getipython import get_ipython

    if get_ipython() is None or not (path := Path(notebook)).is_file():
        return False
    modified, deadline = path.stat().st_mtime_ns, time.monotonic() + SAVE_TIMEOUT_SECONDS
    script = TEMPLATES.get_template("save.js").render(notebook=notebook)
    display_output({"application/javascript": script, "text/plain": "Saving..."})
    while path.stat().st_mtime_ns == modified and time.monotonic() < deadline:
        time.sleep(0.1)
    time.sleep(0.2)  # the server writes the file in place
    display.clear_output(wait=True)
    return path.stat().st_mtime_ns != modified


def _find_rules(name: str, directory: Path) -> tuple[Module, list[Rule]]:
    known_ids: list[str] = []
    for module in _list_candidate_modules(directory):
        rules = [*(exercise.rule for exercise in module.exercises), *module.rubric.rules]
        if matches := [rule for rule in rules if name in (rule.id, rule.id.partition(".")[0])]:
            return module, matches
        known_ids += [rule.id for rule in rules]
    raise LabkitError(f"There is no checkpoint '{name}'. {format_suggestion(name, known_ids)}")


def _list_candidate_modules(directory: Path) -> Iterator[Module]:
    """Yield the directory's module and, if it has no settings, every bundled module."""
    if read_settings(directory).module:
        yield detect_module(directory)
        return
    with suppress(LabkitError):
        yield detect_module(directory)
    yield from list_bundled_modules()
