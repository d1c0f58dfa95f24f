"""Leave-one-out nearest neighbour distance matching.

The method is that of Milà, Mateu, Pebesma and Meyer (2022), doi:10.1111/2041-210X.13851.
"""

from functools import partial
from typing import Any

import numpy as np

from labkit.designs.folds import Folds, make_fold_names
from labkit.designs.registry import LazyFold
from labkit.exceptions import LabkitError
from labkit.spatial.distances import Distances, compute_wasserstein, get_nearest_chords
from labkit.spatial.sphere import Points, to_ground_distances
from labkit.study import Rows, Study
from labkit.study.coordinates import Targets, get_coordinates, get_target_coordinates

MAX_ROWS = 50_000
_MAX_CACHED_DISTANCES = 40_000_000


def nndm(study: Study, targets: Targets, *, min_train: float = 0.5) -> Folds:
    """Create one fold per row, excluding neighbours nearer than the prediction points will have.

    Parameters
    ----------
    study : Study
        A study with coordinates and at most 50,000 rows.
    targets : DataFrame, str or Path
        The prediction points, with the study's x and y columns or a geometry. Or the domain that
        they cover: a GeoTIFF, or a GeoDataFrame or file of fewer than 30 polygons.
    min_train : float, default 0.5
        The fraction of rows that each fold keeps for training.

    Returns
    -------
    Folds
        The design ``nndm``, with the excluded neighbours in the role ``buffer``. ``info["W"]`` is
        the remaining mismatch in metres. Each fold computes its rows when they are read.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> table = pd.DataFrame({"x": [0, 10, 5000, 5010, 9000, 9010], "y": 0})
    >>> folds = lk.nndm(lk.Study(table, x="x", y="y"), table + 2000)
    >>> folds.folds[0].assess.tolist(), folds.folds[0].buffer.tolist()
    ([0], [1])
    """
    xy = get_coordinates(study, "NNDM")[rows := study.sort_by_id(study.rows)]
    if not 2 <= len(rows) <= MAX_ROWS:
        raise LabkitError(
            f"NNDM fits one model per row, so it takes 2 to {MAX_ROWS:,} rows, and the study has "
            f"{len(rows):,}. Use knndm for larger studies."
        )
    if not (isinstance(min_train, float | int) and 0 <= min_train < 1):
        raise LabkitError(f"min_train must be at least 0 and below 1, not {min_train!r}.")
    expected = np.sort(get_nearest_chords(xy, get_target_coordinates(study, targets)))
    max_excluded = int(np.count_nonzero(np.arange(2, len(rows)) / len(rows) > min_train))
    counts, radii = _count_exclusions(_NeighbourCache(xy, max_excluded), expected)
    get_rows, folds = partial(_get_role_rows, xy, study.rows, np.argsort(rows)), []
    for index, name in enumerate(make_fold_names(len(rows))):
        get_role = partial(get_rows, index, counts[index], radii[index])
        roles: Any = {"train": partial(get_role, False), "buffer": partial(get_role, True)}
        folds.append(LazyFold("nndm", name, assess=rows[[index]], **roles))
    mismatch = compute_wasserstein(*(to_ground_distances(each, xy) for each in (radii, expected)))
    return Folds(study, tuple(folds)).with_info(W=mismatch)


def _measure_chords(xy: Points, index: int) -> Distances:
    """Return the straight-line distance from point `index` to each point, and inf to itself."""
    from scipy.spatial.distance import cdist

    chords: Distances = cdist(xy[[index]], xy)[0]
    chords[index] = np.inf
    return chords


def _get_role_rows(
    xy: Points, rows: Rows, order: Rows, index: int, count: int, radius: float, is_buffer: bool
) -> Rows:
    """Return the `count` nearest neighbours of point `index` if `is_buffer`, else the others."""
    chords = _measure_chords(xy, index)
    is_excluded = chords < radius
    is_excluded[np.flatnonzero(chords == radius)[: count - np.count_nonzero(is_excluded)]] = True
    is_excluded[index] = not is_buffer
    return rows.compress(is_excluded[order] == is_buffer)


class _NeighbourCache:
    """Each point's sorted neighbour distances, of which only a sliding window is in memory."""

    def __init__(self, xy: Points, max_rank: int) -> None:
        self.xy, self.max_rank = xy, max_rank
        self.width = min(_MAX_CACHED_DISTANCES // len(xy), max_rank + 1)
        self.windows, self.max_distances = np.empty((len(xy), self.width)), np.empty(len(xy))
        self.starts = np.full(len(xy), -self.width)

    def get_distances(self, indices: Rows, ranks: Rows) -> Distances:
        """Return each point's distance to the neighbour of its rank, which must never decrease."""
        is_stale = ranks >= self.starts[indices] + self.width
        for index, rank in zip(indices[is_stale], ranks[is_stale], strict=True):
            chords = np.sort(_measure_chords(self.xy, index))
            self.starts[index] = start = min(rank, len(chords) - self.width)
            self.windows[index] = chords[start : start + self.width]
            self.max_distances[index] = chords[self.max_rank]
        return np.asarray(self.windows[indices, ranks - self.starts[indices]])


def _count_exclusions(cache: _NeighbourCache, expected: Distances) -> tuple[Rows, Distances]:
    """Return how many neighbours each row excludes, and its distance to the next one.

    A radius grows from zero. A row whose nearest remaining neighbour lies at the radius excludes
    it while the distribution of such distances exceeds that of `expected`; otherwise it is final.
    """
    row_count, max_rank, final_count = len(cache.xy), cache.max_rank, 0
    counts, radii = np.zeros(row_count, np.intp), np.empty(row_count)
    nearest = cache.get_distances(np.arange(row_count), counts)  # inf once a row is final
    limits = cache.max_distances.copy()

    def exclude_within(indices: Rows, radius: float) -> None:
        while len(indices := indices[(nearest[indices] < radius) & (counts[indices] < max_rank)]):
            counts[indices] += 1
            nearest[indices] = cache.get_distances(indices, counts[indices])

    while final_count < row_count:
        # Every neighbour is excluded until `expected` overtakes the final rows or a row reaches
        # `max_rank`. Skipping to that radius takes one step per row, not one per pair.
        next_radius = min(expected[final_count * len(expected) // row_count], limits.min())
        exclude_within(np.flatnonzero(nearest < next_radius), next_radius)
        ties = np.flatnonzero(nearest == (radius := nearest.min()))
        target_count = np.searchsorted(expected, radius, "right")
        # Ties advance in order, up to the first that the limit holds at this radius.
        excess = final_count + len(ties) + target_count * row_count // -len(expected)
        advancing = ties[: max(excess, 0)]
        stop = np.append(limits[advancing] == radius, True).argmax() + 1
        exclude_within(advancing[:stop], np.nextafter(radius, np.inf))
        ties = ties[nearest[ties] == radius]
        radii[ties], nearest[ties], limits[ties] = radius, np.inf, np.inf
        final_count += len(ties)
    return counts, radii
