"""Choose a map projection in which a unit is a metre on the ground."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.exceptions import LabkitError
from labkit.spatial.distances import get_bounds
from labkit.spatial.sphere import EARTH_RADIUS, SPHERE_ERROR, to_unit_vectors
from labkit.spatial.sphere import Points as Points

LOCAL_GRID = "metres"
"""The `crs` that declares coordinates to be metres, even if they look like degrees."""
_MAX_ERROR = 0.05
_NEGLIGIBLE_ERROR = 0.005


@dataclass(frozen=True, repr=False)
class Projection:
    """How a study's coordinates became metres. geopandas accepts it wherever it takes a CRS."""

    source: Any
    """The CRS of the table's own coordinates."""
    metric: Any
    """The CRS of `Study.xy`: the same one, if it gives true metres, or WGS 84 on the sphere."""
    error: float
    """The maximum relative difference between short map distances and ground distances."""

    def to_metres(self, xy: Points, crs: Any) -> Points:
        """Convert `xy` from `crs` to the coordinates of `Study.xy`."""
        xy = transform_points(xy, crs, self.metric)
        # Rounding gives a pole, or a point on the 180th meridian, one value for any longitude.
        return (EARTH_RADIUS * to_unit_vectors(xy)).round(4) if self.metric.is_geographic else xy

    def to_wkt(self) -> str:
        """Return the metric CRS as WKT."""
        return str(self.metric.to_wkt())

    def __repr__(self) -> str:
        if self.metric.is_geographic:
            return f"{self.source.name}, on the sphere (distances true to {self.error:.2%})"
        origin = "" if self.metric is self.source else f", projected from {self.source.name}"
        return f"{self.metric.name}{origin} (distances true to {self.error:.2%})"


def drop_missing_points(xy: Points) -> Points:
    """Return the points that have both coordinates."""
    return xy.compress(~np.isnan(xy[:, 0] + xy[:, 1]), axis=0)


def read_crs(crs: Any) -> Any:
    """Return a pyproj CRS, or None for coordinates that are not tied to the Earth."""
    if crs is None or (isinstance(crs, str) and crs == LOCAL_GRID):
        return None
    import pyproj

    try:
        parsed = pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise LabkitError(
            f"{str(crs)[:60]!r} is not a known CRS, such as 'EPSG:4326' or '{LOCAL_GRID}'."
        ) from None
    if parsed.is_geographic or parsed.is_projected:
        return parsed
    if parsed.is_engineering and parsed.axis_info[0].unit_conversion_factor == 1:
        return None
    raise LabkitError(f"{parsed.name} is not the CRS of a map. Use a geographic or projected one.")


def transform_points(xy: Points, source: Any, target: Any) -> Points:
    """Transform `xy` from `source` to `target`, with x to the east in both."""
    import pyproj

    if source == target:
        return xy.copy()
    try:
        transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise LabkitError(f"{source.name} cannot be converted to {target.name}.") from None
    transformed = np.column_stack(transformer.transform(*xy.T))
    return np.where(np.isfinite(transformed), transformed, np.nan)


def project_points(xy: Points, source: Any) -> tuple[Points, Projection | None]:
    """Return `xy` in metres: unchanged if `source` has true scale, else projected or spherical."""
    located = drop_missing_points(xy)
    if not len(located):
        return xy, None
    degrees = _convert_to_degrees(located, source)
    local_crs, angle = _make_local_crs(degrees, source)
    source_error = _measure_scale_error(degrees, source) if source.is_projected else np.inf
    error = _measure_scale_error(degrees, local_crs)
    # Beyond a hemisphere, the shortest path may cross the edge of any map.
    if source_error <= min(max(error, _NEGLIGIBLE_ERROR), _MAX_ERROR) and angle < math.pi / 2:
        return xy, Projection(source, source, source_error)
    projection = Projection(source, local_crs, error)
    if not error <= _MAX_ERROR:
        projection = Projection(source, read_crs("EPSG:4326"), SPHERE_ERROR)
    return projection.to_metres(xy, source), projection


def _subsample_points(xy: Points) -> Points:
    """Return one point per occupied cell of a 256 by 256 grid, independent of row order."""
    low, extent = get_bounds(xy)
    step = np.maximum(extent, 1e-9) / 255
    cells = np.rint((xy - low) / step) @ [256, 1]
    occupied = np.flatnonzero(np.bincount(cells.astype(np.intp)))
    return np.asarray(low + np.column_stack(np.divmod(occupied, 256)) * step)


def _convert_to_degrees(xy: Points, source: Any) -> Points:
    """Return a sample of `xy` in degrees. Raise LabkitError if it is outside `source`'s area."""
    degrees = transform_points(_subsample_points(xy), source, read_crs("EPSG:4326"))
    if np.isnan(degrees).any():  # the grid can overshoot the rim of a world map
        degrees = transform_points(xy, source, read_crs("EPSG:4326"))
    is_outside = np.isnan(degrees).any()
    if source.is_projected and (area := source.area_of_use):
        # A national grid often serves a little beyond its zone, but never a continent away.
        margin, (lon, lat) = 20, degrees.T
        width = (area.east - area.west) % 360 or 360
        is_outside |= ((lon - area.west + margin) % 360 > width + 2 * margin).any()
        is_outside |= ((lat < area.south - margin) | (lat > area.north + margin)).any()
    if is_outside:
        raise LabkitError(
            f"Coordinates from {xy.min(axis=0).round()} to {xy.max(axis=0).round()} reach outside "
            f"the area of {source.name}. Check crs=, outliers, and that x and y are not swapped."
        )
    return degrees


def _make_local_crs(degrees: Points, source: Any) -> tuple[Any, float]:
    """Return a conformal stereographic CRS centred on the points, and their radius in radians."""
    import pyproj

    vectors = to_unit_vectors(degrees)
    centre = vectors.mean(axis=0)
    for step in range(2, 100):  # converge on the centre of the smallest enclosing circle
        centre += (vectors[(vectors @ centre).argmin()] - centre) / step
    x, y, z = centre
    angle = math.acos(np.clip((vectors @ centre).min() / np.linalg.norm(centre), -1, 1))
    east = round(math.degrees(math.atan2(y, x)), 2)
    north = round(math.degrees(math.atan2(z, math.hypot(x, y))), 2)
    # The scale grows outwards, so it starts as far below one as it ends above.
    scale = max(2 / (1 + math.cos(angle / 2) ** -2), 0.5)
    conversion = pyproj.crs.coordinate_operation.StereographicConversion(
        north, east, scale_factor_natural_origin=round(scale, 5)
    )
    name = f"Stereographic at longitude {east:g}, latitude {north:g}"
    local = pyproj.crs.crs.ProjectedCRS(conversion, name, geodetic_crs=read_crs("EPSG:4326"))
    return pyproj.CRS(local.to_wkt()), angle


def _measure_scale_error(degrees: Points, crs: Any) -> float:
    """Return the maximum deviation of the scale of `crs` from 1, over points and bearings."""
    import pyproj

    step, geod = 10.0, pyproj.Geod(ellps="WGS84")
    start = np.tile(degrees[:: 1 + len(degrees) // 2000], (4, 1))
    bearings = np.repeat([0.0, 45, 90, 135], len(start) // 4)
    end = np.column_stack(geod.fwd(start[:, 0], start[:, 1], bearings, bearings * 0 + step)[:2])
    projected = transform_points(np.vstack([start, end]), read_crs("EPSG:4326"), crs)
    before, after = np.split(projected, 2)
    return float(np.abs(np.hypot(*(after - before).T) / step - 1).max())
