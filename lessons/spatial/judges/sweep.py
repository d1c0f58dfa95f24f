"""Judges of the block-size sweep."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from labkit import Folds, LabkitError
from labkit.checks import Verdict, Violation, Work, depends_on, failed, predictions, tally
from labkit.checks.messages import describe_rows, format_distance, format_list
from labkit.checks.spatial import find_split_blocks, partition_rows
from labkit.checks.tables import (
    encode_labels,
    find_column,
    locate_ids,
    require_column,
    select_keyed_rows,
    slugify_name,
)

from ..support.chips import SIDE
from .common import is_close, read_metres, read_scores, select_violation
from .layout import check_block_design, check_shuffled_chips, has_split_blocks

SWEEP, SWEEP_RUNS = "sweep.csv", "sweep_predictions.csv"
MAX_SIZES, MAX_REFITS_PER_SIZE = 20, 10


def read_sweep_predictions(work: Work) -> pd.DataFrame:
    """Return `size`, `seed`, `fold`, `row`, `prediction` and `correct`, sorted by row."""
    table = work.table(SWEEP_RUNS, text=["fold"])
    sizes, seeds = read_metres(table, "block_size", SWEEP_RUNS), find_column(table, "seed")
    folds, labels = (
        encode_labels(require_column(table, name, SWEEP_RUNS)) for name in ("fold", "prediction")
    )
    if not sizes.between(0, SIDE).all() or folds.isna().any() or labels.isna().any():
        raise LabkitError(
            f"Each line of {SWEEP_RUNS} needs a fold, a prediction and a block size in metres, "
            "which is 0 for random folds."
        )
    try:
        rows = locate_ids(work.study, table)
    except LabkitError as error:
        raise LabkitError(f"In {SWEEP_RUNS}: {error}") from error
    class_codes = {name: code for code, name in enumerate(work.study.observed.cat.categories)}
    codes = labels.map(lambda name: class_codes.get(slugify_name(name), -1)).astype(int)
    runs = pd.DataFrame({"size": sizes, "fold": folds, "row": rows, "prediction": codes})
    runs["seed"] = 0 if seeds is None else encode_labels(seeds).cat.codes
    return runs.assign(correct=codes == work.refitter.target[rows]).sort_values("row")


@depends_on(check_block_design, predictions.model)
def check_sweep_runs(work: Work) -> Verdict:
    runs = work.evaluate(read_sweep_predictions)
    sizes = np.unique(runs["size"])
    if len(sizes) > MAX_SIZES:
        return failed(f"The sweep has {len(sizes):,} sizes, and at most {MAX_SIZES} are marked.")
    violations = [
        select_violation(list(_find_violations(work, size, size_runs, sizes)))
        for size, size_runs in runs.groupby("size")
    ]
    if len(sizes) < 5 or sizes[0] > 0 or sizes[1] > 2000 or sizes[-1] < 20_000:
        own = [None if each and each.inherited else each for each in violations]
        return failed(
            f"The sweep has {format_list(map(format_distance, sizes), 8)}. It needs five sizes or "
            "more, among them 0, one above 0 and up to 2 km, and one of 20 km or more.",
            tally(own).share / 2,
        )
    fold_counts = runs.drop_duplicates(["size", "seed", "fold"])["size"].value_counts()
    note = f"The {MAX_REFITS_PER_SIZE} largest folds of each size match a refit."
    return tally(violations, note if fold_counts.max() > MAX_REFITS_PER_SIZE else "")


def _find_violations(
    work: Work, size: float, runs: pd.DataFrame, sizes: np.ndarray
) -> Iterator[Violation]:
    """Yield the violations in the runs of one block size."""
    study, prefix, submitted = work.study, f"At size {format_distance(size)},", []
    for _, run in runs.groupby("seed"):
        labels, names = pd.factorize(run["fold"], sort=True)
        if len(names) < 2 or not np.array_equal(run["row"], study.rows):
            yield Violation(
                f"{prefix} each chip needs exactly one prediction, from two folds or more."
            )
            return
        folds = Folds(study, partition_rows(study, prefix, labels, list(names)))
        submitted += [(fold, run["prediction"].to_numpy()[fold.assess]) for fold in folds]
        if not size and (message := check_shuffled_chips(folds)):
            yield Violation(message)
        if size and (findings := find_split_blocks(folds, size)):
            inherited = has_split_blocks(work)
            yield Violation(findings[0].message, inherited=inherited, leak=not inherited)
    # Small blocks are so many that no random assignment of them keeps all the larger ones whole.
    for larger in sizes[sizes >= 2 * size] if 0 < size <= 10_000 else ():
        if not find_split_blocks(folds, larger):
            yield Violation(
                f"{prefix} the folds keep whole blocks of {format_distance(larger)}. "
                "Use each size in turn."
            )
    submitted.sort(key=lambda pair: -len(pair[0].assess))
    for fold, predicted in submitted[:MAX_REFITS_PER_SIZE]:
        if (differs := predicted != work.refitter.predict(fold)).any():
            yield Violation(
                f"{fold} differs from a refit on all the other folds for "
                f"{describe_rows(study, fold.assess[differs])}. Each fold needs `chip_model()`, "
                "fitted on all the other folds and on nothing else.",
                inherited=work.fails(predictions.model),
            )
            return


def check_sweep_scores(work: Work) -> Verdict:
    # Sizes are matched to the metre, since either file may have rounded them.
    runs, table = work.evaluate(read_sweep_predictions).round({"size": 0}), work.table(SWEEP)
    pooled = runs.groupby("size")["correct"].mean()
    by_fold = runs.groupby(["size", "seed", "fold"], observed=True)["correct"].mean()
    sizes = read_metres(table, "block_size", SWEEP).round()
    scores = read_scores(select_keyed_rows(table, sizes, pooled.index, SWEEP), "accuracy", SWEEP)
    messages = [
        None
        if is_close(score, pooled[size]) or is_close(score, by_fold[size].mean())
        else f"{SWEEP} gives {score:.3g} at size {format_distance(size)}, but {SWEEP_RUNS} gives "
        f"{pooled[size]:.3g}."
        for size, score in scores.items()
    ]
    extra_sizes = sorted(set(sizes.dropna()) - set(pooled.index))
    messages += [f"Size {format_distance(s)} has a score, but no predictions." for s in extra_sizes]
    return tally(messages)
