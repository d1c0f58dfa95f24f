"""Fit a model on training rows and predict other rows. Every fit in labkit runs through here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from inspect import signature
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.designs.registry import Fold
from labkit.evaluation import models
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column
from labkit.io.numbers import parse_numbers
from labkit.study import Rows, Study

MAX_CLASSES = 200
MAX_PROBABILITY_CLASSES = 30
"""With more classes, the probabilities of every assessed row would take too much memory."""


@dataclass(frozen=True)
class FoldFit:
    """A fitted model's output for some rows. Classes are codes into the target's categories."""

    prediction: NDArray[Any]
    baseline: float
    """The training mean, or the most frequent training class."""
    score: NDArray[np.float64] | None = None
    """For a binary target, the probability or decision value of the second class."""
    probabilities: NDArray[np.float64] | None = None
    """A column per class code, if the model gives probabilities."""


Fits = dict[Fold, FoldFit]
OnFold = Callable[[Fold], object]


@dataclass(frozen=True, eq=False)
class Trainer:
    """A model with the features and target of every row, prepared once for many fits."""

    model: models.Estimator
    inputs: Any
    """A DataFrame or an array, as the model receives it."""
    target: NDArray[Any]
    """Floats, or class codes."""
    class_labels: NDArray[Any] | None
    """The user's value for each class code; None for regression."""
    row_ranks: Rows | None = None
    """The sort key of training rows; None passes them in the order given."""
    encode: Callable[[pd.DataFrame], Any] | None = None
    """Converts a DataFrame of features to the form of `inputs`."""
    scales_target: bool = False
    """Whether to standardize a regression target that is out of XGBoost's numeric range."""
    weights: NDArray[np.float64] | None = None
    """The sample weight of every row."""

    def fit(self, train_rows: Rows) -> FittedModel:
        """Fit a clone of the model on `train_rows`."""
        if self.row_ranks is not None:
            train_rows = train_rows[np.argsort(self.row_ranks[train_rows], kind="stable")]
        inputs, target = self.inputs.take(train_rows, axis=0), self.target[train_rows]
        weights = None if self.weights is None else self.weights[train_rows]
        if self.class_labels is None:
            offset, scale = models.get_target_scaling(target) if self.scales_target else (0, 1)
            regressor = self._fit_clone(inputs, (target - offset) / scale, weights)
            mean = float(np.average(target, weights=weights))
            return FittedModel(self, regressor, mean, offset=offset, scale=scale)
        codes = np.flatnonzero(counts := np.bincount(target, weights))
        # XGBoost accepts only the labels 0 to n - 1, of the classes in these rows.
        parts = [self.model, *self.model.get_params().values()]
        is_xgboost = any(hasattr(part, "get_booster") for part in parts)
        labels = np.arange(len(codes)) if is_xgboost else self.class_labels[codes]
        target = labels[codes.searchsorted(target)]
        estimator = self._fit_clone(inputs, target, weights) if len(codes) > 1 else None
        order = labels.argsort()
        return FittedModel(self, estimator, int(counts.argmax()), codes[order], labels[order])

    def _fit_clone(self, inputs: Any, target: NDArray[Any], weights: Any) -> Any:
        from sklearn.base import clone  # deferred, so that importing a rubric stays fast

        model, options = clone(self.model), {}
        name, estimator = getattr(model, "steps", [(None, model)])[-1]
        if weights is not None:
            # A penalty or min_child_weight would otherwise depend on the unit of the weights.
            option = f"{name}__sample_weight" if name else "sample_weight"
            options[option] = weights / weights.mean()
        with models.limit_threads(estimator):
            model.fit(inputs, target, **options)
        return model


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model fitted on one set of training rows."""

    trainer: Trainer
    estimator: Any
    """None if the training rows hold a single class."""
    baseline: float
    """The training mean, or the code of the most frequent training class."""
    class_codes: Any = None
    """The class code of each of `labels`; None for regression."""
    labels: Any = None
    """The labels that the estimator was given, sorted as the columns of its probabilities."""
    offset: float = 0
    scale: float = 1
    """A regression estimator predicts ``(target - offset) / scale``."""

    def predict(self, rows: Rows | pd.DataFrame) -> NDArray[Any]:
        """Predict floats or class codes, for row positions or for a DataFrame of features."""
        if self.estimator is None:
            return np.full(len(rows), self.baseline)
        prediction = np.ravel(self.estimator.predict(self._get_inputs(rows)))
        if len(prediction) != len(rows):
            raise LabkitError(f"it gave {len(prediction):,} predictions for {len(rows):,} rows.")
        if self.class_codes is None:
            values = prediction.astype(float) * self.scale + self.offset
            invalid, expected = prediction[~np.isfinite(values)], "finite number"
        else:
            indices = self.labels[:-1].searchsorted(prediction)
            values = self.class_codes[indices]
            invalid, expected = prediction[self.labels[indices] != prediction], "class"
        if len(invalid):
            raise LabkitError(f"it predicted {invalid[0]}, which is not a {expected}.")
        return np.asarray(values)

    def predict_fold(self, rows: Rows | pd.DataFrame) -> FoldFit:
        """Return the prediction with the baseline and, for classes, any score and probabilities."""
        labels, codes, estimator = self.trainer.class_labels, self.class_codes, self.estimator
        if labels is None or len(labels) > MAX_PROBABILITY_CLASSES:
            return FoldFit(self.predict(rows), self.baseline)
        score = probabilities = None
        if estimator is None or hasattr(estimator, "predict_proba"):
            probabilities = np.zeros((len(rows), len(labels)))
            inputs = self._get_inputs(rows)
            probabilities[:, codes] = 1 if estimator is None else estimator.predict_proba(inputs)
            score = probabilities[:, 1] if len(labels) == 2 else None
        elif len(labels) == 2 and hasattr(estimator, "decision_function"):
            score = estimator.decision_function(self._get_inputs(rows)) * (2.0 * codes[1] - 1)
        return FoldFit(self.predict(rows), self.baseline, score, probabilities)

    def _get_inputs(self, rows: Rows | pd.DataFrame) -> Any:
        if not isinstance(rows, pd.DataFrame):
            return self.trainer.inputs.take(rows, axis=0)
        return self.trainer.encode(rows) if self.trainer.encode else rows


def make_trainer(
    study: Study, model: models.Estimator = None, inputs: Any = None, sample_weight: Any = None
) -> Trainer:
    """Prepare `model` for fitting on `inputs`, by default the study's features.

    The default model gets its training rows in id order, so that its result is independent of the
    table's order. Any other model gets `inputs` and the rows unchanged, as in scikit-learn.
    """
    class_labels = get_class_labels(study)
    target = (study.observed if class_labels is None else study.observed.cat.codes).to_numpy()
    weights = None if sample_weight is None else _read_weights(study, sample_weight)
    make = partial(Trainer, target=target, class_labels=class_labels, weights=weights)
    if model is None and inputs is None and study.time and not study.features:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        constant = DummyRegressor() if class_labels is None else DummyClassifier()
        return make(constant, np.empty((len(target), 0)))
    if model is not None:
        _require_compatible_model(study, model, is_weighted=weights is not None)
        inputs = study.inputs if inputs is None else inputs
        return make(model, inputs, encode=np.asarray if isinstance(inputs, np.ndarray) else None)
    inputs = study.encoded_inputs if inputs is None else inputs
    encoder = partial(models.encode_features, reference=inputs)
    row_ranks = np.argsort(study.sort_by_id(np.arange(len(target))))
    model = models.make_default_model(inputs, study.task)
    return make(model, encoder(inputs), row_ranks=row_ranks, encode=encoder, scales_target=True)


def predict_folds(
    trainer: Trainer, folds: Iterable[Fold], n_jobs: int, on_fold: OnFold = lambda fold: None
) -> Fits:
    """Predict each fold's assessed rows. Folds with equal training rows share one fit."""
    # scikit-learn's own Parallel resets the global warning filters, which is not thread-safe.
    from joblib import Parallel, delayed
    from sklearn import get_config

    if n_jobs == 0:
        raise LabkitError("n_jobs cannot be 0. Use 1 for one fold at a time, or -1 for every core.")
    groups = defaultdict(list)
    for fold in folds:
        groups[sha256(fold.train.tobytes()).digest()].append(fold)
    fits: Fits = {}
    errors: list[LabkitError] = []
    config, pending = get_config(), takewhile(lambda _: not errors, groups.values())
    parallel = Parallel(n_jobs, prefer="threads", return_as="generator", pre_dispatch="n_jobs")
    outcomes = parallel(delayed(_predict_group)(trainer, group, config) for group in pending)
    for outcome, group in zip(outcomes, groups.values(), strict=False):
        if isinstance(outcome, LabkitError):
            errors.append(outcome)
        elif not errors:
            for fold, fit in zip(group, outcome, strict=True):
                fits[fold] = fit
                on_fold(fold)
    if errors:
        raise errors[0]
    return fits


def _predict_group(trainer: Trainer, folds: list[Fold], config: Any) -> list[FoldFit] | LabkitError:
    """Return an error instead of raising it, since joblib raises in order of completion."""
    from sklearn import config_context

    try:
        with config_context(**config):  # scikit-learn's configuration is local to a thread
            fitted = trainer.fit(folds[0].train)
            return [fitted.predict_fold(fold.assess) for fold in folds]
    except LabkitError as cause:
        return LabkitError(f"The model failed on {folds[0]}: {cause}")
    except (ValueError, TypeError) as cause:
        summary = str(cause).strip().partition("\n")[0]
        error = LabkitError(
            f"The model could not be fitted on {folds[0]}: {summary} If features contain text or "
            "missing values, put an encoder or imputer in a pipeline with it."
        )
        error.__cause__ = cause
        return error


def get_class_labels(study: Study) -> NDArray[Any] | None:
    """Return the user's value for each class, which options such as `class_weight` refer to."""
    observed = study.observed
    if study.task == "regression":
        return None
    names = observed.cat.categories
    if len(names) > MAX_CLASSES:
        raise LabkitError(
            f"'{study.target}' has {len(names):,} classes, and the limit is {MAX_CLASSES}. "
            "If it is a measurement, remove any units or words from its values."
        )
    values = study.data[study.target].groupby(observed.array, observed=False).first()
    labels = np.array(values.tolist())
    is_discrete = labels.dtype.kind in "biuU" or (labels.dtype.kind == "f" and not any(labels % 1))
    return labels if is_discrete else np.array(names, str)


def _read_weights(study: Study, values: Any) -> NDArray[np.float64]:
    """Return a weight per row of the table, from a column name or an array."""
    values = study.data[find_column(study.data, values)] if isinstance(values, str) else values
    weights = np.asarray(parse_numbers(pd.Series(values)), float)
    if len(weights) != len(study.data) or not all(0 < w < np.inf for w in weights[study.rows]):
        raise LabkitError(f"sample_weight must be positive in each of {len(study.data):,} rows.")
    return weights


def _require_compatible_model(study: Study, model: models.Estimator, is_weighted: bool) -> None:
    from sklearn.base import is_classifier, is_regressor

    if not (hasattr(model, "fit") and hasattr(model, "get_params")) or isinstance(model, type):
        raise LabkitError(f"model must be a scikit-learn estimator such as Ridge(), not {model!r}.")
    estimator = model.steps[-1][1] if hasattr(model, "steps") else model
    parameters = signature(estimator.fit).parameters.values()
    takes_weights = any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters)
    if is_weighted and not takes_weights:
        raise LabkitError(f"{estimator!r} takes no sample_weight. Omit it, or use another model.")
    other_task = "classification" if study.task == "regression" else "regression"
    if (is_classifier if other_task == "classification" else is_regressor)(model):
        raise LabkitError(
            f"The model is for {other_task}, but '{study.target}' was read as a {study.task} "
            f"target. Pass task='{other_task}' to Study, or choose another model."
        )
