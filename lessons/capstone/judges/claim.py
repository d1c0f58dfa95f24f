"""Judges of the designs, and of the report's headline figures, against the declared claim."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import labkit as lk
from labkit.checks import (
    NotAttemptedError,
    Rows,
    Verdict,
    Violation,
    Work,
    depends_on,
    failed,
    passed,
    predictions,
    registry,
    report,
    tally,
)
from labkit.checks.messages import describe_rows, format_list

from ..support.seoul import FORECAST, TARGET
from .declaration import CLAIMS, check_refit, read_choice

MIN_ASSESSED_ROWS = 300
SIGNIFICANCE = 1e-4
"""The probability with which one test rejects a random sample of rows."""


@depends_on(registry.rows)
def check_random_design(work: Work) -> Verdict:
    """Check that the design called random is a shuffled split."""
    if (verdict := registry.check_design(work, "random")).status != "pass":
        return verdict
    if error := registry.shuffled(work.registry.corrected_folds["random"]):
        return failed(error)
    if len(work.registry.dropped_rows) and (
        error := registry.shuffled(work.registry.folds["random"])
    ):
        return failed(error, inherited=True)
    return verdict


@depends_on(registry.rows)
def check_claim(work: Work) -> Verdict:
    """Check that a valid design tests the declared claim, on rows that were not selected."""
    if verdicts := work.evaluate(_check_supporting_designs).values():
        return max(verdicts, key=_get_best_share)
    claim = read_choice(work, "claim", CLAIMS)
    matrix = lk.claim_matrix(work.registry.corrected_folds, min_assess=MIN_ASSESSED_ROWS)
    supported = (
        format_list((item.name for item in matrix.claims if item.estimable), 4) or "no claim"
    )
    return failed(f"You claim {claim}. {matrix[claim].reason} The registry supports {supported}.")


@depends_on(check_claim, predictions.coverage, predictions.aligned, check_refit, report.metrics)
def check_headline(work: Work) -> Verdict:
    """Check that the report's two headline figures come from a design that tests the claim."""
    designs = list(dict.fromkeys(predicted.design for predicted in work.predictions.folds))
    verdicts = work.evaluate(_check_supporting_designs)
    best_share = max(map(_get_best_share, verdicts.values()), default=0)
    best = [name for name in verdicts if _get_best_share(verdicts[name]) == best_share]
    claim_designs = [name for name in best if name in designs]

    def check_figure(label: str, is_raw: bool) -> Violation | str | None:
        try:
            figures = report.read_stated_figures(work, label)
        except NotAttemptedError:
            raise
        except lk.LabkitError as error:  # the other figure keeps its points
            return str(error)
        find_designs = partial(_find_designs_with_mae, work, figures, is_raw)
        prefix = f"'{label}: {figures[0]}' is"
        if find_designs(claim_designs, refit=False):
            is_valid = verdicts[claim_designs[0]].status == "pass"
            message = f"{prefix} from a design that does not yet support your claim."
            return None if is_valid else Violation(message, inherited=True)
        if others := find_designs(designs, refit=False):
            message = f"{prefix} the {others[0]} design's, which does not test your claim."
            message += f" {verdicts[others[0]].message}" if others[0] in verdicts else ""
            return Violation(message, inherited=not claim_designs)
        candidates = claim_designs or designs
        if find_designs(candidates, refit=False, power=2):
            message = f"{prefix} the RMSE. The MAE squares nothing."
            return Violation(message, inherited=work.fails(report.metrics))
        message = f"{prefix} not what the predictions of {candidates[0]} give."
        return Violation(message, inherited=bool(find_designs(candidates, refit=True)))

    return tally([check_figure("Expected MAE", False), check_figure("Raw forecast MAE", True)])


def find_claim_designs(work: Work) -> list[str]:
    """Return the designs that test the claim and have the report's MAE, or else the best one."""
    verdicts = work.evaluate(_check_supporting_designs)
    designs = sorted(verdicts, key=lambda name: _get_best_share(verdicts[name]), reverse=True)
    if len(designs) > 1:
        with suppress(lk.LabkitError):  # other rules charge a missing report or predictions file
            figures = report.read_stated_figures(work, "Expected MAE")
            return _find_designs_with_mae(work, figures, False, designs, refit=False) or designs[:1]
    return designs[:1]


def _get_best_share(verdict: Verdict) -> tuple[float, float]:
    return verdict.excused_share or verdict.share, verdict.share


def _check_supporting_designs(work: Work) -> dict[str, Verdict]:
    """Return the verdict on each design whose rows test the declared claim."""
    folds, claim = work.registry.corrected_folds, read_choice(work, "claim", CLAIMS)
    return {
        name: _check_design(work, name, claim)
        for name in folds.designs
        if lk.claim_matrix(folds[name], min_assess=MIN_ASSESSED_ROWS)[claim].estimable
    }


def _check_design(work: Work, name: str, claim: str) -> Verdict:
    """Check a design's folds, assessed rows and cut-offs against `claim`, whatever its name."""
    folds = work.registry.folds[name]
    if any(finding.check in ("empty", "overlap") for finding in lk.audit_folds(folds).findings):
        return registry.check_design(work, name)
    if claim.startswith("new_site") and (message := _describe_station_leak(folds)):
        return failed(message)
    if (selection := _check_assessed_rows(work, name, claim)) and not selection.excused_share:
        return selection
    if claim.endswith("future"):
        try:
            cutoffs = registry.cutoffs(work, [name])
        except lk.LabkitError as error:  # an unparsable cut-off costs as much as a missing one
            cutoffs = failed(str(error))
        if cutoffs.status == "fail":
            return failed(cutoffs.message, 0.75)
    return selection or passed()


def _describe_station_leak(folds: lk.Folds) -> str | None:
    """Check every fold, since `claim_matrix` needs only most assessed rows at new stations."""
    stations = folds.study.data["station"].to_numpy()
    for fold in folds:
        if len(rows := fold.train[np.isin(stations[fold.train], stations[fold.assess])]):
            return (
                f"{fold} trains on {describe_rows(folds.study, rows)} from stations that it also "
                "assesses. A station that is in training is not new."
            )
    return None


def _check_assessed_rows(work: Work, name: str, claim: str) -> Verdict | None:
    """Fail a design that omits rows which the claim is about, unless it samples them at random."""
    study, folds = work.study, work.registry.folds[name]
    assessed = np.unique(np.concatenate([fold.assess for fold in folds]))
    required = study.rows
    if claim.endswith("future"):
        years = study.dates.dt.year.to_numpy()
        required = required[years[required] >= years[assessed].min()]
    if not len(omitted := np.setdiff1d(required, assessed)):
        return None
    verdict = failed(
        f"{name} does not assess {describe_rows(study, omitted)} of the {len(required):,} that "
        "your claim is about. A score on chosen days, stations or complete rows flatters.",
        (1 - len(omitted) / len(required)) / 2,
    )
    dropped = work.registry.dropped_rows
    omitted = np.setdiff1d(omitted, dropped)
    if len(omitted) and not (claim == CLAIMS[0] and _is_random_sample(study, assessed, omitted)):
        return verdict
    return replace(verdict, excused_share=1) if len(dropped) else None


def _is_random_sample(study: lk.Study, assessed: Rows, omitted: Rows) -> bool:
    """Return whether `assessed` skips no group of rows, and is no easier to forecast."""
    from scipy.stats import ttest_ind

    rows = study.data.iloc[np.append(assessed, omitted)]
    is_assessed = pd.Series(np.arange(len(rows)) < len(assessed), rows.index)
    # Whole days may be sampled, and their rows are not independent.
    is_daily = is_assessed.groupby(rows["Date"]).nunique().max() == 1
    units = rows["Date"] if is_daily else rows["record_id"]
    for groups in (rows["station"], rows["Date"].dt.year, rows[study.features].isna().any(axis=1)):
        for _, flags in is_assessed.groupby(groups):
            probability = (1 - is_assessed.mean()) ** units[flags.index].nunique()
            if not flags.any() and probability < SIGNIFICANCE:
                return False
    errors = pd.DataFrame({"error": (rows[FORECAST] - rows[TARGET]).abs(), "assessed": is_assessed})
    errors = errors.dropna().groupby(units).mean()
    samples = (errors.loc[errors["assessed"] == flag, "error"] for flag in (1, 0))
    return not ttest_ind(*samples, alternative="less").pvalue < SIGNIFICANCE


def _find_designs_with_mae(
    work: Work,
    figures: list[float],
    is_raw: bool,
    designs: list[str],
    *,
    refit: bool,
    power: int = 1,
) -> list[str]:
    """Return the `designs` whose MAE, of the model or of the raw forecast, is among `figures`.

    With `power=2`, compare the RMSE instead.
    """
    maes = {design: _compute_error(work, design, is_raw, refit, power) for design in designs}
    return [
        name for name, mae in maes.items() if any(abs(mae - value) < 0.011 for value in figures)
    ]


def _compute_error(work: Work, design: str, is_raw: bool, refit: bool, power: int) -> float:
    """Compute a design's MAE (`power=1`) or RMSE, from its predictions or from a refit."""
    errors = [np.empty(0)]
    for predicted in work.predictions.folds:
        fold = predicted.verifiable_fold if refit else None
        if predicted.design != design or (refit and not fold):
            continue
        rows = fold.assess if fold else predicted.rows
        if is_raw:
            prediction = work.study.data[FORECAST].to_numpy()[rows]
        else:
            prediction = work.refitter.predict(fold) if fold else predicted.values["prediction"]
        errors.append(np.abs(prediction - work.refitter.target[rows]))
    return float(pd.Series(np.concatenate(errors)).pow(power).mean() ** (1 / power))
