"""Moodle: the names in a submissions download, and the grading worksheet.

A worksheet is translated, so columns are identified by their order: the identifier, the name,
other ids, the status, the grade, its maximum, any workflow state, and "Grade can be changed".
"""

import re
from functools import cached_property
from html import escape
from pathlib import PurePosixPath

import pandas as pd

from labkit.exceptions import LabkitError
from labkit.grading.lms.class_list import ClassList, Uploads
from labkit.grading.students import Student, to_single_line
from labkit.io.archives import Files
from labkit.io.labels import normalize_label
from labkit.io.numbers import parse_numbers

UPLOAD = re.compile(r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)")
PARTICIPANT = r"^(?P<word>\D{3,})(?P<id>[1-9]\d*)$"  # "Participant 12", in any language
EXTENSION = r"Extension granted until:? *(.+?)(?: - |\n|$)"
NO = re.compile(
    "no|non|nein|nee|nei|nej|não|nie|ne|nem|nu|ei|hay\u0131r|όχι|нет|ні|لا|否|いいえ|아니[오요]"
)


class MoodleWorksheet(ClassList):
    system = "moodle"
    reports_full_name = True

    @staticmethod
    def match_uploads(paths: list[PurePosixPath]) -> Uploads:
        uploads = {}
        for match in filter(None, (UPLOAD.fullmatch(path.parts[0]) for path in paths)):
            student = Student(match["id"], to_single_line(match["name"]), "moodle")
            uploads[match[0]] = student, match["file"] or match[0]
        return uploads

    @cached_property
    def students(self) -> dict[int, Student]:
        cells = self.sheet.cells
        matches = cells[0].str.extract(PARTICIPANT).dropna()
        # A row of totals may follow. In another class list, a few ids can look like these.
        has_identifiers = matches["word"].nunique() == 1 and 2 * len(matches) >= len(cells)
        if cells.shape[1] < 5 or not has_identifiers or ClassList(self.sheet).students:
            return {}
        names = cells[1].map(to_single_line)
        return {line: Student(cell, names[line], "moodle") for line, cell in matches["id"].items()}

    def get_id_columns(self) -> list[pd.Series]:
        return [self.sheet.cells[index] for index in range(1, self._infer_grade_index() or 0)]

    def get_submission_times(self) -> pd.Series:
        times = super().get_submission_times()
        return times.where(times != "", self.sheet.get_column("Last modified (submission)"))

    def get_extensions(self) -> pd.Series:
        granted = self.sheet.get_column("Status").str.extract(EXTENSION, expand=False).fillna("")
        extensions = super().get_extensions()
        return extensions.where(extensions != "", granted)

    def find_grade_column(self, name: str | None) -> tuple[int, float]:
        index = self.sheet.get_index(name) if name else self._infer_grade_index()
        if index is None or index + 1 == len(self.sheet.header):
            raise LabkitError(
                "The worksheet has no grade column with a maximum beside it. Set the assignment's "
                "grade type to Point and download it again, or name the column with --column."
            )
        return index, float(parse_numbers(self.sheet.cells[index + 1])[min(self.students)])

    def get_skip_reason(self, line: int, column: int, share: float) -> str | None:
        following_cells = self.sheet.cells.loc[line, column + 2 : column + 3]
        if any(NO.fullmatch(cell.lower()) for cell in following_cells):
            return "The grade is locked or overridden in Moodle, which would skip it"
        return "Above the maximum grade, which Moodle would skip" if share > 1 else None

    def get_comment_cells(self, line: int, comment: str) -> dict[int, str]:
        index = self.sheet.get_index("Feedback comments")
        return {index: escape(comment)} if index and not self.sheet.cells[index][line] else {}

    def pack_feedback(self, student: Student, line: int, page: bytes) -> Files:
        """Moodle splits the directory's name at underscores, and ignores the first part."""
        return {f"Participant_{self.students[line].id}_assignsubmission_file_/feedback.html": page}

    def is_consistent(self, student: Student, line: int) -> bool:
        """Compare names too: Moodle numbers a group's directory as it does a participant's."""
        texts = student.name, *self.sheet.cells.loc[line, :1]
        actual, identifier, name = (
            sorted(filter(str.isalpha, normalize_label(text))) for text in texts
        )
        return student.system != "moodle" or actual in ([], identifier, name)

    def _infer_grade_index(self) -> int | None:
        cells = self.sheet.cells.loc[list(self.students)]
        numbers = cells.apply(parse_numbers, decimal=self.sheet.dialect.decimal)
        is_maximum = [*((numbers.nunique(dropna=False) == 1) & (numbers > 0).all()), False]
        is_grade = list((numbers.notna() | (cells == "")).all())
        # If everyone has the same grade, that column looks like a maximum too.
        indices = [
            index
            for index in range(2, cells.shape[1] - 1)
            if is_grade[index] and is_maximum[index + 1] and not is_maximum[index + 2]
        ]
        return indices[0] if len(indices) == 1 else None
