from contextlib import closing
from textwrap import dedent

import pytest

from labkit.execution.limits import Limits
from labkit.execution.runner import Runner
from labkit.execution.sandbox import Sandbox, get_unavailable_reason
from labkit.io.notebooks import create_notebook


@pytest.fixture(scope="session")
def runner():
    with closing(Runner(["numpy.random"])) as runner:
        yield runner


@pytest.fixture
def run_cells(runner, tmp_path):
    """Execute sources, or (source, tag) pairs, on a forked kernel; sandboxed where possible."""

    def run_cells(*cells, sandbox=None, runner=runner, **limits):
        pairs = [cell if isinstance(cell, tuple) else (cell,) for cell in cells]
        notebook = create_notebook(("code", dedent(source)) for source, *_ in pairs)
        for cell, (_, *tags) in zip(notebook["cells"], pairs, strict=True):
            cell["metadata"]["tags"] = tags
        (tmp_path / "work").mkdir(exist_ok=True)
        sandbox = sandbox or Sandbox("none" if get_unavailable_reason() else "confined")
        return runner.run_notebook(notebook, tmp_path / "work", Limits(**limits), sandbox)

    return run_cells


@pytest.fixture
def read_stdout(run_cells):
    """Like `run_cells`, but require success and return the printed text."""

    def read_stdout(*cells, **options):
        execution = run_cells(*cells, **options)
        assert execution.status == "ok", execution.cause
        outputs = [output for cell in execution.notebook["cells"] for output in cell["outputs"]]
        return "".join(out["text"] for out in outputs if out.get("name") == "stdout").strip()

    return read_stdout
