"""Several models on the same folds, with paired intervals."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from labkit.designs.folds import Folds
from labkit.evaluation.claims import claim_matrix
from labkit.evaluation.cross_validation import evaluate
from labkit.evaluation.intervals import NO_INTERVAL
from labkit.evaluation.metrics import HEADLINE
from labkit.evaluation.units import make_clusters
from labkit.exceptions import LabkitError


def compare_models(
    models: Mapping[str, BaseEstimator | None], folds: Folds | Iterable[Folds], **options: Any
) -> pd.DataFrame:
    """Evaluate each model on the same folds, and compare it with the first, row by row.

    Parameters
    ----------
    models : dict
        Estimators by name; None is the default model. The first is the reference.
    folds : Folds or iterable of Folds
        One or more designs.
    **options
        The options of `evaluate`, such as `metrics` and `sample_weight`.

    Returns
    -------
    DataFrame
        A row per design and model: the MAE or accuracy with its 95% interval (`low`, `high`), the
        `gain` over the reference with its paired interval, a `verdict`, and the other metrics.

    Examples
    --------
    >>> import labkit as lk
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import Ridge
    >>> data = lk.load_fixture("vegetation")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], site="site")
    >>> models = {"mean": DummyRegressor(), "ridge": Ridge()}
    >>> lk.compare_models(models, lk.leave_group_out(study))["verdict"].tolist()
    ['reference', 'better']
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise LabkitError("models must name two or more estimators: {'a': Ridge(), 'b': Lasso()}.")
    folds, rows = Folds.join(folds), []
    results = {name: evaluate(folds.study, folds, m, **options) for name, m in models.items()}
    reference, metric = next(iter(results.values())), HEADLINE[folds.study.task]
    for design in folds.designs:
        claims = claim_matrix(folds[design], min_train=0, min_assess=0).claims
        claim = next((claim for claim in claims if claim.estimable), claims[0])
        positions = np.flatnonzero(reference.predictions["design"] == design)
        weights = reference.weights[positions]
        clusters = make_clusters(folds[design], weights, claim.site, claim.time)
        for name, result in results.items():
            losses = result.losses[positions]
            paired = clusters.compare_losses(name, losses, reference.losses[positions], metric)
            estimate, interval = clusters.estimate_score(losses, metric)
            row: dict[str, Any] = {"design": design, "model": name, metric: estimate}
            row["low"], row["high"] = interval or NO_INTERVAL
            row |= paired.to_row()
            if result is reference:
                row |= {"gain_low": 0.0, "gain_high": 0.0, "verdict": "reference"}
            rows.append(row | result.score_groups([positions])[0] | {"note": clusters.describe()})
    return pd.DataFrame(rows)
