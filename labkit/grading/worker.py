"""The worker process, which reads jobs from a pipe and grades them one at a time."""

import faulthandler
import io
import os
import pickle
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue

from labkit.course.modules import Module
from labkit.exceptions import LabkitError
from labkit.execution.runner import Runner
from labkit.grading.environment import get_versions
from labkit.grading.jobs import Job, Setup, send_message
from labkit.grading.pipeline import Outcome, Pipeline
from labkit.io.archives import list_zip, read_entries, write_files

MIN_RULES_TIMEOUT = 120  # seconds


@cache
def create_pipeline(setup: Setup, runner: Runner) -> Pipeline:
    """Create the pipeline for `setup`, or raise LabkitError if this worker's versions differ."""
    for name, expected in setup.required_versions:
        if (actual := get_versions().get(name)) != expected:
            raise LabkitError(
                f"A worker has {name} {actual}, but this computer has {expected}, so their marks "
                "could differ. Install the same version everywhere, and restart the workers."
            )
    directory = Path(setup.module_directory)
    if setup.module_zip:
        parent = Path(tempfile.mkdtemp()).resolve()  # deleted with the worker's temp_directory
        write_files(read_entries(list_zip(io.BytesIO(setup.module_zip), "module.zip")), parent)
        (directory,) = parent.iterdir()
    guard = partial(_exit_on_timeout, max(MIN_RULES_TIMEOUT, setup.limits.seconds))
    return Pipeline(Module(directory), runner, setup.limits, setup.sandbox, guard)


@contextmanager
def _exit_on_timeout(timeout: float) -> Iterator[None]:
    """Use a watchdog thread: a rule can hang inside XGBoost, where no signal handler would run."""
    faulthandler.dump_traceback_later(timeout, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def serve_jobs(input_descriptor: int, output_descriptor: int, server: int | None = None) -> None:
    """Respond to jobs until the input closes, which ends this process even during a job.

    A forked worker is given the socket descriptor of its `server`, which also forks its kernels.
    """
    requests, responses = os.fdopen(input_descriptor, "rb"), os.fdopen(output_descriptor, "wb")
    # On Windows, loading a DLL or starting a process can block while a thread is reading stdin.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # a rule may print
    send_message("ready", responses)
    variables, preload, temp_directory = pickle.load(requests)
    if server is not None:  # which has only a kernel's variables
        os.environ.clear()
        os.environ.update(variables)
    runner = Runner(preload, None if server is None else socket.socket(fileno=server))
    jobs: SimpleQueue[Job] = SimpleQueue()
    busy = threading.Event()
    temp_directory.mkdir(0o700)
    tempfile.tempdir = str(temp_directory)

    def read_jobs() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                jobs.put(pickle.load(requests))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the cancelled job now loses its files
        if not busy.is_set():
            runner.close()
        shutil.rmtree(temp_directory, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=read_jobs).start()
    while job := jobs.get():
        busy.set()
        response: Outcome | LabkitError
        try:
            pipeline = create_pipeline(job.setup, runner)
            response = pipeline.grade_submission(job.submission, job.previous_run)
        except LabkitError as error:
            response = error
        busy.clear()
        with suppress(BrokenPipeError):  # the coordinator has exited, and read_jobs will follow
            send_message(response, responses)


if __name__ == "__main__":
    try:
        serve_jobs(os.dup(0), os.dup(1))
    except (EOFError, BrokenPipeError):
        pass  # the coordinator exited during start-up, as after Ctrl-C
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(1)
