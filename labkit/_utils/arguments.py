"""Validate the arguments of public functions."""

from numbers import Real
from typing import Any

import numpy as np

from labkit.exceptions import LabkitError


def require_type(value: object, expected_type: Any, description: str) -> None:
    """Raise LabkitError unless `value` is an instance of `expected_type`."""
    if not isinstance(value, expected_type):
        raise LabkitError(f"Expected {description}, but got a {type(value).__name__}.")


def require_metres(name: str, value: Any, *, zero: bool = False) -> None:
    """Raise LabkitError unless `value` is a finite positive number or, with `zero`, is 0."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and (0 < value < np.inf or (zero and value == 0))):
        bound = "zero or more" if zero else "more than zero"
        raise LabkitError(f"{name} must be a number of metres, {bound}, not {value!r}.")


def require_integer(name: str, value: Any, minimum: int) -> None:
    """Raise LabkitError unless `value` is an integer of at least `minimum`."""
    if not isinstance(value, int | np.integer) or value < minimum:
        raise LabkitError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
