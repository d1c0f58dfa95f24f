"""A small class whose written question has a guide of scored items."""

import pytest

GUIDE = r"- [2] Names the leak\n- [1.5] Gives a remedy\n- [-1] Overclaims\nBe generous."
ANSWERS = {"s1": "A **leak**.", "s2": "No idea.", "s3": "Copied  text.", "s4": "Copied text.\n"}


@pytest.fixture
def graded_course(stub_course):
    stub_course.edit_rubric("Look for the word leak.", GUIDE)
    for student, answer in ANSWERS.items():
        stub_course.submit_work(student, answer, points=2, error="off by one")
    stub_course.grade()
    return stub_course
