"""Find the submissions whose code is nearly identical, from their fingerprints."""

from collections.abc import Mapping, Sequence

import numpy as np

SOLUTION = ""
"""The key of the reference solution, which no student id equals."""
MIN_HASH_COUNT = 120  # about 10 lines; honest solutions that are shorter often coincide


def find_similar_groups(
    fingerprints: Mapping[str, Sequence[int]], threshold: float
) -> list[tuple[list[str], float]]:
    """Return the keys of each connected group of similar code, and its highest similarity.

    The similarity of two fingerprints is the fraction of the longer one that both have.
    """
    from scipy import sparse

    keys = np.array([key for key, hashes in fingerprints.items() if len(hashes) >= MIN_HASH_COUNT])
    if len(keys) < 2:
        return []
    rows = np.repeat(np.arange(len(keys)), [len(fingerprints[key]) for key in keys])
    columns = np.unique(np.concatenate([fingerprints[key] for key in keys]), return_inverse=True)[1]
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    shared = (matrix @ matrix.T).toarray()
    similarity = shared / np.maximum.outer(shared.diagonal(), shared.diagonal())
    np.fill_diagonal(similarity, 0)
    group_count, labels = sparse.csgraph.connected_components(similarity >= threshold)
    masks = (labels == label for label in range(group_count))
    return [(keys[m].tolist(), float(similarity[m].max())) for m in masks if m.sum() > 1]
