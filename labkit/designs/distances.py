"""Distances from assessed rows to training rows, in space and in time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from labkit.designs.folds import Folds
from labkit.spatial import distances
from labkit.spatial.distances import Distances, get_nearest_distances, subsample_evenly
from labkit.spatial.projection import Points
from labkit.study.coordinates import get_used_coordinates
from labkit.study.rows import get_period_codes

MAX_SAMPLE_SIZE = 5000


def iter_fold_distances(folds: Folds) -> Iterator[tuple[float, Distances]]:
    """Yield each fold's exact minimum distance from assessment to training, and a sample."""
    study = folds.study
    locations, codes = distances.find_unique_points(get_used_coordinates(study, "Separation"))
    row_locations = np.zeros(len(study.data), np.intp)
    row_locations[study.rows] = codes
    for fold in folds:
        if fold.is_empty:
            yield np.nan, np.array([np.nan])
            continue
        is_train = np.bincount(row_locations[fold.train], minlength=len(locations)) > 0
        assess = locations.take(np.sort(row_locations[fold.assess]), axis=0)
        train = _crop_training_points(locations.compress(is_train, axis=0), assess)
        sample = exact = get_nearest_distances(train, subsample_evenly(assess, MAX_SAMPLE_SIZE))
        if len(assess) > MAX_SAMPLE_SIZE:
            # The sample's minimum bounds the exact search, which then prunes almost every node.
            exact = get_nearest_distances(train, assess, sample.min())
        yield min(sample.min(), exact.min()), sample


def is_spatially_separated(design: Folds) -> bool:
    """Whether the median distance to training exceeds twice the training rows' own spacing."""
    if (xy := design.study.xy) is None:
        return False
    sample = _sample_folds(design, 10)
    lengths = np.concatenate([values for _, values in iter_fold_distances(sample)])
    spacings = [np.median(distances.get_neighbour_distances(xy[fold.train])) for fold in sample]
    return bool(np.median(lengths) > 2 * np.median(spacings))


def get_mean_lead(design: Folds) -> float:
    """Return the mean number of periods with data from the end of training to an assessed row."""
    periods = get_period_codes(design.study)
    leads = [periods[fold.assess] - periods[fold.train].max() for fold in design]
    return float(np.concatenate(leads).mean())


def get_mean_distance(design: Folds) -> float:
    """Return the mean number of metres from an assessed row to the nearest training row."""
    if design.study.xy is None:
        return 0
    sample = _sample_folds(design, 60)
    means = [values.mean() for _, values in iter_fold_distances(sample)]
    return float(np.average(means, weights=[len(fold.assess) for fold in sample]))


def get_mean_time_gap(design: Folds) -> float:
    """Return the mean number of days from an assessed row to the nearest training row."""
    if (dates := design.study.dates) is None:
        return 0
    days, gaps = ((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy(), []
    for fold in _sample_folds(design, 60):
        train, assess = pd.Index(np.unique(days[fold.train])), days[fold.assess]
        gaps.append(np.abs(train[train.get_indexer(assess, method="nearest")] - assess))
    return float(np.concatenate(gaps).mean())


def _sample_folds(design: Folds, min_count: int) -> Folds:
    """Return every nth non-empty fold, keeping at least `min_count` if there are that many."""
    folds = tuple(fold for fold in design if not fold.is_empty)
    return Folds(design.study, folds[:: max(1, len(folds) // min_count)])


def _crop_training_points(train: Points, assess: Points) -> Points:
    """Drop the training points that cannot be nearest to any point of a compact fold."""
    if len(train) < 20_000 or len(assess) > len(train) / 8:
        return train
    margin = get_nearest_distances(subsample_evenly(train, 2000), assess).max() * 1.001
    origin, extent = distances.get_bounds(assess)
    is_inside = np.abs(train - origin - extent / 2) <= extent / 2 + margin
    return train.compress(np.logical_and.reduce([*is_inside.T]), axis=0) if margin else train
