"""Write perturbed copies of a data file, in which only the perturbed cells differ."""

import io
import re
from collections.abc import Callable
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from labkit.exceptions import LabkitError
from labkit.io import sources
from labkit.io.columns import find_column
from labkit.io.dialect import encode_text, format_cell
from labkit.io.tables import read_verbatim

UNSUPPORTED_SUFFIX = re.compile(r"\.(xlsb?|ods|gpkg|shp|\w*json\w*)")


class Rewriter:
    """Writes copies of the file `source`, which was read as `original`."""

    def __init__(self, source: Path, original: pd.DataFrame, sheet: str | None = None) -> None:
        self._content, name = sources.read_bytes(source, sheet)
        self._original, self._sheet, suffix = original, sheet, Path(name).suffix.lower()
        if UNSUPPORTED_SUFFIX.fullmatch(suffix):
            raise LabkitError(f"Cannot perturb a {suffix} file. Save it as CSV, Parquet or .xlsx.")
        self._serialize = self._serialize_parquet
        if suffix not in (".parquet", ".pq"):
            self._cells, self._dialect = read_verbatim(source, sheet)
            self._serialize = self._serialize_workbook
            if suffix not in sources.WORKBOOK_SUFFIXES:
                self._split_text(sources.decode_text(self._content, name, None)[0])
                self._serialize = self._serialize_text

    def write(self, table: pd.DataFrame, path: Path) -> None:
        """Write the copy that has the values of `table`, compressed as the name of `path` says."""
        names = [name for name, values in self._original.items() if not values.equals(table[name])]
        with pd.io.common.get_handle(path, "wb", compression="infer", is_text=False) as handles:
            handles.handle.write(self._serialize(table[names]))

    def _split_text(self, text: str) -> None:
        """Split each record into its raw cells and what follows each, alternately."""
        lines, delimiter = io.StringIO(text, newline="").readlines(), self._dialect.delimiter
        starts = [*(self._cells.index - 1), len(lines)]
        records = ["".join(lines[start:stop]) for start, stop in pairwise(starts)]
        delimited = rf'((?: *"(?:[^"]|"")*")?[^{delimiter}\r\n]*)([{delimiter}\r\n]|$)'
        self._padding = "" if delimiter in records[0] else "  "  # columns aligned by spaces
        pattern = re.compile(delimited if not self._padding else r"(\s*\S+)(\s*$|)")
        tokens = pd.DataFrame([list(chain(*pattern.findall(r))) for r in records], dtype=object)
        self._header, self._tokens = "".join(lines[: starts[0]]), tokens.fillna("").to_numpy()

    def _replace_cells(
        self, grid: Any, changes: pd.DataFrame, format_value: Callable[..., Any]
    ) -> None:
        """Give each new value the cell of a row that has it, and so its format and its quotes."""
        for name, values in changes.items():
            cells = grid[:, list(self._cells).index(find_column(self._cells, name))]
            known = dict(zip(self._original[name].tolist(), cells, strict=True))
            rows = np.flatnonzero(values.notna() & values.ne(self._original[name]))
            cells[rows] = [known[v] if v in known else format_value(v) for v in values.iloc[rows]]

    def _serialize_text(self, changes: pd.DataFrame) -> bytes:
        tokens = self._tokens.copy()
        dialect, padding = self._dialect, self._padding
        self._replace_cells(tokens[:, ::2], changes, lambda v: padding + format_cell(v, dialect))
        return encode_text(self._header + "".join(tokens.flat), self._dialect)

    def _serialize_parquet(self, changes: pd.DataFrame) -> bytes:
        table = pyarrow.parquet.read_table(pa.BufferReader(self._content))
        for name, values in changes.items():
            field, index = table.field(name), table.schema.get_field_index(name)
            table = table.set_column(index, field, pa.array(values).cast(field.type, safe=False))
        pyarrow.parquet.write_table(table, buffer := io.BytesIO())
        return buffer.getvalue()

    def _serialize_workbook(self, changes: pd.DataFrame) -> bytes:
        import openpyxl

        # Saving discards the stored results of formulas, so the results replace the formulas.
        workbook = openpyxl.load_workbook(io.BytesIO(self._content), data_only=True)
        sheet = workbook[self._sheet] if self._sheet else max(workbook, key=lambda s: s.max_column)
        grid = np.array(list(sheet.values), object)[self._cells.index - 1]
        self._replace_cells(grid, changes, float)
        for (row, column), value in np.ndenumerate(grid):
            sheet.cell(self._cells.index[row], column + 1, value)
        workbook.save(buffer := io.BytesIO())
        return buffer.getvalue()
