"""Fill in an LMS's grade sheet. A cell whose grade is in doubt is left unchanged."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from labkit._utils.files import require_distinct_outputs, require_replaceable, stage_outputs
from labkit._utils.messages import format_list
from labkit.exceptions import LabkitError
from labkit.grading.gradebook import Row, read_class_rows
from labkit.grading.lms import SHEET_DESCRIPTIONS
from labkit.grading.lms.systems import read_class_list
from labkit.grading.marks.journal import read_journal
from labkit.grading.marks.sync import sync_marksheet
from labkit.grading.pages.render import render_feedback
from labkit.grading.pipeline import FLAG_CAUSES
from labkit.grading.store import Store, lock_directory, open_store
from labkit.io.archives import Files, create_zip
from labkit.io.dialect import format_cell
from labkit.io.tables import write_table


@dataclass(frozen=True)
class ExportResult:
    """The file that was written. `skipped` lists the students left unchanged, by reason."""

    path: Path
    column: str
    max_grade: float
    filled_count: int
    skipped: dict[str, list[str]]
    notices: list[str]
    feedback_path: Path | None = None
    """The zip that returns the feedback pages of the students who were filled in."""


def export_marks(
    system: str,
    marks: str | Path,
    sheet: str | Path,
    out: str | Path | None = None,
    *,
    column: str | None = None,
    partial: bool = False,
    release: Collection[str] = (),
) -> ExportResult:
    """Copy an LMS's sheet with each student's total filled in, scaled to the sheet's maximum.

    Parameters
    ----------
    system : {"canvas", "moodle"}
        The LMS that wrote `sheet`.
    marks : str or Path
        The directory that `grade` wrote. Changes in its marks.csv are imported first.
    sheet : str or Path
        The Canvas gradebook or Moodle grading worksheet.
    out : str or Path, optional
        The file to write; by default ``<sheet>-filled.csv``.
    column : str, optional
        The column to fill in, if there is a choice.
    partial : bool
        Also export students who have answers still to mark.
    release : collection of str
        Ids of held-back students to export with the total that they have, or flags such as
        ``"settings_missing"``, which then hold nobody back.

    Returns
    -------
    ExportResult
        The sheet's `path`, the `feedback_path` of a zip of feedback pages for the LMS, the number
        of students filled in, and the others by reason.

    Examples
    --------
    >>> from pathlib import Path
    >>> import labkit as lk
    >>> _ = Path("s1.ipynb").write_text('{"cells": []}')
    >>> _ = lk.grade("s1.ipynb", "temporal", "marks", cold=True)
    >>> with open("marks/marks.csv", "a") as file:
    ...     print("s1,adjustment,60,Oral examination", file=file)
    >>> _ = Path("canvas.csv").write_text(
    ...     "Student,ID,SIS Login ID,Section,Portfolio (7)\\nPoints Possible,,,,20\\nOne,101,s1,A,"
    ... )
    >>> result = lk.export_marks("canvas", "marks", "canvas.csv", partial=True, release=["s1"])
    >>> result.path.read_text().splitlines()[-1]
    'One,101,s1,A,12.00'
    """
    store, sheet = open_store(Path(marks)), Path(sheet)
    class_list = read_class_list(sheet)
    output_path = Path(out or sheet.with_name(f"{sheet.stem}-filled.csv"))
    for source in filter(Path.exists, (sheet, store.directory / "gradebook.csv")):
        require_distinct_outputs(source, [output_path])
    if system not in SHEET_DESCRIPTIONS:
        raise LabkitError(f"system={system!r} is not one of {', '.join(SHEET_DESCRIPTIONS)}.")
    if class_list.system != system:
        raise LabkitError(f"{sheet.name} is not {SHEET_DESCRIPTIONS[system]}.")
    released = store.resolve_ids("--release", release, FLAG_CAUSES)
    index, max_grade = class_list.find_grade_column(column)
    table, dialect = class_list.sheet.raw, class_list.sheet.dialect
    header = class_list.sheet.header[index]
    if not 0 < max_grade < math.inf:
        raise LabkitError(f"'{header}' has a maximum of {max_grade:g}. Set its points in the LMS.")
    require_replaceable(output_path.parent, [output_path.name])
    with lock_directory(store.directory):
        store = open_store(store.directory)  # `grade` or `mark` may have written since
        event_count = read_journal(store).event_count
        notices, rows = sync_marksheet(store), read_class_rows(store)
    if store.event_count > event_count:
        notices.append("Run `labkit grade` again: gradebook.csv and feedback/ lack the new marks.")
    members = [(row, member) for row in rows for member in row.student.list_members()]
    lines = class_list.match_students(member for _, member in members)
    skipped, filled_count, no_feedback_ids = defaultdict(list), 0, []
    feedback: Files = {}
    for row, member in members:
        if (line := lines.get(member.id)) is None:
            skipped["No single row of the sheet has their id"].append(member.id)
            continue
        share = (row.score or 0) / (row.marks.max_score or 1)
        hold_reason = _get_hold_reason(store, row, partial, released)
        if reason := class_list.get_skip_reason(line, index, share) or hold_reason:
            skipped[reason].append(row.student.id)
            continue
        cells = class_list.get_comment_cells(line, row.adjustment.comment)
        cells = {position: format_cell(text, dialect) for position, text in cells.items()}
        for position, text in (cells | {index: f"{share * max_grade:.2f}"}).items():
            table.iat[table.index.get_loc(line), position] = text
        filled_count += 1
        page = render_feedback(store, row).encode(errors="replace")
        feedback |= (entry := class_list.pack_feedback(member, line, page))
        no_feedback_ids += [row.student.id] if row.student.system and not entry else []
    for line in sorted(class_list.students.keys() - set(lines.values())):
        student = class_list.students[line]
        skipped["In the sheet, but matched to no submission"].append(student.name or student.id)
    if not filled_count:
        reasons = [f"{reason}: {format_list(ids)}." for reason, ids in skipped.items()]
        raise LabkitError(" ".join(["There is nobody to fill in.", *reasons, *notices]))
    if no_feedback_ids:
        ids = format_list(no_feedback_ids, 50)
        notices.append(f"They uploaded no zip or notebook, so attach feedback/ by hand: {ids}.")
    zip_path = output_path.with_name(f"{output_path.stem}-feedback.zip") if feedback else None
    with stage_outputs(output_path.parent) as staging_directory:
        if zip_path:
            (staging_directory / zip_path.name).write_bytes(create_zip(feedback))
        write_table(table, staging_directory / output_path.name, dialect=dialect)
    return ExportResult(
        output_path, header, max_grade, filled_count, dict(skipped), notices, zip_path
    )


def _get_hold_reason(store: Store, row: Row, partial: bool, released: set[str]) -> str | None:
    """Return why the total of `row` may be wrong, if there is a reason that is not `released`."""
    record = row.record
    if row.score is None:
        return "Could not be marked"
    doubts = {
        "Handed nothing in": record.status == "missing" and not row.score,
        f"Held back as {record.status}": record.status in ("no_notebook", "damaged"),
        **{f"Held back as {flag}": flag not in released for flag in record.flags},
        "Held back as a copy of labkit's example class": bool(row.example_copies),
        "Late by an unknown time, so no penalty is applied": row.student.penalty is None,
        "Marked with an earlier rubric or version": record.marker_digest != store.marker_digest,
    }
    if row.student.id not in released and (doubt := next(filter(doubts.get, doubts), None)):
        return f"{doubt} (--release ID exports the total as it is)"
    if row.to_mark and not partial:
        return "Answers still to mark (--partial exports the score so far)"
    return None
