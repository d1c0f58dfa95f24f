"""An answer of the wrong type gets the exercise's own advice, never a Python error."""

import re

import pandas as pd
import pytest

from labkit.course.modules import list_bundled_modules

TABLE = pd.DataFrame({"a": [1.5, 2.5, 3.5, 4.5], "b": list("wxyz")})
ANSWERS = [TABLE, TABLE[["a"]], TABLE["b"], None, "many", [[1, 2], [3]], {"a": 1}, -12.5, len]
# These refit models or sample the landscape before they call the same comparison.
EXPENSIVE = {"accuracy_inside", "region_spread", "biomass_block_size"}


@pytest.mark.parametrize("module", list_bundled_modules(), ids=lambda module: module.name)
def test_exercise_gives_advice_for_answer_of_wrong_type(module, tmp_path):
    work = module.create_work(tmp_path)
    work.namespace = {"stations": pd.DataFrame({"model": [1, 2, 3], "forecast": [2, 2, 2]})}
    for exercise in module.exercises:
        for answer in ANSWERS[:1] if exercise.name in EXPENSIVE else ANSWERS:
            assert exercise.judge(answer, work), (exercise.name, answer)


@pytest.mark.parametrize("module", list_bundled_modules(), ids=lambda module: module.name)
def test_quiz_explains_each_listed_option_and_accepts_one(module):
    text = "".join(path.read_text("utf-8") for path in sorted(module.source.glob("0*.py")))
    assert "<details" not in text  # a double-click would reveal every reply
    quizzes = {each.name: each for each in module.exercises if each.name.startswith("quiz_")}
    for options, name, correct in re.findall(r'(?s)\*\*Quiz(.*?)\n(quiz_\w+) = "(.)"', text):
        quiz, letters = quizzes.pop(name), re.findall(r"\*\*([A-Z])\.\*\*", options)
        replies = {letter: quiz.judge(letter.lower(), None) for letter in [*letters, "Z"]}
        assert [letter for letter, reply in replies.items() if reply is None] == [correct]
        assert len(set(replies.values())) == len(replies)
        assert quiz.explanation
    assert not quizzes
