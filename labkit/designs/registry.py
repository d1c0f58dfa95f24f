"""The `Fold` record, and the long table (the registry) in which folds are stored."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from labkit._utils.messages import format_list, pluralize
from labkit.exceptions import LabkitError
from labkit.io import labels
from labkit.io.columns import find_column, make_unique_name, match_column
from labkit.io.dates import parse_dates
from labkit.io.labels import factorize_labels, format_label, slugify_name
from labkit.io.numbers import parse_numbers
from labkit.io.tables import read_table
from labkit.study import Rows, Study
from labkit.study.rows import group_indices

ROLES = ("train", "assess", "buffer")
ROLE_NAMES = {
    **dict.fromkeys(("train", "training", "fit", "analysis"), "train"),
    **dict.fromkeys(("assess", "assessed", "assessment", "test", "testing"), "assess"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "holdout", "held_out"), "assess"),
    **dict.fromkeys(("buffer", "buffered"), "buffer"),
    **dict.fromkeys(("unused", "not_used", "excluded", "exclude", "none", "ignore"), "unused"),
}
_HELD_OUT_COLUMNS = ("held_out_site", "held_out_period")


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of a design. Each role holds ascending row positions in the study's table."""

    design: str
    name: str
    train: Rows
    assess: Rows
    buffer: Rows = field(default_factory=lambda: np.empty(0, np.intp))
    cutoff: pd.Timestamp | None = None
    """The last day that training may use or, if it has a clock time, the last second."""
    held_out_site: str | None = None
    held_out_period: str | None = None
    info: Mapping[str, Any] = field(default_factory=dict)
    """The parameters and diagnostics of the fold's design. A registry does not store them."""

    @property
    def is_empty(self) -> bool:
        """Whether the fold lacks training rows or assessed rows."""
        return not (len(self.train) and len(self.assess))

    @property
    def cutoff_time(self) -> pd.Timestamp | None:
        """The last microsecond that `cutoff` includes, on the study's clock."""
        if self.cutoff is None:
            return None
        unit = "D" if self.cutoff == self.cutoff.normalize() else "s"
        return self.cutoff.floor(unit) + pd.Timedelta(1, unit) - pd.Timedelta(1, "us")

    def __str__(self) -> str:
        return f"{self.design} fold {self.name}"

    def copy_with(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, but without evaluating the roles of a `LazyFold`."""
        return type(self)(**vars(self) | changes)

    def map_rows(self, function: Callable[[Rows], Rows]) -> Self:
        """Return a copy with `function` applied to the rows of each role."""
        return self.copy_with(**{role: function(getattr(self, role)) for role in ROLES})


class LazyFold(Fold):
    """A fold whose roles may be functions, called on each access, so that it stores no rows."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        return value() if name in ROLES and callable(value) else value

    def map_rows(self, function: Callable[[Rows], Rows]) -> Self:
        """Return a copy that applies `function` to the rows of a role on each access."""
        return self.copy_with(**{r: lambda r=r: function(getattr(self, r)) for r in ROLES})


def make_cutoffs(end_times: Any) -> pd.DatetimeIndex:
    """Convert inclusive end times to cut-offs: dates if each ends a day, and seconds otherwise."""
    times = np.asarray(pd.DatetimeIndex(end_times), "M8[s]")
    days, second = times.astype("M8[D]"), np.timedelta64(1, "s")
    are_days = (np.isnat(times) | (times - days == 86_399 * second)).all()
    # A cut-off at exactly midnight would denote the entire day.
    cutoffs = days if are_days else np.where(times == days, times + second, times)
    return pd.DatetimeIndex(cutoffs.astype("M8[us]"))


def build_registry_table(study: Study, folds: Sequence[Fold]) -> pd.DataFrame:
    """Return the registry of `folds`, with categorical labels to save memory."""
    role_rows = [getattr(fold, role) for fold in folds for role in ROLES]
    codes = np.repeat(np.arange(len(role_rows), dtype=np.int32), list(map(len, role_rows)))
    fold_codes, role_codes = np.divmod(codes, len(ROLES))

    def expand_attribute(name: str) -> pd.Categorical:
        return pd.Categorical([getattr(fold, name) for fold in folds]).take(fold_codes)

    context = study.get_context(np.concatenate(role_rows))
    columns = {
        "design": expand_attribute("design"),
        "fold": expand_attribute("name"),
        study.ids.name: context.pop(study.ids.name),
        "role": pd.Categorical(ROLES).take(role_codes),
        "cutoff": make_cutoffs([fold.cutoff_time for fold in folds]).take(fold_codes),
    }
    columns |= {make_unique_name(name, columns): values for name, values in context.items()}
    for name in _HELD_OUT_COLUMNS:
        if any(getattr(fold, name) for fold in folds):
            columns[name] = expand_attribute(name)
    return pd.DataFrame(columns, copy=False)


def decode_categories(values: pd.Series) -> pd.Series:
    """Convert categories to plain values, which pandas groups by observed combinations only."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return values
    return pd.Series(values.cat.categories.array.take(values.cat.codes.to_numpy(), allow_fill=True))


def read_registry(study: Study, source: str | Path | pd.DataFrame) -> list[Fold]:
    """Return the folds of a registry as it lists them, without auditing them."""
    table = source if isinstance(source, pd.DataFrame) else read_table(source, text=True)
    if levels := [name for name in table.index.names if name and name not in table]:
        table = table.reset_index(levels)
    if table.empty:
        raise LabkitError("The registry has no rows. It needs one for each row of each fold.")
    role_codes = _encode_roles(table[find_column(table, "role")])
    rows, cutoffs = locate_ids(study, table), _read_cutoffs(study, table)
    columns = {name: match_column(table, name) for name in _HELD_OUT_COLUMNS}
    held_out = {name: table[column].array for name, column in columns.items() if column}
    folds = []
    for (design, name), indices in group_fold_rows(table, study.has_similar_labels).items():
        fold_rows, fold_roles = rows[indices], role_codes[indices]
        train, assess, buffer = (np.sort(fold_rows[fold_roles == code]) for code in range(3))
        values = {key: column[indices[0]] for key, column in held_out.items()}
        fields: dict[str, Any] = {k: format_label(v) for k, v in values.items() if pd.notna(v)}
        if not np.isnat(cutoff := np.fmax.reduce(cutoffs[indices])):
            fields["cutoff"] = pd.Timestamp(cutoff)
        folds.append(Fold(design, name, train, assess, buffer, **fields))
    return folds


def group_fold_rows(table: pd.DataFrame, is_exact: bool = False) -> dict[tuple[str, str], Rows]:
    """Map each (design, fold) of a registry or predictions table to its row positions."""
    column = match_column(table, "design")
    values = table[column] if column else pd.Series("custom", table.index)
    design_codes, designs = factorize_labels(values, slugify_name)
    get_key = str if is_exact else labels.normalize_label  # CO and Co may be two sites
    fold_codes, names = factorize_labels(table[find_column(table, "fold")], get_key)
    _require_complete("design", design_codes)
    _require_complete("fold", fold_codes)
    # Designs keep their order of appearance, and folds are in natural sort order.
    design_codes, design_order = pd.factorize(design_codes)
    return {
        (slugify_name(designs[design_order[code // len(names)]]), names[code % len(names)]): indices
        for code, indices in group_indices(design_codes * len(names) + fold_codes).items()
    }


def locate_ids(study: Study, table: pd.DataFrame) -> Rows:
    """Return the position in `study.data` of each id in `table`."""
    name = study.ids.name
    column = match_column(table, name) or match_column(table, "id") or find_column(table, name)
    with suppress(pa.ArrowException, OverflowError):  # ids of mixed types
        texts = (pa.array(ids).cast(pa.large_string()) for ids in (table[column], study.ids))
        if not (positions := pc.index_in(*texts, skip_nulls=True)).null_count:
            return np.asarray(positions, np.intp)
    codes, unique_ids = table[column].array.factorize()
    _require_complete(name, codes)
    study_ids, ids = study.ids.dropna(), pd.Series(unique_ids)
    if pd.api.types.is_numeric_dtype(study_ids):
        integers = pd.to_numeric(ids, errors="coerce")  # floats would round ids of 17 digits
        ids = integers if integers.dtype.kind in "iu" else parse_numbers(ids)
    else:
        study_ids, ids = study_ids.astype("string"), ids.astype("string").str.strip()
    indices = match_labels(study_ids, ids)
    if len(unknown := pd.Series(unique_ids[indices < 0])):
        are_positions = parse_numbers(unknown).between(0, len(study.data)).all()
        hint = "They look like row positions, which change when a table is sorted. "
        raise LabkitError(
            f"'{name}' holds {pluralize(len(unknown), 'value')} that the data does not: "
            f"{format_list(map(format_label, unknown))}. {hint if are_positions else ''}"
            f"Use the data's own ids, such as {format_label(study_ids.iloc[0])}."
        )
    return np.asarray(study_ids.index[indices][codes])


def match_labels(names: pd.Series, values: pd.Series) -> Rows:
    """Return each value's index in the unique `names`, or -1. An exact match takes precedence."""
    # Unlike Index.get_indexer, factorize does not convert Arrow strings to Python objects.
    indices: Rows = pd.factorize(pd.concat([names, values]))[0][len(names) :]
    if (is_unmatched := (indices < 0) | (indices >= len(names))).any():
        unmatched = values[is_unmatched]
        keys, queries = (pd.Index(s.map(labels.get_label_key)) for s in (names, unmatched))
        if len(ambiguous := unmatched[queries.isin(keys[keys.duplicated()])]):
            raise LabkitError(f"'{ambiguous.iloc[0]}' is ambiguous. Use the data's spelling.")
        indices[is_unmatched] = keys.get_indexer_for(queries)
    return indices


def _require_complete(column: str, codes: Rows) -> None:
    if count := int((codes < 0).sum()):
        raise LabkitError(f"'{column}' is empty in {pluralize(count, 'row')}. Fill it in.")


def _encode_roles(values: pd.Series) -> Rows:
    """Return each row's index in ROLES, or len(ROLES) for an unused row."""
    codes, names = values.array.factorize(use_na_sentinel=False)
    if unknown := [name for name in names if slugify_name(name) not in ROLE_NAMES]:
        texts = ("an empty cell" if pd.isna(name) else repr(name) for name in unknown)
        raise LabkitError(f"A role must be train, assess or buffer, not {format_list(texts)}.")
    indices = [(*ROLES, "unused").index(ROLE_NAMES[slugify_name(name)]) for name in names]
    return np.asarray(np.take(indices, codes))


def _read_cutoffs(study: Study, table: pd.DataFrame) -> NDArray[np.datetime64]:
    columns = (match_column(table, name) for name in ("cutoff", "cut_off", "cutoff_date"))
    if not (column := next(filter(None, columns), None)):
        return np.full(len(table), np.datetime64("NaT", "us"))
    codes, values = table[column].array.factorize(use_na_sentinel=False)
    times = study.convert_timestamps(pd.Series(values, name=column))
    # Spreadsheets and databases write dates with the clock time 00:00:00.
    return np.asarray(make_cutoffs(parse_dates(times, end=True)).take(codes))
