"""Mask declared missing-value codes, and detect undeclared ones by their shape."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from labkit._utils.messages import format_list
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column
from labkit.io.numbers import mask_missing_values

Floats = NDArray[np.float64]
Codes = float | str | Iterable[float | str]
MissingValues = Codes | Mapping[str | None, Codes]

_MAX_CODES_PER_TAIL = 4
_TAIL_LENGTH = 5
_MIN_DISTINCT_VALUES = 10
# Digits that fill a field (-9, 99.9, 9998, 7777), limits of integer types, and float fill values.
_FILL_DIGITS = re.compile(
    r"-9|-?(9[9.]+[789]|99|(\d)\2\2+|255|3276[78]|65535|214748364[78]|.*e\+[23]\d)"
)


def apply_missing_values(
    data: pd.DataFrame, missing_values: MissingValues | None, label_columns: Iterable[str | None]
) -> set[str]:
    """Mask `missing_values` in `data`, in place. Return the columns declared to have no codes."""
    by_column: Any = missing_values
    by_column = by_column if isinstance(by_column, Mapping) else {None: by_column}
    # A site or id may be called 99, so only codes given for those columns by name apply to them.
    declared = dict.fromkeys({*data.columns.tolist()} - {*label_columns}, by_column.get(None))
    declared |= {find_column(data, key): by_column[key] for key in by_column if key is not None}
    verified_columns = set()
    for name, entry in declared.items():
        codes = [*entry] if is_list_like(entry) else [entry]
        if not codes:
            verified_columns.add(name)
        elif entry is not None and data[name].dtype.kind in "iufOU" and name != "geometry":
            with suppress(TypeError):  # unhashable values, such as lists, hold no codes
                data[name] = mask_missing_values(data[name], codes)
    return verified_columns


def find_codes(values: Floats, is_coordinate: bool) -> list[float]:
    """Return the most extreme values that all have the shape of a code, relative to the rest."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    tails = map(_find_isolated_counts, (distinct, distinct[::-1]))
    for low_count, high_count in product(*tails):
        start, stop = low_count, len(distinct) - high_count
        indices = [*range(start - 1, -1, -1), *range(stop, len(distinct))]
        others = distinct[start:stop], counts[start:stop], is_coordinate
        if stop - start > 1 and all(_is_code(distinct[i], counts[i], *others) for i in indices):
            return sorted(distinct[indices].tolist())
    return []


def _find_isolated_counts(distinct: Floats) -> list[int]:
    """Return, descending to 0, the numbers of leading values that a gap may isolate."""
    gaps = np.abs(np.diff(distinct[: _MAX_CODES_PER_TAIL + _TAIL_LENGTH + 1])).tolist()
    # With few values, the codes at the other end would be counted in the width of this tail.
    is_short = len(distinct) <= 2 * _MAX_CODES_PER_TAIL + _TAIL_LENGTH
    counts = range(_MAX_CODES_PER_TAIL, 0, -1)
    return [*(n for n in counts if is_short or gaps[n - 1] > sum(gaps[n : n + _TAIL_LENGTH])), 0]


def _is_code(
    value: float, count: int, others: Floats, other_counts: NDArray[np.intp], is_coordinate: bool
) -> bool:
    """Test whether `value` is isolated from the sorted `others`, and unlike a real outlier.

    Isolation alone also describes the zeros of a dry day, the maximum of a skewed count and the
    elevation of one mountain site. A code has further evidence: its digits, its sign, or a
    frequency far above that of the nearest values.
    """
    tail = slice(_TAIL_LENGTH + 1) if value < others[0] else slice(None, -_TAIL_LENGTH - 2, -1)
    gap, tail_width = abs(value - others[tail][0]), abs(others[tail][-1] - others[tail][0])
    is_full_scale = value in (1, 100) and 0 <= others[0] < value  # of a proportion or percentage
    if gap <= tail_width or is_full_scale:
        return False
    relative_gap = gap / (others[-1] - others[0])
    is_extreme, has_wrong_sign = relative_gap > 10, value < 0 <= others[0]
    is_isolated = gap > 3 * tail_width
    is_integer, is_varied = value % 1 == 0, len(others) >= _MIN_DISTINCT_VALUES
    if value == 0:
        return bool(is_coordinate and is_extreme and is_varied)
    if _FILL_DIGITS.fullmatch(f"{value:.10g}" if is_integer else f"{value:.7g}"):
        is_plausible = count == 1 and 0 < value < 999 and not is_extreme
        return not is_plausible and (has_wrong_sign or (is_isolated and relative_gap > 0.5))
    is_distant = is_extreme or (is_integer and is_varied and is_isolated and relative_gap > 1.5)
    if is_integer and value < 0 and is_distant:
        return bool(count > 1 or is_extreme or has_wrong_sign or value % 100 == 0)
    is_spike = is_varied and not is_coordinate and count >= 2 * median(other_counts[tail])
    is_negative_outlier = has_wrong_sign or (value < 0 and gap > 10 * tail_width)
    return bool(is_spike and (is_distant or (is_integer and is_negative_outlier)))


def require_no_codes(codes: Mapping[str, list[float]]) -> None:
    """Raise LabkitError if any column has undeclared missing-value `codes`."""
    if columns := [name for name in codes if codes[name]]:
        texts = {name: [f"{code:.10g}" for code in codes[name]] for name in columns}
        listing = format_list((f"{', '.join(texts[name])} in '{name}'" for name in columns), 20)
        distinct = list(dict.fromkeys(text for name in columns for text in texts[name]))
        raise LabkitError(
            f"Isolated values look like missing-value codes: {listing}. If they are, pass "
            f"missing_values=[{', '.join(distinct)}] (--missing={' --missing='.join(distinct)}), "
            "or a dict of codes by column. If they are measurements, pass "
            f"missing_values={{'{columns[0]}': []}} (--no-missing '{columns[0]}')."
        )
