import pandas as pd
import pytest

import labkit as lk
from labkit.leakage.comparison import align_predictions

OUTPUTS = {
    "dict": lambda t: dict(zip(t["plot"], t["value"], strict=True)),
    "row index": lambda t: t["value"],
    "date index": lambda t: t.set_index("date")["value"],
    "renamed id": lambda t: pd.DataFrame({"Sample": t["plot"], "ridge": t["value"]}),
    "named as target": lambda t: pd.DataFrame({"PLOT": t["plot"], "height": t["value"]}),
    "with errors": lambda t: t[["plot", "height"]].assign(pred_error=t["rain"], yhat=t["value"]),
    "day first": lambda t: t[["value"]].assign(when=t["date"].dt.strftime("%d/%m/%Y")),
    "month first": lambda t: t[["value"]].assign(when=t["date"].dt.strftime("%m/%d/%Y")),
}


@pytest.mark.parametrize("make_output", OUTPUTS.values(), ids=OUTPUTS)
def test_align_predictions_finds_times_and_values(study, plots, make_output):
    rows = plots.iloc[[1, 4, 7]].assign(value=[1.5, 2.5, 3.5])  # their day order is ambiguous
    aligned = align_predictions(make_output(rows), study)
    assert list(aligned["time"]) == list(rows["date"])
    assert list(aligned["value"]) == [1.5, 2.5, 3.5]


def test_align_predictions_combines_time_columns(plots):
    data = plots.assign(month=plots["date"].dt.month).drop(columns="date")
    study = lk.Study(data, "height", time=["year", "month"])
    aligned = align_predictions(pd.DataFrame({"year": [2022], "month": [3], "pred": [1.0]}), study)
    assert list(aligned["time"]) == [pd.Timestamp("2022-03-01")]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (None, "got none"),
        ([1.0, 2.0], "Save each with its 'plot'"),
        (pd.DataFrame({"plot": ["P1"], "a": [1.5], "b": [2.5]}), "--column"),
        (pd.DataFrame({"date": ["2030-01-01"], "pred": [1.5]}), "Hold out its last rows"),
    ],
)
def test_align_predictions_rejects_unusable_output(study, output, message):
    with pytest.raises(lk.LabkitError, match=message):
        align_predictions(output, study)
