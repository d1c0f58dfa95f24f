"""Explain predictions that differ from a refit, by reproducing them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit._utils.messages import format_list
from labkit.checks.rubric import Work
from labkit.checks.submitted import PredictedFold
from labkit.checks.tables import exceeds_tolerance
from labkit.checks.verdicts import Violation
from labkit.designs.registry import Fold
from labkit.evaluation.models import FIXED_PARAMETERS
from labkit.study import Rows
from labkit.study.rows import describe_rows, get_period_codes

Hypothesis = tuple[Violation, NDArray[Any]]
"""A mistake, whose message completes "The predictions match ...", and its predictions."""

MAX_SEARCH_ROWS = 2000
_STATISTICS = ("mean", "median")
_REGRESSOR_GRID = [(depth, rate) for rate in (0.05, 0.1, 0.3) for depth in (2, 4, 6, 3, 5)]
_CLASSIFIER_GRID = {
    "max_depth": (2, 3, 4, 5, 6, 8, 10),
    "learning_rate": (0.1, 0.3),
    "n_estimators": (50, 100),
}
_TUNING_NOTE = "If these rows' scores chose that, they were used for tuning and assess nothing"
_TREE_STRIDE = 50


@dataclass(frozen=True)
class Comparison:
    """A student's predictions for one registry fold, to compare with refits."""

    work: Work
    predicted: PredictedFold
    fold: Fold
    row_ranks: Rows | None = None
    """The sort key of the training rows in `predict_with`; None for id order."""

    @property
    def inputs(self) -> pd.DataFrame:
        """The features of every row."""
        return self.work.study.encoded_inputs

    @property
    def is_regression(self) -> bool:
        """Whether the predictions are numbers, and not class codes."""
        return self.work.study.task == "regression"

    @cached_property
    def actual(self) -> NDArray[np.float64]:
        """The student's predictions."""
        return np.asarray(self.predicted.values["prediction"], float)

    @property
    def observed(self) -> NDArray[Any]:
        """The true target of the predicted rows."""
        return self.work.refitter.target[self.predicted.rows]

    @cached_property
    def expected(self) -> NDArray[Any]:
        """The predictions of a correct fit."""
        return self.predict_from(self.fold.train)

    def predict_from(self, train_rows: Rows, inputs: pd.DataFrame | None = None) -> NDArray[Any]:
        """Fit the rubric's model on `train_rows`, and predict the student's rows or `inputs`."""
        rows = self.predicted.rows if inputs is None else inputs
        return self.work.refitter.predict_rows(train_rows, rows).prediction

    def predict_with(self, inputs: pd.DataFrame | None = None, model: Any = None) -> NDArray[Any]:
        """Predict from a fit on the fold, with other features or another model."""
        trainer = self.work.refitter.build_trainer(model, inputs)
        if self.row_ranks is not None:
            trainer = replace(trainer, row_ranks=self.row_ranks)
        fit = self.work.refitter.predict_rows(self.fold.train, self.predicted.rows, trainer)
        return fit.prediction

    def is_equal(self, expected: NDArray[Any], *, ignore_order: bool = False) -> bool:
        """Return whether every prediction that the student gave equals `expected`."""
        pair = np.array([self.actual, expected])[:, ~np.isnan(self.actual)]
        actual, expected = np.sort(pair) if ignore_order else pair
        is_different = exceeds_tolerance(actual, expected, self.work.rubric.tolerance)
        return bool(len(actual) and not is_different.any())

    def measure_distance(self, first: NDArray[Any], second: NDArray[Any]) -> float:
        """Return the mean absolute difference, or the share of classes that differ."""
        differences = np.abs(first - second)[~np.isnan(self.actual)]
        return float(np.mean(differences if self.is_regression else differences > 0))


def matches_valid_variant(comparison: Comparison) -> bool:
    """Return whether the predictions come from fold-local imputation or another row order."""
    inputs, train_rows = comparison.inputs, comparison.fold.train
    training = inputs.iloc[train_rows].select_dtypes(float)
    statistics = _STATISTICS if inputs.isna().any(axis=None) else ()
    imputed = [inputs.fillna(training.agg(statistic)) for statistic in statistics]
    if any(comparison.is_equal(comparison.predict_with(variant)) for variant in imputed):
        return True
    # With many more rows than bins, XGBoost 3.3+ chooses bin edges that depend on row order.
    return (
        len(train_rows) > FIXED_PARAMETERS["max_bin"]
        and not np.allclose(_refit_shuffled(comparison, inputs, seed=0), comparison.expected)
        and any(_matches_any_row_order(comparison, variant) for variant in (inputs, *imputed))
    )


def find_simple_mistake(comparison: Comparison, *, try_inputs: bool) -> Violation | None:
    """Return a mistake that needs at most one fit. `try_inputs` adds changed assessed features."""
    input_searches = (_try_scaling, _try_feature_swaps) if try_inputs else ()
    return _find_match(comparison, _try_edits, *input_searches, _try_all_rows)


def explain_mismatch(comparison: Comparison) -> Violation:
    """Name a known mistake that reproduces the predictions, or else say what differs."""
    cheap = _try_scaling, _try_feature_swaps, _try_other_models, _try_training_sets, _try_imputation
    costly = _try_extra_features, _try_centring, _try_feature_orders, _try_settings
    if mistake := _find_match(comparison, *cheap, *costly):
        return mistake
    work, predicted = comparison.work, comparison.predicted
    differences = np.abs(comparison.actual - comparison.expected)
    rows = describe_rows(work.study, predicted.rows[differences > work.rubric.tolerance])
    size = f", by up to {np.nanmax(differences):.3g}" if comparison.is_regression else ""
    return Violation(
        f"The predictions of {predicted} differ from a refit on its training rows for {rows}{size}."
        " Check the model's settings, the features and their order, and the training rows."
    )


def list_training_sets(work: Work, fold: Fold) -> dict[str, Rows]:
    """Return the subsets of rows that a model is often trained on by mistake, by description."""
    study, codes = work.study, get_period_codes(work.study)
    earlier = study.rows[codes[study.rows] < codes[fold.assess].min()]
    latest = fold.train[codes[fold.train] == codes[fold.train].max()]
    complete = fold.train[study.encoded_inputs.iloc[fold.train].notna().all(axis=1)]
    note = "which is not the split in your registry"
    candidates = {
        "the assessed rows themselves": fold.assess,
        f"every row but the assessed ones, {note}": np.setdiff1d(study.rows, fold.assess),
        f"every earlier row, {note}": earlier,
        f"the last training period alone, {note}": latest,
        f"the training rows without gaps alone, {note}": complete,
        "the buffer as well": np.union1d(fold.train, fold.buffer),
    }
    for other in work.registry.folds.folds[:12]:
        candidates[f"the rows of {other}, not on this fold's"] = other.train
    return {description: rows for description, rows in candidates.items() if len(rows)}


def _find_match(
    comparison: Comparison, *searches: Callable[[Comparison], Iterator[Hypothesis]]
) -> Violation | None:
    for search in searches:
        for mistake, prediction in search(comparison):
            if comparison.is_equal(prediction):
                message = f"The predictions of {comparison.predicted} match {mistake.message}."
                return replace(mistake, message=message)
    return None


def _refit_shuffled(comparison: Comparison, inputs: pd.DataFrame, seed: int) -> NDArray[Any]:
    ranks = np.random.default_rng(seed).permutation(len(inputs))
    return replace(comparison, row_ranks=ranks).predict_with(inputs)


def _matches_any_row_order(comparison: Comparison, inputs: pd.DataFrame) -> bool:
    """Match a fit in file order exactly, or any other within the variation that order causes."""
    in_file_order = replace(comparison, row_ranks=np.arange(len(inputs)))
    if comparison.is_equal(in_file_order.predict_with(inputs)):
        return True
    refits = [_refit_shuffled(comparison, inputs, seed) for seed in range(4)]
    measure, actual, observed = comparison.measure_distance, comparison.actual, comparison.observed
    spread = max(measure(*pair) for pair in combinations(refits, 2))
    distance = min(measure(actual, refit) for refit in refits)
    gain = min(measure(refit, observed) for refit in refits) - measure(actual, observed)
    # Both limits lie above the largest value that honest shuffled fits of the Seoul table reach,
    # on folds of 60 to 1,500 rows. Sampling noise widens them for a small fold.
    noise = len(actual) ** -0.5
    if distance > (1.25 + noise) * spread or gain > (0.05 + 4 * noise) * spread:
        return False
    # Imputation can move the predictions less than row order does, so it is ruled out exactly.
    return not any(_find_match(item, _try_imputation) for item in (comparison, in_file_order))


def _try_edits(comparison: Comparison) -> Iterator[Hypothesis]:
    expected, actual = comparison.expected, comparison.actual
    if not comparison.is_regression:
        yield Violation("no class of the data. Give classes by name"), np.full(len(actual), -1)
        return
    yield Violation("the observed values themselves", leak=True), comparison.observed
    for bias in pd.Series(expected - comparison.observed).agg(list(_STATISTICS)):
        message = "a refit with the bias of the assessed rows subtracted, which uses their answers"
        yield Violation(message, leak=True), expected - bias
    if comparison.is_equal(expected, ignore_order=True):
        message = "a refit, but on the wrong lines, as happens when a table is sorted between "
        yield Violation(f"{message}predicting and saving. Keep each prediction with its id"), actual
    for decimals in (1, 0):
        yield Violation("a refit, rounded too far. Keep more decimals"), expected.round(decimals)


def _try_all_rows(comparison: Comparison) -> Iterator[Hypothesis]:
    study, fold = comparison.work.study, comparison.fold
    source = "all the rows, so it had seen the answers"
    if study.periods and len(names := study.periods.names) > 1 and fold.design != "random":
        assessed = format_list(names[code] for code in np.unique(study.periods.codes[fold.assess]))
        source = f"all of {format_list(names, 6)}, so {assessed} helped to predict itself"
    yield Violation(f"a model trained on {source}", leak=True), comparison.predict_from(study.rows)


def _try_training_sets(comparison: Comparison) -> Iterator[Hypothesis]:
    for description, rows in list_training_sets(comparison.work, comparison.fold).items():
        is_leak = not np.isin(rows, comparison.fold.train).all()
        mistake = Violation(f"a model trained on {description}", leak=is_leak)
        yield mistake, comparison.predict_from(rows)


def _describe_preprocessing(description: str) -> Violation:
    message = f"a model whose {description}, so the assessed rows shaped their own model"
    return Violation(message, leak=True)


def _try_imputation(comparison: Comparison) -> Iterator[Hypothesis]:
    study, inputs = comparison.work.study, comparison.inputs
    numbers = inputs.iloc[study.rows].select_dtypes(float)
    for statistic in _STATISTICS if numbers.isna().any(axis=None) else ():
        fills = {"all the rows": numbers.agg(statistic)}
        if study.periods:
            periods = numbers.groupby(study.periods.codes[study.rows])
            fills[f"each {study.period}'s own rows"] = periods.transform(statistic)
        for source, fill in fills.items():
            mistake = _describe_preprocessing(f"gaps were imputed with the {statistic} of {source}")
            yield mistake, comparison.predict_with(inputs.fillna(fill))


def _try_centring(comparison: Comparison) -> Iterator[Hypothesis]:
    study, numbers = comparison.work.study, comparison.inputs.select_dtypes(float)
    if study.periods and comparison.is_regression:
        centred = numbers - numbers.groupby(study.periods.codes).transform("mean")
        mistake = _describe_preprocessing("features were centred on each period's own mean")
        yield mistake, comparison.predict_with(comparison.inputs.assign(**centred))


def _try_scaling(comparison: Comparison) -> Iterator[Hypothesis]:
    inputs, train_rows = comparison.inputs.iloc[comparison.predicted.rows], comparison.fold.train
    train, assess = (t.select_dtypes(float) for t in (comparison.inputs.iloc[train_rows], inputs))
    scalers = {
        "standardized": [(part.mean(), part.std(ddof=0)) for part in (train, assess)],
        "scaled to 0–1": [(part.min(), part.max() - part.min()) for part in (train, assess)],
    }
    # Scaling each side separately equals mapping the assessed rows onto the training scale.
    for verb, ((train_offset, train_scale), (offset, scale)) in scalers.items():
        mapped = (assess - offset) / scale.replace(0, 1) * train_scale + train_offset
        mistake = _describe_preprocessing(f"assessed rows were {verb} separately from its training")
        yield mistake, comparison.predict_from(train_rows, inputs.assign(**mapped))


def _try_extra_features(comparison: Comparison) -> Iterator[Hypothesis]:
    work, study = comparison.work, comparison.work.study
    suspects = work.rubric.suspects(work) if work.rubric.suspects else {}
    leaky = {study.target: work.refitter.target, **suspects}
    others = study.data.select_dtypes("number").drop(columns=study.features, errors="ignore")
    extras = leaky | {name: values for name, values in others.items() if name not in leaky}
    for name, values in islice(extras.items(), 9):
        note = "which leaks the answer" if name in leaky else "which is not one of the features"
        message = f"a model that was also given {name}, {note}"
        mistake = Violation(message, leak=name in leaky, cause=f"extra_feature:{name}")
        inputs = comparison.inputs.assign(**{name: np.asarray(values, float)})
        if inputs[name].iloc[comparison.fold.train].nunique(dropna=False) > 1:
            yield mistake, comparison.predict_with(inputs)


def _list_feature_orders(inputs: pd.DataFrame) -> dict[str, list[str]]:
    if len(names := list(inputs.columns)) > 6:
        return {}
    orders = {"reversed": names[::-1], "sorted by name": sorted(names)}
    for first, second in combinations(names, 2):
        swap = {first: second, second: first}
        orders[f"{first} and {second} swapped"] = [swap.get(name, name) for name in names]
    return orders


def _try_feature_swaps(comparison: Comparison) -> Iterator[Hypothesis]:
    inputs = comparison.inputs.iloc[comparison.predicted.rows]
    for label, order in _list_feature_orders(inputs).items():
        permuted = inputs[order].set_axis(inputs.columns, axis=1)
        if permuted.dtypes.equals(inputs.dtypes):
            message = f"a model shown the features in another order than it learned ({label})"
            yield Violation(message), comparison.predict_from(comparison.fold.train, permuted)


def _try_feature_orders(comparison: Comparison) -> Iterator[Hypothesis]:
    # Fitting in another order only breaks ties differently, which leaves many rows unchanged.
    differences = np.abs(comparison.actual - comparison.expected)
    if np.nanquantile(differences, 0.25) <= 10 * comparison.work.rubric.tolerance:
        for label, order in _list_feature_orders(comparison.inputs).items():
            message = f"a model fitted on the features in another order ({label})"
            yield Violation(message), comparison.predict_with(comparison.inputs[order])


def _try_other_models(comparison: Comparison) -> Iterator[Hypothesis]:
    for description, build_model in comparison.work.rubric.other_models.items():
        yield Violation(description), comparison.predict_with(model=build_model())


def _try_settings(comparison: Comparison) -> Iterator[Hypothesis]:
    model = comparison.work.refitter.trainer.model
    if not hasattr(model, "get_booster") or len(comparison.fold.train) > MAX_SEARCH_ROWS:
        return
    if comparison.is_regression:
        yield from _try_regressor_settings(comparison, model)
        return
    for name, values in _CLASSIFIER_GRID.items():
        for value in values:
            other = type(model)(**model.get_params() | {name: value})
            mistake = Violation(f"a model with {name}={value}. {_TUNING_NOTE}")
            yield mistake, comparison.predict_with(model=other)


def _try_regressor_settings(comparison: Comparison, model: Any) -> Iterator[Hypothesis]:
    import xgboost

    train_rows = comparison.fold.train
    inputs, target = comparison.inputs.to_numpy(), comparison.work.refitter.target
    train = xgboost.DMatrix(inputs[train_rows], target[train_rows], nthread=1)
    assess = xgboost.DMatrix(inputs[comparison.predicted.rows], nthread=1)

    def add_trees(max_trees: int, step: int, **changes: float) -> Iterator[tuple[int, Any]]:
        """Yield predictions every `step` trees, while they converge on the student's."""
        booster = xgboost.Booster(model.get_xgb_params() | changes, [train, assess])
        previous = np.inf
        for tree_count in range(1, max_trees + 1):
            booster.update(train, tree_count - 1)
            if tree_count % step == 0:
                yield tree_count, (prediction := booster.predict(assess, validate_features=False))
            if tree_count % _TREE_STRIDE == 0:
                distance = comparison.measure_distance(comparison.actual, prediction)
                if distance > 0.9 * previous:
                    return
                previous = distance

    rounds = np.array([prediction for _, prediction in add_trees(500, 1)])
    errors = pd.Series(np.square(rounds - comparison.observed).mean(axis=1))
    # Early stopping keeps a round that was the best so far, and that the next did not improve on.
    for index in errors.index[(errors == errors.cummin()) & (errors.shift(-1) >= errors)]:
        message = f"a model stopped early, after {index + 1} trees, by watching the assessed rows"
        yield Violation(f"{message}, which therefore tuned it", leak=True), rounds[index]
    defaults = {"settings": {"n_jobs": 1}, "max_bin of 256": model.get_params() | {"max_bin": 256}}
    for label, parameters in defaults.items():
        mistake = Violation(f"a model with XGBoost's default {label}, not the fixed one")
        yield mistake, comparison.predict_with(model=xgboost.XGBRegressor(**parameters))
    for depth, rate in _REGRESSOR_GRID:
        for count, prediction in add_trees(300, _TREE_STRIDE, max_depth=depth, learning_rate=rate):
            settings = f"max_depth={depth}, learning_rate={rate} and {count} trees"
            yield Violation(f"a model with {settings}. {_TUNING_NOTE}"), prediction
