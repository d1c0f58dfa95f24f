"""Read marks.csv, and append rows to it. Nothing that a person typed is ever rewritten."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from labkit._utils.files import write_bytes
from labkit._utils.messages import format_list, format_suggestion
from labkit.exceptions import LabkitError
from labkit.grading.marks.student_ids import StudentIndex
from labkit.grading.sheets import Sheet
from labkit.grading.students import get_feedback_path
from labkit.io.dialect import Dialect, encode_text, format_cell, format_rows
from labkit.io.labels import normalize_label, slugify_name
from labkit.io.numbers import parse_numbers
from labkit.io.tables import read_text

MARKS_FILE = "marks.csv"
COLUMNS = ("student", "rule", "points", "max_points", "comment", "page")
REQUIRED_COLUMNS = ("student", "rule", "points", "comment")
PAGE = re.compile(r"(feedback/.+\.html)?(?:#\w*)?")
EMBEDDED_ROW = re.compile(r"\n[^\n]*[,;\t](?:[a-z]+\.\w+|adjustment)[,;\t]")


@dataclass(frozen=True)
class SheetRow:
    """One row of marks.csv. A number is text if its cell is blank or holds anything else."""

    student: str
    rule: str
    points: float | str
    max_points: float | str
    comment: str
    page: str
    line: int = 0

    @property
    def version(self) -> str:
        """The digest of the answer that labkit wrote the row for, which follows `#` in `page`."""
        return self.page.rpartition(".html")[2].removeprefix("#").partition("_")[0]


def read_rows(
    path: Path, written_rules: Mapping[str, Collection[str]], rule_ids: Collection[str]
) -> list[SheetRow]:
    """Return the rows of known students and rules. Any other filled row raises LabkitError.

    `written_rules` maps each student id to the rules for which labkit writes that student a row.
    """
    if not path.exists() or not path.stat().st_size:
        return []
    sheet = Sheet(path)
    if missing := [name for name in REQUIRED_COLUMNS if sheet.get_index(name) is None]:
        raise LabkitError(f"{path} has no '{missing[0]}' column. Restore its header.")
    table = pd.DataFrame({name: sheet.get_column(name) for name in COLUMNS})
    table = table[table["rule"].map(normalize_label) != "rule"]  # the header of a pasted copy
    for name in ("points", "max_points"):
        table[name] = parse_numbers(table[name]).astype(object).where(pd.notna, table[name])
    rules = {normalize_label(rule_id): rule_id for rule_id in rule_ids}
    page_owners = {get_feedback_path(student_id): student_id for student_id in written_rules}
    page_counts = Counter(zip(table["page"], table["rule"], strict=True))
    student_index = StudentIndex(written_rules)
    rows = []
    for line, id_cell, rule_cell, points, maximum, comment, page_cell in table.itertuples():
        location, rule = f"{path}, line {line}", rules.get(normalize_label(rule_cell))
        if maximum and isinstance(maximum, str) and not comment:  # student,rule,points,comment
            comment, maximum = maximum, ""
        if EMBEDDED_ROW.search(f"\n{id_cell}"):  # typed with another delimiter, or pasted as text
            raise LabkitError(f"{location} has a whole row in one cell. Split it into the columns.")
        page = PAGE.fullmatch(page_cell)
        if not page or (maximum and isinstance(maximum, str)) or _is_comment_split(sheet, line):
            raise LabkitError(
                f"{location} does not fit the columns {format_list(sheet.header, 9)}. Close any "
                "open quote, and put double quotes around a comment that contains the delimiter."
            )
        owner = page_owners.get(page[1], "")
        students = [owner] if owner and owner == id_cell else student_index.match_ids(id_cell)
        # Only in a row that labkit wrote, and not in a copy of it, does the page decide.
        is_copy = page_counts[page_cell, rule_cell] > 1 or rule not in written_rules.get(owner, ())
        if owner in students and not is_copy:
            students = [owner]
        if rule and len(students) == 1:
            rows.append(SheetRow(students[0], rule, points, maximum, comment, page_cell, line))
        elif points == comment == "":
            continue
        elif not students:
            hint = format_suggestion(id_cell, written_rules)
            raise LabkitError(f"{location}: '{id_cell}' is not a student in the class. {hint}")
        elif not rule:
            hint = format_suggestion(rule_cell, rule_ids)
            raise LabkitError(f"{location}: '{rule_cell}' is not a rule. {hint}")
        else:
            raise LabkitError(
                f"{location}: '{id_cell}' could be {format_list(students)}, since spreadsheets "
                "rewrite ids. Write the id as text, with its feedback/ID.html in the page column."
            )
    return rows


def append_rows(path: Path, rows: list[SheetRow]) -> None:
    """Append `rows` in the file's own dialect and column order, creating the file if needed."""
    if path.exists() and path.stat().st_size:
        sheet = Sheet(path)
        text, dialect, names = read_text(path), sheet.dialect, list(map(slugify_name, sheet.header))
    else:
        text, dialect, names = ",".join(COLUMNS), Dialect(), list(COLUMNS)
    text += "" if text.endswith(("\n", "\r")) else dialect.newline
    values = ([getattr(row, name) if name in COLUMNS else "" for name in names] for row in rows)
    text += format_rows(([format_cell(cell, dialect) for cell in row] for row in values), dialect)
    write_bytes(path, encode_text(text, dialect))


def _is_comment_split(sheet: Sheet, line: int) -> bool:
    """Return whether a comment spills into the next column, or swallows later rows."""
    index = sheet.get_index("comment") or 0
    comment, overflow = [*sheet.raw.loc[line], ""][index : index + 2]
    follows_comma = overflow.startswith(" ") and not comment.startswith(" ")
    is_overflow = overflow.strip() and (follows_comma or not sheet.header[index + 1])
    return bool(is_overflow or EMBEDDED_ROW.search(comment))
