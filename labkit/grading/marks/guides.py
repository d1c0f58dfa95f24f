"""The scored items of marking guides.

An item is a `MarkEvent` whose `student` is GUIDE, whose `rule` is the item's key and whose
`comment` is its text. Edits to items are therefore journaled, merged and undone as marks are.
"""

import re
from dataclasses import replace

from labkit.grading.marks.journal import MarkEvent, hash_values, is_unanimous
from labkit.grading.store import Rules

GUIDE = ""  # never a student id
RETIRED = "retired"
ITEM_LINE = re.compile(r"^[ \t]*[-*] +\[([-+]?\d*\.?\d+)\] +(\S.*)\n?", re.MULTILINE)

Items = dict[str, MarkEvent]  # by item key


def create_item_key(rule: str, text: str) -> str:
    """Return a key that does not depend on the item's points or its index in the guide."""
    return f"{rule}/{hash_values(text.split())}"


def resolve_items(rules: Rules, edits: dict[str, list[MarkEvent]]) -> Items:
    """Return the items of `rules` with `edits` applied. Conflicting edits leave no points.

    An item that only an earlier guide had is kept as RETIRED, so that no mark changes with it.
    """
    items: Items = {}
    for rule, summary in rules.items():
        guides = [summary["guide"], *reversed(summary.get("earlier_guides", ()))]
        for index, guide in enumerate(guides):
            for points, text in ITEM_LINE.findall(str(guide)):
                key, origin = create_item_key(rule, text), RETIRED if index else ""
                item = MarkEvent(GUIDE, key, float(points), text.strip(), id="", origin=origin)
                items.setdefault(key, item)
    for key, heads in edits.items():
        origin = items[key].origin if key in items else ""
        if not is_unanimous(heads):
            head = max(heads, key=lambda head: head.comment)
            items[key] = replace(head, points=None, origin=origin)
        elif heads[-1].comment:  # otherwise the edit was undone
            items[key] = replace(heads[-1], origin=origin)
    return items


def score_mark(mark: MarkEvent, items: Items, max_points: float) -> MarkEvent:
    """Return `mark` with the current total of its items, from 0 to `max_points`.

    If one is unknown here, or its addition was undone, the mark keeps its saved points.
    """
    if not mark.items or not items.keys() >= set(mark.items):
        return replace(mark, items=())
    values = [items[key].points for key in mark.items]
    total = round(min(max(sum(filter(None, values)), 0), max_points), 2)
    return replace(mark, points=None if None in values else total)
