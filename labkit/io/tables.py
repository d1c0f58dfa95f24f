"""Read and write tables."""

import io
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from labkit._utils.arguments import require_type
from labkit._utils.files import stage_directory
from labkit.exceptions import LabkitError
from labkit.io import numbers, sources
from labkit.io.columns import match_name
from labkit.io.dates import PERIOD, has_clock_times, is_date_text, parse_dates
from labkit.io.delimited import create_grid, read_clean_csv, split_text
from labkit.io.dialect import FORMULA, Dialect, encode_text, format_cell, format_rows
from labkit.io.labels import MISSING_LABELS, format_label
from labkit.io.layout import get_column_indices, locate_table


def read_table(
    path: str | Path,
    *,
    text: bool | Collection[str] = (),
    decimal: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    missing_values: Collection[str | float] | str | float = (),
) -> pd.DataFrame:
    """Read a text table, workbook, JSON, Parquet or geodata file, however it was saved.

    The delimiter, encoding, decimal mark and date format are inferred from the file.
    Titles, footnotes, blank rows and repeated headers are skipped.

    Parameters
    ----------
    path : str or Path
        The file, optionally compressed as ``.gz``, ``.bz2``, ``.xz`` or ``.zip``.
    text : collection of str or bool, optional
        Columns to keep as text, or True for all.
    decimal : {".", ","}, optional
        The decimal mark of ambiguous numbers such as ``1,234``.
    dayfirst : bool, optional
        Whether ``01/02/2024`` is in February. Without it, a column of such dates stays text.
    sheet : str, optional
        The sheet, layer or zip member to read, if there are several.
    encoding : str, optional
        The encoding of a text table, such as ``"cp1250"``. By default it is detected.
    missing_values : collection of str or float, optional
        Values that mean "missing", such as ``-9999`` or ``"<3"``, in all columns but `text`.

    Returns
    -------
    pandas.DataFrame
        A GeoDataFrame for geodata. For a text table, ``attrs["encoding"]`` is the encoding used.

    Raises
    ------
    LabkitError
        If the file is malformed or ambiguous. The message names the line or the value.

    Examples
    --------
    >>> from pathlib import Path
    >>> import labkit as lk
    >>> _ = Path("plots.csv").write_text("plot;height\\n007;2,5\\n008;-9999\\n")
    >>> lk.read_table("plots.csv", missing_values=[-9999]).to_dict("list")
    {'plot': ['007', '008'], 'height': [2.5, nan]}
    """
    require_type(path, str | os.PathLike, "the path of a file")
    if decimal not in (None, ".", ","):
        raise LabkitError(f"decimal must be '.' or ',', not {decimal!r}.")
    markers = [format_label(value) for value in _to_list(missing_values)]
    path, match_text = Path(path), partial(_match_names, text)
    sources.require_file(path)
    may_be_clean = path.suffix.lower() == ".csv" and not encoding and decimal != ","
    if may_be_clean and (result := read_clean_csv(path, match_text, markers)):
        cells, dialect = result
        exact_cells = cells
    else:
        data, name = sources.read_bytes(path, sheet)
        if (table := _read_typed_table(path, data, name, sheet)) is not None:
            return _mask_columns(table, markers, [*match_text(table.columns), "geometry"])
        cells, exact_cells, _, dialect = _read_cells(data, name, sheet, encoding)
    indices = get_column_indices(cells, path.name)
    text_names = match_text(indices)
    candidates = {name: exact_cells[indices[name]] for name in indices.keys() - text_names}
    columns = numbers.infer_numbers(candidates, markers, decimal, dialect.delimiter)
    for name in text_names:
        columns[name] = _read_texts(cells[indices[name]])
    for name in indices.keys() - columns:
        columns[name] = _infer_values(cells[indices[name]], markers, dayfirst)
    table = pa.table({name: columns[name] for name in indices}).to_pandas(use_threads=False)
    if exact_cells is cells:
        table.attrs["encoding"] = dialect.encoding.replace("ascii", "utf-8")
    return _mask_columns(table, markers, text_names)


def read_verbatim(path: Path, sheet: str | None = None) -> tuple[pd.DataFrame, Dialect]:
    """Read each name and cell exactly as written, indexed by line number, and the dialect."""
    cells, _, line_numbers, dialect = _read_cells(*sources.read_bytes(path, sheet), sheet, None)
    values = np.array([column.fill_null("").to_pylist() for column in cells], object).T
    marks = re.findall(r"(?m)^ *-?\d+([.,])\d\d? *$", "\n".join(values.flat))
    decimal = mode(marks or ("," if dialect.delimiter == ";" else "."))
    return pd.DataFrame(values, line_numbers, cells.column_names), replace(dialect, decimal=decimal)


def read_text(path: Path) -> str:
    """Read a text file in any common encoding."""
    return sources.decode_text(*sources.read_bytes(path, None), None)[0]


def write_table(table: pd.DataFrame, path: str | Path, *, dialect: Dialect | None = None) -> None:
    """Write a CSV atomically, with formulas escaped, and with a BOM if it has non-ASCII text.

    With `dialect`, the table is a copy of a user's file, and its text is written unchanged.
    """
    path = Path(path)
    with stage_directory(path.parent) as directory, (directory / path.name).open("wb") as file:
        if dialect:
            rows = table.map(format_cell, dialect=dialect, escape=False).to_numpy()
            file.write(encode_text(format_rows([table.columns, *rows], dialect), dialect))
            return
        names = [format_cell(str(name), Dialect()) for name in table.columns]
        columns = [_format_column(values) for _, values in table.items()]
        texts = [getattr(column, "dictionary", column) for column in columns]
        texts = [column for column in texts if column.type in (pa.string(), pa.large_string())]
        needs_bom = not all(pc.all(pc.string_is_ascii(c), min_count=0).as_py() for c in texts)
        header_dialect = Dialect("utf-8-sig" if needs_bom else "ascii")
        file.write(encode_text(format_rows([names], header_dialect), header_dialect))
        # Arrow quotes all text or none, and a plain file should stay plain.
        texts = [column for column in texts if numbers.may_contain_bytes(column, b'",\r\n')]
        needs_quotes = any(numbers.contains_match(column, '[",\r\n]') for column in texts)
        style = "needed" if needs_quotes else "none"
        options = WriteOptions(include_header=False, batch_size=2**14, quoting_style=style)
        write_csv(pa.table(columns, names=names), file, options)


def _to_list(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]


def _match_names(text: bool | Collection[str], names: Collection[str]) -> list[str]:
    """Return those of `names` that the parameter `text` selects."""
    requested = (names if text else ()) if isinstance(text, bool) else _to_list(text)
    return [match for name in requested if (match := match_name(names, name))]


def _infer_values(
    texts: pa.ChunkedArray, markers: list[str], dayfirst: bool | None
) -> pa.ChunkedArray:
    """Convert a column that is not numeric to booleans, dates or text."""
    texts = numbers.mask_texts(texts, [*markers, *MISSING_LABELS])
    first = next(filter(None, (cell.as_py() for cell in texts)), "")
    with suppress(pa.ArrowInvalid):
        if first.lower() in ("true", "false") and not texts.null_count:
            return pc.cast(texts, pa.bool_())
        if is_date_text(first):  # Arrow parses ISO 8601, and much faster
            offset = re.search(r"(?<=:\d\d)(?:\.\d+)?(Z|[-+]\d\d:\d\d)$", first)
            is_fixed = offset and pc.all(pc.ends_with(texts, offset[1])).as_py()
            zone = offset and (offset[1] if is_fixed and offset[1] != "Z" else "UTC")
            return pc.cast(texts, pa.timestamp("us", zone))
    # Bare months stay text to keep their precision. Errors recur if the column is used as time.
    period = f"(?i)^({PERIOD.pattern})$"
    if is_date_text(first) and not numbers.contains_match(texts.unique(), period):
        with suppress(LabkitError):
            return pa.array(parse_dates(texts.to_pandas(), dayfirst=dayfirst))
    return _unescape_texts(texts)


def _read_texts(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strip and unescape `texts`, and replace empty ones with nulls."""
    # As signed bytes, whitespace and everything outside ASCII sort before the apostrophe.
    buffers = (np.frombuffer(chunk.buffers()[2], np.int8) for chunk in texts.chunks)
    is_plain = all(buffer.size and buffer.min() > ord("'") for buffer in buffers)
    is_clean = is_plain and pc.min(pc.binary_length(texts)).as_py()
    return texts if is_clean else _unescape_texts(numbers.mask_texts(texts, [""]))


def _unescape_texts(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove the apostrophes that `write_table` adds to formulas."""
    is_escaped = pc.any(pc.starts_with(texts, "'")).as_py()
    return pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1") if is_escaped else texts


def _mask_columns(table: pd.DataFrame, markers: list[str], skipped: list[str]) -> pd.DataFrame:
    for name in table.columns.difference(skipped, sort=False) if markers else ():
        table[name] = numbers.mask_missing_values(table[name], markers)
    return table


def _read_typed_table(path: Path, data: bytes, name: str, layer: str | None) -> pd.DataFrame | None:
    """Read geodata or Parquet, and return None for any other format."""
    suffix = Path(name).suffix.lower()
    is_geojson = suffix == ".json" and re.match(rb'(?s)[^[{]*{.*"(coordinates|features)"', data)
    if is_geojson or suffix in (".gpkg", ".geojson", ".shp"):
        return sources.read_geodata(path, None if layer == name else layer)
    if suffix not in (".parquet", ".pq"):
        return None
    try:
        table = pd.read_parquet(io.BytesIO(data))
    except (pa.ArrowException, OSError) as error:
        raise LabkitError(f"{name} is not a Parquet file ({error}). Save it again.") from None
    return table.reset_index(drop=not any(table.index.names))


def _read_cells(
    data: bytes, file_name: str, sheet: str | None, encoding: str | None
) -> tuple[pa.Table, pa.Table, Any, Dialect]:
    """Return the data cells as text, the same with exact numbers, their lines and the dialect."""
    if file_name.lower().endswith(sources.WORKBOOK_SUFFIXES + sources.JSON_SUFFIXES):
        rows, dialect = sources.read_typed_rows(data, file_name, sheet), Dialect()
        formatters = (format_label, numbers.format_exactly)
        grids = [create_grid(map(formatter, row) for row in rows) for formatter in formatters]
        line_numbers = np.arange(len(rows)) + 1
    else:
        text, encoding = sources.decode_text(data, file_name, encoding)
        grid, line_numbers, delimiter = split_text(text, file_name)
        newline = re.search(r"\r\n?|\n|$", text)
        grids, dialect = [grid], Dialect(encoding, delimiter, ".", (newline and newline[0]) or "\n")
    header, indices = locate_table(grids[0], file_name)
    names = [column[header].as_py() or "" for column in grids[0]]
    tables = [pa.table(grid, names=names)[header + 1 :] for grid in grids]
    if len(tables[0]) > len(indices):
        tables = [table.take(indices - header - 1) for table in tables]
    return tables[0], tables[-1], line_numbers[indices], dialect


def _format_column(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, labels = values.cat.codes.to_numpy(), values.cat.categories.to_series()
        labels = pa.table([_format_column(labels)], ["label"])[0].combine_chunks()
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), labels)
    if pd.api.types.is_datetime64_dtype(values):
        arrow_type = pa.timestamp("s") if has_clock_times(values) else pa.date32()
        return pc.cast(pa.array(values), arrow_type, safe=False)
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values, from_pandas=True)
    texts = pa.array(values.astype("string[pyarrow]"))
    may_be_formula = numbers.may_contain_bytes(texts, b"=@\t\r-+")
    return pc.replace_substring_regex(texts, f"^({FORMULA})", r"'\1") if may_be_formula else texts
