"""The result of an audit, and its explanation in words."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from labkit._utils.html_repr import HTMLReprMixin
from labkit._utils.messages import format_list, pluralize

EXIT_CODES = {"clean": 0, "leak": 1, "inconclusive": 2}
HEADLINES = {"clean": "No leak found.", "leak": "Leak found.", "inconclusive": "Cannot tell."}
# The usual repair, by the role of the leaking columns and whether distant rows take part.
REPAIRS = {
    ("target", True): "Split by time first. Fit, encode, select, tune and stop early on the "
    "training rows only, with a validation period that ends before the test period.",
    ("target", False): "Shift the target within each site, by at least the horizon, before any "
    "window, difference, fill or average over sites. End the training rows that much earlier too.",
    ("feature", True): "Fit scalers, imputers and other statistics on the training rows only, "
    "for example inside a Pipeline, and split by time.",
    ("feature", False): "Use trailing windows and forward fills, not centred windows, backward "
    "fills, interpolation or negative shifts.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Leakage(HTMLReprMixin):
    """The result of `detect_leakage` or `audit`.

    Attributes
    ----------
    verdict : {"clean", "leak", "inconclusive"}
        "leak" if any design leaks, and "clean" only if every design was tested and none does.
    reason, message : str
        Why the verdict is "inconclusive": "failed", "not_repeatable", "data_not_read" or
        "targets_ignored", and the same in words.
    designs : list of dict
        The ``design``, its ``verdict`` and, if the study has sites, the ``claim`` it supports.
    leaks : list of dict
        One per design and ``role`` ("target" or "feature"): the ``columns``, the ``cutoff``, how
        far they reach (``days_ahead``), the ``moved_count`` of the ``protected_count`` predictions
        up to the cutoff, their ``mean_change`` and ``max_change``, the ``repair``, and from
        `audit` the ``location``.
    unperturbed_columns : list of str
        The columns that were treated as known in advance, such as ids and calendar fields.
    run_count : int
        How often the program ran.
    comparison : DataFrame or None
        The ``change`` of each prediction in the most informative experiment.

    Examples
    --------
    >>> import labkit as lk
    >>> lk.Leakage("clean").exit_code
    0
    """

    verdict: str
    reason: str = ""
    message: str = ""
    designs: list[dict[str, Any]] = field(default_factory=list)
    leaks: list[dict[str, Any]] = field(default_factory=list)
    unperturbed_columns: list[str] = field(default_factory=list)
    run_count: int = 0
    comparison: pd.DataFrame | None = None

    @property
    def exit_code(self) -> int:
        """0 if the verdict is "clean", 1 for "leak", and 2 for "inconclusive"."""
        return EXIT_CODES[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        """Return what ``labkit audit --json`` prints."""
        return {name: value for name, value in vars(self).items() if name != "comparison"}

    def describe(self) -> list[str]:
        """Return the verdict and its explanation, as paragraphs."""
        lines = [
            f"{HEADLINES[self.verdict]} {self.message}".strip(),
            *map(_describe_leak, self.leaks),
        ]
        for design in self.designs:
            name = f"Design '{design['design']}'"
            claim = (design["claim"] or "").replace("_site_", " site, ").replace("_", " ")
            if claim or design["design"]:
                support = f" It supports the claim: {claim}." if claim else ""
                verdict = f"{name}: {HEADLINES[design['verdict']].lower()}"
                lines.append(verdict + support if design["design"] else support.strip())
        if self.unperturbed_columns:
            names = format_list(self.unperturbed_columns, 12)
            lines.append(f"{pluralize(self.run_count, 'run')}. Taken as known in advance: {names}.")
        return lines

    def __repr__(self) -> str:
        return "\n\n".join(self.describe())


def _describe_leak(leak: dict[str, Any]) -> str:
    days, design = leak["days_ahead"], leak["design"] and f" in design '{leak['design']}'"
    distance = f"{abs(days):.4g} day{'' if abs(days) == 1 else 's'}"
    reach = f"up to {distance} ahead" if days > 0 else f"{distance} earlier, within the horizon"
    role = leak["role"] + "s" * (len(leak["columns"]) > 1)
    lines = [
        f"Predictions{design} use the {role} {format_list(map(repr, leak['columns']), 8)} "
        f"from {reach if days else 'the time that they predict'}.",
        f"{leak['moved_count']:,} of {pluralize(leak['protected_count'], 'prediction')} up to "
        f"{leak['cutoff']} moved, by {leak['mean_change']:.3g} on average and at most "
        f"{leak['max_change']:.3g}.",
    ]
    if location := leak["location"]:
        for step in [location, *location["inputs"]]:
            position = f"code cell {step['cell']}" if step["cell"] else f"line {step['line']}"
            scope = f", in {step['function']}()" if step["function"].isidentifier() else ""
            lead = "First seen in" if step is location else "It arrives through"
            lines += [
                f"{lead} {step['variable']}, at {position}{scope}:",
                f"    {step['code']}",
            ]
    if leak["role"] == "target" and not days:
        lines.append("If predictions are dated by their issue, date them by their target instead.")
    return "\n".join([*lines, f"Usual repair: {leak['repair']}"])
