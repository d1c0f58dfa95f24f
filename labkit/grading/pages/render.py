"""Write the gradebook, the class page, the question pages, and each student's feedback.

Every page is one file with no scripts, and HTML that a student wrote is shown as text.
"""

import base64
import json
from collections.abc import Iterator
from functools import lru_cache
from inspect import cleandoc
from pathlib import PurePosixPath
from statistics import median
from typing import Any
from urllib.parse import quote

import pandas as pd
from jinja2 import ChoiceLoader, PackageLoader
from markdown_it import MarkdownIt
from markupsafe import Markup

from labkit._utils.files import encode_file_name, stage_outputs
from labkit.exceptions import LabkitError
from labkit.grading.gradebook import Row, expand_groups
from labkit.grading.marks.guides import ITEM_LINE
from labkit.grading.marks.journal import hash_values
from labkit.grading.pages import overview
from labkit.grading.store import Run, Store
from labkit.grading.students import get_feedback_path, get_file_stem
from labkit.io.notebooks import IMAGE_TYPES, format_traceback, iter_images, iter_pasted_images
from labkit.io.tables import write_table
from labkit.reporting.text import TEMPLATES as SHARED_TEMPLATES

MAX_FIGURES = 30
PAGE_DIRECTORIES = ("feedback/", "questions/", "results/")

MAX_MARKDOWN_CHARACTERS = 100_000  # longer text is slow to parse, and is shown as typed
# This preset escapes HTML and refuses script URLs. An image would be a request to another host.
MARKDOWN = MarkdownIt("js-default").disable("image")


@lru_cache(maxsize=64)
def render_markdown(text: str) -> Markup:
    """Return untrusted Markdown as HTML."""
    if len(text) > MAX_MARKDOWN_CHARACTERS:
        return Markup("<pre>{}</pre>").format(text)
    return Markup(MARKDOWN.render(text))


LOADERS = [PackageLoader("labkit.grading", name) for name in ("pages", "app")]
TEMPLATES = SHARED_TEMPLATES.overlay(loader=ChoiceLoader(LOADERS))
TEMPLATES.filters = SHARED_TEMPLATES.filters | {
    "points": lambda value: "–" if value is None else f"{round(value, 2):g}",
    "page": lambda student: quote(get_feedback_path(student.id)),
    "base64": lambda content: base64.b64encode(content).decode(),
    "markdown": render_markdown,
    "notes": lambda guide: ITEM_LINE.sub("", cleandoc(str(guide))).strip(),
    "digest": hash_values,
}


def write_outputs(
    store: Store, rows: list[Row], notices: list[str], changed_rows: list[Row] | None = None
) -> None:
    """Replace labkit's earlier outputs in the marks directory, and no other file.

    With `changed_rows`, the feedback and results of the other students are left as they are.
    """
    prune = () if changed_rows else PAGE_DIRECTORIES
    with stage_outputs(store.directory, prune=prune) as staging_directory:
        for name, text in _render_files(store, rows, notices, changed_rows or rows):
            path = staging_directory / encode_file_name(name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(text.encode(errors="replace"))
        table = pd.DataFrame([_summarize_row(row, with_points=True) for row in expand_groups(rows)])
        write_table(table, staging_directory / "gradebook.csv")


def render_page(template: str, store: Store, **values: Any) -> str:
    """Render `template` with `values`."""
    return TEMPLATES.get_template(template).render(values, store=store)


def render_feedback(store: Store, row: Row) -> str:
    """Return the page to send to the student of `row`."""
    values = describe_run(store, row) | {"row": row, "priorities": overview.rank_fixes(row)}
    return render_page("feedback.html", store, **values)


def describe_class(store: Store, rows: list[Row]) -> dict[str, Any]:
    """Return the values of the class page."""
    scores = [row.score for row in rows if row.score is not None and row.record.status != "missing"]
    overlaps = overview.find_similar_code(store, rows) + overview.find_overlaps(rows)
    return {
        "rows": rows,
        "median": median(scores) if scores else None,
        "histogram": overview.compute_histogram(scores, rows[0].marks.max_score),
        "mistakes": overview.rank_mistakes(rows),
        "concerns": overview.rank_concerns(store, rows, overlaps),
        "overlaps": overlaps,
    }


def _render_files(
    store: Store, rows: list[Row], notices: list[str], changed_rows: list[Row]
) -> Iterator[tuple[str, str]]:
    for row in changed_rows:
        yield get_feedback_path(row.student.id), render_feedback(store, row)
        result = row.marks.to_json() | _summarize_row(row, with_points=False)
        result |= {"protections": row.record.protections, "comments": row.comments}
        yield f"results/{get_file_stem(row.student.id)}.json", json.dumps(result, indent=1)
    for rule in (rule for rule, summary in store.rules.items() if summary["guide"]):
        yield f"questions/{rule}.html", render_page("question.html", store, rule=rule, rows=rows)
    values = describe_class(store, rows)
    yield "index.html", render_page("index.html", store, notices=notices, **values)


def _summarize_row(row: Row, *, with_points: bool) -> dict[str, object]:
    """Return the columns of gradebook.csv, with or without one for each rule."""
    points = {
        result.id: None if row.score is None or result.id in row.pending_rules else result.points
        for result in row.marks.rules
    }
    return {
        "student": row.student.id,
        "status": row.record.status,
        "score": row.score,
        "max_score": row.marks.max_score,
        "cause": row.record.cause or None,
        **(points if with_points else {}),
        "adjustment": row.adjustment.points,
        "to_mark": row.to_mark,
        "late": row.student.late or None,
        "name": row.student.name or None,
        "variant": row.record.variant,
    }


def describe_run(store: Store, row: Row) -> dict[str, Any]:
    """Return a student's figures and report, and the source and traceback of a failed cell."""
    try:
        run = Run.from_bytes(store.read_run(row.student.id))
    except LabkitError:
        return {"figures": [], "failure": None, "report": ""}
    displayed = [
        (f"From code cell {number}", mime, content)
        for number, mime, content in iter_images(run.execution.notebook)
    ]
    saved = [
        (name, mime, content)
        for name, content in sorted(run.output_files.items())
        if (mime := IMAGE_TYPES.get(PurePosixPath(name).suffix.lower()))
    ]
    answers = (c for c in run.execution.notebook["cells"] if c.get("metadata", {}).get("rule"))
    figures = [*dict.fromkeys(iter_pasted_images(answers)), *(displayed or saved)]
    cell = run.execution.failed_cell
    failure = cell and (cell["source"][:10_000], format_traceback(cell)[-3000:])
    outputs = {name.lower(): content for name, content in run.output_files.items()}
    report = outputs.get(store.report.lower(), b"").decode("utf-8-sig", errors="replace")
    return {"figures": figures[:MAX_FIGURES], "failure": failure, "report": report}
