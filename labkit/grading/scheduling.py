"""Bring each student's stored record up to date, in local workers or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import islice

from joblib import cpu_count

from labkit.checks import Marks, Result
from labkit.course.modules import Module
from labkit.exceptions import LabkitError
from labkit.grading.intake.sources import Source
from labkit.grading.intake.submission import read_submission
from labkit.grading.jobs import Job, Setup, execute_job, stop_workers
from labkit.grading.pipeline import Outcome
from labkit.grading.store import Record, Store
from labkit.grading.students import to_single_line

Progress = Callable[[str, int], AbstractContextManager[Callable[[object], None]]]
"""Given a title and a step count, yields a function to call after each step."""


@dataclass(frozen=True)
class Batch:
    """The jobs of one `grade` call. With `rerun`, no stored record or run is reused."""

    module: Module
    store: Store
    setup: Setup
    rerun: bool

    def update_records(
        self, sources: list[Source], jobs: int | None, scheduler: str | None, progress: Progress
    ) -> int:
        """Grade the `sources` whose record is stale, and return how many notebooks ran."""
        if not (pending := [source for source in sources if not self._is_current(source)]):
            return 0
        executed_count = 0
        with (
            _open_executor(jobs, scheduler) as (executor, slot_count),
            progress("Marked", len(pending)) as advance,
        ):
            for is_retry in (False, True):  # a retry runs alone
                results = self._run_jobs(pending, executor, 1 if is_retry else slot_count)
                pending = []
                for source, job, outcome in results:
                    if not is_retry and _should_retry(outcome):
                        pending.append(source)
                        continue
                    record = self._create_record(job, outcome)
                    self.store.save_record(source.student.id, record, outcome.run)
                    executed_count += outcome.executed
                    advance(source.student.id)
        return executed_count

    def _is_current(self, source: Source) -> bool:
        record = self.store.read_record(source.student.id)
        return (
            record is not None
            and not self.rerun
            and record.status != "marker_error"
            and {*record.flags} & {"group_conflict"} == {*source.flags}
            and record.setup_digest == self.setup.digest
            and record.submission_digest == self._create_job(source).submission.digest
        )

    def _create_job(self, source: Source) -> Job:
        submission = read_submission(source.entries, self.module)
        submission = replace(submission, variant=source.variant, flags=source.flags)
        previous_run = b"" if self.rerun else self.store.read_run(source.student.id)
        return Job(self.setup, submission, previous_run)

    def _run_jobs(
        self, sources: list[Source], executor: futures.Executor, slot_count: int
    ) -> Iterator[tuple[Source, Job, Outcome]]:
        """Yield outcomes as they arrive, with at most `slot_count` submissions in memory."""
        jobs = ((source, self._create_job(source)) for source in sources)
        running: dict[futures.Future[Outcome], tuple[Source, Job]] = {}
        while True:
            for source, job in islice(jobs, slot_count - len(running)):
                running[executor.submit(execute_job, job)] = source, job
            if not running:
                return
            # On Windows, Ctrl-C does not interrupt a wait.
            for future in futures.wait(running, 0.5, futures.FIRST_COMPLETED).done:
                yield *running.pop(future), future.result()

    def _create_record(self, job: Job, outcome: Outcome) -> Record:
        unmarked = (
            Result(rule.id, "blocked", 0, rule.points, "Not marked yet.", rule.title)
            for rule in self.module.rubric.rules
        )
        return replace(
            outcome,
            cause=to_single_line(outcome.cause),
            marks=Marks(outcome.marks.rules or tuple(unmarked)),
            variant=outcome.variant and to_single_line(outcome.variant),
            submission_digest=job.submission.digest,
            marker_digest=self.setup.marker_digest,
            setup_digest=self.setup.digest,
        )


def _should_retry(outcome: Outcome) -> bool:
    """Return whether load on the machine could have caused `outcome`."""
    return outcome.status == "marker_error" or (outcome.status == "timeout" and outcome.executed)


@contextmanager
def _open_executor(
    jobs: int | None, scheduler: str | None
) -> Iterator[tuple[futures.Executor, int]]:
    """Yield an executor, and the number of jobs to give it at once."""
    if not scheduler:
        slot_count = jobs or cpu_count()
        with futures.ThreadPoolExecutor(slot_count) as executor, ExitStack() as cleanup:
            cleanup.callback(stop_workers)  # first, so that Ctrl-C does not wait for running jobs
            yield executor, slot_count
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise LabkitError("--scheduler needs Dask. Install labkit with its [dask] extra.") from None
    try:
        with Client(scheduler, timeout=10) as client:  # type: ignore[no-untyped-call]
            client.wait_for_workers(1, timeout=60)
            yield client.get_executor(pure=False), jobs or sum(client.nthreads().values())
    except LabkitError:
        raise
    except (OSError, ValueError, KilledWorker, futures.CancelledError) as error:
        raise LabkitError(
            f"Marking on {scheduler} stopped: {error}. Check that the scheduler and its "
            "workers are running, then give the same command to resume."
        ) from error
