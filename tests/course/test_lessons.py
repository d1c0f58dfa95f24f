"""Every lesson runs alone in an empty directory, and the files that the lessons write are right."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import plain_portfolio as plain
import pytest

from labkit.course.modules import find_module, list_bundled_modules

pytestmark = pytest.mark.slow


def run_nbval(module, directory):
    """Run each lesson as on a hosted service, and return the directory that has the registry."""
    for lesson in module.lessons:
        (directory / lesson.stem).mkdir()
        shutil.copy(lesson, directory / lesson.stem)
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    (registry,) = directory.glob(f"*/{module.rubric.registry}")
    return registry.parent


def test_temporal_lessons_write_files_matching_plain_refit(tmp_path):
    directory = run_nbval(find_module("temporal"), tmp_path)
    data = pd.read_csv(
        directory / "data" / "structured_validation_data.csv", index_col="observation_id"
    )
    registry, predictions = (
        pd.read_csv(directory / name, dtype={"fold": str})
        for name in (plain.REGISTRY, plain.PREDICTIONS)
    )
    counts = registry.query("design == 'rolling_origin'").groupby(["fold", "role"]).size()
    assert counts.to_dict() == {
        ("1", "train"): 160,
        ("1", "assess"): 160,
        ("2", "train"): 320,
        ("2", "assess"): 160,
    }
    report = (directory / plain.REPORT).read_text(encoding="utf-8")
    for (design, fold), rows in registry.groupby(["design", "fold"]):
        train, assess = (
            data.loc[rows.loc[rows["role"] == role, "observation_id"]]
            for role in ("train", "assess")
        )
        saved = (
            predictions.query("design == @design and fold == @fold")
            .set_index("observation_id")
            .loc[assess.index]
        )
        refit = plain.predict_fold(train, assess, data)
        assert saved["prediction"].to_numpy() == pytest.approx(refit, abs=1e-5)
        mae = (refit - assess[plain.TARGET]).abs().mean()
        assert f"| {design} | {fold} | {len(train)} | {len(assess)} | {mae:.3f} |" in report


def test_spatial_lessons_write_valid_files(tmp_path):
    directory = run_nbval(module := find_module("spatial"), tmp_path)
    marks = module.mark_directory(directory)
    assert {
        marks[rule].status for rule in ("registry.file", "predictions.model", "report.metrics")
    } == {"pass"}


def test_capstone_lesson_reduces_gain_from_35_to_4_percent(tmp_path):
    directory = run_nbval(find_module("capstone"), tmp_path)
    rows = pd.read_csv(directory / "capstone_predictions.csv", dtype={"fold": str})
    rows = rows.merge(pd.read_csv(directory / "data" / "seoul_temperature.csv"), on="record_id")
    errors = rows.eval("model = abs(residual)").eval("raw = abs(LDAPS_Tmax_lapse - observed)")
    reduction = errors.groupby("design")[["model", "raw"]].mean().eval("1 - model / raw")
    assert reduction[["random", "new_site_future"]].tolist() == pytest.approx(
        [0.35, 0.04], abs=0.01
    )


def test_built_files_match_sources(invoke_cli):
    assert "Every built file matches" in invoke_cli("build", "--check")


@pytest.mark.parametrize("module", list_bundled_modules(), ids=lambda module: module.name)
def test_built_notebooks_are_valid_and_clean(module):
    import nbformat

    for path in (*module.lessons, module.template / "checkpoint.ipynb"):
        text = path.read_text(encoding="utf-8")
        nbformat.validate(json.loads(text))
        for forbidden in ("SOLUTION", '"name": "stderr"', "/tmp/", "site-packages"):
            assert forbidden not in text, path
