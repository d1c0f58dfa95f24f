"""Per-class results, which mark the classes that the data cannot validate."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from labkit._utils.arguments import require_integer, require_metres
from labkit._utils.messages import format_distance, pluralize
from labkit.designs.folds import Folds
from labkit.evaluation.cross_validation import Evaluation, require_classes, require_evaluation
from labkit.spatial.distances import find_unique_points, get_diagonal, get_nearest_distances
from labkit.spatial.projection import Points
from labkit.study import Rows


def class_results(
    result: Evaluation, *, min_places: int = 3, apart: float | None = None
) -> pd.DataFrame:
    """Return recall, precision and F1 for each design and class, or "unmeasured" and the reason.

    There is no mean over classes, since it would hide the unmeasured ones.

    Parameters
    ----------
    result : Evaluation
        The evaluation of a classification study.
    min_places : int
        The minimum number of separate locations, and of assessed rows, of a measured class.
        Without coordinates, locations are blocks or sites.
    apart : float, optional
        The distance in metres beyond which locations are separate. The default is the larger of
        the block size and 2% of the data's diagonal.

    Returns
    -------
    DataFrame
        One row per design and class.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation").eval("tall = vegetation_height_cm > 33")
    >>> study = lk.Study(data, "tall", ["uav_height_p95"], site="site")
    >>> lk.class_results(lk.evaluate(study, lk.leave_group_out(study)))["status"].tolist()
    ['measured', 'measured']
    """
    require_evaluation(result)
    study = result.study
    require_classes(study)
    require_integer("min_places", min_places, 1)
    count_locations, noun, qualifier = _make_location_counter(result.folds, min_places, apart)
    classes, reasons = study.observed.iloc[study.rows], {}
    for name, indices in classes.groupby(classes.array, observed=True).indices.items():
        count = count_locations(study.rows[indices])
        shortfall = f"Found in {pluralize(count, noun)}{qualifier}, and {min_places} are needed."
        reasons[name] = shortfall if count < min_places else ""
    tables = (_score_classes(result, name, reasons, min_places) for name in result.folds.designs)
    return pd.DataFrame(chain.from_iterable(tables))


def _score_classes(
    result: Evaluation, design: str, reasons: dict[str, str], min_rows: int
) -> Iterator[dict[str, object]]:
    classes, folds = result.study.observed.array, result.folds[design]
    count_classes = partial(np.bincount, minlength=len(classes.categories))
    assessed = np.array([count_classes(classes.codes[fold.assess]) for fold in folds])
    trained = np.array([count_classes(classes.codes[fold.train]) for fold in folds])
    totals, unseen = assessed.sum(axis=0), (assessed * (trained == 0)).sum(axis=0)
    rows = result.predictions[result.predictions["design"] == design]
    observed, predicted = rows["observed"].array.codes, rows["prediction"].array.codes
    correct, predicted = count_classes(observed[observed == predicted]), count_classes(predicted)
    for name, reason in reasons.items():
        code = classes.categories.get_loc(name)
        total = totals[code]
        if not reason and total < min_rows:
            reason = f"Assessed in {pluralize(total, 'row')}, and {min_rows} are needed."
        if not reason and unseen[code] > total / 2:
            reason = f"{unseen[code]:,} of its {total:,} assessed rows had no example in training."
        true_positives = np.nan if reason else correct[code]
        yield {
            "design": design,
            "class": name,
            "n_assess": total,
            "n_folds": np.count_nonzero(assessed[:, code]),
            "recall": true_positives / max(total, 1),
            "precision": true_positives / (predicted[code] or np.nan),
            "f1": 2 * true_positives / max(total + predicted[code], 1),
            "status": "unmeasured" if reason else "measured",
            "reason": reason,
        }


def _make_location_counter(
    folds: Folds, min_count: int, apart: float | None
) -> tuple[Callable[[Rows], int], str, str]:
    """Return a function that counts the locations of rows, and a noun and qualifier for them."""
    study, xy = folds.study, folds.study.xy
    if apart is not None:
        require_metres("apart", apart)
        study.require_role("coordinates", "Counting locations by distance")
    # A study with fewer than min_count locations makes no claim about others, so rows are counted.
    if xy is not None:
        block_size = max(fold.info.get("size", 0) for fold in folds)
        distance = apart or max(block_size, get_diagonal(xy[study.rows]) / 50)
        count_points = partial(_count_separate_points, xy, distance, min_count)
        if apart or count_points(study.rows) >= min_count:
            return count_points, "separate place", f" (over {format_distance(distance)} apart)"
    for labels, noun in ((study.blocks, "block"), (study.sites, "site")):
        if labels is not None and _count_labels(labels, study.rows) >= min_count:
            return partial(_count_labels, labels), noun, ""
    return len, "row", ""


def _count_labels(labels: pd.Series, rows: Rows) -> int:
    return int(labels.iloc[rows].nunique())


def _count_separate_points(xy: Points, distance: float, max_count: int, rows: Rows) -> int:
    """Count, up to `max_count`, points that are pairwise over `distance` apart (farthest first).

    Counting blocks would overcount: one small patch on a corner of the grid lies in four.
    """
    points = find_unique_points(xy[rows])[0]
    start = points[[get_nearest_distances(points[:1], points).argmax()]]
    distances, count = get_nearest_distances(start, points), 1
    while count < max_count and distances.max() > distance:
        farthest = points[[distances.argmax()]]
        distances = np.minimum(distances, get_nearest_distances(farthest, points))
        count += 1
    return count
