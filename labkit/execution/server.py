"""The fork server: a process that imports the scientific stack once, then forks on request.

    server ─┬─ supervisor ── kernel ── the notebook's child processes
            └─ grading worker

A kernel inherits the server's memory, so the server receives only a function's name and file
descriptors: never a submission, a rubric or the user's environment. A supervisor stays outside the
sandbox, connected to the `Runner`. When that connection closes, even because the runner was killed,
it kills all of its descendants.
"""

import gc
import importlib
import os
import resource
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any

from ipykernel.kernelapp import IPKernelApp

from labkit.execution import fallbacks, landlock
from labkit.execution.kernel import Launch
from labkit.execution.limits import MB, Limits, get_process_tree, kill_processes
from labkit.execution.sandbox import Sandbox

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
MAX_NAME_BYTES, MAX_DESCRIPTORS = 200, 3
# What a kernel imports only as it starts. matplotlib_inline must wait until there is a shell.
KERNEL_MODULES = """
    ipykernel.debugger tornado.platform.asyncio IPython.core.completerlib IPython.core.debugger
    IPython.core.oinspect IPython.core.pylabtools IPython.extensions.storemagic
"""


def main() -> None:
    """Import the modules in `sys.argv[2:]`, and serve the socket `sys.argv[1]` until it closes."""
    requests = socket.socket(fileno=int(sys.argv[1]))
    gc.disable()
    for name in [*KERNEL_MODULES.split(), *sys.argv[2:]]:
        with suppress(ImportError):  # a notebook that needs the module gets the error itself
            importlib.import_module(name)
    gc.freeze()  # or each child's first collection would copy every page
    gc.enable()
    while (request := socket.recv_fds(requests, MAX_NAME_BYTES, MAX_DESCRIPTORS))[1]:
        function_name, descriptors = request[:2]
        _fork_process(_call_function, requests, function_name.decode(), descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)  # there is nothing to save, and interpreter shutdown is slow


def _fork_process(function: Callable[..., None], *arguments: object) -> int:
    if pid := os.fork():
        return pid
    try:
        function(*arguments)
    except (EOFError, ConnectionError):
        pass  # the runner has exited, as after Ctrl-C
    except Exception:
        traceback.print_exc()
        os._exit(1)
    finally:
        os._exit(0)


def _call_function(requests: socket.socket, name: str, descriptors: list[int]) -> None:
    requests.close()
    resolve_name(name)(*descriptors)


def supervise_kernel(descriptor: int) -> None:
    """Start the kernel requested on the connection `descriptor`, and kill it when that closes."""
    connection = Connection(descriptor)
    launch, limits, sandbox = connection.recv()
    if connection.poll():  # the request was cancelled while the server was importing
        return
    landlock.call_libc("prctl", PR_SET_CHILD_SUBREAPER, 1)  # orphans then remain descendants
    signal_reader, signal_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    kernel_pid = _fork_process(_run_kernel, connection, launch, limits, sandbox, signal_writer)
    try:
        while not connection.poll(0.05):
            fallbacks.send_requested_signals(signal_reader)
            with suppress(ChildProcessError):
                while (child := os.waitpid(-1, os.WNOHANG))[0]:
                    if child[0] == kernel_pid:
                        connection.send(os.waitstatus_to_exitcode(child[1]))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(kernel_pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            while True:  # outside the sandbox, a process can leave the group
                kill_processes(get_process_tree(os.getpid())[1:])
                os.wait()


def _run_kernel(
    connection: Connection, launch: Launch, limits: Limits, sandbox: Sandbox, signal_pipe: int
) -> None:
    os.setsid()
    try:
        with launch.log_path.open("wb") as log:
            os.dup2(log.fileno(), 2)
    except FileNotFoundError:  # the job was cancelled, as by Ctrl-C, and its directory deleted
        return
    os.chdir(launch.directory)
    os.environ.update(HOME=str(launch.temp_directory), TMPDIR=str(launch.temp_directory))
    tempfile.tempdir = None
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # or every kernel would draw the same numbers
    for limit, maximum in [
        (resource.RLIMIT_DATA, limits.memory_mb * MB),  # RLIMIT_AS breaks the libraries
        (resource.RLIMIT_FSIZE, limits.disk_mb * MB),
        (resource.RLIMIT_CORE, 0),
    ]:
        with suppress(ValueError):  # the limit is already lower
            resource.setrlimit(limit, (maximum, maximum))
    protections = sandbox.isolate_process([launch.directory, launch.temp_directory])
    if sandbox.mode == "confined" and sandbox.abi < landlock.REFER_ABI:
        os.rename = os.replace = fallbacks.rename_by_copying
    if sandbox.mode == "confined" and sandbox.abi < landlock.SIGNAL_ABI:
        os.kill = partial(fallbacks.request_signal, signal_pipe)
    landlock.call_libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL)
    connection.send((os.getppid(), ("limits", "processes", *protections)))
    connection.close()  # before any submitted code runs
    sys.argv = ["ipykernel_launcher", *launch.arguments]
    app: Any = IPKernelApp.instance()
    app.initialize()
    app.shell.system = app.shell.system_raw  # `!ls` would open a pseudo-terminal, which is denied
    app.start()
