"""A worker process: serves one pool's requests, one at a time, from stdin to stdout. It shares the server's stderr."""

import asyncio
import json
import logging
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from starlette.types import ASGIApp, Message

from ontolore.interfaces.http.app import create_app
from ontolore.interfaces.http.worker_protocol import (
    INTERNAL_ERROR_REPLY,
    POOL_CONFIGS,
    STUDENT_POOL,
    Reply,
    WorkerArguments,
    decode_headers,
    encode_headers,
)
from ontolore.interfaces.stderr_logging import log_to_stderr
from ontolore.ipc import receive_message, send_message
from ontolore.supervisor.server_lore import ServerLore

logger = logging.getLogger("ontolore.interfaces.http.worker")  # __name__ is "__main__"

_NICE_INCREMENT = 5  # for all pools except the students'
_PARENT_POLL_SECONDS = 0.5


async def handle_request(app: ASGIApp, request: dict[str, Any], body: bytes) -> Reply:
    """Run one request through an ASGI application.

    Args:
        app: The application.
        request: The message header from the pool, with the keys `method`, `path`, `query` and `headers`.
        body: The request body.

    Returns:
        The application's response. If it raises, the traceback is printed and the status is 500.
    """
    response_messages: list[Message] = []

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async def send(message: Message) -> None:
        response_messages.append(message)

    scope = {
        **request,
        "type": "http",
        "headers": encode_headers(request["headers"]),
        "query_string": request["query"].encode("latin-1"),
    }
    try:
        await app(scope, receive, send)
    except Exception:
        traceback.print_exc()
        return INTERNAL_ERROR_REPLY
    start_message, *body_messages = response_messages
    content = b"".join(message["body"] for message in body_messages)
    return Reply(start_message["status"], start_message["headers"], content)


async def run_worker(arguments: WorkerArguments) -> None:
    """Serve the pool that `arguments` name, until the server closes the pipes or exits."""
    reply_pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library's output would corrupt the replies
    is_student_pool = arguments.pool_name == STUDENT_POOL
    if sys.platform != "win32":
        if not is_student_pool:
            os.nice(_NICE_INCREMENT)
        threading.Thread(target=_exit_with_parent, args=[arguments.parent_pid], daemon=True).start()

    lore = ServerLore(Path(arguments.directory), allow_teachers=not is_student_pool, read_only=arguments.read_only)
    app = create_app(lore, [POOL_CONFIGS[arguments.pool_name].route_module])
    logging_context = log_to_stderr(verbose=True) if arguments.verbose else nullcontext()
    with logging_context, suppress(EOFError, BrokenPipeError):
        while True:
            request, body = receive_message(sys.stdin.buffer)
            reply = await handle_request(app, request, body)
            logger.debug("%s %r returned status %d.", request["method"], request["path"], reply.status)
            send_message(reply_pipe, {"status": reply.status, "headers": decode_headers(reply.headers)}, reply.body)


def _exit_with_parent(parent_pid: int) -> None:
    """Kill this process group, even during a request, once the server has died (for example, from SIGKILL)."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    asyncio.run(run_worker(WorkerArguments(*json.loads(sys.argv[1]))))
