"""Judges of the blocks and the buffer in the registry."""

from dataclasses import replace

import numpy as np
import pandas as pd

from labkit import Folds, LabkitError, audit_folds
from labkit.checks import (
    Fold,
    NotAttemptedError,
    Verdict,
    Violation,
    Work,
    depends_on,
    failed,
    passed,
    registry,
    tally,
)
from labkit.checks.messages import describe_rows, format_distance
from labkit.checks.spatial import (
    BufferSearch,
    find_buffer_violations,
    find_split_blocks,
    find_stripes,
    intersect_rows,
)

from ..support.chips import SIDE
from .common import BLOCKS, collect_rows, read_metres

DESIGN = "spatial_design.csv"
MIN_SEPARATION = 5000
"""Block size plus buffer, in metres, below which folds cut through most of the clusters."""


def read_design(work: Work) -> tuple[float, float]:
    """Return the declared block size and buffer, in metres."""
    table = work.table(DESIGN)
    size, buffer = (read_metres(table, name, DESIGN) for name in ("block_size", "buffer"))
    if size.nunique(dropna=False) > 1 or buffer.nunique(dropna=False) > 1:
        raise LabkitError(f"{DESIGN} holds several choices. Give the one that your registry uses.")
    if not (size.between(250, SIDE).all() and buffer.between(0, SIDE).all()):
        raise LabkitError(
            f"{DESIGN} needs two lengths in metres, such as 20000 for 20 km blocks and 0 for no "
            f"buffer. It has {size.iloc[0]:g} and {buffer.iloc[0]:g}."
        )
    return float(size.iloc[0]), float(buffer.iloc[0])


def get_blocked_folds(work: Work) -> Folds:
    """Return the registry's `spatial_blocks` design, as it was saved."""
    if BLOCKS not in work.registry.folds.designs:
        raise NotAttemptedError(f"The registry has no design called {BLOCKS} yet.")
    return work.registry.folds[BLOCKS]


def resolve_blocked_folds(work: Work) -> Folds:
    """Return the blocked folds, in which a chip with two roles takes the role of its block."""
    design, size = get_blocked_folds(work), work.evaluate(read_design)[0]

    def is_split(fold: Fold) -> bool:
        return bool(find_split_blocks(replace(design, folds=(fold,)), size))

    def resolve_fold(fold: Fold) -> Fold:
        options = registry.resolve_roles(fold)
        has_overlap = len(intersect_rows(fold.train, fold.assess))
        return min(options, key=is_split) if has_overlap else options[0]

    return replace(design, folds=tuple(map(resolve_fold, design)))


def has_split_blocks(work: Work) -> bool:
    """Return whether the registry splits a block; False if its files cannot be read."""
    try:
        return bool(
            find_split_blocks(work.evaluate(resolve_blocked_folds), work.evaluate(read_design)[0])
        )
    except (LabkitError, NotAttemptedError):
        return False


def check_shuffled_chips(design: Folds) -> str | None:
    """Return a message if a fold of `design` holds out whole clusters."""
    clusters = pd.factorize(design.study.data["cluster"])[0]
    for fold in design:
        if (~np.isin(clusters[fold.assess], clusters[fold.train])).mean() > 0.1:
            return f"{fold} holds out whole clusters, so it is not a shuffle of single chips."
    return None


def check_coverage(design: Folds) -> str | None:
    """Return a message unless three folds or more together assess every chip."""
    if len(missing := np.setdiff1d(design.study.rows, collect_rows(design, "assess"))):
        return (
            f"No fold of {BLOCKS} assesses {describe_rows(design.study, missing)}. Assess every "
            "block once: a buffer takes away training chips only."
        )
    return registry.at_least(3, rows=1)(design)


def check_choice(work: Work) -> Verdict:
    size, buffer = work.evaluate(read_design)
    description = f"Blocks of {format_distance(size)} with a buffer of {format_distance(buffer)}"
    if size + buffer < MIN_SEPARATION:
        return failed(
            f"{description} leave most chips beside their own cluster. To test new ground, the "
            f"two must add up to {format_distance(MIN_SEPARATION)} or more."
        )
    return passed(f"{description}. Your instructor judges your reasons.")


@depends_on(registry.rows)
def check_block_design(work: Work) -> Verdict:
    """A split block leaks, so it costs the whole design."""
    if findings := find_split_blocks(
        work.evaluate(resolve_blocked_folds), work.evaluate(read_design)[0]
    ):
        return failed(findings[0].message)
    design = work.registry.corrected_folds[BLOCKS]
    checks = {finding.check for finding in audit_folds(design).findings}
    has_overlap = any(len(intersect_rows(f.train, f.assess)) for f in get_blocked_folds(work))
    # The audit infers a size and a buffer. Other rules charge for the declared ones.
    if checks and checks <= {"blocked", "buffer"} and not has_overlap:
        return tally([None, check_coverage(design)])
    return registry.check_design(work, BLOCKS)


@depends_on(check_block_design)
def check_shuffled_blocks(work: Work) -> Verdict:
    design, size = work.evaluate(resolve_blocked_folds), work.evaluate(read_design)[0]
    if findings := find_stripes(design, size):
        return failed(_describe_strips(design, size) or findings[0].message)
    if has_split_blocks(work):
        return failed("The folds are not made of whole blocks yet.", inherited=True)
    return passed()


def _describe_strips(design: Folds, size: float) -> str | None:
    """Return a message if one coordinate alone determines every chip's fold."""
    for axis in ("x_m", "y_m"):
        strips = design.study.data[axis].to_numpy() // size
        assessed = np.concatenate([np.unique(strips[fold.assess]) for fold in design])
        if len(assessed) == len(set(assessed)):
            return (
                f"{BLOCKS} has folds in stripes: each chip's fold follows from {axis} alone. That "
                "tests transfer in one direction only. Name each block by both its column and its "
                "row, and assign those blocks to folds at random."
            )
    return None


@depends_on(check_block_design, registry.roles)
def check_buffer(work: Work) -> Verdict:
    (size, buffer), design = work.evaluate(read_design), work.evaluate(resolve_blocked_folds)
    split_folds = {finding.fold for finding in find_split_blocks(design, size)}
    # A buffer may be measured from a block's edge, or be square, and so reach further.
    search = BufferSearch(work.study, 2**0.5 * (size + buffer))
    assessed = collect_rows(design, "assess")

    def find_violation(fold: Fold, saved_fold: Fold) -> Violation | None:
        is_split = fold.name in split_folds  # a split block violates the buffer too
        if findings := find_buffer_violations(replace(design, folds=(fold,)), buffer):
            return Violation(findings[0].message, inherited=is_split, leak=not is_split)
        unused = np.setdiff1d(assessed, np.append(fold.train, fold.assess))
        if len(distant := unused[~search.is_near(unused, fold.assess)]):
            return Violation(
                f"{fold} does not train on {describe_rows(work.study, distant)}, though they lie "
                f"far beyond your buffer of {format_distance(buffer)}. The model loses training "
                "data for no reason.",
                inherited=is_split,
            )
        if findings := find_buffer_violations(replace(design, folds=(saved_fold,)), buffer):
            return Violation(findings[0].message, inherited=True)  # a chip with two roles
        return None

    pairs = zip(design, get_blocked_folds(work), strict=True)
    violations = {
        fold.name: find_violation(fold, saved) for fold, saved in pairs if len(fold.assess)
    }
    if all(violation and name in split_folds for name, violation in violations.items()):
        return tally([])  # no fold shows a buffer, so there is nothing to give points for
    return tally(list(violations.values()))
