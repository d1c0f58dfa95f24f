"""The commands of analysts: wrappers around `labkit.validate` and `labkit.audit`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from labkit.cli.output import errors, print_lines, show_claims, track_progress

Text = str | None
DayFirst = Annotated[bool | None, Option("--day-first/--month-first", help="How to read 01/02/24.")]
OutputDirectory = Annotated[Path, Option("--out", help="The output directory.")]


def validate(
    context: Context,
    data: Annotated[Path, Argument(help="CSV, TSV, Excel, Parquet, GeoPackage or GeoJSON.")],
    target: Annotated[str, Option(help="The column to predict.")],
    output_directory: OutputDirectory = Path("validation"),
    time: Annotated[Text, Option(help="A column of dates or years, or year,month.")] = None,
    site: Annotated[Text, Option(help="A column of sites.")] = None,
    x: Annotated[Text, Option("--x", help="Easting in metres, or longitude.")] = None,
    y: Annotated[Text, Option("--y", help="Northing in metres, or latitude.")] = None,
    crs: Annotated[Text, Option(help="The CRS of x and y, such as EPSG:4326.")] = None,
    id: Annotated[Text, Option(help="A column of unique row ids.")] = None,
    features: Annotated[Text, Option(help="The predictors, as A,B,C.")] = None,
    exclude: Annotated[Text, Option(help="Columns to ignore, as A,B,C.")] = None,
    model: Annotated[Text, Option(help="Your estimator, as module:name.")] = None,
    baseline: Annotated[Text, Option(help="A column of predictions to beat.")] = None,
    metrics: Annotated[
        list[str] | None, Option("--metric", help="A scikit-learn scorer, such as r2; repeatable.")
    ] = None,
    sample_weight: Annotated[Text, Option(help="A column of row weights.")] = None,
    unit: Annotated[Text, Option(help="The target's unit, for the report.")] = None,
    horizon: Annotated[Text, Option(help="How far ahead the target lies, such as 7D.")] = None,
    gap: Annotated[str, Option(help="Periods, or a duration, to skip after training.")] = "0",
    missing: Annotated[list[str] | None, Option(help="A missing-value code; repeatable.")] = None,
    no_missing: Annotated[list[str] | None, Option(help="A column with no such codes.")] = None,
    period: Annotated[
        str, Option(help="year, quarter, month, week, day, hour or a column.")
    ] = "year",
    season_start: Annotated[int, Option(help="The month in which each year begins.")] = 1,
    timezone: Annotated[Text, Option(help="The zone of the times, such as Asia/Seoul.")] = None,
    block_size: Annotated[float | None, Option(help="In metres; derived by default.")] = None,
    buffer: Annotated[float, Option(help="Metres between training and assessed rows.")] = 0,
    task: Annotated[Text, Option(help="regression or classification.")] = None,
    dayfirst: DayFirst = None,
    decimal: Annotated[Text, Option(help="The decimal mark, if it is ambiguous.")] = None,
    encoding: Annotated[Text, Option(help="The text encoding, such as cp1250.")] = None,
    sheet: Annotated[Text, Option(help="The sheet or layer, if there are several.")] = None,
    seed: Annotated[int, Option(help="The seed of the shuffled designs.")] = 0,
) -> None:
    """Estimate a model's error on your table. Every design that its columns allow is used."""
    from labkit.workflows import validation

    def show_progress(notes: Sequence[str], fold_count: int) -> Any:
        print_lines(*notes)
        return track_progress("Fitting", fold_count)

    options = {k: v for k, v in context.params.items() if k not in ("missing", "no_missing")}
    codes_by_column: dict[str | None, list[str]] = {column: [] for column in no_missing or ()}
    codes = codes_by_column | {None: missing or []} if no_missing else missing
    show_claims(validation.validate(**options, missing_values=codes, progress=show_progress).claims)
    names, report = ", ".join(validation.OUTPUT_FILES), output_directory / "report.html"
    print_lines(f"Wrote {names} to {output_directory}. Open {report} first.")


def audit(
    context: Context,
    program: Annotated[Path, Argument(help="A notebook or a Python script.")],
    data: Annotated[Path, Option(help="The CSV, Parquet or Excel file that it reads.")],
    target: Annotated[str, Option(help="The column that it predicts.")],
    time: Annotated[str, Option(help="A column of dates or years, or year,month.")],
    predictions: Annotated[str, Option(help="The table that it writes.")] = "predictions.csv",
    id: Annotated[Text, Option(help="A column of unique row ids.")] = None,
    site: Annotated[Text, Option(help="A column of sites, to derive the claim.")] = None,
    horizon: Annotated[Text, Option(help="How far ahead it predicts, such as 30D.")] = None,
    column: Annotated[Text, Option(help="The column of predictions, if it is unclear.")] = None,
    reruns: Annotated[int, Option(help="Experiments per design, up to 8.")] = 3,
    timeout: Annotated[float, Option(help="The limit of each run, in seconds.")] = 600,
    dayfirst: DayFirst = None,
    sheet: Annotated[Text, Option(help="The sheet, if there are several.")] = None,
    output_directory: OutputDirectory = Path("audit"),
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Find the leaks in a notebook or script. Exit 0 if there is none, 1 on a leak, 2 if unsure."""
    from rich.progress import BarColumn, Progress

    from labkit.workflows import audit as workflow

    options = {name: value for name, value in context.params.items() if name != "as_json"}
    columns = "Finished runs: {task.completed}", BarColumn()  # the total depends on the results
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("", total=None)
        result = workflow.audit(**options, on_run=lambda: bar.advance(task))
    summary = f"{result}\n\nWrote {output_directory / workflow.PAGE_FILE}."
    print_lines(json.dumps(result.to_dict(), indent=2) if as_json else summary)
    raise Exit(result.exit_code)
