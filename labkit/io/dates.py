"""Parse dates and time zones, and reject ambiguous ones."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from dateutil import parser

from labkit.exceptions import LabkitError
from labkit.io.labels import format_label
from labkit.io.numbers import MISSING_VALUE_MARKERS

YEARS = (1000, 2999)
_END_OF_DAY = timedelta(days=1, microseconds=-1)
_MISSING_TEXTS = {"", *MISSING_VALUE_MARKERS}
_CLOCK = r"(?:[ T,]+\d\d?:\d\d.*)?"
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
_YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{_CLOCK}|[12]\d{{7}}(?:T?\d{{4}}(?:\d\d)?)?"
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d{{4}}\.?|\d\d){_CLOCK}")
_MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
_NAMED_MONTH = rf"(?=.*{_MONTH})(?=.*\b\d{{4}}\b|\d\d?\W+\w+\W+\d\d\b).*"
_FULL_DATE = re.compile(f"{_YEAR_LAST.pattern}|{_YEAR_FIRST}|{_NAMED_MONTH}", re.I)
# A year, quarter, month or week: 2023, 2023-Q3, 2023-07, 07/2023, July 2023, 2023-07-10/2023-07-16.
PERIOD = re.compile(
    rf"[12]\d{{3}}(-?Q[1-4]|[-/]\d\d?|-\d\d-\d\d/[-\d]{{10}})?|(\d\d?/|{_MONTH}\W+)[12]\d{{3}}",
    re.I,
)
# East Asian and Hungarian dates (2023年7月14日, 2023. 7. 14.), and those of SAS (14JUL2023).
_UNDASHED = r"^(\d{4})[.年년] ?(\d\d?)[.月월] ?(\d\d?)[.日일]?|^(\d\d?)([A-Za-z]{3})(\d{4})$"
# An offset follows a clock time: the end of 14-07-2023 is not one. Abbreviations such as CST
# match too, so that they are rejected rather than dropped.
_ZONE = re.compile(
    r"(?:(?P<clock>:\d\d(?:\.\d+)?(?: ?[AP]M)?|T\d{4,6}) ?(?:UTC|GMT)?"
    r"(?P<offset>Z|[-+]\d\d?(?::?\d\d)?)"
    r"|(?:(?<=\d)|(?<=[AP]M)) *(?P<name>[A-Za-z_]+/[\w/+-]+|[A-Z]{3,5}(?:[-+][\d:]+)?))$"
)


def is_date_text(text: str) -> bool:
    """Return whether `text` is spelled as a date, other than a bare number."""
    return bool(_FULL_DATE.fullmatch(_split_zone(text)[0]))


def contains_years(values: pd.Series) -> bool:
    """Return whether `values` holds only bare years."""
    return not pd.api.types.is_datetime64_any_dtype(values) and all(
        re.fullmatch(r"([12]\d{3})?", label) or label.lower() in MISSING_VALUE_MARKERS
        for label in map(format_label, values.dropna().unique())
    )


def has_clock_times(dates: pd.Series) -> bool:
    """Return whether any of `dates` is not at midnight."""
    return not pd.DatetimeIndex(dates).dropna().is_normalized


def parse_dates(
    values: pd.Series,
    *,
    dayfirst: bool | None = None,
    end: bool = False,
    zone: tzinfo | None = None,
) -> pd.Series:
    """Parse text, dates, periods, decimal years and spreadsheet day numbers.

    Values in one zone stay in it, values in several become UTC, and values in none stay naive.
    With `zone`, naive values are clock times in that zone, and the result is converted to it.
    A bare year, quarter, month or day, or a period, is its first instant or, with `end`, its last.
    A naive datetime column whose values are all midnight holds bare days.
    """
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind == "M":
        source_zone = getattr(values.dtype.pyarrow_dtype, "tz", None)
        values = values.astype(pd.DatetimeTZDtype("us", source_zone) if source_zone else "M8[us]")
    if pd.api.types.is_datetime64_any_dtype(values):
        if end and values.array.tz is None and not has_clock_times(values):
            values = values + _END_OF_DAY
        return _convert_zone(values, zone)
    codes, distinct = values.array.factorize()
    labels = _expand_decimal_years([_format_date(v, end) for v in distinct.tolist()], values.name)
    parts = list(map(_split_zone, labels))
    texts = {i: text for i, (text, _) in enumerate(parts) if text.lower() not in _MISSING_TEXTS}
    dayfirst = _infer_dayfirst(texts.values(), values.name) if dayfirst is None else dayfirst
    parsed = [
        _parse_text(text, dayfirst, end, values.name) + _END_OF_DAY * (end and _is_bare_day(text))
        for text in texts.values()
    ]
    dates = pd.Series(parsed, np.array(list(texts), int), "datetime64[us]", values.name)
    dates = _apply_zones(dates, [parts[index][1] for index in texts], zone)
    return dates.reindex(codes).set_axis(values.index)


def parse_date(
    value: object, name: str, *, end: bool = False, zone: tzinfo | None = None
) -> pd.Timestamp:
    """Apply `parse_dates` to the value of the parameter `name`."""
    return parse_dates(pd.Series([value], name=name), end=end, zone=zone).iloc[0]


def to_clock_time(dates: pd.Series, zone: tzinfo | None) -> pd.Series:
    """Return `dates` as naive clock time in `zone`, or in their own zone if it is None."""
    return dates if dates.array.tz is None else _convert_zone(dates, zone).dt.tz_localize(None)


def parse_zone(text: str) -> tzinfo:
    """Parse a UTC offset or an IANA name. Abbreviations are ambiguous, and raise LabkitError."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        if match := re.fullmatch(r"Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?", text):
            sign, hours, minutes = match.groups("")
            return datetime.strptime(f"{sign or '+'}{hours:0>2}{minutes:0>2}", "%z").tzinfo or UTC
        if "/" in text:
            return ZoneInfo(text)
    raise LabkitError(f"'{text}' is not a time zone's full name. Write Europe/Oslo, or +01:00.")


def _convert_zone(dates: pd.Series, zone: tzinfo | None) -> pd.Series:
    if zone is None:
        return dates
    if dates.dt.tz is None:
        return dates.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return dates.dt.tz_convert(zone)


def _apply_zones(dates: pd.Series, zone_names: list[str], zone: tzinfo | None) -> pd.Series:
    """Localize each date in its named zone, and convert all to a common zone."""
    zones = {name: parse_zone(name) if name else zone for name in dict.fromkeys(zone_names)}
    if not any(zones):
        return _convert_zone(dates, zone)
    if None in zones.values():
        raise LabkitError(f"'{dates.name}' mixes times with and without a time zone. Add the zone.")
    zone = zone or (zones[zone_names[0]] if len(set(zones.values())) == 1 else UTC)
    groups = dates.groupby(np.array(zone_names))
    return pd.concat(_convert_zone(group, zones[key]).dt.tz_convert(zone) for key, group in groups)


def _format_date(value: object, end: bool) -> str:
    if isinstance(value, pd.Period):
        value = (value.end_time if end else value.start_time).floor("us")
    return value.isoformat() if isinstance(value, date) else format_label(value)


def _expand_decimal_years(labels: list[str], column: object) -> list[str]:
    """Rewrite a column of decimal years as ISO text, and return any other unchanged."""
    texts = [label for label in labels if re.fullmatch(r"[12]\d{3}(\.\d+)?", label)]
    fractions, years = np.modf(np.array(texts, float))
    if not fractions.any():
        return labels
    if np.isin((fractions * 100).round(6), range(1, 13)).all():
        raise LabkitError(f"'{texts[0]}' in '{column}' could be YYYY.MM. Write dates as YYYY-MM.")
    # A monthly series counts twelfths of a year, so 2021.083 is 1 February, not 31 January.
    half_months = (fractions * 24).round()
    is_monthly = np.allclose(fractions, half_months / 24, rtol=0, atol=0.0051)
    starts = (years - 1970).astype("datetime64[Y]")
    dates = starts + ((starts + 1).astype("datetime64[s]") - starts) * fractions
    if is_monthly:
        dates = starts + (half_months // 2).astype("m8[M]") + (half_months % 2 * 14).astype("m8[D]")
    iso_texts = dict(zip(texts, map(str, dates.astype("datetime64[s]")), strict=True))
    return [iso_texts.get(label, label) for label in labels]


def _split_zone(text: str) -> tuple[str, str]:
    """Split `text` into its date, with dashes between the fields, and the name of its zone."""
    zone_name = ""
    if match := _ZONE.search(text):
        text = text[: match.start()] + (match["clock"] or "")
        zone_name = match["offset"] or match["name"]
    return re.sub(_UNDASHED, r"\1\4-\2\5-\3\6", text), zone_name


def _is_bare_day(text: str) -> bool:
    has_clock = re.search(r":|\dT\d|\d ?[ap]m\b|^\d{5}\.|\d{12}", text, re.I)
    return not (has_clock or PERIOD.fullmatch(text))


def _infer_dayfirst(texts: Iterable[str], column: object) -> bool:
    fields = [(m[0], int(m[1]), int(m[3])) for m in map(_YEAR_LAST.fullmatch, texts) if m]
    day_first = next((text for text, first, _ in fields if first > 12), None)
    month_first = next((text for text, _, second in fields if second > 12), None)
    ambiguous = next((text for text, first, second in fields if first != second), None)
    if day_first and month_first:
        raise LabkitError(
            f"'{column}' mixes day-first dates ({day_first}) with month-first ones "
            f"({month_first}). Write them all as YYYY-MM-DD."
        )
    if ambiguous and not (day_first or month_first):
        raise LabkitError(
            f"The dates in '{column}', such as {ambiguous}, could be day-first or month-first. "
            "Write them as YYYY-MM-DD, or pass dayfirst= (--day-first, --month-first)."
        )
    return month_first is None


def _parse_text(text: str, dayfirst: bool, end: bool, column: object) -> datetime:
    """Parse one value that has no zone."""
    with suppress(ValueError, OverflowError):
        if _ISO.fullmatch(text):
            return datetime.fromisoformat(text)
        if PERIOD.fullmatch(text):
            bounds = re.findall(r"\d{4}-\d\d-\d\d", text) or [text]
            return datetime.fromisoformat(_format_date(pd.Period(bounds[-1 if end else 0]), end))
        if re.fullmatch(r"[1-6]\d{4}(\.\d+)?", text):  # a spreadsheet's day number, 1927 to 2091
            return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86400))
        fields = _YEAR_LAST.fullmatch(text)
        dayfirst = dayfirst and bool(fields)
        parsed: datetime = parser.parse(text, default=datetime(2000, 1, 1), dayfirst=dayfirst)
        # dateutil swaps day and month when the stated order fails, which would be a guess.
        is_swapped = fields and parsed.day != int(fields[1 if dayfirst else 3])
        if _FULL_DATE.fullmatch(text) and not is_swapped and parsed.tzinfo is None:
            # dateutil reads the year 68 as 2068, which would put the oldest rows last.
            is_future = str(parsed.year) not in text and parsed.year > date.today().year + 5
            return parsed.replace(year=parsed.year - 100) if is_future else parsed
    raise LabkitError(f"'{text[:60]}' in '{column}' is not a date. Write dates as YYYY-MM-DD.")
