"""`evaluate` fits the user's model exactly as scikit-learn does, and no more often than needed."""

import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_config
from sklearn import config_context
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

import labkit as lk
from labkit.evaluation.fitting import make_trainer
from labkit.evaluation.models import limit_threads

ROW_COUNT = 60
LABELS = ["sand", "clay", "peat"]
COLUMNS = {
    "float32": lambda codes: (codes / 3).astype("float32"),
    "int": lambda codes: codes,
    "bool": lambda codes: codes > 0,
    "object": lambda codes: pd.Series(np.take(LABELS, codes), dtype=object),
    "string": lambda codes: pd.Series(np.take(LABELS, codes), dtype="string"),
    "category": lambda codes: pd.Categorical.from_codes(codes, LABELS, ordered=True),
    "int_category": lambda codes: pd.Categorical(codes * 10),
    "Int64": lambda codes: pd.Series(codes, dtype="Int64").shift(),
    "Float64": lambda codes: pd.Series(codes / 7, dtype="Float64").shift(),
    "boolean": lambda codes: pd.Series(codes > 0, dtype="boolean").shift(),
}


def make_table(columns=(), seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(3, size=(len(columns), ROW_COUNT))
    table = pd.DataFrame({name: COLUMNS[name](c) for name, c in zip(columns, codes, strict=True)})
    ndvi = rng.normal(size=ROW_COUNT)
    height = ndvi + codes.sum(axis=0) + rng.normal(size=ROW_COUNT)
    return table.assign(id=rng.permutation(ROW_COUNT), ndvi=ndvi, height=height)


def make_dtype_pipeline(estimator):
    """Return a pipeline whose result changes if any column's dtype does."""

    def make_numeric_step(scale):
        convert = FunctionTransformer(lambda frame: frame.astype(float) * scale)
        return make_pipeline(convert, SimpleImputer())

    def select_dtypes(*dtypes):
        return lambda frame: [name for name in frame if frame[name].dtype.name in dtypes]

    transformer = make_column_transformer(
        (OneHotEncoder(sparse_output=False), make_column_selector(dtype_include="category")),
        (OneHotEncoder(sparse_output=False, drop="first"), select_dtypes("object", "string")),
        (make_numeric_step(1), select_dtypes("float64", "bool")),
        (make_numeric_step(0.5), select_dtypes("int64", "float32")),
        (make_numeric_step(0.25), select_dtypes("Int64", "Float64", "boolean")),
    )
    return make_pipeline(transformer, estimator)


def get_predictions(result, table, column="prediction"):
    return result.predictions.set_index("id").loc[table["id"], column].to_numpy()


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    columns=st.lists(st.sampled_from(list(COLUMNS)), min_size=4, unique=True),
    estimator=st.sampled_from(
        [Ridge(), SGDRegressor(random_state=0), RandomForestRegressor(2, random_state=0)]
    ),
    seed=st.integers(0, 99),
)
def test_evaluate_equals_cross_val_predict(columns, estimator, seed):
    table, features = make_table(columns, seed), [*columns, "ndvi"]
    study, model = lk.Study(table, "height", features, id="id"), make_dtype_pipeline(estimator)
    folds = lk.random_folds(study, 2, seed)
    expected = cross_val_predict(model, table[features], table["height"], cv=folds)
    actual = get_predictions(lk.evaluate(study, folds, model, n_jobs=1), table)
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e-9, 0), (1e20, 0), (1, 1e8)])
def test_evaluate_default_skill_is_independent_of_target_unit(scale, offset):
    def get_skill(table):
        study = lk.Study(table, "height", ["ndvi"])
        return lk.evaluate(study, lk.random_holdout(study), n_jobs=1).metrics["skill"].item()

    table = make_table()
    converted = table.assign(height=table["height"] * scale + offset)
    assert get_skill(converted) == pytest.approx(get_skill(table), abs=1e-3)


class SilentFit(Ridge):
    def fit(self, inputs, target):
        super().fit(inputs, target)


def test_evaluate_uses_model_whose_fit_returns_nothing():
    study = lk.Study(pd.DataFrame({"a": range(20), "y": np.arange(20) ** 2}), "y", ["a"])
    folds = lk.random_holdout(study)
    actual, expected = (lk.evaluate(study, folds, m).predictions for m in (SilentFit(), Ridge()))
    assert actual.equals(expected)


@pytest.mark.parametrize(
    ("base", "output", "message"),
    [
        (Ridge, [np.nan] * 5, "predicted nan, which is not a finite number"),
        (Ridge, [1, 2, np.inf, 4, 5], "predicted inf"),
        (Ridge, np.ones((5, 2)), "10 predictions for 5 rows"),
        (LogisticRegression, [0.25] * 5, "predicted 0.25, which is not a class"),
    ],
)
def test_evaluate_rejects_invalid_predictions(base, output, message):
    table = pd.DataFrame({"a": range(20), "y": np.arange(20) % (7 if base is Ridge else 2)})
    study = lk.Study(table, "y", ["a"])
    model = type("Model", (base,), {"predict": lambda self, inputs: np.array(output)})()
    with pytest.raises(lk.LabkitError, match=f"random fold 1: .*{message}"):
        lk.evaluate(study, lk.random_holdout(study), model)


def test_evaluation_repr_keeps_digits_of_small_errors():
    study = lk.Study(make_table().eval("height = height / 1e6"), "height", ["ndvi"])
    result = lk.evaluate(study, lk.random_holdout(study), Ridge())
    assert f"{result.metrics['mae'].item():.3g}" in repr(result)


def test_evaluate_supports_native_categorical_model():
    table, features = make_table(["category", "int_category"]), ["category", "int_category"]
    study = lk.Study(table, "height", features, id="id")
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=2)
    folds = lk.random_folds(study, 2)
    expected = cross_val_predict(model, table[features], table["height"], cv=folds)
    np.testing.assert_allclose(get_predictions(lk.evaluate(study, folds, model), table), expected)


@pytest.mark.parametrize("labels", [(1, 2), ("wet", "dry"), (False, True), ("c9", "c10")])
@pytest.mark.parametrize("classifier", [LogisticRegression, RidgeClassifier])
def test_evaluate_passes_original_class_labels(labels, classifier):
    table = make_table().assign(cover=lambda t: np.where(t["height"] > 0, *labels))
    study = lk.Study(table, "cover", ["ndvi"], id="id", task="classification")
    folds, model = lk.random_folds(study, 2), classifier(class_weight={labels[0]: 4, labels[1]: 1})
    expected = cross_val_predict(model, table[["ndvi"]], table["cover"], cv=folds)
    result = lk.evaluate(study, folds, model, n_jobs=1)
    assert list(get_predictions(result, table)) == list(expected.astype(str))
    is_second = result.predictions["observed"].cat.codes == 1
    assert result.metrics["auc"].iloc[-1] == roc_auc_score(is_second, result.predictions["score"])
    assert result.metrics["auc"].iloc[-1] > 0.6


def test_evaluate_keeps_sklearn_configuration_in_threads():
    study = lk.Study(make_table(), "height", ["ndvi"])
    by_name = make_column_transformer(("passthrough", ["ndvi"]))
    model = make_pipeline(StandardScaler(), by_name, Ridge())
    with config_context(transform_output="pandas"):
        result = lk.evaluate(study, lk.random_folds(study, 2), model, n_jobs=2)
    assert len(result.predictions) == ROW_COUNT


@pytest.mark.slow
def test_default_model_is_independent_of_row_order_and_backend():
    table = make_table(["category", "Int64"])
    study, reversed_study = (lk.Study(t, "height", id="id") for t in (table, table[::-1]))
    expected = lk.evaluate(study, lk.random_folds(study, 2), n_jobs=1)
    with parallel_config(backend="loky"):
        actual = lk.evaluate(reversed_study, expected.folds, n_jobs=2)
    assert list(get_predictions(actual, table)) == list(get_predictions(expected, table))


def test_default_model_encodes_labels_and_missing_values(survey):
    data = survey.data.assign(cover=np.where(survey.data["uav_height_p95"] > 30, "tall", "short"))
    data.loc[::7, ["cover", "sentinel2_ndmi"]] = None
    data.loc[data["year"] == 2025, "cover"] = data["cover"].replace("short", "unseen")
    study = lk.Study(data, survey.target, ["cover", "sentinel2_ndmi"], time="year")
    assert lk.evaluate(study, lk.rolling_origin(study)).metrics["skill"][0] > 0.2
    with pytest.raises(lk.LabkitError, match=r"rolling_origin fold 1.*encoder or imputer"):
        lk.evaluate(study, lk.rolling_origin(study), Ridge())


def test_fitted_model_predicts_frame_like_rows():
    study = lk.Study(make_table(["string"]), "height", id="id")
    fitted, rows = make_trainer(study).fit(study.rows), np.flatnonzero(study.data.string == "sand")
    assert list(fitted.predict(study.encoded_inputs.iloc[rows])) == list(fitted.predict(rows))


def test_equal_training_rows_are_fitted_once(survey):
    fit_sizes = []

    class RecordingRegressor(DummyRegressor):
        def fit(self, inputs, target):
            fit_sizes.append(len(target))
            return super().fit(inputs, target)

    folds = lk.rolling_origin(survey) + lk.chronological_holdout(survey, 2023)
    lk.evaluate(survey, folds, model := RecordingRegressor(), n_jobs=1)
    assert fit_sizes == [160, 320] and not hasattr(model, "constant_")
    fit_sizes.clear()
    lk.nested_tuning(survey, lk.leave_group_out, {"strategy": ["median"]}, model, n_jobs=1)
    assert fit_sizes == [240] * 6 + [360] * 4  # one inner fit per pair of the four sites


def test_fixed_model_reports_missing_openmp(tmp_path, monkeypatch):
    (tmp_path / "xgboost.py").write_text("raise ValueError('libxgboost.dylib could not be loaded')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xgboost", raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(lk.LabkitError, match="brew install libomp"):
        lk.fixed_model()


@pytest.mark.parametrize("parameters", [{}, {"base_score": 0.5}, {"missing": 0}])
def test_evaluate_pipeline_keeps_booster_parameters(parameters):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.integers(-2, 3, 80), "y": rng.normal(size=80)})
    booster = lk.fixed_model().set_params(n_estimators=5, max_depth=1, **parameters)
    model = make_pipeline(StandardScaler(with_mean=False), booster)
    study = lk.Study(data.assign(y=data["y"] + data["a"].abs()), "y", ["a"])
    folds = lk.random_folds(study, 2)
    expected = cross_val_predict(model, study.inputs, study.observed, cv=folds)
    actual = lk.evaluate(study, folds, model).predictions.sort_values("row")["prediction"]
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_evaluate_fixed_model_equals_its_own_fit(class_count, is_weighted):
    rng = np.random.default_rng(class_count)
    data = pd.DataFrame(rng.lognormal(size=(8000, 3)), columns=["a", "b", "weight"])
    signal = data["a"] + data["b"] + rng.normal(size=len(data))
    data["y"] = pd.qcut(signal, class_count, labels=False) if class_count else signal
    data.loc[::7, "b"] = np.nan
    task = "classification" if class_count else "regression"
    study = lk.Study(data, "y", ["a", "b"], task=task)
    model = lk.fixed_model(task).set_params(n_estimators=8)
    (fold,) = folds = lk.random_holdout(study)
    result = lk.evaluate(study, folds, model, sample_weight="weight" if is_weighted else None)
    train, assess = data.iloc[fold.train], data.iloc[fold.assess][["a", "b"]]
    weights = train["weight"] / train["weight"].mean() if is_weighted else None
    model.fit(train[["a", "b"]], train["y"], sample_weight=weights)
    np.testing.assert_array_equal(result.values[1], model.predict(assess))
    if class_count:
        np.testing.assert_array_equal(result.probabilities, model.predict_proba(assess))


def test_limit_threads_applies_only_during_single_threaded_xgboost_fit():
    def count_threads():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "openmp"}

    model = lk.fixed_model()
    with threadpool_limits(2, "openmp"):
        with limit_threads(model):
            assert 1 in count_threads()
        with limit_threads(model.set_params(n_jobs=2)):
            assert count_threads() == {2}
