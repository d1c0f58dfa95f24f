# %% [markdown]
# # Portfolio
#
# Estimate next year's error for the fixed model. The marker runs this notebook in a clean folder,
# and marks the three files that it writes. Answer the question in [answer.md](answer.md).

# %%
import labkit as lk

study = lk.Study(
    lk.read_table("data/ponds.csv"),
    target="chlorophyll_ug_l",
    features=["water_temp_c", "phosphorus_ug_l"],
    id="sample_id",
    time="date",
    site="pond",
)

# %% [markdown]
# Make a `rolling_origin` design that assesses each year from all earlier ones. Save its registry
# as `fold_registry.csv`.

# %%
# BEGIN SOLUTION
folds = lk.rolling_origin(study)
folds.save("fold_registry.csv")
# END SOLUTION
lk.check("registry")

# %% [markdown]
# Evaluate the fixed model. Save its `predictions.csv`, and a `report.md` with each fold's metrics.

# %%
# BEGIN SOLUTION
result = lk.evaluate(study, folds)
result.save("predictions.csv")
lk.write_report(result, "report.md")
# END SOLUTION
lk.check("predictions")
lk.check("report")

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
