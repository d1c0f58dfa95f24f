"""Keep training rows at a minimum distance from assessed rows, in any design."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from labkit._utils.arguments import require_metres
from labkit._utils.messages import format_distance, pluralize
from labkit.designs.folds import Folds, require_storable
from labkit.designs.registry import Fold
from labkit.exceptions import LabkitError
from labkit.spatial.distances import get_bounds, get_nearest_distances
from labkit.spatial.sphere import is_spherical
from labkit.study import Rows, Study
from labkit.study.coordinates import get_coordinates, get_used_coordinates

Mask = NDArray[np.bool_]


def with_buffer(folds: Folds | Iterable[Folds], metres: float) -> Folds:
    """Move each fold's training rows that lie near an assessed row to the role ``buffer``.

    Parameters
    ----------
    folds : Folds or iterable of Folds
        Any designs on a study with coordinates.
    metres : float
        The buffer radius, inclusive.

    Returns
    -------
    Folds
        The same designs with the same assessed rows, and `buffer` in each design's `info`.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> table = pd.DataFrame({"x": [0, 900, 1000, 2000], "y": 0, "farm": list("aabb")})
    >>> folds = lk.leave_group_out(lk.Study(table, site="farm", x="x", y="y"))
    >>> [fold.buffer.tolist() for fold in lk.with_buffer(folds, 200)]
    [[2], [1]]
    """
    folds = Folds.join(folds)
    require_metres("The buffer", metres, zero=True)
    search = BufferSearch(folds.study, metres) if metres else None
    buffered = []
    for fold in require_storable(folds) if search else folds:
        info = {**fold.info, "buffer": max(metres, fold.info.get("buffer", 0))}
        buffered.append((_apply_buffer(fold, search) if search else fold).copy_with(info=info))
    return replace(folds, folds=tuple(buffered))


class BufferSearch:
    """An exact fixed-radius search between subsets of a study's rows.

    A raster classifies every row whose cell is entirely inside or outside the radius. Distances
    are computed only for rows in the remaining boundary cells. The sphere is rasterized as seen
    from a pole, which shortens distances, so there the raster can only rule rows out.
    """

    def __init__(self, study: Study, metres: float) -> None:
        self.xy, self.metres = get_coordinates(study, "A buffer"), metres
        used_xy = get_used_coordinates(study, "A buffer")
        origin, extent = get_bounds(used_xy[:, :2])
        # With more cells, dilation would cost more than the distance queries that it saves.
        max_cells = 2 * len(used_xy) + 50_000
        side = max(metres / 12, np.sqrt(extent.prod() / max_cells), extent.max() / max_cells)
        column, row = (((used_xy[:, i] - origin[i]) / side).astype(np.intp) for i in (0, 1))
        self.shape = (column.max() + 1, row.max() + 1)
        self.cells = np.zeros(len(self.xy), np.intp)
        self.cells[study.rows] = column * self.shape[1] + row
        self.radius = metres / side

    def is_near(self, rows: Rows, others: Rows) -> Mask:
        """Return whether each of `rows` lies within the radius of any of `others`."""
        cells, other_cells = self.cells[rows], self.cells[others]
        is_near = self._dilate_cells(other_cells, inner=True)[cells] & (not is_spherical(self.xy))
        boundary = np.flatnonzero(self._dilate_cells(other_cells, inner=False)[cells] & ~is_near)
        others = others[self._dilate_cells(cells[boundary], inner=False)[other_cells]]
        points, queries = (self.xy.take(part, axis=0) for part in (others, rows[boundary]))
        is_near[boundary] = get_nearest_distances(points, queries, self.metres) <= self.metres
        return np.asarray(is_near)

    def _dilate_cells(self, cells: Rows, *, inner: bool) -> Mask:
        """Mark the cells within the radius of `cells`: entirely if `inner`, else partly."""
        # Points in cells n steps from each other along an axis differ by n - 1 to n + 1 cells.
        steps = np.arange(int(self.radius) + 3)
        gaps = steps + 1.001 if inner else np.maximum(steps - 1.001, 0)
        heights = (np.hypot(gaps[:, None], gaps) <= self.radius).sum(axis=1)
        strips, dilated = np.zeros(self.shape, bool), np.zeros(self.shape, bool)
        strips.ravel()[cells] = True
        source, height = strips.copy(), 1
        # A disc is a union of strips that lengthen towards its centre, so each extends the last.
        for step in np.flatnonzero(heights)[::-1]:
            for shift in range(height, heights[step]):
                strips[:, shift:] |= source[:, :-shift]
                strips[:, :-shift] |= source[:, shift:]
            height = heights[step]
            dilated[step:] |= strips[: -step or None]
            dilated[: -step or None] |= strips[step:]
        return dilated.ravel()


def _apply_buffer(fold: Fold, search: BufferSearch) -> Fold:
    is_near = search.is_near(fold.train, fold.assess)
    if len(is_near) and is_near.all():
        max_distance = get_nearest_distances(search.xy[fold.assess], search.xy[fold.train]).max()
        raise LabkitError(
            f"A buffer of {format_distance(search.metres)} leaves {fold} nothing to train on: "
            f"none of its {pluralize(len(is_near), 'training row')} is more than "
            f"{format_distance(max_distance)} from an assessed row. Use a smaller buffer."
        )
    near_rows = fold.train.compress(is_near)
    buffer = np.union1d(fold.buffer, near_rows) if len(fold.buffer) else near_rows
    return replace(fold, train=fold.train.compress(~is_near), buffer=buffer)
