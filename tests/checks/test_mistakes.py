"""Each mistake fails the rule that it breaks, for the right reason, and no other rule."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plain_portfolio import (
    FEATURES,
    TARGET,
    append_table,
    build_folds,
    build_metrics,
    build_model,
    build_predictions,
    build_random_split,
    build_registry,
    format_markdown,
    predict_fold,
    rescale_scores,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from labkit.checks import predictions
from labkit.course.loader import import_file
from labkit.datasets import with_leaks
from labkit.evaluation.fitting import Trainer

pytestmark = pytest.mark.slow


def make_fit(prepare=lambda table, data: table[FEATURES], **settings):
    def fit(train, assess, data):
        fitted = build_model(**settings).fit(prepare(train, data).to_numpy(), train[TARGET])
        return fitted.predict(prepare(assess, data).to_numpy())

    return fit


def fit_with_early_stopping(train, assess, data):
    fitted = build_model(early_stopping_rounds=10)
    eval_set = [(assess[FEATURES], assess[TARGET])]
    fitted.fit(train[FEATURES], train[TARGET], eval_set=eval_set, verbose=False)
    return fitted.predict(assess[FEATURES])


def predict_with_swapped_features(train, assess, data):
    swap = {FEATURES[0]: FEATURES[1], FEATURES[1]: FEATURES[0]}
    return predict_fold(train, assess.rename(columns=swap), data)


def build_leave_year_out(data):
    return {
        ("rolling_origin", str(n)): (data.year != year, data.year == year, f"{year - 1}-12-31")
        for n, year in enumerate((2023, 2024, 2025), start=1)
    }


def replace_site_a_training(train):
    def build_fold(data):
        is_site = data.site == "site-a"
        return {
            ("new_site_future", "site-a"): (
                train(data, is_site),
                is_site & (data.year == 2025),
                "2024-12-31",
            )
        }

    return build_fold


def split_in_july(data):
    before = data.observation_date <= "2025-07-15"
    return {("chronological", "1"): (before, ~before, "2025-07-15")}


def overlap_one_row(data):
    train, assess, cutoff = build_folds(data)["chronological", "1"]
    return {("chronological", "1"): (train | (data.index == assess.idxmax()), assess, cutoff)}


def drop_incomplete_rows(data):
    is_complete = data[FEATURES].notna().all(axis=1)
    return {
        key: (a & is_complete, b & is_complete, cutoff)
        for key, (a, b, cutoff) in build_folds(data).items()
    }


def reverse_columns(*columns):
    def edit_table(table):
        for name in columns:
            table[name] = table.groupby(["design", "fold"])[name].transform(
                lambda s: s.values[::-1]
            )
        return table.eval("residual = prediction - observed")

    return edit_table


def average_folds(metrics):
    rolling = metrics.query("design == 'rolling_origin' and fold != 'pooled'")
    mean = (
        rolling.select_dtypes(float)
        .mean()
        .to_frame()
        .T.assign(design="rolling_origin", fold="mean")
    )
    return pd.concat([metrics.query("design != 'rolling_origin'"), mean])[metrics.columns]


def blank_random_predictions(table):
    if "prediction" not in table:
        return table
    return table.assign(prediction=table["prediction"].mask(table["design"] == "random"))


def assess_easy_plots(data):
    train, assess, cutoff = build_folds(data)["new_site_future", "site-a"]
    errors = (data[TARGET] - predict_fold(data[train], data, data)).abs()[assess]
    is_easy = data.index.isin(errors.nsmallest(25).index)
    return {("new_site_future", "site-a"): (train, is_easy, cutoff)}


def append_row(**row):
    return lambda metrics: pd.concat([metrics, metrics.head(1).assign(**row)])


MISTAKES = {
    "a shuffled split called chronological": (
        {"folds": lambda d: {("chronological", "1"): (*build_random_split(d)[:2], "2024-12-31")}},
        "registry.chronological",
        "as in a shuffled split",
    ),
    "a chronological split called random": (
        {"folds": lambda d: {("random", "1"): (d.year < 2025, d.year == 2025, None)}},
        "registry.random",
        "not a shuffled split",
    ),
    "leave-year-out called rolling origin": (
        {"folds": build_leave_year_out},
        "registry.rolling_origin",
        "not forecasting",
    ),
    "a row in both roles": ({"folds": overlap_one_row}, "registry.chronological", "in both roles"),
    "a row in both roles, in the registry alone": (
        {"registry": lambda r: pd.concat([r, r.tail(1).assign(role="train")])},
        "registry.new_site_future",
        "in both roles",
    ),
    "a row listed twice": (
        {"registry": lambda r: pd.concat([r, r.tail(1)])},
        "registry.roles",
        "twice",
    ),
    "a stated cut-off after assessed dates": (
        {"registry": lambda r: r.replace({"2024-12-31": "2025-12-31"})},
        "registry.cutoffs",
        "2025-12-31",
    ),
    "rows cut inside the assessed year": (
        {"folds": split_in_july},
        "registry.chronological",
        "cut-off falls inside",
    ),
    "no cut-offs": (
        {"registry": lambda r: r.drop(columns="cutoff")},
        "registry.cutoffs",
        "states no cut-off",
    ),
    "year and date disagree": (
        {"registry": lambda r: r.assign(year=r.year.where(r.index != 5, 2019))},
        "registry.rows",
        "agree with its date",
    ),
    "rows with gaps dropped": (
        {"folds": drop_incomplete_rows},
        "registry.rows",
        "No fold uses 12 rows",
    ),
    "rows with gaps dropped from training alone": (
        {
            "folds": lambda d: {
                k: (drop_incomplete_rows(d)[k][0], *f[1:]) for k, f in build_folds(d).items()
            }
        },
        "registry.rows",
        "No fold trains on 12 rows",
    ),
    "the 2024 fold missing": (
        {"folds": lambda d: {("rolling_origin", "1"): None}},
        "registry.rolling_origin",
        "no fold that assesses 2024",
    ),
    "a sliding window called expanding": (
        {
            "folds": lambda d: {
                ("rolling_origin", "2"): (d.year == 2024, d.year == 2025, "2024-12-31")
            }
        },
        "registry.rolling_origin",
        "sliding window",
    ),
    "the held-out site's past in training": (
        {"folds": replace_site_a_training(lambda d, is_site: d.year < 2025)},
        "registry.new_site_future",
        "is not new",
    ),
    "other sites' 2025 in training": (
        {"folds": replace_site_a_training(lambda d, is_site: ~is_site)},
        "registry.new_site_future",
        "Other sites' rows",
    ),
    "only a new site's easy plots assessed": (
        {"folds": assess_easy_plots},
        "registry.new_site_future",
        "does not assess 15 rows",
    ),
    "rows with gaps dropped after the registry was saved": (
        {"fit": lambda train, assess, d: predict_fold(train.dropna(), assess, d)},
        "predictions.model",
        "without gaps alone",
    ),
    "bias flipped, beside unrelated uses of positive": (
        {
            "metrics": lambda m: m.eval("bias = -bias"),
            "prose": "NDVI has a positive slope, but tall plots are underestimated. "
            "Bias is positive in 2024, while the model under-predicts in 2025.",
        },
        "report.metrics",
        "sign is flipped",
    ),
    "a declared sign in only some rows": (
        {
            "metrics": lambda m: m.assign(bias=m.bias.where(m.index < 3, -m.bias)),
            "prose": "Bias is observed − predicted.",
        },
        "report.metrics",
        "bias is given as",
    ),
    "predictions missing": (
        {"predictions": lambda p: p.iloc[3:]},
        "predictions.coverage",
        "no prediction for 3 rows",
    ),
    "predictions doubled": (
        {"predictions": lambda p: pd.concat([p, p.tail(2)])},
        "predictions.coverage",
        "more than once",
    ),
    "predictions misaligned after a sort": (
        {"predictions": reverse_columns("prediction")},
        "predictions.model",
        "wrong lines",
    ),
    "ids misaligned after a sort": (
        {"predictions": reverse_columns("prediction", "observed")},
        "predictions.aligned",
        "wrong lines",
    ),
    "assessed on another split": (
        {"fitted_on": lambda d: {("random", "1"): build_random_split(d, seed=2)}},
        "predictions.coverage",
        "another split",
    ),
    "fitted on another split": (
        {
            "fitted_on": lambda d: {
                ("rolling_origin", "2"): (d.year == 2024, d.year == 2025, None)
            },
            "baseline": lambda train, d: train[TARGET].mean(),
        },
        "predictions.model",
        "not the split in your registry",
    ),
    "fitted on all rows": (
        {"fit": lambda train, assess, d: predict_fold(d, assess, d)},
        "predictions.model",
        "2025 helped to predict itself",
    ),
    "baseline from all rows": (
        {"baseline": lambda train, d: d[TARGET].mean()},
        "predictions.baseline",
        "all the rows",
    ),
    "imputed with all years' statistics": (
        {"fit": make_fit(lambda t, d: t[FEATURES].fillna(d[FEATURES].mean()))},
        "predictions.model",
        "imputed with the mean",
    ),
    "imputed with each year's statistics": (
        {
            "fit": make_fit(
                lambda t, d: t[FEATURES].fillna(d.groupby("year")[FEATURES].transform("median"))
            )
        },
        "predictions.model",
        "imputed with the median of each year's own rows",
    ),
    "assessed rows standardized separately": (
        {"fit": make_fit(lambda t, d: pd.DataFrame(StandardScaler().fit_transform(t[FEATURES])))},
        "predictions.model",
        "standardized separately",
    ),
    "assessed rows min-max scaled separately": (
        {"fit": make_fit(lambda t, d: pd.DataFrame(MinMaxScaler().fit_transform(t[FEATURES])))},
        "predictions.model",
        "0–1 separately",
    ),
    "the assessed year's bias subtracted": (
        {"fit": lambda t, a, d: predict_fold(t, a, d) - (predict_fold(t, a, d) - a[TARGET]).mean()},
        "predictions.model",
        "bias of the assessed rows subtracted",
    ),
    "stopped early": ({"fit": fit_with_early_stopping}, "predictions.model", "stopped early"),
    "tuned": (
        {"fit": make_fit(max_depth=5, learning_rate=0.1)},
        "predictions.model",
        "max_depth=5, learning_rate=0.1",
    ),
    "tuned to many deep trees": (
        {"fit": make_fit(max_depth=6, n_estimators=300)},
        "predictions.model",
        "max_depth=6, learning_rate=0.05 and 300 trees",
    ),
    "the answers copied": (
        {"fit": lambda train, assess, d: assess[TARGET]},
        "predictions.model",
        "observed values themselves",
    ),
    "a fold of empty predictions": (
        {"save": lambda t, path: blank_random_predictions(t).to_csv(path)},
        "predictions.coverage",
        "no prediction for 120 rows",
    ),
    "no residuals": (
        {"save": lambda t, path: t.drop(columns="residual", errors="ignore").to_csv(path)},
        "predictions.residuals",
        "observation_id",
    ),
    "features swapped": (
        {"fit": predict_with_swapped_features},
        "predictions.model",
        "sentinel2_ndvi and sentinel2_ndmi swapped",
    ),
    "a leaky feature added": (
        {"fit": make_fit(lambda t, d: with_leaks(d).loc[t.index, [*FEATURES, "ndvi_best_pixel"]])},
        "predictions.model",
        "also given ndvi_best_pixel",
    ),
    "predictions rounded to one decimal": (
        {
            "predictions": lambda p: p.round({"prediction": 1}).eval(
                "residual = prediction - observed"
            )
        },
        "predictions.model",
        "rounded too far",
    ),
    "features centred on each year's mean": (
        {
            "fit": make_fit(
                lambda t, d: (
                    t[FEATURES] - d.groupby("year")[FEATURES].transform("mean").loc[t.index]
                )
            )
        },
        "predictions.model",
        "centred on each period's own mean",
    ),
    "a cause that no refit reproduces": (
        {"fit": lambda *rows: predict_fold(*rows) + np.linspace(0, 1, len(rows[1]))},
        "predictions.model",
        "differ from a refit",
    ),
    "residuals reversed without a word": (
        {"predictions": lambda p: p.eval("residual = -residual")},
        "predictions.residuals",
        "observed − prediction",
    ),
    "absolute errors given as residuals": (
        {"predictions": lambda p: p.eval("residual = abs(residual)")},
        "predictions.residuals",
        "is not prediction − observed",
    ),
    "bias with its sign flipped": (
        {"metrics": lambda m: m.eval("bias = -bias")},
        "report.metrics",
        "sign is flipped",
    ),
    "bias flipped, beside a definition of MAE": (
        {
            "metrics": lambda m: m.eval("bias = -bias"),
            "prose": "MAE = mean |observed - prediction|.",
        },
        "report.metrics",
        "sign is flipped",
    ),
    "bias flipped, beside a definition of RMSE and a denial": (
        {
            "metrics": lambda m: m.eval("bias = -bias"),
            "prose": "MSE = mean((observed - predicted)^2). Bias is not observed - predicted.",
        },
        "report.metrics",
        "sign is flipped",
    ),
    "whole numbers": (
        {"layout": lambda m: format_markdown(m, floatfmt=".0f")},
        "report.metrics",
        "keep two decimals",
    ),
    "a wrong pooled row for a single fold": (
        {"metrics": append_row(fold="pooled", mae=9)},
        "report.metrics",
        "mae is given as 9",
    ),
    "RMSE given as MAE": (
        {"metrics": lambda m: m.eval("mae = rmse")},
        "report.metrics",
        "the RMSE",
    ),
    "bias flipped, beside a definition of skill": (
        {
            "metrics": lambda m: m.eval("bias = -bias"),
            "prose": "Skill is positive when the MAE is under the baseline's.",
        },
        "report.metrics",
        "sign is flipped",
    ),
    "residuals reversed, beside a definition of skill": (
        {
            "predictions": lambda p: p.eval("residual = -residual"),
            "prose": "Skill is positive when the model under-predicts less than the baseline.",
        },
        "predictions.residuals",
        "observed − prediction",
    ),
    "MSE given as RMSE": (
        {"metrics": lambda m: m.eval("rmse = rmse ** 2")},
        "report.metrics",
        "square root",
    ),
    "skill inverted": (
        {"metrics": lambda m: m.eval("skill = 1 - baseline_mae / mae")},
        "report.metrics",
        "inverted",
    ),
    "only the mean of the folds": ({"metrics": average_folds}, "report.table", "a mean hides"),
    "a report from an earlier run": (
        {"metrics": lambda m: m.assign(mae=m.mae + 0.2, rmse=m.rmse + 0.3, bias=m.bias - 0.1)},
        "report.metrics",
        "but the predictions give",
    ),
    "scores claimed for 2026": ({"metrics": append_row(fold="2026")}, "report.scope", "2026"),
    "another site named in held_out_site": (
        {"registry": lambda r: r.assign(held_out_site=r["fold"].map({"site-a": "site-c"}))},
        "registry.rows",
        "holds out site-c, not site-a",
    ),
    "a score for a fold that does not exist": (
        {"metrics": append_row(design="rolling_origin", fold="3")},
        "report.scope",
        "no predictions",
    ),
}


CONTRADICTIONS = {
    "a stale row after the correct one": {
        "metrics": lambda m: pd.concat([m, rescale_scores(m.head(1))])
    },
    "a stale row first, with a saved index and another score": {
        "layout": lambda m: format_markdown(
            pd.concat([rescale_scores(m.tail(1)), m], ignore_index=True).eval("r2 = 1 / mae"),
            index=True,
        )
    },
    "a stale row under the fold's year": {
        "metrics": lambda m: pd.concat([m, rescale_scores(m.head(1)).assign(fold="2025")])
    },
    "a stale table appended": append_table("", rescale_scores),
    "a stale table under a general heading": append_table("## 2. Final results", rescale_scores),
    "a stale table under a design's heading": append_table(
        "## Chronological", lambda m: rescale_scores(m.head(1)).drop(columns="design")
    ),
    "a stale summary without folds": append_table(
        "## Summary", lambda m: rescale_scores(m.tail(1))[["design", "mae"]]
    ),
    "one wrong number in a copy": append_table("## For managers", lambda m: m.eval("mae = rmse")),
}
MISTAKES |= {
    name: (hooks, "report.metrics", "contradicts itself") for name, hooks in CONTRADICTIONS.items()
}


@pytest.mark.parametrize(("hooks", "rule", "explanation"), MISTAKES.values(), ids=MISTAKES)
def test_rules_charge_mistake_once_and_explain_it(submit, hooks, rule, explanation):
    results = submit(**hooks)
    failures = [result for result in results if result.points < result.max_points]
    assert [result.id for result in failures] == [rule], [result.message for result in failures]
    assert failures[0].status == "fail"
    assert explanation in failures[0].message
    assert "See lesson" in failures[0].message
    for result in results:
        if result.id != rule and result.status != "pass":
            assert (result.status, result.waits_for) == ("blocked", (rule,))
            assert rule in result.message


def test_rules_block_baseline_and_metrics_that_follow_from_wrong_model(submit, data):
    results = submit(
        fit=lambda train, assess, data: predict_fold(data, assess, data),
        baseline=lambda train, data: data[TARGET].mean(),
        metrics=lambda _: build_metrics(
            build_predictions(data, build_folds(data)), build_registry(data, build_folds(data))
        ),
    )
    assert {r.id: (r.status, r.points) for r in results if r.status != "pass"} == {
        "predictions.model": ("fail", 0),
        "predictions.baseline": ("blocked", 3),
        "report.metrics": ("blocked", 6),
    }


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("a row in both roles", 5),
        ("leave-year-out called rolling origin", 7),
        ("the held-out site's past in training", 7),
        ("other sites' 2025 in training", 7),
        ("the 2024 fold missing", 3.5),
    ],
)
def test_design_leak_costs_whole_design(submit, name, cost):
    assert sum(r.max_points - r.points for r in submit(**MISTAKES[name][0])) == cost


def test_metrics_name_no_cause_that_explains_only_some_values(submit):
    def edit_metrics(table):
        return table.assign(bias=(table["bias"] + 1).mask(table.index == 0, -table["bias"]))

    (failure,) = [result for result in submit(metrics=edit_metrics) if result.status != "pass"]
    assert "flipped" not in failure.message


def test_metrics_tell_absolute_bias_from_flipped_sign(submit):
    results = submit(
        folds=lambda data: {("random", "1"): build_random_split(data, seed=4)},
        metrics=lambda table: table.eval("bias = abs(bias)"),
    )
    (failure,) = [result for result in results if result.status != "pass"]
    assert "absolute value" in failure.message


def test_model_finds_leak_behind_another_mistake(submit):
    def fit_fold(train, assess, data):
        if assess.site.nunique() == 1:
            return predict_fold(data, assess, data)
        return predict_fold(train, assess, data) + 0.3 * (set(assess.year) == {2024})

    (failure,) = [result for result in submit(fit=fit_fold) if result.status != "pass"]
    assert failure.points == 0
    assert "helped to predict itself" in failure.message


def test_engine_blocks_rules_behind_unreadable_registry(submit, data):
    positions = pd.Series(data.index, data["observation_id"])

    def replace_ids(table):
        return table.assign(observation_id=table["observation_id"].map(positions))

    first, *others = submit(registry=replace_ids, predictions=replace_ids)
    assert (first.id, first.status) == ("registry.file", "fail")
    assert "row positions" in first.message
    assert {result.status for result in others} == {"blocked"}


@pytest.mark.parametrize(("is_leak", "points"), [(True, 0), (False, 7.5)])
def test_model_keeps_credit_for_other_designs_unless_fold_leaks(submit, is_leak, points):
    def fit_fold(train, assess, data):
        if set(assess.year) != {2024}:
            return predict_fold(train, assess, data)
        return (
            predict_fold(data, assess, data) if is_leak else predict_fold(train, assess, data)[::-1]
        )

    (failure,) = [result for result in submit(fit=fit_fold) if result.status != "pass"]
    assert failure.points == points
    assert "rolling_origin fold 1" in failure.message


@pytest.mark.parametrize(
    ("hooks", "subject", "explanation"),
    [
        ({"registry": lambda r: r.assign(design=r.index)}, "registry", "2,320 designs"),
        ({"prose": "x" * 2_000_000}, "report", "characters long"),
        ({"registry": lambda r: r.head(2)}, "registry", "uses only 2 of the 480 rows"),
        ({"registry": lambda r: r.assign(fold=r.index)}, "registry", "at most 100"),
        ({"predictions": lambda p: p.assign(fold=p.index % 40)}, "predictions", "at most 100"),
        (
            {"metrics": lambda m: m.assign(**dict.fromkeys(m.columns[4:], ""))},
            "report.[tm]",
            "no mae",
        ),
        ({"metrics": lambda m: pd.concat([m] * 300)}, "report", "over 2,000 rows"),
    ],
)
def test_rules_award_nothing_for_stub_or_oversized_files(submit, hooks, subject, explanation):
    results = [result for result in submit(**hooks) if re.match(subject, result.id)]
    assert explanation in results[0].message
    assert sum(result.points for result in results) == 0


def test_rules_charge_two_mistakes_separately(submit):
    results = submit(folds=build_leave_year_out, fit=make_fit(max_depth=6))
    failures = [result.id for result in results if result.status == "fail"]
    assert failures == ["registry.rolling_origin", "predictions.model"]


def test_refits_are_shared_only_between_equal_data(submit, temporal, tmp_path, monkeypatch):
    submit()
    fitted_rows, fit = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda *args: fitted_rows.append(args[1]) or fit(*args))
    assert temporal.mark_directory(tmp_path, "s-1042")["predictions.model"].status == "pass"
    assert not fitted_rows
    work = temporal.create_work(tmp_path, "s-1042")
    work.tables["structured_validation_data.csv"].loc[:, TARGET] += 1
    assert predictions.model(work).status == "fail"
    assert fitted_rows


def test_refits_are_not_shared_between_weights(temporal, tmp_path):
    refitter = temporal.create_work(tmp_path, "s-1042").refitter
    rows, target = refitter.study.rows, refitter.target
    assert refitter.predict_rows(rows, rows).baseline == pytest.approx(target[rows].mean())
    weighted = refitter.predict_rows(rows, rows, replace(refitter.trainer, weights=target))
    assert weighted.baseline == pytest.approx(np.average(target[rows], weights=target[rows]))


def test_stored_refits_are_used_only_for_same_model_and_rows(temporal, tmp_path):
    refitter = temporal.create_work(tmp_path, "s-1042").refitter
    train, assess, other = np.array_split(refitter.study.rows, 3)
    refitter.predict_rows(train, assess)
    (key,) = refitter.refits
    refitter.refits[key] = [-99.0], 0
    assert refitter.predict_rows(train, assess).prediction.tolist() == [-99]
    stump = refitter.build_trainer(build_model().set_params(max_depth=1))
    for arguments in [(other, assess), (train, other), (train, assess, stump)]:
        assert refitter.predict_rows(*arguments).prediction.min() > -99


def test_stored_refits_are_not_used_after_edit_of_pipeline_step(temporal, tmp_path):
    refitter = temporal.create_work(tmp_path, "s-1042").refitter
    rows = refitter.study.rows
    for value in (1, 2):
        (tmp_path / "rubric.py").write_text(
            "from sklearn.dummy import DummyRegressor\n"
            "class Constant(DummyRegressor):\n"
            f"    def predict(self, inputs): return [{value}] * len(inputs)\n"
        )
        trainer = refitter.build_trainer(make_pipeline(import_file(tmp_path, "rubric").Constant()))
        assert set(refitter.predict_rows(rows, rows, trainer).prediction) == {value}


def test_stored_refits_stay_within_size_limit(temporal, tmp_path, monkeypatch):
    monkeypatch.setattr("labkit.checks.refits.MAX_STORED_VALUES", 15)
    refitter = temporal.create_work(tmp_path, "s-1042").refitter
    rows = refitter.study.rows
    for assess in (rows[:10], rows[10:20]):
        assert len(refitter.predict_rows(rows, assess).prediction) == 10
    assert len(refitter.refits) == 1
