"""Find columns that would distort an estimate, and describe them."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit._utils.messages import format_list
from labkit.exceptions import LabkitError
from labkit.io.labels import slugify_name
from labkit.spatial.distances import Rows, subsample_evenly
from labkit.study.variables import encode_feature

Kind = Literal[
    "copy", "id", "constant", "classes", "merged_labels", "similar_labels", "ambiguous_labels"
]

_SAMPLE_SIZE = 5_000
_MAX_CLASS_COUNT = 10
_MAX_MISMATCH_RATE = 0.02
_ID_NAME = re.compile(r"(^|_)(id|uuid|fid|objectid|rowid|unnamed)(_|$)")
_CALENDAR_NAME = re.compile(r"(year|month|week|day|hour)s?(_of_\w+)?|doy|age|time")
_EXCLUDED_NOUNS = {"copy": "copies of the target", "id": "ids", "constant": "constant columns"}
_MESSAGES = {
    "copy": "Warning: these look like copies of the target, and inflate scores: {}.",
    "id": "Warning: named features look like ids, not measurements: {}.",
    "constant": "Warning: constant or empty in the rows that are used: {}.",
    "classes": "Read as a quantity: {}. For classes, pass task='classification' (--task).",
    "merged_labels": "Merged spellings of one label in {}. Rename any that differ.",
    "similar_labels": "Kept similar labels separate, by their dates or coordinates, in {}.",
    "ambiguous_labels": "Warning: kept separate, as punctuation, accents or leading zeros can "
    "distinguish labels: {}. If they name one site, use one spelling, or it leaks across folds.",
}


@dataclass(frozen=True)
class Finding:
    """One result of screening a column."""

    kind: Kind
    column: str
    excluded: bool = False
    """Whether the column was removed from the default features."""
    detail: str = ""


def describe_findings(findings: Iterable[Finding]) -> list[str]:
    """Return one line for each kind of finding, with exclusions first."""
    columns: dict[str, list[str]] = {}
    for finding in sorted(findings, key=lambda f: (not f.excluded, [*_MESSAGES].index(f.kind))):
        template = _MESSAGES[finding.kind]
        if finding.excluded:
            template = f"Excluded {_EXCLUDED_NOUNS[finding.kind]} from the features: {{}}."
        detail = f" ({finding.detail})" if finding.detail else ""
        columns.setdefault(template, []).append(f"'{finding.column}'{detail}")
    return [template.format(format_list(names, 50)) for template, names in columns.items()]


def check_features(
    features: pd.DataFrame, target: pd.Series | None, rows: Rows, exclude: bool
) -> Iterator[Finding]:
    """Yield a finding for each copy of `target`, id and constant."""
    # Random, since a fixed stride can select a single site of a panel.
    sample = np.random.default_rng(0).choice(rows, min(len(rows), _SAMPLE_SIZE), replace=False)
    if target is not None and len(rows) > _SAMPLE_SIZE:
        # Without this, the sample may hold no row of a rare class.
        rare_rows = rows[(target.take(rows) != target.take(sample).mode().iloc[0]).to_numpy()]
        sample = np.union1d(sample, subsample_evenly(rare_rows, _SAMPLE_SIZE // 10))
    sampled = None if target is None else target.take(sample)
    for name, column in features.items():
        try:
            feature = encode_feature(column.take(sample))
        except LabkitError:
            continue  # raised again by Study.inputs; designs do not need readable features
        # A time index counts the rows, and is monotone in any growing target.
        is_time_index = bool(_CALENDAR_NAME.fullmatch(slugify_name(name)))
        if feature.nunique(dropna=False) < 2 and column.take(rows).nunique(dropna=False) < 2:
            yield Finding("constant", name, exclude)
        elif target is not None and _is_target_copy(feature, sampled, linear_only=is_time_index):
            if not _is_lagged_target(column, target):
                yield Finding("copy", name, exclude)
        elif not is_time_index and _is_id(name, feature, len(rows)):
            yield Finding("id", name, exclude)


def check_target(target: pd.Series) -> Iterator[Finding]:
    """Yield a finding if `target` is constant, or is a quantity with few integer values."""
    distinct = target.unique()
    if len(distinct) < 2:
        yield Finding("constant", target.name)
    elif target.dtype.kind == "f" and len(distinct) <= _MAX_CLASS_COUNT and not any(distinct % 1):
        yield Finding("classes", target.name, detail=f"only {len(distinct)} integer values")


def _is_id(name: str, feature: pd.Series, row_count: int) -> bool:
    values = _encode_values(feature)[~feature.array.isna()]
    if (values != values.round()).any():
        return False
    slug = slugify_name(re.sub(r"(?<=[a-z])(?=I[Dd]\b)", "_", name))
    if (has_id_name := bool(_ID_NAME.search(slug))) or len(values) < 10:
        return has_id_name
    if feature.dtype.kind != "f":
        return len(np.unique(values)) > 0.9 * len(values)
    # Integers that count the rows, as a saved index does.
    return bool(len(np.unique(values)) == len(values) and np.ptp(values) < 2 * row_count)


def _is_target_copy(feature: pd.Series, target: pd.Series, *, linear_only: bool) -> bool:
    """Test whether `feature` is a rescaled, rounded, monotone or relabelled copy of `target`.

    Correlation cannot decide this, since a good forecast also has a high one. The error of a
    forecast reorders rows with similar targets, whereas a copy preserves their order.
    """
    x, y = _encode_values(feature), _encode_values(target)
    if is_flag := np.fmin.reduce(x) == np.fmax.reduce(x):  # its other value is the empty cell
        x = 1.0 - np.isnan(x)
    is_complete = ~(np.isnan(x) | np.isnan(y))
    x, y = x[is_complete], y[is_complete]
    row_count, x_count, y_count = len(x), len(np.unique(x)), len(np.unique(y))
    has_labels = feature.dtype.kind != "f" and not is_flag
    x_is_label = has_labels or x_count == y_count <= _MAX_CLASS_COUNT
    if row_count < 10 or min(x_count, y_count) < 2:
        return False
    # Labels have no order, so they take the one that best matches the other column.
    if target.dtype.kind != "f" and y_count <= row_count / 3:
        y = pd.Series(x).groupby(y).transform("median").to_numpy()
    if x_is_label and x_count <= row_count / 3:
        x = pd.Series(y).groupby(x).transform("median").to_numpy()
    if not (np.ptp(x) and np.ptp(y)):
        return False
    rank_correlation = np.corrcoef(pd.Series(x).rank(), pd.Series(y).rank())[0, 1]
    if abs(rank_correlation) < 0.5:
        return False
    if abs(np.corrcoef(x, y)[0, 1]) > 0.9999 and abs(rank_correlation) > 0.9:
        return True
    x = x * np.sign(rank_correlation)
    coarse, fine = (x, y) if x_count < y_count else (y, x)
    order = np.lexsort((coarse, fine))
    coarse, fine = coarse[order], fine[order]
    mismatch_count = _count_unordered(coarse)
    fine_steps = np.diff(fine)
    boundary_steps = fine_steps[np.diff(coarse) != 0]
    # Rounding cuts through a continuum. Groups that really differ have a margin between them.
    if linear_only or boundary_steps.min() > 10 * np.median(fine_steps[fine_steps > 0]):
        return False
    if min(x_count, y_count) <= _MAX_CLASS_COUNT and x_count != y_count:
        # A few classes separate perfectly by chance in a small table, and a flag that is merely
        # necessary for the target never contradicts its order.
        is_function = len(boundary_steps) > 1 or bool(boundary_steps.all())
        return row_count * len(boundary_steps) >= 100 and not mismatch_count and is_function
    if x_count <= _MAX_CLASS_COUNT:  # sorting has hidden the mismatches among tied values
        mismatch_count = row_count - pd.crosstab(fine, coarse).max(axis=1).sum()
    informative_count = row_count - np.unique(coarse, return_counts=True)[1].max()
    return bool(row_count >= 20 and mismatch_count <= _MAX_MISMATCH_RATE * informative_count)


def _is_lagged_target(feature: pd.Series, target: pd.Series) -> bool:
    """Test whether `feature` holds the target of other rows, such as last year's population."""
    if feature.dtype.kind not in "iuf" or target.dtype.kind != "f":
        return False
    is_complete = (feature.notna() & target.notna()).to_numpy()
    x, y = feature[is_complete].to_numpy(float), target[is_complete].to_numpy()
    # Values that rarely repeat do not match by chance.
    is_reused = len(np.unique(x)) > 0.9 * len(x) and (np.isin(x, y) & (x != y)).mean() > 0.5
    return bool(is_reused and abs(np.corrcoef(x, y)[0, 1]) < 1 - 1e-12)


def _encode_values(values: pd.Series) -> NDArray[np.float64]:
    """Return numbers as they are, or the sorted codes of labels, with NaN for a missing value."""
    if values.dtype.kind == "f":
        return np.asarray(values.array)
    return np.where((codes := pd.factorize(values, sort=True)[0]) < 0, np.nan, codes)


def _count_unordered(values: NDArray[np.float64]) -> int:
    """Count the values outside the longest non-decreasing subsequence."""
    tails: list[float] = []
    for value in values.tolist():
        index = bisect_right(tails, value)
        tails[index : index + 1] = [value]
    return len(values) - len(tails)
