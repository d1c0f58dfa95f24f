"""Each judge, on answers worked out here without labkit's helpers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import labkit as lk
from labkit.course.modules import find_module
from labkit.datasets import FEATURES, TARGET, vegetation

MODULE = find_module("temporal")
JUDGES = {each.name: each for each in MODULE.exercises if not each.name.startswith("quiz_")}

DATA = vegetation()
PAST, FUTURE = DATA.query("year < 2025"), DATA.query("year == 2025")
NUMBERS = [*FEATURES, TARGET]
RAINY = DATA.query("not (year == 2023 and site == 'site-a')").sort_values("observation_date")
FIRST_SPLIT = RAINY["year"].iloc[next(TimeSeriesSplit(2).split(RAINY))[0]]
SITE_B = DATA.query("site != 'site-b' and year == 2023")
DESIGNS = ["new_site_future", "random", "rolling_origin", "new_site"]


def compute_residuals(year):
    past, future = DATA[DATA["year"] < year], DATA[DATA["year"] == year]
    model = lk.fixed_model().fit(past[FEATURES], past[TARGET])
    return model.predict(future[FEATURES]) - future[TARGET]


def select_ids(query):
    return DATA.query(query)["observation_id"]


RESIDUALS = compute_residuals(2025)
MAE, RMSE = RESIDUALS.abs().mean(), np.sqrt((RESIDUALS**2).mean())
BASELINE_MAE = (PAST[TARGET].mean() - FUTURE[TARGET]).abs().mean()
BIAS = RESIDUALS.groupby(DATA["spatial_block"]).mean()
SITE_BIAS = compute_residuals(2024).groupby(DATA["site"]).mean()

# For each exercise: the answers to accept, then wrong ones with a phrase of the feedback.
ANSWERS = {
    "skill_2025": (
        [0.6, np.float32(0.5996), pd.Series([0.5996])],
        [
            (MAE / BASELINE_MAE, "Subtract"),
            (1 - BASELINE_MAE / MAE, "upside down"),
            (BASELINE_MAE - MAE, "gain in cm"),
            (60, "percentage"),
            (0.5, "Give one number"),
            (1 - RMSE / BASELINE_MAE, "RMSE"),
            (1 - MAE / (DATA[TARGET].mean() - FUTURE[TARGET]).abs().mean(), "seen 2025"),
        ],
    ),
    "bias_by_block": (
        [BIAS, BIAS.sort_values().round(2), BIAS.to_dict(), BIAS.to_frame()],
        [
            (-BIAS, "flipped"),
            (RESIDUALS.abs().groupby(DATA["spatial_block"]).mean(), "MAE"),
            (RESIDUALS.groupby(DATA["site"]).mean(), "sites"),
            (BIAS[1:], "16 blocks"),
        ],
    ),
    "share_too_tall": (
        [0.0875, 0.09],
        [(14, "number of plots"), (8.75, "percentage"), (0.0, "`past`"), (13 / 160, "Compare")],
    ),
    "changed_role": (
        [
            set(select_ids("year == 2024")),
            select_ids("year == 2024"),
            select_ids("year == 2024").to_numpy(),
        ],
        [
            (select_ids("year < 2025"), "all that fold 2"),
            (set(), "There are some"),
            (range(160), "ids"),
        ],
    ),
    "window_years": (
        [[2021, 2022, 2023], range(2021, 2024), {"2023", "2022", "2021"}, np.arange(2021, 2024)],
        [([2022, 2023, 2024], "quality control"), (range(2018, 2024), "expands"), (2023, "three")],
    ),
    "rows_from_2024": (
        [(FIRST_SPLIT == 2024).sum()],
        [(len(FIRST_SPLIT), "whole training set"), (120, "from 2023"), (29, "count")],
    ),
    "allowed_means": (
        [PAST[NUMBERS].mean(), PAST[NUMBERS[::-1]].mean().round(2)],
        [(DATA[NUMBERS].mean(), "include 2025"), (FUTURE[NUMBERS].mean(), "nobody knows")],
    ),
    "ready_by_november": (
        [["ndvi_best_pixel", *FEATURES]],
        [
            (FEATURES, "one more"),
            ("ndvi_best_pixel", "so are those"),
            (["ndvi_best_pixel", "mowing_priority", *FEATURES], "not released"),
        ],
    ),
    "case_e_mechanism": (
        ["management", " Management"],
        [("sensor", "processing_version"), (["management", "sensor"], "exactly one")],
    ),
    "matching_designs": (
        [DESIGNS, ("New site future", "random", "chronological", "new-site")],
        [(DESIGNS[::-1], "request 1"), ([*DESIGNS[:3], "random"], "request 4"), ("random", "list")],
    ),
    "site_b_training": (
        [SITE_B, SITE_B[::-1].set_index("observation_id"), SITE_B["observation_id"]],
        [
            (DATA.query("year == 2023"), "40 rows from site-b"),
            (PAST.query("site != 'site-b'"), "120 rows from 2024"),
            (SITE_B[1:], "120 rows may train"),
        ],
    ),
    "sites_to_review": (
        [SITE_BIAS.index[SITE_BIAS < -1.5]],
        [([], "absolute"), (SITE_BIAS.index, "not in 2024"), (["nowhere"], "Name the sites")],
    ),
    "persistence_mae": ([3.5], [(0.5, "bias"), (12.5**0.5, "RMSE"), (8 / 3, "no fold assesses")]),
    "years_needed": ([48], [(24, "square root of 2"), (36, "total"), (4, "factor")]),
    "yearly_coverage": (
        [{2026: 1, 2027: 0.5}],
        [({2026: 0, 2027: 0.5}, "misses"), ({2026: 2, 2027: 1}, "counts"), (0.75, "each year")],
    ),
}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    work = MODULE.create_work(tmp_path_factory.mktemp("lesson"))
    levels = {"year": [2013, 2014, 2015], "last_level": [1, 4, -3], "level_cm": 0}
    errors = {"year": [2026, 2026, 2027, 2027], "error": [1, 3, 2, 4]}
    work.namespace = {"record": pd.DataFrame(levels), "watch": pd.DataFrame(errors)}
    return work


@pytest.mark.parametrize("name", JUDGES)
def test_exercise_accepts_equivalent_answers(name, work):
    correct, _ = ANSWERS[name]
    assert [JUDGES[name].judge(answer, work) for answer in correct] == [None] * len(correct)


@pytest.mark.parametrize("name", JUDGES)
def test_exercise_explains_likely_mistakes(name, work):
    for answer, phrase in ANSWERS[name][1]:
        assert phrase in (JUDGES[name].judge(answer, work) or "accepted")
