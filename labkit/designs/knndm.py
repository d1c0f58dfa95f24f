"""k-fold nearest neighbour distance matching.

The method is that of Linnenbrink, Milà, Ludwig and Meyer (2024), doi:10.5194/gmd-17-5897-2024.
"""

from collections.abc import Callable, Iterator

import numpy as np

from labkit.designs.folds import Folds, make_fold_names, partition_rows, require_fold_count
from labkit.designs.shuffled import random_folds
from labkit.designs.ward import build_ward_tree
from labkit.exceptions import LabkitError
from labkit.spatial import distances
from labkit.spatial.distances import Distances, compute_wasserstein, get_nearest_distances
from labkit.spatial.sphere import Points, to_ground_distances
from labkit.study import Rows, Study
from labkit.study.coordinates import Targets, get_coordinates, get_target_coordinates

MAX_LOCATIONS = 2_000_000
_MAX_EXACT_LOCATIONS = 20_000


def knndm(
    study: Study,
    targets: Targets,
    n_folds: int = 5,
    *,
    max_share: float | None = None,
    seed: int = 0,
) -> Folds:
    """Create folds whose assessed rows lie as far from training as the prediction points do.

    Parameters
    ----------
    study : Study
        A study with coordinates.
    targets : DataFrame, str or Path
        The prediction points, with the study's x and y columns or a geometry. Or the domain that
        they cover: a GeoTIFF, or a GeoDataFrame or file of fewer than 30 polygons.
    n_folds : int, default 5
    max_share : float, optional
        The largest fraction of rows in one fold: by default 0.5, or 0.75 with two folds.
    seed : int, default 0
        The seed of the random folds that are returned if the rows are no more clustered than
        `targets`.

    Returns
    -------
    Folds
        The design ``knndm``. Its `info` has the remaining mismatch `W` in metres, `random` and,
        unless the folds are random, the number of `clusters`.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> table = pd.DataFrame({"x": [0, 10, 5000, 5010, 9000, 9010] * 3, "y": 0})
    >>> folds = lk.knndm(lk.Study(table, x="x", y="y"), table + 2000, n_folds=3)
    >>> folds.info["random"], folds.info["clusters"]
    (False, 3)
    """
    from scipy.stats import ks_2samp

    xy = get_coordinates(study, "kNNDM")
    locations, codes = distances.find_unique_points(xy[study.rows])
    require_fold_count(n_folds, len(locations), "distinct locations")
    share = max(0.5, 1.5 / n_folds) if max_share is None else max_share
    if not (isinstance(share, float | int) and 1 / n_folds <= share <= 1):
        raise LabkitError(f"max_share must be from {1 / n_folds:.3g} to 1, not {share!r}.")
    if len(locations) > MAX_LOCATIONS:
        raise LabkitError(
            f"kNNDM takes at most {MAX_LOCATIONS:,} distinct locations, and the study has "
            f"{len(locations):,}. Thin them, or use spatial_blocks."
        )
    expected = np.sort(get_nearest_distances(locations, get_target_coordinates(study, targets)))
    neighbour_distances = distances.get_neighbour_distances(xy[study.rows])
    if ks_2samp(neighbour_distances, expected, "greater", method="asymp").pvalue >= 0.05:
        folds = random_folds(study, n_folds, seed).named("knndm").with_info(random=True)
    else:
        candidates = _iter_candidates(locations, weights := np.bincount(codes), n_folds, share)
        measure_mismatch = _make_mismatch_function(locations, weights, expected)
        best = min(candidates, key=lambda candidate: measure_mismatch(candidate[1]), default=None)
        if best is None:
            raise LabkitError(
                f"No clustering gives {n_folds} folds with max_share={share:.2g}; the fullest "
                f"location holds {weights.max() / len(codes):.0%} of the rows. Raise max_share."
            )
        parts = partition_rows(study, "knndm", best[1][codes], make_fold_names(n_folds))
        folds = Folds(study, parts).with_info(random=False, clusters=best[0])
    actual = np.concatenate([get_nearest_distances(xy[f.train], xy[f.assess]) for f in folds])
    return folds.with_info(W=compute_wasserstein(actual, expected))


def _iter_candidates(
    locations: Points, weights: Rows, n_folds: int, max_share: float
) -> Iterator[tuple[int, Rows]]:
    """Yield up to 100 ascending cluster counts, each with the fold index of every location."""
    row_count, tree = int(weights.sum()), build_ward_tree(locations, weights)
    centred = locations - np.average(locations, axis=0, weights=weights)
    principal_axis = np.linalg.eigh(centred.T * weights @ centred)[1][:, -1]
    scores = centred @ (principal_axis if principal_axis.sum() > 0 else -principal_axis)
    cluster_counts = np.geomspace(n_folds, max(row_count - 2, n_folds), 100).round()
    for n_clusters in np.unique(cluster_counts.clip(max=len(locations))).astype(int).tolist():
        clusters = tree.get_clusters(n_clusters)
        sizes = np.bincount(clusters, weights)
        order = np.argsort(np.bincount(clusters, scores * weights) / sizes, kind="stable")
        # A large cluster is one fold. The others are assigned round-robin along the principal axis.
        is_large = sizes[order] * n_folds >= row_count
        n_large = np.count_nonzero(is_large)
        folds = np.empty(n_clusters, np.intp)
        folds[order[is_large]] = np.arange(n_large)
        small_folds = np.arange(n_clusters - n_large) % max(n_folds - n_large, 1)
        folds[order[~is_large]] = n_large + small_folds
        if np.bincount(folds, sizes).max() <= max_share * row_count:
            yield n_clusters, folds[clusters]


def _make_mismatch_function(
    locations: Points, weights: Rows, expected: Distances
) -> Callable[[Rows], float]:
    """Return a function from each location's fold to W, estimated from samples in a large study."""
    queries = pool = np.arange(len(locations))
    random, tree, count = np.random.default_rng(0), distances.build_kdtree(locations), 16
    if len(locations) > _MAX_EXACT_LOCATIONS:
        # Short distances stay exact. Beyond 512 neighbours, a thinned pool changes them little.
        queries = np.sort(random.choice(queries, 5000, p=weights / weights.sum()))
        pool, weights, count = random.permutation(pool)[:30_000], np.ones_like(weights), 512
    lengths, neighbours = tree.query(locations[queries], min(count, len(locations)))
    expected = distances.subsample_evenly(expected, 20_000)

    def measure_mismatch(labels: Rows) -> float:
        # With small clusters, one of the precomputed neighbours is nearly always in another fold.
        in_other_fold = labels[neighbours] != (query_labels := labels[queries])[:, None]
        first_match = np.arange(len(queries)), in_other_fold.argmax(axis=1)
        nearest = to_ground_distances(lengths[first_match], locations)
        is_interior = ~in_other_fold[first_match]
        for fold in np.unique(query_labels[is_interior]):
            indices = np.flatnonzero(is_interior & (query_labels == fold))
            others = locations.take(pool[labels[pool] != fold], axis=0)
            nearest[indices] = get_nearest_distances(others, locations[queries[indices]])
        return compute_wasserstein(nearest, expected, weights[queries])

    return measure_mismatch
