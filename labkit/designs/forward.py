"""Forward designs, in which every training period precedes every assessed period."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from labkit._utils.arguments import require_integer
from labkit._utils.messages import format_list
from labkit.designs.folds import Folds, require_registry_size
from labkit.designs.groups import assign_groups_to_folds
from labkit.designs.purging import purge_fold, require_training_rows
from labkit.designs.registry import Fold, make_cutoffs
from labkit.exceptions import LabkitError
from labkit.io.labels import format_label
from labkit.study import Rows, Study, require_study
from labkit.study.durations import Duration, parse_count_or_duration
from labkit.study.periods import Periods


def chronological_holdout(study: Study, cutoff: str | int | date | None = None) -> Folds:
    """Create one fold that trains up to a cut-off and assesses all later periods.

    Parameters
    ----------
    study : Study
        A study with a time.
    cutoff : str, int or date, optional
        The last training period, such as 2024, or a time between two periods. A year, month or
        day includes its end. By default only the last period is assessed.

    Returns
    -------
    Folds
        The design ``chronological``.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> study = lk.Study(pd.DataFrame({"year": [2023, 2024, 2025]}), time="year")
    >>> (fold,) = lk.chronological_holdout(study, cutoff=2023)
    >>> fold.held_out_period, str(fold.cutoff.date())
    ('2024 to 2025', '2023-12-31')
    """
    periods, codes, present = _get_timeline(study, "A chronological holdout")
    last = present[-2] if cutoff is None else _find_last_period(study, periods, cutoff)
    if not present[0] <= last < present[-1]:
        raise LabkitError(
            f"cutoff={cutoff} leaves nothing to {'train on' if last < present[0] else 'assess'}. "
            f"Choose one from {periods.names[present[0]]} to {periods.names[present[-2]]}."
        )
    label = " to ".join(dict.fromkeys(periods.names[i] for i in present[present > last][[0, -1]]))
    train, assess, end = study.rows[codes <= last], study.rows[codes > last], _get_cutoffs(periods)
    fold = Fold("chronological", "1", train, assess, cutoff=end[last], held_out_period=label)
    return Folds(study, (require_training_rows(purge_fold(study, fold)),))


def rolling_origin(
    study: Study, window: int | None = None, gap: int | Duration = 0, last: int | None = None
) -> Folds:
    """Assess each period in turn, training on earlier periods.

    `window` and `gap` count calendar periods, with or without data. A period without training
    rows gets no fold. Training rows within the study's `horizon` of an assessed row are dropped.

    Parameters
    ----------
    study : Study
        A study with a time.
    window : int, optional
        The number of training periods. By default all earlier periods are used.
    gap : int or duration, default 0
        The number of periods, or a time such as ``"30D"``, to skip before the first assessed row.
    last : int, optional
        Assess only this many of the latest periods.

    Returns
    -------
    Folds
        The design ``sliding_window`` if `window` is set, and ``rolling_origin`` otherwise.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> study = lk.Study(pd.DataFrame({"year": [2023, 2024, 2025]}), time="year")
    >>> [(fold.train.tolist(), fold.held_out_period) for fold in lk.rolling_origin(study)]
    [([0], '2024'), ([0, 1], '2025')]
    """
    gap_count, duration = parse_count_or_duration("gap", gap, 0)
    require_integer("last", 1 if last is None else last, 1)
    require_integer("window", 1 if window is None else window, 1)
    periods, codes, present = _get_timeline(study, "Rolling origin")
    design = "sliding_window" if window else "rolling_origin"
    steps, cutoffs = periods.steps[codes], _get_cutoffs(periods)
    assessed_periods = present[-last:] if last else present
    require_registry_size(len(assessed_periods), len(codes) // 2, "Use longer periods, or last=50.")
    folds: list[Fold] = []
    for period in assessed_periods:
        last_step = periods.steps[period] - 1 - gap_count
        train, assess = study.rows[is_train := steps <= last_step], study.rows[codes == period]
        name, cutoff = str(len(folds) + 1), cutoffs[codes[is_train].max(initial=0)]
        fold = purge_fold(study, Fold(design, name, train, assess, cutoff=cutoff), duration)
        if window and not fold.is_empty:
            train_steps = periods.steps[periods.codes[fold.train]]
            # The window ends where purging begins, so that a long horizon does not empty it.
            last_step = train_steps.max() if len(fold.train) < len(train) else last_step
            fold = replace(fold, train=fold.train[train_steps > last_step - window])
        if not fold.is_empty:
            folds.append(replace(fold, held_out_period=periods.names[period]))
    if not folds:
        raise LabkitError(
            f"With gap={gap} and window={window}, none of the {len(present)} periods has training "
            f"rows. Use a smaller gap{' or horizon,' if study.horizon else ''} or a longer window."
        )
    return Folds(study, tuple(folds))


def new_site_future(
    study: Study, n_folds: int | None = None, seed: int = 0, last: int = 1
) -> Folds:
    """Assess each site's last period, training on the other sites' earlier periods.

    Parameters
    ----------
    study : Study
        A study with a time and a site.
    n_folds : int, optional
        Hold out the sites in this many random groups, each on the group's last period.
    seed : int, default 0
        The seed for that grouping.
    last : int, default 1
        Assess this many of each site's or group's latest periods, in one fold each. With more
        than one, the folds are named ``<site> <period>``.

    Returns
    -------
    Folds
        The design ``new_site_future``. ``info["skipped"]`` lists any fold without training rows.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> table = pd.DataFrame({"year": [2024, 2024, 2025, 2025], "farm": list("abab")})
    >>> folds = lk.new_site_future(lk.Study(table, time="year", site="farm"))
    >>> [(fold.train.tolist(), fold.assess.tolist()) for fold in folds]
    [([1], [2]), ([0], [3])]
    """
    periods, codes, present = _get_timeline(study, "A new site in the future")
    study.require_role("site", "A new site in the future")
    labels, names = assign_groups_to_folds(study, study.groups("site"), n_folds, seed)
    require_integer("last", last, 1)
    fold_count = len(names) * min(last, len(present))
    require_registry_size(fold_count, len(codes), "Use fewer folds, as in n_folds=10.")
    folds, cutoffs = [], _get_cutoffs(periods)
    for index, name in enumerate(names):
        is_held_out = labels == index
        for code in np.unique(codes[is_held_out])[-last:]:
            train = study.rows[~is_held_out & (codes < code)]
            assess = study.rows[is_held_out & (codes == code)]
            site, period = None if n_folds else name, periods.names[code]
            fold_name = name if last == 1 else f"{name} {period}"
            fold = Fold("new_site_future", fold_name, train, assess, cutoff=cutoffs[code - 1])
            fold = replace(fold, held_out_site=site, held_out_period=period)
            folds.append(purge_fold(study, fold))
    if study.horizon:
        require_training_rows(max(folds, key=lambda fold: len(fold.train)))
    design = Folds(study, tuple(fold for fold in folds if not fold.is_empty))
    skipped = [fold.name for fold in folds if fold.is_empty]
    return design.with_info(skipped=skipped) if skipped else design


def _get_timeline(study: Study, purpose: str) -> tuple[Periods, Rows, Rows]:
    """Return the periods, the period code of each of `study.rows`, and the distinct codes."""
    require_study(study)
    study.require_role("time", purpose)
    periods = study.periods
    assert periods is not None
    if periods.unordered:
        raise LabkitError(
            f"{purpose} needs ordered periods, but {periods.unordered}. "
            "Pass a date column as time=, and a period= whose values do not overlap in time."
        )
    codes = periods.codes[study.rows]
    present = np.flatnonzero(np.bincount(codes))
    if len(present) < 2:
        raise LabkitError(
            f"{purpose} needs at least two periods, but every row is in "
            f"{periods.names[present[0]]}. Use shorter ones, as in period='month' (--period month)."
        )
    return periods, codes, present


def _get_cutoffs(periods: Periods) -> list[pd.Timestamp | None]:
    return [None if pd.isna(cutoff) else cutoff for cutoff in make_cutoffs(periods.end_times)]


def _find_last_period(study: Study, periods: Periods, cutoff: str | int | date) -> int:
    """Return the code of the last period with rows up to `cutoff`, or -1."""
    if (label := format_label(cutoff)) in periods.names:
        return periods.names.index(label)
    if study.dates is None:
        raise LabkitError(f"cutoff must be one of the periods: {format_list(periods.names, 10)}.")
    end = study.convert_timestamps(pd.Series([cutoff], name="cutoff")).iloc[0]
    # The first day of a longer period, such as 1 January, denotes the boundary before it.
    is_first_day = (periods.starts == end.normalize()) & (periods.end_times > end)
    if is_first_day.any() and end == end.normalize() + pd.Timedelta("23:59:59.999999"):
        return int(is_first_day.argmax()) - 1
    codes, is_before = periods.codes[study.rows], (study.dates <= end).to_numpy()[study.rows]
    last = int(codes[is_before].max(initial=-1))
    if (codes[~is_before] == last).any():
        raise LabkitError(
            f"cutoff={cutoff} would cut the period {periods.names[last]} in two. Use "
            f"cutoff='{periods.names[last]}', or shorter periods, as in period='day'."
        )
    return last
