"""Judges of the predictor audits and the drift diagnostics."""

from functools import lru_cache

import numpy as np
import pandas as pd

import labkit as lk
from labkit.checks import NotAttemptedError, Verdict, Work, passed, student_seed, tally
from labkit.checks.messages import format_list
from labkit.checks.report import parse_printed_numbers
from labkit.checks.tables import (
    find_heading,
    find_mismatches,
    parse_numbers,
    require_column,
    select_keyed_rows,
    slugify_name,
)
from labkit.datasets import FEATURES, SEED, TARGET

from ..support.drift_cases import MECHANISMS, drift_case
from ..support.leak_hunt import CANDIDATES, leak_hunt

PROVENANCE_FILE = "predictor_provenance.csv"
PROVENANCE_COLUMNS = [
    "available_timestamp",
    "source_acquisition_start",
    "source_acquisition_end",
    "processing_version",
]
RANGE_ROWS = [*FEATURES, TARGET]
RANGE_COLUMNS = ["train_min", "train_max", "assess_min", "assess_max"]
TOLERANCE = 0.0051
MAX_KEYED_ROWS = 10_000
FLAGS = dict.fromkeys(("true", "yes", "y", "1", "np_true"), True)
FLAGS |= dict.fromkeys(("false", "no", "n", "0", "np_false"), False)

# Each is needed twice for one student: for their data, and for the expected answer.
generate_leak_hunt, generate_drift_case = lru_cache(1)(leak_hunt), lru_cache(1)(drift_case)


def get_seed(student: str | None) -> int:
    """Return the seed of a student's data, or of the shared data."""
    return student_seed(student, wide=True) if student else SEED


def check_availability(work: Work) -> Verdict:
    """Check the 2025 provenance record of each feature, and the synthetic flags."""
    file, context = "predictor_availability.csv", ["observation_date", "x_m", "y_m"]
    table = _read_keyed_table(work, file, "feature", [*FEATURES, *context])
    records = work.tables[PROVENANCE_FILE].query("year == 2025").set_index("feature").loc[FEATURES]
    checks: list[str | None] = []
    for name in PROVENANCE_COLUMNS:
        is_wrong = find_mismatches(require_column(table, name, file)[FEATURES], records[name])
        features = format_list(records.index[is_wrong])
        checks.append(features and f"In {file}, {name} is not the 2025 record's for {features}.")
    is_flagged = _parse_flags(require_column(table, "synthetic", file)[context], file).all()
    checks.append(None if is_flagged else f"{file} must mark {format_list(context)} as synthetic.")
    return tally(checks)


def check_ranges(work: Work) -> Verdict:
    """Check the range comparison in its file, and as the report's drift table."""
    file = "range_comparison.csv"
    table = _read_keyed_table(work, file, "column", RANGE_ROWS)
    expected = _compute_ranges(lk.chronological_holdout(work.study))
    checks: list[str | None] = []
    for name in RANGE_COLUMNS:
        is_wrong = find_mismatches(require_column(table, name, file), expected[name], TOLERANCE)
        rows = format_list(expected.index[is_wrong])
        message = f"In {file}, {name} is wrong for {rows}. Train on 2023 and 2024, and assess 2025."
        checks.append(rows and message)
    # The report is worth as much as the file. Copying the file's errors costs nothing more.
    submitted = pd.DataFrame(
        {name: parse_numbers(require_column(table, name, file)) for name in RANGE_COLUMNS}
    )
    return tally(checks + [_check_drift_table(work, [expected, submitted])] * len(checks))


def read_leak_flags(work: Work) -> pd.Series:
    """Return the student's verdict on each candidate."""
    file = "leak_hunt.csv"
    table = _read_keyed_table(work, file, "feature", CANDIDATES)
    return _parse_flags(require_column(table, "leaks", file), file)


def read_mechanism(work: Work) -> str:
    """Return the one mechanism that the student's diagnosis names."""
    file = "drift_diagnosis.csv"
    values = require_column(work.table(file, text=True), "mechanism", file).dropna()
    text = slugify_name(" ".join(values)).replace("processing", "sensor")
    if len(named := [name for name in MECHANISMS if name[:6] in text]) != 1:
        raise lk.LabkitError(f"{file} must name exactly one of {format_list(MECHANISMS, 4)}.")
    return named[0]


def check_leak_form(work: Work) -> Verdict:
    """Check that every candidate has a verdict."""
    read_leak_flags(work)
    return passed()


def check_drift_form(work: Work) -> Verdict:
    """Check that the diagnosis names one mechanism."""
    read_mechanism(work)
    return passed()


def _read_keyed_table(work: Work, file: str, key_column: str, keys: list[str]) -> pd.DataFrame:
    if len(table := work.table(file, text=[key_column])) > MAX_KEYED_ROWS:
        raise lk.LabkitError(f"{file} has {len(table):,} rows. Give one for each {key_column}.")
    table = table.drop_duplicates()
    # A saved index is the first column, and may have no name.
    names = table[find_heading(table, key_column) or table.columns[0]].map(slugify_name)
    return select_keyed_rows(table, names.rename(key_column), keys, file)


def _parse_flags(values: pd.Series, file: str) -> pd.Series:
    """Parse booleans in any common spelling, or raise LabkitError naming `file`."""
    flags = values.map(lambda value: FLAGS.get(slugify_name(value)))
    if invalid := format_list(values.index[flags.isna()]):
        raise lk.LabkitError(f"In {file}, '{values.name}' must be True or False for {invalid}.")
    return flags.astype(bool)


def _compute_ranges(folds: lk.Folds) -> pd.DataFrame:
    (fold,), values = folds, folds.study.data[RANGE_ROWS].to_numpy(float)
    limits = [
        aggregate(values[rows], axis=0)
        for rows in (fold.train, fold.assess)
        for aggregate in (np.fmin.reduce, np.fmax.reduce)
    ]
    return pd.DataFrame(np.transpose(limits), RANGE_ROWS, RANGE_COLUMNS)


def _check_drift_table(work: Work, accepted: list[pd.DataFrame]) -> str | None:
    """Look in the report for one of the `accepted` tables, or the one that labkit writes."""
    try:
        tables = [table for _, table in work.report.tables]
    except NotAttemptedError:
        tables = []
    tables = [t for t in tables if all(find_heading(t, name) for name in RANGE_COLUMNS)]
    if not tables:
        return (
            f"{work.rubric.report} has no drift table. It needs a Markdown table with a row for "
            f"each feature and the target, and the columns {format_list(RANGE_COLUMNS, 4)}."
        )
    if any(_shows_ranges(table, ranges) for table in tables for ranges in accepted):
        return None
    # `lk.write_report` describes the last fold of whichever design best supports a forecast.
    folds = lk.Folds.load(work.study, work.table(work.rubric.registry, text=["design", "fold"]))
    for fold in {f.design: f for f in folds if f.design != "random" and not f.is_empty}.values():
        ranges = _compute_ranges(lk.Folds(work.study, (fold,)))
        if any(_shows_ranges(table, ranges) for table in tables):
            return None
    return f"The drift table in {work.rubric.report} does not give the ranges of the data."


def _shows_ranges(table: pd.DataFrame, ranges: pd.DataFrame) -> bool:
    """Return whether each row of `ranges` is in `table`, under its name in any column."""
    cells = table[[find_heading(table, name) for name in RANGE_COLUMNS]].to_numpy()
    numbers = np.reshape(parse_printed_numbers(cells.ravel()), cells.shape)
    labels = [set(map(slugify_name, row)) for row in table.to_numpy()]

    def matches_row(printed: np.ndarray, expected: pd.Series) -> bool:
        pairs = zip(printed, expected, strict=True)
        return all(number and number.matches_value(value, TOLERANCE) for number, value in pairs)

    return all(
        any(matches_row(printed, row) for printed in numbers[[name in words for words in labels]])
        for name, row in ranges.iterrows()
    )
