"""The capstone's real table, and the models that a student may pick for it."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import pandas as pd

import labkit as lk

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

TARGET, FORECAST, LEAK = "Next_Tmax", "LDAPS_Tmax_lapse", "Next_Tmin"
# A short list, because the marker must be able to refit the choice without running student code.
MODELS = ("fixed", "ridge", "splines")


def load_seoul() -> pd.DataFrame:
    """Return the Seoul table as published, including its footers, with an id for each row."""
    return _load_with_ids().copy()


def list_predictors(table: pd.DataFrame) -> list[str]:
    """Return the columns that are known when the forecast is issued."""
    return list(table.columns.drop(["record_id", "station", "Date", TARGET, LEAK]))


def candidate_model(name: str) -> BaseEstimator:
    """Create the "fixed" XGBoost model, "ridge" regression, or ridge on smooth "splines".

    The last two impute medians and transform each feature, from their training rows alone.
    """
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import SplineTransformer, StandardScaler

    if name not in MODELS:
        raise lk.LabkitError(
            f"There is no candidate model {name!r}. Choose from: {', '.join(MODELS)}."
        )
    if name == "fixed":
        return lk.fixed_model()
    scale = StandardScaler() if name == "ridge" else SplineTransformer(n_knots=4)
    return make_pipeline(SimpleImputer(strategy="median"), scale, Ridge())


@cache
def _load_with_ids() -> pd.DataFrame:
    table = lk.load_fixture("seoul")
    station = table["station"].map("{:02.0f}".format)
    table.insert(0, "record_id", "s" + station + table["Date"].dt.strftime("-%Y%m%d"))
    return table
