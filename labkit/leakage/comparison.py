"""Match a program's predictions to the rows of a study, and compare two runs."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from labkit._utils.messages import format_list
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column, match_column
from labkit.io.dates import parse_dates, to_clock_time
from labkit.io.labels import format_label, slugify_name
from labkit.leakage.columns import get_times
from labkit.leakage.perturbation import Experiment
from labkit.study import Study
from labkit.study.times import combine_columns
from labkit.study.variables import contains_dates

PREDICTION_NAME = re.compile(r"pred|forecast|fcst|hat($|_)|estimate|fitted|proba")
OTHER_NAME = re.compile(
    r"(^|_)(err|resid|diff|actual|true|truth|obs|correct|unnamed|index|design|fold|y_test|mae|rmse)"
)
INDEX_NAME = re.compile(r"(?i)id|index|unnamed.*|column.?1|")
KEY = ["design", "fold", "column", "label", "site", "time", "repeat", "repeat_count"]


def align_predictions(output: Any, study: Study, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Return one row per prediction in `output`, with the columns in KEY and `value`.

    `output` is a table, a Series or a dict. Its rows are matched by id, else by time, else by
    row index. `columns` hold the predictions; pass those of the baseline for every rerun.
    """
    table = pd.Series(output) if isinstance(output, dict) or np.ndim(output) == 1 else output
    if isinstance(table, pd.Series):
        table = table.to_frame("prediction")
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise LabkitError("Expected a table or Series of predictions, but got none.")
    table = table.rename(columns=str)
    if len(table) == len(study.data) or not table.index.equals(pd.RangeIndex(len(table))):
        table = table.reset_index(allow_duplicates=True)
    table = table.loc[:, ~table.columns.duplicated()].reset_index(drop=True)
    keys, key_name = _match_rows(table, study)
    for name in ("design", "fold"):
        column = match_column(table, name)
        keys[name] = table[column].map(format_label) if column else ""
    names = [find_column(table, name) for name in columns]
    candidates = table.drop(columns=key_name, errors="ignore")
    names = names or _select_prediction_columns(candidates, study)
    aligned = pd.concat([keys.assign(column=name, value=table[name]) for name in names])
    aligned = aligned.dropna(subset=["time", "value"]).reset_index(drop=True)
    if not (aligned["time"] <= get_times(study).max()).any():
        raise LabkitError("No prediction is for a time within the data. Hold out its last rows.")
    # Predictions that share a key, as in a panel without ids, may come in any order or be dropped.
    ordered = aligned.assign(
        number=pd.to_numeric(aligned["value"], errors="coerce"), text=aligned["value"].astype(str)
    ).sort_values(["number", "text"])
    groups = ordered.groupby(KEY[:-2])["value"]
    return aligned.assign(repeat=groups.cumcount(), repeat_count=groups.transform("size"))


def compare_predictions(
    baseline: pd.DataFrame, rerun: pd.DataFrame, experiment: Experiment, noise: float = 0
) -> pd.DataFrame:
    """Return the aligned predictions of both runs, with `change`, `moved` and `protected`.

    A prediction is `protected` if the experiment perturbed nothing that it may use, so one that is
    both protected and moved is a leak. A `change` of class is 1. Changes within 10 times `noise`,
    or within float32 rounding, do not count.
    """
    pairs = baseline.merge(rerun, on=KEY, suffixes=("", "_rerun"))
    before, after = pairs["value"], pairs["value_rerun"]
    old, new = (pd.to_numeric(v, errors="coerce").astype(float) for v in (before, after))
    pairs["change"] = (new - old).fillna(before.astype(str).ne(after.astype(str)).astype(float))
    magnitudes = old.abs().replace(np.inf, np.nan).fillna(0)
    tolerance = np.maximum(2.5e-7 * (magnitudes + magnitudes.median()), 10 * noise)
    pairs["moved"] = pairs["change"].abs() > tolerance
    pairs["protected"] = experiment.site is None or pairs["site"].eq(experiment.site)
    if experiment.cutoff is not None:
        pairs["protected"] &= pairs["time"] <= experiment.cutoff
    return pairs


def get_leaks(comparison: pd.DataFrame) -> pd.DataFrame:
    """Return the protected predictions of `comparison` that moved."""
    return comparison[comparison["protected"] & comparison["moved"]]


def _match_rows(table: pd.DataFrame, study: Study) -> tuple[pd.DataFrame, str]:
    """Return the `label`, `site` and `time` of each row, and the column that identifies it."""
    id_name = match_column(table, study.id) if study.id and study.id != study.time else None
    parts = [name for name in study.data if f"_{name}_" in f"_{study.time}_" and name in table]
    if len(parts) > 1 and study.time not in table:  # such as year and month
        table = table.assign(**{str(study.time): combine_columns(table[parts])})
    time_name = match_column(table, str(study.time))
    time_name = time_name or next((name for name in table if contains_dates(table[name])), None)
    if time_name and not id_name:
        site = match_column(table, study.site) if study.site else None
        sites = table[site].map(format_label) if site else ""
        times = _parse_times(table[time_name], study)
        return pd.DataFrame({"label": "", "site": sites, "time": times}), time_name
    # Other columns of numbers could match by chance.
    names = [n for n in table if table[n].dtype.kind not in "iuf" or INDEX_NAME.fullmatch(n)]
    candidates = [(name, True) for name in ([id_name] if id_name else names) if study.id]
    for name, by_id in candidates + [(name, False) for name in ("index", "row") if name in table]:
        known, labels = _index_rows(study, by_id), _format_labels(table[name])
        if known.index.is_unique and (known.index.get_indexer(labels) >= 0).mean() > 0.5:
            return known.reindex(labels).reset_index(names="label"), name
    raise LabkitError(
        f"The predictions (columns: {format_list(table, 10)}) cannot be matched to the data. "
        f"Save each with its '{study.id or study.time}'."
    )


@lru_cache(maxsize=2)
def _index_rows(study: Study, by_id: bool) -> pd.DataFrame:
    """Return the `site` and `time` of each row of `study`, by its formatted id or index label."""
    sites = "" if study.sites is None else np.asarray(study.sites, str)
    labels = _format_labels(study.ids if by_id else study.data.index)
    return pd.DataFrame({"site": sites, "time": get_times(study)}).set_axis(labels)


def _parse_times(values: pd.Series, study: Study) -> pd.Series:
    """Parse `values` as instants, with the day order and the zone that match the most rows."""
    known, candidates = get_times(study), []
    for dayfirst, zone in product((False, True), dict.fromkeys([study.timezone, None])):
        with suppress(LabkitError):
            candidates.append(to_clock_time(parse_dates(values, dayfirst=dayfirst, zone=zone), UTC))
    times = max(candidates or [parse_dates(values)], key=lambda times: times.isin(known).sum())
    days = known.groupby(known.dt.normalize()).max()  # for dates saved without their clock time
    return times.where(times.isin(known) | ~times.isin(days.index), days.reindex(times).to_numpy())


def _format_labels(values: pd.Series | pd.Index) -> pd.Series:
    """Format ids without leading zeros, which a program that reads them as numbers drops."""
    return values.map(format_label).astype(str).str.replace(r"^0+(?=\d+$)", "", regex=True)


def _select_prediction_columns(table: pd.DataFrame, study: Study) -> list[str]:
    """Return the columns that are named as predictions, else the only one that can hold them."""
    names = [name for name in table if not contains_dates(table[name])]
    names = [name for name in names if not OTHER_NAME.search(slugify_name(name))]
    new_names = [name for name in names if not match_column(study.data, name)]
    if matches := [name for name in new_names if PREDICTION_NAME.search(slugify_name(name))]:
        return ["prediction"] if "prediction" in matches else matches
    if study.task == "regression":
        new_names = [name for name in new_names if table[name].dtype.kind == "f"]
    names = new_names or [name for name in names if match_column(study.data, name) == study.target]
    if len(names) != 1:
        raise LabkitError(
            f"Cannot tell which of the columns {format_list(table, 10)} holds the predictions. "
            "Name it 'prediction', or pass column= (--column)."
        )
    return names
