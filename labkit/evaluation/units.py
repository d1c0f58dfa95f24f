"""Choose the independent units of an interval: periods, and sites, groups or blocks."""

import re

import numpy as np
import pandas as pd

from labkit.designs.blocks import get_block_codes
from labkit.designs.folds import Folds
from labkit.evaluation.intervals import MIN_UNITS, Clusters, Floats, count_effective_units
from labkit.io.columns import match_column
from labkit.io.labels import slugify_name
from labkit.spatial.distances import get_diagonal
from labkit.study import Rows

GRID_SIZE = 5
"""The blocks along the diagonal of the grid that merges small units, whose errors may correlate."""


def make_clusters(design: Folds, weights: Floats, site: str, time: str) -> Clusters:
    """Return the units of one design's assessed rows: those that the claim generalizes over."""
    study, rows = design.study, np.concatenate([fold.assess for fold in design])
    is_new, is_future = site == "new", time == "future"
    codes = _get_spatial_units(design, rows) if is_new or not is_future else {}
    if study.periods and (is_future or not is_new):
        codes["period"] = study.periods.codes[rows]
    return Clusters(codes, weights, is_new or is_future)


def _get_spatial_units(design: Folds, rows: Rows) -> dict[str, Rows]:
    """Return the units that the design holds out or, if larger, the study's or a grid's."""
    study, units = design.study, _get_held_out_units(design, rows)
    if _count_units(units) == len(rows):  # single rows are not independent units
        units = {}
    for noun, labels in (("site", study.sites), ("block", study.blocks)):
        if labels is not None:
            own = {noun: labels.cat.codes.to_numpy(np.intp)[rows]}
            if not units or MIN_UNITS <= _count_units(own) < _count_units(units):
                units = own
                break
    if study.xy is None or 0 < _count_units(units) <= GRID_SIZE**2:
        return units
    xy = study.xy[rows]
    for codes in units.values():  # a unit stays whole, in the block of its centre
        xy = pd.DataFrame(xy).groupby(codes).transform("mean").to_numpy()
    # A few remote points would otherwise leave all the others in one or two blocks.
    radii = np.linalg.norm(xy - np.median(xy, axis=0), axis=1)
    diagonal = get_diagonal(xy[radii <= np.quantile(radii, 0.9)])
    blocks = get_block_codes(xy, diagonal / GRID_SIZE or 1)
    is_usable = count_effective_units(np.bincount(blocks)) >= MIN_UNITS
    return {"block": blocks} if is_usable or not units else units


def _count_units(units: dict[str, Rows]) -> int:
    return sum(len(np.unique(codes)) for codes in units.values())


def _get_held_out_units(design: Folds, rows: Rows) -> dict[str, Rows]:
    """Return each row's block of `spatial_blocks` or group of `leave_group_out`, if it has one."""
    study, match = design.study, re.fullmatch("leave_(.+)_out", design.designs[0])
    if study.xy is not None and (size := design.info.get("size")):
        return {"block": get_block_codes(study.xy[rows], size)}
    unit = design.info.get("by", match and match[1])  # a loaded registry has only the design's name
    if not unit or (study.periods and unit in ("year", "period", slugify_name(study.period))):
        return {}
    if by := (unit == "block" and study.block) or match_column(study.data, unit):
        return {"group": pd.factorize(study.groups(by).array[rows], use_na_sentinel=False)[0]}
    return {"group": np.repeat(np.arange(len(design)), [len(fold.assess) for fold in design])}
