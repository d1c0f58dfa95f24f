import json

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fclusterdata

import labkit as lk
from labkit.datasets import FIXTURES
from labkit.spatial.distances import get_nearest_distances
from lessons.spatial.support.chips import (
    BANDS,
    CLASSES,
    CRS,
    TARGET,
    chip_model,
    chips,
    create_chip_study,
    create_regions,
    fresh_chips,
)

XY = ["x_m", "y_m"]


def test_generators_equal_fixtures():
    pd.testing.assert_frame_equal(pd.read_csv(FIXTURES / "chips.csv"), chips())
    assert json.loads((FIXTURES / "regions.geojson").read_bytes()) == create_regions()


def test_blocks_estimate_true_accuracy_and_shuffle_overestimates():
    study, fresh = create_chip_study(chips()), fresh_chips()
    model = chip_model().fit(study.inputs, study.observed.cat.codes)
    truth = (np.array(CLASSES)[model.predict(fresh[BANDS])] == fresh[TARGET]).mean()
    sweep = lk.block_size_sweep(study, [20_000, 30_000], chip_model(), repeats=1, n_jobs=1)
    assert truth == pytest.approx(0.79, abs=0.005)
    assert sweep.table["accuracy"].tolist() == pytest.approx([0.94, 0.79, 0.79], abs=0.015)


def test_regions_have_border_and_outside_chips():
    assignment = lk.assign_regions(
        chips(), lk.load_fixture("regions"), "region", x="x_m", y="y_m", crs=CRS
    )
    assert (assignment.labels.nunique(), len(assignment.on_border), len(assignment.outside)) == (
        5,
        3,
        46,
    )


def test_scene_is_one_date_of_one_tile():
    table = chips()
    assert (table.groupby("scene_id")["tile_id"].nunique() == 1).all()
    assert set(table.groupby("tile_id")["scene_id"].nunique()) == {2}
    assert (table.groupby("tile_id")[XY].agg(np.ptp) < 100_000).all(axis=None)


def test_fresh_chips_respect_within_and_differ_by_draw():
    nearby, survey = fresh_chips(500, within=3000), chips().groupby("cluster")[XY].mean()
    assert 2500 < get_nearest_distances(survey.to_numpy(), nearby[XY].to_numpy(float)).max() < 3800
    assert not fresh_chips(50)[XY].equals(fresh_chips(50, draw=1)[XY])


@pytest.mark.parametrize("arguments", [{"number": 0}, {"within": -1}, {"seed": -1}])
def test_fresh_chips_reject_invalid_arguments(arguments):
    with pytest.raises(lk.LabkitError):
        fresh_chips(**arguments)


def test_student_data_has_exactly_one_rare_class(spatial):
    rare = set()
    for student in map(str, range(20)):
        table = spatial.rubric.data(student)["chips.csv"]
        patch_counts = {
            name: fclusterdata(rows[XY], 5000, "distance").max()
            for name, rows in table.groupby(TARGET)
        }
        rarest = table[TARGET].value_counts().idxmin()
        assert patch_counts.pop(rarest) < 3
        assert len(patch_counts) == 4
        assert min(patch_counts.values()) >= 10
        rare.add(rarest)
    assert len(rare) >= 4


def test_chip_model_ignores_row_and_class_order():
    table = chips()
    train, assess = table[:1600], table[1600:][BANDS]

    def predict(rows, *, sort):
        codes, names = pd.factorize(rows[TARGET], sort=sort)
        return names[chip_model().fit(rows[BANDS], codes).predict(assess)].tolist()

    assert predict(train, sort=True) == predict(train.sample(frac=1, random_state=0), sort=False)
