import numpy as np
import pandas as pd
import pytest

import labkit as lk
from labkit.leakage.columns import select_features
from labkit.leakage.perturbation import Experiment, perturb_table
from labkit.leakage.rewriting import Rewriter


def test_select_features_excludes_columns_known_in_advance(plots):
    random = np.random.default_rng(0)
    data = plots.assign(
        split=np.where(plots["year"] < 2023, "train", "test"),
        month=plots["date"].dt.month_name(),
        elevation=plots["site"].map({"A": 10.5, "B": 80.0, "C": 35.0}),
        counter=range(len(plots)),
        sky=random.choice(["clear", "cloud"], len(plots)),
        record_id=random.integers(1, 50, len(plots)).cumsum(),
        cases=random.integers(1, 50, len(plots)).cumsum(),
        height_m=plots["height"] / 100,
    )
    study = lk.Study(data, "height", id="plot", time="date")
    assert select_features(study) == ("ndvi", "rain", "sky", "cases", "height_m")


def test_perturb_table_changes_only_unavailable_values(study, plots):
    cutoff = plots["date"][90]
    table = perturb_table(study, Experiment(cutoff, ("height", "rain")))
    assert table["height"].ne(plots["height"]).equals(plots["date"] >= cutoff)
    assert table["rain"][:93].equals(plots["rain"][:93])
    assert table["rain"][93:96].ne(plots["rain"][93:96]).all()
    assert table.isna().equals(plots.isna())
    assert table["height"].isin(plots["height"]).all()


def test_perturb_table_extrapolates_within_integer_dtype(plots):
    study = lk.Study(
        plots.assign(height=(2 * plots["height"]).astype("int8")), "height", time="date"
    )
    table = perturb_table(study, Experiment(plots["date"][90], ("height",), "high", None, True))
    assert table["height"].max() == 127


def write_workbook(table, path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"note": ["x"], "by": ["y"]}).to_excel(writer, sheet_name="notes")
        table.to_excel(writer, sheet_name="data", startrow=2, startcol=1, index=False)


WRITERS = {
    "european.csv": lambda t, p: t.to_csv(
        p, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-16", lineterminator="\r\n"
    ),
    "quoted.csv": lambda t, p: p.write_text("# Survey\n" + t.to_csv(quoting=2, index=False)),
    "aligned.txt": lambda t, p: p.write_text(t.drop(columns="note").to_string(index=False)),
    "plots.csv.gz": lambda t, p: t.to_csv(p, index=False),
    "plots.parquet": lambda t, p: t.astype({"ndvi": "float32"}).set_index("plot").to_parquet(p),
    "plots.xlsx": write_workbook,
}


@pytest.mark.parametrize("name", WRITERS)
def test_rewriter_changes_only_perturbed_cells(plots, tmp_path, name):
    source, copy = tmp_path / name, tmp_path / f"copy-{name}"
    WRITERS[name](plots.assign(note='Sør; "a",\nb')[["note", *plots]], source)
    sheet = "data" if name.endswith("xlsx") else None
    study = lk.Study(lk.read_table(source, sheet=sheet), "height", time="date")
    rewriter = Rewriter(source, study.data, sheet)
    experiment = Experiment(plots["date"][90], ("height", "ndvi", "rain"), "high", extrapolate=True)
    rewriter.write(table := perturb_table(study, experiment), copy)
    pd.testing.assert_frame_equal(lk.read_table(copy, sheet=sheet), table)
    if name.endswith(("csv", "txt")):
        rewriter.write(study.data, copy)
        assert copy.read_bytes() == source.read_bytes()


@pytest.mark.parametrize("site", ["site", None])
def test_select_features_includes_measurement_that_differs_between_sites(site):
    dates = pd.date_range("2020", periods=300).repeat(2)
    table = pd.DataFrame({"date": dates, "site": ["valley", "summit"] * 300})
    table["flow"] = np.random.default_rng(0).normal(size=600)
    table["pressure"] = (np.tile([1000, 800], 300) + 6 * table["flow"][::-1].to_numpy()).round()
    assert select_features(lk.Study(table, "flow", time="date", site=site)) == ("pressure",)
