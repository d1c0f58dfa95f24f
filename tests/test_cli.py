"""What every command prints, in a terminal and in a pipe."""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from labkit import cli
from labkit.cli.output import console, errors, print_warning
from labkit.exceptions import LabkitError


def test_main_writes_utf8_to_cp1252_pipes(monkeypatch):
    def print_and_fail(**_):
        console.print("prediction − observed")
        raise LabkitError("Łucja")

    monkeypatch.setattr(cli, "app", print_and_fail)
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit):
        cli.main()
    assert "prediction − observed" in sys.stdout.buffer.getvalue().decode()
    assert "Error: Łucja" in sys.stderr.buffer.getvalue().decode()


@pytest.mark.parametrize("arguments", [["--help"], ["export", "--help"]])
def test_help_lists_commands_without_truncation(arguments):
    output = CliRunner().invoke(cli.app, arguments, terminal_width=78).output
    assert "..." not in output.split("Commands:")[1]


def test_new_escapes_control_characters_in_path(monkeypatch):
    monkeypatch.setattr("labkit.course.new.create_module", lambda *_: None)
    assert CliRunner().invoke(cli.app, ["new", "a\x1b[2Jb"]).output.startswith("Made a?[2Jb.")


@pytest.mark.slow
def test_main_prints_repeated_warning_once(labkit, tmp_path):
    rows = "".join(f"{row % 7},{row * row % 11}\n" for row in range(40))
    (tmp_path / "data.csv").write_text(f"rain,height\n{rows}")
    (tmp_path / "models.py").write_text(
        "from sklearn.linear_model import SGDRegressor\nmodel = SGDRegressor(max_iter=1)"
    )
    options = "--target", "height", "--task", "regression", "--model", "models:model"
    output = labkit("validate", "data.csv", *options, cwd=tmp_path)
    assert output.count("ConvergenceWarning") == 1 and "site-packages" not in output


def test_print_warning_prints_once_from_concurrent_fits(monkeypatch):
    lines = []
    monkeypatch.setattr(errors, "print", lambda line, **_: (time.sleep(0.05), lines.append(line)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(print_warning, [UserWarning] * 4, ["from four threads"] * 4))
    assert lines == ["UserWarning: from four threads"]
