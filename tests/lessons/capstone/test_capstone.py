"""The capstone holds a student to the claim and the model that they declared."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rule_oracles import read_markdown_table

import labkit as lk
from labkit.course.modules import find_module
from lessons.capstone.support.seoul import FORECAST, LEAK, TARGET, candidate_model, load_seoul

FEATURES = [FORECAST, "Present_Tmax", "LDAPS_CC3"]
GAP_FILLING = "known_site_represented_time"
DESIGNS = {
    GAP_FILLING: lambda study: lk.random_holdout(study, seed=5),
    "new_site_represented_time": lambda study: lk.leave_group_out(study, n_folds=3),
    "known_site_future": lk.chronological_holdout,
    "new_site_future": lambda study: lk.new_site_future(study, n_folds=2),
}


def mark_portfolio(
    directory,
    claim="known_site_future",
    design=None,
    model="ridge",
    features=FEATURES,
    quoted="mine",
    declared=None,
    edits=None,
):
    """Write a portfolio, and return the results of the automatic rules that lose points."""
    study = lk.Study(load_seoul(), TARGET, features, id="record_id", time="Date", site="station")
    folds = lk.random_holdout(study) + (design or DESIGNS[claim])(study).named("mine")
    result = lk.evaluate(study, folds, candidate_model(model))
    rows = result.predictions.query("design == @quoted").merge(study.data[["record_id", FORECAST]])
    errors = rows["residual"].abs().mean(), (rows[FORECAST] - rows["observed"]).abs().mean()
    headline = "**Expected MAE:** {:.2f} °C\n\nRaw forecast MAE = {:.2f}".format(*errors)
    declaration = {"claim": claim, "model": model, "features": features} | (declared or {})
    (directory / "deployment.json").write_text(json.dumps(declaration))
    folds.save(directory / "capstone_fold_registry.csv")
    result.save(directory / "capstone_predictions.csv")
    report = f"{result.metrics.to_markdown(index=False)}\n\n{headline}"
    (directory / "capstone_report.md").write_text(report, encoding="utf-8")
    for name, edit in (edits or {}).items():
        path = directory / f"capstone_{name}"
        if path.suffix == ".csv":
            edit(pd.read_csv(path)).to_csv(path, index=False)
        else:
            path.write_text(edit(path.read_text(encoding="utf-8")), encoding="utf-8")
    rules = find_module("capstone").mark_directory(directory).rules
    return {
        r.id: r
        for r in rules
        if r.points < r.max_points
        and not r.id.startswith(("writing", "notebook", "audit.selection"))
    }


@pytest.mark.parametrize(
    ("claim", "model"), [*zip(DESIGNS, ["ridge", "splines", "fixed", "ridge"], strict=True)]
)
def test_rubric_awards_full_points_for_any_claim_and_model(tmp_path, claim, model):
    assert mark_portfolio(tmp_path, claim, model=model) == {}


ROW_ORDERS = {
    "file": lambda rows: rows,
    "id": lambda rows: rows.sort_values("record_id"),
    "latest first": lambda rows: rows[::-1],
    "shuffled": lambda rows: rows.sample(frac=1, random_state=11),
}


def refit_last_summer(order_rows, prepare_table=lambda table: table):
    """Return an edit that replaces the 2017 predictions by those of a plain XGBoost fit."""

    def replace_predictions(predictions):
        table = prepare_table(load_seoul().dropna(subset=["station", "Date", TARGET]))
        train = order_rows(table[table["Date"].dt.year < 2017])
        is_mine = predictions["design"] == "mine"
        assess = table.set_index("record_id").loc[predictions["record_id"][is_mine]]
        model = candidate_model("fixed").fit(train[FEATURES], train[TARGET])
        predictions.loc[is_mine, "prediction"] = model.predict(assess[FEATURES])
        return predictions.eval("residual = prediction - observed")

    return {"predictions.csv": replace_predictions}


@pytest.mark.slow
@pytest.mark.parametrize("order_rows", ROW_ORDERS.values(), ids=ROW_ORDERS)
def test_refit_accepts_any_training_row_order(tmp_path, order_rows):
    """Row order changes these predictions under XGBoost 3.3 and later."""
    failures = mark_portfolio(tmp_path, model="fixed", edits=refit_last_summer(order_rows))
    assert "predictions.model" not in failures


@pytest.mark.slow
@pytest.mark.parametrize(
    "prepare_table",
    [
        lambda table: table.fillna(table[FEATURES].mean()),
        lambda table: table.assign(**{FORECAST: 0.9 * table[FORECAST] + 0.1 * table[TARGET]}),
    ],
    ids=["global imputation", "target mixed in"],
)
def test_refit_rejects_small_leak_in_file_order(tmp_path, prepare_table):
    edits = refit_last_summer(ROW_ORDERS["file"], prepare_table)
    assert "predictions.model" in mark_portfolio(tmp_path, model="fixed", edits=edits)


def cast_stations_to_float(table):
    return table.astype({"station": float})


def select_assessed_rows(claim, select_rows):
    """Return the options for a design that assesses only the rows that `select_rows` keeps."""

    def build_design(study):
        mask, folds = select_rows(study.data).to_numpy(), DESIGNS[claim](study)
        if claim == GAP_FILLING:
            rows = study.rows[mask[study.rows]]
            parts = [replace(folds.folds[0], train=np.setdiff1d(study.rows, rows), assess=rows)]
        else:
            parts = [replace(fold, assess=fold.assess[mask[fold.assess]]) for fold in folds]
        return lk.Folds(study, tuple(parts))

    return {"claim": claim, "design": build_design}


def select_easy(by):
    def select_rows(table):
        error = (table[FORECAST] - table[TARGET]).abs().groupby(table[by]).transform("mean")
        return error < error.quantile(0.4)

    return select_rows


@pytest.mark.parametrize(
    "options",
    [
        {"edits": dict.fromkeys(["fold_registry.csv", "predictions.csv"], cast_stations_to_float)},
        {"edits": {"report.md": lambda t: t.replace("Expected MAE:", "The expected MAE (°C) is")}},
        {"edits": {"report.md": lambda t: t.replace("Expected MAE:", "Expected MAE in 2018:")}},
        {
            "edits": {
                "report.md": lambda t: f"The expected MAE of a shuffle, 0.50, flatters.\n\n{t}"
            }
        },
        select_assessed_rows(GAP_FILLING, lambda table: table["Date"].dt.day % 4 == 0),
    ],
)
def test_rubric_accepts_valid_variation(tmp_path, options):
    assert mark_portfolio(tmp_path, **options) == {}


def test_claim_needs_cutoffs_only_in_supporting_design(tmp_path):
    def add_spare_design(table):
        spare = table.query("design == 'mine' and year > 2015").assign(design="spare", cutoff=None)
        return pd.concat([table, spare])

    edits = {"fold_registry.csv": add_spare_design}
    assert "registry.claim" not in mark_portfolio(tmp_path, edits=edits)


@pytest.mark.parametrize(
    ("claim", "select_rows"),
    [
        ("known_site_future", select_easy("Date")),
        ("known_site_future", lambda table: table.notna().all(axis=1)),
        ("new_site_future", select_easy("station")),
        ("new_site_represented_time", select_easy("station")),
        (GAP_FILLING, select_easy("Date")),
        (GAP_FILLING, select_easy("record_id")),
        (GAP_FILLING, lambda table: table.notna().all(axis=1) & (table.index % 4 == 0)),
    ],
)
def test_claim_fails_design_that_selects_assessed_rows(tmp_path, claim, select_rows):
    failures = mark_portfolio(tmp_path, **select_assessed_rows(claim, select_rows))
    # The random comparison supports gap filling, so there the mistake is to quote the other design.
    rule = "report.claim" if claim == GAP_FILLING else "registry.claim"
    assert list(failures) == [rule]
    assert failures[rule].points <= failures[rule].max_points / 2
    registry = pd.read_csv(tmp_path / "capstone_fold_registry.csv")
    required = registry.query("design == 'random'" + " and year == 2017" * ("future" in claim))
    omitted_count = len(required) - len(registry.query("design == 'mine' and role == 'assess'"))
    assert f"does not assess {omitted_count:,} rows" in failures[rule].message


@pytest.mark.parametrize("claim", ["new_site_represented_time", "new_site_future"])
def test_claim_fails_design_with_assessed_station_in_training_of_one_fold(tmp_path, claim):
    def build_design(study):
        first, *others = DESIGNS[claim](study)
        stations = study.data["station"].to_numpy()
        row = study.rows[stations[study.rows] == stations[first.assess[0]]][:1]
        train, assess = np.union1d(first.train, row), np.setdiff1d(first.assess, row)
        return lk.Folds(study, (replace(first, train=train, assess=assess), *others))

    failures = mark_portfolio(tmp_path, claim, build_design)
    assert failures["registry.claim"].points == 0
    assert "A station that is in training is not new" in failures["registry.claim"].message


@pytest.mark.parametrize("name", ["leave_one_out", "holdout_2018"])
def test_rubric_accepts_any_design_name(tmp_path, name):
    edits = dict.fromkeys(
        ["fold_registry.csv", "predictions.csv"], lambda table: table.replace("mine", name)
    )
    edits["report.md"] = lambda text: text.replace("mine", name)
    assert mark_portfolio(tmp_path, "new_site_represented_time", edits=edits) == {}


def overlap_last_row(registry):
    return pd.concat([registry, registry.tail(1).assign(role="train")])


@pytest.mark.parametrize(
    ("options", "rule", "explanation"),
    [
        (
            {"claim": "new_site_future", "design": lk.rolling_origin},
            "registry.claim",
            "known_site_future",
        ),
        (
            {"design": lambda study: lk.leave_group_out(study, "year")},
            "registry.claim",
            "No design assesses",
        ),
        ({"edits": {"fold_registry.csv": overlap_last_row}}, "registry.claim", "in both roles"),
        ({"features": [*FEATURES, LEAK]}, "audit.leak", "day that is being forecast"),
        ({"features": [*FEATURES, LEAK], "declared": {"features": FEATURES}}, "audit.leak", LEAK),
        ({"declared": {"model": "splines"}}, "predictions.model", "match the ridge model"),
        ({"edits": {"predictions.csv": lambda p: p[:-700]}}, "predictions.coverage", "700 rows"),
        (
            {"edits": {"fold_registry.csv": lambda r: r.drop(columns="cutoff")}},
            "registry.claim",
            "states no cut-off",
        ),
        ({"quoted": "random"}, "report.claim", "the random design's"),
        (
            {"edits": {"report.md": lambda t: f"{t}\nExpected MAE: 0.50"}},
            "report.claim",
            "Keep one",
        ),
    ],
)
def test_rubric_charges_mistake_once(tmp_path, options, rule, explanation):
    failures = mark_portfolio(tmp_path, **options)
    assert list(failures) == [rule]
    assert explanation in failures[rule].message


@pytest.mark.parametrize(("column", "rule"), [("mae", "report.claim"), ("rmse", "report.metrics")])
def test_rmse_given_as_mae_is_named_and_charged_once(tmp_path, column, rule):
    def write_rmse(text):
        headline = text.partition("\n\n")[2]
        table = read_markdown_table(text, "rmse")
        headline = re.sub(r"\d\.\d+", str(table["rmse"].iloc[-1]), headline, count=1)
        return f"{table.assign(mae=table[column]).to_markdown(index=False)}\n\n{headline}"

    failures = mark_portfolio(tmp_path, edits={"report.md": write_rmse})
    assert list(failures) == [rule]
    assert "the RMSE" in failures[rule].message


def test_declaration_error_suggests_choice_and_spares_registry(tmp_path):
    failures = mark_portfolio(tmp_path, declared={"model": "ridg"})
    assert "Did you mean 'ridge'" in failures["audit.declaration"].message
    assert set(failures) == {"audit.declaration", "predictions.model", "audit.leak"}
