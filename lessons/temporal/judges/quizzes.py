"""The replies to each option of the temporal lessons' quizzes."""

from labkit.checks.answers import create_quiz

QUIZZES = [
    create_quiz(
        "quiz_split",
        "B",
        A="No. The average would be very precise, but every one of those splits lets 2025 help "
        "to predict itself.",
        B="The model gets what it would have had on the day, and nothing more.",
        C="No. The years are kept apart, but time runs backwards. The team will never know "
        "later summers when it predicts an earlier one.",
    ),
    create_quiz(
        "quiz_worse_future",
        "C",
        A="Not yet. That would fit, but so would a change in season, grazing or weather. "
        "Telling them apart takes records that this table lacks (lesson 3).",
        B="No. You could push that number down, but it would then stop being evidence about an "
        "unseen year.",
        C="It is a modest claim, and it is all that one holdout supports.",
    ),
    create_quiz(
        "quiz_year_out",
        "A",
        A="The real job has years on both sides too. The folds for the middle years rehearse it "
        "best.",
        B="No. All but one of its folds train on years later than the one that they assess, and "
        "next summer's model cannot.",
        C="No. Every site is in training in every fold. A new year is not a new place.",
    ),
    create_quiz(
        "quiz_sentence",
        "B",
        A="Not on its own. It hides a difference of a whole centimetre between the years, and "
        "sounds like a lasting property of the model.",
        B="The reader sees the values, the spread, and how little lies behind them.",
        C="No. Any two points lie on a line. Nothing here says what a third year will do.",
    ),
    create_quiz(
        "quiz_development",
        "C",
        A="No. The rows stayed out of `fit`, but their heights chose the features.",
        B="No. It is useful for building the model, and hiding the attempts would mislead the "
        "reader further.",
        C="One decision is enough to change its role, and each further one makes its score more "
        "hopeful.",
    ),
    create_quiz(
        "quiz_steady_features",
        "A",
        A="Familiar values can come in unfamiliar combinations, and only measured heights can "
        "show whether the relation still holds.",
        B="No. Case B looked just like this, and its error had more than doubled.",
        C="No. You have looked only at the features. Their relation to the target can change "
        "without moving them.",
        D="No. A tall canopy and a low NDVI can each be common, and yet never have occurred "
        "together in training. The area of applicability, in spatial lesson 3, checks the "
        "features jointly.",
    ),
    create_quiz(
        "quiz_other_sites",
        "B",
        A="No. The model has seen 2025 at three other sites, so it knows what kind of summer it "
        "was.",
        B="It is a sound design, for a job in which this summer has already been surveyed "
        "elsewhere.",
        C="No. Site C is absent from training, and 2025 is present. It is the other way round.",
    ),
    create_quiz(
        "quiz_one_summer",
        "A",
        A="You say what is known, what is not, and what would settle it.",
        B="Not as the answer. It covers place but not time. Offer it under its own name.",
        C="No. With one summer you have no evidence of how large the margin should be, so it "
        "would be an invented number.",
    ),
    create_quiz(
        "quiz_horizon",
        "C",
        A="No. No model is worth tuning until you know that its inputs will exist.",
        B="That matters, but forward folds cannot mend a feature that arrives too late.",
        C="A month ahead, the day before the target is still in the future. After that, ask how "
        "persistence does.",
    ),
    create_quiz(
        "quiz_drift_kind",
        "B",
        A="No. The readings moved, but under covariate shift each would still mean what it did.",
        B="The feature's distribution moved too, so the two kinds often come together. It is "
        "the changed relation that makes the model wrong.",
        C="No. The model sees only the readings, and their meaning has changed.",
    ),
]
