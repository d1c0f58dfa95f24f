"""Read rasters tile by tile, and sample a raster or polygons as a prediction domain."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labkit._utils.arguments import require_type
from labkit.exceptions import LabkitError
from labkit.spatial.coordinates import unwrap_polygons
from labkit.spatial.projection import Points, read_crs

RASTER_SUFFIXES = (".tif", ".tiff")
TILE_SIZE = 512
SAMPLE_SIZE = 10_000


def open_raster(path: str | Path) -> Any:
    """Open a GeoTIFF lazily, as a Dataset of scaled bands in which missing cells are NaN."""
    require_type(path, str | Path, "the path of one GeoTIFF, with a band per feature")
    try:
        import rioxarray

        options: Any = {"band_as_variable": True, "mask_and_scale": True, "driver": "GTiff"}
        options |= {"cache": False, "parse_coordinates": False}  # the transform locates the cells
        return rioxarray.open_rasterio(Path(path).absolute(), **options)
    except ImportError:
        raise LabkitError("Rasters need: pip install rioxarray") from None
    except OSError as error:
        raise LabkitError(f"{path} is not a readable GeoTIFF: {error}") from None


def _get_transform(raster: Any) -> Any:
    """Return the stored transform. `rio.transform` recomputes it with a deprecated operator."""
    from rasterio import Affine

    return Affine.from_gdal(*map(float, raster[raster.rio.grid_mapping].GeoTransform.split()))


def create_raster(path: Path, source: Any, band_count: int) -> Any:
    """Open a new GeoTIFF of floats on the grid of `source`, for writing by window."""
    import rasterio

    grid = source.rio.width, source.rio.height, band_count, source.rio.crs, _get_transform(source)
    options = {"tiled": True, "compress": "deflate", "bigtiff": "if_safer"}
    return rasterio.open(path, "w", "GTiff", *grid, "float32", np.nan, **options)


def iter_tiles(raster: Any) -> Iterator[tuple[Any, Points]]:
    """Yield each tile's window, and an array with a row per cell and a column per band."""
    from rasterio import Env, windows

    with Env(GDAL_CACHEMAX=2**27):  # by default, GDAL caches up to 5% of the memory
        extent = windows.Window(0, 0, raster.rio.width, raster.rio.height)
        for window in windows.subdivide(extent, TILE_SIZE, TILE_SIZE):
            tile = raster.isel(dict(zip("yx", window.toslices(), strict=True)))
            yield window, np.column_stack([band.to_numpy().ravel() for band in tile.values()])


def sample_raster(path: str | Path) -> pd.DataFrame:
    """Return the centres of a seeded sample of the cells that have a value in every band."""
    random, cells = np.random.default_rng(0), np.empty((0, 3))
    with open_raster(path) as raster:
        for window, values in iter_tiles(raster):
            rows, columns = np.divmod(np.flatnonzero(~np.isnan(values).any(axis=1)), window.width)
            new_cells = columns + window.col_off, rows + window.row_off, random.random(len(rows))
            # The cells with the smallest random keys are a uniform sample of those read so far.
            cells = np.vstack([cells, np.column_stack(new_cells)])
            cells = cells[cells[:, 2].argsort()[:SAMPLE_SIZE]]
        matrix = np.reshape(_get_transform(raster), (3, 3))[:2]
        return _thin_by_area((cells[:, :2] + 0.5) @ matrix[:, :2].T + matrix[:, 2], raster.rio.crs)


def sample_polygons(geometries: Any) -> pd.DataFrame:
    """Return a seeded sample of points in the union of the polygons among `geometries`."""
    import geopandas
    import shapely

    union = shapely.union_all(shapely.make_valid(unwrap_polygons(geometries)))
    # Sampling part by part stays fast where islands fill little of their bounding box.
    areas, random = shapely.area(parts := shapely.get_parts(union)), np.random.default_rng(0)
    counts = random.multinomial(SAMPLE_SIZE, areas / areas.sum())
    points = geopandas.GeoSeries(parts[counts > 0]).sample_points(counts[counts > 0], rng=random)
    return _thin_by_area(shapely.get_coordinates(points), geometries.crs)


def _thin_by_area(xy: Points, crs: Any) -> pd.DataFrame:
    """Thin points that are uniform in `crs` until they are uniform on the ground."""
    import geopandas
    import pyproj

    if len(xy) and (crs := read_crs(crs)):
        areas: Any = np.cos(np.radians(xy[:, 1]))
        if crs.is_projected:
            lon, lat = (projection := pyproj.Proj(crs))(xy[:, 0], xy[:, 1], inverse=True)
            areas = 1 / projection.get_factors(lon, lat).areal_scale
        xy = xy[np.random.default_rng(1).random(len(xy)) < areas / areas.max()]
    return geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(*xy.T, crs=crs))
