"""Ids, constants and copies of the target."""

import numpy as np
import pandas as pd
import pytest

import labkit as lk
from labkit.study import Finding

RNG = np.random.default_rng(0)
ROW_COUNT = 400
LATENT = RNG.gamma(6, 5, ROW_COUNT)
HEIGHT = LATENT.round(1)
NOISE = RNG.normal(size=ROW_COUNT)
CODES = RNG.integers(0, 4, ROW_COUNT)
CLASSES = np.array(["oak", "ash", "elm", "yew"])[CODES]
COUNTS = RNG.poisson(0.8, ROW_COUNT)
IS_CORRUPTED = np.arange(ROW_COUNT) % 100 == 0
POPULATION = LATENT[:40, None] ** 4 * np.cumprod(1 + NOISE.reshape(40, 10) / 1000, axis=1)

COPIES = {
    "offset counter": (np.arange(50.0), np.arange(50.0) + 1),
    "jittered": (HEIGHT, HEIGHT + NOISE / 100),
    "rescaled": (HEIGHT, 32 - HEIGHT * 1.8),
    "rounded": (HEIGHT, HEIGHT.round(-1)),
    "rounded separately": (HEIGHT, (LATENT / 2.54).round()),
    "unrounded": (HEIGHT.round(), LATENT),
    "monotone": (HEIGHT, np.exp(-HEIGHT / 5)),
    "incomplete": (HEIGHT, np.where(NOISE > 0, np.log(HEIGHT), np.nan)),
    "corrupted": (HEIGHT, np.where(IS_CORRUPTED, 30, HEIGHT)),
    "text": (HEIGHT, [f"{value:.1f}".replace(".", ",") for value in HEIGHT]),
    "binned": (HEIGHT, pd.qcut(HEIGHT, 3, ["low", "mid", "high"])),
    "thresholded": (HEIGHT > 30, HEIGHT),
    "presence": (COUNTS > 0, COUNTS),
    "relabelled": (CLASSES, np.array(["z", "b", "x", "a"])[CODES]),
    "relabelled with errors": (CLASSES, np.where(IS_CORRUPTED, "oak", CLASSES)),
    "numbered": (CLASSES, np.array([30, 10, 40, 20])[CODES]),
    "renumbered": (CODES, np.array([30, 10, 40, 20])[CODES]),
    "flag or empty": (CODES == 0, np.where(CODES == 0, "x", None)),
}
PREDICTORS = {
    "forecast": (HEIGHT, HEIGHT + 0.03 * HEIGHT.std() * NOISE),
    "rounded forecast": (HEIGHT.round(), (HEIGHT + NOISE).round()),
    "class forecast": (CLASSES, np.where(NOISE > 1.5, "oak", CLASSES)),
    "probability": (CODES == 0, (CODES == 0) + NOISE / 4),
    "separated classes": (CODES == 0, (CODES == 0) + NOISE / 20),
    "group effect": (20 * CODES + NOISE, CLASSES),
    "necessary condition": ((CODES == 0) & (NOISE > -1), CODES == 0),
    "mostly zero": (np.maximum(HEIGHT - 45, 0), np.maximum(HEIGHT - 45 + NOISE, 0)),
    "lag": (np.cumsum(NOISE)[1:], np.cumsum(NOISE)[:-1]),
    "lag in a panel": (POPULATION[:, 1:].ravel(), POPULATION[:, :-1].ravel()),
}


def make_study(target, feature, **options):
    return lk.Study(pd.DataFrame({"target": target, "feature": feature}), "target", **options)


@pytest.mark.parametrize("case", COPIES)
def test_default_features_exclude_copy_of_target(case):
    study = make_study(*COPIES[case])
    assert study.features == []
    assert Finding("copy", "feature", excluded=True) in study.findings


@pytest.mark.parametrize("case", PREDICTORS)
def test_default_features_keep_strong_predictor(case):
    study = make_study(*PREDICTORS[case])
    assert (study.features, study.describe_flagged_features()) == (["feature"], [])


def test_named_copy_is_kept_and_flagged():
    study = make_study(*COPIES["rescaled"], features=["feature"])
    assert (study.features, study.findings) == (["feature"], (Finding("copy", "feature"),))
    assert study.describe_flagged_features() == study.describe_screening() != []


def test_describe_screening_has_one_line_per_kind():
    data = pd.DataFrame({"height": HEIGHT, "noise": NOISE, "metres": HEIGHT / 100})
    data = data.assign(PlotID=CODES, counter=RNG.permutation(ROW_COUNT), unit="cm", notes=np.nan)
    data = data.assign(tag=[f"T{n}" for n in range(ROW_COUNT)], day=np.arange(ROW_COUNT))
    data.loc[0, ["height", "unit"]] = [np.nan, "m"]
    study = lk.Study(data, "height")
    assert study.features == ["noise", "day"]
    assert study.describe_screening() == [
        "Excluded copies of the target from the features: 'metres'.",
        "Excluded ids from the features: 'PlotID', 'counter', 'tag'.",
        "Excluded constant columns from the features: 'unit', 'notes'.",
        "Left out 1 row with no height: data row 1.",
    ]


def test_large_table_screening_sees_rare_values():
    target, rare = np.zeros((2, 200_000))
    target[[7, 150_001]], rare[99] = 1, 1
    study = lk.Study(pd.DataFrame({"target": target, "copy": 1 - target, "rare": rare}), "target")
    assert (study.features, study.findings) == (["rare"], (Finding("copy", "copy", True),))


@pytest.mark.parametrize("template", ["{} cm", "{}cm", "{}%", "{} °C", "{} µg/m³", "€{}"])
def test_shared_unit_is_removed(template):
    expected = make_study(HEIGHT, (NOISE + 9).round(2))
    study = make_study(*([template.format(v) for v in c] for _, c in expected.data.items()))
    pd.testing.assert_frame_equal(study.inputs, expected.inputs)
    pd.testing.assert_series_equal(study.observed, expected.observed)


@pytest.mark.parametrize("suffixes", [["a"], [" A", " B", " C"]])
def test_numbered_labels_stay_labels(suffixes):
    labels = [f"{n % 40}{suffixes[n % len(suffixes)]}" for n in range(ROW_COUNT)]
    assert make_study(HEIGHT, labels).inputs["feature"].tolist() == labels


def test_unreadable_feature_fails_only_when_inputs_are_needed():
    study = make_study(HEIGHT, ["<3", *map(str, NOISE[1:])])
    with pytest.raises(lk.LabkitError, match=r"'<3'.*missing_values="):
        _ = study.inputs


def test_seoul_keeps_every_forecast():
    study = lk.Study(lk.load_fixture("seoul"), "Next_Tmax", time="Date", site="station")
    assert {"LDAPS_Tmax_lapse", "Present_Tmax", "Next_Tmin", "DEM"} <= set(study.features)
    assert {finding.column for finding in study.findings} <= {"record_id"}


def test_default_features_keep_year_of_growing_target():
    data = pd.DataFrame({"year": range(1950, 2020), "population": np.cumsum(HEIGHT[:70]) ** 2})
    assert lk.Study(data, "population").features == ["year"]


def test_mixed_units_are_rejected():
    texts = [f"{value} {('cm', 'mm', 'm')[n % 3]}" for n, value in enumerate(HEIGHT)]
    with pytest.raises(lk.LabkitError, match="holds numbers, but also the text"):
        make_study(texts, NOISE)
