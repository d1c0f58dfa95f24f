"""Choose every design that a study's roles allow, within a budget of training rows."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from labkit.designs.blocks import spatial_blocks
from labkit.designs.folds import Folds
from labkit.designs.forward import chronological_holdout, rolling_origin
from labkit.designs.groups import leave_group_out
from labkit.designs.shuffled import get_shuffled_ranks, random_folds
from labkit.evidence.variogram import suggest_block_size
from labkit.spatial.distances import find_unique_points
from labkit.study import Study
from labkit.study.coordinates import get_used_coordinates
from labkit.study.rows import get_period_codes, get_site_codes, intersect_rows

MAX_SITE_FOLDS, SITE_GROUP_COUNT = 60, 10
MAX_ORIGINS = 60
BLOCK_FOLD_COUNT = 5
FUTURE_FOLD_COUNT = 30
"""Above this many folds, new_site_future uses fewer groups of sites, down to BLOCK_FOLD_COUNT."""
MAX_TRAINING_ROWS = 8_000_000
"""The limit over all folds, which bounds both the fitting time and the registry's size."""


@dataclass(frozen=True)
class Plan:
    """The folds to fit, and a sentence for each automatic choice."""

    folds: Folds
    notes: tuple[str, ...]


def plan_designs(
    study: Study,
    *,
    block_size: float | None = None,
    buffer: float = 0,
    gap: int | str = 0,
    seed: int = 0,
) -> Plan:
    """Return random folds, and each forward, site and block design that the data allow."""
    designs, notes = [random_folds(study, seed=seed)], []
    site_count = len(np.unique(get_site_codes(study)[study.rows]))
    period_count = len(np.unique(get_period_codes(study)[study.rows]))
    max_site_folds = min(MAX_SITE_FOLDS, MAX_TRAINING_ROWS / 2 / len(study.rows))
    group_count = SITE_GROUP_COUNT if site_count > max(max_site_folds, SITE_GROUP_COUNT) else None
    if group_count:
        notes.append(f"The {site_count:,} sites are held out in {group_count} random groups.")
    origins, spatial_designs = None, {}
    if period_count > 1 or gap:
        origins = rolling_origin(study, gap=gap, last=MAX_ORIGINS)
        designs += [origins] if gap else [chronological_holdout(study), origins]
        if period_count > MAX_ORIGINS + 1:
            notes.append(f"rolling_origin assesses only the last {MAX_ORIGINS} periods.")
    elif study.periods:
        notes.append("Every row is in one period. A shorter --period may allow forward designs.")
    if site_count > 1:
        designs.append(leave_group_out(study, "site", group_count, seed))
        spatial_designs["new_site_future"] = designs[-1]
        if origins and len(origins) > 1:
            max_count = max(BLOCK_FOLD_COUNT, FUTURE_FOLD_COUNT // len(origins))
            if len(designs[-1]) > max_count:
                spatial_designs["new_site_future"] = leave_group_out(study, "site", max_count, seed)
                notes.append(f"new_site_future holds the sites out in {max_count} random groups.")
    if study.xy is not None or block_size is not None or buffer:
        xy = get_used_coordinates(study, "A block size or a buffer")
        if (fold_count := min(BLOCK_FOLD_COUNT, len(find_unique_points(xy)[0]))) == 1:
            notes.append("Every row is at one location, so there are no spatial blocks.")
        else:
            if block_size is None:
                block_size, explanation = suggest_block_size(study, fold_count)
                notes.append(explanation)
            stratify = study.task == "classification"
            designs.append(spatial_blocks(study, block_size, fold_count, buffer, stratify, seed))
            if site_count > 1 or not study.site:
                # Sites that adjoin the training sites could otherwise give the future estimate.
                spatial_designs["spatial_blocks_future"] = designs[-1]
    for name, design in spatial_designs.items():
        if origins and (future := _cross_with_origins(design, origins)):
            designs.append(future.named(name))
    folds = Folds.join(designs)
    if sum(len(fold.train) for fold in folds) > MAX_TRAINING_ROWS:
        max_rows = MAX_TRAINING_ROWS // len(folds) // 1000 * 1000
        folds = _sample_training_rows(folds, max_rows, seed)
        notes.append(
            f"To limit the run time, each fold trains on a random sample of at most {max_rows:,} "
            "rows, which the registry lists. No assessed row is dropped. A model fitted on every "
            "row may score slightly better."
        )
    return Plan(folds, tuple(notes))


def _cross_with_origins(design: Folds, origins: Folds) -> Folds:
    """Repeat a spatial design at each origin, so that it assesses the same rows as `origins`."""
    folds = (
        replace(
            origin,
            name=f"{fold.name} {origin.held_out_period}" if len(origins) > 1 else fold.name,
            train=intersect_rows(origin.train, fold.train),
            assess=intersect_rows(origin.assess, fold.assess),
            held_out_site=fold.held_out_site,
            info=fold.info,
        )
        for origin, fold in product(origins, design)
    )
    return Folds(design.study, tuple(fold for fold in folds if not fold.is_empty))


def _sample_training_rows(folds: Folds, max_rows: int, seed: int) -> Folds:
    ranks = np.zeros(len(folds.study.data), np.intp)
    # The random design derives its folds from the ranks for `seed`, so the sample needs another.
    ranks[folds.study.rows] = get_shuffled_ranks(folds.study, seed + 1)
    sampled = []
    for fold in folds:
        order = np.argpartition(ranks[fold.train], min(max_rows, len(fold.train) - 1))
        sampled.append(replace(fold, train=np.sort(fold.train[order[:max_rows]])))
    return replace(folds, folds=tuple(sampled))
