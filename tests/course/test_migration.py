import json
import sys

import pytest

from labkit.course.migration import migrate_notebook, migrate_source
from labkit.course.modules import list_bundled_modules
from labkit.io.notebooks import create_notebook, read_notebook

DEPTH = "result = {}chip_model(3).max_depth == 3"
SPELLINGS = [
    "from labkit.course.chips import BANDS, chip_model\n" + DEPTH.format(""),
    "from labkit.course.chips import *\n" + DEPTH.format(""),
    "from labkit.course.chips import (\n BANDS,  # six (of them)\n chip_model, chip_study,\n)\n"
    + DEPTH.format(""),
    "from labkit.course.chips import chip_study, \\\n chip_model\n" + DEPTH.format(""),
    "import labkit.course.chips as c\n" + DEPTH.format("c."),
    "import os, labkit.course.chips\nlabkit.Study\n" + DEPTH.format("labkit.course.chips."),
    "from labkit.course import chips; " + DEPTH.format("chips."),
    "from labkit.course import (seoul, chips as c, modules)\nmodules.Module\n" + DEPTH.format("c."),
    "if True:\n    from labkit.course.chips import chip_model  # model\n" + DEPTH.format(""),
    "from labkit.course.seoul import candidate_model, seoul\nresult = len(seoul()) == 7752",
    "from labkit.course.vegetation import fresh_plots, stream as s\nresult = s(1, 'a').rand() < 1",
    "from labkit.course import vegetation\nresult = len(vegetation.vegetation()) == 480",
    "from labkit.course import seoul\nresult = len(seoul.seoul()) == 7752",
    "from labkit.course.chips import fresh_places\nresult = len(fresh_places(3)) == 3",
    "from labkit.course.vegetation import known_sites, survey\nresult = callable(survey)",
    "from labkit.course.leak_hunt import practice_provenance as p\nresult = len(p()) == 21",
    "from labkit.course.drift_cases import practice_case as p\nresult = len(p('A').table) == 480",
    "from labkit.display.style import BLUE, GREEN, GREY, ORANGE, PURPLE, Plot\n"
    "result = (BLUE, Plot('a').alt) == ('#0072B2', 'a')",
    "from labkit.display import style\nresult = style.ORANGE == '#E69F00'",
    "import labkit.display.style\nresult = labkit.display.style.Plot is labkit.Plot",
]


@pytest.fixture
def _support(monkeypatch):
    for module in list_bundled_modules():
        monkeypatch.syspath_prepend(module.directory)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "support"]:
        del sys.modules[name]


@pytest.mark.usefixtures("_support")
@pytest.mark.parametrize("source", SPELLINGS)
def test_migrate_source_runs_each_import_spelling(source):
    namespace = {}
    exec(migrated := migrate_source(source), namespace)
    assert namespace["result"] is True
    assert migrate_source(migrated) == migrated


@pytest.mark.parametrize(
    ("prefix", "repeated"),
    [
        ("from a import ", "b, "),
        ("", "import "),
        ("", "# from labkit.course import (\n"),
        ("from labkit.course import", " "),
        ("from labkit.course import a", " "),
    ],
)
def test_migrate_source_finishes_on_megabyte_cell(prefix, repeated):
    source = prefix + repeated * (2**20 // len(repeated))
    assert migrate_source(source) == source


def test_migrate_notebook_changes_only_moved_imports_in_code_cells():
    old = "%matplotlib inline\nfrom labkit.course.chips import BANDS"
    other = "from labkit.course import modules\nfrom mylabkit.course.chips import regions"
    notebook = create_notebook([("code", old), ("markdown", old), ("code", other)])
    sources = [cell["source"] for cell in migrate_notebook(notebook)["cells"]]
    assert sources == ["%matplotlib inline\nfrom support.chips import BANDS", old, other]
    assert notebook["cells"][0]["source"] == old


def test_start_migrates_stored_notebooks_once_and_keeps_originals(invoke_cli, tmp_path):
    portfolio = tmp_path / "portfolio" / "spatial"
    portfolio.mkdir(parents=True)
    notebook = create_notebook([("code", "from labkit.course.chips import BANDS\nprint(1)")])
    outputs = [{"output_type": "stream", "name": "stdout", "text": "1\n"}]
    notebook["cells"][0] |= {"outputs": outputs, "execution_count": 7}
    (path := portfolio / "checkpoint.ipynb").write_text(original := json.dumps(notebook))
    (portfolio / "damaged.ipynb").write_text("{")

    arguments = ("start", tmp_path, "--module", "spatial", "--no-open")
    output = invoke_cli(*arguments)
    (backup,) = tmp_path.rglob(".originals/*/*")
    assert f"Updated the imports in {path}. The original is {backup}." in output
    assert backup.read_text() == original
    notebook["cells"][0]["source"] = "from support.chips import BANDS\nprint(1)"
    assert read_notebook(path, keep_outputs=True) == notebook
    assert (portfolio / "support" / "chips.py").is_file()
    assert "Updated" not in invoke_cli(*arguments)
