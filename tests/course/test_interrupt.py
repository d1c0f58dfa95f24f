"""Ctrl-C ends a command without a traceback, whatever it interrupts."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
PROGRAM = """
import runpy, signal, sys

def interrupt():
    signal.raise_signal(signal.SIGINT)

def interrupt_extension_import():
    try:
        interrupt()
    except KeyboardInterrupt as error:
        raise ImportError("initialization failed") from error

class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            {function}()

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, InterruptingFinder())
sys.argv = ["labkit", "check"]
runpy.run_module("labkit", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("module", "function"),
    [("typer", "interrupt"), ("pandas", "interrupt"), ("pandas", "interrupt_extension_import")],
)
def test_program_prints_no_traceback_on_interrupt(module, function, tmp_path):
    command = [sys.executable, "-c", PROGRAM.format(module=module, function=function)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert result.stderr.strip() in ("", "Aborted!", "Aborted.")
