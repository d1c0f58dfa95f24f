"""Find the columns of a student's table, and compare their values with the data."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from labkit._utils.messages import format_list, pluralize
from labkit.designs.registry import locate_ids as locate_ids
from labkit.exceptions import LabkitError
from labkit.io.columns import match_column
from labkit.io.dates import parse_dates
from labkit.io.labels import encode_labels as encode_labels
from labkit.io.labels import format_label as format_label
from labkit.io.labels import get_label_key, normalize_label
from labkit.io.labels import slugify_name as slugify_name
from labkit.io.numbers import parse_numbers as parse_numbers
from labkit.study import Rows, Study

SYNONYMS = {
    "prediction": ("predicted", "predictions", "pred", "y_pred"),
    "observed": ("observation", "actual", "y_true"),
    "baseline": ("baseline_prediction", "baseline_pred"),
    "n_train": ("train_rows", "train_size"),
    "n_assess": ("assess_rows", "assess_size"),
    "column": ("feature", "variable"),
    "baseline_mae": ("mae_baseline", "baseline_rmse"),
    "skill": ("baseline_skill", "skill_rmse", "rmse_skill", "skill_on_rmse"),
}
_OTHER_QUANTITIES = {"baseline", "residual", "error", "id", "date", "time", "year"}
_UNIT_SUFFIX = r"(_(?!mae|rmse|min|max|date|time|year|id|limit|alert|alarm)[^_]{1,5})?"


def find_column(table: pd.DataFrame, name: str) -> pd.Series | None:
    """Return the column `name` or a synonym, with an optional unit as in ``prediction_cm``."""
    return table[heading] if (heading := find_heading(table, name)) else None


def find_heading(table: pd.DataFrame, name: str) -> str | None:
    """Return the heading of the column that `find_column` returns."""
    return _match_heading(tuple(table.columns.tolist()), name)


@lru_cache(maxsize=1024)  # most submissions have the same headings
def _match_heading(headings: tuple[str, ...], name: str) -> str | None:
    names = [slugify_name(name), *SYNONYMS.get(name, ())]
    slugs = {heading: slugify_name(heading) for heading in headings}
    patterns = [
        synonym.replace("train", "train(ing)?").replace("assess", "(assess(ed)?|test|validation)")
        for synonym in names
    ]
    for pattern in (*patterns, *(pattern + _UNIT_SUFFIX for pattern in patterns)):
        for heading, slug in slugs.items():
            if re.fullmatch(pattern, slug):
                return heading
    # These may also be named after the target, as in predicted_height_cm, if that is unambiguous.
    words = {heading: set(slug.split("_")) for heading, slug in slugs.items()}
    matches = [key for key in words if words[key] & {*names} and not words[key] & _OTHER_QUANTITIES]
    return matches[0] if len(matches) == 1 and name in ("prediction", "observed") else None


def require_column(table: pd.DataFrame, name: str, file: str) -> pd.Series:
    """Return what `find_column` finds, or raise LabkitError naming `file`."""
    if (column := find_column(table, name)) is None:
        raise LabkitError(
            f"{file} has no column '{name}'. It has: {format_list(table.columns, 12)}."
        )
    return column


def select_keyed_rows(
    table: pd.DataFrame, keys: pd.Series, expected_keys: Sequence[object], file: str
) -> pd.DataFrame:
    """Return the row of each expected key, indexed by it. Raise LabkitError unless there is one."""
    for key in expected_keys:
        if (row_count := (keys == key).sum()) != 1:
            label = f"{keys.name} is {format_label(key)}"
            raise LabkitError(f"{file} needs one row whose {label}, and has {row_count}.")
    return table.set_axis(keys.rename(None)).loc[list(expected_keys)]


def normalize_design_name(label: object) -> str:
    """Return the standard spelling of a design's name."""
    return re.sub(r"^(random|chronological)_(holdout|split)$", r"\1", slugify_name(label))


def normalize_group_label(label: object) -> str:
    """Normalize a label for comparison. pandas saves station 7 as ``7.0`` in a column with NaN."""
    return re.sub(r"(?<=\d)\.0+$", "", normalize_label(label))


def exceeds_tolerance(
    actual: ArrayLike, expected: ArrayLike, tolerance: float
) -> NDArray[np.bool_]:
    """Return a mask of the numbers that differ by more than `tolerance`, or are NaN."""
    is_close = np.isclose(np.asarray(actual, float), np.asarray(expected, float), 1e-6, tolerance)
    return np.asarray(~is_close)


def find_mismatches(
    actual: pd.Series, expected: pd.Series, tolerance: float = 0
) -> NDArray[np.bool_]:
    """Return a mask of the values that are not the expected numbers, days or labels."""
    if pd.api.types.is_datetime64_dtype(expected):
        days = parse_dates(actual).dt.tz_localize(None).dt.normalize().to_numpy()
        return np.asarray(days != expected.dt.normalize().to_numpy())
    if pd.api.types.is_numeric_dtype(expected):
        return exceeds_tolerance(parse_numbers(actual), expected, tolerance)
    return np.asarray(_normalize_labels(actual) != _normalize_labels(expected))


def check_context_columns(
    study: Study, table: pd.DataFrame, file: str, *, require_date: bool = False
) -> list[str | None]:
    """Compare the date, year, site and block columns of `table` with the study's, by id."""
    generic_names = {study.time: "date", study.site: "site", study.block: "block"}
    rows: Rows = locate_ids(study, table)
    checks: list[str | None] = []
    for name, expected in study.get_context(rows, dates=True).iloc[:, 1:].items():
        heading = match_column(table, name) or match_column(table, generic_names.get(name, name))
        if heading is None:
            if require_date or name != study.time:
                checks.append(f"{file} has no column '{name}', so a reader cannot check the split.")
        elif len(indices := np.flatnonzero(find_mismatches(table[heading], expected))):
            index = indices[0]
            checks.append(
                f"In {file}, '{heading}' differs from the data in {pluralize(len(indices), 'line')}"
                f": {study.ids[rows[index]]} has {table[heading].iloc[index]}, not "
                f"{str(expected[index]).removesuffix(' 00:00:00')}."
                + (" A year must agree with its date." if name in ("year", study.time) else "")
            )
        else:
            checks.append(None)
    return checks


def _normalize_labels(values: pd.Series) -> NDArray[np.object_]:
    codes, labels = pd.factorize(values)
    keys = (get_label_key(normalize_group_label(label)) for label in labels)
    return np.asarray(np.array([*keys, None], object)[codes])
