# %% [markdown]
# # Capstone portfolio: a claim that you can defend
#
# Seoul's forecasting office wants to correct its forecast of tomorrow's maximum temperature,
# `Next_Tmax`. You choose how the model will be used, and which model it is. You are marked on
# whether your evidence supports *that* claim, and never on how small your error is.
#
# The marker runs this notebook in a clean folder, and reads the four files that it writes. Checks
# decide 80 of the 100 points, and your instructor marks [memo.md](memo.md) for the other 20.
#
# > **Data:** Cho, Yoo, Im and Cha (2020), CC BY 4.0. See `data/seoul_temperature.md`.

# %%
import json
from pathlib import Path

import labkit as lk

lk.prepare_data("capstone")  # puts ./data and ./support here if they are missing
from support.seoul import candidate_model

data = lk.read_table("data/seoul_temperature.csv")
data.columns

# %% [markdown]
# ## 1. Declare, before you fit
#
# Write `deployment.json`, as `{"claim": ..., "model": ..., "features": [...]}`.
#
# | `claim` | The model will |
# |---|---|
# | `known_site_represented_time` | Fill gaps in the record of existing stations |
# | `new_site_represented_time` | Reconstruct past summers where there was no station |
# | `known_site_future` | Forecast next summer at existing stations |
# | `new_site_future` | Forecast next summer at a new station |
#
# `model` is `fixed` (XGBoost), `ridge` (linear) or `splines` (smooth curves), and
# `candidate_model(name)` builds it. Leave its settings alone, because the marker refits it.
#
# `features` are any of the table's predictors, in the order in which you fit them. The id, station
# and date are not predictors, and neither is anything that is unknown when the forecast is issued.
#
# If you compare models or features, do it in this notebook, on rows that your claim's design never
# assesses. The marker runs the notebook again with other values of `Next_Tmax` in the assessed
# rows, and your declaration must not change. If your design assesses every row, choose without
# comparing. Your marks so far rerun nothing, so this rule waits there; the last cell decides it.

# %%
# BEGIN SOLUTION
features = list(data.columns.drop(["record_id", "station", "Date", "Next_Tmax", "Next_Tmin"]))
declaration = {"claim": "known_site_future", "model": "ridge", "features": features}
Path("deployment.json").write_text(json.dumps(declaration))
# END SOLUTION
lk.check("audit.declaration")

# %% [markdown]
# ## 2. Design the test
#
# Write `capstone_fold_registry.csv`, with `design, fold, record_id, role, cutoff, year, station`.
# It needs:
#
# - a design called `random`, as the comparison, whose folds each assess 5% to 50% of the rows;
# - a design, under any name, whose rows test your claim and assess at least 300 rows. For a claim
#   about the future, its folds must run forward and state a `cutoff`: the last date that training
#   may draw on.
#
# That design may not choose its rows. For a claim about the future, it assesses every row from its
# first assessed summer on, at every station. For a new station in past summers, it assesses every
# row. To fill gaps, it assesses every row or a random sample.
#
# `role` is `train` or `assess`. Use every row that has a station, a date and a target, even if its
# predictors have gaps, and no others. Every design in the file needs predictions and scores, up to
# 100 folds in all.

# %%
# BEGIN SOLUTION
study = lk.Study(data, "Next_Tmax", features, id="record_id", time="Date", site="station")
folds = lk.random_holdout(study) + lk.rolling_origin(study)
folds.save("capstone_fold_registry.csv")
# END SOLUTION
lk.check("registry")

# %% [markdown]
# ## 3. Predict
#
# Write `capstone_predictions.csv`, with a line for each assessed row of each fold:
#
# `design, fold, record_id, Date, year, station, observed, prediction, baseline, residual`
#
# The baseline is the fold's training mean, and residual = prediction − observed. Keep at least two decimals.

# %%
# BEGIN SOLUTION
result = lk.evaluate(study, folds, candidate_model(declaration["model"]))
result.save("capstone_predictions.csv")
# END SOLUTION
lk.check("predictions")
lk.check("audit.leak")

# %% [markdown]
# ## 4. Report
#
# Write `capstone_report.md`. It needs the table `design, fold, n_train, n_assess, mae, rmse, bias,
# baseline_mae, skill`, with a row for each fold and a `pooled` row for each design that has several.
#
# It also needs two lines, to two decimals, from all the assessed rows of your claim's design. The
# second scores `LDAPS_Tmax_lapse` wherever that is present.
#
# ```
# Expected MAE: 1.23
# Raw forecast MAE: 1.23
# ```

# %%
# BEGIN SOLUTION
rows = result.predictions.query("design == 'rolling_origin'")
rows = rows.merge(data[["record_id", "LDAPS_Tmax_lapse"]])
expected = rows["residual"].abs().mean()
raw = (rows["LDAPS_Tmax_lapse"] - rows["observed"]).abs().mean()
promise = f"Expected MAE: {expected:.2f}\n\nRaw forecast MAE: {raw:.2f}"
lk.write_report(result, "capstone_report.md", sections={"Deployment": promise})
# END SOLUTION
lk.check("report")

# %% [markdown]
# ## 5. Write the memo
#
# Write 200 to 400 words in [memo.md](memo.md).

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
