"""Find the time series of a table that has several at each site, such as one per soil depth."""

from contextlib import suppress
from functools import lru_cache

import numpy as np
import pandas as pd

from labkit.study import Rows, Study
from labkit.study.rows import get_period_codes, get_site_codes

MIN_REPEAT_SHARE = 0.2
"""If fewer rows than this repeat a site and a time, they are stray duplicates."""
MAX_UNEXPLAINED_SHARE = 0.05
"""The share of those repeats that may remain within a series."""
BEAM_WIDTH = 3
"""How many incomplete combinations of columns the search keeps."""


@lru_cache(maxsize=1)
def find_series(study: Study) -> tuple[Rows, list[str]]:
    """Return each row's series code, or -1, and the columns that split a site into series.

    The columns must leave about one row per series and time, and not by chance. If none do, each
    site is one series. The target and its relabelled copies are never among them.
    """
    codes = get_site_codes(study).astype(np.intp)
    times = pd.factorize(study.get_times())[0] if study.time else get_period_codes(study)
    rows = np.flatnonzero((codes >= 0) & (times >= 0))
    sites, times = codes[rows], times[rows]
    peers = _count_peers(_combine_codes(sites, times))
    if (total := (peers / (peers + 1)).sum()) <= MIN_REPEAT_SHARE * len(rows):
        return codes, []
    chances = peers / _count_peers(sites).clip(1)
    # A measurement would give far more series than the sites have rows at any one time.
    max_count = min(2 * pd.Series(peers + 1).groupby(sites).max().sum(), len(rows) / 2)

    def split_series(series: Rows, name: str) -> tuple[float, int, Rows]:
        """Return the collisions relative to a shuffle within sites, the repeats, and the codes."""
        split = _combine_codes(series, pd.factorize(study.data[name])[0][rows])
        if not len(pd.unique(series)) <= split.max() < max_count:
            return np.inf, len(rows), series
        cells, expected = _combine_codes(split, times), chances @ _count_peers(split)
        return _count_peers(cells).sum() / (expected or 1), len(rows) - cells.max() - 1, split

    ratios, target = {}, pd.factorize(study.data.get(study.target, np.empty(0)))[0]
    for name, values in study.data.items():
        with suppress(TypeError):  # unhashable values
            if not np.array_equal(pd.factorize(values)[0], target):
                ratios[name] = split_series(sites, name)[0]
    # Columns are ranked by ratio, since a coarse measurement can remove more repeats than a key.
    beam, min_cost, best = [(1.0, sites, list[str]())], (np.inf, 0), list[str]()
    for name in sorted((n for n in ratios if ratios[n] < np.inf), key=ratios.__getitem__):
        for _, series, names in beam.copy():
            ratio, repeat_count, split = split_series(series, name)
            # Fewer series are better, unless that merges series, which leaves repeats.
            cost = (split.max() * (1 + 10 * repeat_count / total), len(names))
            if repeat_count > MAX_UNEXPLAINED_SHARE * total:
                beam.append((ratio, split, [*names, name]))
            elif ratio < 0.5 and cost < min_cost:
                min_cost, codes[rows], best = cost, split, [*names, name]
        beam = sorted(beam, key=lambda entry: entry[0])[:BEAM_WIDTH]
    return codes, best


def _combine_codes(first: Rows, second: Rows) -> Rows:
    """Return a code from 0 for each distinct pair of codes, which may be -1."""
    return np.asarray(pd.factorize(first * (second.max(initial=0) + 2) + second)[0])


def _count_peers(codes: Rows) -> Rows:
    """Return the number of other rows that have each row's code."""
    return np.bincount(codes)[codes] - 1
