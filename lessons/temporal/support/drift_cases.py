"""Surveys in which one of four mechanisms causes drift in the last season, with two distractors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import RandomState

from labkit import LabkitError
from labkit.datasets import (
    BLOCKS,
    DECIMALS,
    FEATURES,
    SEASONS,
    SEED,
    TARGET,
    create_known_sites,
    make_random_state,
    simulate_survey,
)

METADATA = {
    "phenology": "day_of_year",
    "management": "management",
    "sensor": "processing_version",
    "environmental": "soil_moisture_pct",
}
"""The column that records each mechanism."""
MECHANISMS = tuple(METADATA)

# What each mechanism adds to NDVI, NDMI, UAV height, texture and the true height.
_EFFECTS = {
    "phenology": (-0.16, -0.01, -5.5, 0.25, 0),  # a browned, thin canopy that is just as tall
    "management": (0, 0, 0, 0, -6),  # cattle leave the tussocks that the sensors see
    "sensor": (0.09, 0, 8, 0, 0),  # a new calibration of the same vegetation
    "environmental": (0.17, 0.02, 18, -0.7, 18),  # real growth, beyond all that came before
}
_PRACTICE_MECHANISMS = {
    "A": "sensor",
    "B": "management",
    "C": "phenology",
    "D": "environmental",
    "E": "management",
}


@dataclass(frozen=True, eq=False)
class DriftCase:
    """A survey with its metadata, and the mechanism that was injected into it."""

    table: pd.DataFrame
    mechanism: str

    def __repr__(self) -> str:
        return f"<Drift case of {len(self.table)} rows>"  # showing a case must not solve it


def drift_case(seed: int = SEED) -> DriftCase:
    """Generate a student's own case."""
    rng = make_random_state(seed, "drift case")
    return _inject_drift(MECHANISMS[rng.randint(len(MECHANISMS))], seed, rng)


def practice_case(letter: str) -> DriftCase:
    """Generate one of the cases "A" to "E" that the lessons use. None of them is any student's."""
    if letter not in _PRACTICE_MECHANISMS:
        raise LabkitError(
            f"There is no practice case {letter!r}. Choose from: {', '.join(_PRACTICE_MECHANISMS)}."
        )
    return _inject_drift(
        _PRACTICE_MECHANISMS[letter], SEED, make_random_state(SEED, f"practice case {letter}")
    )


def _inject_drift(mechanism: str, seed: int, rng: RandomState) -> DriftCase:
    # The seasons are alike, so that the injected mechanism is the only thing to find.
    table = simulate_survey(
        create_known_sites(seed), dict.fromkeys(SEASONS, (0, 0)), rng, prefix="case"
    )
    distractors = rng.permutation([name for name in MECHANISMS if name != mechanism])[:2].tolist()
    changed = dict.fromkeys(MECHANISMS, np.zeros(len(table), bool))
    changed |= zip([mechanism, *distractors], _select_three_halves(table, rng), strict=True)

    # Metadata that has not changed must stay within its earlier range, even by chance.
    dates = _align_last_season_dates(table) + changed["phenology"] * np.timedelta64(56, "D")
    moisture = rng.randint(22, 35, len(table)) + 20 * changed["environmental"]
    effects = np.outer(_EFFECTS[mechanism], changed[mechanism])
    measured = {
        name: (table[name].to_numpy() + effect).round(DECIMALS[name])
        for name, effect in zip([*FEATURES, TARGET], effects, strict=True)
    }
    table = table.assign(
        **measured,
        observation_date=dates.astype("datetime64[us]"),
        day_of_year=dates.dt.day_of_year.astype(np.int64),
        management=np.where(changed["management"], "grazed", "ungrazed"),
        processing_version=np.where(changed["sensor"], "v3.0", "v2.1"),
        soil_moisture_pct=moisture.astype(np.int64),
    )
    return DriftCase(table, mechanism)


def _align_last_season_dates(table: pd.DataFrame) -> pd.Series:
    """Return the dates, with each block's last visit moved to the anniversary of its first."""
    dates = table["observation_date"]
    first = dates.groupby(table["spatial_block"]).transform("min")
    anniversary = first + pd.DateOffset(years=max(SEASONS) - min(SEASONS))
    return dates.mask(table["year"] == max(SEASONS), anniversary)


def _select_three_halves(table: pd.DataFrame, rng: RandomState) -> list[np.ndarray]:
    """Return three masks of half of the last season, each balanced across sites and block heights.

    Any two share exactly half of their blocks. A distractor therefore has as many affected plots
    outside it as inside, and is uncorrelated with the real mechanism's error.
    """
    site, block = divmod(pd.factorize(table["spatial_block"])[0], BLOCKS)
    last = (table["year"] == max(SEASONS)).to_numpy()
    contrasts = np.array([(1, 1, -1, -1), (1, -1, 1, -1), (1, -1, -1, 1)])
    pairs = zip(rng.permutation(contrasts), rng.permutation(contrasts), strict=True)
    return [
        last & (across[site] * within[block] == rng.choice((-1, 1))) for across, within in pairs
    ]
