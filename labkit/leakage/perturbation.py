"""Plan experiments, and build the perturbed table of each."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from labkit.leakage.columns import encode_column, get_times, select_features
from labkit.study import Study

Mode = Literal["opposite", "high", "low"]
Horizon: TypeAlias = pd.Timedelta | pd.DateOffset | None
MAX_CLASS_COUNT = 12  # a numeric column with more distinct values is a quantity


@dataclass(frozen=True)
class Experiment:
    """One rerun, with `columns` perturbed wherever a prediction for `cutoff` must not use them.

    Those are the features after `cutoff`, and the targets at or after it or, with a `horizon`,
    after `cutoff - horizon`. Without a `cutoff`, rows of all times are perturbed. `start` and
    `site` restrict the perturbed rows further. With `extrapolate`, some values leave their
    column's range, which exposes a min-max scaler but may fail a program's own checks.
    `target_mode` replaces `mode` for the target.
    """

    cutoff: pd.Timestamp | None
    columns: tuple[str, ...]
    mode: Mode = "opposite"
    horizon: Horizon = None
    extrapolate: bool = False
    start: pd.Timestamp | None = None
    site: str | None = None
    target_mode: Mode | None = None


def plan_experiments(
    study: Study, baseline: pd.DataFrame, count: int, horizon: Horizon
) -> list[Experiment]:
    """Plan up to `count` (at most 8) experiments per design of `baseline`, most informative first.

    `baseline` is a result of `align_predictions`. From a `count` of 3, up to 2 are added if that
    many cutoffs are needed to reach a gap in each column.
    """
    columns, experiments = (str(study.target), *select_features(study)), []
    for _, times in baseline[baseline["time"] <= get_times(study).max()].groupby("design")["time"]:
        dates = sorted(times.drop_duplicates())
        quantiles = [dates[int(len(dates) * share)] for share in (0.5, 0.25, 0.75)]
        gap_dates = _select_gap_dates(study, columns, dates)
        cutoffs = gap_dates + quantiles[len(gap_dates) :]
        create = partial(Experiment, columns=columns, horizon=horizon)
        plan = [
            # These two differ only in their targets. Of any models that are compared on the test
            # rows, high targets favour one and low targets another, so a selection is overturned.
            create(dates[0], target_mode="high"),
            create(dates[0], target_mode="low"),
            create(cutoffs[0], mode="low", target_mode="opposite", extrapolate=True),
            create(cutoffs[1]),
            create(cutoffs[2], mode="high", extrapolate=True),
            create(dates[-2:][0]),
            create(dates[0], mode="high"),
            create(dates[0], mode="low"),
        ]
        experiments += plan[: count if count < 3 else max(count, 2 + len(gap_dates))]
    return list(dict.fromkeys(experiments))


def select_rows(study: Study, experiment: Experiment, column: str) -> pd.Series:
    """Return the mask, by row index, of the rows in which `experiment` perturbs `column`."""
    times, cutoff = get_times(study), experiment.cutoff
    mask = times.notna() if cutoff is None else times > cutoff
    if cutoff is not None and column == study.target:
        mask = times >= cutoff
        if experiment.horizon:  # days and months are counted in clock time
            local_times = study.get_times(experiment.horizon).set_axis(times.index)
            local_cutoff = cutoff + (local_times - times)[(times - cutoff).abs().idxmin()]
            mask |= local_times > local_cutoff - experiment.horizon
    if experiment.start is not None:
        mask &= times >= experiment.start
    if experiment.site is not None:
        mask &= np.asarray(study.sites) == experiment.site
    return mask


def perturb_table(study: Study, experiment: Experiment) -> pd.DataFrame:
    """Return a copy of `study.data` with the same dtypes, gaps and sets of labels."""
    table, times = study.data.copy(), get_times(study)
    time_order = times.sort_values(kind="stable").index.to_numpy()
    for name in experiment.columns:
        encoded = encode_column(table[name])
        ranks, levels = pd.factorize(encoded, sort=True)
        is_quantity = encoded.dtype == float and len(levels) > min(MAX_CLASS_COUNT, len(table) / 3)
        first_rows = time_order[~pd.Index(ranks[time_order]).duplicated()]
        donors = np.empty(len(levels) + 1, np.intp)
        donors[ranks[first_rows]] = first_rows
        donors = donors[:-1]  # the first row of each level, without that of the gaps
        mask = select_rows(study, experiment, name) & encoded.notna()
        if not is_quantity and experiment.cutoff is not None:
            mask[donors] = False  # losing a label would renumber the codes of the others
        rows = np.flatnonzero(mask)
        mode = experiment.target_mode if name == study.target else None
        mode = mode or experiment.mode
        random = np.random.default_rng(table.columns.get_loc(name))
        draws, depths = random.random(len(table))[rows], random.uniform(0.02, 0.2, len(table))[rows]
        # Reflecting the features as well as the target would preserve their correlation.
        is_high = draws < {"opposite": 0.5, "high": 0.95, "low": 0.05}[mode]
        is_first = (row_times := times.take(rows)).to_numpy() == row_times.min()
        is_reflected = is_first | (name == study.target and mode == "opposite")
        is_high = np.where(is_reflected, ranks[rows] < len(levels) / 2, is_high)
        if is_quantity and mode != "opposite" and mode != experiment.mode:
            is_high[is_first] = mode == "high"  # so that a pair of experiments differs at once
        new_ranks = np.rint(np.where(is_high, 1 - depths, depths) * (len(levels) - 1)).astype(int)
        values = table[name].array.copy()
        values[rows] = values[donors[new_ranks]]
        if experiment.extrapolate and is_quantity and table[name].dtype.kind in "if":
            low, high, margin = levels[0], levels[-1], 2 * (levels[-1] - levels[0])
            low = low - margin if low < 0 else max(low - margin, low / 2)  # keeps its sign
            limits = (np.iinfo if values.dtype.kind == "i" else np.finfo)(values.dtype.type)
            for start, extreme in [(-1, high + margin), (-2, low)]:
                extreme = np.clip(float(f"{extreme:.6g}"), limits.min, limits.max)
                values[rows[start::-14]] = values.dtype.type(extreme)
        table[name] = values
    return table


def _select_gap_dates(
    study: Study, columns: tuple[str, ...], dates: list[pd.Timestamp]
) -> list[pd.Timestamp]:
    """Return up to 3 of `dates` that include a gap of each column, where a backward fill shows."""
    times = get_times(study)
    gaps = pd.DataFrame({name: encode_column(study.data[name]).isna() for name in columns})
    # Filling a table that is not grouped by site reaches a later date only from a date's last row.
    scores = gaps.groupby(times).mean().pow(0.1) + gaps.groupby(times).last()
    scores[study.target] = scores[study.target].shift(fill_value=0)  # it is used as a lag
    scores = scores.reindex(dates[1:-1]).fillna(0)
    selected: list[pd.Timestamp] = []
    while len(selected) < 3 and scores.any(axis=None):
        selected.append(date := scores.sum(axis=1).idxmax())
        scores = scores.loc[:, scores.loc[date] == 0]
    return selected
