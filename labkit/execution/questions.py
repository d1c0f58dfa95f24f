"""Runs inside a kernel, so that one question of an assignment cannot stop the others."""

import _thread
import math
import os
import signal
import sys
import time
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any

TIMER_SIGNAL = getattr(signal, "SIGPROF", signal.SIGTERM)
_directory = Path.cwd()


class _PollingTimer:
    """Emulates the CPU timer of `signal.setitimer`, which Windows lacks."""

    def __init__(self) -> None:
        self.deadline = math.inf
        Thread(target=self._poll_cpu_time, daemon=True).start()

    def _poll_cpu_time(self) -> None:
        while True:
            time.sleep(0.05)
            if time.process_time() > self.deadline:
                self.deadline = math.inf
                _thread.interrupt_main(TIMER_SIGNAL)


_get_polling_timer = cache(_PollingTimer)


def reset_kernel(cell_timeout: float) -> None:
    """Clear the namespace, and interrupt any cell after `cell_timeout` CPU seconds, unless 0.

    Each interrupt halves the timeout, since the same endless loop is often in several tests.
    """
    from IPython.core.getipython import get_ipython

    def interrupt_cell(*_: object) -> None:
        nonlocal cell_timeout
        cell_timeout = max(cell_timeout / 2, min(cell_timeout, 1))
        raise KeyboardInterrupt

    def start_timer(*_: object) -> None:
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_PROF, cell_timeout)
        else:
            _get_polling_timer().deadline = time.process_time() + (cell_timeout or math.inf)

    shell: Any = get_ipython()
    shell.InteractiveTB.set_mode("Minimal")  # a traceback is slow, and could quote a hidden test
    os.chdir(_directory)
    os.environ["NBGRADER_EXECUTION"] = "autograde"
    for name in shell.user_ns.keys() - shell.user_ns_hidden.keys() - {"__builtins__"}:
        del shell.user_ns[name]
    # The hidden names include `open`. With sys.exit, `exit` ends the cell and not the kernel.
    shell.user_ns.update(shell.user_ns_hidden, exit=sys.exit, quit=sys.exit)
    signal.signal(TIMER_SIGNAL, interrupt_cell)
    shell.events.register("pre_run_cell", start_timer)
