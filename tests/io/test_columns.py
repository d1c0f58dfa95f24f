"""Exact names win, and a loose match is never a guess."""

import pytest

from labkit import LabkitError
from labkit.io.columns import match_name


@pytest.mark.parametrize(
    ("names", "name", "expected"),
    [
        (["Co", "CO"], "CO", "CO"),
        (["Rolling-Origin "], "rolling_origin", "Rolling-Origin "),
        (["fold-1"], "Fold 1", "fold-1"),
        (["temp_t+1", "temp_t-1"], "Temp t + 1", "temp_t+1"),
        (["temp_t+1", "temp_t-1"], "TEMP_T-1", "temp_t-1"),
        (["temp_t-1"], "temp_t+1", None),
        (["lag_-1"], "lag_1", None),
        (["cover<5"], "cover>5", None),
        (["का"], "की", None),
        (["%"], "#", None),
    ],
)
def test_match_name_prefers_exact_then_loose(names, name, expected):
    assert match_name(names, name) == expected


def test_match_name_rejects_ambiguous_loose_match():
    with pytest.raises(LabkitError, match="matches Co, CO"):
        match_name(["Co", "CO"], "co")
