"""Refit the rubric's model, unless a fit or its predictions are cached for the same inputs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.designs.registry import Fold
from labkit.evaluation.fitting import FittedModel, FoldFit, Trainer, make_trainer
from labkit.exceptions import LabkitError
from labkit.study import Rows, Study

MIN_PARALLEL_ROWS = 5000
MAX_CACHED_FITS = 128
MAX_STORED_VALUES = 1_000_000  # per student, or about 20 MB of JSON
_FITS: dict[str, FittedModel] = {}
"""The fits by content, least recently used first. Checkpoints and students share them."""


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits the rubric's model on a study, with training rows in id order."""

    study: Study
    build_model: Callable[[], Any]
    """Returns the model, or None for the default. Deferred, since it may read a student's file."""
    refits: dict[str, Any]
    """The predictions and baseline of each refit, by a digest of its inputs, as JSON values."""

    @cached_property
    def target(self) -> NDArray[Any]:
        """The target of every row: floats, or class codes."""
        observed = self.study.observed
        return np.asarray(observed if self.study.task == "regression" else observed.cat.codes)

    @cached_property
    def trainer(self) -> Trainer:
        """The trainer of the rubric's model on the study's features."""
        return self.build_trainer()

    def build_trainer(self, model: Any = None, inputs: pd.DataFrame | None = None) -> Trainer:
        """Return a trainer of `model` on `inputs`; by default, the rubric's and the study's."""
        model = self.build_model() if model is None else model
        inputs = self.study.encoded_inputs if inputs is None else inputs
        # A pipeline may select columns by name. XGBoost reads an array much faster than a frame.
        needs_frame = model is None or hasattr(model, "steps")
        trainer = make_trainer(self.study, model, inputs if needs_frame else inputs.to_numpy())
        ranks = np.argsort(self.study.sort_by_id(np.arange(len(inputs))))
        return replace(trainer, row_ranks=ranks)

    def predict_rows(
        self, train_rows: Rows, rows: Rows | pd.DataFrame, trainer: Trainer | None = None
    ) -> FoldFit:
        """Fit `trainer`, by default the rubric's, and predict `rows`: indices or features."""
        trainer = trainer or self.trainer
        fit_key = _compute_fit_key(trainer, train_rows)
        inputs = rows if isinstance(rows, pd.DataFrame) else trainer.inputs.take(rows, axis=0)
        if not (refit := self.refits.get(key := joblib.hash((fit_key, inputs)))):
            try:
                fitted = _FITS.pop(fit_key, None) or trainer.fit(train_rows)
            except ValueError as error:
                raise LabkitError(f"The model cannot be refitted on one fold: {error}") from error
            _FITS[fit_key] = replace(fitted, trainer=replace(trainer, inputs=None, encode=None))
            for old_key in list(_FITS)[:-MAX_CACHED_FITS]:
                _FITS.pop(old_key, None)
            refit = replace(fitted, trainer=trainer).predict(rows).tolist(), fitted.baseline
            if sum(len(item[0]) for item in [refit, *self.refits.values()]) <= MAX_STORED_VALUES:
                self.refits[key] = refit
        return FoldFit(np.array(refit[0]), refit[1])

    def prefit_folds(self, folds: Iterable[Fold]) -> None:
        """Fit `folds` in parallel, if the table is large enough for that to be faster."""
        if len(self.study.rows) > MIN_PARALLEL_ROWS:
            distinct_folds = {fold.train.tobytes(): fold for fold in folds}.values()
            joblib.Parallel(-1, prefer="threads")(map(joblib.delayed(self.predict), distinct_folds))

    def predict(self, fold: Fold, model: Any = None) -> NDArray[Any]:
        """Return the predictions of `model`, by default the rubric's, for `fold.assess`."""
        trainer = None if model is None else self.build_trainer(model)
        return self.predict_rows(fold.train, fold.assess, trainer).prediction


def _compute_fit_key(trainer: Trainer, train_rows: Rows) -> str:
    rows = train_rows[np.argsort(np.asarray(trainer.row_ranks)[train_rows], kind="stable")]
    parameters = trainer.model.get_params()
    # A class or function of a rubric has a `__module__` that changes with the rubric's code.
    modules = [getattr(value, "__module__", "") for value in parameters.values()]
    settings = repr((type(trainer.model), parameters, modules, trainer.scales_target))
    weights = None if trainer.weights is None else trainer.weights[rows]
    data = trainer.inputs.take(rows, axis=0), trainer.target[rows], trainer.class_labels
    return str(joblib.hash((settings, data, weights)))
