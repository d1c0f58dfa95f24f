"""Audit feature provenance: whether each value was available when a fold needed it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.designs.folds import Folds
from labkit.designs.registry import Fold, match_labels
from labkit.evidence.audits import Audit, Finding, format_time
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column, match_column, match_name
from labkit.io.dates import parse_dates, to_clock_time
from labkit.io.labels import format_label
from labkit.io.tables import read_table
from labkit.study import Study
from labkit.study.rows import describe_rows

Times = NDArray[np.datetime64]
"""Instants in UTC if the study has a time zone, and clock times otherwise."""
_TIME_DTYPE = "datetime64[us]"
_UNDATED = np.datetime64("9999-01-01", "us")  # the maximum over sources is then undated too


@dataclass(frozen=True, repr=False, eq=False)
class FeatureAudit(Audit):
    """The result of `audit_features`, which is true if there are no findings."""

    availability: pd.DataFrame
    """One row per feature: "in time", "late" or "no record", with row counts and the delay."""

    @property
    def failed(self) -> list[str]:
        """The features that are late or lack a record."""
        return list(self.availability["feature"][self.availability["status"] != "in time"])


def audit_features(
    folds: Folds | Iterable[Folds],
    provenance: pd.DataFrame | str | Path,
    features: Sequence[str] | None = None,
    *,
    prediction_time: str | date | None = None,
) -> FeatureAudit:
    """Check training values against each fold's cut-off, and assessed ones against their deadline.

    Times are compared as instants. A record dated by year, month or day is available at its end.

    Parameters
    ----------
    folds : Folds or iterable of Folds
    provenance : DataFrame or path
        Records with the columns `feature`, `available_timestamp` and optionally
        `source_acquisition_end`. A record covers every row, unless it also names an id, calendar
        year, period, site or block. A value is available once all of its records are, and a row
        without a record fails.
    features : sequence of str, optional
        The features to audit, which need not be columns yet. By default, the study's.
    prediction_time : str or date, optional
        A column or one date at which predictions are due. By default, each row's own time.
        A date without a clock time includes that day.

    Returns
    -------
    FeatureAudit
        `failed` lists the failing features, and `availability` summarizes each feature.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> table = pd.DataFrame({"date": ["2024-07-01", "2025-07-01"], "ndvi": [0.3, 0.5]})
    >>> folds = lk.chronological_holdout(lk.Study(table, features=["ndvi"], time="date"))
    >>> records = pd.DataFrame({"feature": ["ndvi"], "available_timestamp": ["2025"]})
    >>> lk.audit_features(folds, records).failed
    ['ndvi']
    """
    folds = Folds.join(folds)
    study = folds.study
    features = study.features if features is None else features
    if not (names := [features] if isinstance(features, str) else list(dict.fromkeys(features))):
        raise LabkitError("There are no features to audit. Pass features=[...].")
    due = _get_prediction_times(study, prediction_time)
    cutoffs = [_get_training_cutoff(study, fold, due) for fold in folds]
    records, keys = _read_records(study, provenance)
    own_columns = {match_column(study.data, name) for name in names}
    known_names = {*names, *(set(study.data) - own_columns)}
    findings, summary = [], []
    for name in names:
        available = np.full(len(keys), "NaT", _TIME_DTYPE)
        for label in _find_spellings(name, records["feature"].cat.categories, known_names):
            times = _get_available_times(records[records["feature"] == label], keys)
            available = np.where(np.isnat(available), times, available)
        delay = np.zeros(len(available))
        for fold, cutoff in zip(folds, cutoffs, strict=True):
            for rows, deadline in ((fold.train, cutoff), (fold.assess, due[fold.assess])):
                days = (available[rows] - deadline) / np.timedelta64(1, "D")
                delay[rows] = np.maximum(delay[rows], days)
            if violation := _find_violation(study, fold, available, due, cutoff):
                message = f"{fold}: '{name}' {violation[1]}"
                findings.append(Finding(fold.design, fold.name, violation[0], message))
        late, unknown = delay[delay > 0], np.isnan(delay).sum()
        status = "late" if len(late) else "no record" if unknown else "in time"
        summary.append((name, status, len(late), int(np.ceil(late.max(initial=0))), unknown))
    columns = ["feature", "status", "rows_late", "most_days_late", "rows_without_record"]
    return FeatureAudit(tuple(findings), len(folds), pd.DataFrame(summary, columns=columns))


def _find_spellings(name: str, labels: Iterable[str], known_names: set[str]) -> list[str]:
    """Return the labels that refer to `name` and to no other known name, the exact one first."""
    matches = [x for x in labels if match_name([name], x) and match_name(known_names, x) == name]
    best = match_name(matches, name)
    return sorted(matches, key=lambda label: label != best)


def _find_violation(
    study: Study, fold: Fold, times: Times, due: Times, cutoff: np.datetime64
) -> tuple[str, str] | None:
    """Return the check id and message of the most severe violation by availability `times`."""

    def format_utc(time: np.datetime64) -> str:
        return format_time(pd.Timestamp(time, tz="UTC").tz_convert(study.timezone))

    if len(late := fold.assess[times[fold.assess] > due[fold.assess]]):
        return "prediction_time", (
            f"came too late to predict {describe_rows(study, late)}. The first was due on "
            f"{format_utc(due[late[0]])}, and its value existed from {format_utc(times[late[0]])}."
        )
    if len(late := fold.train[times[fold.train] > cutoff]):
        return "training_cutoff", (
            f"came too late to train on {describe_rows(study, late)}. The cut-off is "
            f"{format_utc(cutoff)}, and the last value is from {format_utc(times[late].max())}."
        )
    rows = np.append(fold.train, fold.assess)
    if len(rows := rows[np.isnat(times[rows])]):
        remedy = "Add the record, or drop the feature."
        return "no_record", f"has no available_timestamp for {describe_rows(study, rows)}. {remedy}"
    return None


def _get_prediction_times(study: Study, value: str | date | None) -> Times:
    if value is None:
        study.require_role("time", "Auditing features")
        if study.time_in_years:
            raise LabkitError(f"'{study.time}' holds only years. Pass dates as prediction_time=.")
        times = parse_dates(study.instants, zone=study.timezone and UTC)
    elif isinstance(value, str) and (match_column(study.data, value) or not value[:1].isdigit()):
        times = study.data[find_column(study.data, value)]
    else:
        times = pd.Series(value, study.data.index, name="prediction_time")
    times = parse_dates(times, zone=study.timezone)
    if len(rows := study.rows[times.isna().to_numpy()[study.rows]]):
        raise LabkitError(f"prediction_time={value!r} is empty in {describe_rows(study, rows)}.")
    clock_times = to_clock_time(times, None)
    are_dates = clock_times.equals(clock_times.dt.normalize())
    return _parse_instants(study, clock_times if are_dates else times)


def _parse_instants(study: Study, values: pd.Series) -> Times:
    return np.asarray(study.convert_timestamps(values, utc=True), _TIME_DTYPE)


def _get_training_cutoff(study: Study, fold: Fold, due: Times) -> np.datetime64:
    """Return the fold's cut-off or, if it has none, the latest time at which it could be fitted."""
    if (cutoff := fold.cutoff_time) is None:
        times = pd.DatetimeIndex(np.append(np.sort(due[fold.assess])[:1], due[fold.train]))
        return np.datetime64(times.max().to_datetime64(), "us")
    # A clock time that occurs twice, when daylight saving time ends, means the later instant.
    cutoff = cutoff.tz_localize(study.timezone, ambiguous=False, nonexistent="shift_backward")
    return np.datetime64(cutoff.to_datetime64(), "us")


def _read_records(
    study: Study, source: pd.DataFrame | str | Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the records, and the study's key columns, with the keys of both as shared codes."""
    table = source if isinstance(source, pd.DataFrame) else read_table(source, text=True)
    available = acquired = _parse_instants(study, table[find_column(table, "available_timestamp")])
    if column := match_column(table, "source_acquisition_end"):
        acquired = _parse_instants(study, table[column])
    available = np.where(np.isnat(available), _UNDATED, np.fmax(available, acquired))
    features = table[find_column(table, "feature")].astype("string").str.strip()
    records = pd.DataFrame({"feature": pd.Categorical(features), "available": available})
    periods = study.groups("period") if study.periods else None
    years = None if study.dates is None else study.dates.dt.year
    key_labels: dict[Any, Any] = {"period": periods, study.period: periods, "year": years}
    key_labels |= {study.ids.name: study.ids, study.site: study.sites, study.block: study.blocks}
    keys = pd.DataFrame(index=range(len(study.data)))
    for index, (name, study_labels) in enumerate(key_labels.items()):
        if study_labels is not None and (key_column := match_column(table, name)):
            keys[index], labels = _encode_keys(study_labels)
            codes, values = _encode_keys(table[key_column])
            # An empty cell is -1, and a label that the study lacks gets a code that no row has.
            matches = match_labels(labels, values) % (len(labels) + 1)
            records[index] = np.append(np.where(values == "", -1, matches), -1)[codes]
    return records, keys


def _encode_keys(values: pd.Series) -> tuple[NDArray[np.intp], pd.Series]:
    codes, labels = pd.factorize(values)
    return codes, pd.Series(map(format_label, labels), dtype=object, name=values.name)


def _get_available_times(records: pd.DataFrame, keys: pd.DataFrame) -> Times:
    """Return when one feature's value was available for each row, or NaT if that is unknown."""
    latest: Times = np.full(len(keys), "NaT", _TIME_DTYPE)
    # Records that fill in the same key columns are joined together.
    patterns = (records[keys.columns] >= 0).to_numpy(np.intp) @ (1 << np.arange(keys.shape[1]))
    for pattern, group in records.groupby(patterns):
        if columns := [name for bit, name in enumerate(keys) if pattern >> bit & 1]:
            times = keys.join(group.groupby(columns)["available"].max(), on=columns)
            latest = np.fmax(latest, times["available"].to_numpy(_TIME_DTYPE))
        else:
            latest = np.fmax(latest, group["available"].to_numpy(_TIME_DTYPE).max())
    return np.where(latest == _UNDATED, np.datetime64("NaT", "us"), latest)
