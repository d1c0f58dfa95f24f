"""Conduct the experiments of an audit on any runner, and derive the verdict."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from typing import Any

import pandas as pd

from labkit.exceptions import LabkitError
from labkit.io.labels import slugify_name
from labkit.leakage.columns import get_times, select_features
from labkit.leakage.comparison import align_predictions, compare_predictions, get_leaks
from labkit.leakage.perturbation import (
    Experiment,
    Horizon,
    perturb_table,
    plan_experiments,
    select_rows,
)
from labkit.leakage.results import REPAIRS, Leakage
from labkit.study import Study

MAX_SITE_COUNT = 3
MAX_RELATIVE_NOISE = 1e-4  # of the mean absolute prediction
SPLIT_NAMES = ("split", "set", "subset", "dataset", "partition", "role")
UNPERTURBED = Experiment(None, ())


class Inconclusive(LabkitError):
    """The experiment cannot give a verdict. `reason` is a value of `Leakage.reason`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass
class Detector:
    """Runs each experiment once. `run` maps a table to predictions, or raises LabkitError."""

    study: Study
    run: Callable[[pd.DataFrame], Any]
    column: str | None = None
    locate: Callable[[Experiment], dict[str, Any] | None] = lambda experiment: None
    map_runs: Callable[..., Iterable[Any]] = map

    def __post_init__(self) -> None:
        self.study.require_role("target", "Detecting leakage")
        self.features = select_features(self.study)
        self._target, self._noise = (str(self.study.target),), 0.0
        self._columns = [self.column] if self.column else []
        self._outputs: dict[Experiment, pd.DataFrame] = {}
        self._comparisons: dict[Experiment, pd.DataFrame] = {}
        self._lagged_designs: set[object] = set()
        self._run_count = 0

    def detect(self, horizon: Horizon, count: int) -> Leakage:
        """Return the verdict of `count` planned experiments per design, and their follow-ups."""
        try:
            self.baseline = self._predict(UNPERTURBED)
            self._columns = list(self.baseline["column"].unique())
            result = self._judge(plan_experiments(self.study, self.baseline, count, horizon))
        except Inconclusive as error:
            result = Leakage("inconclusive", error.reason, str(error))
        unperturbed = [str(n) for n in self.study.data if n not in self._target + self.features]
        return replace(result, unperturbed_columns=unperturbed, run_count=self._run_count)

    def _predict(self, experiment: Experiment) -> pd.DataFrame:
        self._run_count += 1
        try:
            output = self.run(perturb_table(self.study, experiment))
            return align_predictions(self._drop_training_rows(output), self.study, self._columns)
        except LabkitError as error:
            raise Inconclusive("failed", str(error)) from error

    def _drop_training_rows(self, output: Any) -> Any:
        """Drop the rows that a column such as `split` marks as training: they are fitted values."""
        for name in output.columns if isinstance(output, pd.DataFrame) else ():
            if slugify_name(name) in SPLIT_NAMES and output[name].ndim == 1:
                kept = output[~output[name].astype(str).str.lower().isin(["train", "training"])]
                # The output's own row numbers must not be matched to the study's rows.
                is_renumbered = output.index.equals(pd.RangeIndex(count := len(output)))
                is_renumbered &= count != len(self.study.data)
                output = kept.reset_index(drop=True) if is_renumbered else kept
        return output

    def _compare(self, experiment: Experiment, design: str | None = None) -> pd.DataFrame:
        if experiment not in self._outputs:
            self._outputs[experiment] = self._predict(experiment)
        if experiment not in self._comparisons:
            runs = self.baseline, self._outputs[experiment]
            self._comparisons[experiment] = compare_predictions(*runs, experiment, self._noise)
        pairs = self._comparisons[experiment]
        return pairs if design is None else pairs[pairs["design"] == design]

    def _has_leak(self, experiment: Experiment, design: str | None = None) -> bool:
        return not get_leaks(self._compare(experiment, design)).empty

    def _conduct(self, experiment: Experiment) -> Experiment | Inconclusive:
        """Run `experiment`, and return the variant of it that is evidence, or its failure."""
        try:
            pairs = self._compare(experiment)
            if experiment.extrapolate and len(pairs) < len(self.baseline):
                raise Inconclusive("failed", "It dropped the rows with extrapolated values.")
            if not pairs["protected"].any():
                raise Inconclusive("failed", "It predicted other rows.")
        except Inconclusive as error:
            if experiment.extrapolate:
                return self._conduct(replace(experiment, extrapolate=False))
            return Inconclusive("failed", f"The program fails on perturbed data. {error}")
        return experiment

    def _plan_followups(self, high: Experiment, low: Experiment) -> Iterator[Experiment]:
        """Find the predictions that depend on later targets, and test that those were past.

        `high` and `low` differ only in their targets. If no prediction differs between them, as
        for a model that is fitted once without lags, none uses a target from the test period.
        """
        comparison = compare_predictions(self._outputs[high], self._outputs[low], high)
        for design, pairs in comparison.groupby("design"):
            later = pairs[~pairs["protected"] & (pairs["time"] <= get_times(self.study).max())]
            moved_times = later["time"][later["moved"]]
            if moved_times.empty or pairs["time"].min() != high.cutoff:
                continue
            self._lagged_designs.add(design)
            if self._has_leak(high, str(design)) or self._has_leak(low, str(design)):
                continue
            if self.study.task != "regression":  # a change of model need not flip the first labels
                yield from (replace(e, cutoff=moved_times.min()) for e in (high, low))
            else:  # a lagged target moves the very next prediction, so the last one tells more
                is_lag = moved_times.min() == later["time"].min()
                cutoff = later["time"].max() if is_lag else moved_times.min()
                yield replace(high, cutoff=cutoff, target_mode="opposite")

    def _judge(self, plan: list[Experiment]) -> Leakage:
        outcomes = list(self.map_runs(self._conduct, plan))
        followups = [
            followup
            for high, low in pairwise(plan)
            if low == replace(high, target_mode="low") and high in outcomes and low in outcomes
            for followup in self._plan_followups(high, low)
        ]
        outcomes += self.map_runs(self._conduct, dict.fromkeys(followups))
        experiments = [outcome for outcome in outcomes if isinstance(outcome, Experiment)]
        errors = [outcome for outcome in outcomes if isinstance(outcome, Inconclusive)]
        if errors or any(map(self._has_leak, experiments)):
            self._measure_noise()
        designs, leaks = [], []
        for design in self.baseline["design"].unique():
            leaking = [e for e in experiments if self._has_leak(e, design)]
            leaking.sort(key=attrgetter("cutoff"))  # the earliest shows the furthest reach
            site = self._derive_site_claim(design)
            verdict = "leak" if leaking else "inconclusive" if errors else "clean"
            if verdict == "clean" and site != "known" and not self._uses_targets(design):
                verdict = "inconclusive"
            time = "represented_time" if leaking else "future"
            claim = f"{site}_site_{time}" if site and verdict != "inconclusive" else None
            designs.append({"design": design, "verdict": verdict, "claim": claim})
            leaks += self._explain_leaks(leaking, design)
        if not leaks and errors:
            raise errors[0]
        plotted = max(experiments, key=lambda e: (len(get_leaks(self._compare(e))), e.extrapolate))
        result = Leakage("leak" if leaks else "clean", "", "", designs, leaks)
        if not leaks and any(design["verdict"] != "clean" for design in designs):
            message = "The predictions ignore the training targets, as stored outputs or models do."
            result = Leakage("inconclusive", "targets_ignored", message, designs)
        return replace(result, comparison=self._compare(plotted).assign(cutoff=plotted.cutoff))

    def _measure_noise(self) -> None:
        """Repeat the baseline twice, and raise Inconclusive if it differs by more than rounding."""
        scale = pd.to_numeric(self.baseline["value"], errors="coerce").abs().mean()
        for repeat in self.map_runs(self._predict, [UNPERTURBED] * 2):
            changes = compare_predictions(self.baseline, repeat, UNPERTURBED)["change"].abs()
            self._noise, self._comparisons = max(self._noise, changes.max()), {}
            is_small = not self._noise or self._noise <= MAX_RELATIVE_NOISE * scale
            if not is_small or len(changes) < len(self.baseline):
                raise Inconclusive(
                    "not_repeatable",
                    "The predictions differ between runs on the same data, although the random "
                    "seeds are fixed. Remove what depends on the clock or on the order of threads.",
                )

    def _uses_targets(self, design: str) -> bool:
        if design in self._lagged_designs and not self._noise:
            return True
        controls = Experiment(None, self._target), Experiment(None, self._target, "high")
        return any(self._compare(control, design)["moved"].any() for control in controls)

    def _derive_site_claim(self, design: str) -> str | None:
        """Return "known" if a site's own targets reach its predictions, else "new"."""
        if self.study.sites is None:
            return None
        predicted = self.baseline["site"][self.baseline["design"] == design]
        sizes = self.study.sites.astype(str).value_counts()
        # The sites with the most unpredicted rows are the likeliest to be in the training set.
        sites = (sizes - predicted.value_counts()).dropna().nlargest(MAX_SITE_COUNT).index
        experiments = (Experiment(None, self._target, site=site) for site in sites)
        with suppress(Inconclusive):  # the verdict stands without a claim
            if len(sites):
                return "known" if any(self._has_leak(e, design) for e in experiments) else "new"
        return None

    def _explain_leaks(self, experiments: list[Experiment], design: str) -> list[dict[str, Any]]:
        """Describe the leak through the target, and the one through features, if they exist."""
        if not experiments:
            return []
        leaks = []
        widest = max(experiments, key=lambda e: len(get_leaks(self._compare(e, design))))
        for role, columns in {"target": self._target, "feature": self.features}.items():
            candidates = [replace(e, columns=columns) for e in experiments if columns]
            if earliest := next((e for e in candidates if self._try_leak(e, design)), None):
                counted = replace(widest, columns=columns)
                counted = counted if self._try_leak(counted, design) else earliest
                leaks.append(self._describe_leak(earliest, counted, design, role))
        return leaks or [self._describe_leak(experiments[0], widest, design, "target")]

    def _try_leak(self, experiment: Experiment, design: str) -> bool:
        """Test for a leak. A failure only makes the explanation less precise."""
        with suppress(Inconclusive):
            return self._has_leak(experiment, design)
        return False

    def _find_columns(self, experiment: Experiment, design: str) -> Sequence[str]:
        """Bisect the columns of a leaking `experiment` down to those that leak."""
        names, middle = experiment.columns, len(experiment.columns) // 2
        parts = (names[:middle], names[middle:]) if middle else ()
        halves = [replace(experiment, columns=part) for part in parts]
        results = list(self.map_runs(lambda half: self._try_leak(half, design), halves))
        leaking = [half for half, has_leak in zip(halves, results, strict=True) if has_leak]
        return [name for half in leaking for name in self._find_columns(half, design)] or names

    def _describe_leak(
        self, experiment: Experiment, counted: Experiment, design: str, role: str
    ) -> dict[str, Any]:
        """Trace `experiment` to its columns, reach and line, and count what moved in `counted`."""
        pairs = self._compare(counted, design)
        moved, columns = get_leaks(pairs), self._find_columns(experiment, design)
        last_time = get_leaks(self._compare(experiment, design))["time"].max()
        mask = select_rows(self.study, experiment, experiment.columns[0])
        dates = sorted(get_times(self.study)[mask].drop_duplicates())

        def is_out_of_reach(start: pd.Timestamp) -> bool:
            return not self._try_leak(replace(experiment, start=start), design)

        stop = len(dates)
        if is_out_of_reach(dates[-1]):  # a reach of one date is the commonest, so it is tried first
            is_adjacent = stop < 3 or is_out_of_reach(dates[1])
            stop = 1 if is_adjacent else bisect_left(dates, True, 2, stop - 1, key=is_out_of_reach)

        return {
            "design": design,
            "role": role,
            "columns": list(map(str, columns)),
            "cutoff": str(counted.cutoff).removesuffix(" 00:00:00"),
            "days_ahead": (dates[stop - 1] - last_time) / pd.Timedelta(days=1),
            "moved_count": len(moved),
            "protected_count": int(pairs["protected"].sum()),
            "mean_change": float(moved["change"].abs().mean()),
            "max_change": float(moved["change"].abs().max()),
            "location": self.locate(replace(experiment, columns=tuple(columns))),
            "repair": REPAIRS[role, stop > max(len(dates) / 4, 1)],
        }
