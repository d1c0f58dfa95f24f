"""Assign rows to the polygons that contain them."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labkit._utils.messages import format_list, pluralize
from labkit.exceptions import LabkitError
from labkit.io.columns import find_column
from labkit.io.labels import format_label, get_natural_sort_key
from labkit.io.sources import read_geodata
from labkit.spatial.coordinates import get_geometries, read_coordinates, unwrap_polygons
from labkit.spatial.projection import transform_points


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """The region of each row, as `assign_regions` returns it.

    Attributes
    ----------
    labels : Series
        One region per row, on the table's index; missing for a row outside every region.
    outside : DataFrame
        The rows that are in no region, or have no coordinates.
    on_border : DataFrame
        The rows that lie in several regions. Each is assigned to the first of them by name.
    """

    labels: pd.Series
    outside: pd.DataFrame
    on_border: pd.DataFrame

    def __repr__(self) -> str:
        indices = f" (index {format_list(self.outside.index)})" if len(self.outside) else ""
        return (
            f"{pluralize(self.labels.count(), 'row')} in "
            f"{pluralize(self.labels.nunique(), 'region')}; "
            f"{len(self.on_border):,} on a border, counted once; "
            f"{len(self.outside):,} outside every region{indices}."
        )


def assign_regions(
    data: pd.DataFrame,
    regions: pd.DataFrame | str | Path,
    name: str,
    *,
    x: str | None = None,
    y: str | None = None,
    crs: Any = None,
) -> Regions:
    """Find the one polygon that contains each row.

    Parameters
    ----------
    data : DataFrame or GeoDataFrame
        The rows to assign.
    regions : GeoDataFrame, str or Path
        The polygons, or a file of them. They may cross the 180th meridian, and their longitudes
        may run from -180 or from 0.
    name : str
        The column of `regions` that names the polygons.
    x, y : str, optional
        The coordinate columns of `data`. By default, its geometry.
    crs : str, int or pyproj.CRS, optional
        The CRS of `x` and `y`.

    Returns
    -------
    Regions
        Add them to the table with ``data["region"] = result.labels``.

    Examples
    --------
    >>> import geopandas, pandas, shapely
    >>> import labkit as lk
    >>> boxes = [shapely.box(10, 50, 11, 51), shapely.box(11, 50, 12, 51)]
    >>> regions = geopandas.GeoDataFrame({"name": ["west", "east"]}, geometry=boxes, crs=4326)
    >>> data = pandas.DataFrame({"lon": [11.5, 10.5], "lat": 50.5})
    >>> lk.assign_regions(data, regions, "name", x="lon", y="lat", crs=4326).labels.tolist()
    ['east', 'west']
    """
    import shapely

    table = read_geodata(Path(regions)) if isinstance(regions, str | Path) else regions
    polygons = get_geometries(table)
    if polygons is None or not (shapely.get_dimensions(np.asarray(polygons)) == 2).any():
        raise LabkitError("regions holds no polygons. Pass a GeoDataFrame or a file of areas.")
    names = table[find_column(table, name)].map(format_label, na_action="ignore").astype(object)
    if empty_count := (names.isna() | (names == "")).sum():
        raise LabkitError(f"'{name}' is empty for {pluralize(empty_count, 'region')}. Name each.")
    xy, source = read_coordinates(data, x and find_column(data, x), y and find_column(data, y), crs)
    if xy is None:
        raise LabkitError("data has no coordinates. Pass x= and y=, or a GeoDataFrame.")
    if (source is None) != (polygons.crs is None):
        subject, remedy = ("rows", "Pass crs=") if source is None else ("regions", "Use set_crs()")
        raise LabkitError(f"The {subject} have no CRS, so the two cannot be overlaid. {remedy}.")
    # Transform the points, not the polygons, whose straight edges would bend in another CRS.
    xy = xy if source is None else transform_points(xy, source, polygons.crs)
    rows = np.flatnonzero(np.isfinite(xy).all(axis=1))
    parts, owners = shapely.get_parts(unwrap_polygons(polygons), return_index=True)
    # A longitude names the same meridian 360 degrees further east or west.
    shifts = (-360, 0, 360) if source is not None and polygons.crs.is_geographic else (0,)
    shifted = np.concatenate([shapely.transform(parts, partial(np.add, [s, 0])) for s in shifts])
    part_indices, point_indices = shapely.STRtree(shapely.points(xy[rows])).query(
        shifted, "intersects"
    )
    if not len(point_indices):
        raise LabkitError("No row lies in any region. Check both CRSs, and the order of x and y.")
    ordered = pd.Index(sorted(set(names), key=lambda n: (get_natural_sort_key(n.lower()), n)))
    codes = ordered.get_indexer(names)[owners[part_indices % len(parts)]]
    first, last = np.full(len(data), len(ordered)), np.full(len(data), -1)
    np.minimum.at(first, rows[point_indices], codes)
    np.maximum.at(last, rows[point_indices], codes)
    labels = ordered.array.take(np.minimum(first, last), allow_fill=True)
    return Regions(pd.Series(labels, data.index, name="region"), data[last < 0], data[first < last])
