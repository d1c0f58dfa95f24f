"""Execute a notebook with nbclient on an untrusted kernel, within limits on time and output."""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient

from labkit.execution.kernel import Kernel, Launch
from labkit.execution.limits import MB, Limits, RunStopped
from labkit.io.notebooks import RAISES_TAG, Cell, Notebook, get_executable_cells, has_tag

# nbformat imports jsonschema, which imports this optional package if it is installed, as it is
# beside JupyterLab. That takes 1.4 s, for a string format that notebooks do not use.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
from nbclient import NotebookClient  # noqa: E402
from nbformat import ValidationError, from_dict  # noqa: E402

if sys.modules["rfc3987_syntax"] is None:
    del sys.modules["rfc3987_syntax"]

POLL_INTERVAL = 0.2  # seconds
STARTUP_TIMEOUT = 120  # seconds, which do not count towards the notebook's timeout
EXIT_TIMEOUT = 3  # seconds from a dying kernel's disconnect until its exit code arrives
MAX_STREAM_CHARACTERS = 100_000


class LimitedClient(NotebookClient):
    """Executes a copy of `notebook`, as `nb`, on a kernel that is already starting.

    `check_usage` is called periodically, and raises RunStopped to end the run.
    """

    def __init__(
        self, notebook: Notebook, kernel: Kernel, limits: Limits, check_usage: Callable[[], None]
    ) -> None:
        copy = from_dict(notebook)  # type: ignore[no-untyped-call]
        super().__init__(copy, record_timing=False, store_widget_state=False, iopub_timeout=10)
        self.on_cell_executed = self._require_success
        self._kernel, self._limits, self._check_usage = kernel, limits, check_usage
        self._deadline = time.monotonic() + STARTUP_TIMEOUT
        self._output_size, self._is_stopped = 0, False

    def execute_cells(self, launch: Launch) -> None:
        """Connect, and execute the cells in order. Raise RunStopped at the first failure."""
        context = zmq.asyncio.Context()
        # The socket disconnects on a larger message, before this process has allocated it.
        context.setsockopt(zmq.MAXMSGSIZE, self._limits.output_mb * MB)
        context.setsockopt(zmq.RCVHWM, 16)
        context.setsockopt(zmq.RECONNECT_IVL, 10)
        self.kc = channels = AsyncKernelClient(context=context)
        channels.load_connection_info(launch.connection)
        try:
            with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                # Tasks that nbclient abandons when a run stops would log their exceptions.
                (loop := runner.get_loop()).set_exception_handler(lambda *_: None)
                coroutines = self._run_cells(channels), self._monitor_kernel(channels)
                tasks = [loop.create_task(coroutine) for coroutine in coroutines]
                done, _ = runner.run(asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))
                self._is_stopped = True
                for task in done:
                    task.result()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise RunStopped("crashed", "The kernel sent a malformed message") from error
        finally:
            context.destroy(linger=0)

    def process_message(self, msg: dict[str, Any], cell: Any, cell_index: int) -> None:
        """Count a message towards the output limit, and merge and truncate printed text."""
        self._output_size += len(json.dumps(msg["content"], ensure_ascii=False))
        self._enforce_output_limit()
        with suppress(ValidationError):  # JupyterLab also carries on after an invalid output
            output = super().process_message(msg, cell, cell_index)
            # Not coalesce_streams, which takes quadratic time on a long line.
            if output and output.output_type == "stream":
                if len(cell.outputs) > 1 and cell.outputs[-2].get("name") == output.name:
                    output.text = cell.outputs.pop(-2).text + output.text
                if len(output.text) > MAX_STREAM_CHARACTERS:
                    output.text = output.text[:MAX_STREAM_CHARACTERS] + "\n[the rest is left out]\n"

    def _enforce_output_limit(self) -> None:
        if self._output_size > self._limits.output_mb * MB:
            raise self._limits.create_error("output_limit")

    async def _run_cells(self, channels: AsyncKernelClient) -> None:
        channels.start_channels(stdin=False, hb=False, control=False)
        # Output is lost until the subscription is active. wait_for_ready would idle for 0.2 s.
        while not await channels.iopub_channel.socket.poll(10):
            channels.kernel_info()
            await channels.get_shell_msg()
        self._deadline = time.monotonic() + self._limits.seconds
        for index in get_executable_cells(self.nb):
            if self._is_stopped:  # nbclient can swallow the cancellation of this task
                return
            await self.async_execute_cell(self.nb.cells[index], index, self.code_cells_executed + 1)
        self._check_usage()

    async def _monitor_kernel(self, channels: AsyncKernelClient) -> None:
        disconnects = channels.iopub_channel.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        while not await disconnects.poll(POLL_INTERVAL * 1000):
            self._kernel.require_alive()
            self._enforce_output_limit()  # nbclient defers that error until the cell ends
            self._check_usage()
            if time.monotonic() > self._deadline:
                raise self._limits.create_error("timeout")
        # Either the kernel died or the socket refused a message. Block, so that no cell starts.
        for _ in range(EXIT_TIMEOUT * 20):
            self._kernel.require_alive()
            time.sleep(0.05)
        raise self._limits.create_error("output_limit")

    def _require_success(self, cell: Cell, cell_index: int, execute_reply: dict[str, Any]) -> None:
        """Raise RunStopped if the cell exited, or raised an exception that no tag allows."""
        reply = execute_reply["content"]
        error = reply
        if reply.get("ename") == "NoneType":  # a repr raised, which only its output describes
            error = next((output for output in cell["outputs"] if "ename" in output), reply)
        name, value = str(error.get("ename")), " ".join(str(error.get("evalue"))[:300].split())
        failed = reply["status"] != "ok" and not has_tag(cell, RAISES_TAG)
        if reply["status"] == "error" and not any("ename" in out for out in cell["outputs"]):
            # The notebook has replaced IPython's traceback display, which must not hide an error.
            fields = {"ename": name, "evalue": value, "traceback": []}
            cell["outputs"].append(from_dict({"output_type": "error", **fields}))  # type: ignore[no-untyped-call]
        sources = [payload["source"] for payload in reply.get("payload", ())]
        if "ask_exit" in sources or (failed and name == "SystemExit"):
            raise RunStopped("exited", "The notebook called exit() before its end")
        if not failed:
            return
        self._check_usage()  # a write beyond the disk limit fails with an ordinary OSError
        if name.endswith("MemoryError"):
            raise self._limits.create_error("memory_limit")
        if name == "StdinNotImplementedError":
            raise RunStopped("error", "input() asks for typing, and nobody is there to type")
        raise RunStopped("error", f"{name[:80]}: {value}")
