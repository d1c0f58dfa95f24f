"""Folds, student data and rule results equal those of release 0.1.0.

Only public names and the command line are used. Running this file rewrites snapshots.json.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import labkit as lk
from labkit.cli import app

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

import plain_portfolio as plain
from spatial_portfolio import Portfolio

SNAPSHOT_PATH = Path(__file__).with_name("snapshots.json")
SEEDS = (0, 7)
STUDENT_IDS = ("s-1042", "007", "Åse.Ødegård@example.org")
MODULE_NAMES = ("temporal", "spatial", "capstone")
CAPSTONE_FEATURES = ["LDAPS_Tmax_lapse", "Present_Tmax", "LDAPS_CC3"]


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def compute_digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


@cache
def build_study(name):
    if name == "vegetation":
        roles = {"time": "observation_date", "site": "site", "block": "spatial_block"}
        table = lk.load_fixture(name)
        return lk.Study(table, plain.TARGET, plain.FEATURES, id="observation_id", **roles)
    table = lk.load_fixture("chips")
    if name == "chips_sample":
        table = table.sort_values("chip_id").iloc[::15]
    return lk.Study(table, "land_cover", ["band_1"], id="chip_id", x="x_m", y="y_m", crs="metres")


def build_prediction_grid():
    """Return 400 points over the extent of the chips fixture."""
    table = lk.load_fixture("chips")
    x, y = (
        [table[axis].min() + (table[axis].max() - table[axis].min()) * i / 19 for i in range(20)]
        for axis in ("x_m", "y_m")
    )
    return pd.MultiIndex.from_product([x, y], names=["x_m", "y_m"]).to_frame(index=False)


# Each entry is (study name, design function, keyword arguments).
SEEDED_DESIGNS = {
    "random_holdout": ("vegetation", lk.random_holdout, {}),
    "random_folds": ("vegetation", lk.random_folds, {}),
    "random_folds_classification": ("chips", lk.random_folds, {"n_folds": 3}),
    "leave_block_out": ("vegetation", lk.leave_group_out, {"by": "block", "n_folds": 3}),
    "leave_tile_out": ("chips", lk.leave_group_out, {"by": "tile_id", "n_folds": 3}),
    "new_site_future_grouped": ("vegetation", lk.new_site_future, {"n_folds": 2}),
    "spatial_blocks": ("chips", lk.spatial_blocks, {"size": 20_000}),
    "spatial_blocks_stratified_buffered": (
        "chips",
        lk.spatial_blocks,
        {"size": 10_000, "n_folds": 3, "buffer": 2000, "stratify": True},
    ),
    "with_buffer": (
        "chips",
        lambda study, seed: lk.with_buffer(lk.random_holdout(study, 0.05, seed=seed), 100),
        {},
    ),
    "knndm": ("chips", lambda study, seed: lk.knndm(study, build_prediction_grid(), seed=seed), {}),
}
DESIGNS = {
    "chronological_holdout": ("vegetation", lk.chronological_holdout, {}),
    "chronological_holdout_cutoff": ("vegetation", lk.chronological_holdout, {"cutoff": 2023}),
    "rolling_origin": ("vegetation", lk.rolling_origin, {}),
    "rolling_origin_window": ("vegetation", lk.rolling_origin, {"window": 1}),
    "rolling_origin_gap": ("vegetation", lk.rolling_origin, {"gap": 1}),
    "leave_site_out": ("vegetation", lk.leave_group_out, {}),
    "leave_year_out": ("vegetation", lk.leave_group_out, {"by": "year"}),
    "new_site_future": ("vegetation", lk.new_site_future, {}),
    "nndm": ("chips_sample", lambda study: lk.nndm(study, build_prediction_grid()), {}),
} | {
    f"{name}_seed_{seed}": (study_name, design, options | {"seed": seed})
    for name, (study_name, design, options) in SEEDED_DESIGNS.items()
    for seed in SEEDS
}


def digest_folds(case):
    """Return the row count and a digest of the ids, per role and fold."""
    study_name, design, options = DESIGNS[case]
    registry = design(build_study(study_name), **options).registry
    id_column = "observation_id" if study_name == "vegetation" else "chip_id"
    groups = registry.groupby(["design", "fold", "role"], observed=True)[id_column]
    digests = {
        "/".join(map(str, key)): f"{len(ids)} {compute_digest(sorted(ids))}" for key, ids in groups
    }
    # NNDM has one fold per row, so its digests are combined.
    return {"all": compute_digest(sorted(digests.items()))} if case == "nndm" else digests


def start_courses(directory):
    """Return each student's portfolio directory, which has a subdirectory per module."""
    for index, student_id in enumerate(STUDENT_IDS):
        run_command("start", directory / str(index), "--student", student_id, "--no-open")
    return {
        student_id: directory / str(index) / "portfolio"
        for index, student_id in enumerate(STUDENT_IDS)
    }


def digest_table(path):
    """Digest parsed values, so that encoding, quoting and number format have no effect."""
    columns = [
        (name, [f"{value:.10g}" for value in column])
        if pd.api.types.is_numeric_dtype(column)
        else (name, column.fillna("").tolist())
        for name, column in pd.read_csv(path, encoding="utf-8-sig").items()
    ]
    return compute_digest(columns)


def digest_data(portfolios, module_name):
    return {
        f"{student_id}/{path.name}": digest_table(path)
        for student_id, directory in portfolios.items()
        for path in sorted((directory / module_name / "data").glob("*.csv"))
    }


def read_data(directory, file_name):
    return pd.read_csv(directory / "data" / file_name, encoding="utf-8-sig")


def write_temporal(directory, **options):
    plain.write(directory, read_data(directory, "structured_validation_data.csv"), **options)


def write_spatial(directory, edits=None, **options):
    Portfolio(read_data(directory, "chips.csv"), **options).write(directory, edits or {})


def write_capstone(directory, features=CAPSTONE_FEATURES, quoted_design="mine", **declared):
    table = lk.read_table(directory / "data" / "seoul_temperature.csv")
    study = lk.Study(table, "Next_Tmax", features, id="record_id", time="Date", site="station")
    folds = lk.random_holdout(study) + lk.chronological_holdout(study).named("mine")
    model = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), Ridge())
    result = lk.evaluate(study, folds, model)
    rows = result.predictions[result.predictions["design"] == quoted_design]
    rows = rows.merge(table[["record_id", "LDAPS_Tmax_lapse"]])
    model_mae = rows["residual"].abs().mean()
    forecast_mae = (rows["LDAPS_Tmax_lapse"] - rows["observed"]).abs().mean()
    summary = f"**Expected MAE:** {model_mae:.2f} °C\n\nRaw forecast MAE = {forecast_mae:.2f}"
    declaration = {"claim": "known_site_future", "model": "ridge", "features": features} | declared
    (directory / "deployment.json").write_text(json.dumps(declaration), encoding="utf-8")
    folds.save(directory / "capstone_fold_registry.csv")
    result.save(directory / "capstone_predictions.csv")
    lk.write_report(result, directory / "capstone_report.md", sections={"Deployment": summary})


def replace_fold(design, fold, build_fold):
    return {"folds": lambda data: {(design, fold): build_fold(data)}}


def build_leave_year_out(data):
    return {
        ("rolling_origin", str(number)): (data.year != year, data.year == year, f"{year - 1}-12-31")
        for number, year in enumerate((2023, 2024, 2025), start=1)
    }


def duplicate_assessed_rows(registry):
    assessed = registry.query("role == 'assess'").groupby("design").head(1)
    return pd.concat([registry, assessed.assign(role="train")])


WRITERS = {"temporal": write_temporal, "spatial": write_spatial, "capstone": write_capstone}
PORTFOLIOS = {
    "temporal/correct": {},
    "temporal/shuffled_chronological": replace_fold(
        "chronological", "1", lambda data: (*plain.build_random_split(data)[:2], "2024-12-31")
    ),
    "temporal/chronological_random": replace_fold(
        "random", "1", lambda data: (data.year < 2025, data.year == 2025, None)
    ),
    "temporal/leave_year_out_as_rolling_origin": {"folds": build_leave_year_out},
    "temporal/missing_fold": replace_fold("rolling_origin", "1", lambda data: None),
    "temporal/held_out_site_in_training": replace_fold(
        "new_site_future",
        "site-a",
        lambda data: (
            data.year < 2025,
            (data.site == "site-a") & (data.year == 2025),
            "2024-12-31",
        ),
    ),
    "temporal/row_in_both_roles": {"registry": duplicate_assessed_rows},
    "temporal/missing_cutoffs": {"registry": lambda table: table.drop(columns="cutoff")},
    "temporal/fitted_on_all_rows": {
        "fit": lambda train, assess, data: plain.predict_fold(data, assess, data)
    },
    "temporal/global_baseline": {"baseline": lambda train, data: data[plain.TARGET].mean()},
    "temporal/missing_predictions": {"predictions": lambda table: table.iloc[10:]},
    "temporal/negated_residuals": {"predictions": lambda table: table.eval("residual = -residual")},
    "temporal/rmse_as_mae": {"metrics": lambda table: table.assign(mae=table["rmse"])},
    "temporal/missing_metrics_table": {"layout": lambda table: "The model is accurate."},
    "spatial/missing_buffer": {"keep": lambda train, assess, buffer: train},
    "spatial/worst_depth_selected": {"choose": lambda scores, outer: scores.idxmin()},
    "spatial/missing_rare_class": {"edits": {"class_results.csv": pd.DataFrame.dropna}},
    "capstone/correct": {},
    "capstone/leaked_feature": {"features": [*CAPSTONE_FEATURES, "Next_Tmin"]},
    "capstone/unsupported_claim": {"claim": "new_site_future"},
    "capstone/wrong_model_declared": {"model": "splines"},
    "capstone/random_error_quoted": {"quoted_design": "random"},
}


def check_portfolio(portfolios, case, directory):
    """Write the portfolio `case` in `directory`, and return the status and points per rule."""
    module_name = case.partition("/")[0]
    shutil.copytree(portfolios[STUDENT_IDS[0]] / module_name, directory)
    WRITERS[module_name](directory, **PORTFOLIOS[case])
    rules = json.loads(run_command("check", directory, "--json"))["rules"]
    return {
        rule["id"]: f"{rule['status']} {rule['points']:g}/{rule['max_points']:g}" for rule in rules
    }


@pytest.fixture(scope="module")
def snapshots():
    return json.loads(SNAPSHOT_PATH.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def portfolios(tmp_path_factory):
    return start_courses(tmp_path_factory.mktemp("courses"))


@pytest.mark.parametrize("case", DESIGNS)
def test_design_folds_match_snapshot(snapshots, case):
    assert digest_folds(case) == snapshots["folds"][case]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_start_data_matches_snapshot(snapshots, portfolios, module_name):
    assert digest_data(portfolios, module_name) == snapshots["data"][module_name]


@pytest.mark.parametrize("case", PORTFOLIOS)
def test_check_rule_results_match_snapshot(snapshots, portfolios, case, tmp_path):
    assert check_portfolio(portfolios, case, tmp_path / "portfolio") == snapshots["rules"][case]


def write_snapshots():
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        started = start_courses(directory)
        content = {
            "folds": {case: digest_folds(case) for case in DESIGNS},
            "data": {name: digest_data(started, name) for name in MODULE_NAMES},
            "rules": {
                case: check_portfolio(started, case, directory / case) for case in PORTFOLIOS
            },
        }
    SNAPSHOT_PATH.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_snapshots()
