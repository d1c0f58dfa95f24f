"""Blocks and buffers, and the cases that other splitters and recipes have had."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import StratifiedGroupKFold, cross_validate
from spatial_data import LATTICE, PATCHES, list_role_ids, make_patch_study, make_point_study

import labkit as lk
from labkit.evidence.spatial_audits import audit_blocks


def get_fold_labels(folds):
    labels = np.full(len(folds.study.data), -1)
    for number, fold in enumerate(folds):
        labels[fold.assess] = number
    return labels


def test_spatial_blocks_assesses_points_on_edges_once():
    corners = np.indices((21, 21)).reshape(2, -1).T * 500 - 5000
    folds = lk.spatial_blocks(make_point_study(corners), 1000)
    assert sorted(np.concatenate([fold.assess for fold in folds])) == list(range(441))


@pytest.mark.parametrize("size", [0.001, 17_321.5, 20_000])
def test_spatial_blocks_uses_requested_size(size):
    xy = np.random.default_rng(0).uniform(-70_000, 45_000, (3000, 2)).repeat(2, axis=0)
    folds = lk.spatial_blocks(make_point_study(xy), size)
    blocks = pd.Series(get_fold_labels(folds)).groupby(list(np.floor(xy / size).T))
    assert folds.info["size"] == size
    assert folds.info["n_blocks"] == blocks.ngroups
    assert blocks.nunique().max() == 1


@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_spatial_blocks_leaves_no_fold_empty(stratify, seed):
    rng = np.random.default_rng(seed)
    block = np.repeat(np.arange(7), rng.choice([1, 2, 3000], 7))
    study = make_point_study(
        np.c_[block, block] * 1000, {"cover": np.array(list("abc"))[block % 3]}, target="cover"
    )
    folds = lk.spatial_blocks(study, 1000, 7, stratify=stratify, seed=seed)
    assert all(len(fold.assess) for fold in folds)


def test_spatial_blocks_suggests_valid_size():
    study = make_point_study(LATTICE)
    with pytest.raises(lk.LabkitError, match="100 km blocks give 4 blocks for 5 folds") as error:
        lk.spatial_blocks(study, 100_000)
    assert len(lk.spatial_blocks(study, float(re.findall(r"size=(\S+)", str(error.value))[0]))) == 5


def test_spatial_blocks_rejects_too_few_locations():
    with pytest.raises(lk.LabkitError, match=r"3 locations, too few .* for 5 blocks"):
        lk.spatial_blocks(make_point_study([[0, 0], [0, 9000], [9000, 0]] * 20), 1000)


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "20 km", None, True])
def test_spatial_blocks_rejects_invalid_lengths(value):
    with pytest.raises(lk.LabkitError, match="block size must be a number of metres"):
        lk.spatial_blocks(make_patch_study(), value)
    with pytest.raises(lk.LabkitError, match="buffer must be a number of metres"):
        lk.spatial_blocks(make_patch_study(), 20_000, buffer=value)


def test_spatial_blocks_rejects_zero_size():
    with pytest.raises(lk.LabkitError, match="more than zero"):
        lk.spatial_blocks(make_patch_study(), 0)


@pytest.mark.parametrize("stratify", [False, True])
def test_spatial_blocks_ignores_row_order(stratify):
    first, second = (
        lk.spatial_blocks(make_patch_study(table, "cover"), 20_000, buffer=9000, stratify=stratify)
        for table in (PATCHES, PATCHES.sample(frac=1, random_state=0))
    )
    assert list_role_ids(first) == list_role_ids(second)


def test_spatial_blocks_balances_folds_and_varies_by_seed():
    study = make_point_study(np.random.default_rng(0).normal(0, 50_000, (20_000, 2)))
    first, second = (lk.spatial_blocks(study, 20_000, seed=seed) for seed in (0, 1))
    assert_allclose(lk.separation(first)["size_ratio"], 1, atol=0.01)
    assert pd.crosstab(get_fold_labels(first), get_fold_labels(second)).max().sum() < 0.6 * 20_000


@pytest.mark.parametrize("size", [10_000, 20_000, 40_000])
def test_spatial_blocks_stratifies_as_well_as_scikit_learn(size):
    xy = np.random.default_rng(0).uniform(0, 300_000, (4000, 2))
    cover = np.digitize(np.sin(xy[:, 0] / 2e4) + np.cos(xy[:, 1] / 3e4), [0, 1, 1.7])
    study = make_point_study(xy, {"cover": cover}, target="cover", task="classification")
    actual = lk.spatial_blocks(study, size, stratify=True).split()
    expected = StratifiedGroupKFold().split(xy, cover, np.floor(xy / size) @ [1000, 1])

    def measure_imbalance(splits):
        counts = [np.bincount(cover[assess], minlength=4) for _, assess in splits]
        return (np.std(counts, axis=0) / np.bincount(cover)).mean()

    assert measure_imbalance(actual) <= measure_imbalance(expected)


def test_spatial_blocks_rejects_stratified_regression():
    with pytest.raises(lk.LabkitError, match="task='classification'"):
        lk.spatial_blocks(make_patch_study(), 20_000, stratify=True)


@pytest.mark.parametrize("metres", [0.5, 1000, 5000, 12_345])
@pytest.mark.parametrize("layout", ["scattered", "lattice", "line", "outlier", "repeated"])
def test_with_buffer_equals_brute_force(layout, metres):
    rng = np.random.default_rng(1)
    xy = rng.uniform(-60_000, 60_000, (2500, 2))
    xy = {
        "scattered": xy,
        "lattice": xy.round(-3),  # many rows lie at exactly the buffer's distance
        "line": xy * [3, 0],
        "outlier": np.vstack([xy, [9e8, 9e8]]),
        "repeated": xy[rng.integers(0, 100, 8000)],
    }[layout]
    plain = lk.spatial_blocks(make_point_study(xy), 30_000)
    for before, after in zip(plain, lk.with_buffer(plain, metres), strict=True):
        near = cdist(xy[before.train], np.unique(xy[before.assess], axis=0)).min(axis=1) <= metres
        assert_array_equal(after.buffer, before.train[near])
        assert_array_equal(after.train, before.train[~near])
        assert_array_equal(after.assess, before.assess)


def test_separation_reports_buffer_cost():
    study = make_point_study(LATTICE)
    for metres, (lower, upper) in {
        2000: (0.05, 0.1),
        5000: (0.1, 0.2),
        15_000: (0.45, 0.65),
    }.items():
        table = lk.separation(lk.spatial_blocks(study, 20_000, buffer=metres))
        assert lower < table["buffer_cost"].mean() < upper
        assert table["n_assess"].sum() == len(LATTICE)


def test_separation_reports_distances_across_block_edges():
    folds = lk.spatial_blocks(make_point_study(LATTICE), 20_000)
    plain, buffered = lk.separation(folds), lk.separation(lk.with_buffer(folds, 5000))
    assert (plain["nearest_m"] == 2000).all()
    assert plain["median_m"].median() < 5000
    assert (buffered["nearest_m"] > 5000).all()


def test_separation_minimum_is_exact_for_large_folds():
    xy = np.random.default_rng(0).uniform(0, 100_000, (40_000, 2))
    study = make_point_study(xy, {"strip": xy[:, 0] // 10_000})
    folds = lk.spatial_blocks(study, 20_000, 3) + lk.leave_group_out(study, "strip")
    distances = [KDTree(xy[fold.train]).query(xy[fold.assess])[0] for fold in folds]
    table = lk.separation(folds)
    assert_allclose(table["nearest_m"], list(map(np.min, distances)))
    assert_allclose(table["median_m"], list(map(np.median, distances)), rtol=0.05)


def test_registry_preserves_buffer(tmp_path):
    study = make_patch_study()
    folds = lk.spatial_blocks(study, 20_000, buffer=25_000)
    folds.save(tmp_path / "registry.csv")
    assert list_role_ids(lk.Folds.load(study, tmp_path / "registry.csv")) == list_role_ids(folds)
    used = cross_validate(
        DummyRegressor(), PATCHES, PATCHES["height"], cv=folds, return_indices=True
    )
    for fold, train in zip(folds, used["indices"]["train"], strict=True):
        assert len(fold.buffer)
        assert_array_equal(train, np.setdiff1d(study.rows, [*fold.assess, *fold.buffer]))


def test_with_buffer_applies_to_forward_design():
    study = make_patch_study(PATCHES.assign(year=[2023, 2024] * 300), site="patch", time="year")
    folds = lk.with_buffer(lk.new_site_future(study, n_folds=5), 30_000)
    assert lk.audit_folds(folds)
    assert lk.separation(folds)["nearest_m"].min() > 30_000
    assert all(set(study.data["year"][fold.buffer]) == {2023} for fold in folds)


def test_with_buffer_accumulates():
    folds = lk.spatial_blocks(make_patch_study(), 20_000)
    twice = lk.with_buffer(lk.with_buffer(folds, 20_000), 30_000)
    assert list_role_ids(twice) == list_role_ids(lk.with_buffer(folds, 30_000))


def test_with_buffer_rejects_empty_training_set():
    with pytest.raises(
        lk.LabkitError, match=r"nothing to train on: none of its 4\d\d training rows"
    ):
        lk.spatial_blocks(make_patch_study(), 20_000, buffer=500_000)


def test_separation_distinguishes_scenes_from_tiles():
    xy = np.tile(LATTICE[::7], (2, 1))
    tile = pd.Series(xy[:, 0] // 70_000).map("T{:.0f}".format)
    study = make_point_study(
        xy, {"tile": tile, "scene": tile + np.repeat(["_0614", "_0803"], len(xy) // 2)}
    )
    assert (lk.separation(lk.leave_group_out(study, "scene"))["median_m"] == 0).all()
    assert (lk.separation(lk.leave_group_out(study, "tile"))["median_m"] > 10_000).all()


def load_labels(study, labels):
    """Folds as a student would build them, from a fold label for each row."""
    parts = [
        pd.DataFrame({"fold": k, "row": study.rows, "role": np.where(labels == k, "test", "train")})
        for k in np.unique(labels)
    ]
    return lk.Folds.load(study, pd.concat(parts))


def get_check_ids(*arguments):
    return {finding.check for finding in audit_blocks(*arguments).findings}


@pytest.mark.parametrize("size", [10_000, 30_000, 70_000])
def test_audit_blocks_passes_shuffled_blocks(size):
    study = make_point_study(LATTICE[::3])
    for seed in range(8):
        assert not get_check_ids(lk.spatial_blocks(study, size, buffer=4000, seed=seed), size, 4000)


def test_audit_blocks_accepts_grid_at_data_origin():
    folds = lk.spatial_blocks(make_point_study(LATTICE - 1000), 20_000)
    assert not get_check_ids(
        load_labels(make_point_study(LATTICE + 7000), get_fold_labels(folds)), 20_000
    )


def test_audit_blocks_finds_single_split_row():
    study = make_point_study(LATTICE)
    labels = get_fold_labels(lk.spatial_blocks(study, 20_000))
    labels[555] = (labels[555] + 1) % 5
    assert get_check_ids(load_labels(study, labels), 20_000) == {"split_block"}


def test_audit_blocks_finds_narrow_buffer():
    folds = lk.spatial_blocks(make_point_study(LATTICE), 20_000, buffer=3000)
    assert get_check_ids(folds, 20_000, 5000) == {"buffer"}
    assert not get_check_ids(folds, 20_000, 4000)  # rows at exactly that distance may stay


@pytest.mark.parametrize(
    "rule",
    [
        pytest.param(lambda column, row: column // 2, id="bands"),
        pytest.param(lambda column, row: row % 5, id="rows"),
        pytest.param(lambda column, row: (column + row) % 5, id="diagonals"),
    ],
)
def test_audit_blocks_finds_stripes(rule):
    assert get_check_ids(
        load_labels(make_point_study(LATTICE), rule(*(LATTICE // 20_000).T)), 20_000
    ) == {"stripes"}


def test_audit_blocks_finds_bands_of_scattered_blocks():
    study = make_point_study(PATCHES[["x", "y"]])
    bands = pd.qcut(np.floor(study.xy / 2000) @ [1000, 1], 5, labels=False)
    assert get_check_ids(load_labels(study, bands), 2000) == {"stripes"}
