"""Spatial block cross-validation (Roberts et al. 2017, doi:10.1111/ecog.02881)."""

from collections.abc import Iterator

import numpy as np

from labkit._utils.arguments import require_integer, require_metres
from labkit._utils.messages import format_distance, pluralize
from labkit.designs.balance import assign_blocks_to_folds
from labkit.designs.buffers import with_buffer
from labkit.designs.folds import Folds, make_fold_names, partition_rows
from labkit.exceptions import LabkitError
from labkit.spatial.distances import find_unique_points, get_diagonal
from labkit.spatial.sphere import EARTH_RADIUS, Points, is_spherical, to_map_coordinates
from labkit.study import Rows, Study
from labkit.study.coordinates import get_used_coordinates

MAX_STRATA = 1000
_SPHERE_ORIGIN = (-180, -90)
_ROUND_MANTISSAS = (8, 6, 5, 4, 3, 2, 1.5, 1)


def spatial_blocks(
    study: Study,
    size: float,
    n_folds: int = 5,
    buffer: float = 0,
    stratify: bool = False,
    seed: int = 0,
) -> Folds:
    """Divide the map into square blocks, and assign them at random to balanced folds.

    Parameters
    ----------
    study : Study
        A study with coordinates.
    size : float
        The side of a block in metres. A row's block is ``floor(x / size), floor(y / size)``.
        On the sphere, each band of latitude is divided into blocks of about that size.
    n_folds : int, default 5
    buffer : float, default 0
        Exclude training rows within this many metres of an assessed row, as `with_buffer` does.
    stratify : bool, default False
        Balance each class of the target as well as the row counts.
    seed : int, default 0

    Returns
    -------
    Folds
        The design ``spatial_blocks``, with `size`, `n_blocks` and `buffer` in its `info`.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> study = lk.Study(pd.DataFrame({"x": range(0, 6000, 500), "y": 0}), x="x", y="y")
    >>> lk.spatial_blocks(study, size=1000, n_folds=3).info
    {'size': 1000, 'n_blocks': 6, 'buffer': 0}
    """
    xy = get_used_coordinates(study, "Spatial blocks")
    require_metres("The block size", size)
    require_integer("n_folds", n_folds, 2)
    require_integer("seed", seed, 0)
    blocks = get_block_codes(xy, size)
    if (n_blocks := int(blocks.max()) + 1) < n_folds:
        valid_size = _find_largest_size(find_unique_points(xy)[0], n_folds, size)
        alternative = f", or n_folds={n_blocks}" if n_blocks > 1 else ""
        raise LabkitError(
            f"{format_distance(size)} blocks give {pluralize(n_blocks, 'block')} for {n_folds} "
            f"folds. Use size={valid_size:.12g} (metres){alternative}."
        )
    strata = _get_strata(study) if stratify else None
    block_folds = assign_blocks_to_folds(blocks, strata, n_folds, seed)
    labels = block_folds.astype(np.min_scalar_type(n_folds))[blocks]
    folds = Folds(study, partition_rows(study, "spatial_blocks", labels, make_fold_names(n_folds)))
    folds = folds.with_info(size=size, n_blocks=n_blocks, buffer=0)
    return folds if buffer == 0 else with_buffer(folds, buffer)


def get_block_cells(xy: Points, size: float) -> tuple[Points, Points]:
    """Return each point's block as a column and a row, and the block's sides in map coordinates."""
    if not is_spherical(xy):
        return np.floor(xy / size), np.broadcast_to(float(size), xy.shape)
    # Bands and blocks are whole in number, so that none is cut at a pole or the 180th meridian.
    lon, lat = (to_map_coordinates(xy) - _SPHERE_ORIGIN).T
    row_count = max(round(np.pi * EARTH_RADIUS / size), 1)
    rows = np.minimum(np.floor(lat / 180 * row_count), row_count - 1)
    column_counts = np.rint(2 * row_count * np.sin((rows + 0.5) / row_count * np.pi))
    columns = np.floor(lon / 360 * column_counts) % column_counts
    sides = np.column_stack([360 / column_counts, np.full(len(xy), 180 / row_count)])
    return np.column_stack([columns, rows]), sides


def get_block_codes(xy: Points, size: float) -> Rows:
    """Return each point's index among the occupied blocks, column by column from the south-west."""
    column, row = (cells - cells.min() for cells in get_block_cells(xy, size)[0].T)
    height = row.max() + 1
    if not (column.max() + 1) * height <= 4 * len(xy) + 10_000:
        return find_unique_points(np.column_stack([column, row]))[1]
    cells = (column * height + row).astype(np.intp)
    return np.asarray((np.cumsum(np.bincount(cells) > 0) - 1)[cells])


def get_block_outlines(study: Study, size: float) -> tuple[Points, Rows]:
    """Return each occupied block's corners on the map, and its first index into `study.rows`."""
    xy = get_used_coordinates(study, "Drawing blocks")
    first_indices = np.unique(get_block_codes(xy, size), return_index=True)[1]
    cells, sides = get_block_cells(xy[first_indices], size)
    corners = (cells[:, None] + [[0, 0], [1, 0], [1, 1], [0, 1]]) * sides[:, None]
    return corners + (_SPHERE_ORIGIN if is_spherical(xy) else 0), first_indices


def iter_round_sizes(max_size: float) -> Iterator[float]:
    """Yield round lengths in descending order, from `max_size` down to a micrometre."""
    for exponent in range(int(np.floor(np.log10(max_size))), -7, -1):
        sizes = (float(f"{mantissa}e{exponent}") for mantissa in _ROUND_MANTISSAS)
        yield from (size for size in sizes if size <= max_size)


def get_default_block_size(locations: Points, n_folds: int) -> float:
    """Return the largest round size that gives about four blocks per fold."""
    # With few locations, requiring that many blocks would separate even the nearest neighbours.
    return _find_largest_size(locations, int(np.clip(len(locations) // 2, n_folds, 4 * n_folds)))


def _find_largest_size(locations: Points, n_blocks: int, max_size: float = np.inf) -> float:
    """Return the largest round size at which distinct `locations` occupy `n_blocks` blocks."""
    if len(locations) >= n_blocks:
        for size in iter_round_sizes(min(max_size, get_diagonal(locations))):
            if get_block_codes(locations, size).max() + 1 >= n_blocks:
                return size
    raise LabkitError(
        f"The rows lie at {pluralize(len(locations), 'location')}, too few or too close for "
        f"{n_blocks} blocks of any size. Lower n_folds, or add rows from other locations."
    )


def _get_strata(study: Study) -> Rows:
    study.require_role("target", "Stratifying")
    if study.task != "classification":
        raise LabkitError(
            f"stratify=True needs classes, but '{study.target}' is a regression target. "
            "If its values are class codes, pass task='classification' to Study."
        )
    if (n_classes := len(study.observed.cat.categories)) > MAX_STRATA:
        raise LabkitError(f"stratify=True takes at most {MAX_STRATA:,} classes, not {n_classes:,}.")
    return np.asarray(study.observed.cat.codes, np.intp)[study.rows]
