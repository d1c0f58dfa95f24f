"""Time every public function and command, and print Markdown tables.

    python benchmarks/interfaces.py [--rows 1000 100000 1000000] [--parts functions commands ...]
    python benchmarks/interfaces.py --parts functions --rows 1000 100000 [--only evaluate ...]

Where a few lines of pandas or scikit-learn do the core of a job, with none of the checks, they are
timed on the same file or folds, in alternation with it. Times are the best of at least two runs,
so that neither side pays for imports. Ratios are given for wall time and then for CPU time, since
labkit fits on every core, and scikit-learn by default on one.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from shapely import box
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, cross_validate

import labkit as lk
from labkit.checks.rules import apply_rules
from labkit.course.build import execute_and_save_notebook, write_solution
from labkit.course.modules import find_module, list_bundled_modules
from labkit.course.sources import load_notebook_source
from labkit.io.notebooks import create_notebook, serialize_notebook

FEATURES = [f"f{number}" for number in range(10)]
MAE = "neg_mean_absolute_error"
MISTAKES: dict[str, dict[str, float]] = {
    "Correct": {},
    "Fitted on all rows": {},
    "Imputed from all rows": {},
    "Tuned": {"max_depth": 5, "learning_rate": 0.1},
    "No known cause": {"subsample": 0.8},
}
"""The wrong predictions that are timed, each with its changes to the fixed model."""
Job = Callable[[], Any]


def make_table(rows: int) -> pd.DataFrame:
    """Ten years at 200 sites, with ten numeric features."""
    rng = np.random.default_rng(rows)
    site = rng.integers(200, size=rows)
    xy = rng.uniform(3e5, 7e5, (200, 2))[site] + rng.normal(0, 500, (rows, 2))
    data = pd.DataFrame(rng.normal(size=(rows, 10)).round(4), columns=FEATURES)
    data["height"] = (data["f0"] + rng.normal(size=200)[site] + rng.normal(size=rows)).round(3)
    return data.assign(
        id=[f"o{number}" for number in rng.permutation(rows)],
        site=np.char.add("s", site.astype(str)),
        date=pd.Timestamp("2010-01-01") + pd.to_timedelta(rng.integers(3650, size=rows), "D"),
        x=xy[:, 0].round(1),
        y=xy[:, 1].round(1),
    )


def measure_seconds(*jobs: Job) -> np.ndarray:
    """Return the lowest wall time and CPU time of each job, as a row per job."""
    runs, deadline = [], time.perf_counter() + 1
    while len(runs) < 2 or (len(runs) < 20 and time.perf_counter() < deadline):
        runs.append([time_run(job) for job in jobs])
    return np.min(runs, axis=0)


def time_run(job: Job) -> tuple[float, float]:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall_start, time.process_time() - cpu_start


def format_milliseconds(wall: float) -> str:
    return f"{float(f'{1000 * wall:.2g}'):,g}"


def build_function_jobs(rows: int) -> dict[str, tuple[Job, Job | None]]:
    """Return each function's job, and its pandas or scikit-learn equivalent if there is one."""
    data, new, model = make_table(rows), make_table(2000), Ridge()
    data.to_csv("table.csv", index=False)
    roles = {"id": "id", "time": "date", "site": "site", "x": "x", "y": "y"}
    study = lk.Study(data, "height", FEATURES, **roles)
    X, y, year = data[FEATURES], data["height"], data["date"].dt.year.to_numpy()
    rolling, blocks = lk.rolling_origin(study), lk.spatial_blocks(study, 20_000)
    result, drift = lk.evaluate(study, rolling, model), lk.drift_table(rolling)
    classes = lk.Study(data.assign(tall=y > 0), "tall", FEATURES[:1], **roles)
    classified = lk.evaluate(
        classes, blocks, lk.fixed_model("classification").set_params(n_estimators=2)
    )
    narrow_study = lk.Study(data, "height", FEATURES[:4], **roles)
    sweep = lk.block_size_sweep(study, [5000, 20_000], model, repeats=1)
    curve, area = lk.variogram(study), lk.applicability(narrow_study, blocks, new)
    claims, registry = lk.claim_matrix(result), rolling.registry
    provenance = pd.DataFrame({"feature": FEATURES, "available_timestamp": "2009-01-01"})
    strips = [box(west, 0, west + 1e5, 1e6) for west in np.arange(2e5, 8e5, 1e5)]
    regions = geopandas.GeoDataFrame({"name": list("abcdef")}, geometry=strips, crs=32633)
    xy, grid = data[["x", "y"]].to_numpy(), {"alpha": [1, 10]}

    rolling.save("registry.csv")
    shared = rolling + lk.chronological_holdout(study)  # its training set is also the last origin's
    sweep_folds = [lk.random_folds(study), lk.spatial_blocks(study, 5000), blocks]
    inner_splits = {
        fold: [
            (fold.train.searchsorted(inner.train), fold.train.searchsorted(inner.assess))
            for inner in lk.spatial_blocks(study.restricted_to(fold.train), 20_000)
        ]
        for fold in blocks
    }

    def score_folds(estimator: Any, folds: lk.Folds) -> Any:
        return cross_validate(estimator, X, y, cv=list(folds.split()), scoring=MAE)

    def tune_folds() -> None:
        for fold, splits in inner_splits.items():
            search = GridSearchCV(model, grid, cv=splits, scoring=MAE)
            search.fit(X.iloc[fold.train], y.iloc[fold.train]).predict(X.iloc[fold.assess])

    def build_points() -> geopandas.GeoDataFrame:
        return geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(*xy.T), crs=32633)

    def query_trees() -> list[Any]:
        return [KDTree(xy[a]).query(xy[b]) for a, b in blocks.split()]

    def fit_predict(table: pd.DataFrame) -> pd.Series:
        is_past = table["date"] < "2019"
        fitted = Ridge().fit(table.loc[is_past, FEATURES], table.loc[is_past, "height"])
        return pd.Series(fitted.predict(table.loc[~is_past, FEATURES]), table.loc[~is_past, "id"])

    def split_forward(years: Any) -> list[Any]:
        return [(np.flatnonzero(year < y), np.flatnonzero(year == y)) for y in years]

    jobs: dict[str, tuple[Job, Job | None]] = {
        "read_table": (
            lambda: lk.read_table("table.csv"),
            lambda: pd.read_csv("table.csv", parse_dates=["date"]),
        ),
        "Study": (lambda: lk.Study(data, "height", FEATURES, **roles), None),
        "random_holdout": (
            lambda: lk.random_holdout(study),
            lambda: next(KFold(4, shuffle=True).split(X)),
        ),
        "random_folds": (
            lambda: lk.random_folds(study),
            lambda: list(KFold(shuffle=True).split(X)),
        ),
        "chronological_holdout": (
            lambda: lk.chronological_holdout(study),
            lambda: split_forward([2019]),
        ),
        "rolling_origin": (
            lambda: lk.rolling_origin(study),
            lambda: split_forward(range(2011, 2020)),
        ),
        "leave_group_out": (
            lambda: lk.leave_group_out(study, "year"),
            lambda: list(LeaveOneGroupOut().split(X, groups=year)),
        ),
        "new_site_future": (lambda: lk.new_site_future(study, 10), None),
        "spatial_blocks": (lambda: lk.spatial_blocks(study, 20_000), None),
        "with_buffer": (lambda: lk.with_buffer(blocks, 2000), query_trees),
        "knndm": (lambda: lk.knndm(study, new), None),
        "nndm": (lambda: lk.nndm(study, new), None),
        "Folds.save": (
            lambda: rolling.save("registry.csv"),
            lambda: registry.to_csv("plain.csv", index=False),
        ),
        "Folds.load": (
            lambda: lk.Folds.load(study, "registry.csv"),
            lambda: pd.read_csv("registry.csv"),
        ),
        "evaluate": (
            lambda: lk.evaluate(study, rolling, model).metrics,
            lambda: score_folds(model, rolling),
        ),
        "evaluate, shared training set": (
            lambda: lk.evaluate(study, shared, model).metrics,
            lambda: score_folds(model, shared),
        ),
        "evaluate, default model": (
            lambda: lk.evaluate(study, blocks).metrics,
            lambda: score_folds(lk.fixed_model(), blocks),
        ),
        "compare_models": (
            lambda: lk.compare_models({"weak": model, "strong": Ridge(100)}, rolling),
            lambda: [score_folds(each, rolling) for each in (model, Ridge(100))],
        ),
        "detect_leakage": (
            lambda: lk.detect_leakage(fit_predict, study),
            lambda: fit_predict(data),
        ),
        "nested_tuning": (
            lambda: lk.nested_tuning(study, lambda s: lk.spatial_blocks(s, 20_000), grid, model),
            tune_folds,
        ),
        "block_size_sweep": (
            lambda: lk.block_size_sweep(study, [5000, 20_000], model, repeats=1),
            lambda: [score_folds(model, folds) for folds in sweep_folds],
        ),
        "claim_matrix": (lambda: lk.claim_matrix(result), None),
        "audit_folds": (lambda: lk.audit_folds(rolling), None),
        "audit_features": (lambda: lk.audit_features(rolling, provenance), None),
        "drift_table": (
            lambda: lk.drift_table(rolling),
            lambda: [X.iloc[r].describe() for f in rolling.split() for r in f],
        ),
        "class_results": (lambda: lk.class_results(classified), None),
        "separation": (lambda: lk.separation(blocks), query_trees),
        "variogram": (lambda: lk.variogram(study), None),
        "applicability": (lambda: lk.applicability(narrow_study, blocks, new), None),
        "assign_regions": (
            lambda: lk.assign_regions(data, regions, "name", x="x", y="y", crs=32633),
            lambda: build_points().sjoin(regions),
        ),
        "write_geopackage": (
            lambda: lk.write_geopackage(blocks, f"{rows}.gpkg"),
            lambda: build_points().to_file("plain.gpkg"),
        ),
        "write_report": (lambda: lk.write_report(result, "report.html"), None),
    }
    plot_arguments = {
        "folds": rolling,
        "metrics": result,
        "residuals": result,
        "claims": claims,
        "drift": drift,
    }
    plot_arguments |= {
        "fold_map": blocks,
        "distances": blocks,
        "sweep": sweep,
        "variogram": curve,
        "applicability": area,
    }
    for name, argument in plot_arguments.items():
        plot = getattr(lk, f"plot_{name}")
        jobs[f"plot_{name}"] = (
            lambda plot=plot, argument=argument: plot(argument).encode_png(),
            None,
        )
    return jobs


def time_function(job: Job, reference: Job | None) -> str:
    try:
        times = measure_seconds(*filter(None, (job, reference)))
    except lk.LabkitError:
        return "refused"
    ratios = " ({:.2g}×, {:.2g}×)".format(*times[0] / times[1]) if reference else ""
    return format_milliseconds(times[0, 0]) + ratios


def time_functions(sizes: list[int], only: list[str] | None) -> Iterator[list[str]]:
    yield ["Function, ms (ratios: wall, CPU)", *(f"{rows:,} rows" for rows in sizes)]
    fixed = {"load_fixture": lk.load_fixture, "fixed_model": lk.fixed_model}
    fixed["prepare_data"] = lambda: lk.prepare_data("temporal")
    results: dict[str, list[str]] = {}
    for rows in sizes:
        jobs = build_function_jobs(rows)
        jobs |= {name: (job, None) for name, job in fixed.items() if rows == sizes[0]}
        for name, pair in jobs.items():
            if not only or name.partition(",")[0] in only:
                results.setdefault(name, []).append(time_function(*pair))
    for name, cells in results.items():
        function, comma, variant = name.partition(",")
        yield [f"`{function}`{comma}{variant}", *cells, *[""] * (len(sizes) - len(cells))]


# A child starts with its parent's peak memory on record, so a small process must be the parent.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "labkit", *sys.argv[1:]], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def time_command(*arguments: str, label: str = "") -> list[str]:
    """One run of a command: its wall time, and the peak memory of its largest process."""
    output = subprocess.check_output([sys.executable, "-c", MEASURE, *arguments])
    wall, kilobytes = map(float, output.split())
    return [label or f"`labkit {' '.join(arguments)}`", f"{wall:.3g}", f"{kilobytes / 1024:,.0f}"]


def time_commands(sizes: list[int]) -> Iterator[list[str]]:
    yield ["Command", "Wall, s", "Peak, MB"]
    yield time_command("--help")
    for module in list_bundled_modules():
        write_solution(module, Path(module.name), "student")
        execute_and_save_notebook(Path(module.name, "checkpoint.ipynb"), "The solution")
        for name in ("run", "check", "pack"):
            yield time_command(name, module.name)
    yield time_command("start", "course", "--no-open")
    yield time_command("new", "ponds")
    yield time_command("build", "ponds")
    yield time_command("build", "--check")
    yield time_command("grade", "example", "--module", "temporal", "--out", "marks")
    students = pd.read_csv("marks/gradebook.csv")["student"]
    sheet = {
        "Student": students,
        "ID": students.index + 1,
        "SIS User ID": students,
        "SIS Login ID": "",
        "Section": "A",
        "Portfolio (1)": "",
    }
    possible = pd.DataFrame({"Student": ["Points Possible"], "Portfolio (1)": [100]})
    pd.concat([possible, pd.DataFrame(sheet)])[list(sheet)].to_csv(
        "canvas.csv", index=False, float_format="%g"
    )
    yield time_command(
        "export",
        "canvas",
        "marks",
        "canvas.csv",
        "--column",
        "Portfolio",
        "--partial",
        label="`labkit export canvas`",
    )
    yield time_command("export", "gradescope", "--module", "temporal")
    lk.load_fixture("seoul").to_csv("seoul.csv", index=False)
    roles = [
        "--target",
        "Next_Tmax",
        "--time",
        "Date",
        "--site",
        "station",
        "--exclude",
        "Next_Tmin",
    ]
    yield time_command("validate", "seoul.csv", *roles, label="`labkit validate`, Seoul")
    for rows in sizes:
        make_table(rows).to_csv("table.csv", index=False)
        roles = [
            "--target",
            "height",
            "--time",
            "date",
            "--site",
            "site",
            "--id",
            "id",
            "--x",
            "x",
            "--y",
            "y",
        ]
        yield time_command(
            "validate", "table.csv", *roles, label=f"`labkit validate`, {rows:,} rows"
        )


TIMER = """
import json, time, labkit as lk
times, untimed = {}, lk.check
def timed(name):
    start = time.perf_counter()
    untimed(name)
    times[name] = time.perf_counter() - start
    with open("times.json", "w") as file:
        json.dump(times, file)
lk.check = timed
"""


def time_checkpoints(_: list[int]) -> Iterator[list[str]]:
    """Each `lk.check` of each solved notebook, the first time that it runs in a real kernel."""
    yield ["`check` in", "Median, s", "Slowest, s", "Next slowest, s"]
    for module in list_bundled_modules():
        for source in sorted(module.source.glob("*.py")):
            directory = Path("checkpoints", module.name, source.stem)
            write_solution(module, directory)
            cells = [
                (c["cell_type"], c["source"])
                for c in load_notebook_source(source, solved=True)["cells"]
            ]
            (directory / "n.ipynb").write_text(
                serialize_notebook(create_notebook([("code", TIMER), *cells])), "utf-8"
            )
            execute_and_save_notebook(directory / "n.ipynb", source.name)
            times = pd.read_json(directory / "times.json", typ="series").sort_values(
                ascending=False
            )
            slowest = (f"{value:.2g} (`{name}`)" for name, value in times.head(2).items())
            yield [
                f"{module.name} {source.stem.partition('_')[0]}",
                f"{times.median():.2g}",
                *slowest,
            ]


def predict_wrongly(mistake: str, study: lk.Study, folds: lk.Folds) -> pd.DataFrame:
    """Return the fixed model's predictions table, with one of the `MISTAKES`."""
    model, inputs = lk.fixed_model().set_params(**MISTAKES[mistake]), study.inputs
    if mistake == "Imputed from all rows":
        inputs = inputs.fillna(inputs.mean())
    parts = []
    for fold in folds:
        train = study.rows if mistake == "Fitted on all rows" else fold.train
        model.fit(inputs.iloc[train], study.observed.iloc[train])
        parts.append(model.predict(inputs.iloc[fold.assess]))
    table = lk.evaluate(study, folds).predictions.assign(prediction=np.concatenate(parts))
    return table.assign(residual=table["prediction"] - table["observed"])


def time_explanations(_: list[int]) -> Iterator[list[str]]:
    """The rules of `lk.check("predictions")`. Each case has its own data, so no fit is cached."""
    yield ["Temporal predictions", "First call, CPU s", "Second call, CPU s", "Feedback"]
    module = find_module("temporal")
    rules = [rule for rule in module.rubric.rules if rule.id.startswith("predictions.")]
    designs = lk.random_holdout, lk.chronological_holdout, lk.rolling_origin, lk.new_site_future
    for mistake in MISTAKES:
        study = module.create_work(Path(), mistake).study
        folds = lk.Folds.join(design(study) for design in designs)
        folds.save(module.rubric.registry)
        predict_wrongly(mistake, study, folds).to_csv(module.rubric.predictions, index=False)
        seconds = []
        for _call in range(2):
            start = time.process_time()
            marks = apply_rules(rules, module.create_work(Path(), mistake))
            seconds.append(f"{time.process_time() - start:.2g}")
        yield [mistake, *seconds, marks["predictions.model"].message[:100]]


def main() -> None:
    parts = {
        "commands": time_commands,
        "checkpoints": time_checkpoints,
        "explanations": time_explanations,
        "functions": lambda sizes: time_functions(sizes, options.only),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--only", nargs="+", metavar="FUNCTION", help="time only these functions")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory, contextlib.chdir(temp_directory):
        for part in options.parts:
            for number, cells in enumerate(parts[part](options.rows)):
                print(
                    f"| {' | '.join(cells)} |"
                    + ("" if number else "\n" + "|---" * len(cells) + "|"),
                    flush=True,
                )
            print()


if __name__ == "__main__":
    main()
