"""The fixed model, and the feature encoding of the default model."""

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from labkit.exceptions import LabkitError
from labkit.study import Task

Estimator: TypeAlias = Any
"""A scikit-learn estimator. Importing its base class would slow the import of every rubric."""

# No subsampling and fine bins keep predictions reproducible, which marking by refit requires.
FIXED_PARAMETERS = {
    "n_estimators": 200,
    "learning_rate": 0.05,
    "max_depth": 3,
    "min_child_weight": 3,
    "reg_lambda": 1,
    "subsample": 1,
    "colsample_bytree": 1,
    "max_bin": 512,
    "random_state": 42,
    "n_jobs": 1,
}


def fixed_model(task: Task = "regression") -> Estimator:
    """Return the untuned XGBoost model that stays constant while the validation design changes.

    Parameters
    ----------
    task : {"regression", "classification"}
        The kind of target.

    Returns
    -------
    XGBRegressor or XGBClassifier
        An unfitted estimator.

    Examples
    --------
    >>> import labkit as lk
    >>> lk.fixed_model().max_depth
    3
    """
    if task not in ("regression", "classification"):
        raise LabkitError(f"task must be 'regression' or 'classification', not {task!r}.")
    try:
        from xgboost import XGBClassifier, XGBRegressor
    except (ValueError, OSError) as error:  # XGBoostError, a ValueError: the library did not load
        remedy = "`brew install libomp`" if sys.platform == "darwin" else "your package manager"
        raise LabkitError(
            "XGBoost could not load its compiled library, which usually means that the OpenMP "
            f"runtime is missing. Install it with {remedy}, then try again."
        ) from error
    return (XGBRegressor if task == "regression" else XGBClassifier)(**FIXED_PARAMETERS)


def make_default_model(inputs: pd.DataFrame, task: Task) -> Estimator:
    """Return the fixed model, after a fold-local one-hot encoder if any feature is not float."""
    label_indices = [index for index, dtype in enumerate(inputs.dtypes) if dtype.kind != "f"]
    if not label_indices:
        return fixed_model(task)
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(
        handle_unknown="ignore", max_categories=32, sparse_output=False, dtype=np.float32
    )
    transformer = make_column_transformer((encoder, label_indices), remainder="passthrough")
    return make_pipeline(transformer, fixed_model(task))


def limit_threads(estimator: Estimator) -> AbstractContextManager[Any]:
    """Hold XGBoost to ``n_jobs=1``, which it ignores while it builds its training matrix.

    Starting a thread per core for that doubles the cost of a small fit.
    """
    if hasattr(estimator, "get_booster") and getattr(estimator, "n_jobs", None) == 1:
        return cast(AbstractContextManager[Any], _find_openmp_libraries().limit(limits=1))
    return nullcontext()


@cache
def _find_openmp_libraries() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def get_target_scaling(target: NDArray[np.float64]) -> tuple[float, float]:
    """Return the mean and standard deviation if XGBoost needs `target` standardized, else (0, 1).

    XGBoost computes in float32 and ignores gains below 1e-6, so it would learn nothing from a flux
    in kg/m²/s. Any other target is unchanged, and gets exactly the predictions of `fixed_model`.
    """
    mean, spread = float(target.mean()), float(target.std())
    is_in_range = 0.01 <= spread <= 1e12 and abs(mean) <= 1e4 * spread
    return (0, 1) if is_in_range else (mean, spread or 1)


def encode_features(inputs: pd.DataFrame, reference: pd.DataFrame) -> NDArray[np.float32]:
    """Convert `inputs` to a float matrix, with labels as their sorted index in `reference`."""
    matrix = np.empty(inputs.shape, np.float32)
    for index, (name, values) in enumerate(inputs.items()):
        if values.dtype.kind != "f":
            labels = reference[name].factorize(sort=True)[1]
            values = np.where(values.isna(), np.nan, labels.get_indexer(values))
        matrix[:, index] = values
    return matrix
