"""Designs that hold out entire groups, such as years, sites, blocks, tiles or regions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from labkit._utils.arguments import require_integer
from labkit.designs.folds import Folds, make_fold_names, partition_rows, require_fold_count
from labkit.designs.purging import purge_fold, require_training_rows
from labkit.exceptions import LabkitError
from labkit.io.labels import slugify_name
from labkit.study import Rows, Study, require_study
from labkit.study.durations import Duration, parse_duration
from labkit.study.rows import describe_rows


def leave_group_out(
    study: Study,
    by: str = "site",
    n_folds: int | None = None,
    seed: int = 0,
    embargo: Duration | None = None,
) -> Folds:
    """Assess each group in turn, training on all other groups, whether earlier or later.

    Parameters
    ----------
    study : Study
    by : str, default "site"
        "site", "block", "year", "period" or a column name. Years follow the study's `season_start`.
    n_folds : int, optional
        Assign the groups at random to this many folds. By default each group is one fold.
    seed : int, default 0
        The seed for that assignment.
    embargo : duration, optional
        Drop the training rows at most this long before or after an assessed row, such as ``"30D"``.
        Held-out years and periods also drop those within the study's `horizon`.

    Returns
    -------
    Folds
        The design ``new_site`` for sites, and ``leave_<by>_out`` otherwise.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> study = lk.Study(pd.DataFrame({"farm": ["east", "west"] * 3}), site="farm")
    >>> [(fold.held_out_site, fold.assess.tolist()) for fold in lk.leave_group_out(study)]
    [('east', [0, 2, 4]), ('west', [1, 3, 5])]
    """
    require_study(study)
    by = "year" if by == study.time and study.time_in_years else by
    if by == "site" and by not in map(slugify_name, study.data.columns):
        study.require_role("site", "Leaving sites out")
    groups = study.groups(by)
    by_site = groups.name == study.site
    unit = "block" if by == study.block else slugify_name(by)
    design = "new_site" if by_site else f"leave_{unit}_out"
    folds = partition_rows(study, design, *assign_groups_to_folds(study, groups, n_folds, seed))
    if n_folds is None and by_site:
        folds = tuple(replace(fold, held_out_site=fold.name) for fold in folds)
    by_period, duration = by in ("year", "period", study.period), parse_duration("embargo", embargo)
    if by_period or duration:
        folds = tuple(require_training_rows(purge_fold(study, fold, duration)) for fold in folds)
    if n_folds is None and by_period:
        folds = tuple(replace(fold, held_out_period=fold.name) for fold in folds)
    return Folds(study, folds) if by_site else Folds(study, folds).with_info(by=unit)


def assign_groups_to_folds(
    study: Study, groups: pd.Series, n_folds: int | None, seed: int
) -> tuple[Rows, list[str]]:
    """Return the fold index of each of `study.rows`, and the fold names."""
    labels = groups.iloc[study.rows].cat.remove_unused_categories().cat
    codes, names = labels.codes.to_numpy(np.intp), list(labels.categories)
    if len(unlabelled := study.rows[codes < 0]):
        rows = describe_rows(study, unlabelled)
        raise LabkitError(f"'{groups.name}' is empty in {rows}. Fill it in, or drop those rows.")
    if len(names) < 2:
        raise LabkitError(
            f"There is only one {groups.name} ({names[0]}), so holding it out leaves no training "
            "rows. Add rows from another, or validate without that column."
        )
    if n_folds is None:
        return codes, names
    require_fold_count(n_folds, len(names), f"groups in '{groups.name}'")
    require_integer("seed", seed, 0)
    group_folds = np.random.default_rng(seed).permutation(len(names)) % n_folds
    return group_folds[codes], make_fold_names(n_folds)
