"""Pools of worker processes. They are not threads, because slow Python code would hold the GIL that students need."""

import asyncio
import json
import logging
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress

from starlette.types import Scope

from ontolore import ipc, limits
from ontolore.interfaces.http.security import HttpError
from ontolore.interfaces.http.worker_protocol import (
    POOL_CONFIGS,
    Reply,
    WorkerArguments,
    decode_headers,
    encode_headers,
)
from ontolore.supervisor.server_lore import ServerLore

logger = logging.getLogger(__name__)

_STREAM_BUFFER_BYTES = 2**20  # also the maximum length of a reply's header line


class WorkerPool:
    """A bounded request queue and its workers. A worker is started on demand, and replaced if it has died.

    Args:
        name: A key of POOL_CONFIGS.
        lore: The knowledge base. Each worker opens its directory, with the same `read_only`.
        verbose: Make the workers write all log records to stderr.
    """

    def __init__(self, name: str, lore: ServerLore, *, verbose: bool = False) -> None:
        self._name = name
        self._worker_arguments = WorkerArguments(
            name, str(lore.folder), read_only=lore.read_only, parent_pid=os.getpid(), verbose=verbose
        )
        self._semaphore = asyncio.Semaphore(POOL_CONFIGS[name].worker_count)
        self._idle_workers: list[Process] = []
        self._workers: set[Process] = set()
        self._queued_body_sizes: list[int] = []

    async def forward_request(self, scope: Scope, body: bytes, is_disconnected: Callable[[], bool]) -> Reply:
        """Queue a request, and send it to the next free worker.

        Args:
            scope: The request's ASGI scope.
            body: The request body.
            is_disconnected: Called when a worker is free. If it returns True, the request is dropped.

        Returns:
            The worker's response.

        Raises:
            HttpError: 429 if the queue is full, 408 if the client disconnected, or 503 if the worker died.
        """
        await self._wait_in_queue(len(body))
        try:
            if is_disconnected():
                raise HttpError(408, "The client disconnected.")
            worker = await self._acquire_worker()
            return await self._send_request(worker, scope, body)
        finally:
            self._semaphore.release()

    async def stop_workers(self) -> None:
        """Kill all workers, with their subprocesses, and wait for them to exit."""
        for worker in list(self._workers):
            self._kill_worker(worker)
            await worker.wait()
            logger.info("Stopped worker %d of the pool %s.", worker.pid, self._name)

    async def _wait_in_queue(self, body_size: int) -> None:
        """Acquire the semaphore, which the caller must release."""
        queued_count = len(self._queued_body_sizes)
        queued_bytes = sum(self._queued_body_sizes)
        if queued_count >= limits.MAX_QUEUED_REQUESTS or queued_bytes + body_size > limits.MAX_QUEUED_BYTES:
            logger.info("Rejected a request for the pool %s, which has %d queued.", self._name, queued_count)
            raise HttpError(429, f"The queue for {self._name} is full. Retry later.")
        self._queued_body_sizes.append(body_size)
        try:
            await self._semaphore.acquire()
        finally:
            self._queued_body_sizes.remove(body_size)

    async def _acquire_worker(self) -> Process:
        while self._idle_workers:
            worker = self._idle_workers.pop()
            if worker.returncode is None:
                return worker
            logger.info("Idle worker %d of the pool %s exited with %d.", worker.pid, self._name, worker.returncode)
            self._workers.discard(worker)
        return await self._start_worker()

    async def _start_worker(self) -> Process:
        worker = await asyncio.create_subprocess_exec(
            *ipc.build_command("ontolore.interfaces.http.worker", json.dumps(self._worker_arguments)),
            stdin=PIPE,
            stdout=PIPE,
            env=ipc.build_environment(),
            limit=_STREAM_BUFFER_BYTES,
            start_new_session=True,  # Ctrl-C does not reach it, and `killpg` also kills its subprocesses
        )
        self._workers.add(worker)
        logger.info("Started worker %d of the pool %s.", worker.pid, self._name)
        return worker

    async def _send_request(self, worker: Process, scope: Scope, body: bytes) -> Reply:
        assert worker.stdin and worker.stdout
        request = {
            "method": scope["method"],
            "path": scope["path"],
            "query": scope["query_string"].decode("latin-1"),
            "headers": decode_headers(scope["headers"]),
        }
        try:
            ipc.send_message_async(worker.stdin, request, body)
            response, content = await ipc.receive_message_async(worker.stdout)
        except EOFError, OSError:
            logger.info("Worker %d of the pool %s exited during a request.", worker.pid, self._name)
            self._kill_worker(worker)
            raise HttpError(503, "The worker process exited, possibly out of memory. Retry the request.") from None
        self._idle_workers.append(worker)
        return Reply(response["status"], encode_headers(response["headers"]), content)

    def _kill_worker(self, worker: Process) -> None:
        self._workers.discard(worker)
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                worker.kill()
            elif worker.returncode is None:
                os.killpg(worker.pid, signal.SIGKILL)
