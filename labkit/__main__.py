"""The process entry point. It handles Ctrl-C before anything slow is imported."""

import atexit
import gc
import os
import signal
import sys
import threading


def run_program() -> None:
    """Run the command line, which an interrupt ends without a traceback."""
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.argv).isascii():
        # Under an ASCII locale, such arguments arrive as surrogates, which match no column name.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle_interrupt)
    atexit.register(gc.freeze)  # collecting pandas and SciPy at exit would take 0.3 s
    from labkit.cli import main

    main()


def _handle_interrupt(*_: object) -> None:
    # An interrupt can surface as another exception, in a finalizer or in a worker thread.
    sys.excepthook = sys.unraisablehook = threading.excepthook = _ignore_exception
    raise KeyboardInterrupt


def _ignore_exception(*_: object) -> None:
    """Print nothing."""


if __name__ == "__main__":
    run_program()
