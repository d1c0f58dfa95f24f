import numpy as np
import pandas as pd
import pytest

import labkit as lk


@pytest.fixture(scope="session")
def plots():
    """Three sites, observed monthly for three years. One gap in `rain` is in the last year."""
    random = np.random.default_rng(0)
    dates = pd.date_range("2021-01-05", periods=36, freq="30D")
    table = pd.MultiIndex.from_product([dates, list("ABC")], names=["date", "site"]).to_frame(False)
    table.insert(0, "plot", [f"P{number}" for number in range(len(table))])
    table["year"] = table["date"].dt.year
    table["ndvi"] = random.uniform(0.2, 0.9, len(table)).round(3)
    table["rain"] = random.uniform(5, 50, len(table)).round(1)
    table.loc[97, "rain"] = np.nan
    table["height"] = (40 * table["ndvi"] + random.normal(10, 2, len(table))).round(2)
    return table


@pytest.fixture(scope="session")
def study(plots):
    return lk.Study(plots, "height", id="plot", time="date")
