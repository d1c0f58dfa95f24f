"""A mistake is charged once, valid work loses nothing, and a bad file gets a message."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold
from spatial_portfolio import (
    DEPTHS,
    Portfolio,
    apply_buffer,
    compute_accuracy,
    get_block_ids,
    predict_classes,
    split_by_blocks,
    split_by_chips,
    split_chips,
)

from labkit.course.modules import check_portfolio

pytestmark = pytest.mark.slow
REGISTRY, PREDICTIONS = "spatial_fold_registry.csv", "spatial_validation_predictions.csv"
CLASSES, SWEEP, TUNING, DESIGN = (
    f"{name}.csv" for name in ("class_results", "sweep", "tuning", "spatial_design")
)


def misplace_one_chip(chips, size):
    buffered = [
        (apply_buffer(train, assess, 2000), assess)
        for train, assess in split_by_blocks(chips, size)
    ]
    (train, assess), (other_train, other_assess), third = buffered
    chip = assess[get_block_ids(assess, size).duplicated()].iloc[:1]
    return [
        (pd.concat([train, chip]), assess.drop(chip.index)),
        (other_train.drop(chip.index, errors="ignore"), pd.concat([other_assess, chip])),
        third,
    ]


def skip_buffer(train, assess, buffer):
    return train


def make_stripe_splitter(axis):
    def split_outer(chips, size):
        band = pd.qcut(chips[axis] // size, 5, labels=False)
        return [(chips[band != number], chips[band == number]) for number in range(5)]

    return split_outer


def split_by_columns(chips, size):
    folds = split_by_blocks(chips.assign(y_m=0), size)
    return [(chips.loc[train.index], chips.loc[assess.index]) for train, assess in folds]


def tune_on_assessed_rows(train, assess):
    return predict_classes(
        train, assess, max(DEPTHS, key=lambda depth: compute_accuracy(train, assess, depth))
    )


def add_macro_average(table, rare_recall):
    mean = table["recall"].fillna(rare_recall).mean()
    return pd.concat([table, pd.DataFrame({"class": ["macro avg"], "recall": [mean]})])


def make_edit(file, change):
    return {"edits": {file: change}}


MISTAKES = {
    "a block split across roles": (
        {"split_outer": misplace_one_chip, "keep": skip_buffer},
        "registry.spatial_blocks",
        "splits 1 block of 20 km",
    ),
    "a block never assessed": (
        {"split_outer": lambda chips, size: split_by_blocks(chips, size, 5)[:4]},
        "registry.spatial_blocks",
        "No fold of spatial_blocks assesses",
    ),
    "no buffer where one is declared": (
        {"keep": skip_buffer},
        "registry.buffer",
        "within 2 km of an assessed row",
    ),
    "a buffer a little too narrow": (
        {"keep": lambda train, assess, buffer: apply_buffer(train, assess, 0.9 * buffer)},
        "registry.buffer",
        "belong in the buffer",
    ),
    "far training chips left out": (
        {"keep": lambda train, assess, buffer: apply_buffer(train, assess, buffer)[::2]},
        "registry.buffer",
        "far beyond your buffer",
    ),
    "stripes of rows": (
        {"split_outer": make_stripe_splitter("y_m")},
        "registry.shuffled",
        "stripes",
    ),
    "stripes of columns": (
        {"split_outer": make_stripe_splitter("x_m")},
        "registry.shuffled",
        "stripes",
    ),
    "blocks from x_m alone": (
        {"split_outer": split_by_columns},
        "registry.shuffled",
        "from x_m alone",
    ),
    "blocks smaller than a cluster": ({"size": 1000, "buffer": 0}, "registry.choice", "5 km"),
    "an unshuffled table called random": (
        {"shuffle": lambda chips: split_chips(chips, KFold(3))},
        "registry.random",
        "selects rows by area, so it is not a shuffled split",
    ),
    "a chip in both roles": (
        {
            "keep": lambda train, assess, buffer: pd.concat(
                [apply_buffer(train, assess, buffer), assess[:1]]
            )
        },
        "registry.spatial_blocks",
        "both roles",
    ),
    "predictions tuned on the reported fold": (
        {"fit": tune_on_assessed_rows},
        "predictions.model",
        "used for tuning",
    ),
    "another model throughout": (
        {
            "fit": lambda train, assess: predict_classes(train, assess, 3),
            "score_depth": lambda inner, outer, depth: compute_accuracy(*inner[0], depth + 1),
        },
        "predictions.model",
        "max_depth=3",
    ),
    "inner folds over all the chips": (
        {"split_inner": lambda work, outer: split_by_blocks(work.chips, work.size, 2)},
        "audit.inner_folds",
        "tuning on the reported fold",
    ),
    "inner folds that take in the buffer": (
        {
            "split_inner": lambda work, outer: split_by_blocks(
                work.chips.drop(outer[1].index), work.size, 2
            )
        },
        "audit.inner_folds",
        "keeps out of training",
    ),
    "shuffled inner folds": (
        {"split_inner": lambda work, outer: split_by_chips(outer[0])},
        "audit.inner_folds",
        "splits",
    ),
    "depths scored on the reported fold": (
        {"score_depth": lambda inner, outer, depth: compute_accuracy(*outer, depth)},
        "audit.tuning",
        "tuning on the reported fold",
    ),
    "invented inner scores": (
        {"score_depth": lambda inner, outer, depth: 0.5 + depth / 100},
        "audit.tuning",
        "given as 0.52, but a refit",
    ),
    "the loser reported": (
        {"choose": lambda s, outer: s.idxmin()},
        "audit.tuning",
        "won the inner",
    ),
    "the inner score reported": (
        make_edit(
            TUNING, lambda t: t.assign(outer_accuracy=t["inner_accuracy"] + 0 * t["outer_accuracy"])
        ),
        "audit.tuning",
        "You gave the inner score",
    ),
    "a rare class left out": (
        make_edit(CLASSES, pd.DataFrame.dropna),
        "audit.rare_class",
        "leaves out",
    ),
    "a rare class given a score": (
        make_edit(CLASSES, lambda table: table.fillna(0.4).assign(status="measured")),
        "audit.rare_class",
        "fewer than three separate places",
    ),
    "an unmeasured class given a recall": (
        make_edit(CLASSES, lambda table: table.fillna(0.4)),
        "audit.rare_class",
        "leave its recall empty",
    ),
    "every class called unmeasured": (
        make_edit(CLASSES, lambda table: table.assign(status="unmeasured")),
        "audit.classes",
        "many separate places",
    ),
    "recalls from elsewhere": (
        make_edit(CLASSES, lambda table: table.assign(recall=0.95)),
        "audit.classes",
        "given as 0.95",
    ),
    "a sweep of shuffled folds": ({"split_sweep": split_by_chips}, "audit.sweep_runs", "splits"),
    "a sweep that never changes its size": (
        {"split_sweep": lambda chips, size: split_by_blocks(chips, 100_000)},
        "audit.sweep_runs",
        "Use each size in turn",
    ),
    "a sweep that stops early": (
        {"sizes": (0, 1000, 2000, 5000, 10_000)},
        "audit.sweep_runs",
        "20 km or more",
    ),
    "sweep scores copied from the lesson": (
        make_edit(SWEEP, lambda table: table.assign(accuracy=[0.94, 0.92, 0.83, 0.79, 0.78])),
        "audit.sweep",
        "but sweep_predictions.csv gives",
    ),
}
LEAKS = {
    "a block split across roles",
    "no buffer where one is declared",
    "a buffer a little too narrow",
    "a chip in both roles",
    "inner folds over all the chips",
    "inner folds that take in the buffer",
    "shuffled inner folds",
    "depths scored on the reported fold",
    "a sweep of shuffled folds",
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_costs_points_only_under_its_own_rule(name, submit_portfolio):
    overrides, rule, phrase = MISTAKES[name]
    failures = submit_portfolio(**overrides)
    assert [name for name, result in failures.items() if result.points < result.max_points] == [
        rule
    ]
    assert {failures[rule].status} == {result.status for result in failures.values()} - {"blocked"}
    assert phrase in failures[rule].message
    assert failures[rule].points == 0 or name not in LEAKS


def test_thin_buffer_with_buffer_rows_is_charged_once(solution_directory, tmp_path, get_failures):
    shutil.copytree(solution_directory, tmp_path, dirs_exist_ok=True)
    table = pd.read_csv(tmp_path / REGISTRY)
    table.loc[table.query("role == 'buffer'").index[::3], "role"] = "train"
    table.to_csv(tmp_path / REGISTRY, index=False)
    failures = get_failures()
    assert [name for name in failures if name.startswith("registry")] == ["registry.buffer"]


def test_recalls_get_a_cause_only_if_it_explains_all(submit_portfolio, tmp_path, get_failures):
    submit_portfolio()
    rows = pd.read_csv(tmp_path / PREDICTIONS).query("design == 'spatial_blocks'")
    table = pd.read_csv(tmp_path / CLASSES, index_col="class")
    correct = rows["prediction"] == rows["observed"]
    precisions = correct.groupby(rows["prediction"]).mean()
    fold_means = correct.groupby([rows["observed"], rows["fold"]]).mean().groupby(level=0).mean()
    worst = (fold_means - table["recall"]).abs().idxmax()
    for recalls, cause in [
        (precisions, "precisions"),
        (precisions.round(2), "precisions"),
        (fold_means, "over the folds"),
        (fold_means.where(fold_means.index == worst, 0.5), None),
    ]:
        table.assign(recall=recalls).to_csv(tmp_path / CLASSES)
        message = get_failures()["audit.classes"].message
        named = [each for each in ("precisions", "over the folds") if each in message]
        assert named == ([cause] if cause else [])


def test_inner_scores_near_outer_scores_are_not_called_a_leak(submit_portfolio):
    failures = submit_portfolio(
        score_depth=lambda inner, outer, depth: round(compute_accuracy(*outer, depth) + 0.004, 3)
    )
    assert "but a refit" in failures["audit.tuning"].message


def test_macro_average_over_rare_class_fails_rare_class_rule(
    submit_portfolio, tmp_path, get_failures
):
    submit_portfolio()
    rows = pd.read_csv(tmp_path / PREDICTIONS).query("design == 'spatial_blocks'")
    recalls = (rows["prediction"] == rows["observed"]).groupby(rows["observed"]).mean()
    table = pd.read_csv(tmp_path / CLASSES)
    add_macro_average(table, table["class"].map(recalls)).to_csv(tmp_path / CLASSES)
    assert [(rule.id, "averages" in rule.message) for rule in get_failures().values()] == [
        ("audit.rare_class", True)
    ]


def test_shuffle_named_blocks_earns_nothing_for_design_or_buffer(submit_portfolio):
    failures = submit_portfolio(
        split_outer=split_by_chips, split_sweep=split_by_chips, keep=skip_buffer
    )
    assert {name: rule.status for name, rule in failures.items() if not rule.points} == {
        "registry.spatial_blocks": "fail",
        "registry.buffer": "blocked",
    }
    assert failures["registry.shuffled"].status == "blocked"


def reformat_table(table):
    return table.sample(frac=1, random_state=0).rename(columns=str.upper).assign(note="mine")


VARIATIONS = {
    "GroupKFold, shuffled": {},
    "GroupKFold, balanced": {
        "split_outer": lambda chips, size: split_chips(chips, GroupKFold(5), size)
    },
    "StratifiedGroupKFold": {
        "split_outer": lambda c, size: split_chips(
            c, StratifiedGroupKFold(4, shuffle=True, random_state=7), size
        )
    },
    "large blocks and no buffer": {"size": 75_000, "buffer": 0},
    "small blocks and a wide buffer": {"size": 4000, "buffer": 6000},
    "a wider buffer than declared": {"keep": lambda t, a, buffer: apply_buffer(t, a, 1.5 * buffer)},
    "other order, case and columns": {
        "edits": dict.fromkeys(
            (REGISTRY, PREDICTIONS, CLASSES, SWEEP, TUNING, DESIGN, "sweep_predictions.csv"),
            reformat_table,
        ),
        "csv": {"index": True, "sep": ";", "decimal": ",", "encoding": "utf-8-sig"},
    },
    "kilometres, percentages, rounding and an honest average": {
        "edits": {
            DESIGN: lambda _: pd.DataFrame(
                {"block_size_km": [20], "buffer_cost": [0.04], "buffer_km": [2]}
            ),
            SWEEP: lambda table: table.assign(accuracy=table["accuracy"].map("{:.1%}".format)),
            CLASSES: lambda table: add_macro_average(table, np.nan).round(2),
            TUNING: lambda table: table.astype(float).round(2),
        }
    },
    "rounded sweep sizes, and skill from rounded accuracies": {
        "sizes": (0, 2000, 10**3.5, 20_000, 50_000),
        "edits": {
            SWEEP: lambda table: table.round(3),
            "spatial_validation_report.md": lambda table: table.round(2).eval(
                "skill = 1 - (1 - accuracy) / (1 - baseline_accuracy)"
            ),
        },
    },
    "a sweep dealt twice": {
        "edits": {"sweep_predictions.csv": lambda t: pd.concat([t.assign(seed=s) for s in (0, 1)])}
    },
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_valid_variation_loses_nothing(name, submit_portfolio):
    assert submit_portfolio(**VARIATIONS[name]) == {}


FIRST_READER = {
    DESIGN: "registry.choice",
    "sweep_predictions.csv": "audit.sweep_runs",
    SWEEP: "audit.sweep",
    CLASSES: "audit.classes",
    "tuning_registry.csv": "audit.inner_folds",
    TUNING: "audit.tuning",
}
DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "only a header": lambda path: path.write_bytes(path.read_bytes().splitlines()[0]),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "transposed": lambda path: pd.read_csv(path).head(9).T.to_csv(path),
    "full of words": lambda path: pd.read_csv(path).map(lambda _: "oops").to_csv(path, index=False),
}


@pytest.fixture(scope="module")
def valid_directory(student_chips, tmp_path_factory):
    Portfolio(student_chips).write(directory := tmp_path_factory.mktemp("valid_directory"), {})
    return directory


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "files",
    [
        {REGISTRY: "registry."},
        {PREDICTIONS: "predictions."},
        {"spatial_validation_report.md": "report."} | dict(list(FIRST_READER.items())[::2]),
        dict(list(FIRST_READER.items())[1::2]),
    ],
    ids=lambda files: next(iter(files)),
)
def test_damaged_file_gets_message_from_its_rule(
    files, damage, valid_directory, tmp_path, get_failures
):
    shutil.copytree(valid_directory, tmp_path, dirs_exist_ok=True)
    for file in files:
        DAMAGE[damage](tmp_path / file)
    failures = get_failures()
    for prefix in files.values():
        assert any(name.startswith(prefix) and rule.message for name, rule in failures.items())


def test_solution_earns_every_automatic_point(solution_directory):
    marks = check_portfolio(solution_directory)
    assert (marks.score, marks.max_score, marks.unfinished) == (80, 100, [])


def test_blank_portfolio_earns_nothing(spatial):
    assert {rule.status for rule in spatial.mark_directory(spatial.template).rules} == {
        "not_attempted"
    }
