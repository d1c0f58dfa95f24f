"""Detect leakage in a Python function, within this process."""

import sys
from collections.abc import Callable
from typing import Any

import joblib
import pandas as pd

from labkit._utils.arguments import require_integer
from labkit.exceptions import LabkitError
from labkit.leakage.detection import Detector
from labkit.leakage.results import Leakage
from labkit.leakage.seeds import fix_seeds, preserve_random_state
from labkit.study import Study
from labkit.study.core import require_study
from labkit.study.durations import Duration, parse_duration


def detect_leakage(
    fit_predict: Callable[[pd.DataFrame], Any],
    study: Study,
    *,
    horizon: Duration | None = None,
    column: str | None = None,
    reruns: int = 8,
) -> Leakage:
    """Test whether a function's predictions depend on data from their own future.

    The prediction for a row at time t must not change when targets at t or later, and features
    after t, change. The function is called on perturbed copies of the table, with fixed seeds.

    Parameters
    ----------
    fit_predict : callable
        Takes the whole table, and returns predictions: a Series or dict by id, or a DataFrame with
        the id (or the time), the prediction, and optionally ``design`` and ``fold``.
    study : Study
        The table, with its `target` and `time`. With a `site`, the claim is derived too.
    horizon : str or Timedelta, optional
        How long before its time each prediction is issued, such as ``"30D"``. Targets from within
        that interval are then leaks too. The default is the study's.
    column : str, optional
        The column that holds the predictions, if its name does not show it.
    reruns : int
        The experiments per design, up to 8.

    Returns
    -------
    Leakage
        The verdict and its explanation.

    Examples
    --------
    >>> import labkit as lk
    >>> import pandas as pd
    >>> data = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=9), "flow": range(9)})
    >>> study = lk.Study(data, "flow", time="date")
    >>> lk.detect_leakage(lambda df: df.set_index("date")["flow"].shift(1), study).verdict
    'clean'
    >>> lk.detect_leakage(lambda df: df.set_index("date")["flow"].rolling(3).mean(), study).verdict
    'leak'
    """
    require_study(study)
    require_integer("reruns", reruns, 1)
    duration = study.horizon if horizon is None else parse_duration("horizon", horizon)

    def run_function(table: pd.DataFrame) -> Any:
        module_count = len(sys.modules)
        try:
            fix_seeds()
            output = fit_predict(table.copy())
            if len(sys.modules) > module_count:  # a first import may draw random numbers
                fix_seeds()
                output = fit_predict(table)
            return output
        except Exception as error:
            raise LabkitError(f"fit_predict raised {type(error).__name__}: {error}") from error

    # Worker processes would not inherit the seeds.
    with preserve_random_state(), joblib.parallel_config("sequential"):
        return Detector(study, run_function, column).detect(duration, reruns)
