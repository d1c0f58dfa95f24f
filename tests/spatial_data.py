"""Spatial tables and studies that several test directories share."""

import numpy as np
import pandas as pd

import labkit as lk


def make_patches():
    """Return 60 tight clusters of 10 rows. The features identify a cluster, but not its target."""
    rng = np.random.default_rng(0)
    patch = np.repeat(np.arange(60), 10)
    xy = rng.uniform(500_000, 800_000, (60, 2))[patch] + rng.normal(0, 300, (600, 2))
    height = rng.normal(0, 5, 60)[patch] + rng.normal(0, 0.3, 600)
    signature = rng.normal(size=(60, 2))[patch] + rng.normal(0, 0.01, (600, 2))
    table = pd.DataFrame(np.hstack([xy, signature]), columns=["x", "y", "a", "b"])
    ids, cover = [f"p{n:03}" for n in range(600)], np.where(height > 0, "forest", "grass")
    return table.assign(id=ids, patch=patch, height=height, cover=cover)


PATCHES = make_patches()
LATTICE = np.indices((100, 100)).reshape(2, -1).T * 2000.0 + 1000
"""A point every 2 km across a square of 200 km."""


def make_patch_study(table=PATCHES, target="height", **roles):
    """Return a study of a table with the columns of PATCHES."""
    return lk.Study(table, target, ["a", "b"], id="id", x="x", y="y", **roles)


def make_point_study(xy, columns=None, **roles):
    """Return a study of rows at the coordinates `xy`, with any other columns and roles."""
    table = pd.DataFrame(np.asarray(xy, float), columns=["x_m", "y_m"]).assign(**columns or {})
    return lk.Study(table, x="x_m", y="y_m", **roles)


def list_role_ids(folds):
    """Return the sorted ids in each role of each fold."""
    ids = folds.study.ids
    return [[sorted(ids[rows]) for rows in (f.train, f.assess, f.buffer)] for f in folds]
