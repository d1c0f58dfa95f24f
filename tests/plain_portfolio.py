"""A temporal portfolio in plain pandas and XGBoost, with a hook for each possible mistake.

It must never import labkit: it is the independent refit that the library is checked against.
"""

import numpy as np
import pandas as pd
from xgboost import XGBRegressor

FEATURES = ["sentinel2_ndvi", "sentinel2_ndmi", "uav_height_p95", "texture_contrast"]
TARGET = "vegetation_height_cm"
REGISTRY = "temporal_fold_registry.csv"
PREDICTIONS = "temporal_validation_predictions.csv"
REPORT = "temporal_validation_report.md"
CONTEXT_COLUMNS = ["year", "site", "spatial_block"]
SCORES = ["mae", "rmse", "bias", "skill"]
FITTED_MODELS = {}


def build_model(**changes):
    settings = {"n_estimators": 200, "learning_rate": 0.05, "max_depth": 3, "min_child_weight": 3}
    settings |= {"reg_lambda": 1, "subsample": 1, "colsample_bytree": 1, "max_bin": 512}
    return XGBRegressor(**settings | {"random_state": 42, "n_jobs": 1} | changes)


def build_random_split(data, share=0.25, seed=1):
    is_assessed = data.index.isin(data.sample(frac=share, random_state=seed).index)
    return ~is_assessed, is_assessed, None


def build_folds(data):
    year = data["year"]
    folds = {
        ("random", "1"): build_random_split(data),
        ("chronological", "1"): (year < 2025, year == 2025, "2024-12-31"),
        ("rolling_origin", "1"): (year < 2024, year == 2024, "2023-12-31"),
        ("rolling_origin", "2"): (year < 2025, year == 2025, "2024-12-31"),
    }
    for site in ("site-a", "site-b"):
        is_site = data["site"] == site
        folds["new_site_future", site] = (
            ~is_site & (year < 2025),
            is_site & (year == 2025),
            "2024-12-31",
        )
    return folds


def build_registry(data, folds):
    return pd.concat(
        [
            data.loc[rows, ["observation_id", *CONTEXT_COLUMNS]].assign(
                design=design, fold=fold, role=role, cutoff=cutoff
            )
            for (design, fold), (train, assess, cutoff) in folds.items()
            for role, rows in (("train", train), ("assess", assess))
        ],
        ignore_index=True,
    )


def predict_fold(train, assess, data):
    inputs, target = train[FEATURES].to_numpy(), train[TARGET].to_numpy()
    if (key := inputs.tobytes() + target.tobytes()) not in FITTED_MODELS:
        FITTED_MODELS[key] = build_model().fit(inputs, target)
    return FITTED_MODELS[key].predict(assess[FEATURES].to_numpy())


def build_predictions(
    data, folds, fit=predict_fold, baseline=lambda train, data: train[TARGET].mean()
):
    parts = [
        data.loc[assess, ["observation_id", "observation_date", *CONTEXT_COLUMNS]].assign(
            design=design,
            fold=fold,
            observed=data.loc[assess, TARGET],
            prediction=fit(data[train], data[assess], data),
            baseline=baseline(data[train], data),
        )
        for (design, fold), (train, assess, _) in folds.items()
    ]
    return pd.concat(parts, ignore_index=True).eval("residual = prediction - observed")


def build_metrics(predictions, registry):
    def build_row(design, fold, part):
        error = part["prediction"] - part["observed"]
        baseline_mae = (part["baseline"] - part["observed"]).abs().mean()
        trained = registry.query("design == @design and fold == @fold and role == 'train'")
        return {
            "design": design,
            "fold": fold,
            "n_train": len(trained) or "",
            "n_assess": len(part),
            "mae": error.abs().mean(),
            "rmse": np.sqrt((error**2).mean()),
            "bias": error.mean(),
            "baseline_mae": baseline_mae,
            "skill": 1 - error.abs().mean() / baseline_mae,
        }

    rows = [build_row(*key, part) for key, part in predictions.groupby(["design", "fold"])]
    multi_fold = predictions.groupby("design").filter(lambda part: part["fold"].nunique() > 1)
    return pd.DataFrame(
        rows + [build_row(design, "pooled", part) for design, part in multi_fold.groupby("design")]
    )


def write_csv(table, path):
    table.to_csv(path, index=False)


def format_markdown(table, **options):
    return table.to_markdown(**{"index": False, "floatfmt": ".2f"} | options)


def rescale_scores(metrics):
    """Return the metrics of another model, or of an earlier run."""
    return metrics.assign(**(1.2 * metrics[SCORES] + 0.1))


def append_table(title, edit, **options):
    """Return the hooks that add a second table, made by `edit` from the first."""
    return {
        "layout": lambda metrics: "\n\n".join(
            [format_markdown(metrics), title, format_markdown(edit(metrics), **options)]
        )
    }


def write(
    directory,
    data,
    *,
    folds=None,
    fitted_on=None,
    save=write_csv,
    layout=format_markdown,
    prose="",
    **hooks,
):
    """Write the three files. `registry`, `predictions` and `metrics` each edit one table."""
    edit = {
        name: hooks.pop(name, lambda table: table)
        for name in ("registry", "predictions", "metrics")
    }
    selected = {
        key: fold
        for key, fold in (build_folds(data) | (folds(data) if folds else {})).items()
        if fold
    }
    registry = build_registry(data, selected)
    predictions = build_predictions(
        data, selected | (fitted_on(data) if fitted_on else {}), **hooks
    )
    predictions = edit["predictions"](predictions)
    metrics = edit["metrics"](build_metrics(predictions, registry))
    save(edit["registry"](registry), directory / REGISTRY)
    save(predictions, directory / PREDICTIONS)
    table = layout(metrics)
    (directory / REPORT).write_text(f"# Report\n\n{table}\n\n{prose}\n", encoding="utf-8")
