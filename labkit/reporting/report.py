"""The validation report, as Markdown or as one self-contained HTML page."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from markdown_it import MarkdownIt

from labkit._utils.files import write_text
from labkit._utils.messages import format_list, pluralize
from labkit.designs.folds import Folds
from labkit.evaluation.claims import Claim, ClaimMatrix, claim_matrix
from labkit.evaluation.classes import class_results
from labkit.evaluation.cross_validation import Evaluation, require_evaluation
from labkit.evidence.audits import audit_folds
from labkit.evidence.drift import drift_table
from labkit.evidence.separation import separation
from labkit.exceptions import LabkitError
from labkit.plotting.drift import plot_drift
from labkit.plotting.maps import plot_fold_map
from labkit.plotting.plots import plot_folds, plot_metrics, plot_residuals
from labkit.plotting.style import Plot
from labkit.reporting.text import TEMPLATES, escape_markdown, format_markdown_table
from labkit.study import Study
from labkit.study.series import find_series

# Markdown, a table, a figure, or a function that draws one if the format can hold it.
Block: TypeAlias = str | pd.DataFrame | Plot | Callable[[], Plot]
Sections = Mapping[str, str | pd.DataFrame | Plot]

DEFINITIONS = {
    "regression": "Residual = prediction − observed, and bias is its mean. The baseline of this "
    "table predicts the fold's training mean. Skill = 1 − MAE / baseline MAE.",
    "classification": "The baseline of this table predicts the fold's most frequent training "
    "class. Skill is the share of the baseline's errors that the model avoids.",
}


def write_report(
    result: Evaluation,
    path: str | Path,
    *,
    title: str | None = None,
    sections: Sections | None = None,
    unit: str | None = None,
) -> None:
    """Write the claims, metrics and diagnostics of an evaluation as a report.

    Parameters
    ----------
    result : Evaluation
        The evaluation to report.
    path : path
        A ``.md`` file, or a ``.html`` file, which also holds the figures.
    title : str, optional
        The default names the target.
    sections : dict, optional
        Additional sections by heading: Markdown, a DataFrame or a `Plot`.
    unit : str, optional
        The target's unit, such as "°C".

    Examples
    --------
    >>> import labkit as lk
    >>> study = lk.Study(lk.load_fixture("vegetation"), "vegetation_height_cm", ["uav_height_p95"])
    >>> lk.write_report(lk.evaluate(study, lk.random_holdout(study)), "report.md", title="Height")
    >>> Path("report.md").read_text("utf-8").splitlines()[0]
    '# Height'
    """
    require_evaluation(result)
    Report(result, title, sections, unit=unit).write(Path(path))


@dataclass(frozen=True)
class Report:
    """A report's content, computed once for all formats."""

    result: Evaluation
    title: str | None = None
    sections: Sections | None = None
    notes: tuple[str, ...] = ()
    """Plain-text sentences that qualify the claims."""
    unit: str | None = None

    @cached_property
    def claims(self) -> ClaimMatrix:
        """The claim matrix."""
        return claim_matrix(self.result)

    def write(self, path: Path) -> None:
        """Write the report in the format that the suffix of `path` names."""
        if path.suffix.lower() not in (".md", ".html"):
            raise LabkitError(f"A report is a .md or a .html file, not {path.name}.")
        is_html = path.suffix.lower() == ".html"
        title = self.title or f"Validation of {self.result.study.target}"
        blocks = (_format_block(block, with_figures=is_html) for block in self._blocks)
        text = "\n\n".join([f"# {escape_markdown(title)}", *filter(None, blocks)]) + "\n"
        if is_html:
            template = TEMPLATES.get_template("report.html")
            text = template.render(title=title, body=render_markdown(text))
        write_text(path, text)

    @cached_property
    def _blocks(self) -> list[Block]:
        result, claims = self.result, self.claims
        answers = (_describe_answer(result, claims, c, self.unit) for c in claims.claims)
        blocks = ["\n".join(answers), *_build_summary(result, claims, self.notes)]
        blocks += _build_errors(result)
        blocks += _build_diagnostics(result.folds, claims)
        blocks.append(TEMPLATES.get_template("terms.md").render(task=result.study.task))
        for heading, content in (self.sections or {}).items():
            blocks += [f"## {escape_markdown(heading)}", content]
        return blocks


def describe_data(study: Study) -> list[str]:
    """Return sentences on the target, the features, and any series within the sites."""
    columns = find_series(study)[1] if study.periods else []
    keys = " and ".join(filter(None, [study.site, *columns]))
    return [
        f"Predicting {study.target} ({study.task}) in {pluralize(len(study.rows), 'row')}.",
        f"Features: {format_list(study.features, 200) or 'none, so only the baselines matter'}.",
        *([f"The baselines follow one series for each {keys}."] if columns else []),
    ]


def render_markdown(text: str) -> str:
    """Convert Markdown to HTML, escaping any raw HTML."""
    return str(MarkdownIt("commonmark", {"html": False}).enable("table").render(text))


def _format_block(block: Block, *, with_figures: bool) -> str:
    if isinstance(block, pd.DataFrame):
        return format_markdown_table(block)
    if isinstance(block, str):
        return block
    if not with_figures:
        return ""
    plot = block if isinstance(block, Plot) else block()
    return f"![{escape_markdown(plot.alt)}](data:image/png;base64,{plot.encode_png()})"


def _format_bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {escape_markdown(sentence)}" for sentence in sentences)


def _describe_answer(
    result: Evaluation, matrix: ClaimMatrix, claim: Claim, unit: str | None
) -> str:
    """Return a Markdown list item with the claim's estimate, interval and baselines."""
    time = "the future" if claim.time == "future" else "a period that training covers"
    study, text = result.study, f"the error cannot be estimated. {claim.reason}"
    if best := claim.best_baseline:
        unit = f", in {unit or f'the units of {study.target}'}" * (study.task == "regression")
        names = dict.fromkeys([best.name, *result.baseline_columns])
        details = [matrix.describe_comparison(claim, n) for n in names if n in claim.baselines]
        details += [matrix.describe_balanced_accuracy(claim), claim.interval_note]
        estimate = matrix.format_estimate(claim)
        if not matrix.has_model:
            estimate, details = matrix.describe(claim)[0], [claim.interval_note]
        text = " ".join(filter(None, [f"expect {estimate}{unit}.", *details]))
    return f"- **At a {claim.site} site, in {time},** {escape_markdown(text)}"


def _build_summary(result: Evaluation, matrix: ClaimMatrix, notes: Iterable[str]) -> list[Block]:
    study, steps = result.study, getattr(result.model, "steps", [("", result.model)])
    model = ", then ".join(type(step).__name__ for _, step in steps)
    claims = [(claim.site, claim.time, *matrix.describe(claim)) for claim in matrix.claims]
    return [
        "## Screening" * bool(study.describe_screening()),
        _format_bullets(study.describe_screening()),
        "## Claims\n\nQuote the row that matches how the model will be used. Where several designs "
        "test a claim, the one with the most separation from training gives the estimate.",
        pd.DataFrame(claims, columns=["site", "time", "estimate", "evidence"]),
        _format_bullets(notes),
        "## Baselines\n\nThe gain is the error that the model avoids, on the same rows.",
        matrix.baselines,
        "## Data and model",
        _format_bullets([*describe_data(study), f"Model: {model}, refitted in each fold."]),
        "## Folds",
        _format_bullets(repr(audit_folds(result.folds)).splitlines()[:50]),
        partial(plot_folds, result.folds),
        "## Metrics",
        f"{DEFINITIONS[study.task]} A pooled row scores all of a design's rows together.",
        partial(plot_metrics, result),
        format_markdown_table(result.metrics, max_rows=2000),
    ]


def _build_errors(result: Evaluation) -> Iterator[Block]:
    study = result.study
    if any(fold.cutoff is not None for fold in result.folds) and study.periods:
        by = "lead" if study.dates is None or study.time_in_years else "lead_days"
        span = "Periods" if by == "lead" else "Days"
        yield f"## Errors by lead time\n\n{span} from the fold's last training row."
        yield result.residuals(by)
    if study.task == "classification":
        yield from ("## Classes", class_results(result), "### Confusion matrix")
        yield "Each row is an observed class, and each column a predicted one."
        yield result.confusion_matrix().add_prefix("as ")
        return
    yield "## Residuals"
    if study.time:
        yield partial(plot_residuals, result)
    roles = {"year": study.time, "site": study.site, "block": study.block, "target": study.target}
    for by in filter(roles.get, roles):
        yield f"### By {'range of the target' if by == 'target' else by}"
        yield result.residuals(by).drop(columns=["baseline_mae", "skill"])


def _build_diagnostics(folds: Folds, matrix: ClaimMatrix) -> Iterator[Block]:
    if design := matrix["known", "future"].design or matrix["new", "future"].design:
        last_fold = folds[design].folds[-1]
        table = drift_table(Folds(folds.study, (last_fold,)))
        yield (
            f"## Drift\n\nTraining against assessed rows in {escape_markdown(last_fold)}. A shift "
            "does not prove that the error grew, and no shift does not prove that it held."
        )
        yield partial(plot_drift, table)
        yield table.loc[:, "column":"assess_max"].drop(columns="role")
        yield (
            "`outside` is the share of assessed values beyond the training range. `distance` runs "
            "from 0, for the same distribution, to 1. A relation is the column's correlation with "
            "the target, and its shift is how far the target moved at the same values."
        )
        yield table.set_index("column").loc[:, "train_mean":]
    if folds.study.xy is not None and "spatial_blocks" in folds.designs:
        blocks = folds["spatial_blocks"]
        yield from ("## Separation in space", partial(plot_fold_map, blocks), separation(blocks))
