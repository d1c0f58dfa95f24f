"""Judges of the report, which recompute its metrics from the predictions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from labkit._utils.messages import format_list
from labkit.checks import metric_rows, predictions, registry
from labkit.checks.metric_rows import COUNTS, METRIC_COLUMNS, MetricGroup, MetricRow
from labkit.checks.predictions import is_declined
from labkit.checks.report_tables import PrintedNumber, has_opposite_sign, remove_comments
from labkit.checks.report_tables import parse_printed_numbers as parse_printed_numbers
from labkit.checks.rubric import Work, depends_on
from labkit.checks.verdicts import Check, Verdict, Violation, failed, passed, tally
from labkit.exceptions import LabkitError
from labkit.io.labels import slugify_name

_CONTRADICTION_ADVICE = (
    "Another row gives the right figure, so the report contradicts itself. Remove a stale row, or "
    "name its model in a heading or a column."
)
_SUMMARY_NAME = re.compile(r"mean|average|median|sd|std|min|max|range|^$")


@dataclass(frozen=True)
class _Cell:
    """One number of the metrics table, with the outcome of its check."""

    group: MetricGroup
    name: str
    number: PrintedNumber
    violation: Violation | None

    @property
    def is_charged(self) -> bool:
        return bool(self.violation and not self.violation.inherited)


@depends_on(predictions.coverage)
def table(work: Work) -> Verdict:
    """Check that the table has every metric, for each fold and for each design's folds pooled."""
    checks: list[Check] = []
    for group in work.evaluate(metric_rows.group_metric_rows):
        if is_declined(work, group.folds[0].design) and not any(r.has_scores for r in group.rows):
            continue
        is_pooled = len(group.folds) > 1
        present = {name for row in group.rows for name in row.numbers}.union(COUNTS * is_pooled)
        missing = [name for name in METRIC_COLUMNS[work.study.task] if name not in present]
        if not group.rows:
            note = "" if is_pooled else " Give each fold a row: a mean hides how much they differ."
            checks.append(f"No Markdown table in the report has a row for {group.name}.{note}")
        else:
            message = f"The row for {group.name} gives no {format_list(missing, 7)}."
            checks.append(message if missing else None)
    predicted_folds = [predicted.fold for predicted in work.predictions.folds]
    for fold in work.registry.folds:
        if fold not in predicted_folds and not is_declined(work, fold.design):
            checks.append(Violation(f"{fold} has no predictions to report on.", inherited=True))
    return tally(checks)


@depends_on(
    registry.check_design,
    registry.roles,
    predictions.coverage,
    predictions.aligned,
    predictions.baseline,
    predictions.model,
    predictions.residuals,
)
def metrics(work: Work) -> Verdict:
    """Check that each number in the metrics table follows from the predictions."""
    groups = work.evaluate(metric_rows.group_metric_rows)
    if not any(row.has_scores for group in groups for row in group.rows):
        return tally([])
    # A declared sign convention is optional, but it holds for all of the rows or for none.
    signs = (1, -1) if has_opposite_sign(work.report.text) else (1,)
    cells = min(
        ([cell for group in groups for cell in _check_group(group, sign)] for sign in signs),
        key=lambda cells: sum(bool(cell.violation) for cell in cells),
    )
    notes = {}
    for name in {cell.name for cell in cells if cell.is_charged}:
        # A cause is named only if it reproduces the whole column, including its correct numbers.
        column = [c for c in cells if c.name == name and (c.is_charged or not c.violation)]
        causes = set.intersection(*(set(_list_causes(cell)) for cell in column))
        notes[name] = "".join(f" {cause}" for cause in sorted(causes)[:1])
    errors = ((cell.violation, notes.get(cell.name, "")) for cell in cells)
    explained = [error and replace(error, message=error.message + note) for error, note in errors]
    # A wrong column costs at least half of the points, however many other columns are right.
    return tally(explained, weight=0.5)


@depends_on(registry.check_design, predictions.coverage, table)
def scope(work: Work) -> Verdict:
    """Check that no table scores an unobserved year, or a fold that has no predictions."""
    scored_rows = [row for row in work.evaluate(metric_rows.read_metric_rows) if row.has_scores]
    for year in filter(None, (row.future_year for row in scored_rows)):
        return failed(
            f"The report gives scores for {year}, for which nothing has been observed. "
            "Say what you will measure then, and claim no result."
        )
    groups = work.evaluate(metric_rows.group_metric_rows)
    matched_rows = {row for group in groups for row in group.rows}
    designs = {group.folds[0].design for group in groups}.union(work.registry.folds.designs)
    for row in scored_rows:
        is_summary = row.is_summary or _SUMMARY_NAME.search(row.fold)
        if row.design in designs and row not in matched_rows and not is_summary:
            judges = registry.design(row.design), predictions.coverage, table
            message = f"The report scores {row.design} fold {row.fold}, which has no predictions."
            return failed(message, inherited=any(map(work.fails, judges)))
    return passed()


def extract_prose(work: Work) -> str:
    """Return the report without its tables, as context for a human marker."""
    text = re.sub(r"(?m)^[ \t>]*\|.*\n?", "", remove_comments(work.report.text))
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def read_stated_figures(work: Work, label: str) -> list[float]:
    """Return the figure on the lines such as "`label`: 1.23", or else each that follows `label`."""
    text, figure = re.sub(r"[*_`]", "", remove_comments(work.report.text)), r"\b(\d+[.,]\d+)"
    stated = re.findall(rf"(?im)^\W{{0,9}}{label}(?: \(.{{1,3}}\))? *[:=|] *{figure}", text)
    texts = stated or re.findall(rf"(?i){label}.{{0,60}}?{figure}", text)
    numbers = [number for text in texts[:20] for number in parse_printed_numbers([text]) if number]
    if not numbers:
        raise LabkitError(f"{work.rubric.report} has no line such as '{label}: 1.23'.")
    if not stated:
        return [number.value for number in numbers]
    precise = min(numbers, key=lambda number: number.rounding_error)
    if not all(number.agrees_with(precise) for number in numbers):
        raise LabkitError(f"The report gives {label} as {format_list(stated)}. Keep one figure.")
    return [precise.value]


def _check_group(group: MetricGroup, bias_sign: int) -> Iterator[_Cell]:
    """Check the best row for `group`, and every other row that is about the same model."""
    check = partial(_check_number, group, bias_sign)

    def check_row(row: MetricRow) -> dict[str, _Cell]:
        numbers = {n: v for n, v in row.numbers.items() if not (row.is_summary and n in COUNTS)}
        return {name: _Cell(group, name, n, check(name, n)) for name, n in numbers.items()}

    def list_scores(cells: dict[str, _Cell], *, correct: bool) -> list[str]:
        names = (name for name in cells if not name.startswith(("n_", "baseline")))
        return [name for name in names if cells[name].is_charged != correct]

    if not (rows := {row: check_row(row) for row in group.rows}):
        return
    best = max(rows, key=lambda row: (len(list_scores(rows[row], correct=True)), len(row.numbers)))
    reference = rows.pop(best)
    yield from reference.values()
    rows |= {row: check_row(row) for row in group.summary_rows if row.qualifiers <= best.qualifiers}
    for row, cells in rows.items():
        right, wrong = (list_scores(cells, correct=correct) for correct in (True, False))
        is_distinct = len(wrong) >= len(right) and reference.keys() >= set(wrong)
        if row.qualifiers <= best.qualifiers or not is_distinct:
            yield from (_check_repeat(row, cell, reference) for cell in cells.values())


def _check_repeat(row: MetricRow, cell: _Cell, reference: dict[str, _Cell]) -> _Cell:
    """Accept any rounding of a correct `reference` cell and, in a summary, a fold or their mean."""
    other = reference.get(cell.name)
    if not cell.violation or not other or other.is_charged:
        return cell
    numbers = [other.number]
    if row.is_summary:
        scores = cell.group.fold_metrics[cell.name]
        numbers += [replace(other.number, value=value) for value in (*scores, scores.mean())]
    if any(map(cell.number.agrees_with, numbers)):
        return replace(cell, violation=None)
    message = f"{cell.violation.message} {_CONTRADICTION_ADVICE}"
    return replace(cell, violation=replace(cell.violation, message=message))


def _check_number(
    group: MetricGroup, bias_sign: int, name: str, number: PrintedNumber
) -> Violation | None:
    work, prefix = group.work, f"For {group.name}, {name} is given as {number.value:g}, but"
    if name == "n_train":
        fold = group.folds[0].verifiable_fold
        if len(group.folds) > 1 or fold is None or number.value == len(fold.train):
            return None
        sizes = [len(rows) for rows in predictions.list_intended_training_sets(work, fold)]
        return Violation(f"{prefix} the registry has {len(fold.train)}.", number.value in sizes)
    sign, expected = bias_sign if name == "bias" else 1, group.metrics[name]
    number = replace(number, value=sign * number.value)
    if _is_accepted(work, group.metrics, name, number):
        return None
    is_reversed = name == "bias" and work.predictions.has_reversed_residuals
    is_inherited = (is_reversed and _matches_metric(work, name, number, -expected)) or (
        _is_accepted(work, group.refit_metrics, name, number)
    )
    return Violation(f"{prefix} the predictions give {sign * expected:.4g}.", is_inherited)


def _matches_metric(work: Work, name: str, number: PrintedNumber, expected: float) -> bool:
    return number.matches_value(expected, 0 if name in COUNTS else work.rubric.tolerance / 2)


def _is_accepted(work: Work, computed: dict[str, Any], name: str, number: PrintedNumber) -> bool:
    """Return whether `number` is the computed metric, under any valid convention."""
    values = [computed[name]]
    if name == "skill" and computed.get("baseline_rmse"):
        values.append(1 - computed["rmse"] / computed["baseline_rmse"])
    if name == "skill" and computed.get("baseline_accuracy", 1) < 0.99:  # from rounded accuracies
        errors = 1 - np.array([computed["accuracy"], computed["baseline_accuracy"]])
        values += [1 - np.divide(*errors.round(decimals)) for decimals in (2, 3, 4)]
    if name == "baseline_mae" and any(
        "baseline_rmse" in slugify_name(heading) for _, t in work.report.tables for heading in t
    ):
        values.append(computed["baseline_rmse"])
    return any(_matches_metric(work, name, number, value) for value in values)


def _list_causes(cell: _Cell) -> Iterator[str]:
    """Yield the description of each known mistake that produces the number in `cell`."""
    work, group, name, number = cell.group.work, cell.group, cell.name, cell.number
    if name in COUNTS:
        return
    value, mean = np.float64(group.metrics[name]), group.fold_metrics[name].mean()
    if abs(number.value - value) <= number.rounding_error:
        yield "That is rounded too far: keep two decimals."
    inverted = "Skill is inverted: it is 1 − model error / baseline error, so that more is better."
    with np.errstate(divide="ignore"):
        ratios = (-value, 1 - value, 1 - 1 / (1 - value), 1 / (1 - value))
    mistakes = {
        "bias": [
            (-value, "Its sign is flipped: bias is the mean of prediction − observed."),
            (abs(value), "That is the absolute value; bias keeps its sign."),
        ],
        "mae": [(group.metrics.get("rmse", np.nan), "That is the RMSE; MAE squares nothing.")],
        "rmse": [(value**2, "That is the MSE; take its square root.")],
        "skill": [(ratio, inverted) for ratio in ratios],
    }.get(name, [])
    mistakes.append((mean, "That is the mean of the folds; pool their rows instead."))
    yield from (note for wrong, note in mistakes if _matches_metric(work, name, number, wrong))
