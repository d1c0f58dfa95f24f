"""Metrics, weights and tuning scores against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import labkit as lk


def make_study(labels=None, thresholds=(0.5,)):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=400), "w": rng.uniform(1, 9, 400)})
    values = table["a"] + rng.normal(size=400)
    table["y"] = np.array(labels)[np.digitize(values, thresholds)] if labels else values
    return lk.Study(table, "y", ["a"], task="classification" if labels else None)


@pytest.mark.parametrize(
    ("labels", "model", "names"),
    [
        (None, Ridge(), ["r2", "neg_median_absolute_error"]),
        ([0, 1], LogisticRegression(), ["f1", "roc_auc", "neg_log_loss"]),
        (["a", "B"], LogisticRegression(), ["f1_macro", "roc_auc", "neg_log_loss"]),
        (["a", "B"], LinearSVC(), ["roc_auc"]),
        (["a", "B", "c"], LogisticRegression(), ["roc_auc_ovr", "neg_log_loss"]),
    ],
)
def test_named_metrics_equal_cross_validate(labels, model, names):
    study = make_study(labels, (0, 1)[: len(labels or "ab") - 1])
    folds = lk.random_folds(study, 2)
    actual = lk.evaluate(study, folds, model, metrics=names).metrics[:2]
    expected = cross_validate(model, study.inputs, study.data["y"], cv=folds, scoring=names)
    for name in names:
        assert actual[name].to_numpy() == pytest.approx(expected[f"test_{name}"])


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2]])
def test_class_metrics_equal_scikit_learn(labels):
    study = make_study(labels, (1, 2)[: len(labels) - 1])
    result = lk.evaluate(study, lk.random_holdout(study), LogisticRegression(), sample_weight="w")
    (fold,), weights = result.folds, study.data["w"]
    train, assess = study.data.iloc[fold.train], study.data.iloc[fold.assess]
    model = LogisticRegression().fit(train[["a"]], train["y"], train["w"] / train["w"].mean())
    predicted, scores = model.predict(assess[["a"]]), model.predict_proba(assess[["a"]])
    observed, options = assess["y"], {"sample_weight": weights[fold.assess]}
    classes = labels if len(labels) > 2 else [1]
    areas = [
        metrics.average_precision_score(observed == c, scores[:, c], **options) for c in classes
    ]
    expected = {
        "accuracy": metrics.accuracy_score(observed, predicted, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(observed, predicted, **options),
        "pr_auc": np.mean(areas),
        "brier": sum(
            metrics.brier_score_loss(observed == c, scores[:, c], **options) for c in classes
        ),
    }
    assert result.metrics.loc[0, list(expected)].to_dict() == pytest.approx(expected)
    assert (result.confusion_matrix() == metrics.confusion_matrix(observed, predicted)).all(
        axis=None
    )


@pytest.mark.parametrize("labels", [["none", "flood"], ["dry", "wet"]])
def test_pr_auc_scores_rare_class_whatever_its_name(labels):
    studies = make_study(labels, [2]), make_study([0, 1], [2])
    actual, expected = (
        lk.evaluate(s, lk.random_holdout(s), LogisticRegression()).metrics[["auc", "pr_auc"]]
        for s in studies
    )
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    ("function", "name", "sign"),
    [
        (metrics.roc_auc_score, "roc_auc", 1),
        (metrics.average_precision_score, "average_precision", 1),
        (metrics.log_loss, "neg_log_loss", -1),
        (metrics.brier_score_loss, "neg_brier_score", -1),
    ],
)
def test_metric_function_receives_scores(function, name, sign):
    study, model = make_study([0, 1], [1.5]), LogisticRegression()
    row = lk.evaluate(study, lk.random_holdout(study), model, metrics=[function, name]).metrics
    assert row[function.__name__][0] == pytest.approx(sign * row[name][0])
    tuning = lk.nested_tuning(study, lk.random_holdout, {"C": [1, 1e-4]}, model, scoring=function)
    assert tuning.choices["C"].tolist() == [1]


def test_sample_weight_reaches_pipeline_and_metrics():
    study, model = make_study(), make_pipeline(StandardScaler(), Ridge())
    scorers = {"own": metrics.mean_absolute_error, "scorer": metrics.make_scorer(metrics.r2_score)}
    weights = study.data["w"].to_numpy()
    result = lk.evaluate(
        study, lk.random_holdout(study), model, metrics=scorers, sample_weight=weights
    )
    train, assess = (study.data.iloc[rows] for rows in next(result.folds.split()))
    model.fit(train[["a"]], train["y"], ridge__sample_weight=train["w"] / train["w"].mean())
    error = np.average((model.predict(assess[["a"]]) - assess["y"]).abs(), weights=assess["w"])
    estimate = lk.claim_matrix(result).claims[0].estimate
    assert [estimate, *result.metrics.loc[0, ["mae", "own"]]] == pytest.approx([error] * 3)
    assert result.metrics["scorer"][0] == pytest.approx(
        model.score(assess[["a"]], assess["y"], assess["w"])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "r22"}, "Did you mean 'r2'"),
        ({"metrics": ["roc_auc"]}, "roc_auc"),
        ({"sample_weight": "a"}, "must be positive"),
        ({"sample_weight": [1, 2]}, "each of 400 rows"),
    ],
)
def test_evaluate_rejects_invalid_options(options, message):
    study = make_study()
    with pytest.raises(lk.LabkitError, match=message):
        lk.evaluate(study, lk.random_holdout(study), Ridge(), **options)


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        (None, "balanced"),
        ("accuracy", None),
        (metrics.zero_one_loss, None),
        (metrics.recall_score, "balanced"),
        (lambda model, x, y: metrics.recall_score(y, model.predict(x)), "balanced"),
    ],
)
def test_nested_tuning_follows_scoring(scoring, expected):
    study, grid = make_study([0, 1], [2.2]), {"class_weight": [None, "balanced"]}
    tuning = lk.nested_tuning(study, lk.random_holdout, grid, LogisticRegression(), scoring=scoring)
    assert tuning.choices["class_weight"].tolist() == [expected]


@pytest.mark.filterwarnings("error")
def test_metric_undefined_in_fold_is_nan_without_warning():
    study = make_study().restricted_to(np.arange(8))
    scores = lk.evaluate(study, lk.random_folds(study, 8), Ridge(), metrics="r2").metrics["r2"]
    assert scores.isna().tolist() == [True] * 8 + [False]


def test_metrics_keep_functions_of_same_name():
    study, functions = make_study(), [lambda y_true, y_pred: 1, lambda y_true, y_pred: 2]
    table = lk.evaluate(study, lk.random_holdout(study), Ridge(), metrics=functions).metrics
    assert table.iloc[0, -2:].tolist() == [1, 2]
