"""Validate a model on a table, from the input file to the report."""

import pkgutil
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from labkit._utils import files
from labkit.evaluation.baselines import read_lagged_target
from labkit.evaluation.claims import ClaimMatrix
from labkit.evaluation.cross_validation import Evaluation, evaluate
from labkit.evaluation.scoring import Metrics
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column, match_column
from labkit.io.tables import read_table, write_table
from labkit.reporting.report import Report, describe_data, render_markdown
from labkit.study import Study
from labkit.study.periods import FREQUENCIES
from labkit.workflows.plan import plan_designs

OUTPUT_FILES = ("fold_registry.csv", "predictions.csv", "metrics.csv", "report.md", "report.html")
Columns = str | Sequence[str] | None
Progress = Callable[[Sequence[str], int], AbstractContextManager[Callable[[object], None]]]


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """The result of `validate`.

    Attributes
    ----------
    evaluation : Evaluation
        The study, folds, predictions and metrics.
    claims : ClaimMatrix
        The error under each of the four claims.
    notes : tuple of str
        The screening results, the target and features, and each automatic choice.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")[["uav_height_p95", "vegetation_height_cm"]]
    >>> lk.validate(data, "vegetation_height_cm", output_directory=None).evaluation.folds.designs
    ['random']
    """

    evaluation: Evaluation
    claims: ClaimMatrix
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return repr(replace(self.claims, notes=self.notes))

    def _repr_html_(self) -> str:
        return replace(self.claims, notes=self.notes)._repr_html_()


def validate(
    data: str | Path | pd.DataFrame,
    target: str,
    *,
    output_directory: str | Path | None = "validation",
    features: Columns = None,
    exclude: Columns = None,
    time: Columns = None,
    model: Any = None,
    baseline: str | None = None,
    metrics: Metrics | None = None,
    sample_weight: str | None = None,
    unit: str | None = None,
    gap: int | str = 0,
    block_size: float | None = None,
    buffer: float = 0,
    seed: int = 0,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    progress: Progress = lambda notes, fold_count: nullcontext(lambda fold: None),
    **study_options: Any,
) -> Validation:
    """Estimate a model's error under every design that the table's columns allow.

    This is the ``labkit validate`` command, with the same defaults.

    Parameters
    ----------
    data : path or DataFrame
        The table, or any file that `read_table` reads.
    target : str
        The column to predict.
    output_directory : path or None
        Where to write the registry, predictions, metrics and reports; None writes nothing.
        Only labkit's own unmodified output is replaced.
    features, exclude : list of str or "A,B,C", optional
        The columns to use, or to ignore. The default is as for `Study`.
    time : str or list of str, optional
        A column of dates or years, or several, such as "year,month".
    model : estimator or "module:name", optional
        A scikit-learn estimator, or the name of one or of a function that returns one. The module
        may be a path to a .py file. The default is `fixed_model`.
    baseline : str, optional
        A column of predictions to beat. It stays a feature unless `features` or `exclude` omits it.
    metrics : str, callable, list or dict, optional
        As for `evaluate`.
    sample_weight : str, optional
        A column of weights for the fit and the metrics. It is not a feature by default.
    unit : str, optional
        The target's unit, for the report.
    gap : int or str
        The periods, or a duration such as "30D", to skip between training and a future assessment.
    block_size, buffer : float
        In metres. By default the block size is derived from a variogram.
    seed : int
        The seed of the shuffled designs.
    decimal, encoding, sheet : str, optional
        As for `read_table`.
    progress : callable
        Called with the notes and the number of folds before fitting. It returns a context manager
        whose value is called with each finished fold.
    **study_options
        The other options of `Study`, such as `id`, `site`, `x`, `y`, `crs`, `period`,
        `season_start`, `task`, `dayfirst`, `timezone`, `horizon` and `missing_values`.

    Returns
    -------
    Validation
        The evaluation, its claims, and notes.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")
    >>> result = lk.validate(data, "vegetation_height_cm", features="uav_height_p95", time="year")
    >>> result.claims["known", "future"].design
    'rolling_origin'
    """
    directory = None if output_directory is None else Path(output_directory)
    if not isinstance(data, pd.DataFrame):
        codes, source = study_options.get("missing_values"), data
        data = read_table(
            source,
            text=[name for role in ("id", "site", "block") if (name := study_options.get(role))],
            decimal=decimal,
            dayfirst=study_options.get("dayfirst"),
            sheet=sheet,
            encoding=encoding,
            missing_values=() if codes is None or isinstance(codes, Mapping) else codes,
        )
        if directory:
            files.require_distinct_outputs(Path(source), map(directory.joinpath, OUTPUT_FILES))
    if directory:
        _register_legacy_outputs(directory)
        files.require_replaceable(directory, OUTPUT_FILES)
    features, exclude, time = (_split_columns(data, names) for names in (features, exclude, time))
    if features and exclude:
        raise LabkitError("Pass features (--features) or exclude (--exclude), not both.")
    roles = [study_options.get(role) for role in ("id", "site", "block", "x", "y")]
    if (period := study_options.get("period")) not in FREQUENCIES:
        roles.append(period)
    required = {match_column(data, name) for name in (target, *time, *roles) if name}
    excluded = {find_column(data, name) for name in exclude} - required
    inputs = {find_column(data, name) for name in (baseline, sample_weight) if name}
    table = data.drop(columns=excluded - inputs)
    study = Study(table, target, features or None, time=time or None, **study_options)
    if not features:
        excluded |= {find_column(data, sample_weight)} if sample_weight else set()
        study.features = [name for name in study.features if name not in excluded]
    # An excluded column is never screened, but it may still identify a series for the baselines.
    study.data = pd.concat([study.data, data.filter(sorted(excluded - set(study.data)))], axis=1)
    model = _import_model(model) if isinstance(model, str) else model
    gap = int(gap) if str(gap).isdecimal() else gap
    plan = plan_designs(study, block_size=block_size, buffer=buffer, gap=gap, seed=seed)
    notes = (*study.describe_screening(), *describe_data(study), *plan.notes)
    if encoding := data.attrs.get("encoding"):
        notes += (f"The file was read as {encoding}. To override that, pass --encoding.",)
    with progress(notes, len(plan.folds)) as on_fold:
        evaluation = evaluate(
            study,
            plan.folds,
            model,
            baseline=baseline,
            metrics=metrics or (),
            sample_weight=sample_weight,
            on_fold=on_fold,
        )
    # A model that receives an earlier value has to beat it, even if no horizon is declared.
    columns = {**evaluation.baseline_columns, **read_lagged_target(study)}
    evaluation = replace(evaluation, baseline_columns=columns)
    report = Report(evaluation, notes=plan.notes, unit=unit)
    if directory:
        with files.stage_outputs(directory) as staging_directory:
            registry, predictions, scores, *reports = (staging_directory / n for n in OUTPUT_FILES)
            evaluation.folds.save(registry)
            evaluation.save(predictions)
            write_table(evaluation.metrics, scores)
            for path in reports:
                report.write(path)
    return Validation(evaluation, report.claims, notes)


def _import_model(name: str) -> Any:
    """Return the estimator that "module:name" names, calling it if it is a class or a function."""
    module, _, attribute = name.rpartition(":")
    path = Path(module.removesuffix(".py"))
    sys.path.insert(0, directory := str(path.parent.resolve()))
    try:
        model = pkgutil.resolve_name(f"{path.name}:{attribute}" if module else name)
        return model() if callable(model) else model
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise LabkitError(
            f"model='{name}' could not be loaded: {error}. Pass module:name, such as "
            "sklearn.linear_model:Ridge, or my_models:forest for my_models.py in this directory."
        ) from error
    finally:
        sys.path.remove(directory)


def _split_columns(table: pd.DataFrame, names: Columns) -> list[str]:
    """Split a string at its commas, unless it is the name of one column."""
    if not isinstance(names, str):
        return [] if names is None else list(names)
    if match_column(table, names):
        return [names]
    return [name.strip() for name in names.split(",") if name.strip()]


def _register_legacy_outputs(directory: Path) -> None:
    """Record the output of release 0.1, which wrote no manifest, if it is complete and unedited.

    That release wrote report.html last, as the rendering of report.md with figures added.
    """
    paths = [directory / name for name in OUTPUT_FILES]
    if (directory / files.MANIFEST_FILE).exists() or not all(map(Path.is_file, paths)):
        return
    markdown, page = (path.read_text("utf-8", "replace") for path in paths[-2:])
    is_rendering = f"<body>\n{render_markdown(markdown)}\n" in re.sub(r"<p><img .*\n", "", page)
    # The tolerance in seconds allows for a copy of the directory, and for coarse timestamps.
    is_newest = max(path.stat().st_mtime for path in paths) <= paths[-1].stat().st_mtime + 2
    if markdown.startswith("# Validation of ") and is_rendering and is_newest:
        files.register_outputs(directory, OUTPUT_FILES)
