"""Canvas: the names in a submissions download, and the exported gradebook."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

import pandas as pd

from labkit._utils.messages import format_list
from labkit.exceptions import LabkitError
from labkit.grading.lms.class_list import ClassList, Uploads
from labkit.grading.students import Student, to_single_line
from labkit.io.archives import Files, create_zip
from labkit.io.labels import slugify_name
from labkit.io.notebooks import create_notebook, serialize_notebook
from labkit.io.numbers import parse_numbers

# Canvas keeps Ruby's word characters in a name. Unlike Python's, they include combining marks.
UPLOAD = re.compile(
    r"(?:(?=LATE_anon_|anon_)|(?P<name>[\w\x80-\U0010ffff]*?)_)(?P<late>LATE_)?"
    r"(?P<id>anon_[^\W_]+|[1-9]\d*)_(?:(?P<attachment>[1-9]\d*)_(?P<file>.+)|text\.html|link\.html)"
)
ASSIGNMENT = re.compile(r"(.+) \((\d+)\)")  # a column's header: "Portfolio (123)"


class CanvasGradebook(ClassList):
    system = "canvas"
    reports_lateness = True

    @staticmethod
    def match_uploads(paths: list[PurePosixPath]) -> Uploads:
        names = (path.name for path in paths if len(path.parts) == 1)
        matches = [match for name in names if (match := UPLOAD.fullmatch(name))]
        attachments = [match["attachment"] for match in matches if match["attachment"]]
        owners = {(match["id"], match["name"]) for match in matches}
        if len(set(attachments)) < len(attachments) or len(dict(owners)) < len(owners):
            return {}  # names such as lab_2025_1_north.zip only resemble Canvas's
        uploads = {}
        upload_names = {
            match["id"]: match[0]
            for suffix in (".ipynb", ".zip")  # the last one takes precedence
            for match in matches
            if match[0].lower().endswith(suffix)
        }
        for match in matches:
            late = "late in Canvas" if match["late"] else ""
            student = Student(match["id"], to_single_line(match["name"] or ""), "canvas", late)
            student = replace(student, upload_name=upload_names.get(student.id, ""))
            uploads[match[0]] = student, match["file"] or match[0]
        return uploads

    @cached_property
    def students(self) -> dict[int, Student]:
        id_index = self.sheet.get_index("ID")
        if not id_index or not self.sheet.get_index("Section"):
            return {}
        names = self.sheet.cells.iloc[:, :id_index].agg(", ".join, axis=1).map(to_single_line)
        ids = self.sheet.cells[id_index].str.removesuffix(".0")
        # Points Possible and the posting policy have rows too, with no id.
        return {line: Student(cell, names[line], "canvas") for line, cell in ids.items() if cell}

    def get_id_columns(self) -> list[pd.Series]:
        return [self.sheet.get_column(name) for name in ("ID", "SIS User ID", "SIS Login ID")]

    def find_grade_column(self, name: str | None) -> tuple[int, float]:
        cells = self.sheet.cells
        points_rows = cells[cells[0].map(slugify_name) == "points_possible"]
        if points_rows.empty:
            raise LabkitError("The gradebook has no Points Possible row. Export it again.")
        maxima = parse_numbers(points_rows.iloc[0]).dropna()
        matches = {index: ASSIGNMENT.fullmatch(self.sheet.header[index]) for index in maxima.index}
        assignments = {index: match for index, match in matches.items() if match}
        indices = [
            index
            for index, match in assignments.items()
            if name is None or slugify_name(name) in map(slugify_name, (match[0], *match.groups()))
        ]
        if len(indices) != 1:
            choices = format_list((f"'{match[0]}'" for match in assignments.values()), 30)
            raise LabkitError(f"Name one assignment with --column: {choices or 'there is none'}.")
        return indices[0], float(maxima[indices[0]])

    def pack_feedback(self, student: Student, line: int, page: bytes) -> Files:
        """Canvas gives a re-uploaded file the name of the student's own, so their types match."""
        name = student.upload_name
        if name.lower().endswith(".ipynb"):
            notebook = create_notebook([("code", "# Your feedback")])
            data = {"text/html": page.decode()}
            output = {"output_type": "display_data", "data": data, "metadata": {}}
            notebook["cells"][0]["outputs"] = [output]
            return {name: serialize_notebook(notebook).encode()}
        return {name: create_zip({"feedback.html": page})} if name else {}

    def get_skip_reason(self, line: int, column: int, share: float) -> str | None:
        return "Excused in the sheet" if self.sheet.cells[column][line].upper() == "EX" else None
