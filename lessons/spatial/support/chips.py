"""Synthetic land-cover chips, and fresh draws from the landscape that produced them.

Each band mixes a class's signal with a local effect that changes over a few kilometres. A model can
identify a surveyed location by that effect, which makes a shuffled split optimistic.
"""

from __future__ import annotations

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.random import RandomState
from numpy.typing import NDArray

from labkit import LabkitError, Study
from labkit.datasets import make_random_state

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Points = NDArray[np.float64]

SEED = 2
TARGET = "land_cover"
BANDS = [f"band_{number}" for number in range(1, 7)]
CLASSES = ["cropland", "forest", "grassland", "shrubland", "wetland"]
"""The last is rare: it covers two small patches, and nothing else."""
CRS = "EPSG:32626"
CORNER, SIDE = np.array([200_000, 5_000_000]), 600_000
"""The mapped square, in metres. It lies in the open Atlantic, so it matches no real land."""
CLUSTERS, CHIPS_PER_CLUSTER, CLUSTER_SCALE = 125, 16, 800
TILE, DATES = 100_000, ("20250614", "20250803")
OUTLINES = {
    "central": [(200, 200), (420, 220), (400, 400), (200, 380)],
    "coast": [(100, 0), (200, 0), (200, 600), (0, 600), (0, 100)],
    "east": [(420, 220), (600, 180), (600, 600), (440, 600), (400, 400)],
    "north": [(200, 380), (400, 400), (440, 600), (200, 600)],
    "south": [(200, 0), (600, 0), (600, 180), (420, 220), (200, 200)],
}
"""Each region's corners, in km from `CORNER`. The south-west tip belongs to none."""
_BORDER_CENTRE, _OUTSIDE_CENTRE = (200_000, 300_000), (30_000, 30_000)
_WAVES = 100


def chips(seed: int = SEED) -> pd.DataFrame:
    """Generate the survey: 125 tight clusters of 16 chips."""
    rng, cluster = (
        make_random_state(seed, "chips"),
        np.repeat(np.arange(CLUSTERS), CHIPS_PER_CLUSTER),
    )
    xy = _sample_centres(seed)[cluster] + rng.normal(0, CLUSTER_SCALE, (len(cluster), 2))
    xy[:3, 0] = _BORDER_CENTRE[0]  # a plain spatial join puts these in two regions
    table = _simulate_chips(xy, seed, rng, "chip")
    table.insert(1, "cluster", [f"cluster-{number + 1:03d}" for number in cluster])
    return table


def fresh_chips(
    number: int = 5000, *, within: float | None = None, draw: int = 0, seed: int = SEED
) -> pd.DataFrame:
    """Generate a simple random sample of the landscape of ``chips(seed)``, with true classes.

    It covers the whole square or else the ground `within` some metres of a cluster's centre.
    Each `draw` gives other locations.
    """
    rng = make_random_state(seed, f"fresh chips {draw}")
    return _simulate_chips(_sample_points(number, within, seed, rng), seed, rng, "new")


def sample_coordinates(number: int = 5000, *, within: float | None = None) -> Points:
    """Return the x and y of `fresh_chips`, without simulating the bands."""
    return (
        _sample_points(number, within, SEED, make_random_state(SEED, "fresh chips 0")).round(-1)
        + CORNER
    )


def create_regions() -> dict[str, Any]:
    """Return the five regions, as GeoJSON in `CRS`."""
    rings = {name: CORNER + 1000 * np.array([*ring, ring[0]]) for name, ring in OUTLINES.items()}
    return {
        "type": "FeatureCollection",
        "name": "synthetic_regions",
        "crs": {"type": "name", "properties": {"name": CRS}},
        "features": [
            {
                "type": "Feature",
                "properties": {"region": name},
                "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]},
            }
            for name, ring in rings.items()
        ],
    }


def create_chip_study(table: pd.DataFrame) -> Study:
    """Create the course's study of any table from this generator."""
    return Study(table, TARGET, BANDS, id="chip_id", x="x_m", y="y_m")


def chip_model(max_depth: int = 6) -> BaseEstimator:
    """Create the classifier that the spatial module keeps fixed while the validation changes."""
    from xgboost import XGBClassifier

    # XGBoost 3.1 changed the default base_score, and with it the predictions.
    return XGBClassifier(
        n_estimators=25, learning_rate=0.4, max_depth=max_depth, base_score=0.5, n_jobs=1
    )


def _sample_centres(seed: int) -> Points:
    centres = make_random_state(seed, "clusters").uniform(5000, SIDE - 5000, (CLUSTERS, 2))
    centres[:2] = _BORDER_CENTRE, _OUTSIDE_CENTRE
    return centres


def _sample_points(number: int, within: float | None, seed: int, rng: RandomState) -> Points:
    if not isinstance(number, Integral) or number < 1:
        raise LabkitError(f"number must be a whole number of at least 1, not {number!r}.")
    if within is None:
        return rng.uniform(0, SIDE, (number, 2))
    if not isinstance(within, Real) or not 0 < within < np.inf:
        raise LabkitError(f"within must be a number of metres, more than zero, not {within!r}.")
    centres = _sample_centres(seed)[rng.randint(CLUSTERS, size=number)]
    radius, angle = within * np.sqrt(rng.rand(number, 1)), rng.uniform(0, 2 * np.pi, (number, 1))
    return centres + radius * np.hstack([np.cos(angle), np.sin(angle)])


def _simulate_fields(
    xy: Points, number: int, scale: float, rng: RandomState
) -> NDArray[np.float64]:
    """Return smooth random surfaces of variance 1, whose correlation is exp(-d² / 2 scale²)."""
    waves = rng.normal(0, 1 / scale, (number, 2, _WAVES))
    phases = rng.uniform(0, 2 * np.pi, (number, 1, _WAVES))
    return np.sqrt(2 / _WAVES) * np.cos(xy @ waves + phases).sum(axis=2).T


def _simulate_chips(xy: Points, seed: int, rng: RandomState, prefix: str) -> pd.DataFrame:
    """Simulate chips at `xy`, given in metres from `CORNER`."""
    xy, number = xy.round(-1), len(xy)
    cover = _simulate_fields(xy, len(CLASSES) - 1, 8000, make_random_state(seed, "cover")).argmax(
        axis=1
    )
    patch_distances = np.linalg.norm(xy[:, None] - _sample_centres(seed)[-2:], axis=2)
    cover[patch_distances.min(axis=1) < 1500] = len(CLASSES) - 1

    tiles_per_side = SIDE // TILE
    column, row = (xy // TILE).astype(int).clip(0, tiles_per_side - 1).T
    date = rng.randint(len(DATES), size=number)
    tiles = [f"T{'ABCDEF'[east]}{north + 1}" for east, north in zip(column, row, strict=True)]
    haze = make_random_state(seed, "haze").normal(
        0, 0.1, (tiles_per_side, tiles_per_side, len(DATES), 1)
    )[column, row, date]

    local_effect = _simulate_fields(xy, len(BANDS), 3000, make_random_state(seed, "look"))
    signal = (
        2.15 * np.eye(len(BANDS))[cover]
        + local_effect
        + haze
        + rng.normal(0, 0.15, local_effect.shape)
    )
    # With whole numbers, each value has a bin of its own in XGBoost. Marking by refit needs that.
    brightness = (100 + 20 * signal).round().clip(0, 255).astype(np.int64)
    biomass = 120 + 25 * _simulate_fields(xy, 1, 8000, make_random_state(seed, "biomass"))[:, 0]
    x, y = (xy + CORNER).astype(np.int64).T
    return pd.DataFrame(
        {
            "chip_id": [f"{prefix}-{code:04d}" for code in rng.permutation(number)],
            "x_m": x,
            "y_m": y,
            "tile_id": tiles,
            "scene_id": [f"{tile}_{DATES[day]}" for tile, day in zip(tiles, date, strict=True)],
            **dict(zip(BANDS, brightness.T, strict=True)),
            TARGET: np.array(CLASSES)[cover],
            "biomass_t_ha": (biomass + rng.normal(0, 6, number)).round(1),
        }
    )
