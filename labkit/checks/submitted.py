"""A student's fold registry and predictions file, parsed against the study."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from labkit._utils.messages import format_list
from labkit.checks.tables import find_heading, normalize_design_name, require_column
from labkit.designs.folds import Folds
from labkit.designs.registry import Fold, group_fold_rows, locate_ids
from labkit.exceptions import LabkitError
from labkit.io.labels import encode_labels, normalize_label, slugify_name
from labkit.io.numbers import parse_numbers
from labkit.study import Rows, Study
from labkit.study.rows import intersect_rows

MAX_FOLDS = 100
MAX_DROPPED_SHARE = 0.08
"""More absent rows than this indicate a missing fold, which the design's rule charges."""


def select_marked_rows(table: pd.DataFrame, file: str, marked_designs: list[str]) -> pd.DataFrame:
    """Normalize the design and fold columns, and keep the rows of `marked_designs`, if any."""
    designs, folds = (require_column(table, name, file) for name in ("design", "fold"))
    if (design_count := designs.nunique()) > MAX_FOLDS:
        raise LabkitError(
            f"{file} has {design_count:,} designs. Give all of a design's rows one name."
        )
    names = encode_labels(designs).map(normalize_design_name, na_action="ignore").astype(object)
    if folds.isna().any():  # a design with a single fold need not name it
        has_names = folds.notna().groupby(names).transform("any").eq(True)
        folds = folds.astype(object).where(has_names, "1")
    table = table.assign(**{designs.name: names, folds.name: folds})
    if marked_designs:
        table = table[names.isin(marked_designs)].reset_index(drop=True)
    if table.empty:
        raise LabkitError(
            f"{file} holds none of the designs {format_list(marked_designs, 9)}. "
            f"Its designs are: {format_list(designs.dropna().unique(), 9)}."
        )
    # Checked before any per-fold work, which could take minutes.
    if (fold_count := len(table[[designs.name, folds.name]].drop_duplicates())) > MAX_FOLDS:
        raise LabkitError(
            f"{file} has {fold_count:,} folds, and at most {MAX_FOLDS} are marked. "
            "Give all the rows of one fold the same fold name."
        )
    return table


def load_folds(table: pd.DataFrame, study: Study, file: str) -> Folds:
    """Load the folds in `table`. An error names `file`."""
    try:
        return Folds.load(study, table)
    except LabkitError as error:
        raise LabkitError(f"In {file}: {error}") from error


def resolve_roles(fold: Fold) -> tuple[Fold, Fold]:
    """Return `fold` with its overlapping rows only assessed, and with them only in training."""
    train, assess = np.unique(fold.train), np.unique(fold.assess)
    buffer = np.setdiff1d(fold.buffer, np.append(train, assess))
    return (
        replace(fold, train=np.setdiff1d(train, assess), assess=assess, buffer=buffer),
        replace(fold, train=train, assess=np.setdiff1d(assess, train), buffer=buffer),
    )


class SubmittedRegistry:
    """The marked designs of a registry. A stub is refused, since it would pass every audit."""

    def __init__(self, table: pd.DataFrame, study: Study, file: str) -> None:
        self.table = table
        # The folds have no cut-offs, so that an invalid one affects only its own rule.
        columns = [name for name in table if not slugify_name(name).startswith("cut")]
        self.folds = load_folds(table[columns], study, file)
        used_rows = np.concatenate([np.r_[f.train, f.assess, f.buffer] for f in self.folds])
        self.unused_rows = study.rows[~np.isin(study.rows, used_rows)]
        if (used_count := len(study.rows) - len(self.unused_rows)) < len(study.rows) / 4:
            raise LabkitError(
                f"{file} uses only {used_count:,} of the {len(study.rows):,} rows. "
                "It needs a line for each row that a fold trains on or assesses."
            )

    @cached_property
    def dropped_rows(self) -> Rows:
        """A few unused rows, plus the rows with missing features if no fold trains on any."""
        study, rows = self.folds.study, self.unused_rows
        incomplete = study.rows[study.encoded_inputs.iloc[study.rows].isna().any(axis=1)]
        # Fewer than 10 rows could be absent from every training set by chance.
        is_trained_on = any(len(intersect_rows(incomplete, fold.train)) for fold in self.folds)
        if len(incomplete) >= 10 and not is_trained_on:
            rows = np.union1d(rows, incomplete)
        return rows if len(rows) < MAX_DROPPED_SHARE * len(study.rows) else rows[:0]

    @cached_property
    def corrected_folds(self) -> Folds:
        """The folds with one role per row, on the study without `dropped_rows`."""
        study, dropped = self.folds.study, self.dropped_rows
        folds = (resolve_roles(fold)[0] for fold in self.folds)
        return Folds(
            study.restricted_to(np.setdiff1d(study.rows, dropped)),
            tuple(replace(fold, assess=np.setdiff1d(fold.assess, dropped)) for fold in folds),
        )


@dataclass(frozen=True, eq=False)
class PredictedFold:
    """One fold of the predictions file, with the registry fold that it belongs to."""

    design: str
    name: str
    values: pd.DataFrame
    """`observed`, `prediction`, `baseline` and `residual`, where present. Classes are codes."""
    rows: Rows
    """The study's row for each row of `values`."""
    fold: Fold | None

    @property
    def verifiable_fold(self) -> Fold | None:
        """`fold`, if it can be refitted and assesses all of `rows`."""
        fold = self.fold
        return fold if fold and len(fold.train) and np.isin(self.rows, fold.assess).all() else None

    def __str__(self) -> str:
        return f"{self.design} fold {self.name}"


class SubmittedPredictions:
    """The marked designs of a predictions file, which is readable even without a registry."""

    def __init__(
        self, table: pd.DataFrame, study: Study, file: str, get_registry_folds: Callable[[], Folds]
    ) -> None:
        self.table, self._get_registry_folds = table, get_registry_folds
        require_column(table, "prediction", file)
        try:
            self._groups, self.rows = group_fold_rows(table), locate_ids(study, table)
        except LabkitError as error:
            get_registry_folds()  # invalid ids in both files are one mistake, in the registry
            raise LabkitError(f"In {file}: {error}") from error
        names = ("observed", "prediction", "baseline", "residual")
        headings = {name: find_heading(table, name) for name in names}
        headings["observed"] = headings["observed"] or find_heading(table, str(study.target))
        values = {name: _parse_values(study, table[h]) for name, h in headings.items() if h}
        self.values = pd.DataFrame(values)

    @cached_property
    def folds(self) -> list[PredictedFold]:
        """The file's folds, each matched to a registry fold by its rows, or else by its name."""
        folds = []
        for (design, name), indices in self._groups.items():
            rows, values = self.rows[indices], self.values.iloc[indices].reset_index(drop=True)
            candidates = [fold for fold in self._get_registry_folds() if fold.design == design]
            fold = _match_fold(candidates, name, rows)
            folds.append(PredictedFold(design, name, values, rows, fold))
        return folds

    @cached_property
    def has_reversed_residuals(self) -> bool:
        """Whether the residuals have the sign of observed − prediction."""
        values = self.values.reindex(columns=["residual", "prediction", "observed"])
        return bool((values["residual"] * (values["prediction"] - values["observed"])).sum() < 0)


def _match_fold(candidates: list[Fold], name: str, rows: Rows) -> Fold | None:
    named = [fold for fold in candidates if normalize_label(fold.name) == normalize_label(name)]
    matches = (fold for fold in named + candidates if np.isin(rows, fold.assess).mean() > 0.9)
    return next(matches, named[0] if named else candidates[0] if len(candidates) == 1 else None)


def _parse_values(study: Study, values: pd.Series) -> pd.Series:
    """Parse finite floats, or class codes with -1 for an unknown class."""
    if study.task == "regression":
        return parse_numbers(values).where(np.isfinite)
    codes = {normalize_label(name): code for code, name in enumerate(study.observed.cat.categories)}
    labels = encode_labels(values)
    return labels.map(lambda name: codes.get(normalize_label(name), -1), "ignore").astype(float)
