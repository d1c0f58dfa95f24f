"""Plot a drift table."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, Normalize

from labkit.evidence.drift import COLUMNS
from labkit.exceptions import LabkitError
from labkit.plotting.style import GREY, Plot, escape_label, make_legend_handle

MAX_COLUMNS, MAX_LEGEND_ENTRIES = 15, 6


def plot_drift(table: pd.DataFrame) -> Plot:
    """Plot the shift in distribution, range, missing values and relation, per fold and column.

    Parameters
    ----------
    table : DataFrame
        Rows of a `drift_table`.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], time="year")
    >>> lk.plot_drift(lk.drift_table(lk.rolling_origin(study))).savefig("drift.png")
    """
    if not isinstance(table, pd.DataFrame) or table.empty or set(COLUMNS) - set(table):
        raise LabkitError("plot_drift needs the rows of a drift table, from drift_table(folds).")
    panels, names = _build_panels(table), _select_shifted_columns(table)
    fold, folds = pd.factorize(table["design"].astype(str) + " " + table["fold"].astype(str))
    # Earlier folds are higher in their row and darker, so the order is legible without colour.
    offset = np.linspace(-0.25, 0.25, len(folds) + 2)[1:-1]
    row_indices = pd.Index(names).get_indexer(table["column"])
    colours = ListedColormap(colormaps["viridis"](np.linspace(0.1, 0.8, len(folds))))
    norm, visible = Normalize(-0.5, len(folds) - 0.5), row_indices >= 0

    plot = Plot(_build_alt_text(table), width=2.4 + 2 * len(panels), height=1.6 + 0.32 * len(names))
    axes = plot.subplots(1, len(panels), sharey=True)
    for ax, (label, values) in zip(axes, panels.items(), strict=True):
        ax.axvline(0, color=GREY, linewidth=0.8)
        points = (values[visible], (row_indices + offset[fold])[visible])
        markers = ax.scatter(*points, c=fold[visible], cmap=colours, norm=norm, s=26, zorder=3)
        ax.set_xlabel(label, fontsize=9)
        ax.grid(axis="y", color="#EEEEEE")
        ax.margins(x=0.12)
    # Minimum axis ranges keep a negligible value from filling its panel.
    axes[0].set_xlim(-0.05, 1.05)
    right = max(10, axes[1].get_xlim()[1])
    axes[1].set_xlim(-0.05 * right, right)
    axes[0].set_yticks(range(len(names)), [escape_label(name)[:40] for name in names])
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    total = table["column"].nunique()
    suffix = f": the {len(names)} most changed of {total} columns" if total > len(names) else ""
    plot.suptitle(f"Assessed rows against training rows{suffix}", fontsize=11)
    labels = [escape_label(name) for name in folds]
    if len(folds) <= MAX_LEGEND_ENTRIES:
        handles = [make_legend_handle(label, colours(i)) for i, label in enumerate(labels)]
        plot.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    else:
        bar = plot.colorbar(markers, ax=axes, label="Fold")
        bar.set_ticks([0, len(folds) - 1], labels=[labels[0], labels[-1]], fontsize=8)
    return plot


def _build_panels(table: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each panel's axis label and values, omitting empty panels."""
    panels = {
        "Distribution distance\n(0 same, 1 no overlap)": table["distance"],
        "Outside the training\nrange (% of values)": 100 * table["outside"],
    }
    if (change := table["assess_missing"] - table["train_missing"]).abs().max() > 0:
        panels["Change in missing values\n(percentage points)"] = 100 * change
    if table["relation_shift"].notna().any():
        target = table[table["role"] == "target"]
        unit = "the target's unit" if target.empty else escape_label(target["column"].iloc[0])[:28]
        if len(target) and target["train_mean"].isna().all():
            unit = "share of rows"
        panels[f"Target shift at equal values\n({unit})"] = table["relation_shift"]
    return panels


def _select_shifted_columns(table: pd.DataFrame) -> list[str]:
    change = table["distance"].mask(table["role"] == "target", np.inf).fillna(1)
    selected = change.groupby(table["column"]).max().nlargest(MAX_COLUMNS).index
    return [name for name in table["column"].unique() if name in selected]


def _build_alt_text(table: pd.DataFrame) -> str:
    text = "Dot plots of how each column differs between training and assessed rows."
    if table["distance"].isna().all():
        return text
    row = table.iloc[table["distance"].argmax()]
    return (
        f"{text} {row['column']} moves most, in {row['design']} fold {row['fold']}: a distance of "
        f"{row['distance']:.2f}, with {row['outside']:.0%} of values outside the training range."
    )
