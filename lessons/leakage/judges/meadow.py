"""The simulated survey: each student's table, and the season that only the marker has."""

import numpy as np
import pandas as pd

from labkit.checks import student_seed
from labkit.datasets import SEED, make_random_state

DATA_FILE = "meadow.csv"
ID, TARGET, RAIN, TEMPERATURE = "record_id", "height_cm", "rain_mm", "temperature_c"
TEST_YEARS, FORECAST_YEAR = (2024, 2025), 2026
YEARS = range(2016, FORECAST_YEAR + 1)
SITE_COUNT, PLOTS_PER_SITE, GAPS_PER_YEAR = 16, 6, 6
PLOT_COUNT = SITE_COUNT * PLOTS_PER_SITE


def create_random_state(student: str | None, label: str) -> np.random.RandomState:
    """Return the stream `label` of `student`. Every draw in this module comes from here."""
    seed = student_seed(student, wide=True) if student else SEED
    return make_random_state(seed, f"leakage {label}")


def simulate_meadow(student: str | None, *, for_marker: bool = False) -> pd.DataFrame:
    """Return the survey. The marker's has other weather in FORECAST_YEAR, with the same gaps."""
    random = create_random_state(student, "plots")
    elevation = 600 + _draw_anomalies(random, 150, 25)
    fertility = _draw_anomalies(random, 3, 5)
    sites, numbers = np.divmod(np.arange(PLOT_COUNT), PLOTS_PER_SITE)
    plots = pd.DataFrame({"site": [chr(ord("A") + site) for site in sites]})
    plots["plot"] = plots["site"] + (numbers + 1).astype(str)
    plots["elevation_m"] = elevation.round().astype(int)
    seasons, previous_rain = [], _draw_anomalies(random, 30, 30)
    for year in YEARS:
        is_hidden = for_marker and year == FORECAST_YEAR
        weather = create_random_state(student, "marker" if is_hidden else str(year))
        rain, warmth = _draw_anomalies(weather, 30, 30), _draw_anomalies(weather, 0.9, 0.8)
        height = 60 + fertility + 0.2 * rain + 0.05 * previous_rain - 4 * warmth.clip(0)
        height += _draw_anomalies(weather, 3.5, 1.5)
        season = plots.assign(year=year)
        season[RAIN] = (230 + rain).round(1)
        season[TEMPERATURE] = (11 - 0.002 * (elevation - 600) + warmth).round(2)
        season[TARGET] = height.clip(2).round(1) if year < FORECAST_YEAR or for_marker else np.nan
        for column in (RAIN, TEMPERATURE):
            season.loc[random.permutation(PLOT_COUNT)[:GAPS_PER_YEAR], column] = np.nan
        seasons.append(season)
        previous_rain = rain
    table = pd.concat(seasons, ignore_index=True)
    table[ID] = table["plot"] + "-" + table["year"].astype(str)
    return table[[ID, "year", "site", "plot", "elevation_m", RAIN, TEMPERATURE, TARGET]]


def _draw_anomalies(random: np.random.RandomState, site_sd: float, plot_sd: float) -> np.ndarray:
    """Draw a value per plot: a part that its site shares, and a part of its own."""
    shared = random.normal(0, site_sd, SITE_COUNT).repeat(PLOTS_PER_SITE)
    return shared + random.normal(0, plot_sd, PLOT_COUNT)
