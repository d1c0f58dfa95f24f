import json

import pytest

from labkit.exceptions import LabkitError
from labkit.io import notebooks


@pytest.mark.parametrize(
    "content",
    ["", "[]", '{"cells": [1]}', '{"cells": [{"source": 3}]}', '{"cells": [{"source": ""}]}'],
)
def test_parse_notebook_rejects_other_json(content):
    with pytest.raises(LabkitError, match=r"a\.ipynb .* Save it again"):
        notebooks.parse_notebook(content.encode(), "a.ipynb")


def test_parse_notebook_keeps_outputs_only_on_request():
    outputs = [
        {"output_type": "display_data", "data": {"image/svg+xml": ["<svg>", "</svg>"]}},
        {"output_type": "display_data", "data": {"image/png": "not base64"}},
        {"output_type": "error", "ename": "KeyError", "traceback": ["\x1b[31mKeyError\x1b[0m"]},
    ]
    cell = {"cell_type": "code", "source": ["a\n", "b"], "outputs": outputs, "metadata": None}
    content = json.dumps({"cells": [cell | {"execution_count": 7}]}).encode("utf-8-sig")
    (cleared,) = notebooks.parse_notebook(content, "a.ipynb")["cells"]
    assert (cleared["source"], cleared["outputs"], cleared["execution_count"]) == ("a\nb", [], None)
    notebook = notebooks.parse_notebook(content, "a.ipynb", keep_outputs=True)
    (saved,) = notebook["cells"]
    assert notebooks.get_error_name(saved) == notebooks.format_traceback(saved) == "KeyError"
    assert list(notebooks.iter_images(notebook)) == [(1, "image/svg+xml", b"<svg></svg>")]


def test_serialize_notebook_round_trips_any_text():
    notebook = notebooks.create_notebook([("markdown", "é\r\n\ud800"), ("code", "x = 1\n")])
    content = notebooks.serialize_notebook(notebook).encode()
    assert notebooks.parse_notebook(content, "a.ipynb") == notebook
