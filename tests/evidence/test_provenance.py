import pandas as pd
import pytest

import labkit as lk

DATA = pd.DataFrame(
    {
        "plot": ["001", "002", "003", "004"],
        "site": ["north", "south", "north", "south"],
        "date": pd.to_datetime(["2024-07-01", "2024-07-20", "2025-07-01", "2025-07-20"]),
        "issued": pd.to_datetime(["2024-05-01", "2024-05-01", "2025-05-01", "2025-05-01"]),
        "ndvi": [0.1, 0.2, 0.3, 0.4],
        "height": [10.0, 20.0, 30.0, 40.0],
    }
)


def make_study(data=DATA, **options):
    return lk.Study(data, "height", ["ndvi"], id="plot", time="date", site="site", **options)


FOLDS = lk.chronological_holdout(make_study())


def make_records(available, **columns):
    return pd.DataFrame({"feature": "ndvi", "available_timestamp": available, **columns})


def get_check_ids(provenance, folds=FOLDS, **options):
    return [finding.check for finding in lk.audit_features(folds, provenance, **options).findings]


@pytest.mark.parametrize(
    ("for_2024", "for_2025", "expected"),
    [
        ("2024-06-15", "2025-06-15", []),  # after the cut-off, but before the prediction
        ("2024-11-30", "2025-06-15", []),  # after a training row's date, but before the cut-off
        ("2024-12-31 18:00", "2025-07-01 09:00", []),
        ("2025-01-01", "2025-06-15", ["training_cutoff"]),
        ("2024-06-15", "2025-07-02", ["prediction_time"]),
        ("2024-06-15", None, ["no_record"]),
    ],
)
def test_audit_features_applies_cutoff_and_prediction_time(for_2024, for_2025, expected):
    assert get_check_ids(make_records([for_2024, for_2025], year=[2024, 2025])) == expected


def test_audit_features_message_names_rows_and_dates():
    audit = lk.audit_features(FOLDS, make_records(["2024-06-15", "2025-07-11"], year=[2024, 2025]))
    assert not audit
    assert repr(audit) == (
        "chronological fold 1: 'ndvi' came too late to predict 1 row (003). The first was due on "
        "2025-07-01, and its value existed from 2025-07-11."
    )
    assert audit.availability.iloc[0].tolist() == ["ndvi", "late", 1, 10, 0]


@pytest.mark.parametrize(
    ("provenance", "expected"),
    [
        (make_records(["2020-01-01"]), []),
        (make_records(["2025-02-01"]), ["training_cutoff"]),
        (make_records([2025]), ["prediction_time"]),
        (make_records(DATA["date"], plot=DATA["plot"]), []),
        (make_records(DATA["date"][::-1].to_numpy(), plot=DATA["plot"]), ["training_cutoff"]),
        (make_records(DATA["date"][:3], plot=DATA["plot"][:3]), ["no_record"]),
        (make_records(DATA["date"], year=DATA["date"].dt.year, Site=DATA["site"].str.upper()), []),
        (make_records(["2024-06-01", "2025-06-01"], period=["2024", "2025"]), []),
        (make_records(["2024-06-01"], year=[2024]), ["no_record"]),
        (make_records(["2020-01-01", "2025-08-01"], year=[None, 2025]), ["prediction_time"]),
        (make_records(["2020-01-01", "2030-01-01"], year=[None, 2029]), []),
        (make_records(["2020-01-01", None]), ["no_record"]),
        (make_records(["2020-01-01"], source_acquisition_end="2025-09-01"), ["prediction_time"]),
        (make_records(["2020-01-01"]).assign(feature="other"), ["no_record"]),
        (make_records(["2020-01-01"]).assign(feature=" NDVI"), []),
        (make_records(["2020-01-01"])[:0], ["no_record"]),
    ],
)
def test_audit_features_joins_records_by_key(provenance, expected):
    assert get_check_ids(provenance) == expected


def test_audit_features_joins_on_period_column():
    data = DATA.assign(campaign=["wet", "wet", "dry", "dry"])
    folds = lk.chronological_holdout(make_study(data, period="campaign"))
    assert (
        get_check_ids(make_records(["2024-06-01", "2025-06-01"], campaign=["wet", "dry"]), folds)
        == []
    )
    assert (
        get_check_ids(make_records(["2024-06-01", "2025-06-01"], campaign=["dry", "wet"]), folds)
        != []
    )


def test_audit_features_reads_text_ids(tmp_path):
    make_records(DATA["date"], plot=DATA["plot"]).to_csv(tmp_path / "p.csv", sep=";", index=False)
    assert lk.audit_features(FOLDS, tmp_path / "p.csv")


@pytest.mark.parametrize("due", ["issued", "2025-05-01", pd.Timestamp("2025-05-01")])
def test_audit_features_uses_prediction_time(due):
    provenance = make_records(["2024-06-15", "2025-06-15"], year=[2024, 2025])
    assert get_check_ids(provenance, prediction_time=due) == ["prediction_time"]


def test_audit_features_compares_clock_times():
    timed = make_study(DATA.assign(date=DATA["date"] + pd.Timedelta(hours=8)))
    provenance = make_records(["2024-06-15", "2025-07-01 09:00"], year=[2024, 2025])
    assert get_check_ids(provenance, lk.chronological_holdout(timed)) == ["prediction_time"]


def test_audit_features_infers_missing_cutoff():
    folds = lk.Folds.load(FOLDS.study, FOLDS.registry.drop(columns="cutoff"))
    assert get_check_ids(make_records(["2025-03-01", "2025-06-01"], year=[2024, 2025]), folds) == []
    late = make_records(["2025-07-10", "2025-06-01"], year=[2024, 2025])
    assert get_check_ids(late, folds) == ["training_cutoff"]


def test_audit_features_accepts_candidate_features():
    audit = lk.audit_features(FOLDS, make_records(["2020-01-01"]), ["ndvi", "radar"])
    assert audit.failed == ["radar"]
    assert audit.availability["rows_without_record"].tolist() == [0, 4]


@pytest.mark.parametrize(
    ("folds", "provenance", "options", "message"),
    [
        (FOLDS, pd.DataFrame({"feature": ["ndvi"]}), {}, "no column 'available_timestamp'"),
        (FOLDS, make_records(["soon"]), {}, "not a date"),
        (
            FOLDS,
            make_records(["2020-01-01"]),
            {"prediction_time": "isued"},
            "Did you mean 'issued'",
        ),
        (FOLDS, make_records(["2020-01-01"]), {"features": []}, "no features"),
        (lk.random_holdout(lk.Study(DATA, "height", ["ndvi"])), make_records([2020]), {}, "time"),
        (
            lk.chronological_holdout(make_study(DATA.assign(date=DATA["date"].dt.year))),
            make_records(["2020-01-01"]),
            {},
            "holds only years",
        ),
    ],
)
def test_audit_features_rejects_invalid_input(folds, provenance, options, message):
    with pytest.raises(lk.LabkitError, match=message):
        lk.audit_features(folds, provenance, **options)


@pytest.mark.parametrize(
    ("available", "expected"),
    [
        ("2025", ["prediction_time"]),
        ("2025-07", ["prediction_time"]),
        (pd.Period("2025Q3"), ["prediction_time"]),
        ("2025-06", []),
    ],
)
def test_audit_features_reads_imprecise_date_as_its_end(available, expected):
    assert get_check_ids(make_records(["2024-06-15", available], year=[2024, 2025])) == expected
    acquired = make_records(
        "2024-01-01", year=[2024, 2025], source_acquisition_end=["2024-06-15", available]
    )
    assert get_check_ids(acquired) == expected


def test_audit_features_reads_date_as_end_of_day_beside_clock_times():
    study = make_study(DATA.assign(date=DATA["date"] + pd.Timedelta(hours=8)))
    records = make_records(["2024-06-15 12:00", "2025-07-01"], year=[2024, 2025])
    assert get_check_ids(records, lk.chronological_holdout(study)) == ["prediction_time"]


@pytest.mark.parametrize("period", ["day", "hour"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Denver", "Europe/Oslo"])
@pytest.mark.parametrize(("minutes", "expected"), [(0, []), (-30, []), (30, ["ndvi"])])
def test_audit_features_compares_instants(zone, period, minutes, expected):
    # Daylight saving time in Oslo ends within these hours.
    times = pd.date_range("2024-10-26 12:00", periods=30, freq="h", tz=zone)
    study = lk.Study(
        pd.DataFrame({"time": times, "ndvi": 0.5}), None, ["ndvi"], time="time", period=period
    )
    available = (times + pd.Timedelta(minutes=minutes)).tz_convert("UTC")
    records = make_records(available, row=range(30))
    assert lk.audit_features(lk.rolling_origin(study), records).failed == expected


def test_audit_features_applies_hourly_cutoff():
    table = pd.DataFrame({"time": pd.date_range("2024-06-01", periods=4, freq="h"), "ndvi": 0.5})
    study = lk.Study(table, None, ["ndvi"], time="time", period="hour")
    records = make_records(["2024-06-01 01:30", *table["time"][1:]], row=range(4))
    audit = lk.audit_features(lk.rolling_origin(study), records)
    assert [(f.fold, f.check) for f in audit.findings] == [("1", "training_cutoff")]


@pytest.mark.parametrize("names", [["t-1", "t+1"], ["temp", "Temp"], ["a b", "a_b"]])
def test_audit_features_keeps_similar_features_distinct(names):
    study = lk.Study(DATA.assign(**dict.fromkeys(names, 1.0)), "height", names, time="date")
    folds, records = lk.chronological_holdout(study), make_records(["2020-01-01", "2030-01-01"])
    records["feature"] = names
    assert lk.audit_features(folds, records).failed == names[1:]
    assert lk.audit_features(folds, records[:1]).failed == names[1:]
    assert lk.audit_features(folds, records[:1], names[1:]).failed == names[1:]


def test_audit_features_rejects_ambiguous_feature_name():
    records = make_records(["2020-01-01", "2030-01-01"]).assign(feature=["NDVI", "Ndvi"])
    with pytest.raises(lk.LabkitError, match="ambiguous"):
        lk.audit_features(FOLDS, records)


def test_audit_features_prefers_exact_key():
    folds = lk.chronological_holdout(make_study(DATA.assign(plot=["a", "A", "b", "B"])))
    records = make_records("2020-01-01", plot=["a", "A", "b"])
    assert lk.audit_features(folds, records).availability["rows_without_record"].item() == 1


def test_audit_features_uses_other_spelling_only_without_exact_record():
    records = make_records(["2024-06-15", "2025-08-01"], year=[2024, 2025])
    assert get_check_ids(records.assign(feature=["ndvi", "NDVI "])) == ["prediction_time"]
    assert get_check_ids(records.drop(columns="year").assign(feature=["ndvi", "NDVI"])) == []
