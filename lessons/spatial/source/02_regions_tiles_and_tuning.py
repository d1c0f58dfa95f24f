# %% [markdown]
# # 2. Regions, tiles and tuning
#
# The land-cover map of lesson 1 has been noticed, and three more questions arrive. Will the model
# work in a **region** that has no survey? Will it work on **new imagery**? And could **tuning** make
# it better?
#
# Each has an easy answer that is too good. The repair is the same every time: work out what will be
# new when the model is used, and hold out exactly that.
#
# **After this lesson you can**
#
# - give each point one region from a map of polygons, and hold out each region in turn;
# - say what holding out a scene tests, and what holding out a tile tests;
# - tune a model in nested folds, with the same grouping at both levels.
#
# Allow about 50 minutes. The data are the synthetic chips of lesson 1, where shuffled folds gave an
# accuracy of 0.94 and the truth on new ground was 0.79.
#
# > **On a hosted notebook service?** Upload the wheel of labkit that your instructor gave you, and
# > first run `%pip install FILE` in a new cell, with its file name.

# %%
import pandas as pd

import labkit as lk

lk.prepare_data("spatial")  # puts ./data and ./support here if they are missing
from support.chips import BANDS, chip_model

chips = pd.read_csv("data/chips.csv")
# Wetland gets the last number, so a fold that lacks it leaves no gap for XGBoost to refuse.
chips["code"] = pd.factorize(chips["land_cover"], sort=True)[0]

# %% [markdown]
# ## Will it work in the next region?
#
# A held-out block still has training data on all sides. A new province or country has none, and may
# farm in other ways. If that is where the model is going, the region is the unit to hold out.
#
# Regions usually come as polygons. GeoPandas reads them, with `gpd.read_file`, into a
# *GeoDataFrame*: a DataFrame with a column of shapes. It also knows its *coordinate reference
# system* (CRS), which says what the coordinates mean. Our chips are in EPSG:32626, a flat grid in
# metres.

# %%
import geopandas as gpd

shapes = gpd.points_from_xy(chips["x_m"], chips["y_m"])
points = gpd.GeoDataFrame(chips, geometry=shapes, crs="EPSG:32626")
regions = lk.load_fixture("regions").to_crs(points.crs)  # two layers must share one CRS
regions

# %% [markdown]
# A *spatial join* gives each point the columns of the polygon that it lies in.
#
# **Predict.** We join 2,000 chips. How many rows come back?

# %%
joined = gpd.sjoin(points, regions, how="left")
print(f"Rows: {len(joined)}")
print(f"Chips listed twice: {joined['chip_id'].duplicated().sum()}")
print(f"Chips with no region: {joined['region'].isna().sum()}")

# %% [markdown]
# Three chips lie exactly on a border, and came back once for each side. They would be assessed in
# one region while their twins trained the model in the other. Another 46 lie outside every polygon.
# The join warned us of neither.
#
# `assign_regions` gives each chip at most one region, and reports both cases.

# %%
found = lk.assign_regions(points, regions, "region")
chips["region"] = found.labels
found

# %%
plot = lk.Plot(alt="Five regions. A few chips lie outside them all, in the south-west.", height=4.6)
axes = plot.subplots(subplot_kw={"xlabel": "Easting (km)", "ylabel": "Northing (km)", "aspect": 1})
for name, shape in zip(regions["region"], regions.scale(0.001, 0.001, origin=(0, 0)), strict=True):
    axes.plot(*shape.exterior.xy, color=lk.COLOURS["blue"])
    axes.text(*shape.centroid.coords[0], name, ha="center", weight="bold")
for label, rows, colour in [
    ("in a region", chips, "silver"),
    ("outside", found.outside, lk.COLOURS["purple"]),
]:
    axes.scatter(rows["x_m"] / 1000, rows["y_m"] / 1000, s=10, color=colour, label=label)
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
plot

# %% [markdown]
# The strays lie off the south-west coast. We leave them out of this test, and would say so in a report.
# `LeaveOneGroupOut` then makes one fold for each region, trained on the other four.
#
# **Predict.** Will the five regions score within two points of one another, or ten?

# %%
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score

mainland = chips.dropna(subset="region")
splits = LeaveOneGroupOut().split(mainland, groups=mainland["region"])
scores = cross_val_score(chip_model(), mainland[BANDS], mainland["code"], cv=splits)
by_region = pd.Series(scores, index=sorted(mainland["region"].unique()))
print(f"Mean: {by_region.mean():.2f}")
by_region.round(2)

# %% [markdown]
# The mean is 0.76, but nobody maps the mean region. The next one might be like the coast, at 0.82, or
# like the centre, at 0.69. **Report the spread** with the mean.
#
# ### Exercise 1: the spread
#
# From `by_region`, compute the gap between the best region's accuracy and the worst one's.

# %%
region_spread = by_region.max() - by_region.min()  # SOLUTION
lk.check("region_spread")

# %% [markdown]
# In labkit, `leave_group_out` takes any column, and shows how much each score rests on.


# %%
def study_of(table):
    return lk.Study(table, "land_cover", BANDS, id="chip_id", x="x_m", y="y_m")


on_land = study_of(mainland)
lk.evaluate(on_land, lk.leave_group_out(on_land, by="region"), chip_model())

# %% [markdown]
# The central region's 232 chips come from about 15 clusters, so luck plays a large part. In fact we
# simulated all five regions by the same rules, and luck is most of this spread. Real regions differ
# in climate and farming too. Before you explain why one scored badly, count its places.
#
# > **If your points are in longitude and latitude**, give `Study` the GeoDataFrame itself, or add
# > `crs="EPSG:4326"`, and it projects them to metres. To look at any folds in QGIS, use
# > `lk.write_geopackage(folds, "folds.gpkg")`.

# %% [markdown]
# ## Will it work on new imagery?
#
# Satellite images are delivered on a fixed grid of **tiles**, here 100 km wide. One tile on one date
# is a **scene**. All the chips of a scene share its haze, sun angle and processing, however far
# apart they lie. A model can learn those, and blocks do not stop it.

# %%
chips[["chip_id", "cluster", "tile_id", "scene_id"]].head(4)

# %% [markdown]
# **Predict.** With 20 km blocks, what share of the assessed chips come from a scene that the model
# has trained on?


# %%
def share_seen(folds, column):
    values = chips[column]
    seen = [values.iloc[fold.assess].isin(values.iloc[fold.train]) for fold in folds]
    return pd.concat(seen).mean()


study = study_of(chips)
blocks = lk.spatial_blocks(study, size=20_000)
print(f"From a scene that is also in training: {share_seen(blocks, 'scene_id'):.0%}")

# %% [markdown]
# Nearly all. So use the scene as the group instead, which is a change of one word. There are dozens
# of scenes, so we deal them into five folds.
#
# **Predict.** A scene is far larger than a block. Will its score be lower?

# %%
scenes = lk.leave_group_out(study, by="scene_id", n_folds=5)
tiles = lk.leave_group_out(study, by="tile_id", n_folds=5)
result = lk.evaluate(study, blocks + scenes + tiles, chip_model())
result.metrics.query("fold == 'pooled'")[["design", "accuracy"]].round(2)

# %% [markdown]
# Holding out scenes gives 0.90, most of the way back to the shuffled score. Look at the ids above: a
# scene id holds a **date** as well as a tile. Hold out June, and August of the very same cluster
# stays in training.
#
# ### Exercise 2: prove it
#
# Use `share_seen` to find the share of assessed chips whose **cluster** is also in training, when
# scenes are held out.

# %%
same_ground = share_seen(scenes, "cluster")  # SOLUTION
lk.check("same_ground")

# %% [markdown]
# Neither grouping is wrong. They support different claims.
#
# | Held out | New ground? | New image? | Supports |
# |---|---|---|---|
# | Block | Yes | Seldom | Filling in the scenes that you trained on |
# | Scene | Seldom | Yes | Another date over ground that you surveyed |
# | Tile | Yes, but for its edges | Yes | New ground in new imagery |
#
# Our haze is mild, so tiles score only a little below blocks. With real imagery the gap can be
# large. Tiles and regions have edges, as blocks do, and `lk.with_buffer(folds, metres)` buffers any
# design.

# %% [markdown]
# **Quiz.** You will map a tile that has no labels, on any date. What do you group by?
#
# - **A.** The scene id, since it names the tile and is even more specific
# - **B.** The tile id
# - **C.** The date

# %%
quiz_grouping = "B"  # SOLUTION
lk.check("quiz_grouping")

# %% [markdown]
# ## Could tuning make it better?
#
# Settings that you choose before fitting, such as the depth of the trees, are *hyperparameters*.
# `GridSearchCV` tries every setting in every fold, and keeps the one with the best mean. The usual
# mistake is to publish that mean, its `best_score_`, as the model's accuracy.

# %%
from sklearn.model_selection import GridSearchCV

X, y = chips[BANDS].to_numpy(), chips["code"].to_numpy()
grid = {"max_depth": [1, 2, 6], "learning_rate": [0.2, 0.8]}
search = GridSearchCV(chip_model(), grid, cv=blocks, refit=False).fit(X, y)
print(f"best_score_: {search.best_score_:.4f}, for {search.best_params_}")

# %% [markdown]
# The folds are blocked, so what could be wrong? Look at the scores behind it.

# %%
tried = pd.DataFrame(search.cv_results_).set_index(["param_max_depth", "param_learning_rate"])
tried = tried.filter(like="split").set_axis(range(1, 6), axis="columns").T
print(f"Mean of each fold's best: {tried.max(axis='columns').mean():.3f}")
tried.rename_axis(index="fold", columns=["depth", "rate"]).sort_index(axis="columns").round(3)

# %% [markdown]
# The winner changes from fold to fold, which tells you that luck helps to pick it. `best_score_` is
# the largest of six noisy means, so it keeps some of that luck. Quoting each fold's own best keeps
# even more. Either way, the assessed chips chose the model, so they can no longer judge it. That is
# a leak, just as the shuffle was, and it grows with every setting that you try.
#
# ### The repair: folds within folds
#
# In **nested** cross-validation, each *outer* fold works in three steps.
#
# 1. Put the assessed blocks away.
# 2. Split the training blocks again, into *inner* folds, and let those choose the settings.
# 3. Refit the winner on all the training blocks, and score it once on the assessed ones.
#
# `GridSearchCV` does the choosing and the refit. It knows nothing of blocks unless you tell it.

# %%
from sklearn.model_selection import GroupKFold, KFold

block = chips.groupby([chips["x_m"] // 20_000, chips["y_m"] // 20_000]).ngroup().to_numpy()


def tune(train, assess, inner):
    search = GridSearchCV(chip_model(), grid, cv=inner).fit(X[train], y[train])
    outer = search.score(X[assess], y[assess])
    return {**search.best_params_, "best_score_": search.best_score_, "outer": outer}


# %% [markdown]
# We try the first outer fold twice: with shuffled inner folds, and with blocked ones.
#
# **Predict.** Deep trees are good at memorising. Which inner folds will favour them?

# %%
train, assess = next(blocks.split())
inner_folds = {
    "shuffled": KFold(4, shuffle=True, random_state=0).split(train),
    "blocked": GroupKFold(4, shuffle=True, random_state=0).split(train, groups=block[train]),
}
choices = {name: tune(train, assess, list(inner)) for name, inner in inner_folds.items()}
pd.DataFrame(choices).T.round(2)

# %% [markdown]
# Shuffled inner folds reward recognising clusters, so they pick the deepest trees. Their
# `best_score_` promises 0.95, and new ground delivers 0.76. That outer score is still honest, but
# it is the honest score of a worse model. Use **the same grouping at both levels**, so that you
# tune for the job that you test.
#
# ### Exercise 3: who may vote?
#
# `train` and `assess` hold the row positions of that first outer fold. Give the `chip_id` of every
# chip that may have a say in choosing its settings.

# %%
may_tune = chips["chip_id"].iloc[train]  # SOLUTION
lk.check("may_tune")

# %% [markdown]
# `nested_tuning` does all five outer folds. It takes the design as a function, so that it can apply
# the same one at both levels.
#
# **Predict.** Will the nested score be above or below `best_score_`?


# %%
def design(part):
    return lk.spatial_blocks(part, size=20_000)


tuned = lk.nested_tuning(study, design, grid, chip_model(), scoring="accuracy")
print(f"Nested accuracy: {tuned.metrics['accuracy'].iloc[-1]:.3f}")
tuned.choices.round(3)

# %% [markdown]
# Below: 0.796, against a `best_score_` of 0.7995 and 0.813 for each fold's best. The first gap is
# small because we tried only six settings; do not count on that with hundreds. The untuned model
# scored 0.79, so tuning bought very little.
#
# The nested score is the one to publish. It belongs to the whole *procedure*, tuning included, so it
# does not matter that folds choose differently. For the final map, run the same search once on all
# the chips.

# %% [markdown]
# **Quiz.** You run the nested search, dislike the result, widen the grid and run it again, until
# the outer score rises. Is that score honest?
#
# - **A.** Yes, because every run was nested
# - **B.** Yes, as long as every run used blocks
# - **C.** No, because the outer folds have now helped to choose the model

# %%
quiz_rerun = "C"  # SOLUTION
lk.check("quiz_rerun")

# %% [markdown]
# ## Take with you
#
# - The group that you hold out is the claim that you make: a new region, a new date or a new tile.
# - After a spatial join, count the rows. Report the spread of the regions, and their sizes.
# - Inner folds choose, and outer folds report. Group both in the same way.
#
# ## Reflect
#
# 1. A neighbouring country wants the model. Write one sentence on the accuracy that it can expect.
# 2. Which ids in your own data hide two things at once, as a scene id does?
# 3. Besides hyperparameters, which choices do you make after seeing a score?
#
# ## References
#
# - Cawley, G. C. and Talbot, N. L. C. (2010). On over-fitting in model selection and subsequent
#   selection bias in performance evaluation. *Journal of Machine Learning Research* 11, 2079–2107.
# - Schratz, P. et al. (2019). Hyperparameter tuning and performance assessment of statistical and
#   machine-learning algorithms using spatial data. *Ecological Modelling* 406, 109–120.
#   [doi:10.1016/j.ecolmodel.2019.06.002](https://doi.org/10.1016/j.ecolmodel.2019.06.002)
