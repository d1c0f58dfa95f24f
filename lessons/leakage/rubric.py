"""The leakage module's rules. A repair is judged by rerunning the notebook on other data."""

from functools import lru_cache
from pathlib import Path

import pandas as pd

import labkit as lk
from labkit.checks import Rubric, Rule, Work, writing

from .judges import behaviour, hidden, scores
from .judges.inherited import draw_leaks, render_cells
from .judges.meadow import DATA_FILE, ID, RAIN, TARGET, TEMPERATURE, simulate_meadow

LESSON, HANDOVER = "the leakage lesson", "handover.md"
LEAK_RULES = ("audit.target", "audit.rain", "audit.temperature")
AUDIT_HINT = "Save, run the audit in section 2, and read the cell that it names."


@lru_cache(maxsize=1)  # the marker needs the data for every rerun
def build_data(student: str | None) -> dict[str, pd.DataFrame | Path]:
    """Return the student's survey, and its description."""
    description = Path(__file__).parent / "judges" / "meadow.md"
    return {DATA_FILE: simulate_meadow(student), description.name: description}


def build_study(work: Work) -> lk.Study:
    """Return the study whose columns the experiments perturb."""
    table = work.tables[DATA_FILE]
    return lk.Study(table, TARGET, [RAIN, TEMPERATURE], id=ID, time="year", site="site")


def describe_inherited_cells(work: Work) -> str:
    """Return the kinds of leak that the student inherited, and their cells, for a human marker."""
    kinds = draw_leaks(work.student)
    names = ", ".join(f"{column}: {kind.replace('_', ' ')}" for column, kind in kinds.items())
    return "\n\n".join([names, *render_cells(kinds)])


RUBRIC = Rubric(
    title="Leakage: repair a forecast that is too good",
    order=3,
    data=build_data,
    study=build_study,
    starting_cells=lambda student: render_cells(draw_leaks(student)),
    predictions="leakage_predictions.csv",
    report="leakage_report.md",
    prose=(HANDOVER,),
    rules=[
        # The inherited notebook passes these two, so they carry no points. The others need them.
        Rule(
            "predictions.coverage", 0, "Each row from 2024 on is predicted", scores.check_coverage
        ),
        Rule(
            "predictions.skill",
            0,
            "The model beats the naive forecast in the test years",
            scores.check_skill,
            hints=("Repair a leaky feature rather than dropping it. What is known on 1 June?",),
        ),
        Rule(
            "audit.target",
            18,
            "No prediction uses heights from its own year or later",
            behaviour.check_target,
            LESSON,
            hints=(AUDIT_HINT, "Heights reach a model through features, fitting and choices."),
        ),
        Rule(
            "audit.rain",
            18,
            "No prediction uses rainfall from a later year",
            behaviour.check_rain,
            LESSON,
            hints=(AUDIT_HINT, "Take one row. Which other rows went into each of its features?"),
            depends_on=("audit.target",),
        ),
        Rule(
            "audit.temperature",
            18,
            "No prediction uses temperatures from a later year",
            behaviour.check_temperature,
            LESSON,
            hints=(AUDIT_HINT, "Could you have computed each number on 1 June 2024?"),
            depends_on=("audit.target",),
        ),
        Rule(
            "report.error",
            8,
            "The stated error is that of the audited predictions",
            behaviour.check_stated_error,
            hints=("Compute the figure in the notebook, so that it follows your repairs.",),
            depends_on=LEAK_RULES,
        ),
        Rule(
            "predictions.season",
            16,
            "The model beats the naive forecast in the marker's season",
            hidden.check_season,
            hints=("Do your features mean the same in 2026, with no heights, as in training?",),
            hidden=True,
            form=scores.check_coverage,
        ),
        Rule("notebook.executed", 1, "The notebook runs from top to bottom", scores.check_executed),
        Rule("writing.length", 1, "The note has 150–350 words", writing.length(HANDOVER, 150, 350)),
        Rule(
            "writing.handover",
            20,
            "Note to the notebook's author",
            writing.question(
                HANDOVER,
                {
                    "The inherited leaks": describe_inherited_cells,
                    "The report": lambda work: work.text(work.rubric.report),
                },
            ),
            see=LESSON,
            hints=("For each leak, name a later value and a prediction that it moved.",),
            guide="- [4] Says which heights reached which predictions, and how that was repaired\n"
            "- [4] Says which rainfall reached which predictions, and how that was repaired\n"
            "- [4] Says which temperatures reached which predictions, and how that was repaired\n"
            "- [4] Gives the error before and after, and says why the later one is the promise\n"
            "- [4] Names something that a clean audit does not rule out\n"
            "A larger error after the repair loses nothing.",
        ),
    ],
)
