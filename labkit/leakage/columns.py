"""Decide which columns hold measurements, and so may be perturbed.

The other columns say when and where a row is, and are known in advance. Perturbing `year` or
`split` would move later rows into the training set of a program that has no leak.
"""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from labkit.io.labels import encode_labels, slugify_name
from labkit.io.numbers import parse_numbers
from labkit.study import Study
from labkit.study.missing import find_codes
from labkit.study.series import MAX_UNEXPLAINED_SHARE, find_series
from labkit.study.variables import can_be_feature

CALENDAR_FIELDS = ("year", "month", "day", "day_of_year", "day_of_week", "hour", "minute")
COUNTER_NAME = re.compile(r"id$|(^|_)(no|nr|number|index|row|unnamed|step|day|week|month)($|_)")


def encode_column(values: pd.Series) -> pd.Series:
    """Return floats or categories by row index, with gaps and missing-value codes as NaN."""
    values = values.reset_index(drop=True)
    if values.dtype.kind not in "biuf":
        texts = values.dropna().astype(str).reindex(values.index)
        values = parse_numbers(texts, decimal=".")
        if values.count() <= texts.count() / 2:
            return encode_labels(texts.mask(texts.isin(["NA", "N/A"])))
    numbers = values.astype(float)
    codes = find_codes(numbers.to_numpy(), False)
    return numbers.where(np.isfinite(numbers) & ~numbers.isin(codes))


def get_times(study: Study) -> pd.Series:
    """Return each row's instant, by row index."""
    study.require_role("time", "Detecting leakage")
    return pd.Series(np.asarray(study.instants))


@lru_cache(maxsize=1)
def select_features(study: Study) -> tuple[str, ...]:
    """Return every measured column but the target. A program may use more than `study.features`."""
    order = get_times(study).dropna().sort_values(kind="stable").index
    dates = pd.Series(np.asarray(study.dates))[order]
    columns = {
        name: encode_column(values)[order]
        for name, values in study.data.items()
        if name not in (study.id, study.time, study.target) and can_be_feature(values)
    }
    keys = [pd.Series(find_series(study)[0])[order], pd.Series(0, order)]
    # Only if rows repeat: a measurement such as pressure can also differ between all sites.
    if pd.concat([keys[0], dates], axis=1).duplicated().mean() > MAX_UNEXPLAINED_SHARE:
        keys += [values for values in columns.values() if _is_panel_key(values, dates)]
    fields = [getattr(dates.dt, name) for name in CALENDAR_FIELDS]
    fields += [dates.dt.isocalendar().week, dates.dt.month * 100 + dates.dt.day]
    return tuple(
        name
        for name, values in columns.items()
        if not _is_calendar_column(values.dropna(), dates, fields)
        and not any(_is_sequential(values, key) for key in keys)
    )


def _is_panel_key(values: pd.Series, dates: pd.Series) -> bool:
    """Test whether `values` names the series of a panel, as an undeclared site column does."""
    if len(dates) < 1.5 * dates.nunique() or not 1 < values.nunique() <= len(values) / 2:
        return False
    if values.nunique() <= len(values) / 5 and not values.groupby(dates).value_counts().gt(1).any():
        return True
    # One of several keys has the same values at most dates.
    checksums = (pd.util.hash_pandas_object(values, index=False) % 2**32).groupby(dates).sum()
    is_repeated = checksums.diff().eq(0) & values.groupby(dates).nunique().gt(1)
    return bool(is_repeated[1:].mean() > 0.75)


def _is_calendar_column(values: pd.Series, dates: pd.Series, fields: list[pd.Series]) -> bool:
    """Test whether one of the calendar `fields` determines `values`, or they are linear in time."""
    count = values.nunique()
    if count < 2 or (values.dtype == float and values.corr(dates.astype("int64")) > 0.999_999):
        return True
    max_count = 0.75 * dates[values.index].nunique()  # a field must repeat to be evidence
    return any(
        np.array_equal(values, field)
        or (count <= field.nunique() < max_count and values.groupby(field).nunique().max() < 2)
        for field in (field[values.index] for field in fields if count <= 366)
    )


def _is_sequential(values: pd.Series, key: pd.Series) -> bool:
    """Test whether, for each `key`, `values` is constant, a counter, or consecutive labels."""
    values = values.dropna()
    groups = (values if values.dtype == float else values.cat.codes).groupby(key, observed=True)
    steps = groups.diff().dropna()
    if values.dtype == float:
        steps = steps[steps != 0]
        # A counter mostly repeats one step, unlike a cumulative total or a growing population.
        is_regular = steps.value_counts(normalize=True).max() > 0.5
        is_regular |= bool(COUNTER_NAME.search(slugify_name(str(values.name))))
        return steps.empty or bool(is_regular and steps.gt(0).all() and values.mod(1).eq(0).all())
    return bool(steps.ne(0).sum() == (groups.nunique() - 1).sum())
