"""One contract, which every design must keep on any table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import labkit as lk

GRID = (
    pd.DataFrame(
        [(x, y) for x in range(0, 9001, 1000) for y in range(0, 9001, 1000)], columns=["x", "y"]
    )
    + 500_000
)
FORWARD = {
    "chronological": lk.chronological_holdout,
    "rolling_origin": lk.rolling_origin,
    "sliding_window": lambda study: lk.rolling_origin(study, window=2),
    "rolling_origin with a gap": lambda study: lk.rolling_origin(study, gap=1),
    "new_site_future": lk.new_site_future,
    "new_site_future in groups": lambda study: lk.new_site_future(study, n_folds=2),
}
DESIGNS = FORWARD | {
    "random_holdout": lk.random_holdout,
    "random_folds": lk.random_folds,
    "new_site": lk.leave_group_out,
    "new_site in groups": lambda study: lk.leave_group_out(study, n_folds=2),
    "leave_year_out": lambda study: lk.leave_group_out(study, by="year"),
    "spatial_blocks": lambda study: lk.spatial_blocks(study, size=1000, n_folds=3),
    "stratified blocks": lambda study: lk.spatial_blocks(
        study, size=1000, n_folds=3, stratify=True
    ),
    "knndm": lambda study: lk.knndm(study, GRID, n_folds=3),
    "nndm": lambda study: lk.nndm(study, GRID),
}


@st.composite
def generate_tables(draw):
    """Uneven sites and years, with missing targets, shared positions and points on block edges."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows, n_sites = draw(st.integers(40, 90)), draw(st.integers(3, 6))
    years = sorted({2010, 2011, 2013} | draw(st.sets(st.integers(2008, 2018), max_size=3)))
    site = np.append(np.arange(18) % n_sites, rng.integers(n_sites, size=n_rows - 18))
    year = np.append(np.repeat([2010, 2011, 2013], 6), rng.choice(years, n_rows - 18))
    xy = (
        500_000
        + 3000 * np.column_stack([site % 3, site // 3])
        + 250 * rng.integers(0, 9, (n_rows, 2))
    )
    table = pd.DataFrame(
        {
            "id": [f"r{n}" for n in rng.permutation(n_rows)],
            "site": site,
            "x": xy[:, 0],
            "y": xy[:, 1],
        }
    )
    table["date"] = pd.to_datetime(year.astype(str)) + pd.to_timedelta(
        rng.choice([0, 180, 364], n_rows), "D"
    )
    table["cover"] = np.append(["oak", "ash"] * 9, rng.choice(["oak", "ash", None], n_rows - 18))
    return table


def make_study(table):
    return lk.Study(table, "cover", id="id", time="date", site="site", x="x", y="y")


def list_fold_ids(folds):
    ids = folds.study.ids
    return [
        (f.design, f.name, f.cutoff, *(set(ids[rows]) for rows in (f.train, f.assess, f.buffer)))
        for f in folds
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(table=generate_tables(), metres=st.sampled_from([0, 250, 600]))
def test_design_satisfies_contract(name, table, metres):
    def split(rows):
        folds = DESIGNS[name](make_study(rows))
        return lk.with_buffer(folds, metres) if metres else folds

    plain = DESIGNS[name](make_study(table))
    distance = cdist(table[["x", "y"]], table[["x", "y"]])
    near = [
        distance[np.ix_(f.train, f.assess)].min(axis=1) <= metres
        if metres
        else np.zeros(len(f.train), bool)
        for f in plain
    ]
    if any(rows.all() for rows in near):
        with pytest.raises(lk.LabkitError, match="buffer"):
            split(table)
        return

    folds = split(table)
    for fold, before, buffered in zip(folds, plain, near, strict=True):
        rows = np.concatenate([fold.train, fold.assess, fold.buffer])
        assert len(set(rows)) == len(rows), "roles overlap"
        assert len(fold.train) and len(fold.assess), "a fold is empty"
        assert table["cover"].iloc[rows].notna().all(), "a row without a target is used"
        assert fold.assess.tolist() == before.assess.tolist()
        assert fold.train.tolist() == before.train[~buffered].tolist(), "the buffer is not exact"
        if name in FORWARD:
            trained, assessed = table["date"].iloc[fold.train], table["date"].iloc[fold.assess]
            assert trained.max() <= fold.cutoff < assessed.min()
            assert trained.max().year < assessed.min().year
    assert list_fold_ids(split(table.sample(frac=1, random_state=0))) == list_fold_ids(folds), (
        "row order matters"
    )
    loaded = lk.Folds.load(folds.study, folds.registry)
    assert list_fold_ids(loaded) == list_fold_ids(folds)
    assert lk.audit_folds(folds).findings == lk.audit_folds(loaded).findings == ()
