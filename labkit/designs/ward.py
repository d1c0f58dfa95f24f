"""Ward clustering of points in linear memory.

SciPy stores every pairwise distance, which is 40 GB for 100,000 points. Under Ward's criterion,
reciprocal nearest neighbours merge regardless of other merges (Murtagh 1983,
doi:10.1093/comjnl/26.4.354), so each iteration here merges all such pairs at once.
"""

from dataclasses import dataclass

import numpy as np

from labkit.spatial.distances import Distances, build_kdtree
from labkit.spatial.projection import Points
from labkit.study import Rows

_MAX_EXACT_CLUSTERS = 1000
_MIN_JITTER = 1e-12


@dataclass(frozen=True)
class WardTree:
    """A dendrogram. A cluster is identified by its first point, and merges into its `parent`."""

    parent: Rows
    merge_order: Rows
    """The points, by descending merge height."""

    def get_clusters(self, n_clusters: int) -> Rows:
        """Return each point's cluster index when `n_clusters` remain."""
        roots = np.sort(self.merge_order[:n_clusters])
        ancestors = self.parent.copy()
        ancestors[roots] = roots
        while not np.array_equal(next_ancestors := ancestors[ancestors], ancestors):
            ancestors = next_ancestors
        labels = np.empty_like(ancestors)
        labels[roots] = np.arange(len(roots))
        return labels[ancestors]


def build_ward_tree(locations: Points, weights: Rows) -> WardTree:
    """Cluster distinct `locations`, each of which represents `weights` rows."""
    centres, sizes = locations - locations.mean(axis=0), weights.astype(float)
    parent, height = np.arange(len(locations)), np.full(len(locations), np.inf)
    active, rng, jitter = parent.copy(), np.random.default_rng(0), _MIN_JITTER
    while len(active) > 1:
        tie_breakers = 0.5 + jitter * rng.random(len(active))
        partner, cost = _find_partners(centres[active], sizes[active], tie_breakers)
        indices = np.arange(len(active))
        pairs = np.flatnonzero((partner[partner] == indices) & (indices < partner))
        kept, merged = active[pairs], active[partner[pairs]]
        parent[merged], height[merged] = kept, cost[pairs]
        sizes[kept] += sizes[merged]
        centres[kept] += (centres[merged] - centres[kept]) * (sizes[merged] / sizes[kept])[:, None]
        # Where spacing varies smoothly, as on a projected grid, few pairs are reciprocal in each
        # iteration. More jitter then breaks near ties at random too.
        if len(active) <= _MAX_EXACT_CLUSTERS:
            jitter = _MIN_JITTER
        elif len(pairs) < len(active) / 50:
            jitter = min(jitter * 100, 0.1)
        active = np.delete(active, partner[pairs])
    return WardTree(parent, np.argsort(-height, kind="stable"))


def _find_partners(centres: Points, sizes: Distances, factors: Distances) -> tuple[Rows, Distances]:
    """Return each cluster's cheapest merge partner, and the increase in the sum of squares."""
    tree, count = build_kdtree(centres), len(centres)
    partner, cost = np.empty(count, np.intp), np.empty(count)
    pending, k = np.arange(count), 6
    while len(pending):
        distance, other = tree.query(centres[pending], k=min(k, count))
        own = pending[:, None]
        costs = distance**2 / (1 / sizes[own] + 1 / sizes[other]) * (factors[own] + factors[other])
        costs[other == own] = np.inf
        best = np.arange(len(pending)), costs.argmin(axis=1)
        partner[pending], cost[pending] = other[best], costs[best]
        # A cluster beyond the k nearest can still be cheaper if it is small enough.
        lower_bound = distance[:, -1] ** 2 / (1 / sizes[pending] + 1 / sizes.min())
        pending, k = pending[(lower_bound < cost[pending]) & (k < count)], k * 3
    return partner, cost
