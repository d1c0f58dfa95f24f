import json
import re
from pathlib import Path

import pytest

LESSONS = sorted((Path(__file__).parents[2] / "lessons").glob("*/0*.ipynb"))
NUMBER = re.compile(r"(?<![\w./:])\d+\.\d+(?![\w/])")


def read_cells(lesson, kind):
    notebook = json.loads(lesson.read_text(encoding="utf-8"))
    return [cell for cell in notebook["cells"] if cell["cell_type"] == kind]


def list_output_numbers(lesson):
    outputs = [output for cell in read_cells(lesson, "code") for output in cell["outputs"]]
    texts = (output.get("text") or output["data"].get("text/plain", "") for output in outputs)
    return [float(number) for text in texts for number in NUMBER.findall("".join(text))]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_prose_quotes_only_decimals_from_outputs(lesson):
    seen = [
        number
        for each in (min(lesson.parent.glob("0*.ipynb")), lesson)
        for number in list_output_numbers(each)
    ]
    prose = "\n".join("".join(cell["source"]) for cell in read_cells(lesson, "markdown"))
    quoted = set(NUMBER.findall(prose.replace("CC BY 4.0", "")))
    assert quoted or lesson.parent.name == "leakage"  # that lesson quotes no decimal
    assert not {
        text
        for text in quoted
        if not any(
            abs(number - float(text)) <= 0.51 * 0.1 ** len(text.split(".")[1]) for number in seen
        )
    }
