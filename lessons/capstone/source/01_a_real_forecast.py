# %% [markdown]
# # Capstone: a real forecast
#
# Every afternoon, a weather model forecasts tomorrow's maximum temperature for Seoul. It is off by
# about a degree and a half. Could machine learning correct it? This time nobody planted the
# patterns, and no simulated truth will tell you whether you were right. The design is all you have.
#
# **After this lesson you can**
#
# - get a published table ready for validation, and account for every row that you leave out;
# - find a leak by asking when each column becomes known;
# - judge a model against the forecast that it is meant to replace;
# - turn one intended use into a claim, a design and an honest figure with its uncertainty.
#
# Allow about 45 minutes, after the temporal module.
#
# > **Data:** 25 stations over five summers, from Cho, Yoo, Im and Cha (2020), with observations and
# > forecasts by the Korea Meteorological Administration. Licence CC BY 4.0; we added `record_id`.
# > `data/seoul_temperature.md` describes the columns.
#
# > **On a hosted notebook service?** Upload the wheel of labkit that your instructor gave you, and
# > first run `%pip install FILE` in a new cell, with its file name.

# %% [markdown]
# ## Read the whole table, to its last line
#
# A row is one station on one day. It holds that day's weather, the weather model's forecast for the
# next day (`LDAPS_...`), and what then happened (`Next_...`).

# %%

import labkit as lk

lk.prepare_data("capstone")
data = lk.read_table("data/seoul_temperature.csv")
data[["record_id", "station", "Date", "LDAPS_Tmax_lapse", "Next_Tmax", "Next_Tmin"]].tail(4)

# %% [markdown]
# The last two rows have no station and no date. Someone appended each column's minimum and maximum
# to the file. They look like measurements to any model, and `head()` would never have shown them.
#
# ### Exercise 1: how many rows can be assessed?
#
# A row is usable if it has a station, a date and the target, `Next_Tmax`. Count them with pandas.

# %%
usable_rows = len(data.dropna(subset=["station", "Date", "Next_Tmax"]))  # SOLUTION
lk.check("usable_rows")

# %% [markdown]
# A `Study` sets the same rows aside, and says why. It keeps rows whose *predictors* have gaps: the
# forecast is needed on those days too, and dropping them would make the job look easier than it is.

# %%
roles = {"id": "record_id", "time": "Date", "site": "station"}
everything = lk.Study(data, target="Next_Tmax", **roles)
everything.left_out["reason"].value_counts()

# %% [markdown]
# ## A leak in plain sight
#
# We named no features, so the study took every other column.
#
# **Quiz.** One of them must go. Which?
#
# - **A.** `LDAPS_Tmax_lapse`, because it is so close to the target
# - **B.** `Next_Tmin`, the next day's minimum
# - **C.** `Present_Tmax`, because it was yesterday's target

# %%
quiz_leak = "B"  # SOLUTION
lk.check("quiz_leak")

# %% [markdown]
# **Predict.** How much will the shuffled error rise without the leak?

# %%
features = [name for name in everything.features if name != "Next_Tmin"]
study = lk.Study(data, target="Next_Tmax", features=features, **roles)

for name, each in {"with the leak": everything, "without it": study}.items():
    mae = lk.evaluate(each, lk.random_holdout(each)).metrics["mae"].item()
    print(f"MAE {name}: {mae:.2f} °C")

# %% [markdown]
# By only a few hundredths of a degree. No score would have warned you, and yet the leaky model
# could never be run. You find a leak by asking *when*, not by looking at *how much*.

# %% [markdown]
# ## A score that is too good
#
# Beating the training mean is easy here. The real rival is the raw forecast, which the office
# already has for free. A few rows have no forecast, so we score both on the rows that have one.


# %%
def pair_errors(result):
    rows = result.predictions.merge(data[["record_id", "LDAPS_Tmax_lapse"]].dropna())
    forecast_error = rows["LDAPS_Tmax_lapse"] - rows["observed"]
    return rows.assign(model=rows["residual"].abs(), forecast=forecast_error.abs())


def compare_errors(rows, by="design"):
    table = rows.groupby(by, sort=False)[["model", "forecast"]].mean()
    return table.assign(cut=1 - table["model"] / table["forecast"])


# %%
shuffled = lk.random_folds(study)
compare_errors(pair_errors(lk.evaluate(study, shuffled))).round(2)

# %% [markdown]
# The model cuts the forecast's error by about 35%. That would be worth a press release.
#
# **Predict.** Take an assessed row. How often is the *same day*, at another station, in training?

# %%
train, assess = next(shuffled.split())
same_day = data["Date"].iloc[assess].isin(data["Date"].iloc[train])
print(f"Assessed rows whose day is in training: {same_day.mean():.0%}")

# %% [markdown]
# Always. When the weather model misjudges a day, it misjudges it for the whole city. The trees can
# recognise the day from its cloud and wind, and look up its error at the other stations. Tomorrow,
# no station will have reported yet.

# %% [markdown]
# ## The repair: one design for each claim
#
# We hold out stations in five groups for the represented summers, and one by one for 2017.
#
# **Predict.** Which will cost more, a new station or a new summer?

# %%
folds = (
    shuffled
    + lk.leave_group_out(study, by="site", n_folds=5)
    + lk.rolling_origin(study)
    + lk.new_site_future(study)
)
result = lk.evaluate(study, folds, baseline="LDAPS_Tmax_lapse")
lk.claim_matrix(result)

# %%
paired = pair_errors(result)
comparison = compare_errors(paired)
comparison.round(2)

# %% [markdown]
# The skill in the matrix looks healthy everywhere, but only because its baseline is the training
# mean. Against the raw forecast, the cut runs from 35% down to 4%.
#
# Those rows cover different summers, though: five for the first two designs, four for rolling
# origin's 12%, and 2017 alone for the last. To see what each kind of novelty costs, compare them on
# the same rows.

# %%
compare_errors(paired.query("year == 2017")).round(3)

# %% [markdown]
# In 2017, shuffling promises a cut of 28%. A new station leaves 22%, a new summer 9%, and both
# together 4%. So a new summer costs far more. Stations share their weather, and a new one is barely
# new.
#
# ## How sure is the 4%?
#
# The matrix gives that claim no interval, because it rests on one summer. We can still ask how much
# luck there is *within* that summer. A **bootstrap** redraws the data many times, with replacement.
# We redraw whole days, since the stations share each day's weather.
#
# **Predict.** Will the interval exclude zero?

# %%
import numpy as np

hardest = paired.query("design == 'new_site_future'")
days = hardest.groupby("Date")[["model", "forecast"]].sum().to_numpy()
draws = np.random.RandomState(0).randint(len(days), size=(10_000, len(days)))
model_total, forecast_total = days[draws].sum(axis=1).T
low, high = np.quantile(1 - model_total / forecast_total, [0.025, 0.975])
print(f"95% interval for the cut in 2017: {low:+.0%} to {high:+.0%}")

# %% [markdown]
# It runs from −8% to +16%, and even that is too narrow if anything: it treats neighbouring days as
# independent, and leaves out how much summers differ. **At a new station in a new summer, we have
# not shown that the model beats the raw forecast at all.** At known stations there are four summers
# of evidence, and even there the gain's interval in the matrix includes zero.
#
# A pooled figure can hide a lot, so look at the stations one by one.

# %%
stations = compare_errors(hardest, by="station")
plot = lk.Plot(
    alt="Model against forecast error at 25 held-out stations. Points fall on both sides of equality."
)
axes = plot.subplots()
axes.axline((1.4, 1.4), slope=1, color=lk.COLOURS["grey"], label="no better, no worse")
axes.scatter(
    stations["forecast"], stations["model"], color=lk.COLOURS["orange"], label="a station in 2017"
)
axes.set(xlabel="Raw forecast MAE (°C)", ylabel="Model MAE (°C)")
axes.legend()
plot

# %% [markdown]
# ### Exercise 2: who would be better off?
#
# At what share of the 25 stations does the model beat the raw forecast? Use `stations`.

# %%
share_improved = (stations["model"] < stations["forecast"]).mean()  # SOLUTION
lk.check("share_improved")

# %% [markdown]
# The model helps where the forecast was poor, and harms where it was already good. And all 25
# folds assess the same summer, so they are not 25 independent tests of the future.
#
# **Quiz.** The office will open a station next summer, and asks what to expect. What do you say?
#
# - **A.** An error of about 1.0 °C, as for held-out stations
# - **B.** About 1.4 °C, not clearly better than the raw forecast, on the evidence of one summer
# - **C.** The mean of the four designs

# %%
quiz_expectation = "B"  # SOLUTION
lk.check("quiz_expectation")

# %% [markdown]
# ## Put the claim on record
#
# The declaration says what was promised, and the other three files let anyone check it.

# %%
import json
from pathlib import Path

declaration = {"claim": "new_site_future", "model": "fixed", "features": features}
Path("deployment.json").write_text(json.dumps(declaration, indent=1))
folds.save("capstone_fold_registry.csv")
result.save("capstone_predictions.csv")

# %%
model, forecast, _ = comparison.loc["new_site_future"]
sections = {
    "Deployment": f"Expected MAE: {model:.2f}\n\nRaw forecast MAE: {forecast:.2f}",
    "Against the raw forecast": comparison,
}
lk.write_report(result, "capstone_report.md", title="Seoul's next-day maximum", sections=sections)

# %% [markdown]
# ## Reflect
#
# 1. For which real job would 35% be the honest figure?
# 2. You would like to try other models. Which rows may you use to choose among them, if 2017 is to
#    stay an honest test? The portfolio tests your answer, as the leakage module does: it changes
#    the assessed rows, and your choice of model must stay the same.
# 3. Would another station or another summer do more to firm up the 4%?
#
# ## Reference
#
# Cho, D., Yoo, C., Im, J. and Cha, D.-H. (2020). *Earth and Space Science* 7(4), e2019EA000740.
# [doi:10.1029/2019EA000740](https://doi.org/10.1029/2019EA000740)
