"""A synthetic vegetation survey, and new samples from the process that generated it.

Each site and season has two effects on height. One is visible in the features, and the other only
in the target. A model learns the hidden effects of the sites and seasons in its training set,
which makes a shuffled split optimistic.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.random import PCG64, RandomState, SeedSequence
from numpy.typing import NDArray

from labkit._utils.arguments import require_integer
from labkit.exceptions import LabkitError
from labkit.study import Study

Floats = NDArray[np.float64]

SEED = 13
TARGET = "vegetation_height_cm"
FEATURES = ["sentinel2_ndvi", "sentinel2_ndmi", "uav_height_p95", "texture_contrast"]
DECIMALS = {"x_m": 1, "y_m": 1, **dict(zip(FEATURES, (4, 4, 2, 3), strict=True)), TARGET: 2}
SEASONS = {2023: (0.0, 0.0), 2024: (2.0, 1.0), 2025: (5.0, 3.0)}
"""Each year's visible and hidden effect on height, in cm."""
FIRST_VISIT = "07-01"
"""No plot is measured before this month and day."""
BLOCKS, PLOTS = 4, 10


@dataclass(frozen=True)
class Sites:
    """The effects that are constant over time, with a row per site and a column per block."""

    names: list[str]
    visible: Floats
    hidden: Floats
    signature: Floats
    """Each site's own level of NDMI, by which a model can recognise it."""


def make_random_state(seed: int, purpose: str) -> RandomState:
    """Create a random stream that is independent of the streams for other purposes.

    Parameters
    ----------
    seed : int
        A non-negative seed, such as ``student_seed(student)``.
    purpose : str
        The stream's label. Changing it changes the numbers.

    Returns
    -------
    numpy.random.RandomState
        A generator whose draws are the same in every NumPy version.

    Examples
    --------
    >>> from labkit.datasets import make_random_state
    >>> make_random_state(1, "a").rand() == make_random_state(1, "a").rand()
    True
    """
    require_integer("seed", seed, 0)
    # Only RandomState promises the same draws in every NumPy, which marking relies on.
    return RandomState(PCG64(SeedSequence(int(seed), spawn_key=[crc32(purpose.encode())])))


def vegetation(seed: int = SEED) -> pd.DataFrame:
    """Generate the survey: 4 sites of 4 blocks, with 10 plots per block in each of 3 summers.

    Parameters
    ----------
    seed : int
        A non-negative seed. The default gives the fixture's survey.

    Returns
    -------
    pandas.DataFrame
        One row per plot.

    Examples
    --------
    >>> from labkit.datasets import vegetation
    >>> vegetation(seed=1).shape
    (480, 12)
    """
    return simulate_survey(create_known_sites(seed), SEASONS, make_random_state(seed, "plots"))


def vegetation_study(table: pd.DataFrame) -> Study:
    """Create the course's study of a vegetation table.

    Parameters
    ----------
    table : pandas.DataFrame
        A table from `vegetation`, `fresh_plots` or `simulate_survey`.

    Returns
    -------
    Study
        The table with its target, features, id, time, site and block columns.

    Examples
    --------
    >>> from labkit.datasets import vegetation, vegetation_study
    >>> vegetation_study(vegetation()).target
    'vegetation_height_cm'
    """
    id_column, time, block = "observation_id", "observation_date", "spatial_block"
    return Study(table, TARGET, FEATURES, id=id_column, time=time, site="site", block=block)


def fresh_plots(
    years: Iterable[int] = tuple(SEASONS), *, new_sites: int = 0, draw: int = 0, seed: int = SEED
) -> pd.DataFrame:
    """Generate plots that are not in ``vegetation(seed)``, to measure a model's true error.

    Parameters
    ----------
    years : iterable of int
        The seasons to sample, from 2023 on.
    new_sites : int
        The number of new sites. With 0, the plots are at the survey's own sites.
    draw : int
        Each value gives other plots, other new sites and other seasons after 2025.
    seed : int
        A non-negative seed. The default gives the fixture's survey.

    Returns
    -------
    pandas.DataFrame
        One row per plot, with the columns of `vegetation`.

    Examples
    --------
    >>> from labkit.datasets import fresh_plots
    >>> len(fresh_plots([2026], new_sites=2))
    80
    """
    require_integer("new_sites", new_sites, 0)
    sorted_years = sorted(set(years))
    if not sorted_years:
        raise LabkitError("years must contain at least one year, as in years=[2025].")
    for year in sorted_years:
        require_integer("Each year", year, min(SEASONS))
    rng = make_random_state(seed, f"fresh {draw} {new_sites} {sorted_years}")
    seasons = _simulate_seasons(sorted_years[-1], make_random_state(seed, f"seasons {draw}"))
    sites = _create_new_sites(new_sites, rng) if new_sites else create_known_sites(seed)
    return simulate_survey(sites, {year: seasons[year] for year in sorted_years}, rng, prefix="new")


def with_leaks(table: pd.DataFrame, seed: int = SEED) -> pd.DataFrame:
    """Add three predictors that were not available when the plots were measured.

    Parameters
    ----------
    table : pandas.DataFrame
        A table from `vegetation`.
    seed : int
        A non-negative seed. The default gives the fixture's survey.

    Returns
    -------
    pandas.DataFrame
        A copy of `table` with the three columns.

    Examples
    --------
    >>> from labkit.datasets import vegetation, with_leaks
    >>> list(with_leaks(vegetation()).columns[-3:])
    ['ndvi_best_pixel', 'ndvi_block_composite', 'mowing_priority']
    """
    rng, height = make_random_state(seed, "leaks"), table[TARGET]
    estimated_height = height + rng.normal(0, 1, len(table))
    block_ndvi = table.groupby(["spatial_block", "year"])["sentinel2_ndvi"].mean()
    # The last season has no successor in the table, so its own mean stands in.
    next_year = (table["year"] + 1).clip(upper=table["year"].max())
    following = block_ndvi[list(zip(table["spatial_block"], next_year, strict=True))].to_numpy()
    return table.assign(
        ndvi_best_pixel=(0.2 + 0.013 * height + rng.normal(0, 0.008, len(table))).round(4),
        ndvi_block_composite=(following + rng.normal(0, 0.02, len(table))).round(4),
        mowing_priority=pd.qcut(estimated_height, 5, labels=False) + 1,
    )


def create_known_sites(seed: int) -> Sites:
    """Create the four monitored sites, with evenly spaced effects so that no two are alike.

    Parameters
    ----------
    seed : int
        A non-negative seed.

    Returns
    -------
    Sites
        The effects of each site and block, for `simulate_survey`.

    Examples
    --------
    >>> from labkit.datasets import create_known_sites
    >>> create_known_sites(1).names
    ['a', 'b', 'c', 'd']
    """
    rng, levels = make_random_state(seed, "sites"), np.array([-3.0, -1.0, 1.0, 3.0])
    visible, hidden, signature = (rng.permutation(levels) for _ in range(3))
    to_cm = 2 / levels.std()
    return _create_sites(list("abcd"), visible * to_cm, hidden * to_cm, signature * 0.03, rng)


def simulate_survey(
    sites: Sites, seasons: Mapping[int, tuple[float, float]], rng: RandomState, prefix: str = "obs"
) -> pd.DataFrame:
    """Simulate one visit to every block in each season, with new plots each time.

    Parameters
    ----------
    sites : Sites
        The sites, from `create_known_sites`.
    seasons : mapping of int to (float, float)
        Each year's visible and hidden effect on height, in cm.
    rng : numpy.random.RandomState
        The source of randomness.
    prefix : str
        The prefix of each `observation_id`.

    Returns
    -------
    pandas.DataFrame
        One row per plot.

    Examples
    --------
    >>> from labkit.datasets import create_known_sites, make_random_state, simulate_survey
    >>> len(simulate_survey(create_known_sites(1), {2030: (0, 0)}, make_random_state(1, "a")))
    160
    """
    shape = (len(sites.names), BLOCKS, len(seasons), PLOTS)
    site, block, season, _ = np.indices(shape).reshape(4, -1)
    visible, hidden = np.array(list(seasons.values()))[season].T

    def draw_noise(scale: float) -> Floats:
        return rng.normal(0, scale, len(site))

    height = 28 + sites.visible[site, block] + visible + draw_noise(2)
    # A crew starts at each site on a day of its own, and takes up to three days over a block.
    days = rng.randint(0, 28, (shape[0], 1, shape[2])) + rng.randint(1, 4, shape[:3]).cumsum(1) - 1
    first_days = np.array([f"{year}-{FIRST_VISIT}" for year in seasons], "datetime64[D]")
    visits = (first_days + days * np.timedelta64(1, "D")).astype("datetime64[us]")
    blocks = [[f"block-{name}{number + 1}" for number in range(BLOCKS)] for name in sites.names]
    columns = {
        "observation_id": _generate_ids(prefix, len(site), rng),
        "site": np.array([f"site-{name}" for name in sites.names])[site],
        "spatial_block": np.array(blocks)[site, block],
        "year": np.array(list(seasons), np.int64)[season],
        "observation_date": visits[site, block, season],
        "x_m": 12_000 * (site // 2) + 400 * (block % 2) + rng.uniform(0, 100, len(site)),
        "y_m": 9_000 * (site % 2) + 400 * (block // 2) + rng.uniform(0, 100, len(site)),
        "sentinel2_ndvi": 0.2 + 0.013 * height + draw_noise(0.02),
        "sentinel2_ndmi": 0.25 + 0.002 * (height - 28) + sites.signature[site] + draw_noise(0.01),
        "uav_height_p95": height + draw_noise(1),
        "texture_contrast": 3.2 - 0.045 * height + draw_noise(0.12),
        TARGET: height + sites.hidden[site, block] + hidden + draw_noise(1.2),
    }
    return pd.DataFrame(columns | {name: columns[name].round(n) for name, n in DECIMALS.items()})


def _create_new_sites(count: int, rng: RandomState) -> Sites:
    names = [f"new{index + 1}" for index in range(count)]
    visible, hidden = rng.normal(0, 2, (2, count))
    return _create_sites(names, visible, hidden, rng.uniform(-0.1, 0.1, count), rng)


def _create_sites(
    names: list[str], visible: Floats, hidden: Floats, signature: Floats, rng: RandomState
) -> Sites:
    shape = (len(names), BLOCKS)
    return Sites(
        names,
        visible[:, None] + rng.normal((-6, -2, 2, 6), 1, shape),
        hidden[:, None] + rng.normal(0, 0.5, shape),
        signature,
    )


def _simulate_seasons(last: int, rng: RandomState) -> dict[int, tuple[float, float]]:
    """Extend `SEASONS` to the year `last` by a random walk."""
    seasons = dict(SEASONS)
    for year in range(max(SEASONS) + 1, last + 1):
        visible, hidden = rng.normal(seasons[year - 1], (2.5, 1.5))
        seasons[year] = (visible, hidden)
    return seasons


def _generate_ids(prefix: str, count: int, rng: RandomState) -> list[str]:
    """Return distinct ids that are independent of the row order."""
    width = 16**6 // count
    codes = rng.permutation(count) * width + rng.randint(0, width, count)
    return [f"{prefix}-{code:06x}" for code in codes.tolist()]
