"""Coordinates, prediction targets, regions and map files."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from spatial_data import PATCHES, make_patch_study

import labkit as lk
from labkit.study.coordinates import get_target_coordinates


def make_points(lon, lat, spread, row_count=60):
    offsets = np.random.default_rng(0).uniform(-spread, spread, (2, row_count))
    lon, lat = (lon + offsets[0] + 180) % 360 - 180, np.minimum(lat + offsets[1], 90)
    return gpd.GeoDataFrame(geometry=gpd.points_from_xy(lon, lat), crs=4326)


def to_columns(points):
    return pd.DataFrame({"x": points.geometry.x, "y": points.geometry.y})


@pytest.mark.parametrize(
    ("lon", "lat", "spread", "crs", "error"),
    [
        pytest.param(127, 37.5, 0.5, 4326, 1e-4, id="degrees"),
        pytest.param(180, -17, 2, 4326, 1e-3, id="antimeridian"),
        pytest.param(0, 89, 1, 4326, 1e-3, id="pole"),
        pytest.param(15, 50, 20, 4326, 0.03, id="continent"),
        pytest.param(10, 60, 1, 3857, 1e-3, id="web mercator"),
        pytest.param(-74, 40.7, 0.2, 2263, 1e-4, id="feet"),
        pytest.param(15, 50, 1, 32633, 1e-3, id="utm"),
        pytest.param(-2, 54, 1, 7405, 1e-3, id="with heights"),
        pytest.param(-2, 54, 1, 4979, 1e-3, id="degrees with heights"),
    ],
)
def test_study_projects_known_crs_to_ground_metres(lon, lat, spread, crs, error):
    points = make_points(lon, lat, spread)
    lon, lat = to_columns(points).to_numpy().T
    expected = pyproj.Geod(ellps="WGS84").inv(lon[1:], lat[1:], lon[:-1], lat[:-1])[2]
    points = points.to_crs(crs)
    for study in (lk.Study(points), lk.Study(to_columns(points), x="x", y="y", crs=crs)):
        assert_allclose(np.hypot(*np.diff(study.xy, axis=0).T), expected, rtol=error)


def test_study_keeps_true_scale_coordinates():
    points = make_points(15, 50, 1).to_crs(32633)
    assert_array_equal(lk.Study(points).xy, to_columns(points))


def test_projection_is_independent_of_row_order():
    points = make_points(15, 50, 10)
    assert_array_equal(lk.Study(points[::-1]).xy, lk.Study(points).xy[::-1])


def test_spatial_blocks_use_projected_degrees():
    assert lk.spatial_blocks(lk.Study(make_points(127, 37.5, 0.5)), 20_000).info["n_blocks"] > 15


def test_columns_inherit_frame_crs_only_when_consistent():
    points = make_points(10, 60, 1)
    fields = points.to_crs(3857).buffer(500).to_frame("geometry")
    fields = fields.assign(x=fields.centroid.x + 50, y=fields.centroid.y)
    assert lk.Study(fields, x="x", y="y").crs.source == "EPSG:3857"
    with pytest.raises(lk.LabkitError, match="look like longitude and latitude"):
        lk.Study(fields.assign(**to_columns(points)), x="x", y="y")


def test_study_locates_polygon_inside_itself_and_excludes_empty_geometry():
    ring = shapely.box(0, 0, 3000, 3000) - shapely.box(1000, 1000, 2000, 2000)
    study = lk.Study(
        gpd.GeoDataFrame(geometry=[ring, None, shapely.Point(), shapely.Point(5e3, 0)])
    )
    assert ring.contains(shapely.Point(study.xy[0]))
    assert list(study.left_out["row"]) == [1, 2]


def test_study_excludes_rows_without_coordinates():
    table = PATCHES.assign(x=PATCHES["x"].astype(object))
    table.loc[[3, 4], "x"] = [None, "NA"]
    study = make_patch_study(table)
    assert study.left_out.to_dict("list") == {"row": [3, 4], "reason": ["no coordinates"] * 2}
    assert len(lk.spatial_blocks(study, 20_000, buffer=500).registry) == 5 * 598


@pytest.mark.parametrize(
    ("x", "y", "crs", "cause"),
    [
        ([126.9, 127.1], [37.4, 37.6], None, "no CRS is given"),
        ([37.4, 37.6], [126.9, 127.1], None, "no CRS is given"),
        ([126.9, -9999], [37.4, -9999], None, "no CRS is given"),
        ([126.9, 127.1], [37.4, 37.6], 32652, "is not in degrees"),
        ([37.4, 37.6], [126.9, 127.1], 4326, "swapped"),
        ([5e5, 6e5], [4e6, 4.1e6], 4326, "cannot be longitude"),
        ([5.5e6, 5.6e6], [5e5, 6e5], 32633, "outside the area"),
        (["37°N", "38°N"], [4e6, 4.1e6], None, "not a finite number in 2 rows"),
        ([np.inf, 5e5], [4e6, 4.1e6], None, "not a finite number in 1 row"),
        ([5e5, 6e5], [4e6, 4.1e6], "EPSG:0", "not a known CRS"),
    ],
)
def test_study_rejects_invalid_coordinates(x, y, crs, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        lk.Study(pd.DataFrame({"x": x, "y": y}), x="x", y="y", crs=crs)


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ({"x": "lon"}, "need two columns"),
        ({"x": "lon", "y": "lon"}, "need two columns"),
        ({"x": "lat", "y": "lon", "crs": 4326}, "Use x='lon', y='lat'"),
        ({"crs": 4326}, "no coordinates"),
    ],
)
def test_study_rejects_incomplete_or_swapped_columns(roles, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        lk.Study(pd.DataFrame({"lon": [10, 11], "lat": [50, 51]}), **roles)


def test_study_rejects_crs_that_contradicts_frame():
    with pytest.raises(lk.LabkitError, match="but crs= says"):
        lk.Study(make_points(15, 50, 1), crs=32633)


def test_study_accepts_declared_local_grid():
    plot = pd.DataFrame({"x": [1.0, 20], "y": [3.0, 40]})
    study = lk.Study(plot, x="x", y="y", crs="metres")
    assert_array_equal(study.xy, plot)
    assert_array_equal(get_target_coordinates(study, plot), plot)


def test_targets_use_study_projection():
    points = make_points(10, 60, 1)
    study = lk.Study(to_columns(points), x="x", y="y", crs=4326)
    for targets in (to_columns(points)[:9], points[:9].to_crs(3857)):
        assert_allclose(get_target_coordinates(study, targets), study.xy[:9], atol=1e-3)


def test_knndm_rejects_invalid_targets():
    points = make_points(15, 50, 1)
    metres = to_columns(points.to_crs(32633))
    study = lk.Study(metres, x="x", y="y")
    cases = {
        "look like longitude": to_columns(points),
        "study has no CRS": points,
        "not swapped": metres.set_axis(["y", "x"], axis="columns"),
        "no coordinates": metres[["x"]],
        "no rows": metres[:0],
        "lack coordinates in 1 row": metres.shift(),
    }
    for cause, targets in cases.items():
        with pytest.raises(lk.LabkitError, match=cause):
            lk.knndm(study, targets)


@pytest.fixture
def halves():
    boxes = [shapely.box(11, 50, 12, 51), shapely.box(10, 50, 11, 51)]
    return gpd.GeoDataFrame({"name": ["east", "west"]}, geometry=boxes, crs=4326)


def test_assign_regions_reports_border_and_outside_rows(halves):
    rows = pd.DataFrame({"x": [10.5, 11, 11.5, 13, None], "y": 50.5}, index=list("aabcd"))
    for regions in (halves, halves[::-1]):
        result = lk.assign_regions(rows, regions, "name", x="x", y="y", crs=4326)
        assert list(result.labels.fillna("")) == ["west", "east", "east", "", ""]
        assert list(result.on_border["x"]) == [11]
        assert list(result.outside.index) == ["c", "d"]
    assert "2 outside every region (index c, d)" in repr(result)


def test_assign_regions_reads_file_in_another_crs(halves, tmp_path):
    halves.to_file(tmp_path / "halves.gpkg")
    points = make_points(11, 50.5, 0.4)
    result = lk.assign_regions(points.to_crs(32632), tmp_path / "halves.gpkg", "name")
    assert_array_equal(result.labels, np.where(points.geometry.x < 11, "west", "east"))


def test_assign_regions_rejects_incompatible_coordinates(halves):
    with pytest.raises(lk.LabkitError, match="lies in any region"):
        lk.assign_regions(make_points(50, 11, 0.4), halves, "name")
    with pytest.raises(lk.LabkitError, match="rows have no CRS"):
        lk.assign_regions(
            to_columns(make_points(11, 50.5, 0.4).to_crs(32632)), halves, "name", x="x", y="y"
        )


def test_read_table_rejects_truncated_geojson(tmp_path):
    (tmp_path / "map.geojson").write_text('{"type": "Feat')
    with pytest.raises(lk.LabkitError, match="not a readable map"):
        lk.read_table(tmp_path / "map.geojson")


def test_write_geopackage_preserves_row_locations(tmp_path):
    points, path = make_points(127, 37.5, 0.5).assign(fid=range(60, 0, -1)), tmp_path / "folds.gpkg"
    study = lk.Study(points, id="fid")
    folds = lk.spatial_blocks(study, 20_000, buffer=8000)
    lk.write_geopackage(lk.random_folds(study), path)
    lk.write_geopackage(folds, path)
    with pytest.raises(lk.LabkitError, match="2 layers: spatial_blocks, blocks"):
        lk.read_table(path)
    rows, blocks = (lk.read_table(path, sheet=name) for name in ("spatial_blocks", "blocks"))
    assert_allclose(to_columns(rows.to_crs(4326)), to_columns(points), atol=1e-7)
    assert_array_equal(rows["data_fid"], points["fid"])
    assert_array_equal(np.flatnonzero(rows["role_2"] == "buffer"), folds.folds[1].buffer)
    assert_allclose(blocks.area, 20_000**2)
    joined = rows.sjoin(blocks)
    assert list(joined["fold_left"]) == list(joined["fold_right"]) == list(rows["fold"])


def test_write_geopackage_does_not_replace_foreign_file(halves, tmp_path):
    halves.to_file(path := tmp_path / "halves.gpkg")
    before = path.read_bytes()
    with pytest.raises(lk.LabkitError, match="did not write it"):
        lk.write_geopackage(lk.random_folds(lk.Study(make_points(11, 50, 1))), path)
    assert path.read_bytes() == before


def test_study_rejects_ambiguous_text_coordinates():
    table = pd.DataFrame({"x": ["512,345", "513,100"], "y": ["5,500,100", "5,501,200"]})
    with pytest.raises(lk.LabkitError, match="512,345"):
        lk.Study(table, x="x", y="y")


@pytest.mark.parametrize("x", [["512,345.5", "513,100"], ["512345,5", "513100"]])
def test_study_reads_unambiguous_text_coordinates(x):
    study = lk.Study(pd.DataFrame({"x": x, "y": ["5,500,100", "5,501,200"]}), x="x", y="y")
    assert study.xy.tolist() == [[512_345.5, 5_500_100], [513_100, 5_501_200]]


def test_targets_count_every_part_of_multipart_geometry():
    points = make_points(15, 50, 1)
    study, parts = lk.Study(points), list(points.geometry)
    nested = shapely.GeometryCollection([shapely.MultiPoint(parts[1:30]), *parts[30:]])
    for geometries in ([shapely.MultiPoint(parts)], [parts[0], nested]):
        series = gpd.GeoSeries(geometries, crs=4326)
        for targets in (series, series.to_frame()):
            actual = get_target_coordinates(study, targets)
            assert_allclose(np.sort(actual, axis=0), np.sort(study.xy, axis=0))


def test_targets_reject_single_line():
    geometry = shapely.LineString([(14, 50), (16, 50)])
    with pytest.raises(lk.LabkitError, match="targets are lines"):
        get_target_coordinates(
            lk.Study(make_points(15, 50, 1)), gpd.GeoSeries([geometry], crs=4326)
        )


@pytest.mark.parametrize(
    "polygon",
    [
        shapely.box(170, -20, -170, -10),
        shapely.box(-170, -20, 170, -10),
        shapely.box(170, -20, 190, -10),
        shapely.box(-190, -20, -170, -10),
        shapely.box(170, -20, 180, -10) | shapely.box(-180, -20, -170, -10),
    ],
)
def test_assign_regions_handles_antimeridian(polygon):
    regions = gpd.GeoDataFrame({"name": ["Fiji"]}, geometry=[polygon], crs=4326)
    rows = pd.DataFrame({"x": [175, -175, 185, 180, -180, 0, 160, -160], "y": -15})
    result = lk.assign_regions(rows, regions, "name", x="x", y="y", crs=4326)
    assert result.labels.notna().tolist() == [True] * 5 + [False] * 3
    assert result.on_border.empty


def test_assign_regions_keeps_global_band_and_rejects_ambiguous_edge():
    rows = make_points(20, 0, 5)
    regions = gpd.GeoDataFrame(
        {"name": ["a"]}, geometry=[shapely.box(-180, -23, 180, 23)], crs=4326
    )
    assert lk.assign_regions(rows, regions, "name").outside.empty
    regions = regions.set_geometry([shapely.box(-100, -23, 100, 23)], crs=4326)
    with pytest.raises(lk.LabkitError, match="spans 200 degrees"):
        lk.assign_regions(rows, regions, "name")
    assert lk.assign_regions(
        rows, regions.assign(geometry=regions.segmentize(90)), "name"
    ).outside.empty


def test_assign_regions_keeps_names_that_differ_in_case(halves):
    result = lk.assign_regions(make_points(11, 50.5, 0.4), halves.assign(name=["Co", "CO"]), "name")
    assert set(result.labels) == {"Co", "CO"}


def test_study_locates_antimeridian_polygon_inside_itself():
    geometries = [shapely.box(179, -17, -179, -15), shapely.Point(180, -16)]
    xy = lk.Study(gpd.GeoDataFrame(geometry=geometries, crs=4326)).xy
    assert_allclose(xy[0], xy[1], atol=1)
