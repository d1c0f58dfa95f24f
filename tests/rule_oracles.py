"""Mutate a solved portfolio, and decide in plain pandas whether each rule's title is true of it.

This module never imports labkit, so that it is independent of the judges.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

KEYS = ["design", "fold"]


def is_close(actual, expected, tolerance=0.011):
    return np.allclose(np.asarray(actual, float), np.asarray(expected, float), 0, tolerance)


def read_markdown_table(text, required_column):
    """Return the first pipe table that has `required_column`, or an empty frame."""
    for block in re.findall(r"(?m)(?:^\|.*\n)+", text):
        rows = [
            [cell.strip().replace("\\", "") for cell in line.split("|")[1:-1]]
            for line in block.splitlines()
        ]
        if required_column in rows[0]:
            return pd.DataFrame(rows[2:], columns=rows[0])
    return pd.DataFrame()


@dataclass
class Oracle:
    """Predicates for the rules that the bundled rubrics share."""

    data: pd.DataFrame
    """Indexed by id, with a `year` column."""
    target: str
    context_columns: list[str]
    predict: object
    """Maps the training rows and the assessed rows to predictions."""
    registry_path: Path
    predictions_path: Path
    report_path: Path

    @cached_property
    def registry(self):
        return pd.read_csv(self.registry_path, dtype={"fold": str}, index_col=self.data.index.name)

    @cached_property
    def predictions(self):
        return pd.read_csv(
            self.predictions_path, dtype={"fold": str}, index_col=self.data.index.name
        )

    @cached_property
    def report(self):
        return self.report_path.read_text(encoding="utf-8")

    @cached_property
    def metrics(self):
        return read_markdown_table(self.report, "n_train").set_index(KEYS)

    @cached_property
    def folds(self):
        """The training rows and the assessed rows, by design and fold."""
        return {
            key: [
                self.data.loc[rows.index[rows.role == role].unique()]
                for role in ("train", "assess")
            ]
            for key, rows in self.registry.groupby(KEYS)
        }

    def get_design(self, design):
        return [fold for (name, _), fold in self.folds.items() if name == design]

    def has_true_context(self, table):
        expected = self.data.loc[table.index, self.context_columns]
        return (table[self.context_columns] == expected).all(axis=None)

    def is_shuffled(self):
        folds = self.get_design("random")
        return folds and all(
            sorted([*train.index, *assess.index]) == sorted(self.data.index)
            and 0.045 < len(assess) / len(self.data) < 0.505
            and set(assess.year) == set(self.data.year)
            for train, assess in folds
        )

    def is_expanding(self, design, years):
        """Return whether `design` assesses each of `years` from all the earlier rows."""
        year = self.data.year
        expected = [[set(year.index[year < y]), set(year.index[year == y])] for y in years]
        return [[set(rows.index) for rows in fold] for fold in self.get_design(design)] == expected

    def has_one_prediction_per_row(self):
        predicted = {
            key: sorted(rows.index)
            for key, rows in self.predictions.dropna(subset="prediction").groupby(KEYS)
        }
        return predicted == {key: sorted(assess.index) for key, (_, assess) in self.folds.items()}

    def matches_training_rows(self, column, compute_expected):
        return all(
            key in self.folds
            and is_close(
                rows[column], compute_expected(self.folds[key][0], self.data.loc[rows.index])
            )
            for key, rows in self.predictions.dropna(subset=column).groupby(KEYS)
        )

    def has_true_metrics(self):
        for (design, fold), printed in self.metrics.iterrows():
            rows = self.predictions[self.predictions.design == design]
            rows = rows if fold == "pooled" else rows[rows.fold == fold]
            rows = rows.dropna(subset="prediction")
            if rows.empty:
                continue  # the scope rule is about these
            error, baseline_mae = (
                rows.prediction - rows.observed,
                (rows.baseline - rows.observed).abs().mean(),
            )
            mae = error.abs().mean()
            expected = [
                len(rows),
                mae,
                (error**2).mean() ** 0.5,
                error.mean(),
                baseline_mae,
                1 - mae / baseline_mae,
            ]
            names = ["n_assess", "mae", "rmse", "bias", "baseline_mae", "skill"]
            if not is_close(printed[names].str.replace(",", ""), expected):
                return False
        return True

    def list_predicates(self):
        predictions, registry = self.predictions, self.registry
        return {
            "registry.file": lambda: registry.index.isin(self.data.index).all(),
            "registry.rows": lambda: (
                self.has_true_context(registry) and set(registry.index) == set(self.data.index)
            ),
            "registry.roles": lambda: not registry[KEYS].reset_index().duplicated().any(),
            "registry.random": self.is_shuffled,
            "predictions.file": lambda: predictions.index.isin(self.data.index).all(),
            "predictions.coverage": self.has_one_prediction_per_row,
            "predictions.aligned": lambda: (
                self.has_true_context(predictions)
                and is_close(predictions.observed, self.data[self.target][predictions.index])
            ),
            "predictions.baseline": lambda: self.matches_training_rows(
                "baseline", lambda train, _: train[self.target].mean()
            ),
            "predictions.model": lambda: self.matches_training_rows("prediction", self.predict),
            "predictions.residuals": lambda: is_close(
                predictions.eval("prediction - observed - residual").dropna(), 0, 0.016
            ),
            "report.table": lambda: set(self.folds) <= set(self.metrics.index),
            "report.metrics": self.has_true_metrics,
            "report.scope": lambda: (
                {key for key in self.metrics.index if key[1] != "pooled"}
                <= set(predictions.groupby(KEYS).groups)
            ),
        }


def edit_csv(edit_table):
    def mutate_file(path, rng):
        edit_table(pd.read_csv(path, dtype={"fold": str}), rng).to_csv(path, index=False)

    return mutate_file


def edit_text(pattern, replacement):
    """Return a mutation that replaces one random match of `pattern`."""

    def mutate_file(path, rng):
        text = path.read_text(encoding="utf-8")
        matches = list(re.finditer(pattern, text, re.MULTILINE))
        match = matches[rng.integers(len(matches))]
        text = text[: match.start()] + match.expand(replacement) + text[match.end() :]
        path.write_text(text, encoding="utf-8")

    return mutate_file


def select_row(table, rng):
    return table.index == rng.choice(table.index)


def select_fold(table, rng):
    return (table[KEYS] == table[KEYS].drop_duplicates().sample(random_state=rng).iloc[0]).all(
        axis=1
    )


def change_column(name, select_rows, change_values):
    return edit_csv(
        lambda t, rng: t.assign(**{name: t[name].mask(select_rows(t, rng), change_values(t[name]))})
    )


def swap_roles(roles):
    return roles.map({"train": "assess", "assess": "train"})


TABLE_MUTATIONS = {
    "row dropped": edit_csv(lambda t, rng: t[~select_row(t, rng)]),
    "row repeated": edit_csv(lambda t, rng: pd.concat([t, t[select_row(t, rng)]])),
    "fold dropped": edit_csv(lambda t, rng: t[~select_fold(t, rng)]),
    "year changed": change_column("year", select_row, lambda years: years - 1),
}
REGISTRY_MUTATIONS = TABLE_MUTATIONS | {
    "role swapped": change_column("role", select_row, swap_roles),
    "fold reversed": change_column("role", select_fold, swap_roles),
    "row in both roles": edit_csv(
        lambda t, rng: pd.concat([t, t.assign(role=swap_roles(t.role))[select_row(t, rng)]])
    ),
    "cut-offs late": change_column(
        "cutoff", lambda t, rng: t.cutoff.notna(), lambda _: "2030-01-01"
    ),
}
PREDICTION_MUTATIONS = TABLE_MUTATIONS | {
    "prediction blank": change_column("prediction", select_row, lambda _: np.nan),
    **{
        f"{name} shifted": change_column(name, select_fold, lambda values: values + 0.5)
        for name in ("observed", "prediction", "baseline", "residual")
    },
}
_METRICS_ROW = (
    r"^\| *(random|rolling\\?_origin) *\| *1 *((?:\|[^|]*){2}\| *)([\d.]+ *(?:\|[^|\n]*){4}\|\n)"
)
REPORT_MUTATIONS = {
    "row dropped": edit_text(_METRICS_ROW, ""),
    "MAE changed": edit_text(_METRICS_ROW, r"| \1 | 1 \g<2>1\3"),
    "fold invented": edit_text(_METRICS_ROW, r"\g<0>| \1 | 9 \2\3"),
}


def find_false_passes(results, predicates):
    """Return the ids of the rules that passed although their predicate is false."""
    results = [rule for rule in results if not rule.id.startswith(("writing", "notebook"))]
    assert "needs_human" not in {rule.status for rule in results}, results  # a judge raised
    return [rule.id for rule in results if rule.status == "pass" and not predicates[rule.id]()]
