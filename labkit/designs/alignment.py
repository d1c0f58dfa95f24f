"""Align the row positions of folds with another study, or with scikit-learn's `X`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from labkit.designs.registry import Fold, locate_ids
from labkit.exceptions import LabkitError
from labkit.study import Rows, Study
from labkit.study.rows import describe_rows, intersect_rows


def reindex_folds(folds: Sequence[Fold], source: Study, study: Study) -> Sequence[Fold]:
    """Convert positions in `source.data` to positions in `study.data`."""
    if study.id and source.id and not study.ids.equals(source.ids):
        positions = np.zeros(len(source.data), np.intp)
        for fold in folds:
            positions[np.concatenate([fold.train, fold.assess, fold.buffer])] = 1
        used_rows = np.flatnonzero(positions)
        positions[used_rows] = locate_ids(study, source.ids[used_rows].to_frame())
        return [fold.map_rows(lambda rows: np.sort(positions[rows])) for fold in folds]
    if not study.data.index.equals(source.data.index):
        raise LabkitError(
            "These folds were made for another table, or another order of its rows. "
            "Create them again from this study, or pass id= to both studies."
        )
    return folds


def restrict_folds(study: Study, folds: Sequence[Fold]) -> tuple[Fold, ...]:
    """Keep only `study.rows`. A row in `study.left_out` is an error, as it was not deselected."""
    if len(study.rows) == len(study.data):
        return tuple(folds)
    restricted_folds = []
    for fold in folds:
        invalid = study.left_out[study.left_out["row"].isin(np.append(fold.train, fold.assess))]
        if len(invalid):
            raise LabkitError(
                f"{fold} uses {describe_rows(study, invalid['row'].to_numpy())} that the study "
                f"leaves out ({invalid['reason'].iloc[0]}). Remove them from the folds."
            )
        restricted = fold.map_rows(lambda rows: intersect_rows(rows, study.rows))
        # A fold that was already empty stays, so that the audit reports it.
        if restricted.is_empty == fold.is_empty:
            restricted_folds.append(restricted)
    if not restricted_folds:
        raise LabkitError("No fold has both training and assessed rows in the restricted study.")
    return tuple(restricted_folds)


def find_sample_rows(study: Study, X: Any) -> Rows:
    """Return the position in `study.data` of each row of `X`."""
    row_count = X.shape[0] if hasattr(X, "shape") else len(X)
    all_rows = np.arange(len(study.data))
    target_rows = all_rows[study.data[study.target].notna()] if study.target else all_rows
    for rows in (all_rows, study.rows, target_rows):
        if len(rows) != row_count:
            continue
        if isinstance(X, pd.DataFrame) and _has_other_rows(X, study.data, rows):
            raise LabkitError("X has other rows, or another order, than study.data.")
        return rows
    raise LabkitError(
        f"X has {row_count:,} rows, but study.data has {len(all_rows):,}, of which "
        f"{len(study.rows):,} are in use. Pass study.data or study.data.iloc[study.rows]."
    )


def _has_other_rows(X: pd.DataFrame, table: pd.DataFrame, rows: Rows) -> bool:
    """Compare `X` with the `rows` of `table` by index or, if it was reset, by a numeric column."""
    if not (X.index.equals(pd.RangeIndex(len(X))) or X.index.equals(table.index[rows])):
        return bool(X.index.isin(table.index).all())
    x_columns, table_columns = (each.select_dtypes("number").columns for each in (X, table))
    for name in x_columns.intersection(table_columns)[:1]:
        actual, column = X[name].astype(float), table[name].astype(float)
        if not np.array_equal(actual, column.iloc[rows], equal_nan=True):
            # Values that the table lacks show a transformed column, which proves nothing.
            counts = [values.value_counts(dropna=False) for values in (column, actual)]
            return bool(counts[0].sub(counts[1], fill_value=0).min() >= 0)
    return False
