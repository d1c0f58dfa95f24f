"""What a judge returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from labkit.checks.marks import Status


@dataclass(frozen=True)
class Verdict:
    """A judge's return value. Build one with `passed`, `failed`, `not_attempted` or `tally`.

    Parameters
    ----------
    status, message : str
        The outcome, and the feedback for the student.
    share : float
        The fraction of the rule's points earned.
    answer, context : str
        The student's text, and other material, for the human marker.
    excused_share : float, optional
        Replaces `share` if a dependency is charged. None if no violation is inherited.
    cause : str
        The identifier of the diagnosed mistake, if there is one.

    Examples
    --------
    >>> from labkit.checks import Verdict
    >>> Verdict("needs_human", "Your instructor marks this.", answer="Two folds.").share
    0
    """

    status: Status
    message: str
    share: float = 0
    answer: str = ""
    context: str = ""
    excused_share: float | None = None
    cause: str = ""


@dataclass(frozen=True)
class Violation:
    """One failed check, for `tally`. A plain string stands for one with the default flags.

    Parameters
    ----------
    message : str
        The feedback for the student.
    inherited : bool
        Whether it follows from a mistake that a dependency of the rule charges.
    leak : bool
        Whether it is data leakage, which earns no partial credit.
    cause : str
        The identifier of the diagnosed mistake, if there is one.

    Examples
    --------
    >>> from labkit.checks import Violation, tally
    >>> tally([None, Violation("Fold 2 trains on its test set.", leak=True)]).share
    0
    """

    message: str
    inherited: bool = False
    leak: bool = False
    cause: str = ""


Check = Violation | str | None
"""The outcome of one check: None if it holds."""


def passed(message: str = "") -> Verdict:
    """Award full points.

    Parameters
    ----------
    message : str
        The feedback; by default, the rule's title.

    Returns
    -------
    Verdict

    Examples
    --------
    >>> from labkit.checks import passed
    >>> passed().share
    1
    """
    return Verdict("pass", message, 1)


def failed(message: str, share: float = 0, *, inherited: bool = False) -> Verdict:
    """Report that the rule does not hold.

    Parameters
    ----------
    message : str
        What is wrong.
    share : float
        The fraction of the points to award.
    inherited : bool
        Whether the failure follows from a mistake that a dependency of the rule charges.

    Returns
    -------
    Verdict

    Examples
    --------
    >>> from labkit.checks import failed
    >>> failed("The 2024 fold is missing.", 0.5).share
    0.5
    """
    return Verdict("fail", message, share, excused_share=1 if inherited else None)


def not_attempted(message: str) -> Verdict:
    """Report that there is nothing to check yet.

    Parameters
    ----------
    message : str
        What the student must do first.

    Returns
    -------
    Verdict

    Examples
    --------
    >>> from labkit.checks import not_attempted
    >>> not_attempted("Write the report.").status
    'not_attempted'
    """
    return Verdict("not_attempted", message)


def tally(faults: Sequence[Check], praise: str = "", *, weight: float = 1) -> Verdict:
    """Award equal credit for each check that holds, and report the first violation.

    Parameters
    ----------
    faults : sequence of Violation, str or None
        One entry per check, None where it holds. If empty, the rule is blocked, with no points.
    praise : str
        The feedback if every check holds.
    weight : float
        A factor on the partial credit of a rule that fails.

    Returns
    -------
    Verdict

    Examples
    --------
    >>> from labkit.checks import tally
    >>> tally([None, "Fold 2 is missing.", None, None]).share
    0.75
    """
    if not faults:
        return Verdict("blocked", "There is nothing to check here yet.")
    violations = [Violation(item) if isinstance(item, str) else item for item in faults if item]
    if not violations:
        return passed(praise)

    def compute_share(charged: list[Violation]) -> float:
        if any(violation.leak for violation in charged):
            return 0
        return weight * (1 - len(charged) / len(faults)) if charged else 1

    direct = [violation for violation in violations if not violation.inherited]
    first = max(direct or violations, key=lambda violation: violation.leak)
    suffix = f" ({len(violations)} of {len(faults)} checks fail.)" if len(violations) > 1 else ""
    return Verdict(
        "fail",
        first.message + suffix,
        compute_share(violations),
        excused_share=compute_share(direct) if direct != violations else None,
        cause=first.cause,
    )
