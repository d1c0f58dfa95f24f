"""The spatial portfolio's rules. To reweight one, change the number after its id."""

from functools import lru_cache, partial

import pandas as pd

from labkit import fixed_model
from labkit.checks import (
    Rubric,
    Rule,
    notebook,
    predictions,
    registry,
    report,
    student_seed,
    writing,
)
from labkit.datasets import make_random_state

from .judges.classes import CLASS_RESULTS, check_class_recalls, check_rare_class
from .judges.common import BLOCKS
from .judges.layout import (
    DESIGN,
    check_block_design,
    check_buffer,
    check_choice,
    check_coverage,
    check_shuffled_blocks,
    check_shuffled_chips,
)
from .judges.nesting import INNER, TUNING, check_inner_folds, check_tuning
from .judges.sweep import SWEEP, SWEEP_RUNS, check_sweep_runs, check_sweep_scores
from .support.chips import CLASSES, TARGET, chip_model, chips, create_chip_study

DATA = "chips.csv"
BLOCKS_RULE = ("registry.spatial_blocks",)


@lru_cache(maxsize=1)  # each checkpoint needs the data, and the marker needs them twice
def generate_data(student: str | None) -> dict[str, pd.DataFrame]:
    """Each student has a landscape of their own, in which any class may be the rare one."""
    if not student:
        return {DATA: chips()}
    table = chips(seed := student_seed(student, wide=True))
    names = dict(
        zip(CLASSES, make_random_state(seed, "names").permutation(CLASSES).tolist(), strict=True)
    )
    return {DATA: table.assign(**{TARGET: table[TARGET].map(names)})}


RULES = [
    Rule(
        "registry.file",
        2,
        "The registry loads",
        registry.readable,
        "lesson 1",
        hints=(
            "One line per chip per fold: design, fold, chip_id, role.",
            "`folds.save(path)` writes it, and `+` joins designs.",
        ),
    ),
    Rule(
        "registry.rows",
        2,
        "No chip is dropped",
        registry.rows,
        "lesson 1",
        hints=("Keep every chip, even those of the rare class.",),
        depends_on=BLOCKS_RULE,
    ),
    Rule(
        "registry.roles",
        3,
        "Each chip has one role in a fold",
        registry.roles,
        "lesson 1",
        hints=("A chip that moves to the buffer must leave the training rows.",),
        depends_on=BLOCKS_RULE,
    ),
    Rule(
        "registry.random",
        3,
        "A random comparison",
        registry.design("random"),
        "lesson 1",
        hints=(
            "The table is sorted by cluster, so a splitter must be told to shuffle.",
            "`lk.random_folds(study)` does that.",
        ),
    ),
    Rule(
        "registry.choice",
        2,
        "A declared block size and buffer",
        check_choice,
        "lesson 1",
        hints=(f"{DESIGN} has one row, with block_size_m and buffer_m.",),
    ),
    Rule(
        "registry.spatial_blocks",
        8,
        "Whole blocks, each assessed once",
        check_block_design,
        "lesson 1",
        hints=(
            f"Do the folds use the very size that {DESIGN} declares?",
            "Give the splitter groups of floor(x_m / size) and floor(y_m / size) together.",
        ),
    ),
    Rule(
        "registry.shuffled",
        3,
        "The blocks are shuffled, not striped",
        check_shuffled_blocks,
        "lesson 1",
        hints=("Map the folds: each should be scattered over the whole square.",),
    ),
    Rule(
        "registry.buffer",
        7,
        "The buffer holds",
        check_buffer,
        "lesson 1",
        hints=(
            "In each fold, measure from every training chip to its nearest assessed chip.",
            "Buffer the final folds. Splitting again afterwards undoes it.",
        ),
    ),
    Rule(
        "predictions.file",
        1,
        "The predictions load",
        predictions.readable,
        "lesson 1",
        hints=("`lk.evaluate(study, folds, model).save(path)` writes every column needed.",),
    ),
    Rule(
        "predictions.coverage",
        3,
        "Each assessed chip is predicted once",
        predictions.coverage,
        "lesson 1",
        hints=("Loop over the registry's folds, and predict the chips whose role is assess.",),
        depends_on=BLOCKS_RULE,
    ),
    Rule(
        "predictions.aligned",
        2,
        "Each line matches its id",
        predictions.aligned,
        "lesson 1",
        hints=("Give classes by name, and sort the table only once it is complete.",),
    ),
    Rule(
        "predictions.baseline",
        2,
        "The baseline is fold-local",
        predictions.baseline,
        "lesson 1",
        hints=("It is the commonest class among the fold's training chips, without the buffer.",),
        depends_on=BLOCKS_RULE,
    ),
    Rule(
        "predictions.model",
        9,
        "Predictions match a refit",
        predictions.model,
        "lessons 1 and 2",
        hints=(
            "`lk.evaluate` uses another model unless you pass it `chip_model()`.",
            "Fit it unchanged, on the six bands in order, and leave the buffer out of training.",
        ),
        depends_on=BLOCKS_RULE,
    ),
    Rule(
        "report.table",
        3,
        "Every fold is reported",
        report.table,
        "lesson 1",
        hints=(
            "A Markdown table with a row per fold, and a pooled row for a design with several.",
            "`lk.write_report(result, path)` writes one.",
        ),
    ),
    Rule(
        "report.metrics",
        5,
        "The metrics follow from the predictions",
        report.metrics,
        "lesson 1",
        hints=("Skill is 1 − (1 − accuracy) / (1 − baseline accuracy).",),
        depends_on=BLOCKS_RULE,
    ),
    Rule(
        "audit.sweep_runs",
        4,
        "The sweep's folds and predictions",
        check_sweep_runs,
        "lesson 1",
        hints=(
            "For each size, make folds, predict every chip, and note the size beside each line.",
            "Size 0 is `lk.random_folds(study)`; the others are `lk.spatial_blocks(study, size)`.",
        ),
    ),
    Rule(
        "audit.sweep",
        3,
        "The sweep's accuracies",
        check_sweep_scores,
        "lesson 1",
        hints=("Compare prediction with observed, and take the mean for each size.",),
    ),
    Rule(
        "audit.classes",
        3,
        "Recall for each class",
        check_class_recalls,
        "lesson 1",
        hints=("Of the chips that truly are of a class, what share did the blocked folds find?",),
    ),
    Rule(
        "audit.rare_class",
        4,
        "What cannot be measured is named",
        check_rare_class,
        "lesson 1",
        hints=(
            "Count places, not chips or blocks: one patch can lie in four blocks.",
            "`lk.class_results(result)` does the counting.",
        ),
    ),
    Rule(
        "audit.inner_folds",
        3,
        "The inner folds are nested and blocked",
        check_inner_folds,
        "lesson 2",
        hints=(
            "Start from one outer fold's training chips, and split them with the same block size.",
            "`study.restricted_to(fold.train)` is a study of just those chips.",
        ),
    ),
    Rule(
        "audit.tuning",
        4,
        "The inner folds choose, and the outer fold reports",
        check_tuning,
        "lesson 2",
        hints=(
            "Score all three depths on the inner folds, and take the best.",
            "Refit that one on all the outer training chips, and score it once on the assessed.",
        ),
    ),
    Rule(
        "notebook.figure",
        1,
        "A figure of the sweep or the folds",
        notebook.figure("spatial_figure.png"),
        hints=("Every `lk.plot_...` function returns a figure that has `savefig`.",),
    ),
    Rule(
        "notebook.executed",
        2,
        "The notebook runs from top to bottom",
        notebook.executed,
        hints=("Choose Kernel ▸ Restart Kernel and Run All Cells, and then save.",),
    ),
    Rule(
        "writing.complete",
        1,
        "Every prompt is answered",
        writing.complete,
        hints=("Open each .md file beside the notebook, and replace every placeholder.",),
    ),
    Rule(
        "writing.justification",
        12,
        "Why this block size and buffer",
        writing.question("justification.md"),
        see="lessons 1 and 3",
        hints=("Give each choice a figure from your own sweep, variogram or folds.",),
        guide="- [1] Block size: read from your own sweep and variogram\n"
        "- [1] Block size: admits the noise in both\n"
        "- [1] Block size: not picked for its score\n"
        "- [1.5] Buffer: gives its cost\n"
        "- [1.5] Buffer: gives the distances that it leaves\n"
        "- [1] Result: sets random beside blocked\n"
        "- [1] Result: gives the spread of the folds\n"
        "- [1] Result: names the unmeasured class, with a remedy\n"
        "- [1] Map: names the ground that the score describes\n"
        "- [1] Map: names one for which the score is too harsh\n"
        "- [1] Map: names one where the model fails\n"
        "No buffer is fine if the distances bear that out.",
    ),
    Rule(
        "writing.reflections",
        8,
        "Four reflections",
        writing.question("reflections.md"),
        see="lessons 1 to 3",
        hints=("Support each answer with a figure or a fold of your own.",),
        guide="- [1] Answer 1 is right\n"
        "- [1] Answer 1 is tied to your own data or files\n"
        "- [1] Answer 2 is right\n"
        "- [1] Answer 2 is tied to your own data or files\n"
        "- [1] Answer 3 is right\n"
        "- [1] Answer 3 is tied to your own data or files\n"
        "- [1] Answer 4 is right\n"
        "- [1] Answer 4 is tied to your own data or files",
    ),
]

RUBRIC = Rubric(
    title="Validation across space",
    order=2,
    data=generate_data,
    study=lambda work: create_chip_study(work.tables[DATA]),
    registry="spatial_fold_registry.csv",
    predictions="spatial_validation_predictions.csv",
    report="spatial_validation_report.md",
    extras=(DESIGN, SWEEP_RUNS, SWEEP, CLASS_RESULTS, INNER, TUNING, "spatial_figure.png"),
    prose=("justification.md", "reflections.md"),
    designs={
        "random": lambda design: registry.shuffled(design) or check_shuffled_chips(design),
        BLOCKS: check_coverage,
    },
    model=lambda work: chip_model(),
    other_models={
        "the default model of `lk.evaluate`. Pass it `chip_model()`": partial(
            fixed_model, "classification"
        )
    },
    tolerance=0.001,
    rules=RULES,
)
