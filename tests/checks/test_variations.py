"""Correct work earns full points in any valid format."""

import re
from textwrap import indent

import numpy as np
import pandas as pd
import pytest
from plain_portfolio import (
    FEATURES,
    PREDICTIONS,
    REGISTRY,
    REPORT,
    SCORES,
    TARGET,
    append_table,
    build_folds,
    build_model,
    build_random_split,
    format_markdown,
    predict_fold,
    rescale_scores,
)

pytestmark = pytest.mark.slow


def save_with(edit=lambda table: table, **options):
    return {"save": lambda table, path: edit(table).to_csv(path, **{"index": False} | options)}


def set_cutoffs(choose):
    return {
        "folds": lambda d: {
            key: (a, b, c and choose(d[a], c)) for key, (a, b, c) in build_folds(d).items()
        }
    }


def rename_folds(data):
    folds = build_folds(data)
    return dict.fromkeys(folds) | {
        (design, f"Split {name.upper()}"): fold for (design, name), fold in folds.items()
    }


def build_five_random_folds(data):
    number = np.random.default_rng(3).permutation(len(data)) % 5
    return {("random", str(k + 1)): (number != k, number == k, None) for k in range(5)}


def respell_labels(table):
    table = table.assign(design=table["design"].str.replace("_", "-").str.title() + " ")
    return table.assign(site=table["site"].str.upper()).rename(
        columns=lambda n: n.replace("_", " ").upper()
    )


def fit_with_local_imputation(train, assess, data):
    fill = train[FEATURES].median()
    return predict_fold(train.fillna(fill), assess.fillna(fill), data)


def decline_new_site_future(metrics):
    metrics = metrics.astype(object)
    metrics.loc[metrics["design"] == "new_site_future", "mae":] = "not estimable"
    return metrics


def name_folds_by_year(metrics):
    rolling = metrics["design"] == "rolling_origin"
    return metrics.assign(
        fold=metrics["fold"].mask(rolling, metrics["fold"].replace({"1": "2024", "2": "2025"}))
    )


def format_table_per_design(metrics):
    return "\n\n".join(
        f"## {design.replace('_', ' ').title()}\n\nIn cm:\n\n{format_markdown(part.iloc[:, 1:])}"
        for design, part in metrics.groupby("design")
    )


def blank_single_fold_names(table):
    return table.assign(fold=table["fold"].mask(table["design"].isin(["random", "chronological"])))


VARIATIONS = {
    "plain pandas and XGBoost": {},
    "row and column order": save_with(lambda t: t.sample(frac=1, random_state=0).iloc[:, ::-1]),
    "extra columns and a saved index": save_with(
        lambda t: t.assign(note="x", prediction_date="2025-01-01"), index=True
    ),
    "a byte-order mark and CRLF": save_with(encoding="utf-8-sig", lineterminator="\r\n"),
    "semicolons and decimal commas": save_with(sep=";", decimal=","),
    "two decimals": save_with(float_format="%.2f"),
    "test for assess": {"registry": lambda r: r.replace({"assess": "test"})},
    "Validation for assess": {
        "registry": lambda r: r.replace({"assess": "Validation", "train": "Training"})
    },
    "letter case, spaces and hyphens": save_with(respell_labels),
    "unit suffixes": save_with(
        lambda t: t.rename(
            columns={n: f"{n}_cm" for n in ("observed", "prediction", "baseline", "residual")}
        )
    )
    | {
        "metrics": lambda m: m.rename(
            columns={"mae": "MAE (cm)", "baseline_mae": "Baseline MAE (cm)"}
        )
    },
    "any fold names": {"folds": rename_folds},
    "folds reported by their year": {"metrics": name_folds_by_year},
    "another seed and share": {
        "folds": lambda d: {("random", "1"): build_random_split(d, 0.1, 99)}
    },
    "five random folds": {"folds": build_five_random_folds},
    "a cut-off of 1 January": set_cutoffs(lambda train, end: f"{int(end[:4]) + 1}-01-01"),
    "the last training date as cut-off": set_cutoffs(
        lambda train, end: train["observation_date"].max()
    ),
    "a cut-off of 30 June, before every assessed row": set_cutoffs(
        lambda train, end: f"{int(end[:4]) + 1}-06-30"
    ),
    "a definition of skill": {"prose": "Skill is positive when the MAE is under the baseline's."},
    "a table directly under a sentence": {
        "layout": lambda m: f"Scores:\n{format_markdown(m)}\nEnd."
    },
    "a quoted table": {"layout": lambda m: indent(format_markdown(m), "> ")},
    "a day-first cut-off": set_cutoffs(lambda train, end: f"31/12/{end[:4]}"),
    "an extra design": {
        "folds": lambda d: {("leave_year_out", "2023"): (d.year > 2023, d.year == 2023, None)}
    },
    "another valid space-time design": {
        "folds": lambda d: {
            ("new_site_future", "c24"): (
                (d.site != "site-c") & (d.year < 2024),
                (d.site == "site-c") & (d.year == 2024),
                "2023-12-31",
            )
        }
    },
    "a declared opposite sign": {
        "metrics": lambda m: m.eval("bias = -bias"),
        "prose": "Bias is the mean of observed − predicted.",
    },
    "an opposite sign declared in words": {
        "metrics": lambda m: m.eval("bias = -bias"),
        "predictions": lambda p: p.eval("residual = -residual"),
        "prose": "A positive bias means that the model under-predicts.",
    },
    "an opposite sign declared over two lines, after skill": {
        "metrics": lambda m: m.eval("bias = -bias"),
        "prose": "Skill is 1 − MAE / baseline, and a positive bias means\nunder-prediction.",
    },
    "an opposite sign declared in LaTeX": {
        "metrics": lambda m: m.eval("bias = -bias"),
        "prose": r"Bias is $\mathrm{mean}(y - \hat{y})$.",
    },
    "folds reported with a description": {
        "metrics": lambda m: m.replace({"fold": {"1": "1 (2024)", "2": "2023–2024 → 2025"}})
    },
    "skill as a percentage": {"metrics": lambda m: m.assign(skill=m["skill"].map("{:.0%}".format))},
    "another thread count": {
        "fit": lambda t, a, d: (
            build_model(n_jobs=2).fit(t[FEATURES], t[TARGET]).predict(a[FEATURES])
        )
    },
    "training rows in another order": {"fit": lambda t, a, d: predict_fold(t.iloc[::-1], a, d)},
    "gaps imputed within the fold": {"fit": fit_with_local_imputation},
    "not estimable, in the table": {"metrics": decline_new_site_future},
    "not estimable, in prose": {
        "predictions": lambda p: p.query("design != 'new_site_future'"),
        "prose": "The new-site future claim is not estimable from three training sites.",
    },
    "an opposite sign declared in code": {
        "metrics": lambda m: m.eval("bias = -bias"),
        "prose": "Bias = mean(y_true - y_pred)",
    },
    "no name for a design's only fold": save_with(blank_single_fold_names),
    "words for the random design's cut-off": {
        "registry": lambda r: r.fillna({"cutoff": "not applicable"})
    },
    "a pooled row for a single fold": {
        "metrics": lambda m: pd.concat([m, m.head(1).assign(fold="pooled")])
    },
    "design and fold as the index": {
        "layout": lambda m: format_markdown(m.set_index(["design", "fold"]), index=True)
    },
    "a table under each design's heading": {"layout": format_table_per_design},
    "an HTML table": {"layout": lambda m: m.round(3).to_html(index=False)},
    "columns named after the target": save_with(
        lambda table: table.rename(
            columns={"prediction": "predicted_height_cm", "observed": "height_observed_cm"}
        )
    ),
    "an indented table": {"layout": lambda m: indent(format_markdown(m), "    ")},
    "a grid in a code fence": {
        "layout": lambda m: f"```\n{format_markdown(m, tablefmt='grid')}\n```"
    },
    "an old table in a comment": {
        "layout": lambda m: f"<!--\n{format_markdown(m.assign(mae=9))}\n-->\n{format_markdown(m)}"
    },
    "a limit for 2026, in a table": {"prose": "| Year | MAE limit |\n|-|-|\n| 2026 | 3.5 |"},
    "a remark about 2026 beside a score": {
        "metrics": lambda m: m.assign(remark="the best guide to 2026")
    },
    "a second table, for the drift case": {
        "layout": lambda m: (
            format_markdown(m)
            + "\n\n## Drift case\n\n"
            + format_markdown(m.head(1).assign(n_assess=300, mae=7, rmse=8, bias=-6, skill=-2))
        )
    },
    "a second model's table": append_table("## Ridge regression\n\n### Results", rescale_scores),
    "a second model's table, with one equal score": append_table(
        "For comparison, a linear fit:", lambda m: rescale_scores(m).assign(skill=m["skill"])
    ),
    "a second model, named in a column": {
        "metrics": lambda m: pd.concat([rescale_scores(m).assign(depth=6), m.assign(depth=3)])
    },
    "headings in words, and skill in percent": {
        "metrics": lambda m: m.assign(skill=100 * m["skill"]).rename(
            columns={"n_train": "Training rows", "n_assess": "Test rows", "skill": "Skill (%)"}
        )
    },
    "a design called a split": {"metrics": lambda m: m.replace({"random": "Random split"})},
    "a delimiter row with too few cells": {
        "layout": lambda m: re.sub(r"(?m)^\|[-:|]+$", "|---|---|", format_markdown(m))
    },
    "a second model, named earlier in the text": append_table(
        "I also fitted a ridge regression.\nHere are the results:", rescale_scores
    ),
    "a second model, named below its table": {
        "layout": lambda m: (
            f"{format_markdown(m)}\n\n{format_markdown(rescale_scores(m))}\n\n*Table 2: ridge.*"
        )
    },
    "a second model, named by a letter": append_table("## Model A", rescale_scores),
    "a second model, which the first table's caption mentions": {
        "layout": lambda m: (
            f"XGBoost, to compare with ridge:\n\n{format_markdown(m)}\n\n"
            f"## Ridge\n\n{format_markdown(rescale_scores(m))}"
        )
    },
    "a second model, named by a decimal setting": {
        "metrics": lambda m: pd.concat([rescale_scores(m).assign(eta=0.3), m.assign(eta=0.05)])
    },
    "a summary in other units": append_table(
        "## Summary", lambda m: m[["design"]].assign(mae=(10 * m["mae"]).map("{:.0f} mm".format))
    ),
    "a summary of relative errors": append_table(
        "## Summary", lambda m: m[["design"]].assign(**{"MAE (%)": 3 * m["mae"]})
    ),
    "a repeated table": append_table("", lambda m: m),
    "a summary in whole numbers": append_table("## Summary", lambda m: m, floatfmt=".0f"),
    "a summary that names folds by their year": append_table("## Summary", name_folds_by_year),
    "a summary of the folds' means and spread": append_table(
        "## Summary",
        lambda m: (
            m.query("fold != 'pooled'")
            .groupby("design", as_index=False)
            .agg(mae_std=("mae", "std"), rmse=("rmse", "mean"))
        ),
    ),
    "a summary of the folds' means": append_table(
        "## Summary",
        lambda m: m.query("fold != 'pooled'").groupby("design", as_index=False)[SCORES].mean(),
    ),
    "a fold named after a seed that could be a year": {
        "folds": lambda d: {("random", "1"): None, ("random", "seed_2026"): build_random_split(d)}
    },
    "a seed column that could be a year, and numbers in LaTeX": {
        "metrics": lambda m: m.assign(seed=2027, bias=m["bias"].map("${:.2f}$".format))
    },
    "a mean of the folds, labelled as not pooled": {
        "metrics": lambda m: pd.concat(
            [m, rescale_scores(m.tail(1)).assign(fold="mean (not pooled)")]
        )
    },
    "dates in UTC": {
        "predictions": lambda p: p.assign(observation_date=p["observation_date"] + "T00:00:00Z")
    },
    "a flag in held_out_site": {
        "registry": lambda r: r.assign(held_out_site=r["design"] == "new_site_future")
    },
    "a threshold for 2026": {
        "prose": "| Year | Trigger |\n|---|---|\n| 2026 | MAE above 3.5 |\n\n2026: MAE > 3.5."
    },
}


def get_failures(results):
    return {result.id: result.message for result in results if result.status != "pass"}


@pytest.mark.parametrize("hooks", VARIATIONS.values(), ids=VARIATIONS)
def test_rules_accept_valid_variation(submit, hooks):
    assert get_failures(submit(**hooks)) == {}


def test_metrics_accept_skill_on_rmse(submit, tmp_path):
    submit()
    rows = pd.read_csv(tmp_path / PREDICTIONS, dtype={"fold": str}).eval(
        "naive = (baseline - observed) ** 2"
    )
    baseline_error = (
        pd.concat([rows, rows.assign(fold="pooled")]).groupby(["design", "fold"])["naive"].mean()
        ** 0.5
    )

    def compute_rmse_skill(metrics):
        return (
            metrics.join(baseline_error, on=["design", "fold"])
            .eval("skill = 1 - rmse / naive")
            .drop(columns="naive")
        )

    assert get_failures(submit(metrics=compute_rmse_skill, prose="Skill is on RMSE.")) == {}


def test_rules_accept_random_score_worse_than_chronological(submit, data, tmp_path):
    def assess_hardest_rows(d):
        is_assessed = (d[TARGET] - predict_fold(d, d, d)).abs().rank(ascending=False) <= 24
        return {("random", "1"): (~is_assessed, is_assessed, None)}

    results = submit(folds=assess_hardest_rows)
    error = (
        pd.read_csv(tmp_path / PREDICTIONS)
        .eval("abs(residual)")
        .groupby(pd.read_csv(tmp_path / PREDICTIONS)["design"])
        .mean()
    )
    assert error["random"] > error["chronological"]
    assert get_failures(results) == {}


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_text(""),
    "only a header": lambda path: path.write_text(path.read_text().partition("\n")[0]),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "binary": lambda path: path.write_bytes(np.random.default_rng(0).bytes(2000)),
    "another table": lambda path: path.write_text("a,b\n1,2\n"),
    "a directory": lambda path: (path.unlink(), path.mkdir()),
    "words for numbers": lambda path: path.write_text(
        path.read_text().replace(".", ".x").replace("202", "y")
    ),
}


@pytest.mark.parametrize("file", [REGISTRY, PREDICTIONS, REPORT])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_rules_report_damaged_file(submit, mark_files, tmp_path, file, damage):
    submit()
    damage(tmp_path / file)
    messages = get_failures(mark_files())
    assert messages and all(messages.values())


@pytest.mark.parametrize("file", [REGISTRY, PREDICTIONS])
def test_rules_report_missing_or_blank_column(submit, mark_files, tmp_path, file):
    submit()
    table = pd.read_csv(tmp_path / file)
    for name in table:
        for damaged in (table.drop(columns=name), table.assign(**{name: None})):
            damaged.to_csv(tmp_path / file, index=False)
            assert get_failures(mark_files()), name
