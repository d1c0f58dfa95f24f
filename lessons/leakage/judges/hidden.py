"""The judge of the marker's season. It needs the seed, which a release keeps from students."""

import labkit as lk
from labkit.checks import Verdict, Work, failed, passed

from .behaviour import count_repairs
from .meadow import DATA_FILE, FORECAST_YEAR, TARGET, simulate_meadow
from .scores import MAX_ERROR_RATIO, compute_errors, read_predictions, read_stated_error


def check_season(work: Work) -> Verdict:
    """Score the forecast for the marker's season, whose heights never reach the notebook."""
    work.evaluate(read_predictions)
    truth = simulate_meadow(work.student, for_marker=True)
    table = truth.assign(**{TARGET: truth[TARGET].mask(truth["year"] == FORECAST_YEAR)})
    predictions = read_predictions(work, work.rerun({DATA_FILE: table}))
    realised, naive = compute_errors(predictions, truth, [FORECAST_YEAR])
    try:
        stated = f"{read_stated_error(work):.2f} cm"
    except lk.LabkitError:
        stated = "none"
    message = (
        f"Stated error: {stated}. Realised error in {FORECAST_YEAR}: {realised:.2f} cm. "
        f"The naive forecast's: {naive:.2f} cm."
    )
    if not realised <= MAX_ERROR_RATIO * naive:
        return failed(f"{message} Yours must be at least {1 - MAX_ERROR_RATIO:.0%} below that.")
    if not count_repairs(work):
        return failed(f"{message} This counts once you have removed a leak.")
    return passed(message)
