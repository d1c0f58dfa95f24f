import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import labkit as lk
from labkit.cli import app
from labkit.io.notebooks import create_notebook, serialize_notebook

pytestmark = pytest.mark.slow
OPTIONS = {"target": "height", "time": "date", "id": "plot", "reruns": 2}
SAVE = "df[df.year == 2023][['plot', 'prediction']].to_csv('predictions.csv')"


@pytest.fixture(autouse=True)
def _enter_project(plots, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("data", "src"):
        Path(name).mkdir()
    plots.to_csv("data/plots.csv", index=False)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_audit_command_locates_leak_in_notebook():
    cells = [
        "import pandas as pd\ndf = pd.read_csv('../data/plots.csv')",
        "df['anomaly'] = df.height - df.height.mean()\nprint(df.anomaly.max())",
        "# The level\noffset = df.height.mean()",
        "df['prediction'] = 40 * df.ndvi + offset",
        SAVE,
    ]
    notebook = create_notebook(("code", cell) for cell in cells)
    Path("src/<b>.ipynb").write_text(serialize_notebook(notebook))
    flags = [f"--{name}={value}" for name, value in OPTIONS.items()]
    command = ["audit", "src/<b>.ipynb", "--data=data/plots.csv", "--json", *flags]
    output = CliRunner().invoke(app, command)
    (leak,) = json.loads(output.stdout)["leaks"]
    assert (output.exit_code, leak["role"], leak["moved_count"]) == (1, "target", 3)
    location = leak["location"]
    assert (location["cell"], location["variable"]) == (4, "df['prediction']")
    assert [(s["cell"], s["line"], s["variable"]) for s in location["inputs"]] == [(3, 2, "offset")]
    page = Path("audit/audit.html").read_text("utf-8")
    assert "moved: a leak (3)" in page
    assert "<b>" not in page


def test_audit_redirects_absolute_paths_and_keeps_files(tmp_path):
    Path("predictions.csv").write_text("earlier results")
    Path("src/forecast.py").write_text(
        f"""
import pathlib, shutil, sys
import numpy as np, pandas as pd
pd.read_csv("data/plots.csv")  # relative to the user's directory, not to the script's
root = pathlib.Path({str(tmp_path)!r})
df = pd.read_csv(root / "data/plots.csv")
assert not (root / "predictions.csv").exists()
(root / "logs/today").mkdir(parents=True)
(root / "logs/today/log.txt").write_text("started")
(root / "done").touch()
shutil.copy(root / "data/plots.csv", root / "backup.csv")
shutil.rmtree(root / "data")
df["prediction"] = df.groupby("site").height.shift() + np.random.default_rng().normal()
{SAVE}
sys.exit(0)
"""
    )
    files = read_files()
    result = lk.audit("src/forecast.py", "data/plots.csv", output_directory=None, **OPTIONS)
    assert (result.verdict, result.message) == ("clean", "")
    assert read_files() == files


@pytest.mark.parametrize(
    ("code", "reason", "message"),
    [
        (f"df['prediction'] = df.height\n{SAVE}", "data_not_read", "never reads data/plots.csv"),
        ("df['absent']", "failed", "forecast.py stopped: KeyError: 'absent'"),
    ],
)
def test_audit_reports_why_it_cannot_tell(plots, code, reason, message):
    plots.to_csv("other.csv")
    Path("forecast.py").write_text(f"import pandas as pd\ndf = pd.read_csv('other.csv')\n{code}")
    result = lk.audit("forecast.py", "data/plots.csv", **OPTIONS)
    assert (result.exit_code, result.reason) == (2, reason)
    assert message in Path("audit/audit.html").read_text("utf-8").replace("&#39;", "'")
