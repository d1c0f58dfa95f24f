"""The methods give what gstat and CAST give, and real data give their published results."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import labkit as lk


@pytest.fixture(scope="module")
def expected(reference_directory):
    return json.loads((reference_directory / "expected.json").read_text())


def test_variogram_matches_gstat(reference, expected):
    actual = lk.variogram(lk.Study(reference("points"), "z", x="x", y="y"))
    bins = reference("variogram_bins")
    assert_array_equal(actual.table["pairs"], bins["np"])
    assert_allclose(actual.table[["distance", "semivariance"]], bins[["dist", "gamma"]], rtol=1e-12)
    for name in ("nugget", "partial_sill", "range"):
        assert getattr(actual, name) == pytest.approx(expected["variogram"][name], rel=1e-3)


@pytest.mark.parametrize(("suffix", "case"), [("", "n150"), ("_1000", "n1000")])
def test_knndm_matches_cast(reference, expected, suffix, case):
    folds = lk.knndm(lk.Study(reference(f"train{suffix}"), x="x", y="y"), reference("predict"))
    cast_result = reference(f"knndm_folds{suffix}").groupby("fold").indices.values()
    assert {tuple(fold.assess) for fold in folds} == set(map(tuple, cast_result))
    assert folds.info["clusters"] == expected["knndm"][case]["q"]
    assert folds.info["W"] == pytest.approx(expected["knndm"][case]["W"], rel=1e-10)


def test_knndm_returns_random_folds_for_unclustered_rows(reference):
    folds = lk.knndm(lk.Study(reference("train_random"), x="x", y="y"), reference("predict"))
    assert folds.info["random"]
    assert [len(fold.assess) for fold in folds] == [30] * 5


def test_nndm_matches_cast(reference):
    folds = lk.nndm(lk.Study(reference("train"), x="x", y="y"), reference("predict"))
    table, cast_result = lk.separation(folds), reference("nndm_excluded")
    assert_array_equal(table["n_buffer"], cast_result["n_excluded"])
    assert_allclose(table["nearest_m"], cast_result["nearest_kept"], rtol=1e-12)


def test_applicability_matches_cast(reference, expected):
    weights = reference("weights").set_index("feature")["weight"]
    study, new = (
        lk.Study(reference("train_features"), features=list(weights.index)),
        reference("new_features"),
    )
    actual = lk.applicability(study, lk.leave_group_out(study, "fold"), new, weights)
    assert_allclose(actual.di, reference("aoa_new_di")["di"], rtol=1e-12)
    assert_allclose(actual.train_di, reference("aoa_train_di")["di"], rtol=1e-12)
    assert_array_equal(actual.inside, reference("aoa_new_di")["inside"])
    for name in ("threshold", "mean_distance"):
        assert getattr(actual, name) == pytest.approx(expected["aoa"][name], rel=1e-12)
    without_folds, cast_result = (
        lk.applicability(study, None, new, weights),
        expected["aoa"]["without_folds"],
    )
    assert without_folds.threshold == pytest.approx(cast_result["threshold"], rel=1e-12)
    assert without_folds.inside.sum() == cast_result["inside_count"]


def test_landslide_auc_matches_published_values(reference_directory):
    data = lk.read_table(reference_directory / "lsl.csv")
    terrain = ["slope", "cplan", "cprof", "elev", "log10_carea"]
    model, scores = make_pipeline(StandardScaler(), LogisticRegression()), []
    for seed in range(10):
        data["region"] = KMeans(5, init="random", n_init=1, random_state=seed).fit_predict(
            data[["x", "y"]]
        )
        study = lk.Study(data, "lslpts", terrain, x="x", y="y", crs="EPSG:32717")
        designs = [lk.random_folds(study, seed=seed), lk.leave_group_out(study, "region")]
        scores.append(
            lk.evaluate(study, designs, model, n_jobs=1).metrics.query("fold != 'pooled'")
        )
    auc = pd.concat(scores).groupby("design")["auc"].mean()
    assert auc["random"] == pytest.approx(0.810, abs=0.01)
    assert auc["leave_region_out"] == pytest.approx(0.773, abs=0.01)


def test_assign_regions_matches_seoul_districts(reference_directory):
    data = lk.read_table(Path(__file__).parents[2] / "fixtures" / "seoul_temperature.csv")
    stations = data.dropna(subset="station").drop_duplicates("station")
    districts = lk.read_table(reference_directory / "seoul_districts.geojson")
    actual = lk.assign_regions(stations, districts, "name_eng", x="lon", y="lat", crs="EPSG:4326")
    counts = actual.labels.value_counts().reindex(districts["name_eng"], fill_value=0)
    assert actual.outside.empty
    assert np.sum(counts) == 25
    assert counts[counts != 1].to_dict() == {
        "Seongbuk-gu": 3,
        "Seocho-gu": 2,
        "Dobong-gu": 0,
        "Eunpyeong-gu": 0,
        "Jongno-gu": 0,
    }
