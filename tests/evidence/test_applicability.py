import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from spatial_data import PATCHES, make_patch_study

import labkit as lk


@pytest.mark.parametrize("width", [2, 15])
def test_applicability_matches_brute_force(width):
    rng = np.random.default_rng(0)
    train, new = (pd.DataFrame(rng.normal(50, 9, (n, width))).add_prefix("f") for n in (330, 90))
    train.iloc[1] = train.iloc[0]
    study, weights = lk.Study(train), rng.uniform(0.5, 2, width)
    seen, scaled_new = ((table - train.mean()) / train.std() * weights for table in (train, new))
    actual, scale = lk.applicability(study, None, new, weights), pdist(seen).mean()
    assert_allclose(actual.di, cdist(scaled_new, seen).min(axis=1) / scale, rtol=1e-10)
    assert_allclose(actual.train_di, np.sort(cdist(seen, seen))[:, 1] / scale, rtol=1e-10)


def test_applicability_threshold_grows_with_buffer():
    study = make_patch_study()
    folds = lk.random_folds(study, 20)
    plain, buffered = (
        lk.applicability(study, f, PATCHES) for f in (folds, lk.with_buffer(folds, 3000))
    )
    assert buffered.threshold > 5 * plain.threshold


def test_applicability_excludes_unseen_values():
    table = PATCHES.assign(sensor=1.0, b=PATCHES["b"].mask(PATCHES.index == 9))
    study = lk.Study(table, features=["a", "b", "cover", "sensor"])
    new = table.iloc[[0] * 5].reset_index(drop=True)
    new.loc[0, "cover"] = new.loc[0, "cover"].upper()
    new.loc[1, "cover"], new.loc[2, "sensor"], new.loc[3, "a"], new.loc[4, "cover"] = (
        "ice",
        2,
        None,
        None,
    )
    actual = lk.applicability(study, lk.random_folds(study), new)
    assert_allclose(actual.di, [0, np.inf, np.inf, np.nan, np.nan])
    assert list(actual.inside) == [True, False, False, False, False]
    assert list(np.flatnonzero(np.isnan(actual.train_di))) == [9]


def test_applicability_rejects_invalid_input():
    study = make_patch_study()
    folds = lk.random_folds(study)
    cases = {
        "no column 'b'": (folds, PATCHES[["a"]]),
        "text in the new rows": (folds, PATCHES.assign(a="high")),
        "one weight for each": (folds, PATCHES, {"a": 1}),
        "0 or more": (folds, PATCHES, [1, -0.1]),
        "belongs to one design": (folds + lk.spatial_blocks(study, 20_000), PATCHES),
        "DataFrame with rows": (folds, PATCHES[:0]),
    }
    for cause, arguments in cases.items():
        with pytest.raises(lk.LabkitError, match=cause):
            lk.applicability(study, *arguments)
