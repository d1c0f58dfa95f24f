"""Lagged features that use only values known when each prediction is issued."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from labkit.io.columns import find_column
from labkit.study import Study, require_study
from labkit.study.durations import Duration, parse_count_or_duration, parse_duration
from labkit.study.series import find_series
from labkit.study.variables import encode_feature


def make_lags(
    study: Study,
    lags: int | Duration | Sequence[int | Duration] = 1,
    column: str | None = None,
    *,
    by: str | None = None,
    tolerance: Duration | None = None,
) -> pd.DataFrame:
    """Return earlier values of a column at each row's site, for any row order and spacing.

    A value is known to a row if it is earlier than the row, by at least the study's `horizon`.
    Missing values are skipped. Numbers that share a series and a time are averaged, and of such
    labels the first by id is used.

    Parameters
    ----------
    study : Study
        A study with a time. Rows without a target get lags too.
    lags : int, duration or sequence of them, default 1
        1 is the latest known value, and 2 the one before it. A duration such as ``"7D"`` is the
        latest known value that is at least that old.
    column : str, optional
        The column to lag. By default, the target.
    by : str, optional
        The column that identifies each series. By default, the study's site, split by any
        columns that distinguish its simultaneous rows, such as a depth.
    tolerance : duration, optional
        How much older than the lag and the horizon a value may be. By default there is no limit.

    Returns
    -------
    DataFrame
        A column ``<column>_lag_<lag>`` per lag, on the table's index; missing if no value is known.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> table = pd.DataFrame({"day": ["2024-05-01", "2024-05-09", "2024-05-10"], "flow": [4, 6, 5]})
    >>> lk.make_lags(lk.Study(table, "flow", time="day"), [1, "7D"])
       flow_lag_1  flow_lag_7D
    0         NaN          NaN
    1         4.0          4.0
    2         6.0          4.0
    """
    require_study(study)
    name = column and find_column(study.data, column)
    values = study.observed if name in (None, study.target) else encode_feature(study.data[name])
    keys = study.groups(by).cat.codes.to_numpy() if by else find_series(study)[0]
    max_delay, result = parse_duration("tolerance", tolerance), {}
    for lag in np.ravel(np.array(lags, object)):
        count, age = parse_count_or_duration("lags", lag, 1)
        delays = list(filter(None, (study.horizon, age)))
        rows = pd.DataFrame({"key": keys, "time": study.get_times(*delays).array.as_unit("us")})
        rows = rows.iloc[study.sort_by_id(np.flatnonzero(rows["time"].notna() & (keys >= 0)))]
        history = rows.assign(value=values.array[rows.index]).dropna().groupby(["key", "time"])
        history = history.agg("mean" if values.dtype.kind == "f" else "first").reset_index()
        # A value becomes lag `count` once the `count - 1` values after it are known as well.
        history["value"] = history.groupby("key")["value"].shift(count - 1)
        if delays:
            history["time"] = np.max([history["time"] + d for d in delays], axis=0).astype("M8[us]")
        history["expiry"] = pd.NaT if max_delay is None else history["time"] + max_delay
        rows, history = (table.sort_values("time", kind="stable") for table in (rows, history))
        matches = pd.merge_asof(rows, history, "time", by="key", allow_exact_matches=bool(delays))
        lagged = matches["value"].mask(matches["time"] > matches["expiry"]).set_axis(rows.index)
        result[f"{values.name}_lag_{lag}"] = lagged.reindex(range(len(values))).array
    return pd.DataFrame(result, study.data.index)
