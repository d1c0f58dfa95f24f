"""The checkpoints of the capstone lesson."""

from typing import Any

from labkit.checks import Exercise, Work
from labkit.checks.answers import match_value

from .judges.quizzes import QUIZZES


def check_usable_rows(answer: Any, work: Work) -> str | None:
    data = work.study.data
    cases = [
        (len(work.study.rows), None),
        (len(data), "That is every row, with the footers and the rows that have no target."),
        (data["Next_Tmax"].count(), "The two footer rows have a target, but no station or date."),
        (data["station"].count(), "Some rows with a station and a date have no Next_Tmax."),
        (len(data.dropna()), "That drops rows with gaps in their predictors too. Keep those."),
    ]
    return match_value(answer, cases, "Count the rows with a station, a Date and a Next_Tmax.")


def check_share_improved(answer: Any, work: Work) -> str | None:
    """Use the notebook's own table, since refitting 25 folds would take several seconds."""
    if (stations := work.namespace.get("stations")) is None:
        return "Run the cell that makes `stations` first."
    share = (stations["model"] < stations["forecast"]).mean()
    cases = [
        (share, None),
        (1 - share, "That is where the raw forecast wins. A smaller error is better."),
        (share * len(stations), "That is the number of stations. Give their share, from 0 to 1."),
        (share * 100, "Give the share from 0 to 1, not as a percentage."),
    ]
    return match_value(answer, cases, "Compare the two error columns, station by station.")


EXERCISES = [
    Exercise(
        "usable_rows",
        check_usable_rows,
        (
            "`dropna` takes a `subset` of columns.",
            "Three columns must be present. Then take `len`.",
        ),
    ),
    Exercise(
        "share_improved",
        check_share_improved,
        (
            "Comparing two columns gives True or False for each station.",
            "The mean of those is a share.",
        ),
    ),
    *QUIZZES,
]
