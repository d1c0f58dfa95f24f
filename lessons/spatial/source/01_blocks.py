# %% [markdown]
# # 1. Blocks
#
# An agency wants a land-cover map of a square 600 km across. Its crews have labelled 2,000
# *chips*, small cut-outs of satellite images, and a model is to label **all the ground that they
# never visited**. The agency asks you: how often will the map be right?
#
# **After this lesson you can**
#
# - explain why shuffled folds flatter a model of spatial data;
# - hold out square blocks of ground, and add a buffer around them;
# - choose a block size from a sweep and a variogram;
# - deal with too few blocks, uneven folds and a class that cannot be validated.
#
# Allow about an hour. You need pandas, and `fit` and `predict` from scikit-learn. Where you see
# **Predict**, write down a guess before you run the cell.
#
# > **On a hosted notebook service?** Upload the wheel of labkit that your instructor gave you, and
# > first run `%pip install FILE` in a new cell, with its file name.

# %% [markdown]
# ## The survey
#
# Each row is one chip. The *target* is its land cover, and the *features* are its mean brightness
# in six bands. `x_m` and `y_m` place its centre, in metres east and north.
#
# > **The data are synthetic.** That gives us something that no real project has: we can look up the
# > true land cover anywhere, and so find out which way of validating tells the truth.

# %%
import numpy as np
import pandas as pd

import labkit as lk

lk.prepare_data("spatial")  # puts the course's files in ./data if they are missing
chips = pd.read_csv("data/chips.csv")
target, xy = "land_cover", ["x_m", "y_m"]
bands = ["band_1", "band_2", "band_3", "band_4", "band_5", "band_6"]
chips[["chip_id", "cluster", *xy, *bands, target]].head(3)

# %% [markdown]
# Travel is the costly part of fieldwork, so the crews drove to 125 places and labelled 16 chips
# around each. We call such a group a *cluster*. Most training sets look like this.

# %%
plot = lk.Plot(alt="The survey is 125 dots on a large square. One dot, enlarged, is 16 chips.")
views = {"The whole survey": chips, "One cluster": chips[chips["cluster"] == "cluster-003"]}
for axes, (title, rows) in zip(plot.subplots(1, 2), views.items(), strict=True):
    axes.scatter(rows["x_m"] / 1000, rows["y_m"] / 1000, s=10, color=lk.COLOURS["blue"])
    axes.set(title=title, xlabel="Easting (km)", ylabel="Northing (km)", aspect="equal")
plot

# %% [markdown]
# ## A good score
#
# The model is `chip_model()`, an XGBoost classifier with 25 rounds of trees. We hold it still, so
# that when a score changes you know that the validation changed it.
#
# *Cross-validation* splits the rows several times. Each split, or *fold*, trains a fresh model on
# most rows and *assesses* it on the rest, until every row has been assessed once. *Accuracy* is the
# share of assessed chips that get the right class.

# %%
from support.chips import chip_model


def is_right(train, assess):
    codes, names = pd.factorize(train[target], sort=True)  # XGBoost wants classes 0, 1, 2, ...
    model = chip_model().fit(train[bands], codes)
    return assess[target] == names[model.predict(assess[bands])]


# %%
def accuracy(splits):
    parts = [is_right(chips.iloc[train], chips.iloc[assess]) for train, assess in splits]
    return pd.concat(parts).mean()


# %% [markdown]
# **Predict.** Always guessing the commonest of the five classes is right about a third of the time.
# What will five shuffled folds say of the model?

# %%
from sklearn.model_selection import KFold

shuffled = list(KFold(5, shuffle=True, random_state=1).split(chips))
print(f"Accuracy in shuffled folds: {accuracy(shuffled):.2f}")

# %% [markdown]
# An accuracy of 0.94, on chips that the model never saw. Before we celebrate, we use our privilege:
# train on the whole survey, and check the map at 5,000 places picked at random from the square.
#
# **Predict.** Will the map be better than 0.94, since it has more training data, or worse?

# %%
from support.chips import fresh_chips

truth = is_right(chips, fresh_chips(5000)).mean()
print(f"True accuracy of the map: {truth:.2f}")

# %% [markdown]
# The map is right only 0.79 of the time. We promised 6 errors in 100, and delivered 21.

# %% [markdown]
# ## Why it was too good
#
# Here is a "model" that never looks at an image. It finds the nearest training chip on the ground,
# and copies its label.
#
# **Predict.** How will it score in the first shuffled fold?

# %%
from sklearn.neighbors import KNeighborsClassifier

train, assess = (chips.iloc[rows] for rows in shuffled[0])
copier = KNeighborsClassifier(n_neighbors=1).fit(train[xy], train[target])
metres, _ = copier.kneighbors(assess[xy])
print(f"Accuracy from copying a neighbour: {copier.score(assess[xy], assess[target]):.2f}")
print(f"Median distance to that neighbour: {np.median(metres):.0f} m")

# %% [markdown]
# It does as well as XGBoost. A shuffle leaves each assessed chip a few hundred metres from a
# training chip, and neighbours are near copies: they share their soil, their weather, the haze on
# the day of the image, and often the very same field. Near things being alike is called **spatial
# autocorrelation**.
#
# Shuffling assumes that rows are independent, and these are not. Our model has no coordinates, but
# it can recognise a cluster by its look, and recall the label. On the map, most ground is far from
# any cluster, and there is nothing to recall.

# %% [markdown]
# ## The repair: hold out ground, not rows
#
# Lay a grid over the map, and keep each square **block** on one side of the split. Dividing a
# coordinate by the block size and rounding down, which `//` does, gives the block's column or row.
# It takes both to name a block.

# %%
size = 20_000  # metres
column, row = chips["x_m"] // size, chips["y_m"] // size
chips["block"] = column.astype(str) + "_" + row.astype(str)
print(f"{chips['block'].nunique()} blocks hold chips, such as {chips['block'].iloc[0]}")

# %% [markdown]
# > **The coordinates must be projected**, that is, in metres on a flat map. Longitude and latitude
# > are in degrees: divide those by 20,000 and a whole country lands in one block, without a word of
# > warning. Lesson 2 shows how to convert them.
#
# scikit-learn's `GroupKFold` takes a group for each row, and never puts a group on both sides.
#
# **Predict.** Where will the blocked score fall, between 0.79 and 0.94?

# %%
from sklearn.model_selection import GroupKFold

blocked = list(GroupKFold(5, shuffle=True, random_state=0).split(chips, groups=chips["block"]))
print(f"Accuracy in blocked folds: {accuracy(blocked):.2f}")

# %% [markdown]
# Right beside the truth. Blocking wasted no data: every chip is still assessed once, and trains the
# other four models. The model is no worse than before, either. All that we lost is a false promise.

# %% [markdown]
# ### Exercise 1: count the blocks
#
# How many blocks hold at least one chip, if blocks are 50 km wide? Replace the `...` with your
# answer and run the cell. The checkpoint tells you how it stands, and offers hints.

# %%
blocks_at_50_km = len((chips[xy] // 50_000).drop_duplicates())  # SOLUTION
lk.check("blocks_at_50_km")

# %% [markdown]
# ## Shuffle the blocks
#
# How the blocks are dealt into folds matters too. Suppose that you deal them by hand: you list them
# as an image is stored, row by row, and give the first fifth to fold 1. We compare that with
# `GroupKFold`, with and without `shuffle=True`.
#
# **Predict.** What shape will fold 1 have on the map, in each case?

# %%
in_raster_order = chips.sort_values("y_m", ascending=False)["block"].unique()
stripe = chips["block"].isin(in_raster_order[: len(in_raster_order) // 5])
_, unshuffled = next(GroupKFold(5).split(chips, groups=chips["block"]))
held_out = {
    "By hand, in order": stripe,
    "GroupKFold": chips.index.isin(unshuffled),
    "GroupKFold, shuffled": chips.index.isin(blocked[0][1]),
}

plot = lk.Plot("Dealt in order, fold 1 is a northern stripe. GroupKFold scatters it.", 9, 3)
for axes, (title, held) in zip(plot.subplots(1, 3), held_out.items(), strict=True):
    for role, rows, colour in [
        ("train", chips[~held], lk.COLOURS["blue"]),
        ("assess", chips[held], lk.COLOURS["orange"]),
    ]:
        axes.scatter(rows["x_m"] / 1000, rows["y_m"] / 1000, s=10, color=colour, label=role)
    axes.set(title=title, xlabel="Easting (km)", ylabel="Northing (km)", aspect="equal")
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
plot

# %% [markdown]
# By hand, a stripe. That fold asks whether the south can predict the north, and any trend in
# climate would count against the model. It is a fair question, but our map will have training data
# in every part of the square.
#
# `GroupKFold` makes no stripe here, even unshuffled: it deals the blocks by their number of chips,
# largest first, to even out the folds. What `shuffle=True` adds is a different deal for each seed,
# so that you can see how much of a score is luck.
#
# If you shuffle blocks yourself, **sort them first**. `unique()` lists them as they first appear,
# so the same seed would give other folds whenever someone reorders the table.

# %% [markdown]
# ## The same in one line
#
# A `Study` names the role of each column, once. `spatial_blocks` makes the grid, shuffles the
# blocks, and evens out the number of chips per fold. It refuses degrees, and sizes that make no
# sense.

# %%
study = lk.Study(chips, target=target, features=bands, id="chip_id", x="x_m", y="y_m")
blocks = lk.spatial_blocks(study, size=20_000)
lk.evaluate(study, blocks, chip_model())

# %% [markdown]
# The `pooled` row scores all the chips together. Single folds differ a good deal, since each holds
# only some 25 clusters. The *baseline* always guesses the commonest training class, and *skill* is
# the share of its errors that the model avoids.

# %% [markdown]
# ## Buffers: blocks have edges
#
# **Predict.** With 20 km blocks, how near can an assessed chip come to a training chip?

# %%
from sklearn.metrics import pairwise_distances

fold = blocks.folds[0]
train, assess = chips.iloc[fold.train], chips.iloc[fold.assess]
distances = pairwise_distances(train[xy], assess[xy])  # a row for each training chip
gap = pd.Series(distances.min(axis=1), index=train.index)
print(f"The nearest training chip is {gap.min():.0f} m from an assessed chip")

# %% [markdown]
# As near as you like, because a grid line can run through a cluster. A **buffer** mends that: in
# each fold, set aside the training chips within some distance of an assessed chip. The assessed
# chips all stay, and a chip set aside here still serves in the other folds.
#
# ### Exercise 2: what would a buffer cost?
#
# `gap` holds each training chip's distance to its nearest assessed chip. What share of this fold's
# training chips would a 5 km buffer set aside? Give a number between 0 and 1.

# %%
buffer_cost = (gap <= 5000).mean()  # SOLUTION
lk.check("buffer_cost")

# %% [markdown]
# In labkit the buffer is one more argument, and a third role. `separation` reports what it cost,
# and the least and the median distance from an assessed chip to training. Publish those with any
# spatial score.

# %%
buffered = lk.spatial_blocks(study, size=20_000, buffer=2000)
lk.separation(buffered)[["fold", "n_buffer", "buffer_cost", "nearest_m", "median_m"]].round(2)

# %%
lk.plot_fold_map(buffered, fold=1)

# %% [markdown]
# The buffer is too thin to see at this scale. Zoom in on a cluster that sits where four blocks meet.

# %%
plot = lk.plot_fold_map(buffered, fold=1)
plot.axes[0].set(xlim=(397, 403), ylim=(5297, 5303))
for dots in plot.axes[0].collections[:-1]:
    dots.set_sizes([40])
plot.alt = "One block of four is assessed. In the other three, all chips but one are in the buffer."
plot

# %% [markdown]
# Without the buffer, the pink chips would have taught the model this very cluster.
#
# A 2 km buffer costs a few per cent here, where most of the ground is empty. Now picture chips that
# cover the ground like tiles on a floor, one every 500 m.
#
# **Predict.** What share of the training chips will a 15 km buffer take?

# %%
steps = np.arange(250, 200_000, 500)
floor = pd.MultiIndex.from_product([steps, steps], names=xy).to_frame(index=False)
floor_blocks = lk.spatial_blocks(lk.Study(floor, x="x_m", y="y_m"), size=20_000)
costs = {km: lk.separation(lk.with_buffer(floor_blocks, km * 1000)) for km in [0, 1, 2, 5, 15]}
costs = pd.concat(costs, names=["buffer_km"]).groupby("buffer_km")
costs[["buffer_cost", "median_m"]].mean().round({"buffer_cost": 2, "median_m": -2})

# %% [markdown]
# More than half. Yet with no buffer, half of the assessed chips lie within about 4 km of training, so
# blocks alone do little for their neighbours. Set the buffer to the reach of the near copies, and
# no wider. Two shortcuts go wrong:
#
# - **Dropping every block that touches another fold.** On a full grid, a block survives only if all
#   eight of its neighbours share its fold. Almost none does.
# - **Buffering, and then splitting again** with another splitter. The gaps stay where the old
#   boundaries were. Make the folds once, and use that one record everywhere.

# %% [markdown]
# **Quiz.** A colleague buffers by deleting, from the whole table, each chip that lies near a block
# edge. What is the drawback?
#
# - **A.** Neighbours can still leak across the edges
# - **B.** It loses far more chips than it needs to, and never assesses them
# - **C.** None, because blocking throws away data in any case

# %%
quiz_buffer = "B"  # SOLUTION
lk.check("quiz_buffer")

# %% [markdown]
# ## How large should a block be?
#
# We took 20 km on trust. A **sweep** tests it, by repeating the cross-validation at several sizes.
# One deal of blocks into folds is partly luck, so it averages three. It takes a few seconds, and is
# worth running for every new target.
#
# **Predict.** Sketch accuracy against block size. Does it fall for ever?

# %%
sizes = [1000, 5000, 10_000, 15_000, 20_000, 30_000]
sweep = lk.block_size_sweep(study, sizes, chip_model())
sweep

# %%
lk.plot_sweep(sweep, truth=truth)

# %% [markdown]
# The score falls from 0.94, and from about 15 km it rests on a **plateau** near 0.78, beside the
# true 0.79. Blocks of 1 km barely help, since they cut every cluster into pieces. Take a size on the
# plateau, and keep it for the rest of the project.
#
# Do not read too much into the plateau. Where it starts depends on how far the *features* stay
# alike, and on the survey's layout, as well as on the target. And it matches the truth because
# *this* map lies far from the survey. Lesson 3 meets a map for which it is too gloomy.

# %% [markdown]
# ### A second opinion, with no model: the variogram
#
# How different are two chips, given how far apart they are? That is easiest to see in a
# measurement, so we use the crews' other record, biomass. For each pair of chips, take half the
# squared difference. Its mean at a distance is the **semivariance**.
#
# **Predict.** Will it keep growing with distance?

# %%
from scipy.spatial.distance import pdist  # one distance for each pair of rows

km_apart = pd.cut(pdist(chips[xy]) / 1000, [0, 1, 3, 10, 20, 50, 100])
half_square = pd.Series(pdist(chips[["biomass_t_ha"]]) ** 2 / 2)
half_square.groupby(km_apart, observed=True).agg(pairs="size", semivariance="mean").round()

# %% [markdown]
# It climbs, and then all but stops: chips 80 km apart differ little more than chips 20 km apart.
# `variogram` uses finer steps, and fits a curve. The distance at which that levels off is the
# **range**. Its height there is the *sill*, and its height at zero, the *nugget*, is noise.

# %%
biomass = lk.Study(chips, target="biomass_t_ha", x="x_m", y="y_m")
lk.plot_variogram(lk.variogram(biomass, cutoff=45_000))

# %% [markdown]
# The dots scatter, because few clusters happen to lie at these distances from one another. So treat
# a range as rough, and **round it up** to get a block size. Each target has its own: often a few
# kilometres for land cover, and tens for soil or climate. For classes, a pair counts as different
# or not.

# %%
print(lk.variogram(biomass, cutoff=45_000).describe())
print(lk.variogram(study, cutoff=45_000).describe())

# %% [markdown]
# For land cover the range is about 15 km, which agrees with the sweep, and 20 km is safely above it.
#
# ### Exercise 3: blocks for another target
#
# Next year the agency will map biomass. Of 10, 20, 30 and 100 km, which block size does its
# variogram suggest? Answer in metres.

# %%
biomass_block_size = 30_000  # SOLUTION
lk.check("biomass_block_size")

# %% [markdown]
# ## Three things that go wrong
#
# ### Too few blocks
#
# **Predict.** If larger blocks are safer, why not use 500 km?

# %%
try:
    lk.spatial_blocks(study, size=500_000)
except lk.LabkitError as error:
    print(error)

# %% [markdown]
# Five folds need five blocks. `GroupKFold` stops too, with a `ValueError` that sets `n_splits`
# against the number of groups. Use smaller blocks or fewer folds. If the range is nearly as wide as
# your study area, the data can support one holdout at best, and your report should say so.
#
# ### Uneven folds
#
# Suppose that the crews had labelled another 1,000 chips in the cluster next to their office.

# %%
office = chips[chips["cluster"] == "cluster-003"].sample(1000, replace=True, random_state=0)
lopsided = lk.Study(pd.concat([chips, office], ignore_index=True), x="x_m", y="y_m")
lk.spatial_blocks(lopsided, size=20_000).summary()

# %% [markdown]
# One fold is twice the size of the others. labkit evens out the counts as far as it can, as does an
# unshuffled `GroupKFold`, but a block with a third of the chips has to go somewhere, whole. The
# fault lies in the survey. Report each fold, and spread the next campaign more widely.
#
# ### A class that vanishes
#
# `StratifiedGroupKFold` keeps blocks whole too, and also tries to give each fold its share of every
# class. In labkit that is `stratify=True`.
#
# **Predict.** There are 28 wetland chips. Will each of the five folds assess a few?

# %%
from sklearn.model_selection import StratifiedGroupKFold

splitter = StratifiedGroupKFold(5)
splits = splitter.split(chips, chips[target], groups=chips["block"])
counts = [chips[target].iloc[assess].value_counts() for _, assess in splits]
pd.DataFrame(counts, index=range(1, 6)).fillna(0).astype(int).rename_axis("fold")

# %% [markdown]
# Every fold has the common classes, but most have no wetland, and so no score for it. A class can
# vanish from *training* too. XGBoost refuses class numbers with a gap, which is why `is_right`
# numbers the classes afresh in each fold.
#
# ### Exercise 4: count places, not chips
#
# In how many different clusters does each class occur? Give a Series with one value per class.

# %%
clusters_per_class = chips.groupby(target)["cluster"].nunique()  # SOLUTION
lk.check("clusters_per_class")

# %% [markdown]
# Validating a class takes **at least three separate places**, and more to do it well.
#
# `class_results` applies that rule. *Recall* is the share of a class's chips that were found, and
# *precision* is the share of the chips given that name which deserve it.

# %%
result = lk.evaluate(study, lk.random_folds(study) + buffered, chip_model())
classes = lk.class_results(result).query("design == 'spatial_blocks'").set_index("class")
print("wetland:", classes.loc["wetland", "reason"])
classes[["n_assess", "n_folds", "recall", "precision", "status"]].round(2)

# %% [markdown]
# **Quiz.** The agency wants a figure for wetland. What do you give it?
#
# - **A.** Its recall in shuffled folds, where every fold has some
# - **B.** Its mean recall over the folds in which it appears
# - **C.** The word "unmeasured", the reason, and a request for labels from more places

# %%
quiz_wetland = "C"  # SOLUTION
lk.check("quiz_wetland")

# %% [markdown]
# ## Keep the evidence
#
# The *registry* lists every chip's role in every fold. With it and the predictions, anyone can check
# your score. Your portfolio will write these files too.

# %%
choice = pd.DataFrame({"block_size_m": [20_000], "buffer_m": [2000]})
choice.to_csv("spatial_design.csv", index=False)
result.folds.save("spatial_fold_registry.csv")
result.save("spatial_validation_predictions.csv")
sections = {"Block size and buffer": choice, "Sweep": sweep.table}
lk.write_report(result, "spatial_validation_report.md", sections=sections)
result.metrics.query("fold == 'pooled'")[["design", "accuracy", "skill"]].round(2)

# %% [markdown]
# ## Take with you
#
# - Shuffled folds promised 0.94, and the map delivered 0.79. Blocks came within a few hundredths
#   of that, from the survey alone.
# - To spot the mistake, measure how far assessed rows lie from training rows.
# - Choose the block size from a sweep and a variogram, shuffle the blocks, and buffer each fold.
# - A class that lives in fewer than three places is unmeasured. Say so.
#
# ## Reflect
#
# 1. Think of a table that you have worked with. Which of its rows were near copies, and why?
# 2. With the buffer, the score fell a little below the truth. Give two possible reasons.
# 3. The agency can label 500 more chips. Should it enlarge the clusters, or add new ones?
#
# ## References
#
# - Roberts, D. R. et al. (2017). Cross-validation strategies for data with temporal, spatial,
#   hierarchical, or phylogenetic structure. *Ecography* 40, 913–929.
#   [doi:10.1111/ecog.02881](https://doi.org/10.1111/ecog.02881)
# - scikit-learn user guide:
#   [cross-validation](https://scikit-learn.org/stable/modules/cross_validation.html), especially
#   the part on grouped data.
