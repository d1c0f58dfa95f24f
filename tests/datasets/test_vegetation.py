import numpy as np
import pandas as pd
import pytest

import labkit as lk
from labkit.datasets import (
    FEATURES,
    TARGET,
    fresh_plots,
    vegetation,
    vegetation_study,
    with_leaks,
)


def compute_mae(train, assess, features=FEATURES):
    model = lk.fixed_model().fit(train[features], train[TARGET])
    return (model.predict(assess[features]) - assess[TARGET]).abs().mean()


def test_vegetation_equals_fixture():
    pd.testing.assert_frame_equal(lk.load_fixture("vegetation"), vegetation(), check_exact=True)


@pytest.mark.parametrize("seed", [0, 2**32, 2**63, np.int64(5)])
def test_vegetation_is_balanced_and_round_trips_csv(seed, tmp_path):
    table = vegetation(seed)
    table.to_csv(tmp_path / "survey.csv", index=False)
    read = lk.read_table(tmp_path / "survey.csv")
    pd.testing.assert_frame_equal(read, table, check_exact=True)
    assert table.groupby(["site", "spatial_block", "year"]).size().tolist() == [10] * 48
    assert (table["observation_date"].dt.year == table["year"]).all()
    assert table["observation_id"].is_unique
    assert not table["observation_id"].is_monotonic_increasing
    assert not table[TARGET].equals(vegetation()[TARGET])


@pytest.mark.slow
def test_random_split_is_optimistic_for_every_seed():
    def compute_errors(seed):
        study = vegetation_study(vegetation(seed))
        designs = lk.random_holdout, lk.chronological_holdout, lk.leave_group_out
        folds = [design(study) for design in (*designs, lk.new_site_future)]
        rows = lk.evaluate(study, folds).predictions
        return rows["residual"].abs().groupby(rows["design"], sort=False).mean()

    table = pd.DataFrame(map(compute_errors, range(30)))
    assert (table.idxmin(axis="columns") == "random").all()
    assert (table.idxmax(axis="columns") == "new_site_future").sum() >= 26
    assert table.mean().tolist() == pytest.approx([1.76, 2.87, 3.27, 3.92], abs=0.01)


def test_fresh_plots_share_the_sites_but_no_rows():
    data, fresh = vegetation(), fresh_plots()
    assert set(fresh["observation_id"]).isdisjoint(data["observation_id"])
    assert not fresh[TARGET].equals(fresh_plots(draw=1)[TARGET])
    old, new = (table.groupby("spatial_block")[TARGET].mean() for table in (data, fresh))
    assert (old - new).abs().max() < 2


def test_new_sites_are_harder_than_known_ones():
    data, new = vegetation(), fresh_plots(new_sites=50)
    assert new["site"].nunique() == 50
    assert new["spatial_block"].nunique() == 200
    assert set(new["site"]).isdisjoint(data["site"])
    assert compute_mae(data, new) > compute_mae(data, fresh_plots()) + 0.5


def test_fresh_plots_season_effect_depends_on_draw_not_site():
    known_means, new_means = (
        [fresh_plots([2027], new_sites=n, draw=draw)[TARGET].mean() for draw in range(20)]
        for n in (0, 30)
    )
    assert np.std(known_means) > 2
    assert np.corrcoef(known_means, new_means)[0, 1] > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_with_leaks_lowers_error_for_two_of_three_columns(seed):
    table = with_leaks(vegetation(seed), seed)
    past, future = table.query("year < 2025"), table.query("year == 2025")
    gain = {
        name: compute_mae(past, future) - compute_mae(past, future, [*FEATURES, name])
        for name in table.columns[-3:]
    }
    assert gain["ndvi_best_pixel"] > 1.5
    assert gain["mowing_priority"] > 0.6
    assert abs(gain["ndvi_block_composite"]) < 0.4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vegetation(-1), "seed must be a whole number"),
        (lambda: fresh_plots([]), "at least one year"),
        (lambda: fresh_plots([2020]), "at least 2023"),
        (lambda: fresh_plots(new_sites=-1), "new_sites must be"),
    ],
)
def test_generators_reject_invalid_arguments(call, message):
    with pytest.raises(lk.LabkitError, match=message):
        call()
