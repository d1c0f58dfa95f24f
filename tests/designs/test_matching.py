"""kNNDM and NNDM, beyond the reference cases."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance
from sklearn.neighbors import KNeighborsRegressor
from spatial_data import PATCHES, list_role_ids, make_patch_study, make_point_study

import labkit as lk
from labkit.designs.ward import build_ward_tree
from labkit.spatial.distances import find_unique_points


def make_table(xy):
    return pd.DataFrame(xy, columns=["x_m", "y_m"])


@pytest.mark.parametrize("seed", range(4))
def test_ward_tree_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 1e5, (30, 2))[rng.integers(0, 30, 1500)]
    xy += rng.standard_t(2, xy.shape) * 500
    xy = xy[rng.integers(0, 1500, 2500)]  # with repeats, so that places carry weights
    locations, codes = find_unique_points(xy)
    actual, expected = build_ward_tree(locations, np.bincount(codes)), ward(xy)
    for n_clusters in (2, 7, 60, 900):
        labels = actual.get_clusters(n_clusters)[codes], fcluster(expected, n_clusters, "maxclust")
        assert_array_equal(*(pd.factorize(each)[0] for each in labels))


def test_ward_tree_keeps_contiguous_clusters_on_smooth_spacing():
    line = np.c_[np.arange(5000.0) ** 1.1, np.zeros(5000)]
    assert (
        np.count_nonzero(np.diff(build_ward_tree(line, np.ones(5000, int)).get_clusters(40))) == 39
    )


def run_stepwise_nndm(xy, targets):
    """NNDM one exclusion at a time, as its description goes."""
    distances, expected, total = cdist(xy, xy), cdist(targets, xy).min(axis=1), len(xy)
    np.fill_diagonal(distances, np.inf)
    radius = distances.min()
    while np.isfinite(radius):
        gaps = distances.min(axis=1)
        row = np.flatnonzero(gaps == radius)[0]
        crowded = ((gaps <= radius).sum() - 1) / total >= (expected <= radius).mean()
        if crowded and np.isfinite(distances[row]).sum() / total > 0.5:
            distances[row, distances[row].argmin()] = np.inf
            gaps = distances.min(axis=1)
            radius = gaps[gaps >= radius].min()
        else:
            radius = gaps[gaps > radius].min(initial=np.inf)
    return [list(np.flatnonzero(np.isfinite(line))) for line in distances]


@pytest.mark.parametrize("seed", range(12))
def test_nndm_matches_stepwise_reference_with_ties(seed, monkeypatch):
    monkeypatch.setattr("labkit.designs.nndm._MAX_CACHED_DISTANCES", 50 * (1, 7, 50)[seed % 3])
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 9000, (4, 2))[rng.integers(0, 4, 50)] + rng.normal(0, 300, (50, 2))
    xy, targets = (points.round(-(seed % 4)) for points in (xy, rng.uniform(0, 9000, (70, 2))))
    folds = lk.nndm(make_point_study(xy), make_table(targets))
    assert [list(fold.train) for fold in folds] == run_stepwise_nndm(xy, targets)


@pytest.mark.parametrize("design", [lk.knndm, lk.nndm])
def test_matching_ignores_row_order(design):
    tied = PATCHES[:200].round({"x": -3, "y": -3})
    targets = PATCHES[["x", "y"]] + 15_000
    first, second = (
        design(make_patch_study(t), targets) for t in (tied, tied.sample(frac=1, random_state=1))
    )
    assert list_role_ids(first) == list_role_ids(second)


@pytest.mark.parametrize("design", [lk.knndm, lk.nndm])
def test_matching_reports_wasserstein_distance(design):
    incomplete = PATCHES[:200].round({"x": -3, "y": -3}).assign(height=[np.nan, 1, 2, 3] * 50)
    study, targets = make_patch_study(incomplete), PATCHES[["x", "y"]] + 15_000
    folds = design(study, targets)
    actual = np.concatenate(
        [cdist(study.xy[f.assess], study.xy[f.train]).min(axis=1) for f in folds]
    )
    expected = cdist(targets, study.xy[study.rows]).min(axis=1)
    assert len(actual) == 150
    assert folds.info["W"] == pytest.approx(wasserstein_distance(actual, expected))


def test_knndm_estimates_interpolation_error():
    rng = np.random.default_rng(0)
    xy, everywhere = rng.uniform(0, 100_000, (2, 1000, 2))
    z, true = (np.sin(points / 6000).sum(axis=1) for points in (xy, everywhere))
    study, model = (
        make_point_study(xy, {"z": z}, target="z", features=["x_m", "y_m"]),
        KNeighborsRegressor(3),
    )
    error = np.abs(model.fit(xy, z).predict(everywhere) - true).mean()
    designs = [lk.spatial_blocks(study, 25_000), lk.knndm(study, make_table(everywhere))]
    blocks, matched = lk.evaluate(study, designs, model).metrics.query("fold == 'pooled'")["mae"]
    assert blocks > 2 * error
    assert matched == pytest.approx(error, rel=0.25)


def test_knndm_enforces_max_share():
    targets = make_table(PATCHES[["x", "y"]].to_numpy() + 15_000)
    assert len(lk.knndm(make_point_study(PATCHES[["x", "y"]][1:]), targets, 2)) == 2
    unbalanced = make_point_study(PATCHES[["x", "y"]].iloc[[0] * 90 + list(range(10, 110, 10))])
    with pytest.raises(lk.LabkitError, match="fullest location holds 90%"):
        lk.knndm(unbalanced, targets)
    assert len(lk.knndm(unbalanced, targets, max_share=0.95)) == 5


@pytest.mark.parametrize(("design", "limit"), [(lk.nndm, 50_000), (lk.knndm, 2_000_000)])
def test_matching_rejects_oversized_study(design, limit):
    xy = np.random.default_rng(0).uniform(0, 1e5, (limit + 1, 2))
    with pytest.raises(lk.LabkitError, match=f"{limit:,}"):
        design(make_point_study(xy), make_table(xy[:50]))


@pytest.mark.slow
def test_knndm_sampled_search_matches_as_well_as_exact_search(monkeypatch):
    study, targets = make_patch_study(PATCHES[:200]), PATCHES[["x", "y"]] + 15_000
    expected = lk.knndm(study, targets).info["W"]
    monkeypatch.setattr("labkit.designs.knndm._MAX_EXACT_LOCATIONS", 0)
    assert lk.knndm(study, targets).info["W"] == pytest.approx(expected, rel=0.05)


def test_nndm_folds_store_no_rows_and_refuse_an_oversized_registry(monkeypatch):
    study = make_patch_study(PATCHES[:200])
    folds = lk.nndm(study, PATCHES[["x", "y"]] + 15_000).named("map") + lk.random_folds(study)
    restricted = folds["map"].on(study.restricted_to(study.rows[:100]))
    for design, row_count in ((folds["map"], 200), (restricted, 100)):
        assert {len(f.train) + len(f.buffer) + 1 for f in design} == {row_count}
        assert all(callable(vars(fold)[role]) for fold in design for role in ("train", "buffer"))
    monkeypatch.setattr("labkit.designs.folds.MAX_REGISTRY_ROWS", 200 * 199)
    with pytest.raises(lk.LabkitError, match="Use knndm"):
        folds.registry  # noqa: B018
