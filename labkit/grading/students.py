"""A student's identity, and its forms in text and in file names."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from labkit._utils.files import decode_file_name, is_reserved_name
from labkit.io.archives import hash_content

MAX_FILE_NAME_BYTES = 200


@dataclass(frozen=True)
class Student:
    """The author of a submission. `system` names the LMS that issued `id`, if one did."""

    id: str
    name: str = ""
    system: str = ""
    late: str = ""
    """A note on the submission time, for the instructor."""
    is_overdue: bool = False
    """Whether a known submission time is past the deadline, so that the student sees `late`."""
    upload_name: str = field(default="", compare=False)
    """The name of their zip or notebook in a Canvas download, under which feedback returns."""
    penalty: float | None = 0
    """The fraction of the available points lost for lateness; None if the delay is unknown."""
    members: tuple["Student", ...] = ()
    """The students who share this mark, if this is a group."""

    def list_members(self) -> list["Student"]:
        """Return each student who receives this mark, with the submission's lateness."""
        members = self.members or (self,)
        return [replace(self, id=m.id, name=m.name, system=m.system, members=()) for m in members]


def to_single_line(text: str) -> str:
    """Return `text` as it survives a terminal and a spreadsheet, whatever the locale."""
    text = decode_file_name(text)
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def get_file_stem(student_id: str) -> str:
    """Return `student_id` with only the characters escaped that a file name cannot hold."""
    stem = re.sub(r'[\x00-\x1f<>:"/\\|?*%]', lambda match: quote(match[0], safe=""), student_id)
    if is_reserved_name(stem):
        stem = f"%{ord(stem[0]):X}{stem[1:]}"
    if len(stem.encode()) > MAX_FILE_NAME_BYTES:
        return f"{stem[:40]}-{hash_content(stem.encode())[:12]}"
    return stem


def get_feedback_path(student_id: str) -> str:
    """Return the path of the feedback page, relative to the marks directory."""
    return f"feedback/{get_file_stem(student_id)}.html"
