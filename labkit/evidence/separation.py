"""Tabulate the distance between each fold's roles, and the cost of its buffer."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from labkit.designs.distances import iter_fold_distances
from labkit.designs.folds import Folds, count_roles


def separation(folds: Folds | Iterable[Folds]) -> pd.DataFrame:
    """Measure each fold's size, buffer cost and distance from assessed rows to training rows.

    Parameters
    ----------
    folds : Folds or iterable of Folds
        Designs on a study with coordinates.

    Returns
    -------
    DataFrame
        One row per fold, with its row counts and:

        - `size_ratio`: its number of assessed rows, divided by the design's mean.
        - `buffer_cost`: the fraction of training rows that the buffer excludes.
        - `nearest_m`, `median_m`: the minimum and the median distance from an assessed row to the
          nearest training row. The median uses at most 5,000 rows.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> table = pd.DataFrame({"x": [0, 900, 1000, 2000], "y": 0, "farm": list("aabb")})
    >>> folds = lk.leave_group_out(lk.Study(table, site="farm", x="x", y="y"))
    >>> lk.separation(folds)["nearest_m"].tolist()
    [100.0, 100.0]
    """
    table = count_roles(folds := Folds.join(folds))
    table["size_ratio"] = table["n_assess"] / table.groupby("design")["n_assess"].transform("mean")
    table["buffer_cost"] = table["n_buffer"] / (table["n_train"] + table["n_buffer"])
    distances = [(minimum, np.median(sample)) for minimum, sample in iter_fold_distances(folds)]
    table[["nearest_m", "median_m"]] = distances
    return table
