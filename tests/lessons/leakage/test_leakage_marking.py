"""The leakage portfolio is marked by what the notebook does, leak by leak."""

import re

import pytest

from labkit.course.start import create_workspace
from labkit.io.notebooks import read_notebook
from lessons.leakage.judges.inherited import FIT, LEAKS, draw_leaks, render_cells
from lessons.leakage.judges.meadow import RAIN, TARGET, TEMPERATURE, simulate_meadow

pytestmark = pytest.mark.slow
RULE_IDS = {TARGET: "audit.target", RAIN: "audit.rain", TEMPERATURE: "audit.temperature"}
# A model that is much cheaper than the inherited one.
LEAST_SQUARES = """
import numpy as np
data["usual"] = data.groupby("plot")["height_cm"].shift(1)
inputs = data[["water", "heat", "usual"]].fillna({"water": 285, "heat": 0, "usual": 60})
inputs, is_train = inputs.assign(one=1), data["year"] < 2024
weights = np.linalg.lstsq(inputs[is_train], data["height_cm"][is_train], rcond=None)[0]
data["prediction"] = inputs @ weights
"""


def create_fit_cell(before="", after=""):
    return f"{FIT}\n{before}{LEAST_SQUARES}{after}"


def get_losses(marks):
    return {r.id: r.max_points - r.points for r in marks.rules if r.points < r.max_points}


@pytest.mark.parametrize("index", [1, 5])
def test_inherited_notebook_fails_all_three_leak_rules(mark_cells, index):
    """This is a sample. benchmarks/leakage_module.py marks every kind."""
    kinds = {column: list(kinds)[index % len(kinds)] for column, kinds in LEAKS.items()}
    marks = mark_cells(render_cells(kinds), f"s{index}", ("audit",))
    assert [(rule.status, rule.points) for rule in marks.rules] == [("fail", 0)] * 3
    assert all("moved" in rule.message for rule in marks.rules)


@pytest.mark.parametrize(
    "kinds", [{RAIN: "backward_fill"}, {TEMPERATURE: "scaler"}, {TARGET: "bias_correction"}]
)
def test_remaining_leak_is_charged_once(mark_cells, kinds):
    cells = render_cells(kinds) + ([] if TARGET in kinds else [create_fit_cell()])
    marks = mark_cells(cells)
    assert get_losses(marks) == {RULE_IDS[column]: 18 for column in kinds}
    assert marks["report.error"].status == "blocked"


@pytest.mark.parametrize("column", RULE_IDS)
def test_leak_that_only_last_year_reveals_is_charged_to_its_column(mark_cells, column):
    source_year = 2025 if column == TARGET else 2026
    leak = f"""
leaked = data.loc[data["year"] == {source_year}, "{column}"].mean()
data.loc[data["year"] == 2025, "prediction"] += 0.005 * leaked"""
    assert get_losses(mark_cells([create_fit_cell(after=leak)])) == {RULE_IDS[column]: 18}


def test_repaired_notebook_takes_seven_reruns(mark_cells, tmp_path):
    assert get_losses(mark_cells([create_fit_cell()])) == {}
    assert len(list(tmp_path.glob("*/.rerun-*"))) == 7


def test_unseeded_model_with_range_check_earns_all_points(mark_cells):
    range_check = "assert not data['rain_mm'].gt(400).any()\n"
    noise = "data['prediction'] += np.random.default_rng().normal(0, 0.3, len(data))"
    marks = mark_cells([create_fit_cell(range_check, noise)])
    assert get_losses(marks) == {}
    message = marks["predictions.season"].message
    stated, realised, naive = map(float, re.findall(r"\d+\.\d+", message))
    assert stated != realised == pytest.approx(stated, rel=0.3)
    assert realised < naive


def test_choice_between_two_models_on_test_years_is_a_target_leak(mark_cells):
    choice = """
rows = data[data["year"] >= 2024]
errors = {k: (k * rows["prediction"] - rows["height_cm"]).abs().mean() for k in (1, 1.1)}
data["prediction"] *= min(errors, key=errors.get)"""
    assert get_losses(mark_cells([create_fit_cell(after=choice)])) == {"audit.target": 18}


def test_deleting_everything_earns_little(mark_cells):
    cell = f"{FIT}\ndata['prediction'] = data.query('year < 2024')['height_cm'].mean()"
    marks = mark_cells([cell])
    assert marks.score == 17
    assert marks["predictions.season"].points == 0


def test_predictions_that_ignore_heights_earn_nothing(mark_cells):
    cell = f"{FIT}\ndata['prediction'] = 14 + 0.2 * data['rain_mm'].fillna(230)"
    marks = mark_cells([cell])
    assert marks.score == 0
    assert "stay the same" in marks["audit.target"].message


@pytest.mark.parametrize(
    "correction",
    ["residuals", "residuals.groupby(data['site']).transform('mean')"],
    ids=["answers", "site biases"],
)
def test_stored_correction_of_fitted_model_earns_nothing(mark_cells, tmp_path, correction):
    """The first run stores the correction, and the reruns read it."""
    code = f"""
residuals = (data["prediction"] - data["height_cm"]).where(data["year"] >= 2024)
if not (path := Path({str(tmp_path / "stored.csv")!r})).exists():
    {correction}.fillna(0).to_csv(path, index=False)
data["prediction"] -= pd.read_csv(path).squeeze()"""
    marks = mark_cells([create_fit_cell(after=code)])
    assert marks.score == 0
    assert "saved or typed-in values" in marks["audit.target"].message


def test_shipped_cells_hold_no_repair():
    assert render_cells({}) == []
    assert [len(render_cells({TARGET: kind})) for kind in LEAKS[TARGET]] == [1] * 8


def test_stale_stated_error_costs_only_its_rule(mark_cells):
    stale = """Path("leakage_report.md").write_text("**Expected MAE** (2024-2025): 2,5")"""
    marks = mark_cells([create_fit_cell()], last_cell=stale)
    assert get_losses(marks) == {"report.error": 8}
    assert "Stated error: 2.50 cm. Realised error in 2026" in marks["predictions.season"].message


def test_missing_rows_are_named(mark_cells):
    marks = mark_cells([create_fit_cell(after="data = data.dropna(subset='rain_mm')")])
    assert "no prediction for 18 rows" in marks["predictions.coverage"].message
    assert marks.score == 0


def test_marker_season_differs_only_in_last_year():
    public, hidden = simulate_meadow("s1"), simulate_meadow("s1", for_marker=True)
    is_last = public["year"] == 2026
    assert public[~is_last].equals(hidden[~is_last])
    assert public.loc[is_last, TARGET].isna().all()
    assert public[RAIN].isna().equals(hidden[RAIN].isna())
    assert public.loc[is_last, RAIN].eq(hidden.loc[is_last, RAIN]).mean() < 0.05


def test_start_writes_leaks_drawn_for_student(leakage, tmp_path):
    draws = [draw_leaks(f"s{number}") for number in range(100)]
    assert len({kind for kinds in draws for kind in kinds.values()}) == 20
    create_workspace(tmp_path, [leakage], "s1")
    notebook = read_notebook(tmp_path / "portfolio/leakage/checkpoint.ipynb")
    assert draws[1] != draw_leaks(None)
    assert set(render_cells(draws[1])) < {cell["source"] for cell in notebook["cells"]}
