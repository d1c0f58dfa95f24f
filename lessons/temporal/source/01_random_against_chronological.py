# %% [markdown]
# # 1. Random against chronological
#
# A monitoring team measures vegetation height by hand every summer. It is slow work, so they want
# a model that reads the height from satellite and drone images, **starting next season**. Before
# they rely on it, they ask you one question: how far off will it be?
#
# You will answer twice, with the same data and the same model, and get two different numbers. Only
# one of them answers the question that was asked.
#
# **After this lesson you can**
#
# - explain why a shuffled split flatters a model that will be used in the future;
# - build a chronological holdout, and say what its cut-off governs;
# - compute and read MAE, RMSE, bias and skill against an honest baseline;
# - examine a worse future score without using up your evidence.
#
# Allow about 45 minutes. You need pandas, and `fit` and `predict` from scikit-learn. Run each cell
# with Shift+Enter. Where you see **Predict**, write down a guess first: being wrong is how the
# idea sticks.
#
# > **On a hosted notebook service?** Upload the wheel of labkit that your instructor gave you, and
# > first run `%pip install FILE` in a new cell, with its file name.

# %% [markdown]
# ## The survey
#
# Each row is one plot. There are four *sites*, each with four *blocks*, and the crew measured ten
# plots in every block in each of three summers.
#
# > **The data are synthetic**, down to the dates and coordinates. We planted every pattern that
# > you will find, so none of them is news about real vegetation.

# %%
import pandas as pd

import labkit as lk

lk.prepare_data("temporal")  # puts the course's files in ./data if they are missing
data = pd.read_csv("data/structured_validation_data.csv", parse_dates=["observation_date"])
data.head(3)

# %% [markdown]
# The *target* is the height that the crew measured. The four *features*, also called predictors,
# come from images: greenness (NDVI), moisture (NDMI), canopy height as a drone sees it, and
# texture.
#
# The table tells the time twice, as a year and as a date. If the two disagreed, a split on one
# would leak through the other, so we check that first.

# %%
target = "vegetation_height_cm"
features = ["sentinel2_ndvi", "sentinel2_ndmi", "uav_height_p95", "texture_contrast"]

assert (data["observation_date"].dt.year == data["year"]).all()
data.groupby("year")[[*features, target]].mean().round(2)

# %% [markdown]
# The summers differ. Mean height climbs from 28.0 cm to 36.1 cm, and the features move with it.
# Keep that in mind.

# %% [markdown]
# ## A good score
#
# We use one model for the whole course: `lk.fixed_model()`, an XGBoost regressor that adds up 200
# small decision trees. It has `fit` and `predict`, like any scikit-learn model. We never tune it
# or reorder its features, so when a score changes, you know that the model was not the reason.
#
# This function trains on some rows and predicts others, which we call the *assessed* rows. It
# keeps every prediction, because a single average hides too much.


# %%
def fit_and_predict(train, assess):
    model = lk.fixed_model().fit(train[features], train[target])
    rows = assess.assign(observed=assess[target], prediction=model.predict(assess[features]))
    rows["residual"] = rows["prediction"] - rows["observed"]
    rows["baseline"] = train[target].mean()  # what you would guess without a model
    return rows


# %% [markdown]
# Start with the usual recipe: shuffle, set a quarter of the rows aside, and take the mean absolute
# error (MAE).
#
# **Predict.** The plots are between about 18 and 48 cm tall. Will the typical error be nearer 1, 2
# or 5 cm?

# %%
from sklearn.model_selection import train_test_split

train, assess = train_test_split(data, test_size=0.25, random_state=42)
shuffled = fit_and_predict(train, assess)
print(f"MAE: {shuffled['residual'].abs().mean():.2f} cm")

# %% [markdown]
# An error of 1.83 cm, on plots that the model never saw. It is tempting to send that to the team.

# %% [markdown]
# ## Why it is too good
#
# **Predict.** Take any assessed plot from 2025. How many plots from that same summer did the model
# train on?

# %%
years = {"train": train["year"].value_counts(), "assess": assess["year"].value_counts()}
pd.DataFrame(years).sort_index()

# %% [markdown]
# More than a hundred. The *plots* were new to the model, but the *summer* was not. Worse, plots
# from 2025 helped it to predict 2023. Calling some rows "train" and others "test" does nothing to
# keep time in order.
#
# Next season the team will have no such help: not one height from that summer will be known.
# Letting a model use information that would not exist yet is called **temporal leakage**.
#
# The shuffled score is not miscalculated. It answers another question: *how well can we fill in a
# missing plot from a summer that we have already surveyed?*

# %% [markdown]
# ## The repair: rehearse the real job
#
# Pretend that it is the last day of 2024. That day is the **cut-off**. Train on what you have, and
# predict the summer that has not yet come. This design is a **chronological holdout**.
#
# | Step | May use |
# |---|---|
# | Choose the features and the model | What was known by the cut-off |
# | Fit any scaler or imputer, the baseline and the model | What was known by the cut-off |
# | Predict a 2025 plot | All that, plus the plot's images that exist when its prediction is due |
# | Measure error and drift | The 2025 heights, at last |
#
# The cut-off governs **everything that learns from data**, and that includes you. It moves forward
# only when you start the next round that you had planned.
#
# **Predict.** Will the error be smaller than 1.83 cm, about the same, or larger?

# %%
cutoff = pd.Timestamp("2024-12-31")
past = data[data["observation_date"] <= cutoff]
future = data[data["observation_date"] > cutoff]

forward = fit_and_predict(past, future)
print(f"Trained on {len(past)} rows, assessed on {len(future)}")
print(f"MAE: {forward['residual'].abs().mean():.2f} cm")

# %% [markdown]
# The error is 2.82 cm, more than half as large again. A sceptic might say that we trained on fewer
# rows this time, or had a lucky shuffle before. That is easy to test: shuffle ten more times, with
# exactly these sizes.

# %%
splits = [train_test_split(data, test_size=len(future), random_state=seed) for seed in range(10)]
errors = [fit_and_predict(*split)["residual"].abs().mean() for split in splits]
print(f"Ten shuffles: MAE from {min(errors):.2f} to {max(errors):.2f} cm")

# %% [markdown]
# No shuffle comes close. Repeating a design measures its luck, but cannot correct the question
# that it asks.

# %% [markdown]
# **Quiz.** The team will train at the end of 2024 and predict the summer of 2025. Which split
# rehearses that? Put the letter of your choice, in quotes, in place of the `...` below, and run the
# cell. Every option has its own reply.
#
# - **A.** Pool the three years, and average a hundred shuffled splits
# - **B.** Train on 2023 and 2024, and assess 2025
# - **C.** Train on 2024 and 2025, and assess 2023

# %%
quiz_split = "B"  # SOLUTION
lk.check("quiz_split")

# %% [markdown]
# ## Four numbers, four questions
#
# A **residual** is prediction minus observed, so a negative one means that the model guessed too
# low.
#
# | Metric | How | Asks |
# |---|---|---|
# | MAE | Mean of the absolute residuals | How far off is a typical prediction? |
# | RMSE | Square root of the mean squared residual | Are there some large misses? It is never below MAE. |
# | Bias | Mean residual, keeping the sign | Do the errors lean one way? |
# | Skill | 1 − MAE / baseline MAE | How much of the baseline's error does the model remove? |
#
# The **baseline** predicts the mean height of the *training* rows for every plot. It is a model
# too, so it obeys the cut-off. The mean of all three years would already know that 2025 was tall.
#
# **Predict.** Will the chronological bias be negative, near zero or positive?


# %%
def metrics(rows):
    residual = rows["residual"]
    return {
        "mae": residual.abs().mean(),
        "rmse": (residual**2).mean() ** 0.5,
        "bias": residual.mean(),
        "baseline_mae": (rows["baseline"] - rows["observed"]).abs().mean(),
    }


# %%
scores = pd.DataFrame({"random": metrics(shuffled), "chronological": metrics(forward)}).T
scores.round(2)

# %% [markdown]
# The bias is −2.66 cm, nearly as large as the MAE. So the future errors are not mere scatter:
# almost all of them point the same way. A picture makes that plain: points below the grey line
# were predicted too low.

# %%
plot = lk.Plot(
    alt="Predicted against observed height. Nearly all 2025 plots are predicted too low."
)
panels = plot.subplots(1, 2, sharex=True, sharey=True)
for axes, rows, title in zip(panels, [shuffled, forward], scores.index, strict=True):
    axes.axline((30, 30), slope=1, color=lk.COLOURS["grey"])
    axes.scatter(rows["observed"], rows["prediction"], s=12, color=lk.COLOURS["orange"])
    axes.set(title=title, xlabel="Observed height (cm)", ylabel="Predicted height (cm)")
plot

# %% [markdown]
# ### Exercise 1: is the model still worth having?
#
# Compute the skill of the chronological holdout from `scores`. A skill of 1 is perfect, 0 is no
# better than the baseline, and below 0 is worse.
#
# Replace the `...` with your answer and run the cell. The checkpoint tells you how it stands, and
# offers hints.

# %%
skill_2025 = 1 - scores["mae"].iloc[1] / scores["baseline_mae"].iloc[1]  # SOLUTION
lk.check("skill_2025")

# %% [markdown]
# ## The same in a few lines
#
# You have now done by hand all that labkit does for this job. A `Study` names the role of each
# column, once, and checks the table. A *design* splits it into *folds*, each one a set of training
# rows and a set of assessed rows.

# %%
study = lk.Study(
    data,
    target=target,
    features=features,
    id="observation_id",
    time="observation_date",
    site="site",
    block="spatial_block",
)
folds = lk.random_holdout(study) + lk.chronological_holdout(study)
folds

# %% [markdown]
# In the diagram, the random design has both colours in every year. The chronological one changes
# colour once, at the cut-off. `evaluate` fits a fresh model and baseline in each fold.

# %%
lk.evaluate(study, folds).metrics.drop(columns="skill").round(2)  # skill was your exercise

# %% [markdown]
# The chronological row matches ours. The random row differs slightly, because labkit drew another
# shuffle.
#
# Notice that the baseline's error grew too, to 7.05 cm, so the model still beats it easily.
# Skill says whether a model is *useful*; MAE says whether it is *accurate
# enough*. Report both.

# %% [markdown]
# ## Where does it go wrong?
#
# Because we kept every prediction, we can slice the residuals by place, by height and by date.
#
# **Predict.** Is one bad site to blame, or do all four share the error?

# %%
result = lk.evaluate(study, folds["chronological"])
result.residuals(by="site").round(2)

# %% [markdown]
# All four share it: each has a bias between −2.4 and −2.9 cm. Whatever happened in 2025 happened
# everywhere. Now by the height of the plot.

# %%
result.residuals(by="target").round(2)

# %% [markdown]
# The ranges are the quarters of the whole table, so 2025 has few plots in the shortest. Every
# range is predicted too low, and the tallest most of all, by 3.19 cm. Some of that is normal,
# since models pull extreme values towards the middle. But that pull would make the *shortest*
# plots too high, and they are not.
#
# Last, by the date of the visit.

# %%
lk.plot_residuals(result, by="date")

# %% [markdown]
# There is no steady trend through the season. Do not read much into any one box: a date holds only
# one to three blocks, so a "bad day" and a "bad block" look alike.

# %% [markdown]
# ### Exercise 2: which block suffers most?
#
# Use `forward` to compute the bias of each `spatial_block`, as a Series with one value per block.

# %%
bias_by_block = forward.groupby("spatial_block")["residual"].mean()  # SOLUTION
lk.check("bias_by_block")

# %% [markdown]
# ## Five things to examine when the future is worse
#
# The score tells you *that* the model carried over less well. It does not tell you *why*. These
# five checks narrow it down.
#
# **1. Did the target leave its old range?** A tree predicts with values that it learned in
# training, so it cannot follow heights much beyond the tallest plot that it has seen.

# %%
print(f"Tallest training plot: {past[target].max():.1f} cm")
print(f"Tallest 2025 plot:     {future[target].max():.1f} cm")
print(f"Highest prediction:    {forward['prediction'].max():.1f} cm")

# %% [markdown]
# ### Exercise 3: how much is out of reach?
#
# What share of the 2025 plots are taller than the tallest training plot? Give a number between 0
# and 1. Is it enough to explain a bias in nearly every plot?

# %%
share_too_tall = (future[target] > past[target].max()).mean()  # SOLUTION
lk.check("share_too_tall")

# %% [markdown]
# **2. Did the features move?** Measure each change in training standard deviations, so that
# different units compare.

# %%
((future[features].mean() - past[features].mean()) / past[features].std()).round(2)

# %% [markdown]
# Three of the four moved by well over half a standard deviation. That alone need not hurt: if
# taller plants simply look taller, the model will follow.
#
# **3. Did the relation between features and target change?** The simplest relation to check is how
# far the measured height lies above the drone's reading.
#
# **Predict.** If 2025 was just a taller summer, what should happen to that difference?

# %%
above_drone = data[target] - data["uav_height_p95"]
above_drone.groupby(data["year"]).mean().round(1)

# %% [markdown]
# It should stay put, but it grows from 0.1 to 2.8 cm. In 2025 the same image means a taller plot
# than it did in training. That accounts for most of the bias, and it is our strongest clue.
#
# **4. Did familiar places make the task easier?** And **5. did the amount of data, or the gaps in
# it, change?**

# %%
revisited = future["spatial_block"].isin(past["spatial_block"]).mean()
print(f"2025 plots in a block that is also in training: {revisited:.0%}")

gaps = data[[*features, target]].isna().any(axis="columns")
gaps.groupby(data["year"]).agg(plots="size", plots_with_gaps="sum")

# %% [markdown]
# Counts and gaps are the same every year, so they are not the cause. But every assessed block is
# one that the model already knows. That is fair if the team returns to those blocks. At a new
# site, even 2.82 cm may be too hopeful, as lesson 4 shows.

# %% [markdown]
# **Quiz.** The error is larger in 2025 than under shuffling. What have you shown?
#
# - **A.** That the drone's calibration changed
# - **B.** That the model needs retuning until the 2025 error comes down
# - **C.** That this model did less well in this future year, for a reason still to be found

# %%
quiz_worse_future = "C"  # SOLUTION
lk.check("quiz_worse_future")

# %% [markdown]
# ## Do not tune on the year that you assess
#
# You now know that the predictions are 2.66 cm too low. Why not add 2.66 cm, and report the better
# score?
#
# Because you learned that number from the 2025 heights. Once a result changes a parameter, a
# feature or an offset, 2025 has helped to *build* the model and can no longer *judge* it. Make
# such choices within the years before the cut-off. If you do act on 2025, say so, and wait for a
# new season to test the result.

# %% [markdown]
# ## Take with you
#
# - A score belongs to a model **and a question**. This model is off by 1.83 cm in a surveyed
#   summer, and by 2.82 cm in the next.
# - To spot the mistake, look for any training date later than an assessed date. To prevent it,
#   declare a cut-off.
# - A chronological holdout mirrors one deployment, but rests on a single year. Was 2025 unusual?
#   Lesson 2 asks.

# %% [markdown]
# ## Reflect
#
# 1. Describe a job for which the shuffled score would be the right one to report.
# 2. Think of a model that you have built. What was its real cut-off, and which step looked past
#    it?
# 3. Write two sentences for the team: the error that they should plan for, and what that figure
#    leaves out.

# %% [markdown]
# ## References
#
# - Roberts, D. R. et al. (2017). Cross-validation strategies for data with temporal, spatial,
#   hierarchical, or phylogenetic structure. *Ecography* 40, 913–929.
#   [doi:10.1111/ecog.02881](https://doi.org/10.1111/ecog.02881)
# - scikit-learn user guide:
#   [cross-validation](https://scikit-learn.org/stable/modules/cross_validation.html), especially
#   the part on time series.
