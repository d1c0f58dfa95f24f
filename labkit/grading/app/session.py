"""The class in memory, and the changes that markers make to it. The journal is the only state."""

import math
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from labkit.exceptions import LabkitError
from labkit.grading.gradebook import Row, read_class_rows
from labkit.grading.marks import journal
from labkit.grading.marks.guides import GUIDE, create_item_key, resolve_items, score_mark
from labkit.grading.marks.journal import ADJUSTMENT, MarkEvent, hash_values, is_unanimous
from labkit.grading.store import INDEX, open_store

LEASE_SECONDS = 600  # for which other markers skip an answer that someone has open


class Session:
    """`rows` is indexed by a digest of the student id, so that URLs and order reveal no name."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._leases: dict[str, tuple[str, list[str], float]] = {}  # rule, keys, expiry by marker
        self.rows: dict[str, Row] = {}
        self.store, self._index_mtime, self._refresh_time = open_store(directory), -1, 0.0
        self.refresh_rows()

    def refresh_rows(self, max_age: float = 0) -> None:
        """Read what other processes wrote. List the journal at most every `max_age` seconds."""
        if (index_mtime := (self.directory / INDEX).stat().st_mtime_ns) != self._index_mtime:
            self._load_class()
            self._index_mtime = index_mtime
        if time.monotonic() - self._refresh_time >= max_age:
            self._update_rows(self.journal.read_new_events())
            self._refresh_time = time.monotonic()

    def list_pending_answers(self, rule: str) -> list[list[str]]:
        """Return the student keys of each distinct answer to `rule` that still needs a mark."""
        pending = {key for key, row in self.rows.items() if rule in row.pending_rules}
        return [keys for keys in self.answers[rule] if not pending.isdisjoint(keys)]

    def can_share_mark(self, rule: str, key: str, peer_key: str) -> bool:
        """Return whether the student `peer_key` has no mark for `rule` that `key` lacks."""
        heads = (self.rows[item].current_heads.get(rule, []) for item in (key, peer_key))
        marks, peer_marks = ({head.value for head in items} for items in heads)
        return peer_marks <= marks | {(None, "", frozenset())}

    def lease_answer(self, marker: str, rule: str, keys: list[str]) -> None:
        """Record that `marker` has the answer of the students `keys` open."""
        self._leases[marker] = rule, keys, time.monotonic() + LEASE_SECONDS

    def list_viewers(self, marker: str, rule: str, keys: list[str]) -> list[str]:
        """Return the markers other than `marker` who have the answer of `keys` open."""
        leases = ((name, lease) for name, lease in self._leases.items() if name != marker)
        now = time.monotonic()
        return [name for name, lease in leases if lease[:2] == (rule, keys) and lease[2] > now]

    def find_pending_answer(self, marker: str, rule: str, after: str) -> str | None:
        """Return the next student key to mark after `after`, preferring one not open elsewhere."""
        order, leased_key = self.answers[rule], None
        start = next((index + 1 for index, keys in enumerate(order) if after in keys), 0)
        for keys in order[start:] + order[:start]:
            for key in (key for key in keys if rule in self.rows[key].pending_rules):
                if not self.list_viewers(marker, rule, keys):
                    return key
                leased_key = leased_key or key
        return leased_key

    def save_mark(self, draft: MarkEvent, targets: list[list[str]]) -> None:
        """Give `draft` to each target: a student key, a basis digest and the event ids on screen.

        An event that was not on screen is not replaced, so it becomes a conflict.
        """
        events, rule = [], draft.rule
        for key, version, *parents in targets:
            row = self.rows[key]
            if version != hash_values(basis := row.get_basis(rule)):
                raise LabkitError("This work was graded again while it was open. Reload the page.")
            mark = score_mark(draft, self.items, row.maxima[rule])
            minimum = -math.inf if rule == ADJUSTMENT else 0
            if mark.points is None and draft.items:
                raise LabkitError("A selected item has changed or is in conflict. Check the items.")
            if mark.points is not None and not minimum <= mark.points <= row.maxima[rule]:
                raise LabkitError(f"Points must be from 0 to {row.maxima[rule]:g}.")
            if mark.points is not None and row.is_override(rule) and not mark.comment:
                raise LabkitError("An override or adjustment needs a reason for the student.")
            events.append(mark.copy_value(row.student.id, basis, tuple(parents)))
        self._append_events(events, draft.author)

    def save_item(self, draft: MarkEvent, key: str) -> None:
        """Change the guide item `key` of `draft.rule`, or add one if `key` is empty."""
        if draft.points is None or not draft.comment:
            raise LabkitError("An item needs points and a description.")
        key = key or create_item_key(draft.rule, draft.comment)
        self._append_events([replace(draft, student=GUIDE, rule=key)], draft.author)

    def undo_change(self, marker: str) -> MarkEvent:
        """Revert the last change of `marker` that is not yet undone, and return its first event."""
        self.refresh_rows()
        stack: list[list[MarkEvent]] = []
        for _, batch in sorted(self.journal.batches.items()):
            if batch[0].author == marker and batch[0].origin:
                stack[:] = stack[:-1] if batch[0].origin == "undo" else [*stack, batch]
        if not stack:
            raise LabkitError(f"{marker} has no change to undo.")
        events = []
        for event in stack[-1]:
            history = self.journal.history[event.student, event.rule]
            # A different mark that someone has given since is kept, as a conflict.
            heads = self.journal.heads[event.student][event.rule]
            parents = (event.id, *(head.id for head in heads if is_unanimous([head, event])))
            earlier = [history[parent] for parent in event.parents if parent in history]
            for old in earlier or [replace(event, points=None, comment="", items=())]:
                events.append(old.copy_value(old.student, old.basis, parents))
        self._append_events(events, marker, "undo")
        return events[0]

    def _append_events(self, events: list[MarkEvent], marker: str, origin: str = "app") -> None:
        events = [replace(event, author=marker, origin=origin) for event in events]
        self._update_rows(self.journal.read_files([journal.append_events(self.store, events)]))

    def _update_rows(self, student_ids: set[str]) -> None:
        keys = self.rows.keys() & map(hash_values, student_ids)
        if GUIDE in student_ids:
            self.items = resolve_items(self.store.rules, self.journal.heads[GUIDE])
            keys = set(self.rows)
        for key in keys:
            heads = self.journal.heads[self.rows[key].student.id]
            self.rows[key] = replace(self.rows[key], heads=heads, items=self.items)

    def _load_class(self) -> None:
        self.store = store = open_store(self.directory)
        if not store.rules:
            raise LabkitError(
                f"{self.directory} has no marking guides, since an earlier labkit wrote it. Run "
                "the same `labkit grade` command once more. Your marks are kept."
            )
        self.journal = journal.read_journal(store)
        self.items = resolve_items(store.rules, self.journal.heads[GUIDE])
        rows = read_class_rows(store, self.journal)
        self.rows = {hash_values(row.student.id): row for row in rows}
        written_rules = (rule for rule, summary in store.rules.items() if summary["guide"])
        self.answers = {rule: _group_answers(self.rows, rule) for rule in written_rules}


def _group_answers(rows: dict[str, Row], rule: str) -> list[list[str]]:
    """Return the student keys of each distinct answer, in an order that differs by `rule`."""
    groups = defaultdict(list)
    for key in sorted(rows, key=lambda key: hash_values(key, rule)):
        if rule in rows[key].maxima and not rows[key].is_override(rule):
            has_answer = rows[key].record.marks[rule].answer
            groups[rows[key].get_basis(rule) if has_answer else key].append(key)
    return list(groups.values())
