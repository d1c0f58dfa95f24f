"""Parse text as numbers. Every table, check and mark follows this one policy."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from labkit.exceptions import LabkitError
from labkit.io.labels import MISSING_LABELS, format_label

# These can be labels ("NA" is a site), so they are missing only among numbers or dates.
MISSING_VALUE_MARKERS = ("na", "n/a", "nan", "null", "none", "nd", "n.d.", *"-–—.?", "--")
NUMERIC_MARKERS = [*MISSING_LABELS, *MISSING_VALUE_MARKERS]
NUMERIC_MARKERS += [case(text) for text in MISSING_VALUE_MARKERS for case in (str.upper, str.title)]
_SPACE = "[ '’\u00a0\u202f]"
# By decimal mark. A number with an exponent has no thousands separators.
_NUMBER = {
    mark: rf"^[-+−]?((\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?|inf|Inf"
    rf"|[1-9]\d{{0,2}}(([{separator}]|{_SPACE})\d{{3}})+([{mark}]\d*)?)$"
    for mark, separator in (".,", ",.")
}
_SAMPLE_ROWS = 300
# No id is written like 1.0, 1.234 or -1.2, so these show that a column holds measurements.
MEASUREMENT = r"\.(0|\d{3})|-\d+\."


def parse_numbers(values: pd.Series, *, decimal: str | None = None) -> pd.Series:
    """Return `values` as floats, with NaN for each one that is not a number.

    ``512,345`` is a number under either decimal mark. It takes the mark of the other values,
    or else `decimal`; with neither, it raises LabkitError.
    """
    if pd.api.types.is_numeric_dtype(values):
        return values if values.dtype == float else values.astype(float)
    codes, distinct = values.array.factorize()
    texts = _clean_texts(pa.array([*map(format_exactly, distinct.tolist()), None], pa.string()), [])
    numbers = _convert_texts(texts, values.name, decimal, ".").to_numpy(zero_copy_only=False)
    return pd.Series(numbers[codes], values.index, float, values.name)


def mask_missing_values(values: pd.Series, missing_values: Collection[object]) -> pd.Series:
    """Replace each of `missing_values`, whether it is stored as a number or as text, with NaN."""
    labels = [format_label(value) for value in missing_values]
    numbers = parse_numbers(pd.Series(labels, name="missing_values"), decimal=".").dropna()
    distinct = pd.Series(values.dropna().unique())
    # The tolerance is for float32, but must not match an integer's neighbours.
    actual = parse_numbers(distinct, decimal=".").to_numpy()[:, None]
    tolerance: Any = np.where((numbers % 1 == 0) & (numbers.abs() < 1e10), 0, 1e-7)
    is_missing = np.isclose(actual, numbers, rtol=tolerance, atol=0).any(axis=1)
    if not pd.api.types.is_numeric_dtype(values):
        is_missing |= distinct.map(format_label).isin(labels).to_numpy()
    return values.mask(values.isin(distinct[is_missing]))


def format_exactly(value: object) -> str:
    """Format a typed value so that no decimal mark can change the number that it parses as."""
    is_fraction = isinstance(value, float) and not value.is_integer()
    return f"{value:.17e}" if is_fraction else format_label(value)


def infer_numbers(
    columns: Mapping[str, pa.ChunkedArray], markers: list[str], decimal: str | None, delimiter: str
) -> dict[str, pa.ChunkedArray]:
    """Convert the columns that hold only numbers and missing values, and omit other text.

    An ambiguous column takes `decimal`, or else the decimal mark of the other columns.
    """
    numbers = {name: values for name, values in columns.items() if values.type != pa.string()}
    heads = {name: columns[name][:_SAMPLE_ROWS] for name in columns.keys() - numbers}
    samples = {name: _clean_texts(texts, markers) for name, texts in heads.items()}
    # One search of all the samples, since Arrow compiles the pattern again in each call.
    chunks = [chunk for sample in samples.values() for chunk in sample.chunks]
    all_fits = _match_numbers(pa.chunked_array(chunks, pa.string()).combine_chunks())
    fits = zip(samples, np.split(all_fits, len(samples) or 1, axis=1), strict=False)
    marks = {name: _find_marks(fit) for name, fit in fits if fit.any(axis=0).all()}
    has_floats = any(values.type == pa.float64() for values in numbers.values())
    table_marks = "".join(set("." if has_floats else "").union(*marks.values()))
    default = "," if delimiter == ";" or table_marks == "," else "."
    # Between commas, a quoted "2,5" could be a list: too weak a reason to read 1.234 as 1234.
    if decimal is None and len(table_marks) == 1 and table_marks != delimiter:
        decimal = table_marks
    for name in marks:
        texts, has_point = columns[name], "." in (marks[name] or decimal or default)
        values = _cast_texts(texts, samples[name], has_point)
        if values is None:
            values = _cast_texts(texts := _clean_texts(texts, markers), samples[name], has_point)
        if (values is None or values.type != pa.int64()) and _has_codes(texts, samples[name]):
            continue
        if values is None and _match_numbers(texts).any(axis=0).all():
            values = _convert_texts(texts, name, decimal, default)
        # A column of only "NA" holds a label, unlike one of only empty cells.
        if values is not None and (values.null_count < len(values) or _is_empty(columns[name])):
            numbers[name] = values
    return numbers


def contains_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether `pattern` occurs in any of `texts`."""
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def may_contain_bytes(texts: pa.ChunkedArray, characters: bytes) -> bool:
    """Return False if `texts` has none of `characters`, many times as fast as `contains_match`."""
    buffers = (bytes(chunk.buffers()[2] or b"") for chunk in getattr(texts, "chunks", [texts]))
    return any(character in buffer for buffer in buffers for character in characters)


def mask_texts(texts: pa.ChunkedArray, markers: list[str]) -> pa.ChunkedArray:
    """Strip `texts`, and replace `markers` with nulls."""
    texts = pc.utf8_trim_whitespace(texts)
    is_marker = pc.is_in(texts, pa.array(markers, texts.type))
    if not pc.any(is_marker).as_py():
        return texts
    # Not if_else(is_marker, None, texts), which corrupts a sliced array in older versions of Arrow.
    return pc.filter(texts, pc.if_else(is_marker, None, True), "emit_null")


def _clean_texts(texts: pa.ChunkedArray, markers: list[str]) -> pa.ChunkedArray:
    if contains_match(texts[:_SAMPLE_ROWS], "[\uff10-\uff19]"):  # full-width digits
        texts = pc.utf8_normalize(texts, "NFKC")
    return mask_texts(texts, NUMERIC_MARKERS + markers)


def _match_numbers(texts: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Return a row per decimal mark: whether each value is null or a number under that mark."""
    matches = (pc.match_substring_regex(texts, pattern) for pattern in _NUMBER.values())
    return np.array([np.asarray(match.fill_null(True)) for match in matches], bool)


def _is_empty(texts: pa.ChunkedArray) -> bool:
    return bool(mask_texts(texts, [*MISSING_LABELS]).null_count == len(texts))


def _has_codes(texts: pa.ChunkedArray, sample: pa.ChunkedArray) -> bool:
    """Return whether conversion would alter ids: 007, 12E3, 17 digits, or 1.1 beside 1.10."""
    if contains_match(sample, MEASUREMENT) or contains_match(labels := texts.unique(), MEASUREMENT):
        return False
    # Programs write an exponent with a sign or after a decimal point, and people write 1e5.
    exponent_code = "" if contains_match(labels, r"\.|[eE][-+]") else r"|(\d+E|\d\d+e)\d+"
    tenths = pc.utf8_slice_codeunits(labels.filter(pc.ends_with(labels, ".10")), 0, -1)
    is_sections = pc.all(pc.match_substring_regex(sample, r"^\d+\.\d\d?$")).as_py()
    has_collision = is_sections and pc.any(pc.is_in(tenths, labels)).as_py()
    return has_collision or contains_match(labels, rf"^(0\d+|\d{{16,}}{exponent_code})$")


def _cast_texts(
    texts: pa.ChunkedArray, sample: pa.ChunkedArray, has_point: bool
) -> pa.ChunkedArray | None:
    """Convert numbers as programs write them, without the cost of matching each to a pattern."""
    with suppress(pa.ArrowInvalid):
        if contains_match(sample, r"\."):
            return pc.cast(texts, pa.float64()) if has_point else None
        lengths = pc.binary_length(texts)
        is_padded = pc.and_(pc.starts_with(texts, "0"), pc.greater(lengths, 1))
        is_rounded = texts.null_count and (pc.max(lengths).as_py() or 0) > 15
        return None if is_rounded or pc.any(is_padded).as_py() else pc.cast(texts, pa.int64())
    return None


def _find_marks(fits: NDArray[np.bool_]) -> set[str]:
    """Return each decimal mark that is the only possible one for some value."""
    return {mark for mark, row in zip(_NUMBER, fits & ~fits[::-1], strict=True) if row.any()}


def _convert_texts(
    texts: pa.ChunkedArray, name: object, decimal: str | None, default: str
) -> pa.ChunkedArray:
    """Convert each value under the decimal mark that fits it, and others to null."""
    marks = _find_marks(all_fits := _match_numbers(texts))
    decimal = marks.pop() if len(marks) == 1 else decimal
    mark, other = ".," if (decimal or default) == "." else ",."
    fits, fits_other = all_fits if mark == "." else all_fits[::-1]
    ambiguous = texts.filter(pc.and_(fits & fits_other, pc.match_substring(texts, other)))
    if len(ambiguous) and not decimal:
        raise LabkitError(
            f"In column '{name}', '{ambiguous[0]}' could have a decimal mark or a thousands "
            "separator. Remove the separators, or pass decimal= to read_table (--decimal)."
        )
    cases = (pc.replace_substring_regex(texts, f"[{char}+]|{_SPACE}", "") for char in other + mark)
    texts = pc.case_when(pc.make_struct(fits, fits_other), *cases)
    texts = pc.replace_substring(pc.replace_substring(texts, ",", "."), "−", "-")
    is_integer = not texts.null_count and not contains_match(texts, r"[^-\d]|\d{19}")
    return pc.cast(texts, pa.int64() if is_integer else pa.float64())
