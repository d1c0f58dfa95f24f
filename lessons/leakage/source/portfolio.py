# %% [markdown]
# # Leakage portfolio: the notebook that you inherited
#
# On 1 June each year, a farmers' cooperative forecasts how tall the grass in its meadows will be in
# August. The analyst who built the forecast has left, and the notebook below is now yours. Its score
# is excellent. It also has **three leaks**, and your neighbour's are probably not the same.
#
# Find them, and repair the forecast. You may change any cell, and use any model and features. The
# rule is that of the lesson: **the prediction for a year may use that year's weather, and anything
# from earlier years, but nothing else.**
#
# The marker never reads your code. It runs your notebook several times, on changed data.
#
# | It checks that | How |
# |---|---|
# | Each leak is gone | It changes later heights, rainfall and temperatures. Earlier predictions must not move |
# | Your stated error is true | It scores your predictions for 2024 and 2025 |
# | The forecast is still useful | It puts in the final weather for 2026, and scores you on heights that only it has |
#
# To be useful, your mean absolute error (MAE) must be at least 10% below that of the **naive
# forecast**, each plot's mean height in earlier years. A model that cannot do this in 2024 and 2025
# earns little for having no leaks.
#
# Checks decide 80 of the 100 points, and your instructor marks [handover.md](handover.md) for
# the other 20.
#
# > **Data:** simulated. `data/meadow.md` says when each column becomes known.

# %% [markdown]
# ## 1. The inherited notebook
#
# Run it as it is first, and note its score. Keep reading the table from `data/meadow.csv`, since
# that is the file that the marker changes, and compute everything from it: a saved copy, or a
# typed-in figure for each site, can hide a leak but does not repair it.

# %%
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import labkit as lk

lk.prepare_data("leakage")  # puts ./data here if it is missing
data = pd.read_csv("data/meadow.csv").sort_values(["plot", "year"], ignore_index=True)
data["site_year"] = data["site"] + data["year"].astype(str)
data.groupby("year")[["rain_mm", "temperature_c", "height_cm"]].mean().round(1)

# %%
# Feature: water in the soil
# BEGIN SOLUTION
last_spring = data.groupby("plot")["rain_mm"].shift(1)
data["water"] = data["rain_mm"] + 0.25 * last_spring.fillna(230)
# END SOLUTION

# %%
# Feature: heat stress
# BEGIN SOLUTION
normal = data[data["year"] < 2024].groupby("site")["temperature_c"].mean()
data["heat"] = (data["temperature_c"] - data["site"].map(normal)).clip(lower=0)
# END SOLUTION


# %%
# Ridge regression. Each site and year has a term for what the gauges miss, such as hail or voles.
def make_model():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, ["rain_mm", "water", "heat", "usual", "elevation_m"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["site_year"]),
    )
    return make_pipeline(columns, Ridge(alpha=2))


# %%
# Add how tall the grass usually grows, then fit and predict
# BEGIN SOLUTION
heights = data.groupby("plot")["height_cm"]
data["usual"] = heights.transform(lambda s: s.shift(1).expanding().mean())
for year in (2024, 2025, 2026):
    train, is_year = data[data["year"] < year], data["year"] == year
    model = make_model().fit(train, train["height_cm"])
    data.loc[is_year, "prediction"] = model.predict(data[is_year])
# END SOLUTION

# %%
# The marker needs a prediction for every plot in 2024, 2025 and 2026.
forecast = data[data["year"] >= 2024]
forecast[["record_id", "prediction"]].to_csv("leakage_predictions.csv", index=False)

mae = (forecast["prediction"] - forecast["height_cm"]).abs().mean()
print(f"MAE in 2024 and 2025: {mae:.2f} cm")

# %% [markdown]
# ## 2. Audit, repair, and audit again
#
# Save the notebook, and run the next cell. It audits the saved file, which takes about a minute.

# %% tags=["skip-execution"]
roles = {"target": "height_cm", "id": "record_id", "time": "year"}
lk.audit("checkpoint.ipynb", "data/meadow.csv", predictions="leakage_predictions.csv", **roles)

# %% [markdown]
# The audit names the first cell in which an earlier row depends on later data. Repair that cell,
# save, and audit again, since one leak can hide another. Note what you find and how the score
# changes: you need both in section 4. Expect the score to get worse.
#
# The checks below confirm that your forecast is complete and useful. They cannot see a leak.

# %%
lk.check("predictions.coverage")
lk.check("predictions.skill")

# %% [markdown]
# ## 3. State the error
#
# What error should the cooperative expect in 2026? Write `leakage_report.md`, with the MAE of your
# repaired predictions for 2024 and 2025, to two decimals, on a line such as `Expected MAE: 1.23`.

# %%
# BEGIN SOLUTION
Path("leakage_report.md").write_text(f"Expected MAE: {mae:.2f} cm\n")
# END SOLUTION

# %% [markdown]
# ## 4. Write the note
#
# Write 150 to 350 words in [handover.md](handover.md).

# %%
lk.check("writing")

# %% [markdown]
# ## Hand in
#
# Choose **Kernel ▸ Restart Kernel and Run All Cells**. The next cell saves your open files, and
# shows your marks so far. It reruns nothing, so most rules wait for the last cell.

# %% tags=["skip-execution"]
import labkit as lk

lk.show_marks()

# %% [markdown]
# The last cell runs your notebook on changed data, as the marker will, which takes up to a minute.
# It shows your marks, and gives you the zip to hand in. You can hand in unfinished work. The marker
# skips these two cells, and the audit's.

# %% tags=["skip-execution"]
import labkit as lk

lk.create_submission()
