"""A table and the roles of its columns, validated once."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from labkit._utils.arguments import require_type
from labkit._utils.html_repr import HTMLReprMixin
from labkit._utils.messages import format_list, pluralize
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column, make_unique_name
from labkit.io.dates import contains_years, has_clock_times, parse_dates, to_clock_time
from labkit.io.labels import format_label
from labkit.io.numbers import parse_numbers
from labkit.spatial.coordinates import read_coordinates
from labkit.spatial.distances import Rows
from labkit.spatial.projection import project_points
from labkit.study import missing, screening, times, validation, variables
from labkit.study.durations import Duration, parse_duration
from labkit.study.periods import FREQUENCIES, Periods, make_calendar_periods, make_column_periods
from labkit.study.sites import encode_groups, find_ambiguous_labels

# Registry columns that the id column must not collide with.
_RESERVED_NAMES = ("design", "fold", "role", "cutoff", "year", "period")


class Study(HTMLReprMixin):
    """A table, with the columns that say what to predict, from what, where and when.

    Every role is optional. A row that lacks the value of any role, or is a trailing total, is in
    no fold. Row indices always count the rows of `data`.

    Parameters
    ----------
    data : DataFrame or GeoDataFrame
        One row per observation. It is copied. A role may name a level of its index.
    target : str, optional
        The column to predict.
    features : sequence of str, optional
        The predictors. By default, every column without a role, except dates, ids, constants and
        copies of the target. Named features are always kept, and flagged in `findings`.
    id : str, optional
        A column that is unique in every row.
    time : str or sequence of str, optional
        A column of dates, years or periods, or several columns such as ``["year", "month"]``.
    site, block : str, optional
        Columns of group labels.
    x, y : str, optional
        The coordinate columns. By default, the geometry of a GeoDataFrame.
    crs : str, int or pyproj.CRS, optional
        The CRS of `x` and `y`, or ``"metres"`` for a small local grid.
    period : str, default "year"
        "year", "quarter", "month", "week", "day", "hour" or a column.
    season_start : int, default 1
        The month in which each year begins.
    task : {"regression", "classification"}, optional
        By default, labels, booleans and 0/1 are classes.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February. Required only if the dates do not show it.
    missing_values : number, str, list or dict, optional
        Codes for a missing value, such as ``[-200, "<3"]``. They apply to every column except
        `id`, `site` and `block`. A dict gives codes by column, with the key None for the other
        columns. An empty list declares that every value is a measurement.
    timezone : str or tzinfo, optional
        The zone of naive times, and of the calendar. By default, the zone of `time`.
    horizon : str or Timedelta, optional
        How far ahead the target lies, such as ``"6h"``, ``"30D"``, ``"3M"`` or ``"1Y"``. Designs
        that hold out periods drop the training rows that are closer than this to an assessed row.

    Attributes
    ----------
    rows : ndarray
        The indices of the usable rows.
    left_out : DataFrame
        The ``row`` index and ``reason`` of every other row.
    features : list of str
        The predictors.
    dates : Series or None
        The time of each row, as naive clock time in `timezone`.
    instants : Series or None
        The same times in naive UTC, or equal to `dates` if `timezone` is None.
    xy : ndarray or None
        The coordinates of each row, in metres: on a map or, for a table too wide for one, in three
        columns from the Earth's centre.

    Raises
    ------
    LabkitError
        If a role cannot be read, or the target, a feature or a coordinate holds an undeclared
        missing-value code.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")
    >>> data["height_m"] = data["vegetation_height_cm"] / 100
    >>> study = lk.Study(data, "vegetation_height_cm", time="observation_date", site="site")
    >>> print(*study.describe_screening(), sep="\\n")
    Excluded copies of the target from the features: 'height_m'.
    Excluded ids from the features: 'observation_id'.
    """

    def __init__(
        self,
        data: pd.DataFrame,
        target: str | None = None,
        features: Sequence[str] | None = None,
        *,
        id: str | None = None,
        time: str | Sequence[str] | None = None,
        site: str | None = None,
        block: str | None = None,
        x: str | None = None,
        y: str | None = None,
        crs: Any = None,
        period: str = "year",
        season_start: int = 1,
        task: variables.Task | None = None,
        dayfirst: bool | None = None,
        missing_values: missing.MissingValues | None = None,
        timezone: str | tzinfo | None = None,
        horizon: Duration | None = None,
    ) -> None:
        time_parts: list[Any] = [*time] if isinstance(time, list | tuple) else [time]
        self.data = data = validation.copy_table(data, (id, site, block, x, y, *time_parts))
        self.target, self.id, self.site, self.block, self.x, self.y = (
            None if name is None else find_column(data, name)
            for name in (target, id, site, block, x, y)
        )
        time_columns = [find_column(data, name) for name in time_parts if name is not None]
        self._period_column = None if period in FREQUENCIES else find_column(data, period)
        self.period, self.season_start = self._period_column or period, season_start
        labels = [self.id, self.site, self.block]
        role_columns = {*labels, *time_columns, self.target, self.x, self.y, self._period_column}
        self._verified_columns = missing.apply_missing_values(data, missing_values, labels)
        self._table, is_summary = validation.mask_summary_rows(data, role_columns)

        self.time = self.dates = self.instants = self.timezone = None
        if time_columns:
            self.time = "_".join(time_columns)
            if len(time_columns) > 1:
                self._table[self.time] = times.combine_columns(self._table[time_columns])
                data[self.time] = data.get(self.time, self._table[self.time])
            dates = times.read_times(self._table[self.time], dayfirst, timezone)
            self.dates, self.instants = to_clock_time(dates, None), to_clock_time(dates, UTC)
            self.timezone = dates.dt.tz
        self.periods = self._make_periods()
        self.horizon = parse_duration("horizon", horizon)
        if self.horizon:
            self.get_times(self.horizon)
        self._require_no_codes([self.x, self.y], slice(None), is_coordinate=True)
        self.xy, self.crs = read_coordinates(self._table, self.x, self.y, crs)
        if self.xy is not None and self.crs:
            self.xy, self.crs = project_points(self.xy, self.crs)
        self._findings: list[screening.Finding] = []
        self.sites, self.blocks = self._encode_groups(self.site), self._encode_groups(self.block)
        self.has_similar_labels = any(f.kind == "similar_labels" for f in self._findings)

        gaps = self._find_role_gaps() | {validation.SUMMARY_REASON: is_summary}
        self.task = task or "regression"
        if self.target:
            values, is_used = self._table[self.target], ~np.any([*gaps.values()], axis=0)
            self.task, self._observed = variables.read_target(values, task, is_used)
            is_missing = self._observed.array.isna() & (is_used | values.array.isna())
            gaps[f"no {self.target}"] = is_missing
        self.rows, self._gaps = validation.find_usable_rows(gaps), gaps
        if self.id:
            validation.require_unique_ids(data[self.id])
        year_column = times.find_year_column(self._table) if self.periods else None
        self._has_named_features = features is not None
        self._role_columns = {*role_columns, self.time, year_column}
        if features is not None:
            self.features = self._find_features(features)
        if self.target:
            self._require_no_codes([self.target, *self.features], self.rows)
        self._require_consistent_years(year_column, dayfirst)

    @property
    def observed(self) -> pd.Series:
        """The target: floats for regression, categories for classification."""
        self.require_role("target", "Fitting a model")
        return self._observed

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """The index of each unusable row, and the reason."""
        return validation.list_unusable_rows(self._gaps)

    @cached_property
    def ids(self) -> pd.Series:
        """Each row's id or, in a study without one, its index, under the name ``row``."""
        if not self.id:
            return pd.Series(np.arange(len(self.data)), name="row")
        return pd.Series(self.data[self.id].array, name=make_unique_name(self.id, _RESERVED_NAMES))

    @cached_property
    def features(self) -> list[str]:
        """The predictors. Default ones are screened on first use, as designs do not need them."""
        names = [name for name in self.data if name not in self._role_columns]
        names = [name for name in names if variables.can_be_feature(self._table[name])]
        self._findings += (findings := self._check_features(names))
        excluded_names = {finding.column for finding in findings if finding.excluded}
        return [name for name in names if name not in excluded_names]

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """The features in the user's dtypes. Only text that holds numbers is converted."""
        inputs = self._table[self.features].copy()
        for name, encoded in self.encoded_inputs.items():
            is_text = inputs[name].dtype.kind in "OU" and inputs[name].dtype != "category"
            if is_text and encoded.dtype.kind == "f":
                inputs[name] = encoded.array
        return inputs

    @cached_property
    def encoded_inputs(self) -> pd.DataFrame:
        """The features as float64 or normalized labels, for the default model and the marker."""
        if not self.features:
            raise LabkitError(
                f"The study has no features (columns: {format_list(self.data.columns, 10)}). "
                f"{' '.join([*self.describe_screening(), 'Pass features=[...] (--features).'])}"
            )
        columns = {name: variables.encode_feature(self._table[name]) for name in self.features}
        return pd.DataFrame(columns)

    @cached_property
    def findings(self) -> tuple[screening.Finding, ...]:
        """The results of screening the features, the target and the labels."""
        names = self.features  # screening the default features adds to self._findings
        findings = self._check_features(names) if self._has_named_features else []
        if self.target:
            findings += screening.check_target(self._observed.iloc[self.rows])
        if self.target and self.task == "classification":
            findings += encode_groups(self._table[self.target].iloc[self.rows])[1]
        for labels in (self.sites, self.blocks):
            findings += [] if labels is None else find_ambiguous_labels(labels)
        return (*self._findings, *findings)

    @cached_property
    def time_in_years(self) -> bool:
        """Whether the time column holds bare years."""
        return contains_years(self._table[self.time])

    def describe_screening(self) -> list[str]:
        """Return the lines to show before any result: one per kind of finding or left-out row."""
        return screening.describe_findings(self.findings) + [
            f"Left out {pluralize(len(rows), 'row')} with {reason}: "
            f"data row {format_list(rows + 1, 5)}."
            for reason, rows in self.left_out.groupby("reason")["row"]
        ]

    def describe_flagged_features(self) -> list[str]:
        """Return the lines of `describe_screening` about features that are still in use."""
        return screening.describe_findings(f for f in self.findings if f.column in self.features)

    def convert_timestamps(self, values: pd.Series, *, utc: bool = False) -> pd.Series:
        """Parse `values` for comparison with `dates` or, if `utc`, with `instants`.

        Naive values are clock times in `timezone`. A bare year, month or day is its last instant.
        """
        parsed = parse_dates(values, end=True, zone=self.timezone)
        if parsed.array.tz and self.time and not self.timezone and has_clock_times(self.dates):
            raise LabkitError(
                f"'{values.name}' has a time zone, but the times in '{self.time}' have none, so "
                "they cannot be compared. Pass timezone= to Study (--timezone)."
            )
        return to_clock_time(parsed, UTC if utc and self.timezone else None)

    def get_times(self, *durations: Duration) -> pd.Series:
        """Return the times to add `durations` to: `dates` for calendar offsets, else `instants`."""
        if self.dates is None:
            raise LabkitError("A horizon, gap, embargo or lag needs dates. Pass time= (--time).")
        return self.dates if pd.DateOffset in map(type, durations) else self.instants

    def sort_by_id(self, rows: Rows) -> Rows:
        """Sort `rows` by id, so that results do not depend on the order of the table."""
        return rows[np.argsort(self._id_ranks[rows], kind="stable")] if self.id else rows

    def restricted_to(self, rows: Rows) -> Self:
        """Return a copy that uses only `rows`. Row indices keep their meaning."""
        subset = copy.copy(self)
        subset.rows, subset.features = self.rows[np.isin(self.rows, rows)], self.features
        return subset

    def groups(self, by: str) -> pd.Series:
        """Return each row's "site", "block", "period" or "year", or its label in column `by`.

        Years begin in the month `season_start`.
        """
        if by in ("site", "block") and getattr(self, by):
            return self.sites if by == "site" else self.blocks
        periods = self.periods if by == "period" else self._seasons if by == "year" else None
        if periods:
            return pd.Series(periods.labels, self.data.index, name=by)
        if (name := find_column(self.data, by)) == self.site:
            return self.sites
        return encode_groups(self.data[name], self.dates, self.xy)[0]

    def require_role(self, role: str, purpose: str) -> None:
        """Raise LabkitError if `role` ("target", "time", "site" or "coordinates") is not set."""
        if getattr(self, {"time": "periods", "coordinates": "xy"}.get(role, role)) is None:
            option = "x= and y= (--x, --y)" if role == "coordinates" else f"{role}= (--{role})"
            raise LabkitError(f"{purpose} needs the study's {role}. Pass {option}.")

    def get_context(self, rows: Rows, *, dates: bool = False) -> pd.DataFrame:
        """Return the id, time, site and block of `rows`, for registries and predictions."""
        columns = {self.ids.name: self.ids}
        if self.dates is not None:
            if dates and not self.time_in_years and self.time != self.id:
                name = make_unique_name(self.dates.name, (*columns, "year", "period"))
                columns[name] = self.dates
            columns["year"] = self._years
        if self.periods and self.periods.names != sorted(map(str, self._years.unique().dropna())):
            columns["period"] = self.groups("period")
        for role, labels in {self.site: self.sites, self.block: self.blocks}.items():
            if role and role != self.id:
                columns[make_unique_name(role, columns)] = labels
        return pd.DataFrame({name: values.array.take(rows) for name, values in columns.items()})

    def __repr__(self) -> str:
        size = f"{len(self.rows):,} rows, {len(self.features)} features"
        return "\n".join([f"<Study of {self.target}: {size}>", *self.describe_screening()])

    @cached_property
    def _id_ranks(self) -> Rows:
        ids = self.ids if self.ids.dtype.kind in "biuf" else self.ids.astype("string[pyarrow]")
        return np.argsort(ids.sort_values(kind="stable").index.to_numpy())

    @cached_property
    def _years(self) -> pd.Series:
        """The calendar year of each row; empty if the study has no time."""
        return pd.Series(() if self.dates is None else self.dates.dt.year, dtype="Int16")

    @cached_property
    def _seasons(self) -> Periods | None:
        """The years that begin in the month `season_start`."""
        return make_calendar_periods(self.dates, "year", self.season_start) if self.time else None

    def _make_periods(self) -> Periods | None:
        if self._period_column:
            return make_column_periods(self._table[self.period], self.dates)
        if self.dates is None:
            return None
        if (self.period, self.season_start) != ("year", 1) and self.time_in_years:
            raise LabkitError(
                f"'{self.time}' holds only years: period= and season_start= need dates."
            )
        return make_calendar_periods(self.dates, self.period, self.season_start)

    def _encode_groups(self, name: str | None) -> pd.Series | None:
        if name is None:
            return None
        labels, findings = encode_groups(self._table[name], self.dates, self.xy)
        self._findings += findings
        return labels

    def _find_role_gaps(self) -> dict[str, validation.Mask]:
        roles = (self.dates, self.sites, self.blocks, self.ids if self.id else None)
        gaps = {f"no {role.name}": role.array.isna() for role in roles if role is not None}
        if self.periods and self._period_column:
            gaps[f"no {self.period}"] = self.periods.codes < 0
        if self.xy is not None:
            gaps["no coordinates"] = np.isnan(self.xy[:, 0] + self.xy[:, 1])
        return gaps

    def _find_features(self, features: Sequence[str]) -> list[str]:
        features = [features] if isinstance(features, str) else features
        names = list(dict.fromkeys(find_column(self.data, name) for name in features))
        if self.target in names:
            raise LabkitError(f"'{self.target}' is the target, so it cannot also be a feature.")
        return names

    def _check_features(self, names: list[str]) -> list[screening.Finding]:
        target, exclude = self._observed if self.target else None, not self._has_named_features
        return list(screening.check_features(self._table[names], target, self.rows, exclude))

    def _require_no_codes(
        self, names: Sequence[str | None], rows: Rows | slice, *, is_coordinate: bool = False
    ) -> None:
        codes = {}
        for name in (name for name in names if name and name not in self._verified_columns):
            with suppress(LabkitError):  # an unreadable column is reported where it is needed
                values = self._table[name]
                numbers = parse_numbers(values) if is_coordinate else variables.read_numbers(values)
                if numbers is not None:
                    codes[name] = missing.find_codes(numbers.to_numpy()[rows], is_coordinate)
        if self.target in codes and self.task == "classification":  # 99 may be a rare class
            codes[self.target] = [code for code in codes[self.target] if code < 0]
        missing.require_no_codes(codes)

    def _require_consistent_years(self, year_column: str | None, dayfirst: bool | None) -> None:
        """Raise LabkitError if a year contradicts a date, as a split on one would then leak."""
        if self.dates is not None and self.time_in_years:
            for dates in times.find_date_columns(self._table, dayfirst):
                self._require_same_years(self.dates.dt.year, dates, may_differ=True)
        elif self.time and year_column and year_column != self._period_column:
            years = parse_numbers(self._table[year_column])
            self._require_same_years(years, self.dates, may_differ=year_column in self.features)

    def _require_same_years(self, years: pd.Series, dates: pd.Series, may_differ: bool) -> None:
        """Allow columns that `may_differ` and often do: they date two different events."""
        if (years.to_numpy() == dates.dt.year.to_numpy()).all():
            return
        # A local year and a date in another zone differ for up to a day.
        tolerance, start = pd.Timedelta(days=1 if self.timezone else 0), self.season_start
        bounds = dates - tolerance, dates + tolerance
        first, last = (bound.dt.year - (bound.dt.month < start) for bound in bounds)
        # A season that crosses New Year is named for the year in which it starts or ends.
        is_wrong = (years < first) | (years > last + (start != 1))
        if is_wrong.any() and not (may_differ and is_wrong.mean() >= 0.2):
            row, count = int(is_wrong.to_numpy().argmax()), pluralize(is_wrong.sum(), "row")
            raise LabkitError(
                f"'{years.name}' disagrees with '{dates.name}' in {count}: "
                f"{self.ids.name} {format_label(self.ids[row])} has {years.iloc[row]:.0f} and "
                f"{dates.iloc[row]:%Y-%m-%d}. Correct one, pass season_start= (--season-start) "
                "if the year names a season, or rename a year that dates another event."
            )


def require_study(study: Study) -> None:
    """Raise LabkitError unless `study` is a Study."""
    require_type(study, Study, "a study, made with Study(data, target, ...)")
