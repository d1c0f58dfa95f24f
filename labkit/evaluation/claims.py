"""Which of the four claims some folds support, determined from their rows and not their names."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress, starmap

import numpy as np
import pandas as pd

from labkit._utils.html_repr import HTMLReprMixin
from labkit._utils.messages import format_suggestion, pluralize
from labkit.designs import distances
from labkit.designs.folds import Folds
from labkit.designs.purging import find_overlap
from labkit.evaluation.cross_validation import Evaluation
from labkit.evaluation.intervals import NO_INTERVAL, Comparison, Interval, format_interval
from labkit.evaluation.metrics import HEADLINE, LOSS_SIGNS, compute_metrics
from labkit.evaluation.units import make_clusters
from labkit.exceptions import LabkitError
from labkit.study import Rows, Study
from labkit.study.rows import get_period_codes, get_site_codes, intersect_rows

CLAIMS = {
    "known_site_represented_time": ("known", "represented"),
    "known_site_future": ("known", "future"),
    "new_site_represented_time": ("new", "represented"),
    "new_site_future": ("new", "future"),
}
NO_CLAIM = -1
TOLERANCE = 0.1
"""The relative difference below which two distances or row counts are treated as equal."""


@dataclass(frozen=True)
class Claim:
    """One cell of a `ClaimMatrix`.

    Attributes
    ----------
    name, site, time : str
        The claim: a "known" or "new" site, at a "represented" or "future" time.
    design : str or None
        The design that gives the estimate; None if the claim is not estimable.
    reason : str
        Why the claim is not estimable, or what limits the estimate.
    n_folds, n_assess : int
        The folds and assessed rows that test the claim.
    estimate, skill : float
        The MAE or accuracy of those rows, and their skill; NaN without an evaluation.
    alternatives : tuple of Claim
        The same claim under each other design that supports it.
    interval : tuple of float or None
        The 95% interval for the expected MAE or accuracy; None with too few independent units.
    interval_note : str
        The units that the interval rests on, or why there is none.
    balanced_accuracy, balanced_interval : float, tuple of float or None
        For classes, the mean recall, which a rare class counts in fully, and its 95% interval.
    baselines : dict of Comparison
        The model against each baseline that the claim allows, by name.
    best_baseline : Comparison or None
        The one of `baselines` over which the model gains least.

    Examples
    --------
    >>> import labkit as lk
    >>> study = lk.Study(lk.load_fixture("vegetation"), site="site")
    >>> lk.claim_matrix(lk.leave_group_out(study))["new", "represented"].n_folds
    4
    """

    name: str
    site: str
    time: str
    design: str | None = None
    reason: str = ""
    n_folds: int = 0
    n_assess: int = 0
    estimate: float = np.nan
    skill: float = np.nan
    alternatives: tuple["Claim", ...] = ()
    interval: Interval | None = None
    interval_note: str = ""
    balanced_accuracy: float = np.nan
    balanced_interval: Interval | None = None
    period_losses: pd.DataFrame | None = field(default=None, repr=False, compare=False)
    """The sums of the weighted losses and of the weights, by period code."""
    compare: Callable[[], dict[str, Comparison]] = field(default=dict, repr=False, compare=False)

    @cached_property
    def baselines(self) -> dict[str, Comparison]:
        """The model against each baseline that the claim allows, computed on first use."""
        return self.compare()

    @property
    def best_baseline(self) -> Comparison | None:
        """The comparison in which the model gains least."""
        return min(self.baselines.values(), key=lambda baseline: baseline.gain, default=None)

    @property
    def estimable(self) -> bool:
        """Whether any design supports the claim."""
        return self.design is not None


@dataclass(frozen=True, repr=False)
class ClaimMatrix(HTMLReprMixin):
    """The four claims. Select one as ``matrix["new", "future"]`` or by its name.

    Attributes
    ----------
    claims : tuple of Claim
        The four cells.
    metric : {"mae", "accuracy"}
        The metric of each estimate.
    notes : tuple of str
        The flagged features that the estimates depend on.
    has_model : bool
        False for a study without features, whose displays lead with the best baseline.

    Examples
    --------
    >>> import labkit as lk
    >>> study = lk.Study(lk.load_fixture("vegetation"), site="site")
    >>> lk.claim_matrix(lk.leave_group_out(study)).table["status"].tolist()
    ['not estimable', 'not estimable', 'supported', 'not estimable']
    """

    claims: tuple[Claim, ...]
    metric: str
    notes: tuple[str, ...] = ()
    has_model: bool = True

    @property
    def table(self) -> pd.DataFrame:
        """One row per claim."""
        table = pd.DataFrame(map(vars, self.claims)).loc[:, :"alternatives"]
        table = table.rename(columns={"name": "claim", "estimate": self.metric})
        table.insert(3, "status", np.where(table["design"].isna(), "not estimable", "supported"))
        table["reason"] = table.pop("reason")
        table["alternatives"] = list(map(self._format_alternatives, self.claims))
        table[["low", "high"]] = [claim.interval or NO_INTERVAL for claim in self.claims]
        return table.assign(notes=" ".join(self.notes)) if self.notes else table

    @property
    def baselines(self) -> pd.DataFrame:
        """One row per claim and baseline: its score, and the model's gain with its interval."""
        score = f"baseline_{self.metric}"
        return pd.DataFrame(
            {"claim": c.name, "baseline": name, "n_assess": b.n_assess, score: b.estimate}
            | b.to_row()
            for c in self.claims
            for name, b in c.baselines.items()
        )

    def describe(self, claim: Claim) -> tuple[str, str]:
        """Return a cell's headline and detail, as every display shows them."""
        if not claim.estimable:
            return "not estimable", claim.reason
        counts = f"{pluralize(claim.n_folds, 'fold')}, {pluralize(claim.n_assess, 'row')}"
        others = f"Also {self._format_alternatives(claim)}." if claim.alternatives else ""
        best, design = self.describe_comparison(claim), f"{claim.design}: {counts}."
        if baseline := not self.has_model and claim.best_baseline:
            headline = f"{self.format_estimate(baseline)}, from the best baseline, {baseline.name}"
            return headline, f"{design} {claim.interval_note} {claim.reason}".strip()
        details = [best, design, claim.interval_note, self._describe_common_periods(claim), others]
        skill = "" if np.isnan(claim.skill) else f", skill {claim.skill:z.2f}"
        details = [self.describe_balanced_accuracy(claim), *details, claim.reason]
        return self.format_estimate(claim) + skill, " ".join(filter(None, details))

    def describe_balanced_accuracy(self, claim: Claim) -> str:
        """Return a sentence on the balanced accuracy, since accuracy can hide a rare class."""
        if np.isnan(claim.balanced_accuracy):
            return ""
        value = format_interval(claim.balanced_accuracy, claim.balanced_interval)
        return f"With each class counted equally, the balanced accuracy is {value}."

    def describe_comparison(self, claim: Claim, name: str = "") -> str:
        """Return a sentence on whether the model beats the baseline `name`, by default the best."""
        if not (baseline := claim.baselines.get(name, claim.best_baseline)):
            return ""
        verbs = {"better": "Beats", "worse": "Loses to", "unclear": "Not shown to beat"}
        if baseline.gain < 0 and not baseline.gain_interval:
            verbs["unclear"] = "Scores worse than"
        role = "the best baseline," if baseline is claim.best_baseline else "the baseline"
        interval = baseline.interval if baseline.gain < 0 else None  # the one to quote
        score = self.format_estimate(replace(baseline, interval=interval))
        rows = f" on {pluralize(baseline.n_assess, 'row')}" * (baseline.n_assess != claim.n_assess)
        gain = format_interval(baseline.gain, baseline.gain_interval)
        return f"{verbs[baseline.verdict]} {role} {baseline.name}, with {score}{rows}: gain {gain}."

    def format_estimate(self, claim: Claim | Comparison) -> str:
        """Return the metric's name, the estimate and its interval."""
        if np.isnan(claim.estimate):
            return "supported"
        name = "MAE" if self.metric == "mae" else self.metric
        return f"{name} {format_interval(claim.estimate, claim.interval)}"

    def _describe_common_periods(self, claim: Claim) -> str:
        """Return the claim's score on the periods that all claims assess, if it assesses others."""
        periods = [set(c.period_losses.index) for c in self.claims if c.period_losses is not None]
        table = claim.period_losses
        if table is None or not 0 < len(common := set.intersection(*periods)) < len(table):
            return ""
        loss = np.divide(*table.loc[list(common)].sum())
        score = replace(claim, estimate=loss if self.metric == "mae" else 1 - loss, interval=None)
        return f"In the periods common to all claims: {self.format_estimate(score)}."

    def _format_alternatives(self, claim: Claim) -> str:
        return "; ".join(f"{c.design}: {self.format_estimate(c)}" for c in claim.alternatives)

    def __getitem__(self, key: str | tuple[str, str]) -> Claim:
        for claim in self.claims:
            if key in (claim.name, (claim.site, claim.time)):
                return claim
        raise LabkitError(f"There is no claim {key!r}. {format_suggestion(str(key), CLAIMS)}")

    def __repr__(self) -> str:
        cells = [(claim.site, claim.time, *self.describe(claim)) for claim in self.claims]
        return "\n".join([*self.notes, *starmap("{} site, {} time: {} ({})".format, cells)])


def claim_matrix(
    evidence: Evaluation | Folds | Iterable[Folds], *, min_train: int = 20, min_assess: int = 20
) -> ClaimMatrix:
    """Determine which claims the folds support and, given an evaluation, the error under each.

    A design counts towards the claim that most of its assessed rows test, and only those rows
    enter the estimate. Of several designs that support a claim, the one with the most separation
    in time and space gives the estimate, in any order of the designs; the others are listed.

    Parameters
    ----------
    evidence : Evaluation, Folds or iterable of Folds
        The designs, with or without predictions.
    min_train : int
        The minimum training rows of a fold. A new site also needs two training sites.
    min_assess : int
        The minimum assessed rows of a claim.

    Returns
    -------
    ClaimMatrix
        The four claims.

    Examples
    --------
    >>> import labkit as lk
    >>> study = lk.Study(lk.load_fixture("vegetation"), time="year", site="site")
    >>> folds = lk.rolling_origin(study) + lk.rolling_origin(study, gap=1).named("two_ahead")
    >>> claim = lk.claim_matrix(folds)["known", "future"]
    >>> claim.design, [other.design for other in claim.alternatives]
    ('two_ahead', ['rolling_origin'])
    """
    folds = evidence.folds if isinstance(evidence, Evaluation) else Folds.join(evidence)
    study, metric = folds.study, HEADLINE[folds.study.task]
    candidates: dict[str, list[Claim]] = {name: [] for name in CLAIMS}
    for design in sorted(folds.designs):
        if (support := _find_support(folds[design], min_train, min_assess)) is None:
            continue
        claim, mask = support
        if isinstance(evidence, Evaluation) and claim.estimable:
            claim = _add_estimate(evidence, claim, mask)
        candidates[claim.name].append(claim)
    claims = tuple(_merge_candidates(folds, name, candidates[name]) for name in CLAIMS)
    notes = study.describe_flagged_features() if isinstance(evidence, Evaluation) else []
    return ClaimMatrix(claims, metric, tuple(notes), bool(study.features))


def _add_estimate(result: Evaluation, claim: Claim, mask: Rows) -> Claim:
    """Return `claim` with the scores of the rows of its design that `mask` selects."""
    design, task = result.folds[str(claim.design)], result.study.task
    positions = np.flatnonzero(result.predictions["design"] == claim.design)
    clusters = make_clusters(design, result.weights[positions], claim.site, claim.time).select(mask)
    losses, weights = result.losses[positions[mask]], clusters.weights
    observed, prediction, baseline = result.values[:, positions[mask]]
    skill = compute_metrics(observed, prediction, baseline, task, weights)["skill"]
    estimate, interval = clusters.estimate_score(losses, HEADLINE[task])
    periods = get_period_codes(result.study)[np.concatenate([f.assess for f in design])[mask]]
    sums = pd.DataFrame({"loss": losses * weights, "weight": weights}).groupby(periods).sum()
    compare = partial(result.compare_baselines, str(claim.design), mask, clusters)
    claim = replace(claim, estimate=estimate, skill=skill, period_losses=sums, compare=compare)
    if task == "classification":
        balanced, bounds = clusters.estimate_balanced_accuracy(losses, observed)
        claim = replace(claim, balanced_accuracy=balanced, balanced_interval=bounds)
    return replace(claim, interval=interval, interval_note=clusters.describe())


def _classify_assessed_rows(design: Folds) -> list[Rows]:
    """For each fold of one design, return the index in CLAIMS that each assessed row tests."""
    study = design.study
    periods, sites = get_period_codes(study), get_site_codes(study)
    validity = [not (f.is_empty or len(intersect_rows(f.assess, f.train))) for f in design]
    # Every fold must be forward: leave-year-out has one such fold, but does not forecast.
    is_forward = bool(study.periods and not study.periods.unordered and all(validity)) and all(
        periods[fold.train].max() < periods[fold.assess].min()
        and not find_overlap(study, fold, study.horizon).any()
        for fold in design
    )
    is_separated = (
        study.sites is None and all(validity) and distances.is_spatially_separated(design)
    )
    indices = []
    for fold, is_valid in zip(design, validity, strict=True):
        is_new = ~np.isin(sites[fold.assess], sites[fold.train], kind="table") | is_separated
        has_time = is_forward | np.isin(periods[fold.assess], periods[fold.train], kind="table")
        indices.append(np.where(has_time & is_valid, 2 * is_new + is_forward, NO_CLAIM))
    return indices


def _find_support(design: Folds, min_train: int, min_assess: int) -> tuple[Claim, Rows] | None:
    """Return the claim that most of a design's assessed rows test, and the mask of those rows."""
    study, (design_name,), indices = design.study, design.designs, _classify_assessed_rows(design)
    index = np.bincount(np.concatenate(indices) + 1, minlength=1).argmax() - 1
    if index == NO_CLAIM:
        return None
    name, (site, time) = list(CLAIMS.items())[index]
    masks, exclusions = [], Counter[str]()
    for fold, fold_indices in zip(design, indices, strict=True):
        cause = ""
        if len(fold.train) < min_train:
            cause = f"fewer than {min_train} training rows"
        elif site == "new" and study.site and not np.ptp(get_site_codes(study)[fold.train]):
            cause = "a single training site, which cannot show how sites differ"
        exclusions[cause] += 1
        is_first = np.diff(fold.assess, prepend=-1) != 0  # a repeated row counts once
        masks.append((fold_indices == index) & is_first & (not cause))
    reasons = [f"{pluralize(n, 'fold')} excluded for {c}." for c, n in exclusions.items() if c]
    mask, fold_count = np.concatenate(masks), sum(bool(mask.any()) for mask in masks)
    if (row_count := int(mask.sum())) < max(min_assess, 1):
        shortfall = f"{pluralize(row_count, 'assessed row')}, and {min_assess} are needed."
        reason = " ".join([f"{design_name} leaves {shortfall}", *reasons])
        return Claim(name, site, time, reason=reason), mask
    return Claim(name, site, time, design_name, " ".join(reasons), fold_count, row_count), mask


def _merge_candidates(folds: Folds, name: str, candidates: list[Claim]) -> Claim:
    """Return the preferred candidate with the others as alternatives, or an empty cell."""
    supported = [claim for claim in candidates if claim.estimable]
    reason = " ".join(claim.reason for claim in candidates if not claim.estimable)
    if not supported:
        reason = reason or _describe_missing_support(folds.study, *CLAIMS[name])
        return Claim(name, *CLAIMS[name], reason=reason)
    best = _select_preferred_claim(folds, supported)
    others = tuple(claim for claim in supported if claim is not best)
    return replace(best, reason=f"{best.reason} {reason}".strip(), alternatives=others)


def _select_preferred_claim(folds: Folds, claims: list[Claim]) -> Claim:
    """Apply each criterion in turn, keeping the claims within its tolerance of the maximum."""
    is_future, is_new = claims[0].time == "future", claims[0].site == "new"
    sign = LOSS_SIGNS[HEADLINE[folds.study.task]]
    # Each row: whether the criterion applies, the value to maximise, and the relative tolerance.
    criteria: list[tuple[bool, Callable[[Folds, Claim], float], float]] = [
        (is_future, lambda design, _: distances.get_mean_lead(design), 0),
        (is_new or not is_future, lambda design, _: distances.get_mean_distance(design), TOLERANCE),
        (not is_future, lambda design, _: distances.get_mean_time_gap(design), TOLERANCE),
        (True, lambda _, claim: claim.n_assess, TOLERANCE),
        (is_future, lambda design, _: distances.get_mean_time_gap(design), 0),
        (is_future, lambda design, _: sum(len(f.train) + len(f.buffer) for f in design), 0),
        (True, lambda design, _: distances.get_mean_distance(design), 0),
        # Separation that no role reveals, such as whole regions, still shows as a larger error.
        (True, lambda _, claim: np.nan_to_num(sign * claim.estimate), 0),
    ]
    for applies, measure, tolerance in criteria:
        if applies and len(claims) > 1:
            values = np.array([measure(folds[str(claim.design)], claim) for claim in claims])
            is_best = np.isclose(values, values.max(), rtol=tolerance + 1e-9, atol=0)
            claims = list(compress(claims, is_best))
    return claims[0]


def _describe_missing_support(study: Study, site: str, time: str) -> str:
    if time == "future" and not study.periods:
        return "The study has no time column."
    if time == "future" and not np.ptp(get_period_codes(study)[study.rows]):
        return "Every row is in one period."
    if site == "new" and study.sites is None and study.xy is None:
        return "The study has no site column and no coordinates."
    if site == "new" and study.site and not np.ptp(get_site_codes(study)[study.rows]):
        return "Every row is at one site."
    location = "away from the training sites" if site == "new" else "at the training sites"
    timing = "only after the training periods" if time == "future" else "in the training periods"
    timing += " and the horizon" if time == "future" and study.horizon else ""
    return f"No design assesses rows {location}, {timing}."
