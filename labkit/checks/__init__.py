"""The rule engine behind checkpoints and marking, and the API for rubric authors.

The submodules `registry`, `predictions`, `report`, `notebook` and `writing` hold the built-in
judges. `answers`, `tables`, `messages`, `spatial` and `leakage` hold helpers for custom judges.
"""

from labkit.checks.marks import Marks, Result
from labkit.checks.rubric import NotAttemptedError, Rubric, Rule, Work, depends_on, student_seed
from labkit.checks.rules import Exercise
from labkit.checks.verdicts import Verdict, Violation, failed, not_attempted, passed, tally
from labkit.designs.registry import Fold
from labkit.study import Rows

__all__ = [
    "Exercise",
    "Fold",
    "Marks",
    "NotAttemptedError",
    "Result",
    "Rows",
    "Rubric",
    "Rule",
    "Verdict",
    "Violation",
    "Work",
    "answers",
    "depends_on",
    "failed",
    "leakage",
    "messages",
    "not_attempted",
    "notebook",
    "passed",
    "predictions",
    "registry",
    "report",
    "spatial",
    "student_seed",
    "tables",
    "tally",
    "writing",
]
