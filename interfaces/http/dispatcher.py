"""The ASGI application of the server process. It authorizes each request, and answers it or forwards it to a worker."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from ontolore import limits
from ontolore.errors import OntoloreError
from ontolore.interfaces.http.app import TEACHER_REDIRECT_STATUS, convert_error_to_response, create_app, import_router
from ontolore.interfaces.http.routes.predict import PREDICT_PATH, PredictRequest
from ontolore.interfaces.http.schemas import build_error_response
from ontolore.interfaces.http.security import AccessPolicy, HttpError
from ontolore.interfaces.http.worker_pool import WorkerPool
from ontolore.interfaces.http.worker_protocol import POOL_CONFIGS, TEACHER_POOL, Reply
from ontolore.supervisor.server_lore import ServerLore, TeacherRequiredError

# Up to these sizes, a student's prediction takes less time than a round trip to a worker.
_MAX_INLINE_BYTES = 32_768
_MAX_INLINE_TEXTS = 64
_JSON_MEDIA_TYPE = b"application/json"


class RequestDispatcher:
    """Serves static routes and small student predictions in this process, and all other requests in worker pools.

    Args:
        lore: The knowledge base, with `allow_teachers=False`: a teacher would block the event loop.
        token: The bearer token that clients must send, or None.
        verbose: Make the workers write all log records to stderr.
    """

    def __init__(self, lore: ServerLore, token: str | None, *, verbose: bool = False) -> None:
        self._lore = lore
        self._access_policy = AccessPolicy(token)
        # This application includes the workers' routes for /openapi.json and for 405 responses.
        worker_route_modules = dict.fromkeys(config.route_module for config in POOL_CONFIGS.values())
        self._app = create_app(lore, ["static", *worker_route_modules])
        self._model_loader = ThreadPoolExecutor(1)  # one thread, so that concurrent requests load a student once
        self._pools = {name: WorkerPool(name, lore, verbose=verbose) for name in POOL_CONFIGS}
        self._routes = [
            (route, self._pools[name])
            for name, config in POOL_CONFIGS.items()
            for route in import_router(config.route_module).routes
            if isinstance(route, APIRoute)
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one HTTP request, or the lifespan protocol."""
        if scope["type"] == "lifespan":
            await self._handle_lifespan(receive, send)
            return
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        headers = dict(scope["headers"])
        try:
            self._access_policy.authorize_request(method, scope["path"], headers)
            pool = self._find_pool(method, scope["path"])
            if pool is None:
                await self._app(scope, receive, send)
                return
            reply = await self._dispatch_request(pool, scope, headers, receive)
        except (HttpError, OntoloreError) as error:
            reply = Reply.from_response(convert_error_to_response(error))
        except asyncio.CancelledError:
            reply = Reply.from_response(build_error_response(503, "The server stopped before the request completed."))
        await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers})
        await send({"type": "http.response.body", "body": reply.body})

    def _find_pool(self, method: str, path: str) -> WorkerPool | None:
        """Return the first pool that has a matching route, or None if this process serves the request."""
        for route, pool in self._routes:
            if method in (route.methods or ()) and route.path_regex.match(path):
                return pool
        return None

    async def _dispatch_request(
        self, pool: WorkerPool, scope: Scope, headers: dict[bytes, bytes], receive: Receive
    ) -> Reply:
        """Predict inline if possible, or else use `pool`. A request that needs a teacher goes to the teachers' pool."""
        body = await _read_body(headers, receive)
        is_json = headers.get(b"content-type", b"").partition(b";")[0] == _JSON_MEDIA_TYPE
        with suppress(TeacherRequiredError):
            if scope["path"] == PREDICT_PATH and is_json and not scope["query_string"]:
                inline_reply = await self._predict_inline(body)
                if inline_reply is not None:
                    return inline_reply
            reply = await _forward_request(pool, scope, body, receive)
            if reply.status != TEACHER_REDIRECT_STATUS:
                return reply
        return await _forward_request(self._pools[TEACHER_POOL], scope, body, receive)

    async def _predict_inline(self, body: bytes) -> Reply | None:
        """Serve a small, valid request for one task that has a fast student. Return None for any other request."""
        if len(body) > _MAX_INLINE_BYTES:
            return None
        try:
            request = PredictRequest.model_validate_json(body)
        except ValidationError:  # a worker builds the error response
            return None
        if request.task is None or request.abstain or len(request.texts) > _MAX_INLINE_TEXTS:
            return None

        is_fast = self._lore.has_fast_student(request.task)
        if is_fast is None:  # the student is not loaded
            is_fast = await asyncio.wrap_future(self._model_loader.submit(self._lore.preload_student, request.task))
        if not is_fast:
            return None
        content = request.run_prediction(self._lore)
        return Reply(200, [(b"content-type", _JSON_MEDIA_TYPE), (b"content-length", b"%d" % len(content))], content)

    async def _handle_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()  # lifespan.startup
        await send({"type": "lifespan.startup.complete"})
        with suppress(asyncio.CancelledError):  # raised by a second Ctrl-C
            await receive()  # lifespan.shutdown
        for pool in self._pools.values():
            await pool.stop_workers()
        await send({"type": "lifespan.shutdown.complete"})


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    """Read the request body. Reject it as soon as its declared or received size exceeds the limit."""
    _validate_body_size(int(headers.get(b"content-length", 0)))
    chunks = []
    received_size = 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise HttpError(408, "The client disconnected.")
        chunk = message.get("body", b"")
        chunks.append(chunk)
        received_size += len(chunk)
        _validate_body_size(received_size)
        if not message.get("more_body"):
            return b"".join(chunks)


def _validate_body_size(byte_count: int) -> None:
    if byte_count > limits.MAX_BODY_BYTES:
        raise HttpError(413, f"The body exceeds the limit of {limits.MAX_BODY_BYTES // 2**20} MiB. Split the request.")


async def _forward_request(pool: WorkerPool, scope: Scope, body: bytes, receive: Receive) -> Reply:
    disconnection = asyncio.ensure_future(receive())  # after the body, the only possible message is http.disconnect
    try:
        return await pool.forward_request(scope, body, disconnection.done)
    finally:
        disconnection.cancel()
