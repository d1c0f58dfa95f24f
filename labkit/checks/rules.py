"""The rule engine, which charges each mistake once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from labkit._utils.messages import format_list
from labkit.checks.marks import Marks, Result
from labkit.checks.rubric import NotAttemptedError, RerunUnavailableError, Rule, Work
from labkit.checks.verdicts import Verdict, failed, not_attempted, passed
from labkit.exceptions import LabkitError


@dataclass(frozen=True)
class Exercise:
    """A lesson's checkpoint on one notebook variable.

    Parameters
    ----------
    name : str
        The variable's name.
    judge : callable
        Maps the variable's value and the `Work` to feedback, or to None if the value is correct.
    hints : tuple of str
        Shown while the value is wrong or missing.
    explanation : str
        Shown once the value is correct, for commentary that would give the answer away.

    Examples
    --------
    >>> from labkit.checks import Exercise
    >>> Exercise("n_folds", lambda answer, work: None if answer == 2 else "Count again.").rule.id
    'n_folds'
    """

    name: str
    judge: Callable[[Any, Work], str | None]
    hints: tuple[str, ...] = ()
    explanation: str = ""

    @property
    def rule(self) -> Rule:
        """The exercise as a one-point rule."""
        return Rule(self.name, 1, self.name, self._check_answer, hints=self.hints)

    def _check_answer(self, work: Work) -> Verdict:
        answer = work.namespace.get(self.name, ...)
        if answer is ...:
            return not_attempted(
                f"Give `{self.name}` a value in place of `...`, then run the cell."
            )
        try:
            feedback = self.judge(answer, work)
        except Exception:  # the answer can be any object
            kind = type(answer).__name__
            feedback = f"`{self.name}` is a {kind} that does not have the form asked for."
        return failed(feedback) if feedback else passed(self.explanation)


def apply_rules(rules: Iterable[Rule], work: Work) -> Marks:
    """Evaluate `rules`. An unreadable file fails the first rule to read it and blocks the rest."""
    first_rule_ids: dict[tuple[object, ...], str] = {}
    results = []
    for rule in rules:
        waits_for: tuple[str, ...] = ()
        try:
            verdict = work.evaluate(rule.judge)
            if verdict.status == "blocked" or verdict.excused_share is not None:
                waits_for = tuple(_find_charged_dependencies(rule.id, work, {rule.id}))
        except NotAttemptedError as error:
            verdict = not_attempted(str(error))
        except RerunUnavailableError as error:
            verdict = Verdict("blocked", str(error))
        except LabkitError as error:
            verdict = failed(str(error))
            if (first_id := first_rule_ids.setdefault(error.args, rule.id)) != rule.id:
                verdict, waits_for = Verdict("blocked", "This cannot be checked yet."), (first_id,)
        except Exception as error:  # a bug in a judge must not cost the student points
            cause = f"{type(error).__name__}: {str(error)[:200]}"
            verdict = Verdict("needs_human", f"This check broke ({cause}), so a person must look.")
        results.append(_build_result(rule, _restore_points(verdict, waits_for), waits_for))
    return Marks(tuple(results))


def _find_charged_dependencies(rule_id: str, work: Work, visited: set[str]) -> Iterator[str]:
    """Yield the nearest dependencies that lose points for a mistake of their own."""
    for rule in work.rubric.rules:
        if rule.id in visited or rule.id not in work.rubric.dependencies.get(rule_id, ()):
            continue
        visited.add(rule.id)
        try:
            verdict = work.evaluate(rule.judge)
        except RerunUnavailableError:
            continue
        except LabkitError as error:
            verdict = failed(str(error))
        if verdict.status == "blocked" or verdict.excused_share == 1:
            yield from _find_charged_dependencies(rule.id, work, visited)
        elif verdict.status in ("fail", "not_attempted"):
            yield rule.id


def _restore_points(verdict: Verdict, waits_for: tuple[str, ...]) -> Verdict:
    """Restore the points of inherited violations, if the rules in `waits_for` charge them."""
    if not waits_for:
        return verdict
    message = f"{verdict.message} This rule waits for {format_list(waits_for, 9)}"
    if verdict.excused_share is None:
        return replace(verdict, message=f"{message}.")
    if verdict.excused_share < 1:
        return replace(verdict, share=verdict.excused_share)
    return Verdict("blocked", f"{message}, where the mistake is charged, and keeps its points.", 1)


def _build_result(rule: Rule, verdict: Verdict, waits_for: tuple[str, ...]) -> Result:
    points = round(rule.points * verdict.share, 2)
    message = verdict.message or ("" if rule.title == rule.id else f"{rule.title}.")
    if verdict.status == "fail":
        points = max(0, min(points, rule.points - 0.01))  # rounding must not hide a failure
        message += f" See {rule.see}." if rule.see else ""
    hints = tuple(rule.hints) if verdict.status in ("fail", "not_attempted") else ()
    details = (message, rule.title, verdict.answer, hints, verdict.context, waits_for)
    return Result(rule.id, verdict.status, points, rule.points, *details)
