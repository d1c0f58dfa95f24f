# %% [markdown]
# # 3. Leaks and drift
#
# Your folds run forward, and every assertion passes. Two things can still go wrong. A **leak**
# brings the future in by a side door, and can make the score better than it should be. **Drift**
# is a real change in the world or the instruments, and may make it worse. You remove a leak; you
# diagnose drift.
#
# **After this lesson you can**
#
# - recognise, measure and repair four leaks that a clean split does not stop;
# - audit when each predictor became available;
# - tell phenology, management, sensor and environmental drift apart, and keep a drift register;
# - explain why watching the predictors cannot replace measuring the error.
#
# Allow about 30 minutes for each of the two parts. All of the data are synthetic.
#
# > **On a hosted notebook service?** Upload the wheel of labkit that your instructor gave you, and
# > first run `%pip install FILE` in a new cell, with its file name.

# %%
import pandas as pd

import labkit as lk

lk.prepare_data("temporal")
data = pd.read_csv("data/structured_validation_data.csv", parse_dates=["observation_date"])
target = "vegetation_height_cm"
features = ["sentinel2_ndvi", "sentinel2_ndmi", "uav_height_p95", "texture_contrast"]

# %% [markdown]
# ## Part 1: four leaks
#
# Every experiment in this part uses the same correct split: train on the years before, and assess
# 2025.


# %%
def residuals(table, columns=features, year=2025):
    past, future = table[table["year"] < year], table[table["year"] == year]
    model = lk.fixed_model().fit(past[columns], past[target])
    return model.predict(future[columns]) - future[target]


def report(label, errors):
    print(f"{label}: MAE {errors.abs().mean():.2f} cm")


report("Honest", residuals(data))

# %% [markdown]
# Four colleagues each believe that they can beat 2.82 cm.

# %% [markdown]
# ### Leak 1: normalising with the whole period
#
# The first says: "The summers differ, so I subtracted each year's mean from every column before
# splitting."
#
# **Predict.** No row changes sides. Can the score change?

# %%
numbers = [*features, target]
centred = data.copy()
centred[numbers] = data[numbers] - data.groupby("year")[numbers].transform("mean")
report("Centred on each year's own mean", residuals(centred))

# %% [markdown]
# The error falls to 1.22 cm. But to turn these predictions back into heights, you must add the
# mean height of 2025, and you would know that only after measuring the plots. The hardest part of
# the forecast was handed over in advance.
#
# A milder form is far more common: fit a scaler, an imputer or a feature selector on the whole
# table, and split afterwards. Sorting by date does not prevent it. To try it, we blank one NDVI
# value in five, so that there is something to impute.

# %%
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

cloudy = data.assign(sentinel2_ndvi=data["sentinel2_ndvi"].mask(data.index % 5 == 0))
prepare = make_pipeline(SimpleImputer(), StandardScaler())
prepared = cloudy.copy()
prepared[features] = prepare.fit_transform(cloudy[features])
report("Imputed and scaled on all years", residuals(prepared))

# %% [markdown]
# **The repair** is to put every step that learns from data inside a pipeline with the model.
# `evaluate` then refits the whole pipeline on each fold's training rows.
#
# **Predict.** How much worse will the honest version score?

# %%
pipeline = make_pipeline(SimpleImputer(), StandardScaler(), lk.fixed_model())
study = lk.Study(cloudy, target, features, id="observation_id", time="observation_date")
result = lk.evaluate(study, lk.chronological_holdout(study), model=pipeline)
report("Imputed and scaled on the past only", result.predictions["residual"])

# %% [markdown]
# By a hair: 2.87 against 2.86 cm. Trees do not care about scale, and this imputed mean barely
# matters. Yet the first version could never be run for real, and with another model or more gaps
# it might flatter a great deal. **A leak is wrong even when it does not pay.**

# %% [markdown]
# ### Exercise 1: centre honestly
#
# Repair the first colleague's step. Compute the means that they *may* subtract when assessing
# 2025: a Series with one value for each column in `numbers`.

# %%
allowed_means = data.loc[data["year"] < 2025, numbers].mean()  # SOLUTION
lk.check("allowed_means")

# %% [markdown]
# ### Leak 2: composites that look ahead
#
# The second colleague has found two cloud-free NDVI products in an archive. Each is a *composite*,
# which merges many images, and each is filed under the same year as our plots.
#
# **Predict.** Both contain images taken after the plots were measured. Will both improve the
# score?

# %%
from labkit.datasets import with_leaks

extended = with_leaks(data)
for name in ["ndvi_best_pixel", "ndvi_block_composite"]:
    report(f"With {name}", residuals(extended, [*features, name]))

# %% [markdown]
# The first gives a spectacular 0.79 cm. It picks the clearest image up to the end of September,
# which shows how the plants turned out. The second runs into the *next* summer, an even plainer
# leak, and gains nothing at all. **A score cannot tell you whether a feature leaks.**
#
# **The repair** is to name a composite for the window that it really covers, such as
# `ndvi_jul2024_to_aug2025`, and to keep it out of any prediction that is due before it is
# released. If you need one, rebuild it from earlier images.

# %% [markdown]
# ### Leak 3: labels written after the outcome
#
# The third has a column from the site managers: a mowing priority from 1 to 5. It is filled in for
# every plot, so it looks safe.

# %%
report("With mowing_priority", residuals(extended, [*features, "mowing_priority"]))
extended.groupby("mowing_priority")[target].mean().round(1)

# %% [markdown]
# The error is 1.70 cm, and the table shows why. Managers set the priority in the autumn, *from the
# measured heights*. The column is the target in disguise, and on the day that you need a
# prediction it is blank.
#
# **The repair** is to use only the management records that existed on that day, such as last
# year's mowing. A full column tells you nothing about when it was filled.

# %% [markdown]
# ### Leak 4: asking the last year again and again
#
# The fourth touched no column. They just tried a few corrections, and kept the one that worked
# best.


# %%
def try_offsets(errors):
    offsets = [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4]
    return pd.Series({offset: (errors + offset).abs().mean() for offset in offsets})


on_2025 = try_offsets(residuals(data))
print(f"Best offset on 2025: +{on_2025.idxmin()} cm, MAE {on_2025.min():.2f} cm")

# %% [markdown]
# This time the leak runs through a person. The same happens, more slowly, when a team keeps
# swapping features and checking the latest year.
#
# **The repair** is to choose within the past, freeze the choice, and look at 2025 once.
#
# **Predict.** Will 2024 recommend the same offset?

# %%
chosen = try_offsets(residuals(data, year=2024)).idxmin()
print(f"Best offset on 2024: +{chosen} cm")
report("That offset on 2025", residuals(data) + chosen)

# %% [markdown]
# It recommends a smaller one. So a correction does help, but only as far as 1.76 cm; the rest of
# the way to 1.36 cm was hindsight.
#
# Even this is not a clean test, since it was 2025 that gave us the idea. Once you have looked,
# keep a log of all that you tried, freeze the procedure, and save your final claim for a season
# that nobody has seen.

# %% [markdown]
# **Quiz.** A team looks at its 2025 error, swaps two features, and gets a lower one. What is 2025
# now?
#
# - **A.** Still an independent test, because no 2025 row was in `fit`
# - **B.** Worthless, and best left out of the report
# - **C.** Development data, so a final claim needs a later year

# %%
quiz_development = "C"  # SOLUTION
lk.check("quiz_development")

# %% [markdown]
# ## Provenance: ask when, not how good
#
# If scores cannot reveal a leak, what can? A record of where each value came from, called its
# **provenance**.
#
# | Column | Says |
# |---|---|
# | `source_acquisition_start`, `source_acquisition_end` | When the first and the last raw observation were made |
# | `available_timestamp` | When you could first have had the finished value |
# | `processing_version` | Which software or calibration made it |

# %%
from support.leak_hunt import practice_provenance

provenance = practice_provenance()
provenance[provenance["year"] == 2024]

# %% [markdown]
# All of these say 2024, yet one did not exist until August 2025. Two deadlines apply:
#
# - A **training** row's features must be available by the fold's **cut-off**, when the model is
#   fitted.
# - An **assessed** row's features must be available by that row's **prediction time**. For us,
#   that is the day of the visit.
#
# So a June 2025 image may be used to predict a July 2025 plot, although it is later than the
# cut-off. Reading new images is the model's whole job. Go by `available_timestamp`: an image that
# was taken in time but delivered late is still late.
#
# **Predict.** Which of the seven features will be late for the 2025 plots?

# %%
pairs = data[data["year"] == 2025].merge(provenance, on="year")  # each plot with each feature
pairs["late"] = pairs["available_timestamp"] > pairs["observation_date"]
pairs.groupby("feature", sort=False)["late"].sum()

# %% [markdown]
# All three newcomers are late for all 160 plots, including the one that left no trace in the
# score. `audit_features` applies both deadlines in every fold. Check them all, since a product can
# be late in just one year. A feature with no record fails too: not knowing is not a pass.

# %%
study = lk.Study(data, target, features, id="observation_id", time="observation_date")
audit = lk.audit_features(lk.rolling_origin(study), provenance, provenance["feature"].unique())
audit.availability

# %% [markdown]
# ### Exercise 2: move the deadline
#
# A different client wants a look back at the summer of 2025, and needs it on **1 November 2025**.
# Which features are available for their 2025 plots? Give the names.

# %%
records = provenance[provenance["year"] == 2025]
ready_by_november = records.query("available_timestamp <= '2025-11-01'")["feature"]  # SOLUTION
lk.check("ready_by_november")

# %% [markdown]
# ## Part 2: four kinds of drift
#
# With the leaks gone, a worse future score is real. People often call this "model decay", but the
# model has not changed. Something else has, and the right response depends on what.
#
# | Mechanism | What changes | Records to check | Response |
# |---|---|---|---|
# | **Phenology** | The plants' stage in their yearly cycle | Day of year, growing degree days, growth stage, days between image and visit | Match the timing, or sample every stage; no model setting mends it |
# | **Management** | Grazing, mowing, restoration or water control alters what a feature means | Dated logs, kept the same way each year and known before the prediction | Measure plots under the new regime |
# | **Sensor** | The camera, platform, flight plan, calibration or processing; the plants need not | Versions, and readings of a reference surface | Reprocess or cross-calibrate |
# | **Environmental** | Drought, flood, salt or disturbance brings conditions never seen in training | Weather and soil records, the ranges of features and target | Nothing is broken: extend the training data, or limit where the model is used |
#
# Our survey has dates and ranges, so it can hint at the first and the last. It has no management
# log and no sensor history, so it cannot settle why 2025 was worse.
#
# For practice, here are surveys that do have such **metadata**: one column for each mechanism. In
# each survey we planted one cause.

# %%
from support.drift_cases import practice_case

suspects = {
    "phenology": "day_of_year",
    "management": "management",
    "sensor": "processing_version",
    "environmental": "soil_moisture_pct",
}
case = practice_case("A").table
case[["year", "spatial_block", *suspects.values()]].tail(3)

# %% [markdown]
# ### Step 1: did the error rise?

# %%
report("2024", residuals(case, year=2024))
report("2025", residuals(case, year=2025))

# %% [markdown]
# It did, to more than twice what it was.

# %% [markdown]
# ### Step 2: what is new?
#
# Call a value *unfamiliar* if the model never met it in training: a number outside the earlier
# range, or a label that was not used before.


# %%
def unfamiliar(table, column):
    past, future = table.loc[table["year"] < 2025, column], table.loc[table["year"] == 2025, column]
    if pd.api.types.is_numeric_dtype(past):
        return ~future.between(past.min(), past.max())
    return ~future.isin(past)


pd.Series({column: unfamiliar(case, column).sum() for column in suspects.values()}, name="plots")

# %% [markdown]
# One suspect is cleared. The other three each changed for 80 of the 160 plots. That is usual, as
# many things differ from one year to the next. If you had checked only your favourite, you would
# have found it "confirmed".

# %% [markdown]
# ### Step 3: does the error follow it?
#
# Compare *within 2025*. If a change is the cause, the plots that it reached will be badly
# predicted, and the plots that it missed will be as good as ever. If it is a bystander, both
# groups will look alike.
#
# **Predict.** What MAE do you expect for the plots that the real cause missed?


# %%
def diagnose(table):
    error, lines = residuals(table).abs(), {}
    for mechanism, column in suspects.items():
        new = unfamiliar(table, column)
        lines[mechanism] = (new.sum(), error[~new].mean(), error[new].mean())
    columns = ["n_unfamiliar", "mae_familiar", "mae_unfamiliar"]
    found = pd.DataFrame.from_dict(lines, orient="index", columns=columns)
    return found.assign(gap=found["mae_unfamiliar"] - found["mae_familiar"])


diagnose(case).round(2)

# %% [markdown]
# Only the sensor splits the error. Plots on the old processing version are off by 1.56 cm, much as
# in 2024, and those on the new one by 4.43 cm more. The other two changes are red herrings. A gap
# of under a centimetre or so is chance, with only eight blocks on each side. `NaN` means that
# there were no unfamiliar plots to score.
#
# Now three more surveys, by the same method. The bars show the `gap` column.

# %%
cases = {letter: practice_case(letter).table for letter in "ABCD"}
gaps = pd.DataFrame({letter: diagnose(table)["gap"] for letter, table in cases.items()})
alt = "The largest gap is sensor in A, management in B, phenology in C and environmental in D."
plot = lk.Plot(alt, width=8, height=2.4)
for axes, letter in zip(plot.subplots(1, 4, sharex=True, sharey=True), gaps, strict=True):
    axes.barh(gaps.index, gaps[letter].fillna(0), color=lk.COLOURS["blue"])
    axes.set_title(f"Case {letter}")
plot.supxlabel("MAE of unfamiliar plots minus MAE of familiar plots (cm)", size=10)
plot

# %% [markdown]
# ### Step 4: does the story fit?
#
# Each mechanism should also leave its own fingerprint. Compare the plots that the culprit reached
# with the rest of 2025: did the images change, or the plants, or both?
#
# **Predict.** In which case did the plants change while the images did not?

# %%
fingerprints = {}
for letter, mechanism in gaps.idxmax().items():
    table = cases[letter].assign(residual=residuals(cases[letter]))
    means = table[table["year"] == 2025].groupby(unfamiliar(table, suspects[mechanism]))
    means = means[["sentinel2_ndvi", "uav_height_p95", target, "residual"]].mean()
    fingerprints[f"{letter}: {mechanism}"] = means.diff().iloc[-1]  # unfamiliar minus familiar
pd.DataFrame(fingerprints).T.round(2)

# %% [markdown]
# - **A, sensor.** The images read higher over plants of the usual height, so the model predicts
#   too much.
# - **B, management.** Cattle shortened the grass but left the tussocks that the drone sees. The
#   images look normal.
# - **C, phenology.** A late visit found the canopy brown and thin but still standing, so the model
#   predicts too little.
# - **D, environmental.** On wet ground, plants and image readings rose together, many of them
#   beyond anything in training. Decision trees cannot follow them there.
#
# Fingerprints alone can mislead: a sensor that read too *low* would look much like case C. It
# takes the metadata to tell them apart.
#
# Real cases are less tidy. Changes overlap, or reach every plot at once and leave no group to
# compare. Treat a diagnosis as a hypothesis and test it, for example by running one flight through
# both processing versions.

# %% [markdown]
# ### Exercise 3: your diagnosis
#
# Case E is new. Work through the steps, then name its mechanism as one of the keys of `suspects`.

# %%
case_e = practice_case("E").table
case_e_mechanism = diagnose(case_e)["gap"].idxmax()  # SOLUTION
lk.check("case_e_mechanism")

# %% [markdown]
# ## Can you skip the fieldwork and just watch the predictors?
#
# Images arrive for free, and heights do not, so it is tempting. `drift_table` compares each fold's
# assessed rows with its training rows: counts, gaps, ranges, distributions, and each feature's
# relation to the target. Its `distance` runs from 0, for identical distributions, to 1, for no
# overlap. Here is case B, with the cattle.


# %%
def last_year(table):
    study = lk.Study(table, target, features, id="observation_id", time="observation_date")
    return lk.chronological_holdout(study)


lk.plot_drift(lk.drift_table(last_year(cases["B"])))

# %% [markdown]
# In the first two panels the four features barely stir. Only the target has moved. The third panel
# shows that equal feature values now go with plots about 3 cm shorter, and you cannot draw it
# without measured heights.
#
# Now the opposite. Suppose that in 2025 the crew had visited only the taller blocks, and only
# where there were no cattle.
#
# **Predict.** The features will shift a long way. Will the error rise?

# %%
grazed = cases["B"]
is_tall = grazed["spatial_block"].str.endswith(("3", "4"))
tall_only = grazed[(grazed["year"] < 2025) | (is_tall & (grazed["management"] == "ungrazed"))]

for label, table in {"All of case B": grazed, "Tall, ungrazed blocks": tall_only}.items():
    distance = lk.drift_table(last_year(table)).query("role == 'feature'")["distance"].max()
    report(f"{label} (largest feature distance {distance:.2f})", residuals(table))

# %% [markdown]
# The features moved several times as far, and the error is back to normal. **Shifted predictors do
# not prove that the error grew, and steady ones do not prove that it held.** A shift is a reason
# to go and measure.
#
# The two cases have names. New features with the old relation to the target are **covariate
# shift**. A new relation, as in case B, is **concept drift**. Lesson 5 measures what each does to a
# forecast.

# %% [markdown]
# **Quiz.** Each of this summer's features, taken alone, is distributed just as it was in training.
# No heights have been measured yet. What can you say?
#
# - **A.** Little: their combinations may be new, and the error is unknown
# - **B.** The model is as accurate as before
# - **C.** There has been no drift
# - **D.** The model is not being asked to extrapolate

# %%
quiz_steady_features = "A"  # SOLUTION
lk.check("quiz_steady_features")

# %% [markdown]
# ## Keep a drift register
#
# Write down every suspect, including those that you cleared and those that you could not test.
# Without that record, "drift" becomes one vague excuse, and someone retrains a model when they
# should have recalibrated a camera. This is the register for case A.

# %%
register = diagnose(case).round(2).assign(record=pd.Series(suspects))
register["verdict"] = "changed, but the error does not follow"
register.loc[register["n_unfamiliar"] == 0, "verdict"] = "no change seen"
register["action"] = "keep recording"
register.loc["sensor", ["verdict", "action"]] = ["likely cause", "reprocess one flight both ways"]
register[["record", "n_unfamiliar", "gap", "verdict", "action"]]

# %% [markdown]
# ## Take with you
#
# - Forward rows are not enough. Preprocessing, features and your own decisions must respect time
#   too.
# - Find leaks in the provenance, not in the score.
# - To diagnose drift, ask four things. Did the error rise? What is new? Does the error follow it?
#   Does the story fit?

# %% [markdown]
# ## Reflect
#
# 1. Pick a predictor that you use. How long after the date on its label does it really arrive?
# 2. Which mechanism could you not diagnose in your own data? What would you have to start
#    recording?
# 3. When did 2025 stop being an untouched test in this course? What would you need to get a new
#    one?

# %% [markdown]
# ## References
#
# - scikit-learn user guide: [common
#   pitfalls](https://scikit-learn.org/stable/common_pitfalls.html), on leakage and pipelines.
# - Kapoor, S. and Narayanan, A. (2023). Leakage and the reproducibility crisis in
#   machine-learning-based science. *Patterns* 4, 100804.
#   [doi:10.1016/j.patter.2023.100804](https://doi.org/10.1016/j.patter.2023.100804)
# - The Turing Way: [guide for reproducible
#   research](https://book.the-turing-way.org/reproducible-research/reproducible-research), on
#   recording where data came from.
