# %% [markdown]
# # Portfolio: temporal transfer and drift
#
# You will assemble the evidence that a height model can, or cannot, be trusted next season. The
# data in `data/` are synthetic. If you started with a student id, they are yours alone.
#
# **What is marked is the files, not the cells.** The marker runs this notebook from top to bottom
# in a clean folder, with its own copy of `data/` and no network, and reads what it writes. Use
# labkit or plain pandas, and add, move or delete cells as you like. Open files by relative paths.
#
# | The notebook writes | Step | You write by hand | Step |
# |---|---|---|---|
# | `temporal_fold_registry.csv` | 4 | [drift.md](drift.md) | 11 |
# | `predictor_availability.csv`, `leak_hunt.csv` | 6 | [protocol_2026.md](protocol_2026.md) | 12 |
# | `temporal_validation_predictions.csv` | 8 | [challenge.md](challenge.md) | 3 |
# | `temporal_figure.png` | 9 | [interpretation.md](interpretation.md), 350–500 words | last |
# | `range_comparison.csv`, `temporal_validation_report.md` | 10 | [reflections.md](reflections.md) | last |
# | `drift_diagnosis.csv` | 11 | | |
#
# Each `lk.check` reads your files and tells you how they stand. Checks decide 80 of the 100 points,
# and your instructor marks the prose for the other 20.

# %% [markdown]
# ## 1. Open the ledger
#
# Run this cell as it is. Everything below stays in this one notebook, in the order in which you
# decided it: designs first, and scores only afterwards.

# %%
import pandas as pd

import labkit as lk

lk.prepare_data("temporal")
data = pd.read_csv("data/structured_validation_data.csv")
FEATURES = ["sentinel2_ndvi", "sentinel2_ndmi", "uav_height_p95", "texture_contrast"]
TARGET = "vegetation_height_cm"
data.head()

# %% [markdown]
# ## 2. Check the calendar
#
# Parse `observation_date`, and assert that every date falls in its row's `year`. Count the gaps
# too. Cloud may have hidden a few plots from the satellite: keep those rows, because the fixed
# model accepts missing values. If you use labkit, make your `study` here.

# %%
# BEGIN SOLUTION
data["observation_date"] = pd.to_datetime(data["observation_date"])
assert (data["observation_date"].dt.year == data["year"]).all()
study = lk.Study(
    data,
    TARGET,
    FEATURES,
    id="observation_id",
    time="observation_date",
    site="site",
    block="spatial_block",
)
data[FEATURES].isna().sum()
# END SOLUTION

# %% [markdown]
# ## 3. Declare the designs
#
# Make these four before you fit anything. Folds may have any names, and extra designs cost nothing.
#
# | `design` | What it must do |
# |---|---|
# | `random` | Shuffle all the rows, with any seed. A fold assesses between 5% and 50% of them. |
# | `chronological` | Train on all of 2023 and 2024, and assess all of 2025. |
# | `rolling_origin` | Two expanding folds, which assess all of 2024 and all of 2025. |
# | `new_site_future` | The challenge below. |

# %%
# BEGIN SOLUTION
folds = lk.random_holdout(study) + lk.chronological_holdout(study) + lk.rolling_origin(study)
# END SOLUTION

# %% [markdown]
# ### The independent challenge: a new site, in a later season
#
# The programme wants to predict a site that it has never visited, in a year that has not happened.
# Design that test from four sites and three years. Record your eight decisions in
# [challenge.md](challenge.md) **now**, while no score can sway you, and then build the folds.
#
# Any design passes if it has two folds or more, at least 10 rows in each role, no row assessed
# twice, every plot of a held-out site and year assessed, and training rows that come neither from
# an assessed site nor from the assessed year or later.
# If you conclude that the evidence is too thin, keep the folds in the registry and write
# "new_site_future: not estimable" in the report, with your reason, in place of its scores.

# %%
# BEGIN SOLUTION
folds = folds + lk.new_site_future(study)
folds.summary()
# END SOLUTION

# %% [markdown]
# ## 4. Save the registry
#
# Write `temporal_fold_registry.csv`, with a line for each row that a fold uses:
#
# `design, fold, observation_id, role, cutoff, year, site, spatial_block`
#
# `role` is `train` or `assess`. `cutoff` is the last date that training may draw on, such as
# `2024-12-31`; leave it empty for `random`. Add `held_out_site` and `held_out_period` where they apply.

# %%
# BEGIN SOLUTION
folds.save("temporal_fold_registry.csv")
# END SOLUTION
lk.check("registry")

# %% [markdown]
# ## 5. Prove the direction
#
# For each forward fold, assert that the latest training *date* comes before the earliest assessed
# one. An assertion on `year` alone would pass even if the dates were wrong.

# %%
# BEGIN SOLUTION
dates = data["observation_date"]
for fold in folds:
    if fold.design != "random":
        assert dates.iloc[fold.train].max() <= fold.cutoff < dates.iloc[fold.assess].min()
# END SOLUTION

# %% [markdown]
# ## 6. Audit the predictors
#
# `data/predictor_provenance.csv` has a record for each predictor in each season. Write
# `predictor_availability.csv` with one row for each of the four features, from its **2025** record:
#
# `feature, available_timestamp, source_acquisition_start, source_acquisition_end, processing_version, synthetic`
#
# Add a row each for `observation_date`, `x_m` and `y_m`. They need no timestamps, but `synthetic`
# must be `True`, so that nobody takes them for a real campaign.

# %%
provenance = pd.read_csv("data/predictor_provenance.csv")
# BEGIN SOLUTION
records = provenance[provenance["feature"].isin(FEATURES) & (provenance["year"] == 2025)]
context = pd.DataFrame({"feature": ["observation_date", "x_m", "y_m"]})
availability = pd.concat([records.drop(columns="year"), context]).assign(synthetic=True)
availability.to_csv("predictor_availability.csv", index=False)
# END SOLUTION
lk.check("audit.availability")

# %% [markdown]
# ### Your leak hunt
#
# The other eight predictors in that file are candidates for the next model. Some were not available
# in time for the rolling-origin folds: a training row's value must exist by the cut-off, and an
# assessed row's by its own `observation_date`. One late season is enough to rule a candidate out.
#
# Write `leak_hunt.csv` with the columns `feature` and `leaks` (`True` or `False`), for all eight.

# %%
candidates = sorted(set(provenance["feature"]) - set(FEATURES))
# BEGIN SOLUTION
audit = lk.audit_features(folds["rolling_origin"], provenance, features=candidates)
hunt = pd.DataFrame({"feature": candidates, "leaks": [name in audit.failed for name in candidates]})
hunt.to_csv("leak_hunt.csv", index=False)
# END SOLUTION
lk.check("audit.leak_hunt")

# %% [markdown]
# ## 7. Fit the baseline and the fixed model
#
# In each fold, use that fold's training rows and nothing else. The baseline is their mean height.
# The model is `lk.fixed_model()`, on `FEATURES` in that order, with no tuning or early stopping:
#
# ```python
# XGBRegressor(n_estimators=200, learning_rate=0.05, max_depth=3, min_child_weight=3, reg_lambda=1,
#              subsample=1, colsample_bytree=1, max_bin=512, random_state=42, n_jobs=1)
# ```

# %%
# BEGIN SOLUTION
result = lk.evaluate(study, folds)
result.metrics.round(2)
# END SOLUTION

# %% [markdown]
# ## 8. Save the predictions
#
# Write `temporal_validation_predictions.csv`, with one line for each assessed row of each fold:
#
# `design, fold, observation_id, observation_date, year, site, spatial_block, observed, prediction, baseline, residual`
#
# Residual = prediction − observed. Keep at least two decimals: the check refits the model on *your*
# registry, and compares to within 0.01 cm.

# %%
# BEGIN SOLUTION
result.save("temporal_validation_predictions.csv")
# END SOLUTION
lk.check("predictions")

# %% [markdown]
# ## 9. Look at the folds one by one
#
# Plot each fold's error on its own, and the residuals by year. Save one of those figures, or the
# fold diagram, as `temporal_figure.png`.

# %%
# BEGIN SOLUTION
figure = lk.plot_metrics(result)
figure.savefig("temporal_figure.png")
# END SOLUTION
lk.check("notebook.figure")

# %%
# BEGIN SOLUTION
lk.plot_residuals(result, by="year")
# END SOLUTION

# %% [markdown]
# ## 10. Compare the past with the future, and report
#
# Write `range_comparison.csv`, with one row for each feature and for the target. Training is 2023
# and 2024, and 2025 is assessed. Keep at least two decimals.
#
# `column, train_min, train_max, assess_min, assess_max`

# %%
# BEGIN SOLUTION
lk.drift_table(folds["chronological"]).to_csv("range_comparison.csv", index=False)
# END SOLUTION

# %% [markdown]
# Now write `temporal_validation_report.md`, with your drift diagnostics and a Markdown table:
#
# `design, fold, n_train, n_assess, mae, rmse, bias, baseline_mae, skill`
#
# It needs a row for every fold. A design with several folds also needs a row whose fold is `pooled`,
# scored over all of its rows together. Bias is the mean residual (say so in the report if you use
# observed − prediction), and skill is 1 − MAE / baseline MAE. Keep two decimals, and give no score
# for 2026.
#
# The drift diagnostics are the range comparison above, as a second Markdown table with the same
# rows and columns. `lk.write_report` includes it. Your instructor reads the report's prose beside
# your interpretation.

# %%
# BEGIN SOLUTION
lk.write_report(result, "temporal_validation_report.md", title="Temporal transfer and drift")
# END SOLUTION
lk.check("audit.ranges")
lk.check("report")

# %% [markdown]
# ## 11. Diagnose your drift case
#
# `data/drift_case.csv` is a second survey, with metadata. Several things changed in 2025, and exactly
# one of them damaged the model. Find it as lesson 3 did, and write `drift_diagnosis.csv` with one
# row and a column `mechanism`: `phenology`, `management`, `sensor` or `environmental`.
#
# Then, in [drift.md](drift.md), give your evidence and a paragraph on each of the four mechanisms.

# %%
case = pd.read_csv("data/drift_case.csv")
# BEGIN SOLUTION
case_study = lk.Study(case, TARGET, FEATURES, id="observation_id", time="observation_date")
errors = lk.evaluate(case_study, lk.chronological_holdout(case_study)).predictions
past, now = case[case["year"] < 2025], case[case["year"] == 2025]
error = now["observation_id"].map(errors.set_index("observation_id")["residual"].abs())
changed = {
    "phenology": now["day_of_year"] > past["day_of_year"].max() + 7,
    "management": ~now["management"].isin(past["management"]),
    "sensor": ~now["processing_version"].isin(past["processing_version"]),
    "environmental": now["soil_moisture_pct"] > past["soil_moisture_pct"].max() + 2,
}
extra = pd.Series(
    {name: error[rows].mean() - error[~rows].mean() for name, rows in changed.items()}
)
diagnosis = pd.DataFrame({"mechanism": [extra.idxmax()], "extra_mae_cm": [extra.max()]})
diagnosis.to_csv("drift_diagnosis.csv", index=False)
# END SOLUTION
lk.check("audit.drift_case")

# %% [markdown]
# ## 12. Plan 2026, interpret and reflect
#
# Write these in their own files, which running the notebook never touches. Replace every
# placeholder, and keep the headings.
#
# - [protocol_2026.md](protocol_2026.md): how you would monitor the model. Invent no 2026 score.
# - [interpretation.md](interpretation.md): 350 to 500 words, not counting headings.
# - [reflections.md](reflections.md): five short answers.

# %%
lk.check("writing")

# %% [markdown]
# ## Hand in
#
# Choose **Kernel ▸ Restart Kernel and Run All Cells**. The next cell saves your open files, and
# shows your marks so far and the next thing to do. Run it as often as you like.

# %% tags=["skip-execution"]
import labkit as lk

lk.show_marks()

# %% [markdown]
# The last cell runs your notebook in a clean folder, as the marker will, and gives you the zip to
# hand in. You can hand in unfinished work: whatever the notebook writes before an error is still
# marked. The marker skips these two cells.

# %% tags=["skip-execution"]
import labkit as lk

lk.create_submission()
