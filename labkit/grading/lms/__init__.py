"""Learning management systems.

To add one, subclass `ClassList`, list it in `systems.py`, and describe its sheet here. This module
is imported to build the `export` commands, so it must load nothing else.
"""

SHEET_DESCRIPTIONS = {
    "canvas": "a Canvas gradebook (Grades > Export)",
    "moodle": "a Moodle grading worksheet (Submissions > Download grading worksheet)",
}
