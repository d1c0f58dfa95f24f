"""Metrics of a predictions table, per fold and pooled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.designs.folds import Folds
from labkit.study import Rows, Task

POOLED = "pooled"
HEADLINE = {"regression": "mae", "classification": "accuracy"}
LOSS_SIGNS = {"mae": 1, "accuracy": -1}
"""The factor that makes a lower value of each headline metric the better one."""


def compute_metrics(
    observed: NDArray[Any],
    prediction: NDArray[Any],
    baseline: NDArray[Any],
    task: Task,
    weights: NDArray[Any] | None = None,
) -> dict[str, Any]:
    """Return the metrics of some predictions. Classes are given as codes."""
    mean = partial(np.average, weights=weights)
    error, baseline_error = (mean(get_losses(observed, p, task)) for p in (prediction, baseline))
    if task == "regression":
        residuals = prediction - observed
        rmse, bias = np.sqrt(mean(residuals**2)), mean(residuals)
        metrics = {"mae": error, "rmse": rmse, "bias": bias, "baseline_mae": baseline_error}
    else:
        metrics = {"accuracy": 1 - error, "baseline_accuracy": 1 - baseline_error}
    skill = 1 - error / baseline_error if baseline_error else np.nan
    return {"n_assess": len(observed), **metrics, "skill": skill}


def get_losses(observed: NDArray[Any], prediction: NDArray[Any], task: Task) -> NDArray[Any]:
    """Return each row's absolute error, or 1 for a wrong class. A NaN prediction gives NaN."""
    errors = np.abs(np.subtract(prediction, observed, dtype=float))
    return np.asarray(errors if task == "regression" else np.sign(errors))


def build_metrics_table(folds: Folds, score_groups: Callable[[list[Rows]], Any]) -> pd.DataFrame:
    """Return a row per fold, followed by a pooled row for each design that has several."""
    ends = np.cumsum([len(fold.assess) for fold in folds])
    positions = dict(zip(folds, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    keys: list[dict[str, Any]] = []
    groups = []
    for design in folds.designs:
        for fold in (design_folds := folds[design]):
            name = f"'{POOLED}'" if fold.name == POOLED else fold.name  # a site can have any name
            keys.append({"design": design, "fold": name, "n_train": len(fold.train)})
            groups.append(positions[fold])
        if len(design_folds) > 1:
            keys.append({"design": design, "fold": POOLED})
            groups.append(np.concatenate([positions[fold] for fold in design_folds]))
    table = pd.DataFrame([k | s for k, s in zip(keys, score_groups(groups), strict=True)])
    return table.assign(n_train=table["n_train"].astype("Int64"))


def format_score(value: float) -> str:
    """Format `value` with up to three decimals, or three significant digits if it is small."""
    return f"{value:.3g}" if abs(value) < 0.01 else str(round(value, 3))
