"""Read coordinates from columns or geometries. Shapely and pyproj load only when needed."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit._utils.arguments import require_type
from labkit._utils.messages import format_list, pluralize
from labkit.exceptions import LabkitError
from labkit.io.labels import slugify_name
from labkit.io.numbers import MISSING_VALUE_MARKERS, parse_numbers
from labkit.spatial.projection import LOCAL_GRID, Points, drop_missing_points, read_crs

_EAST_NAME = re.compile(r"(^|_)(x|lon|long|lng|longitude|easting)(_|$)")
_NORTH_NAME = re.compile(r"(^|_)(y|lat|latitude|northing)(_|$)")


def read_coordinates(
    data: pd.DataFrame, x: str | None, y: str | None, crs: Any
) -> tuple[Points | None, Any]:
    """Return the unprojected coordinates of each row, NaN if missing, and their CRS if known."""
    geometries, source = get_geometries(data), read_crs(crs)
    if (x is None) != (y is None) or (x is not None and x == y):
        raise LabkitError(f"Coordinates need two columns (--x, --y), but got x={x!r}, y={y!r}.")
    if x is not None and y is not None:
        xy = _read_columns(data, x, y)
        # Columns can outlive a to_crs(), so the frame's CRS is theirs only if the two agree.
        is_near = geometries is not None and _is_near_geometries(xy, geometries)
        frame_crs = read_crs(geometries.crs if is_near else None)
    elif geometries is not None:
        xy, frame_crs = locate_geometries(geometries), read_crs(geometries.crs)
    elif crs is not None:
        raise LabkitError("crs= is set, but there are no coordinates. Pass x= and y= (--x, --y).")
    else:
        return None, None
    if source and frame_crs and not frame_crs.equals(source, ignore_axis_order=True):
        raise LabkitError(f"The table is in {frame_crs.name}, but crs= says {source.name}.")
    source = source or frame_crs
    if source is not None and source.is_geographic:
        _require_degrees(xy, source)
    elif not (isinstance(crs, str) and crs == LOCAL_GRID):
        _reject_degrees(xy, x, y, source)
    return xy, source


def get_geometries(table: pd.DataFrame) -> Any:
    """Return the active GeometryArray of `table`, or None."""
    require_type(table, pd.DataFrame, "a DataFrame or GeoDataFrame")
    names = [table.columns[i] for i, dtype in enumerate(table.dtypes) if dtype.name == "geometry"]
    active = getattr(table, "active_geometry_name", None)
    return table[active if active in names else names[0]].array if names else None


def locate_geometries(geometries: Any) -> Points:
    """Return one point on each geometry, or NaN for a missing or empty one."""
    import shapely

    points = unwrap_polygons(geometries)
    is_extended = shapely.get_type_id(points) > shapely.GeometryType.POINT
    points[is_extended] = shapely.point_on_surface(points[is_extended])
    xy = shapely.bounds(points)[:, :2]
    return np.where(np.isfinite(xy), xy, np.nan)


def unwrap_polygons(geometries: Any) -> NDArray[np.object_]:
    """Return `geometries`, with polygons that cross the 180th meridian continued beyond 180."""
    import shapely

    result = np.array(geometries, dtype=object)
    if geometries.crs is not None and geometries.crs.is_geographic:
        west, _, east, _ = shapely.bounds(result).T
        for index in np.flatnonzero((east - west > 180) & (shapely.get_dimensions(result) == 2)):
            parts = map(_unwrap_polygon, shapely.get_parts(shapely.get_parts(result[index])))
            result[index] = shapely.GeometryCollection(list(parts))
    return result


def _unwrap_polygon(polygon: Any) -> Any:
    import shapely

    ring = shapely.get_coordinates(shapely.get_exterior_ring(polygon))[:, 0]
    steps, unwrapped = np.abs(np.diff(ring)), np.unwrap(ring, period=360)
    # An edge from -180 to 180 belongs to a band or a polar cap, which is already planar.
    if steps.max(initial=0) <= 180 or np.ptp(unwrapped) < 1e-3:
        return polygon
    is_closed = abs(unwrapped[0] - unwrapped[-1]) < 180
    if not is_closed and steps.max() > 359.999:
        return polygon
    if not is_closed or steps[steps > 180].min() <= 270:
        raise LabkitError(
            f"A polygon edge spans {steps.max():g} degrees of longitude, and may or may not cross "
            "the 180th meridian. Split the polygon there, or add vertices with segmentize(90)."
        )
    west = (unwrapped.min() + 180) % 360 - 180 - 1e-9
    return shapely.transform(polygon, lambda xy: xy + np.ceil((west - xy[:, :1]) / 360) * [360, 0])


def _is_near_geometries(xy: Points, geometries: Any) -> bool:
    """Return whether most points lie in or near the bounding box of `geometries`."""
    low, high = geometries.total_bounds.reshape(2, 2)
    margin, xy = (high - low).max() / 10 + 0.01, drop_missing_points(xy)
    return bool(2 * ((xy >= low - margin) & (xy <= high + margin)).all(axis=1).sum() > len(xy))


def _read_columns(data: pd.DataFrame, x: str, y: str) -> Points:
    x_slug, y_slug = slugify_name(x), slugify_name(y)
    if _NORTH_NAME.search(x_slug) and _EAST_NAME.search(y_slug) and not _EAST_NAME.search(x_slug):
        raise LabkitError(f"x and y look swapped, as x runs east. Use x='{y}', y='{x}'.")
    return np.column_stack([_read_axis(data[x]), _read_axis(data[y])])


def _read_axis(values: pd.Series) -> NDArray[np.float64]:
    if np.isfinite(numbers := np.asarray(parse_numbers(values))).all():
        return numbers
    texts = values[~np.isfinite(numbers)].dropna().astype(str).str.strip()
    if len(invalid := texts[~texts.str.lower().isin(("", *MISSING_VALUE_MARKERS))]):
        raise LabkitError(
            f"'{values.name}' is not a finite number in {pluralize(len(invalid), 'row')}: "
            f"{format_list(map(repr, invalid.unique()))}. Use metres or decimal degrees."
        )
    return numbers


def _is_degrees(xy: Points) -> NDArray[np.bool_]:
    return np.asarray((np.abs(xy[:, 0] - 90) <= 270) & (np.abs(xy[:, 1]) <= 90))


def _require_degrees(xy: Points, source: Any) -> None:
    xy = drop_missing_points(xy)
    if len(invalid := xy[~_is_degrees(xy)]):
        is_swapped = _is_degrees(xy[:, ::-1]).all()
        raise LabkitError(
            f"{source.name} is in degrees, but {pluralize(len(invalid), 'row')} cannot be "
            f"longitude and latitude, such as ({invalid[0, 0]:g}, {invalid[0, 1]:g}). "
            + ("x and y look swapped: x is longitude." if is_swapped else "Correct them, or crs=.")
        )


def _reject_degrees(xy: Points, x: str | None, y: str | None, source: Any) -> None:
    if slugify_name(x).endswith("_m") and slugify_name(y).endswith("_m"):
        return
    # A missing-value code must not make the degrees around it pass for metres.
    sample = drop_missing_points(xy[:: 1 + len(xy) // 500])
    sample = sample[~np.isin(np.abs(sample), (999, 9999, 99999)).any(axis=1)]
    if len(sample) and (_is_degrees(sample).all() or _is_degrees(sample[:, ::-1]).all()):
        reason = "no CRS is given" if source is None else f"{source.name} is not in degrees"
        raise LabkitError(
            f"The coordinates look like longitude and latitude, such as ({sample[0, 0]:g}, "
            f"{sample[0, 1]:g}), but {reason}. Pass crs='EPSG:4326' (--crs) to project them, "
            f"or crs='{LOCAL_GRID}' if they are metres on a small local grid."
        )
