"""A sheet that lists a class. The base class is a plain roster; each LMS has a subclass."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath

import pandas as pd

from labkit.grading.sheets import Sheet
from labkit.grading.students import Student, to_single_line
from labkit.io.archives import Files
from labkit.io.labels import normalize_label

Uploads = dict[str, tuple[Student, str]]
"""For each top-level name in an LMS download, the student and the file's original name."""


class ClassList:
    """Students are keyed by their line number in `sheet`."""

    system = ""
    reports_lateness = False
    """Whether a download says which submissions were late."""
    reports_full_name = False
    """Whether a download has each student's name as written, which a roster then leaves alone."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet

    @staticmethod
    def match_uploads(paths: list[PurePosixPath]) -> Uploads:
        """Return the top-level names in `paths` that this LMS generated."""
        return {}

    @cached_property
    def students(self) -> dict[int, Student]:
        """The listed students; none if the sheet does not have this layout."""
        ids = self.sheet.get_column("student")
        ids = ids if ids.any() else self.sheet.get_column("student id")
        names = self.sheet.get_column("name")
        return {
            line: Student(to_single_line(cell), to_single_line(names[line]))
            for line, cell in ids.items()
            if cell
        }

    def get_id_columns(self) -> list[pd.Series]:
        """Return the columns in which the name of a plain submission directory may appear."""
        return []

    def get_submission_times(self) -> pd.Series:
        """Return each line's submission time as text."""
        return self.sheet.get_column("submitted")

    def get_extensions(self) -> pd.Series:
        """Return each line's own deadline as text."""
        return self.sheet.get_column("extension")

    def find_grade_column(self, name: str | None) -> tuple[int, float]:
        """Return the index and the maximum of the column to fill in, or raise LabkitError."""
        raise NotImplementedError

    def get_skip_reason(self, line: int, column: int, share: float) -> str | None:
        """Return why `line` must not be given `share` of the maximum, if there is a reason."""
        return None

    def get_comment_cells(self, line: int, comment: str) -> dict[int, str]:
        """Return the cells, by column index, that pass `comment` on to the student."""
        return {}

    def pack_feedback(self, student: Student, line: int, page: bytes) -> Files:
        """Return the entry of the LMS's feedback zip that gives `page` to `student`, if any can."""
        raise NotImplementedError

    def is_consistent(self, student: Student, line: int) -> bool:
        """Return whether `line`, which has the id of `student`, agrees in everything else."""
        return True

    def match_students(self, students: Iterable[Student]) -> dict[str, int]:
        """Return the line of each student who has exactly one, which no other student has."""
        by_own_id, by_any_id = defaultdict(set), defaultdict(set)
        id_columns = self.get_id_columns()
        for line, listed in self.students.items():
            by_own_id[normalize_label(listed.id)].add(line)
            for column in id_columns:
                by_any_id[normalize_label(column[line])].add(line)
        matches = {}
        for student in students:
            if not self.system or student.system == self.system:
                lines = by_own_id[normalize_label(student.id)]
            else:  # one system's number means nothing, or another student, in the other
                lines = set() if student.system else by_any_id[normalize_label(student.id)]
            if len(lines) == 1 and self.is_consistent(student, *lines):
                (matches[student.id],) = lines
        counts = Counter(matches.values())
        return {student_id: line for student_id, line in matches.items() if counts[line] == 1}
