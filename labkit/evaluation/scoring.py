"""Apply scikit-learn's scorers and metric functions to stored predictions."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import signature
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray

from labkit._utils.messages import format_suggestion
from labkit.exceptions import LabkitError
from labkit.study import Rows, Study

Metric = str | Callable[..., float]
Metrics = Metric | Iterable[Metric] | Mapping[str, Metric]
RESPONSE_METHODS = {"y_prob": "predict_proba", "y_score": "decision_function"}


@dataclass(frozen=True, eq=False)
class StoredModel:
    """The outputs for some rows, as an estimator that scorers can call. Classes are codes."""

    prediction: NDArray[Any]
    score: Any
    probabilities: Any
    labels: Any
    """The user's value for each class code, which scorers receive; None for regression."""

    def compute_class_metrics(self, observed: Rows, weights: Any, positive: int) -> dict[str, Any]:
        """Return the metrics that a rare class affects. An area needs two observed classes."""
        from sklearn.metrics import average_precision_score, roc_auc_score

        totals, probabilities = np.bincount(observed, weights), self.probabilities
        classes, row = np.flatnonzero(totals), dict[str, Any]()

        def average_areas(function: Any, scores: Mapping[Any, Any]) -> Any:
            areas = (function(observed == c, v, sample_weight=weights) for c, v in scores.items())
            return np.mean(list(areas)) if len(classes) > 1 else np.nan

        if self.score is not None:
            scores = {positive: self.score if positive else -self.score}
            row["auc"] = average_areas(roc_auc_score, scores)
            row["pr_auc"] = average_areas(average_precision_score, scores)
        elif probabilities is not None:
            scores = {code: probabilities[:, code] for code in classes.tolist()}
            row["pr_auc"] = average_areas(average_precision_score, scores)
        hits = np.bincount(observed, weights * (observed == self.prediction))
        row["balanced_accuracy"] = np.mean(hits[classes] / totals[classes])
        if probabilities is not None:
            squares = ((probabilities - np.eye(probabilities.shape[1])[observed]) ** 2).sum(axis=1)
            # As in scikit-learn, a binary score counts one class only.
            row["brier"] = np.average(squares, weights=weights) / (1 if self.score is None else 2)
        return row

    def apply_scorer(self, scorer: Any, observed: Any, weights: Any, is_strict: bool) -> Any:
        """Return the score. A failure, as on a fold with one class, is NaN unless `is_strict`."""
        options = {"sample_weight": weights} if np.ptp(weights) else {}
        try:
            with nullcontext() if is_strict else catch_warnings(action="ignore"):
                return scorer(self, None, self._decode(observed), **options)
        except (ValueError, TypeError, AttributeError) as error:
            if is_strict:
                raise LabkitError(f"Cannot compute the metric {scorer}: {error}") from error
            return np.nan

    @property
    def classes_(self) -> Any:
        """The class labels, sorted as scikit-learn expects."""
        return np.sort(self.labels)

    def predict(self, features: object) -> Any:
        """Return the stored predictions."""
        return self._decode(self.prediction)

    def predict_proba(self, features: object) -> Any:
        """Return the stored probabilities, in the order of `classes_`."""
        if self.probabilities is None:
            raise ValueError("The model has no predict_proba method.")
        return self.probabilities[:, np.argsort(self.labels)]

    def decision_function(self, features: object) -> Any:
        """Return the stored score of the second of `classes_`, or else the probabilities."""
        if self.score is None:
            return self.predict_proba(features)
        return self.score if self.labels[0] < self.labels[1] else -self.score

    def _decode(self, values: Any) -> Any:
        return values if self.labels is None else self.labels[values]

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("regressor" if self.labels is None else "classifier", TargetTags(True))


def resolve_metrics(metrics: Metrics) -> dict[str, Callable[..., float]]:
    """Return a scorer(estimator, X, y) for each of `metrics`, by its column name."""
    if isinstance(metrics, Mapping):
        return {name: _make_scorer(metric) for name, metric in metrics.items()}
    scorers: dict[str, Callable[..., float]] = {}
    items = metrics if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
    for number, metric in enumerate(items, 1):
        name = metric if isinstance(metric, str) else getattr(metric, "__name__", "")
        scorers[name if name and name not in scorers else f"metric_{number}"] = _make_scorer(metric)
    return scorers


def get_positive_class(study: Study) -> int:
    """Return the code of the class whose PR-AUC counts: the second, unless text names a rare first.

    The alphabet says nothing about which of "flood" and "none" is the event.
    """
    is_text = study.data[study.target].dtype.kind in "OU"
    return int(not is_text or (study.observed.array.codes[study.rows] == 0).mean() >= 1 / 3)


def is_metric_function(metric: Metric) -> bool:
    """Whether `metric` takes (y_true, y_pred), unlike a scorer's (estimator, X, y)."""
    parameters = signature(metric).parameters if callable(metric) else {}
    required = [p for p in parameters.values() if p.kind == p.POSITIONAL_OR_KEYWORD]
    return "y_true" in list(parameters)[:1] or sum(p.default is p.empty for p in required) == 2


def compute_perfect_score(scorer: Callable[..., float], target: Any, labels: Any) -> Any:
    """Return the score of exact predictions, which shows whether more or less is better."""
    probabilities = score = None
    if labels is not None:
        target, probabilities = np.arange(len(labels)), np.eye(len(labels))
        score = probabilities[:, 1] if len(labels) == 2 else None
    model = StoredModel(target, score, probabilities, labels)
    return model.apply_scorer(scorer, target, np.ones(1), is_strict=True)


def _make_scorer(metric: Metric) -> Any:
    from sklearn.metrics import get_scorer, get_scorer_names, log_loss, make_scorer

    if not callable(metric) and metric not in get_scorer_names():
        hint = format_suggestion(str(metric), get_scorer_names())
        raise LabkitError(f"{metric!r} is not a scikit-learn scorer name or a function. {hint}")
    if not callable(metric) or not is_metric_function(metric):
        return get_scorer(metric)
    # The name of the second parameter says what it needs, except in log_loss before version 1.9.
    name = "y_proba" if metric is log_loss else list(signature(metric).parameters)[1]
    method = next((RESPONSE_METHODS[key] for key in RESPONSE_METHODS if key in name), "predict")
    return make_scorer(metric, response_method=method)
