"""Distances between points, on the plane or on the sphere."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.spatial.sphere import Points, is_spherical, to_ground_distances

Distances = NDArray[np.float64]
Rows = NDArray[np.intp]


def get_bounds(xy: Points) -> tuple[Points, Points]:
    """Return the lower left corner of the bounding box, and its width and height."""
    # Column by column is ten times as fast as along an axis.
    low, high = (np.array([reduce(column) for column in xy.T]) for reduce in (np.min, np.max))
    return low, high - low


def get_diagonal(xy: Points) -> float:
    """Return the diagonal of the bounding box: on the sphere, at most half a great circle."""
    return float(to_ground_distances(np.hypot.reduce(get_bounds(xy)[1]), xy))


def find_unique_points(xy: Points) -> tuple[Points, Rows]:
    """Return the distinct points, sorted by x and y, and each row's index into them."""
    if is_spherical(xy):
        planar_codes = find_unique_points(xy[:, :2])[1]
        pairs, codes = find_unique_points(np.column_stack([planar_codes, xy[:, 2]]))
        points = np.empty((len(pairs), 3))
        points[codes] = xy
        return points, codes
    codes, points = pd.factorize(np.ascontiguousarray(xy + 0.0).view(complex).ravel())
    order = np.argsort(points.real)
    if (np.diff(points.real[order]) == 0).any():
        order = np.argsort(points)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return points[order].view(float).reshape(-1, 2), rank[codes]


def subsample_evenly(values: NDArray[Any], max_count: int) -> NDArray[Any]:
    """Return at most `max_count` of `values`, evenly spaced."""
    if len(values) <= max_count:
        return values
    return values[((np.arange(max_count) + 0.5) * len(values) / max_count).astype(np.intp)]


def build_kdtree(points: Points) -> Any:
    """Build an unbalanced k-d tree, which is faster for a single batch of queries."""
    from scipy.spatial import KDTree

    return KDTree(points, balanced_tree=False)


def get_nearest_distances(points: Points, queries: Points, limit: float = np.inf) -> Distances:
    """Return each query's ground distance to the nearest point; it may be inf beyond `limit`."""
    return np.asarray(to_ground_distances(get_nearest_chords(points, queries, limit), points))


def get_nearest_chords(points: Points, queries: Points, limit: float = np.inf) -> Distances:
    """Like `get_nearest_distances`, but in a straight line, in any number of dimensions."""
    if not (len(points) and len(queries)):
        return np.full(len(queries), np.inf)
    if len(queries) <= 8:
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(queries, points).min(axis=1))
    # A tree cannot split copies of one point, and would scan them all for every query.
    if len(points) > 1000 and not pd.Index(subsample_evenly(points, 1000).sum(axis=1)).is_unique:
        points = pd.DataFrame(points).drop_duplicates().to_numpy()
    return np.asarray(
        build_kdtree(points).query(queries, distance_upper_bound=limit * (1 + 1e-9))[0]
    )


def get_neighbour_distances(xy: Points) -> Distances:
    """Return each point's distance to the nearest other point."""
    points, indices = find_unique_points(xy)
    distances = to_ground_distances(build_kdtree(points).query(points, k=2)[0][:, 1], xy)
    return np.where(np.bincount(indices) > 1, 0, distances)[indices]


def compute_wasserstein(
    actual: Distances, expected: Distances, weights: Rows | None = None
) -> float:
    """Compute W, the area between two cumulative distributions of distance, in metres."""
    from scipy.stats import wasserstein_distance

    return float(wasserstein_distance(actual, expected, weights))
