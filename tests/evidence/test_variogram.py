import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from spatial_data import PATCHES, make_patch_study, make_point_study

import labkit as lk
from labkit.evidence.variogram import suggest_block_size


@pytest.fixture(scope="module")
def field():
    """1,500 points in a square of 100 km, and a spherical field with a range of 6 km."""
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 100_000, (1500, 2))
    share = np.minimum(cdist(xy, xy) / 6000, 1)
    return xy, np.linalg.cholesky(1 - 1.5 * share + 0.5 * share**3) @ rng.normal(size=1500)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_variogram_bins_match_brute_force(task):
    rng = np.random.default_rng(0)
    xy, z = rng.integers(0, 60, (1300, 2)) * 100, rng.integers(0, 4, 1300)  # pairs on bin edges
    actual = lk.variogram(
        make_point_study(xy, {"z": z}, target="z", task=task), cutoff=3000, n_bins=10
    )
    distances, squares = (
        pdist(xy),
        pdist(z[:, None], "sqeuclidean" if task == "regression" else "hamming"),
    )
    bins = np.searchsorted(np.arange(1, 11) * 300, distances)
    pairs = np.bincount(bins)[:10]
    assert_array_equal(actual.table["pairs"], pairs)
    assert_allclose(actual.table["semivariance"], np.bincount(bins, squares)[:10] / pairs / 2)


def test_variogram_sample_ignores_row_order():
    first, second = (
        lk.variogram(make_patch_study(t), max_points=200) for t in (PATCHES, PATCHES[::-1])
    )
    assert first.n_points == 200
    assert first.table.equals(second.table)


def test_variogram_describes_trend_and_noise(field):
    xy, noise = field[0], np.random.default_rng(1).normal(size=1500)
    assert "still rising" in repr(lk.variogram(make_point_study(xy, {"z": xy[:, 0]}, target="z")))
    for z in (noise, 5.0):
        assert "is flat" in repr(lk.variogram(make_point_study(xy, {"z": z}, target="z")))


def test_variogram_rejects_too_few_distances():
    for xy, cause in (
        ([[5, 5]] * 9, "one location"),
        ([[0, 0], [10, 0], [900, 0]] * 3, "fill 1 of 15"),
    ):
        with pytest.raises(lk.LabkitError, match=cause):
            lk.variogram(make_point_study(xy, {"z": np.arange(9.0)}, target="z"))


@pytest.mark.parametrize("kind", ["measurement", "classes", "revisited", "revisited classes"])
def test_suggest_block_size_approximates_range(field, kind):
    xy, z = field
    if "revisited" in kind:
        xy, z = np.tile(xy, (4, 1)), np.tile(z, 4) + np.random.default_rng(1).normal(0, 0.3, 6000)
    study = make_point_study(xy, {"z": z > 0 if "classes" in kind else z}, target="z")
    size, message = suggest_block_size(study)
    assert 4000 <= size <= 10_000
    assert "that range, rounded up" in message


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        ("trend", "still rising"),
        ("constant", "is flat"),
        ("five places", "5 locations are too few"),
        ("far apart", "as large as leaves enough"),
        ("line", "Blocks are"),
        ("outlier", "Blocks are"),
    ],
)
def test_suggest_block_size_fills_folds(field, layout, reason):
    xy, z = field
    xy, z = {
        "trend": (xy, xy[:, 0]),
        "constant": (xy, 5.0),
        "five places": (xy[np.arange(1500) % 5], z),
        "far apart": (xy[np.arange(1500) % 3] + xy / 1000, z),
        "line": (xy * [1, 0], z),
        "outlier": (np.vstack([xy[1:], [9e6, 9e6]]), z),
    }[layout]
    study = make_point_study(xy, {"z": z}, target="z")
    size, message = suggest_block_size(study)
    assert reason in message
    assert len(lk.spatial_blocks(study, size)) == 5


def test_suggest_block_size_reports_infeasible_range(field):
    study = make_point_study(field[0], {"z": field[1]}, target="z")
    size, message = suggest_block_size(study, n_folds=1000)
    assert "may still be too good" in message
    assert len(lk.spatial_blocks(study, size, n_folds=1000)) == 1000
