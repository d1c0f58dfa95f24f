"""`release.toml`: the weights, dropped rules, due date, late penalty and similarity threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import tomli_w

from labkit._utils.messages import format_suggestion
from labkit.checks import Rubric
from labkit.course.guides import is_code_hint
from labkit.course.settings import read_toml
from labkit.exceptions import LabkitError
from labkit.io.dates import parse_date

RELEASE_FILE = "release.toml"
_MAXIMA = {"late_penalty": 100, "similarity": 1}
_TEMPLATE = """\
# After editing this file, run `labkit release` on its directory to update the handout.

# due = "2027-03-01 17:00 Europe/Oslo"
late_penalty = 0  # percent of the available points, for each started day
similarity = 0.6  # the class page lists code that shares at least this fraction
dropped = []  # rule ids

[weights]  # uncomment a rule to change its points
"""


@dataclass(frozen=True)
class ReleaseSettings:
    """The contents of `RELEASE_FILE`. The defaults also apply to a module that has none."""

    due: str = ""
    late_penalty: float = 0
    similarity: float = 0.6
    dropped: Sequence[str] = ()
    weights: Mapping[str, float] = field(default_factory=dict)

    def apply_to_rubric(self, rubric: Rubric) -> Rubric:
        """Return `rubric` reweighted, and without the dropped rules and the hints with code."""
        _require_known([*self.dropped, *self.weights], [rule.id for rule in rubric.rules])
        rules = [
            replace(
                rule,
                points=self.weights.get(rule.id, rule.points),
                hints=tuple(hint for hint in rule.hints if not is_code_hint(hint)),
                depends_on=tuple(name for name in rule.depends_on if name not in self.dropped),
            )
            for rule in rubric.rules
            if rule.id not in self.dropped
        ]
        return replace(rubric, rules=rules)

    def serialize_public(self) -> str:
        """Return the handout's `RELEASE_FILE`, which has no similarity threshold or comment."""
        fields = {"due": self.due, "late_penalty": self.late_penalty, "dropped": self.dropped}
        return tomli_w.dumps({**fields, "weights": self.weights})

    def describe_deadline(self) -> str:
        """Return the due date and the late penalty for students, or "" if there is no due date."""
        penalty = f" Late work loses {self.late_penalty:g}% of the points for each started day."
        return self.due and f"Due: {self.due}.{penalty if self.late_penalty else ''}"


def render_default_settings(rubric: Rubric) -> str:
    """Return the text of a new `RELEASE_FILE`, which lists the rules of `rubric`."""
    return _TEMPLATE + "".join(f'# "{rule.id}" = {rule.points:g}\n' for rule in rubric.rules)


def read_release_settings(directory: Path) -> ReleaseSettings:
    """Read and validate the `RELEASE_FILE` of `directory`."""
    path = directory / RELEASE_FILE
    stored = read_toml(path, f"Correct it in {directory}, and put text in straight double quotes.")
    _require_known(list(stored), list(vars(ReleaseSettings())))
    settings = replace(ReleaseSettings(**stored), due=str(stored.get("due", "")))
    if not isinstance(settings.dropped, list | tuple) or not isinstance(settings.weights, dict):
        raise LabkitError(f"{path}: dropped must be a list of rule ids, and weights a table.")
    numbers = {name: getattr(settings, name) for name in _MAXIMA} | settings.weights
    for name, value in numbers.items():
        if isinstance(value, dict):  # TOML reads an unquoted dot as a nested table
            raise LabkitError(f'{path}: quote each rule id, as in "{name}.{min(value)}" = 2.')
        maximum = _MAXIMA.get(name, 10_000)
        if type(value) not in (int, float) or not 0 <= value <= maximum:
            raise LabkitError(f"{path}: {name} = {value!r} is not a number from 0 to {maximum}.")
    if settings.late_penalty and not settings.due:
        raise LabkitError(f"{path} has a late_penalty, so it needs a due date.")
    if settings.due and not parse_date(settings.due, f"{path}: due", end=True).tzinfo:
        raise LabkitError(f'{path}: due needs a time zone, as in "2027-03-01 17:00 Europe/Oslo".')
    return settings


def _require_known(names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            suggestion = format_suggestion(str(name), known)
            raise LabkitError(f"{RELEASE_FILE} has the unknown name '{name}'. {suggestion}")
