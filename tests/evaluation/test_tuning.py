"""Nested tuning."""

from functools import partial

import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from spatial_data import PATCHES, make_patch_study

import labkit as lk

make_blocks = partial(lk.spatial_blocks, size=20_000)


@pytest.mark.slow
def test_nested_tuning_equals_grid_search_per_fold():
    grid, study = {"n_neighbors": [1, 15, 200]}, make_patch_study()
    design = partial(lk.leave_group_out, by="patch", n_folds=3)
    tuned = lk.nested_tuning(study, design, grid, KNeighborsRegressor(), n_jobs=1)
    X, y = PATCHES[["a", "b"]], PATCHES["height"]
    for fold, choice in zip(tuned.folds, tuned.choices.itertuples(), strict=True):
        subset = PATCHES.iloc[fold.train]
        search = GridSearchCV(
            KNeighborsRegressor(),
            grid,
            cv=design(make_patch_study(subset)),
            scoring="neg_mean_absolute_error",
        )
        search.fit(X.iloc[fold.train], y.iloc[fold.train])
        assert choice.n_neighbors == search.best_params_["n_neighbors"] > 1
        inner = cross_val_predict(
            search.best_estimator_, subset[["a", "b"]], subset["height"], cv=search.cv
        )
        assert choice.inner_mae == pytest.approx((inner - subset["height"]).abs().mean())
        actual = tuned.predictions.query("fold == @fold.name")["prediction"]
        assert_allclose(actual, search.predict(X.iloc[fold.assess]))


def test_nested_tuning_ignores_assessed_rows():
    def run_trials(table):
        grid = {"n_neighbors": [1, 30]}
        tuned = lk.nested_tuning(
            make_patch_study(table),
            partial(make_blocks, n_folds=3),
            grid,
            KNeighborsRegressor(),
            n_jobs=1,
        )
        return tuned.folds.folds[0].assess, tuned.trials["inner_mae"].to_numpy()

    assessed, before = run_trials(PATCHES)
    _, after = run_trials(
        PATCHES.assign(
            height=PATCHES["height"].mask(PATCHES.index.isin(assessed), -PATCHES["height"])
        )
    )
    assert list(before == after) == [True] * 2 + [False] * 4


def test_nested_tuning_notes_untuned_first_forward_fold():
    table = PATCHES.assign(year=[2023, 2024, 2025] * 200).rename(columns={"a": "a [m]"})
    for features in (["a [m]"], ["a [m]", "cover"]):
        study = lk.Study(table, "height", features, time="year")
        tuned = lk.nested_tuning(study, lk.rolling_origin, {"n_estimators": [1, 20]})
        assert tuned.choices["note"][0].startswith("Not tuned")
        assert tuned.choices["n_estimators"][1] == 20
        assert lk.claim_matrix(tuned)["known", "future"].n_assess == 400


def test_nested_tuning_rejects_invalid_design_or_grid():
    study, grid = make_patch_study(), {"max_depth": [2]}
    folds = make_blocks(study)
    cases = {
        "must be a function": (folds, grid),
        "rows that it does not train on": (lambda _: folds, grid),
        "Did you mean 'max_depth'": (make_blocks, {"maxdepth": [2]}),
        "needs a grid": (make_blocks, {"max_depth": 2}),
        "grid is empty": (make_blocks, {}),
        "can be split again": (partial(lk.leave_group_out, by="cover"), grid),
    }
    for cause, arguments in cases.items():
        with pytest.raises(lk.LabkitError, match=cause):
            lk.nested_tuning(study, *arguments)
