# %%
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from scipy.spatial import KDTree
from sklearn.model_selection import GroupKFold, KFold
from xgboost import XGBClassifier

BANDS, XY = [f"band_{number}" for number in range(1, 7)], ["x_m", "y_m"]
SIZE, BUFFER = 20_000, 3000
chips = pd.read_csv("data/chips.csv")
chips.head()


# %%
def split_chips(rows: pd.DataFrame, size: int, fold_count: int = 5, buffer: int = 0) -> list:
    splitter = (GroupKFold if size else KFold)(fold_count, shuffle=True, random_state=0)
    blocks = rows.groupby([rows["x_m"] // size, rows["y_m"] // size]).ngroup() if size else None
    folds = [(rows.iloc[a], rows.iloc[b]) for a, b in splitter.split(rows, groups=blocks)]
    if buffer:
        folds = [(a[KDTree(b[XY]).query(a[XY])[0] > buffer], b) for a, b in folds]
    return folds


def predict_folds(folds: list, depth: int = 6) -> pd.DataFrame:
    parts = []
    for number, (train, assess) in enumerate(folds):
        codes, names = pd.factorize(train["land_cover"], sort=True)
        model = XGBClassifier(
            n_estimators=25, learning_rate=0.4, max_depth=depth, base_score=0.5, n_jobs=1
        )
        rows = assess[["chip_id"]].assign(fold=number, observed=assess["land_cover"])
        rows["prediction"] = names[model.fit(train[BANDS], codes).predict(assess[BANDS])]
        parts.append(rows.assign(baseline=train["land_cover"].mode()[0]))
    return pd.concat(parts)


def compute_accuracy(rows: pd.DataFrame, column: str = "prediction") -> float:
    return (rows[column] == rows["observed"]).mean()


def build_registry(folds: list) -> pd.DataFrame:
    return pd.concat(
        rows[["chip_id"]].assign(fold=number, role=role)
        for number, fold in enumerate(folds)
        for role, rows in zip(("train", "assess"), fold, strict=True)
    )


# %%
runs = pd.concat(
    predict_folds(split_chips(chips, size)).assign(block_size_m=size)
    for size in (0, 2000, 5000, 20_000, 50_000)
)
runs.to_csv("sweep_predictions.csv", index=False)
sweep = runs.groupby("block_size_m").apply(compute_accuracy).rename("accuracy")
sweep.to_csv("sweep.csv")
sweep.plot(marker="o", ylabel="Accuracy")
plt.savefig("spatial_figure.png")

# %%
choice = pd.DataFrame({"block_size_m": [SIZE], "buffer_m": [BUFFER]})
choice.to_csv("spatial_design.csv", index=False)
designs = {"random": split_chips(chips, 0), "spatial_blocks": split_chips(chips, SIZE, 5, BUFFER)}
registry = pd.concat(build_registry(folds).assign(design=name) for name, folds in designs.items())
registry.to_csv("spatial_fold_registry.csv", index=False)
predictions = pd.concat(predict_folds(folds).assign(design=name) for name, folds in designs.items())
predictions.to_csv("spatial_validation_predictions.csv", index=False)

# %%
blocked = predictions[predictions["design"] == "spatial_blocks"]
recall = (blocked["prediction"] == blocked["observed"]).groupby(blocked["observed"]).mean()
is_measured = chips.groupby("land_cover")["cluster"].nunique() >= 3
status = is_measured.map({True: "measured", False: "unmeasured"})
classes = pd.DataFrame({"recall": recall.where(is_measured), "status": status})
classes.to_csv("class_results.csv", index_label="class")

# %%
outer = designs["spatial_blocks"][0]
inner = split_chips(outer[0], SIZE, 3, BUFFER)
build_registry(inner).to_csv("tuning_registry.csv", index=False)
scores = pd.Series({depth: compute_accuracy(predict_folds(inner, depth)) for depth in (2, 4, 6)})
tuning, depth = scores.to_frame("inner_accuracy"), scores.idxmax()
tuning.loc[depth, "outer_accuracy"] = compute_accuracy(predict_folds([outer], depth))
tuning.to_csv("tuning.csv", index_label="max_depth")

# %%
groups = pd.concat([predictions, predictions.assign(fold="pooled")]).groupby(["design", "fold"])
metrics = []
for (design, fold), rows in groups:
    train_count = "" if fold == "pooled" else len(designs[design][fold][0])
    accuracy, baseline = compute_accuracy(rows), compute_accuracy(rows, "baseline")
    skill = 1 - (1 - accuracy) / (1 - baseline)
    metrics.append([design, fold, train_count, len(rows), accuracy, baseline, skill])
names = "design fold n_train n_assess accuracy baseline_accuracy skill"
table = pd.DataFrame(metrics, columns=names.split()).to_markdown(index=False)
Path("spatial_validation_report.md").write_text(f"# Report\n\n{table}\n")
