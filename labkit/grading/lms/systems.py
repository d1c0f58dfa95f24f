"""Identify which LMS wrote a download or a class list."""

from collections import Counter
from pathlib import Path, PurePosixPath

from labkit._utils.messages import format_list
from labkit.exceptions import LabkitError
from labkit.grading.lms import SHEET_DESCRIPTIONS
from labkit.grading.lms.canvas import CanvasGradebook
from labkit.grading.lms.class_list import ClassList, Uploads
from labkit.grading.lms.moodle import MoodleWorksheet
from labkit.grading.sheets import Sheet

SYSTEMS: dict[str, type[ClassList]] = {
    layout.system: layout for layout in (CanvasGradebook, MoodleWorksheet, ClassList)
}


def match_uploads(paths: list[PurePosixPath]) -> Uploads:
    """Return the top-level names in `paths` that any LMS generated."""
    return dict(item for layout in SYSTEMS.values() for item in layout.match_uploads(paths).items())


def read_class_list(path: Path) -> ClassList:
    """Read `path` as the first layout of SYSTEMS in which it lists students."""
    sheet = Sheet(path)
    for class_list in (layout(sheet) for layout in SYSTEMS.values()):
        counts = Counter(student.id for student in class_list.students.values())
        if repeated := [student_id for student_id, count in counts.items() if count > 1]:
            raise LabkitError(f"{path.name} lists {format_list(repeated)} more than once.")
        if counts:
            return class_list
    raise LabkitError(
        f"{path.name} is not a class list. Pass a table with a `student` column, or "
        f"{', or '.join(SHEET_DESCRIPTIONS.values())}."
    )
