"""Fit a model fold by fold, and keep every prediction."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labkit._utils.arguments import require_type
from labkit._utils.html_repr import HTMLReprMixin
from labkit.designs.folds import Folds
from labkit.designs.registry import decode_categories
from labkit.designs.roles import require_separate_roles
from labkit.evaluation import fitting, metrics, models, scoring
from labkit.evaluation.baselines import predict_baselines, read_baseline
from labkit.evaluation.intervals import Clusters, Comparison, Floats
from labkit.evaluation.metrics import HEADLINE, compute_metrics, get_losses
from labkit.exceptions import LabkitError
from labkit.io.columns import make_unique_name
from labkit.io.tables import write_table
from labkit.study import Rows, Study
from labkit.study.rows import group_indices

LEAD_DAYS = (1, 2, 3, 7, 14, 30, 90, 180, 365, 730)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(HTMLReprMixin):
    """A model's predictions for every assessed row of some folds, as `evaluate` returns them.

    Attributes
    ----------
    folds : Folds
        The folds that were fitted.
    predictions : DataFrame
        One row per assessed row of each fold, in the order of the folds.
    model : estimator
        The unfitted model that each fold cloned.
    probabilities : ndarray or None
        For up to 30 classes, a row per prediction and a column per class.
    baselines : DataFrame
        What each baseline predicts for each row of `predictions`; NaN where it does not apply.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], site="site")
    >>> lk.evaluate(study, lk.leave_group_out(study)).residuals("site")["n_assess"].tolist()
    [120, 120, 120, 120]
    """

    folds: Folds
    columns: Mapping[str, Any]
    """The arrays of `predictions`, from `observed` onwards. Scoring needs no row labels."""
    model: models.Estimator
    probabilities: Floats | None = field(default=None, kw_only=True)
    scorers: Mapping[str, Callable[..., float]] = field(default_factory=dict, kw_only=True)
    baseline_columns: Mapping[str, Floats] = field(default_factory=dict, kw_only=True)
    """The user's baseline by name, with a value or class code for every row of the table."""

    @property
    def study(self) -> Study:
        """The study that the folds split."""
        return self.folds.study

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The design, fold, id, time, site and block of each assessed row, then `columns`."""
        folds = self.folds
        indices = np.repeat(np.arange(len(folds)), [len(fold.assess) for fold in folds])
        table = {"design": pd.Index([fold.design for fold in folds]).take(indices)}
        table["fold"] = pd.Index([fold.name for fold in folds]).take(indices)
        reserved = (*table, *self.columns, "score", "sample_weight")
        rows = np.concatenate([fold.assess for fold in folds])
        for name, labels in self.study.get_context(rows, dates=True).items():
            table[make_unique_name(name, reserved)] = decode_categories(labels)
        return pd.DataFrame({**table, **self.columns}, copy=False)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row per fold, and a pooled row for each design that has several."""
        return metrics.build_metrics_table(self.folds, self.score_groups)

    @cached_property
    def baselines(self) -> pd.DataFrame:
        """A column per baseline, and a row for each of `predictions`."""
        designs, dtype = self.predictions.groupby("design").indices, self.study.observed.dtype
        tables = (pd.DataFrame(self._predict_baselines(key), rows) for key, rows in designs.items())
        table = pd.concat(tables).sort_index()
        if self.study.task == "regression":
            return table
        return table.fillna(-1).astype(int).apply(pd.Categorical.from_codes, dtype=dtype)

    @cached_property
    def values(self) -> Any:
        """The observed, prediction and baseline columns as an array's rows; classes as codes."""
        columns = (self.columns[name] for name in ("observed", "prediction", "baseline"))
        return np.array([c if self.study.task == "regression" else c.codes for c in columns])

    @cached_property
    def losses(self) -> Floats:
        """The absolute error of each prediction, or 1 for a wrong class."""
        return get_losses(self.values[0], self.values[1], self.study.task)

    @cached_property
    def weights(self) -> Floats:
        """The sample weight of each prediction."""
        return np.asarray(self.columns.get("sample_weight", np.ones(self.values.shape[1])))

    def compare_baselines(
        self, design: str, mask: Rows, clusters: Clusters
    ) -> dict[str, Comparison]:
        """Compare the model with each baseline that predicts any row of `design` in `mask`."""
        rows, task = np.flatnonzero(self.predictions["design"] == design)[mask], self.study.task
        return {
            name: clusters.compare_losses(name, self.losses[rows], losses, HEADLINE[task])
            for name, values in self._predict_baselines(design).items()
            if not np.isnan(losses := get_losses(self.values[0, rows], values[mask], task)).all()
        }

    def score_groups(self, groups: list[Rows]) -> list[dict[str, Any]]:
        """Return the metrics of each group of positions in `predictions`."""
        task, outputs = self.study.task, (self.columns.get("score"), self.probabilities)
        rows, labels = [], fitting.get_class_labels(self.study) if self.scorers else None
        positive = scoring.get_positive_class(self.study) if "score" in self.columns else 1
        for group in groups:
            observed, prediction, baseline = self.values.take(group, axis=1)
            weights, has_all_rows = self.weights[group], len(group) == len(self.weights)
            row = compute_metrics(observed, prediction, baseline, task, weights)
            scores, probabilities = (v if v is None else v[group] for v in outputs)
            stored = scoring.StoredModel(prediction, scores, probabilities, labels)
            if task == "classification":
                row |= stored.compute_class_metrics(observed, weights, positive)
            for name, scorer in self.scorers.items():
                row[name] = stored.apply_scorer(scorer, observed, weights, is_strict=has_all_rows)
            rows.append(row)
        return rows

    def score_all(self) -> dict[str, Any]:
        """Return the metrics of all of `predictions`, pooled."""
        return self.score_groups([np.arange(len(self.weights))])[0]

    def confusion_matrix(self) -> pd.DataFrame:
        """Return counts, with a row per design and observed class, and a column per prediction."""
        require_classes(self.study)
        grouped = self.predictions.groupby(["design", "observed", "prediction"], observed=False)
        return grouped.size().unstack().loc[self.folds.designs]

    def residuals(self, by: str = "site") -> pd.DataFrame:
        """Return each design's metrics by "site", "block", "year", "date", "target" or a column.

        For forward folds, "lead" counts the periods since training ended, and "lead_days" bins the
        days since the last training row at `LEAD_DAYS`.
        """
        designs = pd.Categorical(self.predictions["design"], self.folds.designs)
        labels = self.get_groups(by)
        codes = pd.factorize(labels, sort=True)[0]
        keys = np.where(codes < 0, -1, designs.codes.astype(np.intp) * len(codes) + codes)
        groups = list(group_indices(keys).values())
        table, first_rows = pd.DataFrame(self.score_groups(groups)), [rows[0] for rows in groups]
        table.insert(0, labels.name, labels.array[first_rows])
        table.insert(0, "design", designs[first_rows])
        return table

    def get_groups(self, by: str) -> pd.Series:
        """Return the group of each row of `predictions`, for any `by` that `residuals` takes."""
        study = self.study
        if by in ("lead", "lead_days") and by not in study.data:
            return _assign_leads(self.folds, by)
        if by in ("target", study.target) and study.task == "regression":
            groups = _assign_target_quartiles(study)
        elif by == "date" and study.dates is not None:
            groups = study.dates.dt.normalize().rename("date")
        else:
            groups = study.groups(str(study.target) if by == "target" else by)
        return groups.iloc[np.concatenate([f.assess for f in self.folds])].reset_index(drop=True)

    def save(self, path: str | Path) -> None:
        """Write the predictions to `path` as CSV."""
        write_table(self.predictions, path)

    def _predict_baselines(self, design: str) -> dict[str, Floats]:
        name = "training mean" if self.study.task == "regression" else "majority class"
        values = {name: self.values[2, self.predictions["design"] == design]}
        return values | predict_baselines(self.folds[design], self.baseline_columns)

    def __repr__(self) -> str:
        table = self.metrics.to_string(index=False, max_rows=30, float_format=metrics.format_score)
        return "\n".join([*self.study.describe_screening(), table])


def evaluate(
    study: Study,
    folds: Folds | Iterable[Folds],
    model: models.Estimator | None = None,
    *,
    baseline: str | None = None,
    metrics: scoring.Metrics = (),
    sample_weight: Any = None,
    n_jobs: int = -1,
    on_fold: fitting.OnFold = lambda fold: None,
) -> Evaluation:
    """Fit a clone of the model on each fold's training rows, and predict its assessed rows.

    Parameters
    ----------
    study : Study
        The data. If it is restricted, rows outside the restriction are removed from every fold.
    folds : Folds or iterable of Folds
        One or more designs. Folds with equal training rows share one fit.
    model : estimator, optional
        A scikit-learn estimator or pipeline. It receives the features with their own dtypes and in
        the table's row order, as in ``cross_val_predict``. The default is `fixed_model`, which
        receives encoded features in id order, and a standardized target if its scale is extreme.
        A study with a time and no features gets the training mean, to set beside the baselines.
    baseline : str, optional
        A column of predictions to compare the model with, such as an existing forecast.
    metrics : str, callable, list or dict, optional
        More columns for `metrics`: scikit-learn's scorer names or scorers, or functions of
        ``(y_true, y_pred)``. A dict names the columns.
    sample_weight : str or array, optional
        A column, or a positive number per row of the table. It weights the fit and every metric.
    n_jobs : int
        The number of threads, or of workers of the backend that ``joblib.parallel_config`` sets.
    on_fold : callable
        Called with each `Fold` when it is finished.

    Returns
    -------
    Evaluation
        The predictions and their metrics.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], time="year")
    >>> lk.evaluate(study, lk.rolling_origin(study)).metrics["n_assess"].tolist()
    [160, 160, 320]
    """
    folds = Folds.join(folds).on(study)
    require_separate_roles(folds)
    scorers, columns = scoring.resolve_metrics(metrics), read_baseline(study, baseline)
    trainer = fitting.make_trainer(study, model, sample_weight=sample_weight)
    fits = fitting.predict_folds(trainer, folds, n_jobs, on_fold)
    result = build_evaluation(folds, fits, trainer, scorers)
    if scorers:  # raise for an unsuitable metric now, instead of giving NaN in every fold
        result.score_all()
    return replace(result, baseline_columns=columns)


def require_classes(study: Study) -> None:
    """Raise LabkitError unless the task of `study` is classification."""
    if study.task != "classification":
        raise LabkitError(
            f"'{study.target}' was read as a regression target, so it has no classes. "
            "If its numbers are class codes, pass task='classification' to Study."
        )


def require_evaluation(result: Evaluation) -> None:
    """Raise LabkitError unless `result` is an Evaluation."""
    require_type(result, Evaluation, "the result of evaluate(study, folds)")


def build_evaluation(
    folds: Folds, fit_by_fold: fitting.Fits, trainer: fitting.Trainer, scorers: Mapping[str, Any]
) -> Evaluation:
    """Return the evaluation of `folds`, from the fit of each."""
    fits = [fit_by_fold[fold] for fold in folds]
    study, sizes = folds.study, [len(fold.assess) for fold in folds]
    rows = np.concatenate([fold.assess for fold in folds])
    observed = study.observed.values.take(rows)
    prediction = np.concatenate([fit.prediction for fit in fits])
    baseline = np.repeat([fit.baseline for fit in fits], sizes)
    values = {"observed": observed, "prediction": prediction, "baseline": baseline}
    if study.task == "regression":
        values["residual"] = prediction - observed
    else:
        for name in ("prediction", "baseline"):
            values[name] = pd.Categorical.from_codes(values[name], dtype=observed.dtype)
        if len(scores := [fit.score for fit in fits if fit.score is not None]) == len(fits):
            values["score"] = np.concatenate(scores)
    if trainer.weights is not None:
        values["sample_weight"] = trainer.weights[rows]
    parts = [fit.probabilities for fit in fits if fit.probabilities is not None]
    probabilities = np.concatenate(parts) if len(parts) == len(fits) else None
    return Evaluation(folds, values, trainer.model, probabilities=probabilities, scorers=scorers)


def _assign_leads(folds: Folds, by: str) -> pd.Series:
    """Return how far each assessed row lies after its fold's training; NaN if it does not."""
    study = folds.study
    if by == "lead" and study.periods:
        times: Any = study.periods.steps[study.periods.codes]
    else:
        times = ((study.get_times() - study.get_times().min()) / pd.Timedelta(days=1)).to_numpy()
    leads = [times[fold.assess] - times[fold.train].max() for fold in folds]
    values = pd.Series(np.concatenate([np.where(v.min() > 0, v, np.nan) for v in leads]), name=by)
    if by == "lead":
        return values.astype("Int64")
    names = [f"up to {days}" for days in LEAD_DAYS] + [f"over {LEAD_DAYS[-1]}"]
    return pd.cut(values, [0, *LEAD_DAYS, np.inf], labels=names)


def _assign_target_quartiles(study: Study) -> pd.Series:
    """Return each row's quartile of the target. Ties, such as many zeros, give fewer than four."""
    values = study.observed.to_numpy()
    quartiles = np.searchsorted(np.quantile(values[study.rows], [0.25, 0.5, 0.75]), values)
    ranges = pd.Series(values[study.rows]).groupby(quartiles[study.rows]).agg(["min", "max"])
    names = [f"Q{n}: {low:.4g} to {high:.4g}" for n, (low, high) in enumerate(ranges.values, 1)]
    codes = ranges.index.get_indexer(quartiles)
    return pd.Series(pd.Categorical.from_codes(codes, names), name="target")
