"""Audit the layout of a design's rows.

The `find_` functions test a stated block size or buffer. A registry stores neither, so the `check_`
functions infer the layout from the rows. Each of those returns a violation, or None.
"""

from typing import Any

import numpy as np

from labkit._utils.arguments import require_metres
from labkit._utils.messages import format_distance, pluralize
from labkit.designs.blocks import get_block_cells, get_block_codes
from labkit.designs.buffers import BufferSearch
from labkit.designs.folds import Folds
from labkit.designs.registry import Fold
from labkit.evidence.findings import Audit, Finding
from labkit.spatial import distances
from labkit.spatial.distances import get_bounds, get_nearest_distances
from labkit.spatial.sphere import EARTH_RADIUS, Points, is_spherical
from labkit.study import Rows, Study
from labkit.study.coordinates import get_used_coordinates
from labkit.study.rows import describe_rows, get_period_codes, get_site_codes, intersect_rows

# The weights of a block's column and row that give the index of its stripe.
_STRIPE_DIRECTIONS = {
    "north to south": (1, 0),
    "west to east": (0, 1),
    "north-west to south-east": (1, 1),
    "south-west to north-east": (1, -1),
}


def audit_blocks(folds: Folds, size: float, buffer: float = 0) -> Audit:
    """Check each design for blocks split across roles, a violated buffer, and striped folds.

    Parameters
    ----------
    folds : Folds
        Designs on a study with coordinates.
    size : float
        The side of a block in metres. The grid may start at zero or at the data's lower corner.
    buffer : float, default 0
        The minimum distance in metres from an assessed row to a training row.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> study = lk.Study(pd.DataFrame({"x": range(0, 6000, 500), "y": 0}), x="x", y="y")
    >>> audit_blocks(lk.random_folds(study), size=3000).findings[0].check
    'split_block'
    """
    findings = []
    for design in (folds[name] for name in folds.designs):
        findings += find_split_blocks(design, size) or find_stripes(design, size)
        findings += find_buffer_violations(design, buffer)
    return Audit(tuple(findings), len(folds))


def find_split_blocks(design: Folds, size: float) -> list[Finding]:
    """Return a finding for each fold that trains on part of a block and assesses another part."""
    return _fit_grid(design, size)[1]


def find_buffer_violations(design: Folds, buffer: float) -> list[Finding]:
    """Return a finding for each fold that trains within `buffer` metres of an assessed row."""
    require_metres("The buffer", buffer, zero=True)
    if not buffer:
        return []
    # A row at exactly the buffer radius may have either role.
    search, findings = BufferSearch(design.study, buffer * (1 - 1e-9)), []
    for fold in design:
        if len(rows := fold.train[search.is_near(fold.train, fold.assess)]):
            distance = get_nearest_distances(search.xy[fold.assess], search.xy[rows]).min()
            message = (
                f"{fold} trains on {describe_rows(design.study, rows)} within "
                f"{format_distance(buffer)} of an assessed row; the nearest is "
                f"{format_distance(distance)} away. Those belong in the buffer."
            )
            findings.append(Finding(fold.design, fold.name, "buffer", message))
    return findings


def find_stripes(design: Folds, size: float) -> list[Finding]:
    """Return a finding if consecutive blocks share a fold far more often than in a shuffle."""
    from scipy.special import bdtrc

    study, xy, name = design.study, _fit_grid(design, size)[0], design.designs[0]
    fold_codes = np.zeros(len(study.data), np.intp)
    for code, fold in enumerate(design, start=1):
        fold_codes[fold.assess] = code
    first_indices = np.unique(get_block_codes(xy, size), return_index=True)[1]
    cells = get_block_cells(xy[first_indices], size)[0]
    labels = fold_codes[study.rows[first_indices]]
    chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    for direction, (a, b) in _STRIPE_DIRECTIONS.items():
        stripes = cells @ [a, b]
        order = np.lexsort((cells @ [-b, a], stripes))
        all_matches = np.diff(labels[order]) == 0
        # Scattered blocks seldom share a stripe, but can still form bands.
        for matches in (all_matches[np.diff(stripes[order]) == 0], all_matches):
            p_value = bdtrc(matches.sum() - 1, len(matches), chance)
            if p_value < 1e-6 and matches.mean() > (1 + chance) / 2:
                message = (
                    f"{name} has folds in stripes: from {direction}, {matches.mean():.0%} of "
                    f"blocks share a fold with the next, where a shuffle gives about {chance:.0%}. "
                    "That tests transfer in one direction only. Shuffle the blocks first."
                )
                return [Finding(name, "", "stripes", message)]
    return []


def check_shuffled(folds: Folds) -> str | None:
    """Check that no fold's assessed rows cluster by period, site, block, date or area."""
    study = folds.study
    groupings = [("period", get_period_codes(study)), ("site", get_site_codes(study))]
    if study.blocks is not None:
        groupings.append(("block", study.blocks.cat.codes.to_numpy()))
    if study.dates is not None:
        ranks = study.dates.rank(pct=True).fillna(0).to_numpy()
        groupings += [("date", (ranks * count).astype(np.intp)) for count in (10, 1000)]
    if study.xy is not None and (diagonal := distances.get_diagonal(study.xy[study.rows])):
        xy = np.nan_to_num(study.xy)
        groupings += [("area", get_block_codes(xy, diagonal / count)) for count in (4, 32, 1000)]
    for fold in folds:
        rows = np.concatenate([fold.train, fold.assess, fold.buffer])
        for unit, codes in groupings:
            if _compute_log_p_bound(codes[rows], codes[fold.assess]) < np.log(1e-7):
                return f"fold {fold.name} selects rows by {unit}, so it is not a shuffled split."
    return None


def check_blocked(folds: Folds) -> str | None:
    """Check that blocks of unknown size keep neighbours together."""
    xy = folds.study.xy
    return None if xy is None or "size" in folds.info else _check_neighbours(folds, xy)


def check_matched(folds: Folds) -> str | None:
    """Check that folds separate clustered rows; only unclustered rows may be matched at random."""
    if (xy := folds.study.xy) is None:
        return "cannot be shown to match distances, because the study has no coordinates."
    origin, extent = get_bounds(points := xy[folds.study.rows])
    probes = origin + extent * np.random.default_rng(0).random((1000, len(extent)))
    if is_spherical(xy):
        probes *= EARTH_RADIUS / np.linalg.norm(probes, axis=1, keepdims=True)
    # The lower quartile ignores the parts of the bounding box that lie outside the study area.
    spacing = np.quantile(get_nearest_distances(points, probes), 0.25)
    is_clustered = np.median(distances.get_neighbour_distances(points)) < spacing / 2
    return _check_neighbours(folds, xy) if is_clustered and "W" not in folds.info else None


def check_nearest_excluded(study: Study, fold: Fold) -> str | None:
    """Check that the buffer of a leave-one-out fold holds the nearest neighbours."""
    if study.xy is None:
        return None
    lengths = np.linalg.norm(study.xy - study.xy[fold.assess], axis=1)
    if len(rows := fold.train[lengths[fold.train] < lengths[fold.buffer].max(initial=0) - 1e-6]):
        return f"trains on {describe_rows(study, rows)} nearer than a row in its buffer."
    return None


def infer_buffer_radius(folds: Folds, xy: Points) -> float:
    """Return a lower estimate of the buffer radius that the folds have in common, or 0."""
    periods, radii = get_period_codes(folds.study), []
    # The radius of a leave-one-out design, such as NNDM, may differ in each fold.
    for fold in folds if any(len(fold.assess) > 1 for fold in folds) else ():
        # A buffer that shares no period with the training rows is a gap in time.
        if len(intersect_rows(periods[fold.buffer], periods[fold.train])):
            excluded = get_nearest_distances(xy[fold.assess], xy[fold.buffer])
            nearest = get_nearest_distances(xy[fold.assess], xy[fold.train], excluded.max()).min()
            # A square buffer, or one measured from block edges, exceeds its radius in parts.
            radii.append(excluded.max() if nearest >= excluded.max() else np.median(excluded))
    return float(np.median(radii)) if radii else 0


def _check_neighbours(folds: Folds, xy: Points) -> str | None:
    """Check that nearest neighbours are kept out of training more often than in a shuffle."""
    from scipy.special import bdtr, bdtrc

    study = folds.study
    rows, neighbours = _find_neighbour_pairs(xy, study.sort_by_id(study.rows)).T
    # For each pair whose first row is assessed: whether its second row trains that fold, and the
    # probability of that in a shuffle.
    is_split, chances = np.zeros(len(rows), bool), np.zeros(len(rows))
    for fold in folds:
        in_fold = np.isin(rows, fold.assess, kind="table")
        is_split[in_fold] = np.isin(neighbours[in_fold], fold.train, kind="table")
        chances[in_fold] = len(fold.train) / (len(study.rows) - 1)
    if not len(is_split := is_split[chances > 0]):
        return None
    chance = chances[chances > 0].mean()
    # Small blocks keep only the closest pairs together, so prefixes of the pairs are tested too.
    sizes = np.geomspace(1, len(is_split), 12).round().astype(int)
    is_separated = bdtr(np.cumsum(is_split)[sizes - 1], sizes, chance).min() < 1e-4
    # Blocks split at most half as many pairs as a shuffle. Too few pairs cannot rule that out.
    if is_separated or bdtrc(is_split.sum() - 1, len(is_split), chance / 2) > 0.05:
        return None
    return f"trains on the nearest neighbour of {is_split.mean():.0%} of rows, as a shuffle does."


def _find_neighbour_pairs(xy: Points, rows: Rows) -> Rows:
    """Return the distinct pairs (row, nearest other row), by ascending distance."""
    locations, codes = distances.find_unique_points(xy[rows])
    first_indices, indices = np.unique(codes, return_index=True)[1], np.arange(len(rows))
    # A row is paired with the first row at its location, and that one with the nearest location.
    nearest = distances.build_kdtree(locations).query(locations, k=2)[1][:, 1]
    neighbours = first_indices[codes]
    neighbours[first_indices] = first_indices.take(nearest, mode="clip")
    is_distinct = (neighbours[neighbours] != indices) | (indices < neighbours)
    pairs = np.column_stack([rows, rows[neighbours]])[is_distinct]
    lengths = np.linalg.norm(xy[pairs[:, 0]] - xy[pairs[:, 1]], axis=1)
    return np.asarray(pairs[np.argsort(lengths, kind="stable")])


def _compute_log_p_bound(codes: Rows, sample_codes: Rows) -> float:
    """Bound the log p-value of the sample's group counts under simple random sampling.

    The bound is the probability of these counts times the number of possible ones. Unlike a
    chi-squared test, it holds for groups of any size.
    """
    from scipy.special import betaln  # scipy.stats takes most of a second to import

    def compute_log_binomial(total: Any, chosen: Any) -> Any:
        return -betaln(chosen + 1, total - chosen + 1) - np.log1p(total)

    sizes, sample_size = np.bincount(codes), len(sample_codes)
    counts = np.bincount(sample_codes, minlength=len(sizes))
    log_probability = compute_log_binomial(sizes, counts).sum()
    log_probability -= compute_log_binomial(len(codes), sample_size)
    log_compositions = -betaln(sample_size, np.count_nonzero(sizes)) - np.log(sample_size)
    return float(log_probability + min(log_compositions, np.log1p(sizes).sum()))


def _fit_grid(design: Folds, size: float) -> tuple[Points, list[Finding]]:
    """Return coordinates relative to the grid origin (zero or the data's corner), and splits."""
    require_metres("The block size", size)
    xy = get_used_coordinates(design.study, "Auditing blocks")
    findings = _find_splits(design, xy, size)
    shifted = xy if is_spherical(xy) else xy - get_bounds(xy)[0]
    return (shifted, []) if findings and not _find_splits(design, shifted, size) else (xy, findings)


def _find_splits(design: Folds, xy: Points, size: float) -> list[Finding]:
    study, findings = design.study, []
    blocks = np.zeros(len(study.data), np.intp)
    blocks[study.rows] = get_block_codes(xy, size)
    for fold in design:
        if len(rows := fold.train[np.isin(blocks[fold.train], blocks[fold.assess], kind="table")]):
            message = (
                f"{fold} splits {pluralize(len(np.unique(blocks[rows])), 'block')} of "
                f"{format_distance(size)}: it trains on {describe_rows(study, rows)} from ground "
                "that it also assesses. Give whole blocks to each role."
            )
            findings.append(Finding(fold.design, fold.name, "split_block", message))
    return findings
