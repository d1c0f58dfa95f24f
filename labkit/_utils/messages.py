"""Format lists, counts, distances and suggestions for messages."""

from collections.abc import Iterable
from difflib import get_close_matches


def format_list(values: Iterable[object], max_count: int = 3) -> str:
    """List up to `max_count` values and count the rest: ``a, b, c and 4 more``."""
    items = list(values)
    text = ", ".join(str(item)[:80] for item in items[:max_count])
    return f"{text} and {len(items) - max_count:,} more" if len(items) > max_count else text


def pluralize(number: int, noun: str) -> str:
    """Format a count: ``1 row``, ``1,200 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Suggest the choice closest to `name`, or list `choices` if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    return f"Choose from: {format_list(by_lower.values(), 30)}."


def format_distance(metres: float) -> str:
    """Format a distance: ``850 m``, ``20 km``."""
    value, unit = (metres / 1000, "km") if metres >= 1000 else (metres, "m")
    return f"{float(f'{value:.3g}'):,g} {unit}"
