"""Read the rows of a report's metrics tables, and match them to the predicted folds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labkit._utils.messages import format_list
from labkit.checks.report_tables import PrintedNumber, parse_printed_numbers
from labkit.checks.rubric import Work
from labkit.checks.submitted import PredictedFold
from labkit.checks.tables import find_heading, normalize_design_name, normalize_group_label
from labkit.evaluation.metrics import HEADLINE, POOLED, compute_metrics
from labkit.exceptions import LabkitError
from labkit.io.labels import slugify_name

Metrics = dict[str, Any]
MAX_ROWS = 2000
COUNTS = ("n_train", "n_assess")
METRIC_COLUMNS = {
    "regression": (*COUNTS, "mae", "rmse", "bias", "baseline_mae", "skill"),
    "classification": (*COUNTS, "accuracy", "baseline_accuracy", "skill"),
}
# In a count, separators group thousands, except in 120.000.
_THOUSANDS_SEPARATOR = re.compile(r",(?=\d{3}\b)|[. ](?!000$)(?=\d{3}\b)")
_POOLED_NAME = re.compile(rf".*(?<!not_)(?<!un){POOLED}.*|all|overall|total|combined|all_folds")
_NON_YEAR_HEADING = re.compile(r"(?i)seed|random.state|^n[_ ]|rows|size")
# Text that could describe any metrics table, and so identifies no other model or data set.
_GENERIC_TEXT = re.compile(
    r"(?im)^[#*\s]*(?:table )?\d[\d.]*|\b(?:(?<!model )an?|the|of|for|by|per|in|on|and|is|are|as"
    r"|here|below|follow|following|each|every|all|my|our|final|main|key|headline|overall|pooled"
    r"|rounded|again|summary|overview|appendix|conclusion|finding|report|table|result|metric|score"
    r"|performance|evaluation|validation|model|design|split|holdout|fold|error|mae|rmse|accuracy"
    r"|cm)s?\b"
)


@dataclass(frozen=True, eq=False)
class MetricRow:
    """One row of a metrics table."""

    design: str
    fold: str
    numbers: dict[str, PrintedNumber]
    is_summary: bool
    """Whether its table lacks the design or fold column that the main tables have."""
    qualifiers: set[str]
    """The lines of its title, its units and its other cells, which may name another model."""
    future_year: str | None
    """A year after the data's last, if a short cell, or an unregistered design or fold, has one."""

    @property
    def has_scores(self) -> bool:
        """Whether the row gives more than counts."""
        return bool(self.numbers.keys() - COUNTS)


@dataclass(frozen=True)
class MetricGroup:
    """One fold, or all the folds of a design pooled, with the report's rows for it."""

    work: Work
    name: str
    folds: list[PredictedFold]
    rows: list[MetricRow]
    summary_rows: list[MetricRow]

    @cached_property
    def metrics(self) -> Metrics:
        """The pooled metrics of the student's values."""
        return _compute_metrics(self.work, self.folds)

    @cached_property
    def refit_metrics(self) -> Metrics:
        """The pooled metrics of a correct fit."""
        return _compute_metrics(self.work, self.folds, refit=True)

    @cached_property
    def fold_metrics(self) -> pd.DataFrame:
        """The metrics of the student's values, with a row per fold."""
        return pd.DataFrame([_compute_metrics(self.work, [fold]) for fold in self.folds])


def read_metric_rows(work: Work) -> list[MetricRow]:
    """Return the rows of every table that has the task's headline metric."""
    file, task = work.rubric.report, work.study.task
    tables = [item for item in work.report.tables if find_heading(item[1], HEADLINE[task])]
    if sum(len(table) + 1 for _, table in tables) > MAX_ROWS:
        raise LabkitError(f"{file} has over {MAX_ROWS:,} rows of metrics. Give one for each fold.")
    # If any table has a design column, the others are summaries, whatever their titles.
    named = [table for _, table in tables if find_heading(table, "design")]
    if not (named := named or [table for title, table in tables if _find_design(work, title)]):
        raise LabkitError(
            f"{file} has no Markdown table with the columns design, "
            f"fold, {format_list(METRIC_COLUMNS[task], 9)}."
        )
    main_ids = {id(table) for table in named if find_heading(table, "fold")} or {id(named[0])}
    return [row for item in tables for row in _parse_rows(work, *item, id(item[1]) not in main_ids)]


def group_metric_rows(work: Work) -> list[MetricGroup]:
    """Return a group for each predicted fold, and a pooled one for each design with several."""
    groups, all_rows = [], work.evaluate(read_metric_rows)
    for design in dict.fromkeys(predicted.design for predicted in work.predictions.folds):
        folds = [predicted for predicted in work.predictions.folds if predicted.design == design]
        rows = [row for row in all_rows if row.design == design and not row.future_year]
        matches = dict(zip(rows, _match_folds(work, rows, folds), strict=True))
        # A design's only fold is its own pool, and may go by any name that the report gives it.
        if len(folds) == 1 and all(r.is_summary or _is_pooled(r) for r in rows if matches[r]):
            matches |= {row: folds for row in rows if not row.is_summary}
        members = {str(fold): [fold] for fold in folds}
        members |= {f"{design} pooled": folds} if len(folds) > 1 else {}
        for name, own_folds in members.items():
            own = [row for row in rows if matches[row] == own_folds]
            main, summary = ([r for r in own if r.is_summary == flag] for flag in (False, True))
            groups.append(MetricGroup(work, name, own_folds, main, summary))
    return groups


def _compute_metrics(work: Work, folds: list[PredictedFold], *, refit: bool = False) -> Metrics:
    parts = []
    for predicted in folds:
        rows = predicted.rows
        values: dict[Any, Any] = dict(predicted.values.items())
        if refit and (fold := predicted.fold) and not fold.is_empty:
            rows, fit = fold.assess, work.refitter.predict_rows(fold.train, fold.assess)
            values = {"prediction": fit.prediction, "baseline": fit.baseline}
        values = {"observed": work.refitter.target[rows], "baseline": np.nan, **values}
        arrays = np.broadcast_arrays(values["observed"], values["prediction"], values["baseline"])
        parts.append(np.array(arrays, float))
    columns = np.concatenate(parts, axis=1)
    columns = columns[:, ~np.isnan(columns[1])]
    observed, prediction, baseline = columns if columns.size else np.full((3, 1), np.nan)
    result = compute_metrics(observed, prediction, baseline, work.study.task)
    if work.study.task == "regression":
        result["baseline_rmse"] = np.sqrt(np.mean((baseline - observed) ** 2))
    return result


def _is_pooled(row: MetricRow) -> bool:
    return bool(_POOLED_NAME.fullmatch(row.fold)) or (row.is_summary and not row.fold)


def _match_folds(
    work: Work, rows: list[MetricRow], folds: list[PredictedFold]
) -> Iterator[list[PredictedFold]]:
    """Yield the folds that each row is about: one, all or none."""
    # A fold goes by its name in either file, or else by the site or period that it assesses.
    pairs = [(fold.name, fold) for fold in folds] + [(f.fold.name, f) for f in folds if f.fold]
    by = "site" if "site" in folds[0].design else "period"
    if work.study.site if by == "site" else work.study.periods:
        labels = work.study.groups(by).to_numpy()
        pairs += [(labels[f.rows[0]], f) for f in folds if len(set(labels[f.rows])) == 1]
    pairs = [(_normalize_fold_name(name), fold) for name, fold in pairs]
    for row in rows:
        candidates = [[fold] for name, fold in pairs if row.fold == name]
        candidates += [folds] * _is_pooled(row)
        # Then come labels such as "1 (2024)" and "2023 → 2024".
        candidates += [[fold] for name, fold in pairs if row.fold.startswith(f"{name}_")]
        candidates += [[fold] for name, fold in pairs if row.fold.endswith(f"_{name}")]
        yield next(iter(candidates), [])


def _normalize_fold_name(label: object) -> str:
    """Make ``Fold 1``, ``1.0`` and ``1`` equal."""
    return re.sub(r"^fold_?", "", slugify_name(normalize_group_label(label)))


def _find_design(work: Work, title: str) -> str:
    """Return the design that a table's caption or nearest heading names, or ""."""
    designs = sorted(work.registry.folds.designs, key=len, reverse=True)
    slugs = [f"_{slugify_name(line)}_" for line in title.split("\n")[:2]]
    return next((name for slug in slugs for name in designs if f"_{name}_" in slug), "")


def _list_words(text: str) -> set[str]:
    return set(slugify_name(_GENERIC_TEXT.sub(" ", text.replace("_", " "))).split("_")) - {""}


def _normalize_cell(cell: str, name: str, heading: str) -> str:
    if name in COUNTS:
        return _THOUSANDS_SEPARATOR.sub("", cell)
    return f"{cell}%" if "%" in heading else cell


def _parse_rows(
    work: Work, title: str, table: pd.DataFrame, is_summary: bool
) -> Iterator[MetricRow]:
    names = (*METRIC_COLUMNS[work.study.task], "design", "fold")
    headings = {name: heading for name in names if (heading := find_heading(table, name))}
    records = [dict(zip(table, cells, strict=True)) for cells in table.to_numpy()]
    design = "" if "design" in headings else _find_design(work, title)
    design_heading, fold_heading = headings.pop("design", None), headings.pop("fold", None)
    phrases = list(map(_list_words, title.replace(work.report.title, "").split("\n")))
    for name in headings.keys() - COUNTS:  # a suffix or a unit, as in mae_std, changes the quantity
        unit = re.sub(r"[\d.,]", "", "".join(table[headings[name]][:1]))
        label = f"{headings[name]} {unit}".replace("%", " percent")
        phrases.append(_list_words(label) - _list_words(name))
    # Unlike a score, such as r2, a setting, such as learning_rate, repeats down its column.
    varying = {heading for heading in table if 2 * table[heading].nunique() > len(table)}
    texts = [
        _normalize_cell(record.pop(heading), name, heading)
        for record in records
        for name, heading in headings.items()
    ]
    numbers = iter(parse_printed_numbers(texts))
    last_year = work.study.dates.max().year if work.study.dates is not None else float("inf")
    # Designs and folds may have any name, such as seed_2026.
    known = {_normalize_fold_name(n) for f in work.registry.folds for n in (f.design, f.name)}
    for record in records:
        design_label, fold = record.pop(design_heading, ""), record.pop(fold_heading, "")
        design = normalize_design_name(design_label) or design  # a repeat is often left blank
        row = {name: number for name in headings if (number := next(numbers))}
        labels = [text for text in (design_label, fold) if _normalize_fold_name(text) not in known]
        cells = (cell for heading, cell in record.items() if not _NON_YEAR_HEADING.search(heading))
        labels += [cell for cell in cells if len(cell.split()) < 3]
        years = re.findall(r"(?<![\d.,])\d{4}(?![\d.,])", " ".join(labels))
        future_year = next((y for y in years if last_year < int(y) <= last_year + 10), None)
        design_words = _list_words(design)
        qualifiers = {" ".join(sorted(words - design_words)) for words in phrases} - {""}
        qualifiers.update(filter(str.isalpha, _list_words(fold)))
        for heading, cell in record.items():
            is_score = not is_summary and heading in varying and re.fullmatch(r"-?\d+[.,]\d+", cell)
            is_saved_index = not heading and cell.isdigit()
            if not (is_score or is_saved_index):
                qualifiers.add(f"{heading}={cell}")
        fold = _normalize_fold_name(fold)
        yield MetricRow(design, fold, row, is_summary, qualifiers, future_year)
