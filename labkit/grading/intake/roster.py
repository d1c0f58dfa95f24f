"""Apply a roster and a deadline: who is missing, and who was late."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from labkit._utils.messages import format_list
from labkit.exceptions import LabkitError
from labkit.grading.intake.sources import Source
from labkit.grading.lms.systems import SYSTEMS, read_class_list
from labkit.grading.students import Student
from labkit.io.dates import parse_date, parse_dates

Time: TypeAlias = pd.Timestamp | None
DEADLINE_EXAMPLE = "'2027-03-01 17:00 Europe/Oslo'"


def apply_roster(
    sources: list[Source],
    roster: Path | None,
    deadline: str | None,
    known: Sequence[Student] = (),
    *,
    late_penalty: float = 0,
    require_match: bool = True,
    require_times: bool = True,
) -> tuple[list[Source], list[str]]:
    """Return `sources` with names, lateness and the roster's other students, and any notices.

    A `known` student, who has an earlier submission or was removed, is not added as missing.
    `late_penalty` is a percentage per day. A roster or a deadline that is only a default need
    not match any of `sources`, or have their arrival times.
    """
    due = parse_date(deadline, "--deadline", end=True) if deadline else None
    if due is not None and due.tzinfo is None:
        raise LabkitError(f"--deadline '{deadline}' has no time zone. Write {DEADLINE_EXAMPLE}.")
    students = [source.student for source in sources]
    listed, lines, known_lines, arrivals, extensions, notices = {}, {}, {}, {}, {}, []
    if roster:
        class_list = read_class_list(roster)
        listed, lines = class_list.students, class_list.match_students(students)
        known_lines = class_list.match_students(known)
        if unlisted := [student.id for student in students if student.id not in lines]:
            notices.append(f"Not on the roster: {format_list(unlisted, 20)}.")
        if require_match and not lines:
            raise LabkitError(
                f"Nobody in {roster.name} matches a submission. The submissions are from "
                f"{format_list(unlisted)}: list those ids in a `student` column."
            )
        if due is not None:
            arrivals, extensions = (
                parse_dates(cells, end=True, zone=due.tzinfo).dropna().to_dict()
                for cells in (class_list.get_submission_times(), class_list.get_extensions())
            )
        elif class_list.sheet.get_column("extension").any():
            raise LabkitError(
                f"The roster has extensions, so give a --deadline: {DEADLINE_EXAMPLE}."
            )
    is_reported = any(SYSTEMS[student.system].reports_lateness for student in students)
    if require_times and due and not arrivals and not is_reported:
        raise LabkitError(
            "Nothing says when the work arrived, so --deadline cannot be applied. Give --roster "
            "a Moodle grading worksheet, or a table with `student` and `submitted` columns."
        )
    updated = []
    for source in sources:
        student, line = source.student, lines.get(source.student.id, -1)
        entry = listed.get(line, student)
        if entry.name and not SYSTEMS[student.system].reports_full_name:
            student = replace(student, name=entry.name)
        member_lines = class_list.match_students(source.members).values() if extensions else ()
        extension = max(filter(None, map(extensions.get, (line, *member_lines))), default=None)
        student = _add_lateness(student, due, arrivals.get(line), extension, late_penalty)
        if late_penalty and student.late and not student.is_overdue:
            student = replace(student, penalty=None)
        updated.append(Source(student, source.entries, entry.id))
    present_ids = {student.id for student in (*students, *known)}
    for line in sorted(listed.keys() - {*lines.values(), *known_lines.values()}):
        updated += [] if listed[line].id in present_ids else [Source(listed[line])]
    return updated, notices


def _add_lateness(
    student: Student, due: Time, arrival: Time, extension: Time, late_penalty: float
) -> Student:
    if due and arrival:
        delay = arrival - max(extension or due, due)  # the deadline may have been postponed
        delay_minutes = max(0, math.ceil(delay / timedelta(minutes=1)))
        late = "late by {} h {} min".format(*divmod(delay_minutes, 60)) if delay_minutes else ""
        penalty = min(1, late_penalty / 100 * math.ceil(delay_minutes / (24 * 60)))
        late += f", which costs {100 * penalty:g}% of the points" if penalty else ""
        return replace(student, late=late, is_overdue=bool(late), penalty=penalty)
    if student.late and extension:
        note = f"but has an extension to {extension:%Y-%m-%d %H:%M}: check the time"
        return replace(student, late=f"{student.late}, {note}")
    if due and not SYSTEMS[student.system].reports_lateness:
        return replace(student, late="arrival time unknown")
    return student
