"""The target's variogram, and the block size that follows from its range."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from labkit._utils.arguments import require_integer, require_metres
from labkit._utils.messages import format_distance, pluralize
from labkit.designs.blocks import get_block_codes, get_default_block_size, iter_round_sizes
from labkit.exceptions import LabkitError
from labkit.spatial.distances import Distances, find_unique_points, get_diagonal
from labkit.spatial.sphere import Points, to_ground_distances
from labkit.study import Rows, Study
from labkit.study.coordinates import get_coordinates, get_used_coordinates

MAX_POINTS = 100_000
_TILE_SIZE, _BATCH_SIZE = 64, 512  # a tile of distances fits in the CPU cache
_GSTAT_THIRD = 0.33333  # an exact third would move pairs from one bin to the next


@dataclass(frozen=True, eq=False, repr=False)
class Variogram:
    """An empirical variogram and its fitted spherical model, as returned by `variogram`."""

    table: pd.DataFrame
    """The `pairs`, mean `distance` and `semivariance` of each non-empty bin."""
    nugget: float
    partial_sill: float
    range: float
    """The distance in metres beyond which the model treats rows as uncorrelated."""
    cutoff: float
    n_points: int
    target: str

    @property
    def has_sill(self) -> bool:
        """Whether the model levels off within `cutoff`. If not, `range` is an extrapolation."""
        return self.range <= self.cutoff

    @property
    def has_structure(self) -> bool:
        """Whether the semivariance is at least 10% lower in the first bin than in the last."""
        first, last = self.model(self.table["distance"].iloc[[0, -1]])
        return bool(first < 0.9 * last)

    def model(self, distance: ArrayLike) -> Distances:
        """Return the fitted semivariance at each `distance`."""
        return self.nugget + self.partial_sill * _evaluate_spherical(distance, self.range)

    def describe(self) -> str:
        """Summarize the variogram in one sentence."""
        shape = f"levels off at a range of {format_distance(self.range)}"
        if not self.has_structure:
            shape = f"is flat from {format_distance(self.table['distance'].iloc[0])} onwards"
        elif not self.has_sill:
            shape = f"is still rising at {format_distance(self.cutoff)}, so it gives no range"
        return f"The variogram of {self.target} ({pluralize(self.n_points, 'point')}) {shape}."

    def __repr__(self) -> str:
        return f"{self.describe()} Nugget {self.nugget:.3g}, partial sill {self.partial_sill:.3g}."


def variogram(
    study: Study,
    *,
    cutoff: float | None = None,
    n_bins: int = 15,
    max_points: int = 20_000,
    seed: int = 0,
) -> Variogram:
    """Estimate the target's semivariance by distance, and fit a spherical model.

    Parameters
    ----------
    study : Study
        A study with a target and coordinates. Two classes differ by 1 if they are unequal.
    cutoff : float, optional
        The maximum distance in metres. By default, a third of the bounding box's diagonal.
    n_bins : int, default 15
        The number of bins of equal width, up to 1,000.
    max_points : int, default 20,000
        The sample size for a larger study, up to 100,000.
    seed : int, default 0
        The seed of that sample.

    Returns
    -------
    Variogram
        `range` is reliable only if `has_sill` and `has_structure` are true.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> table = pd.DataFrame({"x": range(0, 9000, 100), "y": 0, "height": range(90)})
    >>> lk.variogram(lk.Study(table, "height", x="x", y="y")).has_sill
    False
    """
    xy = get_coordinates(study, "A variogram")
    require_integer("n_bins", n_bins, 3)
    require_integer("max_points", max_points, 3)
    require_integer("seed", seed, 0)
    if min(max_points, len(study.rows)) > MAX_POINTS or n_bins > 1000:
        raise LabkitError(f"max_points must be at most {MAX_POINTS:,}, and n_bins at most 1,000.")
    if cutoff is not None:
        require_metres("The cutoff", cutoff)
    elif not (cutoff := _GSTAT_THIRD * get_diagonal(xy[study.rows])):
        raise LabkitError("Every row is at one location, so there is no variogram. Check x and y.")
    rows = study.sort_by_id(study.rows)[_sample_indices(len(study.rows), max_points, seed)]
    return _estimate_variogram(study, xy[rows], _get_target_values(study)[rows], cutoff, n_bins)


def suggest_block_size(study: Study, n_folds: int = 5) -> tuple[float, str]:
    """Return a block size in metres that fills `n_folds` folds, and the reason for it.

    It is the target's range rounded up, or the largest feasible size below that. Without a range,
    it gives about four blocks per fold.
    """
    require_integer("n_folds", n_folds, 2)
    locations, codes = find_unique_points(get_used_coordinates(study, "Choosing a block size"))
    default = get_default_block_size(locations, n_folds)
    note = f"Blocks are {format_distance(default)}, as large as leaves enough for {n_folds} folds."
    if study.target is None:
        return default, f"There is no target for a variogram. {note}"
    if len(locations) < 30:
        return default, f"{len(locations)} locations are too few for a variogram. {note}"
    if (fit := _fit_short_range_variogram(study, locations, codes)) is None:
        return default, f"Too few pairs of locations are near enough for a variogram. {note}"
    if not (fit.has_structure and fit.has_sill):
        return default, f"{fit.describe()} {note}"
    rounded_range = min(size for size in iter_round_sizes(2 * fit.range) if size >= fit.range)
    for size in iter_round_sizes(rounded_range):
        row_counts = np.bincount(get_block_codes(locations, size), np.bincount(codes))
        # Above the default size, no block may hold more than half of the rows.
        if len(row_counts) >= n_folds and (size <= default or row_counts.max() <= len(codes) / 2):
            break
    note = f"{format_distance(size)}: that range, rounded up."
    if size < rounded_range:
        note = f"only {format_distance(size)}, as larger ones cannot fill {n_folds} folds, "
        note += "so the score may still be too good."
    return size, f"{fit.describe()} Blocks are {note}"


def _fit_short_range_variogram(study: Study, locations: Points, codes: Rows) -> Variogram | None:
    """Fit one value per location, reducing the cutoff until several bins lie within the range."""
    values = _get_target_values(study)[study.rows]
    if study.task == "regression":
        values = np.bincount(codes, values) / np.bincount(codes)
    else:  # the modal class of each location
        counts = pd.Series(values).groupby([codes, values]).size().sort_values(kind="stable")
        values = np.empty(len(locations))
        values[counts.index.get_level_values(0)] = counts.index.get_level_values(1)
    sample = _sample_indices(len(locations), 5000, 0)
    cutoff, best = _GSTAT_THIRD * get_diagonal(locations[sample]), None
    for _ in range(4):
        try:
            fit = _estimate_variogram(study, locations[sample], values[sample], cutoff, 15)
        except LabkitError:
            break
        if best and fit.table["pairs"].iloc[0] < 30:
            break
        best = fit if fit.has_sill or not (best and best.has_structure) else best
        if fit.has_structure and fit.range > cutoff / 5:
            break
        cutoff = 3 * fit.range if fit.has_structure else cutoff / 5
    return best


def _get_target_values(study: Study) -> Distances:
    study.require_role("target", "A variogram")
    observed = study.observed
    return np.asarray(observed if study.task == "regression" else observed.cat.codes, float)


def _sample_indices(count: int, max_count: int, seed: int) -> Rows:
    rng = np.random.default_rng(seed)
    return np.arange(count) if count <= max_count else rng.choice(count, max_count, replace=False)


def _estimate_variogram(
    study: Study, xy: Points, values: Distances, cutoff: float, n_bins: int
) -> Variogram:
    sums = _sum_pairs(xy, values, cutoff, n_bins, study.task != "regression")
    pairs, lengths, squares = sums[:, sums[0] > 0]
    table = pd.DataFrame({"pairs": pairs.astype(int), "distance": lengths / pairs})
    table["semivariance"] = squares / pairs / 2
    # Coincident rows carry no information on the range, and would get an infinite weight.
    if len(bins := table[table["distance"] > 0]) < 3:
        raise LabkitError(
            f"Pairs within {format_distance(cutoff)} fill {len(bins)} of {n_bins} bins, and a fit "
            "needs 3. Use a longer cutoff=, or more locations."
        )
    return Variogram(table, *_fit_spherical(bins, cutoff), cutoff, len(xy), str(study.target))


def _sum_pairs(
    xy: Points, values: Distances, cutoff: float, n_bins: int, is_categorical: bool
) -> Distances:
    """Return the pair count, total distance and total squared difference of each bin.

    A bin includes its upper edge, and the first bin includes zero.
    """
    from scipy.spatial import KDTree, distance

    order = KDTree(xy, leafsize=16).indices  # makes spatial neighbours adjacent in memory
    xy, values, bin_width = xy[order], values[order], cutoff / n_bins
    sums = np.zeros((3, n_bins + 1))
    for start in range(0, len(xy), _TILE_SIZE):
        tile, tile_values = xy[start : start + _TILE_SIZE], values[start : start + _TILE_SIZE]
        offsets = xy[start:] - xy[start:].clip(tile.min(axis=0), tile.max(axis=0))
        candidates = start + np.flatnonzero(np.linalg.norm(offsets, axis=1) <= cutoff * 1.000001)
        for batch_start in range(0, len(candidates), _BATCH_SIZE):
            batch = candidates[batch_start : batch_start + _BATCH_SIZE]
            lengths = to_ground_distances(distance.cdist(tile, xy[batch]), xy)
            bins = (np.ceil(lengths / bin_width) - 1).clip(0, n_bins).astype(np.intp)
            if batch_start == 0:  # the tile against itself: count each pair once
                bins[np.tril_indices(len(tile))] = n_bins
            differences = tile_values[:, None] - values[batch]
            squares = differences != 0 if is_categorical else differences * differences
            for total, weights in zip(sums, (None, lengths.ravel(), squares.ravel()), strict=True):
                total += np.bincount(bins.ravel(), weights, n_bins + 1)
    return sums[:, :-1]


def _evaluate_spherical(distance: ArrayLike, range_: float) -> Distances:
    ratio = np.minimum(np.asarray(distance, float) / range_, 1)
    return np.asarray(1.5 * ratio - 0.5 * ratio**3)


def _fit_spherical(bins: pd.DataFrame, cutoff: float) -> tuple[float, float, float]:
    """Return the nugget, partial sill and range, with gstat's weights of pairs / distance²."""
    from scipy.optimize import minimize_scalar, nnls

    pairs, distance, semivariance = bins.to_numpy(float).T
    weight, scale = np.sqrt(pairs) / distance * cutoff, semivariance.max() or 1

    def solve_sills(range_: float) -> tuple[Distances, float]:
        # For a fixed range the model is linear, so only the range needs a search.
        terms = np.column_stack([weight, weight * _evaluate_spherical(distance, range_)])
        sills, residual = nnls(terms, weight * semivariance / scale)
        return sills * scale, residual

    # The residual is smooth between bins, but may have a local minimum in each interval.
    edges = [distance[0] * 1.01, *distance[distance > distance[0] * 1.01], 10 * cutoff]
    searches = (
        minimize_scalar(lambda r: solve_sills(r)[1], bounds=ends, options={"xatol": cutoff * 1e-9})
        for ends in pairwise(edges)
    )
    range_ = min(searches, key=lambda search: search.fun).x
    nugget, partial_sill = solve_sills(range_)[0]
    return float(nugget), float(partial_sill), float(range_)
