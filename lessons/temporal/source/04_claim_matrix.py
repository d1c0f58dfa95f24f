# %% [markdown]
# # 4. The claim matrix
#
# A neighbouring reserve has heard about the model. Nobody has measured a plot there, and they want
# to use it next summer. You have an honest, forward, leak-free MAE of 2.82 cm. May you quote it?
#
# **After this lesson you can**
#
# - name a claim by both of its axes, place and time, and choose the design that tests it;
# - build and audit folds for a new site in a future year;
# - recognise when the honest answer is "not estimable";
# - write the registry, the predictions, the report and a monitoring protocol.
#
# Allow about 60 minutes. The survey is still synthetic, and this time that will let us check our
# estimates against the truth.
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
# ## An honest score for the wrong place
#
# Let site C play the neighbour. We predict its 2025 plots twice from earlier years: once as
# before, and once as if the site had never been visited.
#
# **Predict.** Both runs respect the cut-off. How much can the site's own history matter?


# %%
def errors(train, assess):
    model = lk.fixed_model().fit(train[features], train[target])
    return (model.predict(assess[features]) - assess[target]).abs()


past, site_c = data.query("year < 2025"), data.query("year == 2025 and site == 'site-c'")
elsewhere = past.query("site != 'site-c'")
print(f"With its own past:    MAE {errors(past, site_c).mean():.2f} cm")
print(f"Without its own past: MAE {errors(elsewhere, site_c).mean():.2f} cm")

# %% [markdown]
# The error more than doubles, from 2.91 to 6.34 cm. We picked the starkest of our four sites, and
# will come to the others shortly.

# %% [markdown]
# ## Why the first score was too good
#
# We never gave the model the `site` column. But look at the moisture index, and at how far the
# true height lies above the drone's reading.

# %%
above_drone = past.assign(above_drone_cm=past[target] - past["uav_height_p95"])
above_drone.groupby("site")[["sentinel2_ndmi", "above_drone_cm"]].mean().round(2)

# %% [markdown]
# Each site has its own level of NDMI, which works like a name tag, and its own gap between drone
# and ruler. The model reads the tag and recalls the gap. At a new site it borrows the gap of
# whichever site has the nearest tag, and that may be quite wrong.
#
# Remembering a place is not cheating if you are going back there. Our crew revisits the same
# blocks every year, so for them the first score is the right one. It just says nothing about
# anywhere else.

# %% [markdown]
# ## Name both axes
#
# A prediction can be new in **place**, in **time**, in both or in neither. That makes four
# different claims. A *represented* time is one that the training data already cover.
#
# | | Represented time | Future time |
# |---|---|---|
# | **Known site** | Another plot in a block and summer that we surveyed: `random` | Next summer at our sites: `chronological`, `rolling_origin` |
# | **New site** | An unvisited site, in a summer that we surveyed elsewhere: `new_site` | An unvisited site next summer: `new_site_future` |
#
# The rule is the same in every cell: **whatever will be new in use must be new in validation.**
# That holds even at the top left. If several rows are repeats of one plot or one image, or if you
# will predict unvisited blocks, keep those groups together instead of shuffling rows.

# %% [markdown]
# ### Exercise 1: match the request to the design
#
# Make a list of four design names from the table, one for each request, in this order.
#
# 1. The reserve next door wants a map for next summer.
# 2. A few of our 2024 plots lost their field sheet, and need filling in.
# 3. We want to skip most of the fieldwork at our own sites next summer.
# 4. An unvisited marsh was flown in 2024, and its owner wants heights for that summer.

# %%
matching_designs = ["new_site_future", "random", "rolling_origin", "new_site"]  # SOLUTION
lk.check("matching_designs")

# %% [markdown]
# ## The repair: separate both
#
# The bottom right cell is often the one that people want, and it is the hardest to test. Each fold
# assesses **one site in the last year**, and trains on **the other sites in earlier years**.
#
# **Predict.** Of the 480 rows, how many train in the fold for site C? How many are assessed, and
# how many are not used at all?

# %%
is_site, is_future = data["site"] == "site-c", data["year"] == 2025
role = pd.Series("unused", index=data.index)
role[~is_site & ~is_future] = "train"
role[is_site & is_future] = "assess"

print(role.value_counts().to_dict())
role.groupby([data["site"], data["year"]]).first().unstack()

# %% [markdown]
# Two hundred rows sit idle, for two reasons. Site C's past would make the *place* familiar. The
# other sites' 2025 would make the *summer* familiar. Holding out only the one site-year would
# leave in both.

# %% [markdown]
# **Quiz.** To waste fewer rows, a colleague trains on the other three sites in all years, and
# assesses site C in 2025. Which claim does that test?
#
# - **A.** New site, future time
# - **B.** New site, represented time
# - **C.** Known site, future time

# %%
quiz_other_sites = "B"  # SOLUTION
lk.check("quiz_other_sites")

# %% [markdown]
# ### Every design at once
#
# We settle all of the folds, and audit them, before fitting any.

# %%
roles = {"id": "observation_id", "time": "observation_date", "site": "site"}
study = lk.Study(data, target, features, block="spatial_block", **roles)
folds = (
    lk.random_holdout(study)
    + lk.chronological_holdout(study)
    + lk.rolling_origin(study)
    + lk.leave_group_out(study, by="site")
    + lk.new_site_future(study)
)
lk.audit_folds(folds)

# %%
lk.plot_folds(folds)

# %% [markdown]
# ## The full registry
#
# For a design in space and time, the registry must let a stranger rebuild each fold: the held-out
# site and period, the cut-off, and the exact ids in each role. The training sites and years follow
# from those lines.

# %%
registry = folds["new_site_future"].registry
keys = ["fold", "held_out_site", "held_out_period", "cutoff"]
training = registry[registry["role"] == "train"].groupby(keys)
training.agg(sites=("site", "unique"), years=("year", "unique"), rows=("observation_id", "size"))

# %% [markdown]
# Our sites are kilometres apart. If yours nearly touch, also keep the nearest rows out of training
# and list them under a third role, `buffer`. The spatial module shows how.
#
# The registry also settles what happens to the revisited blocks. What share of each design's
# assessed plots lie in a block that the same fold trains on?

# %%
lines = folds.registry.assign(trains=lambda table: table["role"] == "train")
lines["known_block"] = lines.groupby(["design", "fold", "spatial_block"])["trains"].transform("any")
lines[lines["role"] == "assess"].groupby("design", sort=False)["known_block"].mean()

# %% [markdown]
# All of them or none. The three known-site designs assume that you return to the same *blocks*,
# which is a little narrower than the same sites.

# %% [markdown]
# ## Four claims, four numbers
#
# `claim_matrix` works out which claim each design tests from its rows, whatever the design is
# called.
#
# **Predict.** Which cell will have the smallest error, and which the largest?

# %%
result = lk.evaluate(study, folds)
lk.claim_matrix(result)

# %% [markdown]
# One model has four errors, from 1.85 to 3.72 cm. The two future cells have no interval, and so
# cannot be shown to beat a baseline: three summers are too few, as lesson 5 explains.
#
# Do not subtract one cell from another yet. The known-site future cell, 2.32 cm, pools 2024 and
# 2025, while the new-site one is 2025 alone, the harder year. To see what a new site costs, compare
# the designs on the same summer.

# %%
in_2025 = result.predictions.query("year == 2025")
in_2025["residual"].abs().groupby(in_2025["design"], sort=False).agg(["size", "mean"]).round(2)

# %% [markdown]
# On the same 160 plots, the forecast is off by 2.82 cm at a known site and by 3.72 cm at a new one.
# The rest of the gap in the matrix came from the choice of years. Now look behind the pooled
# numbers.

# %%
lk.plot_metrics(result)

# %%
result.metrics.query("design == 'new_site_future'").round(2)

# %% [markdown]
# At a new site in 2025, the MAE runs from 1.23 to 6.34 cm. At site C the skill is negative: the
# model did worse than guessing the training mean. Site B was lucky, as its own bias happened to
# cancel the year's. The neighbour could be either, so give them the range. And all four folds
# share one summer, so they are four sites but only **one** future.

# %% [markdown]
# ### Exercise 2: build a fold yourself
#
# The neighbour wants evidence from a second summer. Select from `data` the **training** rows of a
# fold that assesses `site-b` as a new site in the future year **2024**.

# %%
site_b_training = data.query("site != 'site-b' and year < 2024")  # SOLUTION
lk.check("site_b_training")

# %% [markdown]
# ## When the evidence runs out
#
# Separating both axes is costly, so check what each fold has left. Count its rows, and see whether
# its training data span the conditions that it must predict. This is the share of assessed values
# outside the training range.

# %%
drift = lk.drift_table(folds["new_site_future"])
drift.pivot(index="fold", columns="column", values="outside").round(2)

# %% [markdown]
# At sites A and C, almost every NDMI value is outside the training range: the model is reading a
# name tag that it has never seen. Those are the two folds with the large errors. You could have
# seen this warning without measuring a single plot there, though only measuring shows what it
# costs.
#
# Set a minimum before you fit. labkit's default asks for 20 training rows in a fold, 20 assessed
# rows in all and, for a new-site claim, at least two training sites. That is a floor, and far from
# a guarantee of precision.
#
# **Predict.** A smaller programme has only sites A and B. Which cells can it fill?

# %%
small = lk.Study(data[data["site"].isin(["site-a", "site-b"])], target, features, **roles)
designs = [lk.random_holdout, lk.rolling_origin, lk.leave_group_out, lk.new_site_future]
lk.claim_matrix(lk.evaluate(small, [design(small) for design in designs]))

# %% [markdown]
# The code could fit those folds and print a number. But a model that was trained on one site has
# never seen how sites differ, and the number would describe one pair of places.
#
# **"Not estimable" is a result.** It tells the programme that another site, or another season,
# would teach it more than another algorithm. Never fill an empty cell with a score from an easier
# one.

# %% [markdown]
# **Quiz.** You have one summer of data from twelve sites. A funder asks for next year's error at a
# new site. What do you report?
#
# - **A.** That it is not estimable yet, with the new-site error for that summer and a plan for a
#   second one
# - **B.** The leave-site-out error, since the sites are new
# - **C.** The leave-site-out error plus a safety margin

# %%
quiz_one_summer = "A"  # SOLUTION
lk.check("quiz_one_summer")

# %% [markdown]
# ## Were the estimates right?
#
# With real data you would have to wait and see. Here we can ask the simulator for thousands of
# plots that no design has touched, at our own sites and at 100 new ones.
#
# For represented time we train on the whole table. For the future we train to the end of 2024, and
# predict fresh plots from 2025.

# %%
from labkit.datasets import fresh_plots

known = pd.concat([fresh_plots(draw=draw) for draw in range(10)])
new = fresh_plots(new_sites=100)
truth = {
    "random": errors(data, known).mean(),
    "chronological": errors(past, known.query("year == 2025")).mean(),
    "new_site": errors(data, new).mean(),
    "new_site_future": errors(past, new.query("year == 2025")).mean(),
}

# %% [markdown]
# **Predict.** Will each design land nearer to the truth at its own destination than the shuffled
# score does?

# %%
estimate = result.predictions["residual"].abs().groupby(result.predictions["design"]).mean()
comparison = pd.DataFrame({"estimate": estimate, "truth": truth}).loc[list(truth)]
comparison["shuffled_estimate"] = estimate["random"]
comparison.round(2)

# %% [markdown]
# Each matched design lands within half a centimetre of its truth. The shuffled score is right for
# its own cell, and about half of the truth for the hardest.
#
# The estimates are not exact. They even put the two middle rows in the wrong order, since four
# sites are a small sample. Nor is there any rule about whether a new place or a new year is
# harder; that depends on the system.
#
# All of this is truth *inside a simulation*. It shows that the designs measure what they claim to.
# It cannot show that this model would work on any real marsh.

# %% [markdown]
# ## Plan for 2026
#
# We have assessed two changes of year, and neither promises anything about a third. So a
# **monitoring protocol** contains no 2026 score. It says what you will freeze, what you will
# measure, and which results will make someone act. Those thresholds are *triggers*, and you set
# them before the data arrive.
#
# Try a trigger on the past before you adopt it. Ours will be "the bias at any site exceeds 1.5 cm,
# in either direction".

# %%
forecasts = result.predictions.query("design == 'rolling_origin'")
forecasts[["year", "site", "observed", "prediction", "residual"]].head(3).round(2)

# %% [markdown]
# ### Exercise 3: would it have warned us?
#
# Using those forecasts, find the sites at which that trigger would have fired in **2024**, a year
# before the large error. Give their names.

# %%
residuals_2024 = forecasts[forecasts["year"] == 2024].groupby("site")["residual"]
sites_to_review = residuals_2024.mean().loc[lambda bias: bias.abs() > 1.5].index  # SOLUTION
lk.check("sites_to_review")

# %% [markdown]
# We chose the trigger with these folds in view, so only a new season can show that it works.
#
# Here is a protocol for the team. In your own, tie the thresholds to the error that the user can
# live with.

# %%
plan = {
    "Freeze": "Fit on 2023-2025. Record the features, settings and versions before the season.",
    "Predict": "Audit provenance, then save dated predictions before any plot is measured.",
    "Measure": "Ten plots in every block in July, with growth stage, management and soil records.",
    "Early trigger": "A new processing version, or over 10% of a feature outside its range.",
    "Error trigger": "A site's bias beyond 1.5 cm, or MAE above that of the worst rolling fold.",
    "Review": "The survey lead holds the maps, fills in the drift register and decides on a refit.",
    "After a change": "2026 becomes development data, and the new model waits for 2027.",
    "New sites": "Measure local plots before relying on any map.",
}
protocol = pd.DataFrame(plan.items(), columns=["step", "commitment"])

# %% [markdown]
# ## Hand over the evidence
#
# Three files let someone else check your work. The **registry** says who trained and who was
# assessed, the **predictions** say what the model said, and the **report** says what you conclude.
# `write_report` fills in the claims, the metrics of each fold, the residuals and the drift table.
# You add what only you know.

# %%
from support.leak_hunt import practice_provenance

limits = (
    "The data, dates, coordinates and provenance are synthetic. The evidence covers four sites and "
    "two changes of year, and only one of those at new sites. The cause of the 2025 bias is "
    "undiagnosed for want of management and sensor records. No 2026 performance is claimed."
)
availability = lk.audit_features(folds, practice_provenance()).availability
sections = {"Predictor availability": availability, "2026 protocol": protocol, "Limits": limits}

# %%
folds.save("temporal_fold_registry.csv")
result.save("temporal_validation_predictions.csv")
title = "Vegetation height across years and sites (synthetic data)"
lk.write_report(result, "temporal_validation_report.md", title=title, sections=sections)

saved = lk.Folds.load(study, "temporal_fold_registry.csv")  # check the file, as a reader would
print(saved.designs)
lk.audit_folds(saved)

# %% [markdown]
# The files are in this notebook's folder. Open the report and read it as the neighbour would. Can
# they find their number, and its limits?

# %% [markdown]
# ## Take with you
#
# Before you fit anything, write down:
#
# 1. **The claim:** known or new place, represented or future time.
# 2. **The unit** that each fold assesses, and whether it holds out one site-year or all of a
#    site's later years.
# 3. **What trains**, from other sites and earlier years, and what becomes of revisited blocks.
# 4. **The least data** that a fold must have to count.
# 5. **How preprocessing and features** meet their deadlines.
# 6. **What you will report:** every fold's metrics, the drift tables, and what the data cannot
#    show.
#
# The portfolio asks you to do just that, on a survey of your own. First, lesson 5 asks how sure
# any of these numbers can be.

# %% [markdown]
# ## Reflect
#
# 1. In a future holdout at known sites, what does the model already know about each place? When is
#    that fair?
# 2. Which cell does your own work need? Which cell do the scores that you usually read come from?
# 3. You can afford one more site or one more summer. Which would you choose for the neighbour's
#    question, and why?

# %% [markdown]
# ## References
#
# - Meyer, H., Reudenbach, C., Hengl, T., Katurji, M. and Nauss, T. (2018). Improving performance
#   of spatio-temporal machine learning models using forward feature selection and target-oriented
#   validation. *Environmental Modelling & Software* 101, 1–9.
#   [doi:10.1016/j.envsoft.2017.12.001](https://doi.org/10.1016/j.envsoft.2017.12.001)
# - Roberts, D. R. et al. (2017). *Ecography* 40, 913–929.
#   [doi:10.1111/ecog.02881](https://doi.org/10.1111/ecog.02881)
