# %% [markdown]
# # 3. Validating the map you will make
#
# A second client wants a smaller map from the same model: only the ground **within 3 km of each
# cluster's centre**, where it manages land. You have two scores in hand, 0.94 from shuffled folds
# and 0.79 from blocks. Which do you quote?
#
# Neither, as it turns out. Accuracy belongs to a model *and a map*, and the validation has to
# rehearse that map.
#
# **After this lesson you can**
#
# - say when blocks are too pessimistic, and when shuffled folds are right;
# - match the distances in your folds to those on your map, with NNDM and kNNDM;
# - estimate a map's accuracy from a probability sample;
# - mark where on a map your score does not apply.
#
# Allow about 50 minutes. The data are the synthetic chips of lesson 1.
#
# > **On a hosted notebook service?** Upload the wheel of labkit that your instructor gave you, and
# > first run `%pip install FILE` in a new cell, with its file name.

# %%
import numpy as np
import pandas as pd

import labkit as lk

lk.prepare_data("spatial")  # puts ./data and ./support here if they are missing
from support.chips import BANDS, chip_model, fresh_chips

chips = pd.read_csv("data/chips.csv")
xy = ["x_m", "y_m"]
study = lk.Study(chips, "land_cover", BANDS, id="chip_id", x="x_m", y="y_m")

# %% [markdown]
# ## One model, two maps
#
# We stand for each map by 5,000 random places on it. `wide` is the whole square of lesson 1, and
# `local` is the new client's land. In a real project you would know these places and their bands,
# but not their land cover. Here the simulation tells us, so we can find the true accuracy.

# %%
wide, local = fresh_chips(5000), fresh_chips(5000, within=3000)
codes, names = pd.factorize(chips["land_cover"], sort=True)
model = chip_model().fit(chips[BANDS], codes)


def is_right(places):
    return places["land_cover"] == names[model.predict(places[BANDS])]


# %% [markdown]
# **Predict.** Will the local map's true accuracy be nearer the shuffled score, or the blocked one?


# %%
def score(folds):
    return lk.evaluate(folds.study, folds, chip_model()).metrics["accuracy"].iloc[-1]


shuffled, blocks = lk.random_folds(study), lk.spatial_blocks(study, size=20_000)
scores = {"shuffled folds": score(shuffled), "20 km blocks": score(blocks)}
scores |= {"truth, wide map": is_right(wide).mean(), "truth, local map": is_right(local).mean()}
pd.Series(scores).round(2)

# %% [markdown]
# The local map's accuracy is 0.89. Shuffled folds are still too kind. But blocks, which were right
# for the wide map, now nearly double the error, from 11% to 21%. A client who needs 0.85 would turn
# down a map that is good enough.
#
# A lower score is not always a more honest one. Wadoux and colleagues (2021) made this point
# against spatial cross-validation in general.

# %% [markdown]
# ## Why: distance sets the difficulty
#
# For each place on a map, measure how far it is to the nearest chip that the model learned from.

# %%
from sklearn.neighbors import NearestNeighbors


def km_to_nearest(training, places):
    metres, _ = NearestNeighbors(n_neighbors=1).fit(training[xy]).kneighbors(places[xy])
    return pd.Series(metres[:, 0] / 1000, index=places.index)


# %% [markdown]
# **Predict.** Over what distance does the model lose the advantage of a nearby training chip?

# %%
both = pd.concat([wide, local], ignore_index=True)
km = pd.cut(km_to_nearest(chips, both), [0, 0.5, 1, 2, 5, 20, 200], right=False)
is_right(both).groupby(km, observed=True).agg(places="size", accuracy="mean").round(2)

# %% [markdown]
# Within a few kilometres. So a map's accuracy depends on its mix of near and far places, and a
# design's score depends on *its* mix. We can compare the two without a single label.

# %%
distances = {"wide map": km_to_nearest(chips, wide)}
for name, folds in {"shuffled folds": shuffled, "20 km blocks": blocks}.items():
    parts = [
        km_to_nearest(chips.iloc[train], chips.iloc[assess]) for train, assess in folds.split()
    ]
    distances[name] = pd.concat(parts)
pd.Series({name: km.median() for name, km in distances.items()}, name="median km").round(1)

# %% [markdown]
# Blocks test the model at about the distances of the wide map, which is why they were right about it.
#
# ### Exercise 1: how far is the local map?
#
# Find the median distance, in km, from the places of the local map to the nearest chip. Does either
# design test the model at that distance?

# %%
local_median_km = km_to_nearest(chips, local).median()  # SOLUTION
lk.check("local_median_km")

# %% [markdown]
# ## The repair: match the distances
#
# We want folds whose assessed chips lie as far from training as the map's places do. Try it by
# hand: assess one chip, and set aside its nearest neighbours, one after another.

# %%
away = km_to_nearest(chips.iloc[[40]], chips.drop(index=40)).sort_values()
steps = {lost: away.iloc[lost] for lost in [0, 3, 6, 9, 12, 15]}
pd.Series(steps, name="km to training").rename_axis("neighbours set aside").round(1)

# %% [markdown]
# Each neighbour that goes makes the test a little harder, until the whole cluster has gone and the
# distance leaps. **Nearest neighbour distance matching** (NNDM) makes one such fold for every chip.
# It sets aside just enough neighbours for all the distances, taken together, to match the map's.
#
# It needs only the map's coordinates. But 2,000 folds mean 2,000 fits, so we score a random 200.
#
# **Predict.** The truth is 0.89. How near will NNDM come?

# %%
one_by_one = lk.nndm(study, local[xy])
some_folds = lk.Folds(study, one_by_one.folds[:200])  # they are in id order, and ids are random
print(f"NNDM accuracy for the local map: {score(some_folds):.2f}")

# %% [markdown]
# Very near, though 200 chips can easily be off by a few points. **kNNDM** gets a similar match from
# five fits. It tries many ways of grouping neighbours into five folds, from tiny groups to huge
# ones, and keeps the grouping whose distances fit best.

# %%
for_local = lk.knndm(study, local[xy])
plot = lk.plot_distances(shuffled + blocks + for_local, local[xy])
plot.axes[0].set(xscale="log", xlim=(0.03, 150))  # each step to the right is ten times as far
plot.axes[0].legend(loc="upper left", bbox_to_anchor=(1, 1))
plot

# %% [markdown]
# Each curve shows the share of places within a given distance of training. The dashed one is the
# map. Shuffled folds lie to its left, and are too easy; blocks lie far to its right, and are too
# hard. kNNDM comes closest, though it has too few of the very nearest places.
#
# The mean sideways gap between a design's curve and the map's is called **W**. It is in metres, and
# smaller is better. If even the best W is large, the survey cannot rehearse that map.
#
# **Predict.** Give kNNDM the wide map instead. Which of our two old designs will it resemble?

# %%
for_wide = lk.knndm(study, wide[xy])
rows = {
    name: {"W (m)": round(folds.info["W"]), "kNNDM": score(folds), "truth": is_right(places).mean()}
    for name, folds, places in [("local map", for_local, local), ("wide map", for_wide, wide)]
}
pd.DataFrame(rows).T.round(2)

# %% [markdown]
# Blocks. One method gave two different scores for one model, and each is close to the truth for its
# own map. Choose the map first, and let it choose the folds. Never choose folds by their score.
#
# The trouble all along was the *clustered* survey. Suppose that the crews had scattered their 2,000
# chips at random over the square.
#
# **Predict.** Would shuffled folds still flatter the wide map?

# %%
scattered = fresh_chips(2000, draw=1)
even = lk.Study(scattered, "land_cover", BANDS, id="chip_id", x="x_m", y="y_m")
even_model = chip_model().fit(scattered[BANDS], names.get_indexer(scattered["land_cover"]))
even_truth = (wide["land_cover"] == names[even_model.predict(wide[BANDS])]).mean()
print(f"Shuffled folds: {score(lk.random_folds(even)):.2f}; truth: {even_truth:.2f}")
print("kNNDM falls back on shuffled folds:", lk.knndm(even, wide[xy]).info["random"])

# %% [markdown]
# No. An assessed chip is then as far from training as any other place on the map, so a shuffle is
# the right rehearsal. The map is better too, for the same number of labels.

# %% [markdown]
# **Quiz.** Which design gives the honest score?
#
# - **A.** Blocks, because they are the most cautious
# - **B.** Shuffled folds, because they are the standard
# - **C.** Whichever puts assessed rows as far from training as the map will be

# %%
quiz_design = "C"  # SOLUTION
lk.check("quiz_design")

# %% [markdown]
# ## Better still: a probability sample
#
# Cross-validation imitates the map. If you can afford new labels, test the map itself. In a
# **probability sample**, chance picks the places, and every place has a known chance above zero. The
# simplest kind gives them all the same one.
#
# The share that is right then estimates the map's accuracy without bias. It needs no blocks or
# buffers, even if some places fall beside training chips, since the map has such places too. For a
# share *p* of *n* places, the 95% margin of error is about 2 × √(*p* (1 − *p*) / *n*).
#
# **Predict.** With 300 places on the wide map, will the margin be nearer 1 point, or 5?

# %%
visited = is_right(fresh_chips(300, draw=2))
p, n = visited.mean(), len(visited)
margin = 2 * np.sqrt(p * (1 - p) / n)
print(f"Estimate: {p:.2f} ± {margin:.2f}; truth: {is_right(wide).mean():.2f}")

# %% [markdown]
# Nearer 5, and the interval holds the truth. None of our cross-validations came with such a
# guarantee. It rests on two things: the crews go wherever chance sends them, however far from a
# road, and their labels never train or tune the model.
#
# ### Exercise 2: plan the campaign
#
# You expect an accuracy of 80%, and the agency wants a margin of 2 points. By the formula above, how
# many places must the crews visit?

# %%
places_needed = 4 * 0.8 * 0.2 / 0.02**2  # SOLUTION
lk.check("places_needed")

# %% [markdown]
# ## Where does the score not apply?
#
# So far, "far" has meant kilometres. A place can also be far from training in its *features*.
# Suppose that smoke from a fire brightens every band in the eastern quarter of the wide map.

# %%
smoky = wide.copy()
smoky.loc[smoky["x_m"] > 650_000, BANDS] += 60
print(f"kNNDM promised {score(for_wide):.2f}; the smoky map has {is_right(smoky).mean():.2f}")

# %% [markdown]
# The model labels the smoke without complaint, and no fold ever tested it on such a thing. We can
# detect that without labels. Put the bands on one scale, and measure the distance to the most
# similar training chip, this time *in band values*.
#
# **Predict.** How will that distance compare between the clear ground and the smoke?

# %%
centre, spread = chips[BANDS].mean(), chips[BANDS].std()
search = NearestNeighbors(n_neighbors=1).fit((chips[BANDS] - centre) / spread)
unlike, _ = search.kneighbors((smoky[BANDS] - centre) / spread)
sky = np.where(smoky["x_m"] > 650_000, "smoke", "clear")
pd.Series(unlike[:, 0]).groupby(sky).median().round(1)

# %% [markdown]
# It is several times as large under the smoke. Divide it by the mean distance between training
# chips, and you have the **dissimilarity index**.
#
# How large is too large? The folds tell us. Each assessed chip had an index too, measured to its own
# fold's training chips. The top of their usual range is the threshold, and the places below it form
# the **area of applicability**.

# %%
area = lk.applicability(study, for_wide, smoky)
lk.plot_applicability(area)

# %% [markdown]
# It found the smoke from the bands alone. `area.inside` holds True or False for each place.
#
# ### Exercise 3: does the promise hold inside?
#
# Compute the true accuracy of the smoky map inside the area of applicability.

# %%
accuracy_inside = is_right(smoky)[area.inside].mean()  # SOLUTION
lk.check("accuracy_inside")

# %%
print(f"Inside: {area.inside.mean():.0%} of the map")
print(f"True accuracy outside: {is_right(smoky)[~area.inside].mean():.2f}")

# %% [markdown]
# Outside, accuracy falls to 0.26. So publish the score with the area to which it applies, and grey
# out the rest. The threshold comes from the folds, so use the same ones for both.
#
# ### Weight the bands by their importance
#
# So far every band has counted equally. But a strange value matters only if the model relies on
# that band. Meyer and Pebesma therefore multiply each scaled feature by its **importance** to the
# model. Compare a sensor fault in a band that our model relies on with one in a band that it barely
# uses.
#
# **Predict.** Without weights, which fault will put more of the map outside the area?

# %%
importance = pd.Series(model.feature_importances_, index=BANDS)
faults = {}
for band in ["band_3", "band_6"]:
    faulty = wide.assign(**{band: wide[band] + 60})
    faults[band] = {"importance": importance[band], "true accuracy": is_right(faulty).mean()}
    for label, weights in {"outside, unweighted": None, "outside, weighted": importance}.items():
        faults[band][label] = 1 - lk.applicability(study, for_wide, faulty, weights).inside.mean()
pd.DataFrame(faults).T.round(2)

# %% [markdown]
# The harmless one. Weights put the two faults in the right order, so pass them whenever your model
# has importances. Even then, most of the damaged map is still inside: its values are wrong, but
# they look like some other kind of familiar ground.

# %% [markdown]
# **Quiz.** A place lies inside the area of applicability. What do you know?
#
# - **A.** Its predicted class is right
# - **B.** Its features are no stranger than those on which the model was assessed
# - **C.** It lies close to a surveyed cluster

# %%
quiz_inside = "B"  # SOLUTION
lk.check("quiz_inside")

# %% [markdown]
# ## Take with you
#
# | If you have | Use |
# |---|---|
# | A probability sample of the map, kept out of training | That sample, with its margin |
# | A survey spread at random over the map | Shuffled folds |
# | A clustered survey, and you know where the map will be | kNNDM, or NNDM for a small table |
# | A claim about new ground, regions or tiles in general | Blocks or groups, with a buffer |
#
# Whichever you use, name the map that the score describes, and show where it stops applying.
#
# ## Reflect
#
# 1. A paper reports "accuracy 0.94 in five-fold cross-validation". What two things must you know
#    before you trust its map?
# 2. Why is a fresh set of labels, collected along roads, not a probability sample?
# 3. A quarter of your map is outside the area of applicability. Where do you send the crews next?
#
# ## References
#
# - Wadoux, A. M. J.-C. et al. (2021). Spatial cross-validation is not the right way to evaluate map
#   accuracy. *Ecological Modelling* 457, 109692.
#   [doi:10.1016/j.ecolmodel.2021.109692](https://doi.org/10.1016/j.ecolmodel.2021.109692)
# - Milà, C., Mateu, J., Pebesma, E. and Meyer, H. (2022). Nearest neighbour distance matching
#   leave-one-out cross-validation for map validation. *Methods in Ecology and Evolution* 13.
#   [doi:10.1111/2041-210X.13851](https://doi.org/10.1111/2041-210X.13851)
# - Linnenbrink, J., Milà, C., Ludwig, M. and Meyer, H. (2024). kNNDM CV: k-fold nearest-neighbour
#   distance matching cross-validation for map accuracy estimation. *Geoscientific Model
#   Development* 17. [doi:10.5194/gmd-17-5897-2024](https://doi.org/10.5194/gmd-17-5897-2024)
# - Meyer, H. and Pebesma, E. (2021). Predicting into unknown space? Estimating the area of
#   applicability of spatial prediction models. *Methods in Ecology and Evolution* 12.
#   [doi:10.1111/2041-210X.13650](https://doi.org/10.1111/2041-210X.13650)
