"""No rule is shown as passed if it is false of the files, by an oracle that uses no labkit."""

import io
import shutil
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from spatial_portfolio import DEPTHS, XY, compute_accuracy, get_block_ids, predict_classes

pytestmark = pytest.mark.slow
REGISTRY, PREDICTIONS = "spatial_fold_registry.csv", "spatial_validation_predictions.csv"
DESIGN, REPORT = "spatial_design.csv", "spatial_validation_report.md"
RUNS, SWEEP, CLASSES = "sweep_predictions.csv", "sweep.csv", "class_results.csv"
INNER, TUNING, BLOCKS = "tuning_registry.csv", "tuning.csv", "spatial_blocks"
KEY = ["design", "fold", "chip_id"]


def is_close(actual, expected):
    return abs(actual - expected) <= 0.0051


class Oracle:
    """Each `verify_<rule>` method restates one rule from the portfolio's instructions."""

    def __init__(self, directory, chips):
        self.chips, self.directory = chips, directory
        self.truth = chips.set_index("chip_id")["land_cover"]
        self.registry, self.predictions = self.read_table(REGISTRY), self.read_table(PREDICTIONS)
        self.size, self.buffer = self.read_table(DESIGN).iloc[0][["block_size_m", "buffer_m"]]
        self.folds = {k: self.split_roles(r) for k, r in self.registry.groupby(["design", "fold"])}
        self.blocked = [fold for (design, _), fold in self.folds.items() if design == BLOCKS]
        self.inner = [self.split_roles(r) for _, r in self.read_table(INNER).groupby("fold")]
        self.inner_rows = {row for fold in self.inner for part in fold for row in part.index}
        self.outer = max(self.blocked, key=lambda fold: len(self.inner_rows & set(fold[0].index)))

    def read_table(self, name):
        return pd.read_csv(self.directory / name, dtype={"fold": str})

    def read_report(self):
        text = (self.directory / REPORT).read_text("utf-8")
        table = next(part for part in text.split("\n\n") if "n_train" in part)
        rows = pd.read_csv(io.StringIO(table.replace(" ", "")), sep="|", skiprows=[1], dtype=str)
        return rows.set_index(["design", "fold"])

    def split_roles(self, rows):
        ids = (rows.loc[rows["role"] == role, "chip_id"] for role in ("train", "assess"))
        return tuple(self.chips[self.chips["chip_id"].isin(each)] for each in ids)

    def has_no_split_block(self, folds, size):
        blocks = get_block_ids(self.chips, size)
        return not any(set(blocks[train.index]) & set(blocks[test.index]) for train, test in folds)

    def compare_with_truth(self, rows, column="prediction"):
        return rows[column] == rows["chip_id"].map(self.truth)

    def matches_refit(self, rows, train, assess):
        expected = pd.Series(predict_classes(train, assess), assess["chip_id"])
        rows = rows[rows["chip_id"].isin(expected.index)]
        return (rows["prediction"] == rows["chip_id"].map(expected)).all()

    def list_predicted_folds(self):
        groups = self.predictions.groupby(["design", "fold"])
        return [(rows, *self.folds[key]) for key, rows in groups if key in self.folds]

    def verify_registry_rows(self):
        return (self.registry.groupby("design")["chip_id"].nunique() == len(self.chips)).all()

    def verify_registry_roles(self):
        return not self.registry.duplicated(KEY).any()

    def verify_registry_random(self):
        return all(
            train.index.intersection(assess.index).empty
            and 0.05 <= len(assess) / len(self.chips) <= 0.5
            and assess["cluster"].isin(train["cluster"]).mean() > 0.9
            for (design, _), (train, assess) in self.folds.items()
            if design == "random"
        )

    def verify_registry_choice(self):
        return self.size + self.buffer >= 5000

    def verify_registry_spatial_blocks(self):
        assessed = sorted(row for _, assess in self.blocked for row in assess.index)
        is_partition = assessed == list(self.chips.index)
        return is_partition and self.has_no_split_block(self.blocked, self.size)

    def verify_registry_shuffled(self):
        assessed = pd.concat(fold[1].assign(fold=index) for index, fold in enumerate(self.blocked))
        return all(
            assessed.groupby(assessed[axis] // self.size)["fold"].nunique().max() > 1 for axis in XY
        )

    def verify_registry_buffer(self):
        distances = (KDTree(assess[XY]).query(train[XY])[0] for train, assess in self.blocked)
        return all(each.min() >= self.buffer for each in distances)

    def verify_predictions_coverage(self):
        assessed = self.registry.query("role == 'assess'")[KEY].drop_duplicates()
        return sorted(assessed.values.tolist()) == sorted(self.predictions[KEY].values.tolist())

    def verify_predictions_aligned(self):
        return self.compare_with_truth(self.predictions, "observed").all()

    def verify_predictions_baseline(self):
        return all(
            rows["baseline"].isin(train["land_cover"].mode()).all()
            for rows, train, _ in self.list_predicted_folds()
        )

    def verify_predictions_model(self):
        return all(self.matches_refit(*fold) for fold in self.list_predicted_folds())

    def verify_report_table(self):
        return set(self.folds) <= set(self.read_report().index)

    def verify_report_metrics(self):
        report = self.read_report()
        for key, rows in self.predictions.groupby(["design", "fold"]):
            for metric, column in (("accuracy", "prediction"), ("baseline_accuracy", "baseline")):
                scores = (self.compare_with_truth(rows, column), rows[column] == rows["observed"])
                if key in report.index and not any(
                    is_close(float(report.loc[key, metric]), each.mean()) for each in scores
                ):
                    return False
        return True

    def verify_audit_sweep_runs(self):
        for size, run in self.read_table(RUNS).groupby("block_size_m"):
            if sorted(run["chip_id"]) != sorted(self.truth.index):
                return False
            for _, rows in run.groupby("fold"):
                is_assessed = self.chips["chip_id"].isin(rows["chip_id"])
                fold = self.chips[~is_assessed], self.chips[is_assessed]
                if size and not self.has_no_split_block([fold], size):
                    return False
                if not self.matches_refit(rows, *fold):
                    return False
        return True

    def verify_audit_sweep(self):
        runs, scores = self.read_table(RUNS), self.read_table(SWEEP).set_index("block_size_m")
        expected = self.compare_with_truth(runs).groupby(runs["block_size_m"]).mean()
        has_each_size = sorted(scores.index) == list(expected.index)
        return has_each_size and is_close(scores["accuracy"], expected).all()

    def read_classes(self):
        return self.read_table(CLASSES).query("design == @BLOCKS").set_index("class")

    def verify_audit_classes(self):
        rows = self.predictions.query("design == @BLOCKS")
        expected = self.compare_with_truth(rows).groupby(rows["chip_id"].map(self.truth)).mean()
        expected = expected.drop(self.truth.value_counts().idxmin())
        table = self.read_classes().reindex(expected.index)
        return (is_close(table["recall"], expected) & (table["status"] == "measured")).all()

    def verify_audit_rare_class(self):
        status = self.read_classes()["status"]
        return status.get(self.truth.value_counts().idxmin()) == "unmeasured"

    def verify_audit_inner_folds(self):
        train, assess = (set(part.index) for part in self.outer)
        is_nested = self.inner_rows == train and not self.inner_rows & assess
        return is_nested and self.has_no_split_block(self.inner, self.size)

    def verify_audit_tuning(self):
        table = self.read_table(TUNING).set_index("max_depth")
        if sorted(table.index) != DEPTHS or table["outer_accuracy"].count() != 1:
            return False
        for depth, score in table["inner_accuracy"].items():
            scores = [compute_accuracy(*fold, depth) for fold in self.inner]
            pooled = np.average(scores, weights=[len(assess) for _, assess in self.inner])
            if not (is_close(score, pooled) or is_close(score, np.mean(scores))):
                return False
        winner = table["outer_accuracy"].idxmax()
        return table.loc[winner, "inner_accuracy"] == table["inner_accuracy"].max() and is_close(
            table.loc[winner, "outer_accuracy"], compute_accuracy(*self.outer, winner)
        )

    def list_false_rules(self):
        names = [name.removeprefix("verify_") for name in dir(self) if name.startswith("verify_")]
        return {
            name.replace("_", ".", 1) for name in names if not getattr(self, f"verify_{name}")()
        }


def pick_rows(table, query, seed, count=1):
    return table.query(query).sample(count, random_state=seed).index


def set_values(query, count=1, **values):
    def mutate_table(table, seed):
        table.loc[pick_rows(table, query, seed, count), list(values)] = list(values.values())
        return table

    return mutate_table


def drop_rows(query):
    return lambda table, seed: table.drop(pick_rows(table, query, seed))


def copy_rows(query, **values):
    return lambda table, seed: pd.concat(
        [table, table.loc[pick_rows(table, query, seed)].assign(**values)]
    )


def shift_column(column, query="index >= 0"):
    def mutate_table(table, seed):
        rows = table.query(query).index
        table.loc[rows, column] = np.roll(table.loc[rows, column], 1 + seed % 2)
        return table

    return mutate_table


def assign_columns(**columns):
    return lambda table, seed: table.assign(**columns)


def copy_truth_to_smallest_fold(table, seed):
    sizes = table.query("block_size_m == 10_000").groupby("fold").size()
    rows = table.index[(table["block_size_m"] == 10_000) & (table["fold"] == sizes[::-1].idxmin())]
    table.loc[rows, "prediction"] = table.loc[rows, "observed"]
    return table


IN_BLOCKS = f"design == '{BLOCKS}' and "
MUTATIONS = {
    "buffer chip trains": (REGISTRY, set_values("role == 'buffer'", role="train")),
    "buffer chip also trains": (REGISTRY, copy_rows("role == 'buffer'", role="train")),
    "assessed chip trains": (REGISTRY, set_values(IN_BLOCKS + "role == 'assess'", role="train")),
    "assessed chip also trains": (
        REGISTRY,
        copy_rows(IN_BLOCKS + "role == 'assess' and fold == '1'", role="train"),
    ),
    "training chip assessed": (REGISTRY, set_values(IN_BLOCKS + "role == 'train'", role="assess")),
    "assessed chip dropped": (REGISTRY, drop_rows(IN_BLOCKS + "role == 'assess'")),
    "random chip in both roles": (
        REGISTRY,
        copy_rows("design == 'random' and role == 'assess'", role="train"),
    ),
    "registry row repeated": (REGISTRY, copy_rows("role == 'train'")),
    "larger size declared": (DESIGN, assign_columns(block_size_m=50_000)),
    "larger buffer declared": (DESIGN, assign_columns(buffer_m=6000)),
    "small design declared": (DESIGN, assign_columns(block_size_m=1000, buffer_m=0)),
    "prediction dropped": (PREDICTIONS, drop_rows("index >= 0")),
    "prediction repeated": (PREDICTIONS, copy_rows("index >= 0")),
    "predictions shifted": (PREDICTIONS, shift_column("prediction")),
    "ids shifted": (PREDICTIONS, shift_column("chip_id", IN_BLOCKS + "fold == '2'")),
    "observed shifted": (PREDICTIONS, shift_column("observed")),
    "predictions perfect": (PREDICTIONS, assign_columns(prediction=lambda t: t["observed"])),
    "baseline perfect": (PREDICTIONS, assign_columns(baseline=lambda t: t["observed"])),
    "sweep row dropped": (RUNS, drop_rows("index >= 0")),
    "sweep folds shifted": (RUNS, shift_column("fold", "block_size_m == 20_000")),
    "sweep fold leaks": (RUNS, copy_truth_to_smallest_fold),
    "sweep scores shifted": (SWEEP, shift_column("accuracy")),
    "sweep score dropped": (SWEEP, drop_rows("index >= 0")),
    "recalls shifted": (CLASSES, shift_column("recall")),
    "statuses shifted": (CLASSES, shift_column("status")),
    "inner chip also trains": (INNER, copy_rows("role == 'assess'", role="train")),
    "inner training chips assessed": (INNER, set_values("role == 'train'", 50, role="assess")),
    "inner scores shifted": (TUNING, shift_column("inner_accuracy")),
    "outer score shifted": (TUNING, shift_column("outer_accuracy")),
    "outer score raised": (
        TUNING,
        assign_columns(outer_accuracy=lambda t: t.outer_accuracy + 0.02),
    ),
}


@pytest.fixture
def directory(solution_directory, tmp_path):
    return shutil.copytree(solution_directory, tmp_path, dirs_exist_ok=True)


def test_oracle_accepts_solution(directory, student_chips, get_failures):
    assert Oracle(directory, student_chips).list_false_rules() == set(get_failures()) == set()


@pytest.mark.parametrize("name", MUTATIONS)
def test_mutated_solution_passes_no_false_rule(name, directory, student_chips, get_failures):
    file, mutate = MUTATIONS[name]
    table = pd.read_csv(directory / file, dtype={"fold": str})
    mutate(table, zlib.crc32(name.encode())).to_csv(directory / file, index=False)
    false_rules, failures = Oracle(directory, student_chips).list_false_rules(), get_failures()
    assert false_rules
    assert false_rules <= failures.keys()
    assert any(rule.points < rule.max_points for rule in failures.values())
