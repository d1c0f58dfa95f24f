"""Joining folds, and aligning them with other studies and tables."""

import geopandas
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from spatial_data import PATCHES, list_role_ids, make_patch_study

import labkit as lk

STUDY = make_patch_study()
SMALL = lk.spatial_blocks(STUDY, 10_000)
LARGE = lk.spatial_blocks(STUDY, 30_000, buffer=500).named("large")


def test_join_keeps_info_of_each_design():
    joined = SMALL + LARGE + lk.random_folds(STUDY)
    assert [joined[name].info for name in joined.designs] == [SMALL.info, LARGE.info, {}]
    assert "size" not in joined.info
    assert (lk.random_folds(STUDY) + SMALL).info["size"] == 10_000
    buffered = lk.with_buffer(joined, 200)
    assert [buffered[name].info["buffer"] for name in joined.designs] == [200, 500, 200]


def test_join_rejects_names_that_collide_in_registry():
    with pytest.raises(lk.LabkitError, match="Two designs"):
        SMALL + LARGE.named("Spatial Blocks")


def test_join_keeps_all_rows_beside_restricted_design():
    restricted = lk.random_folds(STUDY.restricted_to(np.arange(100)))
    assert list_role_ids((restricted + SMALL)["spatial_blocks"]) == list_role_ids(SMALL)


def test_write_geopackage_exports_size_of_each_design(tmp_path):
    lk.write_geopackage(SMALL + LARGE, tmp_path / "folds.gpkg")
    for layer, size in {"blocks": 10_000, "large_blocks": 30_000}.items():
        assert set(geopandas.read_file(tmp_path / "folds.gpkg", layer=layer).area) == {size**2}


def test_on_matches_reordered_rows_by_id():
    folds = LARGE.named("Large blocks").on(make_patch_study(PATCHES[::-1]))
    assert (folds.designs, folds.info) == (["Large blocks"], LARGE.info)
    assert list_role_ids(folds) == list_role_ids(LARGE)


def test_restricted_study_uses_only_its_rows():
    study, folds = STUDY.restricted_to(np.arange(0, 600, 2)), lk.random_folds(STUDY)
    for restricted in (folds.on(study), lk.Folds.load(study, folds.registry)):
        assert [f.train.tolist() for f in restricted] == [
            f.train[f.train % 2 == 0].tolist() for f in folds
        ]
    assert sorted(lk.evaluate(study, folds, Ridge()).predictions["id"]) == list(PATCHES["id"][::2])


def test_on_drops_folds_emptied_by_restriction():
    folds = lk.leave_group_out(STUDY, by="patch")
    assert [fold.name for fold in folds.on(STUDY.restricted_to(np.arange(20)))] == ["0", "1"]
    with pytest.raises(lk.LabkitError, match="No fold has both"):
        folds.on(STUDY.restricted_to(np.arange(10)))


def test_on_rejects_rows_without_target():
    study = make_patch_study(PATCHES.assign(height=PATCHES["height"].mask(PATCHES.index == 3)))
    with pytest.raises(lk.LabkitError, match=r"p003.* leaves out"):
        SMALL.on(study)


@pytest.mark.parametrize(
    "convert", [lambda X: X, lambda X: X.reset_index(drop=True), np.asarray, lambda X: X * 2]
)
def test_split_accepts_table_without_missing_targets(convert):
    table = PATCHES.assign(height=PATCHES["height"].mask(PATCHES.index % 50 == 3))
    study, complete = make_patch_study(table), table.dropna()
    folds = lk.spatial_blocks(study, 20_000)
    X = convert(complete[["a", "b"]])
    actual = cross_val_predict(Ridge(), X, complete["height"], cv=folds)
    expected = cross_val_predict(
        Ridge(), X, complete["height"], cv=lk.Folds.load(make_patch_study(complete), folds.registry)
    )
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("reset_index", [False, True])
@pytest.mark.parametrize("rows", [slice(1, None), slice(None, 0, -1)])
def test_split_rejects_other_subset_of_same_length(rows, reset_index):
    table = PATCHES.assign(height=PATCHES["height"].mask(PATCHES.index == 3))
    X = table[rows].reset_index(drop=True) if reset_index else table[rows]
    with pytest.raises(lk.LabkitError, match="other rows"):
        lk.random_folds(make_patch_study(table)).split(X)


def test_folds_load_rejects_empty_id_although_study_has_one():
    study = lk.Study(pd.DataFrame({"plot": [0.5, 1.5, None]}), id="plot")
    registry = pd.DataFrame({"fold": 1, "plot": [0.5, None], "role": ["train", "assess"]})
    with pytest.raises(lk.LabkitError, match="'plot' is empty in 1 row"):
        lk.Folds.load(study, registry)
