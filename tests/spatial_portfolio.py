"""A spatial portfolio in plain pandas, scikit-learn and XGBoost, with each step replaceable.

It must never import labkit: it is the independent work that the marker is checked against.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit
from xgboost import XGBClassifier

BANDS = [f"band_{number}" for number in range(1, 7)]
XY = ["x_m", "y_m"]
DEPTHS = [2, 4, 6]
_FITS = {}


def predict_classes(train, assess, depth=6):
    key = (train[BANDS].to_numpy().tobytes(), tuple(assess.index), depth)
    if key not in _FITS:
        codes, names = pd.factorize(train["land_cover"], sort=True)
        model = XGBClassifier(
            n_estimators=25, learning_rate=0.4, max_depth=depth, base_score=0.5, n_jobs=1
        )
        _FITS[key] = names[model.fit(train[BANDS], codes).predict(assess[BANDS])].to_numpy()
    return _FITS[key]


def compute_accuracy(train, assess, depth):
    return (assess["land_cover"] == predict_classes(train, assess, depth)).mean()


def get_block_ids(chips, size):
    return chips.groupby([chips["x_m"] // size, chips["y_m"] // size]).ngroup()


def split_chips(chips, splitter, size=None):
    groups = {"groups": get_block_ids(chips, size)} if size else {}
    positions = splitter.split(chips, chips["land_cover"], **groups)
    return [(chips.iloc[train], chips.iloc[assess]) for train, assess in positions]


def split_by_blocks(chips, size, n_folds=3, seed=0):
    return split_chips(chips, GroupKFold(n_folds, shuffle=True, random_state=seed), size)


def split_by_chips(chips, size=None):
    return split_chips(chips, KFold(3, shuffle=True, random_state=0))


def apply_buffer(train, assess, buffer):
    return train[KDTree(assess[XY]).query(train[XY])[0] > buffer]


def build_registry(folds):
    return pd.concat(
        rows[["chip_id"]].assign(fold=number, role=role)
        for number, fold in enumerate(folds)
        for role, rows in zip(("train", "test"), fold, strict=True)
    )


def compute_scores(rows):
    right, baseline_accuracy = (
        (rows[name] == rows["observed"]).mean() for name in ("prediction", "baseline")
    )
    skill = 1 - (1 - right) / (1 - baseline_accuracy)
    return {
        "n_assess": len(rows),
        "accuracy": right,
        "baseline_accuracy": baseline_accuracy,
        "skill": skill,
    }


@dataclass(frozen=True)
class Portfolio:
    chips: pd.DataFrame
    size: int = 20_000
    buffer: int = 2000
    shuffle: Callable = lambda chips: split_chips(
        chips, ShuffleSplit(1, test_size=0.3, random_state=0)
    )
    split_outer: Callable = split_by_blocks
    keep: Callable = apply_buffer
    fit: Callable = predict_classes
    split_sweep: Callable = split_by_blocks
    sizes: tuple = (0, 2000, 5000, 20_000, 50_000)
    split_inner: Callable = lambda work, outer: split_by_blocks(outer[0], work.size, 2)
    score_depth: Callable = lambda inner, outer, depth: np.mean(
        [compute_accuracy(*f, depth) for f in inner]
    )
    choose: Callable = lambda scores, outer: scores.idxmax()

    @cached_property
    def folds(self):
        blocked = self.split_outer(self.chips, self.size)
        return {
            "random": self.shuffle(self.chips),
            "spatial_blocks": [(self.keep(t, a, self.buffer), a) for t, a in blocked],
        }

    def build_predictions(self, folds):
        return pd.concat(
            assess[["chip_id"]].assign(
                fold=number,
                observed=assess["land_cover"],
                prediction=self.fit(train, assess),
                baseline=train["land_cover"].mode()[0],
            )
            for number, (train, assess) in enumerate(folds)
        )

    def build_main_tables(self):
        registry, rows, metrics = [], [], []
        for design, folds in self.folds.items():
            registry.append(build_registry(folds).assign(design=design))
            rows.append(own := self.build_predictions(folds).assign(design=design))
            for number, part in own.groupby("fold"):
                key = {"design": design, "fold": number, "n_train": len(folds[number][0])}
                metrics.append(key | compute_scores(part))
            metrics.append({"design": design, "fold": "pooled"} | compute_scores(own))
        return {
            "spatial_design.csv": pd.DataFrame(
                {"block_size_m": [self.size], "buffer_m": [self.buffer]}
            ),
            "spatial_fold_registry.csv": pd.concat(registry),
            "spatial_validation_predictions.csv": pd.concat(rows),
            "spatial_validation_report.md": pd.DataFrame(metrics).round(3),
            "class_results.csv": self.build_class_results(rows[-1]),
        }

    def build_class_results(self, rows):
        recall = (rows["prediction"] == rows["observed"]).groupby(rows["observed"]).mean()
        enough = self.chips.groupby("land_cover")["cluster"].nunique() >= 3
        status = enough.map({True: "measured", False: "unmeasured"})
        table = pd.DataFrame({"recall": recall.where(enough), "status": status})
        return table.rename_axis("class").reset_index()

    def build_sweep_tables(self):
        runs = pd.concat(
            self.build_predictions(
                (self.split_sweep if size else split_by_chips)(self.chips, size)
            ).assign(block_size_m=size)
            for size in self.sizes
        )
        scores = (runs["prediction"] == runs["observed"]).groupby(runs["block_size_m"]).mean()
        return {"sweep_predictions.csv": runs, "sweep.csv": scores.rename("accuracy").reset_index()}

    def build_tuning_tables(self):
        outer = self.folds["spatial_blocks"][1]
        inner = self.split_inner(self, outer)
        scores = pd.Series({depth: self.score_depth(inner, outer, depth) for depth in DEPTHS})
        table = pd.DataFrame({"max_depth": DEPTHS, "inner_accuracy": scores})
        depth = self.choose(scores, outer)
        table.loc[depth, "outer_accuracy"] = compute_accuracy(*outer, depth)
        return {"tuning_registry.csv": build_registry(inner), "tuning.csv": table}

    def write(self, directory, edits, **csv):
        """Write every table, after the function that `edits` has for its file."""
        for file, table in (
            self.build_main_tables() | self.build_sweep_tables() | self.build_tuning_tables()
        ).items():
            table = edits.get(file, pd.DataFrame.copy)(table.reset_index(drop=True))
            if file.endswith(".md"):
                (directory / file).write_text(table.to_markdown(index=False), encoding="utf-8")
            else:
                table.to_csv(directory / file, **{"index": False} | csv)
