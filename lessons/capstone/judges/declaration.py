"""The declared claim, model and features, and the judges that hold the predictions to them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import labkit as lk
from labkit.checks import Verdict, Work, depends_on, failed, passed, predictions, registry
from labkit.checks.messages import format_list, format_suggestion, pluralize
from labkit.checks.tables import slugify_name

from ..support.seoul import LEAK, MODELS, TARGET, candidate_model, list_predictors

DATA_FILE, DECLARATION_FILE = "seoul_temperature.csv", "deployment.json"
CLAIMS = (
    "known_site_represented_time",
    "known_site_future",
    "new_site_represented_time",
    "new_site_future",
)
LEAK_CAUSE = f"extra_feature:{LEAK}"


def read_choice(work: Work, key: str, choices: Sequence[str]) -> str:
    """Return the declared value of `key`, which must be one of `choices`."""
    value = slugify_name(_read_declaration(work).get(key, ""))
    if value not in choices:
        suggestion = format_suggestion(value, choices)
        raise lk.LabkitError(f"{DECLARATION_FILE} has the {key} '{value}'. {suggestion}")
    return value


def read_features(work: Work) -> list[str]:
    """Return the declared features, spelled as in the table."""
    names = _read_declaration(work).get("features")
    if not names or not isinstance(names, list):
        raise lk.LabkitError(
            f"{DECLARATION_FILE} needs a list of features, from the table's predictors."
        )
    columns = {
        slugify_name(name): name for name in [*list_predictors(work.tables[DATA_FILE]), LEAK]
    }
    if unknown := [name for name in names[:100] if slugify_name(name) not in columns]:
        raise lk.LabkitError(
            f"{DECLARATION_FILE} lists {format_list(unknown)}, which cannot be features. "
            "Choose among the table's predictors."
        )
    return list(dict.fromkeys(columns[slugify_name(name)] for name in names[:100]))


def build_study(work: Work) -> lk.Study:
    """Return the study of the declared features, or of all predictors if they are invalid."""
    table = work.tables[DATA_FILE]
    try:
        features = read_features(work)
    except lk.LabkitError:
        features = list_predictors(table)  # the registry can be checked without them
    return lk.Study(table, TARGET, features, id="record_id", time="Date", site="station")


def build_model(work: Work) -> Any:
    """Return the declared model."""
    read_features(work)  # if they are invalid, a refit would use the study's fallback features
    return candidate_model(read_choice(work, "model", MODELS))


def check_declaration(work: Work) -> Verdict:
    """Check that the claim, the model and the features are valid."""
    claim, model = read_choice(work, "claim", CLAIMS), read_choice(work, "model", MODELS)
    feature_count = pluralize(len(read_features(work)), "feature")
    return passed(f"The claim is {claim}, for the {model} model on {feature_count}.")


@depends_on(registry.roles, predictions.coverage, predictions.aligned)
def check_refit(work: Work) -> Verdict:
    """Apply `predictions.model`, leaving an undeclared use of the leak to `check_leak`."""
    verdict = work.evaluate(predictions.model)
    return replace(verdict, excused_share=1) if verdict.cause == LEAK_CAUSE else verdict


@depends_on(check_refit)
def check_leak(work: Work) -> Verdict:
    """Check that the leaky column is neither declared nor used."""
    if LEAK in read_features(work) or work.evaluate(predictions.model).cause == LEAK_CAUSE:
        return failed(
            f"The model uses {LEAK}, which is measured on the day that is being forecast. "
            "No forecaster would have it, so every score is too good."
        )
    if work.fails(predictions.model):
        return failed("No refit shows which predictors these predictions use.", inherited=True)
    return passed()


def _read_declaration(work: Work) -> dict[str, Any]:
    text = work.text(DECLARATION_FILE)
    try:
        return {slugify_name(key): value for key, value in json.loads(text).items()}
    except (ValueError, AttributeError, RecursionError):
        raise lk.LabkitError(
            f"{DECLARATION_FILE} must be JSON with a claim, a model and a list of features."
        ) from None
