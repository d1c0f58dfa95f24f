"""Nested tuning: parameters are chosen without the rows that report the score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid

from labkit._utils.messages import format_suggestion
from labkit.designs.folds import Folds
from labkit.designs.registry import Fold
from labkit.designs.roles import require_separate_roles
from labkit.evaluation.cross_validation import Evaluation, build_evaluation
from labkit.evaluation.fitting import Fits, Trainer, make_trainer, predict_folds
from labkit.evaluation.metrics import HEADLINE, LOSS_SIGNS
from labkit.evaluation.scoring import (
    Metric,
    compute_perfect_score,
    is_metric_function,
    resolve_metrics,
)
from labkit.exceptions import LabkitError
from labkit.study import Study
from labkit.study.rows import intersect_rows

Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Evaluation):
    """An `Evaluation` in which each fold chose its parameters, as `nested_tuning` returns it.

    Attributes
    ----------
    choices : DataFrame
        One row per outer fold: the chosen parameters and their inner score, which is optimistic.
    trials : DataFrame
        The inner score of every candidate in every outer fold.

    Examples
    --------
    >>> import labkit as lk
    >>> study = lk.Study(lk.load_fixture("vegetation"), "vegetation_height_cm", ["uav_height_p95"])
    >>> len(lk.nested_tuning(study, lk.random_holdout, {"n_estimators": [1, 30]}).trials)
    2
    """

    choices: pd.DataFrame
    trials: pd.DataFrame

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self.choices.to_string(index=False, max_rows=30)}"


def nested_tuning(
    study: Study,
    design: Callable[[Study], Folds],
    grid: Grid | Sequence[Grid],
    model: BaseEstimator | None = None,
    *,
    scoring: Metric | None = None,
    sample_weight: Any = None,
    n_jobs: int = -1,
) -> Tuning:
    """Split with `design`, split each fold's training rows with it again, and tune on those.

    The candidate with the best pooled inner score is chosen. A fold that cannot be split again,
    such as the first of a rolling origin, keeps the model's parameters, and `choices` says so.

    Parameters
    ----------
    study : Study
        The data.
    design : callable
        A function of a study, such as ``lambda s: spatial_blocks(s, size=20_000)``.
    grid : dict or list of dict
        The values to try for each parameter.
    scoring : str or callable, optional
        A scikit-learn scorer or its name, or a function of ``(y_true, y_pred)``. The default is MAE
        or, for classes, balanced accuracy, which does not reward ignoring a rare class.
    model, sample_weight, n_jobs
        As for `evaluate`.

    Returns
    -------
    Tuning
        The outer folds' predictions, and each fold's choice.

    Examples
    --------
    >>> import labkit as lk
    >>> study = lk.Study(lk.load_fixture("vegetation"), "vegetation_height_cm", ["uav_height_p95"])
    >>> tuning = lk.nested_tuning(study, lk.random_holdout, {"n_estimators": [1, 30]})
    >>> tuning.choices["n_estimators"].tolist()
    [30]
    """
    if not callable(design):
        raise LabkitError(
            "design must be a function, so that it can split each fold again. "
            "Pass, for example, lambda s: spatial_blocks(s, size=20_000)."
        )
    outer = Folds.join(design(study)).on(study)
    trainer = make_trainer(study, model, sample_weight=sample_weight)
    require_separate_roles(outer)
    scorers = resolve_metrics([] if scoring is None else [scoring])
    headline = HEADLINE[study.task]
    metric = next(iter(scorers), headline if study.task == "regression" else "balanced_accuracy")
    # The grid names the fixed model's parameters, even when an encoder precedes it.
    steps = getattr(trainer.model, "steps", None) if model is None else None
    candidates = _build_candidates(trainer, grid, f"{steps[-1][0]}__" if steps else "")
    inner, notes = {}, {}
    for fold in outer:
        try:
            inner[fold] = Folds.join(design(study.restricted_to(fold.train)))[fold.design]
        except LabkitError as error:
            notes[fold] = f"Not tuned. {error}"
        else:
            _require_nested(inner[fold], fold)
    if not inner:
        raise LabkitError(f"No fold's training rows can be split again. {notes[fold]}")
    scores = [_score_inner_folds(t, inner, scorers, n_jobs) for _, t in candidates]
    choices, trials, chosen = [], [], dict.fromkeys(outer, trainer)
    for fold in outer:
        key = {"design": fold.design, "fold": fold.name}
        if fold in notes:
            choices.append(key | {"note": notes[fold]})
            continue
        rows = [
            key | parameters | {f"inner_{m}": score[fold][m] for m in (headline, metric)}
            for (parameters, _), score in zip(candidates, scores, strict=True)
        ]
        values = np.array([score[fold][metric] for score in scores], float)
        losses = LOSS_SIGNS.get(metric, -1) * values
        if scoring and is_metric_function(scoring):
            target, labels = trainer.target[fold.train], trainer.class_labels
            losses = np.abs(values - compute_perfect_score(scorers[metric], target, labels))
        best = int(np.where(np.isnan(losses), np.inf, losses).argmin())
        chosen[fold] = candidates[best][1]
        choices.append(rows[best])
        trials += rows
    fits: Fits = {}
    for choice in dict.fromkeys(chosen.values()):
        fits |= predict_folds(choice, (fold for fold in outer if chosen[fold] is choice), n_jobs)
    result = build_evaluation(outer, fits, trainer, scorers)
    return Tuning(**vars(result), choices=pd.DataFrame(choices), trials=pd.DataFrame(trials))


def _build_candidates(
    trainer: Trainer, grid: Grid | Sequence[Grid], prefix: str
) -> list[tuple[dict[str, Any], Trainer]]:
    """Return each combination of parameters in `grid`, with a trainer that uses it."""
    try:
        combinations = list(ParameterGrid(grid))
    except (TypeError, ValueError) as error:
        raise LabkitError(f"Tuning needs a grid such as {{'alpha': [1, 10]}}: {error}") from error
    if not any(combinations):
        raise LabkitError("The grid is empty. List values to try, as in {'max_depth': [2, 4]}.")
    names = [n.removeprefix(prefix) for n in trainer.model.get_params() if n.startswith(prefix)]
    for name in chain.from_iterable(combinations):
        if name not in names:
            hint = format_suggestion(name, names)
            raise LabkitError(f"The model has no parameter '{name}'. {hint}")
    candidates = []
    for parameters in combinations:
        prefixed = {prefix + name: clone(value, safe=False) for name, value in parameters.items()}
        model = clone(trainer.model).set_params(**prefixed)
        candidates.append((parameters, replace(trainer, model=model)))
    return candidates


def _score_inner_folds(
    trainer: Trainer, inner: dict[Fold, Folds], scorers: Mapping[str, Any], n_jobs: int
) -> dict[Fold, dict[str, Any]]:
    """Return each outer fold's pooled inner score. One call lets outer folds share inner fits."""
    fits = predict_folds(trainer, chain.from_iterable(inner.values()), n_jobs)
    return {f: build_evaluation(inner[f], fits, trainer, scorers).score_all() for f in inner}


def _require_nested(inner: Folds, outer: Fold) -> None:
    require_separate_roles(inner)
    rows = np.concatenate([rows for fold in inner for rows in (fold.train, fold.assess)])
    if len(intersect_rows(rows, outer.train)) < len(rows):
        raise LabkitError(
            f"Tuning for {outer} would use rows that it does not train on. design must split "
            "the study that it is given, as in lambda s: spatial_blocks(s, size=20_000)."
        )
