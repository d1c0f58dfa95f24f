"""Each judge on correct answers in other forms, and on the wrong ones that it should recognise."""

import numpy as np
import pytest

import labkit as lk
from labkit.course.modules import find_module, list_bundled_modules
from lessons.spatial.support.chips import chips, create_chip_study

EXERCISES = {exercise.name: exercise for exercise in find_module("spatial").exercises}
CHIPS = chips()
IDS, FOLD = CHIPS["chip_id"], lk.spatial_blocks(create_chip_study(CHIPS), 20_000).folds[0]
CLUSTERS = CHIPS.groupby("land_cover")["cluster"].nunique()

# For each exercise: the answers to accept, then wrong ones with a phrase of the feedback.
ANSWERS = {
    "blocks_at_50_km": (
        [93, np.int64(93)],
        [(144, "whole grid"), (12, "strips"), (138, "20 km"), (94, "pairs")],
    ),
    "buffer_cost": (
        [73 / 1600, 0.05],
        [(0.954, "stays"), (73, "number of chips"), (0.0, "metres")],
    ),
    "biomass_block_size": (
        [30_000, 3e4],
        [(30, "kilometres"), (20_000, "Round up"), (100_000, "far beyond"), (26_600, "four")],
    ),
    "clusters_per_class": (
        [CLUSTERS, CLUSTERS.sort_values(), CLUSTERS.to_dict()],
        [(CHIPS["land_cover"].value_counts(), "chips"), (CLUSTERS[:4], "five classes")],
    ),
    "region_spread": ([0.13], [(-0.131, "positive"), (0.055, "deviation"), (0.757, "mean")]),
    "same_ground": ([0.776, 0.78], [(0, "`cluster`"), (0.5, "between 0 and 1")]),
    "may_tune": (
        [IDS[FOLD.train], set(IDS[FOLD.train])],
        [(IDS[FOLD.assess], "no say"), (IDS, "includes"), (FOLD.train, "positions")],
    ),
    "local_median_km": ([0.9, 0.906], [(906, "in km"), (0.9613, "mean")]),
    "places_needed": ([1600, 1537], [(400, "4 points"), (800, "squared"), (32, "Square")]),
    "accuracy_inside": ([0.78], [(0.2615, "outside"), (0.7392, "share of the map")]),
}


@pytest.fixture(scope="module")
def work(spatial, tmp_path_factory):
    return spatial.create_work(tmp_path_factory.mktemp("lesson"))


@pytest.mark.parametrize("name", [name for name in EXERCISES if not name.startswith("quiz_")])
def test_exercise_accepts_correct_and_explains_wrong_answers(name, work):
    correct, wrong = ANSWERS[name]
    for answer, phrase in [*((answer, "accepted") for answer in correct), *wrong]:
        assert phrase in (EXERCISES[name].judge(answer, work) or "accepted"), answer


def test_exercise_names_are_unique_across_modules():
    others = [module for module in list_bundled_modules() if module.name != "spatial"]
    assert not EXERCISES.keys() & {each.name for module in others for each in module.exercises}
