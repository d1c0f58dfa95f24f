"""Roles, usable rows and inputs of a study."""

import numpy as np
import pandas as pd
import pytest

import labkit as lk
from labkit.study import Finding


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "id": list("abcdef"),
            "Site Name": ["north", "North ", "south", "south", "NA", "NA"],
            "date": ["2023-07-01", "2024-07-01"] * 3,
            "year": [2023, 2024] * 3,
            "ndvi": [0.1, 0.2, np.nan, 0.4, 0.5, 0.6],
            "height": [1.5, 2.5, 3.5, 4.5, 5.5, 6.5],
        }
    )


def make_study(table, **changes):
    return lk.Study(
        table, **{"target": "height", "id": "id", "time": "date", "site": "site_name"} | changes
    )


def test_features_default_to_columns_without_role(table):
    assert make_study(table).features == ["ndvi"]


def test_study_merges_spellings_of_one_site(table):
    assert [len(fold.assess) for fold in lk.leave_group_out(make_study(table))] == [2, 2, 2]


def test_study_excludes_incomplete_rows_and_keeps_indices(table):
    table.loc[0, "height"], table.loc[3, "date"] = np.nan, None
    study = make_study(table)
    assert study.left_out.values.tolist() == [[0, "no height"], [3, "no date"]]
    ((train, assess),) = lk.rolling_origin(study).split(table)
    assert (train.tolist(), assess.tolist()) == ([2, 4], [1, 5])


def test_study_copies_table(table):
    study = make_study(table)
    table.loc[0, "ndvi"] = 99
    assert study.inputs["ndvi"].iloc[0] == 0.1


@pytest.mark.parametrize(
    ("columns", "roles", "cause"),
    [
        ({}, {"target": "hieght"}, "Did you mean 'height'"),
        ({"id": list("aacdef")}, {}, "repeats 1 id: a"),
        ({"year": [2023] * 6}, {}, "'year' disagrees with 'date' in 3 rows: id b"),
        ({"year": [2024, 2024] + [2023, 2024] * 2}, {"time": "year"}, "disagrees"),
        ({"date": ["01/07/2023", "02/07/2024"] * 3}, {}, "day-first or month-first"),
        ({"date": ["13/07/2023", "07/13/2024"] * 3}, {}, "mixes day-first"),
        ({"date": ["2023-02-30", "2024-07-01"] * 3}, {}, "'2023-02-30' in 'date' is not a date"),
        ({"date": ["13/07/2023", "07/01/2024"] * 3}, {"dayfirst": False}, "is not a date"),
        ({"height": ["1.5", "2.5", "<0.1", "4.5", "5.5", "6.5"]}, {}, "also the text '<0.1'"),
        ({"height": ["1,250", "980"] * 3}, {}, "decimal mark or a thousands"),
        ({"height": pd.Timestamp("2023-01-01")}, {}, "holds dates"),
        ({"height": [[1]] * 6}, {}, "hold lists"),
        ({"height": ["1.5", "(2.5)", "(0.1)", "4.5", "5.5", "6.5"]}, {}, "also the text"),
        ({"height": np.nan}, {}, "No row is usable"),
        ({}, {"features": ["height"]}, "is the target"),
        ({}, {"time": "year", "period": "month"}, "holds only years"),
    ],
)
def test_study_error_names_cause(table, columns, roles, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        make_study(table.assign(**columns), **roles)


@pytest.mark.parametrize(("dayfirst", "month"), [(True, 7), (False, 1)])
def test_dayfirst_resolves_ambiguous_dates(table, dayfirst, month):
    study = make_study(table.assign(date=["01/07/2023", "01/07/2024"] * 3), dayfirst=dayfirst)
    assert set(study.dates.dt.month) == {month}


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0, 1] * 3, "classification"),
        (["oak", "ash"] * 3, "classification"),
        ([0, 3, 9] * 2, "regression"),
        (pd.Categorical([0, 3, 9] * 2), "classification"),
        (pd.Categorical([0.5, 3.25, 9] * 2), "regression"),
        (pd.to_timedelta([2, 3, 9] * 2, unit="D"), "regression"),
    ],
)
def test_study_infers_task_from_target(table, values, task):
    assert make_study(table.assign(height=values)).task == task


def test_study_accepts_integer_column_names(table):
    study = lk.Study(table[["height", "ndvi"]].set_axis([0, 1], axis="columns"), 0)
    assert study.features == ["1"] and study.observed.tolist() == table["height"].tolist()


def test_study_reads_roles_from_index(table):
    study = make_study(table.set_index(["id", "date"]))
    assert study.ids.tolist() == list("abcdef") and study.periods.names == ["2023", "2024"]


def test_study_excludes_trailing_total_row_but_not_total_category(table):
    table.loc[5, "id"] = "Total"
    assert lk.Study(table, "height").left_out["row"].tolist() == [5]
    table.loc[0, "id"] = "Total"
    assert lk.Study(table, "height").left_out.empty


def test_study_treats_spreadsheet_error_as_missing_site(table):
    table.loc[2, "Site Name"] = "#N/A"
    assert make_study(table).left_out.values.tolist() == [[2, "no Site Name"]]


def test_study_accepts_unrelated_year_column(table):
    assert make_study(table.assign(year=[1, 2] * 3)).features == ["year", "ndvi"]
    assert make_study(table.assign(year=1990), features=["year"]).features == ["year"]
    seasons = table.drop(columns="year").assign(Year=[2022, 2023] * 3)
    assert make_study(seasons, period="Year").periods.names == ["2022", "2023"]


def test_study_ignores_ambiguous_dates_without_role(table):
    study = make_study(table.assign(date=["01/07/2023", "02/07/2024"] * 3), time="year")
    assert study.periods.names == ["2023", "2024"]


@pytest.mark.parametrize("name", ["design", "fold", "role", "cutoff", "year", "row"])
@pytest.mark.parametrize("role", ["id", "site"])
def test_registry_round_trips_with_reserved_column_names(table, tmp_path, role, name):
    data = table.drop(columns="year").rename(columns={"id": name})
    folds = lk.rolling_origin(lk.Study(data, time="date", **{role: name}))
    folds.save(tmp_path / "folds.csv")
    (loaded,) = lk.Folds.load(folds.study, tmp_path / "folds.csv")
    assert (loaded.train.tolist(), loaded.assess.tolist()) == ([0, 2, 4], [1, 3, 5])
    assert folds.registry["year"].tolist() == [2023] * 3 + [2024] * 3


def test_registry_round_trips_large_integer_ids(table, tmp_path):
    folds = lk.rolling_origin(make_study(table.assign(id=np.arange(6) + 2**60)))
    folds.save(tmp_path / "folds.csv")
    (loaded,) = lk.Folds.load(folds.study, tmp_path / "folds.csv")
    assert loaded.assess.tolist() == [1, 3, 5]


@pytest.mark.parametrize("label", ["Total", None])
def test_excluded_total_row_does_not_change_task(label):
    data = pd.DataFrame({"plot": [*"abcdef", label], "present": [0, 1] * 3 + [3]})
    study = lk.Study(data, "present", id="plot")
    assert study.task == "classification"
    assert list(study.observed.cat.categories) == ["0", "1"]
    assert study.left_out["reason"].str.contains("present").tolist() == [False]


def test_total_row_does_not_affect_dates_or_projection():
    data = pd.DataFrame({"lon": [100, 101, 102, 303], "lat": [50, 51, 52, 153]})
    data["date"] = ["2023-07-01"] * 3 + ["Total:"]
    study = lk.Study(data, time="date", x="lon", y="lat", crs=4326)
    assert study.left_out.values.tolist() == [[3, "a total or mean of other rows"]]


def test_inputs_keep_user_dtypes(table):
    columns = pd.DataFrame(
        {
            "category": pd.Categorical(["clay", "peat"] * 3, ["peat", "clay", "sand"], True),
            "flag": [True, False] * 3,
            "string": pd.array(["a", None, "B "] * 2, "string"),
            "nullable": pd.array([1, None, 3] * 2, "Int16"),
            "integer": np.arange(6, dtype=np.uint8),
            "single": np.linspace(0, 1, 6, dtype=np.float32),
        }
    )
    data = table.join(columns).assign(text=["1,5", "2,25", "n/a"] * 2)
    study = make_study(data, features=[*columns, "text"])
    pd.testing.assert_frame_equal(study.inputs, columns.assign(text=[1.5, 2.25, np.nan] * 2))
    assert "".join(dtype.kind for dtype in study.encoded_inputs.dtypes) == "OfOffff"


def test_study_accepts_one_site_and_one_date(table):
    study = make_study(table.assign(date="2023-07-01", year=2023, **{"Site Name": "north"}))
    assert (len(study.rows), study.periods.names, study.features) == (6, ["2023"], ["ndvi"])


def make_panel(sites, plot_count=1):
    index = pd.MultiIndex.from_product([sites, range(2020, 2026), range(plot_count)])
    return index.to_frame(index=False, name=["site", "year", "plot"])


@pytest.mark.parametrize(("sites", "plot_count"), [(["CO", "Co"], 1), (["CO", "Co", "Ni"], 4)])
def test_sites_observed_on_same_dates_stay_separate(sites, plot_count):
    study = lk.Study(make_panel(sites, plot_count), features=[], site="site", time="year")
    assert list(study.sites.cat.categories) == sites
    assert study.findings == (Finding("similar_labels", "site", detail="CO / Co"),)


def test_sites_at_distant_coordinates_stay_separate():
    data = make_panel(["CO", "Co", "Ni", "ni"]).assign(y=5e6)
    data["x"] = np.repeat([4e5, 5e5, 6e5, 6e5 + 5], 6) + data["year"] % 3
    study = lk.Study(data, features=[], site="site", x="x", y="y")
    assert list(study.sites.cat.categories) == ["CO", "Co", "Ni"]
    assert [finding.kind for finding in study.findings] == ["similar_labels", "merged_labels"]


@pytest.mark.parametrize("sites", [["north"], ["north", "south"]])
def test_mistyped_sites_are_merged_and_reported(sites):
    data = make_panel(sites, plot_count=4)
    data.loc[:23:2, "site"] = "NORTH"
    study = lk.Study(data, site="site", time="year")
    assert study.sites.nunique() == len(sites)
    assert "Merged spellings of one label in 'site' (NORTH / north)" in repr(study)


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("east", "east."),
        ("east", "\uff45\uff41\uff53\uff54"),
        ("east", "ea\u200bst"),
        ("east", '"East";'),
        ("St. John's", "St John\u2019s"),
        ("north-east", "North_East"),
        ("site 1", "Site1"),
        ("1-2", "1\u20132"),
        ("3", "3.0"),
        ("東", "東。"),
    ],
)
def test_mistyped_site_gives_same_folds_as_clean_table(name, variant):
    clean = make_panel([name, "site 2", "west"], plot_count=2)
    typed = clean.copy()
    typed.loc[[0, 5], "site"] = variant
    expected, actual = (lk.Study(data, site="site", time="year") for data in (clean, typed))
    assert lk.leave_group_out(actual).registry.equals(lk.leave_group_out(expected).registry)
    assert "merged_labels" in [finding.kind for finding in actual.findings]


@pytest.mark.parametrize(
    ("sites", "is_ambiguous"),
    [
        (["1.1", "11", "1.10", "1.01"], False),
        (["1", "-1", "1_2", "1_-2", "12"], False),
        (["1", "1.000", "10", ".1x"], False),
        (["か", "が", "कल", "काल"], False),
        ([".", "?", "a"], True),
        (["A-1", "A1"], True),
        (["007", "7"], True),
        (["Ås", "As"], True),
        (["A", "A'", "A+", "A-"], True),
        (["I-II", "III"], True),
    ],
)
def test_different_sites_stay_separate(sites, is_ambiguous):
    study = lk.Study(pd.DataFrame({"site": sites * 2}), features=[], site="site")
    assert study.sites.tolist() == sites * 2
    assert ("kept separate, as punctuation" in repr(study)) == is_ambiguous


def test_integer_sites_saved_as_floats_have_integer_names():
    study = lk.Study(pd.DataFrame({"site": ["3.0", None, "10.0"]}), site="site")
    assert [fold.name for fold in lk.leave_group_out(study)] == ["3", "10"]


def test_mistyped_classes_and_periods_are_merged():
    data = pd.DataFrame({"tree": ["oak", "oak.", "ash"] * 2, "visit": ["1", "1.", "2"] * 2})
    study = lk.Study(data, "tree", period="visit")
    assert list(study.observed.cat.categories) == ["ash", "oak"]
    assert study.periods.names == ["1", "2"]


def test_registry_keeps_folds_of_similar_sites_separate():
    study = lk.Study(make_panel(["CO", "Co", "Ni"]), site="site", time="year")
    registry = lk.leave_group_out(study).registry
    assert lk.Folds.load(study, registry).registry.equals(registry)


def test_registry_keeps_folds_that_were_saved_for_two_spellings():
    study = lk.Study(pd.DataFrame({"site": ["east", "east.", "west"]}), site="site")
    folds = ["east", "east.", "3", "3.0"]
    registry = pd.DataFrame({"fold": folds, "row": [0, 1, 1, 2], "role": "assess"})
    loaded = {fold.name: fold.assess.tolist() for fold in lk.Folds.load(study, registry)}
    assert loaded == {"3": [1, 2], "east": [0], "east.": [1]}


def test_study_reads_arrow_strings_as_text():
    data = make_panel(["CO", "Co", "Ni"]).assign(depth=lambda table: table.index.astype(str))
    data = data.convert_dtypes(dtype_backend="pyarrow")
    study = lk.Study(data, features=["depth"], site="site", time="year", missing_values=["2"])
    assert study.sites.nunique() == 3
    assert np.flatnonzero(study.data["depth"].isna()).tolist() == [2]
