"""Audit a notebook or a script for leakage, from the files to the page."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from labkit._utils.arguments import require_integer
from labkit._utils.files import require_replaceable, stage_outputs, write_text
from labkit.exceptions import LabkitError
from labkit.io.columns import match_column
from labkit.io.tables import read_table
from labkit.leakage.columns import get_times
from labkit.leakage.detection import Detector
from labkit.leakage.perturbation import Experiment, perturb_table, select_rows
from labkit.leakage.programs import Program
from labkit.leakage.results import Leakage
from labkit.leakage.rewriting import Rewriter
from labkit.leakage.tracing import locate_leak
from labkit.reporting.text import TEMPLATES
from labkit.study import Study

PAGE_FILE = "audit.html"
MAX_WORKERS = 4


def audit(
    program: str | Path,
    data: str | Path,
    target: str,
    *,
    time: str,
    predictions: str | Path = "predictions.csv",
    id: str | None = None,
    site: str | None = None,
    horizon: str | pd.Timedelta | None = None,
    column: str | None = None,
    reruns: int = 3,
    timeout: float = 600,
    dayfirst: bool | None = None,
    sheet: str | None = None,
    output_directory: str | Path | None = "audit",
    on_run: Callable[[], object] = lambda: None,
) -> Leakage:
    """Find the leaks in a notebook or a script, by rerunning it on perturbed copies of its data.

    This is the ``labkit audit`` command, with the same defaults.

    Parameters
    ----------
    program, data, predictions : path
        The ``.ipynb`` or ``.py`` file, the table that it reads, and the table that it writes.
    target, time, id, site : str
        Columns of `data`, as for `Study`. `time` may be several, such as "year,month".
    horizon, column : str, optional
        As for `detect_leakage`.
    reruns : int
        The experiments per design, up to 8. Each costs one run of the program.
    timeout : float
        The limit of each run, in seconds.
    dayfirst, sheet : optional
        As for `read_table`.
    output_directory : path or None
        Where to write ``audit.html``; None writes nothing.
    on_run : callable
        Called after each run of the program.

    Returns
    -------
    Leakage
        The verdict and its explanation.

    Examples
    --------
    >>> from pathlib import Path
    >>> import labkit as lk
    >>> _ = Path("flow.csv").write_text("year,flow\\n2021,4\\n2022,7\\n2023,5\\n2024,9\\n")
    >>> _ = Path("forecast.py").write_text(
    ...     "import pandas as pd\\n"
    ...     "flow = pd.read_csv('flow.csv', index_col='year')['flow']\\n"
    ...     "flow.shift(1).rename('prediction').to_csv('predictions.csv')"
    ... )
    >>> lk.audit("forecast.py", "flow.csv", "flow", time="year", reruns=1).verdict
    'clean'
    """
    require_integer("reruns", reruns, 1)
    if output_directory is not None:
        require_replaceable(Path(output_directory), [PAGE_FILE])
    table = read_table(
        data, text=[name for name in (id, site) if name], dayfirst=dayfirst, sheet=sheet
    )
    time_columns = time if match_column(table, time) else time.split(",")
    roles: dict[str, Any] = {"id": id, "time": time_columns, "site": site, "dayfirst": dayfirst}
    study = Study(table, target, [], missing_values=[], horizon=horizon, **roles)
    read_predictions = partial(read_table, text=[id] if id else [], dayfirst=dayfirst)
    paths = Path(program).resolve(), Path(data).resolve(), Path(predictions)
    subject = Program(*paths, timeout, read_predictions)
    rewriter = Rewriter(Path(data), study.data, sheet)

    def run_program(perturbed: pd.DataFrame, trace_settings: object = None) -> Any:
        output = subject.run(partial(rewriter.write, perturbed), trace_settings)
        on_run()
        return output

    def locate(experiment: Experiment) -> dict[str, Any] | None:
        times = get_times(study)
        names = filter(None, (study.id, study.time))
        lookups = {
            name: dict(zip(study.data[name].astype(str), times, strict=True)) for name in names
        }
        start = times[select_rows(study, experiment, experiment.columns[0])].min()
        settings = lookups, start, experiment.cutoff, detector.baseline["time"], subject.is_notebook
        run_traced = partial(run_program, trace_settings=settings)
        with suppress(LabkitError):  # a traced run is slower, and may time out
            tables = study.data, perturb_table(study, experiment)
            original, perturbed = pool.map(run_traced, tables)
            return locate_leak(original, perturbed, str(study.target))
        return None

    with closing(subject.runner), ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_WORKERS)) as pool:
        detector = Detector(study, run_program, column, locate, pool.map)
        result = detector.detect(study.horizon, reruns)
        if result.reason == "targets_ignored":
            with suppress(LabkitError):
                subject.run(Path.touch)  # it succeeds with an empty data file
                message = f"{subject.path.name} never reads {data}. Check --data."
                result = replace(result, reason="data_not_read", message=message)
    if output_directory is not None:
        page = TEMPLATES.get_template("audit.html").render(name=subject.path.name, result=result)
        with stage_outputs(Path(output_directory)) as staging_directory:
            write_text(staging_directory / PAGE_FILE, page)
    return result
