"""The checkpoints of the leakage lesson."""

from typing import Any

import pandas as pd

import labkit as lk
from labkit.checks import Exercise, Work
from labkit.checks.answers import create_quiz, match_members, match_value
from labkit.checks.leakage import (
    Experiment,
    align_predictions,
    compare_predictions,
    get_leaks,
    perturb_table,
)

from .support.station import load_station

CHANGED_DAY = pd.Timestamp("2017-08-01")


def check_days_moved(answer: Any, work: Work) -> str | None:
    cases = [
        (1, None),
        (3, "Three predictions move, but a later day may use 1 August. Count up to that day."),
        (2, "Those are the two later days, which may use it. Count up to and including 1 August."),
        (0, "Include 1 August itself. Its maximum is not known when it is predicted."),
    ]
    return match_value(answer, cases, "Count the changes that are not zero, up to 1 August.")


def check_repaired_forecast(answer: Any, work: Work) -> str | None:
    """Audit the student's function, which must still predict 2017 and use recent days."""
    if not callable(answer):
        return "Define a function that takes the table and returns predictions by date."
    table = load_station()
    study = lk.Study(table, "tmax", ["forecast", "humidity"], time="date")
    if (result := lk.detect_leakage(answer, study)).verdict != "clean":
        return " ".join(result.describe()[:2])
    # If a day's maximum moves the next day's prediction, no second audit is needed.
    tables = table, perturb_table(study, Experiment(CHANGED_DAY, ("tmax",)))
    runs = [align_predictions(answer(each.copy()), study) for each in tables]
    next_day = Experiment(CHANGED_DAY + pd.Timedelta(days=1), ())
    if len(get_leaks(compare_predictions(runs[0], runs[1], next_day))):
        return None
    if lk.detect_leakage(answer, study, horizon="2D").verdict == "clean":
        return "No leak is left, but the model no longer uses yesterday's maximum, and it may."
    return None


def check_leaky_lines(answer: Any, work: Work) -> str | None:
    cases = [
        (["b", "c", "e"], None),
        (["b", "e"], "One more. Which rows decide a rank?"),
        (["c", "e"], "One more. Which two values does a straight line across a gap join?"),
        (["b", "c"], "One more. What is today's difference made of?"),
        (["a", "b", "c", "e"], "The forecast for a day is issued the day before, so a may use it."),
        (["b", "c", "d", "e"], "After the shift, the mean in d ends yesterday."),
    ]
    return match_members(answer, cases, "For each line, ask which rows go into one day's value.")


EXERCISES = [
    Exercise(
        "days_moved",
        check_days_moved,
        ("`change` has the dates as its index.", "A slice by date includes its last day."),
    ),
    Exercise(
        "repaired_forecast",
        check_repaired_forecast,
        (
            "Which three days may the window cover, when today is being predicted?",
            "`fit_ridge` can stay as it is. Only `recent` has to change.",
        ),
    ),
    Exercise(
        "leaky_lines",
        check_leaky_lines,
        ("Three of them leak.", "Today's forecast and humidity are known. Today's tmax is not."),
    ),
    create_quiz(
        "quiz_tuning_repair",
        "C",
        A="No. The audit would fall silent, because the leak has moved from the program into your "
        "memory. The score flatters exactly as much as before.",
        B="No. Those folds include 2017, so it still has a vote.",
        C="Yes. 2016 is the validation set, and the test set stays unseen until you have chosen.",
    ),
]
