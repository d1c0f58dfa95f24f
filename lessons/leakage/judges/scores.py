"""Read the predictions and the stated error, and score predictions against the naive forecast."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import labkit as lk
from labkit.checks import Verdict, Work, failed, notebook, passed, report
from labkit.checks.messages import format_list, pluralize
from labkit.checks.tables import locate_ids, parse_numbers, require_column

from .meadow import DATA_FILE, FORECAST_YEAR, ID, TARGET, TEST_YEARS

MAX_ERROR_RATIO = 0.9
"""The largest MAE, as a fraction of the naive forecast's, that beats it."""


def read_predictions(work: Work, rerun: Work | None = None) -> pd.Series:
    """Return the predictions from the first test year on, by id, in `work` or its `rerun`."""
    file, data = work.rubric.predictions, work.tables[DATA_FILE]
    table = (rerun or work).table(file)
    values = parse_numbers(require_column(table, "prediction", file)).to_numpy(float)
    rows = pd.DataFrame({"row": locate_ids(work.study, table), "value": values})
    required = np.flatnonzero(data["year"] >= TEST_YEARS[0])
    rows = rows[rows["row"].isin(required) & np.isfinite(values)].drop_duplicates()
    counts = np.bincount(rows["row"], minlength=len(data))[required]
    required_ids = data[ID].iloc[required]
    problems = {"no prediction": counts == 0, "several predictions": counts > 1}
    for problem, has_problem in problems.items():
        if len(ids := required_ids[has_problem]):
            raise lk.LabkitError(
                f"{file} has {problem} for {pluralize(len(ids), 'row')}: {format_list(ids)}. "
                f"Predict each plot once in each year from {TEST_YEARS[0]} to {FORECAST_YEAR}, "
                "even if its weather has gaps."
            )
    return rows.sort_values("row")["value"].set_axis(required_ids).rename("prediction")


def read_stated_error(work: Work) -> float:
    """Return the figure on the report's line "Expected MAE"."""
    return report.read_stated_figures(work, "Expected MAE")[0]


def compute_errors(
    predictions: pd.Series, data: pd.DataFrame, years: Sequence[int]
) -> tuple[float, float]:
    """Return the MAE in `years` of `predictions`, and of each plot's mean over earlier years."""
    heights = data.pivot(index="year", columns="plot", values=TARGET)
    naive_errors = (heights.expanding().mean().shift() - heights).loc[list(years)].abs()
    observed = data[data["year"].isin(years)].set_index(ID)[TARGET]
    return (predictions[observed.index] - observed).abs().mean(), np.nanmean(naive_errors)


def compute_test_errors(work: Work) -> tuple[float, float]:
    """Apply `compute_errors` to the student's predictions for the test years."""
    return compute_errors(work.evaluate(read_predictions), work.tables[DATA_FILE], TEST_YEARS)


def check_coverage(work: Work) -> Verdict:
    """Check that each required row has one prediction."""
    return passed(f"All {len(work.evaluate(read_predictions))} rows are predicted.")


def check_skill(work: Work) -> Verdict:
    """Check that the predictions beat the naive forecast in the test years."""
    mae, naive = work.evaluate(compute_test_errors)
    message = f"Your MAE in the test years is {mae:.2f} cm. The naive forecast's is {naive:.2f} cm."
    if mae <= MAX_ERROR_RATIO * naive:
        return passed(message)
    return failed(f"{message} Yours must be at least {1 - MAX_ERROR_RATIO:.0%} below that.")


def check_executed(work: Work) -> Verdict:
    """Apply `notebook.executed` once the report exists, since the inherited notebook runs too."""
    work.path(work.rubric.report)
    return notebook.executed(work)
