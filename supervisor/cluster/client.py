"""The job runner for a Ray cluster. It sends jobs to the driver subprocess, whose docstring lists the messages."""

import logging
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import count
from typing import Any, cast

from ontolore.errors import ClusterError, InputError
from ontolore.ipc import ModuleProcess
from ontolore.supervisor.cluster import driver
from ontolore.supervisor.cluster.job_dependencies import JobWithDependencies
from ontolore.supervisor.cluster.serialization import JobSerializer
from ontolore.supervisor.executor import JobKind, JobRunner, get_max_pending_jobs, run_jobs_in_order

logger = logging.getLogger(__name__)

_ADDRESS_PATTERN = re.compile(r"local|auto|([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}")
_LATEST_RAY_PYTHON = (3, 14)
_START_TIMEOUT_SECONDS = 120
_SHUTDOWN_TIMEOUT_SECONDS = 20
_TEXTS_PER_JOB = {"student": 8_192, "teacher": 1_024}
_MAX_STUDENT_COORDINATORS = 16  # each holds a batch of texts in memory
_MAX_TEACHER_COORDINATORS = 64  # each holds a batch of texts or a teacher
_MAX_TEMP_PATH_LENGTH = 20  # Ray creates sockets below the directory, and a socket's path must be short
_RETRY_ADVICE = "What was committed is kept: run the command again, with or without --ray."


class RayJobRunner(JobRunner):
    """A connection to a Ray cluster, which threads may share. The caller must `close` it.

    Args:
        address: "local", "auto" or the head's "HOST:PORT".

    Raises:
        InputError: If `address` has none of these forms.
        ClusterError: If Ray is not installed, or the cluster cannot be reached or started.
    """

    def __init__(self, address: str) -> None:
        if not isinstance(address, str) or not _ADDRESS_PATTERN.fullmatch(address):
            raise InputError(f"Invalid Ray address {address!r}. Use local, auto or the head's HOST:PORT.")
        _require_ray()
        self._address = address
        self._serializer = JobSerializer()
        self._job_ids = count()
        self._pending_futures: dict[int, Future[Any]] = {}
        self._send_lock = threading.RLock()
        self._capacity = driver.Capacity.from_nodes([])
        self._failure_message = ""
        self._first_reply_received = threading.Event()
        self._temporary_directory = _create_temporary_directory()
        logger.info("Connecting to the Ray cluster at %s", address)
        self._driver = ModuleProcess(
            driver.__name__,
            address,
            version("ontolore"),
            self._temporary_directory,
            cwd=self._temporary_directory,  # Ray adds it to each worker's import path
            start_new_session=True,  # Ctrl-C reaches only this process, which then stops the driver
            include_working_directory=True,
        )
        threading.Thread(target=self._read_replies, daemon=True).start()
        try:
            if not self._first_reply_received.wait(_START_TIMEOUT_SECONDS):
                self._fail_connection(f"it did not respond within {_START_TIMEOUT_SECONDS} seconds")
            if self._failure_message:
                raise ClusterError(self._failure_message)
        except BaseException:
            self.close(timeout=0)
            raise

    def create_executor(self, kind: JobKind) -> tuple[Executor, int]:
        """Return local threads for a coordinator `kind`, and otherwise a remote executor. See `JobRunner`."""
        capacity = self._capacity
        match kind:
            case "teacher coordinator":
                thread_count = min(capacity.teacher_slots + 1, _MAX_TEACHER_COORDINATORS)
                return _CoordinatorPool(thread_count), thread_count
            case "student coordinator":
                thread_count = min(capacity.cpus + 1, _MAX_STUDENT_COORDINATORS)
                return _CoordinatorPool(thread_count), thread_count
            case "teacher":
                return _RemoteExecutor(partial(self._submit_job, "teacher")), capacity.teacher_slots + 1
            case _:
                return _RemoteExecutor(partial(self._submit_job, "student")), get_max_pending_jobs(capacity.cpus)

    def attach_dependencies[Function: Callable[..., Any]](
        self, function: Function, *, learner: str | None = None, encoder: str | None = None
    ) -> Function:
        """Return `function` bundled with the definition of `learner` and the files of `encoder`. See `JobRunner`."""
        return cast(Function, JobWithDependencies(function, learner, encoder))

    def map_text_batches[Result](
        self, function: Callable[[Sequence[str]], Result], texts: Sequence[str], kind: JobKind
    ) -> list[Result]:
        """Call `function` on batches of `texts`, each as a remote job of this `kind`. See `JobRunner`."""
        batch_size = _TEXTS_PER_JOB[kind]
        batches = (texts[start : start + batch_size] for start in range(0, len(texts), batch_size))
        jobs = ((None, partial(function, batch)) for batch in batches)
        return [result for _, result in run_jobs_in_order(jobs, kind)] or [function(texts)]

    def get_teacher_device(self) -> str:
        """Return "cuda" if a live node has a GPU, and otherwise "cpu"."""
        return "cuda" if self._capacity.gpus else "cpu"

    def close(self, timeout: float = _SHUTDOWN_TIMEOUT_SECONDS) -> None:
        """Disconnect, which fails the pending jobs and stops this connection's workers. A local cluster stops too.

        Args:
            timeout: The seconds to wait for the driver to exit, before its process group is killed.
        """
        process = self._driver.process
        try:
            self._fail_connection("the connection was closed")
            with suppress(OSError, subprocess.TimeoutExpired):
                self._driver.stdin.close()
                process.wait(timeout)
        finally:
            with suppress(OSError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            shutil.rmtree(self._temporary_directory, ignore_errors=True)
            self._driver.log_stderr()

    def _submit_job(self, kind: str, job: Callable[[], Any]) -> Future[Any]:
        job_id = next(self._job_ids)
        future = Future[Any]()
        with self._send_lock:
            try:
                serialized_job = self._serializer.serialize_job(job)
                self._pending_futures[job_id] = future
                self._send_message("job", job_id, kind, *serialized_job)
            except KeyboardInterrupt:  # the driver may have part of a message, or lack blobs that count as sent
                self._fail_connection("the connection was interrupted")
                raise
        if self._failure_message:
            raise ClusterError(self._failure_message)
        future.add_done_callback(lambda _: self._release_job(job_id))
        return future

    def _release_job(self, job_id: int) -> None:
        future = self._pending_futures.pop(job_id)
        if future.cancelled():
            self._send_message("cancel", job_id)

    def _send_message(self, *message: object) -> None:
        with self._send_lock, suppress(OSError, ValueError):  # the driver has exited, which `_read_replies` reports
            if not self._failure_message:
                self._driver.stdin.write(pickle.dumps(message))
                self._driver.stdin.flush()

    def _read_replies(self) -> None:
        with self._driver.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                match pickle.load(replies):
                    case "capacity", fields:
                        self._update_capacity(driver.Capacity(*fields))
                    case "error", reason:
                        self._fail_connection(reason)
                    case "result", job_id, reply:
                        if future := self._pending_futures.get(job_id):
                            _resolve_future(future, reply)
        self._fail_connection("it has stopped responding")

    def _update_capacity(self, capacity: driver.Capacity) -> None:
        logger.info("The Ray cluster has %d CPUs and %d GPUs", capacity.cpus, capacity.gpus)
        self._capacity = capacity
        if not capacity.cpus:
            self._fail_connection("no live node has a CPU")
        self._first_reply_received.set()

    def _fail_connection(self, reason: str) -> None:
        """Fail all pending and future jobs. The first `reason` is the one that is reported."""
        if not self._failure_message:
            logger.debug("The Ray connection ends: %s", reason)
        self._failure_message = self._failure_message or self._format_failure(reason)
        self._first_reply_received.set()
        for future in list(self._pending_futures.values()):
            with suppress(InvalidStateError):
                future.set_exception(ClusterError(self._failure_message))

    def _format_failure(self, reason: str) -> str:
        if self._first_reply_received.is_set():
            return f"The Ray cluster at {self._address} was lost: {reason}. {_RETRY_ADVICE}"
        if self._address == "local":
            return f"Ray could not be started on this machine: {reason}. Nothing was changed. Omit --ray."
        return (
            f"Cannot use a Ray cluster at {self._address}: {reason}. Nothing was changed. Check the address and the"
            " token, and that this machine is one of its nodes (ray start --address)."
        )


def _require_ray() -> None:
    if not find_spec("ray") and sys.version_info[:2] > _LATEST_RAY_PYTHON:
        raise ClusterError(
            f"--ray is unavailable on Python {sys.version_info[0]}.{sys.version_info[1]}, for which Ray has no"
            " build. Omit --ray, or install ontolore[ray] on Python 3.14."
        )
    if not (find_spec("ray") and find_spec("cloudpickle")):
        raise ClusterError(
            "--ray needs the extra ontolore[ray]. In Ontolore's source directory, run: pip install '.[ray]'"
        )


def _create_temporary_directory() -> str:
    is_default_usable = len(tempfile.gettempdir()) <= _MAX_TEMP_PATH_LENGTH or sys.platform == "win32"
    return tempfile.mkdtemp(prefix="ray-", dir=None if is_default_usable else "/tmp")


def _resolve_future(future: Future[Any], reply: bytes | str) -> None:
    """Complete `future` from the pickle of a (result, exception) pair, or from the message of a cluster error."""
    result = None
    error: Exception | None
    if isinstance(reply, str):
        error = ClusterError(f"{reply} {_RETRY_ADVICE}")
    else:
        try:
            result, error = pickle.loads(reply)
        except Exception as unpickling_error:
            error = unpickling_error
    with suppress(InvalidStateError):  # the future was cancelled
        if error:
            future.set_exception(error)
        else:
            future.set_result(result)


class _RemoteExecutor(Executor):
    """Submits jobs to the cluster. Shutting it down cancels its pending jobs, and leaves the connection open."""

    def __init__(self, submit_job: Callable[[Callable[[], Any]], Future[Any]]) -> None:
        self._submit_job = submit_job
        self._pending_futures: set[Future[Any]] = set()

    def submit[Result](self, job: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future = self._submit_job(partial(job, *args, **kwargs))
        self._pending_futures.add(future)
        future.add_done_callback(self._pending_futures.discard)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for future in list(self._pending_futures):
            future.cancel()


class _CoordinatorPool(ThreadPoolExecutor):
    """Threads that inherit the caller's job runner. Shutdown does not wait: a running one ends with the connection."""

    def submit[Result](self, job: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        return super().submit(copy_context().run, partial(job, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=True)
