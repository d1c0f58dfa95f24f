"""The checkpoints of lesson 5. The lesson simulates its data, so judges read its variables."""

from typing import Any

from labkit.checks import Exercise, Work
from labkit.checks.answers import match_value


def check_persistence_mae(answer: Any, work: Work) -> str | None:
    if (record := work.namespace.get("record")) is None:
        return "Run the cell that makes `record` first."
    change = record["last_level"] - record["level_cm"]
    assessed = change[record["year"] >= 2014]
    cases = [
        (assessed.abs().mean(), None),
        (assessed.mean(), "That is the bias. Take the absolute values before the mean."),
        ((assessed**2).mean() ** 0.5, "That is the RMSE. Give the mean absolute error."),
        (change.abs().mean(), "That includes years that no fold assesses. Use `assessed`."),
    ]
    return match_value(answer, cases, "Give the mean distance from `last_level` to `level_cm`.")


def check_years_needed(answer: Any, work: Work) -> str | None:
    cases = [
        (48, None),
        # Student's t factor shrinks as well, so the exact answer is smaller.
        *((years, None) for years in (40, 41)),
        (24, "Twice the years divide the width by only the square root of 2."),
        (36, "That is the number of extra years. Give the total."),
        (4, "That is the factor. Multiply the twelve years by it."),
    ]
    return match_value(answer, cases, "Find n such that the square root of n / 12 is 2.")


def check_yearly_coverage(answer: Any, work: Work) -> str | None:
    if (watch := work.namespace.get("watch")) is None:
        return "Run the lines that make `watch` first."
    is_covered = (watch["error"] <= 3).groupby(watch["year"])
    cases = [
        (is_covered.mean(), None),
        (1 - is_covered.mean(), "Those are the misses. Give the share within the margin."),
        (is_covered.sum(), "Those are counts of weeks. Give shares, from 0 to 1."),
        (watch.groupby("year")["error"].mean(), "Those are MAEs. Compare each error with 3."),
    ]
    return match_value(answer, cases, "Give one share for each year of `watch`, as a Series.")


FORECAST_EXERCISES = [
    Exercise(
        "persistence_mae",
        check_persistence_mae,
        (
            "Persistence predicts `last_level`, and what happened is `level_cm`.",
            "Subtract one column of `assessed` from the other, then take .abs().mean().",
        ),
        "With no model at all, the warden removes about 60% of the training mean's error. Most of "
        "our skill was hers already.",
    ),
    Exercise(
        "years_needed",
        check_years_needed,
        ("To halve the width, the square root of the number of years must double.",),
        "Reading the gauge daily would hardly help, since the extra rows share the same years.",
    ),
    Exercise(
        "yearly_coverage",
        check_yearly_coverage,
        (
            'watch["error"] <= 3 is True for each covered week.',
            'Group that by watch["year"], and take the mean.',
        ),
        "The ground was paved in 2030. But 2029 was merely stormy, and looks as bad. One poor year "
        "is weak evidence, so set a trigger on a run of them.",
    ),
]
