"""The resource limits of a run, and their measurement."""

import math
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import psutil

from labkit.io.archives import MAX_DEPTH

MB = 1_000_000


class RunStopped(Exception):
    """The run cannot continue; `status` and `cause` become those of its `Execution`."""

    def __init__(self, status: str, cause: str) -> None:
        super().__init__(status, cause)
        self.status, self.cause = status, cause


@dataclass(frozen=True)
class Limits:
    """Each limit covers the whole notebook and every process that it starts."""

    seconds: float = 120
    memory_mb: int = 2000
    output_mb: int = 50
    disk_mb: int = 200
    file_count: int = 2000
    process_count: int = 64

    def create_error(self, status: str) -> RunStopped:
        """Return the error for exceeding the limit that `status` names."""
        causes = {
            "timeout": f"Still running after the limit of {self.seconds:g} s",
            "memory_limit": f"Needed more than {self.memory_mb:,} MB of memory",
            "output_limit": f"Printed or displayed more than {self.output_mb:,} MB",
            "disk_limit": f"Wrote more than {self.disk_mb:,} MB or {self.file_count:,} files",
            "process_limit": f"Started more than {self.process_count} processes",
        }
        return RunStopped(status, causes[status])

    def check_usage(self, pid: int, directories: list[Path]) -> None:
        """Raise RunStopped if the process tree of `pid`, or `directories`, exceed a limit."""
        processes = get_process_tree(pid)
        if len(processes) > self.process_count:
            raise self.create_error("process_limit")
        # RSS is cheap to read but counts shared pages once per process, so PSS must confirm it.
        if all(_measure_memory(processes, pss) > self.memory_mb * MB for pss in (False, True)):
            raise self.create_error("memory_limit")
        total_size = 0.0
        sizes = chain(*map(_iter_file_sizes, directories), *map(_iter_unlinked_sizes, processes))
        for count, size in enumerate(sizes, start=1):
            total_size += size
            if count > self.file_count or total_size > self.disk_mb * MB:
                raise self.create_error("disk_limit")


def get_process_tree(pid: int) -> list[psutil.Process]:
    """Return process `pid` followed by its descendants, or an empty list if it has exited."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []


def kill_processes(processes: list[psutil.Process]) -> None:
    """Kill those of `processes` that still exist."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _measure_memory(processes: list[psutil.Process], use_pss: bool) -> int:
    total_size = 0
    for process in processes:
        with suppress(psutil.Error):
            size = process.memory_info().rss
            with suppress(psutil.AccessDenied):
                size = getattr(process.memory_full_info(), "pss", size) if use_pss else size
            total_size += size
    return total_size


def _iter_file_sizes(directory: Path, depth: int = 0) -> Iterator[float]:
    """Yield the size of each file; infinity for what is unreadable or deeper than MAX_DEPTH."""
    try:
        for path in directory.iterdir():
            with suppress(FileNotFoundError):
                status = path.lstat()
                yield status.st_size if depth < MAX_DEPTH else math.inf
                if stat.S_ISDIR(status.st_mode):
                    yield from _iter_file_sizes(path, depth + 1)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError:
        yield math.inf


def _iter_unlinked_sizes(process: psutil.Process) -> Iterator[float]:
    """Yield the size of each deleted file that `process` holds open, and so still uses disk."""
    with suppress(OSError):
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(OSError):
                status = descriptor.stat()
                if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                    yield status.st_size
