"""Get coordinates in the metric CRS of a study."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from labkit._utils.messages import format_distance, pluralize
from labkit.exceptions import LabkitError
from labkit.io.columns import match_column
from labkit.io.tables import read_table
from labkit.spatial import rasters
from labkit.spatial.coordinates import get_geometries, locate_geometries, read_coordinates
from labkit.spatial.distances import get_diagonal, get_nearest_distances
from labkit.spatial.projection import LOCAL_GRID, Points
from labkit.study import Study, require_study

Targets: TypeAlias = pd.DataFrame | str | Path

_MIN_TARGET_AREAS = 30
_MAX_DISTRICTS = 5000
"""More polygons than this sample their area well enough, and would be slow to merge."""


def get_coordinates(study: Study, purpose: str) -> Points:
    """Return every row's coordinates in metres. Raise LabkitError if the study has none."""
    require_study(study)
    study.require_role("coordinates", purpose)
    assert study.xy is not None
    return study.xy


def get_used_coordinates(study: Study, purpose: str) -> Points:
    """Return the coordinates of `study.rows`."""
    xy = get_coordinates(study, purpose)
    return xy if len(study.rows) == len(xy) else xy.take(study.rows, axis=0)


def project_table(study: Study, table: pd.DataFrame) -> Points | None:
    """Return the coordinates of `table` in the study's metres, or None if either has none."""
    if study.xy is None:
        return None
    geometries = get_geometries(table)
    if geometries is not None and geometries.crs is not None and study.crs:
        return np.asarray(study.crs.to_metres(locate_geometries(geometries), geometries.crs))
    x, y = (name and match_column(table, name) for name in (study.x, study.y))
    if not (x and y):
        if geometries is None:
            return None
        x = y = None
    # For a study on a small local grid, small numbers are not degrees.
    local_crs = LOCAL_GRID if np.abs(study.xy[study.rows[0]]).max() < 1000 else None
    xy, source = read_coordinates(table, x, y, study.crs.source if study.crs else local_crs)
    if xy is None or source is None:
        return xy
    if study.crs is None:
        raise LabkitError(f"The table is in {source.name}, but the study has no CRS. Pass crs=.")
    return np.asarray(study.crs.to_metres(xy, source))


def get_target_coordinates(study: Study, targets: Targets) -> Points:
    """Return the prediction locations in the study's metres, from points or from a domain."""
    if isinstance(targets, str | Path):
        is_raster = Path(targets).suffix.lower() in rasters.RASTER_SUFFIXES
        targets = rasters.sample_raster(targets) if is_raster else read_table(targets)
    if isinstance(targets, pd.Series):
        targets = targets.to_frame("geometry")
    if (geometries := get_geometries(targets)) is not None:
        targets = _split_geometries(targets, geometries)
    xy = project_table(study, targets)
    if xy is None:
        columns = f"the columns '{study.x}' and '{study.y}', or " if study.x else ""
        raise LabkitError(f"The targets have no coordinates. They need {columns}a geometry column.")
    if not len(xy):
        raise LabkitError("The targets have no rows. Pass the locations that will be predicted.")
    if missing_count := int(np.isnan(xy).any(axis=1).sum()):
        raise LabkitError(f"The targets lack coordinates in {pluralize(missing_count, 'row')}.")
    used = get_used_coordinates(study, "Matching distances")
    if (distance := get_nearest_distances(xy, used[:1])[0]) > max(1e6, 10 * get_diagonal(used)):
        raise LabkitError(
            f"The targets lie {format_distance(distance)} from the study. "
            "Check their CRS, and that x and y are not swapped."
        )
    return xy


def _split_geometries(targets: pd.DataFrame, geometries: Any) -> pd.DataFrame:
    import geopandas
    import shapely

    count = (shapely.get_dimensions(parts := np.asarray(geometries)) > 0).sum()
    if 0 < count <= _MAX_DISTRICTS and (count < _MIN_TARGET_AREAS or _is_contiguous(parts)):
        if np.nansum(shapely.area(shapely.make_valid(parts))):
            return rasters.sample_polygons(geometries)
        raise LabkitError("The targets are lines. Pass polygons, or targets.sample_points(1000).")
    if not (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        return targets
    while (is_multipart := shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = np.append(parts[~is_multipart], shapely.get_parts(parts[is_multipart]))
    return geopandas.GeoDataFrame(geometry=parts, crs=geometries.crs)


def _is_contiguous(geometries: Any) -> bool:
    """Return whether most `geometries` are polygons that merge, as districts do."""
    import shapely

    union = shapely.union_all(shapely.make_valid(geometries))
    return bool(union.area and shapely.get_num_geometries(union) < len(geometries) / 2)
