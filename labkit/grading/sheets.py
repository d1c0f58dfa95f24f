"""A spreadsheet that someone else owns, read so that it can be written back unchanged."""

from pathlib import Path

import pandas as pd

from labkit.io.columns import match_name
from labkit.io.dialect import unescape_cell
from labkit.io.tables import read_verbatim


class Sheet:
    """`raw` is the table as saved. `cells` is its trimmed text, by line number and column index."""

    def __init__(self, path: Path) -> None:
        self.raw, self.dialect = read_verbatim(path)
        self.header = [name.strip() for name in self.raw.columns]
        self.cells = self.raw.map(unescape_cell).set_axis(range(len(self.header)), axis=1)

    def get_index(self, name: str) -> int | None:
        """Return the index of the first column that matches `name`."""
        match = match_name(self.header, name)
        return None if match is None else self.header.index(match)

    def get_column(self, name: str) -> pd.Series:
        """Return the cells of the column `name`, which are blank if there is no such column."""
        index = self.get_index(name)
        return pd.Series("" if index is None else self.cells[index], self.cells.index, name=name)
