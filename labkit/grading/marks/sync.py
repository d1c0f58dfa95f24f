"""Import the changes in marks.csv into the journal, and append the rows that the file lacks.

A cell is a change only if the file has never held it, or never that many times. A blank cell, a
deleted row and an older copy of the file therefore change no mark.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

from labkit._utils.files import write_bytes
from labkit._utils.messages import format_list, pluralize
from labkit.exceptions import LabkitError
from labkit.grading.gradebook import Row, read_gradebook
from labkit.grading.marks import journal
from labkit.grading.marks.journal import ADJUSTMENT, MarkEvent, hash_values
from labkit.grading.marks.marksheet import MARKS_FILE, SheetRow, append_rows, read_rows
from labkit.grading.store import Store, open_store
from labkit.grading.students import get_feedback_path
from labkit.io.labels import format_label

REMOVE = "remove"
FIELDS = ("points", "comment")
UNCONFIRMED_BASIS = ("unconfirmed", "", "")  # applies to no work
CHANGED = "Changed in marks.csv"
IGNORED = "Not counted, since the answer has changed; use the new row in marks.csv"
CONFLICTING = "Marked differently in marks.csv and in `labkit mark`, where you can choose"
RESTORED = (
    "marks.csv had lost or reverted these marks. The recorded ones stand, and were added at its "
    f"end. To change one, edit that row; to delete one, write '{REMOVE}' in it"
)


def sync_marksheet(
    store: Store, incoming_ids: Collection[str] = (), maxima: Mapping[str, float] | None = None
) -> list[str]:
    """Bring the journal and marks.csv into agreement, and return notices for the instructor.

    Before grading, pass the `incoming_ids` of students and the rubric's `maxima`: rows that the
    stored results cannot validate are then left for the next call.
    """
    path, maxima, gradebook = store.directory / MARKS_FILE, maxima or {}, read_gradebook(store)
    written_rules: dict[str, list[str]] = {key: [] for key in [*store.students, *incoming_ids]}
    rule_ids = dict.fromkeys([*maxima, ADJUSTMENT])
    for row in gradebook:
        written_rules[row.student.id] = [
            result.id for result in row.record.marks.rules if result.status == "needs_human"
        ]
        rule_ids |= dict.fromkeys([*row.maxima, *row.heads])
    rows_by_key = defaultdict(list)
    for sheet_row in read_rows(path, written_rules, rule_ids):
        rows_by_key[sheet_row.student, sheet_row.rule].append(sheet_row)

    sync, cells = _Sync(store), Counter[str]()
    for rule, row in product(rule_ids, gradebook):
        sheet_rows = rows_by_key[row.student.id, rule]
        if rule not in row.maxima or maxima.get(rule, row.maxima[rule]) != row.maxima[rule]:
            cells.update(_count_cells(sheet_rows) & store.last_cells)
            continue
        cells.update(_count_cells(sheet_rows))
        if event := sync.import_mark(row, rule, sheet_rows):
            kept = [head for head in row.heads.get(rule, []) if head.id not in event.parents]
            row = replace(row, heads=row.heads | {rule: [*kept, event]})
        if row.student.id not in store.removed_ids:
            sync.add_missing_row(row, rule, sheet_rows)
    if sync.events:
        journal.append_events(store, sync.events)
    if sync.new_rows or (gradebook and not path.exists()):
        append_rows(path, sync.new_rows)
    store.last_cells = cells + _count_cells(sync.new_rows)
    store.seen_cells |= store.last_cells | _count_cells(sync.new_rows, ["version"])
    store.save()
    notices, store.upgrade_notices = sync.notices | store.upgrade_notices, {}
    return [f"{title}: {', '.join(marks)}." for title, marks in notices.items() if marks]


def merge_marks(directory: Path, store: Store) -> list[str]:
    """Add the marks of `directory`, a copy, to the journal of `store`, and return notices."""
    if (other := open_store(directory)).module != store.module:
        raise LabkitError(f"{directory} holds marks for {other.module}, not {store.module}.")
    notices = [f"In {directory}: {notice}" for notice in sync_marksheet(other)]
    notices += sync_marksheet(store)  # imported later, its edits would replace the copy's marks
    event_count = journal.read_journal(store).event_count
    for path in directory.glob("journal/[!.]*.json"):
        if not (target := store.directory / "journal" / path.name).exists():
            write_bytes(target, path.read_bytes())
    rows = read_gradebook(store)
    changes = pluralize(store.event_count - event_count, "change")
    conflicts = sum(row.has_conflict(rule) for row in rows for rule in row.heads)
    return [*notices, f"Merged {changes} from {directory}. Marks in conflict: {conflicts}."]


class _Sync:
    """Collects the events, rows and notices. Each method takes the rows of one student and rule."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.events: list[MarkEvent] = []
        self.new_rows: list[SheetRow] = []
        self.notices: dict[str, list[str]] = defaultdict(list)

    def import_mark(self, row: Row, rule: str, sheet_rows: list[SheetRow]) -> MarkEvent | None:
        """Add and return an event for what is new in `sheet_rows`, if anything is."""
        if not sheet_rows:
            return None
        mark, basis, heads = row.get_mark(rule), row.get_basis(rule), row.heads.get(rule, [])
        points_edit, comment_edit = (self._find_edit(sheet_rows, field, mark) for field in FIELDS)
        if not (points_edit or comment_edit):
            return None
        # A copy from before the answer changed has only labkit's rows for earlier answers.
        is_foreign = _select_new(sheet_rows, "version", self.store.seen_cells)
        if not is_foreign and all(other.version not in ("", basis[0]) for other in sheet_rows):
            self.notices[IGNORED].append(f"{row.student.id} {rule}")
            return None
        # A mark from the app that this copy of the file never showed is kept, as a conflict.
        is_informed = any(item.page.endswith(_get_revision(row, rule)) for item in sheet_rows)
        points, comment = mark.points, mark.comment
        if points_edit:
            points = _validate_points(points_edit, row.maxima[rule])
            comment = "" if points is None else comment or points_edit.comment
            if mark.points is not None and is_informed:
                change = f"from {mark.points:g} to {format_label(points)}"
                self.notices[CHANGED].append(f"{row.student.id} {rule} {change}")
        elif rule in row.outdated_rules:  # a comment alone does not confirm the points
            points, basis = heads[-1].points or 0, UNCONFIRMED_BASIS
        comment = comment_edit.comment if comment_edit else comment
        comment = "" if comment.lower() == REMOVE else comment
        is_additive = mark.id and mark.points in (None, points) and mark.comment in ("", comment)
        concurrent = [] if is_informed or is_additive else row.current_heads[rule]
        kept_ids = {head.id for head in concurrent if head.origin}
        parents = tuple(head.id for head in heads if head.id not in kept_ids)
        event = MarkEvent(row.student.id, rule, points, comment, basis, parents)
        self.events.append(replace(event, items=mark.items if points == mark.points else ()))
        if kept_ids:
            self.notices[CONFLICTING].append(f"{row.student.id} {rule}")
        return self.events[-1]

    def add_missing_row(self, row: Row, rule: str, sheet_rows: list[SheetRow]) -> None:
        """Add a row that shows the counted mark or has room for one, unless there is one."""
        if not (sheet_rows or rule in row.heads or rule in row.pending_rules):
            return
        mark, version = row.get_mark(rule), row.get_basis(rule)[0]
        label = f"{row.student.id} {rule}"
        has_blank = any(item.points == "" and item.version in ("", version) for item in sheet_rows)
        if revision := _get_revision(row, rule):
            if any(item.page.endswith(revision) for item in sheet_rows):
                return
        elif any(self._is_reverted(sheet_rows, field, mark) for field in FIELDS):
            self.notices[RESTORED].append(label)
        elif label not in self.notices[IGNORED] and (has_blank or rule not in row.pending_rules):
            return
        points = "" if mark.points is None else mark.points
        maximum = "" if rule == ADJUSTMENT else row.maxima[rule]
        page = f"{get_feedback_path(row.student.id)}#{version}{revision}".removesuffix("#")
        self.new_rows.append(SheetRow(row.student.id, rule, points, maximum, mark.comment, page))

    def _find_edit(self, rows: list[SheetRow], field: str, mark: MarkEvent) -> SheetRow | None:
        """Return the row with a new value of `field`, or raise LabkitError if two disagree."""
        new_rows = _select_new(rows, field, self.store.seen_cells)
        edits = {_get_text(row, field): row for row in new_rows}
        edits.pop(_get_text(mark, field), None)
        if len(edits) > 1:
            raise LabkitError(
                f"{MARKS_FILE}, lines {format_list(row.line for row in edits.values())}: "
                f"{mark.student} {mark.rule} is filled in twice, differently. Keep one."
            )
        return next(iter(edits.values()), None)

    def _is_reverted(self, rows: list[SheetRow], field: str, mark: MarkEvent) -> bool:
        """Return whether `rows` lack the `field` of `mark`, or have an earlier value again."""
        expected = _get_text(mark, field)
        reappeared = set(_select_new(rows, field, self.store.last_cells))
        reappeared -= set(_select_new(rows, field, self.store.seen_cells))
        is_lost = expected not in ("", *(_get_text(row, field) for row in rows))
        return is_lost or any(_get_text(row, field) != expected for row in reappeared)


def _get_revision(row: Row, rule: str) -> str:
    """Return the suffix of `page` in a row that shows a mark from the app, or else ""."""
    heads = [head for head in row.current_heads.get(rule, []) if head.origin]
    item_ids = [row.items[key].id for head in heads for key in head.items]
    state = sorted([*item_ids, *(head.id for head in heads)]), row.get_mark(rule).points
    return f"_{hash_values(state)[:6]}" if heads else ""


def _get_text(mark: SheetRow | MarkEvent, field: str) -> str:
    """Return a field without the differences that saving a spreadsheet makes."""
    value = getattr(mark, field)
    return "" if value is None else " ".join(format_label(value).split())


def _hash_cell(row: SheetRow, field: str) -> set[str]:
    """Return a cell's digests without and with its row's version, as pages can be deleted."""
    key = row.student, row.rule, field, _get_text(row, field)
    return {hash_values(*key, version) for version in ("", row.version) if key[-1]}


def _count_cells(rows: list[SheetRow], fields: Collection[str] = FIELDS) -> Counter[str]:
    return Counter(key for row, field in product(rows, fields) for key in _hash_cell(row, field))


def _select_new(rows: list[SheetRow], field: str, baseline: Counter[str]) -> list[SheetRow]:
    """Return the rows whose `field` occurs more often in `rows` than in `baseline`."""
    new_keys = {key for key, count in _count_cells(rows, [field]).items() if count > baseline[key]}
    return [row for row in rows if _hash_cell(row, field) & new_keys]


def _validate_points(edit: SheetRow, maximum: float) -> float | None:
    """Return the points of `edit`, or None for a removal."""
    points, location = edit.points, f"{MARKS_FILE}, line {edit.line}"
    if str(points).lower() == REMOVE:
        return None
    minimum = -math.inf if edit.rule == ADJUSTMENT else 0
    if isinstance(points, str) or math.isinf(points) or not minimum <= points <= maximum:
        expected = "a number" if minimum else f"a number from 0 to {maximum:g}"
        raise LabkitError(f"{location}: '{points}' is not valid. Write {expected}, or '{REMOVE}'.")
    if not edit.page and edit.max_points not in ("", maximum):  # such as an unquoted 7,5
        raise LabkitError(
            f"{location}: {edit.max_points:g} is under max_points, but is not the maximum of "
            f"{edit.rule}. Clear it, and write decimals with a point."
        )
    return points
