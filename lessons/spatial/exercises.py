"""The checkpoints of the spatial lessons. Each judge recomputes its answer from the data."""

from typing import Any

import numpy as np
import pandas as pd

import labkit as lk
from labkit.checks import Exercise, Fold, Work
from labkit.checks.answers import Cases, match_members, match_value
from labkit.checks.spatial import get_nearest_distances

from .judges.quizzes import QUIZZES
from .support.chips import (
    BANDS,
    CORNER,
    SIDE,
    TARGET,
    chip_model,
    create_regions,
    fresh_chips,
    sample_coordinates,
)

XY = ["x_m", "y_m"]


def _get_first_fold(work: Work) -> Fold:
    return lk.spatial_blocks(work.study, 20_000).folds[0]


def check_blocks_at_50_km(answer: Any, work: Work) -> str | None:
    xy = work.study.data[XY]
    cells = xy // 50_000
    one_axis = "That counts strips. It takes the column and the row together to name a block."
    cases = [
        (len(cells.drop_duplicates()), None),
        ((SIDE // 50_000) ** 2, "That is the whole grid. Count only the blocks that hold chips."),
        *((cells[axis].nunique(), one_axis) for axis in XY),
        (cells.sum(axis=1).nunique(), "Column plus row gives many blocks the same number."),
        (len((xy // 20_000).drop_duplicates()), "Those are still the 20 km blocks."),
        (len((xy // 50).drop_duplicates()), "The coordinates are in metres, so 50 km is 50_000."),
        (len((xy / 50_000).round().drop_duplicates()), "Round down, with //, not to the nearest."),
    ]
    return match_value(answer, cases, "Give the number of different pairs of column and row.")


def check_buffer_cost(answer: Any, work: Work) -> str | None:
    fold, xy = _get_first_fold(work), work.study.data[XY].to_numpy(float)
    in_buffer = get_nearest_distances(xy[fold.assess], xy[fold.train]) <= 5000
    cases = [
        (in_buffer.mean(), None),
        (1 - in_buffer.mean(), "That is the share that stays. The buffer takes the near ones."),
        (
            in_buffer.sum(),
            "That is the number of chips. Divide it by the number of training chips.",
        ),
        (100 * in_buffer.mean(), "That is a percentage. Give it as a share between 0 and 1."),
        (0, "Some are that near. Remember that `gap` is in metres, so 5 km is 5000."),
    ]
    return match_value(answer, cases, "Find the share of `gap` that is at most 5 km.")


def check_biomass_block_size(answer: Any, work: Work) -> str | None:
    study = lk.Study(work.study.data, "biomass_t_ha", BANDS, x="x_m", y="y_m")
    range_m, sizes = lk.variogram(study, cutoff=45_000).range, (10_000, 20_000, 30_000, 100_000)
    best = min(size for size in sizes if size >= range_m)
    cases: Cases = [
        (best, None),
        (best / 1000, "That is in kilometres. Give it in metres."),
        *((size, "That is below the range of biomass. Round up.") for size in sizes if size < best),
        (sizes[-1], "That is far beyond the range, and leaves fewer blocks than you could have."),
    ]
    return match_value(answer, cases, "Choose one of the four sizes, and give it in metres.")


def check_clusters_per_class(answer: Any, work: Work) -> str | None:
    table = work.study.data
    blocks = table.groupby([table[name] // 20_000 for name in XY]).ngroup()
    cases = [
        (table.groupby(TARGET)["cluster"].nunique(), None),
        (table[TARGET].value_counts(), "Those are chips. Count each cluster once, with nunique."),
        (blocks.groupby(table[TARGET]).nunique(), "Those are blocks. A cluster can lie in four."),
    ]
    return match_value(answer, cases, "Expected a count of clusters for each of the five classes.")


def check_region_spread(answer: Any, work: Work) -> str | None:
    import geopandas

    polygons = geopandas.GeoDataFrame.from_features(create_regions())
    table, classes = work.study.data, work.study.observed.cat.codes.to_numpy()
    labels = lk.assign_regions(table, polygons, "region", x="x_m", y="y_m").labels
    scores = pd.Series(dtype=float)
    for name in labels.dropna().unique():
        is_held_out = labels.isin([name])
        fold = Fold(
            "", name, np.flatnonzero(labels.notna() & ~is_held_out), np.flatnonzero(is_held_out)
        )
        scores[name] = (work.refitter.predict(fold) == classes[fold.assess]).mean()
    cases = [
        (np.ptp(scores), None),
        (np.ptp(scores.round(2)), None),
        (-np.ptp(scores), "Take the worst from the best, so that the gap is positive."),
        (scores.std(), "That is the standard deviation. Give the best minus the worst."),
        (scores.mean(), "That is the mean, which hides the spread."),
    ]
    return match_value(answer, cases, "Give one number: the largest score minus the smallest.")


def check_same_ground(answer: Any, work: Work) -> str | None:
    def compute_share_seen(folds: lk.Folds) -> float:
        clusters = pd.factorize(work.study.data["cluster"])[0]
        return np.concatenate(
            [np.isin(clusters[f.assess], clusters[f.train]) for f in folds]
        ).mean()

    scenes, tiles = (lk.leave_group_out(work.study, by, 5) for by in ("scene_id", "tile_id"))
    cases = [
        (compute_share_seen(scenes), None),
        (0, "No scene is on both sides, true. Ask about the `cluster` column."),
        (compute_share_seen(tiles), "Those folds hold out tiles. Use `scenes`."),
        (
            compute_share_seen(lk.spatial_blocks(work.study, 20_000)),
            "Those folds hold out blocks. Use `scenes`.",
        ),
    ]
    return match_value(answer, cases, "Give the share, between 0 and 1, that `share_seen` returns.")


def check_may_tune(answer: Any, work: Work) -> str | None:
    fold, ids = _get_first_fold(work), work.study.ids
    cases: Cases = [
        (ids[fold.train], None),
        (ids[fold.assess], "Those chips report the score, so they must have no say in the choice."),
        (ids, "That includes the assessed chips, which would then judge their own choice."),
        (fold.train, "Those are row positions. Look up their `chip_id`."),
    ]
    return match_members(answer, cases, f"Expected ids such as {ids[0]}, for one role of the fold.")


def check_local_median_km(answer: Any, work: Work) -> str | None:
    chips = work.study.data[XY].to_numpy(float)
    local = sample_coordinates(5000, within=3000)
    km = get_nearest_distances(chips, local) / 1000
    cases = [
        (np.median(km), None),
        (np.median(km).round(1), None),
        (km.mean(), "That is the mean. Take the median."),
        (
            np.median(get_nearest_distances(local, chips)) / 1000,
            "That runs from the chips to the map. Swap them.",
        ),
    ]
    return match_value(answer, cases, "Give one number, in km, for the places in `local`.")


def check_places_needed(answer: Any, work: Work) -> str | None:
    variance, margin = 0.8 * 0.2, 0.02
    exact = 1.96**2 * variance / margin**2
    cases = [
        # Rounding up a float can add one, and 1.96 is the factor that the lesson rounds to 2.
        *((number, None) for number in (1600, 1601, 1599, exact, np.ceil(exact))),
        (variance / margin**2, "That gives a margin of 4 points. The factor 2 is squared too."),
        (2 * variance / margin**2, "The factor 2 is squared too, when you remove the root."),
        (4 * variance / margin, "Square the margin when you remove the root."),
    ]
    return match_value(answer, cases, "Solve 0.02 = 2 × √(0.8 × 0.2 / n) for n.")


def check_accuracy_inside(answer: Any, work: Work) -> str | None:
    study, smoky = work.study, fresh_chips(5000)
    folds = lk.knndm(study, smoky[XY])
    smoky.loc[smoky["x_m"] > CORNER[0] + 0.75 * SIDE, BANDS] += 60
    inside = lk.applicability(study, folds, smoky).inside
    model = chip_model().fit(study.inputs, study.observed.cat.codes)
    correct = smoky[TARGET] == study.observed.cat.categories[model.predict(smoky[BANDS])]
    cases = [
        (correct[inside].mean(), None),
        (
            correct[~inside].mean(),
            "That is the accuracy outside. Keep where `area.inside` is True.",
        ),
        (correct.mean(), "That is the whole map. Keep only the places inside."),
        (inside.mean(), "That is the share of the map that is inside, not its accuracy."),
        ((correct & inside).mean(), "Divide by the places inside, not by all the places."),
    ]
    return match_value(answer, cases, "Give the share of `is_right(smoky)` that is True, inside.")


EXERCISES = [
    Exercise(
        "blocks_at_50_km",
        check_blocks_at_50_km,
        (
            "chips[xy] // 50_000 gives each chip's column and row.",
            "drop_duplicates() keeps one line per block, and len() counts them.",
        ),
    ),
    Exercise(
        "buffer_cost",
        check_buffer_cost,
        (
            "Compare `gap`, which is in metres, with the width of the buffer.",
            "The mean of a Series of True and False is the share that is True.",
        ),
    ),
    Exercise(
        "biomass_block_size",
        check_biomass_block_size,
        (
            "Read the range of biomass, not of land cover, from the output above.",
            "Take the smallest of the four sizes that is not below it.",
        ),
    ),
    Exercise(
        "clusters_per_class",
        check_clusters_per_class,
        (
            "Group the chips by `target`, and look at the `cluster` column.",
            "nunique() counts the different values in each group.",
        ),
        "All the wetland lies in two places. Hold one out, and the model has a single example "
        "of what a wetland is.",
    ),
    Exercise("region_spread", check_region_spread, ("A Series has .max() and .min().",)),
    Exercise(
        "same_ground",
        check_same_ground,
        (
            "share_seen takes some folds, and the name of a column.",
            "The folds are `scenes`, and the column is the one that says where a chip is.",
        ),
    ),
    Exercise(
        "may_tune",
        check_may_tune,
        (
            "Which chips do the inner folds split?",
            'Positions select with .iloc, as in chips["chip_id"].iloc[...].',
        ),
    ),
    Exercise(
        "local_median_km",
        check_local_median_km,
        (
            "km_to_nearest takes the training chips first, and the places second.",
            "It returns a Series, which has .median().",
        ),
    ),
    Exercise(
        "places_needed",
        check_places_needed,
        (
            "As shares, p is 0.8 and the margin is 0.02.",
            "Square both sides: margin² = 4 × p × (1 − p) / n.",
        ),
    ),
    Exercise(
        "accuracy_inside",
        check_accuracy_inside,
        (
            "is_right(smoky) is True or False for each place.",
            "Select from it with [area.inside], and take the mean.",
        ),
        "Inside the area, the promise of the folds holds.",
    ),
    *QUIZZES,
]
