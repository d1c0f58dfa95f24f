"""Rankings and summaries for the class page and the feedback."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import mode

from labkit._utils.messages import format_list, pluralize
from labkit.checks.marks import Marks, Result
from labkit.grading.gradebook import Row
from labkit.grading.similarity import SOLUTION
from labkit.grading.store import Store
from labkit.io.labels import normalize_label

BIN_COUNT = 10
MAX_FIXES = 3
LOW_SCORE_SHARE = 0.5  # of the automatic points
MIN_DUPLICATE_WORDS = 12  # shorter answers can be equal by chance


@dataclass(frozen=True)
class Group:
    """Students who have something in common."""

    title: str
    rows: list[Row]
    example: str = ""
    lost_points: float = 0
    unattempted_count: int = 0


def compute_histogram(scores: list[float], max_score: float) -> list[tuple[float, int]]:
    """Return the lower edge and the count of each bin."""
    width = max_score / BIN_COUNT or 1
    counts = Counter(min(int(score / width), BIN_COUNT - 1) for score in scores)
    return [(index * width, counts[index]) for index in range(BIN_COUNT)]


def compute_losses(row: Row) -> list[tuple[Result, float]]:
    """Return the marked results on which `row` lost points, each with the points lost."""
    losses = ((result, result.max_points - result.points) for result in row.marks.rules)
    return [(item, lost) for item, lost in losses if lost > 0 and item.id not in row.pending_rules]


def rank_fixes(row: Row) -> list[tuple[Result, float]]:
    """Return the results most worth fixing, with the points that each and its dependents lose."""
    losses: dict[str, float] = defaultdict(float)
    for result, lost_points in compute_losses(row):
        is_waiting = result.status == "blocked" and result.waits_for
        losses[result.waits_for[0] if is_waiting else result.id] += lost_points
    return [(row.marks[rule], lost) for rule, lost in Counter(losses).most_common(MAX_FIXES)]


def rank_mistakes(rows: list[Row]) -> list[Group]:
    """Return the rules by points lost among those who handed in, each with a typical message."""
    losses = defaultdict(list)
    for row in (row for row in rows if row.record.status != "missing"):
        for result, lost_points in compute_losses(row):
            losses[result.id].append((row, result, lost_points))
    groups = []
    for members, results, points in (zip(*items, strict=True) for items in losses.values()):
        failures = [item for item in results if item.status == "fail"] or results
        example = "" if failures[0].answer else mode(result.message for result in failures)
        count = sum(result.status == "not_attempted" for result in results)
        groups.append(Group(results[0].title, [*members], example, sum(points), count))
    return sorted(groups, key=lambda group: -group.lost_points)


def rank_concerns(
    store: Store, rows: list[Row], overlaps: list[Group]
) -> list[tuple[Row, list[str]]]:
    """Return the students whom a person should look at, the most urgent first, with the reasons."""
    shared = defaultdict(list)
    for group in overlaps:
        suffix = f", shared by {len(group.rows)} students" if len(group.rows) > 1 else ""
        for row in group.rows:
            shared[row.student.id].append(f"{group.title}{suffix}.")
    concerns = []
    for row in rows:
        reasons = _list_reasons(store, row, " ".join(shared[row.student.id]))
        if any(reasons):
            urgency = next(index for index, reason in enumerate(reasons) if reason)
            concerns.append(((urgency, row.score or 0), row, list(filter(None, reasons))))
    return [(row, reasons) for _, row, reasons in sorted(concerns, key=lambda item: item[0])]


def _list_reasons(store: Store, row: Row, overlap: str) -> list[str]:
    """Return one text for each kind of concern, in order of urgency; empty if it does not apply."""
    record, written = row.record, {rule for rule, item in store.rules.items() if item["guide"]}
    automatic = Marks(tuple(result for result in row.marks.rules if result.id not in written))
    is_low = automatic.score < LOW_SCORE_SHARE * automatic.max_score and record.protections
    maximum = pluralize(round(automatic.max_score), "automatic point")
    is_held = record.flags or record.status in ("marker_error", "damaged", "no_notebook", "missing")
    is_stale, outdated = record.marker_digest != store.marker_digest, ", ".join(row.outdated_rules)
    unjudged = [item for item in automatic.rules if item.status == "needs_human"]
    copies = format_list((rule or "the data variant" for rule in row.example_copies), 9)
    return [
        copies and f"Held back from export. Copied from labkit's example class: {copies}.",
        f"Held back from export. {record.cause}" if is_held or row.student.penalty is None else "",
        "Marked with an earlier rubric or version. Grade their work again." if is_stale else "",
        outdated and f"{outdated}: The work changed, or two marks conflict. Mark it again.",
        " ".join(f"{item.id}: {item.message}" for item in unjudged if item.id not in row.heads),
        record.cause if record.status != "ok" and not is_held else "",
        overlap,
        f"Earned {automatic.score:g} of {maximum}." if is_low else "",
        record.cause if record.status == "ok" and not is_held else "",
        row.student.late[:1].upper() + row.student.late[1:],
    ]


def find_similar_code(store: Store, rows: list[Row]) -> list[Group]:
    """Return the groups of students whose code is nearly identical, as `grade` found them."""
    return [
        Group(
            "Nearly the reference solution's code" if SOLUTION in ids else "Nearly identical code",
            [row for row in rows if row.student.id in ids],
            f"up to {similarity:.0%} in common",
        )
        for ids, similarity in store.similar_groups
    ]


def find_overlaps(rows: list[Row]) -> list[Group]:
    """Return the groups of students who share a data variant or a written answer."""
    by_variant, by_answer = defaultdict(list), defaultdict(list)
    for row in rows:
        if row.record.protections:  # the notebook ran
            by_variant[normalize_label(row.record.variant or "")].append(row)
        for result in row.record.marks.rules:
            if len(result.answer.split()) >= MIN_DUPLICATE_WORDS:
                by_answer[result.id, result.title, normalize_label(result.answer)].append(row)
    groups = [
        Group(f"The variant “{members[0].record.variant}”" if variant else "No variant", members)
        for variant, members in by_variant.items()
        if any(by_variant)  # otherwise the course does not use variants
    ]
    duplicates: dict[tuple[str, ...], Group] = {}
    for (_, title, _), members in by_answer.items():
        key = tuple(row.student.id for row in members)
        titles = f"{duplicates[key].example}; {title}" if key in duplicates else title
        duplicates[key] = Group("Identical prose", members, titles)
    return [group for group in [*groups, *duplicates.values()] if len(group.rows) > 1]
