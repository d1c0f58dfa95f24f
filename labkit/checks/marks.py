"""The rule results of one portfolio, and their JSON schema."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from labkit.exceptions import LabkitError

FORMAT_VERSION = 1
# The keys of a stored result. Renaming one of these fields needs a new format version.
_KEYS = ("id", "status", "points", "max_points", "message", "title", "answer", "hints")
_OPTIONAL_KEYS = ("context", "waits_for")
_LIST_KEYS = ("hints", "waits_for")
Status = Literal["pass", "fail", "not_attempted", "blocked", "needs_human"]


@dataclass(frozen=True)
class Result:
    """The outcome of one rule.

    Parameters
    ----------
    id : str
        The rule's id.
    status : {"pass", "fail", "not_attempted", "blocked", "needs_human"}
        A blocked rule keeps its points if its violations are charged under another rule.
    points, max_points : float
        The points earned, and the points available.
    message, title : str
        The feedback, and the rule's title.
    answer : str
        The student's text, for a manually marked rule. A manual mark is tied to it.
    hints : tuple of str
        The rule's hints, if it failed or was not attempted.
    context : str
        Other material for the human marker, such as the report's prose.
    waits_for : tuple of str
        The ids of the rules that must pass first.

    Examples
    --------
    >>> from labkit.checks import Result
    >>> Result("report.table", "pass", 3, 3, "Every fold is reported.").points
    3
    """

    id: str
    status: Status
    points: float
    max_points: float
    message: str
    title: str = ""
    answer: str = ""
    hints: tuple[str, ...] = ()
    context: str = ""
    waits_for: tuple[str, ...] = ()


@dataclass(frozen=True)
class Marks:
    """The results of all rules, indexed by rule id.

    Parameters
    ----------
    rules : tuple of Result
        The results, in rubric order.

    Examples
    --------
    >>> from labkit.checks import Marks, Result
    >>> marks = Marks((Result("report.table", "fail", 1.5, 3, "A fold is missing."),))
    >>> marks.score, marks.max_score, Marks.from_json(marks.to_json()) == marks
    (1.5, 3, True)
    """

    rules: tuple[Result, ...]

    @property
    def score(self) -> float:
        """The points earned."""
        return round(sum(rule.points for rule in self.rules), 2)

    @property
    def max_score(self) -> float:
        """The points available, including those of manually marked rules."""
        return round(sum(rule.max_points for rule in self.rules), 2)

    @property
    def unfinished(self) -> list[Result]:
        """The results that the student can still improve, with blocked ones last."""
        results = [rule for rule in self.rules if rule.status not in ("pass", "needs_human")]
        return sorted(results, key=lambda rule: rule.status == "blocked")

    def __getitem__(self, rule_id: str) -> Result:
        return {rule.id: rule for rule in self.rules}[rule_id]

    def to_json(self) -> dict[str, Any]:
        """Serialize to the versioned schema."""
        return {
            "format": FORMAT_VERSION,
            "score": self.score,
            "max_score": self.max_score,
            "rules": [_serialize_result(rule) for rule in self.rules],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Deserialize the output of `to_json`."""
        if stored.get("format") != FORMAT_VERSION:
            raise LabkitError(
                f"These results are in format {stored.get('format')}, and this labkit reads format "
                f"{FORMAT_VERSION}. Upgrade labkit."
            )
        return cls(tuple(map(_deserialize_result, stored["rules"])))


def _serialize_result(result: Result) -> dict[str, Any]:
    values = {key: getattr(result, key) for key in _KEYS + _OPTIONAL_KEYS}
    record = {key: value for key, value in values.items() if value or key in _KEYS}
    return record | {key: list(record[key]) for key in _LIST_KEYS if key in record}


def _deserialize_result(record: Mapping[str, Any]) -> Result:
    values = {key: record[key] for key in _KEYS + _OPTIONAL_KEYS if key in record}
    values |= {key: tuple(values.get(key, ())) for key in _LIST_KEYS}
    return Result(**values)
