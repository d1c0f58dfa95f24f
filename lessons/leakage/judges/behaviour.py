"""Judges of what the notebook does when its data change. None of them reads its code."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

import labkit as lk
from labkit.checks import Verdict, Work, failed, passed
from labkit.checks.leakage import (
    Experiment,
    align_predictions,
    compare_predictions,
    get_leaks,
    perturb_table,
)
from labkit.checks.messages import pluralize

from .meadow import DATA_FILE, RAIN, TARGET, TEMPERATURE, TEST_YEARS
from .scores import (
    check_skill,
    compute_errors,
    compute_test_errors,
    read_predictions,
    read_stated_error,
)

WEATHER = (RAIN, TEMPERATURE)
FIRST_YEAR, LAST_YEAR = TEST_YEARS
# The cut-off year and the mode of each experiment. A model that was selected on the test years
# changes under the high or the low targets.
TARGET_PLAN = ((FIRST_YEAR, "high"), (FIRST_YEAR, "low"), (LAST_YEAR, "opposite"))
WEATHER_PLAN = ((LAST_YEAR, "high"), (FIRST_YEAR, "low"))
UNSKILLED_SHARE = 1 / 6
"""The share of a leak's points for a model that has no leak because it uses next to nothing."""
TOLERANCE = 0.011
MAX_RELABELLED_RATIO = 1.2
"""The factor by which the MAE may rise when the plots exchange their ids."""


@dataclass(eq=False)
class Auditor:
    """Runs each experiment on a student's notebook once. Get it with `work.evaluate(Auditor)`."""

    work: Work
    _comparisons: dict[Experiment, pd.DataFrame] = field(default_factory=dict)
    _has_moved: bool = False
    """Whether a protected prediction has differed from the first run's, which is not seeded."""

    def find_leaks(self, columns: tuple[str, ...], year: int, mode: str) -> pd.DataFrame:
        """Return the predictions up to `year` that move with the later values of `columns`."""
        if year == LAST_YEAR and self._combined_leaks is not None and self._combined_leaks.empty:
            return self._combined_leaks
        return get_leaks(self._compare(self._create_experiment(columns, year, mode)))

    def clears_weather(self, year: int, mode: str) -> bool:
        """Return whether a single rerun shows that neither column of WEATHER leaks."""
        leaks = self._combined_leaks if year == LAST_YEAR else None
        return (self.find_leaks(WEATHER, year, mode) if leaks is None else leaks).empty

    @cached_property
    def uses_targets(self) -> bool:
        """Whether predictions of each test year depend on the heights, as stored ones do not."""
        pairs = self._compare(Experiment(None, (TARGET,)))
        return pairs.groupby("time")["moved"].any().iloc[: len(TEST_YEARS)].all()

    @cached_property
    def relabelled_mae(self) -> float:
        """The MAE after the plots exchange ids, which raises it only if values are stored by id."""
        table = self.work.tables[DATA_FILE]
        values = table.sort_values(["year", "plot"], ascending=[True, False], ignore_index=True)
        table = table.assign(**values[["elevation_m", *WEATHER, TARGET]])
        rerun = self.work.rerun({DATA_FILE: table})
        return compute_errors(read_predictions(self.work, rerun), table, TEST_YEARS)[0]

    @cached_property
    def _combined_leaks(self) -> pd.DataFrame | None:
        """The leaks in one rerun with both plans' changes for LAST_YEAR, or None if it cannot help.

        FIRST_YEAR's are not combined: weather on scored rows could undo a change of selected model.
        """
        if self._has_moved:
            return None
        target = self._create_experiment((TARGET,), LAST_YEAR, dict(TARGET_PLAN)[LAST_YEAR])
        weather = self._create_experiment(WEATHER, LAST_YEAR, dict(WEATHER_PLAN)[LAST_YEAR])
        try:
            rerun = self._align(self._rerun_perturbed(target, weather))
        except lk.LabkitError:  # the separate experiments attribute the error to a rule
            return None
        return get_leaks(compare_predictions(self._first_run, rerun, target))

    @cached_property
    def _first_run(self) -> pd.DataFrame:
        return align_predictions(self.work.evaluate(read_predictions), self.work.study)

    @cached_property
    def _seeded_run(self) -> pd.DataFrame:
        """The predictions on unchanged data. They differ from the first run's if it is unseeded."""
        seeded = self._align(self.work.rerun({}))
        if _differ(seeded, self._first_run) and _differ(
            seeded, self._align(self.work.rerun(self.work.tables))
        ):
            raise lk.LabkitError(
                "Your predictions differ between runs on the same data, so no experiment can clear "
                "them. Give everything that is random a fixed seed."
            )
        return seeded

    def _create_experiment(self, columns: tuple[str, ...], year: int, mode: str) -> Experiment:
        study = self.work.study
        cutoff = study.instants[study.data["year"] == year].min()
        return Experiment(cutoff, columns, mode, extrapolate=TARGET not in columns)

    def _rerun_perturbed(self, *experiments: Experiment) -> Work:
        table = self.work.tables[DATA_FILE]
        for experiment in experiments:
            perturbed = perturb_table(self.work.study, experiment)
            table = table.assign(**perturbed[list(experiment.columns)])
        return self.work.rerun({DATA_FILE: table})

    def _align(self, rerun: Work) -> pd.DataFrame:
        # Every run's predictions are read for the same ids, in the same order.
        return self._first_run.assign(value=read_predictions(self.work, rerun).to_numpy())

    def _compare(self, experiment: Experiment) -> pd.DataFrame:
        if experiment not in self._comparisons:
            baseline = self._seeded_run if self._has_moved else self._first_run
            rerun = self._predict(experiment)
            pairs = compare_predictions(baseline, rerun, experiment)
            # An experiment without a cut-off comes last, when the baseline is known to repeat.
            if experiment.cutoff and not self._has_moved and len(get_leaks(pairs)):
                self._has_moved = True
                pairs = compare_predictions(self._seeded_run, rerun, experiment)
            self._comparisons[experiment] = pairs
        return self._comparisons[experiment]

    def _predict(self, experiment: Experiment) -> pd.DataFrame:
        rerun = self._rerun_perturbed(experiment)
        try:
            return self._align(rerun)
        except lk.LabkitError as error:
            if experiment.extrapolate:  # the notebook may check the range of its data
                return self._predict(replace(experiment, extrapolate=False))
            raise lk.LabkitError(f"Your notebook must also work on changed data. {error}") from None


def check_target(work: Work) -> Verdict:
    """Check that no prediction depends on the heights of its own year or a later one."""
    for year, mode in TARGET_PLAN:
        if len(leaks := work.evaluate(Auditor).find_leaks((TARGET,), year, mode)):
            return failed(_describe_leak(leaks, f"the heights from {year} on", year))
    return _award_repair(work)


def check_weather(work: Work, column: str) -> Verdict:
    """Check that no prediction depends on the values of `column` in a later year."""
    auditor = work.evaluate(Auditor)
    for year, mode in WEATHER_PLAN:
        if auditor.clears_weather(year, mode):
            continue
        if len(leaks := auditor.find_leaks((column,), year, mode)):
            # Training or selecting on test rows brings their weather along. The rows after
            # LAST_YEAR have no target, so their weather can only arrive through a feature.
            is_inherited = year < LAST_YEAR and _has_leak(work.evaluate(check_target))
            message = _describe_leak(leaks, f"{column} after {year}", year)
            if is_inherited and work.fails(check_skill):
                return failed(message, UNSKILLED_SHARE)
            return failed(message, inherited=is_inherited)
    return _award_repair(work)


def check_rain(work: Work) -> Verdict:
    """Apply `check_weather` to the rainfall."""
    return check_weather(work, RAIN)


def check_temperature(work: Work) -> Verdict:
    """Apply `check_weather` to the temperature."""
    return check_weather(work, TEMPERATURE)


def check_stated_error(work: Work) -> Verdict:
    """Check that the stated error is that of the predictions, and that these pass the audit."""
    stated = read_stated_error(work)
    actual, _ = work.evaluate(compute_test_errors)
    if abs(stated - actual) > TOLERANCE:
        return failed(
            f"You state an error of {stated:.2f} cm, but your predictions for {FIRST_YEAR} and "
            f"{LAST_YEAR} have an MAE of {actual:.2f} cm."
        )
    if repaired_count := count_repairs(work):
        if repaired_count == len(LEAK_JUDGES):
            return passed(f"{stated:.2f} cm is the error of predictions that pass the audit.")
        return failed(f"{stated:.2f} cm comes from predictions that still leak.", inherited=True)
    return failed(f"{stated:.2f} cm is the error of predictions that the audit has not cleared.")


LEAK_JUDGES = (check_target, check_rain, check_temperature)


def count_repairs(work: Work) -> int:
    """Return how many of the three leaks are gone."""
    return sum(not _has_leak(work.evaluate(judge)) for judge in LEAK_JUDGES)


def _has_leak(verdict: Verdict) -> bool:
    """Return whether a verdict of LEAK_JUDGES charges a leak of its own, or stored outputs."""
    return not (verdict.share or verdict.excused_share)


def _award_repair(work: Work) -> Verdict:
    """Pass a notebook in which no leak was found, unless it has no skill or stores values."""
    auditor = work.evaluate(Auditor)
    if not auditor.uses_targets:
        return failed(
            f"Your predictions stay the same whatever the heights in data/{DATA_FILE} are. Fit the "
            "model in the notebook, on that file, and not on a copy or from stored results."
        )
    if work.fails(check_skill):
        return failed(
            "This leak is gone, but so is the model's skill. The repair counts in full once you "
            "beat the naive forecast in the test years.",
            UNSKILLED_SHARE,
        )
    mae, _ = work.evaluate(compute_test_errors)
    if auditor.relabelled_mae > MAX_RELABELLED_RATIO * mae:
        return failed(
            f"When the marker gave the plots each other's names, your MAE rose from {mae:.2f} to "
            f"{auditor.relabelled_mae:.2f} cm. So your predictions use saved or typed-in values, "
            f"which no audit can clear. Compute them in the notebook, from data/{DATA_FILE}."
        )
    return passed()


def _differ(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    return compare_predictions(first, second, Experiment(None, ()))["moved"].any()


def _describe_leak(leaks: pd.DataFrame, changed: str, year: int) -> str:
    largest = leaks.loc[leaks["change"].abs().idxmax()]
    return (
        f"When the marker changed {changed}, {pluralize(len(leaks), 'prediction')} for {year} or "
        f"earlier moved: that of {largest['label']} by {abs(largest['change']):.2g} cm. Nobody "
        "has those values on the day of the forecast."
    )
