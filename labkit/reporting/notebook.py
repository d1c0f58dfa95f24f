"""The HTML representation of each result type in a notebook."""

import pandas as pd

from labkit._utils.html_repr import render_html
from labkit._utils.messages import pluralize
from labkit.designs.folds import Folds
from labkit.evaluation.claims import ClaimMatrix
from labkit.evaluation.cross_validation import Evaluation
from labkit.evaluation.tuning import Tuning
from labkit.evidence.audits import Audit
from labkit.evidence.separation import separation
from labkit.plotting.maps import plot_fold_map
from labkit.plotting.plots import plot_folds
from labkit.reporting.text import TEMPLATES
from labkit.study import Study

MAX_ROWS = 24


def _render_card(title: str, table: pd.DataFrame | None = None, **context: object) -> str:
    template = TEMPLATES.get_template("card.html")
    return template.render(title=title, table=table, max_rows=MAX_ROWS, **context)


@render_html.register
def _render_study(study: Study) -> str:
    roles = {
        "target": study.target and f"{study.target} ({study.task})",
        "features": ", ".join(map(str, study.features)),
        "id": study.id,
        "time": study.time,
        "periods": study.periods and f"{len(study.periods.names)}, by {study.period}",
        "site": study.site and f"{study.site} ({study.groups('site').nunique()})",
        "block": study.block and f"{study.block} ({study.groups('block').nunique()})",
        "coordinates": study.xy is not None and f"{study.x or 'x'}, {study.y or 'y'}",
    }
    table = pd.DataFrame([row for row in roles.items() if row[1]], columns=["role", "columns"])
    title = f"A study of {pluralize(len(study.rows), 'row')}"
    return _render_card(title, table, notes=study.describe_screening())


@render_html.register
def _render_folds(folds: Folds) -> str:
    study, is_spatial = folds.study, bool(folds.info.keys() - {"by"})
    is_map = study.xy is not None and len(folds.designs) == 1 and (is_spatial or not study.periods)
    title = f"{', '.join(folds.designs)}: {pluralize(len(folds), 'fold')}"
    table = separation(folds) if is_map and len(folds) <= MAX_ROWS else folds.summary()
    return _render_card(title, table, plot=(plot_fold_map if is_map else plot_folds)(folds))


@render_html.register
def _render_evaluation(result: Evaluation) -> str:
    metrics = result.metrics
    title = f"{pluralize(len(result.predictions), 'prediction')} of {result.study.target}"
    if len(metrics) > MAX_ROWS:
        metrics = metrics.drop_duplicates("design", keep="last")  # the pooled row, or the only one
        title += f"; .metrics has all {len(result.folds)} folds"
    html = _render_card(title, metrics, notes=result.study.describe_screening())
    if isinstance(result, Tuning):
        html += _render_card("Chosen within each fold's training rows", result.choices)
    return html


@render_html.register
def _render_audit(audit: Audit) -> str:
    if audit.ok:
        return _render_card(f"✓ {audit!r}")
    title = f"✗ {pluralize(len(audit.findings), 'fault')}"
    return _render_card(title, audit.table[["check", "message"]])


@render_html.register
def _render_claims(matrix: ClaimMatrix) -> str:
    return TEMPLATES.get_template("claims.html").render(matrix=matrix, notes=matrix.notes)
