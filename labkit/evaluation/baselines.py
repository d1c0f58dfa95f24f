"""Predictions that need no model, each computed from what its fold may know."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from labkit.designs.distances import is_spatially_separated
from labkit.designs.folds import Folds
from labkit.designs.registry import match_labels
from labkit.evaluation.intervals import Floats
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column
from labkit.io.labels import encode_labels
from labkit.spatial.distances import subsample_evenly
from labkit.study import Rows, Study
from labkit.study.rows import get_period_codes, get_site_codes
from labkit.study.series import find_series
from labkit.study.variables import read_target

DAY, MAX_LAG = pd.Timedelta(days=1), 31
SEASON_FIELDS = {0.9: "%H", 1.5: "%m%d", 27: "%V", 360: "%m"}
"""A time's position in its cycle, by the limit in days on the median spacing within a series."""


def predict_baselines(design: Folds, columns: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return each baseline's value or class code for the assessed rows of one design.

    A baseline of a site is NaN where the fold does not train on that site. Elsewhere, a row
    without an earlier value gets the prediction of the preceding, simpler baseline. `columns`
    holds the user's baselines, for every row of the table.
    """
    study, sites = design.study, get_site_codes(design.study).astype(np.intp)
    is_regression = study.task == "regression"
    target = (study.observed if is_regression else study.observed.cat.codes).to_numpy(float)
    suffix = "mean" if is_regression else "majority"
    means = {f"site {suffix}": sites} if study.site else {}
    latest: dict[str, tuple[Rows, Rows, Rows]] = {}
    # Without sites the table is one series, which says nothing about a separate location.
    is_ordered = study.time or (study.periods and not study.periods.unordered)
    if is_ordered and (study.site or not is_spatially_separated(design)):
        series, names = find_series(study)
        means |= {f"series {suffix}": series} if names else {}
        latest = dict(_iter_series_keys(study, series))
    ranges = {name: (codes, codes, codes + 1) for name, codes in means.items()} | latest
    folds = []
    for fold in design:
        train, assess, previous = fold.train, fold.assess, np.array(np.nan)
        values = {"median": np.full(len(assess), np.median(target[train]))} if is_regression else {}
        known = train[np.isin(sites[train], sites[assess], kind="table")]
        # With a horizon, each value known when a forecast is issued counts, even if it is purged.
        past = study.rows if study.horizon else known
        past = past[np.isin(sites[past], sites[known], kind="table")]
        for name, (keys, starts, limits) in ranges.items():
            history = known if name in means else past
            unique, aggregates = _aggregate(target[history], keys[history], is_regression)
            index = unique.searchsorted(limits[assess]) - 1
            has_match = np.append(unique, -1)[index] >= starts[assess]
            values[name] = previous = np.where(has_match, np.append(aggregates, 0)[index], previous)
        values = {f"built-in {name}" if name in columns else name: v for name, v in values.items()}
        folds.append(values | {name: column[assess] for name, column in columns.items()})
    return {name: np.concatenate([values[name] for values in folds]) for name in folds[0]}


def read_baseline(study: Study, baseline: str | None) -> dict[str, Floats]:
    """Return the column `baseline` by name, as floats or class codes, with NaN where missing."""
    if baseline is None:
        return {}
    if (name := find_column(study.data, baseline)) == study.target:
        raise LabkitError(f"baseline='{name}' is the target. Pass a column of predictions of it.")
    if study.task == "regression":
        values = read_target(study.data[name], "regression", np.ones(len(study.data), bool))[1]
        study._require_no_codes([name], study.rows)
    else:
        labels = encode_labels(study.data[name])
        classes, names = (pd.Series(v.cat.categories, dtype=str) for v in (study.observed, labels))
        codes = match_labels(*(v.replace({"False": "0", "True": "1"}) for v in (classes, names)))
        if names[codes < 0].str.match(r"0\.\d").any():
            raise LabkitError(f"baseline='{name}' holds probabilities. Convert them to classes.")
        values = pd.Series(np.append(codes, -1)[labels.cat.codes])
        # A label that is no class of the target is a wrong prediction, not a missing one.
        values = values.where(labels.notna().to_numpy() & (values >= 0).any())
    if values.iloc[study.rows].isna().all():
        raise LabkitError(f"baseline='{name}' holds no values or classes of '{study.target}'.")
    return {name: values.to_numpy(float)}


def read_lagged_target(study: Study) -> dict[str, Floats]:
    """Return, like `read_baseline`, the feature that holds the latest earlier target, if any."""
    if not study.time or not study.features:
        return {}
    columns, is_regression = {}, study.task == "regression"
    for name, values in study.encoded_inputs.items():
        if is_regression and values.dtype.kind == "f":
            columns[name] = values.to_numpy()
        elif not is_regression and values.nunique() <= len(study.observed.cat.categories):
            with suppress(LabkitError):  # it holds other labels
                columns |= read_baseline(study, name)
    rows = study.rows[np.argsort(study.get_times().to_numpy()[study.rows], kind="stable")]
    target = (study.observed if is_regression else study.observed.cat.codes).to_numpy(float)[rows]
    for previous in _iter_lags(target, find_series(study)[0][rows], study.get_times().iloc[rows]):
        # Rows that repeat the earlier value, such as dry days, would match unrelated features.
        sample = subsample_evenly(np.flatnonzero((change := np.abs(target - previous)) > 0), 1000)
        for name, values in columns.items():
            is_match = np.abs(values[rows[sample]] - previous[sample]) < change[sample] / 10
            if is_match.sum() > 0.8 * max(len(sample), 10):
                return {name: values}
    return {}


def _iter_lags(target: Floats, series: Rows, times: pd.Series) -> Iterator[Floats]:
    """Yield each lag of `target` by rows, and by time steps, which differ in a series with gaps."""
    steps = times.groupby(series).diff() / DAY / _get_spacing(times, series)
    steps = steps.fillna(0).round().groupby(series).cumsum()
    keys = series * (steps.max() + MAX_LAG + 1) + steps.to_numpy()
    by_series, by_key = pd.Series(target).groupby(series), pd.Series(target).groupby(keys).first()
    for lag in range(1, MAX_LAG + 1):
        yield from (by_series.shift(lag).to_numpy(), by_key.reindex(keys - lag).to_numpy())


def _get_spacing(times: pd.Series, series: Rows) -> float:
    """Return the median days between a series' consecutive times. Series may be staggered."""
    table = pd.DataFrame({"time": times.array, "series": series}).sort_values("time")
    days = table.groupby("series")["time"].diff() / DAY
    return float(days[days > 0].median())


def _iter_series_keys(study: Study, series: Rows) -> Iterator[tuple[str, tuple[Rows, Rows, Rows]]]:
    """Yield sort keys by series and time, and the key range [start, limit) of each row's past."""
    values = study.get_times(study.horizon) if study.time else get_period_codes(study)
    ranks, times = pd.factorize(values, sort=True)
    limits = ranks
    if study.horizon:  # the number of times whose target is known when each forecast is issued
        known_times = np.maximum.accumulate(times + study.horizon)
        limits = np.searchsorted(known_times, times, "right")[ranks]
    groups = {"persistence": series}
    spacing = _get_spacing(study.get_times(), series) if study.time else np.inf
    if field := next((field for days, field in SEASON_FIELDS.items() if spacing < days), None):
        clock = pd.DatetimeIndex(study.get_times(pd.DateOffset()).groupby(ranks).first().loc[0:])
        positions, labels = pd.factorize(clock.strftime(field))
        groups["seasonal naive"] = series * len(labels) + positions[ranks]
    for name, codes in groups.items():
        starts = codes * len(times)
        yield name, (starts + ranks, starts, starts + limits)


def _aggregate(values: Floats, keys: Rows, is_regression: bool) -> tuple[Rows, Floats]:
    """Return the sorted distinct `keys`, and the mean or the most frequent of each one's values."""
    unique, indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    if is_regression:
        return unique, np.bincount(indices, values) / counts
    _, pairs, sizes = np.unique(indices * 2.0**16 + values, return_inverse=True, return_counts=True)
    return unique, values[np.lexsort((values, -sizes[pairs], indices))[counts.cumsum() - counts]]
