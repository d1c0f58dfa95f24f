"""The block-size sweep."""

from functools import partial

import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsRegressor
from spatial_data import PATCHES, make_patch_study

import labkit as lk
from labkit.evaluation.sweep import Sweep

make_blocks = partial(lk.spatial_blocks, size=20_000)


def test_sweep_plateaus_when_blocks_contain_clusters():
    study, model = make_patch_study(), KNeighborsRegressor(3)
    sweep = lk.block_size_sweep(study, [40_000, 100, 30_000, 20_000], model, n_jobs=1)
    scores = sweep.table.set_index("size")["mae"]
    assert list(scores.index) == [0, 100, 20_000, 30_000, 40_000]
    assert scores[[0, 100]].max() < 1 < 3 < scores[20_000]
    assert sweep.plateau == 20_000
    expected = lk.evaluate(study, make_blocks(study, seed=1), model).metrics["mae"].iloc[-1]
    assert sweep.runs.set_index(["size", "seed"])["mae"][20_000, 1] == expected


def test_sweep_has_no_plateau_for_falling_score():
    runs = pd.DataFrame(
        {"size": [0, 1e3, 5e3, 9e3], "n_blocks": 9, "accuracy": [0.9, 0.8, 0.7, 0.6]}
    )
    assert Sweep(runs, "accuracy").plateau is None
    assert "no plateau" in repr(Sweep(runs, "accuracy"))


def test_sweep_default_sizes_give_enough_blocks():
    sweep = lk.block_size_sweep(
        make_patch_study(PATCHES, "cover"), model=DummyClassifier(), repeats=1, n_jobs=1
    )
    assert len(sweep.table) == 8
    assert sweep.table["n_blocks"].min() >= 20
