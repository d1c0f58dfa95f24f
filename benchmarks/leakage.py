"""Run `lk.audit` and other leak detectors on a model-written corpus, and print Markdown tables.

    python benchmarks/leakage.py [--parts corpus cost peers] [--only NAME ...] [--peers DIRECTORY]

The corpus needs statsmodels. `--peers` is the bin directory of an environment that has
requirements-leakage.txt. Times are CPU seconds, including those of child processes.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import labkit as lk
from labkit.execution.runner import Runner
from labkit.io.notebooks import create_notebook, serialize_notebook
from labkit.leakage import kernel, programs

MARKER = "  # leak"
IMPORTS = {
    "sklearn.decomposition": "PCA",
    "sklearn.ensemble": "RandomForestClassifier RandomForestRegressor",
    "sklearn.impute": "SimpleImputer",
    "sklearn.linear_model": "LogisticRegression Ridge",
    "sklearn.metrics": "mean_absolute_error",
    "sklearn.model_selection": "GridSearchCV KFold TimeSeriesSplit cross_val_predict "
    "train_test_split",
    "sklearn.neighbors": "KNeighborsRegressor",
    "sklearn.pipeline": "make_pipeline",
    "sklearn.preprocessing": "MinMaxScaler StandardScaler",
    "sklearn.svm": "SVR",
    "statsmodels.regression.linear_model": "OLS",
    "statsmodels.tsa.arima.model": "ARIMA",
    "statsmodels.tsa.holtwinters": "ExponentialSmoothing",
    "statsmodels.tsa.seasonal": "seasonal_decompose",
    "xgboost": "XGBRegressor",
}
SPLITGUARD_CODE = """
import runpy, sys, splitguard
with splitguard.guard(policy="raise"):
    runpy.run_path(sys.argv[1], run_name="__main__")
"""


@dataclass(frozen=True)
class Case:
    """One program. `leak_cell` is the number of the cell with the mistake, or None if clean."""

    name: str
    cells: list[str]
    leak_cell: int | None

    @property
    def source(self) -> str:
        """The program as a script."""
        return "\n\n".join(self.cells) + "\n"

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `lk.audit`, apart from the program."""
        if "river.csv" in self.source:
            return {"data": "river.csv", "target": "flow", "time": "day"}
        target = "state" if '"state"' in self.source else "height"
        return {"data": "plots.csv", "target": target, "time": "date", "id": "plot_id"}


def load_cases() -> Iterator[Case]:
    """Yield each program of the corpus, with its snippets expanded and its imports added."""
    corpus = tomllib.loads(Path(__file__).with_name("leakage_corpus.toml").read_text())
    for name, text in (corpus["leaky"] | corpus["clean"]).items():
        for _ in range(2):
            text = re.sub(r"(?m)(?<!\S)[A-Z_]{4,}$", lambda m: corpus["snippets"][m[0]], text)
        imports = ["import numpy as np", "import pandas as pd"] + [
            f"from {module} import {symbol}"
            for module, symbols in IMPORTS.items()
            for symbol in symbols.split()
            if re.search(rf"\b{symbol}\(", text)
        ]
        cells = ["\n".join(imports), *text.split("\n\n")]
        leak_cell = next((n for n, cell in enumerate(cells, start=1) if MARKER in cell), None)
        yield Case(name, [cell.replace(MARKER, "") for cell in cells], leak_cell)


def write_data(site_count: int = 6) -> None:
    """Write a fortnightly panel, and a daily series with day-first dates, to this directory."""
    random = np.random.default_rng(7)
    dates = pd.date_range("2021-01-04", "2025-12-31", freq="14D")
    sites = [f"S{number}" for number in range(site_count)]
    plots = pd.MultiIndex.from_product([dates, sites], names=["date", "site"]).to_frame(index=False)
    count, season = len(plots), np.sin(plots["date"].dt.day_of_year / 58)
    plots.insert(0, "plot_id", [f"P{number:05}" for number in range(count)])
    plots["year"] = plots["date"].dt.year
    plots["split"] = np.where(plots["year"] < 2025, "train", "test")
    plots["elevation"] = np.tile(random.uniform(100, 900, site_count), len(dates))
    plots["sky"] = random.choice(["clear", "cloud", "haze"], count)
    plots["ndvi"] = 0.5 + 0.2 * season + random.normal(0, 0.07, count)
    for name in ("ndmi", "texture", "band0", "band1", "band2"):
        plots[name] = random.normal(0.3, 0.1, count)
    plots["moisture"] = np.where(random.random(count) < 0.04, np.nan, random.normal(30, 6, count))
    signal = 45 * plots["ndvi"] + 20 * plots["ndmi"] + 10 * plots["texture"]
    plots["height"] = signal + plots["elevation"] / 50 + random.normal(0, 4, count)
    plots["state"] = np.where(plots["height"] > plots["height"].median(), "tall", "short")
    plots.to_csv("plots.csv", index=False, float_format="%.4f")
    days = pd.date_range("2024-01-01", "2024-12-31")
    rain = pd.Series(random.gamma(0.6, 6, len(days)))
    flow = 3 + 2 * rain.ewm(span=6).mean() + random.normal(0, 0.3, len(days))
    river = pd.DataFrame({"day": days.strftime("%d.%m.%Y"), "rain": rain, "flow": flow})
    river.to_csv("river.csv", index=False, float_format="%.2f")


def measure_cpu(function: Callable[[], Any]) -> tuple[Any, float]:
    """Return the result of `function`, and its CPU time."""
    start = sum(os.times()[:4])
    return function(), sum(os.times()[:4]) - start


def run_command(*arguments: object) -> subprocess.CompletedProcess[str]:
    """Run a command, and capture its output."""
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False)


@contextmanager
def share_fork_server() -> Iterator[None]:
    """Make all audits fork from one server, so that the libraries are imported once."""
    with (
        closing(Runner(["pandas", *IMPORTS, kernel.__name__])) as runner,
        mock.patch.object(runner, "close"),
        mock.patch.object(programs, "Runner", return_value=runner),
    ):
        yield


@share_fork_server()
def audit_corpus(cases: list[Case]) -> None:
    """Audit each case as a notebook. The cell is right if the first leak names it."""
    rows = []
    for case in cases:
        notebook = create_notebook(("code", cell) for cell in case.cells)
        Path("case.ipynb").write_text(serialize_notebook(notebook))
        result = lk.audit("case.ipynb", **case.options)
        location = result.leaks[0]["location"] if result.leaks else None
        cells = [step["cell"] for step in (location, *location["inputs"])] if location else [None]
        rows.append(
            {
                "leaky": bool(case.leak_cell),
                "programs": 1,
                "flagged": result.verdict == "leak",
                "inconclusive": result.verdict == "inconclusive",
                "right first cell": bool(location) and cells[0] == case.leak_cell,
                "right cell named": bool(location) and case.leak_cell in cells,
                "runs": result.run_count,
            }
        )
        print(case.name, result.verdict, case.leak_cell, cells, result.run_count, file=sys.stderr)
    print(pd.DataFrame(rows).groupby("leaky").sum().to_markdown(floatfmt=".0f"))


def run_peers(cases: list[Case], directory: Path) -> None:
    """Run each other detector on each case as a script, with its default settings."""

    def run_leakproof(command: str) -> bool:
        output = run_command(directory / "ml-leakproof", command, "case.py", "--format", "json")
        findings = json.loads(output.stdout)["findings"]
        return any(finding["severity"] not in ("info", "low") for finding in findings)

    def run_splitguard() -> bool:
        output = run_command(directory / "python", "-c", SPLITGUARD_CODE, "case.py")
        return "LeakageError" in output.stderr

    detectors = {
        "timeleak": lambda: run_command(directory / "timeleak", "case.py").returncode == 1,
        "ml-leakproof check": partial(run_leakproof, "check"),
        "ml-leakproof run": partial(run_leakproof, "run"),
        "splitguard": run_splitguard,
    }
    rows = []
    for case in cases:
        Path("case.py").write_text(case.source)
        for name, detect in detectors.items():
            is_flagged, seconds = measure_cpu(detect)
            rows.append((name, bool(case.leak_cell), 1, is_flagged, seconds))
            print(case.name, *rows[-1], file=sys.stderr)
    table = pd.DataFrame(rows, columns=["detector", "leaky", "programs", "flagged", "CPU s"])
    print(table.groupby(["detector", "leaky"], as_index=False).sum().to_markdown(index=False))


def measure_cost(case: Case) -> None:
    """Compare a clean verdict of the command with one cold run of the script."""
    rows = []
    for site_count, tree_count in [(6, 12), (60, 12), (6, 1500)]:
        write_data(site_count)
        Path("case.py").write_text(case.source.replace("(12, n_jobs=3)", f"({tree_count})"))
        cold = measure_cpu(partial(run_command, sys.executable, "case.py"))[1]
        flags = [f"--{name}={value}" for name, value in case.options.items()]
        command = sys.executable, "-m", "labkit", "audit", "case.py", "--json", *flags
        output, seconds = measure_cpu(partial(run_command, *command))
        run_count = json.loads(output.stdout)["run_count"]
        rows.append((131 * site_count, tree_count, run_count, cold, seconds, seconds / cold))
    columns = ["rows", "trees", "runs", "cold run s", "audit s", "ratio"]
    print(pd.DataFrame(rows, columns=columns).round(1).to_markdown(index=False))


def main() -> None:
    """Run the selected parts in a temporary directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["corpus", "cost"])
    parser.add_argument("--only", nargs="+", default=[])
    parser.add_argument("--peers", type=Path, default=Path(sys.executable).parent)
    arguments = parser.parse_args()
    cases = {case.name: case for case in load_cases()}
    selected = [cases[name] for name in arguments.only or cases]
    peers = arguments.peers.absolute()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        write_data()
        if "corpus" in arguments.parts:
            seconds = measure_cpu(partial(audit_corpus, selected))[1]
            print(f"\n{seconds:.0f} CPU s, with one fork server for all programs.\n")
        if "peers" in arguments.parts:
            run_peers(selected, peers)
        if "cost" in arguments.parts:
            measure_cost(cases["unseeded_threaded_forest"])


if __name__ == "__main__":
    main()
