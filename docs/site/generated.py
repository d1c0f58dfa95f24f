"""Generate the site's command and API reference from the code."""

import re
from collections.abc import Iterator
from typing import Any

import typer

import labkit
import labkit.checks
from labkit.cli import app

# Each page lists the public names that these subpackages define.
API_PAGES = {
    "studies": ("Tables and studies", ("io", "datasets", "study", "spatial", "exceptions")),
    "designs": ("Designs", ("designs",)),
    "evaluation": ("Evaluation and claims", ("evaluation",)),
    "evidence": ("Audits and diagnostics", ("evidence",)),
    "workflows": ("Validation and leakage", ("workflows", "leakage")),
    "figures": ("Figures and reports", ("plotting", "reporting")),
    "course": ("Lessons and marking", ("course", "grading")),
}
JUDGE_MODULES = ("registry", "predictions", "report", "notebook", "writing")


def generate_api_pages() -> dict[str, str]:
    """Return the reStructuredText of each API page by its file name, in navigation order."""
    page_by_package = {name: page for page, (_, names) in API_PAGES.items() for name in names}
    pages = {page: _format_heading(title, "=") for page, (title, _) in API_PAGES.items()}
    for name in sorted(labkit.__all__, key=str.swapcase):  # functions before classes
        value = getattr(labkit, name)
        if callable(value):
            page = page_by_package[value.__module__.split(".")[1]]
            pages[page] += _format_directive("labkit", name, value)
    pages["figures"] += f".. py:data:: labkit.COLOURS\n\n   ``{labkit.COLOURS}``\n"

    pages["rubrics"] = _format_heading("Rubrics and judges", "=")
    for name in labkit.checks.__all__:
        value = vars(labkit.checks).get(name)
        if getattr(value, "__module__", "").startswith("labkit.checks"):
            pages["rubrics"] += _format_directive("labkit.checks", name, value)
    for name in JUDGE_MODULES:
        pages["rubrics"] += _format_heading(name, "-") + f".. automodule:: labkit.checks.{name}\n\n"
    return {f"api/{page}.rst": text for page, text in pages.items()}


def generate_command_page() -> str:
    """Return the Markdown of every command's help."""
    introduction = "# Commands\n\n`labkit COMMAND --help` prints the same text."
    return "\n\n".join([introduction, *_iter_help_blocks(typer.main.get_command(app), "labkit")])


def _iter_help_blocks(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for child_name, child in command.commands.items():
            yield from _iter_help_blocks(child, f"{name} {child_name}")
        return
    context = typer.Context(command, info_name=name)
    yield f"## {name}\n\n{_escape_markdown(command.help)}"
    yield f"```text\n{command.get_usage(context)}\n```"
    for usage, description in filter(None, (p.get_help_record(context) for p in command.params)):
        yield f"`{usage}`\n: {_escape_markdown(description)}"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[<*\[]", r"\\\g<0>", text)


def _format_heading(title: str, underline: str) -> str:
    return f"{title}\n{underline * len(title)}\n\n"


def _format_directive(module: str, name: str, value: object) -> str:
    return f".. auto{'class' if isinstance(value, type) else 'function'}:: {module}.{name}\n\n"
