"""Spatial plots: fold maps, the block-size sweep, the variogram, distances and applicability."""

from collections.abc import Iterable
from itertools import cycle, product

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from labkit._utils.arguments import require_type
from labkit._utils.messages import format_distance, format_list, pluralize
from labkit.designs.blocks import get_block_outlines
from labkit.designs.distances import iter_fold_distances
from labkit.designs.folds import Folds
from labkit.designs.registry import Fold
from labkit.evaluation.sweep import Sweep
from labkit.evidence.applicability import Applicability
from labkit.evidence.variogram import Variogram
from labkit.exceptions import LabkitError
from labkit.io.labels import format_label
from labkit.plotting import style
from labkit.plotting.style import BLUE, GREY, ORANGE, ROLE_COLOURS, Plot, escape_label
from labkit.spatial.distances import get_bounds, get_nearest_distances, get_neighbour_distances
from labkit.spatial.projection import Points, drop_missing_points
from labkit.spatial.sphere import is_spherical, to_map_coordinates
from labkit.study import Rows, Study
from labkit.study.coordinates import Targets, get_target_coordinates, get_used_coordinates
from labkit.study.rows import intersect_rows

MAX_PANELS, MAX_POINTS, MAX_BLOCKS = 6, 20_000, 3000


def plot_fold_map(folds: Folds, fold: str | int | None = None) -> Plot:
    """Map each row's role in the first six folds, or in one fold.

    Parameters
    ----------
    folds : Folds
        Folds of a study with coordinates.
    fold : str or int, optional
        The name of the one fold to map.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation").eval("x = index * 100").eval("y = index % 7 * 100")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], x="x", y="y")
    >>> len(lk.plot_fold_map(lk.spatial_blocks(study, 2000), fold=1).axes)
    1
    """
    folds = Folds.join(folds)
    study, used_xy = folds.study, get_used_coordinates(folds.study, "A fold map")
    matches = [panel for panel in folds if fold is None or panel.name == format_label(fold)]
    if not (panels := matches[:MAX_PANELS]):
        names = format_list(panel.name for panel in folds)
        raise LabkitError(f"There is no fold {fold!r}. Choose from {names}.")
    xy = to_map_coordinates(np.asarray(study.xy))
    counts = "; ".join(f"{panel} has {_format_counts(panel)}" for panel in panels)
    plot = Plot(f"Map of the rows by role. {counts}.")
    labels, metres = _choose_map_unit(used_xy)
    sample = study.rows[_sample_indices(len(used_xy))]
    roles, notes, grid = set(), [], _create_map_panels(plot, len(panels), used_xy, labels)
    for axes, panel in zip(grid, panels, strict=True):
        roles |= _draw_roles(axes, panel, xy / metres, sample, is_large=len(panels) == 1)
        if size := panel.info.get("size"):
            notes.append(f"{format_distance(size)} blocks")
            _draw_blocks(axes, study, panel, size, metres)
        if "buffer" in panel.info and len(panel.buffer):
            notes.append(f"{format_distance(panel.info['buffer'])} buffer")
        title = panel if len(folds.designs) > 1 else f"Fold {panel.name}"
        axes.set_title(escape_label(title), size=10)
    if len(panels) < len(matches):
        notes.append(f"{len(panels)} of {len(matches):,} folds")
    if len(sample) < len(used_xy):
        notes.append(f"{len(sample):,} of {len(used_xy):,} rows drawn")
    handles = [style.make_legend_handle(*item) for item in ROLE_COLOURS.items() if item[0] in roles]
    style.add_legend(plot, handles, ", ".join(dict.fromkeys(notes)))
    return plot


def plot_sweep(sweep: Sweep, truth: float | None = None) -> Plot:
    """Plot the score against block size.

    Parameters
    ----------
    sweep : Sweep
        The result of `block_size_sweep`.
    truth : float, optional
        A known true score, drawn as a line.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> from sklearn.linear_model import Ridge
    >>> data = lk.load_fixture("vegetation").eval("x = index * 100").eval("y = index % 7 * 100")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], x="x", y="y")
    >>> lk.plot_sweep(lk.block_size_sweep(study, [2000], Ridge(), repeats=1)).axes[0].get_xlabel()
    'Block size (km)'
    """
    require_type(sweep, Sweep, "the result of block_size_sweep")
    table, plot = sweep.table, Plot(f"Score against block size. {sweep.describe()}")
    axes, (unit, metres) = plot.subplots(), _choose_unit(table["size"].max())
    sizes, scores = table["size"] / metres, table[sweep.metric]
    axes.fill_between(sizes, table["low"], table["high"], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(sizes, scores, "o-", color=BLUE, label="blocks (band: seeds)")
    axes.plot(0, scores[0], "s", color=ORANGE, markersize=8, label="random folds")
    if sweep.plateau:
        label = f"plateau from {format_distance(sweep.plateau)}"
        axes.axvline(sweep.plateau / metres, color=GREY, linestyle=":", label=label)
    if truth is not None:
        axes.axhline(truth, color=style.GREEN, linestyle="--", label=f"true score, {truth:.3g}")
        plot.alt += f" The true score is {truth:.3g}."
    score = "MAE (target's units)" if sweep.metric == "mae" else "Accuracy (share of rows)"
    axes.set(xlabel=f"Block size ({unit})", ylabel=score)
    style.add_legend(plot, axes.get_legend_handles_labels()[0])
    return plot


def plot_variogram(variogram: Variogram) -> Plot:
    """Plot semivariance against distance, with the fitted model. Larger markers hold more pairs.

    Parameters
    ----------
    variogram : Variogram
        The result of `variogram`.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation").eval("x = index * 100").eval("y = index % 7 * 100")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], x="x", y="y")
    >>> lk.plot_variogram(lk.variogram(study)).axes[0].get_xlabel()
    'Distance (km)'
    """
    require_type(variogram, Variogram, "the result of variogram")
    table, plot = variogram.table, Plot(variogram.describe())
    axes, (unit, metres) = plot.subplots(), _choose_unit(variogram.cutoff)
    areas = 12 + 60 * table["pairs"] / table["pairs"].max()
    distances = table["distance"] / metres
    axes.scatter(distances, table["semivariance"], areas, BLUE, label="pairs of rows")
    steps = np.linspace(0, variogram.cutoff, 200)
    axes.plot(steps / metres, variogram.model(steps), color=ORANGE, label="spherical model")
    if variogram.has_sill and variogram.has_structure:
        label = f"range, {format_distance(variogram.range)}"
        axes.axvline(variogram.range / metres, color=GREY, linestyle=":", label=label)
    axes.set(xlabel=f"Distance ({unit})", ylabel="Semivariance (units²)")
    axes.set(xlim=0, ylim=(0, 1.1 * table["semivariance"].max() or 1))
    axes.set_title(escape_label(variogram.target), size=10)
    axes.legend(frameon=False, loc="lower right")
    return plot


def plot_distances(folds: Folds | Iterable[Folds], targets: Targets | None = None) -> Plot:
    """Plot each design's distribution of distances from assessed rows to training rows.

    The design whose curve follows that of `targets` tests the map that will be made.

    Parameters
    ----------
    folds : Folds or iterable of Folds
        One or more designs on a study with coordinates.
    targets : DataFrame, str or Path, optional
        The locations to predict, as for `knndm`, whose distances to the data are drawn too.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation").eval("x = index * 100").eval("y = index % 7 * 100")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], x="x", y="y")
    >>> len(lk.plot_distances(lk.spatial_blocks(study, 2000)).axes[0].lines)
    2
    """
    folds = Folds.join(folds)
    xy = get_used_coordinates(folds.study, "Plotting distances")
    curves = [("each row to its neighbour", get_neighbour_distances(xy), ":", GREY)]
    if targets is not None:
        locations = get_target_coordinates(folds.study, targets)
        distances = get_nearest_distances(xy, locations[_sample_indices(len(locations))])
        curves.append(("places to predict", distances, "--", "black"))
    styles = cycle(product(("-", "-."), (ORANGE, BLUE, style.GREEN, style.PURPLE)))
    for design in folds.designs:
        samples = zip(folds[design], iter_fold_distances(folds[design]), strict=True)
        # Resizing each sample to its fold's size weights the folds by their assessed rows.
        parts = [np.resize(sample, len(fold.assess)) for fold, (_, sample) in samples]
        curves.append((design, np.concatenate(parts), *next(styles)))
    plot, medians = Plot(), []
    axes = plot.subplots()
    unit, metres = _choose_unit(max(float(np.nanmax(curve[1])) for curve in curves))
    for name, values, line, colour in curves:
        steps = np.nanquantile(values, np.linspace(0, 1, min(len(values), 1000))) / metres
        zorder = 3 if colour in (GREY, "black") else 2
        axes.ecdf(steps, color=colour, linestyle=line, label=escape_label(name), zorder=zorder)
        medians.append(f"{name}, {format_distance(float(np.nanmedian(values)))}")
    plot.alt = f"Cumulative distances to the nearest training row. Medians: {'; '.join(medians)}."
    axes.set(xlabel=f"Distance to the nearest training row ({unit})", ylabel="Share within it")
    axes.set_ylim(0, 1.02)
    axes.legend(frameon=False, loc="lower right")
    return plot


def plot_applicability(result: Applicability) -> Plot:
    """Plot the dissimilarity of assessed and new rows, and map the new rows that have coordinates.

    Parameters
    ----------
    result : Applicability
        The result of `applicability`.

    Returns
    -------
    Plot
        The figure.

    Examples
    --------
    >>> import labkit as lk
    >>> data = lk.load_fixture("vegetation").eval("x = index * 100").eval("y = index % 7 * 100")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], x="x", y="y")
    >>> len(lk.plot_applicability(lk.applicability(study, lk.random_folds(study), data)).axes)
    2
    """
    require_type(result, Applicability, "the result of applicability")
    plot = Plot(repr(result), width=7 if result.xy is None else 9, height=3.8)
    axes, *maps = plot.subplots(1, 1 if result.xy is None else 2, squeeze=False)[0]
    samples = {"assessed rows": (result.train_di, ORANGE), "new rows": (result.di, GREY)}
    finite = [di[np.isfinite(di)] for di, _ in samples.values()]
    upper = max(np.percentile(values, 99) for values in finite if len(values))
    edges = np.linspace(0, max(upper, result.threshold * 1.1) or 1, 41)
    for name, (di, colour) in samples.items():
        counts = np.histogram(np.minimum(di[~np.isnan(di)], edges[-1]), edges)[0]
        shares = counts / (counts.sum() or 1)
        axes.stairs(shares, edges, fill=True, color=colour, alpha=0.6, label=name)
    axes.axvline(result.threshold, color="black", linestyle="--", label="threshold")
    axes.set(xlabel="Dissimilarity index (last bar: all beyond)", ylabel="Share of rows")
    handles = axes.get_legend_handles_labels()[0]
    if result.xy is not None:
        handles += _draw_applicability_map(maps[0], result, result.xy)
    style.add_legend(plot, handles)
    return plot


def _draw_applicability_map(axes: Axes, result: Applicability, xy: Points) -> list[Artist]:
    train = get_used_coordinates(result.study, "A map")
    labels, metres = _choose_map_unit(np.vstack([train, drop_missing_points(xy)]))
    train, xy = to_map_coordinates(train), to_map_coordinates(xy)
    sample = _sample_indices(len(xy))
    inside, points = result.inside[sample], xy[sample] / metres
    area = 4 * _get_marker_size(len(points))
    layers = {
        f"inside ({result.inside.mean():.0%})": (points[inside], style.GREEN, area),
        "outside": (points[~inside], "#CCCCCC", area),
        "training rows": (train[_sample_indices(len(train), 2000)] / metres, "black", 3),
    }
    for points, colour, area in layers.values():
        axes.scatter(points[:, 0], points[:, 1], area, colour, linewidths=0)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    _format_map_axes(axes)
    return [style.make_legend_handle(name, colour) for name, (_, colour, _) in layers.items()]


def _create_map_panels(plot: Plot, count: int, xy: Points, labels: tuple[str, str]) -> list[Axes]:
    """Create a grid of map axes, and size the figure to their aspect ratio."""
    columns = 2 if count == 4 else min(count, 3)
    rows, (width, height) = -(-count // columns), get_bounds(to_map_coordinates(xy))[1]
    shape, side = np.clip(height / width, 0.4, 1.2) if width else 1, (4.8, 3.1, 2.1)[columns - 1]
    plot.set_size_inches(columns * side + 0.8, rows * (0.3 + shape * side) + 1.1)
    grid = list(plot.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for index, axes in enumerate(grid):
        _format_map_axes(axes)
        axes.tick_params(labelbottom=index + columns >= count)
        axes.set_visible(index < count)
    plot.supxlabel(labels[0], size=10)
    plot.supylabel(labels[1], size=10)
    return grid[:count]


def _draw_roles(axes: Axes, fold: Fold, xy: Points, sample: Rows, *, is_large: bool) -> set[str]:
    """Draw the sampled rows, and all rows of a small role. Return the roles that were drawn."""
    layers = {"unused": sample}
    for role in ("train", "buffer", "assess"):
        rows = getattr(fold, role)
        layers[role] = rows if len(rows) < 200 else intersect_rows(sample, rows)
        layers["unused"] = layers["unused"][~np.isin(layers["unused"], rows, kind="table")]
    size = _get_marker_size(len(sample)) * (1 + is_large)
    for role, rows in layers.items():
        area = 30 if role == "assess" and len(rows) == 1 else size
        axes.scatter(xy[rows, 0], xy[rows, 1], area, ROLE_COLOURS[role], linewidths=0)
    return {role for role, rows in layers.items() if len(rows)}


def _format_counts(fold: Fold) -> str:
    buffer = f", {len(fold.buffer):,} in the buffer" if len(fold.buffer) else ""
    return f"{pluralize(len(fold.train), 'training row')}, {len(fold.assess):,} assessed{buffer}"


def _draw_blocks(axes: Axes, study: Study, fold: Fold, size: float, metres: int) -> None:
    corners, first_indices = get_block_outlines(study, size)
    if len(corners) > MAX_BLOCKS:
        return
    squares = list(corners / metres)
    is_assessed = np.isin(study.rows[first_indices], fold.assess, kind="table")
    fills = list(np.where(is_assessed, f"{ROLE_COLOURS['assess']}40", "#FFFFFF00"))
    axes.add_collection(PolyCollection(squares, facecolors=fills, ec=GREY, lw=0.3, zorder=0))
    axes.autoscale_view()


def _format_map_axes(axes: Axes) -> None:
    axes.set_aspect("equal")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.locator_params(nbins=4)
    axes.tick_params(labelsize=8)


def _choose_unit(extent: float) -> tuple[str, int]:
    return ("km", 1000) if extent >= 2000 else ("m", 1)


def _choose_map_unit(xy: Points) -> tuple[tuple[str, str], int]:
    """Return the axis labels of a map, and the divisor of its coordinates."""
    if is_spherical(xy):
        return ("Longitude (°)", "Latitude (°)"), 1
    unit, metres = _choose_unit(get_bounds(xy)[1].max())
    return (f"Easting ({unit})", f"Northing ({unit})"), metres


def _get_marker_size(point_count: int) -> float:
    return float(np.clip(8000 / point_count, 1.2, 16))


def _sample_indices(total: int, max_count: int = MAX_POINTS) -> Rows:
    """Sample indices at random, since every nth row of a grid would form stripes."""
    return np.random.default_rng(0).choice(total, min(total, max_count), replace=False)
