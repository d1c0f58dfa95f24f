import pytest
from typer.testing import CliRunner

from labkit.cli import app


@pytest.fixture(scope="session")
def invoke_cli():
    """Run a command in this process, and return its output. A LabkitError propagates."""

    def invoke_command(*arguments, exit_code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return invoke_command


@pytest.fixture(scope="session")
def replace_text():
    def replace_in_file(path, old, new):
        text = path.read_text(encoding="utf-8")
        assert old in text
        path.write_text(text.replace(old, new), encoding="utf-8")

    return replace_in_file
