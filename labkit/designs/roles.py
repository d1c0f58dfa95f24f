"""Check that each row has one role in a fold. Each check returns a violation, or None."""

import numpy as np

from labkit.designs.folds import Folds
from labkit.designs.registry import Fold
from labkit.exceptions import LabkitError
from labkit.study import Study
from labkit.study.rows import describe_rows, intersect_rows


def require_separate_roles(folds: Folds) -> None:
    """Raise LabkitError if a fold is empty or has a row in two roles."""
    for fold in folds:
        if violation := check_empty(folds.study, fold) or check_overlap(folds.study, fold):
            raise LabkitError(f"{fold} {violation} Correct the registry before fitting.")


def check_empty(study: Study, fold: Fold) -> str | None:
    """Check that the fold has training rows and assessed rows."""
    action = "assess" if len(fold.train) else "train on"
    return f"has no rows to {action}." if fold.is_empty else None


def check_overlap(study: Study, fold: Fold) -> str | None:
    """Check that the roles are disjoint."""
    if len(rows := intersect_rows(fold.assess, fold.train)):
        return f"has {describe_rows(study, rows)} in both roles, so it trains on its test set."
    if len(rows := intersect_rows(fold.buffer, np.append(fold.train, fold.assess))):
        return f"has {describe_rows(study, rows)} in the buffer and in another role."
    return None


def check_repeats(study: Study, fold: Fold) -> str | None:
    """Check that no role lists a row twice."""
    for rows in (fold.train, fold.assess):
        if len(repeats := rows[1:][rows[1:] == rows[:-1]]):
            return f"lists {describe_rows(study, repeats)} twice, which gives them double weight."
    return None
