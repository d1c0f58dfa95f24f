# %% [markdown]
# # Portfolio: validating a land-cover map
#
# An agency wants to map land cover on ground that its survey never reached. You will assemble the
# evidence for how accurate that map will be. The data in `data/` are synthetic. If you started with
# a student id, the landscape is yours alone, and so is its rare class.
#
# **What is marked is the files, not the cells.** The marker runs this notebook from top to bottom
# in a clean folder, with its own copy of `data/` and no network, and reads what it writes. Use
# labkit or plain pandas and scikit-learn, and add, move or delete cells as you like.
#
# | The notebook writes | Step | You write by hand | Step |
# |---|---|---|---|
# | `sweep_predictions.csv`, `sweep.csv`, `spatial_figure.png` | 2 | [justification.md](justification.md) | 3, 9 |
# | `spatial_design.csv` | 3 | [reflections.md](reflections.md) | 9 |
# | `spatial_fold_registry.csv` | 4 | | |
# | `spatial_validation_predictions.csv` | 5 | | |
# | `class_results.csv` | 6 | | |
# | `tuning_registry.csv`, `tuning.csv` | 7 | | |
# | `spatial_validation_report.md` | 8 | | |
#
# Each `lk.check` reads your files and tells you how they stand. Checks decide 80 of the 100 points,
# and your instructor marks the prose for the other 20.

# %% [markdown]
# ## 1. The data and the model
#
# Run this cell as it is. Three conventions hold throughout.
#
# - **The model** is `chip_model()`, on `BANDS` in that order. It is the classifier below. If you
#   fit it by hand, number the classes of each fold's training chips alphabetically from 0.
# - **A chip's block** is `floor(x_m / size)` together with `floor(y_m / size)`.
# - **In your files**, classes go by name, lengths are in metres, and scores have at least two
#   decimals.
#
# ```python
# XGBClassifier(n_estimators=25, learning_rate=0.4, max_depth=6, base_score=0.5, n_jobs=1)
# ```

# %%
import pandas as pd

import labkit as lk

lk.prepare_data("spatial")  # puts ./data and ./support here if they are missing
from support.chips import BANDS, chip_model

chips = pd.read_csv("data/chips.csv")
study = lk.Study(chips, "land_cover", BANDS, id="chip_id", x="x_m", y="y_m")
chips.head()

# %% [markdown]
# ## 2. Sweep the block size
#
# Cross-validate the model at 5 to 20 sizes, with no buffer. Include 0, which stands for
# randomly shuffled folds; a size above 0 and up to 2 km; and one of 20 km or more.
#
# `lk.block_size_sweep` keeps only its scores, and a marker needs the evidence, so write the loop
# yourself. Save `sweep_predictions.csv`, with one line for every chip at every size:
#
# `block_size_m, fold, chip_id, prediction`
#
# `fold` is the fold that assessed the chip; all the other folds trained the model. If you deal a
# size more than once, add a column `seed`.

# %%
# BEGIN SOLUTION
parts = []
for size in [0, 1000, 5000, 10_000, 20_000, 40_000]:
    trial = lk.spatial_blocks(study, size) if size else lk.random_folds(study)
    parts.append(lk.evaluate(study, trial, chip_model()).predictions.assign(block_size_m=size))
runs = pd.concat(parts)
runs.to_csv("sweep_predictions.csv", index=False)
# END SOLUTION
lk.check("audit.sweep_runs")

# %% [markdown]
# From those lines, write `sweep.csv` with one row per size: `block_size_m, accuracy`.

# %%
# BEGIN SOLUTION
right = runs["prediction"] == runs["observed"]
sweep = right.groupby(runs["block_size_m"]).mean().rename("accuracy").reset_index()
sweep.to_csv("sweep.csv", index=False)
# END SOLUTION
lk.check("audit.sweep")

# %% [markdown]
# Plot the curve with labelled axes, and save it as `spatial_figure.png`. A map of your folds will
# do instead.

# %%
# BEGIN SOLUTION
plot = lk.Plot(alt="Accuracy falls as the blocks grow, and then levels off.")
axes = plot.subplots()
axes.plot(sweep["block_size_m"] / 1000, sweep["accuracy"], "o-")
axes.set(xlabel="Block size (km)", ylabel="Accuracy (share of chips)")
plot.savefig("spatial_figure.png")
# END SOLUTION
lk.check("notebook.figure")

# %% [markdown]
# ## 3. Choose a block size and a buffer
#
# Look at a variogram too, and at what a few buffers would cost. Then write `spatial_design.csv`,
# with one row: `block_size_m, buffer_m`.
#
# There is no single right answer. The buffer may be 0, but **the two must add up to 5,000 or
# more**. Give your reasons in [justification.md](justification.md) now, before you go on.

# %%
# BEGIN SOLUTION
print(lk.variogram(study, cutoff=45_000))
SIZE, BUFFER = 20_000, 3000
design = pd.DataFrame({"block_size_m": [SIZE], "buffer_m": [BUFFER]})
design.to_csv("spatial_design.csv", index=False)
# END SOLUTION
lk.check("registry.choice")

# %% [markdown]
# ## 4. Save the registry
#
# Write `spatial_fold_registry.csv`, with a line for each chip that a fold uses:
#
# `design, fold, chip_id, role`
#
# `role` is `train`, `assess` or `buffer`, and a chip has one role in a fold. Any seed and any fold
# names will do, up to 100 folds in all. Extra designs cost nothing.
#
# | `design` | What it must do |
# |---|---|
# | `random` | Shuffle single chips. Each fold uses them all, and assesses between 5% and 50%. |
# | `spatial_blocks` | Have three folds or more, and assess every chip exactly once. Never train on a block that the fold assesses. Deal the blocks at random, not in stripes. |
#
# In each `spatial_blocks` fold, set aside the training chips within your buffer of an assessed
# chip, and train on all the rest. Those set aside get the role `buffer`, or no line.

# %%
# BEGIN SOLUTION
blocked = lk.spatial_blocks(study, SIZE, buffer=BUFFER)
folds = lk.random_folds(study) + blocked
folds.save("spatial_fold_registry.csv")
print(lk.separation(blocked).round(2))
# END SOLUTION
lk.check("registry")

# %% [markdown]
# ## 5. Predict
#
# Fit the model, untuned, on the training chips of each fold of the registry. Write
# `spatial_validation_predictions.csv`, with one line for each assessed chip of each fold:
#
# `design, fold, chip_id, observed, prediction, baseline`
#
# The baseline is the commonest class among that fold's training chips. The check refits the model
# on *your* registry, and compares every prediction.

# %%
# BEGIN SOLUTION
result = lk.evaluate(study, folds, chip_model())
result.save("spatial_validation_predictions.csv")
# END SOLUTION
lk.check("predictions")

# %% [markdown]
# ## 6. Report each class
#
# From the `spatial_blocks` predictions, write `class_results.csv` with a row for **every** class:
#
# `class, recall, status`
#
# Pool the chips of all folds. `status` is `measured`, or `unmeasured` for a class that occurs in
# fewer than three separate places. Give such a class no recall, and take it into no average over
# classes. If the file has a `design` column, only its `spatial_blocks` rows are read.

# %%
# BEGIN SOLUTION
lk.class_results(result).to_csv("class_results.csv", index=False)
# END SOLUTION
lk.check("audit.classes")
lk.check("audit.rare_class")

# %% [markdown]
# ## 7. Tune without peeking
#
# Would shallower trees do better? Find out for **one** of your `spatial_blocks` folds, whichever
# you like. This is a side study, so leave the predictions of step 5 as they are.
#
# Split all of that fold's training chips, and no others, into 2 to 10 inner folds of whole blocks
# of your declared size. A buffer is optional here. Save them as `tuning_registry.csv`:
#
# `fold, chip_id, role`

# %%
# BEGIN SOLUTION
outer = blocked.folds[0]
inner = lk.spatial_blocks(study.restricted_to(outer.train), SIZE, n_folds=3, buffer=BUFFER)
inner.save("tuning_registry.csv")
# END SOLUTION
lk.check("audit.inner_folds")

# %% [markdown]
# Score `chip_model(max_depth=...)` at depths 2, 4 and 6 on the inner folds, pooled or as their
# mean. Refit the winner on all of the outer fold's training chips, and score it on its assessed
# chips. Write `tuning.csv`, with a row for each depth:
#
# `max_depth, inner_accuracy, outer_accuracy`
#
# Leave `outer_accuracy` empty for the two that lost. They never meet the outer fold.


# %%
# BEGIN SOLUTION
def accuracy(folds, depth):
    return lk.evaluate(study, folds, chip_model(depth)).metrics["accuracy"].iloc[-1]


tuning = pd.DataFrame({"inner_accuracy": {depth: accuracy(inner, depth) for depth in (2, 4, 6)}})
winner = tuning["inner_accuracy"].idxmax()
tuning.loc[winner, "outer_accuracy"] = accuracy(lk.Folds(study, (outer,)), winner)
tuning.to_csv("tuning.csv", index_label="max_depth")
# END SOLUTION
lk.check("audit.tuning")

# %% [markdown]
# ## 8. Write the report
#
# Write `spatial_validation_report.md`, with a Markdown table of the predictions of step 5:
#
# `design, fold, n_train, n_assess, accuracy, baseline_accuracy, skill`
#
# It needs a row for every fold. A design with several folds also needs a row whose fold is `pooled`,
# scored over all of its chips together. Skill is 1 − (1 − accuracy) / (1 − baseline accuracy).
# Your reader will also want your block size, buffer and sweep.

# %%
# BEGIN SOLUTION
sections = {"Block size and buffer": design, "Sweep": sweep}
lk.write_report(result, "spatial_validation_report.md", sections=sections)
# END SOLUTION
lk.check("report")

# %% [markdown]
# ## 9. Justify and reflect
#
# Write these in their own files, which running the notebook never touches. Replace every
# placeholder, and keep the headings.
#
# - [justification.md](justification.md): the written half of your report.
# - [reflections.md](reflections.md): four short answers.

# %%
lk.check("writing")

# %% [markdown]
# ## Hand in
#
# Choose **Kernel ▸ Restart Kernel and Run All Cells**. The next cell saves your open files, and
# shows your marks so far and the next thing to do. Run it as often as you like.

# %% tags=["skip-execution"]
import labkit as lk

lk.show_marks()

# %% [markdown]
# The last cell runs your notebook in a clean folder, as the marker will, and gives you the zip to
# hand in. You can hand in unfinished work: whatever the notebook writes before an error is still
# marked. The marker skips these two cells.

# %% tags=["skip-execution"]
import labkit as lk

lk.create_submission()
