"""Judges of the hidden rules. A handout has a stub in place of this file."""

from labkit.checks import Verdict, Work, failed, passed

from .audits import (
    generate_drift_case,
    generate_leak_hunt,
    get_seed,
    read_leak_flags,
    read_mechanism,
)


def check_leak_hunt(work: Work) -> Verdict:
    """Check the flags. The message gives only a count, since names would give the answer away."""
    flags = read_leak_flags(work)
    is_leaky = flags.index.isin(generate_leak_hunt(get_seed(work.student)).leaky)
    if not (error_count := int((flags != is_leaky).sum())):
        return passed()
    # Youden's J, which is 0 for flagging every candidate or none.
    share = max(0, flags[is_leaky].mean() - flags[~is_leaky].mean())
    return failed(
        f"Verdicts that do not follow from the records: {error_count} of {len(flags)}. A "
        "predictor leaks if, in any season, it was not available when a fold needed it.",
        share,
    )


def check_drift_diagnosis(work: Work) -> Verdict:
    """Check that the diagnosis names the mechanism of the student's drift case."""
    if (named := read_mechanism(work)) == generate_drift_case(get_seed(work.student)).mechanism:
        return passed()
    return failed(
        f"The 2025 errors in drift_case.csv do not point to {named} drift. Several things "
        "changed that year; the mechanism is the one whose plots carry the extra error."
    )
