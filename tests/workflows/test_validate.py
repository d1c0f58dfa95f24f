"""`lk.validate` and its command, on real tables and on invalid input."""

import inspect
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import labkit as lk
from labkit.cli import analysis, app
from labkit.datasets import FIXTURES
from labkit.evaluation.models import FIXED_PARAMETERS
from labkit.plotting.style import Plot
from labkit.workflows import plan
from labkit.workflows.validation import OUTPUT_FILES

SEOUL = FIXTURES / "seoul_temperature.csv"
# Counts and baselines are exact. The model's scores move by up to 0.03 between XGBoost versions.
PUBLISHED = pd.DataFrame(
    [
        ("rolling_origin", "1", 1547, 1549, 1.3797, 1.7426, -0.0030, 2.2463),
        ("rolling_origin", "2", 3096, 1542, 1.2520, 1.6934, -0.3581, 2.1555),
        ("rolling_origin", "3", 4638, 1547, 1.2698, 1.6404, -0.3813, 3.5022),
        ("rolling_origin", "4", 6185, 1538, 1.3449, 1.8058, 0.3753, 2.6691),
        ("new_site", "pooled", np.nan, 7723, 1.0204, 1.3201, 0.0082, 2.5467),
        ("new_site_future", "pooled", np.nan, 6176, 1.3715, 1.7955, -0.0354, 2.6510),
    ],
    columns=["design", "fold", "n_train", "n_assess", "mae", "rmse", "bias", "baseline_mae"],
).set_index(["design", "fold"])


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty working directory, with a small model and no figure encoding, for speed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(FIXED_PARAMETERS, "n_estimators", 2)
    monkeypatch.setattr(Plot, "encode_png", lambda plot: "")
    return tmp_path


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([[2022, 2023], range(1, 13), list("ABC")])
    table = index.to_frame(index=False, name=["year", "month", "site"])
    return table.assign(ndvi=rng.uniform(size=72).round(3), height=rng.normal(30, 5, 72).round(2))


def run_command(*arguments):
    arguments = ["validate", "table.csv", "--target", "height", *arguments]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.mark.slow
def test_command_reproduces_seoul_figures(labkit, tmp_path):
    options = "--target Next_Tmax --time Date --site station --exclude Next_Tmin"
    output = labkit("validate", SEOUL, *options.split(), "--out", tmp_path)
    assert "27 rows with no Next_Tmax" in output
    assert "Solar radiation" in output and "Next_Tmin" not in output
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == sorted(OUTPUT_FILES)
    metrics = pd.read_csv(tmp_path / "metrics.csv").set_index(["design", "fold"])
    for column, expected in PUBLISHED.items():
        tolerance = 0.03 if column in ("mae", "rmse", "bias") else 5e-5
        assert metrics.loc[PUBLISHED.index, column].to_numpy() == pytest.approx(
            expected.to_numpy(), abs=tolerance, nan_ok=True
        )


@pytest.mark.slow
def test_command_reads_non_ascii_arguments_under_ascii_locale(table, tmp_path):
    table.rename(columns={"height": "höhe"}).to_csv(tmp_path / "größe.csv", index=False)
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = "größe.csv --target höhe --unit µm --features ndvi --out prüfung"
    command = [sys.executable, "-m", "labkit", "validate", *options.split()]
    subprocess.run(command, cwd=tmp_path, env=os.environ | locale, check=True)
    report = (tmp_path / "prüfung" / "report.md").read_text("utf-8")
    assert report.startswith("# Validation of höhe") and "in µm" in report


def test_seoul_reads_equally_in_european_format(tmp_path):
    table = pd.read_csv(SEOUL, dtype=str).apply(lambda column: column.str.replace(".", ","))
    table["Date"] = pd.to_datetime(table["Date"]).dt.strftime("%d/%m/%Y")
    table.to_csv(tmp_path / "european.csv", sep=";", index=False, lineterminator="\r\n")
    pd.testing.assert_frame_equal(lk.read_table(tmp_path / "european.csv"), lk.read_table(SEOUL))


@pytest.mark.slow
def test_validate_plans_forward_and_block_designs_for_portal(portal, workspace):
    lk.validate(portal, "annual_plants", time="year", site="plot", x="easting", y="northing")
    metrics = pd.read_csv("validation/metrics.csv").query("fold != 'pooled'")
    rolling = metrics.query("design == 'rolling_origin'")
    assert rolling["n_train"].tolist() == list(range(24, 697, 24))
    assert set(rolling["n_assess"]) == {24}
    row_counts = metrics.groupby("design")["n_assess"].sum()
    assert row_counts["spatial_blocks"] == 720
    assert row_counts["new_site_future"] == row_counts["spatial_blocks_future"] == 696


def test_validate_compares_with_lagged_target_feature(workspace):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"date": pd.date_range("2020", periods=400).repeat(2), "site": [1, 2] * 400}
    )
    table = table.assign(level=rng.normal(size=(400, 2)).cumsum(axis=0).ravel())
    table = table.assign(yesterday=table["level"].shift(2), rain=rng.normal(size=800))
    Path("models").mkdir()
    Path("models/constant.py").write_text("from sklearn.dummy import DummyRegressor as model")
    options = {"time": "date", "site": "site", "model": "models/constant.py:model"}
    result = lk.validate(
        table.sample(frac=1, random_state=0), "level", output_directory=None, **options
    )
    claim = result.claims["known", "future"]
    assert claim.best_baseline.name == "yesterday" and "rain" not in claim.baselines
    with pytest.raises(lk.LabkitError, match="takes no sample_weight"):
        options["model"] = "sklearn.neighbors:KNeighborsRegressor"
        lk.validate(table.assign(area=2), "level", sample_weight="area", **options)


def test_command_defaults_equal_library_defaults():
    library = {
        **inspect.signature(lk.Study).parameters,
        **inspect.signature(lk.validate).parameters,
    }
    command = dict(inspect.signature(analysis.validate).parameters)
    assert command.keys() - library.keys() == {"context", "missing", "no_missing"}
    for name in command.keys() & library.keys():
        assert str(command[name].default) == str(library[name].default), name


def test_command_prints_screening_first(table, workspace):
    table.assign(height_m=table["height"] / 100, unit=1).to_csv("table.csv", index=False)
    lines = run_command("--exclude", "year, month,site").splitlines()
    assert "height_m" in lines[0] and "unit" in lines[1]
    assert "Features: ndvi." in lines
    assert "height_m" in Path("validation/report.md").read_text("utf-8").partition("## Claims")[0]


def test_command_masks_missing_values(table, workspace):
    table.loc[::8, "height"] = -200
    table.loc[1::8, "ndvi"] = -200
    table = table[["ndvi", "height"]].astype(object)
    table.to_csv("table.csv", index=False)
    with pytest.raises(lk.LabkitError, match=r"-200.*--missing"):
        run_command()
    assert "in 72 rows" in run_command("--no-missing", "height", "--missing", "-200")
    table.loc[2, "height"] = "<3"
    table.to_csv("table.csv", index=False, sep=";", decimal=",")
    assert "in 62 rows" in run_command("--missing", "-200", "--missing", "<3")
    assert pd.read_csv("validation/predictions.csv")["observed"].between(10, 50).all()


def test_command_accepts_encoding_and_time_columns(table, workspace):
    table = table.rename(columns={"ndvi": "wilgotność"})
    table.to_csv("table.csv", index=False, encoding="cp1250")
    options = "--encoding cp1250 --time year,month --period quarter --exclude site,year"
    assert "Features: wilgotność." in run_command(*options.split())
    metrics = pd.read_csv("validation/metrics.csv").query("design == 'rolling_origin'")
    assert metrics["n_assess"].tolist() == [9] * 7 + [63]


def test_command_accepts_hourly_periods(table, workspace):
    times = pd.date_range("2024-05-01", periods=72, freq="5min")
    table[["ndvi", "height"]].assign(time=times).to_csv("table.csv", index=False)
    run_command("--time", "time", "--period", "hour")
    metrics = pd.read_csv("validation/metrics.csv").query("design == 'rolling_origin'")
    assert metrics["n_assess"].tolist() == [12] * 5 + [60]


@pytest.mark.parametrize(
    ("constants", "expected"),
    [
        ({"site": "A"}, [True, True, False, False]),
        ({"year": 2022}, [True, False, True, False]),
        ({"site": "A", "year": 2022}, [True, False, False, False]),
    ],
)
def test_validate_marks_single_site_or_period_not_estimable(table, workspace, constants, expected):
    table = table.assign(**constants)
    table = table.assign(x=5e5 + 1e4 * table["site"].factorize()[0], y=5e6)
    roles = {"time": "year", "site": "site", "x": "x", "y": "y"}
    claims = lk.validate(table, "height", features=pd.Index(["ndvi"]), **roles).claims.claims
    assert [claim.estimable for claim in claims] == expected
    assert all("Every row is" in claim.reason for claim in claims if not claim.estimable)


def test_validate_quotes_requested_blocks_for_unique_sites(table, workspace):
    x, y = np.random.default_rng(0).uniform(3e5, 7e5, (2, len(table)))
    table = table[["year", "ndvi", "height"]].assign(plot=range(len(table)), x=x, y=y)
    options = {"site": "plot", "time": "year", "x": "x", "y": "y", "block_size": 1e5, "buffer": 2e4}
    result = lk.validate(table, "height", output_directory=None, **options)
    claim = result.claims["new", "represented"]
    assert claim.design == "spatial_blocks"
    assert [other.design for other in claim.alternatives] == ["new_site", "random"]
    assert result.claims["new", "future"].design == "spatial_blocks_future"
    assert lk.audit_folds(result.evaluation.folds).ok
    assert "Features: ndvi." in repr(result) and "Also new_site" in result._repr_html_()
    assert not list(workspace.iterdir())


@pytest.mark.parametrize("year_count", [5, 13])
def test_plan_assesses_future_claims_on_equal_rows(year_count):
    index = pd.MultiIndex.from_product([range(2000, 2000 + year_count), range(20)])
    study = lk.Study(index.to_frame(name=["year", "plot"], index=False), time="year", site="plot")
    actual = plan.plan_designs(study)
    known, new = (
        sorted(np.concatenate([fold.assess for fold in actual.folds[design]]))
        for design in ("rolling_origin", "new_site_future")
    )
    assert new == known == list(range(20, 20 * year_count))
    assert lk.audit_folds(actual.folds).ok


def test_plan_samples_only_training_rows(survey, monkeypatch):
    table = pd.concat([survey.data] * 20, ignore_index=True).assign(site=np.arange(9600) % 70)
    study = lk.Study(table, survey.target, survey.features, time="year", site="site")
    monkeypatch.setattr(plan, "MAX_TRAINING_ROWS", 80_000)
    actual = plan.plan_designs(study)
    assert max(len(fold.train) for fold in actual.folds) == 2000
    assert actual.folds["new_site"].summary()["n_assess"].sum() == 9600
    assert lk.audit_folds(actual.folds).ok
    assert "10 random groups" in actual.notes[0] and "at most 2,000 rows" in actual.notes[-1]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "is empty"),
        ("a,height\n1,2.5\n", ["--time", "A "], "not a date"),
        ("ndvi,heigth\n1,2.5\n", [], "Did you mean 'heigth'"),
        ("ndvi,height\n1,2.5\n", ["--exclude", "nvdi"], "Did you mean 'ndvi'"),
        ("ndvi,height\n1,2.5\n", ["--exclude", "ndvi", "--features", "ndvi"], "not both"),
    ],
)
def test_command_writes_nothing_for_invalid_input(workspace, content, options, message):
    Path("table.csv").write_text(content)
    with pytest.raises(lk.LabkitError, match=message):
        run_command(*options)
    assert not Path("validation").exists()


def test_validate_never_replaces_its_input(table, workspace):
    lk.validate(table, "height", features="ndvi")
    with pytest.raises(lk.LabkitError, match="would replace the input"):
        lk.validate("validation/predictions.csv", "observed")


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize("edited", [None, "report.md", "metrics.csv"])
def test_validate_replaces_only_unmodified_output(table, workspace, is_legacy, edited):
    directory = workspace / "validation"
    if is_legacy:
        zipfile.ZipFile(Path(__file__).with_name("output_0_1.zip")).extractall(directory)
    else:
        lk.validate(table, "height", features="ndvi")
    if edited:
        path = directory / edited
        path.write_bytes(path.read_bytes() + b"My note\n")
        os.utime(path, (path.stat().st_mtime + 60 * (edited == "metrics.csv"),) * 2)
        before = {path: path.read_bytes() for path in directory.iterdir()}
        with pytest.raises(lk.LabkitError, match="Cannot replace"):
            lk.validate(table, "ndvi", features="height")
        assert {path: path.read_bytes() for path in directory.iterdir()} == before
    else:
        lk.validate(table, "ndvi", features="height")
        assert (directory / "report.md").read_text("utf-8").startswith("# Validation of ndvi")


def test_validate_keeps_users_own_report(table, workspace):
    Path("report.md").write_text("# Validation of my thesis")
    with pytest.raises(lk.LabkitError, match=r"report\.md"):
        lk.validate(table, "height", output_directory=".")
    assert [path.name for path in workspace.iterdir()] == ["report.md"]


def test_command_accepts_model_baseline_and_weights(table, workspace):
    Path("my_models.py").write_text("from sklearn.linear_model import Ridge\nridge = Ridge(2)\n")
    table.assign(guess=30 + table["ndvi"] ** 2, area=table["month"]).to_csv(
        "table.csv", index=False
    )
    options = "--model my_models:ridge --baseline guess --sample-weight area --metric r2 --unit cm"
    options += " --time year,month --period quarter --site site --horizon 40D --gap 1"
    assert "Features: ndvi, guess." in run_command(*options.split())
    assert "Features: ndvi." in run_command(*options.split(), "--exclude", "guess")
    answers = Path("validation/report.md").read_text("utf-8").partition("##")[0]
    assert answers.count("guess, with MAE") == answers.count(", in cm.") == 4
    assert "r2" in pd.read_csv("validation/metrics.csv")
    with pytest.raises(lk.LabkitError, match="my_models:forest' could not be loaded"):
        run_command("--model", "my_models:forest")


def test_validate_gives_baselines_for_bare_series(workspace):
    dates = pd.date_range("2015", "2021", freq="W")
    flow = np.sin(np.arange(len(dates)) / 3)
    result = lk.validate(
        pd.DataFrame({"date": dates, "flow": flow}), "flow", time="date", horizon="7D"
    )
    best = result.claims["known", "future"].best_baseline
    assert (best.name, best.verdict) == ("persistence", "worse")
    headline = f"{result.claims.format_estimate(best)}, from the best baseline, persistence"
    assert f"expect {headline}" in Path("validation/report.md").read_text("utf-8")
    assert f"future time: {headline}" in repr(result) and "95% CI" in headline


def test_validate_estimates_new_site_future_from_coordinates(table, workspace):
    table = table.assign(x=5e5 + 1e4 * table["month"], y=5e6)[["year", "x", "y", "ndvi", "height"]]
    result = lk.validate(table, "height", time="year", x="x", y="y", output_directory=None)
    claim = result.claims["new", "future"]
    assert claim.design == "spatial_blocks_future" and "persistence" not in claim.baselines
