import asyncio
import json
import socket
import subprocess
import sys

import nbformat
import pytest

from labkit.execution import run_notebook
from labkit.execution.runner import MARKING_VARIABLES, SERVER_CODE, SUPERVISOR, Runner
from labkit.io.notebooks import (
    create_notebook,
    get_error_name,
    get_executable_cells,
    iter_images,
    serialize_notebook,
)

pytestmark = pytest.mark.slow


def test_run_notebook_returns_valid_outputs_inside_an_event_loop(tmp_path):
    sources = [
        "print('a', flush=True); print('b'); open('made.txt', 'w'); import helpers; helpers.answer",
        "import matplotlib.pyplot as plt; plt.plot([1, 2]);",
        "from IPython.display import clear_output; print('gone'); clear_output(); print('kept')",
        "print('last frame'); clear_output(wait=True)",
        "handle = display('old', display_id=True); handle.update('new')",
        "%gui tk\nbreakpoint()",
    ]
    notebook = create_notebook([("markdown", "# Title"), *(("code", text) for text in sources)])
    notebook["metadata"]["kernelspec"] = {"name": "conda-env-geo-py", "display_name": "geo"}
    path = tmp_path / "lesson.ipynb"
    path.write_text(serialize_notebook(notebook))
    (tmp_path / "helpers.py").write_text("answer = 42")

    async def run_in_event_loop():
        return run_notebook(path)

    loop = asyncio.new_event_loop()
    execution = loop.run_until_complete(run_in_event_loop())
    loop.close()
    assert (execution.status, execution.cause) == ("ok", "")
    nbformat.validate(nbformat.reads(json.dumps(execution.notebook), 4))
    printed, _, cleared, waiting, updated, _ = (
        cell["outputs"] for cell in execution.notebook["cells"][1:]
    )
    assert (printed[0]["text"], printed[1]["data"]["text/plain"]) == ("a\nb\n", "42")
    assert [image[:2] for image in iter_images(execution.notebook)] == [(2, "image/png")]
    assert [output["text"] for output in cleared + waiting] == ["kept\n", "last frame\n"]
    assert updated[0]["data"]["text/plain"] == "'new'"
    assert (tmp_path / "made.txt").exists()
    assert path.read_text() == serialize_notebook(notebook)


def test_run_stops_at_first_error_that_no_tag_allows(run_cells, tmp_path):
    execution = run_cells(
        ("open('skipped', 'w')", "skip-execution"),
        ("{}['height']", "raises-exception"),
        "1 / 0",
        "open('later', 'w')",
    )
    assert (execution.status, execution.cell_index) == ("error", 2)
    assert execution.cause == "Code cell 2: ZeroDivisionError: division by zero."
    cells = get_executable_cells(execution.notebook).values()
    assert [get_error_name(cell) for cell in cells] == [None, "ZeroDivisionError", None]
    assert [cell["execution_count"] for cell in cells] == [1, 2, None]
    assert not list((tmp_path / "work").iterdir())


def test_raises_exception_tag_does_not_excuse_timeout(run_cells):
    execution = run_cells(("while True: pass", "raises-exception"), seconds=0.3)
    assert (execution.status, execution.failed_cell["execution_count"]) == ("timeout", None)


@pytest.mark.parametrize("method", ["__repr__", "_repr_html_"])
def test_failing_repr_is_reported_consistently(run_cells, method):
    execution = run_cells(f"class Table:\n    def {method}(self): 1 / 0", "Table()", "pass")
    assert (execution.status, execution.cause) == (
        "error",
        "Code cell 2: ZeroDivisionError: division by zero.",
    )


def test_long_streams_are_truncated_and_invalid_outputs_dropped(read_stdout):
    text = read_stdout("display({'text/plain': 5}, raw=True)", "print('x' * 3_000_000)")
    assert text == "x" * 100_000 + "\n[the rest is left out]"


def test_debuggers_and_installers_return_immediately(run_cells):
    execution = run_cells(
        "%pdb on\n%conda install numpy\n%mamba install numpy",
        "import pdb; pdb.set_trace(); breakpoint()",
        "from IPython.core.debugger import set_trace; set_trace()",
        ("1 / 0", "raises-exception"),
        "%debug",
        "{}['height']",
    )
    assert execution.cause == "Code cell 6: KeyError: 'height'."


@pytest.mark.parametrize("preload", [[], ["matplotlib.pyplot"]], ids=["imported", "preloaded"])
def test_gui_backends_keep_figures_open_without_a_display(run_cells, preload):
    runner = Runner(preload)
    execution = run_cells(
        "import matplotlib; matplotlib.use('TkAgg'); import matplotlib.pyplot as plt",
        *(f"%matplotlib {backend}" for backend in ("tk", "qt", "osx", "notebook", "widget")),
        "%gui qt",
        "plt.switch_backend('QtAgg'); matplotlib.use(backend='module://ipympl.backend_nbagg')",
        "plt.ion(); plt.plot([1, 2]); plt.show()",
        "assert plt.gca().lines; plt.savefig('figure.png'); plt.close()",
        "%matplotlib inline",
        "plt.plot([1, 2]);",
        runner=runner,
    )
    runner.close()
    assert (execution.status, execution.cause) == ("ok", "")
    assert [number for number, _, _ in iter_images(execution.notebook)] == [12]


@pytest.mark.skipif(sys.platform != "linux", reason="the fork server needs Linux")
def test_server_is_silent_when_runner_exits_mid_request(capfd):
    requests, server_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    connection, supervisor_end = socket.socketpair()
    with requests, server_end, connection, supervisor_end:
        socket.send_fds(requests, [SUPERVISOR.encode()], [supervisor_end.fileno()])
        command = [sys.executable, "-c", SERVER_CODE, str(server_end.fileno())]
        server = subprocess.Popen(command, pass_fds=[server_end.fileno()], env=MARKING_VARIABLES)
    assert (server.wait(), capfd.readouterr().err) == (0, "")
