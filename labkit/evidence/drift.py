"""Compare the distribution of each fold's assessed rows with that of its training rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray

from labkit.designs.folds import Folds
from labkit.designs.registry import Fold
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column
from labkit.study import Study

Values = NDArray[Any]
"""Floats with NaN for missing values, or integer label codes with -1."""
Sample = tuple[Values, Values]
"""The non-missing values of a column in one role, and the target in the same rows."""
COLUMNS = [
    *("design", "fold", "column", "role", "n_train", "n_assess"),
    *("train_missing", "assess_missing", "train_min", "train_max", "assess_min", "assess_max"),
    *("train_mean", "assess_mean", "outside", "distance"),
    *("train_relation", "assess_relation", "relation_shift"),
]


def drift_table(folds: Folds | Iterable[Folds], metadata: Sequence[str] = ()) -> pd.DataFrame:
    """Compare the training and assessed values of each feature and the target, in each fold.

    The table describes change. Use `evaluate` to measure whether the change reduces accuracy.

    Parameters
    ----------
    folds : Folds or iterable of Folds
    metadata : sequence of str, optional
        Further columns to compare, such as a sensor id.

    Returns
    -------
    DataFrame
        One row per fold and column, with counts, missing fractions, ranges, means and:

        - `outside`: the fraction of assessed values outside the training range or labels.
        - `distance`: from 0 for equal distributions to 1 for disjoint ones. It is the
          Kolmogorov-Smirnov statistic for numbers, and the total variation distance for labels.
        - `train_relation`, `assess_relation`: the association with the target. It is Pearson's r
          for numbers, the correlation ratio for labels, and Cramér's V for a class target.
        - `relation_shift`: the mean of the assessed target minus its prediction from this column
          alone. For classes, it is the fraction of rows that must change class to match.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> table = pd.DataFrame({"year": [2024, 2024, 2025, 2025], "ndvi": [0.2, 0.4, 0.3, 0.9]})
    >>> folds = lk.chronological_holdout(lk.Study(table, features=["ndvi"], time="year"))
    >>> lk.drift_table(folds)[["outside", "distance"]].to_numpy().tolist()
    [[0.5, 0.5]]
    """
    folds = Folds.join(folds)
    study = folds.study
    tables = {"feature": study.encoded_inputs} if study.features else {}
    tables |= {"target": study.observed.to_frame(study.target)} if study.target else {}
    names = [metadata] if isinstance(metadata, str) else metadata
    names = [find_column(study.data, name) for name in names]
    if names := [name for name in names if name not in (*study.features, study.target)]:
        tables["metadata"] = Study(study.data, features=names).encoded_inputs
    if not tables:
        raise LabkitError("There is nothing to compare. Pass target= or features= to Study.")
    columns = [(name, role, _encode_values(t[name])) for role, t in tables.items() for name in t]
    target = _encode_values(study.observed) if study.target else None
    # Sorting releases the GIL, but the thread overhead pays off only on a large table.
    parallel = Parallel(-1 if len(study.rows) > 50_000 else 1, prefer="threads")
    jobs = (delayed(_compare_roles)(fold, *column, target) for fold in folds for column in columns)
    return pd.DataFrame(parallel(jobs), columns=COLUMNS)


def _encode_values(values: pd.Series) -> Values:
    return np.asarray(values if values.dtype.kind == "f" else pd.factorize(values)[0])


def _compare_roles(
    fold: Fold, name: str, role: str, values: Values, target: Values | None
) -> dict[str, Any]:
    from scipy.stats import ks_2samp

    row: dict[str, Any] = {"design": fold.design, "fold": fold.name, "column": name, "role": role}
    is_numeric, samples = values.dtype.kind == "f", []
    for side, rows in (("train", fold.train), ("assess", fold.assess)):
        valid_rows = rows[~np.isnan(values[rows]) if is_numeric else values[rows] >= 0]
        samples.append((x := values[valid_rows], x if target is None else target[valid_rows]))
        row[f"n_{side}"] = len(rows)
        row[f"{side}_missing"] = 1 - len(x) / len(rows) if len(rows) else np.nan
        if is_numeric and len(x):
            row |= {f"{side}_min": x.min(), f"{side}_max": x.max(), f"{side}_mean": x.mean()}
    (train, _), (assess, _) = samples
    if not (len(train) and len(assess)):
        return row
    if is_numeric:
        row["outside"] = np.mean((assess < train.min()) | (assess > train.max()))
        with np.errstate(all="ignore"):  # the unused p-value is undefined for single rows
            row["distance"] = ks_2samp(train, assess, method="asymp").statistic
    else:
        before, after = (np.bincount(x, minlength=values.max() + 1) / len(x) for x, _ in samples)
        row |= {"outside": after[before == 0].sum(), "distance": np.abs(after - before).sum() / 2}
    if target is None or role == "target":
        return row
    compare = _compare_linear_fits if is_numeric else _compare_group_means
    relations = (compare if target.dtype.kind == "f" else _compare_class_tables)(samples)
    return row | dict(zip(COLUMNS[-3:], relations, strict=True))


def _compare_linear_fits(samples: list[Sample]) -> list[float]:
    """Return Pearson's r in each role, and the mean residual from the training regression line."""
    from scipy.stats import linregress

    fits = [linregress(x, y) if np.ptp(x) and np.ptp(y) else None for x, y in samples]
    x_shift, y_shift = (new.mean() - old.mean() for old, new in zip(*samples, strict=True))
    slope = fits[0].slope if fits[0] else 0
    return [*(fit.rvalue if fit else np.nan for fit in fits), y_shift - slope * x_shift]


def _compare_group_means(samples: list[Sample]) -> list[float]:
    """Return the correlation ratio in each role, and the mean residual from the training means."""
    (_, train_y), (assess_x, assess_y) = samples
    means = [pd.Series(y).groupby(x).mean() for x, y in samples]
    ratios = (
        mean[x].std(ddof=0) / y.std() if np.ptp(x) and np.ptp(y) else np.nan
        for mean, (x, y) in zip(means, samples, strict=True)
    )
    return [*ratios, assess_y.mean() - means[0].reindex(assess_x, fill_value=train_y.mean()).mean()]


def _compare_class_tables(samples: list[Sample]) -> list[float]:
    """Return Cramér's V in each role, and the distance from the training class proportions."""
    from scipy.stats.contingency import association, crosstab

    x, y = map(np.concatenate, zip(*samples, strict=True))
    if x.dtype.kind == "f":
        x = np.unique(np.quantile(samples[0][0], np.linspace(0.1, 0.9, 9))).searchsorted(x)
    before, after = crosstab(np.arange(len(x)) >= len(samples[0][0]), x, y).count
    tables = (counts[counts.any(axis=1)][:, counts.any(axis=0)] for counts in (before, after))
    associations = (association(table) if min(table.shape) > 1 else np.nan for table in tables)
    # A label that is absent from training gets the overall class proportions.
    prior = np.where(before.any(axis=1, keepdims=True), before, before.sum(axis=0))
    expected = prior / prior.sum(axis=1, keepdims=True) * after.sum(axis=1, keepdims=True)
    return [*associations, np.abs(after - expected).sum() / 2 / after.sum()]
