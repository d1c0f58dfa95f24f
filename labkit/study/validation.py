"""Validate a study's table, and find the rows that it cannot use."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit._utils.arguments import require_type
from labkit._utils.messages import format_list, pluralize
from labkit.exceptions import LabkitError
from labkit.io.labels import format_label
from labkit.spatial.distances import Rows

Mask = NDArray[np.bool_]

SUMMARY_REASON = "a total or mean of other rows"
_SUMMARY_LABEL = re.compile(r" *((grand )?totals?|sum|mean|average|gesamt|summe)[ :]*", re.I)
_MAX_SUMMARY_ROWS = 3


def copy_table(data: pd.DataFrame, role_names: Iterable[object]) -> pd.DataFrame:
    """Copy `data` with text column names, and a column for each index level in `role_names`."""
    require_type(data, pd.DataFrame, "a DataFrame, such as read_table returns")
    if data.empty:
        raise LabkitError("The table has no rows. Check that the data are below the column names.")
    data = data.copy()
    if data.columns.inferred_type != "string":
        data.columns = [format_label(name) for name in data.columns]
    if not data.columns.is_unique:
        duplicates = data.columns[data.columns.duplicated()]
        raise LabkitError(f"Several columns are called {format_list(duplicates)}. Rename them.")
    for name in role_names:
        if isinstance(name, str) and name in data.index.names and name not in data:
            data[name] = data.index.get_level_values(name)
    return data


def mask_summary_rows(data: pd.DataFrame, roles: set[str | None]) -> tuple[pd.DataFrame, Mask]:
    """Find trailing rows labelled "Total" or "Mean". Mask their labels and `roles` in a copy."""
    is_summary = np.zeros(len(data), bool)
    columns = {name: data[name] for name in (data.columns[0], *roles) if name is not None}
    for values in columns.values():
        for label in values.array[-_MAX_SUMMARY_ROWS:] if values.dtype.kind in "OU" else ():
            if isinstance(label, str) and _SUMMARY_LABEL.fullmatch(label):
                is_match = values.isin([label]).to_numpy(bool)
                is_summary |= is_match & (is_match.sum() == 1)  # a repeated label is a category
    table = data.copy(deep=False)
    for name, values in columns.items() if is_summary.any() else ():
        if name in roles or values.dtype.kind in "OU":
            table[name] = values.mask(is_summary)
    return table, is_summary


def find_usable_rows(gaps: dict[str, Mask]) -> Rows:
    """Return the rows that are in no mask of `gaps`."""
    is_unusable = np.any([*gaps.values()], axis=0)
    if is_unusable.all():
        causes = [f"{pluralize(m.sum(), 'row')} with {key}" for key, m in gaps.items() if m.any()]
        raise LabkitError(f"No row is usable: there are {format_list(causes, 6)}.")
    return np.flatnonzero(~is_unusable)


def list_unusable_rows(gaps: dict[str, Mask]) -> pd.DataFrame:
    """Return each row that is in a mask of `gaps`, with the keys of those masks as its reason."""
    rows = np.flatnonzero(np.any([*gaps.values()], axis=0))
    reasons = np.array([", ".join(key for key in gaps if gaps[key][row]) for row in rows], object)
    reasons[gaps[SUMMARY_REASON][rows]] = SUMMARY_REASON
    return pd.DataFrame({"row": rows, "reason": reasons}, copy=False)


def require_unique_ids(ids: pd.Series) -> None:
    """Raise LabkitError if a value occurs twice in `ids`."""
    if not ids.is_unique and len(duplicates := ids[ids.duplicated()].dropna().unique()):
        raise LabkitError(
            f"'{ids.name}' repeats {pluralize(len(duplicates), 'id')}: "
            f"{format_list(map(format_label, duplicates))}. "
            "Remove the duplicate rows, pass a unique column as id=, or omit id=."
        )
