# %% [markdown]
# # 5. How sure is a forecast?
#
# A wetland warden opens and closes sluices by the level of the water table. She asks for a forecast
# of it, and then asks two harder things: is it better than what she does now, and how far can she
# trust your figure for its error?
#
# **After this lesson you can**
#
# - measure serial correlation, and build lagged features that respect a forecast's horizon;
# - judge a forecast against persistence;
# - put an honest confidence interval on a score;
# - check a prediction interval's coverage, and tell covariate shift from concept drift.
#
# Allow about 60 minutes. Three summers were too few for these questions, so we use a longer record.
#
# > **On a hosted notebook service?** Upload the wheel of labkit that your instructor gave you, and
# > first run `%pip install FILE` in a new cell, with its file name.

# %% [markdown]
# ## A well that we can run for ever
#
# The data are synthetic, and this is the whole recipe. Each week the water keeps 90% of last week's
# departure from normal, rises with last week's rain, and takes a random shock. Some years are
# stormier than others, and have larger shocks all year.

# %%
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import labkit as lk


def simulate_well(years, seed, rain_scale=10, cm_per_mm=0.1):
    random = np.random.RandomState(seed)
    year, week = np.divmod(np.arange(52 * years), 52)
    rain = random.gamma(2, rain_scale, len(year))
    shock = random.normal(0, 2, len(year)) * random.lognormal(0, 0.3, years)[year]
    inflow = cm_per_mm * (np.append(20, rain[:-1]) - 20) + shock
    level = lfilter([1], [1, -0.9], inflow)  # level[t] = 0.9 * level[t - 1] + inflow[t]
    return pd.DataFrame({"year": 2010 + year, "week": week, "rain_mm": rain, "level_cm": level})


well = simulate_well(years=16, seed=1)
new_year = pd.to_datetime(well["year"].astype(str), format="%Y")
well["date"] = new_year + pd.to_timedelta(7 * well["week"], "D")

plot = lk.Plot(alt="Sixteen years of water level, in slow swings around zero.", height=2.6)
axes = plot.subplots()
axes.plot(well["date"], well["level_cm"], color=lk.COLOURS["blue"], linewidth=1)
axes.set(xlabel="Year", ylabel="Level above normal (cm)")
plot

# %% [markdown]
# ## A score that is too good
#
# A **lag** is an earlier value of a column. To forecast a week's level, we give a linear regression
# the level and the rain of the week before. The folds roll forward over the last twelve years.
#
# **Predict.** Will the skill be nearer 0.2 or 0.6?

# %%
from sklearn.linear_model import LinearRegression

features = ["last_level", "last_rain"]


def add_lags(table, weeks=1):
    lags = table[["level_cm", "rain_mm"]].shift(weeks).set_axis(features, axis="columns")
    return table.assign(**lags).dropna()


def evaluate_forecast(table, horizon):
    study = lk.Study(table, "level_cm", features, time="date", period="year", horizon=horizon)
    return lk.evaluate(study, lk.rolling_origin(study, last=12), LinearRegression())


record = add_lags(well)
result = evaluate_forecast(record, horizon="7D")
result.metrics.tail(1).round(2)

# %% [markdown]
# A skill of 0.71, in folds that run forward. Nothing leaks, and yet the figure flatters the model.
#
# ## Why: this week looks like last week
#
# The correlation of a series with its own past is called **serial correlation**, or
# autocorrelation. It is to time what near copies are to space.

# %%
pd.Series({weeks: well["level_cm"].autocorr(weeks) for weeks in [1, 2, 4, 8, 26]}).round(2)

# %% [markdown]
# So the warden needs no model to beat the training mean. She reads the gauge, and expects the same
# again. That forecast is called **persistence**, and it is the rival to beat.
#
# ### Exercise 1: score the warden
#
# `assessed` holds the twelve years that the folds assess. Compute the MAE of persistence on them.

# %%
assessed = record[record["year"] >= 2014]
persistence_mae = (assessed["last_level"] - assessed["level_cm"]).abs().mean()  # SOLUTION
lk.check("persistence_mae")

# %% [markdown]
# ## The repair: name the rival and the horizon
#
# The **horizon** is how far ahead you forecast. If the warden must decide four weeks ahead, last
# week's level is a leak: the newest reading that she has is four weeks older than the target.
#
# `shift` counts rows, so one missing week or a second well would break it. `make_lags` goes by
# date and site, and takes only what is known at the study's horizon. Here the two agree.

# %%
monthly = lk.Study(well, "level_cm", time="date", horizon="28D")
lags = lk.make_lags(monthly, 1)
print("Same as shift(4):", lags["level_cm_lag_1"].equals(well["level_cm"].shift(4)))

# %% [markdown]
# The horizon also moves each cut-off back. When the year's first forecast is issued, the last
# weeks of December have not happened, so they may not train. Dropping them is called **purging**.
#
# `claim_matrix` scores the simple rivals for you, from each fold's own past.
#
# **Predict.** As the horizon grows, which rival gets harder to beat: persistence, or the mean?

# %%
errors = {}
for weeks in [2, 4, 8, 16]:
    forecast = evaluate_forecast(add_lags(well, weeks), horizon=f"{7 * weeks}D")
    claim = lk.claim_matrix(forecast)["known", "future"]
    rivals = {name: claim.baselines[name].estimate for name in ["persistence", "training mean"]}
    errors[weeks] = {"model": claim.estimate, **rivals}
pd.DataFrame(errors).T.rename_axis("weeks ahead").round(2)

# %% [markdown]
# The mean. Persistence is a strong rival two weeks ahead, and by sixteen weeks it is worse than the
# mean. At every horizon the model beats the better of the two by far less than a skill of 0.71
# suggested. So quote an error with its horizon, and beside the best simple rival.

# %% [markdown]
# **Quiz.** A paper forecasts river level a month ahead, with skill 0.6 against the training mean.
# Its best feature is the level on the day before the target. What do you ask first?
#
# - **A.** Whether a larger model would do better
# - **B.** Whether the folds ran forward
# - **C.** Whether that feature exists when the forecast is issued

# %%
quiz_horizon = "C"  # SOLUTION
lk.check("quiz_horizon")

# %% [markdown]
# ## How sure is the score?
#
# Back to one week ahead. Our MAE comes from twelve particular years, and twelve others would give
# another. A 95% **confidence interval** should contain the long-run MAE in 95 records out of 100.
#
# The textbook interval is the mean plus or minus about two standard errors. But what do we count:
# 624 weeks, or 12 years? We can check both against the truth, from 6,000 more years of the well.

# %%
from scipy import stats


def compute_interval(values):
    return stats.t.interval(0.95, len(values) - 1, values.mean(), values.sem())


model = LinearRegression().fit(record[features], record["level_cm"])
future = add_lags(simulate_well(years=6000, seed=2))
future["error"] = (model.predict(future[features]) - future["level_cm"]).abs()
true_mae = future["error"].mean()

rows = result.predictions.assign(error=result.predictions["residual"].abs())
claim = lk.claim_matrix(result)["known", "future"]
intervals = {
    "over weeks": compute_interval(rows["error"]),
    "over years": compute_interval(rows.groupby("fold")["error"].mean()),
    "claim.interval": claim.interval,
}
pd.DataFrame(intervals, index=["low", "high"]).T.assign(truth=true_mae).round(2)

# %% [markdown]
# The interval over weeks is much the narrowest. One record cannot tell us which is right, so cut
# the 6,000 years into 500 records of twelve, and count how often each kind contains the truth. That
# share is its **coverage**.
#
# **Predict.** Both are called 95% intervals. What will their coverage be?

# %%
records = [part for _, part in future.groupby((future["year"] - 2010) // 12)]
bounds = {
    "weeks": np.array([compute_interval(part["error"]) for part in records]),
    "years": np.array([compute_interval(part.groupby("year")["error"].mean()) for part in records]),
}

plot = lk.Plot(alt="Forty intervals of each kind. Many over weeks miss the truth; few over years.")
for axes, unit in zip(plot.subplots(1, 2, sharey=True), bounds, strict=True):
    low, high = bounds[unit].T
    is_covered = (low <= true_mae) & (true_mae <= high)
    colours = np.where(is_covered, lk.COLOURS["blue"], lk.COLOURS["orange"])
    axes.vlines(range(1, 41), low[:40], high[:40], colors=colours[:40])
    axes.axhline(true_mae, color=lk.COLOURS["grey"], label="true MAE")
    axes.set(title=f"Over {unit}", xlabel="Record (orange: a miss)", ylabel="MAE (cm)")
    print(f"Coverage over {unit}: {is_covered.mean():.2f}")
axes.legend()
plot

# %% [markdown]
# The interval over weeks covers the truth 0.54 of the time, little better than a coin. The weeks of
# one year share its storms, so they are not 52 separate pieces of evidence. Over years, coverage is
# 0.94, close to the promise. Our own twelve years happened to be calm, and the narrow interval
# missed the true 1.67 cm.
#
# **Count the units that will be new in use:** years for a claim about the future, and sites for a
# claim about a new site. `claim.interval` does that, and also allows for neighbouring years being
# alike. With too few units it gives no interval, as in lesson 4: it needs at least four.
#
# To ask whether the model beats persistence, do not compare two intervals. A stormy year is hard
# for both, so take their difference *within* each year. That is a **paired** interval.

# %%
rival = claim.baselines["persistence"]
true_gain = (future["last_level"] - future["level_cm"]).abs().mean() - true_mae
low, high = rival.gain_interval
print(f"Gain over persistence: {rival.gain:.2f} cm, from {low:.2f} to {high:.2f}")
print(f"True gain: {true_gain:.2f} cm")

# %% [markdown]
# The interval excludes zero, so the model does beat the warden, and it contains the true gain of
# 0.40 cm. `lk.compare_models` gives the same kind of interval for two models of your own.
#
# ### Exercise 2: buy a narrower interval
#
# A standard error shrinks with the square root of the number of independent units. About how many
# assessed years in all would make our twelve-year interval half as wide?

# %%
years_needed = 12 * 2**2  # SOLUTION
lk.check("years_needed")

# %% [markdown]
# ## How sure is one forecast?
#
# A confidence interval is about the *average* error. The warden also wants a range for *next
# week's level*: a **prediction interval**. A simple one adds to each forecast a margin that 90% of
# the earlier out-of-sample errors stayed within. This is the idea of *split conformal prediction*.
# Its promise holds only while new errors resemble the old ones.
#
# Two kinds of change can end that. Lesson 3 sorted drift by its cause; these names sort it by what
# it does to the data.
#
# | Name | What changes | At our well | Visible without new targets? |
# |---|---|---|---|
# | **Covariate shift** | The features' distribution, but not their relation to the target | Three times the rain | Yes |
# | **Concept drift** | The relation between the features and the target | Paving sends three times as much of the rain to the well | Not in general |
#
# **Predict.** For the linear model and for the trees, which change will break the 90% promise?

# %%
worlds = {
    "no change": simulate_well(200, seed=3),
    "covariate shift": simulate_well(200, seed=3, rain_scale=30),
    "concept drift": simulate_well(200, seed=3, cm_per_mm=0.3),
}
coverage = {}
for name, estimator in {"linear": LinearRegression(), "trees": lk.fixed_model()}.items():
    residuals = lk.evaluate(result.folds.study, result.folds, estimator).predictions["residual"]
    margin = residuals.abs().quantile(0.9)
    estimator.fit(record[features], record["level_cm"])
    coverage[name] = {
        label: ((estimator.predict(table[features]) - table["level_cm"]).abs() <= margin).mean()
        for label, table in zip(worlds, map(add_lags, worlds.values()), strict=True)
    }
pd.DataFrame(coverage).round(2)

# %% [markdown]
# With no change, coverage is 0.85 and 0.89. The margins are estimates too, and came from twelve
# calm years.
#
# Covariate shift leaves the linear model unharmed, because our well really is linear. The trees
# cannot follow the water above the levels that they trained on, and their coverage collapses to
# 0.04. Concept drift breaks both, although the rain gauge shows nothing new. Only measured levels
# reveal it.
#
# ### Exercise 3: keep watch
#
# A margin of 3 cm was set before these years. For each year of `watch`, compute the share of weeks
# whose `error` is within it, as a Series indexed by year. When would you have raised the alarm?

# %%
paved = simulate_well(4, seed=5, cm_per_mm=0.3).eval("year = year + 20")
watch = add_lags(pd.concat([simulate_well(4, seed=4).eval("year = year + 16"), paved]))
watch["error"] = (model.predict(watch[features]) - watch["level_cm"]).abs()
yearly_coverage = (watch["error"] <= 3).groupby(watch["year"]).mean()  # SOLUTION
lk.check("yearly_coverage")

# %% [markdown]
# **Quiz.** A sensor is recalibrated, so that the same true moisture now gives a higher reading. The
# model maps readings to plant height. What has happened?
#
# - **A.** Covariate shift only, since a feature's distribution moved
# - **B.** Concept drift, since a given reading now goes with another height
# - **C.** Neither, since the plants are the same

# %%
quiz_drift_kind = "B"  # SOLUTION
lk.check("quiz_drift_kind")

# %% [markdown]
# ## Take with you
#
# - State the horizon, and use only the lags that are known that far ahead.
# - In a correlated series, skill against the mean is cheap. Report the gain over persistence.
# - Build a score's interval from years or sites, never from rows, and pair a comparison.
# - A prediction interval is a promise about a world that stays the same. Monitor its coverage.
#
# ## Reflect
#
# 1. What is the horizon of a forecast in your field, once you add the time that data take to arrive?
# 2. How many independent years or sites lie behind the last score that you read?
# 3. Which of lesson 3's four mechanisms are covariate shift, which concept drift, and which both?
#
# ## References
#
# - Hyndman, R. J. and Athanasopoulos, G. (2021). *Forecasting: Principles and Practice*, 3rd
#   edition, [some simple forecasting methods](https://otexts.com/fpp3/simple-methods.html).
# - Angelopoulos, A. N. and Bates, S. (2021). A gentle introduction to conformal prediction and
#   distribution-free uncertainty quantification. [arXiv:2107.07511](https://arxiv.org/abs/2107.07511)
# - Moreno-Torres, J. G. et al. (2012). A unifying view on dataset shift in classification. *Pattern
#   Recognition* 45, 521–530.
