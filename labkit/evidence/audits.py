"""Audit folds: their roles, their cut-offs, and the properties that each design name implies."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from labkit._utils.messages import format_list
from labkit.designs.folds import Folds
from labkit.designs.purging import find_overlap
from labkit.designs.registry import Fold
from labkit.designs.roles import check_empty, check_overlap, check_repeats
from labkit.evidence import spatial_audits
from labkit.evidence.findings import Audit as Audit
from labkit.evidence.findings import Finding as Finding
from labkit.io.columns import match_name
from labkit.io.labels import slugify_name
from labkit.spatial.distances import find_unique_points
from labkit.spatial.sphere import to_map_coordinates
from labkit.study import Rows, Study
from labkit.study.rows import describe_rows, get_period_codes, get_site_codes, intersect_rows

FoldCheck = Callable[[Study, Fold], str | None]


def audit_folds(folds: Folds | Iterable[Folds]) -> Audit:
    """Check each fold's roles and cut-off, and the properties that a standard design name implies.

    Parameters
    ----------
    folds : Folds or iterable of Folds
        Any designs, whether created by labkit or loaded from a registry.

    Returns
    -------
    Audit
        The first finding of each fold or, if no fold has one, the first of the design.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> study = lk.Study(pd.DataFrame({"year": [2024, 2025]}), time="year")
    >>> folds = lk.leave_group_out(study, by="year")
    >>> lk.audit_folds(folds).ok, lk.audit_folds(folds.named("chronological")).findings[0].check
    (True, 'forward')
    """
    folds = Folds.join(folds)
    findings = (finding for name in folds.designs for finding in _audit_design(folds[name]))
    return Audit(tuple(findings), len(folds))


def _audit_design(folds: Folds) -> list[Finding]:
    """Return the findings of the first stage that has any, as later ones tend to follow from it."""
    study, design = folds.study, folds.designs[0]
    group_checks = _make_group_checks(study, slugify_name(design))
    check_ids = [*group_checks, *CHECKS_BY_DESIGN.get(slugify_name(design), ())]
    check_ids = ["empty", "overlap", "repeats", *check_ids, "cutoff"]
    if study.horizon and ("new_period" in check_ids or _has_time_order(folds)):
        check_ids.append("horizon")
    fold_checks, findings = FOLD_CHECKS | group_checks, []
    for fold in folds:
        for check_id in filter(fold_checks.__contains__, check_ids):
            if violation := fold_checks[check_id](study, fold):
                findings.append(Finding(design, fold.name, check_id, f"{fold} {violation}"))
                break
    for check_id in ["assessed_once", *check_ids] if group_checks else check_ids:
        if not findings and (check := DESIGN_CHECKS.get(check_id)) and (violation := check(folds)):
            findings.append(Finding(design, "", check_id, f"{design} {violation}"))
    if findings or study.xy is None:
        return findings
    if "size" in folds.info:
        findings = spatial_audits.find_split_blocks(folds, folds.info["size"])
    radius = folds.info.get("buffer") or spatial_audits.infer_buffer_radius(folds, study.xy)
    return findings or spatial_audits.find_buffer_violations(folds, radius)


def _make_group_checks(study: Study, design: str) -> dict[str, FoldCheck]:
    """Return the check, by id, of the groups that the name `design` claims to hold out."""
    if "blocked" in CHECKS_BY_DESIGN.get(design, ()):
        if study.xy is not None:
            locations, codes = find_unique_points(np.nan_to_num(study.xy))
            names = to_map_coordinates(locations).astype(int)
            return {"blocked": partial(_check_groups, "location", names, codes)}
        unit = "site" if study.site and not study.block else "block"
    elif match := re.fullmatch(r"leave_(?!one_out)(.+)_out|new_(site)(?:_future)?", design):
        unit = "".join(match.groups(""))
        unit = unit if match_name(study.data.columns, unit) else unit.removeprefix("one_")
    else:
        return {}
    unit = "period" if unit == study.period != "year" else unit
    roles = {"site": study.site, "block": study.block, "year": study.time, "period": study.periods}
    if by := unit if roles.get(unit) else match_name(study.data.columns, unit):
        return {_GROUP_CHECK_IDS.get(unit, "new_group"): _make_group_check(study, by, unit)}
    # A unit such as "station" may be another word for one of the study's roles.
    checks = [_make_group_check(study, by, by) for by in roles if roles[by] and unit not in roles]

    def check_any_role(study: Study, fold: Fold) -> str | None:
        violation = f"cannot be shown to hold out a {unit}, because the study names none."
        return violation if all(check(study, fold) for check in checks) else None

    return {_GROUP_CHECK_IDS.get(unit, "new_group"): check_any_role}


def _make_group_check(study: Study, by: str, unit: str) -> FoldCheck:
    groups = study.groups(by).cat
    return partial(_check_groups, unit, groups.categories, groups.codes.to_numpy())


def _check_groups(unit: str, names: Any, codes: Rows, study: Study, fold: Fold) -> str | None:
    if not len(rows := fold.train[np.isin(codes[fold.train], codes[fold.assess], kind="table")]):
        return None
    groups = format_list(names[code] for code in np.unique(codes[rows]))
    reason = f"A {unit} that is in training is not new."
    return f"trains on {describe_rows(study, rows)} from {groups}, which it also assesses. {reason}"


def check_forward(study: Study, fold: Fold) -> str | None:
    """Check that every training period precedes every assessed period."""
    if not study.periods or study.periods.unordered:
        return "cannot be shown to run forward, because the study's periods have no order."
    codes, sites, dates = study.periods.codes, get_site_codes(study), study.dates
    if not len(late := fold.train[codes[fold.train] >= codes[fold.assess].min()]):
        return None
    if not len(intersect_rows(codes[fold.assess], codes[fold.train])):
        reason = "Leaving a period out is not forecasting: the future helps to predict the past."
    elif dates is not None and dates.iloc[late].max() < dates.iloc[fold.assess].min():
        reason = "The cut-off falls inside the assessed period, which then helps to predict itself."
    elif not len(intersect_rows(sites[fold.assess], sites[late])):
        reason = "Other sites' rows from that period reveal it, so it is not the future."
    else:
        reason = "The same period is on both sides, as in a shuffled split, so it predicts itself."
    return (
        f"assesses {_format_periods(study, fold.assess)} but trains on "
        f"{describe_rows(study, late)} from {_format_periods(study, late)}. {reason}"
    )


def check_cutoff(study: Study, fold: Fold) -> str | None:
    """Check that the cut-off includes every training row and precedes every assessed row."""
    if (cutoff := fold.cutoff_time) is None or study.dates is None:
        return None
    dates = study.dates.to_numpy()
    if len(late := fold.train[dates[fold.train] > cutoff.to_datetime64()]):
        rows = describe_rows(study, late)
        return f"trains on {rows} dated after its cut-off, {format_time(cutoff)}."
    if len(early := fold.assess[dates[fold.assess] <= cutoff.to_datetime64()]):
        return (
            f"has its cut-off, {format_time(cutoff)}, after the start of "
            f"{_format_periods(study, early)}, which it assesses. That would admit information "
            f"from {describe_rows(study, early)} in the test set."
        )
    return None


def _has_time_order(folds: Folds) -> bool:
    """Return whether every fold trains only on rows that are earlier than its assessed rows."""
    times = folds.study.get_times()
    return all(times.iloc[fold.train].max() < times.iloc[fold.assess].min() for fold in folds)


def _check_horizon(study: Study, fold: Fold) -> str | None:
    """Check that no training row is closer in time to an assessed row than the study's horizon."""
    if not len(rows := fold.train[find_overlap(study, fold, study.horizon)]):
        return None
    reason = "Their targets are not yet known, or overlap the assessed ones. Purge them."
    return f"trains on {describe_rows(study, rows)} within the horizon of an assessed row. {reason}"


def _check_one_period(study: Study, fold: Fold) -> str | None:
    """Check that the fold assesses a single period."""
    if np.ptp(get_period_codes(study)[fold.assess]):
        periods = _format_periods(study, fold.assess)
        return f"assesses {periods} at once. Each period needs its own fold."
    return None


def _check_expanding(study: Study, fold: Fold) -> str | None:
    """Check that the fold uses every period before its last training period."""
    codes = get_period_codes(study)
    is_used = np.isin(codes, codes[np.append(fold.train, fold.buffer)], kind="table")
    if len(dropped := study.rows[(~is_used & (codes < codes[fold.train].max()))[study.rows]]):
        return (
            f"leaves {_format_periods(study, dropped)} out of training: "
            f"{describe_rows(study, dropped)}. "
            "That is a sliding window; an expanding one keeps every earlier period."
        )
    return None


def _check_consecutive(folds: Folds) -> str | None:
    """Check that every period after the first assessed one is assessed."""
    study, codes = folds.study, get_period_codes(folds.study)
    assessed = [codes[fold.assess[0]] for fold in folds]
    if len(missed := study.rows[(~np.isin(codes, assessed) & (codes > min(assessed)))[study.rows]]):
        return f"has no fold for {_format_periods(study, missed)}, so the origin stops rolling."
    return None


def format_time(time: pd.Timestamp) -> str:
    """Format `time` to the minute, or as a date if it is the start or the end of a day."""
    return f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00").removesuffix(" 23:59")


def _format_periods(study: Study, rows: Rows) -> str:
    return format_list(study.groups("period").iloc[rows].sort_values().unique(), 4)


def _check_one_row(study: Study, fold: Fold) -> str | None:
    count = len(fold.assess)
    return f"assesses {count:,} rows, but a leave-one-out fold assesses one." if count > 1 else None


def _check_assessed_once(folds: Folds) -> str | None:
    counts = np.bincount(np.concatenate([fold.assess for fold in folds]))
    if len(rows := np.flatnonzero(counts > 1)):
        return f"assesses {describe_rows(folds.study, rows)} in more than one fold."
    return None


# The keys are the values of `Finding.check`, which users' programs depend on.
FOLD_CHECKS: dict[str, FoldCheck] = {
    "empty": check_empty,
    "overlap": check_overlap,
    "repeats": check_repeats,
    "cutoff": check_cutoff,
    "forward": check_forward,
    "horizon": _check_horizon,
    "one_period": _check_one_period,
    "expanding": _check_expanding,
    "one_row": _check_one_row,
    "nearest_excluded": spatial_audits.check_nearest_excluded,
}
DESIGN_CHECKS: dict[str, Callable[[Folds], str | None]] = {
    "assessed_once": _check_assessed_once,
    "consecutive": _check_consecutive,
    "shuffled": spatial_audits.check_shuffled,
    "blocked": spatial_audits.check_blocked,
    "matched": spatial_audits.check_matched,
}
_GROUP_CHECK_IDS = {"site": "new_site", "year": "new_period", "period": "new_period"}
# Names that hold out groups, such as `leave_<group>_out`, also get `_make_group_checks`.
CHECKS_BY_DESIGN = {
    "random": ("shuffled",),
    "chronological": ("forward",),
    "rolling_origin": ("forward", "one_period", "expanding", "assessed_once", "consecutive"),
    "sliding_window": ("forward", "one_period", "assessed_once"),
    "new_site_future": ("forward",),
    "spatial_blocks": ("blocked",),
    "spatial_blocks_future": ("forward", "blocked"),
    "knndm": ("assessed_once", "matched"),
    "nndm": ("one_row", "nearest_excluded", "assessed_once", "matched"),
    "leave_one_out": ("one_row", "assessed_once"),
}
