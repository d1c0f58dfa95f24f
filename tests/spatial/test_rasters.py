"""Rasters and polygons as prediction domains, and the area of applicability as a GeoTIFF."""

import sys

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal

import labkit as lk
from labkit.spatial.sphere import to_map_coordinates
from labkit.study.coordinates import get_target_coordinates

GRID = rasterio.Affine(100, 0, 400_000, 0, -100, 5_505_000)


def write_raster(path, values, crs=32633, transform=GRID, **attributes):
    count, height, width = values.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, values.dtype, -99
    ) as file:
        file.write(values)
        for name, value in attributes.items():
            setattr(file, name, value)
    return path


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr("labkit.spatial.rasters.TILE_SIZE", 32)


@pytest.fixture(scope="module")
def study():
    random = np.random.default_rng(0)
    xy = random.uniform(0, 4000, (10, 2)).repeat(10, axis=0) + random.normal(0, 40, (100, 2))
    table = pd.DataFrame(xy + np.array([400_000, 5_500_000]), columns=["x", "y"])
    table = table.assign(ndvi=random.uniform(0.2, 0.6, 100), soil=pd.Categorical(["1", "2"] * 50))
    return lk.Study(table, x="x", y="y", crs=32633)


@pytest.fixture
def cells():
    values = np.random.default_rng(1).integers(
        [[[1]], [[0]]], [[[4]], [[100]]], (2, 50, 70), np.int16
    )
    values[1, :35, :40] = -99
    return values


@pytest.fixture
def raster(cells, tmp_path):
    return write_raster(
        tmp_path / "cells.tif", cells, descriptions=("soil", "NDVI"), scales=(1, 0.01)
    )


def test_write_applicability_matches_table_result(study, cells, raster, tmp_path):
    folds, is_valid = lk.spatial_blocks(study, 1000), cells[1] != -99
    table = pd.DataFrame({"soil": cells[0][is_valid], "ndvi": cells[1][is_valid] / 100})
    expected = lk.applicability(study, folds, table)
    for _ in range(2):  # the second call replaces the first map
        share = lk.write_applicability(study, folds, raster, tmp_path / "area.tif")
    with rasterio.open(tmp_path / "area.tif") as file:
        assert (file.crs, file.transform) == (32633, GRID)
        assert file.descriptions == ("dissimilarity", "inside")
        assert float(file.tags()["threshold"]) == expected.threshold
        layers = file.read()
    assert np.isnan(layers[:, ~is_valid]).all()
    assert_allclose(layers[0][is_valid], expected.di, atol=1e-5)
    assert_array_equal(layers[1][is_valid], expected.inside)
    assert 0 < share == expected.inside.mean() < 1


def test_write_applicability_rejects_invalid_input(study, cells, raster, tmp_path):
    content, output = raster.read_bytes(), tmp_path / "area.tif"
    empty = write_raster(tmp_path / "empty.tif", cells * 0 - 99)
    cases = {
        "labkit did not write it": (raster, raster, None),
        "2 distinct names": (raster, output, ["ndvi"]),
        "none for ndvi, soil. Name each band": (empty, output, None),
        "one GeoTIFF": ([raster, empty], output, None),
        "No cell": (empty, output, ["soil", "ndvi"]),
        "not a readable GeoTIFF": (tmp_path / "absent.tif", output, None),
    }
    for cause, (source, path, bands) in cases.items():
        with pytest.raises(lk.LabkitError, match=cause):
            lk.write_applicability(study, None, source, path, bands=bands)
    assert raster.read_bytes() == content and not output.exists()


def test_raster_names_the_missing_extra(study, raster, monkeypatch):
    monkeypatch.setitem(sys.modules, "rioxarray", None)
    with pytest.raises(lk.LabkitError, match="pip install rioxarray"):
        lk.knndm(study, raster)


def test_raster_domain_is_the_centres_of_valid_cells(study, cells, raster):
    expected = set(zip(*rasterio.transform.xy(GRID, *np.nonzero(cells[1] != -99)), strict=True))
    actual = set(map(tuple, get_target_coordinates(study, raster)))
    assert actual <= expected and len(actual) > 0.99 * len(expected)


def test_polygon_domain_matches_like_a_grid(study, tmp_path):
    polygon = geopandas.GeoSeries([shapely.box(400_000, 5_500_000, 407_000, 5_505_000)], crs=32633)
    polygon.to_crs(4326).to_file(tmp_path / "domain.geojson")
    grid = write_raster(tmp_path / "grid.tif", np.ones((1, 50, 70)))
    expected = lk.nndm(study, grid).info["W"]
    assert lk.nndm(study, tmp_path / "domain.geojson").info["W"] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(("width", "are_adjoining"), [(10, True), (5, False)])
def test_many_polygons_are_a_domain_only_if_they_adjoin(study, width, are_adjoining):
    edges = 400_000 + 10 * np.arange(41)
    boxes = shapely.box(edges, 5_500_000, np.append(edges[:-1] + width, 407_000), 5_505_000)
    x = get_target_coordinates(study, geopandas.GeoSeries(boxes, crs=32633))[:, 0]
    assert (x > edges[-1]).mean() == pytest.approx(66 / 70 if are_adjoining else 1 / 41, abs=0.01)


def test_domains_are_uniform_on_the_sphere(tmp_path):
    table = pd.DataFrame({"lon": [-100, 0, 100], "lat": [40, -30, 10]})
    study = lk.Study(table, x="lon", y="lat", crs=4326)
    grid = write_raster(
        tmp_path / "world.tif", np.ones((1, 60, 120)), 4326, rasterio.Affine(3, 0, 0, 0, -3, 90)
    )
    polygon = geopandas.GeoSeries([shapely.box(170, -90, -170, 90)], crs=4326)
    mercator = geopandas.GeoSeries([shapely.box(170, -85, 179, 85)], crs=4326).to_crs(3857)
    for domain in (grid, polygon, mercator):
        lon, lat = to_map_coordinates(get_target_coordinates(study, domain)).T
        assert (np.abs(lat) < 30).mean() == pytest.approx(0.5, abs=0.03)
        assert domain is grid or np.abs(lon).min() >= 170
