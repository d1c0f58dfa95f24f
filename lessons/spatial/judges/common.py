"""Readers and comparisons that the spatial judges share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from labkit import Folds
from labkit.checks import Rows, Violation
from labkit.checks.tables import find_column, parse_numbers, require_column

BLOCKS = "spatial_blocks"


def read_metres(table: pd.DataFrame, name: str, file: str) -> pd.Series:
    """Return the column `name`_m, or `name`_km converted to metres."""
    kilometres = find_column(table, f"{name}_km")
    if kilometres is not None and find_column(table, f"{name}_m") is None:
        return parse_numbers(kilometres) * 1000
    return parse_numbers(require_column(table, name if name in table else f"{name}_m", file))


def read_scores(table: pd.DataFrame, name: str, file: str) -> pd.Series:
    """Return a column of scores from 0 to 1, which may be written as percentages."""
    values = parse_numbers(require_column(table, name, file).astype("string").str.rstrip("% "))
    return values / 100 if values.max() > 1 else values


def is_close(actual: Any, expected: Any) -> bool:
    """Return whether scores agree to two decimals."""
    return bool(np.allclose(actual, expected, rtol=0, atol=0.0051))


def is_reproduced(actual: Any, candidate: Any) -> bool:
    """Return whether `candidate` gives every score of `actual`, to the precision of `actual`.

    Naming a cause needs this: at two decimals, unrelated scores often agree by chance.
    """
    decimals = next(
        (n for n in range(2, 6) if np.allclose(actual, np.round(actual, n), 0, 1e-9)), 6
    )
    return bool(np.allclose(actual, candidate, rtol=0, atol=0.51 * 10.0**-decimals))


def collect_rows(folds: Folds, *roles: str) -> Rows:
    """Return the rows that have one of `roles` in any fold."""
    return np.unique(np.concatenate([getattr(fold, role) for fold in folds for role in roles]))


def select_violation(violations: Sequence[Violation]) -> Violation | None:
    """Return the violation that costs most, so that an inherited one cannot hide another."""
    return min(violations, key=lambda each: (each.inherited, not each.leak), default=None)
