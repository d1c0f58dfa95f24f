"""Judges of the predictions file, which refit the model on the student's own folds."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from labkit._utils.messages import pluralize
from labkit.checks import mistakes, registry
from labkit.checks.mistakes import Comparison
from labkit.checks.report_tables import has_opposite_sign
from labkit.checks.rubric import Work, depends_on
from labkit.checks.submitted import PredictedFold, resolve_roles
from labkit.checks.tables import check_context_columns, exceeds_tolerance, require_column
from labkit.checks.verdicts import Check, Verdict, Violation, failed, passed, tally
from labkit.designs.registry import Fold
from labkit.exceptions import LabkitError
from labkit.io.labels import slugify_name
from labkit.study import Rows
from labkit.study.rows import describe_rows, get_period_codes, get_site_codes


def readable(work: Work) -> Verdict:
    """Check that the predictions load against the data."""
    return passed(f"The file holds {pluralize(len(work.predictions.table), 'prediction')}.")


@depends_on(registry.check_design)
def coverage(work: Work) -> Verdict:
    """Check that each assessed row of each fold is predicted exactly once."""
    checks: list[Check] = []
    for fold in work.registry.folds:
        parts = [predicted for predicted in work.predictions.folds if predicted.fold is fold]
        if parts or not is_declined(work, fold.design):
            checks.append(_check_coverage(work, fold, parts))
    for predicted in work.predictions.folds:
        if predicted.fold is None:
            message = f"{predicted} has predictions, but the registry has no such fold."
            checks.append(Violation(message, work.fails(registry.design(predicted.design))))
    return tally(checks)


@depends_on(registry.rows)
def aligned(work: Work) -> Verdict:
    """Check that each line has the observed value, date and location of its own id."""
    study, table = work.study, work.predictions.table
    checks = [_check_observed(work, predicted) for predicted in _get_folds(work, "observed")]
    errors = check_context_columns(study, table, work.rubric.predictions, require_date=True)
    is_inherited = any(errors) and any(check_context_columns(study, work.registry.table, ""))
    return tally([*checks, *(error and Violation(error, is_inherited) for error in errors)])


@depends_on(registry.check_design, registry.roles, coverage, aligned)
def model(work: Work) -> Verdict:
    """Check the predictions against a refit. Each design has an equal share of the credit."""
    folds = work.predictions.folds
    comparisons = [
        Comparison(work, predicted, fold)
        for predicted in folds
        if (fold := predicted.verifiable_fold) and predicted.values["prediction"].notna().any()
    ]
    if not comparisons:
        return tally([])
    work.refitter.prefit_folds(comparison.fold for comparison in comparisons)
    compared = [comparison.predicted for comparison in comparisons]
    # A random fold is the least instructive example of a mistake, so it goes last.
    designs = sorted((predicted.design for predicted in folds), key=lambda name: name == "random")
    checks: dict[str, Check] = dict.fromkeys(designs)
    checks |= {fold.design: _skip_fold(fold) for fold in folds if fold not in compared}
    mismatches: list[Comparison] = []
    for comparison in sorted(comparisons, key=lambda item: designs.index(item.fold.design)):
        if comparison.is_equal(comparison.expected):
            continue
        design, mistake = comparison.fold.design, _find_inherited_difference(comparison)
        # Changed inputs are not worth trying on every fold, once one fold has another mistake.
        mistake = mistake or mistakes.find_simple_mistake(comparison, try_inputs=not mismatches)
        if not mistake:
            mismatches.append(comparison)
        elif mistake.leak:  # no credit is left to share between the designs
            return tally([mistake])
        elif not (mistake.inherited and checks[design]):
            checks[design] = mistake
    # Only one of the other folds is explained: the one that refits fastest.
    mismatches.sort(key=lambda item: (item.fold.design == "random", len(item.fold.train)))
    mistake = None
    for comparison in mismatches:
        design = comparison.fold.design
        if (mistake and checks[design] is mistake) or mistakes.matches_valid_variant(comparison):
            continue
        checks[design] = mistake = mistake or mistakes.explain_mismatch(comparison)
        if mistake.leak:
            return tally([mistake])
    return tally(list(checks.values()), "Each fold matches its refit.")


@depends_on(registry.check_design, registry.roles, coverage, model)
def baseline(work: Work) -> Verdict:
    """Check that the baseline comes from the fold's training rows alone."""
    folds = _get_folds(work, "baseline")
    if not any(predicted.verifiable_fold for predicted in folds):
        return tally([])
    return tally([_check_baseline(work, predicted) for predicted in folds])


@depends_on(aligned, model)
def residuals(work: Work) -> Verdict:
    """Check that residual = prediction − observed, unless the report declares the opposite."""
    folds = _get_folds(work, "residual")
    sign = -1 if work.predictions.has_reversed_residuals else 1
    checks = [_check_residuals(work, predicted, sign) for predicted in folds]
    if sign > 0 or has_opposite_sign(_read_report(work)):
        return tally(checks)
    if any(checks):  # reversal does not explain them; they may be absolute values
        return tally([_check_residuals(work, predicted, 1) for predicted in folds])
    return failed("The residuals are observed − prediction. Reverse them, or say so in the report.")


def list_intended_training_sets(work: Work, fold: Fold) -> list[Rows]:
    """Return the training rows that `fold` would have without its errors in the registry."""
    study, candidates = work.study, [resolved.train for resolved in resolve_roles(fold)]
    if fold.design != "random" and work.fails(registry.design(fold.design)):
        periods, sites = get_period_codes(study), get_site_codes(study)
        rows = study.rows[periods[study.rows] < periods[fold.assess].min()]
        if fold.design.startswith("new_site"):
            rows = rows[~np.isin(sites[rows], sites[fold.assess])]
        candidates.append(rows)
    return [rows for rows in candidates if len(rows) and not np.array_equal(rows, fold.train)]


def is_declined(work: Work, design: str) -> bool:
    """Return whether the report calls `design` not estimable, and the rubric allows that."""
    text = _read_report(work) if design in work.rubric.may_decline else ""
    slugs = map(slugify_name, re.findall(r"(?im)^.*estimable.*$", text))
    return any("not_estimable" in slug and design in slug.replace("_and_", "_") for slug in slugs)


def _read_report(work: Work) -> str:
    try:
        return work.report.text
    except LabkitError:  # the report's own rules charge this
        return ""


def _get_folds(work: Work, required_column: str) -> list[PredictedFold]:
    folds = work.predictions.folds
    if required_column not in work.predictions.values:
        require_column(work.predictions.table, required_column, work.rubric.predictions)
    return folds


def _skip_fold(predicted: PredictedFold) -> Violation:
    return Violation(f"{predicted} cannot be compared with the registry.", inherited=True)


def _check_coverage(work: Work, fold: Fold, parts: list[PredictedFold]) -> Check:
    study = work.study
    if not parts:
        return f"{fold} has no predictions."
    rows = np.concatenate([part.rows[part.values["prediction"].notna()] for part in parts])
    if len(extra := np.setdiff1d(rows, fold.assess)):
        return (
            f"{fold} has predictions for {describe_rows(study, extra)} that the registry does not "
            "assess, so they come from another split. Predict from the registry that you saved."
        )
    if len(repeated := np.flatnonzero(np.bincount(rows) > 1)):
        return (
            f"{fold} predicts {describe_rows(study, repeated)} more than once, which weights them."
        )
    if len(missing := np.setdiff1d(fold.assess, rows)):
        return Violation(
            f"{fold} has no prediction for {describe_rows(study, missing)}. "
            "A score that skips rows is about the easy ones.",
            inherited=bool(np.isin(missing, fold.train).all()),
        )
    return None


def _check_observed(work: Work, predicted: PredictedFold) -> str | None:
    expected, tolerance = work.refitter.target[predicted.rows], work.rubric.tolerance
    actual = predicted.values.get("observed", expected)
    if not (is_wrong := exceeds_tolerance(actual, expected, tolerance)).any():
        return None
    rows = describe_rows(work.study, predicted.rows[is_wrong])
    message = f"In {predicted}, 'observed' is not the data's value for {rows}."
    if exceeds_tolerance(np.sort(actual), np.sort(expected), tolerance).any():
        return message
    return f"{message} The right values are on the wrong lines, as happens when one side is sorted."


def _find_inherited_difference(comparison: Comparison) -> Violation | None:
    """Describe a mismatch that an error in the registry or in the ids fully explains."""
    work, predicted = comparison.work, comparison.predicted
    intended = list_intended_training_sets(work, comparison.fold)
    if any(comparison.is_equal(comparison.predict_from(rows)) for rows in intended):
        message = f"{predicted} was fitted on the right rows, but the registry lists others."
        return Violation(message, inherited=True)
    is_reordered = comparison.is_equal(comparison.expected, ignore_order=True)
    if is_reordered and _check_observed(work, predicted):
        message = f"{predicted} has the right predictions beside the wrong ids."
        return Violation(message, inherited=True)
    return None


def _check_baseline(work: Work, predicted: PredictedFold) -> Check:
    if (fold := predicted.verifiable_fold) is None:
        return _skip_fold(predicted)
    is_regression, actual = work.study.task == "regression", predicted.values["baseline"]

    def is_baseline_of(rows: Rows) -> bool:
        target = pd.Series(work.refitter.target[rows])
        values = [target.mean()] if is_regression else target.mode()
        return any(not exceeds_tolerance(actual, v, work.rubric.tolerance).any() for v in values)

    if is_baseline_of(fold.train):
        return None
    statistic = "mean" if is_regression else "commonest class"
    message = f"In {predicted}, the baseline is not the {statistic} of the fold's training rows."
    violation = Violation(message)
    for source, rows in {"the assessed rows": fold.assess, "all the rows": work.study.rows}.items():
        if is_regression and is_baseline_of(rows):  # a class can match by coincidence
            cause = f"It matches {source}, so it knows the answers."
            violation = Violation(f"{message} {cause}", leak=True)
    # A baseline from the same wrong rows as the model is part of the model's mistake.
    comparison = Comparison(work, predicted, fold)
    is_inherited = any(map(is_baseline_of, list_intended_training_sets(work, fold))) or any(
        is_baseline_of(rows) and comparison.is_equal(comparison.predict_from(rows))
        for rows in (work.study.rows, *mistakes.list_training_sets(work, fold).values())
    )
    return replace(violation, inherited=is_inherited)


def _check_residuals(work: Work, predicted: PredictedFold, sign: int) -> Check:
    values, observed = predicted.values, work.refitter.target[predicted.rows]
    tolerance = 1.5 * work.rubric.tolerance  # three rounded values can disagree by that much

    def find_errors(expected: pd.Series) -> Rows:
        is_wrong = exceeds_tolerance(sign * values["residual"], expected, tolerance)
        return np.asarray(predicted.rows[is_wrong & values["prediction"].notna().to_numpy()])

    if not len(rows := find_errors(values["prediction"] - values.get("observed", observed))):
        return None
    is_inherited = not len(find_errors(values["prediction"] - observed))
    if not is_inherited and (fold := predicted.verifiable_fold):
        is_inherited = not len(find_errors(Comparison(work, predicted, fold).expected - observed))
    description = describe_rows(work.study, rows)
    message = f"In {predicted}, the residual is not prediction − observed for {description}."
    return Violation(message, is_inherited)
