"""Opens the listening socket, and runs the request dispatcher on uvicorn."""

import gc
import os
import socket
from collections.abc import Callable
from contextlib import nullcontext, suppress

import uvicorn

from ontolore.errors import InputError, OntoloreError
from ontolore.interfaces.http.dispatcher import RequestDispatcher
from ontolore.interfaces.http.security import SECURITY_HEADERS, validate_host_and_token
from ontolore.interfaces.stderr_logging import log_to_stderr
from ontolore.kb.sparql.sandbox import QueryLimits
from ontolore.supervisor.server_lore import ServerLore

_SHUTDOWN_TIMEOUT_SECONDS = 10  # for the requests in progress when the server is stopped
_KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep an idle connection


def run_server(
    lore: ServerLore,
    host: str,
    port: int,
    token: str | None,
    on_listening: Callable[[str], None],
    *,
    verbose: bool = False,
) -> None:
    """Serve HTTP until interrupted.

    Args:
        lore: The knowledge base, with `allow_teachers=False`.
        host: The address or host name to listen on.
        port: The port, or 0 for any free port.
        token: The bearer token that clients must send. It may be None only if `host` is a loopback address.
        on_listening: Called with the server's base URL once the socket is listening.
        verbose: Write all log records of the server and its workers to stderr.

    Raises:
        InputError: If `token` is invalid or too short for `host`, a query limit in the environment is invalid, or
            the address cannot be bound.
        StoreError: If the knowledge base does not exist.
    """
    validate_host_and_token(host, token)
    QueryLimits.from_environment()  # fail now, not on each query
    with log_to_stderr(verbose=True) if verbose else nullcontext():
        _preload_student(lore)
        config = _create_uvicorn_config(RequestDispatcher(lore, token, verbose=verbose))
        gc.freeze()  # otherwise each full collection traverses the libraries' objects while requests wait
        with _create_listener(host, port) as listener:
            url_host = f"[{host}]" if ":" in host else host
            on_listening(f"http://{url_host}:{listener.getsockname()[1]}")
            with suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])


def _create_uvicorn_config(dispatcher: RequestDispatcher) -> uvicorn.Config:
    return uvicorn.Config(
        dispatcher,
        ws="none",
        lifespan="on",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        headers=list(SECURITY_HEADERS.items()),
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )


def _preload_student(lore: ServerLore) -> None:
    """Load any one student, so that no request waits for the compiled tokenizer to load."""
    task_name = next((task.name for task in lore.tasks() if task.student), None)
    if task_name is not None:
        with suppress(OntoloreError):
            lore.preload_student(task_name)


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        error_number = getattr(error, "errno", None) or 0  # negative if name resolution failed
        reason = os.strerror(error_number) if error_number > 0 else "there is no such host"
        raise InputError(f"Cannot listen on {host}, port {port}: {reason}. Use another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
