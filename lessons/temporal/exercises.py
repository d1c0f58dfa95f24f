"""The checkpoints of the temporal lessons. Each judge recomputes its answer from the data."""

from numbers import Real
from typing import Any

import pandas as pd

import labkit as lk
from labkit.checks import Exercise, Work
from labkit.checks.answers import Cases, match_members, match_value
from labkit.checks.messages import format_list, pluralize
from labkit.checks.tables import slugify_name
from labkit.datasets import FEATURES, TARGET

from .judges.forecasts import FORECAST_EXERCISES
from .judges.quizzes import QUIZZES
from .support.drift_cases import MECHANISMS, METADATA, practice_case
from .support.leak_hunt import practice_provenance


def _split_at_2025(work: Work) -> tuple[pd.DataFrame, pd.DataFrame]:
    return work.study.data.query("year < 2025"), work.study.data.query("year == 2025")


def _predict_year(work: Work, year: int) -> pd.DataFrame:
    folds = lk.chronological_holdout(work.study, cutoff=year - 1)
    return lk.evaluate(work.study, folds, n_jobs=1).predictions.query(f"year == {year}")


def _list_values(answer: Any) -> list[Any]:
    """Return the values of a collection or a table, and nothing for any other answer."""
    if isinstance(answer, pd.DataFrame):
        return list(answer.to_numpy().ravel())
    return list(answer) if pd.api.types.is_list_like(answer) else []


def check_skill_2025(answer: Any, work: Work) -> str | None:
    rows = _predict_year(work, 2025)
    mae, observed = rows["residual"].abs().mean(), rows["observed"]
    baseline = (rows["baseline"] - observed).abs().mean()
    leaky_baseline = (work.study.observed.mean() - observed).abs().mean()
    rmse, baseline_rmse = (
        ((rows[name] - observed) ** 2).mean() ** 0.5 for name in ("prediction", "baseline")
    )
    cases = [
        (1 - mae / baseline, None),
        (1 - rmse / baseline, "That uses the model's RMSE. Skill compares the two MAEs."),
        (1 - rmse / baseline_rmse, "That compares the two RMSEs. Skill compares the two MAEs."),
        (mae / baseline, "That is the share of the error that remains. Subtract it from 1."),
        (1 - baseline / mae, "The ratio is upside down: the baseline's MAE goes underneath."),
        (baseline - mae, "That is the gain in cm. Skill is the gain as a share of baseline MAE."),
        (
            1 - mae / leaky_baseline,
            "That baseline has seen 2025. Use the mean of the training rows.",
        ),
    ]
    otherwise = "Give one number, computed from the chronological row of `scores`."
    if isinstance(answer, Real) and abs(answer - 100 * (1 - mae / baseline)) <= 0.5:
        return "That is a percentage. Give the skill as a share, at most 1."
    if isinstance(answer, Real) and answer == round(answer, 1):
        del cases[1:]  # a guess such as 0.5 can equal a mistake's result by coincidence
    return match_value(answer, cases, otherwise)


def check_bias_by_block(answer: Any, work: Work) -> str | None:
    rows = _predict_year(work, 2025)
    residual, block = rows["residual"], rows["spatial_block"]
    bias = residual.groupby(block).mean()
    cases = [
        (bias, None),
        (-bias, "The signs are flipped. A residual is prediction minus observed."),
        (residual.abs().groupby(block).mean(), "That is the MAE. Bias keeps each residual's sign."),
        (residual.groupby(block).sum(), "Those are sums. Bias is the mean residual."),
        (residual.groupby(rows["site"]).mean(), "Those are sites. Group by `spatial_block`."),
    ]
    otherwise = f"Expected the mean residual in `forward` for each of the {len(bias)} blocks."
    return match_value(answer, cases, otherwise)


def check_share_too_tall(answer: Any, work: Work) -> str | None:
    past, future = (rows[TARGET] for rows in _split_at_2025(work))
    taller = future > past.max()
    cases = [
        (taller.mean(), None),
        (taller.sum(), "That is the number of plots. Divide it by the number of 2025 plots."),
        (100 * taller.mean(), "That is a percentage. Give it as a share between 0 and 1."),
        (taller.sum() / len(work.study.data), "Divide by the 2025 plots only, not by all rows."),
        (0, "Some are taller. Take the maximum from `past`: the whole table includes 2025."),
    ]
    return match_value(answer, cases, "Compare each height in `future` with the largest in `past`.")


def check_changed_role(answer: Any, work: Work) -> str | None:
    ids, year = work.study.ids, work.study.data["year"].to_numpy()
    cases: Cases = [
        (ids[year == 2024], None),
        (ids[year == 2023], "Those plots train in both folds. Look for the ones in both lists."),
        (ids[year < 2025], "That is all that fold 2 trains on. Keep only what fold 1 assessed."),
        ([], "There are some. `&` finds shared members of sets, so make each Series a set first."),
    ]
    otherwise = f"Expected the ids, such as {ids[0]}, that are in both of the Series above."
    return match_members(answer, cases, otherwise)


def check_window_years(answer: Any, work: Work) -> str | None:
    cases = [
        (range(2021, 2024), None),
        (range(2022, 2025), "2024 is still in quality control when 2025 is predicted."),
        (range(2018, 2024), "That window expands. A sliding one keeps only the latest three."),
        (range(2022, 2024), "The gap moves the window back, but does not shorten it."),
        (range(2023, 2026), "2025 is the assessed year, so it cannot train."),
    ]
    return match_members(answer, cases, "Give three years in a row, up to the last that is ready.")


def check_rows_from_2024(answer: Any, work: Work) -> str | None:
    years = work.study.data.query("not (year == 2023 and site == 'site-a')")["year"].sort_values()
    train = years.iloc[: len(years) - 2 * (len(years) // 3)]  # where TimeSeriesSplit(2) first cuts
    cases = [
        ((train == 2024).sum(), None),
        (len(train), "That is the whole training set. Count only its rows from 2024."),
        ((train == 2023).sum(), "Those are the rows from 2023, which do belong in training."),
        (0, "There are some. The positions count rows of `rainy`, so use `rainy.iloc`."),
    ]
    return match_value(
        answer, cases, "Take `rainy.iloc[train_positions]`, and count its 2024 rows."
    )


def check_allowed_means(answer: Any, work: Work) -> str | None:
    past, future = _split_at_2025(work)
    numbers = [*FEATURES, TARGET]
    cases = [
        (past[numbers].mean(), None),
        (work.study.data[numbers].mean(), "Those means include 2025, which is past the cut-off."),
        (future[numbers].mean(), "Those are the means of 2025, which nobody knows yet."),
        (past[FEATURES].mean(), "The right rows, but the target is centred too. Use `numbers`."),
    ]
    return match_value(
        answer, cases, "Give one mean per column in `numbers`, over all training rows."
    )


def check_ready_by_november(answer: Any, work: Work) -> str | None:
    records = practice_provenance().query("year == 2025").set_index("feature")
    ready, acquired = (
        records.index[records[column] <= "2025-11-01"]
        for column in ("available_timestamp", "source_acquisition_end")
    )
    cases = [
        (ready, None),
        (FEATURES, "Those were ready by July. By November, one more has been released."),
        (
            ready.difference(FEATURES),
            "That one is ready, and so are those that were ready in July.",
        ),
        (acquired, "One of those was observed by then, but not released. Use available_timestamp."),
        (records.index.difference(ready), "Those are the late ones. Give the others."),
    ]
    return match_members(answer, cases, "Give the names of the 2025 records available by that day.")


def check_case_e_mechanism(answer: Any, work: Work) -> str | None:
    cases = [
        (
            [name],
            None
            if name == practice_case("E").mechanism
            else f"The error does not follow `{column}`. Which suspect has by far the largest gap?",
        )
        for name, column in METADATA.items()
    ]
    return match_members(answer, cases, f"Name exactly one of: {', '.join(MECHANISMS)}.")


REQUESTS = (
    (["new_site_future"], "nobody has measured that reserve, or that summer"),
    (["random"], "other plots from the same blocks and summer were measured"),
    (["rolling_origin", "chronological"], "the sites are ours, but the summer is still to come"),
    (["new_site"], "the marsh is unvisited, but we surveyed 2024 elsewhere"),
)


def check_matching_designs(answer: Any, work: Work) -> str | None:
    names = _list_values(answer)
    if len(names) != len(REQUESTS):
        return 'Give a list of four names in quotes, such as ["random", ...], one per request.'
    for number, (name, (designs, reason)) in enumerate(zip(names, REQUESTS, strict=True), start=1):
        if slugify_name(name) not in designs:
            return (
                f"Look again at request {number}: {reason}. Which design in the table tests that?"
            )
    return None


def check_site_b_training(answer: Any, work: Work) -> str | None:
    data = work.study.data.set_index("observation_id")
    if isinstance(answer, pd.DataFrame):
        answer = answer.get("observation_id", answer.index)
    ids = list(map(str, _list_values(answer)))
    if not ids or not set(ids) <= set(data.index):
        return "Give the rows of `data` that may train, with their `observation_id` column."
    rows = data.loc[ids]
    allowed = data.query("site != 'site-b' and year < 2024")
    if site_b_count := (rows["site"] == "site-b").sum():
        count = pluralize(site_b_count, "row")
        return f"That trains on {count} from site-b, so the site would not be new."
    if len(late := rows.query("year >= 2024")):
        years = format_list(sorted(late["year"].unique()))
        return f"That trains on {pluralize(len(late), 'row')} from {years}. The cut-off is in 2023."
    if sorted(rows.index) != sorted(allowed.index):
        return f"Nothing leaks, but {len(allowed)} rows may train. Give each of them once."
    return None


def check_sites_to_review(answer: Any, work: Work) -> str | None:
    rows = _predict_year(work, 2024)
    bias = rows["residual"].groupby(rows["site"]).mean()
    cases: Cases = [
        (bias.index[bias.abs() > 1.5], None),
        ([], "It does fire. The biases are negative, so compare their absolute values."),
        (bias.index, "It fires everywhere in 2025, but not in 2024."),
    ]
    return match_members(
        answer, cases, "Name the sites whose mean 2024 residual is beyond ±1.5 cm."
    )


EXERCISES = [
    Exercise(
        "skill_2025",
        check_skill_2025,
        (
            "Skill is 1 − MAE / baseline MAE.",
            'One of the two numbers is scores.loc["chronological", "mae"].',
        ),
        "The model removes 60% of the baseline's error, almost as much as under shuffling.",
    ),
    Exercise(
        "bias_by_block",
        check_bias_by_block,
        (
            "Bias is the mean of the `residual` column.",
            'Start with forward.groupby("spatial_block").',
        ),
    ),
    Exercise(
        "share_too_tall",
        check_share_too_tall,
        (
            "The tallest training plot is past[target].max().",
            "The mean of a Series of True and False is the share that is True.",
        ),
        "Only a small minority are out of reach, so this is part of the story at most.",
    ),
    Exercise(
        "changed_role",
        check_changed_role,
        (
            "You want the ids that are in both `assessed_first` and `trained_next`.",
            "set(a) & set(b) keeps what a and b share.",
        ),
        "It is no leak, because each fold fits a fresh model, and by the second cut-off those "
        "heights really were known.",
    ),
    Exercise(
        "window_years",
        check_window_years,
        (
            "Which is the latest year whose data are ready when 2025 is predicted?",
            "Count three years back from there, including that year.",
        ),
    ),
    Exercise(
        "rows_from_2024",
        check_rows_from_2024,
        (
            "The splitter gives positions, so select the rows with .iloc.",
            'Compare their "year" with 2024, and sum the result.',
        ),
    ),
    Exercise(
        "allowed_means",
        check_allowed_means,
        (
            "Which rows exist at the cut-off?",
            "Select the years before 2025 and the columns in `numbers`, then take .mean().",
        ),
    ),
    Exercise(
        "ready_by_november",
        check_ready_by_november,
        (
            "Only one of the three date columns says when you could have had the value.",
            'Keep the records whose available_timestamp is <= "2025-11-01". Take their "feature".',
        ),
    ),
    Exercise(
        "case_e_mechanism",
        check_case_e_mechanism,
        (
            "Run diagnose(case_e) in a new cell.",
            "Three things changed. For only one are the familiar plots predicted as well as ever.",
        ),
    ),
    Exercise(
        "matching_designs",
        check_matching_designs,
        (
            "Ask two questions of each request. Is the site in our data? Is the summer?",
            "Each cell of the table is used once.",
        ),
    ),
    Exercise(
        "site_b_training",
        check_site_b_training,
        (
            "Both the site and the summer must be new to the model.",
            "Keep rows that are from another site and also from before 2024.",
        ),
    ),
    Exercise(
        "sites_to_review",
        check_sites_to_review,
        (
            "residuals_2024.mean() gives each site's bias.",
            "Keep the sites where its .abs() is above 1.5, and take the .index.",
        ),
        "The trigger would have spoken up a year early, without firing everywhere.",
    ),
    *FORECAST_EXERCISES,
    *QUIZZES,
]
