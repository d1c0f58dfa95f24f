"""Split delimited or whitespace-aligned text into a grid of cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from labkit.exceptions import LabkitError
from labkit.io import numbers
from labkit.io.dialect import Dialect
from labkit.io.layout import NOTE, SAMPLE_ROWS, Grid, is_value_text

MAX_COLUMNS = 10_000
LARGE_FILE_BYTES = 2**19
_ISO_DATES = re.compile(r"(?:\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?\n)+")
_FLOATS = re.compile(r"(?:-?[0-9]++\.?+[0-9]*+(?:[eE][-+]?[0-9]+)?\n)++")

csv.field_size_limit(2**31 - 1)  # a cell can hold a whole polygon


def read_clean_csv(
    path: Path, get_text_names: Callable[[list[str]], list[str]], markers: list[str]
) -> tuple[pa.Table, Dialect] | None:
    """Read a UTF-8 CSV in one pass, with numbers and ISO dates typed, and the rest as text.

    Return None at any sign that the file needs `split_text`, which gives the same table slowly.
    """
    with suppress(OSError, ValueError, csv.Error), path.open("rb") as file:
        head = b"".join(file.readlines(2**14))
        file.seek(max((size := path.stat().st_size) - 1000, 0))
        has_open_quote = file.read().rpartition(b"\n")[2].count(b'"') % 2
        names = next(csv.reader([head.partition(b"\n")[0].decode("utf-8-sig")], strict=True))
        if has_open_quote or not _has_plain_header(names, head):
            return None
        headers = {name.strip() or "column_1": name for name in names}  # by the final name
        types = {headers[name]: pa.large_string() for name in get_text_names(list(headers))}
        if len(types) < len(names):
            types = dict(zip(names, _choose_types(head), strict=True)) | types
        options = ConvertOptions(column_types=types, null_values=numbers.NUMERIC_MARKERS + markers)
        table = read_csv(path, ReadOptions(use_threads=size >= LARGE_FILE_BYTES), None, options)
        dialect = Dialect("utf-8-sig" if head.startswith(codecs.BOM_UTF8) else "utf-8")
        return (table, dialect) if len(table) and _has_only_data_rows(table, head) else None
    return None


def _has_plain_header(names: list[str], head: bytes) -> bool:
    """Return whether `names` are distinct, and `head` has no other delimiter or decimal mark."""
    has_other_dialect = re.match(rb"[^\n]*[\0;\t|]", head) or re.search(rb'"[-\d.]+,\d', head)
    is_complete = all(map(str.strip, names[1:])) and not re.search('^# |"', ",".join(names))
    is_distinct = 1 < len(set(map(str.strip, names))) == len(names) <= MAX_COLUMNS
    return is_complete and is_distinct and not has_other_dialect


def _has_only_data_rows(table: pa.Table, head: bytes) -> bool:
    """Return False if a row may be a title, a blank, a header or a note, or has a stray quote."""
    typed_names = [field.name for field in table.schema if pa.types.is_primitive(field.type)]
    if any(numbers.may_contain_bytes(c, b'\0\n\r"') for c in table.drop_columns(typed_names)):
        return False
    if typed_names:  # only a data row has a typed value
        return not pc.any(reduce(pc.and_, (table[name].is_null() for name in typed_names))).as_py()
    first_name, second_name, *_ = (name.strip() for name in table.column_names)
    may_be_title = not first_name or re.search(rb"[;\t|]|\n\s*\n", head)
    return not (may_be_title or numbers.mask_texts(table[1].unique(), ["", second_name]).null_count)


def _choose_types(head: bytes) -> Iterator[pa.DataType]:
    """Yield the type that Arrow can be trusted to parse in each column."""
    _, *rows = filter(None, csv.reader(io.StringIO(head.decode(), newline="")))
    for cells in zip(*rows, strict=False):
        sample = "\n".join([*set(cells).difference(numbers.NUMERIC_MARKERS), ""])
        # Other numbers stay text for now, since Arrow would also parse ids such as 007 and 0x1F.
        if re.search(numbers.MEASUREMENT, sample) and _FLOATS.fullmatch(sample):
            yield pa.float64()
        else:
            yield pa.timestamp("us") if _ISO_DATES.fullmatch(sample) else pa.string()


def split_text(text: str, file_name: str) -> tuple[Grid, NDArray[np.intp], str]:
    """Return the cells of `text`, the line number of each row, and the delimiter."""
    if "\0" in text:
        raise LabkitError(f"{file_name} is not a text table. Save it as CSV, or fix its extension.")
    lines = list(islice(io.StringIO(text[:500_000], newline=""), SAMPLE_ROWS))
    head = "".join(line for line in lines if not line.startswith("#"))
    if _is_aligned(head, file_name) and (converted := _convert_aligned(text)):
        return split_text(converted, file_name)
    scores = {delimiter: _score_delimiter(lines, delimiter) for delimiter in "\t;,|"}
    delimiter = max(scores, key=lambda candidate: scores[candidate][0])
    delimiter, width = (delimiter, scores[delimiter][1]) if scores[delimiter][0] else (",", 1)
    if width == 2 and re.fullmatch(r"[^,;\t|\r\n]+([\r\n]+-?\d+(,\d+)?)+\s*", head):
        delimiter, width = ";", 1  # one column of numbers with decimal commas
    if width > MAX_COLUMNS:
        raise LabkitError(f"{file_name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    # The blank lines make an unclosed quote in the last row span lines, as any other does.
    data = text.encode() + b"\n\n"
    is_padded = ' "' in text and bool(re.search(f'[{delimiter}] +"[^"{delimiter}\r\n]', text))
    if len(data) >= LARGE_FILE_BYTES and not is_padded:
        with suppress(pa.ArrowInvalid):  # rows of unequal width
            grid = _split_with_arrow(data, delimiter, width)
            if b'"' not in data or len(grid[0]) == len(data.splitlines()):
                return grid, np.arange(len(grid[0])) + 1, delimiter
    rows = dict(_split_rows(text, delimiter, width, is_padded, file_name))
    return create_grid(rows.values()), np.array(list(rows)), delimiter


def create_grid(rows: Iterable[Iterable[str]]) -> Grid:
    """Transpose `rows` into columns, padding short rows with empty cells."""
    return [pa.chunked_array([cells], pa.string()) for cells in zip_longest(*rows, fillvalue="")]


def _is_aligned(head: str, file_name: str) -> bool:
    """Return whether spaces separate the columns, rather than the words of a single column."""
    has_delimiter = re.search(r"[\t;|]|,\D|\D,", head)
    has_values = re.search(r"\d[.,]\d|\S  +\S" if file_name.endswith(".csv") else r"\d", head)
    return bool(has_values and not has_delimiter and re.match(r"\s*\S+ +\S", head))


def _convert_aligned(text: str) -> str | None:
    """Return `text` with tabs between its columns, or None if they do not line up."""
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    # A date and a clock time are one cell, unless the first line has a name for each.
    timestamp = "" if len(lines[0].split()) == len(lines[-1].split()) else r"[\d-]{10} \d\d:\S+|"
    rows = [re.findall(rf'{timestamp}"[^"]*"|\S+', line) for line in lines]
    widths = [len(row) for row in rows]
    header = widths.index(widths[-1])
    # Rows of words above the header are titles. Otherwise, cells are blank or contain spaces.
    if len(set(widths[header:])) > 1 or (header and any(map(is_value_text, rows[header]))):
        buffer = io.StringIO("\n".join(lines))
        table = pd.read_fwf(buffer, infer_nrows=len(lines), header=None, dtype=str, na_filter=False)
        rows = table.to_numpy().tolist() if table.shape[1] >= len(rows[0]) else [[]]
    return "".join("\t".join(row) + "\n" for row in rows) if len(rows[-1]) > 1 else None


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Return how many of `lines` agree with the most common row width, and that width."""
    rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    row_count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
    # Lines inside quotes agree too, so that an unclosed quote does not change the delimiter.
    return row_count and row_count + len(lines) - len(rows), width


def _split_with_arrow(data: bytes, delimiter: str, width: int) -> Grid:
    types = dict.fromkeys(map(str, range(width)), pa.string())
    read = ReadOptions(column_names=list(types))
    parse = ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False)
    convert = ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    return list(read_csv(pa.BufferReader(data), read, parse, convert).columns)


def _split_rows(
    text: str, delimiter: str, width: int, is_padded: bool, file_name: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line number, and reject rows that would lose or move values."""
    lines = list(io.StringIO(text + "\n\n", newline=""))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded)
    start, is_title = 0, True
    for cells in reader:
        location, record = f"Line {start + 1} of {file_name}", lines[start : reader.line_num]
        if len(record) > 1 and _has_unclosed_quote(record, delimiter, width, is_padded):
            raise LabkitError(f'{location} has an unclosed quote ("). Close it, or remove it.')
        if is_title and cells[1:] and cells[0].startswith("# ") and cells[-1].startswith(" "):
            cells = [delimiter.join(cells)]  # a comment, even if it is as wide as the table
        is_title = is_title and len(cells) != width
        if len(cells) != width and all(cell.startswith(" ") for cell in cells[1:]):
            # The delimiters may be the punctuation of a title or a note.
            is_prose = (is_title and len(cells) > width) or NOTE.search("".join(cells))
            cells = [delimiter.join(cells)] if is_prose else cells
        if "".join(cells[width:]).strip():
            raise LabkitError(
                f"{location} has {len(cells)} values where the other lines have {width}. "
                f"Quote any value that contains '{delimiter}'."
            )
        is_last = reader.line_num == len(lines) - 1 and not text.endswith(("\n", "\r"))
        if is_last and 1 < len(cells) < width and any(cells):
            raise LabkitError(f"{location} looks cut off: it has {len(cells)} of {width} values.")
        yield start + 1, cells[:width]
        start = reader.line_num


def _has_unclosed_quote(lines: list[str], delimiter: str, width: int, is_padded: bool) -> bool:
    """Return whether a row that spans `lines` is malformed, or has other rows inside a cell."""
    try:
        (cells,) = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
    except csv.Error:
        return True
    # If a later quote closes the cell, it contains that row's delimiters up to the same column.
    # Those of prose are followed by a space.
    pattern = re.compile(f"[{delimiter}]" if is_padded else f"[{delimiter}](?! )")
    return any(
        len(pattern.findall(cell)) >= min(width - 1, 3) > 0
        and _is_row_start(pattern.split(line), cells[:index], width)
        for index, cell in enumerate(cells)
        for line in re.split(r"[\r\n]", cell)[1:]
    )


def _is_row_start(fields: list[str], leading_cells: list[str], width: int) -> bool:
    """Return whether `fields` could start a row, with a number below one of `leading_cells`."""
    markers = numbers.MISSING_VALUE_MARKERS
    is_numeric = [
        not re.search(r"[^\W\d]|\d \d", field) or field.strip().lower() in markers
        for field, cell in zip(fields, leading_cells, strict=False)
        if re.fullmatch(r" *-?\d[\d.,]*", cell)
    ]
    return len(leading_cells) < len(fields) <= width and (any(is_numeric) or not is_numeric)
