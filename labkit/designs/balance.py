"""Assign blocks to folds at random, balancing the row counts and optionally the classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from labkit.study import Rows

Shares = NDArray[np.float64]

# Rounding preserves ties, so that a seed gives the same folds on every processor.
_DIGITS = 14


def assign_blocks_to_folds(blocks: Rows, classes: Rows | None, n_folds: int, seed: int) -> Rows:
    """Return the fold index of each block, from the block code and class code of each row."""
    sizes = np.bincount(blocks)
    rng = np.random.default_rng(seed)
    if classes is None:
        groups = _group_blocks(sizes, 4 * n_folds, rng)
        shares = np.bincount(groups, sizes) / len(blocks)
        # A tolerance of zero would make different seeds converge on the same folds.
        return _assign_groups(shares, n_folds, tolerance=0.01)[groups]
    totals = np.maximum(np.bincount(classes), 1)
    groups = _group_blocks(np.bincount(blocks, (1 / totals)[classes]), 10 * n_folds + 50, rng)
    cells = groups[blocks] * len(totals) + classes
    counts = np.bincount(cells, minlength=(groups.max() + 1) * len(totals)).reshape(-1, len(totals))
    # The row count has a small weight, so that an empty fold always has the lowest load.
    shares = np.column_stack([counts / totals, counts.sum(axis=1) / len(blocks) / 10])
    return _assign_groups(shares, n_folds, tolerance=0)[groups]


def _group_blocks(weights: NDArray[Any], resolution: int, rng: np.random.Generator) -> Rows:
    """Group the blocks, in a randomized order of descending weight.

    Each group holds about ``1 / resolution`` of the remaining weight. A million blocks thus form a
    few hundred groups, the last of which are single blocks that fine-tune the balance.
    """
    order = np.argsort(weights * rng.uniform(0.6, 1.4, len(weights)))
    levels = np.floor(resolution * np.log(np.cumsum(weights[order])))[::-1]
    groups = np.empty(len(weights), np.intp)
    groups[order[::-1]] = np.cumsum(np.append(False, levels[1:] != levels[:-1]))
    return groups


def _assign_groups(shares: Shares, n_folds: int, tolerance: float) -> Rows:
    """Assign each group greedily to the fold with the lowest load, then improve by swaps.

    `shares` has a row per group or, which makes the loop twice as fast, a single number.
    """
    loads, scale = np.zeros((n_folds, *shares.shape[1:])), np.array(10.0**_DIGITS)
    folds = np.empty(len(shares), np.intp)
    for group, share in enumerate(shares):
        folds[group] = fold = np.rint(loads.dot(share) * scale).argmin()
        loads[fold] += share
    loads = loads.reshape(n_folds, -1)
    # Each fold also holds an empty group, so that moving a group is a special case of a swap.
    shares = np.vstack([shares.reshape(len(folds), -1), np.zeros_like(loads)])
    folds = np.append(folds, np.arange(n_folds))
    for _ in range(1 + 200 // n_folds):
        if np.ptp(loads, axis=0).max() * n_folds <= tolerance:
            break
        if not sum(_swap_groups(shares, folds, loads, fold) for fold in range(min(n_folds, 200))):
            break
    return folds[:-n_folds]


def _swap_groups(shares: Shares, folds: Rows, loads: Shares, fold: int) -> bool:
    """Apply the swap with `fold` that best reduces the sum of squared loads; False if none does."""
    members = np.flatnonzero(folds[: -len(loads)] == fold)
    gap = loads[folds] - loads[fold]
    # Moving d = outgoing - incoming across a load difference g changes the sum by 2 d · (g + d).
    change = shares[members] @ (gap - 2 * shares).T + ((shares - gap) * shares).sum(axis=1)
    change = (change + (shares[members] ** 2).sum(axis=1)[:, None]).round(_DIGITS)
    member_index, incoming = divmod(int(change.argmin()), len(folds))
    if change[member_index, incoming] >= 0:
        return False
    outgoing, other_fold = int(members[member_index]), int(folds[incoming])
    loads[[fold, other_fold]] += np.outer([-1, 1], shares[outgoing] - shares[incoming])
    folds[outgoing] = other_fold
    if incoming < len(folds) - len(loads):
        folds[incoming] = fold
    return True
