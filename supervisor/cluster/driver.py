"""The subprocess that is Ray's driver. It submits serialised jobs to the cluster, and returns their results.

Ray takes over its driver's signals and output, and terminates it when the cluster is lost, so the driver cannot be the
user's process. Messages are pickled tuples, and the end of stdin shuts the driver down.

Requests, on stdin:
    ("job", job_id, kind, *SerializedJob), where `kind` is "student" or "teacher"
    ("cancel", job_id)

Replies, on stdout:
    ("capacity", the fields of Capacity), after connecting and after each change
    ("result", job_id, the bytes from `run_serialized_job`, or the message of a cluster error)
    ("error", reason), before the driver exits
"""

import os
import pickle
import queue
import shutil
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from ontolore.supervisor.cluster.loopback import OFFLINE_ENVIRONMENT, restrict_to_loopback

_MAX_RETRIES = 3
_MAX_TEACHER_CORES = 4
_POLL_INTERVAL_SECONDS = 1
_HEARTBEAT_TIMEOUT_SECONDS = 15
_CONNECT_TIMEOUT_SECONDS = 5
_LOCAL_STORE_BYTES = 1 << 30  # beyond this, a local cluster spills blobs to disk
_SINGLE_ATTEMPT_ENVIRONMENT = {  # makes Ray give up connecting after one attempt
    "RAY_gcs_server_port_wait_time_s": "1",
    "RAY_py_gcs_connect_timeout_s": "10",
    "RAY_gcs_server_request_timeout_seconds": "10",
}
_MEMORY_ADVICE = "If memory ran out, give the nodes fewer CPUs (ray start --num-cpus)."

type _EventQueue = queue.SimpleQueue[tuple[Any, ...]]


class Capacity(NamedTuple):
    """The resources of the live nodes.

    Attributes:
        cpus: The total number of CPUs.
        gpus: The total number of GPUs.
        teacher_cores: The number of CPUs that a teacher job reserves, if there is no GPU.
        teacher_slots: The number of teacher jobs that can run concurrently.
    """

    cpus: int
    gpus: int
    teacher_cores: int
    teacher_slots: int

    @classmethod
    def from_nodes(cls, nodes: list[dict[str, Any]]) -> Capacity:
        """Return the capacity for a result of `ray.nodes()`."""
        node_resources = [node["Resources"] for node in nodes if node["Alive"]]
        cpu_counts = [int(resources.get("CPU", 0)) for resources in node_resources]
        gpu_count = sum(int(resources.get("GPU", 0)) for resources in node_resources)
        teacher_cores = min(max(cpu_counts, default=0), _MAX_TEACHER_CORES) or 1
        teacher_slots = gpu_count or sum(count // teacher_cores for count in cpu_counts)
        return cls(sum(cpu_counts), gpu_count, teacher_cores, teacher_slots)

    def get_job_resources(self, kind: str) -> dict[str, int]:
        """Return Ray's resource options for a job whose `kind` is "student" or "teacher"."""
        if kind == "teacher" and self.gpus:
            return {"num_cpus": 0, "num_gpus": 1}
        return {"num_cpus": self.teacher_cores if kind == "teacher" else 1}


def run_worker_job(
    version: str, body: bytes, blob_keys: list[str], torch_threads: int, *blobs: bytes
) -> bytes | str | None:
    """Check that this worker can run a job, and run it.

    This module runs as `__main__`, so Ray pickles this function by value, and it starts on a worker without Ontolore.

    Args:
        version: The version of Ontolore that the worker must have.
        body: The job's `SerializedJob.body`.
        blob_keys: The key of each of `blobs`.
        torch_threads: As for `run_serialized_job`.
        *blobs: The pickles of the blobs. Ray resolves object references only in top-level arguments.

    Returns:
        The bytes from `run_serialized_job`; an error message if the worker lacks that version; or None if the job must
        be submitted again, because this process is bound to another GPU.
    """
    from importlib import metadata

    visible_gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if torch_threads and os.environ.setdefault("ONTOLORE_FIRST_GPU", visible_gpus) != visible_gpus:
        return None  # CUDA binds a process to the first GPU that it was given
    try:
        worker_version = metadata.version("ontolore")
        if worker_version != version:
            return (
                f"The worker on {socket.gethostname()} has Ontolore {worker_version}. Install {version} on every node."
            )
        import cloudpickle  # noqa: F401

        from ontolore.supervisor.cluster.serialization import run_serialized_job
    except ImportError as error:
        return f"The worker on {socket.gethostname()} lacks ontolore[ray] ({error}). Install {version} on every node."
    return run_serialized_job(body, dict(zip(blob_keys, blobs, strict=True)), torch_threads)


@dataclass
class _PendingJob:
    kind: str
    body: bytes
    blob_refs: dict[str, Any]  # Ray's object reference for each blob key
    resources: dict[str, int] = field(default_factory=dict)  # of the latest submission
    result_ref: Any = None  # of the latest submission


class _Driver:
    """The event loop. Other threads only put events in its queue: requests, capacity polls and finished jobs."""

    def __init__(self, version: str, events: _EventQueue, replies: IO[bytes]) -> None:
        import ray

        self._ray: Any = ray
        self._version = version
        self._events = events
        self._replies = replies
        self._reusing_function = self._ray.remote(max_calls=0)(run_worker_job)
        self._exiting_function = self._ray.remote(max_calls=1)(run_worker_job)  # its worker exits afterwards
        self._blob_refs: dict[str, Any] = {}
        self._pending_jobs: dict[int, _PendingJob] = {}
        self._capacity = Capacity.from_nodes(self._ray.nodes())
        self._last_heartbeat = time.monotonic()

    def process_events(self) -> bool:
        """Handle events. Return True when stdin ends, or False when the cluster stops responding."""
        _send_reply(self._replies, "capacity", tuple(self._capacity))
        threading.Thread(target=self._poll_capacity, daemon=True).start()
        while time.monotonic() - self._last_heartbeat < _HEARTBEAT_TIMEOUT_SECONDS or not self._events.empty():
            try:
                event = self._events.get(timeout=_POLL_INTERVAL_SECONDS)
            except queue.Empty:
                continue
            match event:
                case ("end",):
                    return True
                case "capacity", capacity:
                    self._update_capacity(capacity)
                case "job", *details:
                    self._add_job(*details)
                case "done", job_id, result_ref, future:
                    self._finish_job(job_id, result_ref, future)
                case "cancel", job_id:
                    self._cancel_job(job_id)
        return False

    def _poll_capacity(self) -> None:
        while True:
            time.sleep(_POLL_INTERVAL_SECONDS)
            with suppress(Exception):  # repeated failures cause the heartbeat timeout
                self._events.put(("capacity", Capacity.from_nodes(self._ray.nodes())))

    def _update_capacity(self, capacity: Capacity) -> None:
        self._last_heartbeat = time.monotonic()
        if capacity != self._capacity:
            self._capacity = capacity
            _send_reply(self._replies, "capacity", tuple(capacity))
        for job_id, job in self._pending_jobs.items():  # a job that no node can run would wait indefinitely
            if job.resources.get("num_gpus", 0) > capacity.gpus or job.resources["num_cpus"] > capacity.teacher_cores:
                self._ray.cancel(job.result_ref, force=True)
                self._submit_job(job_id, job)

    def _add_job(
        self,
        job_id: int,
        kind: str,
        body: bytes,
        blob_keys: list[str],
        new_blobs: dict[str, bytes],
        evicted_keys: list[str],
    ) -> None:
        self._blob_refs |= {key: self._ray.put(data) for key, data in new_blobs.items()}
        job = _PendingJob(kind, body, {key: self._blob_refs[key] for key in blob_keys})
        self._pending_jobs[job_id] = job
        self._submit_job(job_id, job)
        for key in evicted_keys:
            del self._blob_refs[key]

    def _submit_job(self, job_id: int, job: _PendingJob, *, exit_worker: bool = False) -> None:
        job.resources = self._capacity.get_job_resources(job.kind)
        torch_threads = max(job.resources["num_cpus"], 1) if job.kind == "teacher" else 0
        function = self._exiting_function if exit_worker else self._reusing_function
        result_ref = function.options(max_retries=_MAX_RETRIES, **job.resources).remote(
            self._version, job.body, list(job.blob_refs), torch_threads, *job.blob_refs.values()
        )
        job.result_ref = result_ref
        result_ref.future().add_done_callback(lambda future: self._events.put(("done", job_id, result_ref, future)))

    def _finish_job(self, job_id: int, result_ref: Any, future: Any) -> None:
        job = self._pending_jobs.get(job_id)
        if job is None or job.result_ref is not result_ref:  # it was cancelled, or submitted again
            return
        result: bytes | str | None
        if error := future.exception():
            result = f"A job failed on every attempt: {_summarize_error(error)}. {_MEMORY_ADVICE}"
        else:
            result = future.result()
        if result is None:  # the worker is bound to another GPU, and must be replaced
            self._submit_job(job_id, job, exit_worker=True)
            return
        del self._pending_jobs[job_id]
        _send_reply(self._replies, "result", job_id, result)

    def _cancel_job(self, job_id: int) -> None:
        if job := self._pending_jobs.pop(job_id, None):
            self._ray.cancel(job.result_ref, force=job.kind == "teacher")


def _connect_to_ray(address: str, temporary_directory: Path) -> None:
    options: dict[str, Any] = {}
    if address == "local":
        options = restrict_to_loopback()
        options |= {"object_store_memory": _LOCAL_STORE_BYTES, "_temp_dir": str(temporary_directory)}
    else:
        host, _, port = address.rpartition(":")
        if host:  # Ray would retry an unreachable address for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=_CONNECT_TIMEOUT_SECONDS).close()
        for name, value in (OFFLINE_ENVIRONMENT | _SINGLE_ATTEMPT_ENVIRONMENT).items():
            os.environ.setdefault(name, value)
    import ray

    ray.init(address, log_to_driver=False, **options)


def _read_requests(requests: IO[bytes], events: _EventQueue) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            events.put(pickle.load(requests))
    events.put(("end",))


def _send_reply(replies: IO[bytes], *message: object) -> None:
    with suppress(BrokenPipeError):  # the client has exited, so stdin ends too
        pickle.dump(message, replies)
        replies.flush()


def _summarize_error(error: BaseException) -> str:
    """Return the first sentence of the message of `error`, or of its cause."""
    message = str(error.__cause__ or error).strip() or repr(error)
    return message.splitlines()[0].partition(". ")[0].rstrip(".")


def main(address: str, version: str, temporary_directory: Path) -> None:
    """Connect to Ray, handle requests until stdin ends or the cluster is lost, and exit the process.

    Args:
        address: "local", "auto" or the head's "HOST:PORT".
        version: The version of Ontolore that every worker must have.
        temporary_directory: Holds a local cluster's files. It is deleted on exit.
    """
    # Messages use private copies of stdin and stdout, which Ray and its subprocesses cannot read or write.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    events: _EventQueue = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, events), daemon=True).start()
    try:
        _connect_to_ray(address, temporary_directory)
        is_cluster_alive = _Driver(version, events, replies).process_events()
        if is_cluster_alive:
            sys.modules["ray"].shutdown(wait_for_processes=True)
    except Exception as error:
        _send_reply(replies, "error", _summarize_error(error))
    shutil.rmtree(temporary_directory, ignore_errors=True)
    os._exit(0)  # Ray's own exit hook would wait for a cluster that is gone


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
