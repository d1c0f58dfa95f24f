# %% [markdown]
# # Find leaks by experiment
#
# You have learned to split by time. But a model can have a perfect split and still see the future,
# through a feature, a statistic or a choice. This is **data leakage**, and reading the code is a
# poor way to find it: the guilty line usually looks like all the others. Here you test for it.
#
# **After this lesson you can**
#
# - say what a leak is, in a way that a program can test;
# - find one by changing the future and watching the past;
# - repair the three usual sorts: windows, statistics and choices;
# - say what a clean audit does not prove.
#
# Allow about 50 minutes, after the temporal module.
#
# > **Data:** one of Seoul's weather stations over five summers, from Cho, Yoo, Im and Cha (2020),
# > with observations and forecasts by the Korea Meteorological Administration. Licence CC BY 4.0.
#
# > **On a hosted notebook service?** Upload the wheel of labkit that your instructor gave you, and
# > first run `%pip install FILE` in a new cell, with its file name.

# %% [markdown]
# ## A score that is too good
#
# Each evening we predict tomorrow's maximum temperature, `tmax`. A row is the day being predicted.
# Its `forecast` and `humidity` come from a weather model the day before, so we may use them.

# %%
import pandas as pd
from sklearn.linear_model import Ridge

import labkit as lk

lk.prepare_data("leakage")
from support.station import load_station

data = load_station()
data.set_index("date").tail(3).round(1)

# %% [markdown]
# The weather model's errors come in spells, so we add its mean error over the latest three days. We
# train on the summers before 2017, and test on 2017. There is nothing wrong with that split.


# %%
def fit_ridge(table, features, alpha=1, test_year=2017):
    """Train on the years before `test_year`, and return that year's predictions by date."""
    table = table.dropna(subset=features).set_index("date")
    train, test = table[table.index.year < test_year], table[table.index.year == test_year]
    model = Ridge(alpha).fit(train[features], train["tmax"])
    return pd.Series(model.predict(test[features]), test.index)


def compute_mae(predictions, table=data):
    return (predictions - table.set_index("date")["tmax"]).abs().mean()


def spell_forecast(table):
    recent = (table["tmax"] - table["forecast"]).rolling(3).mean()
    return fit_ridge(table.assign(recent=recent), ["forecast", "humidity", "recent"])


print(f"Without recent days: {compute_mae(fit_ridge(data, ['forecast', 'humidity'])):.2f} °C")
print(f"With them:           {compute_mae(spell_forecast(data)):.2f} °C")

# %% [markdown]
# ## Change the future, and watch the past
#
# A forecast that has been issued cannot be changed by what happens afterwards. That gives us a test:
#
# > **The prediction for a row at time t must not change when targets at t or later, or features
# > after t, change.**
#
# Let us make 1 August 2017 ten degrees hotter, and run everything again.
#
# **Predict.** Which days' predictions will move? Which of them are allowed to?

# %%
hotter = data.copy()
hotter.loc[hotter["date"] == "2017-08-01", "tmax"] += 10
change = spell_forecast(hotter) - spell_forecast(data)

days = change["2017-07-27":"2017-08-07"]
plot = lk.Plot(alt="Change in each day's prediction. It is zero except on 1, 2 and 3 August.")
axes = plot.subplots()
axes.axvspan(-0.5, 5.5, color=lk.COLOURS["grey"], alpha=0.2, label="must not move")
axes.bar(days.index.strftime("%d\n%b"), days, color=lk.COLOURS["orange"], label="change")
axes.set(xlabel="Day predicted, in 2017", ylabel="Change in the prediction (°C)")
axes.legend()
plot

# %% [markdown]
# ### Exercise 1: how many predictions broke the rule?
#
# Use `change` to count the predictions that moved, although they must not.

# %%
days_moved = (change[:"2017-08-01"] != 0).sum()  # SOLUTION
lk.check("days_moved")

# %% [markdown]
# The window ends on the row itself, so `recent` holds part of the answer. The next two days move as
# well, and that is fine: by then, 1 August is history. **A leak is a prediction that moves too early.**
#
# We needed no knowledge of pandas or of ridge regression, so this works on anyone's code.
# `lk.detect_leakage` does the same for several dates and every measured column.

# %%
study = lk.Study(data, "tmax", ["forecast", "humidity"], time="date")
lk.detect_leakage(spell_forecast, study)

# %% [markdown]
# ### Exercise 2: repair it
#
# Write `repaired_forecast(table)`. It should still use the latest three days, but only those that
# are known. The checkpoint audits your function, so any correct repair passes.


# %%
# BEGIN SOLUTION
def repaired_forecast(table):
    recent = (table["tmax"] - table["forecast"]).shift(1).rolling(3).mean()
    return fit_ridge(table.assign(recent=recent), ["forecast", "humidity", "recent"])


# END SOLUTION
lk.check("repaired_forecast")

# %% [markdown]
# Score it with `compute_mae`, and you will find that half of the gain has gone. You have lost
# nothing: that half would never have arrived in use.
#
# What is known depends on when you predict. Yesterday's maximum is fine for tomorrow's forecast, and
# a leak in one that is issued a week ahead. Pass `horizon="7D"` to test for that.
#
# ## A leak that no score shows
#
# Muggy days may behave differently, so we measure how far the humidity is above its mean. This
# feature never touches the target.
#
# **Predict.** Does it leak? If so, by how much does the score flatter?


# %%
def muggy_forecast(table, until="2099"):
    normal = table.loc[table["date"] < until, "humidity"].mean()
    muggy = (table["humidity"] - normal).clip(lower=0)
    return fit_ridge(table.assign(muggy=muggy), ["forecast", "muggy"])


print(f"Mean of all rows:      {compute_mae(muggy_forecast(data)):.3f} °C")
print(f"Mean of training rows: {compute_mae(muggy_forecast(data, until='2017')):.3f} °C")
lk.detect_leakage(muggy_forecast, study)

# %% [markdown]
# The scores hardly differ, and yet the first model cannot be run: in July, nobody knows the mean of
# a summer that ends in August. Scalers, imputers and ranks all learn from the rows that they are
# given. This time the harm is small. In a drier year or a smaller table it may not be, and you only
# find out by repairing it.
#
# ### Exercise 3: which lines leak?
#
# Each line makes a feature from the whole table. Give the letters of those that leak, as a list.
# Decide by reading, then put any that you doubt in a function and audit it.
#
# | | Feature |
# |---|---|
# | a | `table["forecast"].rolling(3).mean()` |
# | b | `table["humidity"].interpolate()`, in a table with gaps |
# | c | `table["humidity"].rank()` |
# | d | `table["tmax"].shift(1).expanding().mean()` |
# | e | `table["tmax"].diff()` |

# %%
leaky_lines = ["b", "c", "e"]  # SOLUTION
lk.check("leaky_lines")

# %% [markdown]
# ## A leak through a choice
#
# Every model below trains on the past alone, with honest features. We just keep the best one.


# %%
def tuned_forecast(table, choose_on=2017):
    features = ["forecast", "humidity"]
    errors = {
        alpha: compute_mae(fit_ridge(table, features, alpha, choose_on), table)
        for alpha in (1, 30, 100, 300, 1000, 3000)
    }
    return fit_ridge(table, features, alpha=min(errors, key=errors.get))


lk.detect_leakage(tuned_forecast, study)

# %% [markdown]
# August's temperatures decide which model predicts July, and so do its forecasts, which the audit
# reports as a second route. The test set has become part of training.
#
# **Quiz.** What is the repair?
#
# - **A.** Type the winning `alpha` into the code, and delete the search.
# - **B.** Choose by shuffled cross-validation on all five summers.
# - **C.** Choose on the summer before, then refit and test once on 2017.

# %%
quiz_tuning_repair = "C"  # SOLUTION
lk.check("quiz_tuning_repair")

# %% [markdown]
# **Try it.** Change `choose_on` in the cell above the quiz, until the audit finds nothing.

# %% [markdown]
# ## Audit a whole notebook
#
# Real work is seldom one function. `labkit audit`, or `lk.audit` in Python, runs a notebook or a
# script on changed copies of its data file, and names the first cell in which the future reaches the
# past. It leaves your files alone. You will use it in the portfolio.
#
# ```sh
# labkit audit forecast.ipynb --data data/station.csv --target tmax --time date --predictions predictions.csv
# ```
#
# "No leak found" means that these experiments moved nothing. They cannot see a leak that is already
# in the file, such as a column that someone smoothed last year, or a choice that you made by eye.
# And a model that always predicts the training mean passes too, so compare with a baseline as well.
#
# ## Reflect
#
# 1. A colleague says: "The score barely changed when I removed it, so it was not a leak." What do
#    you reply?
# 2. A table of monthly values has a column `annual_rainfall`. Would the audit object? Would you?
# 3. Which choices in your last project were made after you had seen the test score?
#
# ## References
#
# Kaufman, S., Rosset, S., Perlich, C. and Stitelman, O. (2012). Leakage in data mining: formulation,
# detection, and avoidance. *ACM Transactions on Knowledge Discovery from Data* 6(4), 15.
# [doi:10.1145/2382577.2382579](https://doi.org/10.1145/2382577.2382579)
#
# Cho, D., Yoo, C., Im, J. and Cha, D.-H. (2020). *Earth and Space Science* 7(4), e2019EA000740.
# [doi:10.1029/2019EA000740](https://doi.org/10.1029/2019EA000740)
