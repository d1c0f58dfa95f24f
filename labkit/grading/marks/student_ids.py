"""Recognize a student id after a spreadsheet has converted it to a number or a date."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from itertools import combinations

from labkit.io.labels import normalize_label

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
NUMBER = re.compile(r"\+?\d+(?:[.,](\d+))?(e[-+]?\d{1,3})?")
DATE_FIELD = rf"(?:\d\d?|\d{{4}}|(?:{'|'.join(MONTHS)})[a-z]*)"
DATE = re.compile(rf"{DATE_FIELD}(?:[-/. ]+{DATE_FIELD}){{1,2}}")
MAX_DIGITS = 15  # the precision of a spreadsheet's numbers


class StudentIndex:
    """Indexes each id under every form in which it can come back from a spreadsheet."""

    def __init__(self, student_ids: Iterable[str]) -> None:
        self._ids: dict[object, set[str]] = defaultdict(set)
        for student_id in student_ids:
            text = normalize_label(student_id)
            keys: list[object] = [text, _parse_date_fields(text)]
            if NUMBER.fullmatch(text):
                value = Decimal(text.replace(",", "."))
                rounded = [Context(n, ROUND_HALF_UP).plus(value) for n in range(1, MAX_DIGITS + 1)]
                keys += [value, rounded[-1], Context(MAX_DIGITS, ROUND_DOWN).plus(value)]
                keys += [("e", decimals, number) for decimals, number in enumerate(rounded)]
            for key in keys:
                self._ids[key].add(student_id)

    def match_ids(self, cell: str) -> list[str]:
        """Return the ids that `cell` could be, as typed or as saved by a spreadsheet."""
        text = normalize_label(cell)
        keys: list[object] = [text]
        if number := NUMBER.fullmatch(text):
            value = Decimal(text.replace(",", "."))
            keys.append(("e", len(number[1] or ""), value) if number[2] else value)
        # A converted date has a month's name or a year; 2-1 is a typo for 1-2, not its date.
        elif len(fields := _parse_date_fields(text)) == 3 or re.search("[a-z]", text):
            keys += [*combinations(fields, 2), *combinations(fields, 3)]
        return sorted({student_id for key in keys for student_id in self._ids[key]})


def _parse_date_fields(text: str) -> tuple[int, ...]:
    """Return the sorted day, month and two-digit year that `text` has, if it is a date."""
    fields = re.findall(r"\w+", text) if DATE.fullmatch(text) else []
    values = (int(item) % 100 if item.isdigit() else MONTHS.index(item[:3]) + 1 for item in fields)
    return tuple(sorted(values))
