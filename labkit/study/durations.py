"""Durations such as "30D": horizons, gaps, embargoes and lags."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias

import pandas as pd

from labkit._utils.arguments import require_integer
from labkit.exceptions import LabkitError

Duration: TypeAlias = str | timedelta | pd.DateOffset

_CALENDAR_DURATION = re.compile(r"([1-9]\d{0,3}) ?([DWMY]|[dwy]|(?i:(?:day|week|month|year)s?))")
_CALENDAR_UNITS = {"d": "days", "w": "weeks", "m": "months", "y": "years"}


def parse_duration(name: str, value: Duration | None) -> pd.Timedelta | pd.DateOffset | None:
    """Parse the argument `name`. Days, weeks, months and years become calendar offsets."""
    if isinstance(value, str) and (match := _CALENDAR_DURATION.fullmatch(value.strip())):
        value = pd.DateOffset(**{_CALENDAR_UNITS[match[2][0].lower()]: int(match[1])})
    with suppress(ValueError, OverflowError):
        # pandas would read a bare number as nanoseconds, and "3m" as minutes.
        is_text = isinstance(value, str) and re.search(r"(?i)[a-ln-z]\s*$", value)
        duration = pd.Timedelta(value) if is_text else value
        if isinstance(duration, timedelta) and duration >= timedelta(0):
            return pd.Timedelta(duration)
        if value is None or (type(value) is pd.DateOffset and (value + pd.Timestamp(0)).value > 0):
            return value
    raise LabkitError(f"{name} must be a duration such as '30min', '30D' or '3M', not {value!r}.")


def parse_count_or_duration(name: str, value: Any, minimum: int) -> tuple[int, Duration | None]:
    """Return a whole number and None, or `minimum` and a duration."""
    if not pd.api.types.is_number(value):
        return minimum, parse_duration(name, value)
    require_integer(name, value, minimum)
    return value, None
