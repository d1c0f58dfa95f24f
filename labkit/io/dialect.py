"""Describe how a text table is saved, and format cells and rows in the same way."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from labkit.io.labels import format_label

# A spreadsheet evaluates a cell that starts like this, unless an apostrophe precedes it.
FORMULA = r"'*(?:[=@\t\r]|[-+](?:$|.*[^\d.]))"


@dataclass(frozen=True)
class Dialect:
    """The conventions of a text table. An `encoding` such as ``utf-8-sig`` implies a BOM."""

    encoding: str = "ascii"
    delimiter: str = ","
    decimal: str = "."
    newline: str = "\n"


def format_cell(value: object, dialect: Dialect, *, escape: bool = True) -> str:
    """Format a number with the dialect's decimal mark, or escape text that looks like a formula."""
    if isinstance(value, str):
        return f"'{value}" if escape and re.match(FORMULA, value) else value
    mark = dialect.decimal if pd.api.types.is_number(value) else "."
    return "" if pd.isna(value) else format_label(value).replace(".", mark)


def unescape_cell(text: str) -> str:
    """Strip `text`, and remove the apostrophe that `format_cell` adds."""
    return re.sub(f"^'({FORMULA})", r"\1", text.strip())


def format_rows(rows: Iterable[Iterable[object]], dialect: Dialect) -> str:
    """Quote and delimit `rows`, without escaping any cell."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=dialect.delimiter, lineterminator=dialect.newline).writerows(rows)
    return buffer.getvalue()


def encode_text(text: str, dialect: Dialect) -> bytes:
    """Encode `text` in the dialect's encoding or, if that lacks a character, as UTF-8 with BOM."""
    try:
        return text.encode(dialect.encoding)
    except UnicodeEncodeError:
        return text.encode("utf-8-sig")
