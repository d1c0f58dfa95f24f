"""Read a file's bytes, text, typed cells or geodata."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd

from labkit._utils.messages import format_list, format_suggestion
from labkit.exceptions import LabkitError

MAX_BYTES = 4 * 2**30
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5"]
_ENCODINGS += [f"cp{page}" for page in (874, 932, 949, *range(1250, 1257))]
# ASCII with single cp1252 symbols (°C, µg/m³, ±, €, dashes, quotes), which show no language.
_SYMBOLS_ONLY = re.compile(
    rb"(?:[\0-\x7f]|(?:[\x80\x85\x89\x91-\x97\xa0\xa7\xa9\xb0\xb1\xb5\xb7]"
    rb"|(?:(?<=[mR])[\xb2\xb3]|\xa3)(?![A-Za-z]))(?![\x80-\xff]))*+"
)


def require_file(path: Path) -> None:
    """Raise LabkitError unless `path` is a file of at most MAX_BYTES."""
    if not path.is_file():
        problem = "is a directory, not a file" if path.is_dir() else "does not exist"
        raise LabkitError(f"{path} {problem}. Check the path.")
    _require_size(path.stat().st_size, path)


def read_bytes(path: Path, member: str | None) -> tuple[bytes, str]:
    """Return the decompressed content of `path`, and the name of the file that it holds."""
    require_file(path)
    try:
        if opener := _OPENERS.get(path.suffix.lower()):
            with opener(path) as file:
                _require_size(len(data := file.read(MAX_BYTES + 1)), path)
            return data, path.stem
        if path.suffix.lower() != ".zip":
            return path.read_bytes(), path.name
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
            tables = [name for name in names if re.search(r"\.(shp|[ct]sv|xlsx?)$", name)] or names
            name = member if member in names else _select_table(tables, None, path.name, "file")
            _require_size(archive.getinfo(name).file_size, path)
            return archive.read(name), name
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error) as error:
        raise LabkitError(f"Cannot read {path.name}: {error}.") from None


def decode_text(data: bytes, file_name: str, encoding: str | None) -> tuple[str, str]:
    """Return `data` as text, and the name of its encoding, which is detected if None."""
    try:
        encoding = encoding or _detect_encoding(data)
        encoding = codecs.lookup(encoding).name
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except (UnicodeError, LookupError):
        raise LabkitError(
            f"{file_name} is not readable as {encoding} text. Save it as UTF-8, or give it the "
            "extension of its real format. For a data table, encoding= (--encoding) also works."
        ) from None


def read_typed_rows(data: bytes, file_name: str, sheet: str | None) -> list[list[Any]]:
    """Return the rows of typed values in a workbook's sheet, or in JSON records."""
    from python_calamine import CalamineError, CalamineWorkbook

    if file_name.lower().endswith(JSON_SUFFIXES):
        text = decode_text(data, file_name, None)[0]
        try:
            is_lines = not file_name.lower().endswith(".json")
            records = map(json.loads, text.strip().split("\n")) if is_lines else json.loads(text)
            table = pd.DataFrame(records, dtype=object)
        except ValueError as error:
            raise LabkitError(f"{file_name} is not a JSON list of records ({error}).") from None
        return [list(table.columns), *table.where(table.notna(), "").to_numpy()]
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        get_sheet = workbook.get_sheet_by_name
        # The versions of calamine that have this parameter warn if it is omitted.
        has_option = "load_merged_cells" in signature(get_sheet).parameters
        options: dict[str, Any] = {"load_merged_cells": False} if has_option else {}
        sheets = {name: get_sheet(name, **options) for name in workbook.sheet_names}
    except CalamineError as error:
        raise LabkitError(f"{file_name} is not a workbook ({error}). Save it again.") from None
    tables = [name for name, cells in sheets.items() if cells.width > 1] or list(sheets)[:1]
    name = sheet if sheet in sheets else _select_table(tables, sheet, file_name, "sheet")
    return list(sheets[name].to_python(skip_empty_area=False))


def read_geodata(path: Path, layer: str | None = None) -> pd.DataFrame:
    """Read `layer`, or the only layer with geometry, as a GeoDataFrame."""
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError

    require_file(path)
    try:
        layers = list(geopandas.list_layers(path).dropna()["name"])
        layer = _select_table(layers, layer, path.name, "layer") if layers else layer
        return geopandas.read_file(path, layer=layer)
    except (DataSourceError, DataLayerError) as error:
        raise LabkitError(f"{path.name} is not a readable map. Export it as GeoPackage.") from error


def _select_table(names: list[str], name: str | None, file_name: str, kind: str) -> str:
    """Return the sheet, layer or archive member `name`, or the only one if `name` is None."""
    if name is not None and name not in names:
        raise LabkitError(f"{file_name} has no {kind} '{name}'. {format_suggestion(name, names)}")
    if name is None and len(names) != 1:
        listing = f"{len(names)} {kind}s: {format_list(names, 10)}"
        raise LabkitError(f"{file_name} has {listing}. Choose one with sheet= (--sheet).")
    return name or names[0]


def _require_size(byte_count: int, path: Path) -> None:
    if byte_count > MAX_BYTES:
        raise LabkitError(f"{path.name} is over the limit of {MAX_BYTES // 2**30} GB. Split it.")


def _detect_encoding(data: bytes) -> str:
    """Detect from the distinct non-ASCII words, since digits and units mislead the detector."""
    sample = data[:1000]
    if not data.isascii() and b"\0" not in data:
        start = max(int((np.frombuffer(data, np.int8) < 0).argmax()) - 100, 0)
        cells = dict.fromkeys(re.split(rb"[,;\t\n]", data[start : start + 100_000]))
        sample = b" ".join(cell for cell in cells if not _SYMBOLS_ONLY.fullmatch(cell))
    result = chardet.detect(sample, include_encodings=_ENCODINGS, empty_input_encoding="cp1252")
    return result["encoding"] or "utf-8"
