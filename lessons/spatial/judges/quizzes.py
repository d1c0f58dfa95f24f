"""The replies to each option of the spatial lessons' quizzes."""

from labkit.checks.answers import create_quiz

QUIZZES = [
    create_quiz(
        "quiz_buffer",
        "B",
        A="No. If the strips are wide enough, the roles are well apart. The trouble is the price.",
        B="In any one fold, most edges have training on both sides and need no gap. Even at the "
        "others, only the training side has to give way.",
        C="No. Blocking only regroups the chips. It is the buffer that costs data.",
    ),
    create_quiz(
        "quiz_wetland",
        "C",
        A="No. That would show that the model can recognise two patches which it has already seen.",
        B="No. It would look as solid as the other figures, while resting on two places. An "
        "average over all five classes would hide the same gap.",
        C="It is true, and it tells the agency what to do next.",
    ),
    create_quiz(
        "quiz_grouping",
        "B",
        A="No. Being more specific makes the groups smaller, so one tile's dates land on both "
        "sides.",
        B="All of a tile's dates leave together, so both the ground and the imagery are new.",
        C="No. That tests another season, on ground that the model knows.",
    ),
    create_quiz(
        "quiz_rerun",
        "C",
        A="No. Each run was, but you then chose between the runs by their outer scores.",
        B="No. Blocks keep neighbours apart. They cannot keep a score from steering your choices.",
        C="Fix the grid beforehand. If you do go back, say how often, or test on fresh ground.",
    ),
    create_quiz(
        "quiz_design",
        "C",
        A="No. They were ten points too low for the local map, and a wrong score leads to wrong "
        "decisions in either direction.",
        B="No. They are right only if the survey is spread over the map as a random sample "
        "would be.",
        C="That may be blocks, a shuffle, or something between them.",
    ),
    create_quiz(
        "quiz_inside",
        "B",
        A="No. About one in five of those places is wrong, as the score said.",
        B="Yes, and no more. If a new crop looks just like grassland, the index cannot see it.",
        C="No. The index compares band values. A place can be far away and familiar, or next "
        "door and under smoke.",
    ),
]
