import io
import subprocess
import sys

import pytest

from labkit.io.archives import create_zip, list_directory, list_zip, read_entries, write_files


@pytest.mark.parametrize("marker", ["pyvenv.cfg", "conda-meta/history"])
@pytest.mark.parametrize("prefix", ["", "work/", "work/geo env/", "work/venv/"])
def test_listing_ignores_python_environment_of_any_name(tmp_path, marker, prefix):
    portfolio = {"work/checkpoint.ipynb": b"{}", "other/lib/helpers.py": b"", f"{prefix}a.md": b""}
    environment = [marker, "bin/python", "Scripts/pip.exe", "share/jupyter/example.ipynb"]
    files = portfolio | {prefix + name: b"" for name in environment}
    write_files(files, tmp_path)
    assert read_entries(list_directory(tmp_path)) == portfolio
    assert read_entries(list_zip(io.BytesIO(create_zip(files)), "a.zip")) == portfolio


@pytest.mark.slow
def test_non_ascii_names_round_trip_under_ascii_locale(tmp_path):
    code = (
        "from pathlib import Path; from labkit.io.archives import *\n"
        "files = {'\\xe9/\\u5b66': b'x'}; write_files(files, Path())\n"
        "assert read_entries(list_directory(Path())) == files"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=locale, check=True)
    assert (tmp_path / "é" / "学").read_bytes() == b"x"
