"""Runs jobs in this process or on a cluster. A job is a callable that holds no reference to the store."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal

type JobKind = Literal[
    "student",  # trains or scores a student, on one CPU
    "timed student",  # the same, but it shares its process with no other job, so that its duration is valid
    "gate",  # evaluates the gate for one target, on one CPU
    "teacher",  # trains or scores a teacher, on a GPU or several CPUs
    "student coordinator",  # stays in this process, and submits student jobs of its own
    "teacher coordinator",  # stays in this process, and submits teacher jobs of its own
]

WAIT = None  # an item for `run_jobs_in_order`: the next job depends on a result that is still pending
_MAX_THREADS = 4
_PENDING_JOBS_PER_WORKER = 4
_EXTRA_PENDING_JOBS = 8  # these keep the workers busy while the caller commits


class JobRunner:
    """Runs jobs in this process. `RayJobRunner` overrides each method for a cluster.

    Student jobs and their coordinators run in threads. All others run in the calling thread, so Ctrl-C interrupts them.
    """

    def create_executor(self, kind: JobKind) -> tuple[Executor, int]:
        """Create an executor, which the caller must shut down.

        Args:
            kind: The kind of the jobs that will be submitted.

        Returns:
            The executor, and the maximum number of jobs to keep pending in it.
        """
        if kind == "student coordinator":
            return ThreadPoolExecutor(1), 2  # scores one batch while the caller reads and writes others
        if kind != "student":
            return _InlineExecutor(), 1
        from ontolore.learners.linear_model import get_cpu_count

        thread_count = min(get_cpu_count(), _MAX_THREADS)
        return ThreadPoolExecutor(thread_count), get_max_pending_jobs(thread_count)

    def attach_dependencies[Function: Callable[..., Any]](
        self, function: Function, *, learner: str | None = None, encoder: str | None = None
    ) -> Function:
        """Bundle a job with the learner definition and encoder files that a remote worker may lack.

        Args:
            function: The job.
            learner: The specification of the learner that the job uses.
            encoder: The name or directory of the encoder that the job loads.

        Returns:
            A callable with the same signature. In this process, it is `function` itself.
        """
        return function

    def map_text_batches[Result](
        self, function: Callable[[Sequence[str]], Result], texts: Sequence[str], kind: JobKind
    ) -> list[Result]:
        """Call `function` on consecutive batches of `texts`. In this process, there is one batch.

        Args:
            function: Scores a batch.
            texts: All texts to score.
            kind: "student" or "teacher", which sets the batch size and resources on a cluster.

        Returns:
            The result for each batch, in order. There is at least one, even if `texts` is empty.
        """
        return [function(texts)]

    def get_teacher_device(self) -> str | None:
        """Return the device that teacher jobs run on, or None for the best device of this machine."""
        return None


class _InlineExecutor(Executor):
    """Runs each job in the calling thread, during `submit`."""

    def submit[Result](self, job: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future = Future[Result]()
        future.set_result(job(*args, **kwargs))
        return future


current_job_runner: ContextVar[JobRunner | None] = ContextVar("job_runner", default=None)
_LOCAL_JOB_RUNNER = JobRunner()


def get_job_runner() -> JobRunner:
    """Return the cluster's runner inside an `on_ray` block, and the local runner elsewhere."""
    return current_job_runner.get() or _LOCAL_JOB_RUNNER


def get_max_pending_jobs(worker_count: int) -> int:
    """Return the number of short jobs to keep pending, so that none of `worker_count` workers is idle."""
    return _PENDING_JOBS_PER_WORKER * worker_count + _EXTRA_PENDING_JOBS


def run_jobs_in_order[Tag, Result](
    jobs: Iterable[tuple[Tag, Callable[[], Result]] | None], kind: JobKind = "student"
) -> Generator[tuple[Tag, Result]]:
    """Run jobs concurrently, and yield their results in submission order.

    A job's exception propagates to the caller, and cancels the jobs that have not started.

    Args:
        jobs: Pairs of a tag and a job, consumed lazily up to the executor's limit of pending jobs. The item `WAIT`
            makes the oldest pending result be yielded before the next item is read.
        kind: The kind of all the jobs.

    Yields:
        Each job's tag and result.

    >>> list(run_jobs_in_order((name, name.upper) for name in "ab"))
    [('a', 'A'), ('b', 'B')]
    """
    executor, max_pending_count = get_job_runner().create_executor(kind)
    pending = deque[tuple[Tag, Future[Result]]]()

    def pop_oldest_result() -> tuple[Tag, Result]:
        tag, future = pending.popleft()
        return tag, future.result()

    try:
        for item in jobs:
            if item is not WAIT:
                tag, job = item
                pending.append((tag, executor.submit(job)))
            if item is WAIT or len(pending) >= max_pending_count:
                yield pop_oldest_result()
            while pending and pending[0][1].done():
                yield pop_oldest_result()
        while pending:
            yield pop_oldest_result()
    finally:
        executor.shutdown(cancel_futures=True)


def run_teacher_job[Result](function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    """Run `function(*args, **kwargs)` as one job of the kind "teacher", and return its result."""
    ((_, result),) = run_jobs_in_order([(None, partial(function, *args, **kwargs))], "teacher")
    return result
