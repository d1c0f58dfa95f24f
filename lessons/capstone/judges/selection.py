"""The judge of how the model was chosen: the audit's experiment, in one rerun per design.

`check_refit` shows that the predictions follow from the declaration and the training rows. So the
assessed targets can reach them only through the declaration, which must not change with them.
"""

import numpy as np
import pandas as pd

import labkit as lk
from labkit.checks import Rows, Verdict, Work, depends_on, failed, passed
from labkit.checks.messages import format_list

from ..support.seoul import FORECAST, MODELS, TARGET, candidate_model, list_predictors
from .claim import check_claim, find_claim_designs
from .declaration import DATA_FILE, DECLARATION_FILE, read_choice, read_features

MAX_TRAIN_ROWS = 1500
"""The alternatives are fitted on a sample, since they only have to point away from the choice."""
MAX_DESIGNS = 3
"""Each design that could be the quoted one costs a rerun."""
CHANGE_SD = 3.0
"""The standard deviation, in °C, of the part of the perturbed targets that favours other models."""


@depends_on(check_claim)
def check_selection(work: Work) -> Verdict:
    """Check that the declared model and features do not depend on the assessed targets."""
    _read_selection(work)  # an invalid declaration is reported before any error in the registry
    if not (designs := find_claim_designs(work)):
        return failed("No design tests your claim, so there are no assessed rows.", inherited=True)
    # Two designs can have the same MAE by chance. The figure is valid if either is independent.
    for design in designs[:MAX_DESIGNS]:
        if (verdict := _check_design(work, design)).status != "fail":
            break
    return verdict


def _check_design(work: Work, design: str) -> Verdict:
    """Rerun the notebook with other targets in the rows that `design` assesses."""
    declared, rows = _read_selection(work), _get_assessed_rows(work, design)
    # Where nothing reruns, `rerun` blocks this rule, and the fits would be wasted.
    rerun = work.rerun({DATA_FILE: perturb_targets(work, design)} if work.run_notebook else {})
    try:
        actual = _read_selection(rerun)
        # An unseeded search varies by itself, and a split may be stratified by the target.
        if actual == declared or actual == (declared := _read_selection(work.rerun({}))):
            return passed()
    except lk.LabkitError as error:
        return Verdict("needs_human", f"Your instructor checks how you chose the model. {error}")
    try:
        if not np.array_equal(_get_assessed_rows(rerun, design), rows):
            message = "Your split changes with the targets, so your instructor checks this."
            return Verdict("needs_human", message)
    except (lk.LabkitError, KeyError):
        pass  # the notebook stopped after its declaration
    change = f"the {actual[0]} model, not {declared[0]}"
    if actual[0] == declared[0]:
        change = f"other features ({format_list(sorted(actual[1] ^ declared[1]))})"
    return failed(
        f"With other values of {TARGET} in the rows that {design} assesses, your notebook writes "
        f"{change}, to {DECLARATION_FILE}. So those rows helped to choose the model, and its score "
        "on them flatters. Compare models on rows that the design never assesses."
    )


def perturb_targets(work: Work, design: str) -> pd.DataFrame:
    """Return the table with assessed targets on which the alternatives beat the declared model.

    Arbitrary values would often leave the same winner, and need several reruns.
    """
    table, (name, features) = work.tables[DATA_FILE], _read_selection(work)
    rows, train = _get_assessed_rows(work, design), next(iter(work.registry.folds[design])).train
    sample = train[:: len(train) // MAX_TRAIN_ROWS + 1]

    def predict_rows(model: str, columns: set[str]) -> np.ndarray:
        trainer = work.refitter.build_trainer(candidate_model(model), table[sorted(columns)])
        return work.refitter.predict_rows(sample, rows, trainer).prediction

    predictors = set(list_predictors(table))
    if name == "fixed" and np.isin(train, rows).all():
        # Trees that train on these targets would learn any pattern, so give them noise to overfit.
        is_large = len(features) > len(predictors) / 2
        values = predict_rows("ridge", {FORECAST} if is_large else predictors)
        change = np.random.RandomState(0).normal(size=len(rows))
    else:
        alternatives = [(other, features) for other in MODELS if other != name]
        alternatives += [(name, other) for other in ({FORECAST}, predictors) if other != features]
        values = predict_rows(name, features)
        steps = np.array([predict_rows(*alternative) - values for alternative in alternatives])
        # The smallest change that goes as far as each alternative does, in its direction.
        change = np.linalg.lstsq(steps, (steps**2).sum(axis=1), rcond=None)[0]
    values += change * CHANGE_SD / max(np.sqrt(np.mean(change**2)), 1e-9)
    targets = table[TARGET].to_numpy(copy=True)
    targets[rows] = values.clip(table[TARGET].min(), table[TARGET].max()).round(1)
    return table.assign(**{TARGET: targets})


def _read_selection(work: Work) -> tuple[str, set[str]]:
    return read_choice(work, "model", MODELS), set(read_features(work))


def _get_assessed_rows(work: Work, design: str) -> Rows:
    return np.unique(np.concatenate([fold.assess for fold in work.registry.folds[design]]))
