"""Judges of the nested tuning."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from labkit import Folds, LabkitError, audit_folds
from labkit.checks import (
    Fold,
    Verdict,
    Work,
    depends_on,
    failed,
    passed,
    predictions,
    registry,
    tally,
)
from labkit.checks.messages import describe_rows, pluralize
from labkit.checks.spatial import find_split_blocks, intersect_rows
from labkit.checks.tables import parse_numbers, require_column, select_keyed_rows

from ..support.chips import chip_model
from .common import collect_rows, is_close, is_reproduced, read_scores
from .layout import check_block_design, get_blocked_folds, has_split_blocks, read_design

TUNING, INNER = "tuning.csv", "tuning_registry.csv"
DEPTHS = (2, 4, 6)


def read_nested_folds(work: Work) -> tuple[Fold, Folds]:
    """Return the outer fold that contains most of the inner folds' rows, and the inner folds."""
    inner = registry.load_folds(work.table(INNER, text=["fold"]), work.study, INNER)
    if len(inner.designs) > 1 or not 2 <= len(inner) <= 10:
        raise LabkitError(
            f"{INNER} has {pluralize(len(inner), 'fold')} in "
            f"{pluralize(len(inner.designs), 'design')}. "
            "It needs 2 to 10 in one design, inside one outer fold."
        )
    rows = collect_rows(inner, "train", "assess")
    outer = max(get_blocked_folds(work), key=lambda fold: len(intersect_rows(rows, fold.train)))
    return outer, inner.named("inner")


@depends_on(check_block_design, registry.roles)
def check_inner_folds(work: Work) -> Verdict:
    """Rows from outside the outer training set, and split blocks, are leaks and earn nothing."""
    study, (outer, inner) = work.study, work.evaluate(read_nested_folds)
    rows = collect_rows(inner, "train", "assess")
    outside = np.setdiff1d(rows, outer.train)
    if len(assessed := intersect_rows(outside, outer.assess)):
        return failed(
            f"The inner folds use {describe_rows(study, assessed)} that {outer} assesses. That is "
            "tuning on the reported fold: split only its training chips."
        )
    if len(outside):
        return failed(
            f"The inner folds use {describe_rows(study, outside)} that {outer} keeps out of "
            "training, so the choice leans on its assessed chips' neighbours."
        )
    # A row in both roles splits its block, so this finds that leak too.
    splits = find_split_blocks(inner, work.evaluate(read_design)[0])
    has_overlap = any(len(intersect_rows(fold.train, fold.assess)) for fold in inner)
    if splits and (has_overlap or not has_split_blocks(work)):
        return failed(f"In {INNER}, {splits[0].message}")
    # A buffer is optional in the inner folds, so its width is not marked.
    if findings := [each for each in audit_folds(inner).findings if each.check != "buffer"]:
        return failed(f"In {INNER}, {findings[0].message}", 0.25)
    if len(unused := np.setdiff1d(outer.train, rows)):
        return failed(f"No inner fold uses {describe_rows(study, unused)} that train {outer}.", 0.5)
    if splits:
        return failed(f"In {INNER}, {splits[0].message}", inherited=True)
    if len(assessed := intersect_rows(rows, outer.assess)):
        message = f"The inner folds use {describe_rows(study, assessed)} that {outer} assesses."
        return failed(message, inherited=True)
    return passed(f"They lie within the training chips of {outer}.")


@depends_on(predictions.model, check_inner_folds, check_block_design, registry.roles)
def check_tuning(work: Work) -> Verdict:
    (outer, inner), table = work.evaluate(read_nested_folds), work.table(TUNING)
    depths = parse_numbers(require_column(table, "max_depth", TUNING))
    table = select_keyed_rows(table, depths, DEPTHS, TUNING)
    scores = [read_scores(table, f"{level}_accuracy", TUNING) for level in ("inner", "outer")]
    if not all(len(fold.train) and len(fold.assess) for fold in (outer, *inner)):
        return tally([])
    inherited = None
    for verdict in _find_tuning_errors(work, outer, inner, *scores):
        if verdict.excused_share is None:
            return verdict
        inherited = inherited or verdict
    return inherited or passed()


def _find_tuning_errors(
    work: Work, outer: Fold, inner: Folds, inner_scores: pd.Series, outer_scores: pd.Series
) -> Iterator[Verdict]:
    def compare_predictions(fold: Fold, depth: float) -> np.ndarray:
        predicted = work.refitter.predict(fold, chip_model(int(depth)))
        return predicted == work.refitter.target[fold.assess]

    uses_other_model = work.fails(predictions.model)
    for depth, score in inner_scores.items():
        correct = [compare_predictions(fold, depth) for fold in inner]
        pooled, mean = np.concatenate(correct).mean(), np.mean([each.mean() for each in correct])
        if is_close(score, pooled) or is_close(score, mean):
            continue
        if is_reproduced(inner_scores, [compare_predictions(outer, d).mean() for d in DEPTHS]):
            yield failed(
                f"The inner accuracies match each depth's score on the chips that {outer} "
                "assesses. That is tuning on the reported fold: score them on the inner folds."
            )
        yield failed(
            f"At max_depth={depth:g} the inner accuracy is given as {score:.3g}, but a refit on "
            f"the folds of {INNER} gives {pooled:.3g}.",
            inherited=uses_other_model,
        )
    if outer_scores.count() != 1:
        yield failed(
            f"{TUNING} has an outer accuracy for {pluralize(outer_scores.count(), 'depth')}. Give "
            "it for the winner alone: comparing depths on the outer fold would be tuning on it.",
            0.5,
        )
        return
    depth, reported = int(outer_scores.idxmax()), outer_scores.max()
    if not inner_scores[depth] >= inner_scores.max():
        accuracies = {each: compare_predictions(outer, each).mean() for each in DEPTHS}
        is_optimistic = bool(accuracies[depth] == max(accuracies.values()))
        yield failed(
            f"max_depth={depth} is reported, but max_depth={inner_scores.idxmax():g} won the inner "
            "folds."
            + f" It has the best score on {outer}, so that score is optimistic."
            * is_optimistic,
            0 if is_optimistic else 0.25,
        )
    if not is_close(reported, expected := compare_predictions(outer, depth).mean()):
        # Rows outside the outer training set, or with two roles, make the outer fold ambiguous.
        is_ambiguous = len(np.setdiff1d(collect_rows(inner, "train", "assess"), outer.train))
        is_ambiguous = is_ambiguous or len(intersect_rows(outer.train, outer.assess))
        is_inner_score = is_reproduced(reported, inner_scores[depth])
        yield failed(
            f"The outer accuracy is given as {reported:.3g}, but max_depth={depth} scores "
            f"{expected:.3g} on {outer}."
            + " You gave the inner score, which won the contest and so flatters."
            * is_inner_score,
            0.5,
            inherited=bool(is_ambiguous or uses_other_model or work.fails(registry.roles)),
        )
