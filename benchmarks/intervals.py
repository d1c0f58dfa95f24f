"""Measure the coverage and width of the 95% intervals, on simulated errors of a panel.

    python benchmarks/intervals.py [--seed 0] [--repeats 5000]

Each row's error is the sum of a site effect, a period effect and noise, so no model is fitted. The
truth is the expected MAE over whatever the claim generalizes over: a claim about known sites in the
future keeps its sites, and one about new sites in represented periods keeps its periods. The oracle
knows the standard deviation of the estimate around that truth.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import ndtri

import labkit as lk
from labkit.evaluation.claims import CLAIMS
from labkit.evaluation.intervals import Clusters, Floats
from labkit.evaluation.units import make_clusters


@dataclass(frozen=True)
class Scenario:
    site_count: int
    period_count: int
    is_balanced: bool = True
    correlation: float = 0
    """The lag-one autocorrelation of the period effects, and of each site's noise."""
    loss: str = "absolute"
    effect_size: float = 0.7
    """The standard deviation of the site and period effects, relative to the noise."""
    has_serial_noise: bool = True
    """Otherwise only the period effects are correlated, and no site's own series reveals it."""
    week_count: int = 0
    """The dates in each period, which share weather with a lag-one autocorrelation of 0.5."""
    rare_interval: int = 0
    """If set, every nth row is of a rare class, and the score is balanced accuracy."""


SCENARIOS = {
    "3 sites, 3 periods": Scenario(3, 3),
    "4 sites, 4 periods": Scenario(4, 4),
    "6 sites, 6 periods": Scenario(6, 6),
    "25 sites, 4 periods": Scenario(25, 4),
    "20 sites, 12 periods": Scenario(20, 12),
    "60 sites, 40 periods": Scenario(60, 40),
    "independent rows, 4 x 4": Scenario(4, 4, effect_size=0),
    "independent rows, 20 x 12": Scenario(20, 12, effect_size=0),
    "unbalanced, 8 x 8": Scenario(8, 8, is_balanced=False),
    "unbalanced, 20 x 12": Scenario(20, 12, is_balanced=False),
    "serial, 25 x 4": Scenario(25, 4, correlation=0.6),
    "serial, 6 x 6": Scenario(6, 6, correlation=0.6),
    "serial, 20 x 12": Scenario(20, 12, correlation=0.6),
    "serial, 20 x 40": Scenario(20, 40, correlation=0.8),
    "serial, 25 x 5": Scenario(25, 5, correlation=0.6),
    "serial periods only, 25 x 6": Scenario(25, 6, correlation=0.6, has_serial_noise=False),
    "weekly, no effects, 25 x 4": Scenario(25, 4, effect_size=0, week_count=9),
    "weekly, 25 x 4": Scenario(25, 4, week_count=9),
    "weekly and serial, 25 x 4": Scenario(25, 4, correlation=0.6, week_count=9),
    "skewed, 6 x 6": Scenario(6, 6, loss="skewed"),
    "skewed, 20 x 12": Scenario(20, 12, loss="skewed"),
    "all three, 20 x 12": Scenario(20, 12, False, 0.6, "skewed"),
    "accuracy, 6 x 6": Scenario(6, 6, loss="class"),
    "accuracy, 20 x 12": Scenario(20, 12, loss="class"),
    "balanced accuracy, 6 x 6": Scenario(6, 6, loss="class", rare_interval=7),
    "balanced accuracy, 20 x 12": Scenario(20, 12, loss="class", rare_interval=17),
    "paired gain, 6 x 6": Scenario(6, 6, loss="gain"),
    "paired gain, 20 x 12": Scenario(20, 12, loss="gain"),
    "serial gain, 20 x 12": Scenario(20, 12, correlation=0.6, loss="gain"),
    "serial gain, 25 x 6": Scenario(25, 6, correlation=0.6, loss="gain"),
    "serial gain, 25 x 10": Scenario(25, 10, correlation=0.6, loss="gain"),
    "weekly serial gain, 25 x 4": Scenario(25, 4, correlation=0.6, loss="gain", week_count=9),
    "weekly, large effects, 25 x 4": Scenario(25, 4, loss="gain", effect_size=1.5, week_count=9),
    "skewed gain, 6 x 6": Scenario(6, 6, loss="skewed gain"),
    "all three, gain, 20 x 12": Scenario(20, 12, False, 0.6, "skewed gain"),
    "serial bias, 25 x 4": Scenario(25, 4, correlation=0.6, loss="biased"),
    "serial bias, 25 x 8": Scenario(25, 8, correlation=0.6, loss="biased"),
    "serial bias, 20 x 12": Scenario(20, 12, correlation=0.6, loss="biased"),
}
PAIRS = {  # the losses of a model, and of a baseline
    "gain": lambda errors: (np.abs(errors), np.abs(errors + 1)),
    "skewed gain": lambda errors: (0.1 * np.abs(errors), np.exp(0.6 * errors)),
}
LOSSES = {
    "absolute": np.abs,
    "biased": lambda errors: np.abs(errors + 3),  # inherits the errors' whole correlation
    "skewed": lambda errors: np.exp(0.6 * errors),
    "class": lambda errors: (errors > 1.4).astype(float),
    **{name: lambda errors, pair=pair: -np.subtract(*pair(errors)) for name, pair in PAIRS.items()},
}


def draw_series(rng: Generator, shape: Any, correlation: float) -> Floats:
    """Return stationary AR(1) series of unit variance along the last axis."""
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks)


def make_expected_loss(scenario: Scenario, free_variance: float) -> Callable[[Floats], Floats]:
    """Return the expected loss as a function of the effect that a claim keeps fixed."""
    free = np.sqrt(1 + free_variance) * ndtri((np.arange(4000) + 0.5) / 4000)
    grid = np.linspace(-4, 4, 81)
    means = LOSSES[scenario.loss](grid[:, None] + free).mean(axis=1)
    return lambda fixed: np.interp(fixed, grid, means)


def estimate_loss(scenario: Scenario, clusters: Clusters, errors: Floats) -> tuple[float, Any]:
    """Return the mean loss and its interval, by the method that labkit uses for that loss."""
    if scenario.loss in PAIRS:
        comparison = clusters.compare_losses("baseline", *PAIRS[scenario.loss](errors), "mae")
        return comparison.gain, comparison.gain_interval
    losses = LOSSES[scenario.loss](errors)
    if scenario.loss != "class":
        return clusters.estimate_score(losses, "mae")
    if scenario.rare_interval:
        classes = (np.arange(len(losses)) % scenario.rare_interval == 0).astype(int)
        accuracy, interval = clusters.estimate_balanced_accuracy(losses, classes)
    else:
        accuracy, interval = clusters.estimate_score(losses, "accuracy")
    return 1 - accuracy, interval and (1 - interval[1], 1 - interval[0])


def make_panel(scenario: Scenario, rng: Generator) -> tuple[Any, Any]:
    """Return the site and period of each row: equal numbers per cell, or very unequal ones."""
    counts = np.full((scenario.site_count, scenario.period_count), scenario.week_count or 2)
    if not scenario.is_balanced:
        counts = rng.poisson(2 * np.outer(*(rng.lognormal(0, 0.7, n) for n in counts.shape)))
    return np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), scenario.period_count)


def simulate_claim(
    scenario: Scenario, claim: str, repeats: int, rng: Generator
) -> dict[str, float]:
    """Return the share of runs with an interval, their coverage, and their relative width."""
    site, time = CLAIMS[claim]
    keeps_sites, keeps_periods = claim == "known_site_future", claim == "new_site_represented_time"
    free_count = 2 - keeps_sites - keeps_periods
    weather_size = 0.7 * bool(scenario.week_count)
    free_variance = free_count * scenario.effect_size**2 + (not keeps_periods) * weather_size**2
    get_expected_loss = make_expected_loss(scenario, free_variance)
    runs = []
    for repeat in range(repeats):
        if repeat == 0 or (repeat % 50 == 0 and not scenario.is_balanced):
            sites, periods = make_panel(scenario, rng)
            weeks = np.arange(len(sites)) % (scenario.week_count or 1)
            dates = pd.Timestamp("1980-06-01") + pd.to_timedelta(365 * periods + 7 * weeks, "D")
            study = lk.Study(pd.DataFrame({"site": sites, "date": dates}), time="date", site="site")
            design = lk.Folds(study, (lk.Fold("all", "1", study.rows[:0], study.rows),))
            clusters = make_clusters(design, np.ones(len(sites)), site, time)
        shape = (scenario.site_count, scenario.period_count)
        site_effects = scenario.effect_size * rng.normal(size=shape[0])[sites]
        period_effects = scenario.effect_size * draw_series(rng, shape[1], scenario.correlation)
        weather = weather_size * draw_series(rng, (shape[1], weeks.max() + 1), 0.5)
        time_effects = period_effects[periods] + weather[periods, weeks]
        noise_correlation = scenario.correlation * scenario.has_serial_noise
        cell_noise = draw_series(rng, shape, noise_correlation)[sites, periods]
        noise = (cell_noise + rng.normal(size=len(sites))) / np.sqrt(2)
        truth = get_expected_loss(keeps_sites * site_effects + keeps_periods * time_effects).mean()
        estimate, interval = estimate_loss(scenario, clusters, site_effects + time_effects + noise)
        if interval:
            runs.append((estimate - truth, interval[0] <= truth <= interval[1], np.ptp(interval)))
    if not runs:
        return {"given": 0}
    errors, is_covered, widths = np.transpose(runs)
    width = widths.mean() / (2 * 1.96 * errors.std())
    return {"given": len(runs) / repeats, "coverage": is_covered.mean(), "width": width}


def main() -> None:
    """Print the results, and exit with status 1 if they miss a target."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=5000)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    results = {
        (name, claim): simulate_claim(scenario, claim, options.repeats, rng)
        for name, scenario in SCENARIOS.items()
        for claim in CLAIMS
    }
    table = pd.DataFrame(results).T
    for column, values in table.items():
        wide = values.unstack().loc[list(SCENARIOS), list(CLAIMS)]
        print(f"\n{column}\n{wide.to_string(float_format='{:.3f}'.format, na_rep='-')}")
    is_balanced = [SCENARIOS[name].is_balanced for name, _ in table.index]
    coverage, width = table["coverage"].min(), table.loc[is_balanced, "width"].max()
    print(f"\nLowest coverage {coverage:.3f} (target 0.88); widest {width:.2f} (target 1.7).")
    raise SystemExit(int(coverage < 0.88 or width > 1.7))


if __name__ == "__main__":
    main()
