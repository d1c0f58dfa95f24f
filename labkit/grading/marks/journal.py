"""The append-only journal of manual marks.

Each append is a new, immutable file in journal/, so writers need no lock, and two copies are
merged by copying their files together. An event names the events that it replaces. Those that
nothing replaces are the heads: one head is the current mark, and heads that differ are a conflict.
"""

import fnmatch
import json
import os
import uuid
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import psutil

from labkit._utils.files import stage_directory, write_text
from labkit.checks import Result
from labkit.exceptions import LabkitError
from labkit.grading.store import Store, select_keys
from labkit.io.archives import hash_content

FORMAT = 1
VALUE_KEYS = ("student", "rule", "points", "comment", "items", "basis")
EVENT_KEYS = (*VALUE_KEYS, "parents", "id", "author", "time", "origin")
USERNAME = psutil.Process().username()
ADJUSTMENT = "adjustment"  # a pseudo-rule: points to add to the total, and a general comment

Basis = tuple[str, str, str]
"""What a mark was given for: digests of the result, the submission and the automatic message."""
NO_BASIS: Basis = ("", "", "")


@dataclass(frozen=True)
class MarkEvent:
    """The whole manual mark of one student and rule. With no points or comment, a removal."""

    student: str
    rule: str
    points: float | None = None
    comment: str = ""
    basis: Basis = NO_BASIS
    parents: tuple[str, ...] = ()
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    author: str = ""
    time: str = ""
    items: tuple[str, ...] = ()
    """The keys of the guide items that `points` is the total of."""
    origin: str = ""
    """`app` or `undo` for a change in the marking app; empty for one imported from marks.csv.

    It is `retired` for a guide item that the rubric no longer has.
    """

    @property
    def value(self) -> tuple[float | None, str, frozenset[str]]:
        """What the student is shown. Heads whose values differ are in conflict."""
        return self.points, self.comment, frozenset(self.items)

    def copy_value(self, student: str, basis: Basis, parents: tuple[str, ...]) -> "MarkEvent":
        """Return a new event with the same rule, points, comment and items."""
        return replace(self, student=student, basis=basis, parents=parents, id=uuid.uuid4().hex)

    def matches_basis(self, basis: Basis) -> bool:
        """Return whether this mark was given for the work that `basis` describes.

        A new message alone is a rewording, and a new submission alone is a change to another part
        of the work. Together they mean that the rule now fails in another way.
        """
        same_result, same_submission, same_message = map(str.__eq__, self.basis, basis)
        return same_result and (same_submission or same_message)


class Journal:
    """The events that have been read from `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.batches: dict[str, list[MarkEvent]] = {}  # by file name, which sorts by time
        self.history: dict[tuple[str, str], dict[str, MarkEvent]] = defaultdict(dict)
        """By student id and rule id, then by event id."""
        self.heads: dict[str, dict[str, list[MarkEvent]]] = defaultdict(dict)
        """By student id, then by rule id. A student's dict is replaced, never mutated."""

    @property
    def event_count(self) -> int:
        return sum(map(len, self.history.values()))

    def read_new_events(self) -> set[str]:
        """Read the files that were added since the last call, and return their student ids."""
        names = os.listdir(self.directory) if self.directory.exists() else []  # noqa: PTH208
        return self.read_files(fnmatch.filter(sorted(names - self.batches.keys()), "[!.]*.json"))

    def read_files(self, names: list[str]) -> set[str]:
        """Read the files `names` of the directory, and return their student ids."""
        batches = {name: _read_events(self.directory / name) for name in names}
        self.batches |= batches
        for event in (events := [event for batch in batches.values() for event in batch]):
            self.history[event.student, event.rule][event.id] = event
        for student, rule in {(event.student, event.rule): None for event in events}:
            history = self.history[student, rule].values()
            replaced_ids = {parent for event in history for parent in event.parents}
            heads = [event for event in history if event.id not in replaced_ids]
            self.heads[student] = self.heads[student] | {rule: heads}
        return {event.student for event in events}


def is_unanimous(events: list[MarkEvent]) -> bool:
    """Return whether there are `events`, and all give the same value."""
    return len({event.value for event in events}) == 1


def hash_values(*values: object) -> str:
    """Return a short digest of JSON values. It is stored, so the algorithm must never change."""
    return hash_content(json.dumps(values).encode())[:12]


def compute_basis(result: Result, submission_digest: str) -> Basis:
    """Return the basis of a mark given now. For a written answer, no labkit wording enters it."""
    digest = hash_values(result.answer.split(), float(result.points), float(result.max_points))
    if result.answer:
        return digest, "", ""
    # A person who is shown no answer judges the whole submission.
    message = submission_digest if result.status == "needs_human" else result.message
    return digest, submission_digest, hash_values(message)


def append_events(store: Store, events: list[MarkEvent]) -> str:
    """Write `events` with the current time, and user if they have no author. Return the name."""
    now = datetime.now(UTC)
    stamp = {"author": events[0].author or USERNAME, "time": now.isoformat(timespec="seconds")}
    items = [{key: getattr(event, key) for key in EVENT_KEYS} | stamp for event in events]
    name = f"{now:%Y%m%dT%H%M%S%f}-{events[0].id}.json"
    with stage_directory(store.directory) as staging:  # staging in journal/ would scan all of it
        text = json.dumps({"format": FORMAT, "events": items}, indent=1)
        write_text(staging / "journal" / name, text)
    store.event_count += len(events)
    return name


def read_journal(store: Store) -> Journal:
    """Read all events, or raise LabkitError if some that `store` has counted are missing."""
    journal = Journal(store.directory / "journal")
    journal.read_new_events()
    if (event_count := journal.event_count) < store.event_count:
        raise LabkitError(
            f"{journal.directory} has {event_count} of its {store.event_count} events. "
            "Restore it, or copy marks.csv to a new --out directory and grade into that."
        )
    store.event_count = event_count
    return journal


def _read_events(path: Path) -> list[MarkEvent]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError(f"format {stored['format']} needs a newer labkit")
        return [MarkEvent(**select_keys(item, EVENT_KEYS)) for item in stored["events"]]
    except (ValueError, LookupError, TypeError) as error:
        raise LabkitError(f"Cannot read the marks in {path}: {error}.") from None
