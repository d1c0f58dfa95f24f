"""Run a notebook or a script on a given table, in a temporary copy of its directory."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from labkit._utils.files import create_temp_directory
from labkit.exceptions import LabkitError
from labkit.execution.limits import MB, Limits
from labkit.execution.runner import Runner
from labkit.execution.sandbox import Sandbox, get_unavailable_reason
from labkit.io.notebooks import create_notebook, get_executable_cells, read_notebook
from labkit.io.tables import read_text
from labkit.leakage import kernel

MAX_COPIED_FILES, MAX_COPIED_MB = 500, 5  # other files are read where they are
LIMITS = Limits(memory_mb=10**7, output_mb=1000, disk_mb=10**5, file_count=10**5)
# Libraries that are safe to import before a fork.
IMPORT = re.compile(
    r"\b(?:from|import) ((?:numpy|pandas|scipy|sklearn|statsmodels|xgboost|lightgbm|matplotlib"
    r"|seaborn)\b[\w.]*)"
)


@dataclass
class Program:
    """The program at `path`, which reads `data` and writes `predictions`. Paths are resolved."""

    path: Path
    data: Path
    predictions: Path
    timeout: float
    read_predictions: Callable[[Path], pd.DataFrame]

    def __post_init__(self) -> None:
        self.is_notebook, self.directory = self.path.suffix.lower() == ".ipynb", self.path.parent
        self._notebook = read_notebook(self.path) if self.is_notebook else create_notebook([])
        sources = [cell["source"] for cell in get_executable_cells(self._notebook).values()]
        imports = IMPORT.findall("\n".join(sources) if self.is_notebook else read_text(self.path))
        self.runner = Runner([*imports, kernel.__name__])
        self._has_run = False

    def run(self, write_data: Callable[[Path], object], trace_settings: object = None) -> Any:
        """Return the predictions or, with `trace_settings`, the records of a `Tracer`."""
        try:
            return self._run_in_copy(write_data, trace_settings)
        except LabkitError as error:
            if self._has_run or self.directory == Path.cwd():
                raise
            self.directory = Path.cwd()  # as in `python src/train.py`
            with suppress(LabkitError):
                return self._run_in_copy(write_data, trace_settings)
            raise error

    def _run_in_copy(self, write_data: Callable[[Path], object], trace_settings: object) -> Any:
        with create_temp_directory() as temp_directory:
            workspace = temp_directory.resolve()
            # The path of the predictions is relative to the program, or to the user's directory.
            outputs = [(self.directory / self.predictions).resolve(), self.predictions.resolve()]
            for path in [self.path, self.data, *islice(self._list_files(), MAX_COPIED_FILES)]:
                copy = kernel.get_copy_path(workspace, path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                if path not in (self.data, *outputs):
                    shutil.copyfile(path, copy) if path.is_file() else copy.mkdir(exist_ok=True)
            write_data(kernel.get_copy_path(workspace, self.data))
            if trace_settings:
                pd.to_pickle(trace_settings, workspace / kernel.SETTINGS_FILE)
            self._execute(workspace, outputs)
            self._has_run = True
            if trace_settings:
                return json.loads((workspace / kernel.TRACE_FILE).read_bytes())
            for output in outputs:
                if (copy := kernel.get_copy_path(workspace, output)).is_file():
                    return self.read_predictions(copy)
        raise LabkitError(f"{self.path.name} did not write {self.predictions} (--predictions).")

    def _list_files(self) -> Iterator[Path]:
        """Yield the directories and small files near the program and the data, nearest first."""
        directories = list(dict.fromkeys([self.path.parent, self.directory, self.data.parent]))
        for directory in directories:
            for path in sorted(directory.glob("[!._]*")) + list(directory.glob("_*.py")):
                if path.is_symlink() or not os.access(path, os.R_OK):
                    continue
                if path.is_dir() and not (path / "pyvenv.cfg").exists():
                    directories.append(path)
                if path.is_dir() or (path.is_file() and path.stat().st_size < MAX_COPIED_MB * MB):
                    yield path

    def _execute(self, workspace: Path, outputs: list[Path]) -> None:
        name, script = kernel.__name__, str(kernel.get_copy_path(workspace, self.path))
        paths = list(map(str, [workspace, self.directory, Path.home(), *outputs]))
        setup = f"import {name}; {name}.prepare_kernel(get_ipython(), {paths!r})"
        sources = setup, f"{name}.run_script({script!r})", "get_ipython().finish_audit()"
        first, run, last = create_notebook(("code", source) for source in sources)["cells"]
        notebook = self._notebook | {"cells": [first, *(self._notebook["cells"] or [run]), last]}
        limits = replace(LIMITS, seconds=self.timeout)
        sandbox = Sandbox("none" if get_unavailable_reason() else "confined", ("/",))
        execution = self.runner.run_notebook(notebook, workspace, limits, sandbox)
        if execution.status != "ok":
            number = sum(i < (execution.cell_index or 0) for i in get_executable_cells(notebook))
            where = f" in code cell {number}" if self.is_notebook else ""
            root = kernel.get_copy_path(workspace, Path(self.path.anchor))
            cause = execution.cause.partition(": ")[2].replace(str(root), self.path.drive)
            raise LabkitError(f"{self.path.name} stopped{where}: {cause}")
