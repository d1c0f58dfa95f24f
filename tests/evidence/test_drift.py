import numpy as np
import pandas as pd
import pytest
from scipy import stats

import labkit as lk
from labkit.datasets import FEATURES, TARGET, vegetation, vegetation_study
from lessons.temporal.support.drift_cases import METADATA, practice_case

# Older matplotlib trips a pyparsing deprecation that is also a UserWarning.
pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")


def compare_years(past, future, **options):
    """The drift table, by column, of two years given as dictionaries."""
    data = pd.concat([pd.DataFrame(past).assign(year=2024), pd.DataFrame(future).assign(year=2025)])
    study = lk.Study(data, "y", [name for name in past if name != "y"], time="year", **options)
    return lk.drift_table(lk.chronological_holdout(study)).set_index("column", drop=False)


@pytest.mark.parametrize("decimals", [0, 6])
def test_drift_table_matches_scipy(decimals):
    rng = np.random.default_rng(0)
    old, new = rng.normal(0, 1, 200).round(decimals), rng.normal(1, 2, 90).round(decimals)
    seen, unseen = 2 * old + rng.normal(size=200), 5 - new + rng.normal(size=90)
    row = compare_years({"x": old, "y": seen}, {"x": new, "y": unseen}).loc["x"]
    line = stats.linregress(old, seen)
    expected = {
        "n_train": 200,
        "n_assess": 90,
        "train_min": old.min(),
        "assess_max": new.max(),
        "assess_mean": new.mean(),
        "outside": 1 - pd.Series(new).between(old.min(), old.max()).mean(),
        "distance": stats.ks_2samp(old, new).statistic,
        "train_relation": line.rvalue,
        "assess_relation": stats.pearsonr(new, unseen)[0],
        "relation_shift": (unseen - line.intercept - line.slope * new).mean(),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_drift_table_separates_covariate_and_concept_shift():
    x = np.arange(10.0)
    moved = compare_years({"x": x, "y": 2 * x}, {"x": x + 20, "y": 2 * x + 40}).loc["x"]
    changed = compare_years({"x": x, "y": 2 * x}, {"x": x, "y": 2 * x + 3}).loc["x"]
    measures = ["distance", "outside", "relation_shift"]
    assert moved[measures].tolist() == pytest.approx([1, 1, 0])
    assert changed[measures].tolist() == pytest.approx([0, 0, 3])


def test_drift_table_counts_unseen_and_missing_labels():
    past = {"soil": ["clay", "clay", "sand", "sand"], "y": [2.0, 2, 6, 6]}
    future = {"soil": ["clay", "peat", None, None], "y": [5.0, 7, 9, 9]}
    row = compare_years(past, future).loc["soil"]
    measures = ["assess_missing", "outside", "distance", "train_relation", "relation_shift"]
    assert row[measures].tolist() == pytest.approx([0.5, 0.5, 0.5, 1, 3])


@pytest.mark.parametrize("x", [[0.0, 0, 9, 9], ["a", "a", "b", "b"]])
def test_drift_table_detects_swapped_classes(x):
    classes = ["reed", "reed", "sedge", "sedge"]
    table = compare_years({"x": x, "y": classes}, {"x": x, "y": classes[::-1]})
    assert table["distance"].tolist() == [0, 0]
    assert table.loc["x", ["train_relation", "relation_shift"]].tolist() == pytest.approx([1, 1])
    assert "share of rows" in lk.plot_drift(table).axes[-1].get_xlabel()


def test_drift_table_handles_constant_and_empty_columns():
    past = {"flat": 0.1, "lost": [1.0, 2, 3], "y": [2.0, 3, 4]}
    table = compare_years(past, {"flat": 0.1, "lost": np.nan, "y": [5.0]})
    assert table.loc["flat", "distance"] == 0
    assert np.isnan(table.loc["flat", "train_relation"])
    assert table.loc["lost", "assess_missing"] == 1
    assert np.isnan(table.loc["lost", "distance"])
    assert any("missing" in axes.get_xlabel() for axes in lk.plot_drift(table).axes)


def test_drift_table_includes_metadata():
    folds = lk.chronological_holdout(vegetation_study(practice_case("A").table))
    table = lk.drift_table(folds, list(METADATA.values())).set_index("column")
    assert table["role"].tolist() == ["feature"] * 4 + ["target"] + ["metadata"] * 4
    assert table["outside"][-4:].tolist() == [0.5, 0.5, 0.5, 0]
    with pytest.raises(lk.LabkitError, match="Did you mean 'management'"):
        lk.drift_table(folds, ["managment"])


def test_drift_table_ignores_row_order():
    table, shuffled = (
        lk.drift_table(lk.rolling_origin(vegetation_study(data)))
        for data in (vegetation(), vegetation().sample(frac=1, random_state=0))
    )
    assert table["column"].tolist() == [*FEATURES, TARGET] * 2
    assert table["n_train"].tolist() == [160] * 5 + [320] * 5
    pd.testing.assert_frame_equal(table, shuffled)


@pytest.mark.slow
def test_plot_drift_keeps_target_and_largest_changes():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 30))).add_prefix("x")
    data["year"] = np.repeat(range(2000, 2012), 50)
    data["$\\rain$"] = data["year"] * 1.0
    plot = lk.plot_drift(lk.drift_table(lk.rolling_origin(lk.Study(data, "x0", time="year"))))
    names = [label.get_text() for label in plot.axes[0].get_yticklabels()]
    assert len(names) == 15
    assert names[-2:] == [r"\$\rain\$", "x0"]
    assert "$\\rain$ moves most" in plot.alt
    assert plot.encode_png()


def test_plot_drift_rejects_other_tables():
    with pytest.raises(lk.LabkitError, match="drift_table"):
        lk.plot_drift(vegetation())
