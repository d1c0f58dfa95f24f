"""Execute a notebook's cells in order, and report how the run ended."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from labkit.execution.kernel import (
    KernelStarter,
    get_environment,
    prepare_launch,
    start_cold_kernel,
)
from labkit.execution.limits import Limits, RunStopped
from labkit.io import notebooks
from labkit.io.notebooks import Cell, Notebook, read_notebook


@dataclass(frozen=True)
class Execution:
    """A notebook with the outputs of one run.

    `status` is `ok`, `error`, `exited`, `crashed`, `timeout`, or the limit that was exceeded, such
    as `memory_limit`. `cell_index` is the index of the cell that was running if the run stopped.
    """

    notebook: Notebook
    status: str = "ok"
    cause: str = ""
    cell_index: int | None = None
    protections: tuple[str, ...] = ()

    @property
    def failed_cell(self) -> Cell | None:
        """The cell that was running when the run stopped, or None."""
        return None if self.cell_index is None else self.notebook["cells"][self.cell_index]


def run_notebook(path: Path, *, timeout: float = 600) -> Execution:
    """Execute a trusted notebook in its own directory, on a new kernel, until its first error."""
    start = partial(start_cold_kernel, os.environ | get_environment())
    limits = Limits(seconds=timeout, output_mb=1000)
    return execute_notebook(read_notebook(path), path.parent, start, limits, trusted=True)


def execute_notebook(
    notebook: Notebook,
    directory: Path,
    start: KernelStarter,
    limits: Limits,
    *,
    trusted: bool = False,
) -> Execution:
    """Execute a copy of `notebook`. A `trusted` run has no limit on memory, disk or processes."""
    # The client has a thread of its own, because the caller's may already run an event loop.
    with (
        ThreadPoolExecutor(1) as thread,
        prepare_launch(directory) as launch,
        start(launch) as kernel,
    ):
        # Imported here, so that it overlaps with the kernel's start-up.
        from labkit.execution.client import LimitedClient

        check_usage = partial(limits.check_usage, kernel.pid, [directory, launch.temp_directory])
        client = LimitedClient(notebook, kernel, limits, (lambda: None) if trusted else check_usage)
        future = thread.submit(client.execute_cells, launch)
        while not future.done():
            wait([future], timeout=0.5)  # on Windows, Ctrl-C does not interrupt a wait
        try:
            future.result()
        except RunStopped as stop:
            if not (cell_number := client.code_cells_executed):
                raise launch.create_error(stop.cause) from stop
            index = list(notebooks.get_executable_cells(notebook))[cell_number - 1]
            _record_stop(stop, client.nb.cells[index])
            cause = f"Code cell {cell_number}: {stop.cause.rstrip('.')}."
            return Execution(client.nb, stop.status, cause, index, kernel.protections)
    return Execution(client.nb, protections=kernel.protections)


def _record_stop(stop: RunStopped, cell: Cell) -> None:
    """Record `stop` in `cell`, so that the notebook alone shows that the run did not finish."""
    if not notebooks.get_error_name(cell):
        error = {"ename": stop.status, "evalue": stop.cause, "traceback": [stop.cause]}
        cell["outputs"].append({"output_type": "error", **error})
    if notebooks.has_tag(cell, notebooks.RAISES_TAG):  # the tag would excuse that error
        cell["execution_count"] = None
