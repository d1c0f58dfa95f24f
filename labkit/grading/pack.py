"""Run the grading pipeline on a copy of a student's portfolio, and zip it for submission."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from labkit._utils.files import write_bytes
from labkit.course.checkpoints import display_output, render_output, save_open_files
from labkit.course.modules import detect_module
from labkit.course.progress import SIGNATURE, compute_zip_comment, get_zip_path, summarize_portfolio
from labkit.course.settings import is_marking
from labkit.course.sources import RERUN_PRELOAD
from labkit.exceptions import LabkitError
from labkit.execution.limits import MB, Limits
from labkit.execution.runner import Runner
from labkit.execution.sandbox import Sandbox
from labkit.grading.intake.submission import MAX_MB, read_submission
from labkit.grading.pipeline import Outcome, Pipeline
from labkit.grading.store import Run
from labkit.io.archives import create_zip, list_directory


def create_submission(timeout: float = 120) -> None:
    """Save the open files, pack the working directory's portfolio, and display a download link.

    It does what `labkit pack` does, and nothing when the marker runs the notebook.

    Parameters
    ----------
    timeout : float, default 120
        The notebook's time limit, in seconds.

    Returns
    -------
    None

    Examples
    --------
    >>> import labkit as lk
    >>> lk.create_submission()  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    labkit.exceptions.LabkitError: ... is not a portfolio: ...
    """
    if is_marking():
        return
    is_saved = save_open_files(detect_module(Path.cwd()).notebook_names[0])
    display_output({"text/plain": "Packing runs your notebook from the top, as the marker will."})
    _, outcome = pack_portfolio(Path.cwd(), limits=Limits(seconds=timeout))
    summary = summarize_portfolio(Path.cwd(), outcome.marks)
    display_output(render_output("marks.html", is_saved=is_saved, outcome=outcome, **summary))


def pack_portfolio(
    directory: Path, output_path: Path | None = None, limits: Limits | None = None
) -> tuple[Path, Outcome]:
    """Run, mark and zip a portfolio, even an unfinished one. Return the zip's path and outcome."""
    module, path = detect_module(directory), output_path or get_zip_path(directory)
    if path.exists() and not (path.is_file() and path.read_bytes().endswith(SIGNATURE)):
        raise LabkitError(f"{path} was not made by labkit pack. Move it, or choose another --out.")
    entries = [entry for entry in list_directory(directory) if entry.path.suffix.lower() != ".zip"]
    submission = read_submission(entries, module)
    if submission.status != "ok":
        raise LabkitError(f"{directory} cannot be packed. {' '.join(submission.notes)}")
    comment = compute_zip_comment(directory)  # before the run, during which a file may be saved
    # The first run preloads nothing, so a missing import fails even if the marker would hide it.
    with closing(Runner()) as runner, closing(Runner(RERUN_PRELOAD)) as rerunner:
        pipeline = Pipeline(module, runner, limits or Limits(), Sandbox(), rerun_runner=rerunner)
        try:
            outcome = pipeline.grade_submission(submission)
        except LabkitError:  # no sandbox works here, and a student's own code needs none
            outcome = replace(pipeline, sandbox=Sandbox("none")).grade_submission(submission)
    if outcome.status == "marker_error":
        raise LabkitError(outcome.cause)

    # Any other file that the run wrote would be in the marker's directory before its own run.
    run = Run.from_bytes(outcome.run)
    outputs = {name: data for name, data in run.output_files.items() if pipeline.is_output(name)}
    files = pipeline.merge_files(submission, replace(run, output_files=outputs))
    # The marker would refuse a larger zip. An assignment's executed notebook is not the student's.
    if module.assignment or sum(map(len, files.values())) > MAX_MB * MB:
        files = pipeline.select_input_files(submission)
    write_bytes(path, create_zip(files, comment=comment))
    return path, outcome
