"""Spatial figures."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsRegressor
from spatial_data import make_patch_study, make_point_study

import labkit as lk
from labkit.plotting.style import ROLE_COLOURS


def test_fold_map_colours_rows_by_role():
    folds = lk.spatial_blocks(make_patch_study(), 40_000, buffer=15_000)
    plot, fold = lk.plot_fold_map(folds, fold=2), folds.folds[1]
    *layers, blocks = plot.axes[0].collections
    offsets = {to_hex(layer.get_facecolor()[0]).upper(): layer.get_offsets() for layer in layers}
    for role in ("train", "assess", "buffer"):
        expected = folds.study.xy[getattr(fold, role)] / 1000
        assert_allclose(np.sort(offsets[ROLE_COLOURS[role]], axis=0), np.sort(expected, axis=0))
    assert len(blocks.get_paths()) == folds.info["n_blocks"]
    assert f"{len(fold.buffer)} in the buffer" in plot.alt
    with pytest.raises(lk.LabkitError, match="no fold 9"):
        lk.plot_fold_map(folds, fold=9)


def test_fold_map_states_sample_size():
    study = make_point_study(np.random.default_rng(0).uniform(0, 1e5, (50_000, 2)))
    title = lk.plot_fold_map(lk.random_folds(study, 10)).legends[0].get_title().get_text()
    assert title == "6 of 10 folds, 20,000 of 50,000 rows drawn"


PLOTS = {
    "fold map": lambda study, folds: lk.plot_fold_map(folds.named("$odd^$") + folds),
    "variogram": lambda study, folds: lk.plot_variogram(lk.variogram(study)),
    "distances": lambda study, folds: lk.plot_distances(folds, study.data[["x", "y"]] + 9000),
    "applicability": lambda study, folds: lk.plot_applicability(
        lk.applicability(study, folds, study.data.shift())
    ),
    "sweep": lambda study, folds: lk.plot_sweep(
        lk.block_size_sweep(study, [1e4, 2e4], KNeighborsRegressor(), repeats=1), truth=5
    ),
}


@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.slow
def test_spatial_plots_have_alt_text_and_units(name):
    study = make_patch_study()
    plot = PLOTS[name](study, lk.spatial_blocks(study, 20_000))
    assert plot.encode_png()
    assert any(character.isdigit() for character in plot.alt)
    assert (plot.get_supxlabel() or plot.axes[-1].get_xlabel()).endswith("(km)")
    assert plot.get_supylabel() or plot.axes[-1].get_ylabel()
