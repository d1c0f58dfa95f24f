"""Per-class results."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyClassifier
from sklearn.metrics import precision_recall_fscore_support
from sklearn.neighbors import KNeighborsClassifier
from spatial_data import PATCHES, make_patch_study

import labkit as lk

make_blocks = partial(lk.spatial_blocks, size=20_000)


def add_bog_class(patch_numbers):
    return PATCHES.assign(cover=PATCHES["cover"].mask(PATCHES["patch"].isin(patch_numbers), "bog"))


def get_bog_results(study, folds, **options):
    table = lk.class_results(lk.evaluate(study, folds, DummyClassifier()), **options)
    return table.set_index("class").loc["bog"]


def test_class_results_match_scikit_learn():
    study = make_patch_study(PATCHES, "cover")
    result = lk.evaluate(study, make_blocks(study) + lk.random_folds(study), KNeighborsClassifier())
    for design, table in lk.class_results(result).groupby("design"):
        rows = result.predictions[result.predictions["design"] == design]
        expected = precision_recall_fscore_support(
            rows["observed"], rows["prediction"], average=None
        )
        assert_allclose(table[["precision", "recall", "f1", "n_assess"]].T, expected)


def test_class_results_mark_class_absent_from_training_unmeasured():
    study = make_patch_study(add_bog_class([7]), "cover")
    folds = make_blocks(study, n_folds=3)
    assert any("bog" not in set(study.observed[fold.train]) for fold in folds)
    table = lk.class_results(lk.evaluate(study, folds)).set_index("class")
    assert table["status"].to_dict() == {
        "bog": "unmeasured",
        "forest": "measured",
        "grass": "measured",
    }
    assert table.loc["bog", ["recall", "precision", "f1"]].isna().all()
    assert "1 separate place (over 20 km apart), and 3 are needed" in table.loc["bog", "reason"]


@pytest.mark.parametrize("design", [make_blocks, lk.random_folds])
def test_class_results_need_three_separate_locations(design):
    for patch_numbers, status in (([1, 2], "unmeasured"), ([1, 2, 3], "measured")):
        study = make_patch_study(add_bog_class(patch_numbers), "cover")
        assert get_bog_results(study, design(study))["status"] == status


def test_class_results_count_patch_on_grid_corner_once():
    table = add_bog_class([0])
    table.loc[:9, ["x", "y"]] = 600_000 + np.resize([[1, 1], [1, -1], [-1, 1], [-1, -1]], (10, 2))
    study = make_patch_study(table, "cover")
    assert "1 separate place" in get_bog_results(study, make_blocks(study))["reason"]


def test_class_results_count_sites_without_coordinates():
    study = lk.Study(add_bog_class([1, 2]), "cover", ["a"], site="patch")
    assert "2 sites" in get_bog_results(study, lk.random_folds(study))["reason"]


def test_class_results_need_training_and_assessed_rows():
    table = add_bog_class([1, 2, 3])
    for year, reason in ((2025, "no example in training"), (2024, "Assessed in 0 rows")):
        table["year"] = np.where(table["cover"] == "bog", year, [2024, 2025] * 300)
        study = lk.Study(table, "cover", ["a"], time="year")
        assert reason in get_bog_results(study, lk.chronological_holdout(study))["reason"]
