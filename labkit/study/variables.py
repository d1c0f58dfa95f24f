"""Read a column as a target or a feature: as numbers if it holds them, otherwise as labels."""

from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from labkit._utils.messages import format_list, pluralize
from labkit.exceptions import LabkitError
from labkit.io.dates import is_date_text
from labkit.io.labels import MISSING_LABELS, encode_labels
from labkit.io.numbers import MISSING_VALUE_MARKERS, parse_numbers
from labkit.study.validation import Mask

Task = Literal["regression", "classification"]

_NUMBER_WITH_UNIT = r"[$€£] ?[\d.,]+|-?\d[\d.,]*(?: ?[%°]| [^\W\d])\S{0,5}|-?\d+[.,]\d+[^\W\d]{1,3}"


def contains_dates(values: pd.Series) -> bool:
    """Return whether `values` holds dates, parsed or as text."""
    if is_numeric_dtype(values):
        return False
    first = values.head(1000).dropna().head(1)
    return _has_date_dtype(values) or any(is_date_text(str(value)) for value in first)


def can_be_feature(values: pd.Series) -> bool:
    """Return whether `values` is a candidate for the default features."""
    return values.dtype.name != "geometry" and not contains_dates(values)


def _has_date_dtype(values: pd.Series) -> bool:
    return values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype)


def read_numbers(values: pd.Series) -> pd.Series | None:
    """Return floats without their shared unit, or None for labels. A mixture is an error."""
    if _has_date_dtype(values):
        raise LabkitError(f"'{values.name}' holds dates. Use a number, such as the day of year.")
    if is_numeric_dtype(values):
        return parse_numbers(values)
    if values.dtype.kind == "m":
        return values / pd.Timedelta(days=1)
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories.to_numpy()
        return values.astype(float) if levels.dtype.kind == "f" and (levels % 1).any() else None
    try:
        distinct = pd.Series(values.dropna().unique(), dtype="string").str.strip()
    except TypeError:
        raise LabkitError(f"The cells of '{values.name}' hold lists. Split or drop it.") from None
    is_missing = distinct.isin(MISSING_LABELS) | distinct.str.lower().isin(MISSING_VALUE_MARKERS)
    distinct = distinct[~is_missing]
    if unit := _find_unit(distinct):
        values, distinct = _strip_unit(values, unit), _strip_unit(distinct, unit)
    texts = distinct[parse_numbers(distinct, decimal=".").isna()]
    # A few integers are labels, such as soil types 1, 2 and 2a.
    has_decimals = distinct.drop(texts.index).str.contains("[.,]").any()
    min_count = (0 if unit else len(texts)) if has_decimals else max(10, 3 * len(texts))
    if len(distinct) - len(texts) <= min_count:
        return None
    if len(texts):
        raise LabkitError(
            f"'{values.name}' holds numbers, but also the text {format_list(map(repr, texts))}. "
            "Replace it, delete any row of units, or pass it as missing_values= (--missing)."
        )
    return parse_numbers(values)


def _find_unit(texts: pd.Series) -> str | None:
    """Return the most common unit, if most of `texts` are numbers with units, such as ``12 cm``."""
    sample = texts.head(1000).astype(object)
    quantities = sample[sample.str.fullmatch(_NUMBER_WITH_UNIT).astype(bool)]
    units = quantities.str.replace(r"^-?[\d.,]+ ?|(?<=^[$€£]).*", "", regex=True)
    return str(units.mode()[0]) if 2 * len(units) > len(sample) else None


def _strip_unit(values: pd.Series, unit: str) -> pd.Series:
    return values.astype("string").str.strip().str.removeprefix(unit).str.removesuffix(unit)


def read_target(values: pd.Series, task: Task | None, is_used: Mask) -> tuple[Task, pd.Series]:
    """Return the task, which only the used rows determine, and `values` as floats or classes."""
    if task not in (None, "regression", "classification"):
        raise LabkitError(f"task must be 'regression' or 'classification', not '{task}'.")
    is_labels = task == "classification" and values.dtype.kind in "OU"
    numbers = None if is_labels else read_numbers(values)
    if numbers is None and not is_labels and task:
        numbers = parse_numbers(values)
        if (numbers.isna() & values.notna()).any():
            raise LabkitError(
                f"Regression needs numbers, but '{values.name}' holds text. "
                "Pass missing_values= (--missing) or task='classification'."
            )
    if numbers is not None and task != "classification":
        array = numbers.to_numpy()
        if task or not ((array == 0) | (array == 1) | np.isnan(array) | ~is_used).all():
            return "regression", numbers.mask(np.isinf(array))
    classes = encode_labels(values.where(is_used))
    # R writes a missing label as NA.
    return "classification", classes.cat.remove_categories({"NA"} & set(classes.cat.categories))


def encode_feature(values: pd.Series) -> pd.Series:
    """Return `values` as floats or normalized labels."""
    numbers = read_numbers(values)
    if numbers is None:
        return encode_labels(values).astype(object)
    if overflow_count := (np.abs(numbers.to_numpy()) > np.finfo(np.float32).max).sum():
        count = pluralize(overflow_count, "row")
        raise LabkitError(f"The feature '{values.name}' is infinite or beyond float32 in {count}.")
    return numbers
