"""Decide whether similar labels name one site or several."""

import re
import unicodedata

import numpy as np
import pandas as pd

from labkit.io.labels import encode_labels, get_label_key, get_natural_sort_key, slugify_name
from labkit.spatial.projection import Points
from labkit.study.screening import Finding, Kind


def encode_groups(
    values: pd.Series, dates: pd.Series | None = None, xy: Points | None = None
) -> tuple[pd.Series, list[Finding]]:
    """Encode labels, merging variant spellings unless `dates` or `xy` show that they differ."""
    labels = encode_labels(values)
    if values.dtype.kind not in "OU" or values.nunique() == len(labels.dtype.categories):
        return labels, []
    spellings = values.astype(str).str.normalize("NFC").str.split().str.join(" ")
    table = pd.DataFrame({"label": labels.array, "spelling": spellings.array})
    variants = table.groupby("label", observed=True)["spelling"].unique()
    variants = variants[variants.map(len) > 1]
    distinct_labels = set()
    if dates is not None:
        distinct_labels |= _find_concurrent(table.assign(date=dates.array), variants.index)
    if xy is not None:
        distinct_labels |= _find_distant(table.join(pd.DataFrame(xy)))
    findings = []
    for label, names in variants.items():
        kind: Kind = "similar_labels" if label in distinct_labels else "merged_labels"
        findings.append(Finding(kind, values.name, detail=" / ".join(sorted(names))))
    names = labels.astype(object).mask(labels.isin(distinct_labels), spellings)
    categories = sorted(names.dropna().unique(), key=lambda n: (get_natural_sort_key(n.lower()), n))
    return names.astype(pd.CategoricalDtype(categories)), findings


def find_ambiguous_labels(labels: pd.Series) -> list[Finding]:
    """Report labels such as A-1 and A1, or 007 and 7, which can name one site or two."""
    groups: dict[str, dict[str, str]] = {}
    for name in labels.cat.categories:
        slug = unicodedata.normalize("NFKD", slugify_name(key := get_label_key(name)))
        slug = re.sub(r"[\u0300-\u036f]|(?<!\d)_|_(?!\d)", "", slug)
        groups.setdefault(re.sub(r"(?<![\d_])0+(?=\d)", "", slug), {})[key] = name
    details = (" / ".join(names.values()) for names in groups.values() if len(names) > 1)
    return [Finding("ambiguous_labels", labels.name, detail=detail) for detail in details]


def _find_concurrent(table: pd.DataFrame, candidates: pd.Index) -> set[str]:
    """Return the labels that, once merged, have more rows per date than any single site has."""
    sizes = table.groupby(["label", "date"], observed=True).size()
    max_size = table.groupby(["spelling", "date"]).size().max()
    if max_size > 1 and sizes.index.get_level_values("label").isin(candidates).all():
        return set()  # no consistently spelled site shows how many rows a date should have
    shares = (sizes > 1.5 * max_size).groupby("label", observed=True).mean()
    return set(shares.index[shares > 0.25])


def _find_distant(table: pd.DataFrame) -> set[str]:
    """Return the labels whose spellings lie much further from each other than their own rows do."""
    spellings = table.groupby(["label", "spelling"], observed=True)
    diameters = np.linalg.norm(spellings.max() - spellings.min(), axis=1)
    centres = spellings.median().assign(diameter=diameters).groupby("label", observed=True)
    distances = np.linalg.norm((centres.max() - centres.min()).drop(columns="diameter"), axis=1)
    # The floor keeps GPS error from splitting a site whose other rows share one coordinate.
    min_distance = max(2 * np.nanmedian(diameters), 30)
    is_distant = distances > (2 * centres["diameter"].max()).clip(lower=min_distance)
    return set(is_distant.index[is_distant])
