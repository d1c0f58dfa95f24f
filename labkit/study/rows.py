"""Operations on arrays of row indices."""

import numpy as np

from labkit._utils.messages import format_list, pluralize
from labkit.study import Rows, Study


def describe_rows(study: Study, rows: Rows) -> str:
    """Format `rows` by count and id: ``12 rows (a, b, c and 9 more)``."""
    return f"{pluralize(len(rows), 'row')} ({format_list(study.ids.iloc[rows].tolist())})"


def intersect_rows(first: Rows, second: Rows) -> Rows:
    """Return the members of `first` that are also in `second`."""
    is_member = np.zeros(max(first.max(initial=0), second.max(initial=0)) + 1, bool)
    is_member[second] = True
    return first.compress(is_member[first])


def group_indices(codes: Rows) -> dict[int, Rows]:
    """Map each non-negative code, in ascending order, to the indices at which it occurs."""
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    return {int(codes[group[0]]): group for group in np.split(order, starts)[1:]}


def get_period_codes(study: Study) -> Rows:
    """Return each row's period index, which is 0 in a study without time."""
    return study.periods.codes if study.periods else np.zeros(len(study.data), np.intp)


def get_site_codes(study: Study) -> Rows:
    """Return each row's site index, which is 0 in a study without sites."""
    return np.zeros(len(study.data), np.intp) if study.sites is None else study.sites.array.codes
