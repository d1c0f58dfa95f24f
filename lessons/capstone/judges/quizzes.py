"""The replies to each option of the capstone lessons' quizzes."""

from labkit.checks.answers import create_quiz

QUIZZES = [
    create_quiz(
        "quiz_leak",
        "B",
        A="No. It is a forecast, issued the day before. Being informative is not the same as "
        "leaking.",
        B="It is measured on the very day that we are forecasting, so it does not exist yet.",
        C="No. By the time we forecast tomorrow, today's maximum has been observed. That makes "
        "neighbouring days alike, which matters for the split, but the value is available.",
    ),
    create_quiz(
        "quiz_expectation",
        "B",
        A="No. That design trains on the same days at other stations. It describes filling in a "
        "map of a day that has already happened.",
        B="Both the station and the summer are new, and you have named the rival and the limit.",
        C="No. They answer four different questions, and their mean answers none.",
    ),
]
