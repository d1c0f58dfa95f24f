"""Imported once by the fork server, so that no kernel or worker pays for these imports.

Nothing here may start a thread, load a rubric or import matplotlib_inline. That includes OpenMP's
threads, without which a forked process would deadlock in its first parallel region.
"""

import importlib
import io

import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from xgboost import XGBRegressor

import labkit
from labkit.grading.environment import get_versions

LIBRARIES = """
    numpy.random scipy.stats matplotlib.pyplot sklearn.compose sklearn.ensemble sklearn.impute
    sklearn.metrics sklearn.model_selection sklearn.pipeline pandas.plotting._matplotlib
    copydetect.utils labkit.execution.client labkit.grading.worker
"""

for name in LIBRARIES.split():
    importlib.import_module(name)
for name in dir(labkit):
    getattr(labkit, name)

# The first call of each of these imports modules and fills caches that later calls reuse.
get_versions()
table = pd.DataFrame({"x": [0.5, 1.5]})
table.to_csv(), table.to_html(), table.to_string(), table.to_markdown()
for model in (Ridge(), XGBRegressor(n_estimators=1, n_jobs=1)):
    model.fit(table, table["x"]).predict(table)
figure = Figure(layout="constrained")
figure.subplots().plot(table["x"])
figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
