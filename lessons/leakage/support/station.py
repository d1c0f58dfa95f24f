"""The lesson's table: five summers at one of Seoul's weather stations."""

import pandas as pd

import labkit as lk

COLUMNS = {"LDAPS_Tmax_lapse": "forecast", "LDAPS_RHmin": "humidity", "Next_Tmax": "tmax"}


def load_station() -> pd.DataFrame:
    """Return each day's maximum temperature, and what was forecast for it the day before."""
    rows = lk.load_fixture("seoul").query("station == 18").dropna(subset=list(COLUMNS))
    table = rows[list(COLUMNS)].rename(columns=COLUMNS)
    table.insert(0, "date", rows["Date"] + pd.Timedelta(days=1))
    return table.reset_index(drop=True)
