"""Judges of the fold registry, and demands on its designs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from labkit._utils.messages import format_list, pluralize
from labkit.checks.rubric import Demand, Judge, Work, depends_on
from labkit.checks.submitted import load_folds as load_folds
from labkit.checks.submitted import resolve_roles as resolve_roles
from labkit.checks.tables import check_context_columns, normalize_group_label, require_column
from labkit.checks.verdicts import Check, Verdict, Violation, failed, not_attempted, passed, tally
from labkit.designs.folds import Folds
from labkit.designs.registry import Fold
from labkit.designs.roles import check_empty, check_overlap, check_repeats
from labkit.evidence.audits import audit_folds, check_cutoff, check_forward
from labkit.study import Study
from labkit.study.rows import describe_rows, get_period_codes, get_site_codes, intersect_rows

LEAK_CHECKS = ("forward", "new_site", "new_period", "new_group", "blocked", "split_block", "buffer")
"""The audit checks whose failure is data leakage."""


def readable(work: Work) -> Verdict:
    """Check that the registry loads against the data."""
    return passed(f"The registry holds {pluralize(len(work.registry.folds), 'fold')}.")


@cache  # one judge per name, so that `Work.evaluate` runs it once
def design(name: str) -> Judge:
    """Return a judge of the design `name`."""
    return partial(check_design, name=name)


def check_design(work: Work, name: str) -> Verdict:
    """Audit a design, then apply its demand. A leak earns nothing; other errors earn up to half."""
    if name not in work.registry.folds.designs:
        return not_attempted(f"The registry has no design called {name} yet.")
    submitted, demand = work.registry.folds[name], work.rubric.designs.get(name)
    for fold in filter(_has_overlap, submitted):
        return failed(f"{fold} {check_overlap(work.study, fold)}")
    verdict = _audit_design(work.registry.corrected_folds[name], demand)
    if verdict.status != "pass" or not len(work.registry.dropped_rows):
        return verdict
    folds = tuple(resolve_roles(fold)[0] for fold in submitted)
    verdict = _audit_design(replace(submitted, folds=folds), demand)
    return verdict if verdict.status == "pass" else replace(verdict, excused_share=1)


@depends_on(check_design)
def rows(work: Work) -> Verdict:
    """Check that no row was dropped, and that each has its true year, site and block."""
    study, registry, design_judges = work.study, work.registry, map(design, work.rubric.designs)
    checks: list[Check] = [*check_context_columns(study, registry.table, work.rubric.registry)]
    if len(dropped := registry.dropped_rows):
        verb = "trains on" if len(dropped) > len(registry.unused_rows) else "uses"
        checks.append(
            f"No fold {verb} {describe_rows(study, dropped)}. Dropping rows, even ones with gaps, "
            "changes what the score is about."
        )
    elif len(unused := registry.unused_rows) and any(map(work.fails, design_judges)):
        checks.append(Violation(f"No fold uses {describe_rows(study, unused)}.", inherited=True))
    for fold in registry.folds:
        label = fold.held_out_site and study.site and normalize_group_label(fold.held_out_site)
        sites = study.groups("site").iloc[fold.assess].unique() if label else []
        # The column may also hold a flag or an abbreviation. Only another site's name is wrong.
        other_sites = set(study.groups("site").cat.categories) - {*sites} if len(sites) == 1 else ()
        if any(label == normalize_group_label(site) for site in other_sites):
            checks.append(f"{fold} says that it holds out {fold.held_out_site}, not {sites[0]}.")
    return tally(checks or [None])


depends_on(rows)(check_design)  # declared here because the two judges refer to each other


@depends_on(check_design)
def roles(work: Work) -> Verdict:
    """Check that each row appears once in a fold. A train-test overlap fails the design."""
    checks: list[Check] = []
    for fold in work.registry.folds:
        error = check_overlap(work.study, fold) or check_repeats(work.study, fold)
        is_leak = _has_overlap(fold)
        checks.append(error and Violation(f"{fold} {error}", inherited=is_leak, leak=is_leak))
    return tally(checks)


@depends_on(check_design)
def cutoffs(work: Work, designs: Sequence[str] = ()) -> Verdict:
    """Check the cut-off of each forward fold in `designs`; by default, in all but `random`."""
    study, table, file = work.study, work.registry.table, work.rubric.registry
    if not (names := designs or [name for name in work.registry.folds.designs if name != "random"]):
        return not_attempted("The registry has no forward design yet.")
    checks: list[Check] = []
    # The cut-off of any other design is never parsed, so it may be any text.
    for fold in load_folds(table[require_column(table, "design", file).isin(names)], study, file):
        is_empty = check_empty(study, fold)
        is_forward = not (is_empty or check_forward(study, fold))
        if is_forward or work.fails(design(fold.design)):
            error = is_empty or (check_cutoff(study, fold) if fold.cutoff else "states no cut-off.")
            checks.append(error and Violation(f"{fold} {error}", inherited=not is_forward))
    return tally(checks)


def describe_folds(work: Work) -> str:
    """Describe each fold's sites and periods, as context for a human marker."""
    study = work.study
    roles = {"site": study.site, "period": study.periods}
    columns = [pd.Categorical(study.groups(by)) for by in roles if roles[by]]

    def describe_role(fold: Fold, role: str) -> str:
        indices = getattr(fold, role)
        groups = (format_list(c.categories[np.unique(c.codes[indices])], 8) for c in columns)
        return f"{pluralize(len(indices), 'row')} ({'; '.join(groups)})".removesuffix(" ()")

    return "\n".join(
        f"{fold} trains on {describe_role(fold, 'train')}, assesses {describe_role(fold, 'assess')}"
        for fold in work.registry.folds
    )


def same_as(make: Callable[[Study], Folds]) -> Demand:
    """Demand the folds that the design function `make` returns, under any fold names."""

    def compare_folds(submitted: Folds) -> Check:
        study, name, unmatched = submitted.study, submitted.designs[0], list(submitted)
        errors: list[Violation] = []
        for expected in make(study):
            matches = (f for f in unmatched if len(intersect_rows(f.assess, expected.assess)))
            if (fold := next(matches, None)) is None:
                labels = filter(None, (expected.held_out_site, expected.held_out_period))
                label = " in ".join(labels) or describe_rows(study, expected.assess)
                errors.append(Violation(f"{name} has no fold that assesses {label}."))
                continue
            unmatched.remove(fold)
            for verb, role in (("assess", "assess"), ("train on", "train")):
                actual_rows, expected_rows = getattr(fold, role), getattr(expected, role)
                if len(missing := np.setdiff1d(expected_rows, actual_rows)):
                    message = f"{fold} should also {verb} {describe_rows(study, missing)}."
                    errors.append(Violation(message))
                if len(extra := np.setdiff1d(actual_rows, expected_rows)):
                    message = f"{fold} should not {verb} {describe_rows(study, extra)}."
                    errors.append(Violation(message, leak=role == "train"))
        errors += [Violation(f"{fold} is one fold too many.") for fold in unmatched]
        return max(errors, key=lambda error: error.leak, default=None)

    return compare_folds


def shuffled(folds: Folds) -> str | None:
    """Demand folds that use every row, assess 5% to 50% of them, and mix periods and sites."""
    study = folds.study
    for fold in folds:
        if len(unused := np.setdiff1d(study.rows, np.append(fold.train, fold.assess))):
            return f"{fold} gives no role to {describe_rows(study, unused)}."
        if not 0.045 <= (share := len(fold.assess) / len(study.rows)) <= 0.505:
            return f"{fold} assesses {share:.0%} of the rows. Assess between 5% and 50%."
        for group, codes in (("period", get_period_codes(study)), ("site", get_site_codes(study))):
            sizes = np.bincount(codes[study.rows])
            counts = np.bincount(codes[fold.assess], minlength=len(sizes))
            # The probability that a shuffle gives a whole group one role.
            probability = np.where(counts == 0, (1 - share) ** sizes, share**sizes)
            if (((counts == 0) | (counts == sizes)) & (probability < 1e-5)).any():
                return f"{fold} keeps a whole {group} on one side, so it is not a shuffled split."
    return None


def at_least(n_folds: int, *, rows: int = 20) -> Demand:
    """Demand `n_folds` folds or more, each with at least `rows` rows in both roles."""

    def check_sizes(folds: Folds) -> str | None:
        name = folds.designs[0]
        if len(folds) < n_folds:
            return f"{name} has {pluralize(len(folds), 'fold')}, and needs {n_folds}."
        if small := [fold.name for fold in folds if min(len(fold.train), len(fold.assess)) < rows]:
            return f"{name} fold {format_list(small)} has fewer than {rows} rows in a role."
        return None

    return check_sizes


def _has_overlap(fold: Fold) -> bool:
    return bool(len(intersect_rows(fold.assess, fold.train)))


def _audit_design(folds: Folds, demand: Demand | None) -> Verdict:
    if findings := audit_folds(folds).findings:
        if leaks := [finding for finding in findings if finding.check in LEAK_CHECKS]:
            return failed(leaks[0].message)
        invalid_count = sum(bool(finding.fold) for finding in findings)
        return failed(findings[0].message, (1 - invalid_count / len(folds)) / 2)
    # The audit counts as one check and the demand as the other.
    return tally([None, demand(folds) if demand else None])
