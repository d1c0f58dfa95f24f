"""Random designs, which ignore time and location."""

from numbers import Real

import numpy as np

from labkit._utils.arguments import require_integer
from labkit.designs.folds import Folds, make_fold_names, partition_rows, require_fold_count
from labkit.exceptions import LabkitError
from labkit.study import Rows, Study, require_study


def random_holdout(study: Study, share: float = 0.25, seed: int = 0) -> Folds:
    """Create one fold that assesses a random sample of the rows.

    Parameters
    ----------
    study : Study
    share : float, default 0.25
        The fraction of rows to assess.
    seed : int, default 0
        With an id, the same seed gives the same fold in any row order.

    Returns
    -------
    Folds
        The design ``random``.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> (fold,) = lk.random_holdout(lk.Study(pd.DataFrame({"ndvi": range(20)})))
    >>> len(fold.train), len(fold.assess)
    (15, 5)
    """
    ranks = get_shuffled_ranks(study, seed)
    if not (isinstance(share, Real) and 0.5 < share * len(ranks) < len(ranks) - 0.5):
        raise LabkitError(
            f"share={share!r} of {len(ranks):,} rows leaves no training rows or no assessed rows. "
            "Use a share between 0 and 1, such as 0.25."
        )
    labels = np.where(ranks < round(share * len(ranks)), 0, 1)
    return Folds(study, partition_rows(study, "random", labels, make_fold_names(1)))


def random_folds(study: Study, n_folds: int = 5, seed: int = 0) -> Folds:
    """Shuffle the rows into folds of equal size, and assess each fold in turn.

    Parameters
    ----------
    study : Study
    n_folds : int, default 5
    seed : int, default 0
        With an id, the same seed gives the same folds in any row order.

    Returns
    -------
    Folds
        The design ``random``.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> folds = lk.random_folds(lk.Study(pd.DataFrame({"ndvi": range(12)})), n_folds=3)
    >>> [len(fold.assess) for fold in folds]
    [4, 4, 4]
    """
    ranks = get_shuffled_ranks(study, seed)
    require_fold_count(n_folds, len(ranks), "rows")
    return Folds(study, partition_rows(study, "random", ranks % n_folds, make_fold_names(n_folds)))


def get_shuffled_ranks(study: Study, seed: int) -> Rows:
    """Return a random rank for each of `study.rows` that depends on its id, not its position."""
    require_study(study)
    require_integer("seed", seed, 0)
    ranks = np.empty(len(study.data), np.intp)
    ranks[study.sort_by_id(study.rows)] = np.random.default_rng(seed).permutation(len(study.rows))
    return ranks[study.rows]
