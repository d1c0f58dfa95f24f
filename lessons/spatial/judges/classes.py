"""Judges of the results for each class."""

import numpy as np
import pandas as pd

from labkit.checks import (
    NotAttemptedError,
    Verdict,
    Violation,
    Work,
    depends_on,
    failed,
    passed,
    predictions,
    tally,
)
from labkit.checks.tables import (
    find_column,
    normalize_design_name,
    require_column,
    select_keyed_rows,
    slugify_name,
)

from ..support.chips import CLASSES, TARGET
from .common import BLOCKS, is_close, is_reproduced, read_scores
from .layout import check_block_design, resolve_blocked_folds

CLASS_RESULTS = "class_results.csv"


def get_rare_class(work: Work) -> str:
    """The generator confines one class to two patches, and spreads the rest over the whole map."""
    return str(work.study.observed.value_counts().idxmin())


def read_class_results(work: Work) -> pd.DataFrame:
    """Return `class`, `recall` and `measured` for the rows of the blocked design."""
    table = work.table(CLASS_RESULTS, text=True)
    if (designs := find_column(table, "design")) is not None:
        table = table[designs.map(normalize_design_name) == BLOCKS]
    if find_column(table, "class") is None:  # as after a groupby on the target
        table = table.rename(columns={TARGET: "class"})
    names, status = (
        require_column(table, name, CLASS_RESULTS).map(slugify_name) for name in ("class", "status")
    )
    recall = read_scores(table, "recall", CLASS_RESULTS)
    measured = ~status.astype(str).str.contains("unmeasured|not_measured")
    return pd.DataFrame({"class": names, "recall": recall, "measured": measured})


def collect_predictions(work: Work, *, refit: bool = False) -> pd.DataFrame:
    """Return the blocked predictions, submitted or refitted, with whether each is correct."""
    if refit:
        folds = (f for f in work.evaluate(resolve_blocked_folds) if len(f.train) and len(f.assess))
        parts = [(fold.assess, work.refitter.predict(fold)) for fold in folds]
    else:
        submitted = (fold for fold in work.predictions.folds if fold.design == BLOCKS)
        parts = [(fold.rows, fold.values["prediction"].to_numpy()) for fold in submitted]
    if not parts:
        raise NotAttemptedError(f"There are no predictions for {BLOCKS} yet.")
    rows, codes = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    columns = {
        "class": work.study.observed.to_numpy()[rows],
        "predicted": pd.Series(codes).map(dict(enumerate(work.study.observed.cat.categories))),
        "fold": np.repeat(range(len(parts)), [len(part) for part, _ in parts]),
        "correct": codes == work.refitter.target[rows],
    }
    return pd.DataFrame(columns)[~np.isnan(codes)]


@depends_on(predictions.coverage, predictions.aligned, predictions.model, check_block_design)
def check_class_recalls(work: Work) -> Verdict:
    table, submitted = work.evaluate(read_class_results), work.evaluate(collect_predictions)
    names = [name for name in CLASSES if name != get_rare_class(work)]
    table = select_keyed_rows(table, table["class"], names, f"For {BLOCKS}, {CLASS_RESULTS}")
    expected = submitted.groupby("class")["correct"].mean().reindex(names)
    cause = _explain_recalls(table.loc[table["measured"], "recall"], submitted)

    def find_violation(name: str) -> Violation | None:
        if not table.loc[name, "measured"]:
            return Violation(f"{name} is called unmeasured, but it occurs in many separate places.")
        if is_close(recall := table.loc[name, "recall"], expected[name]):
            return None
        # A recall from a correct fit differs only because of an error in the predictions file.
        refitted = collect_predictions(work, refit=True).groupby("class")["correct"].mean()
        return Violation(
            f"The recall of {name} is given as {recall:.3g}, but your {BLOCKS} predictions give "
            f"{expected[name]:.3g}.{cause}",
            inherited=is_close(recall, refitted.get(name, np.nan)),
        )

    return tally([find_violation(name) for name in names])


def _explain_recalls(recalls: pd.Series, submitted: pd.DataFrame) -> str:
    """Return the mistake that reproduces all of `recalls`, if exactly one does."""
    correct = submitted["correct"]
    by_fold = correct.groupby([submitted["class"], submitted["fold"]]).mean()
    candidates = {
        " Those are means over the folds; pool their chips instead.": by_fold.groupby(
            "class"
        ).mean(),
        " Those are precisions. Recall divides by the chips that truly are of the class.": (
            correct.groupby(submitted["predicted"]).mean()
        ),
    }
    causes = [
        cause
        for cause, scores in candidates.items()
        if is_reproduced(recalls, scores.reindex(recalls.index))
    ]
    return causes[0] if len(causes) == 1 else ""


@depends_on(check_class_recalls)
def check_rare_class(work: Work) -> Verdict:
    table, submitted, rare = (
        work.evaluate(read_class_results),
        work.evaluate(collect_predictions),
        get_rare_class(work),
    )
    reason = "It occurs in fewer than three separate places, so list it with the status unmeasured."
    if (rare_rows := table[table["class"] == rare]).empty:
        return failed(f"{CLASS_RESULTS} leaves out {rare}, so a reader sees no gap. {reason}")
    if rare_rows["measured"].any():
        return failed(f"{CLASS_RESULTS} presents {rare} as measured. {reason}")
    recalls = submitted.groupby("class")["correct"].mean()
    valid_means = (recalls.drop(rare, errors="ignore").mean(), submitted["correct"].mean())
    for name, value, _ in table[~table["class"].isin(CLASSES)].itertuples(index=False):
        if is_close(value, recalls.mean()) and not any(is_close(value, m) for m in valid_means):
            return failed(
                f"The row '{name}' is the mean recall of all the classes, so it averages {rare} "
                "away: an unmeasured class has no recall to add. Remove the row.",
                0.5,
            )
    if rare_rows["recall"].notna().any():
        message = f"{rare} is rightly called unmeasured, so leave its recall empty."
        return failed(message, 0.5, inherited=work.fails(check_class_recalls))
    return passed()
