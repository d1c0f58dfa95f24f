"""Worldwide tables, against scikit-learn's haversine distances and pyproj's geodesics."""

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import wasserstein_distance
from sklearn.metrics.pairwise import haversine_distances

import labkit as lk
from labkit.designs.blocks import get_block_codes
from labkit.evidence.spatial_audits import audit_blocks

ROLES = {"x": "lon", "y": "lat", "crs": 4326}
GEOD = pyproj.Geod(ellps="WGS84")


def make_uniform_points(count, seed=0):
    u, v = np.random.default_rng(seed).uniform(-1, 1, (2, count))
    return pd.DataFrame({"lon": 180 * u, "lat": np.degrees(np.arcsin(v))})


def get_haversine(first, second):
    radians = (np.radians(table[["lat", "lon"]]) for table in (first, second))
    return haversine_distances(*radians) * 6_371_008.8


@pytest.fixture(scope="module")
def world():
    """Clusters around the globe, including both poles and the 180th meridian."""
    random, centres = np.random.default_rng(1), make_uniform_points(20)
    centres.iloc[:3] = [[0, 90], [0, -90], [180, 10]]
    bearings, lengths = random.uniform(0, 360, 240), random.uniform(0, 6e5, 240)
    lon, lat, _ = GEOD.fwd(*centres.to_numpy().repeat(12, axis=0).T, bearings, lengths)
    table = pd.DataFrame({"lon": lon, "lat": lat, "rain": random.normal(size=240)})
    return table.assign(depth=np.sin(np.radians(4 * lat)) + table["rain"] / 5)


@pytest.fixture(scope="module")
def study(world):
    return lk.Study(world, "depth", ["rain"], **ROLES)


def test_separation_matches_haversine_and_geodesic(world, study):
    folds = lk.spatial_blocks(study, 3e6)
    for fold, row in zip(folds, lk.separation(folds).itertuples(), strict=True):
        assess, train = world.iloc[fold.assess], world.iloc[fold.train]
        pairs = assess.merge(train, how="cross")[["lon_x", "lat_x", "lon_y", "lat_y"]]
        geodesics = GEOD.inv(*pairs.to_numpy().T)[2]
        assert row.median_m == pytest.approx(np.median(get_haversine(assess, train).min(axis=1)))
        assert row.nearest_m == pytest.approx(geodesics.min(), rel=study.crs.error)


@pytest.mark.parametrize("metres", [2e5, 5e6])
def test_buffer_matches_haversine(world, study, metres):
    folds = lk.random_holdout(study, share=0.02)
    (before,), (after,) = folds, lk.with_buffer(folds, metres)
    distances = get_haversine(world.iloc[before.train], world.iloc[before.assess]).min(axis=1)
    assert_array_equal(after.buffer, before.train[distances <= metres])
    assert len(after.buffer)


def test_variogram_matches_haversine(world, study):
    result, (first, second) = lk.variogram(study, cutoff=1.5e7), np.triu_indices(len(world), 1)
    distances, depth = get_haversine(world, world)[first, second], world["depth"].to_numpy()
    pairs = pd.DataFrame({"distance": distances, "gamma": (depth[first] - depth[second]) ** 2 / 2})
    expected = pairs.groupby(pd.cut(distances, np.linspace(0, 1.5e7, 16)), observed=True).mean()
    assert_allclose(result.table[["distance", "semivariance"]], expected)


@pytest.mark.parametrize("design", [lk.knndm, lk.nndm])
def test_matching_uses_great_circle_distances(world, study, design):
    targets, distances = make_uniform_points(500, 2), get_haversine(world, world)
    folds, expected = design(study, targets), get_haversine(targets, world).min(axis=1)
    actual = np.concatenate([distances[np.ix_(f.assess, f.train)].min(axis=1) for f in folds])
    assert folds.info["W"] == pytest.approx(wasserstein_distance(actual, expected))
    assert folds.info["W"] < expected.mean() / 3
    assert lk.audit_folds(lk.Folds.load(study, folds.registry)).ok


def test_blocks_have_similar_area_and_diameter_at_every_latitude():
    points = make_uniform_points(40_000)
    codes = get_block_codes(lk.Study(points, **ROLES).xy, 2e6)
    assert_allclose(np.bincount(codes), 40_000 * 4e12 / 5.1e14, rtol=0.25)
    for _, block in points[:4000].groupby(codes[:4000]):
        assert get_haversine(block, block).max() < 2 * 2e6


def test_study_gives_one_location_to_each_pole_and_to_the_180th_meridian():
    table = pd.DataFrame(
        {"lon": [10, -135, 180, -180, 0, 77, 200, -160], "lat": np.repeat([90, 5, -90, 40], 2)}
    )
    xy = lk.Study(table, **ROLES).xy
    assert_array_equal(xy[::2], xy[1::2])


@pytest.mark.parametrize("crs", ["ESRI:54009", "EPSG:8857"])
def test_study_reads_world_projections(world, study, crs):
    points = geopandas.GeoSeries.from_xy(world["lon"], world["lat"], crs=4326).to_crs(crs)
    assert_allclose(lk.Study(geopandas.GeoDataFrame(geometry=points)).xy, study.xy, atol=1)


def test_audits_and_claims_tell_blocks_from_shuffles(study):
    blocks, shuffled = lk.spatial_blocks(study, 3e6, buffer=5e5), lk.random_folds(study)
    assert lk.audit_folds(blocks + shuffled).ok and audit_blocks(blocks, 3e6, 5e5).ok
    assert lk.audit_folds(lk.Folds.load(study, blocks.registry)).ok
    assert {f.check for f in audit_blocks(shuffled, 3e6, 5e5).findings} == {"split_block", "buffer"}
    for folds, name in ((shuffled, "spatial_blocks"), (shuffled, "knndm"), (blocks, "random")):
        assert not lk.audit_folds(lk.Folds.load(study, folds.named(name).registry)).ok
    claims = lk.claim_matrix(blocks + shuffled)
    assert claims["new", "represented"].design == "spatial_blocks"
    assert claims["known", "represented"].design == "random"


def test_maps_and_geopackage_use_degrees(world, study, tmp_path):
    folds = lk.spatial_blocks(study, 3e6)
    assert lk.plot_fold_map(folds, 1).get_supxlabel() == "Longitude (°)"
    assert lk.plot_applicability(lk.applicability(study, folds, world)).axes[1].get_ylim()[1] < 120
    lk.write_geopackage(folds, path := tmp_path / "folds.gpkg")
    points, blocks = (lk.read_table(path, sheet=name) for name in ("spatial_blocks", "blocks"))
    assert_allclose(points.get_coordinates(), world[["lon", "lat"]], atol=1e-6)
    joined = points.sjoin(blocks)
    assert len(joined) == len(world) and joined["fold_left"].equals(joined["fold_right"])


@pytest.mark.slow
def test_validate_accepts_a_worldwide_table(world, tmp_path):
    table = world.assign(wet=world["depth"] > 0).drop(columns="depth")
    table.loc[0, "lon"] = np.nan
    result = lk.validate(table, target="wet", output_directory=tmp_path, **ROLES)
    assert result.claims["new", "represented"].design == "spatial_blocks"
