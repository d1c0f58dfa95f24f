"""Export folds as a GeoPackage, for GIS software."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from labkit._utils.files import stage_directory
from labkit.designs.blocks import get_block_outlines
from labkit.designs.folds import Folds
from labkit.designs.registry import ROLES
from labkit.exceptions import LabkitError
from labkit.spatial.sphere import to_map_coordinates
from labkit.study.coordinates import get_used_coordinates

MAX_ROLE_COLUMNS = 100
_METADATA = {"made_by": "labkit"}


def write_geopackage(folds: Folds | Iterable[Folds], path: str | Path) -> None:
    """Write a point layer for each design, and a polygon layer for each block design.

    A point has the `fold` that assesses it and, with up to 100 folds, its role in each fold as
    `role_1`, `role_2` and so on. The polygon layer is called ``blocks`` for the design
    ``spatial_blocks``, and ``<design>_blocks`` for a renamed one.

    Parameters
    ----------
    folds : Folds or iterable of Folds
        Designs on a study with coordinates.
    path : str or Path
        A path that ends in ``.gpkg``. An existing file is replaced only if labkit wrote it.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> study = lk.Study(pd.DataFrame({"x": range(0, 6000, 500), "y": 0}), x="x", y="y")
    >>> lk.write_geopackage(lk.spatial_blocks(study, 1000), "folds.gpkg")
    >>> len(lk.read_table("folds.gpkg", sheet="blocks"))
    6
    """
    import geopandas
    import shapely

    folds, path = Folds.join(folds), Path(path)
    study = folds.study
    points = shapely.points(to_map_coordinates(get_used_coordinates(study, "A GeoPackage")))
    _require_replaceable(path)
    layers = {design: (_build_role_table(folds[design]), points) for design in folds.designs}
    for design in folds.designs:
        if size := folds[design].info.get("size"):
            corners, first_indices = get_block_outlines(study, size)
            name = "blocks" if design == "spatial_blocks" else f"{design}_blocks"
            while name in layers:
                name += "_grid"
            labels = layers[design][0][["fold"]].iloc[first_indices]
            layers[name] = labels, shapely.polygons(corners)
    with stage_directory(path.parent) as temp_directory, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        temp_path, crs = temp_directory / path.name, study.crs and study.crs.metric
        for name, (table, shapes) in layers.items():
            layer = geopandas.GeoDataFrame(table, geometry=shapes, crs=crs)
            layer.to_file(temp_path, layer=name, index=False, dataset_metadata=_METADATA)


def _require_replaceable(path: Path) -> None:
    import pyogrio

    if path.suffix.lower() != ".gpkg":
        raise LabkitError(f"A GeoPackage's name ends in .gpkg. Use {path.with_suffix('.gpkg')}.")
    try:
        metadata = pyogrio.read_info(path, layer=0)["dataset_metadata"] or {}
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):
        metadata = {}
    if path.exists() and not metadata.items() >= _METADATA.items():
        raise LabkitError(f"{path} exists, and labkit did not write it. Choose another name.")


def _build_role_table(design: Folds) -> pd.DataFrame:
    study = design.study
    fold_names = np.full(len(study.data), None, object)
    for fold in reversed(design.folds):
        fold_names[fold.assess] = fold.name
    columns = {"fold": fold_names[study.rows]}
    for fold in design if len(design) <= MAX_ROLE_COLUMNS else ():
        roles = np.full(len(study.data), "unused", object)
        for role in ROLES:
            roles[getattr(fold, role)] = role
        columns[f"role_{fold.name}"] = roles[study.rows]
    # GeoPackage reserves some column names, and all are case-insensitive.
    reserved = {"fid", "geom", "geometry", *map(str.lower, columns)}
    context = study.get_context(study.rows)
    context.columns = [f"data_{name}" if name.lower() in reserved else name for name in context]
    return context.assign(**columns)
