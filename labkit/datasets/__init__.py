"""The fixtures, and the generators that modules share."""

from labkit.datasets.bundle import FIXTURES
from labkit.datasets.fixtures import load_fixture
from labkit.datasets.vegetation import (
    BLOCKS,
    DECIMALS,
    FEATURES,
    FIRST_VISIT,
    SEASONS,
    SEED,
    TARGET,
    create_known_sites,
    fresh_plots,
    make_random_state,
    simulate_survey,
    vegetation,
    vegetation_study,
    with_leaks,
)

__all__ = [
    "BLOCKS",
    "DECIMALS",
    "FEATURES",
    "FIRST_VISIT",
    "FIXTURES",
    "SEASONS",
    "SEED",
    "TARGET",
    "create_known_sites",
    "fresh_plots",
    "load_fixture",
    "make_random_state",
    "simulate_survey",
    "vegetation",
    "vegetation_study",
    "with_leaks",
]
