"""Emulate, inside a kernel, harmless operations that the sandbox denies on an older Landlock."""

import errno
import os
import shutil
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil

from labkit.execution.limits import get_process_tree

SIGNAL_REQUEST = struct.Struct("ii")  # process id, signal number
_rename, _kill = os.replace, os.kill


def rename_by_copying(src: Any, dst: Any, **options: Any) -> None:
    """Replace `os.rename` under ABI 1, where a rename across directories fails with EXDEV."""
    try:
        _rename(src, dst, **options)
    except OSError as error:
        if error.errno != errno.EXDEV or options:
            raise
        source, copy = Path(os.fsdecode(src)), Path(os.fsdecode(dst)).with_name(uuid4().hex)
        is_directory = source.is_dir() and not source.is_symlink()
        if is_directory:
            shutil.copytree(source, copy, symlinks=True)
        else:
            shutil.copy2(source, copy, follow_symlinks=False)
        _rename(copy, dst)
        shutil.rmtree(source) if is_directory else source.unlink()


def request_signal(pipe: int, pid: int, signal_number: int) -> None:
    """Replace `os.kill` before ABI 6, where only the supervisor can signal a kernel's children."""
    if pid in [process.pid for process in get_process_tree(os.getpid())[1:]]:
        os.write(pipe, SIGNAL_REQUEST.pack(pid, signal_number))
    else:
        _kill(pid, signal_number)


def send_requested_signals(pipe: int) -> None:
    """Send the signals requested on the non-blocking `pipe`, but only to descendant processes."""
    with suppress(BlockingIOError, struct.error):
        requests = dict(SIGNAL_REQUEST.iter_unpack(os.read(pipe, 512 * SIGNAL_REQUEST.size)))
        for process in get_process_tree(os.getpid())[1:] if requests else ():
            with suppress(KeyError, OSError, psutil.Error):
                process.send_signal(requests[process.pid])
