"""Rebuild fixtures/example_class. Run it from a clone after changing the temporal module's data.

The package must hold no solution, so most of these notebooks only unpack the files that this script
made for the student's own variant. The four in HANDWRITTEN keep their own, unfinished, code.
"""

import io
import os
import random
import re
import runpy
import tarfile
import tomllib
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import labkit as lk
from labkit._utils.files import create_temp_directory
from labkit.checks.writing import PLACEHOLDER
from labkit.course.modules import find_module
from labkit.course.settings import Settings, write_settings
from labkit.grading.example_copies import VARIANT_PREFIX
from labkit.grading.pipeline import EXAMPLE_CLASS
from labkit.io.notebooks import create_notebook, serialize_notebook

MODULE = find_module("temporal")
PASSAGES = tomllib.loads(Path(__file__).with_name("example_passages.toml").read_text("utf-8"))
HANDWRITTEN = {1, 3, 4, 6}
# Each student's weights for good, fair and poor passages, and their mistakes.
STUDENTS = {
    1: ((2, 3, 1), {"no_challenge", "no_drift_case"}),
    2: ((1, 0, 0), set()),
    3: ((0, 2, 3), {"no_challenge", "no_drift_case"}),
    4: ((1, 2, 2), {"no_challenge", "no_drift_case", "no_reflections"}),
    5: ((3, 2, 0), {"wrong_drift"}),
    6: ((0, 1, 3), {"no_challenge", "no_drift_case", "no_reflections"}),
    7: ((6, 1, 0), set()),
    8: ((2, 3, 0), {"missed_leak", "flipped_residuals"}),
    9: ((1, 3, 1), {"no_challenge", "wrong_drift", "missed_leak"}),
    10: ((3, 2, 0), {"no_challenge", "global_baseline"}),
    11: ((1, 2, 1), {"no_challenge", "leaky_model", "missed_leak"}),
    12: ((4, 1, 0), {"missed_leak"}),
    13: ((2, 2, 1), {"no_challenge", "no_drift_case", "stops_early"}),
    14: ((1, 3, 1), {"no_challenge", "global_baseline", "no_report", "copies_protocol"}),
    15: ((1, 1, 0), {"no_notebook"}),
    16: ((3, 1, 0), {"no_ranges"}),
    17: ((0, 3, 2), {"no_challenge", "leaky_model", "wrong_drift", "no_ranges", "no_reflections"}),
    18: ((2, 3, 0), {"no_challenge", "wrong_drift", "global_baseline"}),
    19: ((1, 2, 1), {"merge_conflict"}),
    20: ((2, 1, 0), {"no_challenge"}),
}
COPIED_STUDENT = "student-09"
INTRODUCTION = """# An example portfolio

Model-written, to show what marking does. Its code is withheld, since it would be a solution: the
first cell unpacks the files that were made for this student's own data."""
UNPACK = 'import shutil\n\nshutil.unpack_archive("outputs.tar.xz")'
PLOT = """import pandas as pd

table = pd.read_csv("temporal_validation_predictions.csv")
axes = {}
axes.figure.savefig("temporal_figure.png", bbox_inches="tight")"""
FIGURES = [
    'table.residual.abs().groupby(table.design).mean().plot.barh(xlabel="MAE", figsize=(5, 2))',
    'table.plot.scatter("observed", "prediction", s=6, alpha=0.5, figsize=(5, 3))',
    'table.plot.box(column="residual", by="year", ylabel="cm", figsize=(5, 3)).iloc[0]',
]


def write_outputs(mistakes: set[str]) -> dict[str, object]:
    """Write the outputs into the working directory, and return the values that prose quotes."""
    with patch.dict(os.environ, LABKIT_MARKING="1"):  # skips the checkpoints and packing
        solution = runpy.run_path(str(MODULE.source / "portfolio.py"))
    study, rubric = solution["study"], MODULE.rubric
    folds = lk.random_holdout(study) + lk.chronological_holdout(study) + lk.rolling_origin(study)
    result = solution["result"]
    if "no_challenge" in mistakes:
        folds.save(rubric.registry)
        result = lk.evaluate(study, folds)
    table = result.predictions.copy()
    if "leaky_model" in mistakes:
        data = solution["data"].set_index("observation_id")
        features, target = data[solution["FEATURES"]], data[solution["TARGET"]]
        model = lk.fixed_model().fit(features, target)
        table["prediction"] = model.predict(features.loc[table["observation_id"]]).astype(float)
    if "global_baseline" in mistakes:
        table["baseline"] = solution["data"][solution["TARGET"]].mean()
    table["residual"] = table["prediction"] - table["observed"]
    metrics = write_report(table, result.metrics, "no_ranges" not in mistakes)
    table["residual"] *= -1 if "flipped_residuals" in mistakes else 1
    table.to_csv(rubric.predictions, index=False, float_format="%.3f")

    hunt, extra = solution["hunt"], solution["extra"].dropna().sort_values(ascending=False)
    leaks = hunt.index[hunt["leaks"]]
    if "missed_leak" in mistakes:
        hunt.assign(leaks=hunt.index.isin(leaks[:-1])).to_csv("leak_hunt.csv", index=False)
    if "wrong_drift" in mistakes:
        extra.index = extra.index[::-1]
        pd.DataFrame({"mechanism": extra.index[:1]}).to_csv("drift_diagnosis.csv", index=False)
    omitted = {
        "no_drift_case": "drift_diagnosis.csv",
        "no_ranges": "range_comparison.csv",
        "no_report": rubric.report,
    }
    for mistake in omitted.keys() & mistakes:
        Path(omitted[mistake]).unlink()
    mae, forward = metrics["mae"], metrics.loc["chronological", "1"]
    return {
        "random": mae["random", "1"],
        "chronological": forward["mae"],
        "bias": forward["bias"],
        "baseline": forward["baseline_mae"],
        "limit": 1.5 * forward["mae"],
        "first": mae["rolling_origin", "1"],
        "second": mae["rolling_origin", "2"],
        "pooled": mae["rolling_origin", "pooled"],
        "mechanism": extra.index[0],
        "extra": extra.iloc[0],
        "runner_up": extra.iloc[1:].abs().max(),
        "leak": f"`{hunt['feature'][leaks[0]]}`",
    }


def write_report(table: pd.DataFrame, reference: pd.DataFrame, has_ranges: bool) -> pd.DataFrame:
    """Write a short report of the predictions in `table`, and return its metrics."""
    metrics = reference.astype({"fold": str}).set_index(["design", "fold"])
    for design, fold in metrics.index:
        in_fold = (table["fold"].astype(str) == fold) | (fold == "pooled")
        rows = table[(table["design"] == design) & in_fold]
        error, baseline = rows["residual"], (rows["baseline"] - rows["observed"]).abs().mean()
        mae = error.abs().mean()
        values = mae, (error**2).mean() ** 0.5, error.mean(), baseline, 1 - mae / baseline
        metrics.loc[(design, fold), ["mae", "rmse", "bias", "baseline_mae", "skill"]] = values
    scores = metrics.reset_index().round(2).astype(object).fillna("").to_markdown(index=False)
    ranges = pd.read_csv("range_comparison.csv").round(2)
    ranges = ranges[["column", "train_min", "train_max", "assess_min", "assess_max"]]
    sections = ["# Validation report", "Heights are in cm. Bias is the mean residual.", scores]
    sections += ["## Past and future ranges", ranges.to_markdown(index=False)] * has_ranges
    Path(MODULE.rubric.report).write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    return metrics


def archive_outputs() -> bytes:
    """Return the tables and the report in the working directory, as a reproducible archive."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as archive:
        for path in sorted([*Path().glob("*.csv"), *Path().glob("*.md")]):
            member = tarfile.TarInfo(path.name)
            member.size = path.stat().st_size
            archive.addfile(member, io.BytesIO(path.read_bytes()))
    return buffer.getvalue()


def compose_prose(name: str, student: str, weights: tuple[int, ...], values: dict) -> str:
    """Fill in the template of the prose file `name` with passages drawn by `weights`."""
    generator = random.Random(f"{student} {name}")
    passages = [
        generator.choice(slot[generator.choices(["good", "fair", "poor"], weights)[0]])
        for slot in PASSAGES[Path(name).stem]
    ]
    text = re.sub(r"(?s)<!--.*?-->\s*", "", (MODULE.template / name).read_text("utf-8"))
    for passage in passages if text.count(PLACEHOLDER) > 1 else ["\n\n".join(passages)]:
        text = text.replace(PLACEHOLDER, passage.format(**values), 1)
    return text


def write_student(number: int, weights: tuple[int, ...], mistakes: set[str]) -> None:
    """Write one student's submission."""
    directory = EXAMPLE_CLASS / (student := f"student-{number:02}")
    with create_temp_directory() as workspace, chdir(workspace):
        MODULE.write_data(workspace, VARIANT_PREFIX + student)
        values, archive = write_outputs(mistakes), archive_outputs()
    write_settings(directory, Settings(MODULE.name, VARIANT_PREFIX + student))
    for name in MODULE.rubric.prose:
        if f"no_{Path(name).stem}" not in mistakes:
            (directory / name).write_text(compose_prose(name, student, weights, values), "utf-8")
    if "copies_protocol" in mistakes:
        protocol = (EXAMPLE_CLASS / COPIED_STUDENT / "protocol_2026.md").read_bytes()
        (directory / "protocol_2026.md").write_bytes(protocol)
    if number in HANDWRITTEN or "no_notebook" in mistakes:
        return
    sources = [UNPACK, PLOT.format(FIGURES[number % len(FIGURES)])]
    sources += ['case = pd.read_csv("drift_case.csv")'] * ("stops_early" in mistakes)
    cells = [("markdown", INTRODUCTION), *(("code", source) for source in sources)]
    text = serialize_notebook(create_notebook(cells))
    if "merge_conflict" in mistakes:
        text = text.replace(' "nbformat": 4,\n', '<<<<<<< HEAD\n "nbformat": 4,\n')
    else:
        (directory / "outputs.tar.xz").write_bytes(archive)
    (directory / "checkpoint.ipynb").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    os.environ["MPLBACKEND"] = "Agg"
    for student_number, profile in STUDENTS.items():
        write_student(student_number, *profile)
