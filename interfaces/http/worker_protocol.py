"""The definitions that worker pools and workers share. `ontolore.ipc` frames their messages."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from starlette.responses import Response

from ontolore.interfaces.http.schemas import build_error_response


class PoolConfig(NamedTuple):
    """The module in `routes` that a pool serves, and the pool's maximum number of workers."""

    route_module: str
    worker_count: int


class WorkerArguments(NamedTuple):
    """A worker's settings, which it receives as a JSON array on its command line.

    Attributes:
        pool_name: A key of POOL_CONFIGS.
        directory: The knowledge base's directory.
        read_only: Reject changes to the knowledge base.
        parent_pid: The server's process ID. The worker exits when that process does.
        verbose: Write all log records to stderr.
    """

    pool_name: str
    directory: str
    read_only: bool
    parent_pid: int
    verbose: bool


class Reply(NamedTuple):
    """A complete HTTP response, with its headers in ASGI form."""

    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes

    @classmethod
    def from_response(cls, response: Response) -> Reply:
        """Convert a Starlette response that is not streamed."""
        return cls(response.status_code, response.raw_headers, bytes(response.body))


STUDENT_POOL = "students"
TEACHER_POOL = "teachers"
# A request goes to the first pool that has its route, so the teachers' pool receives only redirected requests.
POOL_CONFIGS = {
    STUDENT_POOL: PoolConfig("predict", worker_count=2),
    TEACHER_POOL: PoolConfig("predict", worker_count=1),
    "queries": PoolConfig("sparql", worker_count=4),
    "browsing": PoolConfig("knowledge", worker_count=2),
    "labelling": PoolConfig("labelling", worker_count=1),
    "changes": PoolConfig("updates", worker_count=1),
}
INTERNAL_ERROR_REPLY = Reply.from_response(
    build_error_response(500, "The request caused an internal error. The server's stderr has the traceback.")
)


def decode_headers(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    """Convert ASGI `headers` to strings for JSON. Latin-1 preserves every byte."""
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]


def encode_headers(headers: Iterable[Sequence[str]]) -> list[tuple[bytes, bytes]]:
    """Invert `decode_headers`."""
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
