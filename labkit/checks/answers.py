"""Compare an exercise's answer with the correct one and with known wrong ones."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from labkit.checks.rules import Exercise
from labkit.io.labels import slugify_name

Cases = Iterable[tuple[Any, str | None]]
"""The correct answer paired with None, then wrong answers paired with their feedback."""


def match_value(answer: Any, cases: Cases, otherwise: str) -> str | None:
    """Return the feedback for the number or Series that `answer` equals, to two decimals."""
    return _select_feedback(_has_value, answer, cases, otherwise)


def match_members(answer: Any, cases: Cases, otherwise: str) -> str | None:
    """Return the feedback for the collection that has the members of `answer`, in any order."""
    return _select_feedback(_has_members, answer, cases, otherwise)


def create_quiz(name: str, correct: str, **replies: str) -> Exercise:
    """Return a multiple-choice exercise. `replies` explains each option, by its letter."""
    cases = [([letter], None if letter == correct else reply) for letter, reply in replies.items()]
    advice = f'Give one letter from {min(replies)} to {max(replies)}, in quotes, such as "A".'
    return Exercise(name, lambda x, _: match_members(str(x), cases, advice), (), replies[correct])


def _select_feedback(
    is_equal: Callable[[Any, Any, float], bool], answer: Any, cases: Cases, otherwise: str
) -> str | None:
    """Return `otherwise` unless the answer is correct or exactly one cause explains it."""
    if isinstance(answer, pd.DataFrame):
        answer = answer.squeeze(axis="columns" if answer.shape[1] == 1 else "index")
    messages = set()
    for expected, message in cases:
        with suppress(TypeError, ValueError, LookupError):
            # A wrong case must match to three decimals, since two often agree by coincidence.
            if is_equal(answer, expected, 0.0051 if message is None else 0.00051):
                messages.add(message)
    if None in messages:
        return None
    return messages.pop() if len(messages) == 1 else otherwise


def _has_value(answer: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(expected, pd.Series):
        answer = pd.Series(answer)
        if set(answer.index) != set(expected.index):
            return False
        answer = answer[expected.index]
    elif np.size(answer) != 1:
        return False
    return bool(np.allclose(np.asarray(answer, float), expected, rtol=0, atol=tolerance))


def _has_members(answer: Any, expected: Any, tolerance: float) -> bool:
    members = [answer] if np.isscalar(answer) else answer
    return set(map(slugify_name, members)) == set(map(slugify_name, expected))
