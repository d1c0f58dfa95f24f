"""Time labkit's spatial tools beside their peers, and print a Markdown table.

    pip install -r benchmarks/requirements-spatial.txt
    python benchmarks/spatial.py [--parts blocks buffer ...] [--rows 10000 ...]

Every time is CPU seconds, from a DataFrame to the finished result, so making the `Study` counts.
It is the best of as many runs as fit in two seconds. Memory is the peak of a fresh process,
imports included.
"""

import argparse
import multiprocessing
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import labkit as lk

SIDE, BLOCK, BUFFER, FOLDS = 600_000, 20_000, 2000, 5
Splits = list[tuple[np.ndarray, np.ndarray]]
ResultRow = tuple[str, float, str, float | None, int | None, str]
"""The job, labkit's time, the peer, its time, the ratio aimed for, and a check of the result."""


def make_points(rows: int, layout: str) -> pd.DataFrame:
    """Points in a square of 600 km, with four patchy classes of unequal size and a smooth field."""
    rng = np.random.default_rng(rows)
    xy = rng.uniform(0, SIDE, (rows, 2))
    if layout == "clustered":
        xy = xy[rng.integers(0, 125, rows)] + rng.normal(0, 4000, (rows, 2))
    field = np.sin(xy[:, 0] / 23_000) + np.cos(xy[:, 1] / 31_000) + rng.normal(0, 0.3, rows)
    cover = np.digitize(field, [-0.3, 0.8, 1.7])
    return pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "z": field, "cover": cover})


@cache
def make_targets() -> pd.DataFrame:
    """A grid of 2,500 prediction points."""
    return pd.DataFrame(product(np.linspace(0, SIDE, 50), repeat=2), columns=["x", "y"])


def measure_time(job: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The job's best time, and its result."""
    times: list[float] = []
    while sum(times) < 2 and len(times) < 50:
        start = time.process_time()
        result = job(*arguments)
        times.append(time.process_time() - start)
    return min(times), result


def measure_in_new_process(job: Callable[[Any], Any], data: Any) -> tuple[float, str]:
    """The time and the peak resident memory of a new process that does only this job (Linux)."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_run_and_read_peak, (job, data))


def _run_and_read_peak(job: Callable[[Any], Any], data: Any) -> tuple[float, str]:
    if isinstance(data, pd.DataFrame):
        job(data.head(500))  # so that imports are not timed
    seconds = measure_time(job, data)[0]
    kilobytes = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return seconds, f"{kilobytes / 1024:.0f} MB"


def run_labkit_blocks(data: pd.DataFrame, buffer: float = 0) -> Splits:
    return list(lk.spatial_blocks(lk.Study(data, x="x", y="y"), BLOCK, FOLDS, buffer).split())


def run_labkit_stratified(data: pd.DataFrame) -> Splits:
    study = lk.Study(data, "cover", x="x", y="y", task="classification")
    return list(lk.spatial_blocks(study, BLOCK, FOLDS, stratify=True).split())


def run_labkit_variogram(data: pd.DataFrame) -> Any:
    return lk.variogram(lk.Study(data, "z", x="x", y="y"), max_points=len(data))


def run_labkit_knndm(data: pd.DataFrame) -> float:
    return lk.knndm(lk.Study(data, x="x", y="y"), make_targets(), FOLDS).info["W"]


def run_labkit_nndm(data: pd.DataFrame) -> float:
    return lk.nndm(lk.Study(data, x="x", y="y"), make_targets()).info["W"]


def run_labkit_globe(data: pd.DataFrame) -> Any:
    """Spread the points over the sphere, and measure the separation of buffered blocks."""
    degrees = pd.DataFrame({"x": data["x"] / SIDE * 340 - 170, "y": data["y"] / SIDE * 160 - 80})
    study = lk.Study(degrees, x="x", y="y", crs=4326)
    return lk.separation(lk.spatial_blocks(study, 1_000_000, FOLDS, 100_000))


def run_labkit_lags(data: pd.DataFrame) -> Any:
    """Treat the points as an irregular panel, and compute lags and purged folds."""
    days = pd.to_timedelta(data["x"] // 200, "D")
    table = data.assign(date=pd.Timestamp("2010") + days, site=np.arange(len(data)) % 200)
    study = lk.Study(table, "z", ["y"], time="date", site="site", horizon="30D")
    return lk.make_lags(study, [1, "1Y"]), lk.rolling_origin(study)


def run_labkit_raster(path: Path) -> float:
    features = np.random.default_rng(0).normal(size=(2000, 3))
    study = lk.Study(pd.DataFrame(features, columns=["band_1", "band_2", "band_3"]))
    return lk.write_applicability(study, None, path, path.with_name("area.tif"))


def run_verde_blocks(data: pd.DataFrame) -> Splits:
    from verde import BlockKFold

    splitter = BlockKFold(spacing=BLOCK, n_splits=FOLDS, shuffle=True, random_state=0)
    return list(splitter.split(data[["x", "y"]].to_numpy()))


def run_sklearn_stratified(data: pd.DataFrame) -> Splits:
    from sklearn.model_selection import StratifiedGroupKFold

    blocks = (np.floor(data["x"] / BLOCK) * 1000 + np.floor(data["y"] / BLOCK)).to_numpy(int)
    return list(StratifiedGroupKFold(FOLDS).split(data, data["cover"], blocks))


def run_kdtree_buffer(data: pd.DataFrame) -> Splits:
    """The same blocks, then a tree of each fold's assessed rows, searched only to the buffer."""
    from scipy.spatial import cKDTree

    xy, splits = data[["x", "y"]].to_numpy(), []
    for train, assess in run_labkit_blocks(data):
        distances = cKDTree(xy[assess]).query(xy[train], distance_upper_bound=BUFFER)[0]
        splits.append((train[np.isinf(distances)], assess))
    return splits


def run_gstools_variogram(data: pd.DataFrame, cutoff: float) -> np.ndarray:
    from gstools import vario_estimate

    edges = np.linspace(0, cutoff, 16)
    return vario_estimate((data["x"], data["y"]), data["z"], edges, return_counts=True)[2]


def run_cast(design: str, data: pd.DataFrame, rscript: str) -> list[float] | None:
    """CAST's time and W for `design`, or None where it cannot run."""
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory, "points.csv"), Path(directory, "targets.csv")]
        data.to_csv(files[0], index=False)
        make_targets().to_csv(files[1], index=False)
        command = [rscript, Path(__file__).with_name("spatial_cast.R"), design, *files]
        try:
            output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            return None
    return [float(word) for word in output.split()[-2:]]


def measure_imbalance(splits: Splits, labels: np.ndarray) -> float:
    """The standard deviation of a label's share across folds, averaged over the labels."""
    totals = np.bincount(labels)
    shares = [np.bincount(labels[assess], minlength=len(totals)) / totals for _, assess in splits]
    return float(np.std(shares, axis=0).mean())


def benchmark_splitter(part: str, options: argparse.Namespace) -> Iterator[ResultRow]:
    run_labkit, name, peer, target_ratio = {
        "blocks": (run_labkit_blocks, "verde BlockKFold", run_verde_blocks, 10),
        "stratified": (run_labkit_stratified, "StratifiedGroupKFold", run_sklearn_stratified, 3),
        "buffer": (
            partial(run_labkit_blocks, buffer=BUFFER),
            "a cKDTree per fold",
            run_kdtree_buffer,
            2,
        ),
    }[part]
    for rows, layout in product(options.rows, ("clustered", "uniform")):
        data = make_points(rows, layout)
        peer(data.head(2000))  # so that imports are not timed
        (labkit_time, actual), (peer_time, expected) = (
            measure_time(run_labkit, data),
            measure_time(peer, data),
        )
        if part == "buffer":
            same = all(np.array_equal(a[0], b[0]) for a, b in zip(actual, expected, strict=True))
            check = "same rows" if same else "DIFFERENT ROWS"
        else:
            labels = data["cover"].to_numpy() * (part == "stratified")
            check = f"imbalance {measure_imbalance(actual, labels):.1e}"
            check += f" against {measure_imbalance(expected, labels):.1e}"
        yield f"{part}, {rows:,} {layout}", labkit_time, name, peer_time, target_ratio, check


def benchmark_variogram(part: str, options: argparse.Namespace) -> Iterator[ResultRow]:
    for layout in ("clustered", "uniform"):
        data = make_points(20_000, layout)
        run_labkit_variogram(data.head(200))  # so that imports are not timed
        labkit_time, result = measure_time(run_labkit_variogram, data)
        run_gstools_variogram(data.head(200), result.cutoff)
        peer_time, counts = measure_time(run_gstools_variogram, data, result.cutoff)
        same = (
            "same counts" if np.array_equal(counts, result.table["pairs"]) else "DIFFERENT COUNTS"
        )
        check = f"{same}, {measure_in_new_process(run_labkit_variogram, data)[1]}"
        yield f"variogram, 20,000 {layout}", labkit_time, "gstools", peer_time, 10, check


CAST_JOBS = {"knndm": (run_labkit_knndm, (1000, 4000)), "nndm": (run_labkit_nndm, (250, 500))}


def benchmark_cast(part: str, options: argparse.Namespace) -> Iterator[ResultRow]:
    for design, (job, row_counts) in CAST_JOBS.items():
        for rows, layout in product(row_counts, ("clustered", "uniform")):
            data = make_points(rows, layout)
            seconds, w = measure_time(job, data)
            cast = run_cast(design, data, options.rscript)
            check = f"W {w:.3f} against {cast[1]:.3f}" if cast else "CAST could not be run"
            yield f"{design}, {rows:,} {layout}", seconds, "CAST", cast and cast[0], 20, check


SCALING_JOBS = {
    "knndm": (run_labkit_knndm, 100_000),
    "nndm": (run_labkit_nndm, 5000),
    "globe": (run_labkit_globe, 20_000),
    "lags": (run_labkit_lags, 100_000),
}


def benchmark_scaling(part: str, options: argparse.Namespace) -> Iterator[ResultRow]:
    job, usual_count = SCALING_JOBS[part]
    for rows in (usual_count, 10 * usual_count):
        seconds, memory = measure_in_new_process(job, make_points(rows, "clustered"))
        yield f"{part}, {rows:,} clustered", seconds, "", None, None, memory


def benchmark_raster(part: str, options: argparse.Namespace) -> Iterator[ResultRow]:
    import rasterio

    for side in (1000, 3163):
        with tempfile.TemporaryDirectory() as directory:
            path, grid = Path(directory, "cells.tif"), rasterio.Affine(10, 0, 4e5, 0, -10, 5e6)
            with rasterio.open(path, "w", "GTiff", side, side, 3, 32633, grid, "float32") as file:
                file.write(np.random.default_rng(1).standard_normal((3, side, side), np.float32))
            seconds, memory = measure_in_new_process(run_labkit_raster, path)
        yield f"applicability, {side**2:,} cells", seconds, "", None, None, memory


def main() -> None:
    parts = dict.fromkeys(("blocks", "stratified", "buffer"), benchmark_splitter)
    parts |= {"variogram": benchmark_variogram, "cast": benchmark_cast, "raster": benchmark_raster}
    parts |= dict.fromkeys(SCALING_JOBS, benchmark_scaling)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--rscript", default="Rscript", help="the R that runs CAST")
    options = parser.parse_args()
    print("| Job | labkit (s) | Peer | Peer (s) | Ratio | Aim | Check |")
    print("|---|--:|---|--:|--:|--:|---|")
    for part in options.parts:
        for job, labkit_time, peer, peer_time, target_ratio, check in parts[part](part, options):
            against = (
                f"{peer_time:.3g} | {peer_time / labkit_time:.1f}× | {target_ratio}×"
                if peer_time
                else " | | "
            )
            print(f"| {job} | {labkit_time:.3g} | {peer} | {against} | {check} |", flush=True)


if __name__ == "__main__":
    main()
