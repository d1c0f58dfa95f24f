"""Points on the sphere, for tables that are too wide for one projection.

Such points have three columns: metres from the Earth's centre. Straight-line distances (chords)
order them as great-circle distances (arcs) do, so k-d trees and clustering work unchanged, with no
seam at the poles or the 180th meridian. Planar points have two columns, and need no conversion.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]

EARTH_RADIUS = 6_371_008.8
SPHERE_ERROR = 0.0057
"""The maximum relative difference between distances on the sphere and on the WGS 84 ellipsoid."""


def is_spherical(xy: Points) -> bool:
    """Return whether `xy` holds Earth-centred points."""
    return bool(xy.shape[1] == 3)


def to_unit_vectors(degrees: Points) -> Points:
    """Convert longitudes and latitudes to directions from the Earth's centre."""
    lon, lat = np.radians(degrees.T)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def to_map_coordinates(xy: Points) -> Points:
    """Convert spherical points to longitude and latitude. Planar points are unchanged."""
    if not is_spherical(xy):
        return xy
    x, y, z = xy.T
    degrees: Points = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).T
    return degrees


def to_ground_distances(chords: Any, xy: Points) -> Any:
    """Convert straight-line distances between points such as `xy` to distances on the ground."""
    if not is_spherical(xy):
        return chords
    arcs = 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1))
    return np.where(np.isinf(chords), np.inf, arcs)
