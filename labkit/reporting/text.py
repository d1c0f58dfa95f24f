"""Format numbers and escape users' text for Markdown and HTML."""

import re

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from pandas.api.types import is_numeric_dtype

# An underscore inside a word has no meaning in Markdown, so column names stay readable.
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])")


def format_cell(value: object) -> str:
    """Format a float with three decimals, or three significant digits if it is small."""
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float):
        return f"{value:.3g}" if 1e-12 < abs(value) < 0.01 else f"{value:z.3f}"
    return str(value).removesuffix(" 00:00:00")


def escape_markdown(value: object) -> str:
    """Escape `value` so that Markdown renders it literally, on one line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(format_cell(value).split()))


def format_markdown_table(table: pd.DataFrame, max_rows: int = 300) -> str:
    """Return a Markdown table of the first `max_rows` rows, with numbers aligned right."""
    if any(table.index.names):
        table = table.reset_index()
    alignments = ["--:" if is_numeric_dtype(dtype) else "---" for dtype in table.dtypes]
    rows = [map(escape_markdown, row) for row in table.head(max_rows).astype(object).to_numpy()]
    header = map(escape_markdown, table.columns)
    lines = [f"| {' | '.join(row)} |" for row in (header, alignments, *rows)]
    footer = f"\n\nThe first {max_rows} of {len(table):,} rows." if len(table) > max_rows else ""
    return "\n".join(lines) + footer


TEMPLATES = Environment(
    loader=PackageLoader("labkit.reporting"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=StrictUndefined,
)
TEMPLATES.filters["cell"] = format_cell
