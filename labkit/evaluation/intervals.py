"""95% intervals for a mean over rows that depend on each other within sites and periods."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit._utils.messages import pluralize
from labkit.evaluation.metrics import LOSS_SIGNS
from labkit.study import Rows

Floats = NDArray[np.float64]
Interval = tuple[float, float]
NO_INTERVAL = (np.nan, np.nan)
Z_SQUARED = 1.96**2
MIN_UNITS = 4
"""With three units, a t interval is already twice as wide as one with a known variance."""
SHORT_SERIES_LENGTH = 13
"""Below this many periods, even the lowest frequencies understate a correlated mean's variance.

It is then multiplied by SHORT_SERIES_LENGTH / periods, which keeps coverage near 90% at a lag-one
autocorrelation of 0.6. So few periods cannot reveal whether that is needed.
"""


@dataclass(frozen=True)
class Comparison:
    """A model against one baseline, on the rows that both predict.

    Attributes
    ----------
    name : str
        The baseline.
    n_assess : int
        The number of rows.
    estimate : float
        The baseline's MAE or accuracy.
    interval : tuple of float or None
        The 95% interval of `estimate`.
    gain : float
        The mean error that the model avoids. It is negative if the baseline is better.
    gain_interval : tuple of float or None
        The paired 95% interval of `gain`.

    Examples
    --------
    >>> Comparison("persistence", 100, 2.0, (1.5, 2.6), 0.3, (-0.1, 0.7)).verdict
    'unclear'
    """

    name: str
    n_assess: int
    estimate: float
    interval: Interval | None
    gain: float
    gain_interval: Interval | None

    @property
    def verdict(self) -> str:
        """Whether the model is "better" or "worse" over the whole interval; else "unclear"."""
        low, high = self.gain_interval or (0, 0)
        return "better" if low > 0 else "worse" if high < 0 else "unclear"

    def to_row(self) -> dict[str, object]:
        """Return the gain, its bounds and the verdict, as the columns of a table."""
        low, high = self.gain_interval or NO_INTERVAL
        return {"gain": self.gain, "gain_low": low, "gain_high": high, "verdict": self.verdict}


@dataclass(frozen=True, eq=False)
class Clusters:
    """The independent units of some assessed rows."""

    codes: dict[str, Rows]
    """Each row's unit, by the noun for that kind of unit: "period", "site", "block" or "group"."""
    weights: Floats
    requires_all: bool = True
    """Whether every kind needs MIN_UNITS. Otherwise a kind with fewer is treated as fixed."""

    def select(self, mask: NDArray[Any]) -> "Clusters":
        """Return the clusters of the rows in `mask`."""
        codes = {noun: values[mask] for noun, values in self.codes.items()}
        return replace(self, codes=codes, weights=self.weights[mask])

    def describe(self) -> str:
        """Return a sentence on the units of the interval, or on why there is no interval."""
        if not self.codes:
            return "No interval: without a time, site or coordinates, no units are independent."
        nouns = self._usable or self.codes
        counts = " and ".join(pluralize(sum(self._sizes[n] > 0), n) for n in nouns)
        if self._usable:
            return f"Interval over {counts}."
        return f"No interval from {counts}: it needs {MIN_UNITS} of similar size."

    def estimate_mean(self, values: Floats) -> tuple[float, Interval | None]:
        """Return the weighted mean of `values` and a symmetric interval, by cluster jackknife."""
        from scipy.special import stdtrit  # deferred, so that importing a rubric stays fast

        mean = float(np.average(values, weights=self.weights))
        if not self._usable:
            return mean, None
        scores, shared = self.weights * (values - mean), 0.0
        terms = [self._get_variance(scores, self.codes[n], n == "period") for n in self._usable]
        variances, freedoms = np.transpose(terms)
        if len(terms) == 2:  # both variances contain that of the site-period cells
            first, second = self.codes.values()
            shared, _ = self._get_variance(scores, pd.factorize(first * 2**32 + second)[0], False)
        # Each component of the variance gets the t quantile of its own degrees of freedom.
        squares = stdtrit([*freedoms, freedoms.sum()], 0.975) ** 2
        margin = float(np.sqrt(squares @ [*(variances - shared).clip(0), shared]))
        return mean, (mean - margin, mean + margin)

    def estimate_score(self, losses: Floats, metric: str) -> tuple[float, Interval | None]:
        """Return the MAE or accuracy, with an interval that allows for skew and for its bounds."""
        mean, interval = self.estimate_mean(losses)
        score = mean if metric == "mae" else 1 - mean
        if interval is None:
            return score, None
        margin = interval[1] - mean
        if metric == "mae":  # symmetric on the cube-root scale, on which a gamma mean is normal
            step = margin / (3 * mean or 1)
            return score, (mean * max(1 - step, 0) ** 3, mean * (1 + step) ** 3)
        # Wilson's interval, with z²/n from the margin. Without variation, n is the unit count.
        unit_count = min(np.count_nonzero(self._sizes[noun]) for noun in self._usable)
        ratio = margin**2 / (mean * score) if margin > 1e-9 else Z_SQUARED / unit_count
        return score, tuple(_compute_wilson_bounds(score, ratio).tolist())

    def estimate_balanced_accuracy(
        self, losses: Floats, classes: Rows
    ) -> tuple[float, Interval | None]:
        """Return the mean recall of `classes`, and its interval."""
        classes = pd.factorize(classes)[0]
        weights = self.weights / np.bincount(classes, self.weights)[classes]
        recalls = (1 - np.bincount(classes, weights * losses)).clip(0, 1)
        # Differences between the classes are not noise, since each has a fixed weight.
        centred = losses + recalls[classes] - recalls.mean()
        score, interval = replace(self, weights=weights).estimate_score(centred, "accuracy")
        if interval is None:
            return score, None
        # A rare class whose few rows are all missed, or all found, adds no jackknife variance.
        # So the margins are at least those of independent rows: each class's, in quadrature.
        bounds = _compute_wilson_bounds(recalls, Z_SQUARED * np.bincount(classes, weights**2))
        below, above = np.linalg.norm(bounds - recalls, axis=1) / len(recalls)
        low, high = interval
        return score, (min(low, float(score - below)), max(high, float(score + above)))

    def compare_losses(self, name: str, losses: Floats, others: Floats, metric: str) -> Comparison:
        """Compare `losses` with the losses `others` of `name`, on the rows where those exist."""
        clusters = self.select(mask := ~np.isnan(others))
        gain, interval = clusters.estimate_mean((others - losses)[mask])
        score, bounds = clusters.estimate_score(others[mask], metric)
        if interval and bounds and (own := clusters.estimate_score(losses[mask], metric)[1]):
            margin = interval[1] - gain
            if metric == "accuracy":
                # Classifiers that agree on all n rows may still differ on z²/n of other rows.
                margin = max(margin, Z_SQUARED / count_effective_units(clusters.weights))
            # A symmetric interval ignores skew, so it can exceed what the two scores' own allow.
            limits = np.sort(LOSS_SIGNS[metric] * np.subtract(bounds, own[::-1]))
            interval = tuple(np.clip([gain - margin, gain + margin], *limits).tolist())
        return Comparison(name, int(mask.sum()), score, bounds, gain, interval)

    @cached_property
    def _sizes(self) -> dict[str, NDArray[Any]]:
        return {noun: np.bincount(codes, self.weights) for noun, codes in self.codes.items()}

    @cached_property
    def _usable(self) -> list[str]:
        nouns = [n for n, s in self._sizes.items() if count_effective_units(s) >= MIN_UNITS - 0.5]
        return [] if self.requires_all and len(nouns) < len(self.codes) else nouns

    def _get_variance(self, scores: Floats, codes: Rows, is_serial: bool) -> tuple[float, float]:
        """Return the variance of the mean and its degrees of freedom, omitting each unit once."""
        from scipy.fft import dct

        sizes = np.bincount(codes, self.weights)
        shifts = np.bincount(codes, scores)[sizes > 0] / (sizes.sum() - sizes[sizes > 0])
        count, freedom = len(shifts), count_effective_units(sizes) - 1
        if not is_serial:
            return float((count - 1) / count * (shifts**2).sum()), freedom
        # Serial correlation inflates the low frequencies, which alone determine a mean's variance.
        term_count = max(MIN_UNITS - 1, int(0.3 * count ** (2 / 3)))
        terms = dct(shifts, norm="ortho")[1 : term_count + 1]
        variance = (
            (count - 1) ** 2 / count * (terms**2).mean() * max(SHORT_SERIES_LENGTH / count, 1)
        )
        return float(variance), term_count * np.sqrt(freedom / (count - 1))


def format_interval(value: float, interval: Interval | None) -> str:
    """Format `value` to three significant digits, and any interval with the same decimals."""
    # Digits beyond the third of the margin would be noise.
    magnitude = max(abs(value), interval[1] - value if interval else 0) or 1
    decimals = max(0, 2 - int(np.floor(np.log10(magnitude))))
    style = f"z,.{decimals}f" if decimals < 7 else ".2e"
    bounds = f" (95% CI {interval[0]:{style}} to {interval[1]:{style}})" if interval else ""
    return f"{value:{style}}{bounds}"


def _compute_wilson_bounds(proportion: Any, ratio: Any) -> Floats:
    """Return the lower and upper Wilson bounds of `proportion`, where `ratio` is z²/n."""
    spread = np.sqrt(ratio * proportion * (1 - proportion) + ratio**2 / 4)
    bounds: Floats = (proportion + ratio / 2 + np.array([-spread, spread])) / (1 + ratio)
    return bounds.clip(0, 1)


def count_effective_units(sizes: NDArray[Any]) -> float:
    """Return Kish's count, which is the number of units if their sizes are equal."""
    return float(sizes.sum() ** 2 / ((sizes**2).sum() or 1))
