"""Missing-value codes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labkit as lk
from labkit.study.missing import find_codes

RNG = np.random.default_rng(0)
TEMPERATURE = RNG.normal(12, 9, 500).round(1)
SKEWED = RNG.lognormal(5, 0.9, 500).round()
COUNTS = RNG.poisson(2, 500).astype(float)
BINARY = RNG.integers(0, 2, 500).astype(float)
COVER = RNG.uniform(0, 30, 500).round(1)


@pytest.mark.parametrize(
    ("values", "codes", "count"),
    [
        (TEMPERATURE, [-200], 20),
        (TEMPERATURE, [-200], 5000),
        (TEMPERATURE, [-9999], 1),
        (TEMPERATURE, [-99.9], 3),
        (TEMPERATURE, [500], 2),
        (TEMPERATURE, [-9999, -8888, -200, 9999], 4),
        (TEMPERATURE, [997, 998, 999], 5),
        (TEMPERATURE, [float(np.float32(9.96921e36))], 1),
        (SKEWED, [-200], 30),
        (COVER, [-1], 30),
        (COVER, [255], 2),
        (COUNTS, [-9], 5),
        (COUNTS, [99], 5),
        (BINARY, [-9999], 5),
    ],
)
def test_find_codes_detects_isolated_values(values, codes, count):
    assert find_codes(np.append(values, np.repeat(codes, count)), False) == codes


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(np.append(TEMPERATURE + 1000, np.zeros(50)), id="true zeros"),
        pytest.param(np.append(np.log(COVER + 1), [np.log(1e-4)] * 50), id="log of zeros"),
        pytest.param(np.append(COUNTS, [40, 40]), id="tied outliers"),
        pytest.param(np.append(TEMPERATURE, 731.4), id="single outlier"),
        pytest.param(np.minimum(SKEWED, 500), id="censored maximum"),
        pytest.param(np.minimum(SKEWED, 999), id="censored at nines"),
        pytest.param(np.where(COVER < 2, 1, COVER), id="half detection limit"),
        pytest.param(np.append(COVER, [100] * 40), id="full cover"),
        pytest.param(np.repeat([*range(20, 200, 10), 1850], 30), id="mountain site"),
        pytest.param(np.repeat([0, 1, 10, 100, 1000], 30), id="doses"),
        pytest.param(np.append(BINARY, [-1] * 9), id="three levels"),
        pytest.param(np.append(BINARY, [9] * 3), id="rare class"),
        pytest.param(np.arange(-99, 100, 0.5), id="real -99"),
    ],
)
def test_find_codes_accepts_measurements(values):
    assert find_codes(values.astype(float), False) == []


def test_find_codes_accepts_heavy_tailed_counts():
    rng = np.random.default_rng(1)
    samples = [rng.negative_binomial(0.2, 0.2 / (0.2 + mean), 200) for mean in [0.5, 5, 500] * 60]
    assert not any(find_codes(sample.astype(float), False) for sample in samples)


@pytest.fixture
def table():
    return pd.DataFrame(
        {"site": np.arange(500) % 100, "co": COVER, "temperature": TEMPERATURE}
    ).assign(lon=10 + COVER / 30, lat=50 + TEMPERATURE / 100)


@pytest.mark.parametrize("column", ["co", "temperature", "lon"])
@pytest.mark.parametrize("dtype", [float, "float32", "Float64", str])
def test_study_rejects_code_until_declared(table, column, dtype):
    table.loc[:9, column] = -999.9
    table[column] = table[column].astype(dtype)
    roles = {"target": "co", "features": ["temperature"], "x": "lon", "y": "lat", "crs": 4326}
    with pytest.raises(
        lk.LabkitError, match=rf"-999.9\d* in '{column}'.*missing_values=.*--missing"
    ):
        lk.Study(table, **roles)
    study = lk.Study(table, **roles, missing_values="-999.9")
    assert len(study.left_out) + study.inputs["temperature"].isna().sum() == 10


def test_study_rejects_null_island(table):
    table.loc[:2, ["lon", "lat"]] = 0
    with pytest.raises(lk.LabkitError, match="0 in 'lon', 0 in 'lat'"):
        lk.Study(table, x="lon", y="lat", crs=4326)


def test_missing_values_accept_text_and_spare_site_labels(table):
    table["co"] = ["<3", "99", *map(str, COVER[2:])]
    study = lk.Study(table, "co", ["temperature"], site="site", missing_values=["<3", 99])
    assert study.left_out.values.tolist() == [[0, "no co"], [1, "no co"]]
    assert table["co"][0] == "<3"


def test_missing_values_by_column_can_declare_measurements(table):
    table.loc[:9, ["co", "temperature"]] = -200
    study = lk.Study(table, "co", ["temperature"], missing_values={None: -200, "temperature": []})
    assert (len(study.rows), study.inputs["temperature"].min()) == (490, -200)


def test_study_accepts_rare_class_but_not_negative_code():
    data = pd.DataFrame({"cover": [1, 2, 3] * 30 + [99] * 3})
    assert lk.Study(data, "cover", task="classification").observed.nunique() == 4
    with pytest.raises(lk.LabkitError, match="-9999 in 'cover'"):
        lk.Study(data.replace(99, -9999), "cover", task="classification")


def test_study_accepts_portal():
    data = pd.read_csv(Path(__file__).parents[1] / "data" / "portal_winter_annuals.csv")
    assert len(lk.Study(data, "annual_plants").rows) == 720


@pytest.mark.parametrize(
    ("low", "high", "code", "count"), [(-15, 35, -200, 1), (0, 40, -88, 1), (-0.2, 0.9, -1, 25)]
)
def test_find_codes_detects_rare_or_near_negative_code(low, high, code, count):
    values = np.append(np.linspace(low, high, 300), [code] * count)
    assert find_codes(values, False) == [code]
