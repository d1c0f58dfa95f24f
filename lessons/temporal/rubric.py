"""The temporal portfolio's rules. To reweight one, change the number after its id."""

from functools import lru_cache

import numpy as np
import pandas as pd

import labkit as lk
from labkit.checks import (
    Rubric,
    Rule,
    Violation,
    Work,
    notebook,
    predictions,
    registry,
    report,
    writing,
)
from labkit.checks.messages import describe_rows
from labkit.datasets import make_random_state, vegetation, vegetation_study, with_leaks

from .judges.audits import (
    PROVENANCE_FILE,
    check_availability,
    check_drift_form,
    check_leak_form,
    check_ranges,
    generate_drift_case,
    generate_leak_hunt,
    get_seed,
)
from .judges.hidden import check_drift_diagnosis, check_leak_hunt

DATA_FILE = "structured_validation_data.csv"
CLOUDED_PLOT_COUNT = 12


@lru_cache(maxsize=1)  # each checkpoint needs the data, and the marker needs them twice
def build_data(student: str | None) -> dict[str, pd.DataFrame]:
    """Generate a student's tables. Their survey has a few missing values, as real ones do."""
    seed = get_seed(student)
    survey = vegetation(seed)
    if student:
        random_state = make_random_state(seed, "clouds")
        clouded_rows = random_state.choice(len(survey), CLOUDED_PLOT_COUNT, replace=False)
        survey.loc[clouded_rows, ["sentinel2_ndvi", "sentinel2_ndmi"]] = float("nan")
    return {
        DATA_FILE: survey,
        PROVENANCE_FILE: generate_leak_hunt(seed).provenance,
        "drift_case.csv": generate_drift_case(seed).table,
    }


def build_leaky_features(work: Work) -> pd.DataFrame:
    """Return the leaky predictors of lesson 3."""
    survey = work.tables[DATA_FILE]
    return with_leaks(survey).drop(columns=survey.columns)


def check_new_site_folds(folds: lk.Folds) -> Violation | str | None:
    """Demand two folds or more, which assess every plot of the sites and years that they cover."""
    study = folds.study
    assessed = np.concatenate([fold.assess for fold in folds])
    surveys = study.data.groupby(["site", "year"]).ngroup().to_numpy()
    required = study.rows[np.isin(surveys[study.rows], surveys[assessed])]
    if len(omitted := np.setdiff1d(required, assessed)):
        return (
            f"new_site_future does not assess {describe_rows(study, omitted)} of its held-out "
            "sites and years. A score on chosen plots does not describe a new site."
        )
    return registry.at_least(2, rows=10)(folds)


RULES = [
    Rule(
        "registry.file",
        2,
        "The registry loads",
        registry.readable,
        "lesson 2",
        hints=(
            "One line per row per fold: design, fold, observation_id, role, cutoff, year, "
            "site, spatial_block.",
            "`folds.save(path)` writes it, and `+` joins designs.",
        ),
    ),
    Rule(
        "registry.rows",
        2,
        "Every row has its true year and place",
        registry.rows,
        "lesson 2",
        hints=(
            "Take year, site and block from the data by observation_id, and keep rows with gaps.",
        ),
    ),
    Rule(
        "registry.roles",
        3,
        "Each row has one role in a fold",
        registry.roles,
        "lesson 2",
        hints=("Within one design and fold, no id may appear twice.",),
    ),
    Rule(
        "registry.cutoffs",
        3,
        "Cut-offs lie between the training and the assessed dates",
        registry.cutoffs,
        "lesson 1",
        hints=("For a fold that assesses 2025, 31 December 2024 is a valid cut-off.",),
    ),
    Rule(
        "registry.random",
        3,
        "A random comparison",
        registry.design("random"),
        "lesson 1",
        hints=(
            "Shuffle all three years together, and assess about a quarter.",
            "`lk.random_holdout(study)` does that.",
        ),
    ),
    Rule(
        "registry.chronological",
        5,
        "A chronological holdout",
        registry.design("chronological"),
        "lesson 1",
        hints=(
            "Which years would you have had in hand just before the 2025 season?",
            "Train on 2023 and 2024 and assess 2025: `lk.chronological_holdout(study)`.",
        ),
    ),
    Rule(
        "registry.rolling_origin",
        7,
        "Two rolling-origin folds",
        registry.design("rolling_origin"),
        "lesson 2",
        hints=(
            "Every year but the first is assessed once, from all the years before it.",
            "2023 → 2024, then 2023 and 2024 → 2025: `lk.rolling_origin(study)`.",
        ),
    ),
    Rule(
        "registry.new_site_future",
        7,
        "A new site in a future year",
        registry.design("new_site_future"),
        "lesson 4",
        hints=(
            "Two things must be missing from training: the assessed site, and the assessed year.",
            "`lk.new_site_future(study)` gives one valid answer.",
        ),
    ),
    Rule(
        "predictions.file",
        1,
        "The predictions load",
        predictions.readable,
        "lesson 1",
        hints=("`lk.evaluate(study, folds).save(path)` writes every column that is needed.",),
    ),
    Rule(
        "predictions.coverage",
        3,
        "Each assessed row is predicted once",
        predictions.coverage,
        "lesson 1",
        hints=("Loop over the registry's folds, and predict the rows whose role is assess.",),
    ),
    Rule(
        "predictions.aligned",
        2,
        "Each line matches its id",
        predictions.aligned,
        "lesson 1",
        hints=("Build the table from the assessed rows first, and sort it only afterwards.",),
    ),
    Rule(
        "predictions.baseline",
        3,
        "The baseline is fold-local",
        predictions.baseline,
        "lesson 1",
        hints=("The baseline is a model too, so it may see only the fold's training rows.",),
    ),
    Rule(
        "predictions.model",
        10,
        "Predictions match a refit",
        predictions.model,
        "lesson 1",
        hints=(
            "Fit a new model for each fold, on that fold's training rows alone.",
            "Use `lk.fixed_model()` unchanged, on the four features in their stated order.",
        ),
    ),
    Rule(
        "predictions.residuals",
        1,
        "Residual = prediction − observed",
        predictions.residuals,
        "lesson 1",
        hints=("A model that predicts too little has negative residuals.",),
    ),
    Rule(
        "report.table",
        3,
        "Every fold is reported",
        report.table,
        "lesson 2",
        hints=(
            "A Markdown table with a row per fold, and a pooled row for a design with several.",
            "`lk.write_report(result, path)` writes one.",
        ),
    ),
    Rule(
        "report.metrics",
        6,
        "The metrics follow from the predictions",
        report.metrics,
        "lesson 1",
        hints=(
            "Write the report in the same run as the predictions.",
            "RMSE is a square root, bias keeps its sign, and skill is 1 − MAE / baseline MAE.",
        ),
    ),
    Rule(
        "report.scope",
        1,
        "The tables score only folds that were predicted",
        report.scope,
        "lesson 4",
        hints=("Nothing has been measured in 2026, so it has no score.",),
    ),
    Rule(
        "audit.availability",
        2,
        "The predictor-availability table",
        check_availability,
        "lesson 3",
        hints=("Take the 2025 records of the four features, and add three rows of your own.",),
    ),
    Rule(
        "audit.ranges",
        2,
        "Past and future ranges, in their file and in the report",
        check_ranges,
        "lesson 3",
        hints=(
            "Take the minimum and maximum of each column before 2025, and then in 2025.",
            "`lk.drift_table(lk.chronological_holdout(study))` has these columns.",
            "The report needs the same table in Markdown. `lk.write_report` includes it.",
        ),
    ),
    Rule(
        "audit.leak_hunt",
        5,
        "The leak hunt",
        check_leak_hunt,
        "lesson 3",
        hidden=True,
        form=check_leak_form,
        hints=(
            "Compare each available_timestamp with that season's field dates. "
            "Look at every season.",
            "`lk.audit_features(folds, provenance, features=candidates)` does it row by row.",
        ),
    ),
    Rule(
        "audit.drift_case",
        4,
        "The drift case",
        check_drift_diagnosis,
        "lesson 3",
        hidden=True,
        form=check_drift_form,
        hints=(
            "Fit on 2023 and 2024, and keep the 2025 residuals.",
            "For each metadata column, compare the error of the plots that changed with the rest.",
        ),
    ),
    Rule(
        "notebook.figure",
        1,
        "A figure is saved, and is not blank",
        notebook.figure("temporal_figure.png"),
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
        "writing.length",
        1,
        "The interpretation has 350–500 words",
        writing.length("interpretation.md", 350, 500),
        hints=("Headings and the template's prompts do not count.",),
    ),
    Rule(
        "writing.interpretation",
        5,
        "Future-deployment interpretation",
        writing.question("interpretation.md", {"The report's prose": report.extract_prose}),
        see="lessons 1 and 2",
        hints=("For each of your scores, say which use of the model it imitates.",),
        guide="- [1] Quotes your own random and chronological scores\n"
        "- [1] Gives both rolling folds, and does not lean on their mean\n"
        "- [1] Matches each estimate to its claim\n"
        "- [1] Treats a cause of drift as a hypothesis\n"
        "- [1] Says that the data are synthetic, and claims no 2026 score\n"
        "Either score may be the worse one. Read the report's prose too: an estimate matched "
        "to the wrong claim, or a 2026 score, costs its point there as well.",
    ),
    Rule(
        "writing.protocol",
        4,
        "Monitoring protocol for 2026",
        writing.question("protocol_2026.md"),
        see="lesson 4",
        hints=("Could a colleague follow it next year without asking you anything?",),
        guide="- [1] Freezes the model and its cut-off\n"
        "- [1] Says which targets are collected, where and when\n"
        "- [1] Fixes triggers in advance, each with an action\n"
        "- [1] States the limits of the evidence\n"
        "A threshold is not a score, but give at most 1 if it reports 2026 performance as known.",
    ),
    Rule(
        "writing.drift",
        4,
        "Four kinds of drift, and the case",
        writing.question("drift.md"),
        see="lesson 3",
        hints=("Compare the error where each suspect changed with where it did not.",),
        guide="- [0.5] Explains phenology, and what could test it\n"
        "- [0.5] Explains management, and what could test it\n"
        "- [0.5] Explains a sensor change, and what could test it\n"
        "- [0.5] Explains environmental drift, and what could test it\n"
        "- [1] The case: figures tie the extra error to one change\n"
        "- [1] The case: figures rule out the other changes",
    ),
    Rule(
        "writing.challenge",
        4,
        "The new-site, future-year design",
        writing.question("challenge.md", {"The registry's folds": registry.describe_folds}),
        see="lesson 4",
        hints=("Take one fold. Which rows may train, and why may the others not?",),
        guide="- [0.5] Defines the unit of assessment\n"
        "- [0.5] Says how much of a site is held out\n"
        "- [0.5] Says which sites and years may train\n"
        "- [0.5] Deals with revisited blocks\n"
        "- [0.5] Sets a minimum for a feasible fold\n"
        "- [0.5] Keeps preprocessing and features within the cut-off\n"
        "- [0.5] Names the metrics and drift tables\n"
        "- [0.5] Explains the limits of a synthetic survey\n"
        "- [-1] Shows fewer than two folds, or chose them after fitting\n"
        "A decision counts if it agrees with the registry. "
        "A reasoned 'not estimable' loses nothing.",
    ),
    Rule(
        "writing.reflections",
        3,
        "Five reflections",
        writing.question("reflections.md"),
        see="lessons 2 and 3",
        hints=("Support each answer with a figure or a fold of your own.",),
        guide="- [0.6] Question 1, on availability, is well answered\n"
        "- [0.6] Question 2, on leave-year-out, is well answered\n"
        "- [0.6] Question 3, on place, is well answered\n"
        "- [0.6] Question 4, on drift, is well answered\n"
        "- [0.6] Question 5, on development data, is well answered\n"
        "An answer counts if it is right, and is tied to the student's own work.",
    ),
]

RUBRIC = Rubric(
    title="Validation across time",
    order=1,
    data=build_data,
    study=lambda work: vegetation_study(work.tables[DATA_FILE]),
    registry="temporal_fold_registry.csv",
    predictions="temporal_validation_predictions.csv",
    report="temporal_validation_report.md",
    extras=(
        "predictor_availability.csv",
        "range_comparison.csv",
        "leak_hunt.csv",
        "drift_diagnosis.csv",
        "temporal_figure.png",
    ),
    prose=("interpretation.md", "protocol_2026.md", "drift.md", "challenge.md", "reflections.md"),
    designs={
        "random": registry.shuffled,
        "chronological": registry.same_as(lk.chronological_holdout),
        "rolling_origin": registry.same_as(lk.rolling_origin),
        "new_site_future": check_new_site_folds,
    },
    may_decline=("new_site_future",),
    suspects=build_leaky_features,
    rules=RULES,
)
