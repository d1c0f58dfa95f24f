"""Find the first line of a program at which a value for an earlier row depends on later data.

Two runs, on the original and the perturbed table, record a checksum of the rows up to the cutoff
in each variable that a line names. The first checksum that differs locates the leak.
"""

import linecache
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import joblib
import numpy as np
import pandas as pd

MAX_VISITS = 12  # of one line, so that a long loop stays fast
# `earlier` rows precede every perturbed value. `current` rows have had their own target perturbed.
EARLIER, CURRENT, OBJECT = "earlier", "current", "object"
# The names that a fitted model has as its features, and those in any list of strings.
FEATURE, LISTED = "feature", "listed"
DISPLAY_CODE = re.compile(r"\b(print|display|plt|sns|px|ax\w*|\w*plot\w*|hist|describe)\b[.(\[]")
TARGET_NAME = re.compile(r"^(?:y|\w+_y|y_(?!pred|hat)\w+|target|actual|observed)$|log")


class Tracer:
    """Records (cell, function, line, code, visit, variable, column, part, checksum) tuples."""

    def __init__(self, settings_path: Path, shell: Any) -> None:
        settings = pd.read_pickle(settings_path)
        self._lookups, self._start, self._cutoff, predicted_times, self._has_cells = settings
        self._known_times: dict[object, pd.Series] = {None: predicted_times}
        self._workspace, self._cell = str(settings_path.parent), 0
        self._lines: dict[FrameType, int] = {}
        self._visits: Counter[object] = Counter()
        self.records: list[tuple[Any, ...]] = []
        shell.events.register("pre_run_cell", self._start_cell)

    def _start_cell(self, _: object) -> None:
        self._cell += self._has_cells  # a script stays at cell 0
        sys.settrace(self._trace_frame)

    def _trace_frame(self, frame: FrameType, event: str, _: object) -> Any:
        file_name = frame.f_code.co_filename
        is_main = frame.f_globals.get("__name__") == "__main__"
        if not (is_main or file_name.startswith(self._workspace)):
            return None
        if line := self._lines.pop(frame, 0):  # it has just finished
            code = linecache.getline(file_name, line).strip()
            self._visits[key := (self._cell, frame.f_code.co_name, line, code)] += 1
            for name in dict.fromkeys(re.findall(r"\w+", code) * (self._visits[key] <= MAX_VISITS)):
                with suppress(Exception):  # not a variable, or one that cannot be hashed
                    checksums = self._compute_checksums(frame.f_locals[name])
                    self.records += [(*key, self._visits[key], name, *row) for row in checksums]
        if event == "line":
            self._lines[frame] = frame.f_lineno
        return self._trace_frame

    def _compute_checksums(self, value: Any) -> Iterator[tuple[str, str, str]]:
        yield from ((str(name), FEATURE, "") for name in getattr(value, "feature_names_in_", ()))
        if isinstance(value, list):
            yield from ((name, LISTED, "") for name in value[:1000] if isinstance(name, str))
        if isinstance(value, pd.DataFrame | pd.Series | np.ndarray | list) and len(value):
            matrix = value.reshape(len(value), -1) if isinstance(value, np.ndarray) else value
            table = pd.DataFrame(matrix)
            times = self._infer_times(table).to_numpy()
            is_earlier = times < self._start
            parts = {EARLIER: is_earlier, CURRENT: ~is_earlier & (times <= self._cutoff)}
            for name, values in table.items():
                values = values.astype("float32" if values.dtype.kind in "iuf" else str)
                hashes = pd.util.hash_pandas_object(values, index=False).to_numpy()
                column = name if isinstance(name, str) and isinstance(value, pd.DataFrame) else ""
                yield from ((column, part, str(hashes[rows].sum())) for part, rows in parts.items())
            if isinstance(value, np.ndarray) and pd.isna(times).all():  # such as coefficients
                yield "", OBJECT, joblib.hash(value)
        if not (callable(value) or isinstance(value, pd.DataFrame | pd.Series | np.ndarray)):
            yield "", OBJECT, joblib.hash(value)

    def _infer_times(self, table: pd.DataFrame) -> pd.Series:
        """Return each row's time, from its own columns or from a table with the same rows."""
        columns = [*table.items(), *table.index.to_frame().items()]
        for name, values in sorted(columns, key=lambda item: item[0] not in self._lookups):
            if values.dtype.kind == "M":
                times = pd.to_datetime(values, utc=True).dt.tz_localize(None)
            elif (
                name not in self._lookups
                or (times := values.astype(str).map(self._lookups[name])).isna().all()
            ):
                continue
            self._known_times[len(times), times.min(), times.max()] = times
            return times
        if table.index.equals(pd.RangeIndex(len(table))):
            known = [t for t in self._known_times.values() if len(t) == len(table)]
            matches = [t.set_axis(table.index) for t in known]
        else:
            known = [t for key, t in self._known_times.items() if key and t.index.is_unique]
            matches = [t.loc[table.index] for t in known if table.index.isin(t.index).all()]
        # The latest candidate, so that a later row is never mistaken for an earlier one.
        unknown = pd.Series(pd.NaT, table.index)
        return pd.concat(matches or [unknown], axis=1).max(axis=1)


def locate_leak(original: list[Any], perturbed: list[Any], target: str) -> dict[str, Any] | None:
    """Return the first difference between the records of two runs, and the line that caused it."""
    names = ["cell", "function", "line", "code", "visit", "variable", "column", "part", "checksum"]
    before, after = (pd.DataFrame(records, columns=names) for records in (original, perturbed))
    before, after = (t.assign(order=t.groupby(names[:-1]).cumcount()) for t in (before, after))
    pairs = before.merge(after, on=[*names[:-1], "order"])
    changes = pairs[pairs["checksum_x"] != pairs["checksum_y"]]
    for first in _rank_changes(changes, pairs, target).head(1).itertuples():
        variable = f"{first.variable}[{first.column!r}]" if first.column else first.variable
        # A model or a parameter has no rows, but it carries the leak to this line.
        inputs = changes.loc[: first.Index].drop_duplicates("variable")
        is_named = inputs["variable"].isin(re.findall(r"\w+", first.code))
        inputs = inputs[is_named & (inputs["part"] == OBJECT) & (inputs["code"] != first.code)]
        fields = [*names[:4], "variable"]
        location = {name: getattr(first, name) for name in fields} | {"variable": variable}
        return location | {"inputs": inputs[fields].to_dict("records")}
    return None


def _rank_changes(changes: pd.DataFrame, records: pd.DataFrame, target: str) -> pd.DataFrame:
    """Order `changes` by how likely each is to reach the predictions, and then by execution."""
    labels = changes["column"].where(changes["column"] != "", changes["variable"])
    is_feature, is_listed = (
        labels.isin(records["column"][records["part"] == part]) for part in (FEATURE, LISTED)
    )
    # A value that is only plotted or printed occurs in no other line than the one that creates it.
    lines = [code for code in records["code"].unique() if not DISPLAY_CODE.search(code)]
    counts = {
        label: sum(bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", code)) for code in lines)
        for label in labels.unique()
    }
    is_used = is_feature | is_listed | (labels.map(counts) > 1)
    # The target differs in its own row under any name, and so does a transform of it.
    is_current = changes["part"] == CURRENT
    is_source = is_current & ((labels == target) | (is_current.cumsum() == 1))
    is_target = changes["checksum_x"].isin(changes["checksum_x"][is_source])
    is_derived = is_current & ~is_target & ~labels.str.contains(TARGET_NAME) & (labels != target)
    is_earlier = changes["part"] == EARLIER
    masks = [is_earlier & is_used, is_current & is_feature, is_derived & is_listed]
    masks += [is_earlier, is_derived & is_used, is_current & (labels != target)]
    return pd.concat([changes[mask] for mask in masks])
