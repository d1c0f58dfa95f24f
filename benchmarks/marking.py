"""Time `labkit grade` beside nbgrader, on solved, faulty and plain portfolios of each module.

    python -m venv /tmp/peers
    /tmp/peers/bin/pip install . -r benchmarks/requirements-marking.txt
    python benchmarks/marking.py --peers /tmp/peers --students 4
    python benchmarks/marking.py --peers /tmp/peers --modules temporal --kinds solved
    python benchmarks/marking.py --modules temporal --kinds solved --students 600

Every tool runs the same notebook on each student's own data. labkit also isolates it, refits its
models and writes feedback, on every core. The peer runs as it comes, one notebook at a time, with
one test that looks for a file. The floor is the cells alone: no kernel, sandbox, import or marking.
Both tools take seconds to start, so a small class understates the difference. Linux only.
"""

import argparse
import importlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
from IPython.core.interactiveshell import InteractiveShell
from marking_classes import FAULTS, KINDS, write_class
from marking_peers import PEERS
from threadpoolctl import threadpool_limits

from labkit.course.modules import NOTEBOOK, Module, find_module
from labkit.execution.kernel import get_environment
from labkit.execution.runner import MARKING_VARIABLES
from labkit.grading.jobs import PRELOAD
from labkit.io.notebooks import get_executable_cells, read_notebook

WALL, CPU = 0, 1


def read_clocks() -> np.ndarray:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])


def measure_seconds(function: Callable[[], object]) -> np.ndarray:
    """Return the wall time of `function`, and the CPU time of the processes that it starts."""
    start = read_clocks()
    function()
    return read_clocks() - start


def measure_labkit(module: Module, kind: str, directory: Path) -> list[np.ndarray]:
    """Time the real command twice, and require that exactly the faulty portfolios lose points."""
    command = [sys.executable, "-m", "labkit", "grade", "class", "--module", module.reference]
    command += ["--out", "marks"]
    run_grade = partial(subprocess.run, command, cwd=directory, check=True, capture_output=True)
    seconds = [measure_seconds(run_grade) for _ in range(2)]
    for portfolio in (directory / "class").iterdir():
        result = json.loads((directory / f"marks/results/{portfolio.name}.json").read_bytes())
        statuses = {rule["status"] for rule in result["rules"]}
        has_full_marks = statuses <= {"pass", "needs_human"}
        assert result["status"] in ("ok", "error"), result["cause"]
        assert has_full_marks == (kind != "faulty"), (portfolio.name, result["cause"], statuses)
    return seconds


def run_cells(portfolios: list[Path], kind: str) -> None:
    """Execute each notebook up to its first error, in a fork of this process."""
    for portfolio in portfolios:
        if not os.fork():
            os.chdir(portfolio)
            sys.path.insert(0, str(portfolio))
            os.environ.update(MARKING_VARIABLES)
            shell = InteractiveShell.instance()
            matplotlib.use(get_environment()["MPLBACKEND"])
            cells = get_executable_cells(read_notebook(portfolio / NOTEBOOK)).values()
            with Path(os.devnull).open("w") as devnull, redirect_stdout(devnull):
                succeeded = all(shell.run_cell(cell["source"]).success for cell in cells)
            os._exit(0 if succeeded or kind == "faulty" else 1)
        assert os.wait()[1] == 0, portfolio


def measure_class(options: argparse.Namespace, module: Module, kind: str) -> list[str]:
    """Return the cells of one table row."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        portfolios = write_class(module, kind, options.students, directory / "class")
        labkit, unchanged = measure_labkit(module, kind, directory)
        copies = [shutil.copytree(path, directory / "floor" / path.name) for path in portfolios]
        with threadpool_limits(1):
            floor = measure_seconds(partial(run_cells, copies, kind))
        row = [module.name, kind, f"{labkit[CPU]:.1f} / {labkit[WALL]:.1f}"]
        row += [f"{unchanged[CPU]:.1f}", f"{floor[CPU]:.1f}"]
        if not options.peers:
            return row
        prepare_class, bin_directory = PEERS[options.peer], options.peers / "bin"
        with prepare_class(bin_directory, directory / "peer", portfolios, module, kind) as mark:
            peer = measure_seconds(mark)
    share, floor_share = labkit / peer, floor / peer
    row += [f"{peer[CPU]:.1f} / {peer[WALL]:.1f}", f"{share[CPU]:.2f} / {share[WALL]:.2f}"]
    return [*row, f"{floor_share[CPU]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--modules", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--students", type=int, default=24, help="the class size")
    parser.add_argument("--peers", type=Path, help="the environment that has the other tools")
    parser.add_argument("--peer", choices=PEERS, default="nbgrader")
    options = parser.parse_args()
    for name in PRELOAD:
        importlib.import_module(name)
    InteractiveShell.instance()
    headings = ["Module", "Kind", "labkit CPU / wall, s", "Unchanged, CPU", "Floor, CPU"]
    if options.peers:
        headings += [f"{options.peer} CPU / wall, s", "labkit's share", "Floor's share"]
    print(f"| {' | '.join(headings)} |\n|---|---|{'--:|' * (len(headings) - 2)}", flush=True)
    for name, kind in product(options.modules, options.kinds):
        print(f"| {' | '.join(measure_class(options, find_module(name), kind))} |", flush=True)


if __name__ == "__main__":
    main()
