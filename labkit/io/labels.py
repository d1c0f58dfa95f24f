"""Normalize and encode labels."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MISSING_LABELS = ("", "NaN", "nan", "NaT", "<NA>", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "NULL")
# The sign of a number is part of a name. A hyphen that joins two words is punctuation.
_SIGNS = {r"\+": "plus", "<=?": "below", ">=?": "above", r"(?<![^_(\[=])[-−]": "minus"}
# pandas saves station 7 as 7.0 in a column with NaN. 7.000 could have a thousands separator.
_INTEGER_AS_FLOAT = re.compile(r"^(-?\d+)\.00?$")
# Typing differences that do not distinguish groups. Signs, and separators between digits, do.
_GROUP_SUBSTITUTIONS = {
    re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"): "",  # invisible
    re.compile(r"[\u2010-\u2015\u2212]"): "-",
    re.compile(r"[\u2018\u2019]"): "'",
    re.compile(r'^["“ ]+|(?<![ .,;:。、"”])[ .,;:。、"”]+$'): "",
    re.compile(r"(?<=[^\W\d_])[-_., ]+(?=[^\W\d_])"): " ",
    re.compile(r"(?<=[^\W\d_])[_ ]+(?=\d)|(?<=\d)[_ ]+(?=[^\W\d_])"): "",
    _INTEGER_AS_FLOAT: r"\1",
}


def format_label(value: object) -> str:
    """Format a value as a label: station ``7.0`` is ``7``."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def normalize_label(label: object) -> str:
    """Normalize the case, spacing and Unicode composition of a label."""
    return " ".join(unicodedata.normalize("NFC", format_label(label)).casefold().split())


def get_label_key(label: object) -> str:
    """Return a comparison key for a site, class or period: ``East.`` is ``east``."""
    key = normalize_label(unicodedata.normalize("NFKC", format_label(label)))
    for pattern, replacement in () if key.isalnum() else _GROUP_SUBSTITUTIONS.items():
        key = pattern.sub(replacement, key) or key
    return key


def slugify_name(label: object) -> str:
    """Return a comparison key: ``Rolling-Origin`` is ``rolling_origin``; ``t+1`` is not ``t-1``."""
    return _slugify_text(normalize_label(label))


@lru_cache(maxsize=1024)  # each column lookup slugifies every heading
def _slugify_text(text: str) -> str:
    for sign, word in _SIGNS.items():
        text = re.sub(rf"{sign}(?= ?\d)", f" {word} ", text)
    # Not \w, which excludes the combining marks that are vowels in Hindi and Thai.
    characters = (char if unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return "_".join("".join(characters).split())


def factorize_labels(
    values: pd.Series, get_key: Callable[[str], str] = get_label_key
) -> tuple[NDArray[np.intp], list[str]]:
    """Return each value's index in the sorted labels, or -1, and those labels.

    Spellings with one key are merged under the most frequent: ``North`` and ``north.`` are one
    site, and keeping them apart would put it on both sides of a split.
    """
    codes, distinct = values.array.factorize()
    labels = [_INTEGER_AS_FLOAT.sub(r"\1", format_label(value)) for value in distinct.tolist()]
    keys = ["" if label in MISSING_LABELS else get_key(label) for label in labels]
    counts = np.bincount(codes + 1)[1:] if len(set(keys)) < len(keys) else np.zeros(len(keys))
    ranked = sorted(zip(-counts, labels, keys, strict=True), reverse=True)
    names = {key: label for _, label, key in ranked if key}
    order = sorted(names, key=lambda key: (get_natural_sort_key(normalize_label(names[key])), key))
    indices = {key: index for index, key in enumerate(order)}
    new_codes = np.array([*(indices.get(key, -1) for key in keys), -1])
    return new_codes[codes], [names[key] for key in order]


def encode_labels(values: pd.Series) -> pd.Series:
    """Return the result of `factorize_labels` as categories."""
    categories = pd.Categorical.from_codes(*factorize_labels(values))
    return pd.Series(categories, values.index, name=values.name)


def get_natural_sort_key(label: str) -> tuple[list[object], str]:
    """Return a sort key that puts ``plot 2`` before ``plot 10``."""
    parts = re.split(r"([0-9]{1,18})", label)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], label
