# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from xgboost import XGBRegressor

FEATURES = ["sentinel2_ndvi", "sentinel2_ndmi", "uav_height_p95", "texture_contrast"]
TARGET = "vegetation_height_cm"
CONTEXT = ["observation_id", "year", "site", "spatial_block"]
data = pd.read_csv("data/structured_validation_data.csv")
data.head()

# %%
year, is_sampled = data["year"], data.index.isin(data.sample(frac=0.25, random_state=1).index)
folds = {
    ("random", "1"): (~is_sampled, is_sampled, None),
    ("chronological", "2025"): (year < 2025, year == 2025, "2024-12-31"),
    ("rolling_origin", "2024"): (year < 2024, year == 2024, "2023-12-31"),
    ("rolling_origin", "2025"): (year < 2025, year == 2025, "2024-12-31"),
}
for site in data["site"].unique():
    is_site = data["site"] == site
    train, assess = ~is_site & (year < 2025), is_site & (year == 2025)
    folds["new_site_future", site] = train, assess, "2024-12-31"
registry = pd.concat(
    data.loc[rows, CONTEXT].assign(design=design, fold=fold, role=role, cutoff=cutoff)
    for (design, fold), (train, assess, cutoff) in folds.items()
    for role, rows in (("train", train), ("assess", assess))
)
registry.to_csv("temporal_fold_registry.csv", index=False)
registry.groupby(["design", "fold", "role"]).size()

# %%
provenance = pd.read_csv("data/predictor_provenance.csv")
is_used = provenance["feature"].isin(FEATURES)
records = provenance[is_used & (provenance["year"] == 2025)].drop(columns="year")
context = pd.DataFrame({"feature": ["observation_date", "x_m", "y_m"]})
availability = pd.concat([records, context]).assign(synthetic=True)
availability.to_csv("predictor_availability.csv", index=False)

# %%
candidates = provenance[~is_used]
deadlines = data.groupby("year")["observation_date"].min()
deadlines[2023] = "2023-12-31"
is_late = candidates["available_timestamp"].str[:10] > candidates["year"].map(deadlines)
is_late.groupby(candidates["feature"]).any().rename("leaks").to_csv("leak_hunt.csv")


# %%
def predict_height(train: pd.DataFrame, assess: pd.DataFrame) -> np.ndarray:
    settings = {"learning_rate": 0.05, "max_depth": 3, "min_child_weight": 3, "max_bin": 512}
    model = XGBRegressor(n_estimators=200, random_state=42, n_jobs=1, **settings)
    return model.fit(train[FEATURES], train[TARGET]).predict(assess[FEATURES])


predictions = pd.concat(
    data.loc[assess, [*CONTEXT, "observation_date"]].assign(
        design=design,
        fold=fold,
        observed=data.loc[assess, TARGET],
        prediction=predict_height(data[train], data[assess]),
        baseline=data.loc[train, TARGET].mean(),
    )
    for (design, fold), (train, assess, _) in folds.items()
)
predictions["residual"] = predictions["prediction"] - predictions["observed"]
predictions.to_csv("temporal_validation_predictions.csv", index=False)

# %%
pooled = predictions[predictions["design"].isin(["rolling_origin", "new_site_future"])]
scores = []
for key, rows in pd.concat([predictions, pooled.assign(fold="pooled")]).groupby(["design", "fold"]):
    error, train_count = rows["residual"], folds[key][0].sum() if key in folds else ""
    mae, baseline_mae = error.abs().mean(), (rows["baseline"] - rows["observed"]).abs().mean()
    errors = mae, (error**2).mean() ** 0.5, error.mean(), baseline_mae, 1 - mae / baseline_mae
    scores.append([*key, train_count, len(rows), *errors])
names = "design fold n_train n_assess mae rmse bias baseline_mae skill"
metrics = pd.DataFrame(scores, columns=names.split())
metrics.round(2)

# %%
plt.barh(metrics["design"] + " " + metrics["fold"], metrics["mae"])
plt.xlabel("MAE (cm)")
plt.savefig("temporal_figure.png", bbox_inches="tight")

# %%
predictions.boxplot("residual", by="year")
plt.show()

# %%
parts = {"train": data[year < 2025], "assess": data[year == 2025]}
ranges = pd.DataFrame(
    {
        f"{role}_{statistic}": rows[[*FEATURES, TARGET]].agg(statistic)
        for role, rows in parts.items()
        for statistic in ("min", "max")
    }
).rename_axis("column")
ranges.to_csv("range_comparison.csv")
tables = metrics.to_markdown(index=False), ranges.to_markdown()
Path("temporal_validation_report.md").write_text("\n\n".join(["# Report", *tables]))

# %%
case = pd.read_csv("data/drift_case.csv")
past, now = case[case["year"] < 2025], case[case["year"] == 2025]
error = (predict_height(past, now) - now[TARGET]).abs()
changed = {
    "phenology": now["day_of_year"] > past["day_of_year"].max() + 7,
    "management": ~now["management"].isin(past["management"]),
    "sensor": ~now["processing_version"].isin(past["processing_version"]),
    "environmental": now["soil_moisture_pct"] > past["soil_moisture_pct"].max() + 2,
}
extra = pd.Series({key: error[rows].mean() - error[~rows].mean() for key, rows in changed.items()})
pd.DataFrame({"mechanism": [extra.idxmax()]}).to_csv("drift_diagnosis.csv", index=False)
