"""One policy turns text into numbers."""

import numpy as np
import pandas as pd
import pytest

from labkit import LabkitError
from labkit.io.numbers import mask_missing_values, parse_numbers


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["7,5", "7.5", " 8 ", "007", "+2", "−3", "1e-3"], [7.5, 7.5, 8, 7, 2, -3, 0.001]),
        (["1,234.5", "512,345"], [1234.5, 512345]),
        (["5,512,345", "512,345"], [5512345, 512345]),
        (["126,99", "126,991"], [126.99, 126.991]),
        (["1 234", "1.234", "0.125"], [1234, 1.234, 0.125]),
        ([1.234, "2,5"], [1.234, 2.5]),
        (["<3", "", None, "1,2,3", "NA", "4"], [np.nan] * 5 + [4]),
        ([], []),
    ],
)
def test_parse_numbers_reads_unambiguous_values(values, expected):
    np.testing.assert_array_equal(parse_numbers(pd.Series(values, dtype=object)), expected)


def test_parse_numbers_requires_decimal_for_ambiguous_value():
    values = pd.Series(["512,345", "12"], name="x")
    with pytest.raises(LabkitError, match="'x', '512,345' could have"):
        parse_numbers(values)
    assert [parse_numbers(values, decimal=mark)[0] for mark in ".,"] == [512345, 512.345]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_mask_missing_values_matches_numbers_and_text(dtype):
    values = pd.Series(["-200.0", "<3", "200", None], dtype=dtype)
    assert list(mask_missing_values(values, [-200, "<3"]).dropna()) == ["200"]


@pytest.mark.parametrize("code", [-999.9, -3.4028235e38, -9999])
def test_mask_missing_values_matches_float32(code):
    values = pd.Series([code, -999.8], dtype="float32")
    assert list(mask_missing_values(values, [code]).isna()) == [True, False]
