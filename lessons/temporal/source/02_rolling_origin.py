# %% [markdown]
# # 2. Rolling origin
#
# Lesson 1 assessed one future year. One year is thin evidence, and the table holds three. Can we
# get more out of it without letting the future leak back in?
#
# **After this lesson you can**
#
# - say what leaving each year out measures, and why that is not forecasting;
# - build forward folds, and prove with assertions that they run forward;
# - save them in a registry that someone else can audit;
# - report a few folds honestly, and use a sliding window as a planned comparison;
# - tell when scikit-learn's `TimeSeriesSplit` is the wrong tool.
#
# Allow about 45 minutes. The data are the synthetic survey of lesson 1, and the model is the same.
#
# > **On a hosted notebook service?** Upload the wheel of labkit that your instructor gave you, and
# > first run `%pip install FILE` in a new cell, with its file name.

# %%
import pandas as pd

import labkit as lk

lk.prepare_data("temporal")
data = pd.read_csv("data/structured_validation_data.csv", parse_dates=["observation_date"])
data = data.sort_values(["observation_date", "observation_id"], ignore_index=True)

# %% [markdown]
# We sort by date, and break ties by id, so that everyone gets the same order whatever state the
# file was in.

# %%
study = lk.Study(
    data,
    target="vegetation_height_cm",
    features=["sentinel2_ndvi", "sentinel2_ndmi", "uav_height_p95", "texture_contrast"],
    id="observation_id",
    time="observation_date",
    site="site",
    block="spatial_block",
)

# %% [markdown]
# ## A reassuring score
#
# Here is an idea that sounds rigorous. Hold out each year in turn, and train on the other two. No
# summer helps to predict itself, and every row is assessed once. The design is called
# **leave-year-out**.
#
# **Predict.** The bias in 2025 was −2.66 cm. What will it be over all three years together, in the
# row marked `pooled`, which scores the predictions of every fold as one set?

# %%
year_out = lk.leave_group_out(study, by="year")
lk.evaluate(study, year_out).metrics.round(2)

# %% [markdown]
# The pooled bias is −0.11 cm. The problem of lesson 1 seems to have gone, and 2024 gets our best
# MAE yet, 1.44 cm.

# %% [markdown]
# ## Why it is too good
#
# Look at what each fold trained on.

# %%
lk.plot_folds(year_out)

# %% [markdown]
# Two of the three folds have blue to the *right* of orange: they train on the future.
#
# - For 2024, the model knows a shorter summer before and a taller one after. It only has to land
#   between them.
# - For 2023, it knows only taller summers, and predicts 2.17 cm too high. That all but cancels the
#   2025 bias.
#
# A real forecast never has a later year to lean on, so it would get neither favour.
#
# Leave-year-out is still a good design for other questions. Use it to learn how much years differ,
# or how well you could fill in a summer that was skipped. Just do not call it a forecast.

# %% [markdown]
# **Quiz.** For which of these jobs is leave-year-out the right evidence?
#
# - **A.** Rebuilding a missed 2018 survey from the surveys of 2015–2017 and 2019–2022
# - **B.** Mapping next summer from this summer's model
# - **C.** Mapping a site that nobody has visited

# %%
quiz_year_out = "A"  # SOLUTION
lk.check("quiz_year_out")

# %% [markdown]
# ## The repair: let the cut-off roll
#
# Live through the years in order. Stand at the end of 2023 and predict 2024. Only then add 2024 to
# what you know, stand at the end of it, and predict 2025. The point that you forecast from is the
# *origin*, so the design is called **rolling origin**.
#
# **Predict.** With 160 rows a year, how many folds are there? Which years, and how many rows, does
# each train on? Does 2025 ever help to predict 2024?

# %%
forward_folds = []
for year in sorted(data["year"].unique())[1:]:  # the first year has no past to learn from
    cutoff = pd.Timestamp(year=year - 1, month=12, day=31)
    train = data[data["observation_date"] <= cutoff]
    assess = data[data["year"] == year]
    forward_folds.append((cutoff, train, assess))
    print(f"{len(train)} rows from {train['year'].unique()} -> {len(assess)} rows from {year}")

# %% [markdown]
# Three years give two folds, and the training set *expands* from 160 rows to 320. We have not
# fitted anything yet, and that is deliberate: fix the folds before any score can tempt you to
# change them.

# %% [markdown]
# ### Prove it
#
# A split that looks right can still be wrong. Write down what must be true, and let Python stop
# you if it is not.


# %%
def assert_forward(cutoff, train, assess):
    assert len(train) and len(assess), "a role is empty"
    assert set(train["observation_id"]).isdisjoint(assess["observation_id"]), "a row has two roles"
    assert train["observation_date"].max() <= cutoff, "training passes the cut-off"
    assert assess["observation_date"].min() > cutoff, "assessment starts before the cut-off"


for fold in forward_folds:
    assert_forward(*fold)
print("Both folds run forward.")

# %% [markdown]
# We test the *dates*. An assertion on `year` alone would pass a plot that was measured in 2025 and
# mistyped as 2024.
#
# A check that you have never seen fail deserves no trust, so feed it a fold from leave-year-out.

# %%
train, assess = data.query("year != 2024"), data.query("year == 2024")
try:
    assert_forward(pd.Timestamp("2023-12-31"), train, assess)
except AssertionError as error:
    print("Caught:", error)

# %% [markdown]
# These assertions cover when the *plots* were measured. They cannot see when a *feature* came into
# being, or which rows a scaler was fitted on. Lesson 3 audits those.

# %% [markdown]
# ## Write it down: the fold registry
#
# "We used rolling origin" is a promise. A **registry** is evidence: a long table with one line for
# each use of each row, which anyone can check without your code.
#
# **Predict.** The data have 480 rows. How many lines will the registry have?

# %%
columns = ["observation_id", "year", "site", "spatial_block"]
parts = [
    rows[columns].assign(design="rolling_origin", fold=number, role=role, cutoff=cutoff)
    for number, (cutoff, train, assess) in enumerate(forward_folds, start=1)
    for role, rows in {"train": train, "assess": assess}.items()
]
registry = pd.concat(parts, ignore_index=True)
print(len(registry), "lines")
registry.head(3)

# %% [markdown]
# There are 800, because a row can serve in several folds. Two details matter. The registry holds
# **ids**, as row numbers change whenever someone sorts the table. And it names the **design**, so
# that fold 1 of one design cannot be confused with fold 1 of another.

# %% [markdown]
# ### Exercise 1: read the registry
#
# Some plots are assessed in fold 1 and then train in fold 2. Collect their ids, as a set or a
# list. Then ask yourself why this is not a leak.

# %%
assessed_first = registry.query("fold == 1 and role == 'assess'")["observation_id"]
trained_next = registry.query("fold == 2 and role == 'train'")["observation_id"]
changed_role = set(assessed_first) & set(trained_next)  # SOLUTION
lk.check("changed_role")

# %% [markdown]
# labkit reads a registry that you built by hand, and audits it against what the design's name
# promises.

# %%
lk.audit_folds(lk.Folds.load(study, registry))

# %% [markdown]
# The audit reads the rows, so a respectable name does not fool it. Here is leave-year-out under a
# false one.

# %%
lk.audit_folds(year_out.named("rolling_origin"))

# %% [markdown]
# ## One line, two results
#
# `lk.rolling_origin` builds the same folds as our loop. Its registry is `folds.registry`, and
# `folds.save(path)` writes it to a file.

# %%
folds = lk.rolling_origin(study)
folds

# %% [markdown]
# **Predict.** Fold 2 has twice as many training rows as fold 1. Which will have the smaller error?

# %%
result = lk.evaluate(study, folds)
result.metrics.round(2)

# %% [markdown]
# Fold 1 does, with 1.82 cm against 2.82 cm. More data did not make up for a larger change between
# summers. Fold 2 is the chronological holdout of lesson 1 again, so it is not a second piece of
# evidence about 2025.

# %%
lk.plot_metrics(result)

# %% [markdown]
# The pooled MAE is 2.32 cm, half a centimetre from either year's. It rests on 320 plots, but plots
# from one summer share that summer's surprises. As evidence about *years*, we have a sample of
# **two**.
#
# So report both folds, and say that there are only two. A mean with a standard deviation would
# suggest a precision that you do not have.

# %%
lk.plot_residuals(result, by="year")

# %% [markdown]
# Both forecasts are too low, by 1.45 cm and then by 2.66 cm. This is the warning that
# leave-year-out averaged away.

# %% [markdown]
# **Quiz.** Which sentence belongs in the report?
#
# - **A.** "The model forecasts with an MAE of 2.32 cm."
# - **B.** "MAE was 1.82 cm in 2024 and 2.82 cm in 2025, the only two years that could be assessed."
# - **C.** "The error grows by 1 cm a year."

# %%
quiz_sentence = "B"  # SOLUTION
lk.check("quiz_sentence")

# %% [markdown]
# ## Should the model forget?
#
# If old summers no longer resemble new ones, they may mislead. A **sliding window** trains on only
# the most recent periods. The price is fewer rows, and one more choice to make: the length of the
# window.
#
# Trying several lengths and keeping the best would be tuning on the assessed years. So we declare
# the comparison first.
#
# > **Plan.** The expanding window is our main design. As a sensitivity check we will also run a
# > window of one year, and report both, whichever wins.
#
# **Predict.** One of the two folds cannot change. Which one?

# %%
sliding = lk.rolling_origin(study, window=1)
lk.evaluate(study, folds + sliding).metrics.round(2)

# %% [markdown]
# Fold 1 had only one year to begin with. In fold 2, forgetting 2023 lowers the MAE from 2.82 to
# 2.46 cm.
#
# That is a hint from a single year, and the plan stands: our headline is still the expanding
# window. If you now prefer the short one, declare it for next season and let that season judge.

# %% [markdown]
# ### Exercise 2: plan a longer study
#
# A programme has surveys for every year from 2018 to 2025. Its field data take a year to pass
# quality control, so the year just before an assessed year is never ready. It trains on a sliding
# window of three years.
#
# List the training years of the fold that assesses 2025. (In labkit this design is
# `rolling_origin(study, window=3, gap=1)`.)

# %%
window_years = [2021, 2022, 2023]  # SOLUTION
lk.check("window_years")

# %% [markdown]
# ## What about `TimeSeriesSplit`?
#
# scikit-learn has a splitter for time. It expects sorted, evenly spaced rows, such as one reading
# a day, and cuts them by **counting rows**. It never looks at a date. Our table has many plots per
# date, in short bursts a year apart.
#
# **Predict.** With its default of five splits, will each fold assess a summer that is new to the
# model?

# %%
from sklearn.model_selection import TimeSeriesSplit


def boundaries(table, n_splits):
    dates, lines = table["observation_date"], []
    for train, assess in TimeSeriesSplit(n_splits).split(table):
        lines.append((len(train), dates.iloc[train].max(), dates.iloc[assess].min()))
    return pd.DataFrame(lines, columns=["n_train", "last_trained", "first_assessed"])


boundaries(data, n_splits=5)

# %% [markdown]
# Only two of the five do, where the dates jump by nearly a year. The other three cut through a
# summer, and so rehearse "predict the next few days". Where the two dates are equal, even a single
# day's fieldwork is on both sides.
#
# With `n_splits=2` the cuts would fall between the years, but only by luck: each year happens to
# have the same number of rows. Suppose that rain had cost the crew one site in 2023.

# %%
rainy = data.query("not (year == 2023 and site == 'site-a')")
boundaries(rainy, n_splits=2)

# %% [markdown]
# ### Exercise 3: count the damage
#
# The first of those folds is meant to assess 2024. How many of its *training* rows are from 2024?

# %%
train_positions, _ = next(TimeSeriesSplit(2).split(rainy))
rows_from_2024 = (rainy.iloc[train_positions]["year"] == 2024).sum()  # SOLUTION
lk.check("rows_from_2024")

# %% [markdown]
# No splitter knows your unit of time. Whether it is a day, a campaign or a growing season is a
# scientific decision, and the registry records it.
#
# You lose nothing from scikit-learn by making that decision yourself, because labkit's folds work
# wherever it accepts `cv=`.

# %%
from sklearn.model_selection import cross_val_score

X, y = data[study.features], data[study.target]
-cross_val_score(lk.fixed_model(), X, y, cv=folds, scoring="neg_mean_absolute_error").round(2)

# %% [markdown]
# ## Take with you
#
# | Design | Trains on | Answers | Watch for |
# |---|---|---|---|
# | Chronological holdout | All before one cut-off | How would this one deployment have gone? | It hangs on the year chosen |
# | Rolling origin | All before each period | How would yearly refitting have gone? | Few periods give few results |
# | Sliding window | The latest few periods | Do old data still help? | Declare the length first |
# | Leave-year-out | Earlier *and later* years | Can we fill in a missing year? | It is not a forecast |
#
# Our folds now run forward. In lesson 3, the future gets in anyway.

# %% [markdown]
# ## Reflect
#
# 1. Give a question from your own field that leave-year-out answers better than rolling origin
#    does.
# 2. You can pay for 160 more plots in the summers that you have, or for one more summer. Which
#    tells you more about forecast error, and why?
# 3. A wet season runs from October to March. What would go wrong if you split it by calendar year?

# %% [markdown]
# ## References
#
# - Hyndman, R. J. and Athanasopoulos, G. (2021). *Forecasting: Principles and Practice*, 3rd
#   edition, [time series cross-validation](https://otexts.com/fpp3/tscv.html).
# - scikit-learn reference:
#   [`TimeSeriesSplit`](https://scikit-learn.org/stable/modules/generated/sklearn.model_selection.TimeSeriesSplit.html).
# - Roberts, D. R. et al. (2017). *Ecography* 40, 913–929.
#   [doi:10.1111/ecog.02881](https://doi.org/10.1111/ecog.02881)
