"""Claims follow from the rows, and the most separated design gives each estimate."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import labkit as lk


def select_rows(survey, query):
    roles = {"id": survey.id, "time": survey.time, "site": survey.site}
    return lk.Study(survey.data.query(query), survey.target, survey.features, **roles)


@pytest.fixture(scope="module")
def plots():
    """300 unique plots in 15 regions, over 6 years. The feature identifies the region."""
    rng = np.random.default_rng(0)
    region = np.arange(300) % 15
    x, y = (rng.uniform(3e5, 7e5, (15, 2))[region] + rng.normal(0, 4000, (300, 2))).T
    dates = pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(2190, size=300), "D")
    table = pd.DataFrame({"plot": np.arange(300), "region": region, "x": x, "y": y, "date": dates})
    height = rng.normal(0, 5, 15)[region] + rng.normal(size=300)
    return table.assign(a=region + rng.normal(0, 0.01, 300), height=height, month=dates.month)


def select_design(key, *designs, model=None):
    """Return the design of the cell `key`, after checking every order and reversed names."""
    selected = set()
    for order in permutations(range(len(designs))):
        folds = [designs[index].named(f"d{position}") for position, index in enumerate(order)]
        evidence = lk.evaluate(folds[0].study, folds, model, n_jobs=1) if model else folds
        claim = lk.claim_matrix(evidence)[key]
        assert len(claim.alternatives) == len(designs) - 1
        selected.add(designs[order[int(claim.design[1])]])
    (design,) = selected
    return design


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        (lk.random_folds, ["known_site_represented_time"]),
        (lk.rolling_origin, ["known_site_future"]),
        (lk.leave_group_out, ["new_site_represented_time"]),
        (lk.new_site_future, ["new_site_future"]),
        (lambda study: lk.leave_group_out(study, "block"), ["known_site_represented_time"]),
        (lambda study: lk.leave_group_out(study, "year"), []),
    ],
)
def test_claim_matrix_ignores_design_names(survey, design, expected):
    for name in ("random", "rolling_origin", "new_site_future"):
        claims = lk.claim_matrix(design(survey).named(name)).claims
        assert [claim.name for claim in claims if claim.estimable] == expected


def test_claim_matrix_prefers_spatial_separation(plots):
    study, key = lk.Study(plots, site="plot", x="x", y="y"), ("new", "represented")
    blocks, buffered = (lk.spatial_blocks(study, 50_000, buffer=buffer) for buffer in (0, 9000))
    sites = lk.leave_group_out(study, n_folds=10)
    assert select_design(key, lk.random_folds(study), sites, blocks) is blocks
    assert select_design(key, blocks, buffered) is buffered
    one_fold = replace(blocks, folds=blocks.folds[:1])
    assert select_design(key, lk.random_folds(study), one_fold) is one_fold


def test_claim_matrix_prefers_temporal_separation(plots):
    study, key = lk.Study(plots, time="date", site="region"), ("known", "future")
    rolling, one_ahead, two_ahead = (lk.rolling_origin(study, gap=gap) for gap in range(3))
    assert select_design(key, rolling, one_ahead, two_ahead) is two_ahead
    is_early = plots["month"].to_numpy() < 10
    embargoed = lk.Folds(
        study, tuple(replace(f, train=f.train[is_early[f.train]]) for f in rolling)
    )
    assert select_design(key, rolling, embargoed) is embargoed
    months = lk.leave_group_out(study, "month")
    assert select_design(("known", "represented"), lk.random_folds(study), months) is months


def test_claim_matrix_prefers_more_rows_at_equal_separation(plots):
    study = lk.Study(plots[plots["date"].dt.year != 2022], time="date", site="region")
    rolling, others = lk.rolling_origin(study), [lk.chronological_holdout(study)]
    others.append(lk.rolling_origin(study, window=3))
    assert select_design(("known", "future"), rolling, *others) is rolling


def test_claim_matrix_prefers_larger_error_without_coordinates(plots):
    study = lk.Study(plots, "height", ["a"], site="plot")
    regions, model = lk.leave_group_out(study, "region", 3), KNeighborsRegressor()
    key = ("new", "represented")
    assert select_design(key, lk.random_folds(study, 2), regions, model=model) is regions


def test_claim_matrix_shows_alternatives_in_every_display(survey, tmp_path):
    folds = lk.rolling_origin(survey) + lk.rolling_origin(survey, gap=1).named("two_ahead")
    result = lk.evaluate(survey, folds, Ridge())
    matrix, expected = lk.claim_matrix(result), f"rolling_origin: MAE {result.metrics.mae[2]:#.3g}"
    lk.write_report(result, tmp_path / "report.md")
    figure_text = " ".join(text.get_text() for text in lk.plot_claims(matrix).axes[0].texts)
    displays = [repr(matrix), matrix._repr_html_(), matrix.table.to_csv(), figure_text]
    for display in [*displays, (tmp_path / "report.md").read_text("utf-8")]:
        assert expected in " ".join(display.split())


def test_claim_matrix_names_design_with_too_few_rows(survey):
    small = lk.random_holdout(survey, 0.01).named("small")
    claim = lk.claim_matrix(lk.random_folds(survey) + small)["known", "represented"]
    assert (claim.design, claim.reason) == (
        "random",
        "small leaves 5 assessed rows, and 20 are needed.",
    )


def test_claim_matrix_needs_two_training_sites(survey):
    study = select_rows(survey, "site in ['site-a', 'site-b']")
    matrix = lk.claim_matrix(lk.evaluate(study, lk.new_site_future(study), Ridge()))
    assert set(matrix.table["status"]) == {"not estimable"}
    assert "single training site" in matrix["new", "future"].reason
    assert np.isnan(matrix["new", "future"].estimate)


def test_known_site_estimate_excludes_late_site(survey):
    study = select_rows(survey, "site != 'site-d' or year == 2025")
    result = lk.evaluate(study, lk.chronological_holdout(study), Ridge())
    expected = result.predictions.query("site != 'site-d'")["residual"].abs().mean()
    claim = lk.claim_matrix(result)["known", "future"]
    assert (claim.n_assess, claim.estimate) == (120, pytest.approx(expected))


def test_claim_matrix_counts_repeated_rows_once(survey):
    registry = lk.rolling_origin(survey).registry.set_index(survey.id)
    folds = lk.Folds.load(survey, pd.concat([registry, registry]))
    assert lk.claim_matrix(folds)["known", "future"].n_assess == 320


def test_large_estimate_has_no_decimal_point():
    study = lk.Study(pd.DataFrame({"height": [847.0, 849.0] * 20, "a": 0.5}), "height", ["a"])
    result = lk.evaluate(
        study, lk.random_folds(study), DummyRegressor(strategy="constant", constant=0)
    )
    assert "MAE 848, " in repr(lk.claim_matrix(result))
