"""The lesson's checkpoints. A judge returns None for a right answer, or else what is wrong."""

from typing import Any

import labkit as lk
from labkit.checks import Exercise, Work
from labkit.checks.answers import match_value


def check_fold_count(answer: Any, work: Work) -> str | None:
    expected = len(lk.rolling_origin(work.study))
    cases = [
        (expected, None),
        (expected + 1, "That is the number of years, but the first has no past to train on."),
    ]
    return match_value(answer, cases, "Count the years that can be assessed.")


EXERCISES = [Exercise("n_folds", check_fold_count, hints=("Each fold assesses one year.",))]
