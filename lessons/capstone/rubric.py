"""The capstone's rules. The student declares a claim and a model, and is held to both."""

from functools import partial
from pathlib import Path

import pandas as pd

from labkit.checks import Rubric, Rule, notebook, predictions, registry, report, writing
from labkit.datasets import FIXTURES

from .judges.claim import check_claim, check_headline, check_random_design
from .judges.declaration import (
    DATA_FILE,
    DECLARATION_FILE,
    build_model,
    build_study,
    check_declaration,
    check_leak,
    check_refit,
)
from .judges.selection import check_selection
from .support.seoul import LEAK, MODELS, candidate_model, load_seoul

DESIGN_RULES = ("registry.random", "registry.claim")


def build_data(student: str | None) -> dict[str, pd.DataFrame | Path]:
    """Return the same table, and its description, for every student."""
    return {DATA_FILE: load_seoul(), "seoul_temperature.md": FIXTURES / "seoul_temperature.md"}


RUBRIC = Rubric(
    title="Capstone: a real forecast",
    order=4,
    data=build_data,
    study=build_study,
    model=build_model,
    registry="capstone_fold_registry.csv",
    predictions="capstone_predictions.csv",
    report="capstone_report.md",
    extras=(DECLARATION_FILE,),
    prose=("memo.md",),
    suspects=lambda work: work.tables[DATA_FILE][[LEAK]],
    other_models={
        f"the {name} model, which is not the declared one": partial(candidate_model, name)
        for name in MODELS
    },
    rules=[
        Rule(
            "audit.declaration",
            4,
            "A claim, a model and its features are declared",
            check_declaration,
            hints=(
                "`json.dumps` turns a dictionary with the keys claim, "
                "model and features into the file's text.",
            ),
        ),
        Rule(
            "registry.file",
            2,
            "The registry loads",
            registry.readable,
            "the capstone lesson",
            hints=(
                "Leave out the two footer rows, and the rows without a target. `lk.Study` does.",
            ),
        ),
        Rule(
            "registry.rows",
            3,
            "Every row has its true year and station",
            registry.rows,
            hints=(
                "Keep the rows whose predictors have gaps: "
                "the forecast is needed on those days too.",
            ),
        ),
        Rule(
            "registry.roles",
            3,
            "Each row has one role in a fold",
            registry.roles,
            depends_on=DESIGN_RULES,
        ),
        Rule(
            "registry.random",
            4,
            "A random comparison",
            check_random_design,
            hints=("`lk.random_holdout(study)` is enough.",),
        ),
        Rule(
            "registry.claim",
            14,
            "The registry supports the claim",
            check_claim,
            "temporal lesson 4",
            hints=(
                "What will be new in use, the station or the summer? That must be missing "
                "from training.",
                "`lk.claim_matrix(folds)` says which claims your folds support.",
                "Assess every station and every day, including rows whose predictors have gaps.",
            ),
        ),
        Rule(
            "predictions.coverage",
            4,
            "Each assessed row is predicted once",
            predictions.coverage,
            depends_on=DESIGN_RULES,
        ),
        Rule("predictions.aligned", 2, "Each line matches its id", predictions.aligned),
        Rule(
            "predictions.baseline",
            4,
            "The baseline is fold-local",
            predictions.baseline,
            "temporal lesson 1",
            depends_on=("predictions.model", *DESIGN_RULES),
        ),
        Rule(
            "predictions.model",
            8,
            "Predictions match the declared model",
            check_refit,
            hints=(
                "Fit `candidate_model(name)` on the features that you declared, in that order.",
            ),
            depends_on=("audit.leak", *DESIGN_RULES),
        ),
        Rule(
            "predictions.residuals",
            1,
            "Residual = prediction − observed",
            predictions.residuals,
            depends_on=("predictions.model",),
        ),
        Rule(
            "audit.leak",
            8,
            "No predictor comes from the forecast day",
            check_leak,
            "the capstone lesson",
            hints=("For each column, ask when its value becomes known.",),
        ),
        Rule(
            "audit.selection",
            8,
            "The notebook chooses the model without the assessed rows",
            check_selection,
            "the leakage lesson",
            hints=("Split the training rows again, and compare models on that validation set.",),
        ),
        Rule("report.table", 3, "Every fold is reported", report.table),
        Rule(
            "report.metrics",
            4,
            "The metrics follow from the predictions",
            report.metrics,
            depends_on=("predictions.model", *DESIGN_RULES),
        ),
        Rule(
            "report.claim",
            6,
            "The headline figures are the claim's",
            check_headline,
            "the capstone lesson",
            hints=("Both come from the assessed rows of the design that tests your claim.",),
        ),
        Rule("notebook.executed", 1, "The notebook runs from top to bottom", notebook.executed),
        Rule(
            "writing.length", 1, "The memo has 200–400 words", writing.length("memo.md", 200, 400)
        ),
        Rule(
            "writing.memo",
            20,
            "Memo to the forecasting office",
            writing.question(
                "memo.md",
                {
                    "The declaration": lambda work: work.text(DECLARATION_FILE),
                    "The registry's folds": registry.describe_folds,
                    "The report's prose": report.extract_prose,
                },
            ),
            see="the capstone lesson",
            hints=("What will be new in use, and which of your figures was earned that way?",),
            guide="- [4] Proposes a use that fits the declared claim\n"
            "- [4] Says why the design imitates that use\n"
            "- [4] Gives the estimate and its spread, beside the raw forecast\n"
            "- [4] Shows that the model and features were chosen without the assessed rows\n"
            "- [4] Says what the evidence cannot show\n"
            "A modest or negative result loses nothing.",
        ),
    ],
)
