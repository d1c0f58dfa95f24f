"""Figures of folds, their scores, their residuals and the claims that they support."""

import textwrap
from collections.abc import Iterable, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle
from numpy.typing import NDArray

from labkit._utils.arguments import require_type
from labkit._utils.messages import pluralize
from labkit.designs.folds import Folds
from labkit.designs.registry import ROLES
from labkit.evaluation.claims import ClaimMatrix
from labkit.evaluation.cross_validation import Evaluation, require_evaluation
from labkit.evaluation.metrics import HEADLINE, POOLED
from labkit.exceptions import LabkitError
from labkit.plotting.style import BLUE, GREY, ORANGE, ROLE_COLOURS, Plot, add_legend, escape_label
from labkit.study import Rows

MAX_FOLDS, MAX_COLUMNS, MAX_TICKS, MAX_PANEL_TICKS = 30, 40, 12, 5
PANEL_MARGIN = 0.05  # as a fraction of the panel's width
MAX_TITLE_LENGTH = 20  # characters in a line of a panel's title
LONG_LABEL = r"(?s)^(.{14}).{2,}(.{9})$"
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def plot_folds(folds: Folds | Iterable[Folds]) -> Plot:
    """Draw the fold diagram: for each fold, the share of each period's rows in each role.

    Parameters
    ----------
    folds : Folds or iterable of Folds
        One or more designs.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], time="year")
    >>> lk.plot_folds(lk.rolling_origin(study)).axes[0].get_xlabel()
    'year'
    """
    folds = Folds.join(folds)
    limit = max(3, MAX_FOLDS // len(folds.designs))
    visible = [fold for name in folds.designs for fold in _select_evenly(folds[name].folds, limit)]
    codes, names, unit = _assign_columns(folds)
    totals = np.bincount(codes[folds.study.rows], minlength=len(names)).clip(1)
    plot = Plot(
        f"Fold diagram of {', '.join(folds.designs)}: a line per fold, coloured by the share of "
        f"the rows that train or are assessed, across {unit}.",
        height=1.3 + 0.26 * len(visible),
    )
    axes = plot.subplots()
    left = np.tile(np.arange(len(names)) - 0.47, (len(visible), 1))
    _draw_bars(axes, left, np.full(left.shape, 0.94), "unused")
    roles = [role for role in ROLES if any(len(getattr(fold, role)) for fold in visible)]
    counts = [
        [np.bincount(codes[getattr(fold, role)], minlength=len(names)) for fold in visible]
        for role in roles
    ]
    # A minimum width keeps one assessed site among many visible.
    shares = np.maximum(counts / totals, np.sign(counts) * len(names) / 200)
    for role, widths in zip(roles, 0.94 * shares / shares.sum(axis=0).clip(1), strict=True):
        _draw_bars(axes, left, widths, role)
        left = left + widths
    labels = [escape_label(f"{fold.design} {fold.name}") for fold in visible]
    y_label = "fold" if len(visible) == len(folds) else f"{len(visible)} of {len(folds)} folds"
    axes.set_yticks(range(len(visible)), labels)
    axes.set(xlim=(-0.5, len(names) - 0.5), xlabel=escape_label(unit))
    axes.set(ylim=(len(visible) - 0.5, -0.5), ylabel=y_label)
    _set_tick_labels(axes, [pd.Series(names)], MAX_TICKS)
    axes.spines[:].set_visible(False)
    add_legend(plot, (Patch(color=ROLE_COLOURS[role], label=role) for role in (*roles, "unused")))
    return plot


def plot_metrics(result: Evaluation, metric: str | None = None) -> Plot:
    """Plot each fold's score beside its baseline and its design's pooled score.

    Parameters
    ----------
    result : Evaluation
        The result of `evaluate`.
    metric : str, optional
        A column of ``result.metrics``; by default MAE or accuracy.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], time="year")
    >>> lk.plot_metrics(lk.evaluate(study, lk.rolling_origin(study)), "rmse").alt
    'The rmse of each fold of rolling_origin.'
    """
    require_evaluation(result)
    metrics, designs = result.metrics, result.folds.designs
    metric = metric or HEADLINE[result.study.task]
    if metric not in metrics.columns[4:]:
        raise LabkitError(f"metric must be one of {', '.join(metrics.columns[4:])}.")
    plot = Plot(f"The {metric} of each fold of {', '.join(designs)}.")
    is_pooled = metrics["fold"] == POOLED
    rows, pooled = metrics[~is_pooled], metrics[is_pooled]
    axes, x, _ = _create_panels(plot, designs, rows["design"], rows["fold"])
    axes.plot(x, rows[metric], "o", color=ORANGE, label="model")
    if f"baseline_{metric}" in rows:
        axes.plot(x, rows[f"baseline_{metric}"], "x", color=GREY, label="baseline")
    if len(pooled):
        left = pd.Index(designs).get_indexer(pooled["design"])
        axes.hlines(pooled[metric], left, left + 1, BLUE, linewidth=1, label="model, pooled")
    has_units = metric in ("mae", "rmse", "bias", "baseline_mae")
    label = f"{metric.upper()} ({escape_label(result.study.target)})" if has_units else metric
    axes.set(xlabel="fold", ylabel=label, ylim=(min(0, axes.get_ylim()[0]), None))
    add_legend(plot, axes.get_legend_handles_labels()[0])
    return plot


def plot_residuals(result: Evaluation, by: str = "year") -> Plot:
    """Draw box plots of prediction minus observed, by group.

    Parameters
    ----------
    result : Evaluation
        The result of `evaluate`.
    by : str
        Any grouping that `Evaluation.residuals` takes.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], time="year")
    >>> lk.plot_residuals(lk.evaluate(study, lk.rolling_origin(study))).axes[0].get_xlabel()
    'year'
    """
    require_evaluation(result)
    if result.study.task != "regression":
        raise LabkitError("Classes have no residuals. Use class_results(result) instead.")
    designs, groups = result.folds.designs, result.get_groups(by)
    plot = Plot(
        f"Box plots of the residuals by {by} for {', '.join(designs)}. "
        "A box below zero means that the model predicts too little."
    )
    boxes = []
    for design in designs:
        residuals = result.predictions.loc[result.predictions["design"] == design, "residual"]
        visible = _select_evenly(list(residuals.groupby(groups, observed=True)), MAX_COLUMNS)
        boxes += [(design, str(name), *np.nanquantile(rows, QUANTILES)) for name, rows in visible]
    box_designs, names, low, q1, median, q3, high = map(pd.Series, zip(*boxes, strict=True))
    axes, x, widths = _create_panels(
        plot, designs, box_designs, names.str.removesuffix(" 00:00:00")
    )
    axes.axhline(0, color=GREY, linewidth=1)
    axes.vlines(x, low, high, color="black", linewidth=1, zorder=0.9)
    axes.bar(x, q3 - q1, 0.6 * widths, q1, color=ORANGE)
    axes.hlines(median, x - 0.3 * widths, x + 0.3 * widths, color="black", linewidth=1)
    axes.set_xlabel(escape_label(by))
    axes.set_ylabel(f"prediction − observed\n({escape_label(result.study.target)})")
    plot.suptitle("Boxes hold the middle half of the rows, whiskers 90%", x=1, ha="right", size=8)
    return plot


def plot_claims(matrix: ClaimMatrix) -> Plot:
    """Draw the two-by-two claim matrix.

    Parameters
    ----------
    matrix : ClaimMatrix
        The result of `claim_matrix`.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], time="year")
    >>> lk.plot_claims(lk.claim_matrix(lk.rolling_origin(study))).savefig("claims.png")
    """
    require_type(matrix, ClaimMatrix, "the result of claim_matrix(result)")
    plot = Plot(f"The claim matrix. {matrix!r}", height=4 + 0.3 * len(matrix.notes))
    notes = (textwrap.fill(escape_label(note), 105) for note in matrix.notes)
    plot.suptitle("\n".join(notes), size=8)
    axes = plot.subplots()
    for claim in matrix.claims:
        x, y = int(claim.time == "future"), int(claim.site == "new")
        colour = "#CFE5F2" if claim.estimable else ROLE_COLOURS["unused"]
        axes.add_patch(Rectangle((x - 0.49, y - 0.48), 0.98, 0.96, color=colour))
        headline, detail = matrix.describe(claim)
        detail = textwrap.fill(escape_label(detail), 46, max_lines=8)
        axes.text(x, y - 0.26, headline.replace("), ", ")\n"), ha="center", size=9, weight="bold")
        axes.text(x, y - 0.2, detail, ha="center", va="top", size=8)
    axes.set(xlim=(-0.5, 1.5), ylim=(1.5, -0.5))
    axes.set_xticks([0, 1], ["represented time", "future time"])
    axes.set_yticks([0, 1], ["known site", "new site"])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return plot


def _select_evenly(items: Sequence[Any], max_count: int) -> list[Any]:
    """Return at most `max_count` evenly spaced items, including the first and the last."""
    indices = np.unique(np.linspace(0, len(items) - 1, max_count).round().astype(int))
    return [items[index] for index in indices]


def _assign_columns(folds: Folds) -> tuple[Rows, list[str], str]:
    """Return each row's column in the fold diagram, the column names, and the axis label."""
    study = folds.study
    if not (study.periods or study.site):
        return np.zeros(len(study.data), np.intp), [pluralize(len(study.rows), "row")], "all rows"
    by_site = not study.periods or (study.site and folds.designs == ["new_site"])
    groups = study.groups("site" if by_site else "period")
    names = list(groups.cat.categories)
    step = -(-len(names) // MAX_COLUMNS)
    unit = str(study.site) if by_site else study.period
    return groups.cat.codes.to_numpy(np.intp) // step, names[::step], unit


def _draw_bars(axes: Axes, left: NDArray[Any], widths: NDArray[Any], role: str) -> None:
    for index, (starts, spans) in enumerate(zip(left, widths, strict=True)):
        boxes = np.column_stack([starts, spans])[spans > 0].tolist()
        axes.broken_barh(boxes, (index - 0.4, 0.8), facecolor=ROLE_COLOURS[role])


def _create_panels(
    plot: Plot, designs: list[str], item_designs: pd.Series, item_names: pd.Series
) -> tuple[Axes, pd.Series, pd.Series]:
    """Give each design a panel of width 1. Return the axes, and each item's x and available width.

    The panels share one Axes, since matplotlib's cost of layout is per Axes.
    """
    plot.set_figwidth(max(5, 1.9 * len(designs)))
    axes, items = plot.subplots(), item_names.groupby(item_designs)
    widths = (1 - 2 * PANEL_MARGIN) / items.transform("size")
    left = pd.Index(designs).get_indexer(item_designs) + PANEL_MARGIN
    x = left + (items.cumcount() + 0.5) * widths
    for index, design in enumerate(designs):
        title = escape_label(fill(design, MAX_TITLE_LENGTH) if len(designs) > 1 else design)
        axes.text(index + 0.5, 1.03, title, ha="center", transform=axes.get_xaxis_transform())
        axes.axvline(index, color="black", linewidth=0.8)
    _set_tick_labels(axes, (names.set_axis(x[names.index]) for _, names in items), MAX_PANEL_TICKS)
    axes.set(xlim=(0, len(designs)), axisbelow=True)
    axes.grid(axis="y", color="#EEEEEE")
    axes.spines[["top", "right"]].set_visible(False)
    return axes, x, widths


def _set_tick_labels(axes: Axes, panels: Iterable[pd.Series], max_count: int) -> None:
    """Label at most `max_count` ticks in each of `panels`, which are names indexed by their x."""
    visible = [names.iloc[:: -(-len(names) // max_count)] for names in panels]
    # Long names often differ only at the end, as in "Monitoring station number 12".
    labels = pd.concat(visible).sort_index().replace(LONG_LABEL, r"\1…\2", regex=True)
    axes.set_xticks(labels.index, labels.map(escape_label))
    if any(names.str.len().sum() > 3 * max_count for names in visible):
        for label in axes.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")
