"""The result types of the audits."""

from dataclasses import dataclass

import pandas as pd

from labkit._utils.html_repr import HTMLReprMixin
from labkit._utils.messages import pluralize


@dataclass(frozen=True)
class Finding:
    """A violation of the check with the id `check`. `fold` is empty if it concerns the design."""

    design: str
    fold: str
    check: str
    message: str


@dataclass(frozen=True, repr=False)
class Audit(HTMLReprMixin):
    """The result of an audit, which is true if there are no findings.

    Attributes
    ----------
    findings : tuple of Finding
        Each has a `design`, a `fold`, a `check` id and a `message`.
    n_folds : int
        The number of folds audited.

    Examples
    --------
    >>> Audit((), n_folds=5)
    No faults in 5 folds.
    """

    findings: tuple[Finding, ...]
    n_folds: int

    @property
    def ok(self) -> bool:
        """Whether there are no findings."""
        return not self.findings

    @property
    def table(self) -> pd.DataFrame:
        """One row per finding."""
        return pd.DataFrame(self.findings, columns=["design", "fold", "check", "message"])

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        messages = "\n".join(finding.message for finding in self.findings)
        return messages or f"No faults in {pluralize(self.n_folds, 'fold')}."
