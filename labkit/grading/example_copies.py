"""Recognize work that was copied from the example class, which every installation has."""

import re
from functools import cache

from labkit.grading.pipeline import EXAMPLE_CLASS
from labkit.grading.store import Record
from labkit.io.labels import normalize_label

VARIANT_PREFIX = "labkit-example-"  # the example's stored outputs fit only these variants
NGRAM_WORDS = 8
MIN_SHARED_NGRAMS = 10  # a run of 17 words, or several shorter ones
DATA = ""  # never a rule id


def list_example_copies(student_id: str, record: Record) -> list[str]:
    """Return DATA if `record` uses an example's variant, and the rules whose answer quotes one."""
    variant = normalize_label(record.variant or "")
    if variant == VARIANT_PREFIX + student_id:  # the example itself
        return []
    rule_ids = [result.id for result in record.marks.rules if _has_example_prose(result.answer)]
    return [DATA, *rule_ids] if variant.startswith(VARIANT_PREFIX) else rule_ids


@cache
def _has_example_prose(answer: str) -> bool:
    return len(_compute_ngrams(answer) & _read_example_ngrams()) >= MIN_SHARED_NGRAMS


@cache
def _read_example_ngrams() -> set[tuple[str, ...]]:
    texts = (path.read_text("utf-8") for path in EXAMPLE_CLASS.glob("*/*.md"))
    return {ngram for text in texts for ngram in _compute_ngrams(text)}


def _compute_ngrams(text: str) -> set[tuple[str, ...]]:
    """Ignore headings, which are the template's, and numbers, which a copy would replace."""
    words = re.findall("[a-z]+", re.sub("(?m)^#.*", "", text).lower())
    return set(zip(*(words[offset:] for offset in range(NGRAM_WORDS)), strict=False))
