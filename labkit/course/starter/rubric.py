"""The portfolio's data and rules. Students receive this file, so it must hold no answer."""

from pathlib import Path

import labkit as lk
from labkit.checks import Rubric, Rule, Work, notebook, predictions, registry, report, writing

DATA = Path(__file__).parent / "data"


def data(student: str | None) -> dict[str, Path]:
    """Return a student's data files by name. Return DataFrames to give each student their own."""
    return {path.name: path for path in DATA.iterdir() if path.is_file()}


def study(work: Work) -> lk.Study:
    """Return the column roles that the built-in judges use."""
    return lk.Study(
        work.tables["ponds.csv"],
        target="chlorophyll_ug_l",
        features=["water_temp_c", "phosphorus_ug_l"],
        id="sample_id",
        time="date",
        site="pond",
    )


RUBRIC = Rubric(
    title="Forecasting algae in ponds",
    data=data,
    study=study,
    prose=("answer.md",),
    designs={"rolling_origin": registry.same_as(lk.rolling_origin)},
    rules=[
        Rule("registry.file", 1, "The registry loads", registry.readable),
        Rule("registry.roles", 1, "Each row has one role in a fold", registry.roles),
        Rule(
            "registry.rolling_origin",
            4,
            "Each year is assessed from its past",
            registry.design("rolling_origin"),
            see="lesson 1",
            hints=("Which years were known before each summer?", "Try `lk.rolling_origin(study)`."),
        ),
        Rule(
            "predictions.coverage", 1, "Each assessed row is predicted once", predictions.coverage
        ),
        Rule("predictions.aligned", 1, "Each line matches its id", predictions.aligned),
        Rule("predictions.baseline", 1, "The baseline is fold-local", predictions.baseline),
        Rule("predictions.model", 4, "Predictions match a refit", predictions.model),
        Rule("report.table", 1, "Every fold is reported", report.table),
        Rule("report.metrics", 2, "The metrics follow from the predictions", report.metrics),
        Rule("notebook.executed", 1, "The notebook runs from top to bottom", notebook.executed),
        Rule(
            "writing.answer",
            3,
            "Which error to expect next year",
            writing.question("answer.md", {"The report": report.extract_prose}),
            guide="- [1] Quotes the folds one by one\n"
            "- [1] Picks a forward estimate\n"
            "- [1] Names a limit of the evidence",
        ),
    ],
)
