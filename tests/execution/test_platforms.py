"""Behaviour that differs on Windows, emulated on any platform."""

import pytest

from labkit.execution import run_notebook
from labkit.execution.kernel import Kernel
from labkit.execution.limits import RunStopped
from labkit.io.notebooks import create_notebook, serialize_notebook


@pytest.mark.parametrize(
    ("exit_code", "expected_status"), [(3, "exited"), (-11, "crashed"), (0xC0000005, "crashed")]
)
def test_kernel_tells_crash_from_exit(exit_code, expected_status):
    with pytest.raises(RunStopped) as stop:
        Kernel(0, lambda: exit_code).require_alive()
    assert stop.value.status == expected_status


@pytest.mark.slow
def test_reset_kernel_interrupts_endless_loop_without_setitimer(run_cells):
    execution = run_cells(
        "import signal; vars(signal).pop('setitimer', None)",
        "from labkit.execution.questions import reset_kernel; reset_kernel(0.3)",
        ("while True: pass", "raises-exception"),
        "import time; time.sleep(0.4)",
    )
    assert execution.status == "ok", execution.cause
    assert execution.notebook["cells"][2]["outputs"][0]["ename"] == "KeyboardInterrupt"


@pytest.mark.slow
def test_run_notebook_writes_utf8_under_legacy_locale(tmp_path, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    source = "import pathlib; pathlib.Path('report.md').write_text('−')"
    path = tmp_path / "lesson.ipynb"
    path.write_text(serialize_notebook(create_notebook([("code", source)])), "utf-8")
    assert run_notebook(path).status == "ok"
    assert (tmp_path / "report.md").read_text("utf-8") == "−"
