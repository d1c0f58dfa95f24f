"""Keep training rows at a minimum time from assessed rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.designs.registry import Fold, make_cutoffs
from labkit.exceptions import LabkitError
from labkit.study import Study
from labkit.study.durations import Duration


def find_overlap(
    study: Study, fold: Fold, duration: Duration | None, *, inclusive: bool = False
) -> NDArray[np.bool_]:
    """Return the mask of training rows that are less than `duration` from an assessed row."""
    if not duration:
        return np.zeros(len(fold.train), bool)
    times = pd.DatetimeIndex(study.get_times(duration))
    train, assess = times[fold.train], times[fold.assess].unique().sort_values()
    # Each row spans `duration` from its time. Adding, unlike subtracting, maps month ends in order.
    ends = (assess + duration).sort_values()
    started_count = assess.searchsorted(train + duration, "right" if inclusive else "left")
    return np.asarray(started_count > ends.searchsorted(train, "left" if inclusive else "right"))


def purge_fold(study: Study, fold: Fold, gap: Duration | None = None) -> Fold:
    """Drop the training rows within `study.horizon` or `gap`, and move the cut-off before them."""
    is_purged = find_overlap(study, fold, study.horizon)
    is_purged |= find_overlap(study, fold, gap, inclusive=True)
    if fold.cutoff is not None and study.dates is not None and is_purged.any():
        end_time = study.dates.iloc[fold.train[is_purged]].min() - pd.Timedelta(1, "us")
        fold = replace(fold, cutoff=make_cutoffs([end_time])[0])
    return replace(fold, train=fold.train[~is_purged]) if is_purged.any() else fold


def require_training_rows(fold: Fold) -> Fold:
    """Return the purged `fold`, or raise LabkitError if it is empty."""
    if fold.is_empty:
        raise LabkitError(f"The horizon or embargo leaves {fold} no training rows. Shorten it.")
    return fold
