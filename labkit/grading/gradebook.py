"""Combine the automatic results with the manual marks."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from labkit._utils.messages import format_list
from labkit.checks.marks import Marks, Result, Status
from labkit.exceptions import LabkitError
from labkit.grading.example_copies import list_example_copies
from labkit.grading.marks import journal
from labkit.grading.marks.guides import GUIDE, Items, resolve_items, score_mark
from labkit.grading.marks.journal import ADJUSTMENT, Basis, Journal, MarkEvent, is_unanimous
from labkit.grading.store import Record, Store
from labkit.grading.students import Student


@dataclass(frozen=True)
class Row:
    """One student's row of the gradebook. `heads` has their latest mark events, by rule id."""

    student: Student
    record: Record
    heads: dict[str, list[MarkEvent]]
    items: Items = field(default_factory=dict)

    @cached_property
    def maxima(self) -> dict[str, float]:
        """The most points that a person can give, by rule id."""
        rules = self.record.marks.rules
        return {result.id: result.max_points for result in rules} | {ADJUSTMENT: math.inf}

    @cached_property
    def marks(self) -> Marks:
        """The automatic results, with the counted manual marks applied."""
        return Marks(tuple(map(self._apply_mark, self.record.marks.rules)))

    @cached_property
    def current_heads(self) -> dict[str, list[MarkEvent]]:
        """The `heads` that were given for the work as it is now, with their items' points."""
        return {
            rule: [
                score_mark(head, self.items, self.maxima[rule])
                for head in heads
                if head.matches_basis(self.get_basis(rule))
            ]
            for rule, heads in self.heads.items()
            if rule in self.maxima
        }

    @cached_property
    def outdated_rules(self) -> list[str]:
        """The rules whose manual points do not count: the work changed, or two marks conflict."""
        return [
            rule
            for rule, heads in self.heads.items()
            if rule in self.maxima
            and self.get_mark(rule).points is None
            and (self.has_conflict(rule) or any(head.points is not None for head in heads))
        ]

    @cached_property
    def pending_rules(self) -> set[str]:
        """The rules that a person has still to mark."""
        status = "blocked" if self.record.status == "marker_error" else "needs_human"
        unmarked = {result.id for result in self.marks.rules if result.status == status}
        return unmarked.union(self.outdated_rules)

    @cached_property
    def example_copies(self) -> list[str]:
        """The parts of the work that come from the example class; see `list_example_copies`."""
        return list_example_copies(self.student.id, self.record)

    @property
    def adjustment(self) -> MarkEvent:
        return self.get_mark(ADJUSTMENT)

    @property
    def to_mark(self) -> int:
        return len(self.pending_rules)

    @property
    def score(self) -> float | None:
        """The total so far; None if the marker failed, since 0 would be a wrong mark."""
        if self.record.status == "marker_error" and self.to_mark:
            return None
        penalty = (self.student.penalty or 0) * self.marks.max_score
        return max(0.0, round(self.marks.score + (self.adjustment.points or 0) - penalty, 2))

    @cached_property
    def comments(self) -> dict[str, str]:
        return {rule: comment for rule in self.heads if (comment := self.get_mark(rule).comment)}

    def get_basis(self, rule: str) -> Basis:
        """Return what a mark for `rule` would be given for now."""
        if rule == ADJUSTMENT:
            return journal.NO_BASIS
        return journal.compute_basis(self.record.marks[rule], self.record.submission_digest)

    def get_mark(self, rule: str) -> MarkEvent:
        """Return the manual mark that counts for `rule`, which is blank if none does."""
        heads = self.current_heads.get(rule)
        return (
            heads[-1] if heads and is_unanimous(heads) else MarkEvent(self.student.id, rule, id="")
        )

    def has_conflict(self, rule: str) -> bool:
        """Return whether markers have given different marks for `rule`, unaware of each other."""
        return bool(heads := self.current_heads.get(rule, [])) and not is_unanimous(heads)

    def is_override(self, rule: str) -> bool:
        """Return whether a manual mark for `rule` would change an automatic result."""
        return rule == ADJUSTMENT or self.record.marks[rule].status != "needs_human"

    def _apply_mark(self, result: Result) -> Result:
        if result.id in self.outdated_rules:
            message = f"Your instructor has to mark this again. {result.message}"
            return replace(result, status="needs_human", message=message)
        if result.id not in self.heads or (points := self.get_mark(result.id).points) is None:
            return result
        message = f"Your instructor gave {points:g} of {result.max_points:g}."
        if result.status != "needs_human":
            automatic_mark = f"{result.points:g} of {result.max_points:g}"
            message += f" The automatic check gave {automatic_mark}: {result.message}"
        status: Status = "pass" if points == result.max_points else "fail"
        return replace(result, points=points, status=status, message=message)


def read_gradebook(store: Store, events: Journal | None = None) -> list[Row]:
    """Return a row for each student who has a stored result, including removed students."""
    heads = (events or journal.read_journal(store)).heads
    items = resolve_items(store.rules, heads[GUIDE])
    return [
        Row(student, record, heads[student.id], items)
        for student in store.students.values()
        if (record := store.read_record(student.id))
    ]


def expand_groups(rows: list[Row]) -> list[Row]:
    """Return `rows`, with one for each member in place of a group's."""
    return [replace(row, student=member) for row in rows for member in row.student.list_members()]


def read_class_rows(store: Store, events: Journal | None = None) -> list[Row]:
    """Return a row for each student in the class, or raise LabkitError if one has no result."""
    rows = read_gradebook(store, events)
    rows = [row for row in rows if row.student.id not in store.removed_ids]
    missing_ids = store.students.keys() - store.removed_ids - {row.student.id for row in rows}
    if missing_ids or not rows:
        raise LabkitError(
            f"{store.directory} has no result for {format_list(sorted(missing_ids)) or 'anyone'}. "
            "Run `labkit grade` on their work again."
        )
    return rows
