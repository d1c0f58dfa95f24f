"""The area of applicability: the new rows to which a cross-validated error applies.

The method is that of Meyer and Pebesma (2021), doi:10.1111/2041-210X.13650.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit._utils.files import stage_directory
from labkit._utils.messages import format_list, pluralize
from labkit.designs.folds import Folds
from labkit.designs.registry import match_labels
from labkit.designs.roles import require_separate_roles
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column, match_name
from labkit.io.labels import format_label
from labkit.io.numbers import parse_numbers
from labkit.spatial.distances import Distances, get_nearest_chords, subsample_evenly
from labkit.spatial.projection import Points
from labkit.spatial.rasters import create_raster, iter_tiles, open_raster
from labkit.study import Rows, Study
from labkit.study.coordinates import project_table

Weights: TypeAlias = Mapping[str, float] | pd.Series | Sequence[float]

MAX_LEVELS = 200
MAX_COMPARISONS = 10**11
_MAX_TREE_DIMENSIONS = 8
_LAYERS = ("dissimilarity", "inside")


@dataclass(frozen=True, eq=False, repr=False)
class Applicability:
    """The dissimilarity of new rows to the training rows, as returned by `applicability`."""

    di: Distances
    """The dissimilarity index of each new row: NaN if a feature is missing, and infinite for a
    category, or a value of a constant feature, that is absent from training."""
    threshold: float
    train_di: Distances
    """The index of each row of the study in the fold that assesses it, or NaN."""
    mean_distance: float
    study: Study
    xy: Points | None
    """The coordinates of the new rows in the study's metres, if they have any."""

    @property
    def inside(self) -> NDArray[np.bool_]:
        """Whether the validated error applies to each new row."""
        return self.di <= self.threshold

    def __repr__(self) -> str:
        missing_count = np.isnan(self.di).sum()
        return (
            f"{self.inside.sum():,} of {len(self.di):,} new rows ({self.inside.mean():.0%}) are "
            f"inside the area of applicability: dissimilarity at most {self.threshold:.3g}."
            + (f" Missing features put {missing_count:,} outside." if missing_count else "")
        )


def applicability(
    study: Study, folds: Folds | None, new: pd.DataFrame, weights: Weights | None = None
) -> Applicability:
    """Find the new rows that are as similar to the training rows as the assessed rows were.

    Parameters
    ----------
    study : Study
    folds : Folds or None
        The one design whose error is reported. With None, each row is compared with all others.
    new : DataFrame
        The rows to predict, with the study's features.
    weights : mapping, Series or sequence of float, optional
        Multipliers of the standardized features, such as importances: by name, or in the order of
        `study.features`.

    Returns
    -------
    Applicability
        `inside` marks the new rows whose dissimilarity index `di` is at most `threshold`.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> study = lk.Study(pd.DataFrame({"ndvi": [0.2, 0.3, 0.5, 0.6]}))
    >>> lk.applicability(study, None, pd.DataFrame({"ndvi": [0.35, 0.95]})).inside.tolist()
    [True, False]
    """
    if not isinstance(new, pd.DataFrame) or new.empty:
        raise LabkitError("new must be a DataFrame with rows, and the study's features.")
    return _fit_applicability(study, folds, weights, len(new))(new)


def write_applicability(
    study: Study,
    folds: Folds | None,
    raster: str | Path,
    path: str | Path,
    weights: Weights | None = None,
    *,
    bands: Sequence[str] | None = None,
) -> float:
    """Map the area of applicability of a GeoTIFF, tile by tile. It needs the extra ``raster``.

    Parameters
    ----------
    study, folds, weights
        As for `applicability`.
    raster : str or Path
        A GeoTIFF with a band for each feature.
    path : str or Path
        The GeoTIFF to create, on the same grid, with the bands ``dissimilarity`` and ``inside``
        (1 or 0). A cell that lacks a feature is NaN in both. Only such a map is ever replaced.
    bands : sequence of str, optional
        The name of each band of `raster`, in order. By default, the descriptions in the file.

    Returns
    -------
    float
        The fraction of the cells with every feature that are inside the area.

    Examples
    --------
    >>> import pandas as pd, labkit as lk, rioxarray, xarray
    >>> cells = xarray.DataArray([[0.3, 0.4], [0.5, 0.95]], {"y": [15, 5], "x": [5, 15]})
    >>> cells.rio.to_raster("ndvi.tif")
    >>> study = lk.Study(pd.DataFrame({"ndvi": [0.2, 0.3, 0.5, 0.6]}))
    >>> lk.write_applicability(study, None, "ndvi.tif", "area.tif", bands=["ndvi"])
    0.75
    """
    if (path := Path(path)).exists():
        with open_raster(path) as existing:
            if existing.attrs.get("made_by") != "labkit":
                raise LabkitError(f"{path} exists, and labkit did not write it. Use another name.")
    with open_raster(raster) as source, stage_directory(path.parent) as temp_directory:
        names = list(bands or (band.attrs.get("long_name") or key for key, band in source.items()))
        if not len(names) == len(set(names)) == len(source):
            raise LabkitError(f"bands= needs {len(source)} distinct names, not {names}.")
        required = _read_weights(study, weights).index
        if missing := [name for name in required if not match_name(names, name)]:
            raise LabkitError(
                f"{raster} has the bands {format_list(names, 10)}, and none for "
                f"{format_list(missing)}. Name each band in order with bands=[...]."
            )
        score_rows, counts = _fit_applicability(study, folds, weights), np.zeros(2)
        with create_raster(temp_directory / path.name, source, len(_LAYERS)) as output:
            for window, values in iter_tiles(source):
                result = score_rows(pd.DataFrame(values, columns=names))
                layers = np.where(np.isnan(result.di), np.nan, [result.di, result.inside])
                output.write(layers.reshape(2, window.height, window.width), window=window)
                counts += result.inside.sum(), np.count_nonzero(~np.isnan(result.di))
            output.descriptions = _LAYERS
            output.update_tags(made_by="labkit", threshold=result.threshold)
        if not counts[1]:
            raise LabkitError(f"No cell of {raster} has every feature. Check its nodata value.")
    return float(counts[0] / counts[1])


def _fit_applicability(
    study: Study, folds: Folds | None, weights: Weights | None, new_count: int = 0
) -> Callable[[pd.DataFrame], Applicability]:
    """Compute the threshold once, and return a function that scores a table of new rows."""
    weight = _read_weights(study, weights)
    inputs, rows = study.encoded_inputs[weight.index], study.sort_by_id(study.rows)
    if len(rows := rows[inputs.notna().all(axis="columns").to_numpy()[rows]]) < 2:
        raise LabkitError(
            f"Only {pluralize(len(rows), 'row')} of the study has every feature. Impute the "
            f"rest, or give a weight of 0 to {format_list(inputs.columns[inputs.isna().any()])}."
        )
    inputs = inputs.iloc[rows]
    train = np.hstack([_scale_feature(inputs[n], inputs[n][:1], weight[n])[0] for n in inputs])
    pair_count = len(train) * (len(train) + new_count)
    if train.shape[1] > _MAX_TREE_DIMENSIONS and pair_count > MAX_COMPARISONS:
        raise LabkitError(
            f"{train.shape[1]} feature columns need {pair_count:.1e} comparisons, and the limit is "
            f"{MAX_COMPARISONS:.0e}. Use fewer rows, or at most {_MAX_TREE_DIMENSIONS} columns."
        )
    scale, train_di = _compute_mean_distance(train), np.full(len(study.data), np.nan)
    train_di[rows] = _compute_fold_distances(study, folds, rows, train) / scale
    if not len(assessed_di := train_di[~np.isnan(train_di)]):
        raise LabkitError("No fold has complete rows in both roles. Impute the missing features.")
    low, high = np.percentile(assessed_di, [25, 75])
    threshold = float(min(high + 1.5 * (high - low), assessed_di.max()))

    def score_rows(new: pd.DataFrame) -> Applicability:
        parts = [_scale_feature(inputs[n], new[find_column(new, n)], weight[n])[1] for n in inputs]
        di = np.abs(queries := np.hstack(parts)).max(axis=1)  # NaN or inf wherever a feature is
        di[np.isfinite(di)] = _query_nearest(train, queries[np.isfinite(di)]) / scale
        return Applicability(di, threshold, train_di, scale, study, project_table(study, new))

    return score_rows


def _read_weights(study: Study, values: Weights | None) -> pd.Series:
    """Return the positive weights, indexed by feature."""
    features = list(study.encoded_inputs)
    if isinstance(values, pd.DataFrame):
        values = values.set_index(find_column(values, "feature"))[find_column(values, "weight")]
    weights = pd.Series(1.0, features) if values is None else parse_numbers(pd.Series(values))
    if isinstance(weights.index, pd.RangeIndex) and len(weights) == len(features):
        weights.index = features
    if set(weights.index) != set(features) or not weights.index.is_unique:
        raise LabkitError(
            f"weights has {format_list(weights.index, 10)}, but the features are "
            f"{format_list(features, 10)}. Give one weight for each."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise LabkitError("weights must be numbers of 0 or more, and not all 0.")
    return weights[weights > 0]


def _scale_feature(train: pd.Series, new: pd.Series, weight: float) -> tuple[Points, Points]:
    """Standardize one feature of both tables by the training rows. Labels are one-hot encoded."""
    if train.dtype.kind == "f":
        points, queries = train.to_numpy()[:, None], parse_numbers(new).to_numpy()[:, None]
        if np.isnan(queries).all() and new.notna().any():
            raise LabkitError(f"'{new.name}' holds numbers in the study, but text in the new rows.")
    else:
        codes, levels = pd.factorize(train, sort=True)
        if len(levels) > MAX_LEVELS:
            raise LabkitError(f"'{train.name}' has over {MAX_LEVELS} categories. Give it weight 0.")
        new_codes, labels = pd.factorize(new)
        indices = match_labels(pd.Series(levels), pd.Series(labels).map(format_label))
        one_hot = np.eye(len(levels))
        encoded = np.where(indices[:, None] < 0, np.inf, one_hot[indices])
        points, queries = one_hot[codes], np.vstack([encoded, one_hot[:1] * np.nan])[new_codes]
    if not np.ptp(points):
        return points * 0, np.where(np.abs(queries - points[0]) > 0, np.inf, queries - points[0])
    mean, factor = points.mean(axis=0), weight / points.std(axis=0, ddof=1)
    return (points - mean) * factor, (queries - mean) * factor


def _compute_mean_distance(train: Points) -> float:
    """Return the mean pairwise distance. It only sets the index's unit, so a sample suffices."""
    from scipy.spatial.distance import cdist, pdist

    sample = subsample_evenly(train, 20_000)
    chunks = (np.split(sample[start:], [100]) for start in range(0, len(sample), 100))
    if not (total := sum(pdist(chunk).sum() + cdist(chunk, rest).sum() for chunk, rest in chunks)):
        raise LabkitError("No feature varies among the training rows, so none can be compared.")
    return float(total / (len(sample) * (len(sample) - 1) / 2))


def _compute_fold_distances(
    study: Study, folds: Folds | None, rows: Rows, train: Points
) -> Distances:
    """Return the feature distance from each of `rows` to the training rows of its fold."""
    if folds is None:
        unique, inverse, counts = np.unique(train, axis=0, return_inverse=True, return_counts=True)
        return np.where(counts > 1, 0, _query_nearest(unique, None)).take(inverse.ravel())
    folds = Folds.join(folds).on(study)
    if len(folds.designs) > 1:
        raise LabkitError(
            f"The threshold belongs to one design, but folds has {format_list(folds.designs)}. "
            f"Select the one whose error you report, as in folds['{folds.designs[-1]}']."
        )
    require_separate_roles(folds)
    distances = np.full(len(rows), np.nan)
    for fold in folds:
        is_train, is_assess = np.isin(rows, fold.train), np.isin(rows, fold.assess)
        if is_train.any():
            nearest = _query_nearest(train[is_train], train[is_assess])
            distances[is_assess] = np.fmin(distances[is_assess], nearest)
    return distances


def _query_nearest(points: Points, queries: Points | None) -> Distances:
    """Return each query's distance to `points` or, without queries, each point's to the others."""
    from sklearn.neighbors import NearestNeighbors

    use_tree = points.shape[1] <= _MAX_TREE_DIMENSIONS
    if queries is not None and (use_tree or len(queries) <= 8):
        return get_nearest_chords(points, queries)
    search = NearestNeighbors(n_neighbors=1, algorithm="kd_tree" if use_tree else "brute")
    nearest = points[search.fit(points).kneighbors(queries, return_distance=False)[:, 0]]
    # The search computes distances from dot products, which lose precision for close rows.
    return np.asarray(np.linalg.norm(nearest - (points if queries is None else queries), axis=1))
