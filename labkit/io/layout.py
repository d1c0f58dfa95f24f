"""Locate the header, the data rows and the columns in a grid of text cells."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from labkit._utils.messages import format_list
from labkit.exceptions import LabkitError
from labkit.io.dialect import unescape_cell
from labkit.io.numbers import MISSING_VALUE_MARKERS, contains_match

Grid = list[pa.ChunkedArray]  # by column

SAMPLE_ROWS = 100
# "* estimated", "Source: ...", a code fence, or a sentence.
# In a name, only short words are in lower case.
NOTE = re.compile(
    r"^(?:# |[*†]|```)|^[^\W\d][\w ]{0,20}: |^(?=.* [^\W\dA-ZÀ-Þ]\w{3}).*(?:\b[^\W\d]+ ){5}"
)


def locate_table(grid: Grid, file_name: str) -> tuple[int, NDArray[np.intp]]:
    """Return the indices of the header and data rows, without notes, blanks or repeated headers."""
    head = _get_cells(grid, 0)
    if not (is_used := (head != "").any(axis=0)).any():
        raise LabkitError(f"{file_name} is empty. It needs a row of column names, then the data.")
    header = _find_header(head[:, is_used])
    skipped = np.arange(len(grid[0]))
    for column, name in zip(grid, head[header], strict=True):
        cells = pc.utf8_trim_whitespace(column[:] if column is grid[0] else column.take(skipped))
        fillers = pa.array([None, "", "" if is_value_text(name) else name])
        skipped = skipped[pc.is_in(cells, fillers).to_numpy()]
    # Footnotes are single cells in the first column, below the last row that has several.
    tail_start = max(len(grid[0]) - SAMPLE_ROWS, header)
    tail = _get_cells(grid, tail_start)
    last_row = np.flatnonzero((tail != "").sum(axis=1) > 1).max(initial=0)
    first_cells = tail[: len(tail) if is_used.sum() > 1 else 0, is_used.argmax()]
    notes = [row for row in range(last_row + 1, len(first_cells)) if NOTE.search(first_cells[row])]
    is_data = np.arange(len(grid[0])) < tail_start + min(notes, default=len(tail))
    is_data[skipped] = is_data[: header + 1] = False
    return header, np.flatnonzero(is_data)


def get_column_indices(cells: pa.Table, file_name: str) -> dict[str, int]:
    """Return the index of each column that has a name or a value, by unique name."""
    names = dict(enumerate(map(unescape_cell, cells.column_names)))
    indices = [i for i in names if names[i] or contains_match(cells[i].cast(pa.string()), r"\S")]
    first, last = cells[indices[0]], cells[indices[-1]]
    unnamed = [index for index in indices if not names[index]]
    is_shifted = unnamed == indices[-1:] and not (last.null_count or contains_match(first, r"\D"))
    if is_shifted and len(first.unique()) == len(first):
        raise LabkitError(
            f"{file_name} has {len(indices) - 1} column names for {len(indices)} columns. "
            "Name every column or, in R, save with row.names=FALSE."
        )
    labels = [names[index] or f"column_{number}" for number, index in enumerate(indices, 1)]
    if duplicates := [label for label, count in Counter(labels).items() if count > 1]:
        raise LabkitError(f"{file_name} has more than one column called {format_list(duplicates)}.")
    return dict(zip(labels, indices, strict=True))


def _get_cells(grid: Grid, start: int) -> NDArray[np.object_]:
    columns = (column.slice(start, SAMPLE_ROWS).to_pylist() for column in grid)
    texts = [[(cell or "").strip() for cell in cells] for cells in columns]
    return np.array(texts, object, ndmin=2).T


def _find_header(cells: NDArray[np.object_]) -> int:
    counts = (cells != "").sum(axis=1)
    # A title fills a cell or two, and a header about as many as the fullest row, except that
    # pandas leaves its index columns unnamed.
    is_header = (counts > counts.max() * 0.6) | ((cells[:, -1] != "") & (counts.max() <= 3))
    first = int(is_header.argmax())
    # Above a narrow table a title can fill as many. The header is then the row of words above
    # the values, if it is fuller than the title or follows a blank row.
    for row in range(first + 1, len(cells)):
        if counts[row] == counts.max() and (counts[first] < counts[row] or not counts[row - 1]):
            below = cells[row + 1 :][counts[row + 1 :] > 0][:5]
            has_values = len(below) and any(all(map(is_value_text, column)) for column in below.T)
            return row if has_values and not any(map(is_value_text, cells[row])) else first
    return first


def is_value_text(text: str) -> bool:
    """Return whether `text` looks like a number, a date or a missing value, not a name."""
    return bool(re.match(r"[-+−<>]?[.,]?\d", text)) or text.lower() in MISSING_VALUE_MARKERS
