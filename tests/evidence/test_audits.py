"""Each standard design name is audited from its rows, also when loaded without `info`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from spatial_data import PATCHES, make_patch_study, make_point_study

import labkit as lk
from labkit.workflows.plan import plan_designs

TABLE = PATCHES.assign(
    date=pd.date_range("2023-01-01", periods=600, freq="40h")[np.arange(600) * 7 % 600],
    tile=PATCHES["x"] // 100_000,
    area=PATCHES["y"] // 100_000,
)
STUDY = make_patch_study(TABLE, time="date", site="patch", block="area")
SMALL_STUDY = STUDY.restricted_to(np.arange(80))
TARGETS = PATCHES[["x", "y"]] + 15_000


def reload_folds(folds):
    return lk.Folds.load(folds.study, folds.registry)


def get_check_ids(folds):
    return {finding.check for finding in lk.audit_folds(reload_folds(folds)).findings}


def move_to_training(folds, fold_index, select):
    """Move the buffer rows at the indices `select` of one fold into its training set."""
    fold = folds.folds[fold_index]
    train, buffer = np.union1d(fold.train, fold.buffer[select]), np.delete(fold.buffer, select)
    edited = replace(fold, train=train, buffer=buffer)
    return replace(folds, folds=tuple(edited if each is fold else each for each in folds))


@pytest.mark.parametrize(
    ("name", "check_id"),
    [
        ("chronological", "forward"),
        ("rolling_origin", "forward"),
        ("sliding_window", "forward"),
        ("new_site", "new_site"),
        ("new_site_future", "new_site"),
        ("leave_site_out", "new_site"),
        ("leave_one_site_out", "new_site"),
        ("leave_year_out", "new_period"),
        ("leave_period_out", "new_period"),
        ("leave_block_out", "new_group"),
        ("leave_tile_out", "new_group"),
        ("leave_station_out", "new_group"),
        ("leave_one_group_out", "new_group"),
        ("spatial_blocks_future", "forward"),
        ("leave_one_out", "one_row"),
        ("spatial_blocks", "blocked"),
        ("Spatial Blocks", "blocked"),
        ("knndm", "matched"),
        ("nndm", "one_row"),
    ],
)
def test_audit_folds_rejects_renamed_random_folds(name, check_id):
    folds = lk.random_folds(STUDY).named(name)
    assert {f.check for f in lk.audit_folds(folds).findings} == get_check_ids(folds) == {check_id}


@pytest.mark.parametrize("by", ["site", "block", "year", "period", "tile", "date", "cover"])
def test_audit_folds_passes_group_designs(by):
    assert not get_check_ids(lk.leave_group_out(STUDY, by, n_folds=2))


@pytest.mark.parametrize(
    "folds",
    [
        lk.leave_group_out(STUDY, n_folds=5),
        lk.leave_group_out(STUDY, "year"),
        lk.spatial_blocks(make_patch_study(), 2000),
        lk.chronological_holdout(lk.Study(TABLE, time="date", period="month"), "2024-06").on(
            lk.Study(TABLE, time="date")
        ),
    ],
    ids=["sites", "years", "blocks", "dates"],
)
def test_audit_folds_rejects_structured_folds_named_random(folds):
    assert get_check_ids(folds.named("random")) == {"shuffled"}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("row_count", [60, 400])
def test_audit_folds_distinguishes_blocks_from_shuffle_on_uniform_points(row_count, seed):
    study = make_point_study(np.random.default_rng(seed).uniform(0, 100_000, (row_count, 2)))
    shuffled = lk.random_folds(study, seed=seed)
    assert not get_check_ids(shuffled + lk.spatial_blocks(study, 21_345, seed=seed))
    assert get_check_ids(shuffled.named("spatial_blocks")) == {"blocked"}
    assert not get_check_ids(shuffled.named("knndm")), "kNNDM shuffles unclustered rows"


def test_audit_folds_matches_unknown_group_name_to_any_role():
    sites, years = lk.leave_group_out(STUDY, n_folds=3), lk.leave_group_out(STUDY, "year")
    assert not get_check_ids(sites.named("leave_station_out") + years.named("leave_season_out"))
    assert not get_check_ids(lk.random_folds(SMALL_STUDY, 80).named("leave_one_out"))


def test_audit_folds_requires_future_blocks_to_be_forward_and_blocked():
    name = "spatial_blocks_future"
    assert not get_check_ids(plan_designs(STUDY, block_size=20_000, buffer=25_000).folds[name])
    assert get_check_ids(lk.spatial_blocks(STUDY, 20_000).named(name)) == {"forward"}
    revisited = make_patch_study(PATCHES.assign(year=2024 + np.arange(600) % 2), time="year")
    assert get_check_ids(lk.chronological_holdout(revisited).named(name)) == {"blocked"}


def test_audit_folds_finds_one_split_location():
    study = make_point_study(PATCHES[["x", "y"]][::10].to_numpy().repeat(3, axis=0))
    folds = lk.spatial_blocks(study, 100)
    assert not get_check_ids(folds)
    first, *others = folds
    first = replace(first, train=np.union1d(first.train, first.assess[:1]), assess=first.assess[1:])
    assert get_check_ids(replace(folds, folds=(first, *others))) == {"blocked"}


def test_audit_folds_uses_block_size_from_info():
    folds = lk.spatial_blocks(STUDY, 10_000).with_info(size=100_000)
    assert {finding.check for finding in lk.audit_folds(folds).findings} == {"split_block"}


@pytest.mark.parametrize("name", ["spatial_blocks", "knndm", "new_site", "leave_year_out"])
def test_audit_folds_rejects_unverifiable_name(name):
    (finding, *_) = lk.audit_folds(lk.random_folds(lk.Study(PATCHES)).named(name)).findings
    assert "cannot be shown" in finding.message


def test_audit_folds_checks_nndm_exclusions():
    folds = lk.nndm(SMALL_STUDY, TARGETS)
    assert not get_check_ids(folds + lk.knndm(SMALL_STUDY, TARGETS))
    fold = folds.folds[0]
    nearest = np.linalg.norm(STUDY.xy[fold.buffer] - STUDY.xy[fold.assess], axis=1).argmin()
    assert get_check_ids(move_to_training(folds, 0, [nearest])) == {"nearest_excluded"}
    assert get_check_ids(lk.random_folds(SMALL_STUDY, 80).named("nndm")) == {"matched"}


@pytest.mark.parametrize("select", [slice(None), slice(0, 1)])
@pytest.mark.parametrize("name", ["spatial_blocks", "custom"])
def test_audit_folds_finds_buffer_rows_in_training(name, select):
    folds = lk.spatial_blocks(STUDY, 20_000, buffer=25_000).named(name)
    assert not get_check_ids(folds)
    edited = move_to_training(folds, 2, select)
    assert {f.check for f in lk.audit_folds(edited).findings} == get_check_ids(edited) == {"buffer"}


def test_audit_folds_accepts_buffer_as_time_gap():
    role = TABLE["date"].dt.year.map({2023: "train", 2024: "buffer", 2025: "assess"})
    registry = TABLE[["id"]].assign(design="chronological", fold=1, role=role)
    assert lk.audit_folds(lk.Folds.load(STUDY, registry)).ok


@pytest.mark.parametrize(
    ("cutoff", "is_valid"),
    [
        ("2024-08-01", True),
        ("2024-08-01 00:00:00", True),
        ("2024-08-01 09:00", False),
        ("2024-08", True),
        (2024, True),
        ("2025-01-01", True),
        ("2025-06-30", True),
        ("2025-06", True),
        ("2025-07-01 09:00", True),
        ("2025-07-01 09:00+00:00", False),
        ("2025-07-01", False),
        ("2025-07", False),
        (2025, False),
        ("2024-07-31", False),
    ],
)
def test_audit_folds_requires_cutoff_between_roles(cutoff, is_valid):
    times = pd.to_datetime(["2024-08-01 10:00", "2025-07-01 10:00"]).tz_localize("Europe/Oslo")
    study = lk.Study(pd.DataFrame({"time": times}), time="time")
    folds = lk.Folds.load(study, lk.chronological_holdout(study).registry.assign(cutoff=cutoff))
    assert [f.check for f in lk.audit_folds(folds).findings] == ([] if is_valid else ["cutoff"])


def test_audit_folds_passes_named_periods_within_one_day():
    times = ["2024-06-01 22:00", "2024-06-02 00:00", "2024-06-02 06:00", "2024-06-02 14:00"]
    table = pd.DataFrame({"time": times, "shift": ["night", "night", "morning", "noon"]})
    assert not get_check_ids(lk.rolling_origin(lk.Study(table, time="time", period="shift")))
