# %%
import json
from pathlib import Path

import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TARGET, FORECAST = "Next_Tmax", "LDAPS_Tmax_lapse"
data = pd.read_csv("data/seoul_temperature.csv").dropna(subset=["station", "Date", TARGET])
features = list(data.columns.drop(["record_id", "station", "Date", TARGET, "Next_Tmin"]))
declaration = {"claim": "known_site_future", "model": "ridge", "features": features}
Path("deployment.json").write_text(json.dumps(declaration))
data.head()

# %%
data["year"] = data["Date"].str[:4].astype(int)
is_sampled = data.index.isin(data.sample(frac=0.25, random_state=1).index)
folds = {("random", "1"): (~is_sampled, is_sampled, None)}
for year in range(2014, 2018):
    folds["forward", str(year)] = data["year"] < year, data["year"] == year, f"{year - 1}-12-31"
context = data[["record_id", "year", "station"]]
pd.concat(
    context[rows].assign(design=design, fold=fold, role=role, cutoff=cutoff)
    for (design, fold), (train, assess, cutoff) in folds.items()
    for role, rows in (("train", train), ("assess", assess))
).to_csv("capstone_fold_registry.csv", index=False)

# %%
parts = []
for (design, fold), (train, assess, _) in folds.items():
    model = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), Ridge())
    model.fit(data.loc[train, features], data.loc[train, TARGET])
    rows = context[assess].assign(design=design, fold=fold, Date=data["Date"][assess])
    rows["observed"], rows["baseline"] = data[TARGET][assess], data[TARGET][train].mean()
    parts.append(rows.assign(prediction=model.predict(data.loc[assess, features])))
predictions = pd.concat(parts).eval("residual = prediction - observed")
predictions.to_csv("capstone_predictions.csv", index=False)

# %%
pooled = predictions[predictions["design"] == "forward"].assign(fold="pooled")
scores = []
for key, rows in pd.concat([predictions, pooled]).groupby(["design", "fold"]):
    error, train_count = rows["residual"], folds[key][0].sum() if key in folds else ""
    mae, baseline_mae = error.abs().mean(), (rows["baseline"] - rows["observed"]).abs().mean()
    errors = mae, (error**2).mean() ** 0.5, error.mean(), baseline_mae, 1 - mae / baseline_mae
    scores.append([*key, train_count, len(rows), *errors])
names = "design fold n_train n_assess mae rmse bias baseline_mae skill"
table = pd.DataFrame(scores, columns=names.split()).to_markdown(index=False)
expected = pooled["residual"].abs().mean()
raw = (data[FORECAST][pooled.index] - pooled["observed"]).abs().mean()
lines = table, f"Expected MAE: {expected:.2f}", f"Raw forecast MAE: {raw:.2f}"
Path("capstone_report.md").write_text("\n\n".join(lines))
